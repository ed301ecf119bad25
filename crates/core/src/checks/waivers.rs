//! Reads waivers, and reports those that accept nothing.

use serde_json::Value;

use super::rule;
use crate::finding::{Finding, Rule, Severity, Waiver};
use crate::text::unquoted;

pub(super) static EXPIRED: Rule = Rule {
    id: "waiver-expired",
    severity: Severity::Warning,
    title: "A waiver's last day has passed",
    meaning: "It accepts nothing now. A move that began with it keeps it.",
    remedy: "Remove the waiver, or give it a later `until`.",
};

pub(super) static UNUSED: Rule = Rule {
    id: "waiver-unused",
    severity: Severity::Warning,
    title: "A waiver matches no finding",
    meaning: "Its cause is gone, or it names the wrong object. It may also be meant for another \
              pool, or for a stop during the move. Only waivers with a reason are reported.",
    remedy: "Remove the waiver, or correct its object.",
};

const FIELDS: [&str; 4] = ["id", "object", "reason", "until"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WaiverError {
    #[error("no finding has the id {0:?}; `osstream explain` lists them")]
    UnknownId(String),
    #[error("name an object after the colon, or write {0} alone")]
    EmptyObject(String),
    #[error("a waiver needs an `id` and a `reason`")]
    Incomplete,
    #[error("a waiver has no field {0:?}; it has id, object, reason and until")]
    UnknownField(String),
    #[error("`{0}` must be text that is not empty")]
    NotText(&'static str),
    #[error("`until` must be a day, such as 2027-03-01")]
    NotADay,
}

/// Reads the `ID[:OBJECT]` of `--accept`. The id must be in the catalog.
pub fn parse_waiver(text: &str) -> Result<Waiver, WaiverError> {
    let (id, object) = text.split_once(':').map_or((text, None), |(id, o)| (id, Some(o)));
    if rule(id).is_none() {
        return Err(WaiverError::UnknownId(id.into()));
    }
    if object == Some("") {
        return Err(WaiverError::EmptyObject(id.into()));
    }
    Ok(Waiver { id: id.to_owned(), object: object.map(str::to_owned), ..Waiver::default() })
}

/// Reads an entry of `accept`: a mapping with a reason, or the text that `--accept` takes.
pub fn read_waiver(entry: &Value) -> Result<Waiver, WaiverError> {
    let fields = match entry {
        Value::String(text) => return parse_waiver(text),
        Value::Object(fields) => fields,
        _ => return Err(WaiverError::Incomplete),
    };
    if let Some(unknown) = fields.keys().find(|key| !FIELDS.contains(&&***key)) {
        return Err(WaiverError::UnknownField(unknown.clone()));
    }
    // An empty `object` or `until` is refused, since leaving it out would accept more.
    let [id, object, reason, until] = FIELDS.map(|field| {
        let text = |value: &Value| match value {
            Value::String(_) | Value::Number(_) => Some(unquoted(value).trim().to_owned()),
            _ => None,
        };
        let found = fields.get(field).map(|value| text(value).filter(|text| !text.is_empty()));
        found.map(|text| text.ok_or(WaiverError::NotText(field))).transpose()
    });
    let (Some(id), reason @ Some(_)) = (id?, reason?) else { return Err(WaiverError::Incomplete) };
    rule(&id).ok_or_else(|| WaiverError::UnknownId(id.clone()))?;
    let until = until?.map(|day| day.parse().map_err(|_| WaiverError::NotADay)).transpose()?;
    Ok(Waiver { id, object: object?, reason, until })
}

/// A finding for each expired waiver, and for each other that has a reason and covers no finding.
pub fn idle_waivers<'a>(
    (active, expired): (&[Waiver], &[Waiver]),
    findings: impl Iterator<Item = &'a Finding> + Clone,
) -> Vec<Finding> {
    let is_unused = |waiver: &&Waiver| {
        waiver.reason.is_some() && !findings.clone().any(|it| waiver.covers(it.id, &it.objects))
    };
    let unused = active.iter().filter(is_unused);
    let unused = unused.map(|it| UNUSED.finding(format!("{it} matches nothing."), UNUSED.remedy));
    let expired = expired.iter().map(|waiver| {
        let day = waiver.until.unwrap_or_default();
        EXPIRED.finding(format!("{waiver} was accepted only until {day}."), EXPIRED.remedy)
    });
    expired.chain(unused).collect()
}
