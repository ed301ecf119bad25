//! What the real controllers do that the embedded ones do not, played by hand.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use jiff::SignedDuration;
use osstream_core::migration::{Action, Goal, Phase};
use osstream_core::model::host::{HostObject, Medium, Scope, Setting};
use osstream_core::model::{Condition, Layer, NodePool, Object, ObjectRef, labels};
use osstream_core::plan::Intent;
use osstream_engine::World;
use osstream_sim::{Cluster, Store};
use serde_json::json;

use crate::harness::*;
use crate::in_place::{config_pool, moving, shop_on_config_pool};

const CLONE: &str = "workers-rhel-10";

fn condition(kind: &str, holds: Option<bool>, reason: &str, message: &str) -> Condition {
    let [kind, reason, message] = [kind, reason, message].map(Into::into);
    Condition { kind, holds, reason, message, observed_generation: None }
}

/// False if there is no such pool.
fn set_conditions(cluster: &mut Cluster, pool: &str, conditions: Vec<Condition>) -> bool {
    let Some(pool) = cluster.snapshot().node_pools.get(&pool_key(pool)) else { return false };
    cluster.put(Object::NodePool(Arc::new(NodePool { conditions, ..NodePool::clone(pool) })));
    true
}

#[test]
fn a_degraded_canary_stops_the_move_in_15_seconds_with_each_line_of_its_cause() {
    let mut harness = moving(&shop_on_config_pool("worker", false), "worker", &to_rhel_10());
    harness.unchecked.push("mailer");
    let failed_at = Rc::new(Cell::new(START));
    let noted = failed_at.clone();
    harness.interfere(move |cluster, _| {
        let mut nodes = cluster.snapshot().nodes.values();
        let Some(node) = nodes.find(|node| !node.ready).cloned() else { return false };
        noted.set(cluster.now());
        let failure = Some("the pull failed\nno space left\n".into());
        cluster.edit_node(&node.name, |node| node.config.as_mut().unwrap().failure = failure);
        true
    });
    harness.stops();
    let details = harness.stored.progress.stopped.clone().unwrap().details;
    assert!(
        details[0].ends_with("the pull failed") && details[1] == "no space left",
        "{details:?}"
    );
    assert_eq!(
        harness.cluster.now().duration_since(failed_at.get()),
        SignedDuration::from_secs(15)
    );
}

#[test]
fn a_canary_that_is_only_labelled_goes_back_without_a_waiver() {
    let mut harness = moving(&shop_on_config_pool("worker", false), "worker", &to_rhel_10());
    let is_labelled = |action: &Action| matches!(action, Action::Label { .. });
    while !harness.applied.iter().any(is_labelled) {
        harness.writes_left = Some(1);
        harness.run().unwrap_err();
    }
    let mut nodes = harness.snapshot().nodes.values();
    assert!(nodes.any(|node| node.labels.get(labels::CANARY).is_some() && !node.is_updating()));
    assert!(harness.stored.rollback(harness.snapshot(), &[]).is_ok());
}

#[test]
fn a_pool_that_stops_rendering_stops_the_move_although_its_config_has_a_new_name() {
    let intent = Intent { no_canary: true, ..to_rhel_10() };
    let mut harness = moving(&shop_on_config_pool("worker", false), "worker", &intent);
    harness.during(Phase::Rolling, |cluster| {
        let degraded = condition("RenderDegraded", Some(true), "", "runc is not available");
        cluster.edit_config_pool("worker", |pool| pool.conditions = vec![degraded]);
    });
    assert!(harness.stops().contains("cannot be rendered for rhel-10: runc is not available"));
    assert!(harness.snapshot().nodes.values().all(|node| !node.is_updating()));
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    assert!(!harness.snapshot().machine_config_pools["worker"].paused);
}

