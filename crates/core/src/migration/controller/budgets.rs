//! Keeps workloads serving while the pool's controller drains, which evicts every pod that no
//! PodDisruptionBudget protects.
//!
//! A workload that one round of drains could take down gets a temporary budget that keeps one pod.
//! When a drain then waits on a budget without headroom, the pod is surged.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Duration;

use crate::checks::surge;
use crate::checks::{self, DOWNTIME, GOES_DOWN, IMPLICIT_BUDGET};
use crate::migration::stepper::{Flow, Obstacle, Tick};
use crate::migration::{Action, Stop, Wait};
use crate::model::{
    Budget, Change, Key, Name, Node, Object, ObjectRef, Operator, Pod, Requirement, Right, Selector,
};
use crate::text::some_of;

/// How long a stop waits for a started drain that needs a surge to finish.
const PATIENCE: Duration = Duration::from_secs(2 * 60);
/// The longest name that a PodDisruptionBudget may have.
const LONGEST_NAME: usize = 253;

/// The workloads whose need for a temporary budget must be checked again; `None` for all.
#[derive(Default)]
pub(crate) struct TemporaryBudgets(Option<BTreeSet<ObjectRef>>);

impl TemporaryBudgets {
    pub(super) fn must_check_all(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn observe(&mut self, changes: &[Change]) {
        for change in changes {
            let Some(changed) = &mut self.0 else { return };
            match (&change.before, &change.after) {
                (_, Some(Object::Pod(pod))) | (Some(Object::Pod(pod)), None) => {
                    changed.extend(pod.workload().filter(|_| pod.is_movable()).cloned())
                }
                (None, Some(Object::Budget(budget))) if budget.made_for.is_some() => {}
                (None, Some(Object::Budget(_) | Object::Record(_)))
                | (Some(Object::Budget(_)), None) => self.0 = None,
                _ => {}
            }
        }
    }
}

impl<'a> Tick<'a> {
    /// Continues once the controller may drain these nodes without taking a workload down.
    pub(crate) fn protect_workloads(&mut self, nodes: &[Arc<Node>]) -> Flow {
        let due: BTreeSet<&Name> = nodes.iter().map(|node| &node.name).collect();
        self.memory.budgets.0.get_or_insert_with(|| {
            let pods = due.iter().flat_map(|node| self.seen.pods_on(node));
            pods.filter_map(|pod| pod.workload()).cloned().collect()
        });
        let at_once = self.record.strategy().nodes_at_once(self);
        self.protect_changed_workloads(&|node| due.contains(node), at_once, nodes)
    }

    /// The same, for the workloads that have changed. `busy` includes every node that is being
    /// drained, and the controller takes `at_once` nodes at a time.
    pub(super) fn protect_changed_workloads(
        &mut self,
        is_due: &dyn Fn(&Name) -> bool,
        at_once: usize,
        busy: &[Arc<Node>],
    ) -> Flow {
        let (seen, plan, pool) = (self.seen, &self.record.plan, self.pool_name());
        let mut workloads = self.memory.budgets.0.replace(BTreeSet::new()).unwrap_or_default();
        if !(plan.watched || plan.surges()) || plan.skips_drains(seen) {
            return Continue(());
        }
        let mut writes = Vec::new();
        let covers_others = |workload: &ObjectRef, selector: &Selector| {
            let others = seen.pods_in(&workload.namespace).filter_map(|pod| pod.workload());
            others.filter(|it| *it != workload).filter_map(|it| seen.workloads.get(it)).any(|it| {
                it.job.is_none()
                    && it.template.as_ref().is_some_and(|it| selector.matches(&it.labels))
            })
        };
        workloads.retain(|workload| {
            let write = self.needless_budget(workload, &pool).or_else(|| {
                // A budget that matched another workload's pods would count them too, and could
                // become their second budget, which blocks every eviction.
                let selector = seen.workloads.get(workload)?.selector.as_ref()?;
                self.missing_budget(workload, &pool, is_due, at_once.max(1))
                    .filter(|_| !covers_others(workload, selector))
            });
            write.map(|write| writes.push(write)).is_some()
        });
        self.memory.budgets.0 = Some(workloads);
        let done = writes.is_empty();
        writes.into_iter().try_for_each(|write| self.request(write))?;
        self.surge_on(busy.iter().filter(|node| self.is_being_drained(node)).collect())?;
        self.wait_unless(done)
    }

