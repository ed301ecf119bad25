//! The DaemonSet pods and static pods that take room on a new node before any workload does.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::labels::CONTROL_PLANE_ROLES;
use crate::model::{
    Key, Labels, Launch, Name, Node, ObjectRef, Owner, Pod, PodShape, Snapshot, TaintEffect,
};

/// What [`Daemons`] run on these nodes.
pub fn daemon_pods(snapshot: &Snapshot, nodes: &[Arc<Node>]) -> Vec<Pod> {
    let daemons = Daemons::of(snapshot);
    nodes.iter().flat_map(|node| daemons.pods_for(node)).collect()
}

/// The DaemonSets that would run on at least one of these nodes.
pub(crate) fn daemons_on(
    snapshot: &Snapshot,
    nodes: &[Arc<Node>],
) -> BTreeMap<ObjectRef, Arc<Launch>> {
    let all = Daemons::of(snapshot).0.into_iter();
    let running = all.filter(|daemon| nodes.iter().any(|node| daemon.runs_on(node)));
    running.map(|daemon| (daemon.model.subject(), daemon.model.launch)).collect()
}

fn bound_copy(model: &Pod, node: &Node) -> Pod {
    let name = format!("{}-{}", model.key.name, node.name);
    Pod {
        uid: format!("{}/{name}", model.key.namespace).into(),
        key: model.key.sibling(name),
        node: Some(node.name.clone()),
        ..model.clone()
    }
}

struct Daemon {
    model: Pod,
    /// Without the DaemonSet's template its node affinity is unknown, because the controller
    /// overwrites that in each pod. If it runs only on control-plane nodes now, it is assumed to
    /// stay there.
    control_plane_only: bool,
    only_node: Option<Name>,
}

pub struct Daemons(Vec<Daemon>);

impl Daemons {
    /// What DaemonSets, and the static pods of similar nodes, will run on this new node.
    pub fn pods_for<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = Pod> {
        self.on(node).map(|(_, pod)| bound_copy(pod, node))
    }

    pub fn of(snapshot: &Snapshot) -> Self {
        let mut running: BTreeMap<ObjectRef, Vec<&Arc<Pod>>> = BTreeMap::new();
        for pod in snapshot.pods().filter(|pod| !pod.is_finished()) {
            if pod.is_daemon() {
                running.entry(pod.subject()).or_default().push(pod);
            } else if let Some(owner) = pod
                .owner
                .as_ref()
                .filter(|it| pod.is_of_node() && !it.is_built_in() && &*it.controller.kind != "Pod")
            {
                // Its operator starts one on each node, as a DaemonSet would.
                let set = pod.key.sibling(owner.controller.kind.to_ascii_lowercase());
                running.entry(set.of_kind("DaemonSet")).or_default().push(pod);
            } else if let Some(node) = pod.node.as_ref().filter(|_| pod.mirror) {
                let stem = pod.key.name.strip_suffix(&**node).unwrap_or(&pod.key.name);
                let stem = pod.key.sibling(stem.trim_end_matches('-'));
                running.entry(stem.of_kind("Pod")).or_default().push(pod);
            }
        }
        for set in snapshot.workloads.keys().filter(|set| &*set.kind == "DaemonSet") {
            running.entry(set.clone()).or_default();
        }
        Self(running.iter().filter_map(|(set, pods)| Daemon::of(snapshot, set, pods)).collect())
    }

    pub(super) fn models(&self) -> impl Iterator<Item = &Pod> {
        self.0.iter().map(|daemon| &daemon.model)
    }

    /// The sample pods of the daemons that would run on a node, with their indexes in
    /// [`Daemons::models`].
    pub(super) fn on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (usize, &'a Pod)> {
        let here = self.0.iter().enumerate().filter(move |(_, daemon)| daemon.runs_on(node));
        here.map(|(at, daemon)| (at, &daemon.model))
    }
}

impl Daemon {
    fn runs_on(&self, node: &Node) -> bool {
        (!self.control_plane_only || is_control_plane(node))
            && self.only_node.as_ref().is_none_or(|only| *only == node.name)
            && admits(node, &self.model.shape)
    }

    fn of(snapshot: &Snapshot, set: &ObjectRef, pods: &[&Arc<Pod>]) -> Option<Self> {
        let workload = snapshot.workloads.get(set);
        if workload.is_some_and(|workload| workload.deleting) {
            return None;
        }
        let example = pods.iter().min_by_key(|pod| &pod.key);
        let model = |labels: &Labels, shape, launch: &Arc<Launch>| {
            let owner =
                Owner { controller: set.clone(), group: "apps".into(), workload: set.clone() };
            let mirror = example.is_some_and(|pod| pod.mirror);
            Pod {
                key: Key::new(set.namespace.clone(), set.name.clone()),
                labels: labels.clone(),
                owner: (!mirror).then(|| Arc::new(owner)),
                shape,
                launch: launch.clone(),
                ready: true,
                mirror,
                ..Pod::default()
            }
        };
        if let Some(template) = workload.and_then(|workload| workload.template.as_ref()) {
            // Admission adds sidecars and default requests that the template does not show.
            let mut shape = PodShape::clone(&template.shape);
            example.inspect(|pod| shape.requests.raise_to(&pod.shape.requests));
            let model = model(&template.labels, Arc::new(shape), &template.launch);
            return Some(Self {
                model,
                control_plane_only: false,
                only_node: template.node_name.clone(),
            });
        }
        let mut hosts = pods.iter().filter_map(|pod| snapshot.nodes.get(pod.node.as_ref()?));
        let control_plane_only = hosts.all(|node| is_control_plane(node));
        let model = example.map(|pod| model(&pod.labels, pod.shape.clone(), &pod.launch))?;
        Some(Self { model, control_plane_only, only_node: None })
    }
}

fn is_control_plane(node: &Node) -> bool {
    CONTROL_PLANE_ROLES.iter().any(|role| node.labels.get(role).is_some())
}

fn admits(node: &Node, shape: &PodShape) -> bool {
    // The DaemonSet controller adds tolerations for the taints that mirror a node's condition.
    let mut taints = (node.taints.iter()).filter(|taint| {
        taint.effect != TaintEffect::PreferNoSchedule
            && !taint.key.starts_with("node.kubernetes.io/")
    });
    shape.selects(node) && taints.all(|taint| shape.tolerates(taint))
}
