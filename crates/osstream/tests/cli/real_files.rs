//! Sources of the shapes that public bundles and repositories have.

use osstream_lab::manifest::*;
use osstream_lab::shared;
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, findings, running, with_pod_spec};
use crate::{Run, osstream};

const MCO: &str = "machineconfiguration.openshift.io/v1";
const WORKER: &str = "node-role.kubernetes.io/worker";

fn pool(name: &str) -> Value {
    let selector = json!({"matchLabels": {format!("node-role.kubernetes.io/{name}"): ""}});
    let spec = json!({"nodeSelector": selector});
    json!({"apiVersion": MCO, "kind": "MachineConfigPool", "metadata": {"name": name}, "spec": spec})
}

/// Runs on a folder that has a file for each document.
fn on_folder(line: &str, documents: &[Value]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (number, document) in documents.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.json")), document.to_string()).unwrap();
    }
    osstream(&line.split(' ').chain(["-f", folder.path().to_str().unwrap()]).collect::<Vec<_>>())
}

#[test]
fn other_tools_files_are_passed_over() {
    let discovery = json!([{"kind": "APIResourceList", "groupVersion": "v1", "resources": []}]);
    let install_config =
        json!({"apiVersion": "v1", "baseDomain": "a.b", "metadata": {"name": "c"}});
    let template =
        merged(node_pool("${CLUSTER_NAME}", 1), json!({"metadata": {"namespace": "${NS}"}}));
    let documents = [discovery, install_config, template, pool("worker")];
    let pools = on_folder("status -o json", &documents).exits(0).json()["pools"].take();
    assert_eq!((pools.as_array().unwrap().len(), &pools[0]["name"]), (1, &json!("worker")));
}

#[test]
fn a_repository_is_incomplete_and_says_once_how_to_complete_it() {
    let labels_only = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": {WORKER: ""}}});
    let documents = [pool("worker"), pool("infra"), labels_only];
    for stream in ["rhel-10", "centos-10"] {
        let told =
            on_folder(&format!("plan worker infra --to {stream}"), &documents).exits(3).stdout;
        assert_eq!(told.matches("osstream snapshot").count(), 1, "{told}");
    }
}

#[test]
fn a_pool_does_not_skip_a_major_version() {
    let rhel_8 = "Red Hat Enterprise Linux CoreOS 412.86.202306132230-0 (Ootpa)";
    let run =
        on_folder("plan worker --to rhel-10 -o json", &[pool("worker"), node("a", "", rhel_8)]);
    assert!(findings(&run.exits(1)).iter().any(|it| it["id"] == "release-too-old"));
}

#[test]
fn a_degraded_pool_of_an_old_release_is_shown_with_its_failed_node() {
    let Some(dump) = shared("data/clusters/oc-lists/ocpbugs-60768") else { return };
    let run = |words: &[&str]| osstream(&[words, &["-f", dump.to_str().unwrap()]].concat());
    let status = run(&["status", "-o", "json"]).json();
    assert_eq!(status["pools"][0]["conditions"], json!(["Degraded", "Updating"]));
    let (table, plan) = (run(&["status"]), run(&["plan", "master", "--to", "rhel-10"]).exits(1));
    assert!(table.stdout.contains("Degraded; Updating") && plan.stdout.contains("release-too-old"));
    for told in [table.stdout, plan.stdout] {
        assert!(told.contains("master-1") && told.contains("podman pull"), "{told}");
    }
}

#[test]
fn no_fix_fakes_a_label_of_the_platform() {
    let spec = json!({"nodeSelector": {"node-role.kubernetes.io/master": ""}});
    let mut web = running(with_pod_spec(deployment("web", 2), spec), &["old-3", "old-3"]);
    let role = json!({"metadata": {"labels": {"node-role.kubernetes.io/master": ""}}});
    web.push(merged(node("old-3", "old", RHEL_9), role));
    let blockers = Dump::new(2, web).blockers("");
    assert!(blockers.contains("only the platform may give a node that label"), "{blockers}");
    assert!(!blockers.contains("nodeLabels"), "{blockers}");
}

#[test]
fn a_namespace_that_hides_the_pool_is_named_as_the_cause() {
    let run = Dump::new(2, []).run(&format!("{PLAN} -n shop")).exits(2);
    assert!(run.stderr.contains("-n shop hides NodePool clusters/old"), "{}", run.stderr);
}
