//! The guide for HyperShift, played from its own text.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::manual::Guide;
use osstream_lab::object::{annotation, label};
use osstream_lab::{Availability, Options};
use serde_json::json;

use crate::cluster::*;

const OSSTREAM: &str = env!("CARGO_BIN_EXE_osstream");

#[tokio::test]
async fn the_hypershift_guide_moves_a_pool_across_two_api_servers_and_back() -> Result<()> {
    const NEW: &str = "workers-rhel-10";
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
    let pool = merged(autoscaled_pool("workers", 3, 5), particulars);
    let on_front = json!({"spec": {"template": {"spec": {"nodeSelector": {"tier": "front"}}}}});
    let workloads = [shop(), vec![merged(deployment("edge", 2), on_front)]].concat();
    let mut cluster = Cluster::start(options, &[pool], &workloads).await?;
    let old = cluster.pool("workers").await?;
    let mut guide = Guide::open("hypershift", OSSTREAM, cluster.management_plane())?;

    guide.play("Plan").await?;
    cluster.assert_undisturbed().await?;
    guide.play("Move").await?;
    guide.play("Or roll back").await?;
    cluster.assert_only("workers", RHEL_9).await?;

    cluster.restart_recording().await?;
    guide.play("Move").await?;
    guide.play("Finish").await?;
    cluster.assert_only(NEW, RHEL_10).await?;
    let clone = cluster.pool(NEW).await?;
    let on_10 = json!({"osImageStream": {"name": "rhel-10"}});
    assert_eq!(clone["spec"], merged(old["spec"].clone(), on_10));
    assert_eq!(label(&clone, "team"), Some("shop"));
    assert_eq!(annotation(&clone, "example.com/cost-centre"), Some("7"));
    let recording = cluster.recording().await?;
    assert_eq!(recording.availability["apps/web"], Availability { at_start: 4, lowest: 3 });
    assert_eq!(recording.availability["apps/mailer"], Availability { at_start: 2, lowest: 1 });
    assert_eq!((recording.removed.len(), recording.moved_twice.len()), (10, 0), "{recording:?}");

    // After `finish`, one command goes back, under the old name too.
    cluster.restart_recording().await?;
    let back = "migrate workers --to rhel-9 --yes --soak 0s --finish --kubeconfig admin.kubeconfig";
    cluster.run(back).await?.exits(0);
    let back = cluster.pool_names().await?.remove(0);
    cluster.assert_only(&back, RHEL_9).await?;
    assert_eq!(cluster.pool(&back).await?["spec"], old["spec"]);
    guide.close()
}
