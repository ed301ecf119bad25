//! Each action, with the preconditions and the answers that the live executor gives it.

use std::sync::Arc;

use osstream_core::merge_patch::merged;
use osstream_core::migration::{Action, Configure, Outcome, Removal, RemovalMethod, obstacles};
use osstream_core::model::host::{HostObject, Scope};
use osstream_core::model::{
    Amount, Budget, BudgetLimit, Key, Layer, Layering, MachineConfigPool, Name, NodePool, Object,
    ObjectRef, Operator, Pod, Requirement, Selector, Taint, TaintEffect, labels,
};
use serde_json::{Value, json};

use super::{Cluster, runs_new};
use crate::scenario::Flaw;

fn found(exists: bool) -> Outcome {
    if exists { Outcome::Done } else { Outcome::Gone }
}

fn stored(generation: Option<i64>) -> Outcome {
    generation.map_or(Outcome::Gone, |generation| Outcome::Stored { generation })
}

impl Cluster {
    pub fn apply(&mut self, action: &Action) -> Outcome {
        match action {
            Action::CreatePool { pool, manifest, .. } => self.create_pool(pool, manifest),
            Action::ChangePool { pool, change, .. } => {
                stored(self.patch_pool(pool, &change.patch()))
            }
            Action::Evict { pod, uid, .. } => self.evict(pod, uid),
            Action::Remove(removal) => match obstacles(&self.state, removal) {
                obstacles if obstacles.is_empty() => self.remove(removal),
                obstacles => Outcome::Obstructed(obstacles),
            },
            Action::Configure { pool, change } => self.configure(pool, change),
            Action::Surge { pod, uid, start } => self.surge(pod, uid, *start),
            Action::Guard { budget, pool, selector } => self.guard(budget, pool, selector.as_ref()),
            Action::TakeTurn { holder, expired } => self.take_turn(holder, expired.as_deref()),
            Action::Scale { .. } => Outcome::Rejected("nothing was scaled up".into()),
            Action::Call(_) if self.flaw == Some(Flaw::HookFails) => {
                Outcome::Rejected("it exited with 1".into())
            }
            Action::Call(_) => Outcome::Done,
            Action::Query { .. } => {
                let has_begun = self.state.nodes.values().any(|node| runs_new(node));
                let suffers = has_begun && self.flaw == Some(Flaw::ErrorsRise);
                Outcome::Measured(vec![if suffers { 9.0 } else { 1.0 }])
            }
            Action::ReadLog { .. } => Outcome::Lines(Vec::new()),
            Action::Label { node, labels } => found(self.edit_node(node, |node| {
                let kept = node.labels.iter().filter(|(key, _)| !labels.contains_key(*key));
                let set = labels.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
                node.labels = kept.chain(set).map(|(k, v)| (k.clone(), v.clone())).collect();
            })),
            Action::Cordon { node, mark } => found(self.edit_node(node, |node| {
                if !node.unschedulable {
                    (node.unschedulable, node.cordoned_by) = (true, Some(mark.clone()));
                }
            })),
            Action::Uncordon { node, mark } => found(self.edit_node(node, |node| {
                if node.cordoned_by.as_ref() == Some(mark) {
                    (node.unschedulable, node.cordoned_by) = (false, None);
                }
            })),
            Action::Steer { node, mark, away } => found(self.edit_node(node, |node| {
                let effect = TaintEffect::PreferNoSchedule;
                let taint = Taint { key: labels::STEER_AWAY.into(), value: mark.clone(), effect };
                node.taints.retain(|other| *other != taint);
                node.taints.extend((*away && node.taints.is_empty()).then_some(taint));
            })),
        }
    }

    pub fn create_pool(&mut self, key: &Key, manifest: &Value) -> Outcome {
        if !self.state.node_pools.contains_key(key) {
            let identity = json!({"metadata": {"uid": key.name, "generation": 1}});
            match NodePool::from_manifest(merged(manifest, &identity)) {
                Ok(pool) => self.put(Object::NodePool(Arc::new(pool))),
                Err(cause) => return Outcome::Rejected(cause),
            }
        }
        Outcome::Done
    }

