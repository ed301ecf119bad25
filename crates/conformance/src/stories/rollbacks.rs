//! `osstream rollback`, from each phase.

use anyhow::Result;
use osstream_lab::fault::NodeFault;

use super::{Told, finish, roll_back};
use crate::pools::Strategy;
use crate::scene::Scene;

/// A soak that outlasts the story.
const LONG_SOAK_SECONDS: i64 = 24 * 3600;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Point {
    Start,
    Provisioned,
    Drain,
    Approval,
    Migrated,
    Finishing,
}

pub(super) async fn from(scene: &mut Scene<'_>, point: Point) -> Result<Told> {
    if !scene.strategy.can_roll_back() {
        return match point {
            Point::Drain => is_refused(scene).await,
            _ => Ok(Told::Skipped("a rolling move is one-way")),
        };
    }
    let is_side_by_side = scene.strategy == Strategy::SideBySide;
    if matches!(point, Point::Provisioned | Point::Finishing) && !is_side_by_side {
        return Ok(Told::Skipped("an in-place move has no such phase"));
    }
    scene.set_up(2).await?;
    let plain = scene.migrate("")?;
    let driver = match point {
        // The rollback comes when the controller has chosen a node, and nothing shows that yet.
        Point::Start if scene.strategy == Strategy::InPlace && scene.cluster.is_lab => {
            scene.set_fault(&scene.nodes().await?, Some(NodeFault::ChosenLate)).await?;
            let mut driver = scene.spawn(&plain)?;
            driver.until(scene.reaches("moving")).await?;
            Some(driver)
        }
        Point::Start => {
            let mut driver = scene.spawn(&plain)?;
            driver.until(scene.reaches("")).await?;
            Some(driver)
        }
        Point::Provisioned => {
            scene.ok(&scene.migrate("--provision-only")?).await?;
            None
        }
        Point::Drain => {
            let mut driver = scene.spawn(&scene.migrate(&scene.soak(LONG_SOAK_SECONDS)?)?)?;
            driver.until(scene.has_begun()).await?;
            Some(driver)
        }
        Point::Approval => {
            let mut driver = scene.spawn(&scene.migrate("--approval")?)?;
            driver.until(scene.reaches("awaiting-approval")).await?;
            Some(driver)
        }
        Point::Migrated => {
            scene.ok(&plain).await?;
            None
        }
        Point::Finishing => {
            scene.ok(&plain).await?;
            scene.ok(&scene.migrate(&scene.soak(LONG_SOAK_SECONDS)?)?).await?;
            let mut driver = scene.spawn("finish")?;
            driver.until(scene.reaches("finishing")).await?;
            Some(driver)
        }
    };
    roll_back(scene).await?;
    if let Some(driver) = driver {
        driver.end().await?;
    }
    if point == Point::Provisioned {
        let removed = scene.recording().await?.removed;
        anyhow::ensure!(removed.is_empty(), "it evicted {removed:?}");
    }
    Ok(Told::Whole)
}

/// The refusal leaves the move to end as it would have.
async fn is_refused(scene: &mut Scene<'_>) -> Result<Told> {
    scene.set_up(2).await?;
    let mut driver = scene.spawn(&scene.migrate("")?)?;
    driver.until(scene.has_begun()).await?;
    scene.run("rollback").await?.require(1, "one-way")?;
    driver.end().await?.require(0, "")?;
    finish(scene).await
}
