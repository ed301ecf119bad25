//! What the operator and the agent log.

use anyhow::{Context, Result};
use osstream_lab::eventually;
use osstream_lab::manifest::merged;
use serde_json::json;

use crate::fleet::*;

#[tokio::test]
async fn each_line_names_its_reconcile_or_step_and_no_secret() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    fleet.add_pool("worker", "rhel-9", &["a"]).await?;
    let secret = config_with_file("50-secret", "worker", "/etc/secret", "hunter2");
    let argument = json!({"spec": {"kernelArguments": ["rd.iscsi.password=hunter2"]}});
    fleet.api.apply(&merged(secret, argument)).await?;
    eventually("the file", async || fleet.machine("a").read("/etc/secret").context("no file"))
        .await?;
    let pool = fleet.wait_for_pool("worker", "rhel-9").await?;
    let config = pool["spec"]["configuration"]["name"].as_str().context("no config")?;

    let operator = fleet.operator.as_ref().context("no operator runs")?.log();
    for line in [
        format!("reconcile{{controller=render object=worker}}: the pool's config is now {config}"),
        format!("reconcile{{controller=pool object=worker}}: updating the node to {config}"),
    ] {
        assert!(operator.contains(&line), "{line}");
    }
    let agent = fleet.hosts["a"].log();
    for step in ["prepare", "begin", "stage", "record-undo", "write-files", "reboot", "finish"] {
        assert!(
            agent.contains(&format!("update{{step={step} config={config}}}: started")),
            "{step}"
        );
    }
    assert!(!operator.contains("hunter2") && !agent.contains("hunter2"));
    fleet.finish().await
}
