//! The state that the agent stores on the host. Each step of an update is recorded before it is
//! taken, so that a restarted agent or the rollback unit can finish or undo the update.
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
/// Reserved space. It is deleted when the disk is full, so that a failure or a rollback can still
/// be recorded.
const RESERVE: &str = "/var/lib/osstream/reserve";
/// Several times the journal of an update that writes a thousand files.
const RESERVE_BYTES: usize = 1 << 20;

/// A rendered config. The host stores all of it, because the cluster's copy is deleted with its
/// pool. It has no `Debug`, since it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct RenderedConfig {
    pub version: NodeVersion,
    pub spec: MachineConfigSpec,
}

impl RenderedConfig {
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
    /// The ID of the boot in which the update began. `previous` is the deployment of that boot.
    pub boot: String,
    pub previous: Deployment,
    /// `None` before staging, and where the OS does not change.
    pub staged: Option<Deployment>,
    /// How to revert the files. During staging it covers only those written for the pull.
    pub undo: Undo,
    /// Whether the post-boot step has run in the new deployment.
    #[serde(default, rename = "isSettled")]
    pub is_post_boot_done: bool,
    /// The boot in which the post-boot step changed something. That boot's services started without
    /// the change, so the host reboots once more.
    #[serde(default, rename = "settledIn")]
    pub post_boot_changed_in: Option<String>,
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
    /// Ends when the node is drained, or at once if the update needs no drain.
    Staged,
    Writing,
    /// Ends with the next boot.
    Rebooting,
    /// Ends when the Node is Ready, or the host proves unhealthy.
    OnTrial {
        /// The boots during which the agent has waited for the services.
        boots: Vec<String>,
        services_run: bool,
    },
    /// Nothing is undone from here on.
    Accepted,
    RollingBack(Rollback),
    /// Ends when another config is desired, or an administrator clears the Node's state annotation.
    Failed {
        cause: String,
        /// The host runs what it ran before, so it can take pods again.
        is_restored: bool,
        /// The Node has shown the failure. If it no longer does, an administrator has cleared it.
        is_reported: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rollback {
    pub cause: String,
    /// The update was only interrupted, and begins again afterwards.
    pub is_retried: bool,
    /// The boot in which the agent asked to boot the previous deployment.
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
pub(crate) fn begin(host: &Host, target: &RenderedConfig, update: &Update) -> Result<(), Error> {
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
