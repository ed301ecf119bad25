//! What the drain does when the cluster changes under it.

use std::sync::Arc;

use jiff::Timestamp;
use osstream_core::checks::parse_waiver;
use osstream_core::migration::{Action, Goal, Outcome, Phase, Record};
use osstream_core::model::{Amount, Budget, BudgetLimit, Key, Node, NodePool, Object, Pod, labels};
use osstream_core::plan::assess_drain;
use osstream_engine::World;
use osstream_sim::{Cluster, Store};
use serde_json::json;

use crate::harness::{
    Harness, START, accepting, bare_pod, deployment, pods_of, pool_key, shop, shop_with, to_rhel_10,
};

fn first_old_node(cluster: &Cluster) -> Node {
    (**cluster.snapshot().nodes_of("workers").next().unwrap()).clone()
}

fn set_db_minimum(cluster: &mut Cluster, pods: u32) {
    let budget = (**cluster.snapshot().budget(&Key::new("shop", "db")).unwrap()).clone();
    let mut budget =
        Budget { limit: Some(BudgetLimit::MinAvailable(Amount::Count(pods))), ..budget };
    budget.status = Some(cluster.snapshot().computed_status(&budget));
    cluster.put(Object::Budget(Arc::new(budget)));
}

#[test]
fn nothing_is_evicted_until_every_old_node_is_cordoned() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    let mut conflicts = 0..3;
    harness.override_outcomes(move |action| {
        (matches!(action, Action::Cordon { .. }) && conflicts.next().is_some())
            .then_some((Outcome::Conflict, false))
    });
    harness.reaches(Phase::Migrated);
    let before_evicting =
        harness.applied.iter().take_while(|action| !matches!(action, Action::Evict { .. }));
    assert_eq!(before_evicting.filter(|action| matches!(action, Action::Cordon { .. })).count(), 6);
}

#[test]
fn workloads_move_side_by_side_so_the_slowest_sets_the_time() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    let one_by_one: u32 = pods_of(&shop(), "db").map(|pod| pod.start_seconds.unwrap() + 2).sum();
    let (boot, soak) = (600, 120);
    assert_eq!(
        harness.cluster.now().duration_since(START).as_secs(),
        boot + soak + i64::from(one_by_one)
    );
}

#[test]
fn a_node_that_joins_late_is_cordoned_and_emptied() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.during(Phase::Draining, |cluster| {
        let node = Node {
            name: "late".into(),
            unschedulable: false,
            cordoned_by: None,
            ..first_old_node(cluster)
        };
        let sibling = (**pods_of(cluster.snapshot(), "storefront").next().unwrap()).clone();
        let pod = Pod {
            key: Key::new("shop", "late"),
            uid: "late".into(),
            node: Some("late".into()),
            ..sibling
        };
        cluster.put(Object::Node(Arc::new(node)));
        cluster.put(Object::Pod(Arc::new(pod)));
    });
    harness.reaches(Phase::Migrated);
    assert_eq!(harness.cordoned().len(), 7);
    harness.assert_all_ready_on("workers-rhel-10");
}

#[test]
fn a_blocker_that_appears_during_provisioning_stops_before_any_cordon() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.during(Phase::Provisioning, |cluster| set_db_minimum(cluster, 3));
    assert!(harness.stops().contains("budget-no-headroom"));
    assert!(harness.cordoned().is_empty());
}

#[test]
fn a_bare_pod_that_arrives_after_the_checks_is_evicted_only_once_accepted() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.during(Phase::Draining, |cluster| {
        cluster.put(bare_pod("notebook", &first_old_node(cluster).name))
    });
    let stop = harness.stops();
    assert!(stop.contains("--accept bare-pod:shop/notebook"), "{stop}");
    assert_eq!(harness.evictions(), 20);

    harness.stored = harness.stored.resume(&[parse_waiver("bare-pod:shop/notebook").unwrap()]);
    harness.reaches(Phase::Finished);
}

