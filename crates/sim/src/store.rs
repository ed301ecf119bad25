//! An in-memory API server's plain writes: those that change an object and nothing else.
//!
//! The rehearsal and the fault simulation share these. Each has its own controllers, scheduler and
//! eviction API, so that a mistake in one cannot hide the same mistake in the other.

use std::collections::BTreeMap;
use std::sync::Arc;

use osstream_core::merge_patch::merged;
use osstream_core::migration::{Configure, Outcome};
use osstream_core::model::host::{HostObject, Scope};
use osstream_core::model::{
    Amount, Budget, BudgetLimit, KarpenterObject, Key, Layer, Layering, MachineConfigPool, Name,
    Node, NodeMark, NodePool, Object, ObjectRef, Operator, Requirement, Selector, Snapshot, Taint,
    TaintEffect, labels,
};
use osstream_core::pool::{Edit, Write};
use serde_json::{Value, json};

/// A cluster's objects. The provided methods have the preconditions and outcomes of the live writes.
pub trait Store {
    fn objects(&self) -> &Snapshot;

    /// Adds or replaces an object, and queues the change for watchers.
    fn put(&mut self, object: Object);

    /// Deletes the object of this kind and name, and queues the change for watchers.
    fn delete(&mut self, object: &Object);

    fn delete_if_found(&mut self, object: Option<Object>) -> Outcome {
        let Some(object) = object else { return Outcome::Gone };
        self.delete(&object);
        Outcome::Done
    }

    fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> Outcome {
        let Some(node) = self.objects().nodes.get(name) else { return Outcome::Gone };
        let mut node = Node::clone(node);
        edit(&mut node);
        self.put(Object::Node(Arc::new(node)));
        Outcome::Done
    }

    /// Sets each label that has a value, and removes the others.
    fn label(&mut self, node: &str, labels: &BTreeMap<Name, Option<Name>>) -> Outcome {
        self.edit_node(node, |node| {
            let kept = node.labels.iter().filter(|(key, _)| !labels.contains_key(*key));
            let set = labels.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
            node.labels = kept.chain(set).map(|(k, v)| (k.clone(), v.clone())).collect();
        })
    }

    /// A node that is already cordoned does not get `mark`, so this move will not uncordon it.
    fn cordon(&mut self, node: &str, mark: &Name) -> Outcome {
        self.edit_node(node, |node| {
            if !node.unschedulable {
                (node.unschedulable, node.cordoned_by) = (true, Some(mark.clone()));
            }
        })
    }

    /// Only a node that was cordoned with `mark`.
    fn uncordon(&mut self, node: &str, mark: &Name) -> Outcome {
        self.edit_node(node, |node| {
            if node.cordoned_by.as_ref() == Some(mark) {
                (node.unschedulable, node.cordoned_by) = (false, None);
            }
        })
    }

    fn mark(&mut self, node: &str, mark: &Name, what: NodeMark, is_wanted: bool) -> Outcome {
        self.edit_node(node, |node| match &mut node.marks[what as usize] {
            by @ None if is_wanted => *by = Some(mark.clone()),
            by => drop(by.take_if(|by| !is_wanted && by == mark)),
        })
    }

    /// Stores one of Karpenter's objects, at its next `resourceVersion`.
    fn put_manifest(&mut self, mut manifest: Value) {
        let version = &mut manifest["metadata"]["resourceVersion"];
        let number: u64 = version.as_str().and_then(|it| it.parse().ok()).unwrap_or(0);
        *version = (number + 1).to_string().into();
        match KarpenterObject::of(&manifest) {
            Some(part) => self.put(Object::Karpenter(part.into())),
            None => NodePool::from_manifest(manifest)
                .into_iter()
                .for_each(|it| self.put(Object::NodePool(it.into()))),
        }
    }

