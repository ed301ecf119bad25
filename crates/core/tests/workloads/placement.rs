use std::sync::Arc;

use osstream_core::model::labels::{HOSTNAME, ZONE};
use osstream_core::model::*;

use crate::cluster::*;

fn with_neighbour(nodes: usize, zones: usize) -> Cluster {
    let mut cluster = Cluster::new(nodes, zones);
    cluster.deploy("neighbour", 2, cpu(50));
    cluster
}

fn selecting(key: &str, value: &str) -> PodShape {
    PodShape { node_selector: [(key, value)].into_iter().collect(), ..cpu(100) }
}

#[test]
fn a_roomy_cluster_is_proved_and_gets_one_line() {
    let ids: Vec<_> = with_neighbour(2, 1).findings().iter().map(|finding| finding.id).collect();
    assert_eq!(ids, ["admission"]);
}

#[test]
fn short_capacity_names_the_smallest_pool_that_is_enough() {
    let mut cluster = with_neighbour(9, 1);
    cluster.deploy("heavy", 9, cpu(2500));
    cluster.new_nodes = 4;
    let finding = cluster.assert_blocked("not-enough-capacity", "5 nodes are missing");
    assert!(finding.fix.ends_with("--replicas 9"), "{finding:?}");
    cluster.new_nodes = 8;
    cluster.assert_blocked("not-enough-capacity", "1 node is missing");
    cluster.new_nodes = 9;
    cluster.assert_ready();
}

#[test]
fn daemon_sets_take_their_share_of_new_nodes_first() {
    let mut cluster = with_neighbour(2, 1);
    cluster.deploy("heavy", 4, cpu(1500));
    cluster.assert_ready();
    cluster.run("DaemonSet", "agent", 0, cpu(1200));
    cluster.assert_blocked("not-enough-capacity", "2 nodes are missing");
}

#[test]
fn a_fit_that_needs_the_large_pod_first_is_ready_only_if_it_moves_first() {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("large", 1, cpu(3500));
    cluster.deploy("small", 2, cpu(1000));
    cluster.assert_needs_to_be_first("large");
}

#[test]
fn a_stall_is_found_that_neither_rising_nor_falling_sizes_show() {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("large", 2, cpu(3000));
    cluster.deploy("small", 2, cpu(1000));
    cluster.assert_needs_to_be_first("large");
}

#[test]
fn pods_that_only_prefer_a_zone_can_crowd_out_one_that_needs_it() {
    let mut cluster = Cluster::new(3, 3);
    cluster.deploy("needy", 1, PodShape { node_affinity: on_label(ZONE, "zone-0"), ..cpu(1500) });
    cluster.deploy("rival", 3, cpu(1000));
    cluster.assert_ready();
    let preferred_nodes = vec![(1, on_label(ZONE, "zone-0").unwrap())];
    cluster.deploy("rival", 3, PodShape { preferred_nodes, ..cpu(1000) });
    cluster.assert_needs_to_be_first("needy");
}

#[test]
fn pods_that_wait_already_take_room_but_are_no_fault() {
    let mut cluster = with_neighbour(2, 1);
    cluster.deploy("waiting", 1, cpu(9000));
    cluster.edit_pod("waiting-0", |pod| (pod.node, pod.ready) = (None, false));
    cluster.deploy("heavy", 2, cpu(2500));
    cluster.assert_ready();
    cluster.edit_pod("waiting-0", |pod| pod.shape = Arc::new(cpu(2500)));
    cluster.assert_blocked("not-enough-capacity", "heavy");
}

#[test]
fn a_workload_with_a_waiting_replica_is_no_worse_off() {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("web", 3, PodShape { anti_affinity: term("web", HOSTNAME), ..cpu(100) });
    cluster.edit_pod("web-2", |pod| (pod.node, pod.ready) = (None, false));
    cluster.assert_ready();
}

#[test]
fn a_selector_that_new_nodes_miss_is_explained() {
    let major = "feature.node.kubernetes.io/system-os_release.VERSION_ID.major";
    for (key, value, cause) in [
        ("example.com/tier", "fast", "does not declare"),
        (labels::NODE_POOL, "old", "another name"),
        (major, "9", "changes with the OS"),
        ("node.openshift.io/os_id", "rhcos", "changes with the OS"),
    ] {
        let mut cluster = with_neighbour(2, 1);
        cluster.label_nodes(key, value);
        cluster.deploy("picky", 2, selecting(key, value));
        cluster.assert_blocked("no-matching-node", cause);
        cluster.keep = app("picky");
        cluster.assert_ready();
    }
}

