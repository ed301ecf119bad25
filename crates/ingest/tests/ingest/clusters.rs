//! Objects go to the cluster that they are in.

use osstream_core::model::{Coverage, Key, Kind};
use osstream_ingest::{Source, load_text};
use serde_json::{Value, json};

use crate::support::*;

fn load_files(files: &[&[Value]]) -> Source {
    let files: Vec<_> =
        (0..).zip(files).map(|(n, items)| (format!("{n}"), yaml(&list(items)))).collect();
    load_text(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).unwrap()
}

fn summaries(files: &[&[Value]]) -> Vec<String> {
    load_files(files).clusters.iter().map(summary).collect()
}

fn machine_in(namespace: &str, mut node: Value) -> Value {
    node["metadata"]["annotations"] =
        json!({"cluster.x-k8s.io/machine": "m", "cluster.x-k8s.io/cluster-namespace": namespace});
    node
}

fn cluster_version(id: &str) -> Value {
    json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion",
           "metadata": {"name": "version"}, "spec": {"clusterID": id}})
}

fn guest() -> Vec<Value> {
    vec![node("guest", Some("workers")), pod("apps", "web", "guest"), budget("apps", "web")]
}

fn management(node: Value) -> Vec<Value> {
    let (cluster, pool) = (hosted_cluster("shop"), node_pool("shop", "workers"));
    vec![
        cluster,
        pool,
        node,
        pod("hypershift", "operator", "host"),
        budget("hypershift", "operator"),
    ]
}

const APART: [&str; 2] = ["guest | web | web", "host | operator | operator"];

#[test]
fn a_management_cluster_stays_apart_in_one_file_or_two() {
    let hosted_itself = machine_in("fleet-hub", node("host", Some("workers")));
    for host in [node("host", None), hosted_itself] {
        let (management, guest) = (management(host), guest());
        assert_eq!(summaries(&[&management, &guest]), APART);
        assert_eq!(summaries(&[&guest, &management]), APART);
        assert_eq!(summaries(&[&[management, guest].concat()]), APART);
    }
}

#[test]
fn a_pool_label_alone_does_not_make_a_management_node_a_guest() {
    let mut management = management(node("host", Some("workers")));
    assert_eq!(summaries(&[&management, &guest()]), APART);
    management.push(pod("clusters-shop", "etcd-0", "host"));
    assert_eq!(summaries(&[&management]), [" |  | ", "host | etcd-0 operator | operator"]);
}

#[test]
fn a_guest_without_nodes_does_not_borrow_the_management_clusters() {
    let source = load_files(&[&management(node("host", None))]);
    for kind in [Kind::Node, Kind::Pod, Kind::Budget] {
        assert_eq!(source.clusters[0].coverage(kind), &Coverage::Absent);
    }
}

#[test]
fn nodes_of_one_name_stay_apart() {
    let guest = [node("host", Some("workers")), pod("apps", "web", "host")];
    let source = load_files(&[&management(node("host", None)), &guest]);
    assert_eq!(summary(&source.clusters[0]), "host | web | ");
    assert_eq!(source.clusters[0].nodes_of("workers").count(), 1);
    assert_eq!(source.clusters[0].coverage(Kind::Budget), &Coverage::Absent);
}

#[test]
fn pools_of_one_name_in_two_hosted_clusters_stay_apart() {
    let mut other_pool = node_pool("blog", "workers");
    other_pool["metadata"]["namespace"] = "others".into();
    let pools = [hosted_cluster("shop"), node_pool("shop", "workers"), other_pool];
    let blog = [machine_in("others-blog", node("b", Some("workers"))), pod("apps", "post", "b")];
    let shop = [guest(), vec![cluster_version("id-of-shop")]].concat();
    assert_eq!(summaries(&[&pools, &blog, &shop]), ["guest | web | web", "b | post | "]);

    let unsure = load_files(&[&pools, &guest()]);
    assert!(unsure.clusters[..2].iter().all(|cluster| cluster.nodes.is_empty()));
    assert!(unsure.notes[0].contains("these nodes are in: guest"), "{:?}", unsure.notes);
}

#[test]
fn a_guests_other_nodes_and_pending_pods_stay_with_it() {
    let more =
        vec![node("gpu", Some("unlisted")), pod("apps", "waiting", ""), pod("new", "first", "")];
    let files = [&management(node("host", None))[..], &[guest(), more].concat()];
    assert_eq!(summaries(&files)[0], "gpu guest | first waiting web | web");
}

#[test]
fn two_standalone_clusters_are_not_merged_in_silence() {
    let source = load_files(&[&[cluster_version("one")], &[cluster_version("two")]]);
    assert!(source.notes[0].contains("2 clusters"), "{:?}", source.notes);
}

#[test]
fn manifests_get_the_namespace_that_they_would_be_applied_in() {
    let bare = |mut object: Value| {
        object["metadata"].as_object_mut().unwrap().remove("namespace");
        yaml(&object)
    };
    let kustomization =
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nnamespace: edge\n";
    let source = load_folder(&[
        ("blog/kustomization.yaml", kustomization.into()),
        ("blog/pools/small.yaml", bare(node_pool("blog", "small"))),
        ("shop/cluster.yaml", yaml(&hosted_cluster("shop"))),
        ("shop/pool.yaml", bare(node_pool("shop", "workers"))),
        ("wiki/pool.yaml", bare(node_pool("wiki", "tiny"))),
    ]);
    let clusters = source.unwrap().clusters;
    let pools: Vec<_> =
        clusters.iter().flat_map(|cluster| cluster.node_pools.keys().cloned()).collect();
    assert_eq!(
        pools,
        [Key::new("clusters", "workers"), Key::new("default", "tiny"), Key::new("edge", "small")]
    );
    assert!(clusters[0].hosted_cluster.is_some());
}
