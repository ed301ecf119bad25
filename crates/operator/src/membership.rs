//! Which MachineConfigPool a node belongs to, by the rule that `status` and `plan` follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use osstream_api::machine_configuration::MachineConfigPool;
use osstream_core::model::{self, Name, Snapshot};
use osstream_core::stream::machine_config_pool::owner;

pub(crate) struct Membership(Snapshot);

impl Membership {
    /// A pool that is being deleted has given its nodes up.
    pub fn of(pools: &[Arc<MachineConfigPool>]) -> Self {
        let mut snapshot = Snapshot::default();
        for pool in pools.iter().filter(|pool| pool.metadata.deletion_timestamp.is_none()) {
            let name = Name::from(pool.name_any());
            // kubectl's syntax is a form that both kube and core know.
            let selector = pool.spec.node_selector.clone().map(kube::core::Selector::try_from);
            let node_selector =
                selector.and_then(|selector| selector.ok()?.to_string().parse().ok());
            let pool = model::MachineConfigPool {
                name: name.clone(),
                node_selector,
                ..Default::default()
            };
            snapshot.machine_config_pools.insert(name, Arc::new(pool));
        }
        Self(snapshot)
    }

    pub fn has(&self, pool: &str) -> bool {
        self.0.machine_config_pools.contains_key(pool)
    }

    pub fn owner(&self, node: &impl ResourceExt) -> Option<&str> {
        owner(&self.0, &labelled(node.labels())).ok().map(|name| &**name)
    }
}

/// A node of which only the labels are known.
pub(crate) fn labelled(labels: &BTreeMap<String, String>) -> model::Node {
    let labels = labels.iter().map(|(key, value)| (&**key, &**value)).collect();
    model::Node { labels, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_pool_that_is_being_deleted_leaves_its_nodes_to_worker() {
        let pool = |name: &str, deleted: Value| {
            let metadata = json!({"name": name, "deletionTimestamp": deleted});
            let spec = json!({"nodeSelector": {"matchLabels": {name: ""}}});
            Arc::new(from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
        };
        let node: Node =
            from_value(json!({"metadata": {"labels": {"worker": "", "infra": ""}}})).unwrap();
        for (deleted, owner) in [(Value::Null, "infra"), (json!("2026-01-01T00:00:00Z"), "worker")]
        {
            let pools = [pool("worker", Value::Null), pool("infra", deleted)];
            assert_eq!(Membership::of(&pools).owner(&node), Some(owner));
        }
    }
}
