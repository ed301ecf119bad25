//! A generated cluster: an old pool, what replaces it, and a few workloads with constraints.

use osstream_lab::manifest::merged;
use serde_json::{Value, json};

use crate::admission::Rule;
use crate::constraint::Constraint;
use crate::rng::Rng;

/// On every node, namespace and pod of a case, which keeps cases apart in one control plane.
pub const CASE: &str = "example.com/case";
pub const ZONES: [&str; 4] = ["us-east-1a", "us-east-1b", "us-east-1c", "us-east-1d"];
/// The zone that no pool under test is in.
pub const FAR_ZONE: usize = 3;

#[derive(Debug, Default)]
pub struct Case {
    pub name: String,
    pub old_nodes: usize,
    pub new_nodes: usize,
    pub zones: usize,
    /// The pool's own controller replaces its nodes, one at a time.
    pub is_rolling: bool,
    /// The zone of a node that belongs to another pool and stays.
    pub other_node: Option<usize>,
    pub max_pods: usize,
    pub attach_limit: usize,
    /// The pool was given a taint after its nodes were made, so only new nodes have it.
    pub late_taint: bool,
    pub daemon_millicores: Option<usize>,
    /// A DaemonSet that runs on the new nodes only.
    pub new_daemon_millicores: Option<usize>,
    pub workloads: Vec<Workload>,
    pub budgets: Vec<Budget>,
    apps_named: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Deployment,
    StatefulSet {
        ordered: bool,
    },
    Job {
        retries: usize,
    },
    Nobody,
}

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub name: String,
    pub namespace: String,
    pub owner: Owner,
    pub replicas: usize,
    /// Its pod template.
    pub pod: Value,
    /// For each replica, where each of its volumes is.
    pub volumes: Vec<Vec<Place>>,
    /// This replica turns unready before the move.
    pub sick_replica: Option<usize>,
    /// One pod is deleted before the move, with this finalizer on it.
    pub deleted_with: Option<&'static str>,
    /// It only holds room, so the move need not keep it ready.
    pub is_placeholder: bool,
    pub rule: Option<Rule>,
    pub constraints: Vec<Constraint>,
}

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Anywhere,
    Zone(usize),
    /// By the zone label that volumes had before node affinity.
    LabelledZone(usize),
    OldNode(usize),
    OtherNode,
}

#[derive(Debug)]
pub struct Budget {
    pub namespace: String,
    pub apps: Vec<String>,
    pub spec: Value,
}

impl Case {
    /// Seeds cycle through the constraints for their first workload, often in the harsh form. The
    /// other workloads draw theirs at random, mostly in the mild form.
    pub fn generate(seed: u64, name: String) -> Self {
        let rng = &mut Rng(seed);
        let old_nodes = rng.between(2, 4);
        let mut case = Self {
            name,
            old_nodes,
            new_nodes: old_nodes + rng.pick(&[0, 0, 0, 1]),
            zones: rng.pick(&[1, 1, 2, 3]).min(old_nodes),
            other_node: rng.chance(20).then(|| rng.pick(&[0, FAR_ZONE])),
            max_pods: 110,
            attach_limit: 25,
            daemon_millicores: rng.chance(40).then(|| rng.between(1, 4) * 100),
            ..Self::default()
        };
        let focus = Constraint::ALL[seed as usize % Constraint::ALL.len()];
        let is_harsh = rng.chance(60);
        let mut workload = case.workload(rng);
        focus.apply(&mut case, &mut workload, is_harsh, rng);
        case.add(workload, rng);
        for _ in 0..rng.between(1, 3) {
            let mut workload = case.workload(rng);
            let (constraint, is_harsh) = (rng.pick(Constraint::ALL), rng.chance(5));
            if rng.chance(70) {
                constraint.apply(&mut case, &mut workload, is_harsh, rng);
            }
            let second = rng.pick(Constraint::COMBINABLE);
            if rng.chance(25) && workload.constraints != [second] {
                second.apply(&mut case, &mut workload, false, rng);
            }
            case.add(workload, rng);
        }
        for workload in case.workloads.iter_mut().filter(|_| case.late_taint) {
            if !workload.constraints.contains(&Constraint::Taint) {
                workload.tolerate(json!({"key": "example.com/dedicated", "operator": "Exists"}));
            }
        }
        // A NodePool has one zone, and a rolling update keeps its size.
        case.is_rolling = case.zones == 1 && case.new_nodes == case.old_nodes && rng.chance(60);
        case
    }

