//! Stages, approvals, windows, hooks and the drain deadline.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Outcome, Phase, Refusal};
use osstream_core::model::{Amount, Budget, BudgetLimit, Key, Object, Pod, Snapshot, labels};
use osstream_core::plan::{Intent, Strategy};
use osstream_core::policy::Policy;
use osstream_engine::World;
use serde_json::json;

use crate::harness::{Harness, accepting, plan, pods_of, report, shop, with_policy};
use crate::in_place::{moving, on_rhel_10, shop_on_config_pool};

fn emptied(seen: &Snapshot) -> Vec<&str> {
    let is_empty = |node: &&str| !seen.pods_on(node).any(|pod| pod.is_movable());
    seen.nodes_of("workers").map(|node| &*node.name).filter(is_empty).collect()
}

#[track_caller]
pub fn assert_quiesced(harness: &Harness) {
    assert!(harness.cordoned().is_empty());
    assert!(harness.snapshot().nodes_of("workers").all(|node| node.has_taint(labels::SOFT_TAINT)));
}

#[test]
fn zones_move_in_turn_and_the_old_nodes_are_uncordoned_between_them() {
    let intent = with_policy(
        json!({"stages": [{"zone": "north-b", "approval": true}, {"zone": "*", "approval": true}]}),
    );
    let mut harness = Harness::new(&shop(), &intent, Goal::Finish);
    assert_eq!(harness.stored.approve(), Err(Refusal::NothingToApprove));
    for moved in [
        &["workers-b1", "workers-b2"][..],
        &["workers-a1", "workers-a2", "workers-b1", "workers-b2"],
    ] {
        harness.waits_for_a_person();
        assert_eq!(emptied(harness.snapshot()), moved);
        assert_quiesced(&harness);
        harness.stored = harness.stored.approve().unwrap();
    }
    harness.reaches(Phase::Finished);
    harness.assert_all_ready_on("workers-rhel-10");
    assert_eq!(harness.evictions(), 20, "each pod moves once");
}

#[test]
fn a_staged_move_cut_short_at_any_write_can_be_finished_or_rolled_back() {
    let seen = shop();
    let assessment = plan(
        &seen,
        &with_policy(json!({"stages": [{"nodes": 1}, {"nodes": "100%"}], "soak": "10s"})),
    )
    .unwrap();
    for (goes_back, end, pool) in
        [(false, Phase::Finished, "workers-rhel-10"), (true, Phase::RolledBack, "workers")]
    {
        let crashes = (0..).step_by(2).map_while(|writes_left| {
            let goal = if goes_back { Goal::Migrate } else { Goal::Finish };
            let mut harness = Harness::planned(&seen, assessment.clone(), goal);
            harness.writes_left = Some(writes_left);
            harness.run().err()?;
            harness.writes_left = None;
            if goes_back {
                harness.roll_back();
            }
            harness.reaches(end);
            harness.assert_all_ready_on(pool);
            assert!(
                harness.snapshot().nodes.values().all(|n| !n.unschedulable && n.taints.is_empty())
            );
            Some(())
        });
        assert!(crashes.count() > 25);
    }
}

#[test]
fn the_plan_counts_the_windows_and_nothing_starts_outside_them() {
    let policy = json!({"windows": ["Sat 02:00-02:12 Europe/Berlin"], "stages": [{"nodes": 2, "soak": "15m"}]});
    let intent = with_policy(policy);
    let windows = intent.policy.windows.clone();
    for (seen, pool) in [(shop(), "workers"), (shop_on_config_pool("worker", true), "worker")] {
        let mut harness = moving(&seen, pool, &intent);
        harness.unchecked.push("mailer");
        let (used, mut busy) = (Rc::new(RefCell::new(BTreeSet::new())), BTreeSet::new());
        let (log, windows) = (used.clone(), windows.clone());
        harness.interfere(move |cluster, _| {
            let seen = cluster.snapshot();
            let nodes =
                seen.nodes.values().filter(|n| n.unschedulable && n.ready).map(|n| n.name.clone());
            let now: BTreeSet<_> = nodes.collect();
            if !now.is_subset(&busy) {
                let opening = windows.at_or_after(cluster.now()).unwrap();
                assert!(opening.contains(&cluster.now()), "{now:?} began at {}", cluster.now());
                log.borrow_mut().insert(opening.start);
            }
            busy = now;
            false
        });
        harness.reaches(Phase::Migrated);
        let needed = report(&seen, pool, &intent).windows.unwrap();
        assert!(needed >= 3 && needed >= used.borrow().len(), "{pool}: {needed} for {used:?}");
    }
    assert_eq!(report(&shop(), "workers", &intent).windows, Some(3));
}

#[test]
fn a_rolling_pool_is_paused_between_stages() {
    let policy =
        with_policy(json!({"stages": [{"nodes": 2, "approval": true}, {"nodes": "100%"}]})).policy;
    let intent = Intent { strategy: Some(Strategy::Rolling), policy, ..accepting("one-way") };
    let mut harness = Harness::new(&shop(), &intent, Goal::Migrate);
    harness.unchecked.push("mailer");
    harness.waits_for_a_person();
    assert!((2..=3).contains(&on_rhel_10(harness.snapshot()).len()));
    assert!(harness.snapshot().node_pools.values().all(|pool| pool.paused_until.is_some()));
    harness.stored = harness.stored.approve().unwrap();
    harness.reaches(Phase::Migrated);
    assert_eq!(on_rhel_10(harness.snapshot()).len(), 6);
    assert!(harness.snapshot().node_pools.values().all(|pool| pool.paused_until.is_none()));
}

