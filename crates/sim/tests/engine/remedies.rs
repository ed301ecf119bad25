//! `--surge`, `--carry-labels`, `--retire-early` and `--grow-by-stage`.

use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Phase};
use osstream_core::model::{
    Amount, Autoscaler, Autoscaling, Budget, BudgetLimit, GitOpsOwner, Key, Object, Pod, PodShape,
    Snapshot,
};
use osstream_core::plan::Verdict;
use osstream_engine::World;
use serde_json::json;

use crate::in_place::{metal, moving};
use crate::stage::{Stage, deployment, finding, pods_of, report, shop, to_rhel_10, with_policy};

/// `checkout`'s budget needs all three pods, and `mailer` has one pod.
fn tight(mut seen: Snapshot) -> Snapshot {
    let budget = seen.budget(&Key::new("shop", "checkout")).unwrap();
    let limit = Some(BudgetLimit::MinAvailable(Amount::Count(3)));
    seen.insert(Object::Budget(Arc::new(Budget { limit, status: None, ..(**budget).clone() })));
    for pod in pods_of(&seen, "mailer").skip(1).cloned().collect::<Vec<_>>() {
        seen.remove(&Object::Pod(pod));
    }
    Arc::make_mut(seen.workloads.get_mut(&deployment("mailer")).unwrap()).replicas = 1;
    seen
}

fn replicas(seen: &Snapshot) -> [(u32, usize); 2] {
    let live = |name| pods_of(seen, name).filter(|pod| !pod.terminating).count();
    ["checkout", "mailer"].map(|name| (seen.workloads[&deployment(name)].replicas, live(name)))
}

#[test]
fn a_surge_keeps_lone_and_fully_budgeted_deployments_whole_both_ways() {
    let (seen, intent) = (tight(shop()), with_policy(json!({"surge": true})));
    assert!(finding(&report(&seen, "workers", &to_rhel_10()), "budget-no-headroom").blocks());
    let planned = report(&seen, "workers", &intent);
    assert_eq!(planned.verdict, Verdict::Ready, "{planned:#?}");
    assert!(finding(&planned, "surge").message.contains("Deployment shop/checkout from 3 to 4"));
    assert!(planned.findings.iter().all(|finding| finding.id != "single-replica"));

    let mut stage = Stage::new(&seen, &intent, Goal::Migrate);
    stage.unchecked.push("mailer");
    stage.meddle(|cluster, _| {
        let ready = |name| cluster.snapshot().workload_members(&deployment(name)).available;
        assert!(ready("checkout") >= 3 && ready("mailer") >= 1);
        false
    });
    stage.reaches(Phase::Migrated);
    assert_eq!(replicas(stage.snapshot()), [(3, 3), (1, 1)]);
    stage.roll_back();
    stage.reaches(Phase::RolledBack);
    assert_eq!(replicas(stage.snapshot()), [(3, 3), (1, 1)]);
}

#[test]
fn a_surge_frees_the_drain_of_a_pools_own_controller() {
    let mut stage =
        moving(&tight(metal("worker", true)), "worker", &with_policy(json!({"surge": true})));
    stage.unchecked.push("mailer");
    stage.reaches(Phase::Migrated);
    assert_eq!(replicas(stage.snapshot()), [(3, 3), (1, 1)]);
}

