//! The findings that only the move of a MachineDeployment can raise.

use serde_json::Value;

use super::{MachineDeployment, preflight, read};
use crate::finding::{Finding, SOURCE_INCOMPLETE};
use crate::model::cluster_api::{DEPLOYMENT_NAME, Role};
use crate::model::{ClusterApiObject, NodePool, PoolSize, Snapshot, labels};
use crate::pool::rules::cluster_api as rules;
use crate::text::shell_word;

pub(super) fn check(
    variant: MachineDeployment,
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
) -> Vec<Finding> {
    let object = old.object();
    let mut findings = preflight::check(variant, seen, old, future);
    if variant == MachineDeployment::Topology && autoscales_apart_from_entry(old) {
        let rule = &rules::AUTOSCALER_APART;
        let message =
            format!("{object} autoscales, but its entry in the topology does not say so.");
        findings.push(rule.finding(message, rule.remedy));
    }
    let has_node_of_unknown_image = seen.nodes_of(&old.key.name).any(|node| node.image().is_none());
    if has_node_of_unknown_image
        && old.image.is_some()
        && old.image.as_deref() == future.annotation(labels::IMAGE)
    {
        findings.push(SOURCE_INCOMPLETE.finding(
            format!("{object} has the image already, but which its machines have is not known."),
            format!(
                "Add: kubectl -n {} get machinesets.cluster.x-k8s.io -o yaml",
                shell_word(&old.key.namespace)
            ),
        ));
    }
    // A topology makes a health check for each of its deployments.
    let checks = seen
        .cluster_api
        .all(Role::HealthCheck)
        .filter(|_| variant == MachineDeployment::Standalone);
    for check in checks
        .filter(|c| selects_by_name(c, &old.key.name) && !selects_by_name(c, &future.key.name))
    {
        let (check, new) = (&check.object, &future.key.name);
        let message = format!(
            "{check} selects the Machines of {object} by its name, and not those of {new}."
        );
        let fix = format!(
            "kubectl -n {} edit machinehealthchecks.cluster.x-k8s.io {}",
            shell_word(&check.namespace),
            shell_word(&check.name)
        );
        findings.push(rules::HEALTH_CHECK_LEFT.finding(message, fix).about([check.clone()]));
    }
    findings
}

fn selects_by_name(check: &ClusterApiObject, deployment: &str) -> bool {
    let selector = &check.manifest["spec"]["selector"];
    let lists_it = |term: &Value| {
        let mut values = term["values"].as_array().into_iter().flatten();
        term["key"] == DEPLOYMENT_NAME
            && term["operator"] == "In"
            && values.any(|v| v == deployment)
    };
    selector["matchLabels"][DEPLOYMENT_NAME] == deployment
        || selector["matchExpressions"].as_array().into_iter().flatten().any(lists_it)
}

/// Whether the generated MachineDeployment autoscales, although its entry does not say so.
fn autoscales_apart_from_entry(pool: &NodePool) -> bool {
    pool.manifest["spec"]["replicas"].is_null()
        && matches!(pool.size, PoolSize::Fixed(_))
        && pool.deployment.as_ref().is_some_and(|made| read::autoscaling(&made.manifest).is_some())
}