    /// Surges the pods of these nodes that need it. With `--surge-all` that is any under a budget,
    /// since the controller evicts the others at once.
    fn surge_on(&mut self, drained: Vec<&Arc<Node>>) -> Flow {
        let (seen, plan) = (self.seen, &self.record.plan);
        let mut requested: Vec<&Pod> = Vec::new();
        let pods = drained.iter().flat_map(|node| seen.pods_on(&node.name));
        for pod in pods.filter(|pod| pod.is_available() && !pod.surged) {
            let Some(workload) = pod.workload() else { continue };
            let wave = surge::wave(seen, plan, pod).filter(|_| {
                !seen.budgets_of(pod).is_empty()
                    && surge::fits_quotas(seen, pod, requested.iter().copied())
            });
            let Some(most) = wave.or_else(|| self.needs_surge(pod).then_some(1)) else { continue };
            let members = seen.workload_members(workload);
            let siblings = requested.iter().filter(|it| it.workload() == Some(workload)).count();
            // In a wave, the controller has always just evicted what the budget allows.
            let is_whole = members.available >= self.progress().baseline.needed(seen, workload);
            if members.surged + (siblings as u32) < most && (is_whole || wave.is_some()) {
                requested.push(pod);
                let (pod, uid) = (pod.key.clone(), pod.uid.clone());
                self.request(Action::Surge { pod, uid, start: true })?;
            }
        }
        Continue(())
    }

    /// Stops before a `step` whose drain of these nodes would take down a workload's only pod, where
    /// neither a budget nor a surge can prevent that. The plan found none, but someone may have
    /// scaled one down since.
    pub(crate) fn require_no_outage(&self, step: &str, nodes: &[Arc<Node>]) -> Flow {
        let (plan, seen) = (&self.record.plan, self.seen);
        if !plan.watched || plan.drains_itself() || self.record.plan.skips_drains(self.seen) {
            return Continue(());
        }
        let last_pod = |pod: &Arc<Pod>| {
            let serves = pod.is_movable() && pod.is_available() && pod.is_replica();
            let workload = pod.workload().filter(|_| serves)?;
            let is_exposed = seen.workload_members(workload).available == 1
                && self.progress().baseline.needed(seen, workload) == 1
                && seen.budgets_of(pod).is_empty()
                && !self.may_go_down(workload)
                && checks::must_serve(seen, pod);
            let why = is_exposed.then(|| surge::obstacle(seen, plan, pod))??;
            Some(Wait::LastPod { pod: pod.key.clone(), workload: workload.clone(), why })
        };
        let pods = nodes.iter().flat_map(|node| seen.pods_on(&node.name));
        match pods.filter_map(last_pod).collect::<Vec<_>>() {
            waits if waits.is_empty() => Continue(()),
            waits => self.stop(format!("{step} would cause an outage"), waits),
        }
    }

    fn pool_name(&self) -> Name {
        self.record.plan.pools().first().map(|pool| pool.to_string().into()).unwrap_or_default()
    }

