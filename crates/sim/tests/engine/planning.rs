//! What a plan writes, and what it refuses.

use std::sync::Arc;

use osstream_core::migration::{Goal, Phase, Refusal, Rolling, Work};
use osstream_core::model::{Object, Snapshot};
use osstream_core::plan::{Intent, Strategy, Verdict, commits};
use osstream_engine::World;
use serde_json::{Value, json};

use crate::harness::{Harness, START, accepting, plan, shop, shop_with, to_rhel_10};

fn blockers(seen: &Snapshot, intent: &Intent) -> Vec<&'static str> {
    plan(seen, intent).unwrap().findings.iter().filter(|f| f.blocks()).map(|f| f.id).collect()
}

fn clone_of(seen: &Snapshot, intent: &Intent) -> Value {
    plan(seen, intent).unwrap().plan.unwrap().handovers()[0].manifest.clone().unwrap()
}

fn rolling(intent: Intent) -> Intent {
    Intent { strategy: Some(Strategy::Rolling), ..intent }
}

#[test]
fn a_clone_keeps_what_configures_machines_and_drops_identity() {
    let seen = shop_with(&json!({
        "metadata": {
            "uid": "1", "resourceVersion": "7", "finalizers": ["hypershift.openshift.io/finalizer"],
            "ownerReferences": [{"kind": "HostedCluster", "name": "shop"}],
            "labels": {"team": "web", "kustomize.toolkit.fluxcd.io/name": "fleet"},
            "annotations": {
                "hypershift.openshift.io/ec2-instance-metadata-http-tokens": "required",
                "hypershift.openshift.io/nodePoolCurrentConfig": "1a2b3c4d",
                "kubectl.kubernetes.io/last-applied-configuration": "{}",
            },
        },
        "spec": {
            "replicas": null, "autoScaling": {"min": 2, "max": 9}, "pausedUntil": "false",
            "tuningConfig": [{"name": "tuned"}], "nodeDrainTimeout": "10m", "futureField": 1,
        },
    }));
    let clone = clone_of(&seen, &to_rhel_10());
    let metadata = json!({
        "name": "workers-rhel-10", "namespace": "clusters", "labels": {"team": "web"},
        "annotations": {
            "hypershift.openshift.io/ec2-instance-metadata-http-tokens": "required",
            "osstream.dev/replaces": "workers",
        },
    });
    assert_eq!((&clone["metadata"], &clone["status"]), (&metadata, &Value::Null));
    let mut spec = seen.node_pools.values().next().unwrap().manifest["spec"].clone();
    let changes = json!({"replicas": 6, "autoScaling": null, "pausedUntil": null, "osImageStream": {"name": "rhel-10"}});
    json_patch::merge(&mut spec, &changes);
    assert_eq!(clone["spec"], spec);
}

#[test]
fn a_pinned_image_blocks_until_it_is_replaced_or_dropped() {
    let marketplace = json!({"publisher": "p", "offer": "o", "sku": "s", "version": "9", "imageGeneration": "Gen2"});
    for (platform, block, image, replaced, dropped) in [
        ("AWS", json!({"aws": {"ami": "ami-9"}}), "ami-10", json!({"ami": "ami-10"}), json!({})),
        ("GCP", json!({"gcp": {"image": "nine"}}), "ten", json!({"image": "ten"}), json!({})),
        (
            "Azure",
            json!({"azure": {"image": {"type": "AzureMarketplace", "azureMarketplace": marketplace}}}),
            "/subscriptions/ten",
            json!({"image": {"type": "ImageID", "imageID": "/subscriptions/ten"}}),
            json!({"image": {"type": "AzureMarketplace", "azureMarketplace": {"imageGeneration": "Gen2"}}}),
        ),
    ] {
        let mut patch = json!({"spec": {"platform": block}});
        json_patch::merge(&mut patch, &json!({"spec": {"platform": {"type": platform}}}));
        let seen = shop_with(&patch);
        let block = |intent: &Intent| {
            clone_of(&seen, intent)["spec"]["platform"][platform.to_lowercase()].clone()
        };
        let with_image = Intent { image: Some(image.into()), ..to_rhel_10() };
        assert!(blockers(&seen, &to_rhel_10()).contains(&"pinned-boot-image"), "{platform}");
        assert!(!blockers(&seen, &with_image).contains(&"pinned-boot-image"), "{platform}");
        assert_eq!(
            (block(&with_image), block(&accepting("pinned-boot-image"))),
            (replaced, dropped)
        );
    }
}

#[test]
fn a_pool_that_cannot_move_says_why() {
    let release = |version: &str| json!({"image": format!("example.com/release:{version}-x86_64")});
    let unpinned = json!({"spec": {"osImageStream": null}});
    let updating =
        json!({"status": {"conditions": [{"type": "UpdatingConfig", "status": "True"}]}});
    let on_delete = json!({"spec": {"management": {"replace": {"strategy": "OnDelete", "rollingUpdate": null}}}});
    for (patch, intent, expected) in [
        (json!({"spec": {"release": release("4.23.0")}}), to_rhel_10(), vec!["release-too-old"]),
        (json!({"spec": {"release": release("5.0.0-ec.2")}}), to_rhel_10(), vec![]),
        (json!({"spec": {"pausedUntil": "true"}}), to_rhel_10(), vec!["pool-paused"]),
        (
            json!({"spec": {"pausedUntil": "2099-01-01T00:00:00Z"}}),
            to_rhel_10(),
            vec!["pool-paused"],
        ),
        (json!({"spec": {"pausedUntil": "2020-01-01T00:00:00Z"}}), to_rhel_10(), vec![]),
        (updating, to_rhel_10(), vec!["pool-busy"]),
        (json!({}), rolling(to_rhel_10()), vec!["one-way"]),
        (on_delete, rolling(accepting("one-way")), vec!["rolling-refused"]),
        (unpinned.clone(), rolling(accepting("one-way")), vec!["rolling-no-effect"]),
        (unpinned, to_rhel_10(), vec![]),
    ] {
        assert_eq!(blockers(&shop_with(&patch), &intent), expected, "{patch}");
    }
    let mut gate_off = shop();
    gate_off.insert(Object::NodePoolStreams(Arc::new([])));
    assert_eq!(blockers(&gate_off, &to_rhel_10()), ["feature-gate-off"]);
}

