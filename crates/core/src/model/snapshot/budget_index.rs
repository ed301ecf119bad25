//! Finds a pod's budgets without trying every budget of its namespace.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Budget, Key, Name, Operator, Pod, Selector};

/// Indexes each budget by one label that its selector requires.
#[derive(Clone, Debug, Default)]
pub(super) struct BudgetIndex {
    budgets: FxHashMap<Key, Arc<Budget>>,
    namespaces: FxHashMap<Name, NamespaceIndex>,
}

#[derive(Clone, Debug, Default)]
struct NamespaceIndex {
    by_label: FxHashMap<Name, FxHashMap<Name, Vec<Key>>>,
    /// Budgets whose selector requires no particular value.
    unindexed: Vec<Key>,
}

impl BudgetIndex {
    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Budget>> {
        self.budgets.get(key)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Budget>> {
        self.budgets.values()
    }

    pub(crate) fn covering(&self, pod: &Pod) -> Vec<&Arc<Budget>> {
        let Some(index) = self.namespaces.get(&pod.key.namespace) else { return Vec::new() };
        let filed =
            pod.labels.iter().filter_map(|(key, value)| index.by_label.get(key)?.get(value));
        let get_if = |key, selects: &dyn Fn(&Selector) -> bool| {
            self.get(key).filter(|budget| budget.selector.as_ref().is_some_and(selects))
        };
        // The label under which a budget is filed may be all that it requires.
        let filed = (filed.flatten())
            .filter_map(|key| get_if(key, &|it| it.0.len() == 1 || it.matches(&pod.labels)));
        let others =
            index.unindexed.iter().filter_map(|key| get_if(key, &|it| it.matches(&pod.labels)));
        let mut covering: Vec<_> = filed.chain(others).collect();
        covering.sort_by(|a, b| a.key.cmp(&b.key));
        covering
    }

    pub(super) fn store(&mut self, budget: &Arc<Budget>, present: bool) -> Option<Arc<Budget>> {
        let before = match present {
            true => self.budgets.insert(budget.key.clone(), budget.clone()),
            false => self.budgets.remove(&budget.key),
        };
        if present && before.as_ref().is_some_and(|before| before.selector == budget.selector) {
            return before;
        }
        let index = self.namespaces.entry(budget.key.namespace.clone()).or_default();
        if let Some(before) = &before {
            for (key, value) in required_labels(before) {
                index.slot(key, value).retain(|filed| *filed != budget.key);
            }
            index.unindexed.retain(|filed| *filed != budget.key);
        }
        if present {
            // Takes the label with the fewest budgets, since one that all budgets share would
            // narrow nothing.
            match required_labels(budget).min_by_key(|(key, value)| index.slot(key, value).len()) {
                Some((key, value)) => index.slot(key, value).push(budget.key.clone()),
                None => index.unindexed.push(budget.key.clone()),
            }
        }
        before
    }
}

impl NamespaceIndex {
    fn slot(&mut self, key: &Name, value: &Name) -> &mut Vec<Key> {
        self.by_label.entry(key.clone()).or_default().entry(value.clone()).or_default()
    }
}

fn required_labels(budget: &Budget) -> impl Iterator<Item = (&Name, &Name)> {
    budget.selector.iter().flat_map(|selector| &selector.0).filter_map(|requirement| {
        match (requirement.operator, requirement.values.as_slice()) {
            (Operator::In, [value]) => Some((&requirement.key, value)),
            _ => None,
        }
    })
}
