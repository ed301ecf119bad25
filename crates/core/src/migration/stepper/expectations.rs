//! Expectations, as in Kubernetes' controllers: writes that were sent, and that the watches do not
//! show yet.
//!
//! A snapshot that lacks such a cordon would suggest that there is nothing to undo. So the engine
//! neither commits nor changes direction until it has observed its own writes.

use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use crate::merge_patch::merged;
use crate::migration::{Action, Configure, Outcome, PoolChange, RemovalMethod, after};
use crate::model::{Key, Name, Node, NodePool, PoolSize, Snapshot, labels};

/// A request without an answer may still arrive for this long.
pub(crate) const LATE_ARRIVAL: Duration = Duration::from_secs(2);
/// A write that has not shown by now was lost, or someone has undone it.
const LONGEST_LAG: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Expectations {
    in_flight: FxHashSet<Action>,
    /// Writes that were answered, each with the generation that holds it if known, and when to stop
    /// expecting it.
    answered: Vec<(Action, Option<i64>, Timestamp)>,
    late_arrivals_until: Timestamp,
    others_until: Timestamp,
}

impl Expectations {
    pub(crate) fn sent(&mut self, action: &Action) {
        if action.is_write() {
            self.in_flight.insert(action.clone());
        }
    }

    /// Another driver has written something unknown, so wait for the longest lag of a watch.
    pub(crate) fn expect_others(&mut self, now: Timestamp) {
        self.others_until = after(now, LONGEST_LAG);
    }

    pub(crate) fn observe(
        &mut self,
        seen: &Snapshot,
        outcomes: &[(Action, Outcome)],
        now: Timestamp,
    ) {
        for (action, outcome) in outcomes {
            let Some(action) = self.in_flight.take(action) else { continue };
            let generation = match outcome {
                Outcome::Stored { generation } => Some(*generation),
                Outcome::Done => None,
                Outcome::Unknown(_) => {
                    self.late_arrivals_until = after(now, LATE_ARRIVAL);
                    None
                }
                _ => continue,
            };
            self.answered.push((action, generation, after(now, LONGEST_LAG)));
        }
        self.answered.retain(|(action, at, until)| now < *until && !shows(action, *at, seen));
    }

    /// The time after which no request can still take effect; `None` while one is unanswered.
    pub(crate) fn landed_at(&self) -> Option<Timestamp> {
        self.in_flight.is_empty().then_some(self.late_arrivals_until)
    }

    /// The time by which the watches must show every write; `None` while a request is unanswered.
    pub(crate) fn shown_at(&self) -> Option<Timestamp> {
        let deadlines = self.answered.iter().map(|(.., until)| *until);
        self.landed_at().map(|landed| deadlines.fold(landed.max(self.others_until), Ord::max))
    }
}

/// Whether the snapshot shows the write. A write to a deleted object counts as observed, unless it
/// is a create.
fn shows(action: &Action, generation: Option<i64>, seen: &Snapshot) -> bool {
    let on_node = |name: &Name, holds: &dyn Fn(&Node) -> bool| {
        seen.nodes.get(name).is_none_or(|node| holds(node))
    };
    let on_pool = |key: &Key, holds: &dyn Fn(&NodePool) -> bool| {
        (seen.node_pools.get(key))
            .is_none_or(|pool| generation.map_or_else(|| holds(pool), |at| pool.revision() >= at))
    };
    match action {
        Action::CreatePool { pool, .. } => seen.node_pools.contains_key(pool),
        Action::ChangePool { pool, change, .. } => on_pool(pool, &|pool| match change {
            PoolChange::Size(size) => pool.size == PoolSize::Fixed(*size),
            PoolChange::Autoscale(range) => pool.size == PoolSize::Autoscaled(*range),
            PoolChange::Pause(paused) => pool.paused_until.is_some() == *paused,
            PoolChange::Spec(patch) => merged(&pool.manifest, patch) == pool.manifest,
        }),
        Action::Write(write) => write.is_shown_by(seen),
        Action::Mark { node, mark, what, is_wanted } => on_node(node, &|node| {
            let by = node.marks[*what as usize].as_ref();
            if *is_wanted { by.is_some() } else { by != Some(mark) }
        }),
        Action::Remove(removal) if let Some((_, writes)) = removal.groups.as_deref() => {
            writes.iter().all(|write| write.is_shown_by(seen))
        }
        Action::Remove(removal) => {
            removal.by_git
                || on_pool(&removal.pool, &|pool| match removal.method {
                    RemovalMethod::Delete => pool.deleting,
                    RemovalMethod::Shrink(size) => pool.size == PoolSize::Fixed(size),
                })
        }
        Action::Cordon { node, .. } => on_node(node, &|node| node.unschedulable),
        Action::Uncordon { node, mark } => {
            on_node(node, &|node| node.cordoned_by.as_ref() != Some(mark))
        }
        Action::SoftTaint { node, mark, away } => on_node(node, &|node| {
            let taint = node.taints.iter().find(|taint| &*taint.key == labels::SOFT_TAINT);
            taint.map_or(!away, |taint| *away || taint.value != *mark)
        }),
        Action::Label { node, labels } => on_node(node, &|node| {
            labels.iter().all(|(key, value)| node.labels.get(key) == value.as_ref())
        }),
        Action::Recall { node, from } => {
            on_node(node, &|node| node.config.as_ref().is_none_or(|it| it.desired != *from))
        }
        Action::Evict { pod, uid, .. } => {
            seen.pod(pod).is_none_or(|pod| pod.uid != *uid || pod.terminating)
        }
        Action::Surge { pod, uid, start } => seen
            .pod(pod)
            .is_none_or(|pod| pod.uid != *uid || pod.terminating || pod.surged == *start),
        Action::TemporaryBudget { budget, selector, .. } => {
            seen.budget(budget).is_some() == selector.is_some()
        }
        Action::Configure { pool, change } => shows_configured(pool, change, generation, seen),
        Action::Scale { .. }
        | Action::TakeEvictionLease { .. }
        | Action::Call(_)
        | Action::Query { .. }
        | Action::ReadStatus(_)
        | Action::ReadLog { .. } => true,
    }
}

fn shows_configured(pool: &str, change: &Configure, at: Option<i64>, seen: &Snapshot) -> bool {
    let layer = seen.layer_of(pool);
    let is_switched =
        |mark| layer.and_then(|host| host.layer()?.switched_by.as_ref()) == Some(mark);
    match (change, seen.machine_config_pools.get(pool)) {
        (Configure::CreateCanary { .. }, pool) => pool.is_some(),
        (Configure::DeleteCanary { .. }, pool) => pool.is_none(),
        (Configure::CopyLayer { .. }, _) => layer.is_some(),
        (Configure::DeleteLayer { .. }, _) => layer.is_none(),
        (Configure::SwitchContainerfile { mark, .. }, _) => layer.is_none() || is_switched(mark),
        (Configure::ReleaseContainerfile { mark, .. }, _) => !is_switched(mark),
        (_, None) => true,
        (_, Some(pool)) if at.is_some() => Some(pool.generation) >= at,
        (Configure::Stream(stream), Some(pool)) => pool.spec_stream == *stream,
        (Configure::Pause(paused), Some(pool)) => pool.paused == *paused,
        (Configure::MaxUnavailable(most), Some(pool)) => pool.max_unavailable == *most,
        (Configure::ExcludeCanaries(exclude), Some(pool)) => pool.excludes_canaries() == *exclude,
    }
}
