use std::sync::Arc;

use osstream_core::model::*;
use osstream_core::placement::{daemon_pods, future_nodes};
use osstream_core::stream::satisfies;
use serde_json::json;

use crate::cluster::*;

fn future(cluster: &Cluster, old: &NodePool, new: &NodePool, count: u32) -> Vec<Node> {
    let nodes: Vec<_> = cluster.snapshot.nodes_of("old").cloned().collect();
    future_nodes(&cluster.snapshot, &nodes, old, new, "rhel-10", count)
}

#[test]
fn labels_come_from_the_pool_and_the_machine_but_not_from_people() {
    for (key, manager, carries) in [
        ("example.com/tier", None, false),
        ("example.com/tier", Some("kubectl-label"), false),
        ("example.com/tier", Some("kubelet"), true),
        ("node-role.kubernetes.io/infra", None, false),
        ("node-role.kubernetes.io/worker", None, true),
        ("topology.ebs.csi.aws.com/zone", None, true),
        ("topology.kubernetes.io/region", Some("kubectl-label"), false),
        ("nvidia.com/gpu.present", None, true),
    ] {
        let mut cluster = Cluster::new(1, 1);
        cluster.label_nodes(key, "x");
        cluster.node("old-0").label_managers =
            manager.map(|name| (key, name)).into_iter().collect();
        let new = &future(&cluster, &pool("old"), &pool("new"), 1)[0];
        assert_eq!(new.labels.get(key).is_some(), carries, "{key} set by {manager:?}");
    }
}

#[test]
fn only_the_new_pool_s_declarations_count() {
    let mut cluster = Cluster::new(1, 1);
    cluster.label_nodes("dropped", "x");
    cluster.node("old-0").taints.push(Taint { key: "by-hand".into(), ..Taint::cordon() });
    let old = NodePool { node_labels: [("dropped", "x")].into_iter().collect(), ..pool("old") };
    let taints = vec![Taint { key: "declared".into(), ..Taint::cordon() }];
    let new =
        NodePool { node_labels: [("added", "y")].into_iter().collect(), taints, ..pool("new") };
    let node = &future(&cluster, &old, &new, 1)[0];
    assert_eq!((node.labels.get("dropped"), node.labels.get("added").is_some()), (None, true));
    assert_eq!(node.taints, new.taints);
}

#[test]
fn a_driver_s_node_label_does_not_let_a_local_volume_follow() {
    let (key, mut cluster) = ("topology.topolvm.io/node", Cluster::new(1, 1));
    cluster.label_nodes(key, "old-0");
    let drivers =
        CsiNode { name: "old-0".into(), topology_keys: vec![key.into()], ..Default::default() };
    cluster.snapshot.insert(Object::CsiNode(Arc::new(drivers)));
    let node = &future(&cluster, &pool("old"), &pool("new"), 1)[0];
    assert_eq!(node.labels.get(key), Some(&node.name));
}

#[test]
fn names_are_new_even_in_the_same_pool_or_without_old_nodes() {
    for old_nodes in [0, 3] {
        let nodes = future(&Cluster::new(old_nodes, 1), &pool("old"), &pool("old"), 2);
        let names: Vec<_> = nodes.iter().map(|node| &*node.name).collect();
        assert_eq!(names, if old_nodes == 0 { ["old-1", "old-2"] } else { ["old-3", "old-4"] });
        assert!(nodes.iter().all(|node| node.ready && satisfies(&node.os_image, "rhel-10")));
    }
}

#[test]
fn a_smaller_instance_type_has_less_room() {
    let sized = |name, instance_type| {
        let manifest = json!({"spec": {"platform": {"aws": {"instanceType": instance_type}}}});
        NodePool { manifest, ..pool(name) }
    };
    let mut cluster = Cluster::new(1, 1);
    cluster.node("old-0").allocatable = [("cpu", 3500)].into_iter().collect();
    for (instance_type, cpu) in [("m6i.large", 1500), ("m6i.2xlarge", 7000), ("z9.odd", 3500)] {
        let node =
            &future(&cluster, &sized("old", "m6i.xlarge"), &sized("new", instance_type), 1)[0];
        assert_eq!(node.allocatable.get("cpu"), cpu, "{instance_type}");
    }
}

#[test]
fn daemons_come_from_templates_and_else_from_their_pods() {
    let mut cluster = Cluster::new(2, 2);
    cluster.run("DaemonSet", "unseen", 2, cpu(100));
    cluster.snapshot.workloads.clear();
    cluster.run(
        "DaemonSet",
        "zonal",
        0,
        PodShape { node_affinity: on_label(labels::ZONE, "zone-1"), ..cpu(100) },
    );
    let nodes: Vec<_> =
        future(&cluster, &pool("old"), &pool("new"), 2).into_iter().map(Arc::new).collect();
    let pods = daemon_pods(&cluster.snapshot, &nodes);
    let names: Vec<_> = pods.iter().map(|pod| &*pod.key.name).collect();
    assert_eq!(names, ["unseen-new-1", "unseen-new-2", "zonal-new-2"]);
    assert!(pods.iter().all(|pod| pod.is_daemon() && pod.ready && pod.node.is_some()));
}
