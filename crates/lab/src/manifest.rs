//! Small valid objects for tests to apply. Change one with [`merged`].

use serde_json::{Value, json};

use crate::object::POOL;

/// The namespace of the HostedCluster and its pools.
pub const CLUSTERS: &str = "clusters";
pub const CLUSTER_NAME: &str = "demo";
/// The namespace of the workloads here.
pub const APPS: &str = "apps";

pub const RHEL_9: &str = "Red Hat Enterprise Linux CoreOS 9.8.20261006-0 (Plow)";
pub const RHEL_10: &str = "Red Hat Enterprise Linux CoreOS 10.2.20260622-0 (Coughlan)";

/// The stand-in for HyperShift reads the version from the tag. Nothing pulls it.
pub fn release_image(version: &str) -> String {
    format!("images.invalid/release:{version}-x86_64")
}

/// `base` after a JSON merge patch: objects merge, and `null` removes.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A Replace pool on AWS, pinned to `rhel-9`. The subnet's last letter is its zone.
pub fn node_pool(name: &str, replicas: usize) -> Value {
    json!({
        "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool",
        "metadata": {"namespace": CLUSTERS, "name": name},
        "spec": {
            "clusterName": CLUSTER_NAME,
            "replicas": replicas,
            "release": {"image": release_image("5.0.0")},
            "osImageStream": {"name": "rhel-9"},
            "management": {"upgradeType": "Replace"},
            "platform": {"type": "AWS", "aws": {
                "instanceType": "m6i.xlarge", "subnet": {"id": "subnet-0a"},
            }},
        },
    })
}

/// A Ready node, for [`Api::create`](crate::Api::create), which also writes the status.
pub fn node(name: &str, pool: &str, os_image: &str) -> Value {
    let resources =
        json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "250"});
    let now = crate::object::now();
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            POOL: pool,
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node-role.kubernetes.io/worker": "",
            "node.kubernetes.io/instance-type": "m6i.xlarge",
            "topology.kubernetes.io/region": "us-east-1",
            "topology.kubernetes.io/zone": "us-east-1a",
        }},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
            "nodeInfo": {
                "osImage": os_image, "architecture": "amd64", "operatingSystem": "linux",
                "kubeletVersion": "v1.34.0", "containerRuntimeVersion": "cri-o://1.34.0",
            },
        },
    })
}

/// Its pods carry the label `app: <name>`, as do those of the other workloads here.
pub fn deployment(name: &str, replicas: usize) -> Value {
    merged(workload("Deployment", name), json!({"spec": {"replicas": replicas}}))
}

/// Its pods take a second to stop. If a pod came back under the same name before the disruption
/// controller saw it go, its budget would refuse evictions for two minutes.
pub fn stateful_set(name: &str, replicas: usize) -> Value {
    let template = json!({"metadata": {"annotations": {crate::STOP_SECONDS: "1"}}});
    let spec = json!({"replicas": replicas, "serviceName": name, "template": template});
    merged(workload("StatefulSet", name), json!({"spec": spec}))
}

pub fn daemon_set(name: &str) -> Value {
    workload("DaemonSet", name)
}

/// A pod that no controller would bring back.
pub fn bare_pod(name: &str, node: &str) -> Value {
    let identity = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": APPS, "name": name}, "spec": {"nodeName": node},
    });
    merged(pod_template(name), identity)
}

/// A budget for the workload of the same name.
pub fn budget(name: &str, max_unavailable: usize) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"namespace": APPS, "name": name},
        "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": name}}},
    })
}

/// A Service for the workload of the same name.
pub fn service(name: &str, port: u16) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"namespace": APPS, "name": name},
        "spec": {"selector": {"app": name}, "ports": [{"port": port}]},
    })
}

/// The ResourceQuota `pods`, which limits their number.
pub fn pod_quota(pods: usize) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"namespace": APPS, "name": "pods"},
        "spec": {"hard": {"pods": pods.to_string()}},
    })
}

/// Its one pod runs until a test writes its phase.
pub fn job(name: &str) -> Value {
    let template = merged(pod_template(name), json!({"spec": {"restartPolicy": "Never"}}));
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"namespace": APPS, "name": name}, "spec": {"template": template},
    })
}

/// A namespaced kind that takes any fields, its status included.
pub fn crd(api_version: &str, kind: &str, plural: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// A pod that this object controls, on the node if one is named.
pub fn pod_of(owner: &Value, name: &str, node: &str) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    merged(bare_pod(name, node), json!({"metadata": {"ownerReferences": [reference]}}))
}

/// The workload with these annotations on its pods, such as [`CRASHES`](crate::CRASHES).
pub fn with_pod_annotations(workload: Value, annotations: Value) -> Value {
    merged(workload, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
}

fn workload(kind: &str, name: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": kind,
        "metadata": {"namespace": APPS, "name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name)},
    })
}

fn pod_template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{
            "name": "main", "image": format!("images.invalid/{app}:1"),
            "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        }]},
    })
}
