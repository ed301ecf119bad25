//! Pods of operators, known and unknown.

use osstream_lab::manifest::*;
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, object, ready_pod_of, running};

/// The owner, and a pod of it with these labels on each of two nodes.
fn owning(owner: Value, labels: Value, spec: Value) -> Vec<Value> {
    let pod = |node| {
        let pod = ready_pod_of(&owner, &format!("on-{node}"), node, labels.clone());
        merged(pod, json!({"spec": spec}))
    };
    vec![pod("old-1"), pod("old-2"), owner]
}

#[test]
fn a_closed_budget_of_an_unknown_operator_is_never_to_be_patched() {
    let owner = object("example.com/v1", "Ledger", "main", json!({}));
    let owned = json!({"metadata": pod_of(&owner, "db", "")["metadata"]});
    let db = || stateful_set("db", 2);
    for (workload, budget) in [
        (merged(db(), owned.clone()), budget("db", 0)),
        (db(), merged(budget("db", 0), owned.clone())),
    ] {
        let objects = running(workload, &["old-1", "old-2"]).into_iter().chain([budget]);
        let blockers = Dump::new(2, objects).blockers("");
        assert!(blockers.contains("Ledger apps/main") && !blockers.contains("patch"), "{blockers}");
    }
}

#[test]
fn a_pod_that_does_not_restart_is_work_that_ends_unless_its_operator_retries() {
    let run =
        |retries| object("tekton.dev/v1", "TaskRun", "t", json!({"spec": {"retries": retries}}));
    let plain = |api_version, kind| object(api_version, kind, "t", json!({}));
    for (owner, labels, blocker) in [
        (plain("example.com/v1", "Batch"), json!({}), "work-ends"),
        (plain("argoproj.io/v1alpha1", "Workflow"), json!({}), "retryStrategy"),
        (
            plain("sparkoperator.k8s.io/v1beta2", "SparkApplication"),
            json!({"spark-role": "driver"}),
            "driver",
        ),
        (plain("v1", "ConfigMap"), json!({"spark-role": "executor"}), ""),
        (plain("operators.coreos.com/v1alpha1", "CatalogSource"), json!({}), ""),
        (run(0), json!({}), "no retry left"),
        (run(1), json!({}), ""),
    ] {
        let objects = owning(owner, labels, json!({"restartPolicy": "Never"}));
        Dump::new(2, objects).assert_blocked_by(blocker);
    }
}

#[test]
fn kafka_passes_a_closed_budget_only_with_the_drain_cleaner() {
    let set = object("core.strimzi.io/v1", "StrimziPodSet", "events", json!({}));
    let labels =
        json!({"app": "events", "strimzi.io/kind": "Kafka", "strimzi.io/cluster": "events"});
    let mut closed = budget("events", 0);
    closed["spec"] = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "events"}}});
    let kafka = [owning(set, labels, json!({})), vec![closed]].concat();
    Dump::new(2, kafka.clone()).assert_blocked_by("install the Strimzi Drain Cleaner");

    let rule = json!({"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let hook = json!({"name": "strimzi-drain-cleaner.strimzi.io", "rules": [rule]});
    let own = json!({"metadata": {"namespace": null}, "webhooks": [hook]});
    let kind = "ValidatingWebhookConfiguration";
    let cleaner = object("admissionregistration.k8s.io/v1", kind, "cleaner", own);
    Dump::new(2, kafka.into_iter().chain([cleaner])).assert_blocked_by("");
}

#[test]
fn an_application_that_has_lost_data_blocks_and_one_that_has_lost_redundancy_warns() {
    let labels = json!({
        "common.k8s.elastic.co/type": "elasticsearch", "elasticsearch.k8s.elastic.co/cluster-name": "logs",
    });
    let own = json!({"spec": {"template": {"metadata": {"labels": labels}}}});
    let pods = running(merged(stateful_set("logs", 2), own), &["old-1", "old-2"]);
    let told = |health: Option<&str>| {
        let cluster = health.map(|health| {
            let status = json!({"status": {"health": health}});
            object("elasticsearch.k8s.elastic.co/v1", "Elasticsearch", "logs", status)
        });
        let found = Dump::new(2, pods.iter().cloned().chain(cluster)).findings(PLAN).into_iter();
        let mut found = found.filter(|it| it["id"].to_string().contains("operator"));
        found.next().map(|it| json!([it["id"], it["severity"]]))
    };
    assert_eq!(told(Some("green")), None);
    assert_eq!(told(Some("yellow")), Some(json!(["operator-unhealthy", "warning"])));
    assert_eq!(told(Some("red")), Some(json!(["operator-unhealthy", "blocker"])));
    assert_eq!(told(None), Some(json!(["operator-unread", "unchecked"])));
}

#[test]
fn a_virtual_machine_without_its_instance_leaves_the_verdict_open() {
    let instance = object("kubevirt.io/v1", "VirtualMachineInstance", "vm", json!({}));
    let run = Dump::new(2, [ready_pod_of(&instance, "launcher", "old-1", json!({}))]).run(PLAN);
    assert!(run.exits(3).stdout.contains("kubectl get virtualmachineinstances.kubevirt.io"));
}
