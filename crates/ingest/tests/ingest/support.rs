//! Small clusters, and ways to save and compare them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use osstream_core::model::{Name, Snapshot};
use osstream_ingest::{Error, Source, load, load_raw, load_text, to_yaml};
use serde_json::{Value, json};

pub fn example(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(path)
}

pub fn shop_objects() -> Vec<Value> {
    load_raw(&[example("shop")], &|_| true).unwrap()
}

pub fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

pub fn typed_list(api_version: &str, kind: &str, items: &[Value]) -> Value {
    let items: Vec<Value> = items.iter().map(without_type).collect();
    json!({"apiVersion": api_version, "items": items, "kind": format!("{kind}List")})
}

pub fn without_type(object: &Value) -> Value {
    let mut object = object.clone();
    object.as_object_mut().unwrap().retain(|field, _| field != "apiVersion" && field != "kind");
    object
}

pub fn yaml(value: &Value) -> String {
    to_yaml(value).unwrap()
}

pub fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}

pub fn node(name: &str, pool: Option<&str>) -> Value {
    let mut node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
    if let Some(pool) = pool {
        node["metadata"]["labels"]["hypershift.openshift.io/nodePool"] = pool.into();
    }
    node
}

pub fn pod(namespace: &str, name: &str, node: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name},
           "spec": {"containers": [{"name": "main"}], "nodeName": node}})
}

pub fn budget(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
           "metadata": {"namespace": namespace, "name": name}, "spec": {"maxUnavailable": 1}})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn node_pool(cluster: &str, name: &str) -> Value {
    json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool",
           "metadata": {"namespace": "clusters", "name": name},
           "spec": {"clusterName": cluster, "replicas": 1}, "status": {"replicas": 1}})
}

pub fn hosted_cluster(name: &str) -> Value {
    json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
           "metadata": {"namespace": "clusters", "name": name},
           "spec": {"clusterID": format!("id-of-{name}")}})
}

pub fn only_cluster(source: Result<Source, Error>) -> Snapshot {
    let mut clusters = source.unwrap().clusters;
    assert_eq!(clusters.len(), 1);
    clusters.remove(0)
}

pub fn read(text: &str) -> Snapshot {
    only_cluster(load_text(&[("file.yaml", text)]))
}

pub fn save(top: &Path, files: &[(&str, impl AsRef<[u8]>)]) {
    for (name, bytes) in files {
        fs::create_dir_all(top.join(name).parent().unwrap()).unwrap();
        fs::write(top.join(name), bytes).unwrap();
    }
}

pub fn load_file(name: &str, bytes: impl AsRef<[u8]>) -> Result<Source, Error> {
    let top = tempfile::tempdir().unwrap();
    save(top.path(), &[(name, bytes)]);
    load(&[top.path().join(name)])
}

pub fn load_folder(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Source, Error> {
    let top = tempfile::tempdir().unwrap();
    save(top.path(), files);
    load(&[top.path().into()])
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.as_ref().len() as u64);
        archive.append_data(&mut header, name, bytes.as_ref()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn zip(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn names(names: &[&str]) -> Vec<Name> {
    names.iter().map(|name| Name::from(*name)).collect()
}

/// Everything that a snapshot holds, one line for each object, in order.
pub fn contents(cluster: &Snapshot) -> Vec<String> {
    let mut lines = vec![format!("{:?}", (&cluster.hosted_cluster, &cluster.cluster_version))];
    lines.push(format!("{:?}", (&cluster.catalog, &cluster.node_pool_streams, &cluster.coverage)));
    macro_rules! add {
        ($($objects:expr),*) => { $(lines.extend($objects.map(|object| format!("{object:?}")));)* };
    }
    add!(cluster.node_pools.values(), cluster.machine_config_pools.values(), cluster.pods());
    add!(cluster.host.values(), cluster.records.values(), cluster.nodes.values());
    add!(cluster.namespaces.values(), cluster.workloads.values(), cluster.claims.values());
    add!(cluster.volumes.values(), cluster.storage_classes.values(), cluster.budgets());
    add!(cluster.csi_nodes.values(), cluster.services.values(), cluster.quotas.values());
    add!(cluster.api_extensions.values());
    lines.sort();
    lines
}

/// `nodes | pods | budgets`, by name.
pub fn summary(cluster: &Snapshot) -> String {
    let joined = |mut names: Vec<&str>| {
        names.sort();
        names.join(" ")
    };
    let nodes = joined(cluster.nodes.keys().map(|name| &**name).collect());
    let pods = joined(cluster.pods().map(|pod| &*pod.key.name).collect());
    let budgets = joined(cluster.budgets().map(|budget| &*budget.key.name).collect());
    format!("{nodes} | {pods} | {budgets}")
}
