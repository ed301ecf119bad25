//! HyperShift's rules for the stream of a NodePool.

use semver::Version;

use super::{NODE_POOL_STREAMS, RHEL_9, RHEL_10};
use crate::model::{NodePool, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    // The first five messages repeat HyperShift's wording, so that one search finds both.
    #[error("stream \"rhel-10\" requires OCP >= 5.0, but release version is {0}")]
    ReleaseTooOld(String),
    #[error("stream \"rhel-10\" is incompatible with runc: RHEL 10 does not ship runc")]
    RuncConflict,
    #[error("unknown RHEL stream {0:?}; valid values are \"rhel-9\" and \"rhel-10\"")]
    UnknownStream(String),
    #[error(
        "OS stream downgrade from rhel-10 to rhel-9 is not allowed; create a new NodePool instead"
    )]
    Downgrade,
    #[error("osImageStream cannot be removed once set; create a new NodePool instead")]
    Removal,
    #[error("release version {0:?} is not a version such as 5.0.0")]
    BadVersion(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub release: &'a str,
    pub spec: Option<&'a str>,
    pub status: Option<&'a str>,
    /// The `OSStreams` feature gate.
    pub gate: bool,
    pub runc: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolved<'a> {
    pub stream: &'a str,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Explicit,
    /// The spec names no stream, so the pool keeps the one in its status.
    Observed,
    GateOff,
    ReleaseDefault,
    RuncFallback,
}

/// The stream that HyperShift gives a pool's next machine.
pub fn resolve(request: Request<'_>) -> Result<Resolved<'_>, StreamError> {
    unpinned(request.spec, request.status, request.gate)
        .map_or_else(|| table(request.release, request.spec, request.runc), Ok)
}

/// [`resolve`] for a pool of a snapshot. The feature gate counts as on unless the CRD was read and
/// lacks the field. If the release is unknown, the stream in the spec is trusted.
pub(crate) fn resolve_pool<'a>(
    snapshot: &Snapshot,
    pool: &'a NodePool,
) -> Result<Resolved<'a>, StreamError> {
    let spec = pool.spec_stream.as_deref();
    let release = release_of(snapshot, pool);
    if let (Some(stream), None) = (spec, &release) {
        return Ok(Resolved { stream, reason: Reason::Explicit });
    }
    let gate = snapshot.node_pool_streams.as_ref().is_none_or(|streams| !streams.is_empty());
    unpinned(spec, pool.status_stream.as_deref(), gate).map_or_else(
        || table(release.as_deref().unwrap_or(""), spec, uses_runc(snapshot, pool)),
        Ok,
    )
}

/// For a pool whose spec names no stream, its status and the feature gate take precedence over
/// [`table`].
fn unpinned<'a>(spec: Option<&str>, status: Option<&'a str>, gate: bool) -> Option<Resolved<'a>> {
    match (spec, status) {
        (None, Some(stream)) => Some(Resolved { stream, reason: Reason::Observed }),
        (None, None) if !gate => Some(Resolved { stream: RHEL_9, reason: Reason::GateOff }),
        _ => None,
    }
}

/// The stream by release, spec and runtime alone.
pub fn table<'a>(
    release: &str,
    spec: Option<&'a str>,
    runc: bool,
) -> Result<Resolved<'a>, StreamError> {
    let version = Version::parse(release).map_err(|_| StreamError::BadVersion(release.into()))?;
    let has_rhel_10 = version.major >= 5;
    let (stream, reason) = match spec {
        Some(name) if !NODE_POOL_STREAMS.contains(&name) => {
            return Err(StreamError::UnknownStream(name.into()));
        }
        Some(RHEL_10) if !has_rhel_10 => return Err(StreamError::ReleaseTooOld(release.into())),
        Some(RHEL_10) if runc => return Err(StreamError::RuncConflict),
        Some(name) => (name, Reason::Explicit),
        None if !has_rhel_10 => (RHEL_9, Reason::ReleaseDefault),
        None if runc => (RHEL_9, Reason::RuncFallback),
        None => (RHEL_10, Reason::ReleaseDefault),
    };
    Ok(Resolved { stream, reason })
}

/// Whether admission lets `spec.osImageStream` change from `old` to `new`.
pub fn check_transition(old: Option<&str>, new: Option<&str>) -> Result<(), StreamError> {
    match (old, new) {
        (Some(_), None) => Err(StreamError::Removal),
        (Some(RHEL_10), Some(RHEL_9)) => Err(StreamError::Downgrade),
        _ => Ok(()),
    }
}

/// What the stream adds to HyperShift's configuration hash. Nodes roll only when this changes,
/// and the release's default adds nothing, even when pinned.
pub fn hash_term<'a>(
    release: &str,
    spec: Option<&'a str>,
    runc: bool,
) -> Result<&'a str, StreamError> {
    let default = table(release, None, runc)?.stream;
    Ok(spec.filter(|stream| *stream != default).unwrap_or(""))
}

/// The release that a pool's next machine gets: from its image's tag, else from what the pool or
/// its cluster reports for that image.
pub(crate) fn release_of(snapshot: &Snapshot, pool: &NodePool) -> Option<String> {
    let of_cluster = || {
        let cluster = snapshot.hosted_cluster.as_ref()?;
        cluster.version.clone().filter(|_| cluster.release_image == pool.release_image)
    };
    let of_sibling = || {
        let mut pools = snapshot.node_pools.values();
        pools.find_map(|p| p.version.clone().filter(|_| p.release_image == pool.release_image))
    };
    version_in_tag(&pool.release_image).or_else(|| {
        pool.version.clone().or_else(of_cluster).or_else(of_sibling).map(|v| v.to_string())
    })
}

fn version_in_tag(image: &str) -> Option<String> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    let architectures = ["-x86_64", "-aarch64", "-ppc64le", "-s390x", "-multi"];
    let version = architectures.iter().find_map(|arch| tag.strip_suffix(arch)).unwrap_or(tag);
    Version::parse(version).is_ok().then(|| version.to_owned())
}

/// Whether HyperShift finds runc in the ConfigMaps of a pool's `spec.config`.
pub fn uses_runc(snapshot: &Snapshot, pool: &NodePool) -> bool {
    pool.config.iter().any(|name| {
        let config_map = pool.key.sibling(name.clone()).of_kind("ConfigMap");
        snapshot.host.get(&config_map).is_some_and(|config| config.selects_runc)
    })
}
