//! A small cluster, and the migration that `plan` makes for it.

mod apps;
mod policy;
mod pools;

use osstream_core::checks::parse_waiver;
use osstream_core::finding::Finding;
use osstream_core::migration::{ClusterIds, Goal, Record};
use osstream_core::model::{Coverage, Kind, Name};
use osstream_core::plan::{self, Intent, Selection, UsageError, Verdict};
use osstream_core::policy::{Policy, Seconds};

use crate::cluster::Cluster;
use crate::faults::Rng;
use crate::{HOUR, MINUTE, Millis, NEW, timestamp};

pub(crate) use apps::{App, AppBudget, AppKind};
pub(crate) use policy::WINDOW_PERIOD;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MoveKind {
    SideBySide,
    Rolling,
    CanaryPool,
    ControlPlane,
    Layered,
    Group,
    Karpenter,
}

impl MoveKind {
    pub const ALL: [Self; 7] = [
        Self::SideBySide,
        Self::Rolling,
        Self::CanaryPool,
        Self::ControlPlane,
        Self::Layered,
        Self::Group,
        Self::Karpenter,
    ];

    pub(crate) fn any(rng: &mut Rng, is_labelled: bool) -> Self {
        use MoveKind::{CanaryPool, ControlPlane, Group, Karpenter, Layered, Rolling, SideBySide};
        rng.one_of(match is_labelled {
            true => &[Group, Karpenter],
            false => {
                &[SideBySide, SideBySide, SideBySide, Rolling, CanaryPool, ControlPlane, Layered]
            }
        })
    }

    fn has_new_nodes(self) -> bool {
        matches!(self, Self::SideBySide | Self::Group | Self::Karpenter)
    }
}

/// A permanent defect of the new stream, which no retry cures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Defect {
    Crashes {
        app: usize,
    },
    /// The workload's pods are ready for a while before they crash.
    CrashesLater {
        app: usize,
    },
    NodesFail,
    BuildFails,
    HookFails,
    ErrorsRise,
}

/// Why a scenario's move cannot start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoPlan {
    #[error(transparent)]
    Usage(#[from] UsageError),
    #[error("no pool was found")]
    NoPool,
    #[error("{}", .0.first().map(|it| format!("{} {}", it.message, it.fix)).unwrap_or_default())]
    Blocked(Vec<Finding>),
}

pub(crate) struct Scenario {
    pub strategy: MoveKind,
    pub cluster: Cluster,
    /// The pool that moves.
    pub pool: Name,
    /// The first record, or why `plan` refuses the move.
    pub record: Result<Record, NoPlan>,
    /// How long each maintenance window is open, if there are any.
    pub window: Option<Millis>,
    pub drivers: usize,
    /// Once the move has migrated, a person rolls it back instead of finishing it.
    pub rolls_back_at_end: bool,
    /// The node that someone drains just as the move begins to evict.
    pub other_drain: Option<Name>,
    /// The workload that is deleted with `--cascade=orphan` at the first eviction.
    pub orphaned: Option<usize>,
}

impl Scenario {
    /// Without `extra_rng`, the move is one that an earlier release began.
    pub fn generate(strategy: MoveKind, rng: &mut Rng, extra_rng: Option<&mut Rng>) -> Self {
        use MoveKind::{Layered, Rolling};
        let mut window = rng.percent(30).then(|| rng.one_of(&[5, 10, 40]) * MINUTE);
        let mut intent = policy::intent(rng, strategy, window);
        let mut cluster = Cluster::default();
        let pool = pools::generate(&mut cluster, rng, strategy);
        // `plan` refuses stages, gates and windows for a pool that cannot be paused.
        if strategy == Rolling
            && !cluster.state.node_pools.values().any(|it| it.key.name == pool && it.can_pause())
        {
            (intent.policy, window) =
                (Policy { surge: intent.policy.surge, ..Policy::default() }, None);
        }
        cluster.settle(0);
        apps::generate(&mut cluster, rng, &pool, &intent.policy);
        cluster.settle(rng.one_of(&[0, 0, 3 * MINUTE, 5 * HOUR]));
        let app = rng.below(cluster.apps.len() as u64) as usize;
        let mut defects = vec![Defect::Crashes { app }, Defect::Crashes { app }, Defect::NodesFail];
        defects.extend((strategy == Layered).then_some(Defect::BuildFails));
        defects.extend(intent.policy.hooks.first().map(|_| Defect::HookFails));
        let queries = intent.policy.gates.iter().flat_map(|gates| &gates.queries);
        defects.extend(queries.map(|_| Defect::ErrorsRise));
        cluster.defect = rng.percent(20).then(|| rng.one_of(&defects));
        let goal = intent.goal(rng.percent(50));
        let rolls_back_at_end = rng.percent(25);
        let record = Err(NoPlan::NoPool);
        let mut scenario = Self {
            strategy,
            cluster,
            pool,
            record,
            window,
            drivers: 1,
            rolls_back_at_end,
            other_drain: None,
            orphaned: None,
        };
        let is_watched = extra_rng.map(|rng| scenario.vary(&mut intent, rng)).is_some();
        let surge = intent.policy.surge;
        if !is_watched {
            (intent.policy.surge, intent.policy.soak) = (surge.or(Some(false)), Some(Seconds(0)));
        }
        scenario.record = planned(&mut scenario.cluster, &scenario.pool, &mut intent, goal);
        if let Some(Record { plan, .. }) = scenario.record.as_mut().ok().filter(|_| !is_watched) {
            (plan.watched, plan.policy.surge, plan.policy.soak) = (false, surge, None);
        }
        scenario
    }

