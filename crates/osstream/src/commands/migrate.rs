//! `osstream migrate`: resume what is under way, then plan, ask and move the rest.

use std::collections::BTreeMap;

use clap::Args;
use jiff::Timestamp;
use osstream_cluster::{Live, Patience, Store, View};
use osstream_core::migration::{Goal, Plan, Record};
use osstream_core::model::{Key, ObjectRef};
use osstream_core::plan::{Intent, PlanReport, Pool, PoolName, Selection, Verdict, find_records};
use osstream_core::text::some_of;
use schemars::JsonSchema;
use serde::Serialize;

use super::plan;
use crate::args::{Format, MoveArgs, SourceArgs};
use crate::driver::{self, CallArgs, Consent, Summary, declared};
use crate::failure::{Exit, Failure, Result};
use crate::output::plan::Detail;
use crate::{source, terminal};

#[derive(Args)]
pub struct Options {
    /// NAME, NAMESPACE/NAME or KIND/NAME
    #[arg(value_name = "POOL", required_unless_present_any = ["cluster", "selector"])]
    pools: Vec<PoolName>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Also run `finish`, which deletes the emptied old pool; no rollback is possible after that
    #[arg(long, conflicts_with = "provision_only")]
    finish: bool,
    /// Run the migration on an in-memory copy of the cluster, and change nothing
    #[arg(long)]
    simulate: bool,
    /// Plan and confirm, then create a Migration for the operator to drive
    #[arg(long, conflicts_with = "simulate")]
    detach: bool,
    /// The ServiceAccount that the operator impersonates, in the pool's namespace
    #[arg(long, value_name = "NAME", default_value = "osstream-migrator", requires = "detach")]
    service_account: String,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    pub movement: MoveArgs,
    #[command(flatten)]
    calls: CallArgs,
}

/// The result of a command that changes a cluster. Text is printed as the command runs; JSON and
/// YAML once, at the end.
#[derive(Serialize, JsonSchema)]
pub struct Log {
    #[serde(skip)]
    format: Format,
    /// The plans that the command made last; empty if it only resumed a stored migration.
    plans: Vec<PlanReport>,
    /// Each migration that got as far as the command asked.
    migrations: Vec<Summary>,
    /// Why the command failed, if it did. A plan that is not ready tells that in its verdict.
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

    fn tell(&self, message: &str) -> Result<()> {
        match self.format {
            Format::Table => terminal::print(&format!("{}\n", terminal::plain(message))),
            _ => Ok(()),
        }
    }

