//! HyperShift's NodePool.

use osstream_core::model::{Key, labels};

use super::writer::PoolWriter;
use crate::actions::Executor;
use crate::catalog;
use crate::connection::Connection;
use crate::error::Error;
use crate::query::{CONFIG_MAPS, CRDS, HOSTED_CLUSTERS, NODE_POOLS, Query, Resource};
use crate::sites::Members;
use crate::view::{Depth, Part, records_in};

pub(super) struct HyperShift;

impl PoolWriter for HyperShift {
    fn resource(&self, _: &Executor) -> Result<Resource, Error> {
        Ok(NODE_POOLS)
    }
}

pub(crate) fn hosted_cluster(key: &Key) -> Query {
    Query::within(HOSTED_CLUSTERS, &key.namespace).named(&key.name)
}

/// The lists that describe the pools of the hosted cluster `key`.
pub(crate) fn parts(connection: &Connection, key: &Key, depth: Depth) -> Vec<Part> {
    let once = |query| Part::once(connection, query);
    let mut pools = Part::followed(connection, Query::within(NODE_POOLS, &key.namespace), None);
    pools.feed.members = Some(Members::Of(key.name.clone()));
    let not_records = format!("!{}", labels::MIGRATION);
    let mut parts = vec![
        once(hosted_cluster(key)),
        once(Query::all(CRDS).named(&NODE_POOLS.name())),
        once(Query::within(CONFIG_MAPS, &key.namespace).labelled(&not_records)),
        Part::followed(connection, records_in(&key.namespace), None),
        pools,
    ];
    if depth == Depth::Everything {
        parts.extend(catalog::boot_image_lists(&key.namespace).map(once));
    }
    parts
}
