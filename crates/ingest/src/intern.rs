//! One copy of what many pods have in common.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use osstream_core::model::{Labels, Launch, Name, Node, Owner, Pod, PodShape, Workload};
use rustc_hash::FxHashSet;

/// A watch that runs for months must not keep every label that it ever saw. A table is cleared at
/// this size, which only loses some sharing.
const TABLE_ENTRIES: usize = 200_000;

#[derive(Default)]
pub struct Interner(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    names: FxHashSet<Name>,
    labels: FxHashSet<Labels>,
    owners: FxHashSet<Arc<Owner>>,
    shapes: FxHashSet<Arc<PodShape>>,
    launches: FxHashSet<Arc<Launch>>,
}

impl Interner {
    pub fn pod(&self, mut pod: Pod) -> Arc<Pod> {
        self.with(|tables| {
            share(&mut tables.names, &mut pod.key.namespace);
            for name in pod.node.iter_mut().chain(&mut pod.trouble).chain(&mut pod.finalizers) {
                share(&mut tables.names, name);
            }
            if let Some(owner) = &mut pod.owner {
                share(&mut tables.owners, owner);
            }
            share(&mut tables.shapes, &mut pod.shape);
            share(&mut tables.launches, &mut pod.launch);
            tables.labels(&mut pod.labels);
        });
        Arc::new(pod)
    }

    pub fn node(&self, mut node: Node) -> Arc<Node> {
        self.with(|tables| {
            share(&mut tables.names, &mut node.name);
            share(&mut tables.names, &mut node.os_image);
            tables.labels(&mut node.labels);
            tables.labels(&mut node.label_managers);
        });
        Arc::new(node)
    }

    pub fn workload(&self, mut workload: Workload) -> Arc<Workload> {
        self.with(|tables| {
            share(&mut tables.names, &mut workload.object.kind);
            share(&mut tables.names, &mut workload.object.namespace);
            if let Some(template) = &mut workload.template {
                share(&mut tables.shapes, &mut template.shape);
                share(&mut tables.launches, &mut template.launch);
                tables.labels(&mut template.labels);
            }
        });
        Arc::new(workload)
    }

    fn with(&self, work: impl FnOnce(&mut Tables)) {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl Tables {
    fn labels(&mut self, labels: &mut Labels) {
        if let Some(known) = self.labels.get(labels) {
            *labels = known.clone();
            return;
        }
        let mut shared = |name: &Name| {
            let mut name = name.clone();
            share(&mut self.names, &mut name);
            name
        };
        *labels = labels.iter().map(|(key, value)| (shared(key), shared(value))).collect();
        share(&mut self.labels, labels);
    }
}

fn share<T: Hash + Eq + Clone>(table: &mut FxHashSet<T>, value: &mut T) {
    if let Some(known) = table.get(value) {
        *value = known.clone();
        return;
    }
    if table.len() >= TABLE_ENTRIES {
        table.clear();
    }
    table.insert(value.clone());
}
