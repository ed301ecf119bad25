//! The form of what differs between one major version of the OS and the next.

use super::rhel_10;
use super::signs::Sign;
use crate::finding::Rule;

/// Oldest first.
pub(super) static STEPS: [&Step; 1] = [&rhel_10::STEP];

pub(super) const HEURISTIC: &str = " This rule is a heuristic.";

pub(super) struct Step {
    /// Major versions: a step holds for `rhel-N` and `centos-N` alike.
    pub from: u32,
    pub to: u32,
    pub hazards: &'static [Hazard],
    pub drops_runc: bool,
    pub cpu: CpuLevel,
    pub removed_devices: &'static [Device],
    /// A NodePool's platform type, and the architectures that have a boot image there.
    pub platforms: &'static [(&'static str, &'static [&'static str])],
    pub fips_architectures: &'static [&'static str],
    /// A kernel release of the target, without its architecture, and the tag in all of them.
    pub kernel: &'static str,
    pub dist_tag: &'static str,
    /// What can break on a disk that is kept, though no cluster object shows it.
    pub unseen_on_disk: &'static str,
    /// The commands that show it on a host.
    pub disk_check: &'static str,
}

/// Something in a host's configuration that stops working.
pub(super) struct Hazard {
    pub rule: &'static Rule,
    /// Completes a sentence that starts with the object's name.
    pub claim: &'static str,
    pub fix: &'static str,
    /// It rests on reasoning or on third parties' reports, so its rule only warns.
    pub heuristic: bool,
    pub signs: &'static [Sign],
}

impl Hazard {
    pub fn caveat(&self) -> &'static str {
        if self.heuristic { HEURISTIC } else { "" }
    }
}

/// The oldest x86-64 level that boots, in Node Feature Discovery's names.
pub(super) struct CpuLevel {
    pub name: &'static str,
    pub flag: &'static str,
    /// Older versions of it have no label for the level. These features then stand for it.
    pub features: &'static [&'static str],
}

/// PCI devices whose driver is gone.
pub(super) struct Device {
    pub driver: &'static str,
    pub vendor: u16,
    /// `None` for all of the vendor's.
    pub devices: Option<std::ops::RangeInclusive<u16>>,
}

fn major(stream: &str) -> Option<u32> {
    stream.strip_prefix("rhel-").or_else(|| stream.strip_prefix("centos-"))?.parse().ok()
}

/// The steps that a move crosses. The step onto the target always counts: a pool may already
/// name the target while its nodes have never booted it.
pub(super) fn between(from: Option<&str>, to: &str) -> impl Iterator<Item = &'static Step> {
    let (from, to) = (from.and_then(major).unwrap_or(0), major(to).unwrap_or(0));
    STEPS.into_iter().filter(move |step| step.to == to || (from <= step.from && step.to < to))
}

pub(super) fn is_known(stream: &str) -> bool {
    major(stream)
        .is_some_and(|major| STEPS.iter().any(|step| [step.from, step.to].contains(&major)))
}
