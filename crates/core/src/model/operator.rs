//! What osstream knows of the operators that run, guard or move their own pods. The plan, the
//! rehearsal and the drain all ask here. [`table`] has the entries.

mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Budget, Excerpt, ExcerptKind, Name, ObjectRef, Pod, Snapshot};

/// One kind of pod of one operator.
#[derive(Clone, Copy, Debug)]
pub struct AppOperator {
    pub name: &'static str,
    runs: fn(&Pod) -> bool,
    pub role: PodRole,
    on_eviction: fn(&Snapshot, &Pod) -> Eviction,
    /// The custom resources to read. The first tells the health of the pod's application.
    pub kinds: &'static [ExcerptKind],
    /// Without these, no verdict can be given.
    pub needs_kinds: bool,
    belongs_to: Belonging,
    /// What frees a closed budget of the operator's own. `None` if users write the budgets.
    frees_budget: Option<&'static str>,
    pub data: Data,
}

/// Entries are static, so each is equal only to itself.
impl PartialEq for AppOperator {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodRole {
    /// It runs until it is stopped, whatever its `restartPolicy`.
    Server,
    /// A server whose workload may be down, because others of the operator's cover for it.
    Redundant,
    /// It belongs to its node. A drain evicts it, and it is not replaced elsewhere.
    OfNode,
    /// It runs to completion.
    Task,
}

/// What comes of asking for a pod's eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    /// It is evicted within its budget, as any pod is.
    Plain,
    /// Once its node is cordoned, the operator promotes a standby and swaps this label on the two.
    /// The pod then leaves as a standby.
    AfterSwitchover { label: &'static str },
    /// Once its node is cordoned, the operator opens the budget for that node's pods.
    BudgetOpens,
    /// The request is refused, but makes the operator restart the pod elsewhere.
    StartsRestart,
    /// The request is refused, but makes the operator start a second pod and hand over to it.
    StartsMigration,
    /// It is refused until a person acts.
    Refused(Advice),
    /// Its work is lost, and is tried again.
    Retried,
    /// Its work is lost for good.
    EndsWork(Advice),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub why: String,
    pub fix: String,
}

/// How to find the custom resource that stands for a pod's application.
#[derive(Clone, Copy, Debug)]
enum Belonging {
    Owner,
    /// This label has its name.
    Label(&'static str),
    /// Every one in the pod's namespace.
    Namespace,
}

/// Where an operator's data lives.
#[derive(Clone, Copy, Debug)]
pub enum Data {
    /// Where the pod's spec shows it, as for any pod.
    AsDeclared,
    /// In claims alone. Its host paths hold nothing to keep.
    InClaims,
    /// On the pod's node. The text says how to move it.
    OnHost(&'static str),
    /// In replicas on several nodes, which no volume's node affinity shows.
    Replicated(fn(&Snapshot) -> Replication),
}

#[derive(Clone, Debug, Default)]
pub struct Replication {
    /// For each PersistentVolume, the nodes that have a sound replica.
    pub nodes: BTreeMap<Name, BTreeSet<Name>>,
    /// The operator's volumes of which no replica was read.
    pub unread: Vec<Name>,
    pub last_replica: LastReplica,
    /// How to get a replica onto other nodes.
    pub fix: &'static str,
}

/// What the operator does when no schedulable node has a replica of a volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LastReplica {
    #[default]
    HoldsDrain,
    IsCopied,
    AllowsDrain,
}

impl AppOperator {
    pub fn all() -> &'static [Self] {
        &table::OPERATORS
    }

    pub fn of(pod: &Pod) -> Option<&'static Self> {
        Self::all().iter().find(|operator| (operator.runs)(pod))
    }
}

impl Eviction {
    /// Whether the operator gets the pod past a budget that allows no eviction.
    pub fn frees_itself(&self) -> bool {
        self.is_started_by_asking()
            || matches!(self, Self::AfterSwitchover { .. } | Self::BudgetOpens)
    }

    pub fn is_started_by_asking(&self) -> bool {
        matches!(self, Self::StartsRestart | Self::StartsMigration)
    }
}

impl Snapshot {
    pub fn eviction_of(&self, pod: &Pod) -> Eviction {
        match (pod.operator, &pod.owner) {
            (Some(operator), _) => (operator.on_eviction)(self, pod),
            (None, Some(owner)) if pod.shape.ends && !owner.is_built_in() => {
                Eviction::EndsWork(Advice {
                    why: "its pod does not restart, and its controller is not known to retry"
                        .into(),
                    fix: table::LET_IT_FINISH.into(),
                })
            }
            _ => Eviction::Plain,
        }
    }

    /// The custom resources whose status tells the health of the pod's application.
    pub fn applications_of<'a>(&'a self, pod: &'a Pod) -> Vec<&'a Arc<Excerpt>> {
        let Some((operator, kind)) = pod.operator.and_then(|it| Some((it, it.kinds.first()?.kind)))
        else {
            return Vec::new();
        };
        let name = match operator.belongs_to {
            Belonging::Owner => pod.owner.as_ref().map(|owner| &owner.controller.name),
            Belonging::Label(key) => pod.labels.get(key),
            Belonging::Namespace => {
                return self.excerpts_of(kind, Some(&pod.key.namespace)).collect();
            }
        };
        let object = name.map(|name| pod.key.sibling(name.clone()).of_kind(kind));
        object.and_then(|object| self.excerpts.get(&object)).into_iter().collect()
    }

    /// What to do about a closed budget that a controller owns or guards, in place of editing it.
    pub fn advice_for_budget(&self, budget: &Budget) -> Option<String> {
        let pod = self.budget_members(&budget.key).pods().next();
        let operator = pod.and_then(|pod| pod.operator);
        if let Some((name, fix)) = operator.and_then(|it| Some((it.name, it.frees_budget?))) {
            let owner = budget.owner.as_ref().map(|owner| format!(" for {owner}"));
            return Some(format!("{name} keeps this budget{}: {fix}", owner.unwrap_or_default()));
        }
        let guard = pod.filter(|_| operator.is_none()).and_then(|pod| self.custom_owner(pod));
        let owner = budget.owner.as_ref().or(guard)?;
        Some(format!(
            "the budget may be all that protects {owner}, whose controller would also undo an \
             edit: follow that controller's instructions for draining a node"
        ))
    }

    /// The custom resource that controls the pod or its workload.
    fn custom_owner<'a>(&'a self, pod: &'a Pod) -> Option<&'a ObjectRef> {
        let owner = pod.owner.as_ref()?;
        match owner.is_built_in() {
            true => self.owner_of_workload(&owner.workload),
            false => Some(&owner.controller),
        }
    }

    /// The object whose controller would undo an edit of the workload.
    pub fn owner_of_workload(&self, workload: &ObjectRef) -> Option<&ObjectRef> {
        let owner = self.workloads.get(workload)?.owner.as_ref();
        owner.filter(|owner| !["CronJob", "Deployment"].contains(&&*owner.kind))
    }

    /// Whether the pod only holds room for others: any pod may preempt it, and nothing relies on it.
    pub fn is_placeholder(&self, pod: &Pod) -> bool {
        pod.shape.priority < 0
            && pod.is_replica()
            && pod.claims.is_empty()
            && self.services_of(pod).next().is_none()
            && self.budgets_of(pod).is_empty()
    }

    /// Whether a move waits for the pod's replacement to be ready.
    pub fn must_come_back(&self, pod: &Pod) -> bool {
        pod.is_replaced() && !self.is_placeholder(pod)
    }
}
