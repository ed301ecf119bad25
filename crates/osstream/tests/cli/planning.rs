//! `plan`, `migrate --simulate` and `drain --dry-run`: exit codes, JSON and errors.

use serde_json::{Value, json};

use crate::{Run, checkout, osstream};

fn run(command: &str) -> Run {
    osstream(&command.split(' ').collect::<Vec<_>>())
}

fn ids(plan: &Value, severity: &str) -> Vec<String> {
    let findings = plan["findings"].as_array().unwrap().iter();
    let mut ids: Vec<_> = findings
        .filter(|f| f["severity"] == severity)
        .map(|f| f["id"].as_str().unwrap().to_owned())
        .collect();
    ids.sort();
    ids
}

/// The shop in a folder of its own, each file passed through `edit`.
fn edited_shop(edit: impl Fn(&str, String) -> String) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(checkout().join("examples/shop")).unwrap() {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name())).unwrap();
        let text = edit(name.to_str().unwrap(), std::fs::read_to_string(path).unwrap());
        if !text.is_empty() {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
    }
    folder
}

#[test]
fn a_ready_plan_has_its_rehearsal() {
    let output = run("plan workers --to rhel-10 -f examples/shop -o json").exits(0).json();
    let plan = &output["plans"][0];
    let fields =
        ["pool", "to", "strategy", "verdict", "newPool", "extraNodes"].map(|field| &plan[field]);
    assert_eq!(
        json!(fields),
        json!(["workers", "rhel-10", "side-by-side", "ready", "workers-rhel-10", 6])
    );
    assert_eq!(
        plan["slowestWorkload"],
        json!({"kind": "StatefulSet", "namespace": "shop", "name": "db"})
    );
    assert_eq!(
        plan["estimatedSeconds"],
        plan["steps"].as_array().unwrap().last().unwrap()["atSeconds"]
    );
    assert!(ids(plan, "unchecked").contains(&"spare-machines".into()));
}

#[test]
fn each_waiver_lifts_only_what_it_names() {
    let blockers = |accept: &str| {
        let output = run(&format!("plan workers --to rhel-10 -f examples/blocked -o json{accept}"))
            .exits(1)
            .json();
        assert_eq!(output["plans"][0]["estimatedSeconds"], Value::Null);
        ids(&output["plans"][0], "blocker")
    };
    assert_eq!(blockers(""), ["bare-pod", "budget-no-headroom", "no-matching-node"]);
    assert_eq!(
        blockers(" --accept bare-pod:shop/debug-shell"),
        ["budget-no-headroom", "no-matching-node"]
    );
    assert_eq!(blockers(" --accept bare-pod:shop/another").len(), 3);
    // The rehearsal then stalls, but only where the user said that it may.
    let all = "--accept bare-pod,budget-no-headroom:db,no-matching-node:deployment/search";
    let output = run(&format!("plan workers --to rhel-10 -f examples/blocked -o json {all}"))
        .exits(0)
        .json();
    assert!(ids(&output["plans"][0], "warning").contains(&"rehearsal-stalled".into()));
}

#[test]
fn a_source_without_budgets_proves_nothing_whatever_is_accepted() {
    let shop = edited_shop(|name, text| if name == "budgets.yaml" { String::new() } else { text });
    let command = format!(
        "plan workers --to rhel-10 --accept source-incomplete -f {}",
        shop.path().display()
    );
    let output = run(&command).exits(3).stdout;
    assert!(
        output.contains("no PodDisruptionBudgets") && output.contains("osstream snapshot"),
        "{output}"
    );
}

#[test]
fn pools_of_one_cluster_get_one_proof_and_a_plan_each() {
    let shop = edited_shop(|name, text| match name {
        "cluster.yaml" => {
            let text = text.replace("replicas: 6", "replicas: 3");
            format!(
                "{text}---{}",
                text.rsplit("---").next().unwrap().replace("name: workers", "name: more")
            )
        }
        _ => text,
    });
    let nodes = osstream_ingest::load_raw(&[shop.path().join("nodes.yaml")], &|_| true).unwrap();
    let mut count = 0;
    let nodes = nodes.into_iter().map(|mut node| {
        count += usize::from(node["kind"] == "Node");
        if node["kind"] == "Node" && count % 2 == 0 {
            node["metadata"]["labels"]["hypershift.openshift.io/nodePool"] = "more".into();
        }
        format!("---\n{node}\n")
    });
    std::fs::write(shop.path().join("nodes.yaml"), nodes.collect::<String>()).unwrap();
    let output =
        run(&format!("plan --cluster shop --to rhel-10 -o json -f {}", shop.path().display()))
            .exits(0)
            .json();
    let plans = output["plans"].as_array().unwrap();
    let pairs: Vec<_> = plans.iter().map(|plan| json!([plan["pool"], plan["movesWith"]])).collect();
    assert_eq!(json!(pairs), json!([["more", ["workers"]], ["workers", ["more"]]]));
    let evictions =
        plans[0]["workloads"].as_array().unwrap().iter().map(|w| w["evictions"].as_u64().unwrap());
    assert_eq!(evictions.sum::<u64>(), 20, "each pod moves once");
}

#[test]
fn a_pool_on_the_target_needs_nothing() {
    assert!(run("plan workers --to rhel-9 -f examples/shop").exits(0).stdout.contains("already"));
    assert_eq!(
        run("plan --to rhel-9 -f examples/shop -o json").exits(0).json(),
        json!({"plans": []})
    );
}

