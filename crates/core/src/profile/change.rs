//! The profiles of a pool's nodes before and after a move.

use std::collections::BTreeSet;

use super::{Os, Profile};

/// A pool has one OS but may mix architectures, so each side has a profile for each architecture.
pub(crate) struct ProfileChange<'a> {
    pub old_os: &'static Os,
    pub new_os: &'static Os,
    pub old_architectures: BTreeSet<&'a str>,
    pub new_architectures: BTreeSet<&'a str>,
}

impl<'a> ProfileChange<'a> {
    /// `from` is `None` where the pool's present stream is unknown.
    pub(crate) fn between(
        (from, old_architectures): (Option<&str>, BTreeSet<&'a str>),
        (to, new_architectures): (&str, BTreeSet<&'a str>),
    ) -> Self {
        // A pool may already name the target although its nodes have never booted it. Its old OS
        // then counts as unknown, so that every hazard of the target is checked.
        let old_os = from.map(Os::of_stream).filter(|old| Os::listed(to) != Some(old));
        Self {
            old_os: old_os.unwrap_or(&Os::UNKNOWN),
            new_os: Os::of_stream(to),
            old_architectures,
            new_architectures,
        }
    }

    /// The new OS, unless the nodes are known to run it already and so to meet its requirements.
    pub(crate) fn os_if_changed(&self) -> Option<&'static Os> {
        (self.new_os != self.old_os).then_some(self.new_os)
    }

    /// The profiles of the nodes after the move.
    pub(crate) fn new_profiles(&self) -> impl Iterator<Item = Profile<'a>> {
        self.new_architectures.iter().map(|architecture| Profile { architecture, os: self.new_os })
    }

    /// Whether some new node has a property that not every old node is known to have.
    pub(crate) fn introduces(&self, property: impl Fn(Profile) -> bool) -> bool {
        let held = |architecture: &&str| property(Profile { architecture, os: self.old_os });
        !self.old_architectures.iter().all(held) && self.new_profiles().any(property)
    }
}
