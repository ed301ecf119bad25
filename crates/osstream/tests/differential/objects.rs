//! A case as Kubernetes objects. New nodes are made here as a cloud and HyperShift would make
//! them, without a look at what the product expects.

use osstream_lab::manifest::{self, RHEL_9, RHEL_10, merged};
use serde_json::{Value, json};

use crate::case::{CASE, Case, Owner, Place, Workload, ZONES, millicores};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const OS_MAJOR: &str = "feature.node.kubernetes.io/system-os_release.VERSION_ID.major";
pub const DECLARED: &str = "example.com/generation";
pub const HAND_APPLIED: &str = "example.com/fast-disk";
pub const GPU: &str = "example.com/gpu";
pub const RUNTIME_CLASS: &str = "sandboxed";
const DRIVER: &str = "disk.csi.example.com";

/// What all the cases of a control plane share.
pub fn classes() -> [Value; 3] {
    let priority = |name: &str, value: i32| {
        json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": name}, "value": value,
        })
    };
    let runtime = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": RUNTIME_CLASS},
        "handler": "sandbox", "overhead": {"podFixed": {"cpu": "400m"}},
    });
    [runtime, priority("placeholder", -10), priority("high", 1000)]
}

/// What the management cluster holds.
pub fn management(case: &Case) -> [Value; 2] {
    let cluster = json!({
        "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
        "metadata": {"namespace": manifest::CLUSTERS, "name": manifest::CLUSTER_NAME},
        "spec": {
            "release": {"image": manifest::release_image("5.0.0")},
            "platform": {"type": "AWS", "aws": {"region": "us-east-1"}},
        },
        "status": {"version": {"desired": {"version": "5.0.0"}}},
    });
    let pool = json!({
        "spec": {"nodeLabels": {CASE: case.name, DECLARED: "7"}, "taints": new_taints(case)},
        "status": {"replicas": case.old_nodes, "version": "5.0.0", "osImageStream": {"name": "rhel-9"}},
    });
    [cluster, merged(manifest::node_pool(&case.old_pool(), case.old_nodes), pool)]
}

fn new_taints(case: &Case) -> Value {
    let taint = json!({"key": "example.com/dedicated", "value": "batch", "effect": "NoSchedule"});
    json!(Vec::from_iter(case.late_taint.then_some(taint)))
}

/// Everything that exists before the move, in an order in which it can be created.
pub fn before(case: &Case) -> Vec<Value> {
    let namespace = |name: &str| {
        merged(manifest::namespace(name), json!({"metadata": {"labels": {CASE: case.name}}}))
    };
    let mut objects = vec![namespace(&case.name), namespace(&case.second_namespace())];
    let ruled = case.workloads.iter().filter(|app| app.rule.is_some());
    objects.extend(ruled.map(|app| namespace(&app.namespace)));
    let (volumes, claims): (Vec<_>, Vec<_>) =
        case.workloads.iter().flat_map(|w| storage(case, w)).unzip();
    objects.extend(volumes);
    for number in 0..case.old_nodes {
        let labels = json!({"metadata": {"labels": {DECLARED: "7", HAND_APPLIED: "yes"}}});
        let name = case.old_node(number);
        objects.extend(node(case, &name, &case.old_pool(), number % case.zones, labels));
    }
    if let Some(zone) = case.other_node {
        objects.extend(node(case, &case.other_node_name(), "other", zone, json!({})));
    }
    objects.extend(claims);
    objects.extend(case.daemon_millicores.map(|cpu| daemon_set(case, "agent", cpu, "9")));
    objects.extend(case.new_daemon_millicores.map(|cpu| daemon_set(case, "new-agent", cpu, "10")));
    objects
}

pub fn workloads(case: &Case) -> Vec<Value> {
    let budgets = case.budgets.iter().enumerate().map(|(number, budget)| {
        let apps = json!({"key": "app", "operator": "In", "values": budget.apps});
        json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": metadata(case, &budget.namespace, &format!("budget{number}")),
            "spec": merged(budget.spec.clone(), json!({"selector": {"matchExpressions": [apps]}})),
        })
    });
    // Sorted by name, so that a workload is created, and finds room, before those generated to
    // compete with it.
    let mut apps: Vec<_> = case.workloads.iter().collect();
    apps.sort_by_key(|app| &app.name);
    apps.into_iter().map(|app| workload(case, app)).chain(budgets).collect()
}

pub fn new_node(case: &Case, number: usize) -> Vec<Value> {
    let pool = if case.is_rolling { case.old_pool() } else { format!("{}-new", case.name) };
    let own = json!({
        "metadata": {"labels": {DECLARED: "7", OS_MAJOR: "10"}},
        "spec": {"taints": new_taints(case)},
        "status": {"nodeInfo": {"osImage": RHEL_10}},
    });
    node(case, &format!("{}-new-{number}", case.name), &pool, number % case.zones, own).into()
}