    /// Without the check for obstacles.
    pub fn remove(&mut self, removal: &Removal) -> Outcome {
        match removal.method {
            RemovalMethod::Shrink(size) => {
                self.marked.extend(removal.nodes(&self.state).map(|node| node.name.clone()));
                let patch = json!({"spec": {"replicas": size, "autoScaling": null}});
                stored(self.patch_pool(&removal.pool, &patch))
            }
            RemovalMethod::Delete => {
                let patch = json!({"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}});
                found(self.patch_pool(&removal.pool, &patch).is_some())
            }
        }
    }

    fn surge(&mut self, key: &Key, uid: &Name, surged: bool) -> Outcome {
        let Some(pod) = self.state.pod(key) else { return Outcome::Gone };
        if pod.uid == *uid {
            self.put(Object::Pod(Arc::new(Pod { surged, ..Pod::clone(pod) })));
        }
        Outcome::Done
    }

    fn guard(&mut self, key: &Key, pool: &Name, selector: Option<&Selector>) -> Outcome {
        match (self.state.budget(key).cloned(), selector) {
            (Some(_), Some(_)) => return Outcome::Conflict,
            (None, None) => return Outcome::Gone,
            (Some(budget), None) => self.delete(&Object::Budget(budget)),
            (None, Some(_)) => self.put(Object::Budget(Arc::new(Budget {
                key: key.clone(),
                selector: selector.cloned(),
                limit: Some(BudgetLimit::MinAvailable(Amount::Count(1))),
                always_allows_unhealthy: true,
                status: None,
                made_for: Some(pool.clone()),
            }))),
        }
        Outcome::Done
    }

    fn take_turn(&mut self, holder: &str, expired: Option<&str>) -> Outcome {
        match &self.turn {
            Some((other, version)) if other != holder && expired != Some(&version.to_string()) => {
                Outcome::Held { by: other.clone(), version: version.to_string().into() }
            }
            _ => {
                self.turn = Some((holder.into(), self.now));
                Outcome::Done
            }
        }
    }

    pub fn add_layer(&mut self, pool: &Name, made_by: Option<Name>) {
        self.put(Object::Host(Arc::new(HostObject {
            object: ObjectRef::cluster_scoped(Layer::KIND, pool.clone()),
            scope: Scope::Pool(pool.clone()),
            layering: Some(Layering::Config(Layer { made_by, ..Layer::default() })),
            ..HostObject::default()
        })));
    }

    fn configure(&mut self, name: &Name, change: &Configure) -> Outcome {
        let pool = self.state.machine_config_pools.get(name).cloned();
        let layer = self.state.layer_of(name).cloned();
        let mut edit =
            |edit: &dyn Fn(&mut MachineConfigPool)| stored(self.edit_config_pool(name, edit));
        match change {
            Configure::Stream(stream) => edit(&|pool| pool.spec_stream = stream.clone()),
            Configure::Pause(paused) => edit(&|pool| pool.paused = *paused),
            Configure::MaxUnavailable(most) => edit(&|pool| pool.max_unavailable = *most),
            Configure::ExcludeCanaries(exclude) => edit(&|pool| {
                let operator = Operator::DoesNotExist;
                let rule = Requirement { key: labels::CANARY.into(), operator, values: Vec::new() };
                let rules = &mut pool.node_selector.get_or_insert_default().0;
                rules.retain(|other| *other != rule);
                rules.extend(exclude.then_some(rule));
            }),
            Configure::CreateCanary { .. } if pool.is_some() => Outcome::Done,
            Configure::CreateCanary { source, stream, max_unavailable, mark } => {
                let selector = Selector(vec![Requirement::equals(labels::CANARY, name.clone())]);
                self.put(Object::MachineConfigPool(Arc::new(MachineConfigPool {
                    name: name.clone(),
                    generation: 1,
                    made_by: Some(mark.clone()),
                    node_selector: Some(selector),
                    is_ours: self.state.machine_config_pools.get(source).is_some_and(|s| s.is_ours),
                    spec_stream: Some(stream.clone()),
                    max_unavailable: Some(Amount::Count(*max_unavailable)),
                    ..MachineConfigPool::default()
                })));
                Outcome::Done
            }
            Configure::CopyLayer { .. } if layer.is_some() => Outcome::Done,
            Configure::CopyLayer { mark, .. } => {
                self.add_layer(name, Some(mark.clone()));
                Outcome::Done
            }
            Configure::SwitchContainerfile { mark, .. } => self.switch(name, Some(mark)),
            Configure::ReleaseContainerfile { .. } => self.switch(name, None),
            Configure::DeleteLayer { .. } => {
                found(layer.map(|layer| self.delete(&Object::Host(Arc::new(layer)))).is_some())
            }
            Configure::DeleteCanary { .. } => {
                found(pool.map(|pool| self.delete(&Object::MachineConfigPool(pool))).is_some())
            }
        }
    }

    fn switch(&mut self, pool: &str, mark: Option<&Name>) -> Outcome {
        let edited = self.edit_layer(pool, |layer| {
            layer.is_observed &= layer.switched_by.as_ref() == mark;
            layer.switched_by = mark.cloned();
        });
        found(edited.is_some())
    }
}
