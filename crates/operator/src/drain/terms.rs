//! What may be lost or go down in the drain of a pool's nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use osstream_api::machine_configuration::MachineConfigPool;
use osstream_api::v1alpha1::NodePool;
use osstream_core::checks::parse_waiver;
use osstream_core::finding::Waiver;
use osstream_core::migration::{DrainNodes, NodeChange, Plan, Record, StageStep, Timeouts, Work};
use osstream_core::model::{Key, Name};

use crate::controllers::node_pool::docker::{DRAINING, FOR_REMOVAL, POOL_UID};
use crate::membership::Membership;
use crate::records;

/// On a pool: the waivers for its drains, as `--accept` takes them.
pub(crate) const ACCEPT: &str = "osstream.dev/accept";

/// Whose nodes are drained.
#[derive(Clone, Copy)]
pub(crate) enum Pools {
    MachineConfig,
    Docker,
}

/// A node's pool, and what follows its drain.
struct Owner {
    pool: Key,
    accept: Option<String>,
    change: NodeChange,
}

/// The plan for each set of nodes that drain on the same terms, or why they have none.
pub(super) type Plans = Vec<(BTreeSet<String>, Result<Plan, String>)>;

pub(super) async fn plans(
    client: &Client,
    pools: Pools,
    nodes: &BTreeSet<String>,
) -> kube::Result<Plans> {
    let mut found = Vec::new();
    for name in nodes {
        found.extend(Api::<Node>::all(client.clone()).get_metadata_opt(name).await?);
    }
    let (mut records, mut plans) = (BTreeMap::new(), Plans::new());
    for (node, owner) in found.iter().zip(pools.owners(client, &found).await?) {
        if !records.contains_key(&owner.pool) {
            records.insert(owner.pool.clone(), records::moving(client, &owner.pool).await?);
        }
        let plan = plan(&owner, records.get(&owner.pool).and_then(Option::as_ref));
        match plans.iter_mut().find(|(_, other)| *other == plan) {
            Some((nodes, _)) => drop(nodes.insert(node.name_any())),
            None => plans.push(([node.name_any()].into(), plan)),
        }
    }
    for (nodes, plan) in &mut plans {
        if let Ok(Plan { work: Work::Drain(work), .. }) = plan {
            work.nodes = nodes.iter().map(|node| Name::from(&**node)).collect();
        }
    }
    Ok(plans)
}

impl Pools {
    async fn owners(
        self,
        client: &Client,
        nodes: &[PartialObjectMeta<Node>],
    ) -> kube::Result<Vec<Owner>> {
        fn owner(pool: Option<&impl ResourceExt>, change: NodeChange) -> Owner {
            let key = pool.map(|it| Key::new(it.namespace().unwrap_or_default(), it.name_any()));
            let accept = pool.and_then(|pool| pool.annotations().get(ACCEPT).cloned());
            Owner { pool: key.unwrap_or_default(), accept, change }
        }
        let all = ListParams::default();
        Ok(match self {
            Self::MachineConfig => {
                let pools = Api::<MachineConfigPool>::all(client.clone()).list(&all).await?;
                let pools = Vec::from_iter(pools.into_iter().map(Arc::new));
                let membership = Membership::of(&pools);
                let of = |node| {
                    let name = membership.owner(node);
                    let pool = pools.iter().find(|pool| pool.metadata.name.as_deref() == name);
                    owner(pool.map(|pool| &**pool), NodeChange::Update)
                };
                nodes.iter().map(of).collect()
            }
            Self::Docker => {
                let pools = Api::<NodePool>::all(client.clone()).list(&all).await?;
                let of = |node: &PartialObjectMeta<Node>| {
                    let label = |key| node.labels().get(key).map(String::as_str);
                    let pool =
                        pools.iter().find(|it| it.metadata.uid.as_deref() == label(POOL_UID));
                    let is_deleted = label(DRAINING) == Some(FOR_REMOVAL);
                    owner(pool, if is_deleted { NodeChange::Deletion } else { NodeChange::Update })
                };
                nodes.iter().map(of).collect()
            }
        })
    }
}

/// The plan, still without its nodes. No waiver lifts a PodDisruptionBudget.
fn plan(owner: &Owner, migration: Option<&Record>) -> Result<Plan, String> {
    let given = owner.accept.iter().flat_map(|list| list.split(',')).map(str::trim);
    let given = given.filter(|text| !text.is_empty()).map(parse_waiver);
    let mut accepted = given.collect::<Result<Vec<_>, _>>().map_err(|error| {
        format!("the annotation {ACCEPT} of pool {} is invalid: {error}", owner.pool)
    })?;
    accepted.extend(migration.iter().flat_map(|record| record.plan.accepted.clone()));
    let mut waive = |id: &str| accepted.push(Waiver { id: id.into(), ..Waiver::default() });
    // Such a pod waits for its node, which comes back.
    if owner.change == NodeChange::Update {
        waive("local-volume");
    }
    // A driver keeps workloads serving with surges and budgets of its own. The drain then evicts
    // what those allow, as the migration's plan rehearsed it.
    let is_driven = migration.is_some_and(|Record { progress, .. }| {
        let step = progress.stage.as_ref().map(|stage| stage.step);
        !progress.paused && progress.stopped.is_none() && step != Some(StageStep::AwaitingApproval)
    });
    if is_driven {
        ["implicit-budget", "workload-not-ready"].into_iter().for_each(waive);
    }
    let work = Work::Drain(DrainNodes { before: Some(owner.change), ..DrainNodes::default() });
    let plan = Plan::new(work, accepted, Timeouts::default(), Default::default());
    Ok(Plan { watched: !is_driven, ..plan })
}
