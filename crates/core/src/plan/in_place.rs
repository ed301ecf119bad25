//! Checks the move of a MachineConfigPool, whose nodes change their OS where they stand.

use std::sync::Arc;

use super::{Assessment, Intent, Pool, Strategy, Subject, UsageError};
use crate::checks::coverage::SOURCE_INCOMPLETE;
use crate::checks::hazards::{self, HostChange, HostPool};
use crate::checks::pool as rules;
use crate::model::{MachineConfigPool, Snapshot};
use crate::scene::Turnover;
use crate::text::shell_word;

pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    pool: &Arc<MachineConfigPool>,
    intent: &Intent,
) -> Result<Turnover, UsageError> {
    let (object, to) = (pool.object(), &*intent.to);
    intent.require_no_new_pool(&object, "leave that out")?;
    if intent.strategy == Some(Strategy::SideBySide)
        || intent.image.is_some()
        || intent.patch.is_some()
    {
        let fix = "leave out --strategy, --image and --patch";
        return Err(UsageError::new(format!("{object} moves in place"), fix));
    }
    let nodes = Pool::MachineConfig(pool.clone()).nodes(seen);
    let unavailable =
        pool.max_unavailable.map_or(1, |most| most.rounded_down(nodes.len() as u32).max(1));
    let subject = Subject::new(Some(object.clone()), nodes, pool.machine_count.unwrap_or(0));
    let patch = |spec: String| {
        format!("oc patch mcp {} --type merge -p {}", shell_word(&pool.name), shell_word(&spec))
    };

    let mut findings = Vec::new();
    if pool.paused {
        let fix = patch(r#"{"spec":{"paused":false}}"#.into());
        findings.push(rules::POOL_PAUSED.finding(format!("{object} is paused."), fix));
    }
    let holds =
        |kind: &str| pool.conditions.iter().any(|c| &*c.kind == kind && c.holds == Some(true));
    let state = match &seen.cluster_version {
        _ if holds("Degraded") => Some("is degraded"),
        Some(version) if version.upgrading => Some("belongs to a cluster that is upgrading"),
        _ => holds("Updating").then_some("is updating"),
    };
    if let Some(state) = state {
        let fix = format!("oc describe mcp {}", shell_word(&pool.name));
        findings.push(rules::POOL_BUSY.finding(format!("{object} {state}."), fix));
    }
    if seen.catalog.is_none() {
        let release = seen.cluster_version.as_ref().and_then(|cluster| cluster.version.as_ref());
        let message = format!(
            "The source has no OSImageStream, so it is not known that {} offers {to}.",
            release.map_or("the cluster".into(), |version| format!("release {version}"))
        );
        findings.push(SOURCE_INCOMPLETE.finding(message, "oc get osimagestream cluster -o yaml"));
    }
    findings.push(rules::MOVED_BY_HAND.finding(
        format!("`osstream migrate` does not move {object}; the Machine Config Operator does."),
        patch(serde_json::json!({"spec": {"osImageStream": {"name": to}}}).to_string()),
    ));
    assessment.findings.extend(findings.into_iter().map(|finding| finding.about([object.clone()])));
    assessment.findings.extend(hazards::check(&HostChange {
        snapshot: seen,
        pool: HostPool::MachineConfigPool(pool),
        from: subject.from.as_deref(),
        to,
        nodes: &subject.nodes,
        in_place: true,
    }));
    assessment.subjects.push(subject);
    Ok(Turnover::InPlace { unavailable })
}
