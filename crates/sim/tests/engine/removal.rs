//! Deletion comes last, and only of what is empty.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{
    Key, NodeSelector, NodeSelectorTerm, Object, Requirement, Selector, Volume, labels,
};
use osstream_engine::World;
use osstream_sim::Store;

use crate::harness::{Harness, bare_pod, pods_of, shop, to_rhel_10};

fn migrated() -> Harness {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness
}

fn a_node_of(harness: &Harness, pool: &str) -> String {
    harness.snapshot().nodes_of(pool).next().unwrap().name.to_string()
}

fn volume_on(node: &str) -> Object {
    let labels = Selector(vec![Requirement::equals(labels::HOSTNAME, node)]);
    Object::Volume(Arc::new(Volume {
        name: "scratch".into(),
        claim: Some(Key::new("shop", "archive")),
        node_affinity: Some(NodeSelector(vec![NodeSelectorTerm { labels, names: Vec::new() }])),
        ..Volume::default()
    }))
}

#[test]
fn finish_refuses_a_late_pod_and_a_confined_volume() {
    let late_pod: fn(&str) -> Object = |node| bare_pod("late", node);
    for (obstacle, named) in
        [(late_pod, "pod shop/late is still on node"), (volume_on, "claim shop/archive")]
    {
        let mut harness = migrated();
        let object = obstacle(&a_node_of(&harness, "workers"));
        harness.cluster.put(object.clone());
        harness.stored = harness.stored.finish(harness.snapshot(), &[]).unwrap();
        let stop = harness.stops();
        assert!(stop.contains(named), "{stop}");
        assert_eq!(harness.pools().len(), 2);

        harness.cluster.delete(&object);
        harness.stored = harness.stored.finish(harness.snapshot(), &[]).unwrap();
        harness.reaches(Phase::Finished);
        assert_eq!(harness.pools(), ["workers-rhel-10"]);
    }
}

#[test]
fn a_rolled_back_clone_with_a_confined_volume_stays() {
    let mut harness = migrated();
    harness.cluster.put(volume_on(&a_node_of(&harness, "workers-rhel-10")));
    harness.roll_back();
    assert!(harness.stops().contains("claim shop/archive"));
    assert_eq!(harness.pools().len(), 2);
    harness.assert_all_ready_on("workers");
}

#[test]
fn provision_only_cordons_nothing_and_cannot_be_finished() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Provision);
    harness.reaches(Phase::Provisioned);
    assert_eq!((harness.snapshot().nodes.len(), harness.cordoned().len()), (12, 0));
    assert!(harness.stored.finish(harness.snapshot(), &[]).is_err());
}

#[test]
fn a_second_finish_looks_at_the_workloads_again() {
    let mut harness = migrated();
    let late = bare_pod("late", &a_node_of(&harness, "workers"));
    harness.cluster.put(late.clone());
    harness.stored = harness.stored.finish(harness.snapshot(), &[]).unwrap();
    harness.stops();
    harness.cluster.delete(&late);
    harness.unchecked.push("mailer");
    let pod = pods_of(harness.snapshot(), "mailer").next().unwrap().clone();
    harness.cluster.delete(&Object::Pod(pod));
    assert!(harness.stored.finish(harness.snapshot(), &[]).is_err());
    harness.stored = harness.stored.resume(&[]);
    assert!(harness.stops().contains("nothing was deleted: Deployment shop/mailer"));
    assert_eq!(harness.pools().len(), 2);
}

#[test]
fn a_pool_with_a_node_that_lost_its_label_is_not_deleted() {
    let mut harness = migrated();
    let mut node = (*harness.snapshot().nodes[a_node_of(&harness, "workers").as_str()]).clone();
    node.labels = Default::default();
    harness.cluster.put(Object::Node(Arc::new(node)));
    harness.stored = harness.stored.finish(harness.snapshot(), &[]).unwrap();
    assert!(harness.stops().contains("reports 6 nodes, but 5 carry its label"));
}
