//! `status`, and the pages of `status` and `plan`.

use serde_json::{Value, json};

use crate::{Run, osstream};

fn node(name: &str, role: &str, os_image: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {role: ""}},
        "status": {
            "nodeInfo": {"osImage": os_image},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn standalone(pool: &str, more: &[&str]) -> Run {
    let pool = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool",
        "metadata": {"name": pool},
        "spec": {
            "nodeSelector": {"matchLabels": {"worker": ""}},
            "osImageStream": {"name": "rhel-10"},
            "paused": true,
        },
        "status": {"machineCount": 3},
    });
    let items = [
        pool,
        node("a", "worker", "Red Hat Enterprise Linux CoreOS 10.2.20260521-0 (Coughlan)"),
        node("b", "worker", "Red Hat Enterprise Linux CoreOS 418.94.202503061016-0"),
        node("c", "other", "Ubuntu 24.04 LTS"),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
        .unwrap();
    osstream(&[&["status", "-f", file.path().to_str().unwrap()], more].concat()).exits(0)
}

#[test]
fn the_table_shows_both_counts_and_nodes_without_a_pool() {
    let table = standalone("worker", &[]).stdout;
    let expected = "\
POOL        KIND                STREAM             NODES             RUNNING                     SUPPORT ENDS   STATE
worker      MachineConfigPool   rhel-10 (pinned)   2 (pool says 3)   1 on rhel-9, 1 on rhel-10   -              pool paused
(no pool)   -                   -                  1                 1 on ubuntu-24.04           2029-05        -

warning: MachineConfigPool worker reports 3 machines, but the labels of the nodes give it 2.";
    assert!(table.starts_with(expected), "{table}");
}

#[test]
fn json_and_yaml_say_the_same() {
    let json = standalone("worker", &["-o", "json"]).json();
    assert_eq!(json["pools"][0]["observed"], json!({"rhel-9": 1, "rhel-10": 1}));
    let yaml = standalone("worker", &["-o", "yaml"]).stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), json);
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let table = standalone("a\u{1b}[2Jb", &[]).stdout;
    assert!(!table.contains('\u{1b}') && table.matches(r"a\u{1b}[2Jb").count() == 2, "{table}");
}

#[test]
fn a_namespace_narrows_a_file_too() {
    let pools = |namespace| {
        let run = osstream(&["status", "-f", "examples/shop", "-n", namespace, "-o", "json"]);
        run.exits(0).json()["pools"].as_array().unwrap().len()
    };
    assert!(pools("clusters") > 0);
    assert_eq!(pools("elsewhere"), 0);
}

#[test]
fn all_contexts_does_not_go_with_files() {
    let run = osstream(&["status", "--all-contexts", "-f", "examples/shop"]).exits(2);
    assert!(run.stderr.contains("--all-contexts"));
}

#[test]
fn pages_keep_the_exit_codes() {
    let plan =
        |example| osstream(&["plan", "workers", "--to", "rhel-10", "-o", "html", "-f", example]);
    for (run, words) in [
        (plan("examples/shop").exits(0), "Ready to move"),
        (plan("examples/blocked").exits(1), "Blocked"),
        (standalone("worker", &["-o", "html"]), "(the pool counts 3)"),
    ] {
        assert!(run.stdout.starts_with("<!doctype html>") && run.stdout.contains(words), "{words}");
    }
}
