//! Operators that move their own pods. Each stand-in copies what the file that
//! `model/operator/table.rs` names for it does, and nothing else.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Api, Kind, Webhook, kind};
use serde_json::{Value, json};

use super::harness::*;

const PLAN: &str = "plan old --to rhel-10";

/// Runs `story` while `reconcile` is called over and over.
async fn beside(
    reconcile: impl AsyncFn() -> Result<()>,
    story: impl Future<Output = Result<()>>,
) -> Result<()> {
    let operator = async {
        loop {
            if let Err(error) = reconcile().await {
                eprintln!("operator stand-in: {error:#}");
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        outcome = story => outcome,
        () = operator => unreachable!(),
    }
}

/// Applies a custom resource, and its CRD if that is missing.
async fn put(api: &Api, of: Kind, kind: &str, name: &str, fields: Value) -> Result<Value> {
    api.apply(&crd(of.api_version, kind, of.plural)).await?;
    let metadata = json!({"namespace": APPS, "name": name});
    let identity = json!({"apiVersion": of.api_version, "kind": kind, "metadata": metadata});
    api.apply(&merged(identity, fields)).await
}

async fn is_open(api: &Api, node: &str) -> Result<bool> {
    Ok(!node.is_empty() && !is_cordoned(&api.get(kind::NODE, node).await?))
}

fn labelled(pod: Value, labels: Value) -> Value {
    merged(pod, json!({"metadata": {"labels": labels}}))
}

/// A budget that allows no eviction of the one pod with these labels.
fn closed_budget(name: &str, labels: Value) -> Value {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": labels}});
    merged(merged(budget(name, 0), json!({"spec": null})), json!({"spec": spec}))
}

async fn are_ready(cluster: &Cluster, pods: &[&str]) -> Result<()> {
    for pod in pods {
        cluster.hosted().wait_for(kind::POD, &format!("{APPS}/{pod}"), is_ready).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_primary_is_switched_over_on_a_cordon_and_leaves_once_its_cluster_is_healthy()
-> Result<()> {
    const CLUSTER: Kind = Kind::new("postgresql.cnpg.io/v1", "clusters");
    const ROLE: &str = "cnpg.io/instanceRole";
    let cluster = Cluster::running(&[service("orders", 5432)]).await?;
    let (api, nodes) = (cluster.hosted(), cluster.node_names("old").await?);
    let owner = put(api, CLUSTER, "Cluster", "orders", json!({"spec": {"instances": 2}})).await?;
    let instance = |name, node, role| {
        labelled(pod_of(&owner, name, node), json!({"app": "orders", ROLE: role}))
    };
    api.create(&instance("orders-1", &nodes[0], "primary")).await?;
    api.create(&instance("orders-2", &nodes[1], "replica")).await?;
    api.create(&closed_budget("orders-primary", json!({ROLE: "primary"}))).await?;
    are_ready(&cluster, &["orders-1", "orders-2"]).await?;

    let is_catching_up = AtomicBool::new(false);
    let reconcile = async || {
        let pods = cluster.pods_of("orders").await?;
        for missing in ["orders-1", "orders-2"] {
            if pods.iter().all(|pod| name(pod) != missing) {
                is_catching_up.store(true, Ordering::Relaxed);
                api.create(&instance(missing, "", "replica")).await?;
            }
        }
        let phase = match is_catching_up.load(Ordering::Relaxed) {
            true => "Waiting for the instances to become active",
            false => "Cluster in healthy state",
        };
        let ready = pods.iter().filter(|pod| is_ready(pod)).count();
        let status = json!({"status": {"phase": phase, "readyInstances": ready}});
        api.patch(CLUSTER, &key(&owner), &status).await?;
        let with = |role| pods.iter().find(|pod| label(pod, ROLE) == Some(role) && is_ready(pod));
        if let (Some(primary), Some(standby)) = (with("primary"), with("replica"))
            && !is_open(api, node_of(primary)).await?
            && is_open(api, node_of(standby)).await?
        {
            for (pod, role) in [(standby, "primary"), (primary, "replica")] {
                api.patch(kind::POD, &key(pod), &labelled(json!({}), json!({ROLE: role}))).await?;
            }
        }
        Ok(())
    };
    let story = async {
        let removed = async || anyhow::Ok(cluster.recording().await?.removed);
        api.wait_for(CLUSTER, &key(&owner), |it| it["status"]["readyInstances"] == 2).await?;
        let mut migrate = cluster.spawn(MIGRATE)?;
        migrate.until_it_says("Waiting for the instances to become active").await?;
        let is_demoted = |pod: &Value| label(pod, ROLE) == Some("replica");
        migrate.until(api.wait_for(kind::POD, "apps/orders-1", is_demoted)).await?;
        assert_eq!(removed().await?, ["apps/orders-2"]);
        is_catching_up.store(false, Ordering::Relaxed);
        migrate.until(cluster.has_evicted(2)).await?;
        migrate.until(api.wait_for(kind::POD, "apps/orders-1", is_ready)).await?;
        assert!(!migrate.has_ended()?);
        is_catching_up.store(false, Ordering::Relaxed);
        migrate.end().await?.exits(0);
        assert_eq!(cluster.pools_holding("app=orders").await?, [CLONE]);

        is_catching_up.store(true, Ordering::Relaxed);
        let is_waiting = |it: &Value| text(&it["status"]["phase"]).starts_with("Waiting");
        api.wait_for(CLUSTER, &key(&owner), is_waiting).await?;
        let mut finish = cluster.spawn("finish old --yes")?;
        finish.until_it_says("Waiting for the instances to become active").await?;
        assert_eq!(cluster.pool_names().await?, ["old", CLONE]);
        is_catching_up.store(false, Ordering::Relaxed);
        finish.end().await?.exits(0);
        cluster.assert_only(CLONE, RHEL_10).await
    };
    beside(reconcile, story).await
}

#[tokio::test]
async fn a_refused_eviction_starts_a_live_migration_and_a_plan_does_not() -> Result<()> {
    const INSTANCE: Kind = Kind::new("kubevirt.io/v1", "virtualmachineinstances");
    let cluster = Cluster::running(&[service("tally", 22)]).await?;
    let api = cluster.hosted();
    let migratable = json!({
        "spec": {"evictionStrategy": "LiveMigrate"},
        "status": {"conditions": [{"type": "LiveMigratable", "status": "True"}]},
    });
    let owner = put(api, INSTANCE, "VirtualMachineInstance", "tally", migratable).await?;
    let launcher = |name| {
        let pod = labelled(pod_of(&owner, name, ""), json!({"app": "tally"}));
        merged(pod, json!({"spec": {"restartPolicy": "Never"}}))
    };
    api.create(&launcher("source")).await?;
    are_ready(&cluster, &["source"]).await?;

    let marker = api.clone();
    let admit = move |request: Value| {
        let api = marker.clone();
        async move {
            if request["dryRun"] != true {
                let marked = json!({"status": {"evacuationNodeName": "set"}});
                api.patch(INSTANCE, "apps/tally", &marked).await?;
            }
            Ok(Some(json!({"code": 429, "message": "Eviction triggered evacuation of VMI"})))
        }
    };
    let _webhook = Webhook::start(api, &owner, APPS, "pods/eviction", admit).await?;
    let is_marked = async || {
        anyhow::Ok(api.get(INSTANCE, "apps/tally").await?["status"]["evacuationNodeName"] == "set")
    };
    let reconcile = async || {
        match api.find(kind::POD, "apps/target").await? {
            None if is_marked().await? => _ = api.create(&launcher("target")).await?,
            Some(target) if is_ready(&target) => {
                api.patch_status(kind::POD, "apps/source", &json!({"phase": "Succeeded"})).await?;
            }
            _ => {}
        }
        Ok(())
    };
    let story = async {
        cluster.run(PLAN).await?.exits(0);
        assert!(!is_marked().await?);
        cluster.run(MIGRATE).await?.exits(0);
        assert_eq!(cluster.recording().await?.removed, NOTHING);
        assert_eq!(cluster.pools_holding("app=tally").await?, [CLONE]);
        Ok(())
    };
    beside(reconcile, story).await
}

#[tokio::test]
async fn a_storage_operator_opens_its_budget_once_the_last_replica_is_copied() -> Result<()> {
    let longhorn = |plural| Kind::new("longhorn.io/v1beta2", plural);
    let cluster = Cluster::running(&[deployment("web", 2)]).await?;
    let (api, node) = (cluster.hosted(), cluster.node_names("old").await?.remove(0));
    let replica_on = async |name: &str, node: &str| {
        let spec =
            json!({"volumeName": "scrolls", "nodeID": node, "healthyAt": "2026-01-05T08:00:00Z"});
        put(api, longhorn("replicas"), "Replica", name, json!({"spec": spec})).await
    };
    let set_policy = async |value: &str| {
        put(api, longhorn("settings"), "Setting", "node-drain-policy", json!({"value": value}))
            .await
    };
    let healthy = json!({"status": {"robustness": "healthy"}});
    put(api, longhorn("volumes"), "Volume", "scrolls", healthy).await?;
    replica_on("first", &node).await?;
    set_policy("block-if-contains-last-replica").await?;
    let owner = put(api, longhorn("instancemanagers"), "InstanceManager", "im", json!({})).await?;
    api.create(&pod_of(&owner, "manager", &node)).await?;
    api.create(&closed_budget("manager", json!({"app": "manager"}))).await?;
    are_ready(&cluster, &["manager"]).await?;

    let blocked = cluster.run(MIGRATE).await?.exits(1);
    blocked.says("last-replica").says("node-drain-policy").never_says("patch poddisruptionbudget");
    cluster.assert_undisturbed().await?;

    set_policy("block-for-eviction-if-contains-last-replica").await?;
    let is_copied = AtomicBool::new(false);
    let reconcile = async || {
        if is_copied.load(Ordering::Relaxed)
            && !is_open(api, &node).await?
            && api.find(kind::BUDGET, "apps/manager").await?.is_some()
        {
            replica_on("second", &cluster.node_names(CLONE).await?[0]).await?;
            api.delete(kind::BUDGET, "apps/manager").await?;
        }
        Ok(())
    };
    let story = async {
        let mut migrate = cluster.spawn(MIGRATE)?;
        migrate.until_it_says("Longhorn keeps this budget").await?;
        is_copied.store(true, Ordering::Relaxed);
        migrate.end().await?.exits(0).never_says("loosen");
        assert_eq!(cluster.pods_of("manager").await?.len(), 0);
        cluster.run("finish old --yes").await?.exits(0);
        cluster.assert_only(CLONE, RHEL_10).await
    };
    beside(reconcile, story).await
}
