//! What a roll-out must know besides the pools and the nodes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use osstream_api::machine_configuration::node_annotation::POOL_PROOF;
use osstream_core::model::Key;
use osstream_core::text::some_of;

use super::nodes::{Nodes, claimed_pool, is_voter};
use crate::context::Context;
use crate::ignition::secrets::{Secrets, Unusable};
use crate::membership::Membership;
use crate::records;

const MIRROR_POD: &str = "kubernetes.io/config.mirror";

#[derive(Default)]
pub(super) struct Facts<'a> {
    /// The Node that this operator runs on.
    pub own_node: Option<&'a str>,
    /// The pool names no stream and inherits none, so it follows the catalog's default.
    pub follows_default: bool,
    /// The new nodes that have proved which pool they booted from.
    pub proven: BTreeSet<String>,
    /// Why no node may start, because the pool's migration is outside its windows.
    pub closed_window: Option<String>,
    /// The control plane's static pods that are not ready.
    pub unready_static_pods: Vec<String>,
}

impl Facts<'_> {
    pub async fn check_proofs(
        &mut self,
        context: &Context,
        membership: &Membership,
        nodes: &Nodes,
    ) -> kube::Result<()> {
        let claims = nodes.values().filter_map(|node| {
            Some((node.name(), claimed_pool(membership, node)?, node.annotation(POOL_PROOF)?))
        });
        let claims = Vec::from_iter(claims);
        let endpoint = context.settings.ignition.as_ref().filter(|_| !claims.is_empty());
        let Some(endpoint) = endpoint else { return Ok(()) };
        match Secrets::new(&context.client, &context.settings.namespace, endpoint).keys().await {
            Ok(keys) => {
                let proven = claims.iter().filter(|(node, pool, it)| keys.proves(pool, node, it));
                self.proven = proven.map(|(node, ..)| (*node).to_owned()).collect();
            }
            Err(Unusable::Request(error)) => return Err(error),
            Err(why) => tracing::warn!("cannot check which pool new nodes booted from: {why}"),
        }
        Ok(())
    }

    pub async fn read_window(&mut self, context: &Context, pool: &str) -> kube::Result<()> {
        let Some(record) = records::moving(&context.client, &Key::new("", pool)).await? else {
            return Ok(());
        };
        let now = Timestamp::now();
        let next = record.plan.policy.windows.at_or_after(now).filter(|it| !it.contains(&now));
        self.closed_window = next.map(|next| {
            let pools = some_of(record.plan.pools());
            format!("the next window of the migration of {pools} opens at {:.0}", next.start)
        });
        Ok(())
    }

    /// A Node is Ready long before its etcd member has caught up, which that pod's probe shows.
    pub async fn read_static_pods(
        &mut self,
        context: &Context,
        membership: &Membership,
        nodes: &Nodes,
    ) -> kube::Result<()> {
        let is_ready = |pod: &Pod| {
            let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
            conditions.any(|it| it.type_ == "Ready" && it.status == "True")
                || pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Succeeded")
        };
        for node in nodes.values().filter(|node| is_voter(membership, node)) {
            let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name()));
            let pods = Api::<Pod>::all(context.client.clone()).list(&on_node).await?;
            let unready = pods
                .iter()
                .filter(|pod| pod.annotations().contains_key(MIRROR_POD) && !is_ready(pod));
            self.unready_static_pods.extend(unready.map(|pod| format!("pod {}", pod.name_any())));
        }
        Ok(())
    }
}
