//! The workloads of a cluster.

use std::sync::Arc;

use osstream_core::model::{
    Amount, Autoscaler, Autoscaling, Budget, BudgetLimit, Labels, Object, ObjectRef, Owner, Pod,
    PodPhase, PodShape, PodTemplate, Requirement, Selector, Workload,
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
}

impl App {
    pub fn new(kind: Kind, name: &str, replicas: u32, selector: &[(&str, &str)]) -> Self {
        let object = ObjectRef::new(format!("{kind:?}"), "shop", name);
        let owner =
            Owner { controller: object.clone(), group: "apps".into(), workload: object.clone() };
        let node_selector = selector.iter().copied().collect();
        let model = Arc::new(Pod {
            labels: Labels::from_iter([("app", name)]),
            owner: Some(Arc::new(owner)),
            shape: Arc::new(PodShape { node_selector, grace_seconds: 30, ..PodShape::default() }),
            phase: PodPhase::Pending,
            ..Pod::default()
        });
        Self { kind, object, replicas, autoscaling: None, budget: None, start: 10 * SECOND, model }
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
            0 | 1 if policy.surge && kind == Kind::Deployment => {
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
    cluster.put(Object::Workload(Arc::new(Workload {
        object: object.clone(),
        replicas: app.replicas,
        template: Some(PodTemplate { labels, shape, node_name: None }),
        ..Workload::default()
    })));
    if let Some(limit) = app.budget {
        cluster.put(Object::Budget(Arc::new(Budget {
            key: key.clone(),
            selector: Some(Selector(vec![Requirement::equals("app", object.name.clone())])),
            limit: Some(match limit {
                Limit::MinAvailable(least) => BudgetLimit::MinAvailable(Amount::Count(least)),
                Limit::MaxUnavailable(most) => BudgetLimit::MaxUnavailable(Amount::Count(most)),
            }),
            ..Budget::default()
        })));
    }
    if let Some(range) = app.autoscaling {
        let autoscaler = Autoscaler { key, target: object, range, manager: None };
        cluster.put(Object::Autoscaler(Arc::new(autoscaler)));
    }
    cluster.apps.push(app);
}
