//! Moves that keep pods, retire nodes early, autoscale or build an image.

use anyhow::{Result, ensure};
use osstream_lab::manifest::deployment;
use osstream_lab::object::{label, name, node_of, uid};

use super::{Told, finish};
use crate::pools::Strategy;
use crate::scene::Scene;

const CANNOT_SHRINK: Told = Told::Skipped("only a pool that is cloned has that option");

/// The old pool shrinks to the one node that has the kept pod.
pub(super) async fn keep(scene: &mut Scene<'_>) -> Result<Told> {
    if !scene.variant.can_shrink() {
        return Ok(CANNOT_SHRINK);
    }
    scene.set_up(3).await?;
    scene.deploy([deployment("legacy", 1)]).await?;
    let mut kept = scene.pods_on(false).await?;
    kept.retain(|pod| label(pod, "app") == Some("legacy"));
    scene.ok(&scene.migrate("--keep app=legacy")?).await?;
    scene.ok("finish").await?;
    let probe = async || {
        let nodes = scene.nodes_on(false).await?;
        let nodes: Vec<_> = nodes.iter().map(name).collect();
        ensure!(nodes == [node_of(&kept[0])], "they are {nodes:?}");
        scene.variant.check_settled(scene.cluster, &scene.pool).await
    };
    scene.cluster.eventually("the old nodes to go", probe).await?;
    let left = scene.pods_on(false).await?;
    ensure!(left.iter().map(uid).eq(kept.iter().map(uid)), "the old node has other pods");
    scene.require_no_trace().await?;
    scene.require_no_outage().await?;
    Ok(Told::Whole)
}

pub(super) async fn retire_early(scene: &mut Scene<'_>) -> Result<Told> {
    if !scene.variant.can_shrink() {
        return Ok(CANNOT_SHRINK);
    }
    scene.set_up(3).await?;
    let more = "--stages 1,1,100% --approval --grow-by-stage --retire-early --accept retire-early";
    let mut driver = scene.spawn(&scene.migrate(more)?)?;
    for stage in [1, 2] {
        driver.until(scene.reaches(&format!("{stage} awaiting-approval"))).await?;
        // A stage's nodes are retired once it is approved.
        let (old, new) = (scene.nodes_on(false).await?.len(), scene.nodes_on(true).await?.len());
        ensure!(
            (old, new) == (4 - stage, stage),
            "stage {stage} has {old} old and {new} new nodes"
        );
        scene.ok("approve").await?;
    }
    driver.end().await?.require(0, "")?;
    finish(scene).await
}

/// The pool that is left has the bounds. No autoscaler runs, so it keeps its size.
pub(super) async fn autoscaling(scene: &mut Scene<'_>) -> Result<Told> {
    const BOUNDS: (u64, u64) = (2, 5);
    if scene.strategy == Strategy::InPlace {
        return Ok(Told::Skipped("a MachineConfigPool has no size"));
    }
    scene.set_up(2).await?;
    if !scene.variant.autoscale(scene.cluster, &scene.pool, BOUNDS).await? {
        return Ok(Told::Skipped("this pool cannot autoscale"));
    }
    scene.wait_for_nodes(false).await?;
    scene.ok(&scene.migrate("")?).await?;
    finish(scene).await?;
    for pool in scene.variant.pools(scene.cluster, &scene.pool).await? {
        let bounds = scene.variant.autoscaling(&pool);
        ensure!(bounds == Some(BOUNDS), "{} has the bounds {bounds:?}", name(&pool));
    }
    Ok(Told::Whole)
}

/// There and back, so that the second move meets whatever the first one left.
pub(super) async fn layered(scene: &mut Scene<'_>) -> Result<Told> {
    if scene.strategy != Strategy::InPlace {
        return Ok(Told::Skipped("only a MachineConfigPool is layered"));
    }
    scene.add_pool(2).await?;
    let Some(back) = scene.variant.add_layer(scene.cluster, &scene.pool).await? else {
        return Ok(Told::Skipped("this cluster cannot build images"));
    };
    scene.add_workloads(3, None).await?;
    scene.ok(&scene.migrate("")?).await?;
    finish(scene).await?;
    scene.ok(&scene.migrate_to(&back, "")?).await?;
    scene.ok("finish").await?;
    scene.require_end(false).await?;
    Ok(Told::Whole)
}
