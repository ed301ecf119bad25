//! Counts nodes by pool and by the stream that they run, for the metrics. It writes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::runtime::reflector::Store;
use kube::{Resource, ResourceExt};
use osstream_api::machine_configuration::MachineConfigPool;
use osstream_core::stream;
use serde::Deserialize;

use super::Entry;
use crate::context::Context;
use crate::install::{Permission, Where};
use crate::kinds;
use crate::membership::{Membership, labelled};
use crate::metrics::{GaugeInfo, Labels};

pub(super) const ENTRY: Entry = Entry {
    name: "node-census",
    standalone: false,
    permissions: &[
        Permission::new(Where::Cluster, "", "nodes", Permission::WATCH),
        Permission::on(kinds::POOL, Permission::WATCH),
    ],
    may_run: |_| Ok(()),
    run: |context| run(context).boxed(),
};

const NODES: GaugeInfo = ("nodes", "Nodes, by their pool and by the stream that their OS reports.");

/// A Node without the image lists and conditions that make up most of its size.
#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = Node)]
struct SlimNode {
    metadata: ObjectMeta,
    #[serde(default)]
    status: SlimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SlimStatus {
    node_info: SlimInfo,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SlimInfo {
    os_image: String,
}

async fn run(context: Arc<Context>) {
    let (nodes, watch_nodes) = context.cache::<SlimNode>(ENTRY.name);
    let (pools, watch_pools) = context.cache::<MachineConfigPool>(ENTRY.name);
    let has_pools = context.survey.serves(kinds::POOL);
    let show = async {
        // Until both lists are in, a count would be wrong rather than missing.
        if nodes.wait_until_ready().await.is_ok()
            && (!has_pools || pools.wait_until_ready().await.is_ok())
        {
            let _gauge = context.metrics.export(NODES, move || count(&nodes, &pools));
            std::future::pending().await
        }
    };
    let watch_pools = async {
        if has_pools {
            watch_pools.await;
        }
    };
    context.stop.run_until_cancelled(async { tokio::join!(watch_nodes, watch_pools, show) }).await;
}

fn count(nodes: &Store<SlimNode>, pools: &Store<MachineConfigPool>) -> Vec<(Labels, i64)> {
    let membership = Membership::of(&pools.state());
    let mut counts: BTreeMap<Labels, i64> = BTreeMap::new();
    for slim in nodes.state() {
        let node = labelled(slim.labels());
        let pool = node.pool().map(|pool| &**pool).or(membership.owner(&*slim));
        let runs = stream::stream_of(&slim.status.node_info.os_image).unwrap_or_default();
        let pool = pool.map(ToString::to_string).unwrap_or_default();
        *counts.entry(vec![("pool", pool), ("stream", runs)]).or_default() += 1;
    }
    counts.into_iter().collect()
}
