//! `osstream migrate`: resume what is under way, then plan, ask and move the rest.

use clap::Args;
use jiff::Timestamp;
use osstream_cluster::{Depth, Live, Patience, View};
use osstream_core::migration::{Goal, Plan, Record};
use osstream_core::model::{Key, Name, Snapshot, labels};
use osstream_core::plan::{Intent, PlanReport, Pool, PoolName, Selection, Verdict, find_records};
use osstream_core::text::some_of;
use serde::Serialize;

use super::plan;
use crate::args::{Format, MoveArgs, SourceArgs};
use crate::driver::{self, Summary};
use crate::failure::{Exit, Failure, Result};
use crate::render::plan::Detail;
use crate::{source, terminal};

#[derive(Args)]
pub struct Options {
    /// NAME, NAMESPACE/NAME or KIND/NAME
    #[arg(value_name = "POOL", required_unless_present = "cluster")]
    pools: Vec<PoolName>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Delete the old pool once it is verified empty
    #[arg(long, conflicts_with = "provision_only")]
    finish: bool,
    /// Run it on an embedded copy of the cluster, and change nothing
    #[arg(long)]
    simulate: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    movement: MoveArgs,
}

/// What a command that changes a cluster prints: as it goes for people, at the end for programs.
#[derive(Serialize)]
pub struct Log {
    #[serde(skip)]
    format: Format,
    plans: Vec<PlanReport>,
    migrations: Vec<Summary>,
    error: Option<String>,
}

impl Log {
    pub fn new(format: Format) -> Self {
        Self { format, plans: Vec::new(), migrations: Vec::new(), error: None }
    }

    /// Notes the plans, and returns the worst verdict.
    pub fn planned(&mut self, reports: Vec<PlanReport>) -> Result<Verdict> {
        if self.format == Format::Table {
            plan::print(&reports, Format::Table, Detail::Steps)?;
        }
        self.plans = reports;
        Ok(plan::worst(&self.plans))
    }

    pub fn reached(&mut self, summary: Summary) -> Result<()> {
        if self.format == Format::Table {
            terminal::print(&format!("{}\n", terminal::plain(&summary.message)))?;
        }
        self.migrations.push(summary);
        Ok(())
    }

    pub fn close(mut self, mut result: Result) -> Result {
        // Exit code 2 says that nothing was changed.
        if let Err(failure @ Failure { exit: Exit::Usage, .. }) = &mut result
            && !self.migrations.is_empty()
        {
            failure.exit = Exit::Failed;
        }
        self.error = result.as_ref().err().map(|failure| failure.cause.clone());
        match self.format {
            _ if result.as_ref().is_err_and(|failure| failure.exit == Exit::Usage) => {}
            Format::Table => {}
            Format::Json => terminal::print_json(&self)?,
            Format::Yaml => terminal::print_yaml(&self)?,
        }
        result
    }
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let intent = options.movement.intent()?;
    let goal = intent.goal(options.finish);
    let selection = source.select(&options.pools, options.movement.cluster.as_ref());
    if options.simulate {
        let mut clusters = source.clusters(&selection).await?;
        options.movement.release.add_to(&mut clusters).await?;
        let reports = plan::reports(&plan::assess_all(&clusters, &selection, &intent, goal)?);
        plan::print(&reports, options.output, Detail::Availability)?;
        return Ok(plan::worst(&reports).into());
    }
    let live =
        source.connect("add --simulate to run it on an embedded copy, or leave out -f").await?;
    let mut run = Run { live, options, intent, goal, log: Log::new(options.output) };
    let result = run.all(selection).await;
    run.log.close(result)
}

struct Run<'a> {
    live: Live,
    options: &'a Options,
    intent: Intent,
    goal: Goal,
    log: Log,
}

