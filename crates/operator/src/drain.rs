//! Runs the drain engine on a set of nodes, and reports the state of each node's drain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use osstream_cluster::{Depth, Error, Live, LiveWorld};
use osstream_core::finding::Waiver;
use osstream_core::migration::{
    DrainNodes, End, Plan, Record, Report, Stepper, Timeouts, Wait, Work,
};
use osstream_core::model::{Change, Key, Name, Snapshot};
use osstream_core::text::{count, some_of};
use osstream_engine::{Ending, Observer, World, drive};
use tokio::sync::watch;

use crate::install::{Permission, Where};

const fn follow(group: &'static str, resource: &'static str) -> Permission {
    Permission::new(Where::Cluster, group, resource, Permission::WATCH)
}

/// What the engine uses, and only while a node drains.
pub(crate) const PERMISSIONS: &[Permission] = &[
    Permission::new(Where::Cluster, "", "nodes", &["get", "list", "watch", "patch"]),
    Permission::new(Where::Cluster, "", "pods/eviction", &["create"]),
    Permission::new(Where::Cluster, "", "namespaces", &["get", "list", "watch"]),
    follow("", "pods"),
    follow("", "replicationcontrollers"),
    follow("", "persistentvolumeclaims"),
    follow("", "persistentvolumes"),
    follow("policy", "poddisruptionbudgets"),
    follow("apps", "deployments"),
    follow("apps", "replicasets"),
    follow("apps", "statefulsets"),
    follow("apps", "daemonsets"),
    follow("batch", "jobs"),
    follow("storage.k8s.io", "storageclasses"),
    follow("storage.k8s.io", "csinodes"),
];

/// Findings that these drains always waive, since no user is present to accept them. No waiver
/// lifts a PodDisruptionBudget.
const WAIVED: [&str; 5] =
    ["bare-pod", "job-no-retry", "local-volume", "implicit-budget", "workload-not-ready"];

/// The delay after an eviction was refused outright, as by a webhook, or the cluster could not be
/// read.
const RETRY: Duration = Duration::from_secs(10);
/// Each description of a wait is a write to a MachineConfigNode.
const DESCRIBE_EVERY_MS: i64 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DrainState {
    Waiting(String),
    Empty,
    Skipped,
}

pub(crate) type DrainStates = BTreeMap<String, DrainState>;

pub(crate) struct Drainer {
    live: Live,
    /// The annotation value that marks this drainer's cordons.
    cordon_owner: &'static str,
    /// Follows every pod, so it exists only while a node drains.
    world: Option<LiveWorld>,
}

impl Drainer {
    pub fn new(client: Client, cordon_owner: &'static str) -> Self {
        Self { live: Live::from_client(client), cordon_owner, world: None }
    }

    /// Keeps the nodes cordoned and empty for as long as it is polled.
    pub async fn drain(&mut self, nodes: BTreeSet<String>, states: &watch::Sender<DrainStates>) {
        if nodes.is_empty() {
            self.world = None;
            return;
        }
        loop {
            let state = match self.attempt(&nodes, states).await {
                Ok(Ending::Ended(End::Stopped(stop))) => {
                    DrainState::Waiting([vec![stop.reason], stop.details].concat().join("; "))
                }
                Ok(_) => DrainState::Empty,
                Err(error) => {
                    self.world = None;
                    DrainState::Waiting(error.to_string())
                }
            };
            states.send_replace(nodes.iter().map(|n| (n.clone(), state.clone())).collect());
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn attempt(
        &mut self,
        nodes: &BTreeSet<String>,
        states: &watch::Sender<DrainStates>,
    ) -> Result<Ending, Error> {
        let world = match self.world.take() {
            Some(world) => world,
            None => LiveWorld::follow(self.live.open(None, Depth::Pods).await?, None),
        };
        let world = self.world.insert(world);
        let nodes: BTreeSet<Name> = nodes.iter().map(|node| Name::from(&**node)).collect();
        let plan = Plan {
            work: Work::Drain(DrainNodes { nodes: nodes.clone(), selector: None }),
            accepted: WAIVED.map(|id| Waiver { id: id.into(), object: None }).into(),
            timeouts: Timeouts::default(),
            policy: Default::default(),
            // A plain drain, as any pool's controller does. A Migration adds surges and health
            // checks around it.
            watched: false,
        };
        let mut record = Record::for_drain(plan, world.snapshot(), Timestamp::now());
        record.id = self.cordon_owner.into();
        let mut observer =
            DrainObserver { nodes, left: BTreeMap::new(), described_at: Timestamp::MIN, states };
        drive(world, &mut Stepper::default(), &mut record, &mut observer).await
    }
}

/// Reports each node as soon as it is empty, even while other nodes are still blocked.
struct DrainObserver<'a> {
    nodes: BTreeSet<Name>,
    /// The pods that remain on each node that is cordoned.
    left: BTreeMap<Name, BTreeSet<Key>>,
    described_at: Timestamp,
    states: &'a watch::Sender<DrainStates>,
}

impl DrainObserver<'_> {
    fn publish(&self, node: &str, state: DrainState) {
        self.states.send_if_modified(|all| all.insert(node.into(), state.clone()) != Some(state));
    }
}

impl Observer for DrainObserver<'_> {
    fn changed(&mut self, seen: &Snapshot, _: &[Change], _: Timestamp) {
        let cordoned =
            self.nodes.iter().filter(|name| seen.nodes.get(*name).is_some_and(|n| n.unschedulable));
        let pods = |node| seen.pods_on(node).filter(|p| p.is_movable()).map(|p| p.key.clone());
        self.left = cordoned.map(|node| (node.clone(), pods(node).collect())).collect();
    }

    fn waiting(&mut self, report: &dyn Fn() -> Report, now: Timestamp) {
        let is_due = now.as_millisecond() - self.described_at.as_millisecond() >= DESCRIBE_EVERY_MS;
        let waits = is_due.then(|| report().waits);
        if is_due {
            self.described_at = now;
        }
        for node in &self.nodes {
            match (self.left.get(node), &waits) {
                (Some(pods), _) if pods.is_empty() => self.publish(node, DrainState::Empty),
                (pods, Some(waits)) => {
                    self.publish(node, DrainState::Waiting(describe(pods, waits)))
                }
                (_, None) => {}
            }
        }
    }

    fn out_of_sync(&mut self, reason: &str, _: Timestamp) {
        let message = if reason.is_empty() { "reading the cluster" } else { reason };
        self.nodes.iter().for_each(|node| self.publish(node, DrainState::Waiting(message.into())));
    }
}

/// Describes what holds up one node. A budget's wait names one pod, which may be on another node;
/// if no wait names a pod of this node, all waits are listed.
fn describe(pods: Option<&BTreeSet<Key>>, waits: &[Wait]) -> String {
    let is_here = |wait: &&Wait| {
        let mut objects = wait.objects().into_iter();
        objects.any(|o| &*o.kind == "Pod" && pods.is_some_and(|pods| pods.contains(&o.key())))
    };
    let here: Vec<&Wait> = waits.iter().filter(is_here).collect();
    let listed = if here.is_empty() { waits.iter().collect() } else { here };
    let mut text = match pods {
        Some(pods) => format!("{} left ({})", count(pods.len(), "pod"), some_of(pods)),
        None => "cordoning the node".into(),
    };
    for wait in listed {
        text += &format!(". {wait}: {}", wait.remedy());
    }
    text
}
