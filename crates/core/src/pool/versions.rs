//! Checks a version that `--patch` gives a pool, as the operator would.

use semver::Version;
use serde_json::Value;

use super::rules::cluster_api::VERSION_REFUSED;
use crate::distribution::{Error, check_change, parse_version};
use crate::finding::{Finding, Severity};
use crate::model::{NodePool, Snapshot};

/// What a pool's manifest says of its version.
#[derive(PartialEq)]
pub(super) struct Stated {
    pub version: Option<String>,
    pub distribution: Option<String>,
    pub distribution_version: Option<String>,
}

impl Stated {
    pub(super) fn new(version: &Value, distribution: &Value, distribution_version: &Value) -> Self {
        let text = |value: &Value| match value {
            Value::Number(unquoted) => Some(unquoted.to_string()),
            value => value.as_str().map(str::to_owned),
        };
        let [version, distribution, distribution_version] =
            [version, distribution, distribution_version].map(text);
        Self { version, distribution, distribution_version }
    }
}

/// A pool's version before and after `--patch`.
pub(super) struct Change {
    pub before: Stated,
    pub after: Stated,
    /// Why this kind of pool cannot state `after` at all.
    pub refusal: Option<&'static str>,
}

impl Change {
    /// `set_version` gets the `version` that a new distribution version resolves to.
    pub(super) fn check(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        set_version: impl FnOnce(String),
    ) -> Option<Finding> {
        if self.before == self.after {
            return None;
        }
        let object = old.object();
        let finding = match self.validate(seen, old, set_version) {
            Err(error) => {
                let message = format!("--patch gives {object} a version that is refused: {error}.");
                VERSION_REFUSED.finding(message, VERSION_REFUSED.remedy)
            }
            Ok(()) if seen.cluster_api.running_control_plane() == Ok(None) => {
                let message = format!(
                    "--patch changes the version of {object}, but the control plane's was not seen, so their skew was not checked."
                );
                VERSION_REFUSED
                    .finding(message, "Compare it with `kubectl version`.")
                    .with_severity(Severity::Unchecked)
            }
            Ok(()) => return None,
        };
        Some(finding.about([object]))
    }

    fn validate(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        set_version: impl FnOnce(String),
    ) -> Result<(), Error> {
        let Self { before, after, refusal } = self;
        if let Some(refusal) = refusal {
            return Err(Error::Misplaced(refusal));
        }
        let resolve = |stated: &Stated, value: &str| {
            seen.cluster_api
                .resolver(&old.key.namespace)?
                .resolve(stated.distribution.as_deref(), value)
        };
        let from = old.deployment.as_ref().and_then(|made| seen.cluster_api.running_version(made));
        let from: Option<Version> = from.or_else(|| {
            let stated = old.version.as_deref().or(before.version.as_deref());
            let resolved =
                || Some(resolve(before, before.distribution_version.as_ref()?).ok()?.kubernetes);
            stated.and_then(|text| parse_version(text).ok()).or_else(resolved)
        });
        let to = match (&after.version, &after.distribution_version) {
            (None, None) => return Ok(()),
            (Some(version), None) => parse_version(version)?,
            (given, Some(value)) => {
                let resolved = resolve(after, value)?;
                let is_inherited = *given == before.version;
                let parsed = given.as_deref().map(parse_version).transpose()?;
                match (given, parsed.filter(|version| resolved.agrees_with(version))) {
                    (_, Some(agreed)) if !(is_inherited && resolved.exact) => agreed,
                    (Some(given), None) if !is_inherited => {
                        return Err(resolved.contradiction(value, given));
                    }
                    _ => {
                        set_version(resolved.version_field(value));
                        resolved.kubernetes
                    }
                }
            }
        };
        check_change(from.as_ref(), &to, seen.cluster_api.running_control_plane()?.as_ref())
    }
}
