//! RHEL 10 ships no runc, so a node that is told to use it starts no container.

use kube::ResourceExt;
use osstream_api::machine_configuration::MachineConfig;
use osstream_api::v1alpha1::ImageOrigin;
use osstream_core::model::host::CRIO_DROP_INS;
use osstream_core::text::some_of;
use serde_json::Value;

use crate::contents::Decoder;
use crate::ignition::{entries, text};
use crate::pool_images::PoolImages;
use crate::{crio, runtime_config};

const STREAMS_WITHOUT_RUNC: [&str; 2] = ["rhel-10", "centos-10"];

/// The file that makes runc the default runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuncUse {
    path: String,
    author: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuncError {
    #[error(
        "runc is not available on {stream}, and {} makes it the default runtime in {}; switch to \
         crun first, or choose another stream", .by.author, .by.path
    )]
    Unavailable { stream: String, by: RuncUse },
    #[error("{author}: cannot tell whether {path} chooses runc, since {why}; give it a valid body")]
    Unreadable { author: String, path: String, why: String },
}

impl RuncUse {
    /// `stream` is the image's label `io.openshift.os.streamclass`. An image without one passes.
    pub fn check(&self, stream: Option<&str>) -> Result<(), RuncError> {
        match stream.filter(|stream| STREAMS_WITHOUT_RUNC.contains(stream)) {
            Some(stream) => Err(RuncError::Unavailable { stream: stream.into(), by: self.clone() }),
            None => Ok(()),
        }
    }
}

/// Fails if the pool uses runc on a stream that lacks it. If a MachineConfig overrides the OS
/// image, it returns the use of runc instead, for the caller to check against that image's label.
pub(crate) fn check(
    ignition: &Value,
    configs: &[&MachineConfig],
    images: &PoolImages,
) -> Result<Option<RuncUse>, RuncError> {
    let stream = images.stream.as_deref();
    if images.origin == ImageOrigin::MachineConfig {
        return find(ignition, configs);
    } else if stream.is_some_and(|stream| STREAMS_WITHOUT_RUNC.contains(&stream))
        && let Some(found) = find(ignition, configs)?
    {
        found.check(stream)?;
    }
    Ok(None)
}

/// CRI-O reads its drop-ins in the order of their names, and the last to name a runtime wins.
fn find(ignition: &Value, configs: &[&MachineConfig]) -> Result<Option<RuncUse>, RuncError> {
    let files = entries(&ignition["storage"]["files"]).map(|file| (text(&file["path"]), file));
    let mut drop_ins: Vec<_> = files.filter(|(path, _)| path.starts_with(CRIO_DROP_INS)).collect();
    drop_ins.sort_by_key(|(path, _)| *path);

    let (mut decoder, mut last) = (Decoder::new(), None);
    for (path, file) in drop_ins {
        let unreadable = |why: String| RuncError::Unreadable {
            author: author(path, configs),
            path: path.into(),
            why,
        };
        let body = decoder.decode_file(file).map_err(|why| unreadable(why.to_string()))?;
        let runtime = crio::default_runtime(&osstream_encoding::text::searchable(&body));
        if let Some(runtime) = runtime.map_err(|why| unreadable(why.to_string()))? {
            last = Some((path, runtime));
        }
    }
    let chosen = last.filter(|(_, runtime)| runtime == "runc");
    Ok(chosen.map(|(path, _)| RuncUse { path: path.into(), author: author(path, configs) }))
}

/// The object that a person would edit to change a file.
fn author(path: &str, configs: &[&MachineConfig]) -> String {
    let writes = |config: &&&MachineConfig| {
        let mut files = config.spec.config.iter().flat_map(|c| entries(&c["storage"]["files"]));
        files.any(|file| file["path"] == path)
    };
    let Some(config) = configs.iter().rfind(writes) else { return "a MachineConfig".into() };
    match some_of(runtime_config::owners(config)) {
        owners if owners.is_empty() => format!("MachineConfig {}", config.name_any()),
        owners => format!("ContainerRuntimeConfig {owners}"),
    }
}
