//! The command line and the spec, both at work on one move.

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::manifest::merged;
use osstream_lab::object::*;
use serde_json::json;

use crate::cluster::*;
use crate::site::*;

const DETACHED: &str = "clusters/old-rhel-10";

#[tokio::test]
async fn every_command_works_on_a_move_that_the_operator_drives() -> Result<()> {
    let cluster = Cluster::small(2).await?;
    let detach = format!("{MIGRATE} --approval --detach");
    cluster.run(&detach).await?.exits(2).says("osstream install");
    let _operator = cluster.operator(&cluster.install_for(&[]).await?).await?;

    cluster.run(&detach).await?.exits(0).says("Migration clusters/old-rhel-10");
    cluster.becomes(DETACHED, "AwaitingApproval").await?;
    let sequence = cluster.record().await?["sequence"].take();
    cluster.run(&detach).await?.exits(0);
    assert_eq!(cluster.record().await?["sequence"], sequence);
    let status = cluster.run("status -o json").await?.exits(0).json()?;
    assert_eq!(status["pools"][0]["migration"]["resource"], "old-rhel-10");

    // A pause from the command line outlasts an edit of the spec, and the spec's outlasts `resume`.
    cluster.run("pause old").await?.exits(0);
    cluster.edit(DETACHED, json!({"stallTimeout": "1h"})).await?;
    cluster.becomes(DETACHED, "Paused").await?;
    assert_eq!(cluster.record().await?["plan"]["timeouts"]["stallSeconds"], 3600);
    cluster.run("resume old").await?.exits(0);
    cluster.becomes(DETACHED, "AwaitingApproval").await?;
    cluster.edit(DETACHED, json!({"paused": true, "carryLabels": true})).await?;
    let refused = cluster.becomes(DETACHED, "Paused").await?;
    assert_eq!(condition(&refused, "Degraded")["reason"], "SpecRefused");
    cluster.run("resume old").await?.exits(1).says("pauses the move");
    cluster.edit(DETACHED, json!({"paused": null, "carryLabels": null})).await?;
    cluster.becomes(DETACHED, "AwaitingApproval").await?;

    let mut follower = cluster.spawn(MIGRATE)?;
    follower.until_it_says("awaits approval").await?;
    cluster.run("rollback old").await?.exits(0).says("is rolled back");
    follower.end().await?.exits(1).says("rolled back");
    cluster.ends(DETACHED, "RolledBack").await?;
    cluster.assert_left_with(&["old"]).await?;

    cluster.edit(DETACHED, json!({"attempt": 2})).await?;
    cluster.becomes(DETACHED, "AwaitingApproval").await?;
    cluster.run("approve old -o json").await?.exits(0).json()?;
    cluster.run(MIGRATE).await?.exits(0).says("The pods have left");
    cluster.run("finish old").await?.exits(0).says("has replaced");
    cluster.ends(DETACHED, "Finished").await?;
    cluster.assert_left_with(&[CLONE]).await?;
    cluster.recording().await.map(drop)
}

#[tokio::test]
async fn a_pool_has_one_record_whoever_began_it() -> Result<()> {
    let cluster = Cluster::small(2).await?;
    let _operator = cluster.operator(&cluster.install_for(&[]).await?).await?;
    let api = cluster.management();

    cluster.run(&format!("{MIGRATE} --provision-only")).await?.exits(0);
    let by_hand = cluster.record().await?;
    api.apply(&migration("move", json!({"stages": [{"nodes": 1, "approval": true}]}))).await?;
    cluster.says(MOVE, "this Migration did not begin").await?;
    assert_eq!(cluster.record().await?, by_hand);
    cluster.run("rollback old").await?.exits(0);
    cluster.edit(MOVE, json!({"attempt": 2})).await?;
    cluster.becomes(MOVE, "AwaitingApproval").await?;

    // A record of a later release is refused, and left as it is.
    let current = cluster.record().await?;
    let store = async |record: &serde_json::Value| {
        let data = json!({"data": {"migration.json": record.to_string()}});
        api.patch(kind::CONFIG_MAP, RECORD, &data).await
    };
    let newer = store(&merged(current.clone(), json!({"formatVersion": 99}))).await?;
    cluster.edit(MOVE, json!({"rollback": true})).await?;
    assert!(message(&cluster.becomes(MOVE, "Refused").await?).contains("format 99"));
    assert_eq!(api.get(kind::CONFIG_MAP, RECORD).await?, newer);
    store(&current).await?;
    let undone = cluster.ends(MOVE, "RolledBack").await?;
    assert_eq!(condition(&undone, "Ready")["status"], "True");
    cluster.assert_left_with(&["old"]).await?;

    // A Migration that is deleted in the middle of a drain quiesces, and says why.
    cluster.kubelets.hold();
    cluster.edit(MOVE, json!({"rollback": null})).await?;
    cluster.says(MOVE, "is not ready").await?;
    assert_eq!(cluster.cordoned().await?, cluster.node_names("old").await?);
    api.delete(MIGRATION, MOVE).await?;
    api.wait_until_gone(MIGRATION, MOVE).await?;
    cluster.kubelets.release();
    assert_eq!(cluster.cordoned().await?, NOTHING);
    let record = cluster.record().await?;
    assert_eq!(record["progress"]["stopped"]["reason"], "Migration clusters/move was deleted");
    assert!(record["owner"].is_null(), "{record}");
    cluster.has_event("Released").await?;
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_left_with(&["old"]).await?;
    cluster.recording().await.map(drop)
}
