//! Deletes or shrinks the emptied pools, which is the one step that cannot be undone.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use crate::checks;
use crate::migration::recheck::TRANSIENT_GRACE;
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::migration::{Action, Outcome, Phase, Removal, RemovalMethod, SideBySide, Wait};
use crate::model::{Autoscaling, Name, NodePool, Pod, PoolSize};

impl SideBySide {
    /// Checks the workloads again before a deletion, since days may have passed since the move.
    pub(super) fn confirm_still_migrated(&self, tick: &mut Tick) -> Flow {
        self.require_new_pools(tick)?;
        self.require_unchanged_old_pools(tick)?;
        let is_watched = tick.record.plan.watched && !tick.progress().side_by_side.removing;
        let stranded = if is_watched && !tick.memory.is_rehearsal {
            tick.record.stranded(tick.seen)
        } else {
            Vec::new()
        };
        let missing =
            stranded.into_iter().map(|wait| tick.note(wait)).count() + tick.note_shortfalls();
        let reason = match (self.note_displaced_kept_pods(tick), missing) {
            (0, 0) => {
                tick.clear(Obstacle::UnreadyWorkloads);
                return if is_watched { tick.await_soak() } else { Continue(()) };
            }
            (0, _) => "not every workload is as ready as before the move, so nothing was deleted",
            _ => "the kept pods may need the emptied nodes, so those were not removed",
        };
        tick.memory.timers.soak = None;
        if tick.has_outlasted(Obstacle::UnreadyWorkloads, TRANSIENT_GRACE) {
            if is_watched {
                tick.fail_if_failing()?;
            }
            return tick.stop(reason.into(), tick.waits());
        }
        tick.wait_unless(false)
    }

    /// Stops if a DaemonSet keeps data on one of the nodes. Its pods are never evicted, so the
    /// drain has not checked them.
    pub(super) fn require_no_data<'n>(
        &self,
        tick: &Tick,
        nodes: impl Iterator<Item = &'n Name>,
    ) -> Flow {
        let (plan, seen) = (&tick.record.plan, tick.seen);
        // The rehearsal moves no operator's replicas. The plan has judged those.
        let is_modelled = |pod: &Pod| !tick.memory.is_rehearsal || pod.operator.is_none();
        let pods = nodes
            .flat_map(|node| seen.pods_on(node))
            .filter(|pod| pod.is_daemon() && is_modelled(pod));
        let mut losses: Vec<_> = pods
            .filter_map(|pod| Some((pod.subject(), pod, checks::unaccepted_data(seen, plan, pod)?)))
            .collect();
        losses.sort_by(|a, b| a.0.cmp(&b.0));
        losses.dedup_by(|a, b| a.0 == b.0);
        let wait = |(subject, pod, (rule, loss)): (_, &Arc<Pod>, _)| Wait::Loss {
            pod: pod.key.clone(),
            subject,
            rule,
            loss,
        };
        match losses.is_empty() {
            true => Continue(()),
            false => tick.stop(
                "data would be lost, so nothing was deleted".into(),
                losses.into_iter().map(wait).collect(),
            ),
        }
    }

    pub(super) fn remove_old_pools(&self, tick: &mut Tick) -> Flow {
        let handovers = &self.pools;
        let kept_nodes = &tick.progress().side_by_side.kept_nodes;
        let mut left = 0;
        for handover in handovers.iter().filter(|it| it.groups.is_none()) {
            let Some(pool) = tick.live_pool(&handover.old, &handover.old_uid) else { continue };
            let (kept, emptied): (Vec<_>, Vec<_>) = tick
                .seen
                .nodes_of(&pool.key.name)
                .partition(|node| kept_nodes.contains(&node.name));
            let size = kept.len() as u32;
            if size > 0 && emptied.is_empty() {
                if let Some(range) = tick.progress().side_by_side.frozen.get(&pool.key.name) {
                    let range = Autoscaling { min: range.min.min(size), max: range.max };
                    left +=
                        usize::from(pool.gitops.is_none() && !self.autoscale(tick, pool, range)?);
                }
                continue;
            }
            left += 1 + emptied.len();
            let method = if size > 0 { RemovalMethod::Shrink(size) } else { RemovalMethod::Delete };
            if !is_going(pool, method) {
                self.confirm_still_migrated(tick)?;
            }
            let together = handovers.iter().map(|handover| handover.old.name.clone()).collect();
            self.remove(tick, pool, method, together)?;
        }
        if left > 0 {
            tick.stop_if_stalled(left)?;
        }
        tick.wait_unless(left == 0)
    }

    pub(super) fn remove(
        &self,
        tick: &mut Tick,
        pool: &NodePool,
        method: RemovalMethod,
        together: Vec<Name>,
    ) -> Flow {
        let key = &pool.key;
        if is_going(pool, method) {
            tick.note_removal(pool);
            return Continue(());
        }
        if pool.is_paused(tick.now) {
            let reason =
                format!("{} is paused, and removing a paused pool can hang", pool.object());
            return tick.stop_for_pool(key, reason, pool.api.info().how_to_unpause);
        }
        // Nodes are known by the pool's label, so one without it would go unchecked.
        let labelled = tick.seen.nodes_of(&key.name).count();
        if labelled < pool.available as usize {
            tick.note(Wait::Unaccounted {
                api: pool.api,
                pool: key.clone(),
                labelled,
                reported: pool.available,
            });
            return Continue(());
        }
        tick.cordon_all()?;
        let kept_nodes = tick.progress().side_by_side.kept_nodes.clone();
        let nodes = tick.seen.nodes_of(&key.name).map(|node| &node.name);
        self.require_no_data(tick, nodes.filter(|node| !kept_nodes.contains(*node)))?;
        let progress = tick.progress();
        if tick.record.plan.watched
            && progress.phase == Phase::Finishing
            && !progress.side_by_side.removing
        {
            return tick.commit(|progress| progress.side_by_side.removing = true);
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
            groups: None,
        });
        match &pool.gitops {
            Some(owner) if tick.memory.attempts.outcome(&action) == Some(&Outcome::Done) => {
                let (pool, api, owner) = (key.clone(), pool.api, owner.clone());
                tick.note(Wait::Prune { api, pool, owner, method });
                Continue(())
            }
            _ => tick.request(action),
        }
    }
}

fn is_going(pool: &NodePool, method: RemovalMethod) -> bool {
    pool.deleting
        || matches!(method, RemovalMethod::Shrink(size) if pool.size == PoolSize::Fixed(size))
}
