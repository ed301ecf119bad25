//! What a move did, for `osstream report`. Every later release must read it: add fields with
//! defaults. It is stored with the record, in the same write.

mod tally;

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::tally::{Figures, Tally};
use super::{Goal, Phase, Record, StageStep, Stop};
use crate::finding::Waiver;
use crate::model::{Name, ObjectRef};
use crate::text::some_of;

/// With these limits, a trail takes at most a quarter of its ConfigMap.
const MOST_ENTRIES: usize = 200;
const LONGEST_TEXT: usize = 400;
const MOST_WORKLOADS: usize = 600;

/// What one move did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Trail {
    /// The move's id, which starts with the time at which it was planned.
    pub id: Name,
    /// The pools that it moves.
    pub pools: Vec<ObjectRef>,
    /// The pools that take their pods.
    pub new_pools: Vec<ObjectRef>,
    /// The stream or image that it moves to.
    pub to: Option<Name>,
    /// Its last phase.
    pub phase: Phase,
    /// The Migration that asked for it.
    pub migration: Option<Name>,
    /// How long its rehearsal took.
    pub planned_seconds: Option<u64>,
    /// How much of that went on moving pods.
    pub planned_drain_seconds: Option<u64>,
    /// The findings that were accepted.
    pub waivers: Vec<Waiver>,
    /// What happened, oldest first.
    pub events: Vec<Entry>,
    /// How many events were dropped to keep it small. People's decisions go last.
    pub omitted_events: usize,
    /// Each workload that was to move.
    pub workloads: Vec<Figures>,
    /// How many workloads were dropped to keep it small. The least available are kept.
    pub omitted_workloads: usize,
    /// What its driver reported last; null once the driver has left in good order.
    pub activity: Option<Activity>,
    /// What the workloads' `left` counts towards: `forward`, `restore` or `back`.
    direction: String,
    /// The evictions before it took that direction.
    earlier_evictions: u32,
}

/// What a driver is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    /// Such as "2/6 nodes updated".
    pub count: Option<String>,
    /// What it waits for, each with its remedy.
    pub waits: Vec<String>,
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// When, by the clock of whoever wrote it.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The user that the API server took the writer for.
    pub by: Option<String>,
    /// What kind of thing it was.
    pub what: Happening,
    /// The phase, the stage or the cause, for people.
    pub detail: String,
}

/// The kinds of event. Those from `stopped` on are kept longest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Happening {
    /// It entered a phase.
    Phase,
    /// A stage began, passed or came to await approval.
    Stage,
    /// A driver took over from one that was killed. Nothing was observed in between.
    Interrupted,
    /// It stopped by itself.
    Stopped,
    /// Someone paused it.
    Paused,
    /// Someone resumed it.
    Resumed,
    /// Someone added a waiver.
    Accepted,
    /// Someone approved a stage.
    Approved,
    /// Someone, or a failed gate, asked for a rollback.
    Rollback,
    /// Someone asked to finish it.
    Finish,
    /// Someone started it.
    Started,
    /// It finished, or was rolled back.
    Ended,
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

fn cause(stop: &Stop) -> String {
    stop.details.iter().fold(stop.reason.clone(), |text, detail| format!("{text}; {detail}"))
}

impl Trail {
    /// The key beside the record's, and the label of a ConfigMap that keeps an ended move's trail.
    pub const DATA_KEY: &str = "report.json";
    pub const LABEL: &str = "osstream.dev/report";

    /// Takes over what the record says of itself.
    pub fn describe(&mut self, record: &Record) {
        let plan = &record.plan;
        (self.id, self.to, self.phase) =
            (record.id.clone(), plan.to().cloned(), record.progress.phase);
        self.waivers.clone_from(&plan.accepted);
        self.migration = record.owner.as_ref().map(|it| it.name.clone()).or(self.migration.take());
        if self.pools.is_empty() {
            self.pools = plan.pool_objects();
            self.new_pools = plan.handovers().iter().map(|it| it.api.object(&it.new)).collect();
        }
        self.activity.take_if(|_| self.phase.is_final());
    }

