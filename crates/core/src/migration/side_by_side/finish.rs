//! Takes emptied pools away, which is the one step that cannot be undone.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use super::recheck::PASSING_TROUBLE;
use crate::checks;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Outcome, Phase, Removal, RemovalMethod, Wait};
use crate::model::{Autoscaling, Name, NodePool, Pod, PoolSize};

impl Tick<'_> {
    /// Days may have passed since the move.
    fn confirm_still_migrated(&mut self) -> Flow {
        self.require_new_pools()?;
        let is_watched = self.record.plan.watched && !self.progress().removing;
        let stranded = if is_watched && !self.memory.is_rehearsal {
            self.record.stranded(self.seen)
        } else {
            Vec::new()
        };
        let missing =
            stranded.into_iter().map(|wait| self.note(wait)).count() + self.note_shortfalls();
        let reason = match (self.note_displaced_kept_pods(), missing) {
            (0, 0) => {
                self.memory.obstructed_since = None;
                return if is_watched { self.await_soak() } else { Continue(()) };
            }
            (0, _) => "not every workload is as ready as before the move, so nothing was deleted",
            _ => "the kept pods may need the emptied nodes, so those were not removed",
        };
        self.memory.soak = None;
        if self.has_outlasted(PASSING_TROUBLE) {
            if is_watched {
                self.fail_if_failing()?;
            }
            return self.stop(reason.into(), self.waits());
        }
        self.until(false)
    }

    /// Goes on once the moved pods have all been ready for the soak time, and nothing fails.
    pub fn await_soak(&mut self) -> Flow {
        let (record, seen, soak) = (self.record, self.seen, self.record.plan.soak());
        self.watch_health()?;
        let (began, mut until) = *self.memory.soak.get_or_insert((self.now, self.now));
        if self.now >= until && !soak.is_zero() {
            // A pod that an autoscaler or a rollout has made since was not moved.
            let was_moved = |pod: &&Arc<Pod>| {
                let is_noted =
                    pod.workload().is_some_and(|it| record.progress.baseline.get(it).is_some());
                is_noted
                    && pod.is_available()
                    && !pod.runs_to_completion()
                    && pod.created.is_none_or(|at| at <= began)
            };
            let nodes = self.nodes_on_target();
            let pods = nodes.iter().flat_map(|node| seen.pods_on(&node.name)).filter(was_moved);
            until = pods.map(|pod| pod.ready_for(soak)).max().unwrap_or(self.now);
            self.memory.soak = Some((began, until));
        }
        if self.now >= until {
            return self.await_daemons();
        }
        self.note(Wait::Settling { until });
        self.wake_by(Some(until));
        self.stop_if_stalled_for(usize::MAX, record.plan.timeouts.stall().saturating_add(soak))?;
        self.until(false)
    }

    /// Stops if a DaemonSet keeps data on one of the nodes. No eviction has asked about that.
    pub fn require_no_data<'n>(&self, nodes: impl Iterator<Item = &'n Name>) -> Flow {
        let (plan, seen) = (&self.record.plan, self.seen);
        let pods = nodes.flat_map(|node| seen.pods_on(node)).filter(|pod| pod.is_daemon());
        let mut losses: Vec<_> = pods
            .filter_map(|pod| Some((pod.subject(), pod, checks::unaccepted_data(plan, pod)?)))
            .collect();
        losses.sort_by(|a, b| a.0.cmp(&b.0));
        losses.dedup_by(|a, b| a.0 == b.0);
        let wait = |(subject, pod, (rule, loss)): (_, &Arc<Pod>, _)| Wait::Precious {
            pod: pod.key.clone(),
            subject,
            rule,
            loss,
        };
        match losses.is_empty() {
            true => Continue(()),
            false => self.stop(
                "data would be lost, so nothing was deleted".into(),
                losses.into_iter().map(wait).collect(),
            ),
        }
    }

    pub fn remove_old_pools(&mut self) -> Flow {
        let handovers = self.record.plan.handovers();
        let kept_nodes = &self.progress().kept_nodes;
        let mut left = 0;
        for handover in handovers {
            let Some(pool) = self.live_pool(&handover.old, &handover.old_uid) else { continue };
            let (kept, emptied): (Vec<_>, Vec<_>) = self
                .seen
                .nodes_of(&pool.key.name)
                .partition(|node| kept_nodes.contains(&node.name));
            let size = kept.len() as u32;
            if size > 0 && emptied.is_empty() {
                if let Some(range) = self.progress().frozen.get(&pool.key.name) {
                    let range = Autoscaling { min: range.min.min(size), max: range.max };
                    left += usize::from(pool.gitops.is_none() && !self.autoscale(pool, range)?);
                }
                continue;
            }
            left += 1 + emptied.len();
            let method = if size > 0 { RemovalMethod::Shrink(size) } else { RemovalMethod::Delete };
            if !is_going(pool, method) {
                self.confirm_still_migrated()?;
            }
            let together = handovers.iter().map(|handover| handover.old.name.clone()).collect();
            self.remove(pool, method, together)?;
        }
        if left > 0 {
            self.stop_if_stalled(left)?;
        }
        self.until(left == 0)
    }

    pub fn remove(&mut self, pool: &NodePool, method: RemovalMethod, together: Vec<Name>) -> Flow {
        let key = &pool.key;
        if is_going(pool, method) {
            self.note(Wait::Removal { api: pool.api, pool: key.clone() });
            return Continue(());
        }
        if pool.is_paused(self.now) {
            let reason =
                format!("{} is paused, and removing a paused pool can hang", pool.object());
            return self.stop_for_pool(key, reason, pool.api.info().how_to_unpause);
        }
        // Nodes are known by the pool's label, so one without it would go unchecked.
        let labelled = self.seen.nodes_of(&key.name).count();
        if labelled < pool.available as usize {
            self.note(Wait::Unaccounted {
                api: pool.api,
                pool: key.clone(),
                labelled,
                reported: pool.available,
            });
            return Continue(());
        }
        self.cordon_all()?;
        let kept_nodes = self.progress().kept_nodes.clone();
        let nodes = self.seen.nodes_of(&key.name).map(|node| &node.name);
        self.require_no_data(nodes.filter(|node| !kept_nodes.contains(*node)))?;
        let progress = self.progress();
        if self.record.plan.watched && progress.phase == Phase::Finishing && !progress.removing {
            return self.commit(|progress| progress.removing = true);
        }
        let action = Action::Remove(Removal {
            api: pool.api,
            pool: key.clone(),
            uid: pool.uid.clone(),
            together,
            excluded_from_scale_down: kept_nodes.clone(),
            kept_nodes,
            method,
            by_git: pool.gitops.is_some(),
        });
        match &pool.gitops {
            Some(owner) if self.memory.attempts.outcome(&action) == Some(&Outcome::Done) => {
                let (pool, api, owner) = (key.clone(), pool.api, owner.clone());
                self.note(Wait::Prune { api, pool, owner, method });
                Continue(())
            }
            _ => self.want(action),
        }
    }
}

fn is_going(pool: &NodePool, method: RemovalMethod) -> bool {
    pool.deleting
        || matches!(method, RemovalMethod::Shrink(size) if pool.size == PoolSize::Fixed(size))
}
