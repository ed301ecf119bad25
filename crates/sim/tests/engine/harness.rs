//! The test harness: the shop example as a `World` that can crash the driver, lose replies and
//! change under it.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use osstream_core::checks::parse_waiver;
use osstream_core::finding::Finding;
use osstream_core::migration::{
    Action, ClusterIds, End, Goal, Outcome, Phase, Record, StageStep, Stepper, Stop,
};
use osstream_core::model::{Key, Node, NodePool, Object, ObjectRef, Pod, Snapshot};
use osstream_core::plan::{Assessment, Intent, PlanReport, Selection, UsageError, assess, group};
use osstream_core::policy::Policy;
use osstream_engine::{Commit, Ending, Observation, Observer, World, drive};
use osstream_sim::{Cluster, Timing};
use serde_json::Value;

pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The fewest ready pods that the shop's budgets allow; `mailer` has only the implicit one.
const FLOORS: [(&str, &str, usize); 6] = [
    ("shop", "db", 2),
    ("shop", "storefront", 4),
    ("shop", "checkout", 2),
    ("shop", "search", 1),
    ("shop", "mailer", 3),
    ("openshift-ingress", "router-default", 1),
];

pub fn shop() -> Snapshot {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/shop");
    osstream_ingest::load(&[path]).unwrap().clusters.remove(0)
}

/// The shop, with a merge patch to its pool.
pub fn shop_with(patch: &Value) -> Snapshot {
    let mut seen = shop();
    let mut manifest = seen.node_pools[&pool_key("workers")].manifest.clone();
    json_patch::merge(&mut manifest, patch);
    seen.insert(Object::NodePool(Arc::new(NodePool::from_manifest(manifest).unwrap())));
    seen
}

pub fn pool_key(name: &str) -> Key {
    Key::new("clusters", name)
}

pub fn to_rhel_10() -> Intent {
    Intent { to: "rhel-10".into(), ..Intent::default() }
}

pub fn with_policy(document: Value) -> Intent {
    Intent { policy: Policy::from_document(document).unwrap().with_implied_gates(), ..to_rhel_10() }
}

/// The plan as `osstream plan` prints it, rehearsed.
pub fn report(seen: &Snapshot, pool: &str, intent: &Intent) -> PlanReport {
    let mut assessment = plan_pool(seen, pool, intent).unwrap();
    osstream_sim::rehearse(seen, &mut assessment, Goal::Migrate, START);
    assessment.reports(seen).remove(0)
}

#[track_caller]
pub fn finding<'a>(report: &'a PlanReport, id: &str) -> &'a Finding {
    let found = report.findings.iter().find(|finding| finding.id == id);
    found.unwrap_or_else(|| panic!("no {id} in {:#?}", report.findings))
}

pub fn accepting(waiver: &str) -> Intent {
    Intent { accept: vec![parse_waiver(waiver).unwrap()], ..to_rhel_10() }
}

pub fn plan(seen: &Snapshot, intent: &Intent) -> Result<Assessment, UsageError> {
    plan_pool(seen, "workers", intent)
}

pub fn plan_pool(seen: &Snapshot, pool: &str, intent: &Intent) -> Result<Assessment, UsageError> {
    let selection = Selection { names: vec![pool.parse().unwrap()], ..Selection::default() };
    let (_, pools) = selection.by_cluster(std::slice::from_ref(seen))?.remove(0);
    assess(seen, &group(seen, pools, intent)[0], intent, START)
}

pub fn pods_of<'a>(seen: &'a Snapshot, workload: &'a str) -> impl Iterator<Item = &'a Arc<Pod>> {
    let mut pods: Vec<_> = seen.pods().filter(|pod| &*pod.subject().name == workload).collect();
    pods.sort_by_key(|pod| &pod.key);
    pods.into_iter()
}

pub fn bare_pod(name: &str, node: &str) -> Object {
    let key = Key::new("shop", name);
    Object::Pod(Arc::new(Pod {
        key,
        uid: name.into(),
        node: Some(node.into()),
        ready: true,
        ..Pod::default()
    }))
}