    pub fn note(&mut self, (at, by): (Timestamp, Option<&str>), what: Happening, detail: &str) {
        let detail = detail.chars().take(LONGEST_TEXT).collect();
        let at = at.round(jiff::Unit::Millisecond).unwrap_or(at);
        self.events.push(Entry { at, by: by.map(Into::into), what, detail });
        let least = self.events.iter().enumerate().min_by_key(|(_, entry)| entry.what);
        if let Some((oldest, _)) = least.filter(|_| self.events.len() > MOST_ENTRIES) {
            self.events.remove(oldest);
            self.omitted_events += 1;
        }
    }

    /// Notes what this commit changes.
    pub fn advance(&mut self, before: &Record, after: &Record, author: (Timestamp, Option<&str>)) {
        let (was, is) = (&before.progress, &after.progress);
        let mut note = |what, detail: &str| self.note(author, what, detail);
        for waiver in after.plan.accepted.iter().filter(|it| !before.plan.accepted.contains(it)) {
            note(Happening::Accepted, &waiver.to_string());
        }
        match is.goal {
            _ if is.goal == was.goal => {}
            Goal::Finish => note(Happening::Finish, ""),
            Goal::Rollback => {
                note(Happening::Rollback, &is.turned_back.as_ref().map(cause).unwrap_or_default())
            }
            Goal::Provision | Goal::Migrate => {}
        }
        match (was.paused || was.stopped.is_some(), is.paused || is.stopped.is_some()) {
            _ if let (None, Some(stop)) = (&was.stopped, &is.stopped) => {
                note(Happening::Stopped, &cause(stop))
            }
            (false, true) => note(Happening::Paused, ""),
            (true, false) if is.goal == was.goal => note(Happening::Resumed, ""),
            _ => {}
        }
        let place =
            |progress: &super::Progress| progress.stage.as_ref().map(|it| (it.number, it.step));
        if let Some((number, StageStep::AwaitingApproval)) = place(was)
            && place(is) != place(was)
            && is.goal != Goal::Rollback
        {
            note(Happening::Approved, &format!("stage {number}"));
        } else if let Some(stage) = is.stage.as_ref().filter(|_| place(is) != place(was)) {
            let what = match stage.step {
                StageStep::Moving => Some(format!("moves {}", some_of(stage.nodes.keys()))),
                StageStep::AwaitingApproval => Some("passed, and awaits approval".into()),
                StageStep::Passed => Some("passed".into()),
                StageStep::Preparing | StageStep::Soaking => None,
            };
            what.inspect(|what| note(Happening::Stage, &format!("stage {} {what}", stage.number)));
        }
        if is.phase != was.phase {
            let what = if is.phase.is_final() { Happening::Ended } else { Happening::Phase };
            note(what, &is.phase.to_string());
        }
        self.describe(after);
    }

    fn last(&self, what: Happening) -> Option<&Entry> {
        self.events.iter().rfind(|entry| entry.what == what)
    }

    /// `None` for a move that a release without trails began.
    pub fn started(&self) -> Option<&Entry> {
        self.last(Happening::Started)
    }

    pub fn ended(&self) -> Option<&Entry> {
        self.last(Happening::Ended)
    }

    /// From the start to the end, with every pause.
    pub fn seconds(&self) -> Option<u64> {
        self.ended()?.at.duration_since(self.started()?.at).as_secs().try_into().ok()
    }

    /// Keeps the workloads that were least available.
    pub fn set_workloads(&mut self, mut all: Vec<Figures>) {
        let share = |it: &Figures| {
            let lowest = it.lowest.or(it.planned_lowest).unwrap_or(it.before);
            u64::from(lowest) * 1000 / u64::from(it.before.max(1))
        };
        all.sort_by(|a, b| (share(a), &a.workload).cmp(&(share(b), &b.workload)));
        self.omitted_workloads =
            self.omitted_workloads.max(all.len().saturating_sub(MOST_WORKLOADS));
        all.truncate(MOST_WORKLOADS);
        self.workloads = all;
    }
}