fn with_hooks() -> Intent {
    let hook = |name: &str, when: &str| json!({"name": name, "when": when, "http": {"url": "http://hooks.invalid"}});
    let hooks = [
        hook("d", "AfterStage"),
        hook("c", "AfterNode"),
        hook("b", "BeforeNode"),
        hook("a", "BeforeStage"),
    ];
    with_policy(json!({"stages": [{"node": "workers-a1"}, {"nodes": "100%"}], "hooks": hooks}))
}

#[test]
fn hooks_surround_the_evictions_of_each_stage() {
    let mut harness = Harness::new(&shop(), &with_hooks(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    let mut told: Vec<_> = (harness.applied.iter())
        .filter_map(|action| match action {
            Action::Call(call) => Some(&*call.hook.name),
            Action::Evict { .. } => Some("-"),
            _ => None,
        })
        .collect();
    told.dedup_by(|a, b| a == b && *a == "-");
    assert_eq!(told.concat(), "ab-cdabbbbb-cccccd");
}

#[test]
fn a_hook_before_each_node_is_blocked_where_the_controller_chooses_the_nodes() {
    let mut intent = with_hooks();
    intent.policy.stages.clear();
    let planned = report(&shop_on_config_pool("master", true), "master", &intent);
    assert!(crate::harness::finding(&planned, "stages-by-count").blocks());
}

#[test]
fn a_failed_hook_pauses_and_runs_anew_on_resume() {
    let mut harness = Harness::new(&shop(), &with_hooks(), Goal::Migrate);
    harness.override_outcomes(|action| {
        matches!(action, Action::Call(call) if &*call.hook.name == "b" && call.tries == 0 && call.stage == 1)
            .then(|| (Outcome::Rejected("exit 3".into()), false))
    });
    assert_eq!(harness.stops(), "could not run hook b before node workers-a1: exit 3");
    assert_eq!(harness.evictions(), 0);
    harness.stored = harness.stored.resume(&[]);
    harness.reaches(Phase::Migrated);
}

#[test]
fn the_drain_deadline_pauses_and_names_the_pod() {
    let seen = shop();
    let slow =
        pods_of(&seen, "search").map(|pod| Pod { start_seconds: Some(1200), ..Pod::clone(pod) });
    let mut slowed = seen.clone();
    slowed.extend(slow.map(|pod| Object::Pod(Arc::new(pod))));
    let mut harness =
        Harness::new(&slowed, &with_policy(json!({"drainDeadline": "10m"})), Goal::Migrate);
    let stop = harness.stops();
    assert!(
        stop.starts_with("pod shop/search-") && stop.contains("drain deadline of 10m"),
        "{stop}"
    );
    assert!(harness.stored.progress.paused);
    assert_quiesced(&harness);
}

#[test]
fn a_bad_policy_names_the_field_and_the_fix() {
    let query = |more: serde_json::Value| {
        let mut query =
            json!({"name": "q", "query": "up", "server": {"url": "http://prometheus.invalid"}});
        json_patch::merge(&mut query, &more);
        json!({"gates": {"queries": [query]}})
    };
    for (document, expected) in [
        (json!({"stage": []}), "unknown field `stage`"),
        (json!({"stages": [{"nodes": 0}]}), "stages[0]: nodes must be a number from 1"),
        (json!({"stages": [{"nodes": 1, "zone": "a"}]}), "exactly one of nodes, zone and node"),
        (json!({"stages": [{"nodes": 1, "soak": "soon"}]}), "stages[0].soak: write a duration"),
        (json!({"windows": ["Sat"]}), "windows[0]: write [DAYS]"),
        (json!({"hooks": [{"name": "A", "when": "AfterNode"}]}), "hooks[0]: name must be"),
        (json!({"notify": [{"url": "https://me:hunter2@chat.invalid"}]}), "url holds credentials"),
        (query(json!({})), "gates.queries[0]: give it a bound"),
        (query(json!({"min": 2, "max": 1})), "could never pass"),
    ] {
        let error = Policy::from_document(document).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_move_that_gains_nothing_in_short_windows_stops() {
    let mut seen = shop();
    let budget = seen.budget(&Key::new("shop", "search")).unwrap();
    let limit = Some(BudgetLimit::MinAvailable(Amount::Count(2)));
    seen.insert(Object::Budget(Arc::new(Budget { limit, ..(**budget).clone() })));
    let policy = with_policy(json!({"windows": ["02:00-02:10"], "surge": false})).policy;
    let mut harness =
        Harness::new(&seen, &Intent { policy, ..accepting("budget-no-headroom") }, Goal::Migrate);
    let stop = harness.stops();
    assert!(stop.contains("in 3 maintenance windows: PodDisruptionBudget shop/search"), "{stop}");
    assert_quiesced(&harness);
}
