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

pub const HEALTH_GATE: Rule = Rule {
    id: "health-gate",
    severity: Blocker,
    title: "Something is less healthy than before the move",
    meaning: "Every move is watched for restarts, an unready pod or node, a node condition, a \
        missing DaemonSet pod and a pod that cannot be created, and gates add queries. Accepting \
        this for a workload, a node or a query takes that one out of the watch.",
    remedy: "Repair it and resume, or roll back.",
};

pub const IDLE_CANARY: Rule = Rule {
    id: "idle-canary",
    severity: Blocker,
    title: "No workload runs on the canary",
    meaning: "The gates would pass without having seen anything. A canary that was updated in \
        place is sent one pod of each workload that can spare one; none arrived.",
    remedy: "Run a workload there and resume, or choose another node with `--canary`.",
};

pub const NOT_REHEARSED: Rule = Rule {
    id: "calls-not-rehearsed",
    severity: Unchecked,
    title: "Hooks, queries and approvals",
    meaning: "`plan` calls nothing. It takes each to pass at once, so its duration leaves them out.",
    remedy: "Nothing.",
};

pub const COUNTED_STAGES: Rule = Rule {
    id: "stages-by-count",
    severity: Warning,
    title: "The pool's controller chooses the nodes",
    meaning: "In a rolling move or a control-plane pool, a stage says only how many nodes move \
        before the pool is paused. Nodes that are under way by then may add to that. A hook \
        before a node could only run for all nodes at the start, which makes this a blocker.",
    remedy: "For a NodePool, use `--strategy side-by-side`.",
};

pub const CARRIED_LABELS: Rule = Rule {
    id: "labels-carried",
    severity: Info,
    title: "Hand-applied labels are copied to the new nodes",
    meaning: "A label that every old node has goes to every new node. Any other goes to one new \
        node for each old one, in its zone if possible. Nodes that join after the move get none.",
    remedy: "Declare them in the pool's `nodeLabels`, so that they last.",
};

pub const RETIRE_EARLY: Rule = Rule {
    id: "retire-early",
    severity: Warning,
    title: "Emptied nodes are deleted during the move",
    meaning: "They go when their stage has passed, and its pods have soaked. A rollback must then make new \
        machines on the old stream, and what was on the disks of the old ones is lost. It is a \
        blocker for a pool that Git applies, whose size we may not change.",
    remedy: "Leave out `--retire-early` to keep them until `finish`.",
};
