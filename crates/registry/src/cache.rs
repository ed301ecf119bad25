//! A cache of immutable values, each fetched only once even if it is requested concurrently.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, since no critical section in this crate leaves its data inconsistent.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Evicts the least recently used entry when it is full.
pub(crate) struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    clock: u64,
    entries: HashMap<K, (u64, Arc<V>)>,
}

impl<K: Clone + Eq + Hash, V: Default> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::new(State { clock: 0, entries: HashMap::new() }) }
    }

    /// The slot for a key, empty if it is new.
    pub fn slot(&self, key: K) -> Arc<V> {
        let State { clock, entries } = &mut *lock(&self.state);
        if entries.len() >= self.capacity && !entries.contains_key(&key) {
            let oldest = entries.values().map(|(used, _)| *used).min();
            entries.retain(|_, (used, _)| Some(*used) != oldest);
        }
        *clock += 1;
        let (used, slot) = entries.entry(key).or_default();
        *used = *clock;
        slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use super::*;

    #[test]
    fn the_entry_used_longest_ago_goes_first() {
        let cache = Cache::<char, OnceLock<()>>::new(2);
        for key in ['a', 'b', 'a', 'c'] {
            cache.slot(key).get_or_init(|| ());
        }
        assert!(cache.slot('a').get().is_some());
        assert!(cache.slot('b').get().is_none());
    }
}
