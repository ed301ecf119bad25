//! `status --all-contexts`, on a real control plane beside a server that only hangs up.

use std::path::Path;

use anyhow::Result;
use osstream_lab::manifest::node_pool;
use osstream_lab::{Lab, Options, kind};
use serde_json::{Value, json};

use crate::{Run, osstream};

/// The lab's stand-ins share this thread, so the command must not block it.
async fn fleet(kubeconfig: &Value, file: &Path, format: &'static str) -> Result<Run> {
    std::fs::write(file, kubeconfig.to_string())?;
    let file = file.display().to_string();
    let run = move || osstream(&["status", "--all-contexts", "--kubeconfig", &file, "-o", format]);
    Ok(tokio::task::spawn_blocking(run).await?)
}

#[tokio::test]
async fn live_what_does_not_answer_is_reported_and_the_rest_is_shown() -> Result<()> {
    let lab = Lab::start(Options::default()).await?;
    lab.add_pool(&node_pool("old", 2)).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let server = format!("http://{}", listener.local_addr()?);
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });

    let file = lab.management_plane().dir().join("fleet.kubeconfig");
    let mut kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(lab.management_plane().kubeconfig())?)?;
    let down = json!({"name": "down", "context": {"cluster": "down"}});
    kubeconfig["contexts"] = json!([down, kubeconfig["contexts"][0]]);
    kubeconfig["clusters"] =
        json!([{"name": "down", "cluster": {"server": server}}, kubeconfig["clusters"][0]]);

    let run = fleet(&kubeconfig, &file, "json").await?.exits(0);
    assert!(run.stderr.starts_with("warning: context down: "), "{}", run.stderr);
    let status = run.json();
    let (pool, warning) = (&status["pools"][0], &status["warnings"][0]);
    assert_eq!((&pool["context"], &pool["observed"]), (&json!("lab"), &json!({"rhel-9": 2})));
    assert_eq!([&warning["context"], &warning["id"]], ["down", "cluster-unreachable"]);

    lab.management().delete(kind::SECRET, "clusters/demo-admin-kubeconfig").await?;
    let run = fleet(&kubeconfig, &file, "table").await?.exits(0);
    assert!(run.stderr.contains("context lab: the nodes of clusters/demo are not shown"));
    assert!(
        run.stdout.contains("lab       clusters/old") && run.stdout.contains("0 (pool says 2)")
    );

    kubeconfig["contexts"] = json!([down]);
    assert_eq!(fleet(&kubeconfig, &file, "table").await?.exits(2).stdout, "");
    Ok(())
}
