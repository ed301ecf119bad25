//! Bit sets of nodes, so that applying a selector takes a few word operations, not a pass over
//! every node.

pub(crate) type NodeId = u32;

fn locate(node: NodeId) -> (usize, u64) {
    (node as usize / 64, 1 << (node % 64))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeSet(Vec<u64>);

impl NodeSet {
    pub(super) fn set(&mut self, node: NodeId, present: bool) {
        let (word, bit) = locate(node);
        match present {
            true => *self.word_mut(word) |= bit,
            false => *self.word_mut(word) &= !bit,
        }
    }

    pub(super) fn contains(&self, node: NodeId) -> bool {
        let (word, bit) = locate(node);
        self.word(word) & bit != 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub(crate) fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(a, b)| a & b != 0)
    }

    pub(super) fn keep(&mut self, other: &Self) {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= b);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= !b);
    }

    pub(super) fn add(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(at, bits)| *self.word_mut(at) |= bits);
    }

    pub(crate) fn add_sparse(&mut self, other: &SparseNodeSet) {
        other.0.iter().for_each(|(at, bits)| *self.word_mut(*at) |= bits);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.iter_from(0)
    }

    /// Every member once, beginning at `start` and wrapping around.
    pub(crate) fn iter_from(&self, start: NodeId) -> impl Iterator<Item = NodeId> {
        let (first, bit) = locate(start);
        let whole = (first + 1..self.0.len()).chain(0..first.min(self.0.len()));
        let words = std::iter::once((first, self.word(first) & !(bit - 1)))
            .chain(whole.map(|at| (at, self.word(at))))
            .chain([(first, self.word(first) & (bit - 1))]);
        words.flat_map(|(at, mut bits)| {
            std::iter::from_fn(move || {
                let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
                bits &= bits - 1;
                Some(at as NodeId * 64 + lowest)
            })
        })
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    fn word_mut(&mut self, at: usize) -> &mut u64 {
        if self.0.len() <= at {
            self.0.resize(at + 1, 0);
        }
        &mut self.0[at]
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = Self::default();
        nodes.into_iter().for_each(|node| set.set(node, true));
        set
    }
}

/// A [`NodeSet`] that omits empty words. Each value of a topology label has one, and the hostname
/// label has as many values as there are nodes.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseNodeSet(Vec<(usize, u64)>);

impl SparseNodeSet {
    pub(super) fn set(&mut self, node: NodeId, present: bool) {
        let (word, bit) = locate(node);
        match (self.0.binary_search_by_key(&word, |(at, _)| *at), present) {
            (Ok(at), true) => self.0[at].1 |= bit,
            (Ok(at), false) => self.0[at].1 &= !bit,
            (Err(at), true) => self.0.insert(at, (word, bit)),
            (Err(_), false) => {}
        }
    }

    pub(crate) fn count_in(&self, set: &NodeSet) -> u32 {
        self.0.iter().map(|(at, bits)| (set.word(*at) & bits).count_ones()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iteration_wraps_around_from_any_start() {
        let members = [0, 5, 63, 64, 130];
        let set: NodeSet = members.into_iter().collect();
        for start in 0..300 {
            let (before, after): (Vec<u32>, Vec<u32>) = members.iter().partition(|m| **m < start);
            assert_eq!(set.iter_from(start).collect::<Vec<_>>(), [after, before].concat());
        }
    }
}