pub fn deployment(name: &str) -> ObjectRef {
    ObjectRef::new("Deployment", "shop", name)
}

/// Changes the cluster before an observation. Returns true once it need not be called again.
type Interference = Box<dyn FnMut(&mut Cluster, &Record) -> bool>;
/// Gives an action another outcome. The flag says whether it takes effect all the same.
type OutcomeOverride = Box<dyn FnMut(&Action) -> Option<(Outcome, bool)>>;

pub struct Harness {
    pub cluster: Cluster,
    pub stored: Record,
    /// How many more commits and actions the driver makes before it crashes.
    pub writes_left: Option<usize>,
    /// The last run ended because only a person could have moved it on.
    is_waiting: bool,
    pub applied: Vec<Action>,
    /// Workloads that a test has broken on purpose.
    pub unchecked: Vec<&'static str>,
    interference: Option<Interference>,
    outcome_override: Option<OutcomeOverride>,
    forged: Vec<(Action, Outcome)>,
}

#[derive(Debug)]
pub struct Crash;

struct NoObserver;

impl Observer for NoObserver {}

impl Harness {
    pub fn new(seen: &Snapshot, intent: &Intent, goal: Goal) -> Self {
        Self::planned(seen, plan(seen, intent).unwrap(), goal)
    }

    pub fn planned(seen: &Snapshot, assessment: Assessment, goal: Goal) -> Self {
        let blockers: Vec<_> =
            assessment.findings.iter().filter(|finding| finding.blocks()).collect();
        assert!(blockers.is_empty(), "{blockers:#?}");
        let plan = assessment.plan.unwrap();
        let mut cluster = Cluster::new(seen.clone(), assessment.arriving, Timing::default(), START);
        plan.in_place().inspect(|work| cluster.serve_config_pool(work));
        cluster.serve_groups(&plan);
        Self {
            cluster,
            stored: Record::new("test", ClusterIds::default(), plan, goal),
            is_waiting: false,
            writes_left: None,
            applied: Vec::new(),
            unchecked: Vec::new(),
            interference: None,
            outcome_override: None,
            forged: Vec::new(),
        }
    }

    /// Changes the cluster once, when the migration is first in this phase.
    pub fn during(&mut self, phase: Phase, change: impl Fn(&mut Cluster) + 'static) {
        self.interfere(move |cluster, record| {
            (record.progress.phase == phase).then(|| change(cluster)).is_some()
        });
    }

    pub fn interfere(&mut self, interference: impl FnMut(&mut Cluster, &Record) -> bool + 'static) {
        self.interference = Some(Box::new(interference));
    }

    pub fn override_outcomes(
        &mut self,
        outcome_override: impl FnMut(&Action) -> Option<(Outcome, bool)> + 'static,
    ) {
        self.outcome_override = Some(Box::new(outcome_override));
    }

    /// Runs one driver until it ends. It knows only the stored record, as read back from JSON.
    pub fn run(&mut self) -> Result<End, Crash> {
        let mut record =
            serde_json::from_value(serde_json::to_value(&self.stored).unwrap()).unwrap();
        match futures::executor::block_on(drive(
            self,
            &mut Stepper::default(),
            &mut record,
            &mut NoObserver,
        ))? {
            Ending::Ended(end) => Ok(end),
            Ending::HandedOver => panic!("nobody else writes the record"),
        }
    }

    #[track_caller]
    pub fn reaches(&mut self, phase: Phase) {
        assert_eq!(self.run().unwrap(), End::Reached(phase));
    }

    /// The reason and the details of the stop, as one text.
    #[track_caller]
    pub fn stops(&mut self) -> String {
        match self.run().unwrap() {
            End::Stopped(Stop { reason, details, .. }) => {
                format!("{reason}: {}", details.join("; "))
            }
            End::Reached(phase) => panic!("reached {phase}"),
        }
    }

    #[track_caller]
    pub fn waits_for_a_person(&mut self) {
        assert!(self.run().is_err() && std::mem::take(&mut self.is_waiting));
    }