#[test]
fn a_dry_drain_is_blocked_only_where_pods_have_no_room() {
    let zone =
        run("drain -l topology.kubernetes.io/zone=north-a --dry-run -f examples/shop -o json")
            .json();
    assert_eq!(zone["plans"][0]["strategy"], "drain");
    let node = zone["plans"][0]["nodes"][0].as_str().unwrap();
    run(&format!("drain {node} --dry-run -f examples/shop")).exits(0);
    run("drain -l hypershift.openshift.io/nodePool=workers --dry-run -f examples/shop").exits(1);
}

#[test]
fn manifests_are_written_in_the_order_to_merge_them() {
    let folder = tempfile::tempdir().unwrap();
    run(&format!(
        "plan workers --to rhel-10 -f examples/shop --write-manifests {}",
        folder.path().display()
    ))
    .exits(0);
    let read = |path: &str| osstream_ingest::read_document(&folder.path().join(path)).unwrap();
    assert_eq!(
        read("1-add-new-pool/clusters.workers-rhel-10.yaml")["spec"]["osImageStream"]["name"],
        "rhel-10"
    );
    assert_eq!(read("2-freeze-old-pool/clusters.workers.yaml")["spec"]["replicas"], 6);
    assert_eq!(read("3-remove-old-pool/clusters.workers.delete")["$patch"], "delete");
}

#[test]
fn wrong_usage_exits_2_with_the_cause_and_the_fix() {
    for (command, cause, fix) in [
        ("plan nobody --to rhel-10 -f examples/shop", "no pool nobody", "clusters/workers"),
        (
            "plan mcp/workers --to rhel-10 -f examples/shop",
            "no pool mcp/workers",
            "clusters/workers",
        ),
        ("plan workers --to rhel-11 -f examples/shop", "no stream \"rhel-11\"", "rhel-9, rhel-10"),
        (
            "plan --cluster nobody --to rhel-10 -f examples/shop",
            "cluster nobody",
            "clusters/workers",
        ),
        (
            "plan workers --to rhel-10 -f examples/shop --into nobody",
            "--into nobody",
            "create that pool",
        ),
        ("plan workers --to rhel-10 -f examples/shop --new-name Big_Pool", "Big_Pool", "lowercase"),
        (
            "plan workers --to rhel-10 -f examples/shop --accept nothing",
            "\"nothing\"",
            "osstream explain",
        ),
        (
            "plan workers --to rhel-10 -f examples/shop --strategy rolling --replicas 3",
            "--replicas",
            "side-by-side",
        ),
        ("plan workers --to rhel-10 -f examples/shop --provision-timeout soon", "soon", "30m"),
        ("migrate workers --to rhel-10 -f examples/shop", "live cluster", "--simulate"),
        ("migrate workers --to rhel-10 --yes", "no-such-kubeconfig", "--kubeconfig"),
        ("drain nowhere --dry-run -f examples/shop", "no node nowhere", "the right one"),
        ("drain -l a=b --dry-run -f examples/shop", "no node matches a=b", "the right one"),
    ] {
        let Run { stdout, stderr, .. } = run(command).exits(2);
        assert!(
            stdout.is_empty() && stderr.contains(cause) && stderr.contains(fix),
            "{command}: {stderr}"
        );
    }
}

#[test]
fn a_broken_kubeconfig_is_never_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), "users:\n- user:\n    token: s3cret-token\n  name: [unclosed\n")
        .unwrap();
    let stderr = run(&format!("status --kubeconfig {}", file.path().display())).exits(2).stderr;
    assert!(stderr.contains("not a kubeconfig") && !stderr.contains("s3cret"), "{stderr}");
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let shop = edited_shop(|_, text| text);
    let pod = std::fs::read_to_string(checkout().join("examples/blocked/debug-pod.yaml")).unwrap();
    std::fs::write(shop.path().join("pod.yaml"), pod.replace("debug-shell", r#""a\e[2J$(b)""#))
        .unwrap();
    let output =
        run(&format!("plan workers --to rhel-10 -f {}", shop.path().display())).exits(1).stdout;
    assert!(output.contains(r"'pod/a\u{1b}[2J$(b)'") && !output.contains('\u{1b}'), "{output}");
}

#[test]
fn a_pool_larger_than_any_cluster_is_refused_however_its_size_is_given() {
    let refused = |command: String| {
        let said = run(&format!("plan workers --to rhel-10 {command}")).exits(2).stderr;
        assert!(said.contains("would have 2000000000 nodes"), "{command}: {said}");
    };
    let folder = tempfile::tempdir().unwrap();
    let patch = folder.path().join("patch.json");
    let autoscaled = json!({"autoScaling": {"min": 2_000_000_000, "max": 2_000_000_001}});
    for spec in [json!({"replicas": 2_000_000_000}), autoscaled] {
        std::fs::write(&patch, json!({"spec": spec}).to_string()).unwrap();
        for strategy in ["side-by-side", "rolling"] {
            refused(format!("-f examples/shop --strategy {strategy} --patch {}", patch.display()));
        }
    }
    let shop = edited_shop(|name, text| match name {
        "cluster.yaml" => text.replacen("replicas: 6", "replicas: 2000000000", 1),
        _ => text,
    });
    for strategy in ["side-by-side", "rolling"] {
        refused(format!("-f {} --strategy {strategy}", shop.path().display()));
    }
}
