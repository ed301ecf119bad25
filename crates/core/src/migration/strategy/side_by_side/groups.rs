//! A move between sets of nodes that are told by their labels: groups, and Karpenter's classes.

use std::ops::ControlFlow::Continue;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{
    Action, Goal, Handover, Outcome, Phase, Record, Removal, RemovalMethod, SideBySide, Wait,
};
use crate::model::{GroupMove, Name, Node, NodeMark, Snapshot};
use crate::pool::{CanReplaceNodes, Next, Replacement, Step};

impl Handover {
    /// `None` where people make the machines, and for a pool that is gone.
    fn replacement<'a>(
        &'a self,
        record: &'a Record,
        seen: &'a Snapshot,
    ) -> Option<(&'static dyn CanReplaceNodes, Replacement<'a>)> {
        let pool = seen.node_pools.get(&self.old).filter(|pool| pool.uid == self.old_uid)?;
        let class = self.templates.first()?;
        let work = Replacement { id: &record.id, pool, class, machines: &self.machines };
        Some((self.api.can().replacement?, work))
    }

    /// Sends what the step needs now. Returns what it waits for, or `None` once it is done.
    pub(super) fn take_step(&self, tick: &mut Tick, step: Step) -> Flow<Option<String>> {
        let Some((kind, work)) = self.replacement(tick.record, tick.seen) else {
            return Continue(None);
        };
        Continue(match kind.next(tick.seen, &work, step) {
            Next::Done => None,
            Next::Wait(what) => Some(what),
            Next::Stop { reason, fix } => return tick.stop_for_pool(&self.old, reason, fix),
            Next::Write(writes) => {
                let what = writes.first().map(|write| format!("osstream is to {write}"));
                writes
                    .into_iter()
                    .try_for_each(|write| tick.request(Action::Write(write.into())))?;
                what
            }
        })
    }
}

impl SideBySide {
    fn groups(&self) -> impl Iterator<Item = (&Handover, &GroupMove)> {
        self.pools.iter().filter_map(|handover| Some((handover, handover.groups.as_ref()?)))
    }

    /// Continues while autoscalers are held off the old and the new nodes, since they would remove
    /// whichever are empty. The old ones leave load balancers only once they are: a Service with
    /// `externalTrafficPolicy: Local` is reached through the nodes that have its pods.
    pub(super) fn hold_groups(&self, tick: &mut Tick) -> Flow {
        let (record, progress) = (tick.record, tick.progress());
        let is_ending = progress.side_by_side.removing || progress.phase == Phase::RemovingClone;
        let is_forward = progress.goal != Goal::Rollback;
        if is_forward && !is_ending && progress.phase != Phase::Provisioning {
            self.groups()
                .try_for_each(|(it, _)| it.take_step(tick, Step::Check).map_continue(drop))?;
        }
        let by_hand = || self.pools.iter().filter(|it| it.api.can().is_made_by_hand());
        let is_draining = matches!(progress.phase, Phase::Draining | Phase::Verifying);
        if by_hand().next().is_none() || (is_draining && !tick.memory.nodes_changed) {
            return Continue(());
        }
        let has_moved = is_forward && matches!(progress.phase, Phase::Migrated | Phase::Finishing);
        let mut done = true;
        for node in tick.seen.nodes.values() {
            let is_in = |name: &Name| node.pool() == Some(name);
            // An earlier move leaves the group that it emptied cordoned, and out of load balancers.
            let is_left_over = |mark: &&Name| {
                progress.phase == Phase::Provisioning
                    && by_hand().any(|it| is_in(&it.new.name))
                    && **mark != record.id
                    && tick.seen.has_ended(mark)
            };
            let cordon = node.cordoned_by.as_ref().filter(is_left_over);
            let what = NodeMark::NoLoadBalancer;
            let exclusion = node.marks[what as usize].as_ref().filter(is_left_over);
            done &= exclusion.or(cordon).is_none();
            if let Some(mark) = exclusion.cloned() {
                tick.request(Action::Mark {
                    node: node.name.clone(),
                    mark,
                    what,
                    is_wanted: false,
                })?;
            } else if let Some(mark) = cordon.cloned() {
                tick.request(Action::Uncordon { node: node.name.clone(), mark })?;
            }
            let is_ours = by_hand().any(|it| is_in(&it.old.name) || is_in(&it.new.name));
            let wanted = [is_ours && !is_ending, is_ours && has_moved && record.empties(node)];
            for ((what, is_wanted), by) in NodeMark::ALL.into_iter().zip(wanted).zip(&node.marks) {
                if by.as_ref().map_or(is_wanted, |by| !is_wanted && *by == record.id) {
                    done = false;
                    let (node, mark) = (node.name.clone(), record.id.clone());
                    tick.request(Action::Mark { node, mark, what, is_wanted })?;
                }
            }
        }
        tick.wait_unless(done)
    }

