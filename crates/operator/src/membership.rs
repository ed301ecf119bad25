//! Which MachineConfigPool a node belongs to, by the rule that `status` and `plan` follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use osstream_api::machine_configuration::{MachineConfigPool, node_annotation};
use osstream_core::model::{self, Name, Operator, Requirement, Selector, Snapshot};
use osstream_core::stream::machine_config_pool::owner;

/// The Node annotations that name a rendered config, and so a pool. The first that is set counts.
pub(crate) const CONFIG_ANNOTATIONS: [&str; 3] = [
    node_annotation::DESIRED_CONFIG,
    node_annotation::CURRENT_CONFIG,
    node_annotation::FIRST_CONFIG,
];

/// The CRD's schema admits these selectors, as OpenShift's does.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidSelector {
    #[error("the operator for {key:?} is {operator:?}; write In, NotIn, Exists or DoesNotExist")]
    Operator { key: String, operator: String },
    #[error("the requirement for {0:?} has no values; list at least one")]
    NoValues(String),
    #[error(
        "the requirement for {0:?} is not a label; use only letters, digits, '-', '_' and '.', and '/' in a key"
    )]
    Label(String),
}

#[derive(Default)]
pub(crate) struct Membership {
    pools: Snapshot,
    invalid: BTreeMap<String, InvalidSelector>,
}

impl Membership {
    /// A pool that is being deleted has given its nodes up.
    pub fn of(pools: &[Arc<MachineConfigPool>]) -> Self {
        let mut membership = Self::default();
        for pool in pools.iter().filter(|pool| pool.metadata.deletion_timestamp.is_none()) {
            let name = Name::from(pool.name_any());
            let selector = pool.spec.node_selector.as_ref().map(selector).transpose();
            let node_selector = selector.unwrap_or_else(|error| {
                membership.invalid.insert(pool.name_any(), error);
                None
            });
            let pool = model::MachineConfigPool {
                name: name.clone(),
                node_selector,
                ..Default::default()
            };
            membership.pools.machine_config_pools.insert(name, Arc::new(pool));
        }
        membership
    }

    pub fn has(&self, pool: &str) -> bool {
        self.pools.machine_config_pools.contains_key(pool)
    }

    pub fn selector_error(&self, pool: &str) -> Option<&InvalidSelector> {
        self.invalid.get(pool)
    }

    /// A pool with an invalid selector keeps the nodes that have its config. Otherwise one typo
    /// would hand them to `worker`, which would reboot them onto its own config.
    pub fn owner(&self, node: &impl ResourceExt) -> Option<&str> {
        let mut configs = CONFIG_ANNOTATIONS.iter().filter_map(|key| node.annotations().get(*key));
        let last_pool = configs.find(|name| !name.is_empty()).and_then(|name| rendered_for(name));
        match last_pool.and_then(|pool| self.invalid.get_key_value(pool)) {
            Some((pool, _)) => Some(pool),
            None => owner(&self.pools, &labelled(node.labels())).ok().map(|name| &**name),
        }
    }
}

/// The pool in a rendered config's name, `rendered-POOL-HASH`.
pub(crate) fn rendered_for(config: &str) -> Option<&str> {
    Some(config.strip_prefix("rendered-")?.rsplit_once('-')?.0)
}

fn selector(given: &LabelSelector) -> Result<Selector, InvalidSelector> {
    let labels = given.match_labels.iter().flatten();
    let mut all = Vec::from_iter(labels.map(|(key, value)| Requirement::equals(&**key, &**value)));
    for expression in given.match_expressions.iter().flatten() {
        let key = &expression.key;
        let values = Vec::from_iter(expression.values.iter().flatten().map(|v| Name::from(&**v)));
        let (operator, values) = match &*expression.operator {
            "In" | "NotIn" if values.is_empty() => {
                return Err(InvalidSelector::NoValues(key.clone()));
            }
            "In" => (Operator::In, values),
            "NotIn" => (Operator::NotIn, values),
            "Exists" => (Operator::Exists, Vec::new()),
            "DoesNotExist" => (Operator::DoesNotExist, Vec::new()),
            other => {
                return Err(InvalidSelector::Operator { key: key.clone(), operator: other.into() });
            }
        };
        all.push(Requirement { key: Name::from(&**key), operator, values });
    }
    // Only a valid key and valid values come back unchanged from kubectl's syntax.
    let is_valid = |requirement: &Requirement| {
        let parsed = requirement.to_string().parse::<Selector>();
        parsed.is_ok_and(|parsed| parsed.0 == std::slice::from_ref(requirement))
    };
    match all.iter().find(|requirement| !is_valid(requirement)) {
        Some(invalid) => Err(InvalidSelector::Label(invalid.key.to_string())),
        None => Ok(Selector(all)),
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

    #[test]
    fn a_pool_with_an_invalid_selector_keeps_its_nodes_and_takes_no_others() {
        let pool = |name: &str, selector: &Value| {
            let spec = json!({"nodeSelector": selector});
            Arc::new(
                from_value::<MachineConfigPool>(json!({"metadata": {"name": name}, "spec": spec}))
                    .unwrap(),
            )
        };
        let node = |annotations: Value| -> Node {
            let metadata = json!({"labels": {"worker": "", "a": ""}, "annotations": annotations});
            from_value(json!({"metadata": metadata})).unwrap()
        };
        let expression = |operator: &str, values: Value| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": values}]});
        let worker = pool("worker", &json!({"matchLabels": {"worker": ""}}));
        let [desired, current, first] = CONFIG_ANNOTATIONS;
        let (own, other) = ("rendered-my-pool-0a", "rendered-worker-0a");
        for (selector, words) in [
            (expression("in", json!([""])), "is \"in\"; write In"),
            (expression("In", json!(null)), "has no values"),
            (expression("In", json!([])), "has no values"),
            (expression("NotIn", json!(["b c"])), "is not a label"),
            (json!({"matchLabels": {"a": ",worker"}}), "is not a label"),
            (json!({"matchLabels": {"": ""}}), "is not a label"),
        ] {
            let membership = Membership::of(&[worker.clone(), pool("my-pool", &selector)]);
            let error = membership.selector_error("my-pool").unwrap().to_string();
            assert!(error.contains(words), "{error}");
            for (annotations, owner) in [
                (json!({desired: own, current: other}), "my-pool"),
                (json!({desired: "", current: own}), "my-pool"),
                (json!({first: own}), "my-pool"),
                (json!({desired: other, current: own}), "worker"),
                (json!({}), "worker"),
            ] {
                assert_eq!(membership.owner(&node(annotations)), Some(owner), "{selector}");
            }
        }
        for (selector, owner) in [
            (json!({}), "worker"),
            (expression("In", json!(["", "b"])), "my-pool"),
            (expression("NotIn", json!([""])), "worker"),
            (expression("Exists", json!(null)), "my-pool"),
            (expression("DoesNotExist", json!([])), "worker"),
        ] {
            let membership = Membership::of(&[worker.clone(), pool("my-pool", &selector)]);
            assert!(membership.selector_error("my-pool").is_none(), "{selector}");
            assert_eq!(membership.owner(&node(json!({desired: own}))), Some(owner), "{selector}");
        }
    }
}