#[test]
fn a_surge_works_through_an_autoscaler_and_leaves_git_alone() {
    let mut seen = tight(shop());
    let (key, range) = (Key::new("shop", "checkout"), Autoscaling { min: 2, max: 3 });
    let autoscaler =
        Autoscaler { key: key.clone(), target: deployment("checkout"), range, manager: None };
    seen.insert(Object::Autoscaler(Arc::new(autoscaler)));
    Arc::make_mut(seen.workloads.get_mut(&deployment("mailer")).unwrap()).gitops =
        Some(GitOpsOwner { tool: "Flux".into(), application: "shop".into() });
    let intent = with_policy(json!({"surge": true}));
    let planned = report(&seen, "workers", &intent);
    assert!(finding(&planned, "cannot-surge").message.contains("Flux (shop) would undo"));
    assert!(finding(&planned, "single-replica").message.ends_with("Deployment shop/mailer"));

    let mut stage = Stage::new(&seen, &intent, Goal::Migrate);
    stage.unchecked.push("mailer");
    stage.reaches(Phase::Migrated);
    let scaled = stage.applied.iter().filter(|action| matches!(action, Action::Scale { .. }));
    assert_eq!(
        scaled.map(ToString::to_string).collect::<Vec<_>>(),
        ["2 to 4", "4 to 2"].map(|how| format!(
            "set the minimum of HorizontalPodAutoscaler shop/checkout from {how}"
        ))
    );
    assert_eq!(stage.snapshot().autoscalers[&key].range, range);
}

#[test]
fn hand_applied_labels_go_to_one_new_node_each_in_the_same_zone() {
    let mut seen = shop();
    for (name, node) in &mut seen.nodes {
        let node = Arc::make_mut(node);
        node.labels = node.labels.with("owner", "shop");
        if name.ends_with("b1") {
            node.labels = node.labels.with("mail", "relay");
        }
    }
    let shape = |pod: &Pod| PodShape {
        node_selector: [("mail", "relay")].into_iter().collect(),
        ..(*pod.shape).clone()
    };
    let tied =
        pods_of(&seen, "mailer").map(|pod| Pod { shape: Arc::new(shape(pod)), ..Pod::clone(pod) });
    seen.extend(tied.map(|pod| Object::Pod(Arc::new(pod))).collect::<Vec<_>>());
    seen.workloads.retain(|object, _| !object.name.starts_with("mailer"));
    assert!(finding(&report(&seen, "workers", &to_rhel_10()), "no-matching-node").blocks());

    let intent = with_policy(json!({"carryLabels": true}));
    assert!(
        finding(&report(&seen, "workers", &intent), "labels-carried")
            .message
            .contains("mail, owner")
    );
    let mut stage = Stage::new(&seen, &intent, Goal::Finish);
    stage.reaches(Phase::Finished);
    let nodes = || stage.snapshot().nodes.values();
    assert!(nodes().all(|node| node.labels.get("owner").is_some()));
    let relays: Vec<_> = nodes()
        .filter(|node| node.labels.get("mail").is_some())
        .map(|n| &**n.zone().unwrap())
        .collect();
    assert_eq!(relays, ["north-b"]);
}

#[test]
fn growing_by_stage_and_retiring_early_need_only_a_stage_of_extra_nodes() {
    let policy = json!({"stages": [{"nodes": 3}], "growByStage": true, "retireEarly": true});
    let planned = report(&shop(), "workers", &with_policy(policy));
    assert_eq!((planned.verdict, planned.extra_nodes), (Verdict::Ready, Some(3)), "{planned:#?}");
}

#[test]
fn a_rollback_brings_retired_nodes_back() {
    for policy in
        [json!({"retireEarly": true}), json!({"retireEarly": true, "stages": [{"nodes": 2}]})]
    {
        let mut stage = Stage::new(&shop(), &with_policy(policy), Goal::Migrate);
        stage.reaches(Phase::Migrated);
        assert_eq!(stage.snapshot().nodes_of("workers").count(), 0);
        stage.roll_back();
        stage.reaches(Phase::RolledBack);
        assert_eq!(stage.snapshot().nodes.len(), 6);
        stage.assert_all_ready_on("workers");
    }
}

#[test]
fn a_pool_whose_nodes_were_all_retired_can_be_finished() {
    let mut stage = Stage::new(&shop(), &with_policy(json!({"retireEarly": true})), Goal::Finish);
    stage.reaches(Phase::Finished);
    assert_eq!(stage.pools(), ["workers-rhel-10"]);
}
