//! The rules about versions and about Cluster API. `plan` raises them while it clones a pool.

use crate::finding::Rule;
use crate::finding::Severity::{Blocker, Info, Warning};

pub(crate) fn rules() -> Vec<&'static Rule> {
    vec![
        &VERSION_REFUSED,
        &VERSION_CHANGES,
        &PREFLIGHT,
        &AUTOSCALER_APART,
        &HEALTH_CHECK_LEFT,
        &NOT_MOVED,
    ]
}

pub(crate) const VERSION_REFUSED: Rule = Rule {
    id: "version-refused",
    severity: Blocker,
    title: "The new machines cannot have that version",
    meaning: "`--patch` changes the pool's Kubernetes or distribution version to one that is not \
        known, contradicts the other, is older, skips a minor version, or is outside the skew that \
        the control plane allows, by the version that it emulates if it does.",
    remedy: "Correct the `--patch` file, upgrade the control plane first, or list the version in \
        ConfigMap `osstream-distributions`.",
};

pub(crate) const VERSION_CHANGES: Rule = Rule {
    id: "version-changes",
    severity: Blocker,
    title: "The move would also upgrade Kubernetes",
    meaning: "The pool is behind its topology's version, as with the annotation \
        `topology.cluster.x-k8s.io/defer-upgrade`. A new entry gets the topology's version whatever \
        its annotations, so every pod would land on that.",
    remedy: "Let the pool upgrade first, or accept both changes at once.",
};

pub(crate) const PREFLIGHT: Rule = Rule {
    id: "preflight-check",
    severity: Blocker,
    title: "Cluster API would create no Machine",
    meaning: "A MachineSet creates none while the control plane is upgrading, or if its version is \
        too far from the control plane's. With kubeadm the minor versions must be equal, and in a \
        Cluster with a topology the whole versions.",
    remedy: "Let the control plane's upgrade end, or give the new pool its version with `--patch`. \
        The annotation `machineset.cluster.x-k8s.io/skip-preflight-checks` turns a check off.",
};

pub(crate) const AUTOSCALER_APART: Rule = Rule {
    id: "autoscaler-outside-topology",
    severity: Blocker,
    title: "The autoscaler cannot be held through the topology",
    meaning: "The MachineDeployment has the autoscaler's annotations, but its entry in the \
        Cluster's topology does not. They come from the ClusterClass or were added by hand, so \
        the autoscaler would grow the old pool while it is emptied, and may not know the new one.",
    remedy: "Move both annotations to `metadata.annotations` of the entry.",
};

pub(crate) const HEALTH_CHECK_LEFT: Rule = Rule {
    id: "health-check-left-behind",
    severity: Warning,
    title: "A MachineHealthCheck will not cover the new machines",
    meaning: "It selects Machines by the name of the old MachineDeployment, so nothing would \
        replace a new machine that fails.",
    remedy: "Add the new name to its selector, or select by a label of the machine template.",
};

pub(crate) const NOT_MOVED: Rule = Rule {
    id: "not-moved",
    severity: Info,
    title: "Some machines of the cluster are not moved",
    meaning: "osstream moves MachineDeployments. A control plane must keep etcd's quorum, which \
        only its own controller can see to, and the machines of a MachinePool belong to the cloud.",
    remedy: "Give the control plane or the MachinePool a template with the new image; its \
        controller then replaces the machines.",
};
