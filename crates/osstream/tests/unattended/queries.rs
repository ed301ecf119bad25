//! The PromQL gate, on a real Prometheus.

use std::fs;
use std::io::ErrorKind;
use std::process::Stdio;

use anyhow::{Result, ensure};
use osstream_lab::eventually;
use osstream_lab::manifest::RHEL_9;
use serde_json::json;
use tokio::process::Command;

use crate::cluster::*;
use crate::site::*;
use crate::webhook::Webhook;

#[tokio::test]
async fn a_query_holds_a_move_without_data_and_turns_it_back_on_bad_data() -> Result<()> {
    let is_missing = |error: std::io::Error| error.kind() == ErrorKind::NotFound;
    if Command::new("prometheus").arg("--version").output().await.is_err_and(is_missing) {
        ensure!(std::env::var_os("CI").is_none(), "prometheus is not installed");
        println!("skipped: prometheus is not installed");
        return Ok(());
    }
    let cluster = Cluster::small(2).await?;
    let (app, port, dir) = (Webhook::start().await?, free_port()?, tempfile::tempdir()?);
    let scrape = json!({
        "job_name": "app", "scrape_interval": "1s",
        "static_configs": [{"targets": [app.url.trim_start_matches("http://")]}],
    });
    fs::write(dir.path().join("config.yml"), json!({"scrape_configs": [scrape]}).to_string())?;
    app.answer("/metrics", "200 OK", "");
    let _prometheus = Command::new("prometheus")
        .args(["--config.file=config.yml", "--storage.tsdb.path=data"])
        .arg(format!("--web.listen-address=127.0.0.1:{port}"))
        .current_dir(dir.path())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let shows = async |metric: &str, value: u32| {
        eventually("a scrape", async || {
            let answer = http_get(port, &format!("/api/v1/query?query={metric}")).await?;
            ensure!(answer.contains(&format!(",\"{value}\"]")), "{answer}");
            Ok(())
        })
        .await
    };
    let report = async |errors: u32| {
        let series = format!("errors{{app=\"web\"}} {errors}\nerrors{{app=\"db\"}} 0\n");
        app.answer("/metrics", "200 OK", &series);
        shows("errors", errors).await
    };
    let migrate = |query: &str| {
        let server = json!({"url": format!("http://127.0.0.1:{port}/")});
        let query =
            json!({"name": "errors", "server": server, "query": query, "maxIncrease": "50%"});
        let option = cluster.policy(json!({
            "stages": [{"nodes": 1, "approval": true}], "onFailure": "Rollback",
            "gates": {"grace": "10s", "queries": [query]},
        }))?;
        cluster.spawn(&format!("{MIGRATE} {option}"))
    };
    shows("up", 1).await?;

    migrate("errors{")?.end().await?.exits(1).says("refused it").says("parse error");
    let errors = r#"errors{app=~"web|db"} + 0"#;
    migrate(errors)?.end().await?.exits(1).says("a gate has no data").says("its answer is empty");
    cluster.assert_undisturbed().await?;

    report(10).await?;
    let mut driver = migrate(errors)?;
    driver.until(cluster.reaches_step(1, "awaiting-approval")).await?;
    report(16).await?;
    driver.end().await?.exits(1).says("rolled back").says("query errors rose from 10 to 16");
    cluster.assert_only("old", RHEL_9).await
}
