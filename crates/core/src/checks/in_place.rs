//! The rules for MachineConfigPools, whose nodes change their OS where they stand.

use crate::finding::Rule;
use crate::finding::Severity::{Blocker, Info, Warning};

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![
        &QUORUM,
        &OUTAGE,
        &NODE_PASSED_OVER,
        &UNSUPPORTED_DOWNGRADE,
        &FOLLOWERS,
        &CANNOT_PIN,
        &BOOTS_FROM_WORKER,
        &CANARY_TUNING,
        &BUILD,
        &SECOND_REBOOT,
    ]
}

pub(crate) const QUORUM: Rule = Rule {
    id: "control-plane-quorum",
    severity: Blocker,
    title: "etcd would lose its quorum",
    meaning: "Control-plane and arbiter nodes are assumed to be etcd's members. Counting those \
             that are not ready and as many as the pool may update at once, half or more would be \
             down. For `drain` this is only a warning, since etcd keeps running until you shut the \
             nodes down.",
    remedy: "Repair the control-plane nodes that are not ready, and update one at a time.",
};

pub(crate) const OUTAGE: Rule = Rule {
    id: "control-plane-outage",
    severity: Blocker,
    title: "The only control-plane node reboots",
    meaning: "The API server is down until the node is back, and `migrate` waits for that. A \
             cluster's only node is not drained, so all its pods are down for as long.",
    remedy: "Accept it, and move it in a maintenance window.",
};

pub(crate) const NODE_PASSED_OVER: Rule = Rule {
    id: "node-passed-over",
    severity: Blocker,
    title: "A node would never be updated",
    meaning: "A MachineConfigPool's controller skips a node that is cordoned or not ready, or has \
             `DiskPressure` or `NetworkUnavailable`. HyperShift begins on a node that is not ready, \
             and waits for it. Either way it counts against `maxUnavailable`, and the move would \
             never finish.",
    remedy: "Repair and uncordon the node, or delete it.",
};

pub(crate) const UNSUPPORTED_DOWNGRADE: Rule = Rule {
    id: "unsupported-downgrade",
    severity: Blocker,
    title: "Going to an older stream is unsupported",
    meaning: "The Machine Config Operator does not refuse a downgrade, but its makers neither \
             support nor test one. On a move to a newer stream this finding is a note about \
             rolling back: once a node has begun to update, `rollback` needs it accepted, and so \
             does a rollback after a failed gate. osstream's own operator supports both \
             directions.",
    remedy: "Accept it, or reinstall the nodes.",
};

pub(crate) const FOLLOWERS: Rule = Rule {
    id: "pools-pinned",
    severity: Info,
    title: "Custom pools are pinned to the stream that they run",
    meaning: "A custom pool without a stream of its own follows `worker`, and would move with it \
        unchecked. They stay pinned after the move; a rollback unpins them.",
    remedy: "Move each of them with a `migrate` of its own.",
};

pub(crate) const CANNOT_PIN: Rule = Rule {
    id: "pool-follows",
    severity: Warning,
    title: "A custom pool with its own image follows `worker`",
    meaning: "The Machine Config Operator renders no pool that has both a stream and an \
        `osImageURL`, so osstream cannot pin it. It keeps its OS image, but takes the extensions \
        image from the stream of `worker`, and its nodes are drained and rebooted for that.",
    remedy: "Set `baseOSExtensionsContainerImage` beside the `osImageURL`, or pause that pool.",
};

pub(crate) const BOOTS_FROM_WORKER: Rule = Rule {
    id: "new-machines-downgrade",
    severity: Warning,
    title: "A custom pool's new machines would be downgraded",
    meaning: "A MachineSet's user data usually asks for the config of `worker`, and the node joins \
        its custom pool afterwards. Once `worker` is on the newer stream, each new node of a pool \
        that stayed goes back to the older one, which is unsupported.",
    remedy: "Move that pool next, or give its MachineSets user data that asks for its own config.",
};

pub(crate) const CANARY_TUNING: Rule = Rule {
    id: "canary-tuning",
    severity: Warning,
    title: "The canary pool disturbs the Node Tuning Operator",
    meaning: "That operator needs its `machineConfigLabels` to match one pool. While the canary \
        pool matches too, it reports Degraded and applies no change. Its MachineConfig stays, and \
        it recovers when the canary pool is deleted.",
    remedy: "Change no tuning during the move, or add `--no-canary`.",
};

pub(crate) const BUILD: Rule = Rule {
    id: "build-needed",
    severity: Info,
    title: "The pool's image is built on the target first",
    meaning: "The pool has a MachineOSConfig. No node is touched until its Containerfile has \
        built on the target stream; if that fails, the move stops with the builder's last lines.",
    remedy: "Try it beforehand with `osstream build POOL --to STREAM --push IMAGE`, and give a \
        Containerfile for the target with `--target-containerfile`.",
};

pub(crate) const SECOND_REBOOT: Rule = Rule {
    id: "canary-rejoins",
    severity: Info,
    title: "What it costs a canary to rejoin its pool",
    meaning: "The canary pool renders the same config as the pool itself, so rejoining changes \
        nothing on the host. The exception is a layered pool under the Machine Config Operator, \
        which builds an image for each pool: the canary is then drained and rebooted twice, and \
        this is a warning.",
    remedy: "`--no-canary` avoids the second reboot.",
};
