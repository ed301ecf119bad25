//! The options for a move's stages, gates and remedies.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use osstream_core::finding::Waiver;
use osstream_core::model::Amount;
use osstream_core::policy::{OnFailure, Policy, Seconds, Stage, Window};

use crate::args::RunArgs;
use crate::args::values::seconds;
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, ValueEnum)]
enum Reaction {
    Pause,
    Rollback,
}

#[derive(Args)]
pub struct PolicyArgs {
    /// Batches of nodes, such as 1,25% or zone; the last repeats. Turns on the health gates
    #[arg(long, value_name = "N|N%|zone[=NAME]", value_delimiter = ',', help_heading = PACE)]
    stages: Vec<Stage>,
    /// How long to watch each workload's first moved pod, and then each stage; 0s to skip [default:
    /// 2m for the first pods]
    #[arg(long, value_name = "DURATION", help_heading = PACE)]
    soak: Option<Seconds>,
    /// Wait for `osstream approve` between stages
    #[arg(long, help_heading = PACE)]
    approval: bool,
    /// What to do when a gate, hook or node fails [default: pause]
    #[arg(long, value_enum, value_name = "ACTION", help_heading = PACE)]
    on_failure: Option<Reaction>,
    /// Disrupt pods only in this maintenance window, such as 'Sat,Sun 22:00-04:00 Europe/Berlin';
    /// repeatable
    #[arg(long, value_name = "[DAYS] FROM-TO [ZONE]", help_heading = PACE)]
    window: Vec<Window>,
    /// Pause when a drain takes longer than this
    #[arg(long, value_name = "DURATION", value_parser = seconds, help_heading = PACE)]
    drain_deadline: Option<u64>,
    /// A file of stages, gates, hooks, notifications and waivers, in YAML or JSON; options override
    /// it
    #[arg(long, value_name = "FILE", help_heading = PACE)]
    policy: Option<PathBuf>,

    /// Copy hand-applied labels from the old nodes to the new
    #[arg(long, help_heading = REMEDIES)]
    carry_labels: bool,
    /// Delete each old node as soon as it is empty, instead of at `finish`
    #[arg(long, help_heading = REMEDIES)]
    retire_early: bool,
    /// Add the new nodes stage by stage, instead of all at the start
    #[arg(long, help_heading = REMEDIES)]
    grow_by_stage: bool,
}

const PACE: &str = "Stages and gates";
const REMEDIES: &str = "Remedies";

impl PolicyArgs {
    pub fn policy(&self, run: &RunArgs) -> Result<(Policy, Vec<Waiver>)> {
        let (mut policy, waivers) = self.read_file()?;
        if !self.stages.is_empty() {
            policy.stages.clone_from(&self.stages);
        }
        // A soak or an approval happens between stages, so there must be at least two.
        if policy.stages.is_empty() && (self.soak > Some(Seconds(0)) || self.approval) {
            policy.stages =
                vec![Stage { nodes: Some(Amount::Count(1)), ..Stage::default() }, Stage::all()];
        }
        for stage in &mut policy.stages {
            stage.soak = self.soak.unwrap_or(stage.soak);
            stage.approval |= self.approval;
        }
        match self.on_failure {
            Some(Reaction::Pause) => {
                policy.on_failure = OnFailure::Pause;
                policy.gates.get_or_insert_default();
            }
            Some(Reaction::Rollback) => policy.on_failure = OnFailure::Rollback,
            None => {}
        }
        if !self.window.is_empty() {
            policy.windows.0.clone_from(&self.window);
        }
        policy.drain_deadline = self.drain_deadline.map(Seconds).or(policy.drain_deadline);
        let given = run.policy();
        policy.soak = self.soak.or(policy.soak);
        policy.surge = given.surge.or(policy.surge);
        policy.surge_all |= given.surge_all;
        policy.wait_for_jobs = given.wait_for_jobs.or(policy.wait_for_jobs);
        policy.carry_labels |= self.carry_labels;
        policy.retire_early |= self.retire_early;
        policy.grow_by_stage |= self.grow_by_stage;
        Ok((policy.with_implied_gates(), waivers))
    }

    fn read_file(&self) -> Result<(Policy, Vec<Waiver>)> {
        let Some(path) = &self.policy else { return Ok(<_>::default()) };
        let mut document = osstream_ingest::read_document(path)?;
        let accept = document.as_object_mut().and_then(|fields| fields.remove("accept"));
        let waivers = super::waivers::read(path, &accept.unwrap_or_default())?;
        Policy::from_document(document).map(|policy| (policy, waivers)).map_err(|cause| {
            Failure::usage(
                format!("{}: {cause}", path.display()),
                "correct it; the manual's page on unattended moves lists the fields",
            )
        })
    }
}