#[test]
fn a_patch_cannot_change_what_the_move_is() {
    for (patch, named) in [
        (json!({"spec": {"osImageStream": {"name": "rhel-9"}}}), "spec.osImageStream"),
        (json!({"metadata": {"name": "other"}}), "metadata.name"),
        (json!({"spec": {"clusterName": "other"}}), "spec.clusterName"),
        (json!({"spec": {"replicas": "many"}}), "spec.replicas"),
        (json!({"spec": null}), "not a merge patch"),
        (json!({"replicas": 3}), "not a merge patch"),
        (json!([{"op": "add"}]), "not a merge patch"),
    ] {
        let error = plan(&shop(), &Intent { patch: Some(patch), ..to_rhel_10() }).unwrap_err();
        assert!(error.cause.contains(named), "{error}");
    }
}

#[test]
fn running_again_takes_the_same_options_and_no_others() {
    let patch =
        Some(json!({"spec": {"nodeLabels": {"tier": "web"}, "autoScaling": {"min": 6, "max": 9}}}));
    let intent = Intent { patch, replicas: Some(7), ..to_rhel_10() };
    let mut under_way = plan(&shop(), &intent).unwrap().plan.unwrap();
    assert_eq!(under_way.reconcile(&intent), Ok(()));
    assert_eq!(under_way.reconcile(&to_rhel_10()), Ok(()));
    for other in [
        Intent { to: "rhel-9".into(), ..Intent::default() },
        Intent { image: Some("example.com/disk".into()), ..to_rhel_10() },
        Intent { new_name: Some("other".into()), ..to_rhel_10() },
        Intent { replicas: Some(3), ..to_rhel_10() },
        rolling(to_rhel_10()),
    ] {
        assert!(under_way.reconcile(&other).is_err(), "{other:?}");
    }
}

#[test]
fn the_way_back_after_finish_answers_to_the_old_name() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.reaches(Phase::Finished);
    assert!(plan(harness.snapshot(), &to_rhel_10()).unwrap().plan.is_none());
    let clone = clone_of(harness.snapshot(), &Intent { to: "rhel-9".into(), ..Intent::default() });
    assert_eq!(clone["metadata"]["name"], "workers-rhel-9");
    assert_eq!(
        clone["metadata"]["annotations"],
        json!({"osstream.dev/replaces": "workers,workers-rhel-10"})
    );
}

#[test]
fn a_rolling_move_writes_one_field_and_cannot_be_rolled_back() {
    let in_place = json!({"spec": {"management": {"upgradeType": "InPlace", "replace": null}}});
    for (seen, intent) in
        [(shop(), rolling(accepting("one-way"))), (shop_with(&in_place), accepting("one-way"))]
    {
        let mut harness = Harness::new(&seen, &intent, Goal::Migrate);
        // HyperShift drains here, and knows no implicit budget.
        harness.unchecked.push("mailer");
        let Work::Rolling(Rolling { patch, .. }) = &harness.stored.plan.work else {
            panic!("not rolling")
        };
        assert_eq!(*patch, json!({"spec": {"osImageStream": {"name": "rhel-10"}}}));
        harness.reaches(Phase::Migrated);
        assert!(harness.snapshot().nodes.values().all(|node| node.os_image.contains("CoreOS 10.")));
        assert_eq!(harness.stored.rollback(harness.snapshot(), &[]), Err(Refusal::OneWay));
    }
}

#[test]
fn a_stall_is_a_blocker_even_where_no_rule_fired() {
    let seen = shop();
    let mut assessment = plan(&seen, &to_rhel_10()).unwrap();
    assessment.arriving.truncate(2);
    osstream_sim::rehearse(&seen, &mut assessment, Goal::Migrate, START);
    assert_eq!(assessment.verdict(), Verdict::Blocked);
    assert_eq!(assessment.findings[0].id, "rehearsal-stalled");
    assert_eq!(assessment.reports(&seen)[0].estimated_seconds, None);
}

#[test]
fn the_commits_add_then_freeze_then_remove() {
    let seen = shop_with(&json!({"spec": {"replicas": null, "autoScaling": {"min": 2, "max": 9}}}));
    let [add, freeze, remove] =
        &commits(&seen, &plan(&seen, &to_rhel_10()).unwrap().plan.unwrap()).unwrap()[..]
    else {
        panic!("not three commits");
    };
    let size = |(key, manifest): &(osstream_core::model::Key, Value)| {
        json!([key.name, manifest["spec"]["replicas"], manifest["spec"]["autoScaling"]["max"]])
    };
    assert_eq!(size(&add.write[0]), json!(["workers-rhel-10", 6, null]));
    assert_eq!(size(&freeze.write[0]), json!(["workers", 6, null]));
    assert_eq!(size(&remove.write[0]), json!(["workers-rhel-10", null, 9]));
    assert_eq!(&*remove.remove[0].0.name, "workers");
}
