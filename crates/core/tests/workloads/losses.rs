use osstream_core::model::labels::{HOSTNAME, ZONE};
use osstream_core::model::*;

use crate::cluster::*;

fn db(zones: usize) -> Cluster {
    let mut cluster = Cluster::new(2, zones);
    cluster.deploy("neighbour", 2, cpu(50));
    cluster.run("StatefulSet", "db", 2, cpu(100));
    cluster
}

fn local() -> Volume {
    let local_path = Some("/mnt/disk".into());
    Volume { node_affinity: on_label(HOSTNAME, "old-0"), local_path, ..Volume::default() }
}

#[test]
fn a_bare_pod_blocks_until_it_has_finished() {
    let mut cluster = db(1);
    cluster.edit_pod("db-0", |pod| pod.owner = None);
    cluster.assert_blocked("bare-pod", "shop/db-0");
    cluster.edit_pod("db-0", |pod| pod.phase = PodPhase::Succeeded);
    cluster.assert_ready();
}

#[test]
fn a_local_volume_blocks_once_mounted_or_not_unless_its_pod_is_kept() {
    let mut cluster = db(1);
    cluster.mount("data", &[], local());
    cluster.assert_blocked("local-volume", "no pod mounts");
    cluster.mount("data", &["db-0"], local());
    cluster.assert_blocked("local-volume", "db-0");
    cluster.keep = app("db");
    cluster.assert_ready();
}

#[test]
fn a_host_path_volume_without_affinity_would_arrive_empty() {
    let mut cluster = db(1);
    cluster.mount("data", &["db-0"], Volume { node_affinity: None, ..local() });
    cluster.assert_blocked("local-volume", "only on old-0");
}

#[test]
fn a_zonal_volume_needs_a_node_in_its_zone() {
    let by_affinity = Volume { node_affinity: on_label(ZONE, "zone-1"), ..Volume::default() };
    let by_label = Volume { labels: [(ZONE, "zone-1")].into_iter().collect(), ..Volume::default() };
    for volume in [by_affinity, by_label] {
        let mut cluster = db(2);
        cluster.mount("data", &["db-1"], volume);
        cluster.assert_ready();
        cluster.new_nodes = 1;
        cluster.assert_blocked("volume-unreachable", "db-1");
    }
}

#[test]
fn pods_that_share_a_disk_must_be_tied_together() {
    let mut cluster = Cluster::new(1, 1);
    let disk = || Volume { driver: Some("disks".into()), ..Volume::default() };
    cluster.deploy("writer", 1, cpu(100));
    cluster.deploy("reader", 1, cpu(100));
    cluster.mount("data", &["writer-0", "reader-0"], disk());
    cluster.assert_blocked("volume-shared", "shop/data");
    cluster.deploy("reader", 1, PodShape { affinity: term("writer", HOSTNAME), ..cpu(100) });
    cluster.mount("data", &["writer-0", "reader-0"], disk());
    cluster.assert_ready();
}

#[test]
fn a_job_needs_a_retry_for_each_evicted_pod() {
    let retries = |retries_left| JobPolicy { retries_left, ..JobPolicy::default() };
    for (policy, is_blocked) in [
        (retries(1), true),
        (retries(2), false),
        (JobPolicy { ignores_disruption: true, ..retries(0) }, false),
        (JobPolicy { fails_on_disruption: true, ..retries(6) }, true),
        (JobPolicy { retries_per_index: Some(0), ..retries(u32::MAX) }, true),
    ] {
        let mut cluster = db(1);
        cluster.run("Job", "report", 2, cpu(100));
        cluster.workload("Job", "report").job = Some(policy);
        match is_blocked {
            true => drop(cluster.assert_blocked("job-no-retry", "shop/report")),
            false => cluster.assert_ready(),
        }
        assert_eq!(cluster.has("job-restarts"), !is_blocked);
    }
}

#[test]
fn lesser_losses_get_one_line_each_with_the_names() {
    let mut cluster = db(1);
    for name in ["cache", "queue"] {
        cluster.deploy(name, 1, PodShape { empty_dirs: vec!["tmp".into()], ..cpu(100) });
    }
    cluster.assert_ready();
    for id in ["empty-dir", "single-replica"] {
        let findings: Vec<_> = cluster.findings().into_iter().filter(|f| f.id == id).collect();
        assert_eq!(findings.len(), 1);
        assert!(findings[0].message.ends_with("ReplicaSet shop/cache, ReplicaSet shop/queue"));
    }
    cluster.run("Cluster", "postgres", 2, cpu(100));
    assert!(cluster.has("unknown-controller"));
}
