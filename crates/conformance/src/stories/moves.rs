//! Moves that reach their end, with pauses, stages and crashes on the way.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use osstream_lab::program::Signal;

use super::{Told, finish};
use crate::pools::Strategy;
use crate::scene::Scene;

/// The least time for which a paused move is watched.
const STILLNESS: Duration = Duration::from_secs(6);
/// How often one move is killed, at most.
const KILLS: usize = 8;

pub(super) async fn plain(scene: &mut Scene<'_>) -> Result<Told> {
    scene.set_up(2).await?;
    scene.ok(&scene.migrate("")?).await?;
    ensure!(scene.pods_on(false).await?.is_empty(), "pods are left on the old OS");
    finish(scene).await
}

pub(super) async fn pause(scene: &mut Scene<'_>) -> Result<Told> {
    scene.add_pool(3).await?;
    // Slow pods, so that the pause comes well before the end.
    scene.add_workloads(6, Some(2)).await?;
    let start = Instant::now();
    let mut driver = scene.spawn(&scene.migrate("")?)?;
    driver.until(scene.has_begun()).await?;
    let paused = scene.run("pause").await?;
    if !scene.strategy.can_pause() {
        paused.require(1, "cannot be paused")?;
        driver.end().await?.require(0, "")?;
        return finish(scene).await;
    }
    paused.require(0, "")?;
    // That nothing happens can only be seen by waiting: as long as the first step took.
    tokio::time::sleep(start.elapsed().max(STILLNESS)).await;
    match scene.strategy {
        Strategy::SideBySide => {
            let left = scene.pods_on(false).await?.len();
            let removed = scene.recording().await?.removed.len();
            tokio::time::sleep(STILLNESS / 2).await;
            let has_gone_on = scene.recording().await?.removed.len() > removed;
            ensure!(left > 0 && !has_gone_on, "the paused move went on");
        }
        _ => ensure!(scene.nodes_on(false).await?.len() >= 2, "the paused pool rolled on"),
    }
    scene.ok("resume").await?;
    driver.end().await?.require(0, "")?;
    finish(scene).await
}

pub(super) async fn stages(scene: &mut Scene<'_>) -> Result<Told> {
    scene.set_up(3).await?;
    let line = scene.migrate("--stages 1,1,100% --approval")?;
    if !scene.strategy.can_pause() {
        scene.run(&line).await?.require(1, "cannot be paused")?;
        scene.require_undisturbed().await?;
        scene.require_end(false).await?;
        return Ok(Told::Whole);
    }
    let mut driver = scene.spawn(&line)?;
    for stage in [1, 2] {
        driver.until(scene.reaches(&format!("{stage} awaiting-approval"))).await?;
        let (moved, pods) = (scene.nodes_on(true).await?.len(), scene.pods_on(true).await?.len());
        match scene.strategy {
            Strategy::SideBySide => ensure!(pods > 0, "stage {stage} moved no pod"),
            _ => ensure!(moved == stage, "stage {stage} ended with {moved} nodes on the target"),
        }
        ensure!(stage > 1 || !scene.pods_on(false).await?.is_empty(), "stage 1 moved every pod");
        scene.ok("approve").await?;
    }
    driver.end().await?.require(0, "")?;
    finish(scene).await
}

/// Kills the driver each time that the record has come to a new phase or step.
pub(super) async fn kill(scene: &mut Scene<'_>) -> Result<Told> {
    scene.set_up(2).await?;
    let (line, mut place, mut kills) = (scene.migrate("")?, String::new(), 0);
    while kills < KILLS && !place.starts_with("migrated") {
        let mut driver = scene.spawn(&line)?;
        let probe = async || {
            let (has_ended, now) = (driver.has_ended()?, scene.place().await?);
            ensure!(has_ended || now != place, "it is still at {place:?}");
            Ok(now)
        };
        place = scene.cluster.eventually("the next step", probe).await?;
        if driver.has_ended()? {
            driver.end().await?.require(0, "")?;
            break;
        }
        driver.stop(Signal::Kill).await?;
        scene.expire_leases().await?;
        scene.forget_cut_evictions().await?;
        kills += 1;
    }
    ensure!(kills > 0, "the move ended before it could be killed");
    scene.ok("resume").await?;
    finish(scene).await
}
