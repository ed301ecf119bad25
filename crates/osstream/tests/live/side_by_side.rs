//! The main job, from one command to one pool left.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{annotation, label};
use osstream_lab::{Availability, Crds, Options, shared};
use serde_json::json;

use crate::cluster::*;

#[tokio::test]
async fn one_command_moves_a_pool_across_two_api_servers_and_another_moves_it_back() -> Result<()> {
    let options = Options { two_api_servers: true, ..Options::default() };
    let particulars = json!({
        "metadata": {"labels": {"team": "shop"}, "annotations": {"example.com/cost-centre": "7"}},
        "spec": {
            "nodeLabels": {"tier": "front"},
            "taints": [{"key": "tier", "value": "front", "effect": "PreferNoSchedule"}],
            "nodeDrainTimeout": "10m0s",
            "platform": {"aws": {"subnet": {"id": "subnet-0b"}}},
        },
    });
    let pool = merged(autoscaled_pool("old", 3, 5), particulars);
    let on_front = json!({"spec": {"template": {"spec": {"nodeSelector": {"tier": "front"}}}}});
    let workloads = [shop(), vec![merged(deployment("edge", 2), on_front)]].concat();
    let mut cluster = Cluster::start(options, &[pool], &workloads).await?;
    let old = cluster.pool("old").await?;

    cluster.run(&format!("{MIGRATE} --finish --kubeconfig admin.kubeconfig")).await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    let clone = cluster.pool(CLONE).await?;
    let on_10 = json!({"osImageStream": {"name": "rhel-10"}});
    assert_eq!(clone["spec"], merged(old["spec"].clone(), on_10));
    assert_eq!(label(&clone, "team"), Some("shop"));
    assert_eq!(annotation(&clone, "example.com/cost-centre"), Some("7"));
    let testimony = cluster.testimony().await?;
    assert_eq!(testimony.availability["apps/web"], Availability { at_start: 4, lowest: 3 });
    assert_eq!(testimony.availability["apps/mailer"], Availability { at_start: 2, lowest: 1 });
    assert_eq!((testimony.removed.len(), testimony.moved_twice.len()), (10, 0), "{testimony:?}");

    cluster.turn_page().await?;
    cluster.run(&format!("migrate {CLONE} --to rhel-9 --yes --finish")).await?.exits(0);
    let back = cluster.pool_names().await?.remove(0);
    cluster.assert_only(&back, RHEL_9).await?;
    assert_eq!(cluster.pool(&back).await?["spec"], old["spec"]);
    Ok(())
}

#[tokio::test]
async fn hypershifts_own_schemas_accept_every_write() -> Result<()> {
    let Some(crds) = shared("upstream/crds") else { return Ok(()) };
    let options = Options { crds: Crds::Upstream(crds), ..Options::default() };
    let mut cluster = Cluster::start(options, &[autoscaled_pool("old", 2, 4)], &shop()).await?;
    let spec = cluster.pool("old").await?["spec"].take();

    cluster.run(MIGRATE).await?.exits(0);
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await?;
    assert_eq!(cluster.pool("old").await?["spec"], spec);

    cluster.turn_page().await?;
    cluster.run(&format!("{MIGRATE} --finish")).await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await
}
