//! Counts the pods that match one term or constraint, in each domain of a topology.

use rustc_hash::FxHashMap;

use super::node_table::{Domain, TopologyId};

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub topology: TopologyId,
    /// For a spread constraint, the filter that selects the nodes to count on. Such a tally leaves
    /// out terminating pods.
    pub scope: Option<usize>,
    /// Only domains with at least one pod.
    pub counts: FxHashMap<Domain, u32>,
    /// Rises with every change, which invalidates cached "no node fits" results.
    pub changes: u64,
    /// How many domains hold each count.
    levels: Vec<u32>,
    lowest: u32,
}

impl Tally {
    pub(super) fn new(topology: TopologyId, scope: Option<usize>) -> Self {
        Self { topology, scope, ..Self::default() }
    }

    pub(super) fn count(&self, domain: Domain) -> u32 {
        self.counts.get(&domain).copied().unwrap_or(0)
    }

    /// The lowest count among this many domains, empty ones included.
    pub(super) fn minimum(&self, domains: u32) -> u32 {
        if self.counts.len() < domains as usize { 0 } else { self.lowest }
    }

    pub(super) fn shift(&mut self, domain: Domain, up: bool) {
        let before = self.count(domain);
        let after = if up { before + 1 } else { before.saturating_sub(1) };
        self.changes += 1;
        self.levels.resize(self.levels.len().max(after as usize + 1), 0);
        if before > 0 {
            self.levels[before as usize] -= 1;
        }
        if after > 0 {
            self.levels[after as usize] += 1;
            self.counts.insert(domain, after);
        } else {
            self.counts.remove(&domain);
        }
        let from = self.lowest.min(after).max(1);
        let occupied = |level: &u32| self.levels[*level as usize] > 0;
        self.lowest = (from..self.levels.len() as u32).find(occupied).unwrap_or(0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_minimum_follows_every_shift(
            shifts in prop::collection::vec((0..3u32, prop::bool::weighted(0.6)), 0..80),
        ) {
            let (mut tally, mut counts) = (Tally::default(), [0u32; 3]);
            for (domain, up) in shifts {
                let count = &mut counts[domain as usize];
                *count = if up { *count + 1 } else { count.saturating_sub(1) };
                tally.shift(domain, up);
                prop_assert_eq!(Some(tally.minimum(3)), counts.into_iter().min());
            }
        }
    }
}
