//! Clusters as people run them must come out ready.

use osstream_core::model::labels::{HOSTNAME, ZONE};
use osstream_core::model::*;
use osstream_core::placement::Turnover;

use crate::cluster::*;

/// Small services up to `percent` of the CPU, beside one of each classic constraint.
fn ordinary(nodes: usize, percent: i64) -> Cluster {
    let mut cluster = Cluster::new(nodes, 3);
    cluster.run("DaemonSet", "agent", nodes, cpu(300));
    cluster.deploy(
        "router",
        nodes,
        PodShape { anti_affinity: term("router", HOSTNAME), ..cpu(200) },
    );
    cluster.deploy("web", 6, PodShape { spread: vec![spread("web", ZONE)], ..cpu(150) });
    cluster.run("StatefulSet", "db", 3, PodShape { anti_affinity: term("db", ZONE), ..cpu(400) });
    cluster.budget("db", BudgetLimit::MaxUnavailable(Amount::Count(1)));
    for replica in 0..3 {
        let node_affinity = on_label(ZONE, &format!("zone-{replica}"));
        let volume = Volume { node_affinity, ..Volume::default() };
        cluster.mount(&format!("data-{replica}"), &[&format!("db-{replica}")], volume);
    }
    cluster.deploy("search", 2, cpu(800));
    let mut left = 40 * percent * nodes as i64 - 500 * nodes as i64 - 900 - 1200 - 1600;
    for service in 0.. {
        let (replicas, millicores) = (1 + service % 3, 50 + service * 37 % 200);
        left -= replicas * millicores;
        if left < 0 {
            break;
        }
        let requests =
            [("cpu", millicores), ("memory", 100 + service * 211 % 700)].into_iter().collect();
        cluster.deploy(
            &format!("service{service}"),
            replicas as usize,
            PodShape { requests, ..cpu(0) },
        );
    }
    cluster
}

#[test]
fn a_clone_of_the_same_size_is_ready() {
    for (nodes, percent) in [(3, 50), (3, 70), (6, 80), (30, 80)] {
        ordinary(nodes, percent).assert_ready();
    }
}

#[test]
fn a_rolling_move_is_ready() {
    for turnover in
        [Turnover::Replace { surge: 1, unavailable: 0 }, Turnover::InPlace { unavailable: 1 }]
    {
        let mut cluster = ordinary(6, 60);
        cluster.turnover = turnover;
        cluster.assert_ready();
    }
}
