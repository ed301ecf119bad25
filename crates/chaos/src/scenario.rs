//! A small cluster, and the migration that `plan` makes for it.

mod apps;
mod policy;
mod pools;

use osstream_core::checks::parse_waiver;
use osstream_core::migration::{ClusterIds, Goal, Record};
use osstream_core::model::{Coverage, Kind as ObjectKind, Name};
use osstream_core::plan::{self, Intent, Selection, Verdict};
use osstream_core::policy::Seconds;

use crate::cluster::Cluster;
use crate::fate::Dice;
use crate::{HOUR, MINUTE, Millis, NEW, timestamp};

pub(crate) use apps::{App, Kind, Limit};
pub(crate) use policy::WINDOW_PERIOD;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strategy {
    SideBySide,
    Rolling,
    CanaryPool,
    ControlPlane,
    Layered,
}

impl Strategy {
    pub const ALL: [Self; 5] =
        [Self::SideBySide, Self::Rolling, Self::CanaryPool, Self::ControlPlane, Self::Layered];
}

/// What is wrong with the new stream for good, so that no retry helps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Crashes {
        app: usize,
    },
    /// Its pods are ready for a while first.
    CrashesLater {
        app: usize,
    },
    NodesFail,
    BuildFails,
    HookFails,
    ErrorsRise,
}

pub(crate) struct Scenario {
    pub strategy: Strategy,
    pub cluster: Cluster,
    /// The pool that moves.
    pub pool: Name,
    /// The record to begin with, or what `plan` has against the move.
    pub record: Result<Record, String>,
    /// How long each maintenance window is open, if there are any.
    pub window: Option<Millis>,
    pub drivers: usize,
    /// Whoever finds it migrated rolls it back, where they would finish it.
    pub regrets: bool,
    /// The node that someone drains just as the move begins to evict.
    pub rival: Option<Name>,
    /// The workload that is deleted with `--cascade=orphan` at the first eviction.
    pub orphaned: Option<usize>,
}

impl Scenario {
    /// Without `more`, the move is one that an earlier release began.
    pub fn generate(dice: &mut Dice, more: Option<&mut Dice>) -> Self {
        use Strategy::{CanaryPool, ControlPlane, Layered, Rolling, SideBySide};
        let strategy = dice.one_of(&[
            SideBySide,
            SideBySide,
            SideBySide,
            Rolling,
            CanaryPool,
            ControlPlane,
            Layered,
        ]);
        let window = dice.percent(30).then(|| dice.one_of(&[5, 10, 40]) * MINUTE);
        let mut intent = policy::intent(dice, strategy, window);
        let mut cluster = Cluster::default();
        let pool = pools::generate(&mut cluster, dice, strategy);
        cluster.settle(0);
        apps::generate(&mut cluster, dice, &pool, &intent.policy);
        cluster.settle(dice.one_of(&[0, 0, 3 * MINUTE, 5 * HOUR]));
        let app = dice.below(cluster.apps.len() as u64) as usize;
        let mut flaws = vec![Flaw::Crashes { app }, Flaw::Crashes { app }, Flaw::NodesFail];
        flaws.extend((strategy == Layered).then_some(Flaw::BuildFails));
        flaws.extend(intent.policy.hooks.first().map(|_| Flaw::HookFails));
        let queries = intent.policy.gates.iter().flat_map(|gates| &gates.queries);
        flaws.extend(queries.map(|_| Flaw::ErrorsRise));
        cluster.flaw = dice.percent(20).then(|| dice.one_of(&flaws));
        let goal = intent.goal(dice.percent(50));
        let regrets = dice.percent(25);
        let record = Err(String::new());
        let mut scenario = Self {
            strategy,
            cluster,
            pool,
            record,
            window,
            drivers: 1,
            regrets,
            rival: None,
            orphaned: None,
        };
        let is_watched = more.map(|dice| scenario.vary(&mut intent, dice)).is_some();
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

    /// What only a watched move has, or meets.
    fn vary(&mut self, intent: &mut Intent, dice: &mut Dice) {
        let (cluster, policy) = (&mut self.cluster, &mut intent.policy);
        policy.surge = policy.surge.map_or_else(|| dice.percent(15).then_some(false), |_| None);
        policy.soak = dice.percent(25).then(|| Seconds(dice.one_of(&[0, 600])));
        let app = dice.below(cluster.apps.len() as u64) as usize;
        if cluster.flaw.is_none() && dice.percent(8) {
            cluster.flaw = Some(Flaw::CrashesLater { app });
        }
        if self.strategy != Strategy::SideBySide {
            return;
        }
        let other = cluster.state.nodes_of("others").next().map(|node| node.name.clone());
        self.rival = other.filter(|_| dice.percent(60));
        let is_movable = cluster.apps[app].kind != Kind::DaemonSet;
        match dice.below(10) {
            0 | 1 if is_movable => intent.keep = Some(cluster.apps[app].selector()),
            2 if is_movable => self.orphaned = Some(app),
            _ => {}
        }
    }

    /// Three nodes, and a Deployment of two pods that has no budget to hide a mistake behind.
    pub fn smallest(strategy: Strategy, drivers: usize) -> Self {
        let mut cluster = Cluster::default();
        let pool = pools::smallest(&mut cluster, strategy);
        cluster.settle(0);
        apps::add(&mut cluster, App::new(Kind::Deployment, "web", 2, &[]));
        cluster.settle(0);
        let mut intent = Intent { to: NEW.into(), ..Intent::default() };
        match strategy {
            Strategy::SideBySide => intent.replicas = Some(1),
            Strategy::Rolling => intent.strategy = Some(plan::Strategy::Rolling),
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
            regrets: false,
            rival: None,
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
) -> Result<Record, String> {
    let kinds = [ObjectKind::Node, ObjectKind::Pod, ObjectKind::Budget, ObjectKind::Workload];
    cluster.state.coverage.extend(kinds.map(|kind| (kind, Coverage::Complete)));
    intent.accept.extend(parse_waiver("one-way"));
    let (seen, now) = (&cluster.state, timestamp(cluster.now));
    let selection = Selection { names: pool.parse().into_iter().collect(), ..Selection::default() };
    let found = selection.pools(std::slice::from_ref(seen)).map_err(|error| error.cause)?;
    let groups = plan::group(seen, found.into_iter().map(|(_, pool)| pool).collect(), intent);
    let group = groups.first().ok_or("no pool was found")?;
    let mut assessment = plan::assess(seen, group, intent, now).map_err(|error| error.cause)?;
    osstream_sim::rehearse(seen, &mut assessment, goal, now);
    let is_downtime = |id| ["single-replica", "workload-down"].contains(&id);
    if let Some(finding) = assessment.findings.iter().find(|it| it.blocks() && is_downtime(it.id)) {
        intent.accept.extend(parse_waiver(&format!("{}:{}", finding.id, finding.objects[0].key())));
        return planned(cluster, pool, intent, goal);
    }
    match (assessment.verdict(), assessment.plan) {
        (Verdict::Ready, Some(plan)) => Ok(Record::new("chaos", ClusterIds::default(), plan, goal)),
        _ => Err(assessment
            .findings
            .iter()
            .take(1)
            .map(|f| format!("{} {}", f.message, f.fix))
            .collect()),
    }
}