#[test]
fn a_custom_pool_is_told_what_the_move_of_worker_does_to_it() {
    let mut seen = shop_on_config_pool("worker", false);
    seen.insert(config_pool("gpu", false));
    let told = |seen: &_, id| finding(&report(seen, "worker", &to_rhel_10()), id).message.clone();
    assert!(told(&seen, "new-machines-downgrade").contains("gpu"));
    seen.insert(Object::Host(Arc::new(HostObject {
        object: ObjectRef::cluster_scoped("MachineConfig", "99-gpu-image"),
        settings: vec![Setting::new(Medium::ImageOverride, "spec.osImageURL")],
        ..HostObject::default()
    })));
    Arc::make_mut(seen.machine_config_pools.get_mut("gpu").unwrap()).sources =
        vec!["99-gpu-image".into()];
    assert!(told(&seen, "pool-follows").contains("99-gpu-image"));
}

#[test]
fn the_canary_of_a_layered_pool_has_a_name_that_fits_a_builds_label() {
    let name = "worker-gpu-h1-large";
    let mut seen = shop_on_config_pool(name, false);
    let object = ObjectRef::cluster_scoped(Layer::KIND, name);
    let layer = HostObject { object, scope: Scope::Pool(name.into()), ..HostObject::default() };
    seen.insert(Object::Host(Arc::new(layer)));
    let plan = plan_pool(&seen, name, &to_rhel_10()).unwrap().plan.unwrap();
    assert_eq!(plan.in_place().unwrap().canary_pool.as_deref(), Some("worker-gpu-h1-canary"));
}

#[test]
fn each_condition_of_a_bad_clone_stops_the_move_and_a_passing_one_does_not() {
    let stop_for = |condition: Condition| {
        let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
        harness
            .interfere(move |cluster, _| set_conditions(cluster, CLONE, vec![condition.clone()]));
        harness.run().unwrap();
        harness.stored.progress.stopped.map(|stop| stop.reason)
    };
    for (kind, holds, reason) in [
        ("ValidTuningConfig", Some(false), "ValidationFailed"),
        ("ValidMachineTemplate", Some(false), "InvalidKubevirtMachineTemplate"),
        ("ValidGeneratedPayload", None, "InvalidConfig"),
    ] {
        let stop = stop_for(condition(kind, holds, reason, "the cause")).unwrap();
        assert!(stop.contains(kind) && stop.ends_with("the cause"), "{stop}");
    }
    assert_eq!(stop_for(condition("ValidGeneratedPayload", Some(false), "NotFound", "")), None);
}

#[test]
fn no_pod_moves_until_a_tuned_clone_has_been_rolled_again() {
    let seen = shop_with(&json!({"spec": {"tuningConfig": [{"name": "profile"}]}}));
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Migrate);
    // The second roll-out begins once the engine has seen the nodes ready, and never ends.
    let mut has_seen_nodes = false;
    harness.interfere(move |cluster, _| {
        let has_nodes = cluster.snapshot().nodes_of(CLONE).next().is_some();
        let updating = condition("UpdatingConfig", Some(true), "AsExpected", "Target config: 1a2b");
        std::mem::replace(&mut has_seen_nodes, has_nodes)
            && set_conditions(cluster, CLONE, vec![updating])
    });
    assert!(harness.stops().contains("Target config: 1a2b"));
    assert_eq!((harness.evictions(), harness.cordoned().len()), (0, 0));
    set_conditions(&mut harness.cluster, CLONE, Vec::new());
    harness.stored = harness.stored.resume(&[]);
    harness.reaches(Phase::Migrated);
}

#[test]
fn an_old_pool_that_was_edited_is_not_deleted_until_that_is_accepted() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.during(Phase::Draining, |cluster| {
        let mut pool = NodePool::clone(&cluster.snapshot().node_pools[&pool_key("workers")]);
        pool.manifest["spec"]["nodeLabels"] = json!({"team": "web"});
        cluster.put(Object::NodePool(Arc::new(pool)));
    });
    assert!(harness.stops().contains("has changed since workers-rhel-10 was cloned"));
    assert_eq!(harness.pools(), ["workers", CLONE]);
    harness.stored = harness.stored.resume(&accepting("old-pool-changed").accept);
    harness.reaches(Phase::Finished);
}
