//! Changes the stream in the pool's own spec, after which its controller replaces or updates the
//! nodes.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Stages, Strategy};
use crate::finding::Waiver;
use crate::migration::controller::node_note;
use crate::migration::nodes::serves;
use crate::migration::restore::Restore;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{
    Action, Goal, Phase, PoolChange, Progress, Record, Refusal, Rolling, StageProgress, Wait,
};
use crate::model::{Node, NodePool, ObjectRef, Snapshot, Target};
use crate::placement::Turnover;
use crate::stream::machine_config_pool::runs;

impl Strategy for Rolling {
    fn first_phase(&self) -> Phase {
        Phase::Rolling
    }

    fn step(&self, tick: &mut Tick) -> Flow {
        let Rolling { to, pool: key, uid, patch, .. } = self;
        let progress = tick.progress();
        if progress.phase == Phase::Migrated {
            return match progress.goal {
                Goal::Finish => {
                    tick.end_surges()?;
                    tick.live_pool(key, uid)
                        .map_or(Continue(()), |pool| self.set_paused(tick, pool, false))?;
                    tick.advance(Phase::Finished)
                }
                _ => tick.reached(),
            };
        }
        let Some(pool) = tick.live_pool(key, uid) else {
            return tick.stop_for_pool(
                key,
                format!("{} was deleted", self.api.object(key)),
                "`osstream finish` closes the record",
            );
        };
        // The pool's controller moves the nodes, so a pause must pause the pool.
        if progress.paused {
            self.set_paused(tick, pool, true)?;
            return tick.stay_paused();
        }
        tick.uncordon_new_nodes()?;
        if tick.record.plan.is_staged() && progress.goal != Goal::Rollback {
            tick.run_stages(self)?;
            self.set_paused(tick, pool, false)?;
            return tick.advance(Phase::Migrated);
        }
        // A rollback that comes after the write is refused below. The pool stays paused then, or it
        // would roll on without its stages.
        let is_set = self.is_set(pool);
        self.set_paused(tick, pool, is_set && tick.record.plan.is_staged())?;
        if progress.goal == Goal::Rollback {
            tick.end_surges_after_drains()?;
            if !is_set {
                return tick.advance(Phase::RolledBack);
            }
            let reason = format!("{} already names {to}, which cannot be undone", pool.object());
            return tick.stop_for_pool(key, reason, "migrate back with --strategy side-by-side");
        }
        if progress.phase == Phase::Verifying {
            tick.verify()?;
            return tick.advance(Phase::Migrated);
        }
        if !is_set {
            self.note_workloads_of(tick, pool)?;
            tick.change_pool(pool, PoolChange::Spec(patch.clone()))?;
            return tick.wait_unless(false);
        }
        self.await_rollout(tick, pool, None)?;
        tick.advance(Phase::Verifying)
    }

    /// A finished roll-out still ends while it is paused, so `step` handles the pause itself.
    fn step_paused(&self, tick: &mut Tick) -> Flow {
        self.step(tick)
    }

    fn quiesce(&self, tick: &mut Tick) -> Flow {
        match tick.live_pool(&self.pool, &self.uid).filter(|pool| self.is_set(pool)) {
            Some(pool) if tick.progress().has_stages_left() => self.set_paused(tick, pool, true),
            _ => Continue(()),
        }
    }

    fn nodes_to_move(&self, _: &Record, seen: &Snapshot) -> Vec<Arc<Node>> {
        seen.nodes_of(&self.pool.name).cloned().collect()
    }

    fn involves(&self, _: &Record, _: &Snapshot, node: &Node) -> bool {
        node.pool() == Some(&self.pool.name)
    }

    fn chooses_nodes(&self) -> bool {
        false
    }

    fn nodes_at_once(&self, tick: &Tick) -> usize {
        match tick.seen.node_pools.get(&self.pool).map(|it| Turnover::of(it, it.replicas())) {
            Some(Turnover::Replace { surge, unavailable }) => (surge + unavailable) as usize,
            Some(Turnover::InPlace { unavailable }) => unavailable as usize,
            _ => 1,
        }
    }

    fn plan_restore(&self, tick: &Tick, failing: &BTreeSet<ObjectRef>) -> Option<Restore> {
        Some(tick.restore_to_any_old_node(failing))
    }

    fn restore(&self, tick: &mut Tick, restore: &Restore) -> Flow {
        tick.restore_on_old_nodes(restore)
    }

    fn must_pause_pool(&self, record: &Record, seen: &Snapshot, now: Timestamp) -> bool {
        record.progress.phase == Phase::Rolling
            && seen
                .node_pools
                .get(&self.pool)
                .is_some_and(|it| it.can_pause() && !it.is_paused(now))
    }

    /// A pause does not reach a Machine that is being deleted, and nothing shows that until its node
    /// is cordoned. HyperShift also applies no pause while the pool's config is invalid.
    fn exposed_nodes(&self, seen: &Snapshot) -> Vec<Arc<Node>> {
        if !seen.node_pools.get(&self.pool).is_some_and(|pool| self.is_set(pool)) {
            return Vec::new();
        }
        let nodes: Vec<_> = seen.nodes_of(&self.pool.name).cloned().collect();
        if nodes.iter().all(|node| runs(node, &self.to)) { Vec::new() } else { nodes }
    }