impl Run<'_> {
    async fn all(&mut self, mut selection: Selection) -> Result {
        let known = source::inventory(&self.live, &selection).await?;
        let was_named = !selection.names.is_empty();
        let records = find_records(&known, &selection)?;
        let covers = |record: &Record, name: &PoolName| {
            record.plan.pool_objects().iter().any(|pool| name.matches(pool))
        };
        // A slip in one name or in the stream must show before anything is resumed.
        for name in &selection.names {
            match (Selection { names: vec![name.clone()], ..selection.clone() }).pools(&known) {
                Ok(pools) => pools
                    .iter()
                    .try_for_each(|(at, pool)| pool.require_stream(&known[*at], &self.intent.to))?,
                Err(_) if records.iter().any(|(_, record)| covers(record, name)) => {}
                Err(unknown) => return Err(unknown.into()),
            }
        }
        let mut resumed: Vec<Plan> = Vec::new();
        for (key, record) in records {
            if self.resume(key, &record).await? {
                selection.names.retain(|name| !covers(&record, name));
                resumed.push(record.plan);
            }
        }
        if was_named && selection.names.is_empty() {
            return Ok(Exit::Done);
        }

        let (mut reports, mut pending) = (Vec::new(), Vec::new());
        for (cluster, pools) in selection.by_cluster(&known)? {
            pools.iter().try_for_each(|pool| pool.require_stream(cluster, &self.intent.to))?;
            let mut view = self.live.open(cluster.hosted_key().as_ref(), Depth::Everything).await?;
            self.options.movement.release.add_to(std::slice::from_mut(&mut view.snapshot)).await?;
            let keys = pools
                .iter()
                .map(|pool| pool.object().key())
                .filter(|key| !resumed.iter().any(|plan| plan.involves(key)));
            let pools = keys.filter_map(|key| Pool::find(&view.snapshot, &key)).collect();
            let assessments =
                plan::assess(&view.snapshot, pools, &selection, &self.intent, self.goal)?;
            reports.extend(
                assessments.iter().flat_map(|assessment| assessment.reports(&view.snapshot)),
            );
            let plans = assessments.into_iter().filter_map(|assessment| assessment.plan);
            let records: Vec<_> = plans
                .map(|plan| {
                    Record::new(id_for(&view.snapshot, &plan), view.ids.clone(), plan, self.goal)
                })
                .collect();
            pending.push((view, records));
        }
        let verdict = self.log.planned(reports)?;
        if verdict != Verdict::Ready || pending.iter().all(|(_, records)| records.is_empty()) {
            return Ok(verdict.into());
        }
        for (view, records) in &pending {
            for record in records {
                view.preflight(record).await?;
            }
        }
        let pools =
            pending.iter().flat_map(|(_, records)| records).flat_map(|record| record.plan.pools());
        let mut plans = pending.iter().flat_map(|(_, records)| records).map(|record| &record.plan);
        let makes_pools = plans.any(|plan| plan.in_place().is_none());
        terminal::confirm(&self.question(&some_of(pools), makes_pools), self.options.yes)?;
        for (view, records) in pending {
            let mut view =
                Some(view).filter(|_| self.options.yes && self.log.migrations.is_empty());
            for record in records {
                self.begin(view.take(), record).await?;
            }
        }
        Ok(Exit::Done)
    }

    fn question(&self, pools: &str, makes_pools: bool) -> String {
        let to = &self.intent.to;
        match self.goal {
            Goal::Provision => format!("Provision new nodes on {to} for {pools}?"),
            Goal::Finish if makes_pools => {
                format!("Move {pools} to {to}, and delete the old nodes?")
            }
            _ => format!("Move {pools} to {to}?"),
        }
    }

    /// `view` is the one that was planned on, if no question or other move has come between.
    async fn begin(&mut self, view: Option<View>, mut record: Record) -> Result<()> {
        let view = match view {
            Some(view) => view,
            None if record.plan.handovers().is_empty() => self.prove_again(&mut record).await?,
            None => self.live.open_for(&record.plan).await?,
        };
        let store = self.live.begin(&record).await?;
        let lease = driver::acquire(&store, Patience::Refuse).await?;
        self.log.reached(driver::drive(view, Some(lease), record).await?)
    }

    /// A side-by-side move checks again once its nodes are there. One that keeps its pool has no
    /// such moment, and the move before it may have changed that pool.
    async fn prove_again(&mut self, record: &mut Record) -> Result<View> {
        let mut view = self.live.open(record.plan.cluster().as_ref(), Depth::Everything).await?;
        self.options.movement.release.add_to(std::slice::from_mut(&mut view.snapshot)).await?;
        let seen = &view.snapshot;
        let pools =
            record.plan.pools().into_iter().filter_map(|key| Pool::find(seen, key)).collect();
        let assessments =
            plan::assess(seen, pools, &Selection::default(), &self.intent, self.goal)?;
        let reports: Vec<_> =
            assessments.iter().flat_map(|assessment| assessment.reports(seen)).collect();
        if plan::worst(&reports) != Verdict::Ready {
            let exit = self.log.planned(reports)?.into();
            return Err(Failure::new(
                exit,
                "the cluster has changed since the plan, so the pool was left as it is",
            ));
        }
        record.plan = assessments.into_iter().find_map(|a| a.plan).unwrap_or(record.plan.clone());
        Ok(view)
    }

    /// False if the record was only cleared, to make way for a move in another direction.
    async fn resume(&mut self, key: Key, stored: &Record) -> Result<bool> {
        let store = self.live.store(key);
        if stored.plan.to() != Some(&self.intent.to) && stored.abandon().is_some() {
            terminal::confirm("Close the record of the earlier move?", self.options.yes)?;
            driver::abandon(&store).await?;
            return Ok(false);
        }
        let edit = |record: &Record| -> Result<Record> {
            let mut next = (record.migrate(self.goal, &self.intent.accept))
                .map_err(|refusal| driver::refused(record, "migrate", &refusal))?;
            next.plan.reconcile(&self.intent)?;
            next.plan.timeouts = self.options.movement.timeouts(next.plan.timeouts);
            Ok(next)
        };
        let next = edit(stored)?;
        let view = self.live.open_for(&stored.plan).await?;
        view.preflight(&next).await?;
        let pools = some_of(stored.plan.pools());
        if next.progress.goal > stored.progress.goal {
            terminal::confirm(
                &self.question(&pools, next.plan.in_place().is_none()),
                self.options.yes,
            )?;
        }
        let (lease, record) = driver::take_over(&store, edit).await?;
        terminal::tell(&format!(
            "Resuming the migration of {pools}, which is {}.",
            stored.progress.phase
        ));
        self.log.reached(driver::drive(view, Some(lease), record).await?)?;
        Ok(true)
    }
}

/// Unique enough to tell migrations apart, and valid as a label's or a taint's value. A clone
/// whose record was lost gives its own, so that a rollback still knows the cordons.
fn id_for(seen: &Snapshot, plan: &Plan) -> Name {
    let taken_up = plan.handovers().iter().filter_map(|handover| {
        let pool = seen.node_pools.get(&handover.new)?;
        pool.annotation(labels::MIGRATION)
            .filter(|_| pool.replaces().last() == Some(&handover.old.name))
    });
    if let Some(id) = taken_up.min() {
        return id.into();
    }
    let now = Timestamp::now();
    format!(
        "{}-{:08x}",
        now.strftime("%Y%m%d-%H%M%S"),
        now.subsec_nanosecond().unsigned_abs() ^ std::process::id()
    )
    .into()
}
