//! Sends each action at most once at a time, and retries failures with backoff.

use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::migration::{Action, Outcome, Wait};

/// How long a watch may take to show our own write before we make it again.
const WATCH_LAG: Duration = Duration::from_secs(5);
/// Short, because most failures are conflicts that the next try does not meet.
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// Long enough not to overload a struggling API server, short enough to notice its recovery.
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

pub(crate) fn backoff(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(1 << failures.min(16)).min(SLOWEST_RETRY)
}

pub(crate) fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

#[derive(Default)]
pub(crate) struct Attempts(FxHashMap<Action, Attempt>);

#[derive(Default)]
struct Attempt {
    /// `None` while a request is out.
    last: Option<(Outcome, Timestamp)>,
    failures: u32,
    /// The last cause, and when the failures began.
    trouble: Option<(String, Timestamp)>,
}

pub(crate) enum Next<'a> {
    Send,
    /// A request is out, or the next is due at this time.
    Hold(Option<Timestamp>),
    Rejected(&'a str),
    Obstructed(&'a [Wait]),
}

impl Attempts {
    /// Failures that last for `patience` count as a rejection.
    pub(crate) fn next(&self, action: &Action, now: Timestamp, patience: Duration) -> Next<'_> {
        let Some(attempt) = self.0.get(action) else { return Next::Send };
        match &attempt.last {
            None => Next::Hold(None),
            Some((Outcome::Rejected(cause), _)) => Next::Rejected(cause),
            Some((Outcome::Obstructed(obstacles), _)) => Next::Obstructed(obstacles),
            Some((Outcome::Stored { .. }, _)) => Next::Hold(None),
            Some((_, due)) if now < *due => Next::Hold(Some(*due)),
            Some(_) => match &attempt.trouble {
                Some((cause, since)) if now >= after(*since, patience) => Next::Rejected(cause),
                _ => Next::Send,
            },
        }
    }

    pub(crate) fn outcome(&self, action: &Action) -> Option<&Outcome> {
        self.0.get(action)?.last.as_ref().map(|(outcome, _)| outcome)
    }

    pub(crate) fn was_sent(&self, action: &Action) -> bool {
        self.0.contains_key(action)
    }

    pub(crate) fn forget(&mut self, action: &Action) {
        self.0.remove(action);
    }

    pub(crate) fn sent(&mut self, action: Action) {
        self.0.entry(action).or_default().last = None;
    }

    pub(crate) fn answered(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        let Some(attempt) = self.0.get_mut(action) else { return };
        let outcome = match outcome {
            // Only a node that has just joined is in the way. The next step cordons it, so retry.
            Outcome::Obstructed(by) if by.iter().all(|w| matches!(w, Wait::Uncordoned { .. })) => {
                &Outcome::Conflict
            }
            outcome => outcome,
        };
        let (delay, trouble) = match outcome {
            Outcome::Busy { cause, retry_after } => {
                (retry_after.unwrap_or(backoff(attempt.failures)), Some(cause.clone()))
            }
            Outcome::Unknown(cause) => (backoff(attempt.failures), Some(cause.clone())),
            Outcome::Conflict | Outcome::OverBudget => (backoff(attempt.failures), None),
            _ => (WATCH_LAG, None),
        };
        attempt.failures = if *outcome == Outcome::Done { 0 } else { attempt.failures + 1 };
        let since = attempt.trouble.as_ref().map_or(now, |(_, since)| *since);
        attempt.trouble = trouble.map(|cause| (cause, since));
        attempt.last = Some((outcome.clone(), after(now, delay)));
    }

    /// Forgets all that has been answered, so that a new command starts afresh.
    pub(crate) fn forget_answered(&mut self) {
        self.0.retain(|_, attempt| attempt.last.is_none());
    }

    pub(crate) fn waits(&self) -> impl Iterator<Item = Wait> {
        self.0.iter().filter_map(|(action, attempt)| {
            Some(Wait::Retrying { action: action.to_string(), cause: attempt.trouble.clone()?.0 })
        })
    }
}
