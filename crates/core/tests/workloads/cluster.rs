//! A pool named `old` of nodes with four cores, and short ways to put things on it.

use std::sync::Arc;

use osstream_core::checks;
use osstream_core::finding::Finding;
use osstream_core::migration::{InPlace, Plan, SideBySide, Timeouts, Work};
use osstream_core::model::*;
use osstream_core::placement::{PlacementInput, Turnover, future_nodes};
use osstream_core::policy::Policy;
use proptest::test_runner::{Config, RngSeed};

pub const RHEL_9: &str = "Red Hat Enterprise Linux CoreOS 9.8.20260101-0 (Plow)";

pub struct Cluster {
    pub snapshot: Snapshot,
    pub is_config_pool: bool,
    pub nodes: usize,
    pub new_nodes: usize,
    pub turnover: Turnover,
    pub policy: Policy,
    pub keep: Option<Selector>,
    next_node: usize,
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn key(name: &str) -> Key {
    Key::new("shop", name)
}

pub fn node(name: &str, pool: &str, zone: usize) -> Node {
    let zone = format!("zone-{zone}");
    Node {
        name: name.into(),
        labels: [(labels::HOSTNAME, name), (labels::NODE_POOL, pool), (labels::ZONE, &zone)]
            .into_iter()
            .collect(),
        ready: true,
        allocatable: [("cpu", 4000), ("memory", 16_000), ("pods", 110)].into_iter().collect(),
        os_image: RHEL_9.into(),
        ..Node::default()
    }
}

pub fn pool(name: &str) -> NodePool {
    NodePool { key: Key::new("clusters", name), arch: "amd64".into(), ..NodePool::default() }
}

pub fn cpu(millicores: i64) -> PodShape {
    PodShape { requests: [("cpu", millicores)].into_iter().collect(), ..PodShape::default() }
}

pub fn app(name: &str) -> Option<Selector> {
    Some(Selector(vec![Requirement::equals("app", name)]))
}

pub fn term(name: &str, topology_key: &str) -> Vec<PodAffinityTerm> {
    vec![PodAffinityTerm {
        selector: app(name),
        topology_key: topology_key.into(),
        ..Default::default()
    }]
}

pub fn spread(name: &str, topology_key: &str) -> Spread {
    Spread {
        selector: app(name),
        topology_key: topology_key.into(),
        max_skew: 1,
        honors_node_affinity: true,
        ..Spread::default()
    }
}

pub fn on_label(key: &str, value: &str) -> Option<NodeSelector> {
    let labels = Selector(vec![Requirement::equals(key, value)]);
    Some(NodeSelector(vec![NodeSelectorTerm { labels, names: Vec::new() }]))
}

pub fn pod(kind: &str, workload: &str, replica: usize, shape: &Arc<PodShape>) -> Pod {
    let object = key(workload).of_kind(kind);
    Pod {
        key: key(&format!("{workload}-{replica}")),
        labels: [("app", workload)].into_iter().collect(),
        owner: Some(Arc::new(Owner {
            controller: object.clone(),
            group: if kind == "Job" { "batch" } else { "apps" }.into(),
            workload: object,
        })),
        shape: shape.clone(),
        ready: true,
        ..Pod::default()
    }
}

impl Cluster {
    pub fn new(nodes: usize, zones: usize) -> Self {
        let old = |n| Object::Node(Arc::new(node(&format!("old-{n}"), "old", n % zones)));
        let mut snapshot: Snapshot = (0..nodes).map(old).collect();
        // With no Service, nothing is called, and a lone pod only warns.
        snapshot.coverage.extend([Kind::Pod, Kind::Service].map(|kind| (kind, Coverage::Complete)));
        let turnover = Turnover::AllAtOnce;
        Self {
            snapshot,
            nodes,
            new_nodes: nodes,
            turnover,
            is_config_pool: false,
            keep: None,
            policy: Policy::default(),
            next_node: 0,
        }
    }

    pub fn deploy(&mut self, name: &str, replicas: usize, shape: PodShape) {
        self.run("ReplicaSet", name, replicas, shape);
    }

