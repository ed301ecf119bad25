//! Lets each node read its own pool's rendered configs, and no other MachineConfig.
//!
//! RBAC cannot tell one agent from another, so each node gets a ServiceAccount, and each pool a role
//! that is bound to its nodes' accounts. An admission policy lets an agent ask only for the token of
//! its own node's account.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use osstream_api::agent;
use osstream_api::machine_configuration::{GROUP, MachineConfigPool, ManagedNode};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::rollout::{Rollout, is_idle};
use super::target::DesiredVersion;
use crate::membership::rendered_for;
use crate::requests::MANAGER;

pub(super) const RBAC: &str = "rbac.authorization.k8s.io";

/// What was last applied for each pool. It is applied again whenever it changes, so at the latest
/// for the pool's next update.
#[derive(Default)]
pub(super) struct Grants(Mutex<HashMap<String, Vec<Value>>>);

impl Grants {
    pub async fn ensure(
        &self,
        client: &Client,
        pool: &MachineConfigPool,
        goal: &DesiredVersion,
        rollout: &Rollout,
    ) -> kube::Result<()> {
        let wanted = objects(pool, goal, rollout);
        let mut applied = self.0.lock().await;
        if applied.get(&pool.name_any()) == Some(&wanted) {
            return Ok(());
        }
        let (client, params) = (|| client.clone(), PatchParams::apply(MANAGER).force());
        for object in &wanted {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let patch = Patch::Apply(object);
            match object["kind"].as_str() {
                Some("ClusterRole") => {
                    Api::<ClusterRole>::all(client()).patch(name, &params, &patch).await?;
                }
                Some("ClusterRoleBinding") => {
                    Api::<ClusterRoleBinding>::all(client()).patch(name, &params, &patch).await?;
                }
                _ => {
                    let accounts = Api::<ServiceAccount>::namespaced(client(), agent::NAME);
                    accounts.patch(name, &params, &patch).await?;
                }
            }
        }
        applied.insert(pool.name_any(), wanted);
        Ok(())
    }
}

/// A node needs its account only once it is updated.
fn objects(pool: &MachineConfigPool, goal: &DesiredVersion, rollout: &Rollout) -> Vec<Value> {
    let starts = |node: &ManagedNode| {
        rollout.edits.iter().any(|edit| edit.starts.is_some() && edit.node.name() == node.name())
    };
    let nodes = Vec::from_iter(rollout.members.iter().filter(|it| !is_idle(it) || starts(it)));
    let desired = nodes.iter().filter_map(|node| node.desired()).chain(goal.clone());
    // A kubelet can write its Node's annotations, so they may name any config.
    let is_own = |config: &String| rendered_for(config) == pool.metadata.name.as_deref();
    let configs = BTreeSet::from_iter(desired.map(|version| version.config).filter(is_own));
    // A rule without names would cover every MachineConfig.
    let rule = (!configs.is_empty()).then(|| {
        json!({"apiGroups": [GROUP], "resources": ["machineconfigs"], "verbs": ["get"], "resourceNames": configs})
    });
    let subject = |node: &Arc<ManagedNode>| json!({"kind": "ServiceAccount", "namespace": agent::NAME, "name": agent::account_of(node.name())});
    let account = |node: &&Arc<ManagedNode>| {
        let name = agent::account_of(node.name());
        let metadata = json!({"name": name, "ownerReferences": [node.owner_ref(&())]});
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    };
    let (version, name) = (format!("{RBAC}/v1"), format!("{}:{}", agent::NAME, pool.name_any()));
    let metadata = json!({"name": name, "ownerReferences": [pool.owner_ref(&())]});
    let grant = [
        json!({
            "apiVersion": version, "kind": "ClusterRole", "metadata": metadata,
            "rules": Vec::from_iter(rule),
        }),
        json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": Vec::from_iter(rollout.members.iter().map(subject)),
        }),
    ];
    nodes.iter().map(account).chain(grant).collect()
}
