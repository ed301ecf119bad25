//! Which Kubernetes version a new MachineDeployment gets, and whether Cluster API's preflight checks
//! let it have Machines.

use super::MachineDeployment;
use crate::distribution::parse_version;
use crate::finding::Finding;
use crate::model::cluster_api::TEMPLATE_REFS;
use crate::model::{NodePool, Snapshot};
use crate::pool::rules::cluster_api::{PREFLIGHT, VERSION_CHANGES};

/// On a MachineDeployment: `All`, or the checks to skip, with commas.
const SKIP: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
/// How many minor versions a kubelet may be behind.
const KUBELET_SKEW: u64 = 3;

pub(super) fn check(
    variant: MachineDeployment,
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
) -> Vec<Finding> {
    // A pool that has its machines already needs none of this.
    if seen.nodes_of(&future.key.name).count() >= future.replicas().max(1) as usize {
        return Vec::new();
    }
    let (object, topology) = (old.object(), seen.cluster_api.cluster().and_then(|it| it.version()));
    let version = match variant {
        MachineDeployment::Standalone => future.version.as_deref(),
        MachineDeployment::Topology => future.version.as_deref().or(topology),
    };
    let mut findings = Vec::new();
    if let Some((before, after)) = old.version.as_deref().zip(version)
        && variant == MachineDeployment::Topology
        && before != after
    {
        let message = format!(
            "{object} is on Kubernetes {before}, but a new entry of the topology gets {after}."
        );
        findings.push(VERSION_CHANGES.finding(message, VERSION_CHANGES.remedy));
    }
    // A ClusterClass gives its annotations to the generated MachineDeployment alone.
    let generated = old.deployment.as_ref().filter(|_| variant == MachineDeployment::Topology);
    let skipped = future.annotation(SKIP).or(generated.and_then(|it| it.annotation(SKIP)));
    let is_skipped =
        |name| skipped.unwrap_or("").split(',').any(|it| [name, "All"].contains(&it.trim()));
    let mut failed = failed_checks(seen, old, version, topology).into_iter();
    findings.extend(failed.find(|(name, _)| !is_skipped(*name)).map(|(name, cause)| {
        let message = format!(
            "Cluster API would create no Machine to replace {object}: {cause} (preflight check {name})."
        );
        PREFLIGHT.finding(message, PREFLIGHT.remedy)
    }));
    findings
}

/// Each check that fails for machines of this `version`, with the cause.
fn failed_checks(
    seen: &Snapshot,
    old: &NodePool,
    version: Option<&str>,
    topology: Option<&str>,
) -> Vec<(&'static str, String)> {
    let Some(plane) = seen.cluster_api.control_plane() else { return Vec::new() };
    let parsed = |text: Option<&str>| parse_version(text?).ok();
    let Some(wanted) = parsed(plane.version()) else { return Vec::new() };
    let (object, mut failed) = (&plane.object, Vec::new());
    let running = parsed(plane.manifest["status"]["version"].as_str());
    let next = parsed(topology).filter(|it| *it != wanted);
    if let Some(next) = next.as_ref().or(running.is_some_and(|it| it < wanted).then_some(&wanted)) {
        failed.push(("ControlPlaneIsStable", format!("{object} is upgrading to v{next}")));
    }
    let Some(own) = parsed(version) else { return failed };
    let bootstrap = old.deployment.as_ref().and_then(|it| it.referent(TEMPLATE_REFS[1]));
    let uses_kubeadm = bootstrap.is_some_and(|it| &*it.kind == "KubeadmConfigTemplate");
    let checks = [
        ("KubernetesVersionSkew", !(own.minor..=own.minor + KUBELET_SKEW).contains(&wanted.minor)),
        ("KubeadmVersionSkew", uses_kubeadm && own.minor != wanted.minor),
        ("ControlPlaneVersionSkew", topology.is_some() && own != wanted),
    ];
    let cause = format!("its version is v{own}, and that of {object} is v{wanted}");
    failed
        .extend(checks.into_iter().filter(|(_, fails)| *fails).map(|(it, _)| (it, cause.clone())));
    failed
}
