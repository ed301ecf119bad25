use std::sync::Arc;

use osstream_api::machine_configuration::node_annotation::*;
use osstream_api::machine_configuration::*;
use serde_json::{Value, json};

use super::facts::Facts;
use super::nodes::by_name;
use super::rollout::{AWAITING_TAINT, Rollout};
use super::status;
use super::target::{DesiredVersion, for_members};
use crate::layered::built_image;
use crate::membership::Membership;

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn pool(name: &str, mut spec: Value) -> MachineConfigPool {
    spec["nodeSelector"] = json!({"matchLabels": {name: ""}});
    spec["configuration"] = json!({"name": "new"});
    MachineConfigPool::new(name, parse(spec))
}

/// A ready worker that has `old`, changed by words such as `to:new`, `state:Working` or `cordoned`.
fn node(name: &str, traits: &str) -> ManagedNode {
    let mut node = json!({
        "metadata": {
            "name": name, "labels": {"worker": ""},
            "annotations": {CURRENT_CONFIG: "old", DESIRED_CONFIG: "old", STATE: "Done"},
        },
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    for word in traits.split_whitespace() {
        let metadata = &mut node["metadata"];
        match word.split_once(':').unwrap_or((word, "")) {
            ("to", config) => metadata["annotations"][DESIRED_CONFIG] = json!(config),
            ("has", config) => metadata["annotations"][CURRENT_CONFIG] = json!(config),
            ("state", state) => metadata["annotations"][STATE] = json!(state),
            ("first", config) => metadata["annotations"][FIRST_CONFIG] = json!(config),
            ("zone", zone) => metadata["labels"]["topology.kubernetes.io/zone"] = json!(zone),
            ("arch", name) => metadata["labels"]["kubernetes.io/arch"] = json!(name),
            ("pool", pool) => metadata["labels"][pool] = json!(""),
            ("born", year) => {
                metadata["creationTimestamp"] = json!(format!("{year}-01-01T00:00:00Z"))
            }
            ("agentless", _) => metadata["annotations"] = json!({}),
            ("cordoned", _) => node["spec"]["unschedulable"] = json!(true),
            ("down", _) => node["status"] = json!({}),
            _ => panic!("{word}"),
        }
    }
    parse(node)
}

fn goal() -> DesiredVersion {
    Ok(NodeVersion { config: "new".into(), image: None, stream: Some("rhel-10".into()) })
}

/// The nodes are named a, b, c and so on, and the operator runs on a.
fn plan(subject: &MachineConfigPool, nodes: &[&str]) -> Rollout {
    plan_with(subject, nodes, Facts::default())
}

fn plan_with(subject: &MachineConfigPool, nodes: &[&str], facts: Facts) -> Rollout {
    let pools =
        ["master", "arbiter", "worker", "infra"].map(|name| Arc::new(pool(name, json!({}))));
    let nodes = by_name(('a'..).zip(nodes).map(|(name, traits)| node(&name.to_string(), traits)));
    Rollout::plan(
        subject,
        &goal(),
        &Membership::of(&pools),
        &nodes,
        &Facts { own_node: Some("a"), ..facts },
    )
}

fn started(rollout: &Rollout) -> String {
    rollout.edits.iter().filter(|edit| edit.starts.is_some()).map(|edit| edit.node.name()).collect()
}

#[test]
fn nodes_start_in_order_and_within_the_limit() {
    let working = "to:new state:Working";
    for (limit, nodes, expected) in [
        (json!(null), &["", "", ""][..], "a"),
        (json!(0), &["", ""], "a"),
        (json!("74%"), &["", "", "", ""], "ab"),
        (json!("1%"), &["", ""], "a"),
        (json!(4), &["", "zone:2", "zone:1 born:2025", "zone:1 born:2020"], "dcba"),
        (json!(1), &[working, ""], ""),
        (json!(2), &[working, "", ""], "b"),
        (json!(1), &["down", ""], ""),
        (json!(2), &["cordoned", "", ""], "b"),
        (json!(1), &["to:new has:new", ""], "b"),
        (json!(1), &["agentless", ""], "b"),
        // A failure stops the pool whatever its limit, until another config is wanted.
        (json!(3), &["to:new state:Degraded", "", ""], ""),
        (json!(3), &["to:new state:Unreconcilable", ""], ""),
        (json!(1), &["", "to:bad state:Degraded"], "b"),
        // These updates take no further node down.
        (json!(1), &["", "to:bad state:Working cordoned"], "b"),
        (json!(1), &["down", "to: has:new"], "b"),
        (json!("many"), &[""], ""),
        (json!(-1), &[""], ""),
    ] {
        let rollout = plan(&pool("worker", json!({"maxUnavailable": limit})), nodes);
        assert_eq!(started(&rollout), expected, "{limit} of {nodes:?}");
    }
    assert_eq!(started(&plan(&pool("worker", json!({"paused": true})), &["", ""])), "");
}

#[test]
fn the_control_plane_keeps_its_quorum_and_its_operator_longest() {
    let master = pool("master", json!({}));
    assert_eq!(started(&plan(&master, &["pool:master", "pool:master", "pool:arbiter"])), "b");
    assert_eq!(started(&plan(&master, &["pool:master", "pool:arbiter down"])), "");
    let arbiter = pool("arbiter", json!({"maxUnavailable": 2}));
    assert_eq!(started(&plan(&arbiter, &["pool:arbiter", "pool:arbiter"])), "a");
    assert_eq!(started(&plan(&arbiter, &["pool:arbiter", "pool:master cordoned"])), "");

    // In a pool of any name and any limit, while its other nodes go on.
    let (worker, voter) = (
        pool("worker", json!({"maxUnavailable": 9})),
        "pool:node-role.kubernetes.io/control-plane",
    );
    assert_eq!(started(&plan(&worker, &[voter, voter, ""])), "ac");
    assert_eq!(started(&plan(&worker, &[voter, "pool:master to:new state:Working", ""])), "c");
    let facts = Facts { unready_static_pods: vec!["pod etcd-b".into()], ..Facts::default() };
    let held = plan_with(&worker, &[voter, &format!("{voter} to:new has:new")], facts);
    assert!(held.edits.iter().all(|edit| edit.starts.is_none()));
    assert!(held.hold.unwrap().message.ends_with("waiting for pod etcd-b"));
}

#[test]
fn nodes_that_wait_for_their_update_get_a_soft_taint() {
    let rollout = plan(&pool("worker", json!({})), &["", "", "pool:infra"]);
    let taints: Vec<_> =
        rollout.edits.iter().map(|e| &e.patch["spec"]["taints"][0]["key"]).collect();
    assert_eq!(taints, [&json!(null), &json!(AWAITING_TAINT)]);
}

#[test]
fn a_new_machine_joins_the_custom_pool_that_it_booted_into_but_never_the_control_plane() {
    let nodes = ["first:rendered-infra-0a", "first:rendered-master-0a"];
    assert!(plan(&pool("infra", json!({})), &nodes).edits.is_empty(), "without a proof");
    let plan = |pool: &MachineConfigPool, nodes: &[&str]| {
        plan_with(
            pool,
            nodes,
            Facts { proven: ["a".into(), "b".into()].into(), ..Facts::default() },
        )
    };
    assert_eq!(started(&plan(&pool("worker", json!({"maxUnavailable": 2})), &nodes)), "b");
    let infra = plan(&pool("infra", json!({})), &nodes);
    assert_eq!(infra.edits[0].patch["metadata"]["labels"], json!({"infra": ""}));
    assert!(plan(&pool("master", json!({})), &nodes).edits.is_empty());
    for role in ["master", "control-plane"] {
        let node = format!("first:rendered-infra-0a pool:node-role.kubernetes.io/{role}");
        assert!(plan(&pool("infra", json!({})), &[&node]).edits.is_empty(), "{role}");
    }
}

#[test]
fn the_status_keeps_the_last_stream_that_reached_every_node() {
    let mut worker = pool("worker", json!({}));
    worker.status = Some(parse(json!({
        "osImageStream": {"name": "rhel-9"}, "configuration": {"name": "old"},
        "conditions": [{"type": "RenderDegraded", "status": "False"}],
    })));
    let done = "to:new has:new";
    for (nodes, stream, counts, holding) in [
        ([done, "to:new state:Working"], "rhel-9", [1, 1, 1, 0], &["Updating"][..]),
        ([done, "to:new has:new down"], "rhel-9", [2, 1, 1, 0], &["Updating"]),
        ([done, "to:new state:Degraded"], "rhel-9", [1, 1, 0, 1], &["NodeDegraded", "Degraded"]),
        ([done, done], "rhel-10", [2, 2, 0, 0], &["Updated"]),
    ] {
        let status = json!(status::of(&worker, &goal(), &plan(&worker, &nodes)));
        assert_eq!(status["osImageStream"]["name"], stream, "{nodes:?}");
        let count = |what| status[format!("{what}MachineCount")].as_i64().unwrap();
        assert_eq!(["updated", "ready", "unavailable", "degraded"].map(count), counts, "{nodes:?}");
        let conditions = status["conditions"].as_array().unwrap();
        let true_ones = conditions.iter().filter(|c| c["status"] == "True");
        assert_eq!(true_ones.map(|c| c["type"].as_str().unwrap()).collect::<Vec<_>>(), holding);
        assert_eq!(conditions[0], json!({"type": "RenderDegraded", "status": "False"}));
    }
}

#[test]
fn a_layered_image_counts_only_once_its_build_has_succeeded() {
    let image = |built_for: &str, serves: &str, outcome: &str, observed: i64| {
        let mut layering = MachineOSConfig::new("worker", Default::default());
        layering.metadata = parse(
            json!({"generation": 2, "annotations": {"osstream.dev/rendered-config": serves}}),
        );
        layering.status = Some(parse(json!({"observedGeneration": observed})));
        let mut build = MachineOSBuild::new("build", Default::default());
        build.spec.machine_config.name = built_for.into();
        build.status = Some(parse(json!({"digestedImagePushSpec": "built", "conditions": [{
            "type": outcome, "status": "True", "reason": "", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]})));
        built_image("new", &layering, Some(&build)).ok()
    };
    assert_eq!(image("new", "", "Succeeded", 2).as_deref(), Some("built"));
    assert_eq!(image("old", "new", "Succeeded", 2).as_deref(), Some("built"));
    assert_eq!(image("old", "old", "Succeeded", 2), None);
    assert_eq!(image("new", "new", "Succeeded", 1), None);
    assert_eq!(image("new", "new", "Building", 2), None);
    assert_eq!(image("new", "new", "Failed", 2), None);
}

#[test]
fn no_node_is_sent_an_image_that_lacks_its_architecture() {
    let nodes = [node("a", "arch:amd64"), node("b", "arch:arm64"), node("c", "")];
    let hold = |built_for| for_members(&goal(), built_for, nodes.iter()).err().map(|c| c.message);
    assert_eq!(hold(Some("amd64")).unwrap(), "no image is built for arm64 yet, which b needs");
    assert_eq!((hold(Some("amd64,arm64")), hold(None)), (None, None));
}
