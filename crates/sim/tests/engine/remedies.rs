//! `--carry-labels`, `--retire-early` and `--grow-by-harness`.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase};
use osstream_core::model::{Object, Pod, PodShape};
use osstream_core::plan::Verdict;
use osstream_engine::World;
use serde_json::json;

use crate::harness::{Harness, finding, pods_of, report, shop, to_rhel_10, with_policy};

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
    let mut harness = Harness::new(&seen, &intent, Goal::Finish);
    harness.reaches(Phase::Finished);
    let nodes = || harness.snapshot().nodes.values();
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
        let mut harness = Harness::new(&shop(), &with_policy(policy), Goal::Migrate);
        harness.reaches(Phase::Migrated);
        assert_eq!(harness.snapshot().nodes_of("workers").count(), 0);
        harness.roll_back();
        harness.reaches(Phase::RolledBack);
        assert_eq!(harness.snapshot().nodes.len(), 6);
        harness.assert_all_ready_on("workers");
    }
}

#[test]
fn a_pool_whose_nodes_were_all_retired_can_be_finished() {
    let mut harness =
        Harness::new(&shop(), &with_policy(json!({"retireEarly": true})), Goal::Finish);
    harness.reaches(Phase::Finished);
    assert_eq!(harness.pools(), ["workers-rhel-10"]);
}