    /// A small workload without constraints, not yet added.
    pub fn workload(&mut self, rng: &mut Rng) -> Workload {
        self.apps_named += 1;
        let name = format!("app{:02}", self.apps_named);
        let mut workload = Workload {
            namespace: self.name.clone(),
            replicas: rng.between(1, 3),
            pod: json!({
                "metadata": {"labels": {"app": name, CASE: self.name}},
                "spec": {
                    "nodeSelector": {CASE: self.name},
                    "containers": [{"name": "main", "image": "images.invalid/app:1"}],
                },
            }),
            name,
            ..Workload::default()
        };
        let memory = format!("{}Mi", rng.between(1, 8) * 128);
        workload.request(json!({"cpu": millicores(rng.between(1, 8) * 50), "memory": memory}));
        workload
    }

    /// Adds the workload. If it could have a budget and has none, it gets one that allows evictions
    /// half of the time.
    fn add(&mut self, workload: Workload, rng: &mut Rng) {
        let has_scale = matches!(workload.owner, Owner::Deployment | Owner::StatefulSet { .. });
        let is_covered = self.budgets.iter().any(|budget| budget.apps.contains(&workload.name));
        if has_scale && !is_covered && workload.sick_replica.is_none() && rng.chance(50) {
            let limit = rng.pick(&[json!(1), json!(1), json!(2), json!("50%")]);
            self.cover(&[&workload], json!({"maxUnavailable": limit}));
        }
        self.workloads.push(workload);
    }

    pub fn cover(&mut self, workloads: &[&Workload], spec: Value) {
        let apps = workloads.iter().map(|workload| workload.name.clone()).collect();
        self.budgets.push(Budget { namespace: workloads[0].namespace.clone(), apps, spec });
    }

    pub fn shrink(&mut self) {
        self.new_nodes = self.old_nodes - 1;
    }

    pub fn second_namespace(&self) -> String {
        format!("{}-b", self.name)
    }

    pub fn old_pool(&self) -> String {
        format!("{}-old", self.name)
    }

    pub fn old_node(&self, number: usize) -> String {
        format!("{}-old-{number}", self.name)
    }

    pub fn other_node_name(&self) -> String {
        format!("{}-other", self.name)
    }

    /// A zone label as a CSI driver supplies it, that only this case's nodes have. Spread
    /// constraints that ignore node selectors need it, or they would count every case's nodes.
    pub fn own_zone_key(&self) -> String {
        format!("topology.{}.csi.example.com/zone", self.name)
    }
}

impl Workload {
    pub fn set(&mut self, spec: Value) {
        self.pod = merged(self.pod.take(), json!({"spec": spec}));
    }

    pub fn main(&mut self, fields: Value) {
        let container = &mut self.pod["spec"]["containers"][0];
        *container = merged(container.take(), fields);
    }

    pub fn request(&mut self, requests: Value) {
        self.main(json!({"resources": {"requests": requests}}));
    }

    pub fn tolerate(&mut self, toleration: Value) {
        self.push("tolerations", toleration);
    }

    pub fn push(&mut self, list: &str, item: Value) {
        match &mut self.pod["spec"][list] {
            Value::Array(items) => items.push(item),
            absent => *absent = json!([item]),
        }
    }

    pub fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.name}})
    }
}

pub fn millicores(amount: usize) -> String {
    format!("{amount}m")
}
