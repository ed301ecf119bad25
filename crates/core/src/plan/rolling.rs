//! Plans a move through the pool's own spec.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::{Assessment, Intent, UsageError, boot_pin, clone, node_pool, own_pool, versions};
use crate::checks::pool as rules;
use crate::finding::Finding;
use crate::merge_patch::difference;
use crate::migration::{Rolling, Work};
use crate::model::{NodePool, PoolApi, Snapshot, Upgrade};
use crate::placement::{Turnover, future_nodes};
use crate::stream::{check_transition, hash_term, is_downgrade, release_of, uses_runc};

const SIDE_BY_SIDE: &str = "Add --strategy side-by-side.";

pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    pool: &NodePool,
    intent: &Intent,
    now: Timestamp,
) -> Result<Turnover, UsageError> {
    if pool.api.is_deployment() {
        let cause = format!("{} moves side by side only", pool.object());
        return Err(UsageError::new(
            cause,
            "leave out --strategy; to let Cluster API roll it, give it a new template",
        ));
    }
    intent.require_no_new_pool(&pool.object(), "add --strategy side-by-side")?;
    let mut manifest = pool.manifest.clone();
    json_patch::merge(&mut manifest, &json!({"spec": {"osImageStream": {"name": intent.to}}}));
    clone::apply_options(&mut manifest, intent)?;
    // HyperShift rebases a machine onto the stream, whatever it booted; we do not.
    if pool.api == PoolApi::Own {
        assessment.findings.extend(boot_pin::drop_inherited(pool, &mut manifest, intent));
    }
    assessment.findings.extend(versions::settle(seen, pool, &mut manifest));
    let future = node_pool::read_planned(&manifest)?;
    own_pool::require_movable(seen, pool, &future, &intent.to)?;
    let subject = node_pool::subject(seen, pool);

    node_pool::require_possible_size(pool, pool.replicas().max(future.replicas()), &subject)?;
    let findings = &mut assessment.findings;
    findings.extend(node_pool::paused(pool, now));
    // Someone has set the stream already; all that is left is to watch it through.
    let is_rolling_there =
        pool.spec_stream == future.spec_stream && pool.update_under_way().is_some();
    if !is_rolling_there {
        findings.extend(node_pool::busy(pool));
        findings.push(refusal(seen, pool, &future, &intent.to).about([pool.object()]));
    }
    findings.extend(node_pool::target(seen, pool, &future, &subject, &intent.to));

    let size = pool.replicas();
    let turnover = turnover(&future, size);
    if let Turnover::Replace { surge, .. } = turnover {
        let nodes = future_nodes(seen, &subject.nodes, pool, &future, &intent.to, size);
        assessment.arriving.extend(nodes.into_iter().map(Arc::new));
        findings.extend(node_pool::spare_machines(pool, surge.min(size) as usize, intent));
    }
    assessment.subjects.push(subject);
    let work = Work::Rolling(Rolling {
        api: pool.api,
        cluster: pool.cluster.clone(),
        to: intent.to.clone(),
        pool: pool.key.clone(),
        uid: pool.uid.clone(),
        patch: difference(&pool.manifest, &manifest),
    });
    assessment.set_work(work, intent);
    Ok(turnover)
}

/// How its controller will pace a roll-out of this many nodes.
pub fn turnover(pool: &NodePool, size: u32) -> Turnover {
    match pool.upgrade {
        Upgrade::InPlace { unavailable } if pool.api == PoolApi::Own => {
            Turnover::InPlace { unavailable: unavailable.rounded_down(size).max(1) }
        }
        Upgrade::InPlace { unavailable } => {
            Turnover::InPlace { unavailable: unavailable.rounded_up(size).max(1) }
        }
        Upgrade::Replace { surge, unavailable } => {
            let (surge, unavailable) = (surge.rounded_up(size), unavailable.rounded_down(size));
            Turnover::Replace { surge, unavailable: unavailable.max(u32::from(surge == 0)) }
        }
        Upgrade::ReplaceOnDelete => Turnover::Replace { surge: 1, unavailable: 0 },
    }
}

/// Why the pool cannot roll; at best, that it cannot roll back.
fn refusal(seen: &Snapshot, pool: &NodePool, future: &NodePool, to: &str) -> Finding {
    let object = pool.object();
    if let Err(error) = check_transition(pool.spec_stream.as_deref(), Some(to)) {
        return rules::ROLLING_REFUSED
            .finding(format!("{object} cannot roll: {error}."), SIDE_BY_SIDE);
    }
    if let Some(from) = pool.spec_stream.as_ref().filter(|from| is_downgrade(from, to)) {
        let message = format!("{object} cannot roll: from {from} to {to} is a downgrade.");
        return rules::ROLLING_REFUSED.finding(message, SIDE_BY_SIDE);
    }
    if future.upgrade == Upgrade::ReplaceOnDelete {
        let message =
            format!("{object} has the OnDelete strategy, so no machine would be replaced.");
        return rules::ROLLING_REFUSED.finding(message, SIDE_BY_SIDE);
    }
    let (release, runc) = (release_of(seen, pool).unwrap_or_default(), uses_runc(seen, pool));
    let terms = [pool, future].map(|pool| hash_term(&release, pool.spec_stream.as_deref(), runc));
    let hashed =
        |pool: &NodePool| (pool.config.clone(), pool.tuning.clone(), pool.release_image.clone());
    if pool.api.is_hypershift()
        && terms[0].is_ok()
        && terms[0] == terms[1]
        && hashed(pool) == hashed(future)
    {
        let message = format!(
            "Setting {to} on {object} leaves HyperShift's configuration hash as it is on release \
             {release}, so no node would change its OS."
        );
        return rules::ROLLING_NO_EFFECT.finding(message, rules::ROLLING_NO_EFFECT.remedy);
    }
    rules::ONE_WAY.finding(
        format!("Rolling {object} to {to} is one-way: it cannot be rolled back."),
        format!("Add --accept {}, or --strategy side-by-side.", rules::ONE_WAY.id),
    )
}
