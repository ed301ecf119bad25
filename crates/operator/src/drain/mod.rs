//! Runs the drain engine on a set of nodes, and reports the state of each node's drain.

mod terms;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use kube::Client;
use osstream_cluster::{Depth, Error, Live, LiveWorld};
use osstream_core::migration::{Action, End, Plan, Record, Report, Stepper, Wait};
use osstream_core::model::{Change, Key, Name, Snapshot};
use osstream_core::text::{count, some_of};
use osstream_engine::{Ending, Observer, World, drive};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::terms::ACCEPT;
pub(crate) use self::terms::Pools;
use crate::install::{Permission, Where};
use crate::requests::error_message;

const fn follow(group: &'static str, resource: &'static str) -> Permission {
    Permission::new(Where::Cluster, group, resource, Permission::WATCH)
}

/// What the engine uses, and only while a node drains.
pub(crate) const PERMISSIONS: &[Permission] = &[
    Permission::new(Where::Cluster, "", "nodes", &["get", "list", "watch", "patch"]),
    Permission::new(Where::Cluster, "", "pods/eviction", &["create"]),
    Permission::new(Where::Cluster, "", "namespaces", &["get", "list", "watch"]),
    follow("", "pods"),
    // For a surge, and to see whether a workload serves.
    Permission::new(Where::Cluster, "", "pods", &["get", "patch"]),
    follow("", "services"),
    follow("", "resourcequotas"),
    follow("", "events"),
    follow("admissionregistration.k8s.io", "validatingwebhookconfigurations"),
    follow("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
    follow("apiregistration.k8s.io", "apiservices"),
    // To know what an eviction does to a virtual machine or a task, and where Longhorn's data is.
    follow("kubevirt.io", "virtualmachineinstances"),
    follow("tekton.dev", "taskruns"),
    follow("longhorn.io", "replicas"),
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

/// The delay after an eviction was refused outright, as by a webhook, or the cluster could not be
/// read.
const RETRY: Duration = Duration::from_secs(10);
/// How soon a new waiver applies.
const READ_TERMS_EVERY: Duration = Duration::from_secs(2);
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
    client: Client,
    pools: Pools,
    /// The annotation value that marks this drainer's cordons.
    cordon_owner: &'static str,
    /// One for each plan. They follow every pod, so they exist only while a node drains.
    worlds: Vec<Option<LiveWorld>>,
    /// The nodes on which this drainer may have surged a pod.
    surged_on: BTreeSet<String>,
}

fn publish_all(states: &watch::Sender<DrainStates>, nodes: &BTreeSet<String>, state: &DrainState) {
    states.send_modify(|all| all.extend(nodes.iter().map(|node| (node.clone(), state.clone()))));
}

impl Drainer {
    pub fn new(client: Client, pools: Pools, cordon_owner: &'static str) -> Self {
        Self { client, pools, cordon_owner, worlds: Vec::new(), surged_on: BTreeSet::new() }
    }

    /// Keeps the nodes cordoned and empty for as long as it is polled.
    pub async fn drain(&mut self, nodes: BTreeSet<String>, states: &watch::Sender<DrainStates>) {
        let _ = timeout(RETRY, self.end_surges_except_on(&nodes)).await;
        self.surged_on.retain(|node| nodes.contains(node));
        if nodes.is_empty() {
            return self.worlds.clear();
        }
        let (client, pools, mark) = (&self.client, self.pools, self.cordon_owner);
        loop {
            let plans = match terms::plans(client, pools, &nodes).await {
                Ok(plans) => plans,
                Err(error) => {
                    publish_all(states, &nodes, &DrainState::Waiting(error_message(&error)));
                    sleep(READ_TERMS_EVERY).await;
                    continue;
                }
            };
            self.worlds.resize_with(plans.len(), || None);
            let mut runs = Vec::new();
            for ((nodes, plan), world) in plans.iter().zip(&mut self.worlds) {
                match plan {
                    Ok(plan) => {
                        self.surged_on.extend(nodes.iter().filter(|_| plan.surges()).cloned());
                        runs.push(Run { client, mark, nodes, plan, states }.keep_empty(world));
                    }
                    Err(why) => publish_all(states, nodes, &DrainState::Waiting(why.clone())),
                }
            }
            let changed = async {
                loop {
                    sleep(READ_TERMS_EVERY).await;
                    if terms::plans(client, pools, &nodes).await.is_ok_and(|now| now != plans) {
                        return;
                    }
                }
            };
            let work = futures::future::join_all(runs).then(|_| std::future::pending::<()>());
            tokio::select!(() = work => {}, () = changed => {});
        }
    }

    /// Puts back the pods that were surged for a drain which is no longer wanted.
    async fn end_surges_except_on(&mut self, nodes: &BTreeSet<String>) -> Option<()> {
        let left = Vec::from_iter(self.surged_on.difference(nodes).map(|it| Name::from(&**it)));
        let world = self.worlds.iter_mut().flatten().next()?;
        loop {
            let pods = left.iter().flat_map(|node| world.snapshot().pods_on(node));
            let ends =
                Vec::from_iter(pods.filter(|pod| pod.surged && !pod.terminating).map(|pod| {
                    Action::Surge { pod: pod.key.clone(), uid: pod.uid.clone(), start: false }
                }));
            if ends.is_empty() {
                return None;
            }
            world.start(ends);
            sleep(READ_TERMS_EVERY / 4).await;
            world.observe(None).await.ok()?;
        }
    }
}

/// The drain of the nodes that have one plan.
struct Run<'a> {
    client: &'a Client,
    mark: &'static str,
    nodes: &'a BTreeSet<String>,
    plan: &'a Plan,
    states: &'a watch::Sender<DrainStates>,
}

impl Run<'_> {
    async fn keep_empty(self, world: &mut Option<LiveWorld>) {
        loop {
            let state = match self.attempt(world).await {
                Ok(Ending::Ended(End::Stopped(stop))) => {
                    DrainState::Waiting([vec![stop.reason], stop.details].concat().join("; "))
                }
                Ok(_) => DrainState::Empty,
                Err(error) => {
                    *world = None;
                    DrainState::Waiting(error.to_string())
                }
            };
            publish_all(self.states, self.nodes, &state);
            sleep(RETRY).await;
        }
    }

    async fn attempt(&self, slot: &mut Option<LiveWorld>) -> Result<Ending, Error> {
        let world = match slot.take() {
            Some(world) => world,
            None => {
                let live = Live::from_client(self.client.clone());
                LiveWorld::follow(live.open(None, Depth::Services).await?, None)
            }
        };
        let world = slot.insert(world);
        let mut record = Record::for_drain(self.plan.clone(), world.snapshot(), Timestamp::now());
        record.id = self.mark.into();
        let mut observer = DrainObserver {
            nodes: self.nodes.iter().map(|node| Name::from(&**node)).collect(),
            left: BTreeMap::new(),
            described_at: Timestamp::MIN,
            states: self.states,
        };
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
    if text.contains("--accept ") {
        text += &format!(". The pool's annotation {ACCEPT} takes what --accept does");
    }
    text
}
