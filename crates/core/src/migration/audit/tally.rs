//! Counts each workload's evictions and lowest availability from what the watches show.
//!
//! The count of pods that are left is stored with them. So the next driver can tell how many pods
//! went while nobody watched, or after the last write of one that was killed.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Trail;
use crate::migration::{Goal, Record};
use crate::model::{Change, Key, Name, Node, Object, ObjectRef, Pod, Snapshot};
use crate::pool::Pool;

/// How one workload fared, beside its rehearsal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Figures {
    /// The owner of the pods.
    pub workload: ObjectRef,
    /// Its ready pods before the move.
    pub before: u32,
    /// The fewest ready pods that a driver saw.
    pub lowest: Option<u32>,
    /// The fewest in the rehearsal.
    pub planned_lowest: Option<u32>,
    /// How many of its pods were removed from nodes that were being drained.
    pub evictions: u32,
    /// How many the rehearsal evicted.
    pub planned_evictions: Option<u32>,
    /// How many have yet to move.
    pub left: u32,
}

#[derive(Default)]
pub struct Tally {
    figures: BTreeMap<ObjectRef, Figures>,
    direction: String,
    earlier_evictions: u32,
    is_counted: bool,
    /// The pool's nodes, where its controller drains them.
    members: BTreeSet<Name>,
}

impl Tally {
    pub fn resume(trail: &Trail) -> Self {
        Self {
            figures: trail.workloads.iter().map(|it| (it.workload.clone(), it.clone())).collect(),
            direction: trail.direction.clone(),
            earlier_evictions: trail.earlier_evictions,
            ..Self::default()
        }
    }

    pub fn store_in(&self, trail: &mut Trail) {
        trail.set_workloads(self.figures.values().cloned().collect());
        (trail.direction, trail.earlier_evictions) =
            (self.direction.clone(), self.earlier_evictions);
    }

    fn evictions(&self) -> u32 {
        self.figures.values().map(|it| it.evictions).sum()
    }

    /// The pods that have moved in the present direction, and those that have yet to.
    pub fn moved_and_left(&self) -> (u32, u32) {
        let left = self.figures.values().map(|it| it.left).sum();
        (self.evictions().saturating_sub(self.earlier_evictions), left)
    }

    /// Takes changes that the snapshot has already. Returns whether a figure may have changed.
    pub fn observe(&mut self, record: &Record, seen: &Snapshot, changes: &[Change]) -> bool {
        let direction = match (&record.progress.restoring, record.progress.goal) {
            (Some(_), _) => "restore",
            (None, Goal::Rollback) => "back",
            (None, _) => "forward",
        };
        let is_first = !std::mem::replace(&mut self.is_counted, true);
        let mut touched = BTreeSet::new();
        for change in changes {
            let (before, after) = match (&change.before, &change.after) {
                (Some(Object::Pod(before)), Some(Object::Pod(after))) => (before, Some(after)),
                (Some(Object::Pod(pod)), None) => (pod, None),
                (None, Some(Object::Pod(pod))) => (pod, Some(pod)),
                _ => continue,
            };
            let has_left = after.is_none_or(|pod| pod.terminating || pod.uid != before.uid);
            let node = before.node.as_ref().and_then(|name| seen.nodes.get(name));
            // The first count below includes these.
            if !is_first
                && has_left
                && is_live(before)
                && node.is_some_and(|it| self.is_drained(record, it))
            {
                self.of(seen, before.subject()).evictions += 1;
            }
            touched.extend(Some(before.subject()).filter(|it| self.figures.contains_key(it)));
        }
        let has_turned = direction != self.direction;
        if is_first || has_turned {
            self.members = members(record, seen);
            let nodes = seen.nodes.values().filter(|node| self.must_empty(record, node));
            let pods = nodes.flat_map(|node| seen.pods_on(&node.name)).filter(|pod| is_live(pod));
            touched.extend(pods.map(|pod| pod.subject()).chain(self.figures.keys().cloned()));
        }
        for workload in &touched {
            let members = seen.workload_members(workload);
            let left = self.pods_left(record, seen, workload).count() as u32;
            let figures = self.of(seen, workload.clone());
            if is_first && !has_turned {
                figures.evictions += figures.left.saturating_sub(left);
            }
            figures.left = left;
            figures.lowest = Some(figures.lowest.unwrap_or(figures.before).min(members.available));
        }
        if has_turned {
            (self.direction, self.earlier_evictions) = (direction.into(), self.evictions());
        }
        is_first || has_turned || !touched.is_empty()
    }

    fn of(&mut self, seen: &Snapshot, workload: ObjectRef) -> &mut Figures {
        let before = seen.workload_members(&workload).available;
        let new = Figures { workload: workload.clone(), before, ..Figures::default() };
        self.figures.entry(workload).or_insert(new)
    }

    fn must_empty(&self, record: &Record, node: &Node) -> bool {
        if record.plan.drains_itself() {
            return record.empties(node);
        }
        let is_on_target = record.plan.target().and_then(|it| it.is_met_by(node)) == Some(true);
        self.members.contains(&node.name)
            && is_on_target == (record.progress.goal == Goal::Rollback)
    }

    /// Sample pods leave nodes that only have the move's taint.
    fn is_drained(&self, record: &Record, node: &Node) -> bool {
        let is_tainted = || node.taints.iter().any(|taint| taint.value == record.id);
        match record.plan.drains_itself() {
            true => node.unschedulable && record.empties(node),
            false => self.members.contains(&node.name) && (node.unschedulable || is_tainted()),
        }
    }

    fn pods_left<'a>(
        &'a self,
        record: &'a Record,
        seen: &'a Snapshot,
        workload: &ObjectRef,
    ) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let bare = seen.pod(&workload.key()).filter(|_| &*workload.kind == "Pod");
        let pods = seen.workload_members(workload).pods().chain(bare).map(|pod| &**pod);
        pods.filter(move |pod| {
            let node = pod.node.as_ref().and_then(|name| seen.nodes.get(name));
            is_live(pod)
                && node.is_some_and(|it| self.must_empty(record, it))
                && record.must_move(seen, pod)
        })
    }

    /// What holds each workload, as far as the cluster alone shows it.
    pub fn holds(&self, record: &Record, seen: &Snapshot) -> Vec<String> {
        let closed = self.figures.keys().filter_map(|workload| {
            let budgets = seen.budgets_of(self.pods_left(record, seen, workload).next()?);
            let budget =
                budgets.iter().find(|it| seen.computed_status(it).disruptions_allowed == 0)?;
            Some(format!("{} allows no eviction of {workload}", budget.object()))
        });
        record.unready_workloads(seen).iter().map(ToString::to_string).chain(closed).collect()
    }
}

fn is_live(pod: &Pod) -> bool {
    pod.is_movable() && !pod.terminating
}

fn members(record: &Record, seen: &Snapshot) -> BTreeSet<Name> {
    let canary = record.plan.in_place().and_then(|work| work.canary_pool.clone());
    let keys = record.plan.pools().into_iter().cloned().chain(canary.map(|it| Key::new("", it)));
    Pool::node_names(&Vec::from_iter(keys.filter_map(|key| Pool::find(seen, &key))), seen)
}
