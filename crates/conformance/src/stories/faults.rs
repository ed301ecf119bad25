//! Nodes, configs and machines that go wrong in the middle of a move.

use anyhow::{Result, ensure};
use osstream_lab::fault::{NodeFault, UPDATE_ERROR};
use osstream_lab::program::{Ran, Running, Signal};

use super::{DOWNGRADE, Told, finish, roll_back};
use crate::pools::Strategy;
use crate::scene::Scene;

pub(super) async fn node_fails(scene: &mut Scene<'_>, fault: NodeFault) -> Result<Told> {
    if !scene.cluster.is_lab {
        return Ok(Told::Skipped("only the lab's nodes can be made to fail"));
    }
    match scene.strategy {
        Strategy::RollingReplace => return Ok(Told::Skipped("no node is updated or kept")),
        Strategy::SideBySide => return new_node_dies(scene, fault).await,
        _ => scene.set_up(2).await?,
    }
    let nodes = scene.nodes().await?;
    scene.set_fault(&nodes, Some(fault)).await?;
    if scene.strategy == Strategy::InPlace && fault == NodeFault::FailsBeforeDrain {
        let line = scene.migrate(&format!("--on-failure rollback {DOWNGRADE}"))?;
        quotes_the_daemon(scene.run(&line).await?)?;
        scene.require_end(false).await?;
        return Ok(Told::Whole);
    }
    quotes_the_daemon(scene.run(&scene.migrate("")?).await?)?;
    scene.require_no_outage().await?;
    if scene.strategy.can_roll_back() {
        return roll_back(scene).await;
    }
    scene.set_fault(&nodes, None).await?;
    scene.ok("resume").await?;
    finish(scene).await
}

fn quotes_the_daemon(ran: Ran) -> Result<()> {
    ensure!(!ran.has_said("\\n"), "a line break is printed as \\n");
    UPDATE_ERROR.lines().try_fold(ran, |ran, line| ran.require(1, line)).map(drop)
}

/// Before the drain, no pod may be evicted. After it, the old pool may not be deleted.
async fn new_node_dies(scene: &mut Scene<'_>, fault: NodeFault) -> Result<Told> {
    scene.set_up(2).await?;
    let is_before = fault == NodeFault::FailsBeforeDrain;
    scene.ok(&scene.migrate(if is_before { "--provision-only" } else { "" })?).await?;
    let dead = &scene.nodes_on(true).await?[..1];
    let name = osstream_lab::object::name(&dead[0]);
    scene.set_fault(dead, Some(NodeFault::Dead)).await?;
    if is_before {
        scene.run(&scene.migrate("--provision-timeout 5s")?).await?.require(1, name)?;
        scene.require_undisturbed().await?;
        return roll_back(scene).await;
    }
    scene.run("finish").await?.require(1, name)?;
    ensure!(scene.nodes_on(false).await?.len() == 2, "the old nodes are gone");
    scene.set_fault(dead, None).await?;
    // The node's death was an outage, though not one that the move caused.
    scene.deploy([]).await?;
    finish(scene).await
}

/// Starts a move, and returns once some of it is done and some is not. If the pool can be paused,
/// the move then awaits approval.
async fn halfway(scene: &mut Scene<'_>, more: &str) -> Result<Running> {
    scene.add_pool(2).await?;
    let can_pause = scene.strategy.can_pause();
    scene.add_workloads(if can_pause { 3 } else { 4 }, (!can_pause).then_some(2)).await?;
    let approval = if can_pause { "--approval" } else { "" };
    let mut driver = scene.spawn(&scene.migrate(&format!("{approval} {more}"))?)?;
    match can_pause {
        true => driver.until(scene.reaches("awaiting-approval")).await?,
        false => driver.until(scene.has_begun()).await?,
    }
    Ok(driver)
}

async fn go_on(scene: &Scene<'_>, driver: Running) -> Result<Ran> {
    // The driver may have noticed already, and stopped.
    if scene.strategy.can_pause() {
        scene.run("approve").await?;
    }
    driver.end().await
}

/// The change must not be lost, and the second roll-out that it causes must take nothing down.
pub(super) async fn config_changes(scene: &mut Scene<'_>) -> Result<Told> {
    let driver = halfway(scene, "").await?;
    scene.variant.change_config(scene.cluster, &scene.pool).await?;
    let ran = go_on(scene, driver).await?;
    if scene.strategy == Strategy::SideBySide {
        // The clone lacks the change, so deleting the old pool would lose it.
        ran.require(1, "has changed")?;
        roll_back(scene).await?;
    } else {
        ran.require(0, "")?;
        finish(scene).await?;
    }
    let probe = async || scene.variant.check_changed_config(scene.cluster, &scene.pool).await;
    scene.cluster.eventually("the changed config", probe).await?;
    Ok(Told::Whole)
}

pub(super) async fn config_breaks(scene: &mut Scene<'_>) -> Result<Told> {
    // Side by side, only a pool that has yet to grow needs its config.
    let grows = scene.strategy == Strategy::SideBySide;
    let mut driver = halfway(scene, if grows { "--grow-by-stage" } else { "" }).await?;
    if grows {
        // A complaint that may pass by itself stops a move only at its timeout. The first stage
        // might have missed one this short.
        driver.stop(Signal::Interrupt).await?;
        let line = scene.migrate("--approval --grow-by-stage --provision-timeout 8s")?;
        driver = scene.spawn(&line)?;
        driver.until_it_says("approval").await?;
    }
    let complaint = scene.variant.break_config(scene.cluster, &scene.pool, true).await?;
    go_on(scene, driver).await?.require(1, &complaint)?;
    if scene.strategy.can_roll_back() {
        return roll_back(scene).await;
    }
    scene.variant.break_config(scene.cluster, &scene.pool, false).await?;
    scene.ok("resume").await?;
    finish(scene).await
}

pub(super) async fn no_machine(scene: &mut Scene<'_>) -> Result<Told> {
    if scene.strategy.keeps_machines() {
        return Ok(Told::Skipped("no machine is made"));
    }
    scene.set_up(2).await?;
    let Some((target, reason)) =
        scene.variant.unbootable_target(scene.cluster, &scene.pool).await?
    else {
        return Ok(Told::Skipped("no image is known that fails here"));
    };
    let limit = if scene.cluster.is_lab { "10s" } else { "10m" };
    let mut more = format!("--provision-timeout {limit}");
    // A rollback would inherit this one, and machines may take longer to go.
    if !scene.strategy.can_roll_back() {
        more += &format!(" --stall-timeout {limit}");
    }
    let line = scene.migrate_to(&target, &more)?;
    let ran = scene.run(&line).await?.require(1, "")?;
    // A busy controller may not have given its reason yet.
    if !ran.has_said(&reason) {
        scene.run(&line).await?.require(1, &reason)?;
    }
    scene.require_undisturbed().await?;
    match scene.strategy.can_roll_back() {
        true => roll_back(scene).await,
        false => Ok(Told::Whole),
    }
}
