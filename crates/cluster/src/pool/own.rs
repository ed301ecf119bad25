//! The NodePool of `osstream.dev`.

use osstream_core::model::labels;

use super::writer::PoolWriter;
use crate::actions::Executor;
use crate::catalog;
use crate::connection::Connection;
use crate::error::Error;
use crate::query::{CONFIG_MAPS, OWN_POOLS, Query, Resource};
use crate::sites::Members;
use crate::view::{Depth, Part, records_in};

pub(super) struct Own;

impl PoolWriter for Own {
    fn resource(&self, _: &Executor) -> Result<Resource, Error> {
        Ok(OWN_POOLS)
    }

    /// A Docker pool has no workload cluster, and no Machines.
    fn has_machines(&self, executor: &Executor) -> bool {
        executor.workload.is_some()
    }
}

/// The lists of one namespace: its pools, the records, and the ConfigMaps and catalogs that pools use.
pub(crate) fn parts(
    connection: &Connection,
    namespace: &str,
    members: Members,
    depth: Depth,
) -> Vec<Part> {
    let followed = |query| Part::followed(connection, query, None);
    let not_records = format!("!{}", labels::MIGRATION);
    let mut pools = followed(Query::within(OWN_POOLS, namespace));
    pools.feed.members = Some(members);
    let mut parts = vec![
        Part::once(connection, Query::within(CONFIG_MAPS, namespace).labelled(&not_records)),
        followed(records_in(namespace)),
        pools,
    ];
    if depth == Depth::Everything {
        let catalogs = catalog::own_catalogs(namespace);
        parts.extend(catalogs.map(|query| Part::once(connection, query)));
    }
    parts
}
