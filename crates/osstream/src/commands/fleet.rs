//! `osstream plan --all-contexts`: plans each cluster, and keeps only its rows.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use osstream_cluster::Live;
use osstream_core::checks::idle_waivers;
use osstream_core::model::{Name, Snapshot};
use osstream_core::plan::{
    self, Fleet, GroupBy, Intent, Manifest, Pool, Row, Selection, Team, TeamFinding, Verdict,
};

use super::plan::{Options, assess};
use crate::args::SourceArgs;
use crate::failure::{Failure, Result, bad_input, unusable};
use crate::output::heartbeat::Heartbeat;
use crate::{source, terminal};

/// Reading a cluster is mostly waiting for it. This many are in memory at once.
const CONTEXTS_AT_ONCE: usize = 10;

struct Request {
    selection: Selection,
    intent: Intent,
    manifests: Vec<Manifest>,
    group_by: Option<GroupBy>,
}

#[derive(Default)]
struct Part {
    rows: Vec<Row>,
    teams: Vec<(Option<Name>, TeamFinding)>,
}

pub async fn plan(
    source: &SourceArgs,
    options: &Options,
    (selection, intent, manifests): (Selection, Intent, Vec<Manifest>),
) -> Result<Fleet> {
    let request =
        Arc::new(Request { selection, intent, manifests, group_by: options.group_by.clone() });
    let members = members(source)?;
    let plan = async |(name, source): &(String, SourceArgs)| {
        let mut part = Part::default();
        if let Err(failure) = part.add_source(name, source, options, &request).await {
            part.rows.push(Row::failed(name, None, failure.cause));
        }
        part.rows.extend(part.rows.is_empty().then(|| Row::empty(name)));
        part
    };
    // One file already keeps every core busy.
    let at_once = if source.is_live() { CONTEXTS_AT_ONCE } else { 1 };
    let mut parts = stream::iter(&members).map(plan).buffer_unordered(at_once).enumerate();
    let _heartbeat = Heartbeat::start("planning");
    let mut all = Part::default();
    while let Some((done, Part { rows, teams })) = parts.next().await {
        let verdict = rows.iter().map(|row| row.verdict).max().unwrap_or(Verdict::Ready);
        terminal::tell(&format!("{}/{} {}: {verdict}", done + 1, members.len(), rows[0].cluster));
        all.rows.extend(rows);
        all.teams.extend(teams);
    }
    all.rows.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    all.teams.sort_by(|a, b| a.1.cluster.cmp(&b.1.cluster));
    let waivers = (&request.intent.accept[..], &request.intent.expired[..]);
    let idle = idle_waivers(waivers, all.rows.iter().flat_map(|row| &row.accepted));
    Ok(Fleet::new(all.rows, Team::all(all.teams), idle))
}

/// Each cluster's name, and where it is read from.
fn members(source: &SourceArgs) -> Result<Vec<(String, SourceArgs)>> {
    if source.context.is_some() || source.hosted_kubeconfig.is_some() {
        let cause =
            "--all-contexts reads every cluster, and --context and --hosted-kubeconfig name one";
        return Err(Failure::usage(cause, "give one or the other"));
    }
    let mut members = Vec::new();
    if source.is_live() {
        let of =
            |name: String| (name.clone(), SourceArgs { context: Some(name), ..source.clone() });
        members.extend(source.access().contexts()?.into_iter().map(of));
    }
    for given in &source.files {
        let paths: std::io::Result<Vec<PathBuf>> = match given.is_dir() {
            true => given.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect()),
            false => given.metadata().map(|_| vec![given.clone()]),
        };
        for path in paths.map_err(|error| unusable(given, error))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_prose = path.extension().is_some_and(|it| it == "md" || it == "txt");
            let name = if source.files.len() > 1 { path.display().to_string() } else { name };
            if !is_prose
                && !path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
            {
                members.push((name, SourceArgs { files: vec![path], ..source.clone() }));
            }
        }
    }
    match members.is_empty() {
        true => Err(Failure::usage(
            "there is no context or snapshot to plan",
            "check --kubeconfig or -f",
        )),
        false => Ok(members),
    }
}

impl Part {
    /// A hosted cluster that does not answer fails only its own pools.
    async fn add_source(
        &mut self,
        name: &str,
        source: &SourceArgs,
        options: &Options,
        request: &Arc<Request>,
    ) -> Result<()> {
        let (selection, mut intent) = (&request.selection, request.intent.clone());
        let (live, known) = match source.is_live() {
            true => {
                let live = Live::connect(&source.access()).await?;
                let known = source::inventory(&live, selection).await?;
                intent.settle_target(&known, selection)?;
                (Some(live), known)
            }
            false => (
                None,
                source.read_to_plan(selection, &options.movement, &mut intent).await?.clusters,
            ),
        };
        for (seen, pools) in selection.by_cluster(&known)? {
            let planned = async {
                let seen = match &live {
                    Some(live) => {
                        source::open_to_plan(live, seen, &pools, &options.movement).await?.snapshot
                    }
                    None => seen.clone(),
                };
                let owned = (name.to_owned(), pools.clone(), intent.clone(), request.clone());
                let work = move || Self::of(&owned.0, seen, &owned.1, &owned.2, &owned.3);
                tokio::task::spawn_blocking(work).await.map_err(bad_input)?
            };
            match planned.await {
                Ok(Self { rows, teams }) => {
                    self.rows.extend(rows);
                    self.teams.extend(teams);
                }
                Err(Failure { cause, .. }) => self.rows.extend(
                    pools.iter().map(|it| Row::failed(name, Some(it.object()), cause.clone())),
                ),
            }
        }
        Ok(())
    }

    fn of(
        name: &str,
        mut seen: Snapshot,
        pools: &[Pool],
        intent: &Intent,
        request: &Request,
    ) -> Result<Self> {
        if !request.manifests.is_empty() {
            let moving = Pool::node_names(pools, &seen);
            plan::apply(&mut seen, &request.manifests, &moving)?;
        }
        let pools = pools.iter().filter_map(|pool| pool.again_in(&seen)).collect();
        let mut part = Self::default();
        for assessment in assess(&seen, pools, &request.selection, intent, intent.goal(false))? {
            part.rows.extend(assessment.reports(&seen).into_iter().map(|it| Row::of(name, it)));
            part.teams.extend(request.group_by.iter().flat_map(|by| assessment.by_team(&seen, by)));
        }
        part.teams.iter_mut().for_each(|(_, finding)| finding.cluster = Some(name.into()));
        Ok(part)
    }
}
