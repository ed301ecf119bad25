//! What the cluster must look like once the record is gone.

use osstream_core::migration::{Action, Configure, PoolChange};
use osstream_core::model::{Name, NodePool, PoolSize, labels};
use serde_json::Map;

use super::{Checker, Rule};
use crate::NEW;
use crate::cluster::{Cluster, runs_new};

/// Something that a migration puts on the cluster for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Artifact {
    Cordon,
    Taint,
    Label,
    Pause,
    /// A clone, a canary pool, or the MachineOSConfig of that.
    Pool,
    Surge,
    Budget,
    /// A pool's autoscaling, stream, selector, `maxUnavailable` or Containerfile.
    Setting,
}

/// The artifact that an action sets or clears, and the name of the object that carries it.
pub(crate) fn written_by(cluster: &Cluster, action: &Action) -> Option<(Artifact, Name)> {
    let (artifact, name) = match action {
        Action::Cordon { node, .. } | Action::Uncordon { node, .. } => (Artifact::Cordon, node),
        Action::SoftTaint { node, .. } => (Artifact::Taint, node),
        Action::Label { node, .. } | Action::Mark { node, .. } => (Artifact::Label, node),
        Action::Surge { pod, .. } => {
            (Artifact::Surge, &cluster.app_of(cluster.state.pod(pod)?)?.object.name)
        }
        Action::TemporaryBudget { budget, .. } => (Artifact::Budget, &budget.name),
        Action::CreatePool { pool, .. } => (Artifact::Pool, &pool.name),
        Action::ChangePool { pool, change: PoolChange::Pause(_), .. } => {
            (Artifact::Pause, &pool.name)
        }
        Action::ChangePool { pool, .. } => (Artifact::Setting, &pool.name),
        Action::Configure { pool, change } => match change {
            Configure::Pause(_) => (Artifact::Pause, pool),
            Configure::CreateCanary { .. } | Configure::CopyLayer { .. } => (Artifact::Pool, pool),
            Configure::DeleteCanary { .. } | Configure::DeleteLayer { .. } => return None,
            _ => (Artifact::Setting, pool),
        },
        _ => return None,
    };
    Some((artifact, name.clone()))
}

