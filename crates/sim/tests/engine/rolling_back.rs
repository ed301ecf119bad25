//! The way back, when the cluster is no longer as the move left it.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{Node, Object, PoolSize, labels};
use osstream_engine::World;
use osstream_sim::Store;
use serde_json::json;

use crate::stage::{Stage, plan, pool_key, shop, shop_with, to_rhel_10};

fn migrated() -> Stage {
    let mut stage = Stage::new(&shop(), &to_rhel_10(), Goal::Migrate);
    stage.reaches(Phase::Migrated);
    stage
}

fn nodes_of(stage: &Stage, pool: &str) -> Vec<Arc<Node>> {
    stage.snapshot().nodes_of(pool).cloned().collect()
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
        let mut stage = migrated();
        for node in nodes_of(&stage, "workers").into_iter().take(removed) {
            stage.cluster.delete(&Object::Node(node));
        }
        stage.roll_back();
        let stop = stage.stops();
        assert!(stop.contains(reason), "{stop}");
        assert_eq!(stage.evictions(), 20);
        assert!(stage.cordoned().is_empty());
    }
}

#[test]
fn the_old_pool_grows_as_the_clone_has() {
    let seen = shop_with(&json!({"spec": {"replicas": null, "autoScaling": {"min": 3, "max": 9}}}));
    let mut assessment = plan(&seen, &to_rhel_10()).unwrap();
    assessment.arriving.extend(seen.nodes.values().map(|node| renamed(node)));
    let mut stage = Stage::planned(&seen, assessment, Goal::Migrate);
    stage.reaches(Phase::Migrated);
    for node in nodes_of(&stage, "workers-rhel-10").iter().take(2) {
        stage.cluster.put(Object::Node(renamed(node)));
    }
    stage.roll_back();
    stage.reaches(Phase::RolledBack);
    assert!(
        stage
            .applied
            .iter()
            .any(|action| action.to_string() == "hold NodePool clusters/workers at 8 nodes")
    );
    assert!(matches!(
        stage.snapshot().node_pools[&pool_key("workers")].size,
        PoolSize::Autoscaled(_)
    ));
}

#[test]
fn a_clone_that_lost_our_mark_is_emptied_but_not_deleted() {
    let mut stage = migrated();
    let mut clone = (*stage.snapshot().node_pools[&pool_key("workers-rhel-10")]).clone();
    clone.manifest["metadata"]["annotations"] = json!({});
    stage.cluster.put(Object::NodePool(Arc::new(clone)));
    stage.roll_back();
    stage.reaches(Phase::RolledBack);
    stage.assert_all_ready_on("workers");
    assert_eq!((stage.pools().len(), stage.cordoned().len()), (2, 0));
}

#[test]
fn finish_closes_the_record_when_both_pools_were_deleted_by_hand() {
    let mut stage = migrated();
    for pool in stage.snapshot().node_pools.values().cloned().collect::<Vec<_>>() {
        stage.cluster.delete(&Object::NodePool(pool));
    }
    assert!(stage.stored.rollback(stage.snapshot(), &[]).is_err());
    stage.stored = stage.stored.finish(stage.snapshot(), &[]).unwrap();
    stage.reaches(Phase::Finished);
}
