//! A Migration gives its author nothing that they could not have had.

use anyhow::{Result, ensure};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Kind, eventually, kind};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::program::Signal;
use crate::site::*;
use crate::webhook::Webhook;

const BINDING: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings");

#[track_caller]
fn assert_denied(answer: Result<Value>, account: &str) {
    let error = format!("{:#}", answer.expect_err("it was admitted"));
    assert!(error.contains(&format!("would act as ServiceAccount {account} for you")), "{error}");
}

fn job_hooks(accounts: &[&str]) -> Value {
    let hooks = accounts.iter().enumerate().map(|(at, account)| {
        let job = json!({"image": "images.invalid/hook:1", "serviceAccountName": account});
        json!({"name": format!("hook-{at}"), "when": "AfterStage", "job": job})
    });
    json!({"hooks": hooks.collect::<Vec<_>>()})
}

#[tokio::test]
async fn the_operator_does_only_what_the_author_may() -> Result<()> {
    let cluster = Cluster::small(2).await?;
    let api = cluster.management();
    let (allowed, other) = (Webhook::start().await?, Webhook::start().await?);
    let closed = cluster.install("").await?;
    let writes = json!({
        "apiGroups": ["osstream.dev", ""], "resources": ["migrations", "configmaps"], "verbs": ["*"],
    });
    let acts = json!({
        "apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"],
        "resourceNames": [ACCOUNT, "powerless"],
    });
    let lesser = cluster.user("lesser", json!([writes])).await?;
    let author = cluster.user("author", json!([acts, writes])).await?;

    // Who may write a Migration.
    let dry_run = format!("{}?dryRun=All", MIGRATION.path("clusters/").trim_end_matches('/'));
    let plain = migration("move", json!({"stages": [{"nodes": 1, "approval": true}]}));
    eventually("the policy to be in force", async || {
        ensure!(lesser.post(&dry_run, &plain).await.is_err(), "it admits anyone");
        author.post(&dry_run, &plain).await
    })
    .await?;
    assert_denied(lesser.create(&plain).await, ACCOUNT);
    let mut accounts = [ACCOUNT; 16];
    author.post(&dry_run, &migration("move", job_hooks(&accounts))).await?;
    accounts[15] = "default";
    assert_denied(author.create(&migration("move", job_hooks(&accounts))).await, "default");
    author.create(&plain).await?;
    assert_denied(lesser.patch(MIGRATION, MOVE, &json!({"spec": {"finish": true}})).await, ACCOUNT);

    // By default the operator may impersonate no ServiceAccount, and call no URL.
    let operator = cluster.operator(&closed).await?;
    cluster.says(MOVE, "create rolebinding osstream-migration-runner").await?;
    cluster.install("--migration-namespace clusters").await?;
    cluster.says(MOVE, "may not call the server or proxy in Secret").await?;
    operator.process.stop(Signal::Interrupt).await?.exits(0);
    cluster.edit(MOVE, json!({"paused": true})).await?;
    let operator = cluster.operator(&cluster.install_for(&[&allowed.at("/team")]).await?).await?;
    assert_eq!(
        cluster.becomes(MOVE, "Paused").await?["status"]["moves"][0]["plan"]["verdict"],
        "ready"
    );

    // It reaches only the pools that its account may.
    author.create(&migration("weak", json!({"serviceAccountName": "powerless"}))).await?;
    cluster.says("clusters/weak", "account may not list configmaps").await?;
    author.create(&migration("far", json!({"pools": ["elsewhere/old"]}))).await?;
    cluster.says("clusters/far", "is in another namespace").await?;
    let role = Kind::new("rbac.authorization.k8s.io/v1", "roles");
    let mut rules = api.get(role, "clusters/osstream-migrator").await?["rules"].take();
    rules[0]["verbs"] = json!(["get", "list", "watch"]);
    api.patch(role, "clusters/osstream-migrator", &json!({"rules": rules})).await?;
    cluster.edit(MOVE, json!({"attempt": 2})).await?;
    cluster.says(MOVE, "account may not patch nodepools").await?;
    api.apply_yaml(from_the_manual("kind: ServiceAccount")?).await?;

    // The URL that must be allowed is the one finally called, even if it comes from a Secret.
    cluster.put_secret("hook", json!({"url": other.at("/s3cret")})).await?;
    let hook = |http| json!({"hooks": [{"name": "ask", "when": "BeforeStage", "http": http}]});
    for (http, named) in [
        (json!({"url": other.at("/team")}), other.at("/team")),
        (json!({"url": allowed.at("/team/../admin")}), "/team/../admin".into()),
        (json!({"secret": "hook"}), "the address in Secret clusters/hook".into()),
    ] {
        cluster.edit(MOVE, merged(hook(http), json!({"paused": false}))).await?;
        let refused = cluster.says(MOVE, &named).await?;
        assert_eq!(condition(&refused, "Degraded")["reason"], "AddressNotAllowed");
    }
    assert_eq!(cluster.pool_names().await?, ["old"]);
    allowed.answer("/team/hook", &format!("307 Moved\r\nLocation: {}", other.at("/s3cret")), "");
    cluster.put_secret("hook", json!({"url": allowed.at("/team/hook")})).await?;
    cluster.edit(MOVE, json!({"attempt": 3})).await?;
    cluster.says(MOVE, "redirects are not followed").await?;
    cluster.put_secret("hook", json!({"url": other.at("/s3cret")})).await?;
    cluster.run("resume old").await?.exits(0);
    cluster.says(MOVE, "may not call the address in Secret").await?;
    cluster.edit(MOVE, json!({"hooks": null})).await?;
    cluster.becomes(MOVE, "AwaitingApproval").await?;
    assert_eq!((allowed.requests("/").len(), other.requests("/").len()), (1, 0));

    // The record cannot be edited, unlabelled or made anew by a lesser user.
    let (mut forged, stored) = (cluster.record().await?, api.get(kind::CONFIG_MAP, RECORD).await?);
    forged["sequence"] = json!(1000);
    forged["progress"]["stage"]["step"] = json!("passed");
    let data = json!({"data": {"migration.json": forged.to_string()}});
    let unlabelled = json!({"metadata": {"labels": {"osstream.dev/run-as": null}}});
    assert_denied(lesser.patch(kind::CONFIG_MAP, RECORD, &data).await, ACCOUNT);
    assert_denied(lesser.patch(kind::CONFIG_MAP, RECORD, &unlabelled).await, ACCOUNT);
    let log = operator.process.stop(Signal::Interrupt).await?.exits(0).stderr;
    lesser.delete(kind::CONFIG_MAP, RECORD).await?;
    let copy =
        merged(merged(stored, data), json!({"metadata": {"resourceVersion": null, "uid": null}}));
    assert_denied(lesser.create(&copy).await, ACCOUNT);
    let planted = lesser.create(&merged(copy, unlabelled)).await?;
    let _operator = cluster.operator(&cluster.install_for(&[]).await?).await?;
    cluster.says(MOVE, "was deleted or replaced").await?;
    assert_eq!(api.get(kind::CONFIG_MAP, RECORD).await?, planted);
    assert!(!format!("{log}{}", cluster.events().await?).contains("s3cret"));

    // Without the policy anyone can write a Migration, and none is run.
    api.delete(BINDING, "osstream-migration-author").await?;
    let unchecked = migration("unchecked", json!({}));
    eventually("the policy to go", async || lesser.create(&unchecked).await).await?;
    cluster.says("clusters/unchecked", "is not in force").await?;
    // Creation times count in seconds.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    cluster.install_for(&[]).await?;
    cluster.says("clusters/unchecked", "is older than").await.map(drop)
}
