//! The way back, when the cluster is no longer as the move left it.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{Node, Object, PoolSize, labels};
use osstream_engine::World;
use osstream_sim::Store;
use serde_json::json;

use crate::harness::{Harness, plan, pool_key, shop, shop_with, to_rhel_10};

fn migrated() -> Harness {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness
}

fn nodes_of(harness: &Harness, pool: &str) -> Vec<Arc<Node>> {
    harness.snapshot().nodes_of(pool).cloned().collect()
}

fn renamed(node: &Node) -> Arc<Node> {
    let name = format!("{}-b", node.name);
    let labels = node.labels.with(labels::HOSTNAME, name.as_str());
    Arc::new(Node {
        name: name.into(),
        labels,
        unschedulable: false,
        cordoned_by: None,
        ..node.clone()
    })
}

#[test]
fn no_pod_is_evicted_toward_old_nodes_that_are_gone() {
    for (removed, reason) in [(6, "no schedulable, ready node"), (5, "no place on the old nodes")] {
        let mut harness = migrated();
        for node in nodes_of(&harness, "workers").into_iter().take(removed) {
            harness.cluster.delete(&Object::Node(node));
        }
        harness.roll_back();
        let stop = harness.stops();
        assert!(stop.contains(reason), "{stop}");
        assert_eq!(harness.evictions(), 20);
        assert!(harness.cordoned().is_empty());
    }
}

#[test]
fn the_old_pool_grows_as_the_clone_has() {
    let seen = shop_with(&json!({"spec": {"replicas": null, "autoScaling": {"min": 3, "max": 9}}}));
    let mut assessment = plan(&seen, &to_rhel_10()).unwrap();
    assessment.arriving.extend(seen.nodes.values().map(|node| renamed(node)));
    let mut harness = Harness::planned(&seen, assessment, Goal::Migrate);
    harness.reaches(Phase::Migrated);
    for node in nodes_of(&harness, "workers-rhel-10").iter().take(2) {
        harness.cluster.put(Object::Node(renamed(node)));
    }
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    assert!(
        harness
            .applied
            .iter()
            .any(|action| action.to_string() == "hold NodePool clusters/workers at 8 nodes")
    );
    assert!(matches!(
        harness.snapshot().node_pools[&pool_key("workers")].size,
        PoolSize::Autoscaled(_)
    ));
}

#[test]
fn a_clone_that_lost_its_annotation_is_emptied_but_not_deleted() {
    let mut harness = migrated();
    let mut clone = (*harness.snapshot().node_pools[&pool_key("workers-rhel-10")]).clone();
    clone.manifest["metadata"]["annotations"] = json!({});
    harness.cluster.put(Object::NodePool(Arc::new(clone)));
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    harness.assert_all_ready_on("workers");
    assert_eq!((harness.pools().len(), harness.cordoned().len()), (2, 0));
}

#[test]
fn finish_closes_the_record_when_both_pools_were_deleted_by_hand() {
    let mut harness = migrated();
    for pool in harness.snapshot().node_pools.values().cloned().collect::<Vec<_>>() {
        harness.cluster.delete(&Object::NodePool(pool));
    }
    assert!(harness.stored.rollback(harness.snapshot(), &[]).is_err());
    harness.stored = harness.stored.finish(harness.snapshot(), &[]).unwrap();
    harness.reaches(Phase::Finished);
}
