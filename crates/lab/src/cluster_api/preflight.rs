//! The checks that hold back a MachineSet's new Machines.

use serde_json::Value;

use super::Seen;
use crate::object::{annotation, key, text};

const SKIP: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
/// How many minor versions a kubelet may be behind the control plane.
const KUBELET_SKEW: u32 = 3;

/// The minor and the patch number.
fn numbers(version: &Value) -> Option<(u32, u32)> {
    let mut numbers = text(version).split(['.', '-', '+']).skip(1).map(|it| it.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

impl Seen {
    /// Why the control plane is not stable, if it is not.
    pub(super) fn instability(&self) -> Option<String> {
        let plane = &self.control_plane;
        let (wanted, running) = (&plane["spec"]["version"], &plane["status"]["version"]);
        let state = match self.cluster["spec"]["topology"].get("version") {
            _ if wanted.is_null() => return None,
            Some(next) if next != wanted => format!("has yet to upgrade to {}", text(next)),
            _ if running.is_null() => "is provisioning".into(),
            _ if numbers(running) < numbers(wanted) => "is upgrading".into(),
            _ => return None,
        };
        Some(format!("{} {} {state}", text(&plane["kind"]), key(plane)))
    }

    /// A message for each check that fails. None does without a control plane that has a version.
    pub(super) fn failed_preflight_checks(&self, set: &Value) -> Vec<String> {
        let machine = &set["spec"]["template"]["spec"];
        let (own, plane) = (&machine["version"], &self.control_plane["spec"]["version"]);
        let mut failed = Vec::from_iter(self.instability().map(|it| ("ControlPlaneIsStable", it)));
        if let (Some((minor, _)), Some((limit, _))) = (numbers(own), numbers(plane)) {
            let uses_kubeadm = machine["bootstrap"]["configRef"]["kind"] == "KubeadmConfigTemplate";
            let has_topology = self.cluster["spec"]["topology"].is_object();
            let skews = [
                ("KubernetesVersionSkew", minor > limit || minor + KUBELET_SKEW < limit),
                ("KubeadmVersionSkew", uses_kubeadm && minor != limit),
                ("ControlPlaneVersionSkew", has_topology && own != plane),
            ];
            let why = format!("{} may not join a control plane of {}", text(own), text(plane));
            failed.extend(skews.iter().filter(|it| it.1).map(|(check, _)| (*check, why.clone())));
        }
        let skipped = annotation(set, SKIP).unwrap_or_default().split(',').map(str::trim);
        failed.retain(|(check, _)| !skipped.clone().any(|it| it == "All" || it == *check));
        failed
            .iter()
            .map(|(check, why)| format!("{why} ({check:?} preflight check failed)"))
            .collect()
    }
}
