//! `osstream status --watch`: follows moves from a process that does not drive them.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use osstream_cluster::{Live, LiveWorld, Store};
use osstream_core::migration::{Goal, Phase, Record, StageStep, Tally, Trail};
use osstream_core::model::{Key, Snapshot};
use osstream_core::plan::{Selection, find_records};
use osstream_core::text::{count, span};
use osstream_engine::World;
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::{Format, SourceArgs};
use crate::failure::{Exit, Result};
use crate::terminal::{self, Tone, paint, plain};

const INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// A driver renews its Lease every 2 seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(7);
const LINES_SHOWN: usize = 20;

/// Where a move stands. One is printed on a line whenever that changes.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    /// When it was seen.
    at: String,
    /// The pools that it moves.
    pools: Vec<String>,
    /// Its phase.
    phase: Phase,
    /// Its stage, if it has stages.
    stage: Option<String>,
    /// Whether someone has paused it.
    paused: bool,
    /// Why it stopped, if it did.
    stopped: Option<String>,
    /// Whether a process is driving it.
    driver: Driver,
    /// The pods that have moved in its present direction.
    pods_moved: u32,
    /// The pods that have yet to.
    pods_left: u32,
    /// The workloads that have no ready pod, each with the cause.
    down: Vec<String>,
    /// What holds it up.
    waits: Vec<String>,
    /// The rehearsal's time for what is left, rounded up; null while it does not advance.
    seconds_left: Option<u64>,
}

/// What the move's Lease shows.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Driver {
    /// It is being renewed.
    Alive,
    /// It is held, but has not been watched for long enough to tell.
    Unknown,
    /// It is free, or its holder has stopped renewing it.
    None,
}

pub async fn run(source: &SourceArgs, format: Format) -> Result {
    let live = source.connect("leave out -f, or --watch").await?;
    let selection = Selection { namespace: source.namespace.clone(), ..Selection::default() };
    let records = find_records(&live.inventory(source.namespace.as_deref()).await?, &selection)?;
    if records.is_empty() {
        terminal::tell("No migration is under way.");
    }
    try_join_all(records.into_iter().map(|(key, record)| follow(&live, key, record, format)))
        .await?;
    Ok(Exit::Done)
}

/// Ends with the move, or once that waits for `finish`.
async fn follow(live: &Live, key: Key, first: Record, format: Format) -> Result<()> {
    let mut world =
        LiveWorld::follow(live.open_for(&first.plan).await?.for_driver_of(&first), None);
    let (store, mut pulse) = (live.store(key.clone()), Pulse::default());
    let (mut due, mut last) = (Timestamp::now(), None::<Frame>);
    loop {
        let observation = world.observe(Some(due)).await?;
        if observation.now < due {
            continue;
        }
        due = observation.now + INTERVAL;
        let (stored, driver) = match futures::try_join!(store.read_with_trail(), pulse.take(&store))
        {
            Err(error) if error.is_transient() => {
                terminal::tell(&format!("warning: {error}"));
                continue;
            }
            answer => answer?,
        };
        let Some((record, trail)) = stored.filter(|(record, _)| record.id == first.id) else {
            let trails = live.trails(Some(&key.namespace)).await?;
            let Some(trail) = trails.iter().find(|trail| trail.id == first.id) else {
                return Err(osstream_cluster::Error::RecordLost(key).into());
            };
            let (pods_moved, _) = Tally::resume(trail).moved_and_left();
            let ended = Frame { phase: trail.phase, pods_moved, ..Frame::of(&first, Driver::None) };
            return print(&Frame { stage: None, paused: false, stopped: None, ..ended }, format);
        };
        let mut frame = Frame::of(&record, driver).with_pods(&record, &trail, world.snapshot());
        frame.waits.extend(observation.out_of_sync.filter(|reason| !reason.is_empty()));
        if last.is_none_or(|last| Frame { at: frame.at.clone(), ..last } != frame) {
            print(&frame, format)?;
        }
        last = Some(frame);
        let progress = &record.progress;
        let is_at_goal = matches!(
            (progress.phase, progress.goal),
            (Phase::Migrated, Goal::Migrate) | (Phase::Provisioned, Goal::Provision)
        );
        if progress.phase.is_final() || (is_at_goal && driver == Driver::None) {
            return Ok(());
        }
    }
}

/// The Lease's last renewal, since when this process has seen that value, and whether it saw it
/// change. No two clocks are compared.
#[derive(Default)]
struct Pulse(Option<(String, Instant, bool)>);

