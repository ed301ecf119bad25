//! The rules about pools themselves. `plan` raises them while it works out the move.

pub(crate) mod cluster_api;
pub(crate) mod groups;

use crate::finding::Rule;
use crate::finding::Severity::{Blocker, Info, Unchecked, Warning};

pub(crate) fn rules() -> Vec<&'static Rule> {
    vec![
        &RELEASE_TOO_OLD,
        &RELEASE_TOO_NEW,
        &RELEASE_UNKNOWN,
        &FEATURE_GATE,
        &POOL_PAUSED,
        &POOL_BUSY,
        &NODES_UNKNOWN,
        &NAME_TAKEN,
        &UNSUITABLE_POOL,
        &PINNED_BOOT_IMAGE,
        &ONE_WAY,
        &ROLLING_REFUSED,
        &ROLLING_NO_EFFECT,
        &CANNOT_PAUSE,
        &DRAIN_TIMEOUT,
        &SECOND_ROLLOUT,
        &GITOPS_OWNED,
        &KEPT_PODS,
        &SPARE_MACHINES,
        &ALREADY_ON_TARGET,
        &CHECKED_ONLY,
    ]
}

pub(crate) const RELEASE_TOO_OLD: Rule = Rule {
    id: "release-too-old",
    severity: Blocker,
    title: "The pool's release does not have the stream",
    meaning: "`rhel-10` needs OpenShift 5.0 or later; 4.23 does not have it. HyperShift would \
        set `ValidMachineConfig` to false and make no machine. A MachineConfigPool has no streams \
        before 4.21, and cannot skip a major version of its OS.",
    remedy: "Upgrade the HostedCluster to 5.0, then the NodePool, or give the new pool that \
        release with `--patch`.",
};

pub(crate) const RELEASE_TOO_NEW: Rule = Rule {
    id: "release-too-new",
    severity: Blocker,
    title: "The pool's release is newer than its cluster's",
    meaning: "HyperShift refuses a minor version above the last one that the HostedCluster \
        completed, unless that has the annotation `skip-release-image-validation`. A rolling move \
        would have pinned the stream by then, which cannot be undone.",
    remedy: "Upgrade the HostedCluster first.",
};

pub(crate) const RELEASE_UNKNOWN: Rule = Rule {
    id: "release-unknown",
    severity: Unchecked,
    title: "The pool's release could not be read",
    meaning: "Its release image has no version in its tag, and no status reports one. If the \
        release lacks the stream, the move stops before anything is cordoned.",
    remedy: "Use a source that has the NodePool's status.",
};

pub(crate) const FEATURE_GATE: Rule = Rule {
    id: "feature-gate-off",
    severity: Blocker,
    title: "NodePools cannot name a stream",
    meaning: "Without HyperShift's `OSStreams` feature gate the NodePool CRD has no \
        `spec.osImageStream`, and the API server drops the field without an error. Where the CRD \
        was not seen and no pool has the field, this is reported as unchecked; `migrate` reads \
        the field back in any case.",
    remedy: "Install the HyperShift operator with a feature set that has `OSStreams`.",
};

pub(crate) const POOL_PAUSED: Rule = Rule {
    id: "pool-paused",
    severity: Blocker,
    title: "The pool is paused",
    meaning: "A paused pool neither scales nor rolls, and deleting a paused NodePool can hang. \
        A paused HostedCluster pauses the machines of all its pools.",
    remedy: "Find out why it was paused, then unpause it.",
};

pub(crate) const POOL_BUSY: Rule = Rule {
    id: "pool-busy",
    severity: Blocker,
    title: "The pool is updating, degraded or being deleted",
    meaning: "The pool's controller is draining or replacing nodes, or has failed to, so the nodes \
             that were checked are not the nodes that would move.",
    remedy: "Let the update end, or repair it, then plan again.",
};

pub(crate) const NODES_UNKNOWN: Rule = Rule {
    id: "nodes-unknown",
    severity: Blocker,
    title: "The pool's nodes cannot be told from others",
    meaning: "On the platform `None`, and with IBM Cloud's `UPI`, HyperShift makes no Machines, and \
        so labels no node. Such a pool looks empty whatever it runs.",
    remedy: "Boot the new hosts, and empty the old ones with `osstream drain`.",
};

pub(crate) const NAME_TAKEN: Rule = Rule {
    id: "name-taken",
    severity: Blocker,
    title: "A pool of the new name exists",
    meaning: "That pool was not created to replace this one, so osstream neither uses nor changes \
             it.",
    remedy: "Choose a name with `--new-name`, or move into that pool with `--into`.",
};

pub(crate) const UNSUITABLE_POOL: Rule = Rule {
    id: "new-pool-unsuitable",
    severity: Blocker,
    title: "The pool to move into is not on the target",
    meaning: "The pool given with `--into` resolves to another stream, has nodes on another \
        stream, or reports that its configuration is invalid.",
    remedy: "Use a pool whose `spec.osImageStream.name` is the target, or let osstream clone one.",
};

pub(crate) const PINNED_BOOT_IMAGE: Rule = Rule {
    id: "pinned-boot-image",
    severity: Blocker,
    title: "The pool pins its boot image",
    meaning: "HyperShift never checks a pinned image against the stream, so a faithful clone \
        would boot the old OS. On Azure, HyperShift writes its default into the spec, where it \
        acts as a pin.",
    remedy: "Name the target's image with `--image`. Accepting this finding drops the pin from \
        the clone, which then boots the release's image for its stream.",
};

