//! Health gates: what fails them, and what follows.

use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Outcome, Phase, StageStep};
use osstream_core::model::{Node, Object, Pod, Snapshot};
use osstream_core::plan::{Intent, Strategy};
use osstream_engine::World;
use osstream_sim::{Cluster, Store};
use serde_json::{Value, json};

use crate::harness::{Harness, accepting, shop, to_rhel_10, with_policy};
use crate::in_place::{moving, on_rhel_10, shop_on_config_pool};

fn with_gates(more: Value) -> Intent {
    let mut policy = json!({"stages": [{"nodes": 1, "soak": "10m"}, {"nodes": "100%"}]});
    json_patch::merge(&mut policy, &more);
    with_policy(policy)
}

/// Applies `edit` to each running pod of a workload that is on the new stream.
fn break_pods(harness: &mut Harness, workload: &'static str, edit: fn(&mut Pod)) {
    harness.unchecked.extend([workload, "mailer"]);
    harness.interfere(move |cluster, _| {
        let seen = cluster.snapshot();
        let pods = on_rhel_10(seen).into_iter().flat_map(|node| seen.pods_on(node));
        let pods: Vec<_> =
            pods.filter(|pod| &*pod.subject().name == workload && pod.ready).cloned().collect();
        for before in pods {
            let mut pod = Pod::clone(&before);
            edit(&mut pod);
            if pod != *before {
                cluster.put(Object::Pod(Arc::new(pod)));
            }
        }
        false
    });
}

fn crash(pod: &mut Pod) {
    (pod.ready, pod.trouble) = (false, Some("CrashLoopBackOff".into()));
}

#[test]
fn a_workload_that_fails_on_the_new_stream_is_rolled_back_from_the_canary() {
    let intent = with_gates(json!({"onFailure": "Rollback"}));
    for (seen, pool) in [(shop(), "workers"), (shop_on_config_pool("worker", true), "worker")] {
        let mut harness = moving(&seen, pool, &intent);
        break_pods(&mut harness, "storefront", |pod| pod.restarts = 4);
        harness.reaches(Phase::RolledBack);
        let why = harness.stored.progress.turned_back.clone().unwrap().reason;
        assert!(why.starts_with("a health gate failed in stage 1: pod storefront-"), "{why}");
        assert!(why.ends_with("has restarted 4 times; the node runs rhel-10"), "{why}");
        assert!(on_rhel_10(harness.snapshot()).is_empty());
    }
}

#[test]
fn a_failure_pauses_by_default_and_can_be_accepted() {
    let mut harness = Harness::new(&shop(), &with_gates(json!({})), Goal::Migrate);
    break_pods(&mut harness, "node-exporter", crash);
    let stop = harness.stops();
    assert!(
        stop.contains("DaemonSet openshift-monitoring/node-exporter")
            && stop.contains("CrashLoopBackOff"),
        "{stop}"
    );
    assert_eq!(harness.evictions(), 0);
    assert!(harness.cordoned().iter().all(|node| node.name.contains("rhel-10")));
    harness.stored =
        harness.stored.resume(&accepting("health-gate:openshift-monitoring/node-exporter").accept);
    harness.reaches(Phase::Migrated);
}

#[test]
fn a_one_way_move_pauses_where_another_would_roll_back() {
    let policy = with_gates(json!({"onFailure": "Rollback"})).policy;
    let rolling = Intent {
        strategy: Some(Strategy::Rolling),
        policy: policy.clone(),
        ..accepting("one-way")
    };
    let in_place = Intent { policy, ..to_rhel_10() };
    for (seen, pool, intent) in
        [(shop(), "workers", rolling), (shop_on_config_pool("worker", false), "worker", in_place)]
    {
        let mut harness = moving(&seen, pool, &intent);
        break_pods(&mut harness, "storefront", |pod| pod.restarts = 9);
        assert!(harness.stops().contains("one-way, so it was paused"));
        assert!(harness.stored.progress.paused && on_rhel_10(harness.snapshot()).len() < 6);
    }
}

fn while_soaking(harness: &mut Harness, change: fn(&mut Cluster, Arc<Node>)) {
    harness.interfere(move |cluster, record| {
        let is_soaking =
            record.progress.stage.as_ref().is_some_and(|s| s.step == StageStep::Soaking);
        let node = cluster.snapshot().nodes_of("workers-rhel-10").next().cloned();
        node.filter(|_| is_soaking).map(|node| change(cluster, node)).is_some()
    });
}