#[test]
fn a_budget_whose_status_is_out_of_date_is_told_from_one_without_headroom() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.during(Phase::Cordoning, |cluster| {
        let mut budget = (**cluster.snapshot().budget(&Key::new("shop", "db")).unwrap()).clone();
        let status = budget.status.as_mut().unwrap();
        (status.current_healthy, status.disruptions_allowed) = (2, 0);
        cluster.put(Object::Budget(Arc::new(budget)));
    });
    let stop = harness.stops();
    assert!(
        stop.contains("shop/db holds pod shop/db-2 because its status counts 2 of 3"),
        "{stop}"
    );

    set_db_minimum(&mut harness.cluster, 2);
    harness.stored = harness.stored.resume(&[]);
    harness.reaches(Phase::Finished);
}

#[test]
fn a_budget_that_runs_out_holds_only_its_own_pods_and_is_named() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.during(Phase::Cordoning, |cluster| set_db_minimum(cluster, 3));
    let stop = harness.stops();
    assert!(
        stop.starts_with(
            "nothing has moved for 30m: PodDisruptionBudget shop/db holds pod shop/db-2"
        ),
        "{stop}"
    );
    assert_eq!(harness.evictions(), 17);

    set_db_minimum(&mut harness.cluster, 2);
    harness.stored = harness.stored.resume(&[]);
    harness.reaches(Phase::Finished);
}

#[test]
fn a_budget_that_blocks_the_way_back_stops_the_rollback_soon() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    set_db_minimum(&mut harness.cluster, 3);
    let began = harness.cluster.now();
    harness.roll_back();
    let stop = harness.stops();
    assert!(
        stop.starts_with("the way back is blocked") && stop.contains("pod shop/db-2"),
        "{stop}"
    );
    assert!(harness.cluster.now().duration_since(began).as_secs() < 180);
    assert_eq!(harness.pools().len(), 2);
}

#[test]
fn rollback_leaves_someone_elses_cordon() {
    let mut seen = shop();
    let mut node = (**seen.nodes.values().next().unwrap()).clone();
    // With a twin in its zone, so that its pods have somewhere to come back to.
    (node.name, node.unschedulable) = ("under-repair".into(), true);
    node.labels = node.labels.with(labels::HOSTNAME, "under-repair");
    seen.insert(Object::Node(Arc::new(node)));
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    assert_eq!(
        harness.cordoned().iter().map(|node| &*node.name).collect::<Vec<_>>(),
        ["under-repair"]
    );
}

#[test]
fn a_degraded_workload_without_a_budget_moves_one_ready_pod_at_a_time() {
    let mut seen = shop();
    let crashing: Vec<_> = pods_of(&seen, "mailer")
        .take(2)
        .map(|pod| Pod { ready: false, ..(**pod).clone() })
        .collect();
    seen.extend(crashing.into_iter().map(|pod| Object::Pod(Arc::new(pod))));
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Finish);
    harness.unchecked.push("mailer");
    harness.interfere(|cluster, _| {
        assert!(cluster.snapshot().workload_members(&deployment("mailer")).available >= 1);
        false
    });
    harness.reaches(Phase::Finished);
    assert_eq!(harness.snapshot().workload_members(&deployment("mailer")).available, 2);
}

#[test]
fn a_workload_that_does_not_recover_keeps_the_old_pool() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.unchecked.push("mailer");
    harness.during(Phase::Verifying, |cluster| {
        let pod = (**pods_of(cluster.snapshot(), "mailer").next().unwrap()).clone();
        cluster.put(Object::Pod(Arc::new(Pod {
            ready: false,
            trouble: Some("CrashLoopBackOff".into()),
            ..pod
        })));
    });
    let stop = harness.stops();
    assert!(
        stop.contains("is not ready (CrashLoopBackOff); the node runs rhel-10")
            && stop.contains("serving from the old nodes: Deployment shop/mailer"),
        "{stop}"
    );
    assert_eq!(harness.pools().len(), 2);
}