    fn can_pause(&self, seen: &Snapshot) -> bool {
        seen.node_pools.get(&self.pool).is_none_or(|pool| pool.can_pause())
    }

    fn obstacle_to_rollback(&self, _: &Record, seen: &Snapshot, _: &[Waiver]) -> Option<Refusal> {
        let is_set = seen.node_pools.get(&self.pool).is_some_and(|pool| self.is_set(pool));
        is_set.then_some(Refusal::OneWay)
    }

    fn finish_ends_way_back(&self, _: &Record, _: &Snapshot) -> bool {
        false
    }

    /// After a stop, only the pause that osstream set remains to lift.
    fn finish_unmoved(&self, record: &Record, _: &Snapshot, next: &mut Progress) -> bool {
        if record.progress.stopped.is_some() {
            next.phase = Phase::Migrated;
        }
        record.progress.stopped.is_some()
    }
}

impl Stages for Rolling {
    fn prepare_stage(&self, _: &mut Tick, _: &StageProgress) -> Flow {
        Continue(())
    }

    /// The pool rolls until enough nodes are on the target. Quiescing then pauses it.
    fn move_stage(&self, tick: &mut Tick, stage: &StageProgress) -> Flow {
        tick.protect_stage(stage)?;
        let Some(pool) = tick.live_pool(&self.pool, &self.uid) else {
            return tick.wait_unless(false);
        };
        // Nodes that were under way may have completed the stage while the pool was paused.
        let is_complete = !stage.is_last && !tick.has_nodes_to_start(stage);
        self.set_paused(tick, pool, is_complete)?;
        if !self.is_set(pool) {
            tick.change_pool(pool, PoolChange::Spec(self.patch.clone()))?;
            return tick.wait_unless(false);
        }
        self.await_rollout(tick, pool, (!stage.is_last).then(|| stage.covered()))
    }

    fn has_more_to_start(&self, tick: &Tick, stage: &StageProgress) -> bool {
        tick.has_nodes_to_start(stage)
    }

    fn work_left(&self, tick: &Tick, _: &StageProgress) -> usize {
        tick.nodes_left()
    }
}

impl Rolling {
    /// Whether the pool's spec names the target.
    fn is_set(&self, pool: &NodePool) -> bool {
        pool.spec_stream.as_ref() == Some(&self.to)
    }

    /// A pause that stops nothing is not written, since it would only freeze the pool's status.
    fn set_paused(&self, tick: &mut Tick, pool: &NodePool, hold: bool) -> Flow {
        let hold = hold && pool.can_pause();
        let write = |hold| Action::ChangePool {
            api: pool.api,
            pool: pool.key.clone(),
            uid: pool.uid.clone(),
            change: PoolChange::Pause(hold),
        };
        let ask = |tick: &mut Tick| tick.change_pool(pool, PoolChange::Pause(hold));
        tick.set_pool_paused(hold, (pool.is_paused(tick.now), pool.revision()), write, ask)
    }

    fn note_workloads_of(&self, tick: &Tick, pool: &NodePool) -> Flow {
        let seen = tick.seen;
        let mut unrecorded = (seen.nodes_of(&pool.key.name).flat_map(|n| seen.pods_on(&n.name)))
            .filter(|pod| pod.is_movable())
            .filter_map(|pod| pod.workload())
            .filter(|workload| tick.progress().baseline.get(workload).is_none())
            .peekable();
        match unrecorded.peek() {
            Some(_) => {
                tick.commit(|progress| unrecorded.for_each(|w| _ = progress.baseline.note(seen, w)))
            }
            None => Continue(()),
        }
    }

    /// Continues once every node, or `enough` of them, reports the target. The pool's status is not
    /// used, since it shows the OS of the majority.
    fn await_rollout(&self, tick: &mut Tick, pool: &NodePool, enough: Option<usize>) -> Flow {
        tick.require_valid(pool)?;
        let key = &pool.key;
        let nodes: Vec<_> = tick.seen.nodes_of(&key.name).collect();
        let updates = ["UpdatingConfig", "UpdatingVersion"].map(|kind| pool.condition(kind));
        let failure =
            updates.into_iter().flatten().find(|it| &*it.reason == "InplaceUpgradeFailed");
        tick.fail_for_failed_nodes(
            &nodes,
            failure.map(|it| format!("{} reports {it}", pool.object())),
        )?;
        let ready = nodes.iter().filter(|node| serves(node, Target::stream(&self.to))).count();
        let wanted = nodes.len().max(pool.replicas() as usize);
        tick.count(ready, wanted, "nodes on the target");
        let is_updating = pool.condition("UpdatingConfig").is_some_and(|c| c.holds == Some(true));
        // A node reports its new OS before it is uncordoned.
        let is_updating =
            is_updating || failure.is_some() || nodes.iter().any(|it| it.is_updating());
        if (ready == wanted && !is_updating) || enough.is_some_and(|enough| ready >= enough) {
            return Continue(());
        }
        tick.note(Wait::Rolling {
            api: pool.api,
            pool: key.clone(),
            done: ready,
            wanted,
            note: node_note(&nodes).or_else(|| pool.complaint()),
        });
        tick.await_controller_drain(&nodes, ready)
    }
}
