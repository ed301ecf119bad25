//! The Kubernetes distributions whose versions osstream resolves without a user's table.

use std::collections::BTreeMap;

use semver::{BuildMetadata, Prerelease, Version};

use super::without_v;

pub(super) const OPENSHIFT: &str = "openshift";
pub(super) const OKD: &str = "okd";
pub(super) const NAMES: [&str; 5] = [OPENSHIFT, OKD, "k3s", "rke2", "k0s"];

/// Each OpenShift minor version with the minor version of its Kubernetes (HyperShift's table).
const OPENSHIFT_MINORS: [((u64, u64), u64); 12] = [
    ((4, 14), 27),
    ((4, 15), 28),
    ((4, 16), 29),
    ((4, 17), 30),
    ((4, 18), 31),
    ((4, 19), 32),
    ((4, 20), 33),
    ((4, 21), 34),
    ((4, 22), 35),
    ((4, 23), 36),
    ((5, 0), 36),
    ((5, 1), 37),
];

/// Releases whose patch is known without their metadata, from Cluster API's proposal.
const OPENSHIFT_RELEASES: [(Version, Version); 1] =
    [(Version::new(4, 17, 0), Version::new(1, 30, 4))];

/// Distributions that append their name and a revision to Kubernetes' version.
const SUFFIXES: [(&str, &str); 3] = [("k3s", "k3s"), ("rke2", "rke2r"), ("k0s", "k0s.")];

/// The Kubernetes version, and whether its patch number is exact. `releases` holds the releases
/// whose metadata the user supplied.
pub(super) fn look_up(
    distribution: &str,
    value: &str,
    releases: Option<&BTreeMap<String, Version>>,
) -> Option<(Version, bool)> {
    if [OPENSHIFT, OKD].contains(&distribution) {
        return openshift(distribution, &Version::parse(value).ok()?, releases);
    }
    let mut kubernetes = Version::parse(split_suffix(distribution, value)?.0).ok()?;
    // In k3s and RKE2, `-rc1` marks their own release candidate of a final Kubernetes version.
    if distribution != "k0s" {
        kubernetes.pre = Prerelease::EMPTY;
    }
    (kubernetes.major == 1 && kubernetes.build == BuildMetadata::EMPTY)
        .then_some((kubernetes, true))
}

pub(super) fn build_suffix<'a>(distribution: &str, value: &'a str) -> Option<&'a str> {
    split_suffix(distribution, without_v(value)).map(|(_, suffix)| suffix)
}

/// Image tags cannot hold a `+`, and have a `-` in its place.
fn split_suffix<'a>(distribution: &str, value: &'a str) -> Option<(&'a str, &'a str)> {
    let (_, mark) = SUFFIXES.iter().find(|(name, _)| *name == distribution)?;
    let (version, suffix) = value.rsplit_once(['+', '-'])?;
    suffix.strip_prefix(mark)?.parse::<u32>().ok().map(|_| (version, suffix))
}

fn openshift(
    distribution: &str,
    release: &Version,
    releases: Option<&BTreeMap<String, Version>>,
) -> Option<(Version, bool)> {
    if distribution == OPENSHIFT && release.pre.contains(OKD) {
        return None;
    }
    let line = (release.major, release.minor);
    let given = (releases.into_iter().flatten())
        .filter_map(|(name, kubernetes)| Some((Version::parse(name).ok()?, kubernetes.clone())));
    let own = OPENSHIFT_RELEASES.into_iter().filter(|_| distribution == OPENSHIFT);
    // Assume that a release has at least the Kubernetes patch of the releases before it. Otherwise
    // an upgrade to a release without metadata would look like a downgrade.
    let latest_known = (own.chain(given))
        .filter(|(known, _)| (known.major, known.minor) == line && known <= release)
        .max();
    match latest_known {
        Some((known, kubernetes)) => Some((kubernetes, known == *release)),
        None => {
            let (_, minor) = OPENSHIFT_MINORS.iter().find(|(known, _)| *known == line)?;
            Some((Version::new(1, *minor, 0), false))
        }
    }
}

pub(super) fn known(distribution: &str) -> Option<String> {
    if let Some((_, mark)) = SUFFIXES.iter().find(|(name, _)| *name == distribution) {
        return Some(format!("versions such as v1.34.1+{mark}1"));
    }
    let example = match distribution {
        OPENSHIFT => "4.17.0",
        OKD => "4.17.0-okd-scos.0",
        _ => return None,
    };
    let minors = OPENSHIFT_MINORS.map(|((major, minor), _)| format!("{major}.{minor}"));
    Some(format!("the releases of {} (such as {example})", minors.join(", ")))
}
