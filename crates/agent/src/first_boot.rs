//! The files that the Ignition endpoint leaves on a new machine.

use std::collections::BTreeMap;

use osstream_api::machine_configuration::{MachineConfig, NodeVersion, node_annotation};
use osstream_layering::{ARCHITECTURES, Architecture};
use osstream_machine_config::first_boot::{JOIN_KEY, join_proof};
use osstream_machine_config::keys::STREAM;

use crate::journal::{CURRENT, load};
use crate::{Error, Host, RenderedConfig};

/// The config without its Ignition part. The file exists until the first boot has applied the
/// config's OS settings.
pub(crate) const PENDING: &str = "/etc/ignition-machine-config-encapsulated.json";
const WHOLE_CONFIG: &str = "/etc/mcs-machine-config-content.json";
const ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";

fn annotations(host: &Host) -> Result<BTreeMap<String, String>, Error> {
    Ok(load(host, ANNOTATIONS)?.unwrap_or_default())
}

/// The config whose files Ignition wrote.
pub(crate) fn written_by_ignition(host: &Host) -> Result<Option<RenderedConfig>, Error> {
    let Some(MachineConfig { metadata, spec }) = load(host, WHOLE_CONFIG)? else { return Ok(None) };
    let annotations = annotations(host)?;
    let noted = NodeVersion::read(&annotations, node_annotation::CURRENT).unwrap_or_default();
    // A machine whose architecture the layered image lacks starts on the stream's image. Its Node
    // then causes a new build.
    let is_built_for_it = annotations.get(ARCHITECTURES).is_none_or(|built| {
        Architecture::own().is_ok_and(|own| built.split(',').any(|name| name.trim() == own.name()))
    });
    let version = NodeVersion {
        config: metadata.name.unwrap_or(noted.config),
        image: noted.image.filter(|_| is_built_for_it),
        stream: noted.stream.or_else(|| metadata.annotations?.remove(STREAM)),
    };
    Ok(Some(RenderedConfig { version, spec }))
}

/// What a machine that has not finished its first boot should run.
pub fn pending(host: &Host) -> Result<Option<RenderedConfig>, Error> {
    // The first deployment's `/etc` keeps the file, and someone may boot that one again.
    if !host.exists(PENDING) || host.exists(CURRENT) {
        return Ok(None);
    }
    let missing = || Error::Refused(format!("{PENDING} is there, but {WHOLE_CONFIG} is not"));
    written_by_ignition(host)?.ok_or_else(missing).map(Some)
}

/// The config that the machine first booted with. Its name tells the pool.
pub(crate) fn first_config(host: &Host) -> Result<Option<String>, Error> {
    Ok(annotations(host)?.remove(node_annotation::FIRST_CONFIG))
}

/// Shows the operator that this node booted with its pool's token.
pub(crate) fn proof_of_pool(host: &Host, node: &str) -> Result<Option<String>, Error> {
    Ok(host.read(JOIN_KEY)?.map(|key| join_proof(&key, node)))
}

pub(crate) fn signing_keys(host: &Host) -> Result<Option<String>, Error> {
    Ok(annotations(host)?.remove(node_annotation::SIGNING_KEYS))
}

pub(crate) fn finish(host: &Host) -> Result<(), Error> {
    host.remove(PENDING)
}
