//! The availability recorder: counts what a run does to the workloads, from the API server's events
//! alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::Value;

use crate::object::*;
use crate::task::Task;
use crate::{Api, Kind, eventually, kind};

/// Watches pods and nodes. It judges by the PodDisruptionBudgets as they were when it started.
pub struct Recorder {
    api: Api,
    ledger: Arc<Mutex<Ledger>>,
    _tasks: [Task; 2],
}

/// What happened since the recorder started.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// By `NAMESPACE/NAME` of the workload, for those that had a ready pod at the start.
    pub availability: BTreeMap<String, Availability>,
    /// One line for each time that a budget's ready pods fell below what it demands.
    pub budgets_exceeded: Vec<String>,
    /// The movable pods that were evicted or deleted, in order.
    pub removed: Vec<String>,
    /// The pods in `removed` that were themselves created during the run.
    pub moved_twice: Vec<String>,
    /// The nodes that became unschedulable, however briefly.
    pub cordoned: BTreeSet<String>,
}

/// Counts of ready pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Availability {
    pub at_start: usize,
    pub lowest: usize,
}

impl Recorder {
    /// Start it on a settled cluster. It misses nothing that happens after this returns.
    pub async fn start(api: &Api) -> Result<Self> {
        let budgets = api.list(kind::BUDGET, "").await?.into_iter();
        let budgets = budgets.map(|object| Budget { object, ready: 0, demanded: 0 }).collect();
        let ledger = Arc::new(Mutex::new(Ledger { budgets, ..Ledger::default() }));
        let follow = |kind: Kind, note: fn(&mut Ledger, Event<Value>)| {
            let ledger = ledger.clone();
            Task::spawn(api.watch(kind).for_each(move |event| {
                note(&mut lock(&ledger), event);
                std::future::ready(())
            }))
        };
        let tasks = [follow(kind::POD, Ledger::note_pod), follow(kind::NODE, Ledger::note_node)];
        let recorder = Self { api: api.clone(), ledger, _tasks: tasks };
        recorder.recording().await?;
        Ok(recorder)
    }

    /// Catches up with the API server, then reports. Fails if events may have been missed.
    pub async fn recording(&self) -> Result<Recording> {
        eventually("the recorder to catch up", async || {
            let mut current = self.api.list(kind::POD, "").await?;
            current.extend(self.api.list(kind::NODE, "").await?);
            let ledger = lock(&self.ledger);
            ensure!(ledger.pod_lists > 0 && ledger.node_lists > 0, "it is still listing");
            ensure!(ledger.versions.len() == current.len(), "objects came or went");
            let seen = |object| ledger.versions.get(uid(object)) == Some(&version(object));
            ensure!(current.iter().all(seen), "objects changed");
            Ok(())
        })
        .await?;
        let ledger = lock(&self.ledger);
        ensure!(ledger.pod_lists == 1 && ledger.node_lists == 1, "the recorder lost its watch");
        Ok(ledger.recording.clone())
    }
}

fn lock(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Ledger {
    pod_lists: usize,
    node_lists: usize,
    /// The resource version of each pod and node, by UID.
    versions: HashMap<String, String>,
    pods: HashMap<String, PodRecord>,
    cordoned_now: BTreeSet<String>,
    ready_by_workload: HashMap<String, usize>,
    budgets: Vec<Budget>,
    recording: Recording,
}

struct PodRecord {
    original: bool,
    ready: bool,
    leaving: bool,
    workload: String,
    /// Indexes into the ledger's budgets.
    budgets: Vec<usize>,
}

struct Budget {
    object: Value,
    ready: usize,
    demanded: usize,
}

impl Ledger {
    fn note_pod(&mut self, event: Event<Value>) {
        match event {
            Event::Init => {}
            Event::InitDone => self.take_baseline(),
            Event::InitApply(pod) | Event::Apply(pod) => {
                self.versions.insert(uid(&pod).to_owned(), version(&pod));
                self.update(&pod, is_ready(&pod), is_deleting(&pod));
            }
            Event::Delete(pod) => {
                self.versions.remove(uid(&pod));
                self.update(&pod, false, true);
            }
        }
    }

    fn note_node(&mut self, event: Event<Value>) {
        match event {
            Event::Init => {}
            Event::InitDone => self.node_lists += 1,
            Event::InitApply(node) | Event::Apply(node) => {
                self.versions.insert(uid(&node).to_owned(), version(&node));
                let name = name(&node).to_owned();
                if !is_cordoned(&node) {
                    self.cordoned_now.remove(&name);
                } else if self.cordoned_now.insert(name.clone()) && self.node_lists > 0 {
                    self.recording.cordoned.insert(name);
                }
            }
            Event::Delete(node) => drop(self.versions.remove(uid(&node))),
        }
    }

    fn take_baseline(&mut self) {
        self.pod_lists += 1;
        for (workload, &ready) in self.ready_by_workload.iter().filter(|(_, ready)| **ready > 0) {
            let availability = Availability { at_start: ready, lowest: ready };
            self.recording.availability.insert(workload.clone(), availability);
        }
        for (index, budget) in self.budgets.iter_mut().enumerate() {
            let covered = |pod: &&PodRecord| !pod.leaving && pod.budgets.contains(&index);
            let expected = self.pods.values().filter(covered).count();
            let spec = &budget.object["spec"];
            budget.demanded = match amount(&spec["maxUnavailable"], expected) {
                Some(unavailable) => expected.saturating_sub(unavailable),
                None => amount(&spec["minAvailable"], expected).unwrap_or(0),
            };
        }
    }

    fn update(&mut self, pod: &Value, ready: bool, leaving: bool) {
        let started = self.pod_lists > 0;
        let record = self.pods.entry(uid(pod).to_owned()).or_insert_with(|| PodRecord {
            original: !started,
            ready: false,
            leaving: false,
            workload: workload_of(pod),
            budgets: (0..self.budgets.len())
                .filter(|&index| selects(&self.budgets[index].object, pod))
                .collect(),
        });
        if started && leaving && !record.leaving && is_movable(pod) {
            self.recording.removed.push(key(pod));
            self.recording.moved_twice.extend((!record.original).then(|| key(pod)));
        }
        record.leaving = leaving;
        if std::mem::replace(&mut record.ready, ready) == ready {
            return;
        }

        let step = |count: &mut usize| *count = if ready { *count + 1 } else { *count - 1 };
        let count = self.ready_by_workload.entry(record.workload.clone()).or_default();
        step(count);
        if let Some(availability) = self.recording.availability.get_mut(&record.workload) {
            availability.lowest = availability.lowest.min(*count);
        }
        for &index in &record.budgets {
            let Budget { object, ready: count, demanded } = &mut self.budgets[index];
            step(count);
            if !ready && count < demanded {
                let (budget, pod) = (key(object), name(pod));
                let line = format!("{budget}: {count} ready of {demanded} demanded, without {pod}");
                self.recording.budgets_exceeded.push(line);
            }
        }
    }
}

fn version(object: &Value) -> String {
    text(&object["metadata"]["resourceVersion"]).to_owned()
}

/// A ReplicaSet's name is its Deployment's with the template's hash.
fn workload_of(pod: &Value) -> String {
    let owner = controller_of(pod).map_or(name(pod), |owner| text(&owner["name"]));
    let hash = label(pod, "pod-template-hash").map(|hash| format!("-{hash}"));
    let workload = hash.and_then(|hash| owner.strip_suffix(&hash)).unwrap_or(owner);
    format!("{}/{workload}", namespace(pod))
}
