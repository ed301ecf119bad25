//! Builds the Cluster API manifests of a NodePool.

use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use osstream_api::v1alpha1::{
    ClusterApiPlatform, NODE_POOL_LABEL, NODE_STREAM_ANNOTATION, NodePool, NodePoolTarget,
    ReplaceStrategy, UpgradeType,
};
use osstream_core::model::cluster_api::{AUTOSCALER_MAX, AUTOSCALER_MIN, CLUSTER_NAME};
use serde_json::{Value, json};

use crate::controllers::node_pool::provider::{REVISION, ResolvedSpec, revision, short_digest};

/// With its digest, a template's name stays a valid label value, as some providers need.
const LONGEST_PREFIX: usize = 52;

/// On a template: a digest of everything that requires new machines, apart from its own spec.
const CAUSES: &str = "osstream.dev/causes";
/// On a template: the [`versions`] that its machines boot.
pub(super) const VERSIONS: &str = "osstream.dev/versions";

pub(super) fn versions(target: &NodePoolTarget) -> String {
    let distribution = target.distribution_version.as_ref().map(|v| v.trim_start_matches('v'));
    short_digest(&json!([target.version, distribution]))
}

/// Whether a stored template creates the same machines as the wanted one. A provider's upgrade can
/// change how every template is served, and so the name derived from it. The stored copy is served
/// in the new form too, so the specs can still be compared.
pub(super) fn makes_the_same(stored: &DynamicObject, wanted: &Value) -> bool {
    json!(stored.annotations().get(CAUSES)) == wanted["metadata"]["annotations"][CAUSES]
        && stored.data["spec"] == wanted["spec"]
}

fn labels(pool: &NodePool) -> Value {
    json!({CLUSTER_NAME: pool.spec.cluster_name, NODE_POOL_LABEL: pool.name_any()})
}

fn metadata(pool: &NodePool, name: &str, annotations: Value) -> Value {
    // Not a controller reference: Cluster API also adds the Cluster as an owner of the template and
    // the MachineDeployment.
    let owners = Vec::from_iter(pool.owner_ref(&()));
    pruned(json!({
        "namespace": pool.namespace(), "name": name, "labels": labels(pool),
        "annotations": annotations, "ownerReferences": owners,
    }))
}

/// Without nulls and empty objects, which `v1beta2` refuses.
pub(super) fn pruned(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.values_mut().for_each(|field| *field = pruned(field.take()));
        fields.retain(|_, field| !field.is_null() && *field != json!({}));
    }
    value
}

/// A copy of `base`, which already has its image. The name is a digest of everything that requires
/// new machines, so a MachineSet is up to date exactly if it has this template.
pub(super) fn template(
    pool: &NodePool,
    settings: &ClusterApiPlatform,
    target: &ResolvedSpec,
    base: &Value,
) -> Value {
    let revision = revision(&target.resolved);
    let causes = short_digest(&json!([
        revision,
        target.version_field,
        settings.bootstrap,
        settings.failure_domain
    ]));
    let prefix: String = pool.name_any().chars().take(LONGEST_PREFIX).collect();
    let name = format!(
        "{}-{}",
        prefix.trim_end_matches('.'),
        short_digest(&json!([causes, base["spec"]]))
    );
    let annotations = json!({
        REVISION: revision, CAUSES: causes, VERSIONS: versions(&target.resolved),
        NODE_STREAM_ANNOTATION: target.resolved.stream,
    });
    json!({
        "apiVersion": base["apiVersion"], "kind": base["kind"],
        "metadata": metadata(pool, &name, annotations), "spec": base["spec"],
    })
}

pub(super) struct Parts<'a> {
    pub template: &'a Value,
    /// The `apiVersion` of the bootstrap template.
    pub bootstrap_version: Option<&'a str>,
}

pub(super) fn deployment(
    api_version: &str,
    pool: &NodePool,
    settings: &ClusterApiPlatform,
    target: &ResolvedSpec,
    Parts { template, bootstrap_version }: &Parts<'_>,
    replicas: i32,
) -> Value {
    let is_v1beta1 = api_version.ends_with("/v1beta1");
    let reference = |version: &str, kind: &Value, name: &Value| match is_v1beta1 {
        true => json!({"apiVersion": version, "kind": kind, "name": name}),
        false => json!({"apiGroup": version.split('/').next(), "kind": kind, "name": name}),
    };
    let infrastructure = reference(
        template["apiVersion"].as_str().unwrap_or_default(),
        &template["kind"],
        &template["metadata"]["name"],
    );
    let bootstrap = (settings.bootstrap.config_ref.as_ref().zip(*bootstrap_version))
        .map(|(given, version)| reference(version, &json!(given.kind), &json!(given.name)));
    let (spec, strategy) = (&pool.spec, strategy(pool));
    let annotations = json!({
        AUTOSCALER_MIN: spec.auto_scaling.map(|bounds| bounds.min.to_string()),
        AUTOSCALER_MAX: spec.auto_scaling.map(|bounds| bounds.max.to_string()),
        NODE_STREAM_ANNOTATION: target.resolved.stream,
    });
    // No drain timeout is set, since Cluster API would bypass PodDisruptionBudgets when it expired.
    pruned(json!({
        "apiVersion": api_version,
        "kind": "MachineDeployment",
        "metadata": metadata(pool, &pool.name_any(), annotations),
        "spec": {
            "clusterName": spec.cluster_name,
            "replicas": replicas,
            "selector": {"matchLabels": labels(pool)},
            "strategy": is_v1beta1.then_some(&strategy),
            "rollout": {"strategy": (!is_v1beta1).then_some(&strategy)},
            "template": {
                "metadata": {"labels": labels(pool)},
                "spec": {
                    "clusterName": spec.cluster_name,
                    "version": target.version_field,
                    "failureDomain": settings.failure_domain,
                    "infrastructureRef": infrastructure,
                    "bootstrap": {"configRef": bootstrap, "dataSecretName": settings.bootstrap.data_secret_name},
                },
            },
        },
    }))
}

fn strategy(pool: &NodePool) -> Value {
    let management = &pool.spec.management;
    let replace = management.replace.clone().unwrap_or_default();
    if management.upgrade_type == UpgradeType::InPlace
        || replace.strategy == ReplaceStrategy::OnDelete
    {
        return json!({"type": "OnDelete"});
    }
    let given = replace.rolling_update.unwrap_or_default();
    let surge = given.max_surge.map_or(json!(1), |surge| json!(surge));
    let unavailable = given.max_unavailable.map_or(json!(0), |unavailable| json!(unavailable));
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}})
}
