//! Deletion comes last, and only of what is empty.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{
    Key, NodeSelector, NodeSelectorTerm, Object, Requirement, Selector, Volume, labels,
};
use osstream_engine::World;
use osstream_sim::Store;

use crate::stage::{Stage, bare_pod, pods_of, shop, to_rhel_10};

fn migrated() -> Stage {
    let mut stage = Stage::new(&shop(), &to_rhel_10(), Goal::Migrate);
    stage.reaches(Phase::Migrated);
    stage
}

fn a_node_of(stage: &Stage, pool: &str) -> String {
    stage.snapshot().nodes_of(pool).next().unwrap().name.to_string()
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
        let mut stage = migrated();
        let object = obstacle(&a_node_of(&stage, "workers"));
        stage.cluster.put(object.clone());
        stage.stored = stage.stored.finish(stage.snapshot(), &[]).unwrap();
        let stop = stage.stops();
        assert!(stop.contains(named), "{stop}");
        assert_eq!(stage.pools().len(), 2);

        stage.cluster.delete(&object);
        stage.stored = stage.stored.finish(stage.snapshot(), &[]).unwrap();
        stage.reaches(Phase::Finished);
        assert_eq!(stage.pools(), ["workers-rhel-10"]);
    }
}

#[test]
fn a_rolled_back_clone_with_a_confined_volume_stays() {
    let mut stage = migrated();
    stage.cluster.put(volume_on(&a_node_of(&stage, "workers-rhel-10")));
    stage.roll_back();
    assert!(stage.stops().contains("claim shop/archive"));
    assert_eq!(stage.pools().len(), 2);
    stage.assert_all_ready_on("workers");
}

#[test]
fn provision_only_cordons_nothing_and_cannot_be_finished() {
    let mut stage = Stage::new(&shop(), &to_rhel_10(), Goal::Provision);
    stage.reaches(Phase::Provisioned);
    assert_eq!((stage.snapshot().nodes.len(), stage.cordoned().len()), (12, 0));
    assert!(stage.stored.finish(stage.snapshot(), &[]).is_err());
}

#[test]
fn a_second_finish_looks_at_the_workloads_again() {
    let mut stage = migrated();
    let late = bare_pod("late", &a_node_of(&stage, "workers"));
    stage.cluster.put(late.clone());
    stage.stored = stage.stored.finish(stage.snapshot(), &[]).unwrap();
    stage.stops();
    stage.cluster.delete(&late);
    stage.unchecked.push("mailer");
    let pod = pods_of(stage.snapshot(), "mailer").next().unwrap().clone();
    stage.cluster.delete(&Object::Pod(pod));
    assert!(stage.stored.finish(stage.snapshot(), &[]).is_err());
    stage.stored = stage.stored.resume(&[]);
    assert!(stage.stops().contains("nothing was deleted: Deployment shop/mailer"));
    assert_eq!(stage.pools().len(), 2);
}

#[test]
fn a_pool_with_a_node_that_lost_its_label_is_not_deleted() {
    let mut stage = migrated();
    let mut node = (*stage.snapshot().nodes[a_node_of(&stage, "workers").as_str()]).clone();
    node.labels = Default::default();
    stage.cluster.put(Object::Node(Arc::new(node)));
    stage.stored = stage.stored.finish(stage.snapshot(), &[]).unwrap();
    assert!(stage.stops().contains("reports 6 nodes, but 5 carry its label"));
}
