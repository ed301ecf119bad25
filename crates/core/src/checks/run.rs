//! The rules that only running a move can raise, for real or in rehearsal.

use crate::finding::{Rule, Severity};

pub const REHEARSAL_STALLED: Rule = Rule {
    id: "rehearsal-stalled",
    severity: Severity::Blocker,
    title: "The rehearsal did not reach its end",
    meaning: "`plan` runs the real engine on an in-memory copy of the cluster. It stopped there, \
        although no other rule found a cause. A stall that an accepted finding foretold, such as one at \
        the same budget, is accepted with it.",
    remedy: "The finding says what the engine waited for, and what would free it.",
};

pub const NOT_AS_READY: Rule = Rule {
    id: "workload-not-ready",
    severity: Severity::Blocker,
    title: "A workload is less ready than before the move",
    meaning: "`migrate`, `drain` and `finish` wait until each moved workload has as many ready \
        pods as before its first eviction, or all that it now wants. Nor does `finish` remove a \
        node while a pod that `--keep` matches has none. Accepting this for a workload ends both \
        waits.",
    remedy: "Repair the workload or roll back. Accept it for a controller that does not replace \
        its pods.",
};

pub const IMPLICIT_BUDGET: Rule = Rule {
    id: "implicit-budget",
    severity: Severity::Blocker,
    title: "A workload without a budget has a quarter of its pods down",
    meaning: "The drain evicts no more of it until a replacement is ready. Accepting this for a \
        workload evicts all its remaining pods at once, which can take it down. It never lifts a \
        PodDisruptionBudget.",
    remedy: "Repair the replacement or roll back.",
};

pub const ROLLBACK_PENDING: Rule = Rule {
    id: "rollback-pending",
    severity: Severity::Blocker,
    title: "The pool's last move is being rolled back",
    meaning: "Its new nodes are cordoned and about to go, so a plan would be of a cluster that will \
        not last.",
    remedy: "Complete it with `osstream rollback`, then plan again.",
};
