//! The workloads of a cluster.

use std::sync::Arc;

use osstream_core::model::{
    Amount, Autoscaling, Budget, BudgetLimit, Labels, Object, ObjectRef, Owner, Pod, PodPhase,
    PodShape, PodTemplate, Requirement, Selector, Workload,
};
use osstream_core::policy::Policy;
use osstream_sim::Store;

use crate::cluster::Cluster;
use crate::faults::Rng;
use crate::{Millis, SECOND};

/// A label that someone has put on the old nodes by hand.
const MANUAL_LABEL: (&str, &str) = ("example.com/disk", "ssd");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AppKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum AppBudget {
    MinAvailable(u32),
    MaxUnavailable(u32),
}

impl AppBudget {
    pub fn must_stay(self, replicas: u32) -> u32 {
        match self {
            Self::MinAvailable(least) => least,
            Self::MaxUnavailable(most) => replicas.saturating_sub(most),
        }
    }
}

/// A workload as its owner wants it.
#[derive(Clone, Debug)]
pub(crate) struct App {
    pub kind: AppKind,
    pub object: ObjectRef,
    /// With an autoscaler, the number that the load calls for.
    pub replicas: u32,
    pub autoscaling: Option<Autoscaling>,
    pub budget: Option<AppBudget>,
    pub start: Millis,
    pub model: Arc<Pod>,
    /// When its owner deleted it with `--cascade=orphan`.
    pub orphaned_at: Option<Millis>,
}

impl App {
    pub fn new(kind: AppKind, name: &str, replicas: u32, selector: &[(&str, &str)]) -> Self {
        let object = ObjectRef::new(format!("{kind:?}"), "shop", name);
        let controller = match kind {
            AppKind::Deployment => ObjectRef::new("ReplicaSet", "shop", name),
            _ => object.clone(),
        };
        let owner = Owner { controller, group: "apps".into(), workload: object.clone() };
        let node_selector = selector.iter().copied().collect();
        let model = Arc::new(Pod {
            key: object.key(),
            labels: Labels::from_iter([("app", name)]),
            owner: Some(Arc::new(owner)),
            shape: Arc::new(PodShape { node_selector, grace_seconds: 30, ..PodShape::default() }),
            phase: PodPhase::Pending,
            ..Pod::default()
        });
        Self {
            kind,
            object,
            replicas,
            autoscaling: None,
            budget: None,
            start: 10 * SECOND,
            model,
            orphaned_at: None,
        }
    }

    /// The controller of its pods: a Deployment's ReplicaSet, or else the workload itself.
    pub fn controller(&self) -> &ObjectRef {
        self.model.owner.as_ref().map_or(&self.object, |owner| &owner.controller)
    }

    pub fn selector(&self) -> Selector {
        Selector(vec![Requirement::equals("app", self.object.name.clone())])
    }
}

pub(super) fn generate(cluster: &mut Cluster, rng: &mut Rng, pool: &str, policy: &Policy) {
    if policy.carry_labels {
        let nodes: Vec<_> = cluster.state.nodes_of(pool).map(|node| node.name.clone()).collect();
        for node in nodes.iter().take(rng.one_of(&[1, usize::MAX])) {
            cluster.edit_node(node, |node| {
                node.labels = node.labels.with(MANUAL_LABEL.0, MANUAL_LABEL.1)
            });
        }
    }
    for name in ["web", "api", "queue", "cache"].into_iter().take(rng.between(1, 4) as usize) {
        let kind = if rng.percent(25) { AppKind::StatefulSet } else { AppKind::Deployment };
        let replicas = rng.one_of(&[1, 1, 2, 2, 3, 4, 8]);
        let needs_label = policy.carry_labels && rng.percent(50);
        let mut app = App::new(
            kind,
            name,
            replicas,
            Vec::from_iter(needs_label.then_some(MANUAL_LABEL)).as_slice(),
        );
        app.start = rng.one_of(&[1, 10, 45]) * SECOND;
        app.budget = match rng.below(6) {
            0 | 1 if policy.surge == Some(true) && kind == AppKind::Deployment => {
                Some(AppBudget::MinAvailable(replicas))
            }
            1 if replicas > 1 => Some(AppBudget::MinAvailable(replicas - 1)),
            2 => Some(AppBudget::MaxUnavailable(rng.between(1, 2))),
            _ => None,
        };
        app.autoscaling = (kind == AppKind::Deployment && rng.percent(20))
            .then(|| Autoscaling { min: replicas, max: replicas + rng.between(0, 2) });
        add(cluster, app);
    }
    if rng.percent(30) {
        add(cluster, App::new(AppKind::DaemonSet, "agent", 0, &[]));
    }
}

pub(super) fn add(cluster: &mut Cluster, app: App) {
    let (object, key) = (app.object.clone(), app.object.key());
    let (labels, shape) = (app.model.labels.clone(), app.model.shape.clone());
    let workload = Workload {
        object: object.clone(),
        replicas: app.replicas,
        template: Some(PodTemplate { labels, shape, ..PodTemplate::default() }),
        selector: (app.kind != AppKind::DaemonSet).then(|| app.selector()),
        ..Workload::default()
    };
    if app.kind == AppKind::Deployment {
        let set =
            Workload { object: app.controller().clone(), owner: Some(object), ..workload.clone() };
        cluster.put(Object::Workload(Arc::new(set)));
    }
    cluster.put(Object::Workload(Arc::new(workload)));
    if let Some(limit) = app.budget {
        cluster.put(Object::Budget(Arc::new(Budget {
            key: key.clone(),
            selector: Some(app.selector()),
            limit: Some(match limit {
                AppBudget::MinAvailable(least) => BudgetLimit::MinAvailable(Amount::Count(least)),
                AppBudget::MaxUnavailable(most) => BudgetLimit::MaxUnavailable(Amount::Count(most)),
            }),
            ..Budget::default()
        })));
    }
    cluster.apps.push(app);
}
