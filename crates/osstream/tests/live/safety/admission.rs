//! What the API server is asked before a move, and the gates on an object's status.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::{items, text};
use osstream_lab::{Webhook, eventually, kind};
use serde_json::{Value, json};

use super::harness::*;

const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: owned}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: \"object.metadata.labels.app != 'web'\", message: web has no team}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: owned}
spec: {policyName: owned, validationActions: [Deny]}
";

/// The id and the message of each finding that is about admission.
async fn admission(cluster: &Cluster, options: &str) -> Result<Vec<String>> {
    let plan = cluster.run(&format!("plan old --to rhel-10 -o json {options}")).await?.json()?;
    let ids = ["admission", "pod-not-admitted", "eviction-refused"];
    let found = items(&plan["plans"][0]["findings"]).filter(|it| ids.contains(&text(&it["id"])));
    Ok(found.map(|it| format!("{}: {}", text(&it["id"]), text(&it["message"]))).collect())
}

#[tokio::test]
async fn dry_runs_find_what_a_policy_or_a_webhook_refuses_and_change_nothing() -> Result<()> {
    let workloads = [deployment("web", 2), stateful_set("db", 2), budget("db", 1), pod_quota(4)];
    let cluster = Cluster::running(&workloads).await?;
    let api = cluster.hosted();
    assert_eq!(admission(&cluster, "").await?, NOTHING);

    api.apply_yaml(POLICY).await?;
    eventually("the policy", async || {
        let path = format!("/api/v1/namespaces/{APPS}/pods?dryRun=All");
        let reply = api.post(&path, &bare_pod("web", "")).await;
        ensure!(format!("{reply:?}").contains("no team"), "{reply:?}");
        Ok(())
    })
    .await?;
    let guard = async |request: Value| {
        let is_guarded = text(&request["name"]).starts_with("db-");
        Ok(is_guarded.then(|| json!({"code": 429, "message": "a backup is running"})))
    };
    let _guard = Webhook::start(api, &deployment("db", 0), APPS, "pods/eviction", guard).await?;
    let found = admission(&cluster, "").await?;
    let has = |id: &str, words| found.iter().any(|it| it.starts_with(id) && it.contains(words));
    assert!(has("pod-not-admitted", "web has no team"), "{found:?}");
    assert!(has("eviction-refused", "a backup is running") && found.len() == 2, "{found:?}");
    cluster.run(MIGRATE).await?.exits(1).says("web has no team");

    let read = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let reader = cluster.management_plane().user_kubeconfig("reader", &read).await?;
    let reader = format!("--kubeconfig {0} --hosted-kubeconfig {0}", reader.display());
    cluster.run("snapshot saved.gz").await?.exits(0);
    for untried in [&reader, "-f saved.gz"] {
        let found = admission(&cluster, untried).await?;
        let [only] = &found[..] else { panic!("{untried}: {found:?}") };
        assert!(only.starts_with("admission") && only.contains("owned"), "{only}");
        assert!(only.contains("apps-db") && !only.contains("shows no"), "{only}");
    }
    assert_eq!(api.list(kind::POD, "").await?.len(), 4);
    cluster.assert_only("old", RHEL_9).await?;
    cluster.assert_undisturbed().await
}

#[tokio::test]
async fn a_move_waits_for_the_status_of_an_object_before_it_evicts_and_before_it_goes_on()
-> Result<()> {
    let cluster = Cluster::running(&[slow(deployment("web", 2))]).await?;
    let api = cluster.hosted();
    api.apply(&crd("example.com/v1", "Ledger", "ledgers")).await?;
    let report = async |health: &str| {
        let ledger = json!({
            "apiVersion": "example.com/v1", "kind": "Ledger",
            "metadata": {"namespace": APPS, "name": "main"}, "status": {"health": health},
        });
        api.apply(&ledger).await
    };
    let policy = "
soak: 0s
gates:
  objects:
    - {apiVersion: example.com/v1, kind: Ledger, namespace: apps, name: main,
       field: status.health, values: [green]}";
    std::fs::write(cluster.management_plane().dir().join("gate.yaml"), policy)?;

    let mut migrate = cluster.spawn("migrate old --to rhel-10 --yes --policy gate.yaml")?;
    migrate.until_it_says("Ledger apps/main does not exist").await?;
    cluster.assert_undisturbed().await?;
    report("green").await?;
    migrate.until(cluster.has_evicted(1)).await?;
    report("yellow").await?;
    migrate.until_it_says("has status.health yellow, and not green").await?;
    report("green").await?;
    migrate.end().await?.exits(0);
    cluster.assert_running_on(CLONE, RHEL_10).await
}
