//! Changes that only a new machine can take, since Ignition makes them once, at first boot.

use osstream_api::machine_configuration::MachineConfigSpec;
use serde_json::Value;

use crate::diff::diff;
use crate::ignition::{self, Invalid, entries, text};

/// The only user whose keys and password are kept up to date.
const MANAGED_USER: &str = "core";
const MANAGED_FIELDS: [&str; 3] = ["name", "passwordHash", "sshAuthorizedKeys"];
/// This file makes a node's daemon update and reboot, so a config that writes it would cause a
/// reboot loop.
const FORCE_FILE: &str = "/run/machine-config-daemon-force";

const FIXED_SECTIONS: [&str; 8] = [
    "kernelArguments",
    "passwd.groups",
    "storage.directories",
    "storage.disks",
    "storage.filesystems",
    "storage.links",
    "storage.luks",
    "storage.raid",
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Irreconcilable {
    #[error("fips changes, which a running node cannot follow")]
    Fips,
    #[error("Ignition's {0} section changes, which a running node cannot follow")]
    Section(&'static str),
    #[error(
        "user {0} changes; a running node takes only the SSH keys and password of {MANAGED_USER}"
    )]
    User(String),
    #[error("file {0} is appended to, which a running node cannot repeat")]
    Append(String),
    #[error("the config does not hold the body of file {0}, and a running node fetches none")]
    NoBody(String),
    #[error("file {FORCE_FILE} is written, which would reboot the node again and again")]
    ForceFile,
    #[error("one of the two configs is not valid: {0}")]
    Invalid(Invalid),
}

/// Whether a node that runs `old` can be updated to `new` in place.
pub fn check_reconcilable(
    old: &MachineConfigSpec,
    new: &MachineConfigSpec,
) -> Result<(), Irreconcilable> {
    let verdict = check_changes(old, new);
    // Settings that only a first boot can apply are allowed if the two configs are equivalent.
    if verdict.is_err() && (old == new || diff(old, new).is_ok_and(|changes| changes.is_empty())) {
        return Ok(());
    }
    verdict
}

fn check_changes(old: &MachineConfigSpec, new: &MachineConfigSpec) -> Result<(), Irreconcilable> {
    if old.fips.unwrap_or(false) != new.fips.unwrap_or(false) {
        return Err(Irreconcilable::Fips);
    }
    let (old, new) = (ignition_of(old)?, ignition_of(new)?);
    for name in FIXED_SECTIONS {
        // As upstream allows, all links may be removed at once. They then stay on the host,
        // unmanaged.
        let is_dropped = name == "storage.links" && section(&new, name).is_null();
        if section(&old, name) != section(&new, name) && !is_dropped {
            return Err(Irreconcilable::Section(name));
        }
    }
    for user in entries(&new["passwd"]["users"]) {
        let before = entries(&old["passwd"]["users"]).find(|old| old["name"] == user["name"]);
        let is_allowed = match user["name"] == MANAGED_USER {
            true => unmanaged(user).eq(before.into_iter().flat_map(unmanaged)),
            false => before == Some(user),
        };
        if !is_allowed {
            return Err(Irreconcilable::User(text(&user["name"]).into()));
        }
    }
    for file in entries(&new["storage"]["files"]) {
        if !file["append"].is_null() {
            return Err(Irreconcilable::Append(text(&file["path"]).into()));
        } else if file["path"] == FORCE_FILE {
            return Err(Irreconcilable::ForceFile);
        }
    }
    let decoded = ignition::read(&new).unwrap_or_default().files;
    for (file, given) in decoded.into_iter().zip(entries(&new["storage"]["files"])) {
        if file.body.is_err() && !entries(&old["storage"]["files"]).any(|had| had == given) {
            return Err(Irreconcilable::NoBody(file.path));
        }
    }
    Ok(())
}

impl Irreconcilable {
    /// Whether this MachineConfig sets the thing that cannot change, and so should be named in the
    /// error.
    pub(crate) fn is_set_by(&self, spec: &MachineConfigSpec) -> bool {
        let config = ignition_of(spec).unwrap_or_default();
        let mut files = entries(&config["storage"]["files"]);
        match self {
            Self::Fips => spec.fips == Some(true),
            Self::Section(name) => !section(&config, name).is_null(),
            Self::User(name) => entries(&config["passwd"]["users"]).any(|user| {
                user["name"] == **name && (name != MANAGED_USER || unmanaged(user).next().is_some())
            }),
            Self::Append(path) => files.any(|f| f["path"] == **path && !f["append"].is_null()),
            Self::NoBody(path) => files.any(|file| file["path"] == **path),
            Self::ForceFile => files.any(|file| file["path"] == FORCE_FILE),
            Self::Invalid(_) => false,
        }
    }
}

fn ignition_of(spec: &MachineConfigSpec) -> Result<Value, Irreconcilable> {
    ignition::canonical(spec.config.as_ref()).map_err(Irreconcilable::Invalid)
}

fn section<'a>(config: &'a Value, name: &str) -> &'a Value {
    name.split('.').fold(config, |parent, field| &parent[field])
}

fn unmanaged(user: &Value) -> impl Iterator<Item = (&String, &Value)> {
    user.as_object().into_iter().flatten().filter(|(field, _)| !MANAGED_FIELDS.contains(&&***field))
}
