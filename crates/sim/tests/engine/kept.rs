//! `--keep`: the old pool shrinks to the nodes of the kept pods, and never removes one of those.

use std::sync::{Arc, LazyLock};

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{Object, Pod, PodPhase, PoolSize};
use osstream_core::plan::Intent;
use osstream_engine::World;
use osstream_sim::{Cluster, Store};
use serde_json::json;

use crate::harness::{Harness, accepting, pods_of, pool_key, shop, to_rhel_10, with_policy};

fn keeping_search(intent: Intent, goal: Goal) -> Harness {
    let intent = Intent { keep: Some("app=search".parse().unwrap()), ..intent };
    let mut harness = Harness::new(&shop(), &intent, goal);
    harness.unchecked.push("search");
    harness
}

fn kept_pods() -> Vec<Arc<Pod>> {
    static PODS: LazyLock<Vec<Arc<Pod>>> =
        LazyLock::new(|| pods_of(&shop(), "search").cloned().collect());
    PODS.clone()
}

/// As if they had restarted while every node that they allow is cordoned.
fn unschedule(cluster: &mut Cluster) {
    for pod in kept_pods() {
        let pod = Pod { node: None, ready: false, phase: PodPhase::Pending, ..(*pod).clone() };
        cluster.put(Object::Pod(Arc::new(pod)));
    }
}

fn schedule(cluster: &mut Cluster) {
    kept_pods().into_iter().for_each(|pod| cluster.put(Object::Pod(pod)));
}

fn lose_kept_nodes(cluster: &mut Cluster, lost: usize) {
    for pod in &kept_pods()[..lost] {
        let node = cluster.snapshot().nodes[pod.node.as_ref().unwrap()].clone();
        cluster.delete(&Object::Pod(pod.clone()));
        cluster.delete(&Object::Node(node));
    }
    let mut pool = (*cluster.snapshot().node_pools[&pool_key("workers")]).clone();
    pool.available -= lost as u32;
    cluster.put(Object::NodePool(Arc::new(pool)));
}

fn finish(harness: &mut Harness) {
    harness.stored = harness.stored.finish(harness.snapshot(), &[]).unwrap();
}

fn migrate_and_finish(harness: &mut Harness) {
    harness.stored = harness.stored.migrate(Goal::Finish, &[]).unwrap();
}

#[track_caller]
fn assert_stops_for_a_lost_node(harness: &mut Harness) {
    let (stop, node) = (harness.stops(), kept_pods()[0].node.clone().unwrap());
    assert!(stop.contains(&format!("node {node}, which held kept pods, is gone")), "{stop}");
    assert_old_pool_has(harness, 6);
}

#[track_caller]
fn assert_old_pool_has(harness: &Harness, nodes: u32) {
    let seen = harness.snapshot();
    let pool = &seen.node_pools[&pool_key("workers")];
    assert_eq!((pool.size, pool.deleting), (PoolSize::Fixed(nodes), false));
}

#[test]
fn kept_pods_stay_on_a_pool_shrunk_to_their_nodes() {
    let mut harness = keeping_search(to_rhel_10(), Goal::Finish);
    harness.reaches(Phase::Finished);
    let after = harness.snapshot();
    assert_eq!(pods_of(after, "search").cloned().collect::<Vec<_>>(), kept_pods());
    assert_old_pool_has(&harness, 2);
    assert_eq!(after.nodes_of("workers").count(), 2);
    assert!(harness.cordoned().is_empty());
}

#[test]
fn a_kept_pod_that_restarts_behind_the_cordon_gets_its_node_back() {
    for intent in [to_rhel_10(), with_policy(json!({"retireEarly": true}))] {
        let (mut harness, mut has_restarted) = (keeping_search(intent, Goal::Finish), false);
        harness.interfere(move |cluster, _| {
            let node =
                |pod: &Arc<Pod>| cluster.snapshot().nodes[pod.node.as_ref().unwrap()].clone();
            let cordoned = kept_pods().iter().filter(|pod| node(pod).unschedulable).count();
            if cordoned == 2 && !std::mem::replace(&mut has_restarted, true) {
                unschedule(cluster);
            }
            (cordoned == 0 && has_restarted).then(|| schedule(cluster)).is_some()
        });
        harness.reaches(Phase::Finished);
        assert_old_pool_has(&harness, 2);
    }
}

#[test]
fn no_node_goes_while_a_kept_pod_has_none() {
    let mut harness = keeping_search(to_rhel_10(), Goal::Finish);
    harness.during(Phase::Draining, unschedule);
    // Running it again too early changes nothing.
    for _ in 0..2 {
        let stop = harness.stops();
        assert!(stop.contains(&format!("kept pod {} has no node", kept_pods()[0].key)), "{stop}");
        assert_old_pool_has(&harness, 6);
        migrate_and_finish(&mut harness);
    }
    schedule(&mut harness.cluster);
    harness.reaches(Phase::Finished);
    assert_old_pool_has(&harness, 2);
}

#[test]
fn a_kept_pod_without_a_node_can_be_given_up() {
    let mut harness = keeping_search(accepting("workload-not-ready:shop/search"), Goal::Finish);
    harness.during(Phase::Draining, unschedule);
    harness.reaches(Phase::Finished);
    assert_old_pool_has(&harness, 2);
}

#[test]
fn migrating_again_lets_go_of_a_node_whose_kept_pods_have_ended() {
    let mut harness = keeping_search(to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness.cluster.delete(&Object::Pod(kept_pods().remove(0)));
    migrate_and_finish(&mut harness);
    harness.reaches(Phase::Finished);
    assert_old_pool_has(&harness, 1);
}

#[test]
fn the_loss_of_kept_nodes_does_not_cost_the_pool_its_room_for_their_pods() {
    for (lost, go_on) in
        [1, 2].into_iter().flat_map(|n| [finish, migrate_and_finish].map(|f| (n, f)))
    {
        let mut harness = keeping_search(to_rhel_10(), Goal::Migrate);
        harness.reaches(Phase::Migrated);
        lose_kept_nodes(&mut harness.cluster, lost);
        go_on(&mut harness);
        assert_stops_for_a_lost_node(&mut harness);
    }
}

#[test]
fn a_kept_node_that_is_lost_during_the_drain_is_missed_until_someone_has_looked() {
    let mut harness = keeping_search(to_rhel_10(), Goal::Finish);
    harness.during(Phase::Verifying, |cluster| lose_kept_nodes(cluster, 1));
    assert_stops_for_a_lost_node(&mut harness);
    migrate_and_finish(&mut harness);
    harness.reaches(Phase::Finished);
    assert_old_pool_has(&harness, 1);
}
