//! A fleet's rows, its recurring blockers, and each team's findings.

use osstream_core::plan::{Fleet, Row, Verdict};
use osstream_core::text::some_of;

use super::plan::{finding, time};
use super::table;
use crate::terminal::{Tone, paint, plain};

pub const COLUMNS: [&str; 6] = ["CLUSTER", "POOL", "NODES", "VERDICT", "DURATION", "BLOCKERS"];

pub fn cells(row: &Row) -> Vec<String> {
    let duration = row.estimated_seconds.map_or("-".into(), time);
    let nodes = if row.nodes > 0 { row.nodes.to_string() } else { "-".into() };
    vec![
        row.cluster.clone(),
        row.pool_name(),
        nodes,
        row.verdict.to_string(),
        duration,
        row.cause(),
    ]
}

pub fn fleet(fleet: &Fleet) -> String {
    let mut sections = vec![table("", &COLUMNS, fleet.rows.iter().map(cells))];
    if !fleet.recurring.is_empty() {
        let rows = fleet.recurring.iter().map(|it| {
            vec![
                it.id.into(),
                it.culprit(),
                format!("{}: {}", it.clusters.len(), some_of(&it.clusters)),
            ]
        });
        sections.push(table("", &["RECURRING BLOCKER", "OF", "CLUSTERS"], rows));
    }
    for team in &fleet.groups {
        let (mut text, mut place) =
            (format!("{}: {}\n", paint(Tone::Strong, team.title()), team.verdict), None);
        for each in &team.findings {
            if fleet.rows.len() > 1 && place.replace(each.place()) != place {
                text += &format!(" {}\n", paint(Tone::Quiet, &each.place()));
            }
            text += &finding(&each.finding, &mut <_>::default());
        }
        sections.push(text);
    }
    sections.push(fleet.waivers.iter().map(|it| finding(it, &mut <_>::default())).collect());
    let tone = if fleet.verdict == Verdict::Ready { Tone::Good } else { Tone::Bad };
    sections.push(format!(
        "{} {}.\n",
        paint(tone, &format!("{}:", fleet.verdict)),
        plain(&fleet.tally())
    ));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}
