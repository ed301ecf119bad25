//! The embedded cluster as the engine sees it.

use jiff::Timestamp;
use osstream_core::migration::{Action, Outcome, Record, Stop};
use osstream_core::model::Snapshot;
use osstream_engine::{Commit, Observation, World};

use crate::cluster::Cluster;
use crate::store::Store;

/// More observations without the clock moving mean that writes undo each other.
const MOST_AT_ONE_TIME: u32 = 20_000;

/// The rehearsal cannot go on: the engine waits with no deadline and no event due, or it loops.
#[derive(Debug)]
pub struct Standstill;

impl From<Standstill> for Stop {
    fn from(_: Standstill) -> Self {
        Self { reason: "nothing more happens".into(), ..Self::default() }
    }
}

impl World for Cluster {
    type Error = Standstill;

    fn snapshot(&self) -> &Snapshot {
        &self.state
    }

    async fn observe(&mut self, until: Option<Timestamp>) -> Result<Observation, Standstill> {
        self.reconcile();
        if self.changes.is_empty() && self.outcomes.is_empty() {
            if !self.advance(until) {
                return Err(Standstill);
            }
            self.reconcile();
        }
        let (at, count) = self.observed;
        self.observed = (self.now, if at == self.now { count + 1 } else { 0 });
        if count > MOST_AT_ONE_TIME {
            return Err(Standstill);
        }
        Ok(Observation {
            now: self.now,
            changes: std::mem::take(&mut self.changes),
            outcomes: std::mem::take(&mut self.outcomes),
            ..Observation::default()
        })
    }

    async fn commit(&mut self, _record: &Record) -> Result<Commit, Standstill> {
        Ok(Commit::Stored)
    }

    fn start(&mut self, actions: Vec<Action>) {
        for action in actions {
            let outcome = self.apply(&action);
            self.outcomes.push((action, outcome));
        }
    }
}

impl Cluster {
    fn apply(&mut self, action: &Action) -> Outcome {
        match action {
            Action::CreatePool { pool, manifest, .. } => self.create_pool(pool, manifest),
            Action::ChangePool { pool, uid, change, .. } => self.change_pool(pool, uid, change),
            Action::Evict { pod, uid, .. } => self.evict(pod, uid),
            Action::Remove(removal) if let Some((_, writes)) = removal.groups.as_deref() => {
                self.remove_group(removal, writes)
            }
            Action::Write(write) => self.write_for_karpenter(write),
            Action::Mark { node, mark, what, is_wanted } => {
                self.mark(node, mark, *what, *is_wanted)
            }
            Action::Remove(removal) => self.remove(removal),
            Action::Configure { pool, change } => self.configure(pool, change),
            Action::Surge { pod, uid, start } => self.surge(pod, uid, *start),
            Action::TemporaryBudget { budget, pool, selector } => {
                self.stale_budgets.insert(budget.clone());
                self.set_temporary_budget(budget, pool, selector.as_ref())
            }
            Action::Scale { object, to, .. } => {
                self.set_replicas(object, to.min);
                Outcome::Done
            }
            // No other move runs here.
            Action::TakeEvictionLease { .. } => Outcome::Done,
            // Nothing outside the cluster is modelled.
            Action::Call(_) => Outcome::Done,
            Action::Query { .. } => Outcome::Measured(Vec::new()),
            Action::ReadLog { .. } | Action::ReadStatus(_) => Outcome::Lines(Vec::new()),
            Action::Label { node, labels } => self.label(node, labels),
            Action::Recall { node, from } => self.recall(node, from),
            Action::Cordon { node, mark } => self.cordon(node, mark),
            Action::Uncordon { node, mark } => self.uncordon(node, mark),
            Action::SoftTaint { node, mark, away } => self.set_soft_taint(node, mark, *away),
        }
    }
}
