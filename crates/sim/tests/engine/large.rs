//! Deployments of many replicas, and pools of many nodes.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{
    Amount, Budget, BudgetLimit, Key, Node, Object, Pod, Quota, Resources, Snapshot, labels,
};
use osstream_core::placement::daemon_pods;
use osstream_core::plan::{Intent, PlanReport, Strategy, Verdict};
use osstream_engine::World;
use serde_json::json;

use crate::harness::*;
use crate::in_place::{moving, shop_on_config_pool};

/// `checkout` has this many pods and may lose one, on this many nodes.
fn grown(mut seen: Snapshot, nodes: usize, replicas: usize) -> Snapshot {
    let models: Vec<_> = seen.nodes.values().cloned().collect();
    for (at, model) in (models.len()..nodes).zip(models.iter().cycle()) {
        let name: Arc<str> = format!("more-{at:03}").into();
        let labels = model.labels.with(labels::HOSTNAME, name.clone());
        let node = Node { uid: name.clone(), name, labels, ..Node::clone(model) };
        let node = Arc::new(node);
        let daemons = daemon_pods(&seen, std::slice::from_ref(&node));
        seen.extend(daemons.into_iter().map(|pod| Object::Pod(Arc::new(pod))));
        seen.insert(Object::Node(node));
    }
    let pods: Vec<_> = pods_of(&seen, "checkout").cloned().collect();
    let (mut shape, names) = (pods[0].shape.clone(), Vec::from_iter(seen.nodes.keys().cloned()));
    *Arc::make_mut(&mut shape) = <_>::default();
    pods.iter().for_each(|pod| _ = seen.remove(&Object::Pod(pod.clone())));
    for (at, node) in (0..replicas).zip(names.iter().cycle()) {
        let (key, node) = (Key::new("shop", format!("checkout-{at}")), Some(node.clone()));
        let pod =
            Pod { uid: key.name.clone(), key, node, shape: shape.clone(), ..(*pods[0]).clone() };
        seen.insert(Object::Pod(Arc::new(pod)));
    }
    for workload in seen.workloads.values_mut().filter(|it| it.object.name.starts_with("checkout"))
    {
        let workload = Arc::make_mut(workload);
        workload.replicas = replicas as u32;
        workload.template.iter_mut().for_each(|template| template.shape = shape.clone());
    }
    let budget = seen.budget(&Key::new("shop", "checkout")).unwrap();
    let limit = Some(BudgetLimit::MaxUnavailable(Amount::Count(1)));
    seen.insert(Object::Budget(Arc::new(Budget { limit, status: None, ..(**budget).clone() })));
    seen
}

fn shop_of(nodes: usize, replicas: usize) -> Snapshot {
    let size = json!({"spec": {"replicas": nodes}, "status": {"replicas": nodes}});
    grown(shop_with(&size), nodes, replicas)
}

fn seconds(report: &PlanReport) -> u64 {
    assert_eq!(report.verdict, Verdict::Ready, "{:#?}", report.findings);
    report.estimated_seconds.unwrap()
}

fn surging_all() -> Intent {
    with_policy(json!({"surgeAll": true}))
}

#[test]
fn surging_all_misses_no_pod_and_keeps_to_max_surge_and_to_quotas() {
    for (max_surge, quota, widest) in
        [(None, None, 25), (Some(Amount::Count(7)), None, 7), (None, Some(11), 10)]
    {
        let mut seen = shop_of(6, 100);
        Arc::make_mut(seen.workloads.get_mut(&deployment("checkout")).unwrap()).max_surge =
            max_surge;
        seen.extend(quota.map(|pods| {
            let room = Resources([("pods".into(), pods)].into());
            Object::Quota(Arc::new(Quota { key: Key::new("shop", "pods"), room, ..<_>::default() }))
        }));
        let mut harness = Harness::new(&seen, &surging_all(), Goal::Migrate);
        let most = std::rc::Rc::new(std::cell::Cell::new(0));
        let noted = most.clone();
        harness.interfere(move |cluster, _| {
            let members = cluster.snapshot().workload_members(&deployment("checkout"));
            assert!(members.available >= 100, "{} are ready", members.available);
            noted.set(noted.get().max(members.surged));
            false
        });
        // A driver that starts anew finds the waves in the cluster.
        harness.writes_left = Some(90);
        harness.run().unwrap_err();
        harness.writes_left = None;
        harness.reaches(Phase::Migrated);
        harness.assert_all_ready_on("workers-rhel-10");
        assert_eq!((most.get(), pods_of(harness.snapshot(), "checkout").count()), (widest, 100));
    }
}

#[test]
fn the_plan_says_when_surging_all_would_halve_the_move() {
    let (small, deep) = (shop_of(6, 6), shop_of(6, 200));
    let advises = |report: &PlanReport| report.findings.iter().any(|it| it.id == "surge-all");
    let [plain, surged] = [to_rhel_10(), surging_all()].map(|it| report(&deep, "workers", &it));
    assert!(2 * seconds(&surged) <= seconds(&plain));
    assert!(advises(&plain) && !advises(&surged));
    assert!(!advises(&report(&small, "workers", &to_rhel_10())));
}

#[test]
fn surging_all_shortens_the_drains_of_a_pools_controller() {
    let seen = grown(shop_on_config_pool("worker", true), 6, 200);
    let [plain, surged] = [to_rhel_10(), surging_all()].map(|it| report(&seen, "worker", &it));
    let [plain, surged] = [&plain, &surged].map(seconds);
    assert!(3 * surged <= 2 * plain, "{surged} s and {plain} s");
}

/// The harness takes no shortcut: it reads every node at every tick, and runs every stage.
#[test]
fn the_rehearsal_of_a_large_pool_agrees_with_the_move() {
    let rolling = Intent { strategy: Some(Strategy::Rolling), ..accepting("one-way") };
    let one_by_one = with_policy(json!({"stages": [{"nodes": 1, "soak": "5m"}]}));
    let config_pool = |nodes| grown(shop_on_config_pool("worker", true), nodes, 12);
    for (seen, pool, intent, tolerance) in [
        (shop_of(40, 40), "workers", rolling, 0.001),
        (config_pool(40), "worker", to_rhel_10(), 0.001),
        (shop_of(102, 12), "workers", one_by_one.clone(), 0.05),
        (config_pool(102), "worker", one_by_one, 0.05),
    ] {
        let planned = report(&seen, pool, &intent);
        let mut harness = moving(&seen, pool, &intent);
        harness.unchecked.push("mailer");
        harness.reaches(Phase::Migrated);
        let real = harness.cluster.now().duration_since(START).as_secs_f64();
        let error = seconds(&planned) as f64 / real - 1.0;
        assert!(error.abs() <= tolerance, "{pool}: {} s for {real} s", seconds(&planned));
    }
}
