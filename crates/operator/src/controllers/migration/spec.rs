//! A Migration's spec as the options of `migrate`, and back.

use std::fmt::Display;
use std::str::FromStr;

use osstream_api::v1alpha1::MigrationSpec;
use osstream_core::checks::read_waiver;
use osstream_core::migration::{Goal, Timeouts};
use osstream_core::model::Amount;
use osstream_core::plan::{Intent, PoolName, Strategy};
use osstream_core::policy::{Policy, Seconds};
use serde_json::{Value, json};

pub(super) fn is_set(flag: Option<bool>) -> bool {
    flag == Some(true)
}

pub(super) fn goal(spec: &MigrationSpec, intent: &Intent) -> Goal {
    intent.goal(is_set(spec.finish))
}

/// Each message names the field, and says what it should hold.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum SpecError {
    #[error("spec.{field}: {cause}")]
    Unparsable { field: &'static str, cause: String },
    /// The policy's own message, which starts with the path of the field.
    #[error("spec.{0}")]
    Policy(String),
    #[error("spec.{0}: must be at least a second")]
    ZeroDuration(&'static str),
    #[error("spec.maxUnavailable: write a number from 1, or 1% to 100%")]
    MaxUnavailable,
    #[error("spec.patch: write one object, in YAML or JSON")]
    Patch,
    #[error("spec.pools: {0} is in another namespace; make a Migration there")]
    OtherNamespace(String),
    #[error("spec.pools: {0} is listed twice")]
    DuplicatePool(String),
    #[error("spec.approved: {0} is not an entry of spec.pools")]
    UnlistedApproval(String),
    #[error("spec.{field}: cannot be used with {other}")]
    Conflict { field: &'static str, other: &'static str },
}

pub(super) fn intent(spec: &MigrationSpec, namespace: &str) -> Result<Intent, SpecError> {
    require_coherent(spec, namespace)?;
    let usual = Timeouts::default();
    let seconds = |field, value: &Option<Value>| match read::<Seconds>(field, value)? {
        Some(Seconds(0)) => Err(SpecError::ZeroDuration(field)),
        given => Ok(given.map(|Seconds(seconds)| seconds)),
    };
    let max_unavailable = read("maxUnavailable", &spec.max_unavailable)?;
    if matches!(max_unavailable, Some(Amount::Count(0) | Amount::Percent(0 | 101..))) {
        return Err(SpecError::MaxUnavailable);
    }
    let accept = spec.accept.iter().flatten().map(|waiver| {
        read_waiver(waiver)
            .map_err(|cause| SpecError::Unparsable { field: "accept", cause: cause.to_string() })
    });
    let (expired, accept) = (accept.collect::<Result<Vec<_>, _>>()?.into_iter())
        .partition(|waiver| waiver.has_expired(jiff::Timestamp::now()));
    let patch = spec.patch.as_deref().map(|text| {
        (serde_saphyr::from_str(text).ok().filter(Value::is_object)).ok_or(SpecError::Patch)
    });
    let policy =
        Policy::from_document(json!(spec.policy)).map_err(|e| SpecError::Policy(e.to_string()))?;
    // Setting `onFailure` turns the gates on, as `--on-failure pause` does.
    let gates = policy.gates.clone().or(spec.policy.on_failure.as_ref().map(|_| <_>::default()));
    Ok(Intent {
        to: spec.to.as_str().into(),
        strategy: spec.strategy.as_deref().map(|name| match name {
            "rolling" => Strategy::Rolling,
            _ => Strategy::SideBySide,
        }),
        accept,
        expired,
        keep: spec.keep.as_deref().map(|text| parse("keep", text)).transpose()?,
        new_name: spec.new_name.as_deref().map(Into::into),
        replicas: spec.replicas.map(i32::unsigned_abs),
        image: spec.image.clone(),
        patch: patch.transpose()?,
        into: spec.into.as_deref().map(|text| parse("into", text)).transpose()?,
        provision_only: is_set(spec.provision_only),
        timeouts: Timeouts {
            provision_seconds: seconds("provisionTimeout", &spec.provision_timeout)?
                .unwrap_or(usual.provision_seconds),
            stall_seconds: seconds("stallTimeout", &spec.stall_timeout)?
                .unwrap_or(usual.stall_seconds),
        },
        policy: Policy { gates, ..policy }.with_implied_gates(),
        canary: spec.canary.as_deref().map(Into::into),
        no_canary: is_set(spec.no_canary),
        max_unavailable,
        reboot_time: seconds("rebootTime", &spec.reboot_time)?.map(std::time::Duration::from_secs),
        containerfile: spec.target_containerfile.clone(),
    })
}

fn require_coherent(spec: &MigrationSpec, namespace: &str) -> Result<(), SpecError> {
    for (at, pool) in spec.pools.iter().enumerate() {
        if parse::<PoolName>("pools", pool)?.namespace().is_some_and(|other| other != namespace) {
            return Err(SpecError::OtherNamespace(pool.clone()));
        } else if spec.pools[..at].contains(pool) {
            return Err(SpecError::DuplicatePool(pool.clone()));
        }
    }
    let mut approved = spec.approved.iter().flat_map(|stages| stages.keys());
    if let Some(pool) = approved.find(|pool| !spec.pools.contains(pool)) {
        return Err(SpecError::UnlistedApproval(pool.clone()));
    }
    let shapes_clone = spec.new_name.is_some() || spec.replicas.is_some() || spec.patch.is_some();
    let conflicts = [
        ("finish", "provisionOnly", is_set(spec.finish) && is_set(spec.provision_only)),
        ("canary", "noCanary", spec.canary.is_some() && is_set(spec.no_canary)),
        ("into", "newName, replicas or patch", spec.into.is_some() && shapes_clone),
        ("newName", "several pools", spec.new_name.is_some() && spec.pools.len() > 1),
        ("canary", "several pools", spec.canary.is_some() && spec.pools.len() > 1),
    ];
    match conflicts.into_iter().find(|(.., conflicts)| *conflicts) {
        Some((field, other, _)) => Err(SpecError::Conflict { field, other }),
        None => Ok(()),
    }
}

fn parse<T: FromStr<Err: Display>>(field: &'static str, text: &str) -> Result<T, SpecError> {
    text.parse::<T>().map_err(|cause| SpecError::Unparsable { field, cause: cause.to_string() })
}

fn read<T: serde::de::DeserializeOwned>(
    field: &'static str,
    value: &Option<Value>,
) -> Result<Option<T>, SpecError> {
    let read = value.as_ref().map(T::deserialize).transpose();
    read.map_err(|cause| SpecError::Unparsable { field, cause: cause.to_string() })
}

/// The spec that asks the operator for what these options ask of `migrate`.
pub fn spec_of(
    pools: Vec<String>,
    service_account: &str,
    intent: &Intent,
    finish: bool,
) -> Result<MigrationSpec, serde_json::Error> {
    let usual = Timeouts::default();
    let unusual = |seconds, usual| (seconds != usual).then(|| json!(Seconds(seconds)));
    let entry = |it: &osstream_core::finding::Waiver| match it.reason {
        Some(_) => json!(it),
        None => json!(it.to_string()),
    };
    let accept: Vec<_> = intent.accept.iter().map(entry).collect();
    Ok(MigrationSpec {
        pools,
        to: intent.to.to_string(),
        service_account_name: service_account.into(),
        finish: finish.then_some(true),
        strategy: intent.strategy.map(|strategy| strategy.to_string()),
        accept: Some(accept).filter(|accept| !accept.is_empty()),
        keep: intent.keep.as_ref().map(ToString::to_string),
        new_name: intent.new_name.as_deref().map(Into::into),
        replicas: intent.replicas.and_then(|replicas| replicas.try_into().ok()),
        image: intent.image.clone(),
        patch: intent.patch.as_ref().map(Value::to_string),
        into: intent.into.as_ref().map(ToString::to_string),
        provision_only: intent.provision_only.then_some(true),
        provision_timeout: unusual(intent.timeouts.provision_seconds, usual.provision_seconds),
        stall_timeout: unusual(intent.timeouts.stall_seconds, usual.stall_seconds),
        canary: intent.canary.as_deref().map(Into::into),
        no_canary: intent.no_canary.then_some(true),
        max_unavailable: intent.max_unavailable.map(|amount| json!(amount)),
        reboot_time: intent.reboot_time.map(|time| json!(Seconds(time.as_secs()))),
        target_containerfile: intent.containerfile.clone(),
        policy: serde_json::from_value(json!(intent.policy))?,
        ..MigrationSpec::default()
    })
}

#[cfg(test)]
mod tests {
    use osstream_api::v1alpha1::Migration;

    use super::*;

    fn stored() -> (Value, Migration) {
        let text = include_str!("../../../tests/fixtures/migration-v1alpha1.json");
        (serde_json::from_str(text).unwrap(), serde_json::from_str(text).unwrap())
    }

    #[test]
    fn a_stored_migration_is_read_whole() {
        let (document, migration) = stored();
        assert_eq!(json!(migration), document);
    }

    #[test]
    fn the_spec_and_the_options_say_the_same() {
        let spec = stored().1.spec;
        let options = intent(&spec, "clusters").unwrap();
        let again = spec_of(spec.pools.clone(), &spec.service_account_name, &options, true);
        let controls = MigrationSpec { approved: None, attempt: None, paused: None, ..spec };
        assert_eq!(again.unwrap(), controls);
    }

    #[test]
    fn a_wrong_field_is_named() {
        for (change, start) in [
            (json!({"pools": ["other/workers"]}), "spec.pools: other/workers is in another"),
            (json!({"pools": ["a", "a"]}), "spec.pools: a is listed twice"),
            (json!({"approved": {"b": 1}}), "spec.approved: b is not"),
            (json!({"windows": ["noon"]}), "spec.windows[0]: write"),
            (json!({"stages": [{"nodes": 0}]}), "spec.stages[0]: nodes must"),
            (json!({"stallTimeout": "soon"}), "spec.stallTimeout: write a duration"),
            (json!({"accept": ["no-such"]}), "spec.accept: no finding"),
            (json!({"patch": "- 1"}), "spec.patch: write one object"),
            (json!({"finish": true, "provisionOnly": true}), "spec.finish: cannot"),
        ] {
            let least = json!({"pools": ["a"], "to": "rhel-10", "serviceAccountName": "mover"});
            let spec = osstream_core::merge_patch::merged(&least, &change);
            let error = intent(&serde_json::from_value(spec).unwrap(), "clusters").unwrap_err();
            assert!(error.to_string().starts_with(start), "{error}");
        }
    }
}
