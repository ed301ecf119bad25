//! Kubernetes' rules for upgrades and version skew.

use semver::Version;

use super::Error;

/// How many minor versions a kubelet may lag, and how many an API server can go back.
const KUBELET_LAG: u64 = 3;
const EMULATION_RANGE: u64 = 3;
/// Kubelets older than Kubernetes 1.25 may lag one minor version less.
const FIRST_WITH_FULL_LAG: u64 = 25;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControlPlane {
    pub version: Version,
    /// The version whose APIs it serves (KEP-4330), where that is not its own.
    pub emulated: Option<Version>,
}

pub(super) fn minor(version: &Version) -> (u64, u64) {
    (version.major, version.minor)
}

fn shown((major, minor): (u64, u64)) -> String {
    format!("{major}.{minor}")
}

impl ControlPlane {
    /// Whether the API server's binary can emulate the configured version.
    pub(crate) fn check_emulation(&self) -> Result<(), Error> {
        let own = minor(&self.version);
        let oldest = (own.0, own.1.saturating_sub(EMULATION_RANGE));
        match self.emulated.as_ref().map(minor) {
            Some(emulated) if !(oldest..=own).contains(&emulated) => Err(Error::CannotEmulate {
                binary: self.version.to_string(),
                emulated: shown(emulated),
                oldest: shown(oldest),
            }),
            _ => Ok(()),
        }
    }

    fn described(&self) -> String {
        match self.emulated.as_ref().filter(|emulated| minor(emulated) != minor(&self.version)) {
            Some(emulated) => format!(
                "the control plane of {} that emulates {}",
                self.version,
                shown(minor(emulated))
            ),
            None => format!("the control plane of {}", self.version),
        }
    }
}

/// Whether machines may go from one Kubernetes version to another. `from` is `None` for new
/// machines, and `control_plane` for the control plane itself or one that is not known.
pub fn check_change(
    from: Option<&Version>,
    to: &Version,
    control_plane: Option<&ControlPlane>,
) -> Result<(), Error> {
    if let Some(from) = from {
        // A kubelet reports its vendor's build, such as `1.30.4-eks-a737599`.
        if (minor(to), to.patch) < (minor(from), from.patch) {
            return Err(Error::Downgrade { from: from.to_string(), to: to.to_string() });
        }
        let next = (from.major, from.minor.saturating_add(1));
        if minor(to) > next {
            let (from, to) = (from.to_string(), to.to_string());
            return Err(Error::SkippedMinor { from, to, next: shown(next) });
        }
    }
    control_plane.map_or(Ok(()), |control_plane| check_skew(to, control_plane))
}

/// Whether a kubelet is within the supported skew of the control plane. If the control plane
/// emulates a version, that version counts.
pub fn check_skew(kubelet: &Version, control_plane: &ControlPlane) -> Result<(), Error> {
    control_plane.check_emulation()?;
    let served = minor(control_plane.emulated.as_ref().unwrap_or(&control_plane.version));
    let mut oldest = (served.0, served.1.saturating_sub(KUBELET_LAG));
    if oldest.1 < FIRST_WITH_FULL_LAG {
        oldest.1 = served.1.saturating_sub(KUBELET_LAG - 1);
    }
    let (own, kubelet, control_plane) =
        (minor(kubelet), kubelet.to_string(), control_plane.described());
    if own > served {
        Err(Error::KubeletTooNew { kubelet, control_plane })
    } else if own < oldest {
        Err(Error::KubeletTooOld { kubelet, control_plane, oldest: shown(oldest) })
    } else {
        Ok(())
    }
}