    /// A deleted object stays until its controller has removed its finalizer.
    fn write(&mut self, write: &Write) -> Outcome {
        let version = |it: &Value| it["metadata"].get("resourceVersion").cloned();
        let next = match (&write.edit, self.objects().manifest_of(&write.object())) {
            (Edit::Create(_), Some(_)) => return Outcome::Done,
            (Edit::Create(manifest), None) => manifest.clone(),
            (_, None) => return Outcome::Gone,
            (Edit::Patch(patch), Some(found))
                if version(patch).is_some_and(|it| Some(it) != version(found)) =>
            {
                return Outcome::Conflict;
            }
            (Edit::Patch(patch), Some(found)) => merged(found, patch),
            (Edit::Delete(_), Some(found)) => {
                merged(found, &json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}))
            }
        };
        self.put_manifest(next);
        Outcome::Done
    }

    fn recall(&mut self, node: &str, from: &Name) -> Outcome {
        self.edit_node(node, |node| {
            if let Some(it) = node.config.as_mut().filter(|it| it.desired == *from) {
                (it.desired, it.desired_image) = (it.current.clone(), it.current_image.clone());
            }
        })
    }

    /// Adds or removes this move's `PreferNoSchedule` taint. A node can have only one move's.
    fn set_soft_taint(&mut self, node: &str, mark: &Name, is_wanted: bool) -> Outcome {
        self.edit_node(node, |node| {
            let effect = TaintEffect::PreferNoSchedule;
            let taint = Taint { key: labels::SOFT_TAINT.into(), value: mark.clone(), effect };
            node.taints.retain(|other| *other != taint);
            if is_wanted && node.taints.iter().all(|other| other.key != taint.key) {
                node.taints.push(taint);
            }
        })
    }

    /// Creates a temporary PodDisruptionBudget, or deletes it if there is no selector.
    fn set_temporary_budget(
        &mut self,
        key: &Key,
        pool: &Name,
        selector: Option<&Selector>,
    ) -> Outcome {
        let existing = self.objects().budget(key).cloned();
        if selector.is_none() {
            return self.delete_if_found(existing.map(Object::Budget));
        }
        if existing.is_some() {
            return Outcome::Conflict;
        }
        self.put(Object::Budget(Arc::new(Budget {
            key: key.clone(),
            selector: selector.cloned(),
            limit: Some(BudgetLimit::MinAvailable(Amount::Count(1))),
            always_allows_unhealthy: true,
            status: None,
            made_for: Some(pool.clone()),
            owner: None,
        })));
        Outcome::Done
    }

    /// Raises the MachineConfigPool's generation if the edit changes anything.
    fn edit_config_pool(
        &mut self,
        name: &str,
        edit: impl FnOnce(&mut MachineConfigPool),
    ) -> Outcome {
        let Some(old) = self.objects().machine_config_pools.get(name) else { return Outcome::Gone };
        let mut pool = MachineConfigPool::clone(old);
        edit(&mut pool);
        pool.generation += i64::from(pool != **old);
        let generation = pool.generation;
        self.put(Object::MachineConfigPool(Arc::new(pool)));
        Outcome::Stored { generation }
    }

    /// Creates the pool's MachineOSConfig.
    fn add_layer(&mut self, pool: &Name, made_by: Option<Name>) {
        self.put(Object::Host(Arc::new(HostObject {
            object: ObjectRef::cluster_scoped(Layer::KIND, pool.clone()),
            scope: Scope::Pool(pool.clone()),
            layering: Some(Layering::Config(Layer { made_by, ..Layer::default() })),
            ..HostObject::default()
        })));
    }

    /// Edits the pool's MachineOSConfig.
    fn edit_layer(&mut self, pool: &str, edit: impl FnOnce(&mut Layer)) -> Outcome {
        let Some(host) = self.objects().layer_of(pool) else { return Outcome::Gone };
        let mut layer = host.layer().cloned().unwrap_or_default();
        edit(&mut layer);
        let host = HostObject { layering: Some(Layering::Config(layer)), ..host.clone() };
        self.put(Object::Host(Arc::new(host)));
        Outcome::Done
    }

    /// Writes to the MachineConfigPool `name`, or to its MachineOSConfig.
    fn configure(&mut self, name: &Name, change: &Configure) -> Outcome {
        let pool = self.objects().machine_config_pools.get(name).cloned();
        let layer = self.objects().layer_of(name).cloned();
        match change {
            Configure::Stream(stream) => {
                self.edit_config_pool(name, |pool| pool.spec_stream = stream.clone())
            }
            Configure::Pause(paused) => self.edit_config_pool(name, |pool| pool.paused = *paused),
            Configure::MaxUnavailable(most) => {
                self.edit_config_pool(name, |pool| pool.max_unavailable = *most)
            }
            Configure::ExcludeCanaries(exclude) => self.edit_config_pool(name, |pool| {
                let operator = Operator::DoesNotExist;
                let rule = Requirement { key: labels::CANARY.into(), operator, values: Vec::new() };
                let rules = &mut pool.node_selector.get_or_insert_default().0;
                rules.retain(|other| *other != rule);
                rules.extend(exclude.then_some(rule));
            }),
            Configure::CreateCanary { .. } if pool.is_some() => Outcome::Done,
            Configure::CreateCanary { source, stream, max_unavailable, mark } => {
                let Some(source) = self.objects().machine_config_pools.get(source).cloned() else {
                    return Outcome::Gone;
                };
                let selector = Selector(vec![Requirement::equals(labels::CANARY, name.clone())]);
                self.put(Object::MachineConfigPool(Arc::new(MachineConfigPool {
                    name: name.clone(),
                    generation: 1,
                    made_by: Some(mark.clone()),
                    node_selector: Some(selector),
                    config_selector: source.config_selector.clone(),
                    sources: source.sources.clone(),
                    is_managed_by_osstream: source.is_managed_by_osstream,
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
            Configure::SwitchContainerfile { mark, .. } => {
                self.edit_layer(name, |layer| switch_containerfile(layer, Some(mark)))
            }
            Configure::ReleaseContainerfile { .. } => {
                self.edit_layer(name, |layer| switch_containerfile(layer, None))
            }
            Configure::DeleteLayer { .. } => {
                self.delete_if_found(layer.map(|layer| Object::Host(Arc::new(layer))))
            }
            Configure::DeleteCanary { .. } => {
                self.delete_if_found(pool.map(Object::MachineConfigPool))
            }
        }
    }
}

/// After a change, the build controller has yet to observe the new generation.
fn switch_containerfile(layer: &mut Layer, mark: Option<&Name>) {
    layer.is_observed &= layer.switched_by.as_ref() == mark;
    layer.switched_by = mark.cloned();
}
