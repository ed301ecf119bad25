//! Each remedy, on a real API server.

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use osstream_lab::{Kind, Options, kind};
use serde_json::json;

use crate::cluster::*;

const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "horizontalpodautoscalers");

#[tokio::test]
async fn a_surge_keeps_lone_pods_up_and_is_taken_back() -> Result<()> {
    let autoscaler = json!({
        "apiVersion": AUTOSCALER.api_version, "kind": "HorizontalPodAutoscaler",
        "metadata": {"namespace": APPS, "name": "scaled"},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"},
            "minReplicas": 1, "maxReplicas": 1,
        },
    });
    let all_needed = json!({"spec": {"maxUnavailable": null, "minAvailable": 1}});
    let workloads = [
        deployment("lone", 1),
        merged(budget("lone", 0), all_needed),
        deployment("scaled", 1),
        autoscaler,
    ];
    let cluster = Cluster::start(Options::default(), &[node_pool("old", 1)], &workloads).await?;
    cluster.run(MIGRATE).await?.exits(1).says("budget-no-headroom");

    let moved = cluster.run(&format!("{MIGRATE} --surge --finish")).await?.exits(0);
    moved
        .says("scale Deployment apps/lone from 1 to 2")
        .says("HorizontalPodAutoscaler apps/scaled from 1 to 2");
    let api = cluster.hosted();
    let bounds = api.get(AUTOSCALER, "apps/scaled").await?["spec"].take();
    assert_eq!((&bounds["minReplicas"], &bounds["maxReplicas"]), (&json!(1), &json!(1)));
    for name in ["apps/lone", "apps/scaled"] {
        api.wait_for(kind::DEPLOYMENT, name, |now| now["spec"]["replicas"] == 1).await?;
    }
    api.wait_until_settled().await?;
    cluster.assert_only(CLONE, RHEL_10).await?;
    let availability = cluster.testimony().await?.availability;
    assert_eq!(availability.values().map(|each| each.lowest).collect::<Vec<_>>(), [1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_pool_grows_and_shrinks_by_stage_and_its_labels_follow() -> Result<()> {
    let mut cluster = Cluster::small(3).await?;
    let marked = cluster.node_names("old").await?.remove(0);
    let ssd = json!({"metadata": {"labels": {"disk": "ssd"}}});
    cluster.hosted().patch(kind::NODE, &marked, &ssd).await?;
    let picky = json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}});
    cluster.deploy(&[merged(deployment("picky", 2), picky)]).await?;
    cluster.turn_page().await?;
    cluster.run(MIGRATE).await?.exits(1).says("picky");

    let options = "--stages 1 --approval --grow-by-stage --retire-early --carry-labels --finish";
    let mut driver = cluster.spawn(&format!("{MIGRATE} {options}"))?;
    let sizes = async || {
        anyhow::Ok((cluster.nodes_of("old").await?.len(), cluster.nodes_of(CLONE).await?.len()))
    };
    // An emptied node is retired once its stage has passed.
    for (stage, expected) in [(1, (3, 1)), (2, (2, 2))] {
        driver.until(cluster.reaches_step(stage, "awaiting-approval")).await?;
        assert_eq!(sizes().await?, expected);
        cluster.run("approve old").await?.exits(0);
    }
    driver.end().await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    let nodes = cluster.nodes_of(CLONE).await?;
    assert_eq!(nodes.iter().filter(|node| label(node, "disk") == Some("ssd")).count(), 1);
    assert_eq!(nodes.len(), 3);
    Ok(())
}
