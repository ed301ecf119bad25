//! A plan: its findings, its rehearsal and its verdict.

use std::collections::BTreeSet;
use std::time::Duration;

use osstream_core::finding::{Finding, Severity};
use osstream_core::plan::{Availability, PlanReport, Verdict};
use osstream_core::text::{count, some_of, span};

use crate::terminal::{Tone, paint, plain};

/// The table is filled up to this with workloads that lose no ready pod; `-o json` has them all.
const WORKLOADS_SHOWN: usize = 25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The timeline, and the workloads that have fewer ready pods for a time.
    Steps,
    /// The other workloads too.
    Availability,
}

pub fn plans(reports: &[PlanReport], detail: Detail) -> String {
    let (mut sections, mut told) = (Vec::new(), BTreeSet::new());
    for (index, report) in reports.iter().enumerate() {
        // Pools that move together share a rehearsal, told once, with the last of them.
        let shares_with_next = reports
            .get(index + 1)
            .and_then(|next| next.pool.as_ref())
            .is_some_and(|next| report.moves_with.contains(next));
        sections.push(heading(report));
        sections.push(report.findings.iter().map(|it| finding(it, &mut told)).collect());
        if !shares_with_next {
            sections.push(timeline(report));
            sections.push(availability(&report.workloads, detail));
        }
        sections.push(verdict(report));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn heading(report: &PlanReport) -> String {
    let nodes = count(report.nodes.len(), "node");
    let (Some(kind), Some(pool), Some(to)) = (&report.kind, &report.pool, &report.to) else {
        return format!(
            "{}: {}\n",
            paint(Tone::Strong, &format!("Drain of {nodes}")),
            plain(&some_of(&report.nodes))
        );
    };
    let namespace =
        report.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    let from = report.from.as_deref().unwrap_or("unknown");
    let mut how = format!("{nodes}, {from} → {to}, {}", report.strategy);
    how.extend(report.new_pool.iter().map(|new| format!(" into {new}")));
    if !report.moves_with.is_empty() {
        how += &format!(", together with {}", some_of(&report.moves_with));
    }
    format!("{}: {}\n", paint(Tone::Strong, &format!("{kind} {namespace}{pool}")), plain(&how))
}

/// `told` has the commands for completing the source that were printed already. They are long.
pub fn finding<'a>(finding: &'a Finding, told: &mut BTreeSet<&'a str>) -> String {
    let tone = match finding.severity {
        Severity::Blocker => Tone::Bad,
        Severity::Warning => Tone::Caution,
        Severity::Unchecked | Severity::Info => Tone::Quiet,
    };
    let label = format!(
        "{:<9}",
        if finding.accepted { "accepted".into() } else { finding.severity.to_string() }
    );
    let mut text = format!(
        "  {}  {}: {}\n",
        paint(tone, &label),
        paint(Tone::Strong, finding.id),
        plain(&finding.message)
    );
    if let Some(reason) = &finding.reason {
        text += &format!("  {:9}  {} {}\n", "", paint(Tone::Quiet, "reason:"), plain(reason));
    }
    // `explain` has the advice for what merely could not be checked.
    let needs_action = finding.severity <= Severity::Warning
        || (finding.leaves_verdict_open() && told.insert(&finding.fix));
    if needs_action && !finding.accepted && !finding.fix.is_empty() {
        text += &format!("  {:9}  {} {}\n", "", paint(Tone::Quiet, "fix:"), plain(&finding.fix));
    }
    text
}

pub fn time(seconds: u64) -> String {
    span(Duration::from_secs(seconds))
}

fn timeline(report: &PlanReport) -> String {
    let steps = report.steps.iter().map(|step| {
        format!(
            "  {}  {}\n",
            paint(Tone::Quiet, &format!("{:>9}", time(step.at_seconds))),
            plain(&step.description)
        )
    });
    steps.collect()
}

fn availability(workloads: &[Availability], detail: Detail) -> String {
    let dips = |w: &&Availability| w.lowest < w.before;
    let mut worst: Vec<_> =
        workloads.iter().filter(|w| detail == Detail::Availability || dips(w)).collect();
    let shown = worst.iter().filter(|w| dips(w)).count().max(WORKLOADS_SHOWN);
    worst.sort_by_key(|w| u64::from(w.lowest) * 1000 / u64::from(w.before.max(1)));
    let rows = worst.iter().take(shown).map(|w| {
        let budget = w.budget.as_deref().unwrap_or("(implicit)");
        vec![w.workload.to_string(), format!("{} of {}", w.lowest, w.before), budget.into()]
    });
    match worst.len() {
        0 => String::new(),
        total => {
            let mut text = super::table("  ", &["WORKLOAD", "LOWEST AVAILABILITY", "BUDGET"], rows);
            let more = total.saturating_sub(shown);
            text.extend((more > 0).then(|| {
                format!(
                    "  and {more} more with the same or higher availability; -o json lists them\n"
                )
            }));
            text
        }
    }
}

fn verdict(report: &PlanReport) -> String {
    let blockers = report.findings.iter().filter(|finding| finding.blocks()).count();
    let accepted: Vec<_> = report.findings.iter().filter(|finding| finding.accepted).collect();
    let (tone, mut text) = match (report.verdict, report.estimated_seconds) {
        (Verdict::Blocked, _) => (
            Tone::Bad,
            format!(
                "{}. `osstream explain ID` says more; --accept ID waives one.",
                count(blockers, "blocker")
            ),
        ),
        (Verdict::Incomplete, _) => {
            (Tone::Caution, "no blocker was found, but the source is incomplete.".into())
        }
        (Verdict::Ready, None) if !accepted.is_empty() => {
            (Tone::Caution, "the rehearsal did not reach its end.".into())
        }
        (Verdict::Ready, None) => (Tone::Good, "no blocker was found.".into()),
        (Verdict::Ready, Some(seconds)) => {
            let mut text = format!("duration about {}", time(seconds));
            text.extend(
                report
                    .extra_nodes
                    .filter(|n| *n > 0)
                    .map(|n| format!(", with {}", count(n, "extra node"))),
            );
            text.extend(report.windows.map(|n| format!(", in {}", count(n, "maintenance window"))));
            text.extend(
                report.slowest_workload.iter().map(|slowest| format!("; {slowest} takes longest")),
            );
            (Tone::Good, text + ".")
        }
    };
    if report.verdict == Verdict::Ready && !accepted.is_empty() {
        let named = accepted.iter().map(|finding| match finding.objects.first() {
            Some(object) => format!("{} of {object}", finding.id),
            None => finding.id.into(),
        });
        text += &format!(" Accepted: {}.", some_of(named));
    }
    format!("{} {}\n", paint(tone, &format!("{}:", report.verdict)), plain(&text))
}
