//! Contents that cannot be applied to any host. Rendering refuses them and names the MachineConfig;
//! the agent checks again.

use std::path::Path;

use osstream_api::machine_configuration::MachineConfigSpec;
use osstream_layering::packages;
use serde_json::Value;

use crate::ignition::{entries, text};

/// Virtual file systems, and the agent's own directories.
const RESERVED: [&str; 5] = ["/proc", "/sys", "/dev", "/var/lib/osstream", "/etc/.osstream-undo"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("{path} lies in {place}; choose another path")]
    Path { path: String, place: &'static str },
    #[error("the passwordHash of {0} is not a valid hash")]
    Password(String),
    #[error(transparent)]
    Extension(#[from] osstream_layering::Error),
}

/// `real` is `path` after resolving the host's symbolic links.
pub fn check_path(path: &str, real: &Path) -> Result<(), Unfit> {
    let place = RESERVED.into_iter().find(|place| real.starts_with(place));
    place.map_or(Ok(()), |place| Err(Unfit::Path { path: path.into(), place }))
}

/// `config` is in spec 3.
pub fn check_ignition(config: &Value) -> Result<(), Unfit> {
    let mut paths = entries(&config["storage"]["files"]).map(|file| text(&file["path"]));
    paths.try_for_each(|path| check_path(path, path.as_ref()))?;
    let mut users = entries(&config["passwd"]["users"]);
    let broken = users.find(|user| text(&user["passwordHash"]).contains([':', '\n']));
    broken.map_or(Ok(()), |user| Err(Unfit::Password(text(&user["name"]).into())))
}

/// Refuses unknown extensions. Those that the pool already has are accepted, since the operator
/// that installed them may know more extensions than osstream.
pub(crate) fn check_extensions(
    spec: &MachineConfigSpec,
    previous: Option<&MachineConfigSpec>,
) -> Result<(), Unfit> {
    let had = previous.and_then(|spec| spec.extensions.as_deref()).unwrap_or_default();
    let mut added = spec.extensions.iter().flatten().filter(|name| !had.contains(name));
    Ok(added.try_for_each(|name| packages::extension(name).map(drop))?)
}
