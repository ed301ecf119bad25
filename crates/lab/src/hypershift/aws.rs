//! What a real NodePool controller needs around it: AWS instances, the Ignition server that gives
//! them their OS, and the controller that passes a HostedCluster's pause on to Cluster API.

use std::io::read_to_string;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::config::payload_error;
use super::pool::is_paused;
use crate::api::documents;
use crate::cluster_api::Version;
use crate::manifest::{self, RHEL_9, RHEL_10, merged};
use crate::object::*;
use crate::provider::{Boot, Infrastructure};
use crate::{Api, Kind, kind};

/// A node annotation for what its disk would hold: the hash of the config that it has booted.
pub(super) const BOOTED_CONFIG: &str = "lab.osstream.dev/booted-config";

const GENERATED: &str = "AsExpected";

pub(crate) struct Aws {
    pub management: Api,
}

impl Infrastructure for Aws {
    fn machines(&self) -> Kind {
        kind::MACHINE
    }

    fn instances(&self) -> Kind {
        Kind::new("infrastructure.cluster.x-k8s.io/v1beta2", "awsmachines")
    }

    async fn boot(&self, machine: &Value, instance: &Value) -> Result<Boot> {
        if let Some(failure) = Boot::failure_of(text(&instance["spec"]["ami"]["id"])) {
            return Ok(failure);
        }
        let user_data = text(&machine["spec"]["bootstrap"]["dataSecretName"]);
        let key = format!("{}/{}", namespace(machine), user_data.replacen("user-data", "token", 1));
        let token = self.management.get(kind::SECRET, &key).await?;
        if field(&token, "reason")? != GENERATED {
            return Ok(Boot::Pending);
        }
        let reached = json!({"hypershift.openshift.io/ignition-reached": "True"});
        let patch = json!({"metadata": {"annotations": reached}});
        self.management.patch(kind::SECRET, &key, &patch).await?;
        let hash = user_data.rsplit('-').next().unwrap_or("");
        Ok(Boot::Joins(node_for(machine, &instance["spec"], hash, &field(&token, "os-stream")?)))
    }

    fn also_watches(&self) -> Vec<Kind> {
        vec![kind::SECRET, kind::HOSTED_CLUSTER]
    }

    async fn reconcile_others(&self) -> Result<()> {
        let api = &self.management;
        for secret in api.list(kind::SECRET, "").await? {
            let is_token = annotation(&secret, "hypershift.openshift.io/ignition-config").is_some();
            if is_token && secret["data"]["reason"].is_null() {
                api.patch(kind::SECRET, &key(&secret), &payload_for(&secret)?).await?;
            }
        }
        for hosted in api.list(kind::HOSTED_CLUSTER, "").await? {
            let infra_id = text(&hosted["spec"]["infraID"]);
            let key = format!("{}-{}/{infra_id}", namespace(&hosted), name(&hosted));
            let (clusters, paused) = (Version::V1Beta1.clusters(), is_paused(&hosted));
            if (api.get(clusters, &key).await?["spec"]["paused"] == true) != paused {
                api.patch(clusters, &key, &json!({"spec": {"paused": paused}})).await?;
            }
        }
        Ok(())
    }
}

/// The Ignition server's answer in a token Secret. Its payload is just the name of the stream.
fn payload_for(token: &Value) -> Result<Value> {
    let compressed = BASE64_STANDARD.decode(field(token, "config")?)?;
    let config = documents(&read_to_string(GzDecoder::new(&compressed[..]))?)?;
    let answer = match payload_error(&config) {
        Some(message) => json!({"reason": "InvalidConfig", "message": message}),
        None => json!({"reason": GENERATED, "payload": field(token, "os-stream")?}),
    };
    Ok(json!({"stringData": answer}))
}

fn field(secret: &Value, key: &str) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key]))?)?)
}

/// Not the machine's own name, so that a client has to follow the references.
pub(super) fn node_name(machine: &Value) -> String {
    format!("node-{}", name(machine))
}

pub(super) fn os_image(stream: &str) -> &'static str {
    if stream == "rhel-10" { RHEL_10 } else { RHEL_9 }
}

/// The Node as its kubelet registers it, before HyperShift gives it the pool's labels and taints.
pub(super) fn node_for(machine: &Value, instance: &Value, hash: &str, stream: &str) -> Value {
    let letter = text(&instance["subnet"]["id"]).chars().last().filter(char::is_ascii_lowercase);
    let labels = json!({
        POOL: null,
        "node.kubernetes.io/instance-type": instance["instanceType"],
        "topology.kubernetes.io/zone": format!("us-east-1{}", letter.unwrap_or('a')),
    });
    let own = json!({"metadata": {"labels": labels, "annotations": {BOOTED_CONFIG: hash}}});
    merged(manifest::node(&node_name(machine), "", os_image(stream)), own)
}
