//! A Migration of a group of nodes.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{POOL, node_of};
use osstream_lab::{Options, kind};
use serde_json::json;

use crate::cluster::Cluster;
use crate::site::{ACCOUNT, migration};

#[tokio::test]
async fn a_group_moves_into_another_of_the_same_os() -> Result<()> {
    let cluster = Cluster::start(Options::default(), &[], &[]).await?;
    let api = cluster.management();
    let add_group = async |group: &str| {
        let labels = json!({"metadata": {"labels": {POOL: null, "agentpool": group}}});
        api.create(&merged(node(group, "", "Ubuntu 24.04.3 LTS"), labels)).await
    };
    add_group("old").await?;
    cluster.deploy(&[deployment("web", 2)]).await?;
    add_group("new").await?;
    let line = cluster.install("--migration-namespace kube-system").await?;
    cluster.kubectl(&format!("-n kube-system create serviceaccount {ACCOUNT}")).await?;
    let role = format!("--clusterrole cluster-admin --serviceaccount kube-system:{ACCOUNT}");
    cluster.kubectl(&format!("create clusterrolebinding migrator {role}")).await?;
    let _operator = cluster.operator(&line).await?;

    let wanted = migration(
        "move",
        json!({"to": "ubuntu-24.04", "into": "new", "accept": ["runc", {"id": "bare-pod", "reason": "scratch", "until": "2020-01-01"}]}),
    );
    api.create(&merged(wanted, json!({"metadata": {"namespace": "kube-system"}}))).await?;
    cluster.becomes("kube-system/move", "Migrated").await?;
    cluster.edit("kube-system/move", json!({"finish": true})).await?;
    let ended = cluster.ends("kube-system/move", "Finished").await?;
    assert_eq!(ended["status"]["moves"][0]["to"], "ubuntu-24.04");
    assert!(ended["status"].to_string().contains("waiver-expired"), "{ended:#}");
    cluster.run("report old").await?.exits(0).says(ACCOUNT).says("runc").never_says("scratch");
    assert!(api.list(kind::POD, "").await?.iter().all(|pod| node_of(pod) == "new"));
    Ok(())
}
