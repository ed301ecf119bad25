//! From manifests to findings about hosts, and to `status`.

mod boot_images;
mod effective;
mod files;
mod objects;
mod platforms;
mod public_data;
mod runc;

use std::sync::Arc;

use osstream_core::checks::hazards::{self, HostChange, HostPool};
use osstream_core::finding::Finding;
use osstream_core::model::{Node, Snapshot};
use osstream_core::stream::machine_config_pool;
use osstream_ingest::SnapshotWriter;
use serde_json::{Value, json};

const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io/v1";
const CPUID: &str = "feature.node.kubernetes.io/cpu-cpuid.";

/// Every file that these tests write ends with it, and no output may hold it.
const SECRET: &str = "hunter2";

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn with(mut object: Value, patch: Value) -> Value {
    merge(&mut object, patch);
    object
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => drop(target.remove(&key)),
                    value => merge(target.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

/// A node of the pool `worker`, of either kind, with a CPU that is new enough.
fn node() -> Value {
    let labels = json!({
        "role": "worker",
        "hypershift.openshift.io/nodePool": "worker",
        format!("{CPUID}X86_64_V3"): "true",
    });
    with(object("v1", "Node", "a", json!({})), json!({"metadata": {"labels": labels}}))
}

fn machine_config(name: &str, spec: Value) -> Value {
    let labels = json!({"machineconfiguration.openshift.io/role": "worker"});
    let base = json!({"config": {"ignition": {"version": "3.2.0"}}});
    with(
        object(MACHINE_CONFIG, "MachineConfig", name, with(base, spec)),
        json!({"metadata": {"labels": labels}}),
    )
}

fn file(path: &str, body: &str) -> Value {
    let escaped: String = format!("{body}\n# {SECRET}\n").replace('%', "%25").replace('\n', "%0A");
    let file = json!({"path": path, "contents": {"source": format!("data:,{escaped}")}});
    json!({"config": {"storage": {"files": [file]}}})
}

fn config_map(name: &str, documents: &[Value]) -> Value {
    let yaml: Vec<_> = documents.iter().map(|d| osstream_ingest::to_yaml(d).unwrap()).collect();
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "clusters", "name": name},
        "data": {"config": yaml.join("---\n")},
    })
}

fn node_pool(config: &[&str]) -> Value {
    let config: Vec<_> = config.iter().map(|name| json!({"name": name})).collect();
    let spec = json!({"clusterName": "shop", "platform": {"type": "AWS"}, "config": config});
    let pool = object("hypershift.openshift.io/v1beta1", "NodePool", "worker", spec);
    with(pool, json!({"metadata": {"namespace": "clusters"}}))
}

fn config_pool() -> Value {
    let spec = json!({
        "nodeSelector": {"matchLabels": {"role": "worker"}},
        "machineConfigSelector": {"matchLabels": {"machineconfiguration.openshift.io/role": "worker"}},
    });
    let pool = object(MACHINE_CONFIG, "MachineConfigPool", "worker", spec);
    with(pool, json!({"metadata": {"labels": {"pool": "worker"}}}))
}

/// A standalone cluster with one pool, one node and these objects.
fn standalone(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let base = [config_pool(), node(), machine_config("00-worker", json!({}))];
    base.into_iter().chain(objects).collect()
}

/// A hosted cluster whose one ConfigMap, `settings`, holds these documents.
fn hosted(documents: &[Value]) -> Vec<Value> {
    vec![node_pool(&["settings"]), node(), config_map("settings", documents)]
}

fn load(objects: &[Value]) -> Snapshot {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    osstream_ingest::load_text(&[("cluster.json", &list)]).unwrap().clusters.remove(0)
}

fn through_snapshot_file(objects: &[Value]) -> Snapshot {
    let mut writer = SnapshotWriter::new();
    let is_hosted = objects.iter().any(|object| object["kind"] == "NodePool");
    writer.begin_cluster(is_hosted.then(|| osstream_core::model::Key::new("clusters", "shop")));
    for object in objects {
        let field = |name: &str| object[name].as_str().unwrap();
        writer.add(field("apiVersion"), field("kind"), object.to_string().as_bytes()).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cluster.snapshot");
    writer.write(&path).unwrap();
    let stored = flate2::read::MultiGzDecoder::new(std::fs::File::open(&path).unwrap());
    assert!(!std::io::read_to_string(stored).unwrap().contains(SECRET));
    osstream_ingest::load(&[path]).unwrap().clusters.remove(0)
}

/// What a move of the named pool from RHEL 9 to new machines would meet.
fn check(snapshot: &Snapshot, pool: &str, to: &str) -> Vec<Finding> {
    let (pool, nodes): (_, Vec<Arc<Node>>) =
        match snapshot.node_pools.values().find(|found| &*found.key.name == pool) {
            Some(found) => (HostPool::NodePool(found), snapshot.nodes_of(pool).cloned().collect()),
            None => (
                HostPool::MachineConfigPool(&snapshot.machine_config_pools[pool]),
                machine_config_pool::members(snapshot).remove(pool).unwrap(),
            ),
        };
    let from = Some("rhel-9");
    hazards::check(&HostChange { snapshot, pool, from, to, nodes: &nodes, in_place: false })
}

/// The findings for `worker`, which a snapshot file must repeat without holding any body.
fn findings(objects: &[Value]) -> Vec<Finding> {
    let found = check(&load(objects), "worker", "rhel-10");
    assert_eq!(check(&through_snapshot_file(objects), "worker", "rhel-10"), found);
    assert!(!format!("{found:?}").contains(SECRET));
    found
}

fn ids(objects: &[Value]) -> Vec<&'static str> {
    findings(objects).iter().map(|finding| finding.id).collect()
}

/// Each finding as `id Kind name` of its culprit.
fn culprits(objects: &[Value]) -> Vec<String> {
    findings(objects).iter().map(|found| format!("{} {}", found.id, found.objects[0])).collect()
}

const NOTHING: [&str; 0] = [];