    /// Whether `finish` has asked for the deletion of every old machine of a pool that stays.
    pub(super) fn has_deleted_nodes(&self, record: &Record, seen: &Snapshot) -> bool {
        let mut replacements = self.pools.iter().filter_map(|it| it.replacement(record, seen));
        record.progress.side_by_side.removing
            && replacements.any(|(kind, it)| kind.deletions(seen, &it, false).is_empty())
    }

    pub(super) fn revert_groups(&self, tick: &mut Tick) -> Flow {
        let mut done = true;
        for (handover, _) in self.groups() {
            done &= handover.take_step(tick, Step::Revert)?.is_none();
        }
        tick.wait_unless(done)
    }

    /// Continues once the old nodes, or in a rollback the new ones, were found empty and, where
    /// osstream can, deleted, and every setting is restored.
    pub(super) fn remove_groups(&self, tick: &mut Tick, is_rollback: bool) -> Flow {
        let mut left = 0;
        for (handover, groups) in self.groups().filter(|(it, _)| !is_rollback || it.creates_nodes())
        {
            let pool = if is_rollback { &handover.new } else { &handover.old };
            let nodes = tick.seen.nodes_of(&pool.name).count();
            let note = match self.remove_group(tick, handover, groups, is_rollback)? {
                true => Some(None),
                false if handover.creates_nodes() && nodes > 0 => Some(None),
                false => handover.take_step(tick, Step::Release { is_rollback })?.map(Some),
            };
            if let Some(note) = note {
                left += 1 + nodes;
                let wait = Wait::Removal { api: handover.api, pool: pool.clone(), note };
                handover.creates_nodes().then(|| tick.note(wait));
            }
        }
        if left > 0 {
            tick.stop_if_stalled(left)?;
        }
        tick.wait_unless(left == 0)
    }

    /// Returns whether the last check, and the deletion that follows it, are still due.
    fn remove_group(
        &self,
        tick: &mut Tick,
        handover: &Handover,
        groups: &GroupMove,
        is_rollback: bool,
    ) -> Flow<bool> {
        let (seen, state) = (tick.seen, &tick.progress().side_by_side);
        let side = |it: &Handover| if is_rollback { it.new.clone() } else { it.old.clone() };
        let deletions = handover
            .replacement(tick.record, tick.seen)
            .map(|(kind, it)| kind.deletions(seen, &it, is_rollback));
        let is_due = deletions.as_ref().map(|writes| !writes.is_empty());
        let pool = side(handover);
        let nodes = || seen.nodes_of(&pool.name).map(|node| &node.name);
        let action = Action::Remove(Removal {
            api: handover.api,
            pool: pool.clone(),
            uid: handover.old_uid.clone(),
            together: self.pools.iter().map(|it| side(it).name).collect(),
            kept_nodes: state.kept_nodes.clone(),
            excluded_from_scale_down: Default::default(),
            method: RemovalMethod::Delete,
            by_git: false,
            groups: Some(Box::new((groups.clone(), deletions.unwrap_or_default()))),
        });
        let is_checked = tick.memory.attempts.outcome(&action) == Some(&Outcome::Done);
        let is_due = is_due.unwrap_or(nodes().next().is_some() && !is_checked);
        if is_due {
            if !is_rollback {
                self.confirm_still_migrated(tick)?;
            }
            tick.cordon_all()?;
            self.require_no_data(tick, nodes().filter(|node| !state.kept_nodes.contains(*node)))?;
        }
        // Deleting the old group would also delete the nodes that joined it on the target.
        let is_in_old_group = |node: &&Node| !handover.creates_nodes() && groups.old.has(node);
        let staying = seen.nodes_of(&handover.new.name).map(|it| &**it).filter(is_in_old_group);
        let staying: Vec<_> = staying.map(|node| node.name.clone()).collect();
        let is_noted = state.removing && staying.iter().all(|it| state.kept_nodes.contains(it));
        if !is_rollback && !is_noted {
            return tick.commit(|progress| {
                progress.side_by_side.removing = true;
                progress.side_by_side.kept_nodes.extend(staying);
            });
        }
        if is_due {
            tick.request(action)?;
        }
        Continue(is_due)
    }
}
