//! The PromQL gate, on a real Prometheus.

use anyhow::{Result, ensure};
use osstream_lab::manifest::RHEL_9;
use osstream_lab::{Prometheus, eventually};
use serde_json::json;

use crate::cluster::*;
use crate::site::*;
use crate::webhook::Webhook;

#[tokio::test]
async fn a_query_holds_a_move_without_data_and_turns_it_back_on_bad_data() -> Result<()> {
    if !Prometheus::is_installed() {
        return Ok(());
    }
    let cluster = Cluster::small(2).await?;
    let app = Webhook::start().await?;
    app.answer("/metrics", "200 OK", "");
    let prometheus = Prometheus::start("app", app.url.trim_start_matches("http://"), &json!({}))?;
    let shows = async |metric: &str, value: u32| {
        eventually("a scrape", async || {
            let answer =
                http_get(prometheus.port, &format!("/api/v1/query?query={metric}")).await?;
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
        let server = json!({"url": format!("{}/", prometheus.url())});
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