#[test]
fn nothing_is_evicted_while_no_new_node_works() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Migrate);
    harness.during(Phase::Cordoning, |cluster| {
        let nodes: Vec<_> = cluster.snapshot().nodes_of("workers-rhel-10").cloned().collect();
        nodes.iter().for_each(|node| {
            cluster.put(Object::Node(Arc::new(Node { ready: false, ..(**node).clone() })))
        });
    });
    assert!(harness.stops().contains("is not ready; the node runs rhel-10"));
    assert_eq!(harness.evictions(), 0);
}

#[test]
fn a_reverted_freeze_stops_the_move_and_names_the_owner() {
    let seen = shop_with(&json!({
        "metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "fleet:hypershift/NodePool:clusters/workers"}},
        "spec": {"replicas": null, "autoScaling": {"min": 3, "max": 9}},
    }));
    let in_git = (*seen.node_pools[&pool_key("workers")]).clone();
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Finish);
    harness.interfere(move |cluster, _| {
        let live = &cluster.snapshot().node_pools[&in_git.key];
        if live.size != in_git.size {
            let reverted = NodePool { generation: live.generation + 1, ..in_git.clone() };
            cluster.put(Object::NodePool(Arc::new(reverted)));
        }
        false
    });
    assert!(harness.stops().starts_with("Argo CD (fleet) undid our write"));
    assert_eq!(
        harness.applied.iter().filter(|action| matches!(action, Action::ChangePool { .. })).count(),
        1
    );
    assert!(harness.cordoned().is_empty());
}

#[test]
fn a_soft_taint_keeps_pods_off_a_pool_that_has_yet_to_move() {
    let mut seen = shop();
    let bystanders: Vec<_> = (seen.nodes.values().enumerate())
        .map(|(index, node)| {
            let name = format!("other-{index}");
            let labels =
                node.labels.with(labels::NODE_POOL, "other").with(labels::HOSTNAME, name.as_str());
            Object::Node(Arc::new(Node { name: name.into(), labels, ..(**node).clone() }))
        })
        .collect();
    seen.extend(bystanders);
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness.assert_all_ready_on("workers-rhel-10");
    assert!(harness.snapshot().nodes.values().all(|node| node.taints.is_empty()));
}

#[test]
fn waiving_the_verification_keeps_the_implicit_budget() {
    // The harness fails the test if the mailer drops below three pods.
    Harness::new(&shop(), &accepting("workload-not-ready"), Goal::Finish).reaches(Phase::Finished);
}

#[test]
fn a_server_that_keeps_failing_ends_in_a_stop() {
    let seen = shop_with(&json!({"spec": {"replicas": null, "autoScaling": {"min": 3, "max": 9}}}));
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Finish);
    harness.override_outcomes(|action| {
        let outcome = Outcome::Busy { cause: "the webhook is down".into(), retry_after: None };
        matches!(action, Action::ChangePool { .. }).then_some((outcome, false))
    });
    assert!(harness.stops().contains("the webhook is down"));
}

#[test]
fn a_drain_run_again_still_waits_for_its_replacements() {
    let mut seen = shop();
    let pod = (**pods_of(&seen, "mailer").next().unwrap()).clone();
    let node = (*seen.nodes[pod.node.as_ref().unwrap()]).clone();
    let plan = assess_drain(
        &seen,
        [node.name.clone()].into(),
        None,
        &[],
        Default::default(),
        Default::default(),
    )
    .unwrap()
    .plan
    .unwrap();
    let mark = Record::for_drain(plan.clone(), &seen, START).id;
    seen.insert(Object::Node(Arc::new(Node {
        unschedulable: true,
        cordoned_by: Some(mark),
        ..node
    })));
    for (created, expected) in [(START, Some(4)), (Timestamp::UNIX_EPOCH, None)] {
        seen.insert(Object::Pod(Arc::new(Pod {
            node: None,
            ready: false,
            created: Some(created),
            ..pod.clone()
        })));
        let again = Record::for_drain(plan.clone(), &seen, Timestamp::MAX);
        assert_eq!(again.progress.baseline.get(&deployment("mailer")), expected);
    }
}
