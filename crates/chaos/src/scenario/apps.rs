//! The workloads of a cluster.

use std::sync::Arc;

use osstream_core::model::{
    Amount, Autoscaling, Budget, BudgetLimit, Labels, Object, ObjectRef, Owner, Pod, PodPhase,
    PodShape, PodTemplate, Requirement, Selector, Workload,
};
use osstream_core::policy::Policy;

use crate::cluster::Cluster;
use crate::fate::Dice;
use crate::{Millis, SECOND};

/// What someone has put on the old nodes by hand.
const HAND_LABEL: (&str, &str) = ("example.com/disk", "ssd");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    MinAvailable(u32),
    MaxUnavailable(u32),
}

impl Limit {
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
    pub kind: Kind,
    pub object: ObjectRef,
    /// With an autoscaler, what its load calls for.
    pub replicas: u32,
    pub autoscaling: Option<Autoscaling>,
    pub budget: Option<Limit>,
    pub start: Millis,
    pub model: Arc<Pod>,
    /// When its owner deleted it with `--cascade=orphan`.
    pub orphaned_at: Option<Millis>,
}

impl App {
    pub fn new(kind: Kind, name: &str, replicas: u32, selector: &[(&str, &str)]) -> Self {
        let object = ObjectRef::new(format!("{kind:?}"), "shop", name);
        let controller = match kind {
            Kind::Deployment => ObjectRef::new("ReplicaSet", "shop", name),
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

    /// What controls its pods: a Deployment's ReplicaSet, or itself.
    pub fn controller(&self) -> &ObjectRef {
        self.model.owner.as_ref().map_or(&self.object, |owner| &owner.controller)
    }

    pub fn selector(&self) -> Selector {
        Selector(vec![Requirement::equals("app", self.object.name.clone())])
    }
}

pub(super) fn generate(cluster: &mut Cluster, dice: &mut Dice, pool: &str, policy: &Policy) {
    if policy.carry_labels {
        let nodes: Vec<_> = cluster.state.nodes_of(pool).map(|node| node.name.clone()).collect();
        for node in nodes.iter().take(dice.one_of(&[1, usize::MAX])) {
            cluster
                .edit_node(node, |node| node.labels = node.labels.with(HAND_LABEL.0, HAND_LABEL.1));
        }
    }
    for name in ["web", "api", "queue", "cache"].into_iter().take(dice.between(1, 4) as usize) {
        let kind = if dice.percent(25) { Kind::StatefulSet } else { Kind::Deployment };
        let replicas = dice.one_of(&[1, 1, 2, 2, 3, 4, 8]);
        let is_choosy = policy.carry_labels && dice.percent(50);
        let mut app = App::new(
            kind,
            name,
            replicas,
            Vec::from_iter(is_choosy.then_some(HAND_LABEL)).as_slice(),
        );
        app.start = dice.one_of(&[1, 10, 45]) * SECOND;
        app.budget = match dice.below(6) {
            0 | 1 if policy.surge == Some(true) && kind == Kind::Deployment => {
                Some(Limit::MinAvailable(replicas))
            }
            1 if replicas > 1 => Some(Limit::MinAvailable(replicas - 1)),
            2 => Some(Limit::MaxUnavailable(dice.between(1, 2))),
            _ => None,
        };
        app.autoscaling = (kind == Kind::Deployment && dice.percent(20))
            .then(|| Autoscaling { min: replicas, max: replicas + dice.between(0, 2) });
        add(cluster, app);
    }
    if dice.percent(30) {
        add(cluster, App::new(Kind::DaemonSet, "agent", 0, &[]));
    }
}

pub(super) fn add(cluster: &mut Cluster, app: App) {
    let (object, key) = (app.object.clone(), app.object.key());
    let (labels, shape) = (app.model.labels.clone(), app.model.shape.clone());
    let workload = Workload {
        object: object.clone(),
        replicas: app.replicas,
        template: Some(PodTemplate { labels, shape, node_name: None }),
        selector: (app.kind != Kind::DaemonSet).then(|| app.selector()),
        ..Workload::default()
    };
    if app.kind == Kind::Deployment {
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
                Limit::MinAvailable(least) => BudgetLimit::MinAvailable(Amount::Count(least)),
                Limit::MaxUnavailable(most) => BudgetLimit::MaxUnavailable(Amount::Count(most)),
            }),
            ..Budget::default()
        })));
    }
    cluster.apps.push(app);
}
