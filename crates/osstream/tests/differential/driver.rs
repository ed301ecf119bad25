//! Carries out a move without any of the product's code: new nodes, cordons, evictions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::object::*;
use serde_json::{Value, json};

use crate::case::Workload;
use crate::cluster::{Cluster, StallCount, pods_of};
use crate::objects;
use crate::rng::Rng;

/// A workload that comes back to the old nodes this often is taken to do so for ever.
const RETURNS_ALLOWED: usize = 3;

/// For each workload that stalled the move, what the control plane says of it. Empty if the move
/// finished: the old nodes hold nothing movable, and each workload is as ready as before.
pub type Stalls = BTreeMap<String, String>;

struct Progress<'a> {
    app: &'a Workload,
    ready_before: usize,
    first_pods: BTreeSet<String>,
    returned: BTreeSet<String>,
    refusal: Option<String>,
}

/// `last` names workloads that stay until no other can move, as a long grace period would have it.
pub async fn drive(cluster: &Cluster<'_>, rng: &mut Rng, last: &[String]) -> Result<Stalls> {
    let case = cluster.case;
    let before = cluster.list(kind::POD).await?;
    let start = |app| Progress {
        app,
        ready_before: pods_of(app, &before).filter(|pod| is_ready(pod)).count(),
        first_pods: pods_of(app, &before).map(|pod| uid(pod).to_owned()).collect(),
        returned: BTreeSet::new(),
        refusal: None,
    };
    let mut workloads: Vec<Progress> = case.workloads.iter().map(start).collect();
    cluster.create(objects::new_nodes(case)).await?;
    cluster.wait_for_daemons().await?;
    cordon(cluster).await?;

    let (mut stall_count, mut holding) = (StallCount::new(), !last.is_empty());
    loop {
        let pods = cluster.next_poll(&stall_count).await?;
        if workloads.iter().all(|workload| workload.trouble(&pods).is_none()) {
            return Ok(Stalls::new());
        }
        // Read before evicting, so that a refusal is known to come from a budget that is current.
        let is_quiet = cluster.is_quiet(&pods).await?;
        let mut evicted = false;
        rng.shuffle(&mut workloads);
        for workload in workloads.iter_mut().filter(|w| !(holding && last.contains(&w.app.name))) {
            evicted |= workload.evict(cluster, &pods).await?;
        }
        if is_quiet
            && !evicted
            && !std::mem::take(&mut holding)
            && cluster.stays_unchanged(&pods, &mut stall_count).await?
        {
            let stall = |w: &Progress| Some((w.app.name.clone(), w.trouble(&pods)?));
            return Ok(workloads.iter().filter_map(stall).collect());
        }
    }
}

async fn cordon(cluster: &Cluster<'_>) -> Result<()> {
    let nodes: Vec<_> = (0..cluster.case.old_nodes).map(|n| cluster.case.old_node(n)).collect();
    for node in &nodes {
        cluster.api.patch(kind::NODE, node, &json!({"spec": {"unschedulable": true}})).await?;
    }
    let is_tainted = |node: &Value| {
        items(&node["spec"]["taints"]).any(|t| t["key"] == "node.kubernetes.io/unschedulable")
    };
    for node in &nodes {
        cluster.api.wait_for(kind::NODE, node, is_tainted).await?;
    }
    Ok(())
}

fn is_on_old_node(pod: &Value) -> bool {
    node_of(pod).contains("-old-")
}

impl Progress<'_> {
    async fn evict(&mut self, cluster: &Cluster<'_>, pods: &[Value]) -> Result<bool> {
        let app = self.app;
        let mut left: Vec<_> =
            pods_of(app, pods).filter(|p| is_on_old_node(p) && !is_deleting(p)).collect();
        let came_back =
            left.iter().map(|pod| uid(pod)).filter(|uid| !self.first_pods.contains(*uid));
        self.returned.extend(came_back.map(str::to_owned));
        if self.returned.len() >= RETURNS_ALLOWED * app.replicas {
            return Ok(false);
        }
        left.sort_by_key(|pod| is_ready(pod));
        let has_budget = cluster.case.budgets.iter().any(|budget| budget.apps.contains(&app.name));
        let floor = self.ready_before.saturating_sub((self.ready_before / 4).max(1));
        let mut ready = pods_of(app, pods).filter(|pod| is_ready(pod)).count();
        let mut evicted = false;
        for pod in left {
            if !has_budget && is_ready(pod) && ready <= floor {
                break;
            }
            // A StatefulSet's next pod has the same name.
            let eviction = json!({
                "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)},
                "deleteOptions": {"preconditions": {"uid": uid(pod)}},
            });
            let path = format!("{}/eviction", kind::POD.path(&key(pod)));
            self.refusal = cluster.api.post(&path, &eviction).await.err().map(|e| format!("{e:#}"));
            if self.refusal.is_some() {
                break;
            }
            ready -= usize::from(is_ready(pod));
            evicted = true;
        }
        Ok(evicted)
    }

    fn trouble(&self, pods: &[Value]) -> Option<String> {
        let own: Vec<_> = pods_of(self.app, pods).collect();
        let is_short = own.iter().filter(|pod| is_ready(pod)).count() < self.ready_before;
        let left = own.iter().find(|pod| is_on_old_node(pod));
        let pending = own.iter().find(|pod| node_of(pod).is_empty());
        Some(match (pending, left, &self.refusal) {
            (Some(pod), ..) if is_short => {
                text(&condition(pod, "PodScheduled")["message"]).to_owned()
            }
            _ if is_short => "not recreated".to_owned(),
            (_, None, _) => return None,
            (_, Some(pod), _) if is_deleting(pod) => "terminating".to_owned(),
            (_, _, Some(refusal)) => format!("eviction refused: {refusal}"),
            _ => "came back".to_owned(),
        })
    }
}
