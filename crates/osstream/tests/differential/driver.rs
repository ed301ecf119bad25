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

/// A workload that comes back this often, and once more for each old node, is taken to do so for ever.
const RETURNS_ALLOWED: usize = 1;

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

/// The workloads in `first` move before any other begins, as the plan says. Those in `last` stay
/// until no other can move, as a long grace period would have it.
pub async fn drive(
    cluster: &Cluster<'_>,
    rng: &mut Rng,
    first: &[String],
    last: &[String],
) -> Result<Stalls> {
    let case = cluster.case;
    let before = cluster.list(kind::POD).await?;
    let start = |app| Progress {
        app,
        ready_before: pods_of(app, &before).filter(|p| is_ready(p) && !app.is_placeholder).count(),
        first_pods: pods_of(app, &before).map(|pod| uid(pod).to_owned()).collect(),
        returned: BTreeSet::new(),
        refusal: None,
    };
    let mut mover = Mover { cluster, workloads: case.workloads.iter().map(start).collect(), rng };
    let mut old_nodes: Vec<_> = (0..case.old_nodes).map(|n| case.old_node(n)).collect();
    if case.is_rolling {
        mover.rng.shuffle(&mut old_nodes);
        // Cluster API marks the nodes that it is going to replace.
        let taint =
            json!({"key": "node.cluster.x-k8s.io/outdated-revision", "effect": "PreferNoSchedule"});
        for node in &old_nodes {
            cluster.api.patch(kind::NODE, node, &json!({"spec": {"taints": [taint]}})).await?;
        }
        for (number, node) in old_nodes.iter().enumerate() {
            cluster.create(objects::new_node(case, number)).await?;
            cluster.wait_for_daemons().await?;
            cordon(cluster, std::slice::from_ref(node)).await?;
            let stalls = mover.empty(Some(node), &[], last).await?;
            if !stalls.is_empty() {
                return Ok(stalls);
            }
            delete(cluster, node).await?;
        }
    } else {
        let new_nodes = (0..case.new_nodes).flat_map(|number| objects::new_node(case, number));
        cluster.create(new_nodes.collect()).await?;
        cluster.wait_for_daemons().await?;
        cordon(cluster, &old_nodes).await?;
    }
    mover.empty(None, first, last).await
}

struct Mover<'a> {
    cluster: &'a Cluster<'a>,
    workloads: Vec<Progress<'a>>,
    rng: &'a mut Rng,
}

impl Mover<'_> {
    /// Empties all the old nodes, and waits for the replacements. With `only`, it drains that node
    /// as a controller does, which heeds nothing but budgets and waits for no replacement.
    async fn empty(
        &mut self,
        only: Option<&str>,
        first: &[String],
        last: &[String],
    ) -> Result<Stalls> {
        let Self { cluster, workloads, rng } = self;
        let (mut stall_count, mut holding) = (StallCount::new(), !last.is_empty());
        loop {
            let pods = cluster.next_poll(&stall_count).await?;
            let is_done = |workload: &Progress| match only {
                Some(node) => pods_of(workload.app, &pods).all(|pod| node_of(pod) != node),
                None => workload.trouble(&pods).is_none(),
            };
            if workloads.iter().all(is_done) {
                return Ok(Stalls::new());
            }
            let is_early = workloads.iter().any(|w| first.contains(&w.app.name) && !is_done(w));
            let is_due = |name: &String| match is_early {
                true => first.contains(name),
                false => !(holding && last.contains(name)),
            };
            // Read before evicting, so that a refusal is known to come from a current budget.
            let is_quiet = cluster.is_quiet(&pods).await?;
            let mut evicted = false;
            rng.shuffle(workloads);
            for workload in workloads.iter_mut().filter(|w| is_due(&w.app.name)) {
                evicted |= workload.evict(cluster, &pods, only).await?;
            }
            if is_quiet
                && !evicted
                && !std::mem::take(&mut holding)
                && cluster.stays_unchanged(&pods, &mut stall_count).await?
            {
                let mut stalls = Stalls::new();
                for workload in workloads.iter().filter(|workload| !is_done(workload)) {
                    let why = cluster.refusal(workload.app, &pods).await?;
                    let why = why.or_else(|| workload.trouble(&pods)).unwrap_or_default();
                    stalls.insert(workload.app.name.clone(), why);
                }
                return Ok(stalls);
            }
        }
    }
}

async fn cordon(cluster: &Cluster<'_>, nodes: &[String]) -> Result<()> {
    for node in nodes {
        cluster.api.patch(kind::NODE, node, &json!({"spec": {"unschedulable": true}})).await?;
    }
    let is_tainted = |node: &Value| {
        items(&node["spec"]["taints"]).any(|t| t["key"] == "node.kubernetes.io/unschedulable")
    };
    for node in nodes {
        cluster.api.wait_for(kind::NODE, node, is_tainted).await?;
    }
    Ok(())
}

/// The garbage collector would take a minute over the pods that are left on the node.
async fn delete(cluster: &Cluster<'_>, node: &str) -> Result<()> {
    cluster.api.delete(kind::NODE, node).await?;
    for pod in cluster.list(kind::POD).await?.iter().filter(|pod| node_of(pod) == node) {
        drop(cluster.api.delete(kind::POD, &key(pod)).await);
    }
    Ok(())
}

fn is_on_old_node(pod: &Value) -> bool {
    node_of(pod).contains("-old-")
}

impl Progress<'_> {
    async fn evict(
        &mut self,
        cluster: &Cluster<'_>,
        pods: &[Value],
        only: Option<&str>,
    ) -> Result<bool> {
        let app = self.app;
        let is_leaving = |pod| only.map_or(is_on_old_node(pod), |node| node_of(pod) == node);
        let mut left: Vec<_> =
            pods_of(app, pods).filter(|p| is_leaving(p) && !is_deleting(p)).collect();
        let came_back =
            left.iter().map(|pod| uid(pod)).filter(|uid| !self.first_pods.contains(*uid));
        self.returned.extend(came_back.map(str::to_owned));
        if self.returned.len() >= (RETURNS_ALLOWED + cluster.case.old_nodes) * app.replicas {
            return Ok(false);
        }
        left.sort_by_key(|pod| is_ready(pod));
        let has_budget = cluster.case.budgets.iter().any(|budget| budget.apps.contains(&app.name));
        let floor = self.ready_before.saturating_sub((self.ready_before / 4).max(1));
        let mut ready = pods_of(app, pods).filter(|pod| is_ready(pod)).count();
        let mut evicted = false;
        for pod in left {
            if only.is_none()
                && !has_budget
                && !app.is_placeholder
                && is_ready(pod)
                && ready <= floor
            {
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
