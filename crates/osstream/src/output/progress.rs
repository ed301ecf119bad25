//! A running migration on stderr: a live bar on a terminal, plain lines otherwise.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use osstream_core::migration::{Action, Outcome, Phase, Record, Report, Wait};
use osstream_core::text::{some_of, span};
use osstream_engine::Observer;

use crate::terminal::{self, Tone, paint, plain};

/// A report looks at every remaining pod, and nobody reads faster than this.
const BAR_INTERVAL: Duration = Duration::from_millis(250);
const LINE_INTERVAL: Duration = Duration::from_secs(2);
/// In a log, a wait that has not changed is repeated this often, as a sign of life.
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);
/// Shorter waits are not shown: they are only a status catching up, and advice about them would be
/// wrong.
const SHORTEST_WAIT_SHOWN: Duration = Duration::from_secs(2);
/// With many workloads, most waits are a replacement that is starting. Those that need a person
/// sort first.
const WAITS_SHOWN: usize = 4;

pub struct Progress {
    bar: Option<ProgressBar>,
    started: Timestamp,
    phase: Option<Phase>,
    stage: Option<String>,
    has_turned_back: bool,
    is_restoring: bool,
    reported_at: Timestamp,
    reminded_at: Timestamp,
    /// The lines of the last report, so that they are not printed again.
    told: HashSet<String>,
    waiting_since: HashMap<String, Timestamp>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = ProgressBar::new(0);
        let bar = (!bar.is_hidden()).then(|| {
            bar.enable_steady_tick(BAR_INTERVAL);
            bar.with_style(style(false))
        });
        let now = Timestamp::now();
        Self {
            bar,
            started: now,
            phase: None,
            stage: None,
            has_turned_back: false,
            is_restoring: false,
            reported_at: now,
            reminded_at: now,
            told: HashSet::new(),
            waiting_since: HashMap::new(),
        }
    }

    /// Shows what another driver has reported.
    pub fn relay(&mut self, count: Option<String>, waits: &[String], now: Timestamp) {
        if self.is_due(now) {
            let waits = waits.iter().take(WAITS_SHOWN).map(|wait| format!("waiting: {wait}"));
            self.show(&Report::default(), count.into_iter().chain(waits).collect(), now);
        }
    }

    fn line(&self, now: Timestamp, text: &str) {
        let elapsed = format!("{:>6}", span(since(self.started, now)));
        // A controller's message may have several lines.
        let text: Vec<_> = text.lines().map(plain).collect();
        let line =
            format!("{}  {}", paint(Tone::Quiet, &elapsed).for_stderr(), text.join(NEXT_LINE));
        match &self.bar {
            Some(bar) => bar.println(line),
            None => terminal::tell_styled(&line),
        }
    }

    fn is_due(&mut self, now: Timestamp) -> bool {
        let interval = if self.bar.is_some() { BAR_INTERVAL } else { LINE_INTERVAL };
        let is_due = since(self.reported_at, now) >= interval;
        if is_due {
            self.reported_at = now;
        }
        is_due
    }

    /// The waits that have lasted long enough to show, each with its remedy.
    fn lasting(&mut self, waits: &[Wait], now: Timestamp) -> Vec<String> {
        let earlier = std::mem::take(&mut self.waiting_since);
        let mut lasting = Vec::new();
        for wait in waits {
            let text = format!("waiting: {wait}{REMEDY_MARK}{}", wait.remedy());
            let began = earlier.get(&text).copied().unwrap_or(now);
            lasting.extend((since(began, now) >= SHORTEST_WAIT_SHOWN).then(|| text.clone()));
            self.waiting_since.insert(text, began);
        }
        lasting
    }

    fn show(&mut self, report: &Report, waits: Vec<String>, now: Timestamp) {
        let count =
            (report.total > 0).then(|| format!("{}/{} {}", report.done, report.total, report.unit));
        if let Some(bar) = &self.bar {
            let width = usize::from(console::Term::stderr().size().1).saturating_sub(1);
            let fit = |text: &String| console::truncate_str(&plain(text), width, "…").into_owned();
            let waits =
                waits.iter().flat_map(|wait| wait.splitn(2, REMEDY_MARK).zip(["  ", "    "]));
            let waits = waits.flat_map(|(part, indent)| {
                part.lines().map(move |line| fit(&format!("{indent}{line}")))
            });
            bar.set_style(style(count.is_some()));
            bar.set_length(report.total as u64);
            bar.set_position(report.done as u64);
            bar.set_message(
                [count.unwrap_or_default()].into_iter().chain(waits).collect::<Vec<_>>().join("\n"),
            );
            return;
        }
        if since(self.reminded_at, now) >= REMINDER_INTERVAL {
            self.reminded_at = now;
            self.told.clear();
        }
        let mut lines = waits;
        lines.extend(count);
        lines.sort_by_key(|line| (!line.starts_with("outage"), line.starts_with("waiting")));
        lines
            .iter()
            .filter(|line| !self.told.contains(*line))
            .for_each(|line| self.line(now, line));
        self.told = lines.into_iter().collect();
    }
}

