//! Tables of hazards, each with the property of a node profile that causes its hazards.

use super::signs::Sign;
use super::{common, rhel_10};
use crate::finding::Rule;
use crate::profile::{Os, Profile, ProfileChange};

/// In the order of their findings.
pub(super) static TABLES: &[&Table] =
    &[&common::NO_CGROUP_V1, &common::NO_IFCFG, &common::NO_TEAMD, &rhel_10::TABLE];

pub(super) const HEURISTIC: &str = " This rule is a heuristic.";

pub(super) struct Table {
    /// The table applies to a move whose new profile has this property and whose old one lacks it.
    pub when: fn(Profile) -> bool,
    pub hazards: &'static [Hazard],
    pub removed_devices: &'static [Device],
    pub on_disk: Option<DiskHazard>,
}

impl Table {
    pub(super) const fn of(when: fn(Profile) -> bool, hazards: &'static [Hazard]) -> Self {
        Self { when, hazards, removed_devices: &[], on_disk: None }
    }
}

/// The tables that apply to a move.
pub(super) fn applying(profiles: &ProfileChange) -> Vec<&'static Table> {
    TABLES.iter().copied().filter(|table| profiles.introduces(table.when)).collect()
}

/// Something in a host's configuration that stops working.
pub(super) struct Hazard {
    pub rule: &'static Rule,
    /// Completes a sentence that starts with the object's name. `{os}` stands for the new OS.
    pub claim: &'static str,
    pub fix: &'static str,
    /// The hazard rests on reasoning or on third parties' reports, so its rule only warns.
    pub heuristic: bool,
    pub signs: &'static [Sign],
}

impl Hazard {
    pub(crate) fn claim_on(&self, os: &Os) -> String {
        self.claim.replace("{os}", os.name)
    }

    pub(super) fn caveat(&self) -> &'static str {
        if self.heuristic { HEURISTIC } else { "" }
    }
}

/// PCI devices whose driver is gone.
pub(super) struct Device {
    pub driver: &'static str,
    pub vendor: u16,
    /// `None` for all of the vendor's devices.
    pub devices: Option<std::ops::RangeInclusive<u16>>,
}

/// What can break on a host that keeps its disk, though no cluster object shows it.
pub(super) struct DiskHazard {
    pub what: &'static str,
    /// The commands that reveal it on a host.
    pub commands: &'static str,
}