    fn missing_budget(
        &self,
        workload: &ObjectRef,
        pool: &Name,
        is_due: &dyn Fn(&Name) -> bool,
        at_once: usize,
    ) -> Option<Action> {
        let seen = self.seen;
        let selector = seen.workloads.get(workload)?.selector.as_ref()?;
        let available = || seen.workload_members(workload).pods().filter(|pod| pod.is_available());
        let pod = available().next().filter(|pod| seen.budgets_of(pod).is_empty())?;
        let nodes: BTreeSet<_> = available().filter_map(|pod| pod.node.as_ref()).collect();
        // Another pool's controller may be draining the nodes of the other pods.
        let home = self.record.home();
        let is_within_reach = match seen.records.keys().any(|key| *key != home) {
            true => nodes.len() <= 2 * at_once && nodes.iter().any(|node| is_due(node)),
            false => nodes.len() <= at_once && nodes.iter().all(|node| is_due(node)),
        };
        // Without a pause, only a budget keeps a bad OS from taking a workload down node by node.
        let is_within_reach = is_within_reach || !self.record.strategy().can_pause(seen);
        if !is_within_reach || !self.can_have_budget(workload, pod) {
            return None;
        }
        // Helm's hooks and CronJobs often have the labels of the workload that they serve.
        let no_job = Requirement {
            key: "job-name".into(),
            operator: Operator::DoesNotExist,
            values: Vec::new(),
        };
        let selector = Selector(selector.0.iter().cloned().chain([no_job]).collect());
        let name: String =
            format!("osstream-{}", workload.name).chars().take(LONGEST_NAME).collect();
        let budget = Key::new(workload.namespace.clone(), name);
        seen.budget(&budget).is_none().then(|| Action::TemporaryBudget {
            budget,
            pool: pool.clone(),
            selector: Some(selector),
        })
    }

    /// Whether the pod could ever be evicted under a temporary budget: after a surge, or once a
    /// sibling has moved. The plan counts only on surges. Siblings help where the scheduler has put
    /// pods on one node that the rehearsal had apart.
    fn can_have_budget(&self, workload: &ObjectRef, pod: &Pod) -> bool {
        let (plan, seen) = (&self.record.plan, self.seen);
        surge::obstacle(seen, plan, pod).is_none()
            || (plan.watched
                && !self.memory.is_rehearsal
                && !self.may_go_down(workload)
                && !seen.denied.contains(&Right::WriteBudgets)
                && self.progress().baseline.needed(seen, workload) > 1
                && checks::must_serve(seen, pod))
    }

    fn may_go_down(&self, workload: &ObjectRef) -> bool {
        let accepts = |id| self.record.plan.accepts(id, std::slice::from_ref(workload));
        [DOWNTIME.id, GOES_DOWN.id, IMPLICIT_BUDGET.id].into_iter().any(accepts)
    }

    /// The deletion of a temporary budget that is in the way. A pod under two budgets cannot be
    /// evicted, so it goes when another appears. It also goes if its pod cannot be surged and the
    /// workload may go down.
    fn needless_budget(&self, workload: &ObjectRef, pool: &Name) -> Option<Action> {
        let pod = self.seen.workload_members(workload).pods().find(|pod| !pod.terminating)?;
        let budgets = self.seen.budgets_of(pod);
        let is_useless = || {
            let is_free = !checks::must_serve(self.seen, pod) || self.may_go_down(workload);
            is_free && !pod.surged && !self.can_have_budget(workload, pod)
        };
        budgets
            .iter()
            .find_map(|budget| deletion(budget, pool))
            .filter(|_| budgets.len() > 1 || is_useless())
    }

    fn is_being_drained(&self, node: &Node) -> bool {
        node.unschedulable && node.cordoned_by.as_ref() != Some(&self.record.id)
    }

    /// Whether the pod's budget lets it be evicted only after a surge.
    fn needs_surge(&self, pod: &Pod) -> bool {
        let seen = self.seen;
        let is_tight = |budget: &&Arc<Budget>| {
            let is_last =
                budget.made_for.is_some() && seen.budget_members(&budget.key).available == 1;
            is_last || surge::lacks_headroom(seen, budget)
        };
        pod.is_available()
            && seen.budgets_of(pod).first().is_some_and(is_tight)
            && surge::obstacle(seen, &self.record.plan, pod).is_none()
    }

