//! Finds the affinity terms and spread constraints that a pod matches without trying them all.

use rustc_hash::FxHashMap;

use crate::model::{Labels, Name, Operator, PodAffinityTerm, Selector, Snapshot};

/// Selects pods by namespace and label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct PodQuery {
    selector: Option<Selector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<Selector>,
}

impl PodQuery {
    pub(super) fn within(namespace: &Name, selector: Option<Selector>) -> Self {
        Self { selector, namespaces: vec![namespace.clone()], namespace_selector: None }
    }

    pub(crate) fn of_term(own_namespace: &Name, term: &PodAffinityTerm) -> Self {
        match (&term.namespaces[..], &term.namespace_selector) {
            ([], None) => Self::within(own_namespace, term.selector.clone()),
            _ => Self {
                selector: term.selector.clone(),
                namespaces: term.namespaces.clone(),
                namespace_selector: term.namespace_selector.clone(),
            },
        }
    }

    fn matches(&self, snapshot: &Snapshot, namespace: &Name, labels: &Labels) -> bool {
        let selects_namespace = |selector: &Selector| {
            let known = snapshot.namespaces.get(namespace).map(|known| known.labels.clone());
            let name = "kubernetes.io/metadata.name";
            selector.matches(&known.unwrap_or_default().with(name, namespace.clone()))
        };
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            && (self.namespaces.contains(namespace)
                || self.namespace_selector.as_ref().is_some_and(selects_namespace))
    }
}

/// An entry is a list of queries that must all match. It is indexed by a label that its first query
/// requires.
#[derive(Clone, Debug, Default)]
pub(super) struct QueryIndex {
    entries: Vec<Vec<PodQuery>>,
    by_namespace: FxHashMap<Name, LabelIndex>,
    any_namespace: LabelIndex,
}

#[derive(Clone, Debug, Default)]
struct LabelIndex {
    by_label: FxHashMap<Name, FxHashMap<Name, Vec<usize>>>,
    unfiled: Vec<usize>,
}

impl QueryIndex {
    /// Entries are numbered in the order in which they were added.
    pub(super) fn add(&mut self, queries: Vec<PodQuery>) {
        let entry = self.entries.len();
        if let Some(query @ PodQuery { selector: Some(selector), .. }) = queries.first() {
            match (&query.namespaces[..], &query.namespace_selector) {
                ([only], None) => self.by_namespace.entry(only.clone()).or_default(),
                _ => &mut self.any_namespace,
            }
            .file(selector, entry);
        }
        self.entries.push(queries);
    }

    pub(super) fn matching(
        &self,
        snapshot: &Snapshot,
        namespace: &Name,
        labels: &Labels,
    ) -> Vec<usize> {
        let indexes = self.by_namespace.get(namespace).into_iter().chain([&self.any_namespace]);
        let mut matching: Vec<usize> = (indexes.flat_map(|index| index.candidates(labels)))
            .filter(|at| self.entries[*at].iter().all(|q| q.matches(snapshot, namespace, labels)))
            .collect();
        matching.sort_unstable();
        matching.dedup();
        matching
    }
}

impl LabelIndex {
    fn file(&mut self, selector: &Selector, entry: usize) {
        let crowd = |key: &Name, value: &Name| Some(self.by_label.get(key)?.get(value)?.len());
        // Index by the least used label, not by one that every selector shares.
        let required = (selector.0.iter().filter(|r| r.operator == Operator::In))
            .min_by_key(|r| r.values.iter().filter_map(|v| crowd(&r.key, v)).sum::<usize>());
        let Some(required) = required else { return self.unfiled.push(entry) };
        let slots = self.by_label.entry(required.key.clone()).or_default();
        required.values.iter().for_each(|v| slots.entry(v.clone()).or_default().push(entry));
    }

    fn candidates(&self, labels: &Labels) -> impl Iterator<Item = usize> {
        let filed = labels.iter().filter_map(|(key, value)| self.by_label.get(key)?.get(value));
        filed.flatten().chain(&self.unfiled).copied()
    }
}
