//! The same actions, on the embedded cluster and on a real control plane, must have the same
//! outcomes. A rehearsal is only as good as this agreement.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use osstream_cluster::{Access, Depth, Live, LiveWorld};
use osstream_core::migration::{Action, Outcome, PoolChange, Removal, RemovalMethod};
use osstream_core::model::{Key, Snapshot};
use osstream_engine::World;
use osstream_lab::manifest::{APPS, CLUSTER_NAME, CLUSTERS, budget, deployment, merged, node_pool};
use osstream_lab::{Lab, Options, UNREADY, eventually, kind};
use osstream_sim::{Cluster, Timing};
use serde_json::{Value, json};

/// The workloads, each with its replicas, its budget's spec, and whether its pods get ready.
async fn deploy(lab: &Lab) -> Result<()> {
    let always = json!({"maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    let mut objects = vec![deployment("free", 1)];
    for (name, replicas, spec, is_healthy) in [
        ("roomy", 3, json!({"maxUnavailable": 1}), true),
        ("tight", 2, json!({"maxUnavailable": 0}), true),
        ("rounded", 3, json!({"maxUnavailable": null, "minAvailable": "67%"}), true),
        ("twice", 2, json!({"maxUnavailable": 1}), true),
        ("sick", 2, json!({"maxUnavailable": 1}), false),
        ("excused", 2, always, false),
    ] {
        let labels = if is_healthy { json!({}) } else { json!({UNREADY: "always"}) };
        let template = json!({"spec": {"template": {"metadata": {"annotations": labels}}}});
        objects.push(merged(deployment(name, replicas), template));
        objects.push(merged(budget(name, 0), json!({"spec": spec})));
    }
    for object in &objects {
        lab.hosted().apply(object).await?;
    }
    // A pod's event wakes only one of its budgets, so the second is created once the pods have
    // settled.
    let has_counted_both = |budget: &Value| budget["status"]["disruptionsAllowed"] == 1;
    lab.hosted().wait_for(kind::BUDGET, &format!("{APPS}/twice"), has_counted_both).await?;
    lab.hosted().apply(&merged(budget("twice", 1), json!({"metadata": {"name": "again"}}))).await?;
    Ok(())
}

/// Each action with the outcome that Kubernetes gives it.
fn script(seen: &Snapshot) -> Vec<(Action, &'static str)> {
    let pod = |app: &str, index: usize| {
        let mut pods: Vec<_> = seen.pods().filter(|pod| &*pod.subject().name == app).collect();
        pods.sort_by_key(|pod| &pod.key);
        pods[index].clone()
    };
    let evict = |app, index| {
        let pod = pod(app, index);
        Action::Evict { pod: pod.key.clone(), uid: pod.uid.clone(), budget: None }
    };
    let pool = seen.node_pools.values().next().unwrap();
    let change = |change| Action::ChangePool {
        api: pool.api,
        pool: pool.key.clone(),
        uid: pool.uid.clone(),
        change,
    };
    let stream =
        |name: &str| change(PoolChange::Spec(json!({"spec": {"osImageStream": {"name": name}}})));
    let node = seen.nodes.keys().next().unwrap();
    let removal = Removal {
        api: pool.api,
        pool: pool.key.clone(),
        uid: pool.uid.clone(),
        together: vec![pool.key.name.clone()],
        kept_nodes: Default::default(),
        excluded_from_scale_down: Default::default(),
        method: RemovalMethod::Delete,
        by_git: false,
        groups: None,
    };
    vec![
        (Action::Evict { pod: Key::new(APPS, "nobody"), uid: "1".into(), budget: None }, "Gone"),
        (
            Action::Evict { pod: pod("free", 0).key.clone(), uid: "another".into(), budget: None },
            "Conflict",
        ),
        (evict("free", 0), "Done"),
        (evict("roomy", 0), "Done"),
        (evict("roomy", 1), "OverBudget"),
        (evict("tight", 0), "OverBudget"),
        (evict("rounded", 0), "OverBudget"),
        (evict("twice", 0), "Busy"),
        (evict("sick", 0), "OverBudget"),
        (evict("excused", 0), "Done"),
        (Action::Cordon { node: node.clone(), mark: "ours".into() }, "Done"),
        (Action::Cordon { node: node.clone(), mark: "second".into() }, "Done"),
        (Action::Uncordon { node: node.clone(), mark: "second".into() }, "Done"),
        (Action::Cordon { node: "nowhere".into(), mark: "ours".into() }, "Gone"),
        (Action::Remove(removal), "Obstructed"),
        (change(PoolChange::Pause(true)), "Stored"),
        (stream("rhel-10"), "Stored"),
        (stream("rhel-9"), "Rejected"),
    ]
}

async fn play<W: World<Error: Debug>>(world: &mut W, name: &str) {
    for (action, expected) in script(world.snapshot()) {
        let outcome = loop {
            world.start(vec![action.clone()]);
            let outcome = loop {
                if let Some((_, outcome)) = world.observe(None).await.unwrap().outcomes.pop() {
                    break outcome;
                }
            };
            // A controller may write to the node between our read and our write.
            if !(outcome == Outcome::Conflict && matches!(action, Action::Cordon { .. })) {
                break outcome;
            }
        };
        assert!(format!("{outcome:?}").starts_with(expected), "{name}: {action} gave {outcome:?}");
    }
    let is_cordoned = |seen: &Snapshot| seen.nodes.values().next().unwrap().unschedulable;
    while !is_cordoned(world.snapshot()) {
        world.observe(None).await.unwrap();
    }
    let mark = world.snapshot().nodes.values().next().unwrap().cordoned_by.clone();
    assert_eq!(mark.as_deref(), Some("ours"), "{name}");
}

#[tokio::test(flavor = "multi_thread")]
async fn both_worlds_answer_alike() -> Result<()> {
    let lab = Lab::start(Options::default()).await?;
    lab.add_pool(&node_pool("old", 2)).await?;
    deploy(&lab).await?;
    let access =
        Access { kubeconfig: Some(lab.management_plane().kubeconfig()), ..Access::default() };
    let live = Live::connect(&access).await?;
    let view = eventually("budgets that agree with our arithmetic", async || {
        let view = live.open(Some(&Key::new(CLUSTERS, CLUSTER_NAME)), Depth::Services).await?;
        let seen = &view.snapshot;
        let running =
            seen.pods().filter(|pod| pod.phase == osstream_core::model::PodPhase::Running);
        ensure!(running.count() == 15 && seen.pods().filter(|pod| pod.ready).count() == 11);
        for budget in seen.budgets() {
            ensure!(budget.status == Some(seen.computed_status(budget)), "{budget:?}");
        }
        Ok(view)
    })
    .await?;
    // No replacement may become ready and free a budget half-way through the script.
    lab.kubelets.hold();

    let mut embedded =
        Cluster::new(view.snapshot.clone(), Vec::new(), Timing::default(), Timestamp::now());
    play(&mut embedded, "embedded").await;
    let mut real = LiveWorld::follow(view, None);
    tokio::time::timeout(osstream_lab::PATIENCE, play(&mut real, "real")).await?;
    Ok(())
}