#[test]
fn node_conditions_and_missing_daemons_fail_the_gate() {
    let pressure: fn(&mut Cluster, Arc<Node>) = |cluster, node| {
        cluster.put(Object::Node(Arc::new(Node {
            pressure_conditions: vec!["DiskPressure".into()],
            ..(*node).clone()
        })));
    };
    let no_daemon: fn(&mut Cluster, Arc<Node>) = |cluster, node| {
        let daemon = cluster.snapshot().pods_on(&node.name).find(|pod| pod.is_daemon()).cloned();
        cluster.delete(&Object::Pod(daemon.unwrap()));
    };
    for (change, expected) in
        [(pressure, "reports DiskPressure"), (no_daemon, "has no pod on node")]
    {
        let mut harness = Harness::new(&shop(), &with_gates(json!({})), Goal::Migrate);
        while_soaking(&mut harness, change);
        assert!(harness.stops().contains(expected));
    }
}

#[test]
fn what_was_wrong_before_is_not_held_against_the_stream() {
    let mut seen = shop();
    let restless =
        seen.pods().map(|pod| Object::Pod(Arc::new(Pod { restarts: 7, ..Pod::clone(pod) })));
    seen.extend(restless.collect::<Vec<_>>());
    let mut harness = Harness::new(&seen, &with_gates(json!({})), Goal::Migrate);
    break_pods(&mut harness, "storefront", |pod| pod.restarts = 10);
    harness.reaches(Phase::Migrated);
}

/// The query reads `before` until a pod has been evicted, and `after` from then on.
fn queried(bounds: Value, before: &'static [f64], after: &'static [f64]) -> Harness {
    let mut query = json!({"name": "errors", "query": "errors", "server": {"url": "http://prometheus.invalid"}});
    json_patch::merge(&mut query, &bounds);
    let intent = with_gates(json!({"onFailure": "Rollback", "gates": {"queries": [query]}}));
    let (mut harness, mut has_begun) = (Harness::new(&shop(), &intent, Goal::Migrate), false);
    harness.override_outcomes(move |action| {
        has_begun |= matches!(action, Action::Evict { .. });
        let values = if has_begun { after } else { before };
        matches!(action, Action::Query { .. }).then(|| (Outcome::Measured(values.into()), false))
    });
    harness
}

#[test]
fn queries_are_held_to_their_bounds_and_their_baseline() {
    queried(json!({"maxIncrease": "50%"}), &[2.0], &[1.0, 3.0]).reaches(Phase::Migrated);
    for (bounds, expected) in [
        (json!({"maxIncrease": "50%"}), "rose from 2 to 3.5, by more than 50%"),
        (json!({"maxDecrease": 0.5}), "fell from 2 to 1, by more than 0.5"),
        (json!({"max": 3}), "is 3.5, above 3"),
        (json!({"min": 2}), "is 1, below 2"),
    ] {
        let mut harness = queried(bounds, &[2.0], &[1.0, 3.5]);
        harness.reaches(Phase::RolledBack);
        assert!(harness.stored.progress.turned_back.unwrap().reason.ends_with(expected));
    }
}

#[test]
fn a_gate_without_data_does_not_pass_and_does_not_roll_back() {
    for answer in [&[][..], &[f64::NAN]] {
        assert!(
            queried(json!({"max": 1}), &[0.0], answer).stops().contains("query errors has no data")
        );
    }
    let mut harness = queried(json!({"maxIncrease": 1}), &[], &[]);
    assert!(harness.stops().contains("query errors has no baseline"));
    assert_eq!(harness.evictions(), 0);
}

#[test]
fn a_canary_without_a_workload_does_not_pass() {
    let mut seen: Snapshot = shop();
    let pods: Vec<_> = seen.pods_on("workers-a1").filter(|pod| pod.is_movable()).cloned().collect();
    seen.extend(pods.iter().map(|pod| {
        Object::Pod(Arc::new(Pod { node: Some("workers-a2".into()), ..Pod::clone(pod) }))
    }));
    let intent = Intent { canary: Some("workers-a1".into()), ..with_gates(json!({})) };
    let mut harness = Harness::new(&seen, &intent, Goal::Migrate);
    assert!(harness.stops().starts_with("no workload runs on the canary"));
    harness.stored = harness.stored.resume(&accepting("idle-canary").accept);
    harness.reaches(Phase::Migrated);
}
