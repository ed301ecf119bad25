//! osstream's own NodePool on Cluster API, with the real operator: side by side, and then rolling.

use anyhow::Result;
use osstream_lab::Kind;
use osstream_lab::cluster_api::{DEBIAN, Version};
use osstream_lab::manifest::*;
use osstream_lab::object::items;
use serde_json::json;

use crate::cluster::{Cluster, NINE, TEN};
use crate::harness::{OWN, manifests, object};
use crate::program;

const POOL: Kind = Kind::new(OWN, "nodepools");

#[tokio::test]
async fn a_pool_moves_side_by_side_and_back_and_then_rolls_with_a_pause() -> Result<()> {
    let version = Version::V1Beta2;
    let cluster = Cluster::start(version, true).await?;
    let api = cluster.management();
    api.apply_yaml(&manifests(&["--node-pools"]).await?).await?;
    let images = [("rhel-9", NINE), ("rhel-10", TEN), ("trixie", "images.invalid/node:debian")];
    let machines = version.reference(version.machine_templates(), "DockerMachineTemplate", "base");
    let config = version.reference(version.bootstrap_templates(), "KubeadmConfigTemplate", "base");
    let spec = json!({
        "clusterName": CLUSTER_NAME, "version": "v1.34.0", "replicas": 2,
        "osImageStream": {"name": "rhel-9"}, "nodeLabels": {"tier": "front"},
        "bootImages": images.map(|(stream, image)| json!({"stream": stream, "image": image})),
        "platform": {"type": "ClusterAPI", "clusterAPI": {
            "infrastructureRef": machines, "bootstrap": {"configRef": config},
        }},
    });
    api.create(&version.machine_template("base", "none")).await?;
    api.create(&version.bootstrap_template("base", "")).await?;
    api.create(&object(OWN, "NodePool", "clusters/old", spec)).await?;
    let _operator = program::start(cluster.plane(), "operator --listen 127.0.0.1:0")?;
    api.wait_for(POOL, "clusters/old", |pool| pool["status"]["replicas"] == 2).await?;
    let recorder = cluster.deploy(json!({"tier": "front"})).await?;

    // The NodePool's MachineDeployment is not listed as a separate pool.
    cluster.run("snapshot saved.gz").await?.exits(0);
    for line in ["status -o json", "status -o json -f saved.gz"] {
        let status = cluster.run(line).await?.exits(0).json()?;
        let pools = items(&status["pools"]).map(|pool| [&pool["kind"], &pool["observed"]]);
        assert_eq!(json!(Vec::from_iter(pools)), json!([["NodePool", {"rhel-9": 2}]]));
    }
    cluster.run("plan old --to rhel-10 -f saved.gz").await?.exits(0);

    cluster.run("migrate old --to rhel-10 --yes --soak 0s").await?.exits(0);
    assert_eq!(cluster.systems_under("").await?, [RHEL_10]);
    cluster.run("rollback old").await?.exits(0);
    assert_eq!(cluster.systems_under("").await?, [RHEL_9]);
    assert_eq!(cluster.names(POOL).await?, ["old"]);
    cluster.assert_no_trace().await?;

    // No pod starts, so the roll-out cannot end before the pause.
    cluster.kubelets.hold();
    let line =
        "migrate old --to trixie --strategy rolling --accept one-way --yes --soak 0s --finish";
    let mut rolling = program::start(cluster.plane(), line)?;
    let has_stream = |pool: &serde_json::Value| pool["spec"]["osImageStream"]["name"] == "trixie";
    rolling.until(api.wait_for(POOL, "clusters/old", has_stream)).await?;
    cluster.run("pause old").await?.exits(0);
    assert_eq!(cluster.get(POOL, "old").await?["spec"]["pausedUntil"], "true");
    cluster.kubelets.release();
    cluster.run("resume old").await?.exits(0);
    rolling.end().await?.exits(0).says("Every node of clusters/old runs trixie");
    assert_eq!(cluster.systems_under("").await?, [DEBIAN]);
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    cluster.assert_no_trace().await
}