    pub fn reached(&mut self, summary: Summary) -> Result<()> {
        self.tell(&summary.message)?;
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
    let mut intent = options.movement.intent()?;
    let goal = intent.goal(options.finish);
    let selection = options.movement.selection(source, &options.pools);
    if options.simulate {
        let clusters =
            source.read_to_plan(&selection, &options.movement, &mut intent).await?.clusters;
        let mut reports = plan::reports(&plan::assess_all(&clusters, &selection, &intent, goal)?);
        intent.report_idle_waivers(&mut reports);
        plan::print(&reports, options.output, Detail::Availability)?;
        return Ok(plan::worst(&reports).into());
    }
    if options.detach && (options.movement.release.is_given() || source.hosted_kubeconfig.is_some())
    {
        let cause = "the operator cannot use this command's --release or --hosted-kubeconfig";
        return Err(Failure::usage(
            cause,
            "leave out --release and --hosted-kubeconfig, or --detach",
        ));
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
        self.intent.settle_target(&known, &selection)?;
        let was_named = !selection.names.is_empty();
        let records = find_records(&known, &selection)?;
        let covers = |record: &Record, name: &PoolName| {
            record.plan.pool_objects().iter().any(|pool| name.matches(pool))
        };
        // Report a mistyped pool or stream before anything is resumed.
        for name in &selection.names {
            match (Selection { names: vec![name.clone()], ..selection.clone() }).pools(&known) {
                Ok(pools) => pools
                    .iter()
                    .try_for_each(|(at, pool)| pool.require_stream(&known[*at], &self.intent.to))?,
                Err(_) if records.iter().any(|(_, record)| covers(record, name)) => {}
                Err(unknown) => return Err(unknown.into()),
            }
        }
        // Find the pools that belong to a Migration now, because the operator may move them while
        // this command is still following an earlier pool.
        let mut claimed: BTreeMap<Key, Vec<ObjectRef>> = BTreeMap::new();
        for (_, pool) in selection.pools(&known).unwrap_or_default() {
            let pool = pool.object();
            if records.iter().all(|(_, record)| !record.plan.involves(&pool.key()))
                && let Some(key) = declared::claimant(&self.live, &pool, &self.intent.to).await?
            {
                claimed.entry(key).or_default().push(pool);
            }
        }
        let mut resumed: Vec<Plan> = Vec::new();
        for (key, record) in records {
            if self.resume(key, &record).await? {
                selection.names.retain(|name| !covers(&record, name));
                resumed.push(record.plan);
            }
        }
        for (key, pools) in &claimed {
            let message = match self.options.detach {
                true => format!("Migration {key} moves {}.", some_of(pools)),
                false => {
                    format!("Migration {key}: {}.", declared::follow_all(&self.live, key).await?)
                }
            };
            self.log.tell(&message)?;
            selection.names.retain(|name| !pools.iter().any(|pool| name.matches(pool)));
        }
        if was_named && selection.names.is_empty() {
            return Ok(Exit::Done);
        }

        let (mut reports, mut pending, mut rehearsals) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (cluster, pools) in selection.by_cluster(&known)? {
            pools.iter().try_for_each(|pool| pool.require_stream(cluster, &self.intent.to))?;
            if let Some(pool) = pools.iter().find(|pool| pool.info().can.is_made_by_hand())
                && self.intent.into.is_none()
            {
                let cause = format!(
                    "osstream calls no cloud, so it cannot create the group after {}",
                    pool.object()
                );
                return Err(Failure::usage(
                    cause,
                    "create it as `osstream plan` says, and add --into GROUP",
                ));
            }
            let mut view =
                source::open_to_plan(&self.live, cluster, &pools, &self.options.movement).await?;
            // With --detach, the ServiceAccount's rights decide whether a surge is possible, not
            // this user's.
            view.snapshot.denied.retain(|_| !self.options.detach);
            let is_free = |pool: &&Pool| {
                let key = pool.object().key();
                !claimed.values().flatten().any(|pool| pool.key() == key)
                    && !resumed.iter().any(|plan| plan.involves(&key))
            };
            let pools =
                pools.iter().filter(is_free).filter_map(|it| it.again_in(&view.snapshot)).collect();
            let assessments =
                plan::assess(&view.snapshot, pools, &selection, &self.intent, self.goal)?;
            reports.extend(
                assessments.iter().flat_map(|assessment| assessment.reports(&view.snapshot)),
            );
            let mut records = Vec::new();
            for (plan, rehearsal) in
                assessments.into_iter().filter_map(|it| Some((it.plan?, it.rehearsal)))
            {
                let id = plan.new_id(&view.snapshot, Timestamp::now());
                let record = Record::new(id, view.ids.clone(), plan, self.goal);
                rehearsals.extend(rehearsal.map(|rehearsal| (record.home(), rehearsal)));
                records.push(record);
            }
            pending.push((view, records));
        }
        self.intent.report_idle_waivers(&mut reports);
        let verdict = self.log.planned(reports)?;
        if verdict != Verdict::Ready || pending.iter().all(|(_, records)| records.is_empty()) {
            return Ok(verdict.into());
        }
        // With --detach, the operator checks the ServiceAccount's rights itself.
        for (view, records) in pending.iter().filter(|_| !self.options.detach) {
            for record in records {
                view.preflight(record).await?;
            }
        }
        let pools =
            pending.iter().flat_map(|(_, records)| records).flat_map(|record| record.plan.pools());
        let mut plans = pending.iter().flat_map(|(_, records)| records).map(|record| &record.plan);
        let makes_pools =
            plans.any(|plan| plan.in_place().is_none() && !plan.pool_api().can().is_made_by_hand());
        terminal::confirm(&self.question(&some_of(pools), makes_pools), self.options.yes)?;
        if self.options.detach {
            let records = pending.into_iter().flat_map(|(_, records)| records).collect();
            return self.detach(records, &selection).await.map(|()| Exit::Done);
        }
        for (view, records) in pending {
            let mut view =
                Some(view).filter(|_| self.options.yes && self.log.migrations.is_empty());
            for record in records {
                let rehearsal = rehearsals.remove(&record.home());
                self.begin(view.take(), record, rehearsal).await?;
            }
        }
        Ok(Exit::Done)
    }

    async fn detach(&mut self, records: Vec<Record>, selection: &Selection) -> Result<()> {
        let mut pools: Vec<_> = records.iter().flat_map(|r| r.plan.pool_objects()).collect();
        pools.sort_by_key(|pool| selection.names.iter().position(|name| name.matches(pool)));
        let (account, finish) = (&self.options.service_account, self.options.finish);
        let key = declared::declare(
            &self.live,
            (&pools, &selection.names),
            account,
            &self.intent,
            finish,
        )
        .await?;
        records.iter().try_for_each(|record| self.log.reached(left_to(&key, record)))
    }

    /// Follows a migration that the operator drives. Its record is edited only if this command asks
    /// for a later goal, or the migration has stopped.
    async fn follow(
        &self,
        store: &Store,
        mut record: Record,
        edit: impl Fn(&Record) -> Result<Record>,
    ) -> Result<Summary> {
        let goal = edit(&record)?.progress.goal;
        let key = declared::resource_of(store, &record).unwrap_or_default();
        if goal > record.progress.goal || record.progress.stopped.is_some() {
            declared::require_not_held(store, &record)?;
            let (pools, is_in_place) =
                (some_of(record.plan.pools()), record.plan.in_place().is_some());
            terminal::confirm(&self.question(&pools, !is_in_place), self.options.yes)?;
            let never_less = |record: &Record| {
                let mut next = edit(record)?;
                next.progress.goal = next.progress.goal.max(record.progress.goal);
                Ok(next)
            };
            record = driver::update(store, never_less).await?;
        }
        match self.options.detach {
            true => Ok(left_to(&key, &record)),
            false => declared::follow(&self.live, store, record).await,
        }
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

    /// `view` is the one that the plan was made from, unless a prompt or another move has made it
    /// stale.
    async fn begin(
        &mut self,
        view: Option<View>,
        mut record: Record,
        rehearsal: Option<osstream_core::plan::Rehearsal>,
    ) -> Result<()> {
        let view = match view {
            Some(view) => view,
            None if record.plan.handovers().is_empty() => self.plan_again(&mut record).await?,
            None => self.live.open_for(&record.plan).await?,
        };
        let store = self.live.begin(&record, rehearsal.as_ref()).await?;
        let lease = driver::acquire(&store, Patience::Refuse).await?;
        let consent = Consent::to(&record.plan.policy);
        self.log.reached(driver::drive(view, Some(lease), record, consent).await?)
    }

    /// Plans a rolling or in-place move again just before it starts, since an earlier move may have
    /// changed its pool. A side-by-side move is checked again anyway, once its new nodes are ready.
    async fn plan_again(&mut self, record: &mut Record) -> Result<View> {
        let known = self.live.pools_for(&record.plan).await?;
        let pools = record.plan.pools().into_iter().filter_map(|key| Pool::find(&known, key));
        let view = source::open_to_plan(
            &self.live,
            &known,
            &Vec::from_iter(pools),
            &self.options.movement,
        )
        .await?;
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

    /// Returns false if the stored migration was closed instead, to make way for a move to another
    /// stream.
    async fn resume(&mut self, key: Key, stored: &Record) -> Result<bool> {
        let store = self.live.store(key);
        let stored = &declared::unless_orphaned(&self.live, &store, stored.clone()).await?;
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
        if stored.owner.is_some() {
            let summary = self.follow(&store, stored.clone(), edit).await?;
            return self.log.reached(summary).map(|()| true);
        } else if self.options.detach {
            let cause = format!("a migration of {} is under way", some_of(stored.plan.pools()));
            return Err(Failure::usage(cause, "leave out --detach to resume it"));
        }
        let next = edit(stored)?;
        let consent = Consent::ask(&next.plan.policy, &self.intent.policy, &self.options.calls)?;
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
        self.log.reached(driver::drive(view, Some(lease), record, consent).await?)?;
        Ok(true)
    }
}

fn left_to(migration: &Key, record: &Record) -> Summary {
    let mut summary = driver::summary(record);
    summary.message = format!(
        "The operator moves {} for Migration {migration}. See `{}`, or run this command without \
         --detach to follow it.",
        some_of(record.plan.pools()),
        declared::kubectl("get", migration),
    );
    summary
}