/// Indents a further line beyond the column of times, so that it cannot pass for an entry.
const NEXT_LINE: &str = "\n          ";

/// Separates a wait from its remedy.
const REMEDY_MARK: &str = " -> ";

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Observer for Progress {
    fn record(&mut self, record: &Record, now: Timestamp) {
        let phase = record.progress.phase;
        if let Some(stop) = record.progress.turned_back.as_ref().filter(|_| !self.has_turned_back) {
            self.has_turned_back = true;
            self.line(now, &format!("starting a rollback: {}", stop.reason));
        }
        let progress = &record.progress;
        let halting = progress.halting.as_ref().filter(|_| progress.restoring.is_some());
        if let Some(stop) = halting.filter(|_| !std::mem::replace(&mut self.is_restoring, true)) {
            self.line(now, &format!("restoring service: {}", stop.reason));
        }
        if self.phase.replace(phase) != Some(phase) {
            self.line(now, &phase.to_string());
            self.bar.iter().for_each(|bar| bar.set_prefix(phase.to_string()));
        }
        let stage = record
            .progress
            .stage
            .as_ref()
            .map(|stage| format!("{stage} ({})", some_of(stage.nodes.keys())));
        if stage != self.stage && matches!(phase, Phase::Draining | Phase::Rolling) {
            stage.iter().for_each(|stage| self.line(now, stage));
            self.stage = stage;
        }
    }

    fn answered(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        let is_routine = matches!(
            action,
            Action::Cordon { .. }
                | Action::Uncordon { .. }
                | Action::SoftTaint { .. }
                | Action::Evict { .. }
                | Action::Label { .. }
                | Action::Surge { .. }
                | Action::TemporaryBudget { .. }
        );
        if matches!(outcome, Outcome::Done | Outcome::Stored { .. })
            && !matches!(action, Action::TakeEvictionLease { .. })
            && !(is_routine && self.bar.is_some())
        {
            self.line(now, &format!("  {action}"));
        }
    }

    fn waiting(&mut self, report: &dyn Fn() -> Report, now: Timestamp) {
        if self.is_due(now) {
            let report = report();
            let mut waits = self.lasting(&report.waits, now);
            let more = waits.len().saturating_sub(WAITS_SHOWN);
            waits.truncate(WAITS_SHOWN);
            waits.extend((more > 0).then(|| format!("waiting for {more} more")));
            let outages = report.outages.iter().take(WAITS_SHOWN).map(|it| format!("outage: {it}"));
            let more = report.outages.len().saturating_sub(WAITS_SHOWN);
            waits.splice(
                ..0,
                outages
                    .chain((more > 0).then(|| format!("outage: {more} more workloads are down"))),
            );
            self.show(&report, waits, now);
        }
    }

    fn out_of_sync(&mut self, reason: &str, now: Timestamp) {
        if !reason.is_empty() && self.is_due(now) {
            let wait = format!("waiting: {reason}{REMEDY_MARK}nothing is decided until it answers");
            self.show(&Report::default(), vec![wait], now);
        }
    }
}

fn since(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).try_into().unwrap_or_default()
}

fn style(has_count: bool) -> ProgressStyle {
    let template = match has_count {
        true => "{spinner} {prefix:.bold} {bar:30.green/dim} {msg}",
        false => "{spinner} {prefix:.bold} {msg}",
    };
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}
