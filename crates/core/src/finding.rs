//! What a check reports, and how a person waives it.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::ObjectRef;
use crate::text::some_of;

/// The one finding that makes the verdict `incomplete`. It cannot be waived.
pub(crate) const SOURCE_INCOMPLETE: Rule = Rule {
    id: "source-incomplete",
    severity: Severity::Unchecked,
    title: "The source lacks what a proof needs",
    meaning: "Without all of the pool's nodes, the cluster's pods and budgets, and the volumes \
        that moving pods claim, finding no blocker proves nothing. The verdict is `incomplete` \
        and the exit code 3. `--accept` does not change that.",
    remedy: "Run against the live cluster, or collect it with `osstream snapshot FILE`, which \
        also records the kinds of which there are none.",
};

/// What a finding means for the move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It stops the move.
    Blocker,
    /// It does not stop the move.
    Warning,
    /// The cluster's objects cannot show it.
    Unchecked,
    /// Neither good nor bad.
    Info,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Blocker => "blocker",
            Self::Warning => "warning",
            Self::Unchecked => "unchecked",
            Self::Info => "info",
        })
    }
}

/// One kind of finding: what `osstream explain` and the docs say of it.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    /// Stable: scripts and `--accept` name it.
    pub id: &'static str,
    pub severity: Severity,
    pub title: &'static str,
    /// What happens if the move goes ahead, and how osstream knows.
    pub meaning: &'static str,
    /// The fixes in general terms. A finding's own `fix` names the objects.
    pub remedy: &'static str,
}

impl Rule {
    pub fn finding(&'static self, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding {
            id: self.id,
            severity: self.severity,
            message: message.into(),
            fix: fix.into(),
            objects: Vec::new(),
            accepted: false,
            reason: None,
            lead: None,
        }
    }
}

/// What one check found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Finding {
    /// Stable: `osstream explain` and `--accept` take it.
    pub id: &'static str,
    /// What it means for the move.
    pub severity: Severity,
    /// What was found, for people.
    pub message: String,
    /// The command or patch that fixes it.
    pub fix: String,
    /// The culprit first, then whatever else `--accept ID:OBJECT` may name.
    pub objects: Vec<ObjectRef>,
    /// `--accept` waived it; a blocker is then a warning.
    pub accepted: bool,
    /// Why it was waived, where the waiver says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Set on a finding that says the same of several objects: the message without their names. A
    /// waiver for some of the objects splits such a finding.
    #[serde(skip)]
    pub(crate) lead: Option<String>,
}

impl Finding {
    pub fn about(mut self, objects: impl IntoIterator<Item = ObjectRef>) -> Self {
        self.objects.extend(objects);
        self
    }

    /// Applies the finding to each of these objects alike, and appends their names to its message.
    pub(crate) fn for_each(self, objects: Vec<ObjectRef>) -> Self {
        let lead = self.lead.unwrap_or(self.message);
        Self { message: format!("{lead}{}", some_of(&objects)), lead: Some(lead), objects, ..self }
    }

    /// One finding for each of the parts that its objects fall into. A finding that does not say the
    /// same of each object stays whole, in its culprit's part.
    pub(crate) fn split<K: Ord + Default>(&self, part: impl Fn(&ObjectRef) -> K) -> Vec<(K, Self)> {
        if self.lead.is_none() || self.objects.is_empty() {
            return vec![(self.objects.first().map(part).unwrap_or_default(), self.clone())];
        }
        let mut parts: BTreeMap<K, Vec<_>> = BTreeMap::new();
        self.objects.iter().for_each(|it| parts.entry(part(it)).or_default().push(it.clone()));
        let bare = Self { objects: Vec::new(), ..self.clone() };
        parts.into_iter().map(|(key, objects)| (key, bare.clone().for_each(objects))).collect()
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn blocks(&self) -> bool {
        self.severity == Severity::Blocker
    }

    /// Whether the finding says that the input lacks data, which makes the verdict `incomplete`.
    pub fn leaves_verdict_open(&self) -> bool {
        self.id == SOURCE_INCOMPLETE.id
    }

    pub fn accept(&mut self) {
        self.accepted = true;
        self.severity = self.severity.max(Severity::Warning);
    }
}

/// Marks the findings that the waivers cover as accepted. A finding about several workloads is
/// split in two if the waivers name only some of them.
pub(crate) fn apply_waivers(findings: &mut Vec<Finding>, waivers: &[Waiver]) {
    let mut rest = Vec::new();
    for finding in findings.iter_mut().filter(|finding| !finding.leaves_verdict_open()) {
        let covers =
            |objects: &[ObjectRef]| waivers.iter().any(|it| it.covers(finding.id, objects));
        if !covers(&finding.objects) {
            continue;
        }
        let (named, others): (Vec<_>, Vec<_>) = finding
            .objects
            .iter()
            .cloned()
            .partition(|object| covers(std::slice::from_ref(object)));
        if finding.lead.is_some() && !others.is_empty() {
            rest.push(finding.clone().for_each(others));
            *finding = finding.clone().for_each(named);
        }
        finding.accept();
        let covering = waivers.iter().filter(|it| it.covers(finding.id, &finding.objects));
        finding.reason = covering.filter_map(|it| it.reason.clone()).next();
    }
    findings.extend(rest);
}

/// `--accept ID[:OBJECT]`, where OBJECT is `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or
/// `KIND/NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// The id of the findings that it accepts.
    pub id: String,
    /// The one object that it covers; without it, every object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// Why its author accepts them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Its last day, in UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<jiff::civil::Date>,
}

impl Waiver {
    pub fn has_expired(&self, now: jiff::Timestamp) -> bool {
        self.until.is_some_and(|last| last < jiff::tz::TimeZone::UTC.to_datetime(now).date())
    }

    pub fn covers(&self, id: &str, objects: &[ObjectRef]) -> bool {
        let names = |wanted: &str, object: &ObjectRef| {
            let is_kind = |text: &str| text.eq_ignore_ascii_case(&object.kind);
            let (namespace, name) = (&*object.namespace, &*object.name);
            match wanted.split('/').collect::<Vec<_>>()[..] {
                [only] => only == name,
                [scope, last] => last == name && (scope == namespace || is_kind(scope)),
                [kind, scope, last] => last == name && scope == namespace && is_kind(kind),
                _ => false,
            }
        };
        self.id == id
            && (self.object.as_ref()).is_none_or(|wanted| objects.iter().any(|o| names(wanted, o)))
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some(object) => write!(f, "{}:{object}", self.id),
            None => f.write_str(&self.id),
        }
    }
}