pub(crate) const ONE_WAY: Rule = Rule {
    id: "one-way",
    severity: Blocker,
    title: "A rolling move cannot be rolled back",
    meaning: "The stream is written to the pool's own spec, and HyperShift refuses both a \
             downgrade and the removal of the field. HyperShift also does the draining: it honours \
             PodDisruptionBudgets, but does not pace the evictions of workloads without one.",
    remedy: "Accept it, or use `--strategy side-by-side`, which keeps the old nodes until \
        `finish`.",
};

pub(crate) const ROLLING_REFUSED: Rule = Rule {
    id: "rolling-refused",
    severity: Blocker,
    title: "The pool cannot roll to this stream",
    meaning: "Admission refuses to change `rhel-10` to `rhel-9`, and a pool with the `OnDelete` \
        strategy, or without Machines, replaces no machine by itself. \
        HyperShift's in-place upgrader crashes if `maxUnavailable` is above the number of nodes.",
    remedy: "Use `--strategy side-by-side`.",
};

pub(crate) const ROLLING_NO_EFFECT: Rule = Rule {
    id: "rolling-no-effect",
    severity: Blocker,
    title: "Setting the stream would roll no node",
    meaning: "HyperShift rolls nodes when its configuration hash changes, and leaves the \
        release's default stream out of that hash. An unpinned pool that was upgraded to 5.0 \
        still runs `rhel-9`; pinning `rhel-10` leaves the hash, and so the nodes, as they are, \
        and cannot be undone.",
    remedy: "Use `--strategy side-by-side`, or change `spec.config` in the same write with \
        `--patch`, which gives a new hash. Only the ConfigMaps' contents count, and a Tuned only \
        if it needs a MachineConfig.",
};

pub(crate) const CANNOT_PAUSE: Rule = Rule {
    id: "cannot-pause",
    severity: Blocker,
    title: "The pool's roll-out cannot be paused",
    meaning: "Once HyperShift has begun to update an `InPlace` pool, it goes on to the last node \
        whatever `pausedUntil` says. So stages, gates, windows and `osstream pause` hold nothing, \
        and there is no canary. If none of those was asked for, this is a warning. Temporary \
        PodDisruptionBudgets keep each workload's last pod, even after a stop.",
    remedy: "Use `--strategy side-by-side`, or try the stream on a small pool first.",
};

pub(crate) const DRAIN_TIMEOUT: Rule = Rule {
    id: "drain-timeout",
    severity: Blocker,
    title: "The pool's controller would give up on a drain",
    meaning: "After the pool's `nodeDrainTimeout`, a machine is deleted with the pods that are \
        still on it, whatever their budgets. This is a warning if every drain of the rehearsal \
        ended in time.",
    remedy: "Remove `spec.nodeDrainTimeout` for the move, or use `--strategy side-by-side`, which \
        deletes only empty nodes.",
};

pub(crate) const SECOND_ROLLOUT: Rule = Rule {
    id: "second-rollout",
    severity: Warning,
    title: "The new pool is rolled again once it is tuned",
    meaning: "The Node Tuning Operator makes the MachineConfig for a PerformanceProfile, or for a \
        Tuned with kernel arguments, only after the first nodes have reported. HyperShift then \
        updates every node. No pod moves until that has ended, or has not begun within 5 minutes.",
    remedy: "Allow the time for it, or add the new nodes beforehand with `--provision-only`.",
};

pub(crate) const GITOPS_OWNED: Rule = Rule {
    id: "gitops-owned",
    severity: Warning,
    title: "Argo CD or Flux applies the pool from Git",
    meaning: "The GitOps controller would revert osstream's changes to the pool, and recreate the \
             pool after a deletion. `migrate` stops when a write is reverted, and `finish` waits \
             for that controller to prune the pool.",
    remedy: "Write the commits with `plan --write-manifests DIR`. Merge the first two, run \
        `migrate` and `finish`, and merge the last when `finish` asks for it.",
};

pub(crate) const KEPT_PODS: Rule = Rule {
    id: "kept-pods",
    severity: Warning,
    title: "Some pods stay on the old stream",
    meaning: "Pods that match `--keep` are not evicted. `finish` removes the other old nodes and \
        leaves the pool with the nodes that hold them. The clone omits each `spec.config` \
        ConfigMap that selects runc. A kept pod that restarts may land on any node that it \
        allows.",
    remedy: "Tie kept workloads to the old pool with a node selector on \
        `hypershift.openshift.io/nodePool`.",
};

pub(crate) const SPARE_MACHINES: Rule = Rule {
    id: "spare-machines",
    severity: Unchecked,
    title: "Cloud quota, free subnet addresses and spare hosts",
    meaning: "The cluster's objects do not show whether the platform can supply the extra \
        machines. If it cannot, a side-by-side move stops at `--provision-timeout` with nothing \
        cordoned.",
    remedy: "Check with the provider, or try it with `migrate --provision-only`.",
};

pub(crate) const ALREADY_ON_TARGET: Rule = Rule {
    id: "already-on-target",
    severity: Info,
    title: "There is nothing to move",
    meaning: "The pool resolves to the target and none of its nodes runs anything else.",
    remedy: "Nothing.",
};

pub(crate) const CHECKED_ONLY: Rule = Rule {
    id: "checked-only",
    severity: Info,
    title: "The move was checked, but not rehearsed",
    meaning: "The source holds none of the MachineConfigPool's nodes, so there are no steps and \
        no duration.",
    remedy: "Use a source that has the nodes.",
};
