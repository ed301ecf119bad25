//! A Deployment's new pod starts before its old one stops.

use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Phase, Record};
use osstream_core::model::{Amount, Budget, BudgetLimit, Key, Object, Quota, Right, Snapshot};
use osstream_core::plan::Verdict;
use osstream_engine::World;
use serde_json::json;

use crate::harness::{
    Harness, START, deployment, finding, pods_of, report, shop, to_rhel_10, with_policy,
};
use crate::in_place::{moving, shop_on_config_pool};

/// `checkout`'s budget needs all three pods, and `mailer` has one pod.
pub fn tight(mut seen: Snapshot) -> Snapshot {
    let budget = seen.budget(&Key::new("shop", "checkout")).unwrap();
    let limit = Some(BudgetLimit::MinAvailable(Amount::Count(3)));
    seen.insert(Object::Budget(Arc::new(Budget { limit, status: None, ..(**budget).clone() })));
    for pod in pods_of(&seen, "mailer").skip(1).cloned().collect::<Vec<_>>() {
        seen.remove(&Object::Pod(pod));
    }
    Arc::make_mut(seen.workloads.get_mut(&deployment("mailer")).unwrap()).replicas = 1;
    seen.coverage.remove(&osstream_core::model::Kind::Service);
    seen
}

fn keep_whole(harness: &mut Harness) {
    harness.unchecked.push("mailer");
    harness.interfere(|cluster, _| {
        let ready = |name| cluster.snapshot().workload_members(&deployment(name)).available;
        assert!(ready("checkout") >= 3 && ready("mailer") >= 1);
        false
    });
}

#[track_caller]
fn assert_nothing_extra(seen: &Snapshot) {
    let live = |name| pods_of(seen, name).filter(|pod| !pod.terminating).count();
    assert_eq!(["checkout", "mailer"].map(live), [3, 1]);
    assert_eq!(seen.surged_pods().count(), 0);
    assert!(seen.budgets().all(|budget| budget.made_for.is_none()));
}

#[test]
fn lone_and_fully_budgeted_deployments_stay_whole_both_ways() {
    let seen = tight(shop());
    let planned = report(&seen, "workers", &to_rhel_10());
    assert_eq!(planned.verdict, Verdict::Ready, "{planned:#?}");
    assert_eq!(finding(&planned, "surge").objects, ["checkout", "mailer"].map(deployment));
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Migrate);
    keep_whole(&mut harness);
    harness.reaches(Phase::Migrated);
    assert_nothing_extra(harness.snapshot());
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    assert_nothing_extra(harness.snapshot());
}

#[test]
fn they_stay_whole_where_the_pools_controller_drains() {
    let mut harness = moving(&tight(shop_on_config_pool("worker", true)), "worker", &to_rhel_10());
    keep_whole(&mut harness);
    harness.reaches(Phase::Migrated);
    assert_nothing_extra(harness.snapshot());
}

#[test]
fn a_crash_at_any_step_leaves_no_extra_pod_even_if_the_record_is_lost() {
    let seen = tight(shop());
    for writes_left in (10..70).step_by(3) {
        let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Migrate);
        keep_whole(&mut harness);
        harness.stored.id = harness.stored.plan.new_id(&seen, START);
        let fresh = harness.stored.clone();
        harness.writes_left = Some(writes_left);
        _ = harness.run();
        (harness.writes_left, harness.stored) = (None, fresh);
        harness.reaches(Phase::Migrated);
        assert_nothing_extra(harness.snapshot());
    }
}

#[test]
fn what_forbids_a_surge_is_named_and_blocks() {
    let quota = |seen: &mut Snapshot, pods| {
        let room = [("pods", pods)].into_iter().collect();
        seen.insert(Object::Quota(Arc::new(Quota {
            key: Key::new("shop", "team"),
            room,
            ..Quota::default()
        })));
    };
    type Cause<'a> = &'a dyn Fn(&mut Snapshot);
    let causes: [(Cause, &str); 4] = [
        (&|seen| quota(seen, 0), "ResourceQuota shop/team has no room in pods"),
        // `checkout` takes the one that is left.
        (&|seen| quota(seen, 1), "ResourceQuota shop/team has no room in pods"),
        (&|seen| _ = seen.denied.insert(Right::PatchPods), "the right to patch pods"),
        (
            &|seen| {
                Arc::make_mut(seen.workloads.get_mut(&deployment("mailer")).unwrap()).max_surge =
                    Some(Amount::Count(0))
            },
            "its strategy allows no extra pod",
        ),
    ];
    for (forbid, why) in causes {
        let mut seen = tight(shop());
        forbid(&mut seen);
        let planned = report(&seen, "workers", &to_rhel_10());
        let found = finding(&planned, "single-replica");
        assert!(found.blocks() && found.message.contains(why), "{found:#?}");
    }
    let planned = report(&tight(shop()), "workers", &with_policy(json!({"surge": false})));
    assert!(
        ["budget-no-headroom", "single-replica"].iter().all(|id| finding(&planned, id).blocks())
    );
}

#[test]
fn what_a_record_of_format_2_scaled_up_is_scaled_back() {
    let mut harness = Harness::new(&tight(shop()), &to_rhel_10(), Goal::Migrate);
    keep_whole(&mut harness);
    let mut stored = json!(harness.stored);
    stored["formatVersion"] = json!(2);
    stored["plan"]["watched"] = json!(false);
    stored["plan"]["policy"] = json!({"surge": true});
    let (mailer, size) = (deployment("mailer"), |n| json!({"min": n, "max": n}));
    stored["progress"]["phase"] = json!("draining");
    let scaled = json!([{"workload": mailer, "replicas": 1, "scaled": mailer, "from": size(1), "to": size(2)}]);
    stored["progress"]["surges"] = scaled;
    let mut provisioning = serde_json::from_value::<Record>(stored.clone()).unwrap();
    (provisioning.progress.phase, provisioning.progress.goal) =
        (Phase::Provisioning, Goal::Provision);
    harness.stored = provisioning;
    harness.reaches(Phase::Provisioned);
    harness.cluster.set_replicas(&mailer, 2);
    harness.stored = serde_json::from_value(stored).unwrap();
    harness.reaches(Phase::Migrated);
    assert!(harness.applied.iter().any(|action| matches!(action, Action::Scale { .. })));
    assert_eq!(harness.snapshot().workloads[&mailer].replicas, 1);
    assert_nothing_extra(harness.snapshot());
}
