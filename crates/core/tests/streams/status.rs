//! What `status` says of pools and nodes.

use std::sync::Arc;

use osstream_core::model::host::{HostObject, Medium, Setting};
use osstream_core::model::labels::NODE_POOL;
use osstream_core::model::{Condition, Key, NodePool, Object, ObjectRef, Snapshot, StoredRecord};
use osstream_core::status::{Status, status};
use serde_json::{Value, json};

use crate::{NINE, TEN, config_pool, node};

fn pool(release: &str, pinned: Option<&str>, reported: Option<&str>) -> Object {
    let manifest = json!({
        "metadata": {"namespace": "clusters", "name": "workers"},
        "spec": {
            "clusterName": "shop",
            "release": {"image": format!("example.com/release:{release}-multi")},
            "osImageStream": {"name": pinned},
            "config": [{"name": "runtime"}],
        },
        "status": {"osImageStream": {"name": reported}},
    });
    Object::NodePool(Arc::new(NodePool::from_manifest(manifest).unwrap()))
}

fn status_of(objects: impl IntoIterator<Item = Object>) -> Status {
    status(&[Snapshot::from_iter(objects)])
}

fn ids(status: &Status) -> Vec<&str> {
    status.warnings.iter().map(|warning| warning.id).collect()
}

#[test]
fn the_json_has_the_promised_fields() {
    let member = [(NODE_POOL, "workers")];
    let status = status_of([
        pool("5.0.0", Some("rhel-10"), Some("rhel-10")),
        node("a", NINE, &member),
        node("b", TEN, &member),
        node("c", TEN, &member),
        node("d", "Ubuntu 24.04 LTS", &[]),
    ]);
    let json = serde_json::to_value(&status).unwrap();
    let expected = json!([{
        "kind": "NodePool", "namespace": "clusters", "name": "workers", "cluster": "shop",
        "release": "5.0.0", "desired": {"stream": "rhel-10", "source": "explicit"},
        "observed": {"rhel-9": 1, "rhel-10": 2}, "nodeCount": 3, "readyCount": 3,
        "machineCount": null, "reportedStream": "rhel-10", "upstreamVote": "rhel-10",
        "paused": false, "migration": null,
    }]);
    assert_eq!(json["pools"], expected);
    let of =
        |at: usize| ["name", "pool", "osImage", "stream"].map(|f| json["nodes"][at][f].clone());
    assert_eq!(of(0), [json!("a"), json!("workers"), json!(NINE), json!("rhel-9")]);
    assert_eq!(of(3), [json!("d"), Value::Null, json!("Ubuntu 24.04 LTS"), json!("ubuntu-24.04")]);
    assert_eq!(ids(&status), ["status-differs"]);
    assert!(status.warnings[0].message.ends_with("but has 1 node on rhel-9."));
}

#[test]
fn an_unpinned_pool_learns_what_an_upgrade_and_a_pin_would_do() {
    let nine = Some("rhel-9");
    for (release, reported, code, pinning, fix) in [
        ("4.22.3", nine, "keeps the pool on rhel-9", "would roll no node", "kubectl patch"),
        ("4.22.3", None, "does so too", "would roll no node", "kubectl patch"),
        ("5.0.0", nine, "keeps the pool on rhel-9", "would roll every node", "osstream plan"),
    ] {
        let status = status_of([pool(release, None, reported)]);
        assert_eq!(ids(&status), ["unpinned"]);
        let warning = &status.warnings[0];
        for words in ["documentation says", code, pinning] {
            assert!(warning.message.contains(words), "{words}: {}", warning.message);
        }
        assert!(warning.fix.as_ref().unwrap().starts_with(fix));
    }
}

#[test]
fn a_pool_that_no_upgrade_moves_gets_no_warning() {
    let runc = Object::Host(Arc::new(HostObject {
        object: ObjectRef::new("ConfigMap", "clusters", "runtime"),
        selects_runc: true,
        ..Default::default()
    }));
    for objects in [
        vec![pool("4.22.3", Some("rhel-9"), None)],
        vec![pool("5.0.0", None, None)],
        vec![pool("5.0.0", None, Some("rhel-10"))],
        vec![pool("4.22.3", None, Some("rhel-9")), runc],
    ] {
        assert_eq!(status_of(objects).warnings, []);
    }
}

#[test]
fn a_refused_pin_is_shown_with_the_reason() {
    let status = status_of([pool("4.22.3", Some("rhel-10"), None)]);
    assert_eq!(status.pools[0].desired.stream.as_deref(), Some("rhel-10"));
    assert_eq!(ids(&status), ["stream-refused"]);
    assert!(status.warnings[0].message.contains("requires OCP >= 5.0"));
}

