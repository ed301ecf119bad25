//! The page of a plan: verdicts, findings and the rehearsed timeline.

use std::cmp::Reverse;
use std::time::Duration;

use askama::Template;
use osstream_core::finding::{Finding, Severity};
use osstream_core::plan::{Availability, PlanReport, Verdict};
use osstream_core::text::{count, some_of, span};

use crate::Origin;
use crate::map::Map;

/// About two screens of findings. The rest of a severity is folded away.
const FINDINGS_UNFOLDED: usize = 12;

/// Only the slowest workloads get a bar, since they determine the duration.
const WORKLOADS_DRAWN: usize = 30;

#[derive(Template)]
#[template(path = "plan.html")]
pub struct PlanPage<'a> {
    verdict: Verdict,
    sections: Vec<Section<'a>>,
    map: Map<'a>,
    notes: &'a [String],
    origin: &'a Origin,
}

struct Section<'a> {
    plan: &'a PlanReport,
    /// Blockers and warnings come before the timeline, and the other findings after it.
    pressing: Vec<Group<'a>>,
    timeline: Option<Timeline<'a>>,
    remarks: Vec<Group<'a>>,
}

/// The findings of one severity.
struct Group<'a> {
    severity: Severity,
    label: String,
    unfolded: Vec<&'a Finding>,
    folded: Vec<&'a Finding>,
}

struct Timeline<'a> {
    /// From the first eviction to the last pod's return.
    from: u64,
    until: u64,
    bars: Vec<&'a Availability>,
    not_drawn: usize,
}

impl<'a> PlanPage<'a> {
    pub fn new(
        plans: &'a [PlanReport],
        map: Map<'a>,
        notes: &'a [String],
        origin: &'a Origin,
    ) -> Self {
        let section = |(at, plan): (usize, &'a PlanReport)| {
            // Pools that move together share one rehearsal, drawn after the last of them.
            let next = plans.get(at + 1).filter(|next| next.steps == plan.steps);
            let is_shared =
                next.and_then(|n| n.pool.as_ref()).is_some_and(|n| plan.moves_with.contains(n));
            let timeline = (!is_shared && !plan.steps.is_empty()).then(|| Timeline::of(plan));
            let pressing = groups(&plan.findings, [Severity::Blocker, Severity::Warning]);
            let remarks = groups(&plan.findings, [Severity::Unchecked, Severity::Info]);
            Section { plan, pressing, timeline, remarks }
        };
        Self {
            verdict: plans.iter().map(|plan| plan.verdict).max().unwrap_or(Verdict::Ready),
            sections: plans.iter().enumerate().map(section).collect(),
            map,
            notes,
            origin,
        }
    }

    fn headline(&self) -> &'static str {
        match self.verdict {
            _ if self.sections.is_empty() => "Nothing to move",
            Verdict::Ready => "Ready to move",
            Verdict::Incomplete => "Not proved: the source is incomplete",
            Verdict::Blocked => "Blocked",
        }
    }
}

impl Section<'_> {
    fn dips(&self) -> String {
        let dips = self.plan.dips().into_iter();
        some_of(dips.map(|it| format!("{} to {} of {}", it.workload.key(), it.lowest, it.before)))
    }

    fn name(&self) -> String {
        match &self.plan.pool {
            Some(pool) => pool.to_string(),
            None => format!("Drain of {}", count(self.plan.nodes.len(), "node")),
        }
    }
}

fn groups(findings: &[Finding], severities: [Severity; 2]) -> Vec<Group<'_>> {
    let group = |severity| {
        let mut unfolded: Vec<_> = findings.iter().filter(|f| f.severity == severity).collect();
        let label = match severity {
            _ if unfolded.is_empty() => return None,
            Severity::Blocker => count(unfolded.len(), "blocker"),
            Severity::Warning => count(unfolded.len(), "warning"),
            Severity::Unchecked => format!("{} unchecked", unfolded.len()),
            Severity::Info => count(unfolded.len(), "note"),
        };
        let folded = unfolded.split_off(unfolded.len().min(FINDINGS_UNFOLDED));
        Some(Group { severity, label, unfolded, folded })
    };
    severities.into_iter().filter_map(group).collect()
}

impl<'a> Timeline<'a> {
    fn of(plan: &'a PlanReport) -> Self {
        let mut bars: Vec<_> = plan.workloads.iter().collect();
        let from = bars.iter().map(|bar| bar.first_eviction_at_seconds).min().unwrap_or(0);
        bars.sort_by_key(|bar| Reverse(bar.moved_at_seconds));
        bars.truncate(WORKLOADS_DRAWN);
        let until = bars.first().map_or(0, |bar| bar.moved_at_seconds).max(from + 1);
        Self { from, until, not_drawn: plan.workloads.len() - bars.len(), bars }
    }

    /// Where a bar starts and how long it is, as a style.
    fn place(&self, bar: &Availability) -> String {
        let percent = |seconds: u64| 100.0 * seconds as f64 / (self.until - self.from) as f64;
        let start = bar.first_eviction_at_seconds.min(self.until);
        let length = bar.moved_at_seconds.saturating_sub(start);
        format!("margin-left:{:.1}%;width:{:.1}%", percent(start - self.from), percent(length))
    }
}

pub fn clock(seconds: &u64) -> String {
    span(Duration::from_secs(*seconds))
}

pub fn title_of(finding: &Finding) -> &'static str {
    osstream_core::checks::rule(finding.id).map_or(finding.id, |rule| rule.title)
}
