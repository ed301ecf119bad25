//! What the agent keeps on the host. An update is written down before each step is taken, so that
//! whoever comes next, the agent or the rollback unit, can finish or undo it.
//!
//! A later release reads these files: add fields only with defaults.

use osstream_api::machine_configuration::{MachineConfigSpec, NodeVersion};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::files::Undo;
use crate::host::Entry;
use crate::os::Deployment;
use crate::{Error, Host};

pub(crate) const STATE_DIR: &str = "/var/lib/osstream";
pub(crate) const UPDATE: &str = "/var/lib/osstream/update.json";
pub(crate) const CURRENT: &str = "/var/lib/osstream/current.json";
pub(crate) const TARGET: &str = "/var/lib/osstream/target.json";
/// Given up on a full disk, so that a failure or a rollback can still be written down.
const RESERVE: &str = "/var/lib/osstream/reserve";
/// Several times the journal of an update that writes a thousand files.
const RESERVE_BYTES: usize = 1 << 20;

/// A rendered config, kept whole because the cluster's copy goes with its pool. It has no `Debug`,
/// since it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub version: NodeVersion,
    pub spec: MachineConfigSpec,
}

impl Target {
    pub(crate) fn image(&self) -> Option<&str> {
        let image = self.version.image.as_deref().or(self.spec.os_image_url.as_deref());
        image.map(str::trim).filter(|image| !image.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Update {
    pub to: NodeVersion,
    pub change: Change,
    /// The boot in which it began, and the deployment of that boot.
    pub boot: String,
    pub previous: Deployment,
    /// `None` until it is staged, and where the OS does not change.
    pub staged: Option<Deployment>,
    /// While staging, that of the files that are lent for it.
    pub undo: Undo,
    /// The new deployment has been given what the old one could not take.
    #[serde(default)]
    pub is_settled: bool,
    /// The boot in which that changed something, whose services therefore started without it.
    #[serde(default)]
    pub settled_in: Option<String>,
    /// The services that ran before the reboot, and so must run after it.
    pub services: Vec<String>,
    pub phase: Phase,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all_fields = "camelCase")]
pub(crate) enum Phase {
    /// The image is fetched while the node still works.
    #[default]
    Staging,
    /// Left when the node is drained, if it needs to be.
    Staged,
    Writing,
    /// Left by the next boot.
    Rebooting,
    /// Left when the cluster calls the node ready, or the host is shown to be unhealthy.
    OnTrial {
        /// The boots in which the services have been waited for.
        boots: Vec<String>,
        services_run: bool,
    },
    /// Nothing is undone from here on.
    Accepted,
    RollingBack(Rollback),
    /// Left when another config is wanted, or a person clears the Node's state.
    Failed {
        cause: String,
        /// The host runs what it ran before, so it can take pods again.
        is_restored: bool,
        /// The Node has shown it, so a Node that no longer does was cleared.
        is_reported: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rollback {
    pub cause: String,
    /// The update was only interrupted, and begins again afterwards.
    pub is_retried: bool,
    /// The boot from which the previous deployment was asked for.
    pub left_in: Option<String>,
    /// The boot in which the files were put back.
    pub restored_in: Option<String>,
}

pub(crate) fn load<T: DeserializeOwned>(host: &Host, path: &str) -> Result<Option<T>, Error> {
    let parse =
        |json: Vec<u8>| serde_json::from_slice(&json).map_err(|e| Error::bad_json(path, &e));
    host.read(path)?.map(parse).transpose()
}

pub(crate) fn store(host: &Host, path: &str, value: &impl Serialize) -> Result<(), Error> {
    let json = serde_json::to_vec(value).map_err(|error| Error::bad_json(path, &error))?;
    let entry = Entry::file(json, 0o600);
    match host.put(path, &entry) {
        Err(error) if error.is_full_disk() => {
            host.remove(RESERVE)?;
            host.put(path, &entry)
        }
        result => result,
    }
}

/// Fails on a disk that is full already, before the node is disturbed.
pub(crate) fn begin(host: &Host, target: &Target, update: &Update) -> Result<(), Error> {
    store(host, TARGET, target)?;
    host.put(RESERVE, &Entry::file(vec![0; RESERVE_BYTES], 0o600))?;
    store(host, UPDATE, update)
}

pub(crate) fn end(host: &Host) -> Result<(), Error> {
    [UPDATE, TARGET, RESERVE].into_iter().try_for_each(|path| host.remove(path))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_stored_journal_is_read_with_or_without_its_later_fields() {
        let deployment = json!({
            "id": "a.0", "image": "r.example/os:1", "digest": null, "packages": [], "removedPackages": [],
        });
        let first = json!({
            "to": {"config": "new", "image": null, "stream": "rhel-10"},
            "change": {
                "os": null, "paths": ["/etc/a"], "units": {"a.service": true}, "drains": true,
                "reboots": true, "refreshes": ["Trust"],
            },
            "boot": "1", "previous": deployment, "staged": null, "services": ["kubelet.service"],
            "undo": {"files": {"/etc/a": false}, "directories": [], "units": {"a.service": false}},
            "phase": {"name": "OnTrial", "boots": ["2"], "servicesRun": false},
        });
        let read = |stored: &Value| json!(Update::deserialize(stored).unwrap());
        assert_eq!(read(&first)["phase"], first["phase"]);

        let later = json!({
            "change": {"reenabled": ["a.service"], "adopted": ["/etc/b"], "unsettled": ["/etc/c"]},
            "undo": {"reenabled": ["a.service"]}, "isSettled": true, "settledIn": "2",
        });
        let whole = osstream_lab::manifest::merged(first, later);
        assert_eq!(read(&whole), whole);
    }
}