#[test]
fn without_the_gate_a_new_pool_stays_on_9() {
    let status = status_of([pool("5.0.0", None, None), Object::NodePoolStreams([].into())]);
    let desired = serde_json::to_value(&status.pools[0].desired).unwrap();
    assert_eq!(desired, json!({"stream": "rhel-9", "source": "gate-off"}));
    assert!(status.warnings[0].message.contains("cannot be pinned"));
}

#[test]
fn both_counts_are_kept_where_they_disagree() {
    let status = status_of([
        config_pool("gpu", |pool| pool.machine_count = Some(0)),
        config_pool("infra", |_| ()),
        config_pool("worker", |pool| pool.machine_count = Some(2)),
        node("a", NINE, &[("worker", "")]),
        node("b", NINE, &[("worker", ""), ("gpu", ""), ("infra", "")]),
    ]);
    let counts: Vec<_> = status.pools.iter().map(|p| (p.node_count, p.disputed_count())).collect();
    assert_eq!(counts, [(0, None), (0, None), (1, Some(2))]);
    assert_eq!(ids(&status), ["count-differs", "node-unmanaged"]);
    assert_eq!(status.nodes[1].pool, None);
}

#[test]
fn a_pool_that_cannot_follow_its_stream_says_why() {
    let failure = Condition {
        kind: "RenderDegraded".into(),
        holds: Some(true),
        message: "failed: runc is not available on this stream".into(),
        ..Default::default()
    };
    let status = status_of([
        config_pool("gpu", |pool| pool.sources = vec!["99-os".into()]),
        config_pool("worker", |pool| pool.conditions = vec![failure]),
        Object::Host(Arc::new(HostObject {
            object: ObjectRef::cluster_scoped("MachineConfig", "99-os"),
            settings: vec![Setting::new(Medium::ImageOverride, "spec.osImageURL")],
            ..Default::default()
        })),
    ]);
    assert_eq!(ids(&status), ["image-overridden", "stream-refused"]);
    assert!(status.warnings[0].message.contains("gpu takes an image from MachineConfig 99-os"));
    assert!(status.warnings[1].message.contains("worker cannot get its stream: it selects runc"));
}

fn stored(document: Value) -> Object {
    let key = Key::new("clusters", "record");
    Object::Record(Arc::new(StoredRecord { key, document: document.to_string() }))
}

/// A move from the pool `old` into `new`.
fn record(old: &str, new: &str, progress: Value) -> Object {
    let key = |name| json!({"namespace": "clusters", "name": name});
    stored(json!({
        "formatVersion": 1, "id": "m", "sequence": 1, "clusters": {}, "progress": progress,
        "plan": {
            "strategy": "side-by-side", "cluster": "shop", "to": "rhel-10", "accepted": [],
            "pools": [{"old": key(old), "oldUid": "u", "new": key(new), "replicas": 1}],
            "timeouts": {"provisionSeconds": 1, "stallSeconds": 1},
        },
    }))
}

#[test]
fn a_migration_shows_on_its_pools_and_warns_when_it_needs_a_person() {
    let with = |record| status_of([pool("5.0.0", Some("rhel-9"), None), record]);
    let paused = with(record("workers", "next", json!({"phase": "draining", "paused": true})));
    let expected = json!({
        "to": "rhel-10", "phase": "draining", "paused": true, "newPool": "next", "stopped": null,
    });
    assert_eq!((json!(paused.pools[0].migration), ids(&paused)), (expected, vec![]));

    let stopped = with(record("workers", "next", json!({"stopped": {"reason": "no node came"}})));
    assert!(stopped.warnings[0].message.ends_with("stopped migration: no node came."));
    let summary = stopped.pools[0].migration.as_ref().unwrap().to_string();
    assert_eq!(summary, "to rhel-10 in next: provisioning, stopped");

    let old_pool_gone = with(record("before", "workers", json!({"phase": "finishing"})));
    assert_eq!(ids(&old_pool_gone), ["migration-unfinished"]);
    assert_eq!(old_pool_gone.pools[0].migration.as_ref().unwrap().phase, "finishing");

    assert_eq!(with(record("a", "b", json!({}))).pools[0].migration, None);
    assert_eq!(ids(&with(stored(json!({"formatVersion": 99})))), ["record-unreadable"]);
}

#[test]
fn pools_of_one_name_stay_apart_in_a_fleet() {
    let cluster = |os| status_of([config_pool("worker", |_| ()), node("a", os, &[("worker", "")])]);
    let mut fleet = Status::default();
    fleet.add_context("east", cluster(NINE));
    fleet.add_context("west", cluster(TEN));
    for node in &fleet.nodes {
        let pool = &fleet.pools[node.pool_index.unwrap()];
        assert_eq!(
            (&pool.context, pool.observed.keys().next()),
            (&node.context, node.stream.as_ref())
        );
    }
    assert_eq!(fleet.nodes.len(), 2);
}