    /// Its pods go on the old nodes in turn.
    pub fn run(&mut self, kind: &str, name: &str, replicas: usize, shape: PodShape) {
        let shape = Arc::new(shape);
        for replica in 0..replicas {
            let node = Some(format!("old-{}", self.next_node % self.nodes).into());
            self.next_node += 1;
            self.snapshot
                .insert(Object::Pod(Arc::new(Pod { node, ..pod(kind, name, replica, &shape) })));
        }
        self.snapshot.insert(Object::Workload(Arc::new(Workload {
            object: key(name).of_kind(kind),
            replicas: replicas as u32,
            template: Some(PodTemplate {
                shape,
                labels: [("app", name)].into_iter().collect(),
                ..PodTemplate::default()
            }),
            ..Workload::default()
        })));
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        let mut pod = Pod::clone(self.snapshot.pod(&key(name)).unwrap());
        edit(&mut pod);
        self.snapshot.insert(Object::Pod(Arc::new(pod)));
    }

    pub fn workload(&mut self, kind: &str, name: &str) -> &mut Workload {
        Arc::make_mut(self.snapshot.workloads.get_mut(&key(name).of_kind(kind)).unwrap())
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        Arc::make_mut(self.snapshot.nodes.get_mut(name).unwrap())
    }

    pub fn label_nodes(&mut self, key: &str, value: &str) {
        for node in self.snapshot.nodes.values_mut().map(Arc::make_mut) {
            node.labels = node.labels.with(key, value);
        }
    }

    pub fn budget(&mut self, name: &str, limit: BudgetLimit) {
        self.add_budget(Budget {
            key: key(name),
            selector: app(name),
            limit: Some(limit),
            ..Budget::default()
        });
    }

    pub fn add_budget(&mut self, budget: Budget) {
        self.snapshot.insert(Object::Budget(Arc::new(budget)));
    }

    /// A volume and a claim of this name, which these pods mount.
    pub fn mount(&mut self, name: &str, pods: &[&str], volume: Volume) {
        let claim = Claim {
            key: key(name),
            volume: Some(name.into()),
            single_node: true,
            ..Claim::default()
        };
        self.snapshot.insert(Object::Claim(Arc::new(claim)));
        let volume = Volume { name: name.into(), claim: Some(key(name)), ..volume };
        self.snapshot.insert(Object::Volume(Arc::new(volume)));
        pods.iter().for_each(|pod| self.edit_pod(pod, |pod| pod.claims = [name.into()].into()));
    }

    pub fn findings(&self) -> Vec<Finding> {
        let snapshot = &self.snapshot;
        let old: Vec<_> = snapshot.nodes_of("old").cloned().collect();
        let count =
            if matches!(self.turnover, Turnover::InPlace { .. }) { 0 } else { self.new_nodes };
        let new = future_nodes(snapshot, &old, &pool("old"), &pool("new"), "rhel-10", count as u32);
        let (cluster, to) = ("shop".into(), "rhel-10".into());
        let work = match self.is_config_pool {
            true => Work::InPlace(InPlace { to, ..InPlace::default() }),
            false => Work::SideBySide(SideBySide { cluster, to, pools: Vec::new(), keep: None }),
        };
        let plan = Plan::new(work, Vec::new(), Timeouts::default(), self.policy.clone());
        let input = PlacementInput {
            snapshot,
            leaving: old.iter().map(|node| node.name.clone()).collect(),
            arriving: new.into_iter().map(Arc::new).collect(),
            keep: self.keep.clone(),
            turnover: self.turnover,
        };
        checks::of_plan(&input, &plan)
    }

    pub fn has(&self, id: &str) -> bool {
        self.findings().iter().any(|finding| finding.id == id)
    }

    #[track_caller]
    pub fn assert_ready(&self) {
        let findings = self.findings();
        assert!(!findings.iter().any(Finding::blocks), "{findings:#?}");
    }

    /// It is ready because this workload moves first, and blocked where stages decide the order.
    #[track_caller]
    pub fn assert_needs_to_be_first(&mut self, name: &str) {
        self.assert_ready();
        let first = self.findings().into_iter().find(|finding| finding.id == "moves-first");
        assert_eq!(&*first.unwrap().objects[0].name, name);
        self.policy.stages = vec!["100%".parse().unwrap()];
        self.assert_blocked("fit-depends-on-order", name);
    }

    /// The one blocker, which has this id, says this, and leaves the workload `neighbour` out.
    #[track_caller]
    pub fn assert_blocked(&self, id: &str, words: &str) -> Finding {
        let blockers: Vec<_> = self.findings().into_iter().filter(Finding::blocks).collect();
        let [only] = &blockers[..] else { panic!("expected one blocker: {blockers:#?}") };
        assert!(only.id == id && only.message.contains(words), "{only:#?}");
        assert!(!format!("{only:?}").contains("neighbour"), "{only:#?}");
        only.clone()
    }
}
