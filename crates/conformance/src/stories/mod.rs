//! The stories. Each says for itself when it does not apply to a pool.

mod faults;
mod moves;
mod options;
mod rollbacks;

use anyhow::Result;
use osstream_lab::fault::NodeFault;

use self::rollbacks::Point;
use crate::scene::Scene;

/// The waiver for taking a node back, which only an in-place move needs.
const DOWNGRADE: &str = "--accept unsupported-downgrade";

pub(crate) enum Told {
    Whole,
    /// With the reason.
    Skipped(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) enum Story {
    Move,
    Pause,
    Stages,
    Kill,
    RollBack(Point),
    NodeFails(NodeFault),
    ConfigChanges,
    ConfigBreaks,
    NoMachine,
    Keep,
    RetireEarly,
    Autoscaling,
    Layered,
}

pub(crate) const STORIES: &[(&str, Story)] = &[
    ("move", Story::Move),
    ("pause-and-resume", Story::Pause),
    ("stages", Story::Stages),
    ("kill-9", Story::Kill),
    ("rollback-at-the-start", Story::RollBack(Point::Start)),
    ("rollback-when-provisioned", Story::RollBack(Point::Provisioned)),
    ("rollback-in-a-drain", Story::RollBack(Point::Drain)),
    ("rollback-at-an-approval", Story::RollBack(Point::Approval)),
    ("rollback-when-migrated", Story::RollBack(Point::Migrated)),
    ("rollback-while-finishing", Story::RollBack(Point::Finishing)),
    ("node-fails-before-its-drain", Story::NodeFails(NodeFault::FailsBeforeDrain)),
    ("node-fails-after-its-drain", Story::NodeFails(NodeFault::FailsAfterDrain)),
    ("config-changes", Story::ConfigChanges),
    ("config-stops-rendering", Story::ConfigBreaks),
    ("machine-never-comes", Story::NoMachine),
    ("keep", Story::Keep),
    ("retire-early", Story::RetireEarly),
    ("autoscaling", Story::Autoscaling),
    ("layered-twice", Story::Layered),
];

impl Story {
    pub async fn tell(self, scene: &mut Scene<'_>) -> Result<Told> {
        match self {
            Self::Move => moves::plain(scene).await,
            Self::Pause => moves::pause(scene).await,
            Self::Stages => moves::stages(scene).await,
            Self::Kill => moves::kill(scene).await,
            Self::RollBack(point) => rollbacks::from(scene, point).await,
            Self::NodeFails(fault) => faults::node_fails(scene, fault).await,
            Self::ConfigChanges => faults::config_changes(scene).await,
            Self::ConfigBreaks => faults::config_breaks(scene).await,
            Self::NoMachine => faults::no_machine(scene).await,
            Self::Keep => options::keep(scene).await,
            Self::RetireEarly => options::retire_early(scene).await,
            Self::Autoscaling => options::autoscaling(scene).await,
            Self::Layered => options::layered(scene).await,
        }
    }
}

/// Finishes a move whose pods have moved, and checks the end.
async fn finish(scene: &Scene<'_>) -> Result<Told> {
    scene.ok("finish").await?;
    scene.require_end(true).await?;
    Ok(Told::Whole)
}

async fn roll_back(scene: &Scene<'_>) -> Result<Told> {
    scene.ok(&format!("rollback {DOWNGRADE}")).await?;
    scene.require_end(false).await?;
    Ok(Told::Whole)
}
