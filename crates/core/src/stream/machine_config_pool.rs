//! The Machine Config Operator's rules: which pool owns a node, and which stream a pool runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use semver::Version;

use super::{RHEL_9, RHEL_10, Source};
use crate::model::{ClusterVersion, MachineConfigPool, Name, Node, Snapshot, Target};
use crate::profile::rhel_of_release;

pub const MASTER: &str = "master";
pub const WORKER: &str = "worker";
pub const ARBITER: &str = "arbiter";

/// Why no MachineConfigPool configures a node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmanaged {
    #[error("no pool selects it")]
    NoPool,
    #[error("it runs Windows")]
    Windows,
    #[error("several custom pools select it: {}", .0.join(", "))]
    SeveralCustomPools(Vec<Name>),
}

/// The one pool that configures a node, of all those that select it.
pub fn owner<'a>(snapshot: &'a Snapshot, node: &Node) -> Result<&'a Name, Unmanaged> {
    if node.labels.get("kubernetes.io/os").is_some_and(|os| &**os == "windows") {
        return Err(Unmanaged::Windows);
    }
    let selects = |pool: &&Arc<MachineConfigPool>| {
        (pool.node_selector.as_ref()).is_some_and(|s| !s.0.is_empty() && s.matches(&node.labels))
    };
    // Here, unlike in `desired_stream`, the arbiter pool counts as a custom one.
    let (built_in, custom): (Vec<&Name>, Vec<&Name>) = (snapshot.machine_config_pools.values())
        .filter(selects)
        .map(|pool| &pool.name)
        .partition(|name| [MASTER, WORKER].contains(&&***name));
    if custom.len() > 1 {
        return Err(Unmanaged::SeveralCustomPools(custom.into_iter().cloned().collect()));
    }
    let master = built_in.iter().find(|name| &****name == MASTER);
    master.or(custom.first()).or(built_in.first()).copied().ok_or(Unmanaged::NoPool)
}

/// The nodes of every pool, by name. A pool without nodes has an empty list.
pub fn members(snapshot: &Snapshot) -> BTreeMap<Name, Vec<Arc<Node>>> {
    let mut members: BTreeMap<Name, Vec<Arc<Node>>> =
        snapshot.machine_config_pools.keys().map(|name| (name.clone(), Vec::new())).collect();
    for node in snapshot.nodes.values() {
        if let Ok(pool) = owner(snapshot, node) {
            members.entry(pool.clone()).or_default().push(node.clone());
        }
    }
    members
}

/// Whether a node has booted the stream. osstream's agent reports the stream once it has checked
/// the image's digest, which also works for streams that `osImage` does not reveal.
pub fn runs(node: &Node, stream: &str) -> bool {
    match &node.current_stream {
        Some(current) => **current == *stream,
        None => Target::stream(stream).is_met_by(node) == Some(true),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DesiredStream {
    pub stream: Name,
    pub source: Source,
}

/// The stream that a pool's config is rendered for; `None` if nothing in the snapshot shows it.
pub fn desired_stream(snapshot: &Snapshot, pool: &MachineConfigPool) -> Option<DesiredStream> {
    let is_custom = ![MASTER, WORKER, ARBITER].contains(&&*pool.name);
    let worker = snapshot.machine_config_pools.get(WORKER).filter(|_| is_custom);
    let candidates = [
        (pool.spec_stream.clone(), Source::Explicit),
        (worker.and_then(|worker| worker.spec_stream.clone()), Source::Inherited),
        (snapshot.catalog.as_ref().and_then(|c| c.default.clone()), Source::ClusterDefault),
        (pool.status_stream.clone(), Source::Observed),
        (snapshot.cluster_version.as_deref().and_then(release_default), Source::ReleaseDefault),
    ];
    candidates
        .into_iter()
        .find_map(|(stream, source)| Some(DesiredStream { stream: stream?, source }))
}

/// The default stream by the cluster's release, for when no `OSImageStream` was read.
fn release_default(cluster: &ClusterVersion) -> Option<Name> {
    let release = Version::parse(cluster.version.as_deref()?).ok()?;
    if release.pre.contains("okd") {
        // Before 5.0, OKD's OS does not follow from its version: it was Fedora for years.
        return (release.major >= 5).then(|| "centos-10".into());
    }
    if release.major < 5 {
        return Some(format!("rhel-{}", rhel_of_release(release.major, release.minor)).into());
    }
    let installed = cluster.install_version.as_deref().and_then(|v| Version::parse(v).ok());
    Some(if installed.unwrap_or(release).major == 4 { RHEL_9 } else { RHEL_10 }.into())
}
