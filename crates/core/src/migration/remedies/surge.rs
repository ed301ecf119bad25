//! `--surge` at run time. Each surge is in the record before it is made, and until it is undone.

use std::ops::ControlFlow::Continue;

use crate::drain::first_unready;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Outcome, Wait};
use crate::model::Name;
use crate::remedy::{Surge, surge};

impl Tick<'_> {
    /// Scales up what needs it on these nodes. The drain holds each such workload's pods until the
    /// extra ones are ready, so this does not wait.
    pub fn surge<'n>(&mut self, nodes: impl Iterator<Item = &'n Name>) -> Flow {
        if !self.record.plan.policy.surge || self.memory.health.has_settled {
            return Continue(());
        }
        if self.progress().surges_ending {
            self.memory.has_chosen_surges = false;
            self.memory.surged.clear();
            return self.undo_surges();
        }
        let (seen, surges) = (self.seen, &self.progress().surges);
        if !self.memory.has_chosen_surges {
            let pods = nodes.flat_map(|node| seen.pods_on(node)).map(|pod| &**pod);
            let moves = |pod: &&_| !self.record.drains_itself() || self.record.must_move(seen, pod);
            let mut new: Vec<_> =
                surge::needed(seen, pods.filter(moves)).into_values().flatten().collect();
            new.retain(|surge| surges.iter().all(|known| known.workload != surge.workload));
            if !new.is_empty() {
                return self.commit(|progress| {
                    for surge in new {
                        progress.baseline.note(seen, &surge.workload);
                        progress.surges.push(surge);
                    }
                });
            }
            self.memory.has_chosen_surges = true;
        }
        for surge in surges {
            let action = scale(surge, false);
            match surge.bounds(seen) {
                Some(bounds) if bounds != surge.from => _ = self.memory.surged.insert(action),
                Some(_) if self.memory.surged.contains(&action) => {
                    return self.stop_for_revert(&action, surge.scaled.clone(), None, None);
                }
                Some(_) => self.want(action)?,
                None => {}
            }
        }
        Continue(())
    }

    /// For drains that are not ours: goes on once the extra pods have all been ready.
    pub fn surge_ahead<'n>(&mut self, nodes: impl Iterator<Item = &'n Name>) -> Flow {
        self.surge(nodes)?;
        let seen = self.seen;
        let lacking = self.progress().surges.iter().filter(|surge| surge.is_awaited(seen));
        let waits: Vec<_> = lacking.map(|surge| surge.wait(seen)).collect();
        self.memory.has_surged |= waits.is_empty();
        if self.memory.has_surged {
            return Continue(());
        }
        waits.into_iter().for_each(|wait| self.note(wait));
        self.stop_if_stalled(usize::MAX)?;
        self.until(false)
    }

    /// Goes on once every surge is undone.
    pub fn end_surges(&mut self) -> Flow {
        if self.progress().surges.is_empty() {
            return Continue(());
        }
        self.memory.health.has_settled |= !self.memory.is_resting;
        self.undo_surges()
    }

    /// Our view may trail the surge, so the write is always sent, and the server's state decides
    /// what it does.
    fn undo_surges(&mut self) -> Flow {
        let surges = &self.progress().surges;
        if !self.progress().surges_ending {
            surges.iter().for_each(|surge| self.memory.attempts.forget(&scale(surge, true)));
            return self.commit(|progress| progress.surges_ending = true);
        }
        let attempts = &self.memory.attempts;
        if surges.iter().all(|surge| !attempts.was_sent(&scale(surge, true))) {
            self.catch_up()?;
        }
        let mut done = true;
        for surge in surges {
            let action = scale(surge, true);
            let outcome = self.memory.attempts.outcome(&action);
            if !matches!(outcome, Some(Outcome::Done | Outcome::Gone)) {
                done = false;
                self.want(action)?;
            }
        }
        self.until(done)?;
        self.commit(|progress| (progress.surges, progress.surges_ending) = (Vec::new(), false))
    }
}

fn scale(surge: &Surge, back: bool) -> Action {
    let (from, to) = if back { (surge.to, surge.from) } else { (surge.from, surge.to) };
    Action::Scale { object: surge.scaled.clone(), from, to }
}

impl Surge {
    /// Whether its workload has no ready pod to spare yet, and is still meant to get one.
    pub(crate) fn is_awaited(&self, seen: &crate::model::Snapshot) -> bool {
        self.bounds(seen).is_some_and(|bounds| bounds == self.from || bounds.min > self.replicas)
            && seen.workload_members(&self.workload).available <= self.replicas
    }

    pub(crate) fn wait(&self, seen: &crate::model::Snapshot) -> Wait {
        let members = seen.workload_members(&self.workload);
        Wait::Surge {
            workload: self.workload.clone(),
            ready: members.available,
            needed: self.replicas + 1,
            unready: first_unready(members),
        }
    }
}
