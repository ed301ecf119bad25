//! What a plan foresees of HyperShift's own behaviour.

use osstream_lab::manifest::*;
use osstream_lab::object::text;
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, running};

const NODES: [&str; 4] = ["old-1", "old-2", "old-3", "old-4"];

/// The pool with this spec, and `web` with one pod on each node under a budget.
fn dump(spec: Value, more: impl IntoIterator<Item = Value>) -> Dump {
    let pool = merged(node_pool("old", NODES.len()), json!({"spec": spec}));
    let nodes = NODES.map(|name| node(name, "old", RHEL_9));
    let web = running(deployment("web", NODES.len()), &NODES).into_iter().chain([budget("web", 1)]);
    Dump::of_pool(pool, nodes.into_iter().chain(web).chain(more))
}

fn in_place(unavailable: Value) -> Value {
    json!({"management": {"upgradeType": "InPlace", "inPlace": {"maxUnavailable": unavailable}}})
}

fn rolling(more: &str) -> String {
    format!("{PLAN} --strategy rolling --accept one-way {more}")
}

fn severity(dump: &Dump, line: &str, id: &str) -> String {
    let found = dump.findings(line).into_iter().find(|finding| finding["id"] == id);
    found.map_or("none".into(), |finding| text(&finding["severity"]).into())
}

fn config_map(name: &str, key: &str, document: Value) -> Value {
    let metadata = json!({"namespace": CLUSTERS, "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: document.to_string()}})
}

#[test]
fn whatever_needs_a_pause_is_blocked_where_the_pool_has_none() {
    let (in_place, replace) = (dump(in_place(1.into()), []), dump(json!({}), []));
    for option in ["--stages 1", "--soak 1h", "--approval", "--window 22:00-04:00"] {
        assert_eq!(severity(&in_place, &rolling(option), "cannot-pause"), "blocker", "{option}");
        assert_eq!(severity(&replace, &rolling(option), "cannot-pause"), "none", "{option}");
    }
    assert_eq!(severity(&in_place, &rolling(""), "cannot-pause"), "warning");
    assert_eq!(
        severity(&in_place, &format!("{PLAN} --strategy side-by-side --stages 1"), "cannot-pause"),
        "none"
    );
}

#[test]
fn a_percentage_rounds_down_and_is_of_the_fixed_size() {
    let seconds = |spec| {
        dump(spec, []).run(&rolling("-o json")).json()["plans"][0]["estimatedSeconds"].take()
    };
    let one = seconds(in_place(1.into()));
    assert_eq!(seconds(in_place("30%".into())), one);
    assert!(seconds(in_place("50%".into())).as_u64() < one.as_u64());
    let autoscaled = json!({"replicas": null, "autoScaling": {"min": 4, "max": 6}});
    assert_eq!(seconds(merged(in_place("50%".into()), autoscaled)), one);
}

#[test]
fn an_in_place_pool_may_not_update_more_nodes_at_once_than_it_has() {
    for (most, expected) in [(4, "none"), (5, "blocker")] {
        assert_eq!(
            severity(&dump(in_place(most.into()), []), &rolling(""), "rolling-refused"),
            expected
        );
    }
}

#[test]
fn a_drain_timeout_blocks_only_where_a_drain_outlasts_it() {
    for (timeout, expected) in [("1s", "blocker"), ("1h0m0s", "warning"), ("0s", "none")] {
        let dump = dump(json!({"nodeDrainTimeout": timeout}), []);
        assert_eq!(severity(&dump, &rolling(""), "drain-timeout"), expected, "{timeout}");
        assert_eq!(severity(&dump, PLAN, "drain-timeout"), "none", "side by side");
    }
}

#[test]
fn only_tuning_that_needs_a_machine_config_rolls_a_clone_again() {
    let tuned = |recommend| json!({"kind": "Tuned", "spec": {"recommend": [recommend]}});
    for (document, expected) in [
        (json!({"kind": "PerformanceProfile"}), "warning"),
        (tuned(json!({"machineConfigLabels": {"role": "worker"}})), "warning"),
        (tuned(json!({"profile": "sysctl"})), "none"),
    ] {
        let dump =
            dump(json!({"tuningConfig": [{"name": "t"}]}), [config_map("t", "tuning", document)]);
        assert_eq!(severity(&dump, PLAN, "second-rollout"), expected);
    }
}

#[test]
fn a_roll_out_follows_from_the_contents_of_a_config_and_not_its_name() {
    let config = |name, argument| {
        let spec =
            json!({"config": {"ignition": {"version": "3.2.0"}}, "kernelArguments": [argument]});
        config_map(
            name,
            "config",
            json!({"kind": "MachineConfig", "metadata": {"name": "50-a"}, "spec": spec}),
        )
    };
    let spec = json!({"osImageStream": null, "config": [{"name": "first"}]});
    let dump =
        dump(spec, [config("first", "quiet"), config("copy", "quiet"), config("other", "debug")]);
    for (name, expected) in [("copy", "blocker"), ("other", "none")] {
        let patch = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&patch, json!({"spec": {"config": [{"name": name}]}}).to_string()).unwrap();
        let line = rolling(&format!("--patch {}", patch.path().display()));
        assert_eq!(severity(&dump, &line, "rolling-no-effect"), expected, "{name}");
    }
}

#[test]
fn a_release_may_be_ahead_of_its_cluster_only_in_its_patch_version() {
    for (release, expected) in [("5.0.9", "none"), ("5.1.0", "blocker")] {
        let dump = dump(json!({"release": {"image": release_image(release)}}), []);
        assert_eq!(severity(&dump, PLAN, "release-too-new"), expected, "{release}");
    }
}