    pub fn roll_back(&mut self) {
        self.stored = self.stored.rollback(self.snapshot(), &[]).unwrap();
    }

    pub fn pools(&self) -> Vec<&str> {
        self.snapshot().node_pools.keys().map(|key| &*key.name).collect()
    }

    pub fn cordoned(&self) -> Vec<&Arc<Node>> {
        self.snapshot().nodes.values().filter(|node| node.unschedulable).collect()
    }

    pub fn evictions(&self) -> usize {
        self.applied.iter().filter(|action| matches!(action, Action::Evict { .. })).count()
    }

    #[track_caller]
    pub fn assert_all_ready_on(&self, pool: &str) {
        let seen = self.snapshot();
        for pod in seen.pods().filter(|pod| pod.is_movable()) {
            let node = &seen.nodes[pod.node.as_ref().unwrap()];
            assert!(
                pod.ready && node.pool().unwrap().as_ref() == pool,
                "{} is on {}",
                pod.key,
                node.name
            );
        }
    }

    fn check(&self) {
        let seen = self.snapshot();
        for (namespace, name, floor) in
            FLOORS.into_iter().filter(|(_, name, _)| !self.unchecked.contains(name))
        {
            let ready = pods_of(seen, name).filter(|pod| pod.ready && !pod.terminating).count();
            assert!(ready >= floor, "{namespace}/{name} is down to {ready} ready pods");
        }
        for pool in seen.node_pools.values().filter(|pool| pool.deleting) {
            let mut pods = seen.nodes_of(&pool.key.name).flat_map(|node| seen.pods_on(&node.name));
            assert!(pods.all(|pod| pod.is_daemon()), "{} was deleted with pods on it", pool.key);
        }
    }

    fn count_write(&mut self) -> Result<(), Crash> {
        self.writes_left = self
            .writes_left
            .map(|writes_left| writes_left.checked_sub(1).ok_or(Crash))
            .transpose()?;
        Ok(())
    }
}

impl World for Harness {
    type Error = Crash;

    fn snapshot(&self) -> &Snapshot {
        self.cluster.snapshot()
    }

    async fn observe(&mut self, until: Option<Timestamp>) -> Result<Observation, Crash> {
        if self.writes_left == Some(0) {
            return Err(Crash);
        }
        if self
            .interference
            .as_mut()
            .is_some_and(|interfere| interfere(&mut self.cluster, &self.stored))
        {
            self.interference = None;
        }
        let until = if self.forged.is_empty() { until } else { Some(Timestamp::MIN) };
        let mut observation = self.cluster.observe(until).await.map_err(|_| {
            let step = self.stored.progress.stage.as_ref().map(|stage| stage.step);
            self.is_waiting =
                self.stored.progress.paused || step == Some(StageStep::AwaitingApproval);
            assert!(self.is_waiting, "the engine waits for ever: {:#?}", self.stored.progress);
            Crash
        })?;
        observation
            .outcomes
            .retain(|(action, _)| self.forged.iter().all(|(forged, _)| forged != action));
        observation.outcomes.append(&mut self.forged);
        self.check();
        Ok(observation)
    }

    async fn commit(&mut self, record: &Record) -> Result<Commit, Crash> {
        self.count_write()?;
        self.stored = record.clone();
        Ok(Commit::Stored)
    }

    fn start(&mut self, actions: Vec<Action>) {
        for action in actions {
            // Taking the eviction Lease is not counted. Every driver does that first, so one that
            // crashed right after would never make progress.
            if !matches!(action, Action::TakeEvictionLease { .. }) && self.count_write().is_err() {
                return;
            }
            let forged = self
                .outcome_override
                .as_mut()
                .and_then(|override_outcomes| override_outcomes(&action));
            if forged.as_ref().is_none_or(|(_, takes_effect)| *takes_effect) {
                self.cluster.start(vec![action.clone()]);
                self.applied.push(action.clone());
                self.check();
            }
            self.forged.extend(forged.map(|(outcome, _)| (action, outcome)));
        }
    }
}
