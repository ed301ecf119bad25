//! What differs for our own NodePools, whose streams are whatever their owner has images for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{UsageError, boot_pin};
use crate::model::{NodePool, PoolApi, Snapshot};

/// Fails unless the pool, as it will be, can be moved to the stream at all.
pub(super) fn require_movable(
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
    to: &str,
) -> Result<(), UsageError> {
    // A node's label holds its pool's name without the namespace.
    let is_twin = |other: &&Arc<NodePool>| {
        other.key.namespace != old.key.namespace
            && [&old.key.name, &future.key.name].contains(&&other.key.name)
    };
    match seen.node_pools.values().find(is_twin) {
        Some(twin) => Err(UsageError::new(
            format!(
                "the nodes of {} cannot be told apart from those of {}",
                twin.object(),
                old.key.sibling(twin.key.name.clone())
            ),
            "keep the names of Docker pools different across namespaces",
        )),
        None => require_stream(seen, future, to),
    }
}

/// Fails where the source tells which streams have an image, and this is none of them. Where it
/// does not, the operator decides, before anything is cordoned.
fn require_stream(seen: &Snapshot, pool: &NodePool, to: &str) -> Result<(), UsageError> {
    if pool.api != PoolApi::Own || boot_pin::is_pinned(&pool.manifest) {
        return Ok(());
    }
    let listed = pool.manifest["spec"]["bootImages"].as_array().into_iter().flatten();
    let lists = seen.host.values().filter_map(|holder| holder.boot_images.as_ref()?.as_ref().ok());
    let published = seen.catalog.iter().flat_map(|catalog| &catalog.available);
    let known: BTreeSet<&str> = (listed.filter_map(|entry| entry["stream"].as_str()))
        .chain(lists.flat_map(|list| list.streams.keys()).map(String::as_str))
        .chain(published.map(|name| &**name))
        .collect();
    if known.is_empty() || known.contains(to) {
        return Ok(());
    }
    Err(UsageError::new(
        format!("{} has no image of a stream {to:?}", pool.object()),
        format!(
            "give --to one of: {}; or name its image with --image, or in spec.bootImages",
            Vec::from_iter(known).join(", ")
        ),
    ))
}
