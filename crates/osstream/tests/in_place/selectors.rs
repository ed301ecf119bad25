//! A pool whose node selector is invalid.

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::object::condition;
use serde_json::json;

use crate::fleet::*;
use crate::installed::*;

#[tokio::test]
async fn an_invalid_selector_degrades_its_pool_and_leaves_its_nodes_alone() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    let api = fleet.api.clone();
    fleet.add_pool("worker", "rhel-9", &["a"]).await?;
    fleet.add_pool("infra", "rhel-9", &["x"]).await?;
    // As is usual, the custom pool's node also has the label of `worker`.
    let both = json!({"metadata": {"labels": {role("worker"): ""}}});
    let before = api.patch(kind::NODE, "x", &both).await?;

    let typo = json!([{"key": role("infra"), "operator": "Exist"}]);
    fleet.edit_pool("infra", json!({"nodeSelector": {"matchExpressions": typo}})).await?;
    let infra =
        fleet.wait_for_message((POOL, "infra"), "Degraded", "is \"Exist\"; write In").await?;
    assert_eq!(condition(&infra, "Degraded")["reason"], "InvalidNodeSelector");
    assert!(holds(&infra, "Degraded") && !holds(&infra, "Updated") && !holds(&infra, "Updating"));
    assert_eq!(infra["status"]["machineCount"], 1);

    // Neither pool updates the node, and `worker` goes on with its own.
    fleet.set_stream("infra", "rhel-10").await?;
    fleet.set_stream("worker", "rhel-10").await?;
    assert_eq!(fleet.wait_for_pool("worker", "rhel-10").await?["status"]["machineCount"], 1);
    let after = api.get(kind::NODE, "x").await?;
    assert_eq!(after["metadata"]["annotations"], before["metadata"]["annotations"]);
    assert_eq!((fleet.most_down(&["x"]), fleet.machine("x").reboots()), (0, 0));

    fleet.edit_pool("infra", json!({"nodeSelector": {"matchExpressions": null}})).await?;
    assert!(!holds(&fleet.wait_for_pool("infra", "rhel-10").await?, "Degraded"));
    assert_eq!(fleet.machine("x").reboots(), 1);
    fleet.finish().await
}
