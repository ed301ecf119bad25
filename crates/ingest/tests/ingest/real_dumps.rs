//! Other people's dumps and manifests, which live beside the checkout.

use osstream_core::model::{Coverage, Key, Kind};
use osstream_ingest::{Source, load};
use osstream_skip::shared;

fn read(path: &str) -> Option<Source> {
    shared(path).map(|path| load(&[path]).unwrap())
}

#[test]
fn every_dump_has_its_nodes_and_pools() {
    for (dump, nodes, pools) in [
        ("inspect-nodes", 3, 0),
        ("kurl-support-bundle", 3, 0),
        ("nto/must-gather.sno", 1, 2),
        ("nto/must-gather.bare-metal", 3, 3),
        ("oc-lists/4.16.0-single-node", 1, 2),
        ("oc-lists/4.14.1-paused-worker-pool", 6, 2),
    ] {
        let Some(source) = read(&format!("data/clusters/{dump}")) else { return };
        let [cluster] = &source.clusters[..] else { panic!("{dump} is one cluster") };
        assert_eq!(
            (cluster.nodes.len(), cluster.machine_config_pools.len()),
            (nodes, pools),
            "{dump}"
        );
        assert_eq!(source.notes, [""; 0], "{dump}");
    }
}

#[test]
fn a_support_bundle_lacks_what_it_did_not_collect() {
    let Some(source) = read("data/clusters/kurl-support-bundle") else { return };
    let cluster = &source.clusters[0];
    assert_eq!(cluster.coverage(Kind::Pod), &Coverage::Complete);
    assert_eq!(cluster.coverage(Kind::Claim), &Coverage::Complete);
    assert_eq!(cluster.coverage(Kind::Budget), &Coverage::Absent);
    let minio = cluster.pod(&Key::new("minio", "minio-7b45cd544d-2gwml")).unwrap();
    assert_eq!(minio.subject().to_string(), "Deployment minio/minio");
    assert_eq!(cluster.volumes_of(minio).count(), 1);
}

#[test]
fn gitops_folders_give_one_cluster_for_each_hosted_cluster() {
    let Some(source) = read("data/gitops") else { return };
    let with_pools = source.clusters.iter().filter(|cluster| !cluster.node_pools.is_empty());
    assert_eq!(with_pools.filter(|cluster| cluster.hosted_cluster.is_some()).count(), 4);
}

#[test]
fn every_case_is_one_whole_hosted_cluster() {
    let Some(cases) = shared("cases") else { return };
    let files = std::fs::read_dir(cases).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml")) {
        let source = load(std::slice::from_ref(&file)).unwrap();
        let [cluster] = &source.clusters[..] else { panic!("{file:?} is one cluster") };
        assert!(cluster.nodes_of("old").count() >= 2, "{file:?}");
        for kind in [Kind::Node, Kind::Pod, Kind::Budget] {
            assert_eq!(cluster.coverage(kind), &Coverage::Complete, "{file:?} {kind:?}");
        }
    }
}

#[test]
fn real_objects_survive_a_snapshot() {
    for dump in ["kurl-support-bundle", "inspect-nodes", "oc-lists/4.16.0-single-node"] {
        let Some(path) = shared(&format!("data/clusters/{dump}")) else { return };
        crate::snapshot::assert_survives(&path);
    }
}
