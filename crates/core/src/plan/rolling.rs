//! Plans a move through the pool's own spec.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Assessment, Intent, UsageError, clone, in_place, node_pool};
use crate::finding::{Finding, Severity};
use crate::merge_patch::{difference, merged};
use crate::migration::{Rolling, Work};
use crate::model::{Name, NodePool, Snapshot, Upgrade};
use crate::placement::{Turnover, future_nodes};
use crate::pool::{CanRoll, rules};
use crate::stream::{check_transition, is_downgrade};
use crate::text::span;

const SIDE_BY_SIDE: &str = "Add --strategy side-by-side.";

pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    pool: &NodePool,
    intent: &Intent,
    now: Timestamp,
) -> Result<Turnover, UsageError> {
    let Some(kind) = pool.api.can().rolling else {
        let (object, controller) = (pool.object(), pool.api.info().controller);
        return Err(UsageError::new(
            format!("{object} moves side by side only"),
            format!("leave out --strategy; to let {controller} roll it, give it a new template"),
        ));
    };
    intent.require_no_new_pool(&pool.object(), "add --strategy side-by-side")?;
    let mut manifest = merged(&pool.manifest, &kind.stream_patch(&intent.to));
    clone::apply_options(&mut manifest, intent)?;
    assessment.findings.extend(kind.finish_spec(seen, pool, &mut manifest, &intent.request()));
    let future = node_pool::read_planned(&manifest)?;
    pool.api.kind().require_movable(seen, pool, &future, &intent.to)?;
    let subject = node_pool::subject(seen, pool);

    node_pool::require_possible_size(pool, pool.replicas().max(future.replicas()), &subject)?;
    let findings = &mut assessment.findings;
    findings.extend(node_pool::paused(seen, pool, now));
    // Someone has set the stream already; only the roll-out remains to be followed.
    let is_rolling_there =
        pool.spec_stream == future.spec_stream && pool.update_under_way().is_some();
    if !is_rolling_there {
        findings.extend(node_pool::busy(pool));
        findings.push(refusal(kind, seen, pool, &future, &intent.to).about([pool.object()]));
    }
    findings.extend(node_pool::target(seen, pool, &future, &subject, &intent.to));

    let size = pool.replicas();
    let turnover = Turnover::of(&future, size);
    if let Turnover::Replace { surge, .. } = turnover {
        let nodes = future_nodes(seen, &subject.nodes, pool, &future, &intent.to, size);
        assessment.arriving.extend(nodes.into_iter().map(Arc::new));
        findings.extend(node_pool::spare_machines(pool, surge.min(size) as usize, intent));
        findings.extend(future.drain_timeout.map(|limit| drain_timeout(pool, limit, None)));
        assessment.drain_timeout = future.drain_timeout.map(|limit| (future.clone(), limit));
    } else {
        // A cordoned node is updated like any other.
        let dead = subject.nodes.iter().filter(|node| !node.ready);
        findings.extend(in_place::passed_over(pool.object(), dead));
    }
    findings.extend(cannot_pause(pool, intent));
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

/// The finding that says why the pool cannot roll, or else that rolling it is one-way.
fn refusal(
    kind: &dyn CanRoll,
    seen: &Snapshot,
    pool: &NodePool,
    future: &NodePool,
    to: &str,
) -> Finding {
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
    if let Some(finding) = kind.without_effect(seen, pool, future, to) {
        return finding;
    }
    rules::ONE_WAY.finding(
        format!("Rolling {object} to {to} is one-way: it cannot be rolled back."),
        format!("Add --accept {}, or --strategy side-by-side.", rules::ONE_WAY.id),
    )
}

fn cannot_pause(pool: &NodePool, intent: &Intent) -> Option<Finding> {
    let policy = &intent.policy;
    let needs_pause = [
        ("stages", !policy.stages.is_empty() || intent.canary.is_some()),
        ("gates", policy.gates.is_some()),
        ("maintenance windows", !policy.windows.0.is_empty()),
    ];
    let (rule, object) = (&rules::CANNOT_PAUSE, pool.object());
    let finding = match needs_pause.into_iter().find(|(_, is_given)| *is_given) {
        Some((what, _)) => rule.finding(
            format!("The roll-out of {object} cannot be paused, so {what} would hold nothing."),
            format!("Leave out the {what}, or add --strategy side-by-side."),
        ),
        None => rule
            .finding(
                format!("The roll-out of {object} cannot be paused, so no canary soaks first."),
                rule.remedy,
            )
            .with_severity(Severity::Warning),
    };
    (!pool.can_pause()).then(|| finding.about([object]))
}

/// A blocker if the rehearsal had a drain that is `too_long`, and else a warning.
pub(super) fn drain_timeout(
    pool: &NodePool,
    limit: Duration,
    too_long: Option<&(Name, Duration)>,
) -> Finding {
    let (rule, object) = (&rules::DRAIN_TIMEOUT, pool.object());
    let lead = format!(
        "After the nodeDrainTimeout of {}, {object} deletes a machine with its pods",
        span(limit)
    );
    let finding = match too_long {
        Some((node, took)) => {
            rule.finding(format!("{lead}, and draining {node} takes {}.", span(*took)), rule.remedy)
        }
        None => rule.finding(format!("{lead}."), rule.remedy).with_severity(Severity::Warning),
    };
    finding.about([object])
}