    /// A pod on the node that is surged, needs a surge, or is under a temporary budget.
    fn held_pod(&self, node: &Node) -> Option<&'a Arc<Pod>> {
        let has_temporary_budget =
            |pod: &Pod| self.seen.budgets_of(pod).iter().any(|it| it.made_for.is_some());
        let mut pods = self.seen.pods_on(&node.name).filter(|pod| pod.is_available());
        pods.find(|pod| pod.surged || has_temporary_budget(pod) || self.needs_surge(pod))
    }

    /// The nodes that the controller has begun to drain, and that still have a [`Self::held_pod`].
    fn unfinished_drains(&self) -> Vec<Arc<Node>> {
        let mut nodes =
            if self.record.plan.drains_itself() { Vec::new() } else { self.nodes_to_move() };
        nodes.retain(|node| {
            (node.is_updating() || self.is_being_drained(node)) && self.held_pod(node).is_some()
        });
        nodes
    }

    /// Ends all surges, unless the controller is still draining a node. It finishes those even
    /// while the pool is paused, so their workloads stay protected. Where it may also begin another,
    /// the temporary budgets stay.
    pub(crate) fn end_surges_after_drains(&mut self) -> Flow {
        let (plan, exposed) = (&self.record.plan, self.record.strategy().exposed_nodes(self.seen));
        if plan.watched && !exposed.is_empty() {
            self.end_surges_where(|node| !node.unschedulable || node.cordoned_by.is_some())?;
            return self.protect_workloads(&exposed);
        }
        match self.unfinished_drains() {
            nodes if nodes.is_empty() => self.end_surges(),
            nodes => {
                self.memory.budgets = TemporaryBudgets::default();
                self.protect_workloads(&nodes)
            }
        }
    }

    /// Delays a stop until the started drains have ended, since nothing surges their pods
    /// afterwards. A workload that caused the stop gets no ready replacement, so its pod is
    /// reported and not awaited.
    pub(crate) fn await_started_drains(&mut self, stop: &mut Stop) -> Flow {
        let nodes = self.unfinished_drains();
        let held: Vec<_> =
            nodes.iter().filter_map(|node| Some((self.held_pod(node)?, node))).collect();
        let awaited = held.iter().find(|(pod, _)| !stop.objects.contains(&pod.subject()));
        if let Some((pod, node)) =
            awaited.filter(|_| !self.has_outlasted(Obstacle::UnfinishedDrain, PATIENCE))
        {
            return self.wait_for(Wait::PodLeft { pod: pod.key.clone(), node: node.name.clone() });
        }
        if !self.record.strategy().can_pause(self.seen) {
            stop.details.push("the pool cannot be paused, so its controller goes on".into());
        }
        let pool = self.pool_name();
        let left = self.seen.budgets().filter(|it| it.made_for.as_ref() == Some(&pool));
        let left: BTreeSet<_> = left.map(|budget| &budget.key).collect();
        if !left.is_empty() && held.is_empty() {
            stop.details.push(format!(
                "the temporary PodDisruptionBudgets stay until the move ends: {}",
                some_of(left)
            ));
        }
        stop.details.extend(held.iter().map(|(pod, node)| {
            format!(
                "pod {} still serves and holds up the drain of node {}: do not delete it or its \
                 PodDisruptionBudget",
                pod.key, node.name
            )
        }));
        Continue(())
    }

    pub(crate) fn delete_temporary_budgets(&mut self) -> Flow {
        if self.record.plan.drains_itself() {
            return Continue(());
        }
        let pool = self.pool_name();
        let deletions: Vec<_> = self.seen.budgets().filter_map(|it| deletion(it, &pool)).collect();
        let done = deletions.is_empty();
        deletions.into_iter().try_for_each(|action| self.request(action))?;
        self.wait_unless(done)
    }
}

fn deletion(budget: &Budget, pool: &Name) -> Option<Action> {
    (budget.made_for.as_ref() == Some(pool)).then(|| Action::TemporaryBudget {
        budget: budget.key.clone(),
        pool: pool.clone(),
        selector: None,
    })
}