pub fn metadata(case: &Case, namespace: &str, name: &str) -> Value {
    json!({"namespace": namespace, "name": name, "labels": {CASE: case.name}})
}

/// Its CSINode comes first, so that the scheduler never sees the node without its limit.
fn node(case: &Case, name: &str, pool: &str, zone: usize, own: Value) -> [Value; 2] {
    let resources = json!({"pods": case.max_pods.to_string(), GPU: "2"});
    let common = json!({
        "metadata": {"labels": {
            CASE: case.name, ZONE: ZONES[zone], case.own_zone_key(): ZONES[zone], OS_MAJOR: "9",
        }},
        "status": {"capacity": resources, "allocatable": resources},
    });
    let drivers = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata(case, "", name),
        "spec": {"drivers": [{
            "name": DRIVER, "nodeID": name, "topologyKeys": [case.own_zone_key()],
            "allocatable": {"count": case.attach_limit},
        }]},
    });
    [drivers, merged(merged(manifest::node(name, pool, RHEL_9), common), own)]
}

fn daemon_set(case: &Case, name: &str, cpu: usize, from_major: &str) -> Value {
    let mut selector = json!({CASE: case.name});
    if from_major == "10" {
        selector[OS_MAJOR] = json!("10");
    }
    let container = json!({
        "name": "main", "image": "images.invalid/agent:1",
        "resources": {"requests": {"cpu": millicores(cpu)}},
    });
    let own = json!({
        "metadata": metadata(case, &case.name, name),
        "spec": {"template": {"metadata": {"labels": {CASE: case.name}}, "spec": {
            "nodeSelector": selector, "tolerations": [{"operator": "Exists"}], "containers": [container],
            "priorityClassName": "system-node-critical",
        }}},
    });
    merged(manifest::daemon_set(name), own)
}

fn workload(case: &Case, app: &Workload) -> Value {
    let replicated =
        json!({"replicas": app.replicas, "selector": app.selector(), "template": app.pod});
    let (api_version, kind, spec) = match app.owner {
        Owner::Deployment => ("apps/v1", "Deployment", replicated),
        Owner::StatefulSet { ordered } => {
            let claim =
                |disk| json!({"metadata": {"name": format!("disk{disk}")}, "spec": claim_spec()});
            let own = json!({
                "serviceName": app.name,
                "podManagementPolicy": if ordered { "OrderedReady" } else { "Parallel" },
                "volumeClaimTemplates": (0..app.volumes[0].len()).map(claim).collect::<Vec<_>>(),
            });
            ("apps/v1", "StatefulSet", merged(replicated, own))
        }
        Owner::Job { retries } => {
            let template = merged(app.pod.clone(), json!({"spec": {"restartPolicy": "Never"}}));
            let spec = json!({
                "parallelism": app.replicas, "completions": app.replicas, "backoffLimit": retries,
                "template": template,
            });
            ("batch/v1", "Job", spec)
        }
        Owner::Nobody => ("v1", "Pod", app.pod["spec"].clone()),
    };
    let metadata =
        merged(metadata(case, &app.namespace, &app.name), json!({"labels": {"app": app.name}}));
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn claim_spec() -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"], "storageClassName": "",
        "resources": {"requests": {"storage": "1Gi"}},
    })
}

/// Each volume of a workload, with its claim.
fn storage(case: &Case, app: &Workload) -> Vec<(Value, Value)> {
    let on = |key: &str, value: &str| {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}})
    };
    let local = |node: &str| {
        let mut patch = on(HOSTNAME, node);
        patch["spec"]["csi"] = Value::Null;
        patch["spec"]["local"] = json!({"path": "/mnt/disk"});
        patch
    };
    let pair = |replica: usize, disk: usize, place: &Place| {
        let claim = format!("disk{disk}-{}-{replica}", app.name);
        let name = format!("{}-{claim}", case.name);
        let volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata(case, "", &name),
            "spec": {
                "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
                "claimRef": {"namespace": app.namespace, "name": claim},
                "csi": {"driver": DRIVER, "volumeHandle": name},
            },
        });
        let placed = match *place {
            Place::Anywhere => json!({}),
            Place::Zone(zone) => on(&case.own_zone_key(), ZONES[zone]),
            Place::LabelledZone(zone) => json!({"metadata": {"labels": {ZONE: ZONES[zone]}}}),
            Place::OldNode(number) => local(&case.old_node(number)),
            Place::OtherNode => local(&case.other_node_name()),
        };
        let claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": metadata(case, &app.namespace, &claim),
            "spec": merged(claim_spec(), json!({"volumeName": name})),
        });
        (merged(volume, placed), claim)
    };
    let replicas = app.volumes.iter().enumerate();
    replicas
        .flat_map(|(replica, disks)| {
            disks.iter().enumerate().map(move |(disk, place)| (replica, disk, place))
        })
        .map(|(replica, disk, place)| pair(replica, disk, place))
        .collect()
}
