//! Status conditions that change only when what they say changes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use osstream_api::machine_configuration::LooseCondition;
use osstream_api::v1alpha1::condition;

/// The most that an Event's note may hold. Conditions are cut alike, so both read the same.
const MAX_MESSAGE_BYTES: usize = 1024;

/// A condition's or Event's reason and message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cause {
    pub reason: &'static str,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    /// The first one's reason, with every message.
    pub fn of_all(causes: &[Self]) -> Option<Self> {
        let mut messages: Vec<&str> = causes.iter().map(|cause| &*cause.message).collect();
        messages.dedup();
        Some(Self::new(causes.first()?.reason, messages.join(". ")))
    }
}

/// Builds an object's next conditions from its present ones.
pub(crate) struct Conditions<'a> {
    before: &'a [Condition],
    generation: Option<i64>,
    next: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn after(before: &'a [Condition], generation: Option<i64>) -> Self {
        Self { before, generation, next: Vec::new() }
    }

    pub fn with(mut self, type_: &str, holds: bool, cause: Cause) -> Self {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.before.iter().find(|c| c.type_ == type_ && c.status == status);
        self.next.push(Condition {
            type_: type_.into(),
            status: status.into(),
            reason: cause.reason.into(),
            message: printable(&cause.message),
            observed_generation: self.generation,
            last_transition_time: unchanged
                .map_or_else(|| Time(jiff::Timestamp::now()), |c| c.last_transition_time.clone()),
        });
        self
    }

    pub fn degraded_by(self, problems: &[Cause]) -> Self {
        match Cause::of_all(problems) {
            Some(cause) => self.with(condition::DEGRADED, true, cause),
            None => self.with(condition::DEGRADED, false, Cause::new("AsExpected", "")),
        }
    }

    pub fn build(self) -> Vec<Condition> {
        self.next
    }
}

/// A condition of OpenShift's older shape. It keeps the transition time of `before` while the
/// status is unchanged.
pub(crate) fn loose_condition(
    before: Option<&LooseCondition>,
    type_: &str,
    holds: bool,
    cause: &Cause,
) -> LooseCondition {
    let status = Some(if holds { "True" } else { "False" }.to_owned());
    let since = before.filter(|c| c.status == status).and_then(|c| c.last_transition_time.clone());
    LooseCondition {
        type_: Some(type_.into()),
        status,
        reason: Some(cause.reason.into()),
        message: Some(printable(&cause.message)),
        last_transition_time: since.or_else(|| Some(Time(jiff::Timestamp::now()))),
    }
}

/// Adds a condition, or replaces the one of its type. The transition time is kept while the status
/// is unchanged.
pub(crate) fn put(conditions: &mut Vec<LooseCondition>, mut next: LooseCondition) {
    let Some(known) = conditions.iter_mut().find(|known| known.type_ == next.type_) else {
        return conditions.push(next);
    };
    if known.status == next.status && known.last_transition_time.is_some() {
        next.last_transition_time = known.last_transition_time.take();
    }
    *known = next;
}

/// Removes control characters and cuts the length. Messages quote registries, whose text may be
/// long or hold terminal escapes.
pub(crate) fn printable(message: &str) -> String {
    let mut text = message.replace(char::is_control, " ");
    if text.len() > MAX_MESSAGE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES - "...".len()));
        text.push_str("...");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_moves_only_with_the_status() {
        let mut before =
            Conditions::after(&[], Some(1)).degraded_by(&[Cause::new("A", "a")]).build();
        let long_ago = Time(jiff::Timestamp::UNIX_EPOCH);
        before[0].last_transition_time = long_ago.clone();

        let other_cause = Conditions::after(&before, Some(2)).degraded_by(&[Cause::new("B", "b")]);
        let other_cause = &other_cause.build()[0];
        assert_eq!(other_cause.last_transition_time, long_ago);
        assert_eq!((&*other_cause.reason, other_cause.observed_generation), ("B", Some(2)));

        let recovered = Conditions::after(&before, Some(2)).degraded_by(&[]).build();
        assert_ne!(recovered[0].last_transition_time, long_ago);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let text = printable(&format!("\u{1b}[2J{}", "é".repeat(MAX_MESSAGE_BYTES)));
        assert!(text.starts_with(" [2Jé") && text.ends_with("é..."), "{text}");
        assert!(text.len() <= MAX_MESSAGE_BYTES);
    }
}
