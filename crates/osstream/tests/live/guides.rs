//! The guides for HyperShift and for any nodes, played from their own text.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::manual::Guide;
use osstream_lab::object::{POOL, annotation, is_cordoned, is_movable, key, label, node_of};
use osstream_lab::{Availability, ControlPlane, Kubelets, Options, Parts, Recorder, kind};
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

#[tokio::test]
async fn the_guide_for_any_nodes_empties_a_group_and_goes_back() -> Result<()> {
    let plane = ControlPlane::start(Parts::Full).await?;
    let (api, _kubelets) =
        (plane.api(), Kubelets::start(plane.api(), Options::default().pod_start));
    let add_group = async |group: &str, os: &str| {
        let labels = json!({"metadata": {"labels": {POOL: null, "nodegroup": group}}});
        for number in 1..=2 {
            api.create(&merged(node(&format!("{group}-{number}"), "", os), labels.clone())).await?;
        }
        anyhow::Ok(())
    };
    let assert_pods_on = async |group: &str, cordoned: [&str; 2]| {
        let (pods, nodes) = (api.list(kind::POD, "").await?, api.list(kind::NODE, "").await?);
        let moved = pods.iter().filter(|pod| is_movable(pod) && node_of(pod).starts_with(group));
        assert_eq!(moved.count(), 4);
        assert!(nodes.iter().filter(|node| is_cordoned(node)).map(key).eq(cordoned));
        anyhow::Ok(())
    };
    add_group("old", "Ubuntu 22.04.5 LTS").await?;
    for object in [namespace(APPS), deployment("web", 4), budget("web", 2)] {
        api.apply(&object).await?;
    }
    api.wait_until_settled().await?;
    add_group("new", "Ubuntu 24.04.3 LTS").await?;
    let recorder = Recorder::start(api).await?;
    let mut guide = Guide::open("any-nodes", OSSTREAM, &plane)?;

    guide.play("Plan").await?;
    assert!(recorder.recording().await?.cordoned.is_empty());
    guide.play("Move").await?;
    assert_pods_on("new", ["old-1", "old-2"]).await?;
    guide.play("Or go back").await?;
    assert_pods_on("old", ["new-1", "new-2"]).await?;
    assert_eq!(recorder.recording().await?.budgets_exceeded, NOTHING);
    guide.close()
}
