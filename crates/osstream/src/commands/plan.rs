//! `osstream plan`, and the planning that `migrate`, `drain` and `demo` share.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use osstream_core::checks::idle_waivers;
use osstream_core::merge_patch::merged;
use osstream_core::migration::Goal;
use osstream_core::model::Snapshot;
use osstream_core::plan::{
    self, Assessment, Commit, Fleet, GroupBy, Intent, PlanReport, Pool, PoolName, Row, Selection,
    Team, Verdict,
};
use osstream_core::status::Status;
use osstream_html::Origin;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::args::{Format, MoveArgs, PlanFormat, SourceArgs};
use crate::failure::{Failure, Result};
use crate::output::heartbeat::Heartbeat;
use crate::output::plan::Detail;
use crate::{output, terminal};

#[derive(Args)]
pub struct Options {
    /// NAME, NAMESPACE/NAME or KIND/NAME [default: every pool not yet on the stream]
    #[arg(value_name = "POOL")]
    pools: Vec<PoolName>,
    /// Plan every context of the kubeconfig, or with -f each snapshot in a folder
    #[arg(long, conflicts_with_all = ["write_manifests", "release"])]
    all_contexts: bool,
    /// Plan as if these manifests had been applied; repeatable
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// List the findings by their owner: namespace, or label=KEY
    #[arg(long, value_name = "OWNER")]
    pub group_by: Option<GroupBy>,
    /// Write the move as commits, for pools that Argo CD or Flux applies
    #[arg(long, value_name = "DIR")]
    write_manifests: Option<PathBuf>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    pub output: PlanFormat,
    #[command(flatten)]
    pub movement: MoveArgs,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let mut intent = options.movement.intent()?;
    let selection = options.movement.selection(source, &options.pools);
    let (manifests, mut notes) = match options.with.is_empty() {
        true => <_>::default(),
        false => osstream_ingest::load_manifests(&options.with)?,
    };
    notes.iter().for_each(|note| terminal::tell(&format!("note: {note}")));
    let mut origin =
        Origin { made_at: format!("{:.0}", Timestamp::now()), source: source.describe() };
    if options.all_contexts && source.is_live() {
        origin.source = "every context of the kubeconfig".into();
    }
    origin.source.extend(options.with.iter().map(|path| format!(", with {}", path.display())));
    if options.all_contexts {
        let fleet = super::fleet::plan(source, options, (selection, intent, manifests)).await?;
        return print_fleet(&fleet, options.output, &origin);
    }
    let mut read = source.read_to_plan(&selection, &options.movement, &mut intent).await?;
    notes.append(&mut read.notes);
    let mut clusters = read.clusters;
    let chosen = selection.pools(&clusters)?;
    for (at, seen) in clusters.iter_mut().enumerate().filter(|_| !manifests.is_empty()) {
        let pools = chosen.iter().filter(|(of, _)| *of == at).map(|(_, pool)| pool.clone());
        let moving = Pool::node_names(&Vec::from_iter(pools), seen);
        plan::apply(seen, &manifests, &moving)?;
    }
    let assessments = assess_all(&clusters, &selection, &intent, intent.goal(false))?;
    let mut reports = reports(&assessments);
    intent.report_idle_waivers(&mut reports);
    let verdict = worst(&reports);
    if let Some(directory) = &options.write_manifests {
        match verdict {
            Verdict::Blocked => {
                terminal::tell("No manifest was written, since the plan is blocked.")
            }
            _ => write_commits(directory, &assessments)?,
        }
    }
    if reports.is_empty() {
        terminal::tell(&format!("Every pool is on {} already.", intent.to));
    }
    let teams = options.group_by.iter().flat_map(|by| {
        assessments.iter().flat_map(move |(seen, assessment)| assessment.by_team(seen, by))
    });
    let groups = Team::all(teams);
    let plans = Plans { plans: &reports, groups: &groups };
    match options.output {
        PlanFormat::Json => terminal::print_json(&plans)?,
        PlanFormat::Yaml => terminal::print_yaml(&plans)?,
        PlanFormat::Sarif => {
            let findings = reports.iter().flat_map(|report| &report.findings);
            terminal::print_json(&output::sarif::log(findings.map(|it| (it, None))))?
        }
        format if options.group_by.is_some() => {
            let findings = reports.iter().flat_map(|report| &report.findings);
            let idle = idle_waivers((&intent.accept, &intent.expired), findings);
            let rows = reports.into_iter().map(|report| Row::of(&source.describe(), report));
            print_fleet(&Fleet::new(rows.collect(), groups, idle), format, &origin)?;
        }
        PlanFormat::Table => print(&reports, Format::Table, Detail::Steps)?,
        PlanFormat::Markdown => terminal::print(&output::markdown::plans(&reports))?,
        PlanFormat::Html => {
            let mut status = Status::default();
            selection.by_cluster(&clusters)?.iter().for_each(|(seen, _)| status.add_cluster(seen));
            terminal::print(&osstream_html::plan_page(&reports, &status, &notes, &origin)?)?;
        }
    }
    // The process ends now, and freeing a large cluster takes a while.
    drop(assessments);
    std::mem::forget(clusters);
    Ok(verdict.into())
}

