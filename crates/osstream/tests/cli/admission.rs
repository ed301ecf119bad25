//! Whether a replacement would be admitted, as far as files show it.

use osstream_lab::manifest::*;
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, object, running, with_pod_spec};

/// `web`, with two pods that request 50m of CPU and set no limit.
fn dump(spec: Value, more: impl IntoIterator<Item = Value>) -> Dump {
    let web = running(with_pod_spec(deployment("web", 2), spec), &["old-1", "old-2"]);
    Dump::new(2, web.into_iter().chain(more))
}

fn quota(name: &str, hard: &str, used: &str) -> Value {
    let status = json!({"hard": {name: hard}, "used": {name: used}});
    object("v1", "ResourceQuota", "q", json!({"spec": {"hard": {name: hard}}, "status": status}))
}

fn range(mut bounds: Value) -> Value {
    bounds["type"] = json!("Container");
    object("v1", "LimitRange", "r", json!({"spec": {"limits": [bounds]}}))
}

#[test]
fn quotas_and_limit_ranges_judge_the_next_pod() {
    let default = |cpu| range(json!({"default": {"cpu": cpu}}));
    let scoped = json!({"spec": {"scopes": ["BestEffort"]}});
    for (rules, blocker) in [
        (vec![quota("pods", "2", "2")], ""),
        (vec![quota("pods", "1", "2")], "has too little of pods left"),
        (vec![merged(quota("pods", "1", "2"), scoped)], ""),
        (vec![quota("requests.cpu", "100m", "100m")], ""),
        (vec![quota("limits.cpu", "4", "0")], "counts limits.cpu"),
        (vec![quota("limits.cpu", "4", "0"), default("1")], ""),
        (vec![quota("limits.cpu", "4", "0"), default("3")], "has too little of limits.cpu"),
        (vec![default("10m")], "default cpu limit that is below the request"),
        (vec![range(json!({"min": {"memory": "1Gi"}}))], "higher memory request"),
        (vec![range(json!({"max": {"cpu": "1"}}))], ""),
    ] {
        dump(json!({}), rules).assert_blocked_by(blocker);
    }
}

#[test]
fn a_namespace_enforces_its_pod_security_level() {
    let host_network = json!({"hostNetwork": true});
    for (label, level, spec, blocker) in [
        ("enforce", "baseline", json!({}), ""),
        ("enforce", "baseline", host_network.clone(), "shares a namespace with its host"),
        ("enforce", "privileged", host_network.clone(), ""),
        ("warn", "restricted", host_network, ""),
        ("enforce", "restricted", json!({}), "allowPrivilegeEscalation"),
    ] {
        let labels = json!({format!("pod-security.kubernetes.io/{label}"): level});
        let apps = merged(namespace(APPS), json!({"metadata": {"labels": labels}}));
        dump(spec, [apps]).assert_blocked_by(blocker);
    }
}

#[test]
fn an_account_or_a_class_is_missing_only_where_others_were_collected() {
    let account = |name| object("v1", "ServiceAccount", name, json!({}));
    let class = |name| {
        let own = json!({"metadata": {"namespace": null}, "value": 1});
        object("scheduling.k8s.io/v1", "PriorityClass", name, own)
    };
    let spec = json!({"serviceAccountName": "robot", "priorityClassName": "gold"});
    for (found, blocker) in [
        (vec![], ""),
        (vec![account("robot"), class("gold")], ""),
        (vec![account("default")], "ServiceAccount apps/robot does not exist"),
        (vec![class("system-node-critical")], "PriorityClass gold does not exist"),
    ] {
        dump(spec.clone(), found).assert_blocked_by(blocker);
    }
    let unchecked = dump(spec, []).run(PLAN).stdout;
    assert!(unchecked.contains("ServiceAccounts, PriorityClasses"), "{unchecked}");
}

#[test]
fn a_webhook_without_pods_blocks_only_what_it_covers_and_only_if_it_fails_closed() {
    let elsewhere = json!({"matchLabels": {"kubernetes.io/metadata.name": "other"}});
    for (own, blocker) in [
        (json!({}), "no ready pod is behind its Service apps/gone"),
        (json!({"failurePolicy": "Ignore"}), ""),
        (json!({"namespaceSelector": elsewhere}), ""),
        (json!({"objectSelector": {"matchLabels": {"app": "db"}}}), ""),
    ] {
        let hook = json!({
            "name": "gone.example.com",
            "clientConfig": {"service": {"namespace": APPS, "name": "gone"}},
            "rules": [{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}],
        });
        let own = json!({"metadata": {"namespace": null}, "webhooks": [merged(hook, own)]});
        let kind = "MutatingWebhookConfiguration";
        let configuration = object("admissionregistration.k8s.io/v1", kind, "gone", own);
        dump(json!({}), [configuration, service("gone", 443)]).assert_blocked_by(blocker);
    }
}
