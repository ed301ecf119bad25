//! `--keep`: the old pool shrinks round the kept pods, and never from under them.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{Object, Pod, PodPhase, PoolSize};
use osstream_core::plan::Intent;
use osstream_engine::World;
use serde_json::json;

use crate::stage::{Stage, accepting, pods_of, pool_key, shop, to_rhel_10, with_policy};

fn keeping_search(intent: Intent, goal: Goal) -> Stage {
    let intent = Intent { keep: Some("app=search".parse().unwrap()), ..intent };
    let mut stage = Stage::new(&shop(), &intent, goal);
    stage.unchecked.push("search");
    stage
}

fn kept_pods() -> Vec<Arc<Pod>> {
    pods_of(&shop(), "search").cloned().collect()
}

/// As if they had restarted while every node that they allow is cordoned.
fn unschedule_during_the_drain(stage: &mut Stage) {
    stage.during(Phase::Draining, |cluster| {
        for pod in kept_pods() {
            let pod = Pod { node: None, ready: false, phase: PodPhase::Pending, ..(*pod).clone() };
            cluster.put(Object::Pod(Arc::new(pod)));
        }
    });
}

#[track_caller]
fn assert_old_pool_has(stage: &Stage, nodes: u32) {
    let seen = stage.snapshot();
    let pool = &seen.node_pools[&pool_key("workers")];
    assert_eq!((pool.size, pool.deleting), (PoolSize::Fixed(nodes), false));
}

#[test]
fn kept_pods_stay_on_a_pool_shrunk_to_their_nodes() {
    let mut stage = keeping_search(to_rhel_10(), Goal::Finish);
    stage.reaches(Phase::Finished);
    let after = stage.snapshot();
    assert_eq!(pods_of(after, "search").cloned().collect::<Vec<_>>(), kept_pods());
    assert_old_pool_has(&stage, 2);
    assert_eq!(after.nodes_of("workers").count(), 2);
    assert!(stage.cordoned().is_empty());
}

#[test]
fn no_node_goes_while_a_kept_pod_has_none() {
    for intent in [to_rhel_10(), with_policy(json!({"retireEarly": true}))] {
        let mut stage = keeping_search(intent, Goal::Finish);
        unschedule_during_the_drain(&mut stage);
        let stop = stage.stops();
        assert!(stop.contains(&format!("kept pod {} has no node", kept_pods()[0].key)), "{stop}");
        assert_old_pool_has(&stage, 6);

        kept_pods().into_iter().for_each(|pod| stage.cluster.put(Object::Pod(pod)));
        stage.stored = stage.stored.migrate(Goal::Finish, &[]).unwrap();
        stage.reaches(Phase::Finished);
        assert_old_pool_has(&stage, 2);
        assert_eq!(pods_of(stage.snapshot(), "search").count(), 2);
    }
}

#[test]
fn a_kept_pod_without_a_node_can_be_given_up() {
    let mut stage = keeping_search(accepting("workload-not-ready:shop/search"), Goal::Finish);
    unschedule_during_the_drain(&mut stage);
    stage.reaches(Phase::Finished);
    assert_eq!(stage.pools(), ["workers-rhel-10"]);
}

#[test]
fn the_loss_of_kept_nodes_does_not_cost_the_pool_its_room_for_their_pods() {
    for lost in [1, 2] {
        let mut stage = keeping_search(to_rhel_10(), Goal::Migrate);
        stage.reaches(Phase::Migrated);
        let pods = kept_pods();
        for pod in &pods[..lost] {
            let node = stage.snapshot().nodes[pod.node.as_ref().unwrap()].clone();
            stage.cluster.delete(&Object::Pod(pod.clone()));
            stage.cluster.delete(&Object::Node(node));
        }
        // The pool's status follows.
        let mut pool = (*stage.snapshot().node_pools[&pool_key("workers")]).clone();
        pool.available -= lost as u32;
        stage.cluster.put(Object::NodePool(Arc::new(pool)));

        stage.stored = stage.stored.finish(stage.snapshot(), &[]).unwrap();
        let (stop, node) = (stage.stops(), pods[0].node.as_ref().unwrap());
        assert!(stop.contains(&format!("node {node}, which held kept pods, is gone")), "{stop}");
        assert_old_pool_has(&stage, 6);
    }
}