impl Checker<'_> {
    /// `has_moved` tells a finished migration from one that was rolled back.
    pub fn ended(&mut self, cluster: &Cluster, has_moved: bool) {
        let cluster = &self.without_unused_group(cluster, has_moved);
        let mut left = Vec::new();
        let mut note = |is_left: bool, artifact, name: &Name| {
            left.extend(is_left.then(|| (artifact, name.clone())))
        };
        let (before, after, moved) =
            (&self.scenario.cluster.state, &cluster.state, &self.scenario.pool);
        for (name, node) in &after.nodes {
            let is_cordoned = node.unschedulable && !cluster.is_busy(name);
            note(is_cordoned || node.cordoned_by.is_some(), Artifact::Cordon, name);
            note(!node.taints.is_empty(), Artifact::Taint, name);
            let is_marked = node.marks.iter().any(Option::is_some);
            note(is_marked || node.labels.get(labels::CANARY).is_some(), Artifact::Label, name);
        }
        for app in &cluster.apps {
            let is_surged =
                cluster.pods_of(&app.object).iter().any(|pod| pod.surged && !pod.terminating);
            note(is_surged, Artifact::Surge, &app.object.name);
        }
        after.budgets().for_each(|it| note(it.made_for.is_some(), Artifact::Budget, &it.key.name));
        let has_clone = after.node_pools.keys().any(|key| !before.node_pools.contains_key(key));
        let range = |size| if let PoolSize::Autoscaled(range) = size { Some(range) } else { None };
        for (key, pool) in &after.node_pools {
            let was = before.node_pools.get(key);
            if pool.api.can().is_found_by_label() {
                let settings = |pool: &NodePool| {
                    let spec = &pool.manifest["spec"];
                    let annotations = pool.manifest["metadata"]["annotations"].as_object();
                    (spec["disruption"].clone(), spec["limits"].clone(), annotations.map(Map::len))
                };
                let is_changed = was.is_some_and(|was| settings(was) != settings(pool));
                note(is_changed, Artifact::Setting, &key.name);
                continue;
            }
            let is_replaced = has_moved && has_clone && key.name == *moved;
            if is_replaced && self.has_kept() {
                note(pool.paused_until.is_some(), Artifact::Pause, &key.name);
                continue;
            }
            if is_replaced || (was.is_none() && !has_moved) {
                note(true, Artifact::Pool, &key.name);
                continue;
            }
            note(pool.paused_until.is_some(), Artifact::Pause, &key.name);
            let model = was.or(before.node_pools.get(&key.sibling(moved.clone())));
            note(
                range(pool.size) != model.and_then(|was| range(was.size)),
                Artifact::Setting,
                &key.name,
            );
        }
        for part in after.karpenter.values().filter(|_| !has_moved) {
            let is_copy = !part.manifest["metadata"]["annotations"][labels::MIGRATION].is_null();
            note(is_copy && !part.is_deleting(), Artifact::Pool, &part.object.name);
        }
        for (name, pool) in &after.machine_config_pools {
            note(pool.paused, Artifact::Pause, name);
            let Some(was) = before.machine_config_pools.get(name) else {
                note(true, Artifact::Pool, name);
                continue;
            };
            let is_changed = (pool.max_unavailable, &pool.node_selector)
                != (was.max_unavailable, &was.node_selector);
            note(
                is_changed || (!has_moved && pool.spec_stream != was.spec_stream),
                Artifact::Setting,
                name,
            );
        }
        for (host, layer) in after.host.values().filter_map(|host| Some((host, host.layer()?))) {
            note(layer.made_by.is_some(), Artifact::Pool, &host.object.name);
            note(layer.switched_by.is_some(), Artifact::Setting, &host.object.name);
        }
        for (artifact, name) in left {
            let text = format!("{artifact:?} is left on {name}");
            self.found(Rule::Leftover(artifact), (artifact, name), text);
        }
        if self.violations.is_empty() && self.unfenced.is_empty() {
            self.require_streams(cluster, has_moved);
        }
    }

    /// A person deletes the group that the move has left empty.
    fn without_unused_group(&mut self, cluster: &Cluster, has_moved: bool) -> Cluster {
        let mut cluster = cluster.clone();
        let handovers = self.scenario.record.iter().flat_map(|record| record.plan.handovers());
        for handover in handovers.filter(|it| it.api.can().is_made_by_hand()) {
            let group = if has_moved { &handover.old } else { &handover.new };
            // A rollback may end before the new nodes join.
            let is_judged =
                has_moved || cluster.state.nodes_of(&group.name).any(|it| it.unschedulable);
            let pods = cluster.delete_group(&group.name);
            if pods > 0 && is_judged {
                self.report(Rule::Deletion, format!("{} is left with {pods} pods", group.name));
            }
        }
        cluster
    }

    fn has_kept(&self) -> bool {
        let mut apps = self.scenario.cluster.apps.iter();
        self.scenario.record.as_ref().is_ok_and(|record| apps.any(|app| self.keeps(record, app)))
    }

    fn require_streams(&mut self, cluster: &Cluster, has_moved: bool) {
        for (name, node) in &cluster.state.nodes {
            let pool = node.pool().or(cluster.pool_of(node));
            let is_kept = self.has_kept() && pool == Some(&self.scenario.pool);
            let should_be_new = has_moved
                && !is_kept
                && pool.is_some_and(|pool| pool.starts_with(&*self.scenario.pool));
            if runs_new(node) != should_be_new {
                let verb = if should_be_new { "does not run" } else { "runs" };
                let text = format!("node {name} {verb} {NEW}");
                self.found(Rule::Result, (Artifact::Setting, self.scenario.pool.clone()), text);
            }
        }
    }
}
