//! Tells webhooks how a migration goes. It only observes, so it can never hold one up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osstream_core::migration::{Goal, Phase, Progress, Record, StageStep};
use osstream_core::policy::Endpoint;
use osstream_core::text::some_of;
use osstream_engine::Observer;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::Caller;
use crate::connection::Connection;
use crate::view::View;

/// The limit for one notification with its retries, and for all that are still queued at exit.
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct Notifier {
    connection: Connection,
    last: Option<Progress>,
    /// One queue for each webhook, so that each gets events in order and a slow one delays no
    /// other.
    queues: HashMap<Endpoint, UnboundedSender<Value>>,
    senders: JoinSet<()>,
    warn: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Notifier {
    /// `warn` is called for each notification that was not delivered.
    pub fn new(view: &View, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            connection: view.management.clone(),
            last: None,
            queues: HashMap::new(),
            senders: JoinSet::new(),
            warn: Arc::new(warn),
        }
    }

    /// Waits a short time for the queued notifications to be sent.
    pub async fn close(mut self) {
        self.queues.clear();
        if tokio::time::timeout(TIME_LIMIT, self.senders.join_all()).await.is_err() {
            (self.warn)("the last notifications were not sent in time");
        }
    }

    fn send(&mut self, caller: &Caller, endpoint: &Endpoint, message: Value) {
        let queue = self.queues.entry(endpoint.clone()).or_insert_with(|| {
            let (queue, mut messages) = unbounded_channel::<Value>();
            let (caller, endpoint, warn) = (caller.clone(), endpoint.clone(), self.warn.clone());
            self.senders.spawn(async move {
                while let Some(message) = messages.recv().await {
                    let key = message["id"].as_str().unwrap_or_default();
                    let failure = match caller.resolve(&endpoint).await {
                        Ok(target) => target
                            .post(&message, key, TIME_LIMIT)
                            .await
                            .err()
                            .map(|e| e.to_string()),
                        Err(error) => Some(error.to_string()),
                    };
                    if let Some(cause) = failure {
                        warn(&format!("the notification {} failed: {cause}", message["event"]));
                    }
                }
            });
            queue
        });
        let _ = queue.send(message);
    }
}

impl Observer for Notifier {
    fn record(&mut self, record: &Record, now: Timestamp) {
        let endpoints = &record.plan.policy.notify;
        let last = self.last.replace(record.progress.clone());
        let Some(caller) = Caller::beside(&self.connection, record) else { return };
        for (event, words) in news(last.as_ref(), record) {
            let message = message(record, event, &words, now);
            endpoints.iter().for_each(|endpoint| self.send(&caller, endpoint, message.clone()));
        }
    }
}

/// Each event, with words that complete "The migration ...". `last` is `None` for a new driver.
fn news(last: Option<&Progress>, record: &Record) -> Vec<(&'static str, String)> {
    let now = &record.progress;
    let is_held = |p: &Progress| p.paused || p.stopped.is_some();
    let is_back = |p: &Progress| p.goal == Goal::Rollback;
    let step = |p: &Progress| p.stage.as_ref().map(|stage| (stage.number, stage.step));
    let mut news = Vec::new();
    let mut tell = |event, words: &str| news.push((event, words.to_owned()));
    match (&now.stopped, &now.turned_back) {
        (Some(_), _) if last.is_none_or(|last| last.stopped.is_some()) => {}
        (Some(stop), _) => tell("Stopped", &format!("has stopped: {}", stop.reason)),
        // A migration that is halting will send `Stopped` shortly, so it sends no `Paused`.
        _ if now.paused && (now.halting.is_some() || last.is_some_and(is_held)) => {}
        _ if now.paused => tell("Paused", "is paused"),
        (_, cause) if is_back(now) && !last.is_some_and(is_back) => {
            let cause = cause.as_ref().map(|stop| format!(": {}", stop.reason));
            tell("RollingBack", &format!("is rolling back{}", cause.unwrap_or_default()));
        }
        _ if last.is_none() && record.sequence == 0 => tell("Started", "has started"),
        _ if last.is_none_or(is_held) => tell("Resumed", "goes on"),
        _ => {}
    }
    if let Some((number, to)) = step(now).filter(|_| !is_back(now)) {
        let from = last.map(step);
        let has_soaked = from == Some(Some((number, StageStep::Soaking)));
        match to {
            _ if from == Some(step(now)) => {}
            StageStep::Moving if last.is_some() => {
                let nodes = some_of(now.stage.iter().flat_map(|stage| stage.nodes.keys()));
                tell("StageStarted", &format!("has begun stage {number} ({nodes})"));
            }
            StageStep::AwaitingApproval => {
                tell("ApprovalWanted", &format!("has passed stage {number}, and awaits approval"));
            }
            StageStep::Passed if has_soaked => {
                tell("StagePassed", &format!("has passed stage {number}"));
            }
            _ => {}
        }
    }
    match now.phase {
        phase if last.is_none_or(|last| last.phase == phase) => {}
        Phase::Provisioned if now.goal == Goal::Provision => {
            tell("Provisioned", "has its new nodes ready");
        }
        Phase::Migrated => tell("Migrated", "has moved everything"),
        Phase::Finished => tell("Finished", "has finished"),
        Phase::RolledBack => tell("RolledBack", "is rolled back"),
        _ => {}
    }
    news
}

/// A wire format: fields may be added, but never changed.
fn message(record: &Record, event: &str, words: &str, now: Timestamp) -> Value {
    let Record { id, sequence, plan, progress, .. } = record;
    let to = plan.to().cloned().unwrap_or_default();
    let text = format!("The migration of {} to {to} {words}.", some_of(plan.pools()));
    let cause = progress.stopped.as_ref().or(progress.turned_back.as_ref());
    json!({
        "id": format!("{id}-{sequence}-{event}"),
        "event": event,
        // Chat services read `<...>` as a link or a mention, and a reason may quote anyone.
        "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "time": format!("{now:.0}"),
        "migration": id,
        "pools": plan.pools().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "to": to,
        "phase": progress.phase,
        "stage": progress.stage.as_ref().map(|stage| stage.number),
        "reason": cause.map(|stop| &stop.reason),
        "details": cause.map_or(&[][..], |stop| &stop.details),
    })
}
