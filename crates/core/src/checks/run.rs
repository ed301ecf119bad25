//! The rules that only running a move can raise, for real or in rehearsal.

use crate::finding::{Rule, Severity};

pub(crate) const REHEARSAL_STALLED: Rule = Rule {
    id: "rehearsal-stalled",
    severity: Severity::Blocker,
    title: "The rehearsal did not reach its end",
    meaning: "`plan` runs the real engine on an in-memory copy of the cluster. That run stalled, \
             although no other rule found a cause. If an accepted finding predicted the stall, \
             such as one about the same budget, this finding is accepted with it.",
    remedy: "The finding says what the engine waited for, and what would unblock it.",
};

pub(crate) const NOT_AS_READY: Rule = Rule {
    id: "workload-not-ready",
    severity: Severity::Blocker,
    title: "A workload is less ready than before the move",
    meaning: "`migrate`, `drain` and `finish` wait until each moved workload has as many ready \
             pods as before its first eviction, or as many as it now asks for. `finish` also \
             removes no node while a pod that `--keep` matches has no node. Accepting this for a \
             workload ends both waits.",
    remedy: "Repair the workload or roll back. Accept it for a controller that does not replace \
        its pods.",
};

pub(crate) const IMPLICIT_BUDGET: Rule = Rule {
    id: "implicit-budget",
    severity: Severity::Blocker,
    title: "A workload without a budget has a quarter of its pods down",
    meaning: "The drain evicts no more of the workload's pods until a replacement is ready. \
             Accepting this for a workload evicts all its remaining pods at once, which can take \
             it down. It never overrides a PodDisruptionBudget.",
    remedy: "Repair the replacement or roll back.",
};

pub(crate) const ROLLBACK_PENDING: Rule = Rule {
    id: "rollback-pending",
    severity: Severity::Blocker,
    title: "The pool's last move is being rolled back",
    meaning: "That move's new nodes are cordoned and about to be deleted, so a plan made now would \
             be out of date at once.",
    remedy: "Complete it with `osstream rollback`, then plan again.",
};

pub(crate) const OLD_POOL_CHANGED: Rule = Rule {
    id: "old-pool-changed",
    severity: Severity::Blocker,
    title: "The old pool was edited after it was cloned",
    meaning: "The clone lacks that edit, which would be lost with the old pool. A side-by-side move \
             checks this before each stage, and before it deletes the old pool.",
    remedy: "Make the same edit to the new pool and accept this, or roll back and migrate again.",
};
