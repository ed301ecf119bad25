//! Moves in which upstream drains one node after another.

use osstream_core::model::labels::HOSTNAME;
use osstream_core::model::*;
use osstream_core::placement::Turnover;

use crate::cluster::*;

const IN_PLACE: Turnover = Turnover::InPlace { unavailable: 1 };
const ONE_DOWN: BudgetLimit = BudgetLimit::MaxUnavailable(Amount::Count(1));

#[test]
fn in_place_pods_may_wait_for_their_node_unless_a_budget_needs_them() {
    let mut cluster = Cluster::new(2, 1);
    cluster.turnover = IN_PLACE;
    cluster.deploy("heavy", 4, cpu(1900));
    cluster.assert_ready();
    cluster.budget("heavy", ONE_DOWN);
    cluster.assert_blocked("not-enough-capacity", "1 node is missing");
}

#[test]
fn in_place_labels_and_disks_survive_but_not_the_os_version() {
    let major = "feature.node.kubernetes.io/kernel-version.major";
    let mut cluster = Cluster::new(2, 1);
    cluster.turnover = IN_PLACE;
    cluster.label_nodes("example.com/tier", "fast");
    cluster.label_nodes(major, "5");
    cluster.run(
        "StatefulSet",
        "db",
        2,
        PodShape { node_affinity: on_label("example.com/tier", "fast"), ..cpu(100) },
    );
    let local = Volume {
        node_affinity: on_label(HOSTNAME, "old-0"),
        local_path: Some("/mnt".into()),
        ..Volume::default()
    };
    cluster.mount("data", &["db-0"], local);
    cluster.assert_ready();
    cluster.deploy("driver", 1, PodShape { node_affinity: on_label(major, "5"), ..cpu(100) });
    cluster.assert_blocked("no-matching-node", "changes with the OS");
}

#[test]
fn in_place_a_sibling_can_land_beside_a_pinned_pod_and_jam_their_budget() {
    let mut cluster = Cluster::new(2, 1);
    cluster.turnover = IN_PLACE;
    cluster.run("StatefulSet", "db", 2, cpu(100));
    cluster.budget("db", ONE_DOWN);
    let pinned = |node| Volume { node_affinity: on_label(HOSTNAME, node), ..Volume::default() };
    cluster.mount("first", &["db-0"], pinned("old-0"));
    cluster.assert_blocked("fit-depends-on-order", "uses up its budget");
    cluster.mount("second", &["db-1"], pinned("old-1"));
    cluster.assert_ready();
}

#[test]
fn only_a_config_pool_reboots_an_only_node_without_asking_budgets() {
    let mut cluster = Cluster::new(1, 1);
    cluster.turnover = IN_PLACE;
    cluster.deploy("web", 1, cpu(100));
    cluster.budget("web", BudgetLimit::MinAvailable(Amount::Count(1)));
    assert!(cluster.has("budget-no-headroom"));
    cluster.is_config_pool = true;
    cluster.assert_ready();
    assert!(cluster.has("single-replica"));
}

#[test]
fn replaced_nodes_stop_being_spread_domains() {
    let mut cluster = Cluster::new(2, 1);
    cluster.turnover = Turnover::Replace { surge: 1, unavailable: 0 };
    cluster.deploy("web", 4, PodShape { spread: vec![spread("web", HOSTNAME)], ..cpu(100) });
    cluster.assert_ready();
}

#[test]
fn a_full_pool_needs_surge_to_honour_a_budget() {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("heavy", 4, cpu(1900));
    cluster.budget("heavy", ONE_DOWN);
    cluster.turnover = Turnover::Replace { surge: 1, unavailable: 0 };
    cluster.assert_ready();
    cluster.turnover = Turnover::Replace { surge: 0, unavailable: 1 };
    cluster.assert_blocked("not-enough-capacity", "heavy");
}
