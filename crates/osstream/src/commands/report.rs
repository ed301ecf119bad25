//! `osstream report`.

use std::time::Duration;

use clap::Args;
use osstream_cluster::Error;
use osstream_core::migration::Trail;
use osstream_core::plan::PoolName;
use osstream_core::text::{count, some_of, span};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::{Format, PageFormat, SourceArgs};
use crate::failure::{Exit, Failure, Result};
use crate::output::table;
use crate::terminal::{self, Tone, paint, plain};

#[derive(Args)]
pub struct Options {
    /// The old or the new pool, as NAME, NAMESPACE/NAME or KIND/NAME
    pool: PoolName,
    /// Every move of the pool that is still kept, not only its last
    #[arg(long)]
    all: bool,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: PageFormat,
}

/// What a pool's moves did.
#[derive(Serialize, JsonSchema)]
pub struct Reports {
    /// The newest first.
    reports: Vec<Trail>,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let live = source.connect("leave out -f; reports are kept in the cluster").await?;
    let mut trails = match live.trails(source.namespace.as_deref()).await {
        Err(Error::Forbidden { .. }) if source.namespace.is_none() => {
            let own = live.connection().client().default_namespace();
            live.trails(options.pool.namespace().or(Some(own))).await?
        }
        listed => listed?,
    };
    let known = some_of(std::collections::BTreeSet::from_iter(
        trails.iter().flat_map(|it| &it.pools).map(|it| it.key()),
    ));
    trails.retain(|it| it.pools.iter().chain(&it.new_pools).any(|pool| options.pool.matches(pool)));
    let namespaces = trails.iter().flat_map(|it| &it.pools).map(|pool| &pool.namespace);
    let namespaces = std::collections::BTreeSet::from_iter(namespaces);
    if trails.is_empty() {
        let fix = if known.is_empty() {
            "check --context".into()
        } else {
            format!("name one of: {known}")
        };
        return Err(Failure::usage(format!("no move of {} is on record", options.pool), fix));
    } else if namespaces.len() > 1 {
        let cause =
            format!("{} names pools in the namespaces {}", options.pool, some_of(namespaces));
        return Err(Failure::usage(cause, "write NAMESPACE/NAME or KIND/NAME"));
    }
    trails.truncate(if options.all { usize::MAX } else { 1 });
    match options.output.text() {
        Some(Format::Table) => {
            terminal::print(&Vec::from_iter(trails.iter().map(text)).join("\n"))?
        }
        Some(Format::Json) => terminal::print_json(&Reports { reports: trails })?,
        Some(Format::Yaml) => terminal::print_yaml(&Reports { reports: trails })?,
        None => terminal::print(&osstream_html::report_page(&trails)?)?,
    }
    Ok(Exit::Done)
}

fn text(trail: &Trail) -> String {
    let time = |seconds: Option<u64>, words: &str| {
        seconds.map(|it| format!("{words} {}", span(Duration::from_secs(it)))).unwrap_or_default()
    };
    let or_none = |number: Option<u32>| number.map_or("-".into(), |number| number.to_string());
    let state = format!(
        "to {}: {}{}{}",
        trail.to.as_deref().unwrap_or_default(),
        trail.phase,
        time(trail.seconds(), " after"),
        time(trail.planned_seconds, "; the plan said")
    );
    let mut parts =
        vec![format!("{} {}\n", paint(Tone::Strong, &some_of(&trail.pools)), plain(&state))];
    let events = trail.events.iter().map(|it| {
        let by = it.by.clone().unwrap_or("-".into());
        vec![format!("{:.0}", it.at), it.what.to_string(), by, it.detail.clone()]
    });
    parts.push(table("  ", &["TIME", "EVENT", "BY", "DETAIL"], events));
    if !trail.waivers.is_empty() {
        let row = |it: &osstream_core::finding::Waiver| {
            let until = it.until.map_or("-".into(), |day| day.to_string());
            vec![it.to_string(), until, it.reason.clone().unwrap_or("-".into())]
        };
        parts.push(table("  ", &["WAIVER", "UNTIL", "REASON"], trail.waivers.iter().map(row)));
    }
    if !trail.workloads.is_empty() {
        let rows = trail.workloads.iter().map(|it| {
            let lowest = format!("{} of {}", or_none(it.lowest), it.before);
            let (planned, evictions) = (or_none(it.planned_lowest), it.evictions.to_string());
            vec![it.workload.to_string(), lowest, planned, evictions, or_none(it.planned_evictions)]
        });
        parts.push(table(
            "  ",
            &["WORKLOAD", "LOWEST AVAILABILITY", "PLANNED", "EVICTIONS", "PLANNED"],
            rows,
        ));
    }
    if trail.omitted_events + trail.omitted_workloads > 0 {
        let (events, workloads) =
            (count(trail.omitted_events, "event"), count(trail.omitted_workloads, "workload"));
        parts.push(format!("{events} and {workloads} were not kept.\n"));
    }
    parts.join("\n")
}