impl Pulse {
    async fn take(
        &mut self,
        store: &Store,
    ) -> std::result::Result<Driver, osstream_cluster::Error> {
        let Some(renewal) = store.last_renewal().await? else { return Ok(Driver::None) };
        let has_changed = self.0.take_if(|(last, ..)| *last != renewal).is_some();
        Ok(match self.0.get_or_insert((renewal, Instant::now(), has_changed)) {
            (_, since, _) if since.elapsed() > LONGEST_SILENCE => Driver::None,
            (.., true) => Driver::Alive,
            (.., false) => Driver::Unknown,
        })
    }
}

impl Frame {
    fn of(record: &Record, driver: Driver) -> Self {
        let progress = &record.progress;
        Self {
            at: format!("{:.0}", Timestamp::now()),
            pools: record.plan.pools().iter().map(ToString::to_string).collect(),
            phase: progress.phase,
            stage: progress.stage.as_ref().map(ToString::to_string),
            paused: progress.paused,
            stopped: progress.stopped.as_ref().map(|stop| stop.reason.clone()),
            driver,
            pods_moved: 0,
            pods_left: 0,
            down: Vec::new(),
            waits: Vec::new(),
            seconds_left: None,
        }
    }

    fn with_pods(mut self, record: &Record, trail: &Trail, seen: &Snapshot) -> Self {
        let mut tally = Tally::resume(trail);
        tally.observe(record, seen, &[]);
        (self.pods_moved, self.pods_left) = tally.moved_and_left();
        self.down = record.outages(seen).iter().map(ToString::to_string).collect();
        self.waits = match trail.activity.as_ref().filter(|_| self.driver != Driver::None) {
            Some(activity) => activity.waits.clone(),
            None => tally.holds(record, seen),
        };
        let step = record.progress.stage.as_ref().map(|stage| stage.step);
        let advances = self.driver != Driver::None
            && !self.paused
            && self.stopped.is_none()
            && step != Some(StageStep::AwaitingApproval);
        let seconds = match self.phase {
            Phase::Provisioning => {
                trail.planned_seconds.zip(trail.started()).map(|(planned, start)| {
                    let elapsed =
                        Timestamp::now().duration_since(start.at).unsigned_abs().as_secs();
                    planned.saturating_sub(elapsed).max(trail.planned_drain_seconds.unwrap_or(0))
                })
            }
            _ => trail.planned_drain_seconds.filter(|_| self.pods_left > 0).map(|planned| {
                planned * u64::from(self.pods_left) / u64::from(self.pods_left + self.pods_moved)
            }),
        };
        let rounded =
            |seconds: u64| seconds.max(1).next_multiple_of(if seconds > 120 { 60 } else { 5 });
        self.seconds_left = seconds.filter(|_| advances).map(rounded);
        self
    }
}

fn print(frame: &Frame, format: Format) -> Result<()> {
    match format {
        Format::Json => return terminal::print(&format!("{}\n", serde_json::json!(frame))),
        Format::Yaml => return terminal::print("---\n").and_then(|()| terminal::print_yaml(frame)),
        Format::Table => {}
    }
    let mut state = vec![frame.phase.to_string()];
    state.extend(frame.stage.clone());
    state.extend(frame.paused.then(|| "paused".into()));
    state.push(format!(
        "{} moved, {} left",
        count(frame.pods_moved as usize, "pod"),
        frame.pods_left
    ));
    state.extend(
        frame.seconds_left.map(|it| format!("about {} to go", span(Duration::from_secs(it)))),
    );
    state.extend(match frame.driver {
        Driver::Alive => Some("the driver is alive".into()),
        Driver::Unknown => Some("looking for its driver".into()),
        Driver::None => (!frame.phase.is_final()).then(|| "no driver is running".into()),
    });
    let (at, pools) = (paint(Tone::Quiet, &frame.at), frame.pools.join(", "));
    let mut text = format!("{at}  {}: {}\n", paint(Tone::Strong, &pools), plain(&state.join("; ")));
    let lists = [
        ("outage:", Tone::Bad, &frame.down[..]),
        ("stopped:", Tone::Bad, frame.stopped.as_slice()),
        ("waiting:", Tone::Quiet, &frame.waits),
    ];
    for (label, tone, lines) in lists {
        let more =
            lines.len().checked_sub(LINES_SHOWN + 1).map(|more| format!("and {} more", more + 1));
        let shown = lines.iter().take(LINES_SHOWN).chain(&more);
        text.extend(shown.map(|line| format!("  {} {}\n", paint(tone, label), plain(line))));
    }
    terminal::print(&text)
}
