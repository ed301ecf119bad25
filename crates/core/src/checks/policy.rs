//! The rules about stages, gates, hooks and remedies.

use crate::finding::Rule;
use crate::finding::Severity::{Blocker, Info, Unchecked, Warning};

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![
        &HEALTH_GATE,
        &IDLE_CANARY,
        &NOT_REHEARSED,
        &COUNTED_STAGES,
        &CARRIED_LABELS,
        &RETIRE_EARLY,
    ]
}

pub(crate) const HEALTH_GATE: Rule = Rule {
    id: "health-gate",
    severity: Blocker,
    title: "Something is less healthy than before the move",
    meaning: "Every move is monitored for restarts, unready pods and nodes, node pressure \
             conditions, missing DaemonSet pods and pods that cannot be created. Gates can add \
             Prometheus queries. Accepting this for a workload, a node or a query stops the \
             monitoring of that one.",
    remedy: "Repair it and resume, or roll back.",
};

pub(crate) const IDLE_CANARY: Rule = Rule {
    id: "idle-canary",
    severity: Blocker,
    title: "No workload runs on the canary",
    meaning: "The gates would pass without any workload having run on the new OS. After a canary \
             is updated in place, osstream evicts one pod of each workload that can spare one, so \
             that it may start there; none did.",
    remedy: "Run a workload there and resume, or choose another node with `--canary`.",
};

pub(crate) const NOT_REHEARSED: Rule = Rule {
    id: "calls-not-rehearsed",
    severity: Unchecked,
    title: "Hooks, queries and approvals are not rehearsed",
    meaning: "`plan` runs no hook or query. It assumes that each of them, and each approval, \
             passes at once, so the estimated duration leaves them out.",
    remedy: "Nothing.",
};

pub(crate) const COUNTED_STAGES: Rule = Rule {
    id: "stages-by-count",
    severity: Warning,
    title: "The pool's controller chooses the nodes",
    meaning: "In a rolling move or a control-plane pool, a stage sets only how many nodes move \
             before the pool is paused. Nodes that are already updating by then may add to that \
             number. With a `BeforeNode` hook this is a blocker, since the hook could only run for \
             all nodes at the start.",
    remedy: "For a NodePool, use `--strategy side-by-side`.",
};

pub(crate) const CARRIED_LABELS: Rule = Rule {
    id: "labels-carried",
    severity: Info,
    title: "Hand-applied labels are copied to the new nodes",
    meaning: "A label that every old node has goes to every new node. Any other goes to one new \
        node for each old one, in its zone if possible. Nodes that join after the move get none.",
    remedy: "Declare them in the pool's `nodeLabels`, so that they last.",
};

pub(crate) const RETIRE_EARLY: Rule = Rule {
    id: "retire-early",
    severity: Warning,
    title: "Emptied nodes are deleted during the move",
    meaning: "A node is deleted once its stage has passed and its pods have soaked. A rollback \
             must then create new machines on the old stream, and the data on the old machines' \
             disks is lost. This is a blocker for a pool that is applied from Git, whose size \
             osstream may not change.",
    remedy: "Leave out `--retire-early` to keep them until `finish`.",
};