fn print_fleet(fleet: &Fleet, format: PlanFormat, origin: &Origin) -> Result {
    match format {
        PlanFormat::Table => terminal::print(&output::fleet::fleet(fleet))?,
        PlanFormat::Json => terminal::print_json(fleet)?,
        PlanFormat::Yaml => terminal::print_yaml(fleet)?,
        PlanFormat::Html => terminal::print(&osstream_html::fleet_page(fleet, origin)?)?,
        PlanFormat::Markdown => terminal::print(&output::markdown::fleet(fleet))?,
        PlanFormat::Sarif => {
            let findings = fleet.rows.iter().flat_map(|row| &row.blockers);
            terminal::print_json(&output::sarif::log(findings.map(|it| (it, None))))?
        }
    }
    Ok(fleet.verdict.into())
}

/// Checks and rehearses every selected pool.
pub fn assess_all<'a>(
    clusters: &'a [Snapshot],
    selection: &Selection,
    intent: &Intent,
    goal: Goal,
) -> Result<Vec<(&'a Snapshot, Assessment)>> {
    let mut all = Vec::new();
    for (seen, pools) in selection.by_cluster(clusters)? {
        all.extend(
            assess(seen, pools, selection, intent, goal)?
                .into_iter()
                .map(|assessment| (seen, assessment)),
        );
    }
    Ok(all)
}

/// Checks and rehearses the given pools of one cluster.
pub fn assess(
    seen: &Snapshot,
    mut pools: Vec<Pool>,
    selection: &Selection,
    intent: &Intent,
    goal: Goal,
) -> Result<Vec<Assessment>> {
    pools.iter().try_for_each(|pool| pool.require_stream(seen, &intent.to))?;
    if selection.names.is_empty() {
        pools.retain(|pool| !pool.is_on_target(seen, &intent.to));
    }
    let _heartbeat = Heartbeat::start("checking and rehearsing");
    Ok(osstream_sim::assess(seen, pools, intent, goal, Timestamp::now())?)
}

pub fn reports(assessments: &[(&Snapshot, Assessment)]) -> Vec<PlanReport> {
    assessments.iter().flat_map(|(seen, assessment)| assessment.reports(seen)).collect()
}

pub fn worst(reports: &[PlanReport]) -> Verdict {
    reports.iter().map(|report| report.verdict).max().unwrap_or(Verdict::Ready)
}

/// Whether a move will finish, and how its rehearsal went.
#[derive(Serialize, JsonSchema)]
pub struct Plans<'a> {
    /// One for each pool; empty if none has to move.
    plans: &'a [PlanReport],
    /// With `--group-by`, the same findings by team.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    groups: &'a [Team],
}

pub fn print(reports: &[PlanReport], format: Format, detail: Detail) -> Result<()> {
    match format {
        Format::Table => terminal::print(&output::plan::plans(reports, detail)),
        Format::Json => terminal::print_json(&Plans { plans: reports, groups: &[] }),
        Format::Yaml => terminal::print_yaml(&Plans { plans: reports, groups: &[] }),
    }
}

/// Writes a folder for each commit. A pool to remove gets a Kustomize patch that deletes it, which
/// also tells other users which manifest to delete.
fn write_commits(directory: &Path, assessments: &[(&Snapshot, Assessment)]) -> Result<()> {
    let mut commits: Vec<Commit> = Vec::new();
    for (seen, assessment) in assessments {
        if let Some(plan) = &assessment.plan {
            commits.extend(plan::commits(seen, plan)?);
        }
    }
    commits.sort_by_key(|commit| commit.name);
    let mut files = Vec::new();
    for commit in &commits {
        let path = |key: &osstream_core::model::Key, ending: &str| {
            let stem = key
                .to_string()
                .replace('/', ".")
                .replace(|c: char| !c.is_alphanumeric() && !"-.".contains(c), "_");
            directory.join(commit.name).join(format!("{stem}.{ending}"))
        };
        for (key, manifest) in &commit.write {
            files.push((
                path(key, "yaml"),
                format!("# {}\n{}", commit.when, osstream_ingest::to_yaml(manifest)?),
            ));
        }
        for (key, identity) in &commit.remove {
            let patch = merged(identity, &json!({"$patch": "delete"}));
            let note = "Delete this pool's manifest from Git, or list this file under Kustomize's `patches`.";
            files.push((
                path(key, "delete"),
                format!("# {}\n# {note}\n{}", commit.when, osstream_ingest::to_yaml(&patch)?),
            ));
        }
    }
    for (path, text) in files {
        let written = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| {
            Failure::usage(
                format!("cannot write {}: {error}", path.display()),
                "give --write-manifests a folder that you may write",
            )
        })?;
        terminal::tell(&format!("wrote {}", path.display()));
    }
    Ok(())
}
