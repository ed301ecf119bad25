//! Runs a stage's hooks, one after the other. A hook may run again after a crash.

use std::ops::ControlFlow::Continue;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Outcome, StageProgress, Stop, Wait};
use crate::model::Name;
use crate::policy::{Hook, Moment};

/// One run of a hook. Two that are equal are the same run, so a Job is made only once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub hook: Hook,
    /// The record's id.
    pub migration: Name,
    pub pools: Vec<Name>,
    pub to: Name,
    pub stage: u32,
    pub tries: u32,
    /// The one node, or all the nodes of the stage.
    pub nodes: Vec<Name>,
}

impl Tick<'_> {
    /// Continues once every hook of this moment has succeeded.
    pub(crate) fn run_hooks(&mut self, stage: &StageProgress, moment: Moment) -> Flow {
        let plan = &self.record.plan;
        let is_due = |hook: &&Hook| hook.when == moment && !stage.hooks_run.contains(&hook.name);
        let Some(hook) = plan.policy.hooks.iter().find(is_due) else { return Continue(()) };
        let call = |nodes| Call {
            hook: hook.clone(),
            migration: self.record.id.clone(),
            pools: plan.pools().iter().map(|pool| pool.name.clone()).collect(),
            to: plan.to().cloned().unwrap_or_default(),
            stage: stage.number,
            tries: stage.tries,
            nodes,
        };
        let mut nodes: Vec<_> = stage.nodes.keys().cloned().collect();
        // The controller may take any node next, so this hook runs for all of them in the first
        // stage.
        if moment == Moment::BeforeNode && !self.record.strategy().chooses_nodes() {
            nodes = self.nodes_to_move().iter().map(|node| node.name.clone()).collect();
            nodes.retain(|_| stage.number == 1);
        }
        let calls: Vec<_> = match moment {
            Moment::BeforeStage | Moment::AfterStage => vec![call(nodes)],
            _ => nodes.into_iter().map(|node| call(vec![node])).collect(),
        };
        let mut done = true;
        for action in calls.into_iter().map(|call| Action::Call(Box::new(call))) {
            match self.memory.attempts.outcome(&action) {
                Some(Outcome::Done) => continue,
                Some(Outcome::Rejected(cause)) => {
                    return self.fail(Stop {
                        reason: format!("could not {action}"),
                        details: vec![cause.clone()],
                        objects: Vec::new(),
                    });
                }
                _ => self.request(action)?,
            }
            done = false;
        }
        if !done {
            return self.wait_for(Wait::Hook { name: hook.name.clone() });
        }
        self.edit_stage(|stage| _ = stage.hooks_run.insert(hook.name.clone()))
    }
}