    /// Adds the options and events that apply only to a move with `Plan::watched`.
    fn vary(&mut self, intent: &mut Intent, rng: &mut Rng) {
        let (cluster, policy) = (&mut self.cluster, &mut intent.policy);
        policy.surge = policy.surge.map_or_else(|| rng.percent(15).then_some(false), |_| None);
        policy.soak = rng.percent(25).then(|| Seconds(rng.one_of(&[0, 600])));
        let app = rng.below(cluster.apps.len() as u64) as usize;
        policy.surge_all = app % 3 == 1;
        if cluster.defect.is_none() && rng.percent(8) {
            cluster.defect = Some(Defect::CrashesLater { app });
        }
        if !self.strategy.has_new_nodes() {
            return;
        }
        let other = cluster.state.nodes_of("others").next().map(|node| node.name.clone());
        self.other_drain = other.filter(|_| rng.percent(60));
        let is_movable = cluster.apps[app].kind != AppKind::DaemonSet;
        match rng.below(10) {
            0 | 1 if is_movable && self.strategy == MoveKind::SideBySide => {
                intent.keep = Some(cluster.apps[app].selector())
            }
            2 if is_movable => self.orphaned = Some(app),
            _ => {}
        }
    }

    /// Three nodes, and a Deployment of two pods that has no budget to hide a mistake behind.
    pub fn smallest(strategy: MoveKind, drivers: usize) -> Self {
        let mut cluster = Cluster::default();
        let pool = pools::smallest(&mut cluster, strategy);
        cluster.settle(0);
        apps::add(&mut cluster, App::new(AppKind::Deployment, "web", 2, &[]));
        cluster.settle(0);
        let mut intent = Intent { to: NEW.into(), ..Intent::default() };
        match strategy {
            _ if strategy.has_new_nodes() => intent.replicas = Some(1),
            MoveKind::Rolling => intent.strategy = Some(plan::Strategy::Rolling),
            _ => {}
        }
        let record = planned(&mut cluster, &pool, &mut intent, Goal::Finish);
        Self {
            strategy,
            cluster,
            pool,
            record,
            window: None,
            drivers,
            rolls_back_at_end: false,
            other_drain: None,
            orphaned: None,
        }
    }
}

/// Checks and rehearses the move, as `migrate` does. Downtime is accepted for each workload by name.
fn planned(
    cluster: &mut Cluster,
    pool: &str,
    intent: &mut Intent,
    goal: Goal,
) -> Result<Record, NoPlan> {
    let kinds = [Kind::Node, Kind::Pod, Kind::Budget, Kind::Workload];
    cluster.state.coverage.extend(kinds.map(|kind| (kind, Coverage::Complete)));
    intent.accept.extend(parse_waiver("one-way"));
    let (seen, now) = (&cluster.state, timestamp(cluster.now));
    let selection = Selection { names: pool.parse().into_iter().collect(), ..Selection::default() };
    let found = selection.pools(std::slice::from_ref(seen))?;
    let groups = plan::group(seen, found.into_iter().map(|(_, pool)| pool).collect(), intent);
    let group = groups.first().ok_or(NoPlan::NoPool)?;
    let mut assessment = plan::assess(seen, group, intent, now)?;
    osstream_sim::rehearse(seen, &mut assessment, goal, now);
    let is_downtime = |id| ["single-replica", "workload-down"].contains(&id);
    if let Some(finding) = assessment.findings.iter().find(|it| it.blocks() && is_downtime(it.id)) {
        intent.accept.extend(parse_waiver(&format!("{}:{}", finding.id, finding.objects[0].key())));
        return planned(cluster, pool, intent, goal);
    }
    match (assessment.verdict(), assessment.plan) {
        (Verdict::Ready, Some(plan)) => {
            cluster.serve_groups(&plan);
            Ok(Record::new("chaos", ClusterIds::default(), plan, goal))
        }
        _ => Err(NoPlan::Blocked(assessment.findings)),
    }
}