#[test]
fn a_replacement_follows_its_template_where_that_has_changed() {
    let mut cluster = with_neighbour(2, 1);
    cluster.run("StatefulSet", "db", 2, selecting("disk", "none"));
    cluster.edit_pod("db-0", |pod| pod.shape = Arc::new(cpu(100)));
    cluster.edit_pod("db-1", |pod| pod.shape = Arc::new(cpu(100)));
    cluster.assert_blocked("no-matching-node", "disk=none");
}

#[test]
fn emptied_nodes_still_count_as_spread_domains() {
    let mut cluster = with_neighbour(2, 1);
    cluster.deploy("web", 4, PodShape { spread: vec![spread("web", HOSTNAME)], ..cpu(100) });
    let finding = cluster.assert_blocked("placement-conflict", "topology spread");
    assert!(finding.fix.contains(r#""nodeTaintsPolicy":"Honor""#), "{finding:?}");
    let honoring = Spread { honors_taints: true, ..spread("web", HOSTNAME) };
    cluster.deploy("web", 4, PodShape { spread: vec![honoring], ..cpu(100) });
    cluster.assert_ready();
}

#[test]
fn replicas_that_must_share_a_node_cannot_leave_one_at_a_time() {
    let mut cluster = with_neighbour(1, 1);
    cluster.deploy("twins", 2, PodShape { affinity: term("twins", HOSTNAME), ..cpu(100) });
    cluster.assert_blocked("placement-conflict", "pod affinity");
    cluster.budget("twins", BudgetLimit::MaxUnavailable(Amount::Count(2)));
    cluster.assert_ready();
}

#[test]
fn the_workload_that_repels_is_named_and_not_the_one_repelled() {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("neighbour", 1, cpu(500));
    cluster.deploy("loner", 1, PodShape { anti_affinity: term("neighbour", HOSTNAME), ..cpu(100) });
    cluster.assert_ready();
    cluster.new_nodes = 1;
    cluster.assert_blocked("placement-conflict", "loner");
}

#[test]
fn a_workload_that_only_follows_the_culprit_is_not_named() {
    let mut cluster = Cluster::new(1, 1);
    cluster.deploy("leader", 1, selecting(labels::NODE_POOL, "old"));
    cluster.deploy("neighbour", 1, PodShape { affinity: term("leader", HOSTNAME), ..cpu(100) });
    cluster.assert_blocked("no-matching-node", "leader");
}

#[test]
fn attach_limits_carry_over_to_new_nodes() {
    let mut cluster = with_neighbour(2, 1);
    cluster.run("StatefulSet", "db", 2, cpu(100));
    for n in 0..2 {
        let volume = Volume { driver: Some("disks".into()), ..Volume::default() };
        cluster.mount(&format!("data-{n}"), &[&format!("db-{n}")], volume);
        let attach_limits = [("disks".into(), 1)].into();
        let limits =
            CsiNode { name: format!("old-{n}").into(), attach_limits, ..Default::default() };
        cluster.snapshot.insert(Object::CsiNode(Arc::new(limits)));
    }
    cluster.assert_ready();
    cluster.new_nodes = 1;
    cluster.assert_blocked("not-enough-capacity", "attach limit of disks");
}

#[test]
fn pods_that_can_come_back_block() {
    let mut cluster = with_neighbour(2, 1);
    cluster.deploy("warden", 1, PodShape { tolerations: vec![Toleration::default()], ..cpu(100) });
    cluster.assert_blocked("pod-tolerates-cordon", "warden");
    cluster.deploy("warden", 1, cpu(100));
    cluster.workload("ReplicaSet", "warden").template.as_mut().unwrap().node_name =
        Some("old-1".into());
    cluster.assert_blocked("pinned-by-node-name", "old-1");
}

#[test]
fn what_is_not_modelled_is_said() {
    let mut cluster = Cluster::new(3, 3);
    cluster.deploy(
        "batch",
        1,
        PodShape { scheduler: Some("volcano".into()), claims_devices: true, ..cpu(100) },
    );
    cluster.assert_ready();
    for id in ["other-scheduler", "device-claims", "new-node-zones"] {
        assert!(cluster.has(id), "{id}");
    }
}

#[test]
fn pods_that_were_not_collected_are_not_taken_to_be_missing() {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("web", 1, PodShape { affinity: term("cache", ZONE), ..cpu(100) });
    cluster.assert_blocked("placement-conflict", "pod affinity");
    cluster.snapshot.coverage.insert(Kind::Pod, Coverage::Partial(vec!["shop".into()]));
    cluster.assert_ready();
}
