//! Checks a version that `--patch` gives a pool, as the operator would.

use semver::Version;
use serde_json::Value;

use crate::checks::cluster_api::VERSION_REFUSED;
use crate::distribution::{DISTRIBUTION, DISTRIBUTION_VERSION, Error, check_change, parse_version};
use crate::finding::{Finding, Severity};
use crate::merge_patch::at;
use crate::model::{NodePool, PoolApi, Snapshot};

const DEPLOYMENT_VERSION: &str = "/spec/template/spec/version";

/// What a pool's manifest says of its version.
#[derive(PartialEq)]
pub(crate) struct Stated {
    pub version: Option<String>,
    pub distribution: Option<String>,
    pub distribution_version: Option<String>,
}

impl Stated {
    pub fn of(manifest: &Value) -> Self {
        let text = |value: &Value| match value {
            Value::Number(unquoted) => Some(unquoted.to_string()),
            value => value.as_str().map(str::to_owned),
        };
        let (spec, notes) = (&manifest["spec"], &manifest["metadata"]["annotations"]);
        let fields = match PoolApi::of(manifest).is_deployment() {
            true => [
                &spec["template"]["spec"]["version"],
                &notes[DISTRIBUTION],
                &notes[DISTRIBUTION_VERSION],
            ],
            false => [&spec["version"], &spec["distribution"], &spec["distributionVersion"]],
        };
        let [version, distribution, distribution_version] = fields.map(text);
        Self { version, distribution, distribution_version }
    }
}

/// A MachineDeployment gets the `version` that its new distribution version resolves to.
pub(super) fn settle(seen: &Snapshot, old: &NodePool, new: &mut Value) -> Option<Finding> {
    let (before, after) = (Stated::of(&old.manifest), Stated::of(new));
    if old.api == PoolApi::HyperShift || before == after {
        return None;
    }
    let object = old.object();
    let finding = match change(seen, old, &before, &after, new) {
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

fn change(
    seen: &Snapshot,
    old: &NodePool,
    before: &Stated,
    after: &Stated,
    new: &mut Value,
) -> Result<(), Error> {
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
    let to = match (old.api, &after.version, &after.distribution_version) {
        (PoolApi::Topology, ..) => {
            return Err(Error::Misplaced("a topology has one version, which is its Cluster's"));
        }
        (PoolApi::Own, Some(_), Some(_)) | (PoolApi::Own, None, None) => {
            return Err(Error::Misplaced(
                "give either spec.version or spec.distributionVersion, and set the other to null",
            ));
        }
        (_, None, None) => return Ok(()),
        (_, Some(version), None) => parse_version(version)?,
        (api, given, Some(value)) => {
            let resolved = resolve(after, value)?;
            let is_inherited = *given == before.version;
            let parsed = given.as_deref().map(parse_version).transpose()?;
            match (given, parsed.filter(|version| resolved.agrees_with(version))) {
                (_, Some(agreed)) if !(is_inherited && resolved.exact) => agreed,
                (Some(given), None) if !is_inherited => {
                    return Err(resolved.contradiction(value, given));
                }
                _ => {
                    if api.is_deployment() {
                        let version = resolved.version_field(value).into();
                        json_patch::merge(new, &at(DEPLOYMENT_VERSION, version));
                    }
                    resolved.kubernetes
                }
            }
        }
    };
    check_change(from.as_ref(), &to, seen.cluster_api.running_control_plane()?.as_ref())
}
