//! Stands in for the providers that a real or a stand-in Cluster API commands: Docker's for
//! infrastructure, and kubeadm's for bootstrap data and for a control plane that has no Machines.
//!
//! A node's OS follows from its image: RHEL 9 or 10 where the name holds `rhel-9` or `rhel-10`,
//! and otherwise Debian. No node joins from an image whose name holds `broken`.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Version, has_pause};
use crate::manifest::{self, RHEL_9, RHEL_10, merged};
use crate::object::*;
use crate::provider::{Boot, Infrastructure, Provider};
use crate::{Api, Kind};

pub const DEBIAN: &str = "Debian GNU/Linux 13 (trixie)";

/// The taint that keeps pods off a new node until Cluster API has labelled it.
pub(super) const UNINITIALIZED: &str = "node.cluster.x-k8s.io/uninitialized";

pub(crate) fn start(management: &Api, workload: &Api, version: Version) -> Provider {
    Provider::start(management, workload, Docker { api: management.clone(), version })
}

struct Docker {
    api: Api,
    version: Version,
}

impl Infrastructure for Docker {
    fn machines(&self) -> Kind {
        self.version.machines()
    }

    fn instances(&self) -> Kind {
        self.version.docker_machines()
    }

    async fn boot(&self, machine: &Value, instance: &Value) -> Result<Boot> {
        let image = instance["spec"].pointer("/backend/docker").unwrap_or(&instance["spec"]);
        let image = text(&image["customImage"]);
        if let Some(failure) = Boot::failure_of(image) {
            return Ok(failure);
        }
        let mut config = Value::Null;
        if let Some(name) = machine["spec"]["bootstrap"]["configRef"]["name"].as_str() {
            let key = format!("{}/{name}", namespace(machine));
            config = self.api.get(self.version.bootstrap_configs(), &key).await?;
        }
        let registration = &config["spec"]["joinConfiguration"]["nodeRegistration"];
        Ok(Boot::Joins(node_for(machine, image, registration)))
    }

    fn also_watches(&self) -> Vec<Kind> {
        let version = self.version;
        vec![version.bootstrap_configs(), version.docker_clusters(), version.control_planes()]
    }

    /// Each is ready at once, and a control plane has the version that it is asked for.
    async fn reconcile_others(&self) -> Result<()> {
        for kind in self.also_watches() {
            for object in self.api.list(kind, "").await?.iter().filter(|it| !has_pause(it)) {
                let (status, version) = (&object["status"], &object["spec"]["version"]);
                let is_ready = status["ready"] == true || status["initialization"].is_object();
                if is_ready && status["version"] == *version {
                    continue;
                }
                let status = match kind.plural {
                    "kubeadmconfigs" => json!({
                        "initialization": {"dataSecretCreated": true}, "dataSecretName": name(object),
                    }),
                    "dockerclusters" => json!({"initialization": {"provisioned": true}}),
                    _ => json!({
                        "initialization": {"controlPlaneInitialized": true}, "initialized": true,
                        "externalManagedControlPlane": true, "version": version,
                    }),
                };
                let status = merged(status, json!({"ready": true}));
                self.api.patch_status(kind, &key(object), &status).await?;
            }
        }
        Ok(())
    }
}

fn node_for(machine: &Value, image: &str, registration: &Value) -> Value {
    let os =
        [("rhel-9", RHEL_9), ("rhel-10", RHEL_10)].into_iter().find(|(s, _)| image.contains(s));
    let arguments = &registration["kubeletExtraArgs"];
    let listed = items(arguments).find(|argument| argument["name"] == "node-labels");
    let labels = text(listed.map_or(&arguments["node-labels"], |argument| &argument["value"]));
    let labels: Map<_, _> = (labels.split(',').filter_map(|pair| pair.split_once('=')))
        .map(|(key, value)| (key.to_owned(), json!(value)))
        .chain([(POOL.to_owned(), Value::Null)])
        .collect();
    let uninitialized = json!({"key": UNINITIALIZED, "effect": "NoSchedule"});
    let taints = Vec::from_iter(items(&registration["taints"]).chain([&uninitialized]));
    let version = machine["spec"]["version"].as_str().unwrap_or("v1.34.0");
    let own = json!({
        "metadata": {"labels": labels}, "spec": {"taints": taints},
        "status": {"nodeInfo": {"kubeletVersion": version}},
    });
    // Not the machine's own name, so that a client has to follow the references.
    let name = format!("node-{}", name(machine));
    merged(manifest::node(&name, "", os.map_or(DEBIAN, |(_, os)| os)), own)
}
