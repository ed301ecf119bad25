//! The files that a host needs to reach registries. An image is pulled with the new config's
//! versions of them, since the update may be replacing an expired pull secret, mirror or CA.

use std::path::Path;

use crate::change::{Change, REGISTRIES, Refresh};
use crate::os::{KUBELET_AUTH, OSTREE_AUTH};

pub(crate) const ANCHORS: &str = "/etc/pki/ca-trust/source/anchors";
pub(crate) const REGISTRY_TRUST: &str = "/etc/containers/certs.d";
pub(crate) const REGISTRIES_DIR: &str = "/etc/containers/registries.conf.d";
const REGISTRY_PATHS: [&str; 9] = [
    KUBELET_AUTH,
    OSTREE_AUTH[1],
    REGISTRIES,
    REGISTRIES_DIR,
    REGISTRY_TRUST,
    ANCHORS,
    "/etc/containers/policy.json",
    "/etc/containers/registries.d",
    "/etc/docker/certs.d",
];

/// The part of a change that is written only for the pull, and reverted after it. No service is
/// reloaded for it.
pub(crate) fn for_pull(change: &Change) -> Change {
    let mut pull_files = Change::default();
    if change.brings_software() {
        let is_access =
            |path: &&String| REGISTRY_PATHS.iter().any(|p| Path::new(path).starts_with(p));
        pull_files.paths = change.paths.iter().filter(is_access).cloned().collect();
    }
    if pull_files.paths.iter().any(|path| path.starts_with(ANCHORS)) {
        pull_files.refreshes.insert(Refresh::Trust);
    }
    pull_files
}
