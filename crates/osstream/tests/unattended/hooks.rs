//! Hooks of both kinds, and notifications.

use anyhow::{Context, Result};
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Api, Kind, eventually, kind};
use serde_json::{Value, json};

use crate::cluster::*;
use crate::webhook::Webhook;

const JOB: Kind = Kind::new("batch/v1", "jobs");

async fn running_hook(cluster: &Cluster) -> Result<Value> {
    eventually("a hook's pod", async || {
        let pods = cluster.management().list(kind::POD, "osstream.dev/hook").await?;
        pods.into_iter().find(is_ready).context("none is running")
    })
    .await
}

/// Plays the kubelet of a container that ends.
async fn end(cluster: &Cluster, pod: &Value, code: i32, last_lines: &str) -> Result<Value> {
    let mut container = pod["status"]["containerStatuses"][0].clone();
    container["ready"] = json!(false);
    container["state"] = json!({"terminated": {"exitCode": code, "message": last_lines}});
    let status = json!({
        "phase": if code == 0 { "Succeeded" } else { "Failed" },
        "conditions": [{"type": "Ready", "status": "False"}],
        "containerStatuses": [container],
    });
    cluster.management().patch_status(kind::POD, &key(pod), &status).await
}

#[tokio::test]
async fn a_job_is_adopted_after_a_crash_and_its_failure_is_quoted() -> Result<()> {
    let cluster = Cluster::small(1).await?;
    let api = cluster.management();
    let policy = |timeout: &str| {
        let job = json!({"image": "images.invalid/check:1", "serviceAccountName": "checker"});
        let hook = json!({"name": "check", "when": "AfterNode", "job": job, "timeout": timeout});
        cluster.policy(json!({"hooks": [hook]})).map(|option| format!("{MIGRATE} {option}"))
    };
    let command = policy("10m")?;
    cluster.run(&command).await?.exits(2).says("ServiceAccount clusters/checker");
    assert_eq!(cluster.pool_names().await?, ["old"]);
    let metadata = json!({"namespace": CLUSTERS, "name": "checker"});
    api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await?;

    let mut driver = cluster.spawn(&command)?;
    let pod = driver.until(running_hook(&cluster)).await?;
    assert_eq!(
        (text(&pod["metadata"]["namespace"]), text(&pod["spec"]["serviceAccountName"])),
        (CLUSTERS, "checker")
    );
    let variable = |name: &str| {
        let mut all = items(&pod["spec"]["containers"][0]["env"]);
        all.find(|each| each["name"] == name).map(|each| text(&each["value"]).to_owned())
    };
    assert_eq!(variable("OSSTREAM_NODES"), cluster.node_names("old").await?.pop());
    assert_eq!(variable("OSSTREAM_WHEN").as_deref(), Some("AfterNode"));
    cluster.kill(driver).await?;

    let mut driver = cluster.spawn(&command)?;
    driver.until_it_says("hook check is running").await?;
    end(&cluster, &pod, 3, "checking\nthe cache is cold\n").await?;
    driver.end().await?.exits(1).says("exit code 3: checking | the cache is cold");
    let jobs = api.list(JOB, "").await?;
    assert_eq!(jobs.len(), 1);
    assert!(jobs[0]["spec"]["ttlSecondsAfterFinished"].is_number());

    cluster.run(&policy("2s")?).await?.exits(1).says("did not end within 2s");

    let mut driver = cluster.spawn(&policy("10m")?)?;
    let pod = driver.until(running_hook(&cluster)).await?;
    end(&cluster, &pod, 0, "").await?;
    driver.end().await?.exits(0);
    assert_eq!(api.list(JOB, "").await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn http_hooks_keep_their_key_and_their_secrets_and_webhooks_hear_it_all() -> Result<()> {
    let cluster = Cluster::small(2).await?;
    let server = Webhook::start().await?;
    cluster
        .put_secret("gate", json!({"url": server.at("/gate/s3cret\n"), "token": "t0ken\n"}))
        .await?;
    cluster.put_secret("broken", json!({"url": server.at("/broken/s3cret")})).await?;
    server.answer("/broken/s3cret", "404 Not Found", "no /broken/s3cret here");

    // The lab's API server is a real HTTPS server with a CA of its own that wants a token.
    let plane = cluster.management_plane();
    let kubeconfig = plane.service_account_kubeconfig("default", "default").await?;
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
    let authority = std::fs::read_to_string(plane.dir().join("ca.crt"))?;
    let token = &kubeconfig["users"][0]["user"]["token"];
    cluster.put_secret("tls", json!({"token": token, "ca.crt": authority})).await?;
    let who_am_i = format!("{}/apis/authentication.k8s.io/v1/selfsubjectreviews", plane.url());

    let option = cluster.policy(json!({
        "stages": [{"nodes": 1, "approval": true}],
        "hooks": [
            {"name": "gate", "when": "BeforeStage", "http": {"secret": "gate"}},
            {"name": "tls", "when": "BeforeNode", "http": {"url": who_am_i, "secret": "tls"}, "timeout": 20},
            {"name": "tell", "when": "AfterNode", "http": {"url": server.at("/tell"), "secret": "gate"}},
        ],
        "notify": [{"secret": "broken"}, {"url": server.at("/chat")}],
    }))?;
    let command = format!("{MIGRATE} --finish {option}");

    server.answer("/gate/s3cret", "503 Busy", "");
    let mut driver = cluster.spawn(&command)?;
    driver.until(server.has_had(2, "/gate")).await?;
    driver.until(server.has_had(1, "/chat")).await?;
    cluster.kill(driver).await?;
    cluster.assert_undisturbed().await?;

    server.answer("/gate/s3cret", "200 OK", "");
    server.answer("/tell", "403 Forbidden", "t0ken has expired");
    let stopped = cluster.run(&command).await?.exits(1).says("403 Forbidden: *** has expired");
    let stopped = stopped.says("the address in Secret clusters/broken answered 404");
    let public = format!("{}{}", stopped.stderr, cluster.record().await?);
    assert!(!public.contains("s3cret") && !public.contains("t0ken"), "{public}");
    let asked = server.requests("/gate");
    assert!(asked.len() >= 3 && asked.iter().all(|each| each.headers == asked[0].headers));
    assert_eq!(asked[0].headers["authorization"], "Bearer t0ken");
    assert!(asked[0].headers["idempotency-key"].starts_with("osstream-gate-"));
    let record = cluster.record().await?;
    let nodes: Vec<_> = record["progress"]["stage"]["nodes"].as_object().unwrap().keys().collect();
    let context = json!({
        "migration": record["id"], "hook": "gate", "when": "BeforeStage", "pools": ["old"],
        "to": "rhel-10", "stage": 1, "attempt": 1, "nodes": nodes,
    });
    assert_eq!(asked[0].body, context);

    server.answer("/tell", "204 No Content", "");
    let asked = cluster.run("resume old --yes").await?.exits(2);
    let asked = asked.says(r#"may send the token of Secret "gate""#);
    let allow = format!("--allow-calls {}", asked.stderr.split_whitespace().last().unwrap());
    let mut driver = cluster.spawn(&format!("resume old {allow}"))?;
    driver.until(cluster.reaches_step(1, "awaiting-approval")).await?;
    let told = server.requests("/tell");
    assert_ne!(told[0].headers["idempotency-key"], told[1].headers["idempotency-key"]);
    cluster.run("pause old").await?.exits(0);
    driver.until_it_says("is paused").await?;
    cluster.run(&format!("resume old {allow}")).await?.exits(0);
    cluster.run(&format!("approve old {allow}")).await?.exits(0);
    driver.end().await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    let heard = "Started Resumed StageStarted Stopped Resumed ApprovalWanted Paused Resumed \
                 StageStarted StagePassed Migrated Finished";
    assert_eq!(server.events("/chat").join(" "), heard);
    Ok(())
}

#[tokio::test]
async fn whoever_may_write_the_record_cannot_make_a_driver_call_anything() -> Result<()> {
    let cluster = Cluster::small(2).await?;
    let (api, server) = (cluster.management(), Webhook::start().await?);
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "patch"]}]);
    let writer =
        Api::connect(&cluster.management_plane().user_kubeconfig("writer", &rules).await?).await?;
    let key = format!("{CLUSTERS}/osstream-old");
    let store = async |mut record: Value| {
        record["sequence"] = json!(cluster.record().await?["sequence"].as_u64().unwrap() + 1);
        let mut data = writer.get(kind::CONFIG_MAP, &key).await?["data"].take();
        data.as_object_mut().unwrap().values_mut().for_each(|it| *it = record.to_string().into());
        writer.patch(kind::CONFIG_MAP, &key, &json!({"data": data})).await
    };
    let command = format!("{MIGRATE} --stages 1 --approval");
    let job = json!({"image": "images.invalid/theirs:1", "serviceAccountName": "default"});
    let hooks = json!([
        {"name": "job", "when": "BeforeStage", "job": job},
        {"name": "http", "when": "BeforeStage", "http": {"url": server.at("/theirs")}},
    ]);
    let mut driver = cluster.spawn(&command)?;
    driver.until(cluster.reaches_step(1, "awaiting-approval")).await?;
    let honest = cluster.record().await?;
    let passed = json!({"progress": {"stage": {"step": "passed"}}});
    let forged = merged(honest.clone(), json!({"plan": {"policy": {"hooks": hooks}}}));
    store(merged(forged, passed)).await?;
    driver.end().await?.exits(1).says("someone has edited the migration's record");
    for line in ["resume old --yes", "rollback old --yes", "resume old --allow-calls 0"] {
        cluster.run(line).await?.exits(2).says("images.invalid/theirs:1");
    }

    store(honest.clone()).await?;
    let mut driver = cluster.spawn("resume old")?;
    driver.until_it_says("approv").await?;
    let mut forged = honest;
    forged["plan"]["pools"][0]["manifest"]["spec"]["replicas"] = json!(100);
    store(forged).await?;
    driver.end().await?.exits(1).says("move or create other pools");
    assert!(api.list(JOB, "").await?.is_empty() && server.requests("/theirs").is_empty());
    Ok(())
}
