//! Red Hat Enterprise Linux and CentOS Stream, with their CoreOS editions.
//!
//! The platforms come from OKD's manual. No RHEL 10 host was booted to confirm these entries.

use super::{Cgroup, CpuLevel, Distribution, KernelBuild, Os, Runtime, Trait};

pub(crate) const RHCOS: &str = "Red Hat Enterprise Linux CoreOS ";

pub(crate) static RHEL: Distribution = Distribution {
    id: "rhel",
    counts_as: None,
    version_in: |os_image| version_after("Red Hat Enterprise Linux ", os_image),
    highest_version: 255,
    versions: &VERSIONS,
};

/// OKD runs CentOS Stream under the names of RHEL's streams.
pub(super) static CENTOS: Distribution = Distribution {
    id: "centos",
    counts_as: Some("rhel"),
    version_in: |os_image| version_after("CentOS Stream ", os_image),
    ..RHEL
};

const EVERY_ARCHITECTURE: &[&str] = &["amd64", "arm64", "ppc64le", "s390x"];

/// The minor versions and kernels are those that OpenShift 5.0 ships.
static VERSIONS: [Os; 2] = [
    Os {
        distribution: "rhel",
        version: 9,
        minor: 8,
        name: "RHEL 9",
        kernel: [5, 14, 0],
        cgroup: Some(Cgroup::V2ByDefault),
        runtime: Some(Runtime::CriO { ships_runc: true }),
        ..Os::UNKNOWN
    },
    Os {
        distribution: "rhel",
        version: 10,
        minor: 2,
        name: "RHEL 10",
        kernel: [6, 12, 0],
        kernel_build: Some(KernelBuild { release: "6.12.0-211.el10_2", dist_tag: "el10" }),
        cgroup: Some(Cgroup::V2Only),
        runtime: Some(Runtime::CriO { ships_runc: false }),
        traits: &[Trait::NoIfcfg, Trait::NoTeamd],
        minimum_cpu: Some(CpuLevel {
            name: "x86-64-v3",
            flag: "X86_64_V3",
            // The level needs BMI1, BMI2, F16C and LZCNT too, but those labels are off by default.
            features: &["AVX2", "FMA3", "MOVBE"],
        }),
        platforms: Some(&[
            ("AWS", &["amd64", "arm64"]),
            ("Azure", &["amd64", "arm64"]),
            ("GCP", &["amd64", "arm64"]),
            ("Agent", EVERY_ARCHITECTURE),
            ("None", EVERY_ARCHITECTURE),
            ("OpenStack", EVERY_ARCHITECTURE),
            ("KubeVirt", &["amd64", "s390x"]),
            ("PowerVS", &["ppc64le"]),
            ("IBMCloud", &["s390x"]),
        ]),
        fips_architectures: Some(&["amd64", "ppc64le", "s390x"]),
    },
];

/// The major version of RHEL that an OpenShift release runs by default. RHEL 9 came with 4.13.
pub(crate) fn rhel_of_release(major: u64, minor: u64) -> u32 {
    match (major, minor) {
        (..=4, ..13) => 8,
        (..=4, _) => 9,
        _ => 10,
    }
}

/// The major version of the OS in an `osImage` that contains `name`.
fn version_after(name: &str, os_image: &str) -> Option<u32> {
    let rest = os_image.split_once(name)?.1;
    let coreos = rest.strip_prefix("CoreOS ");
    let mut parts = coreos.unwrap_or(rest).split(['.', ' ', '-']);
    let first: u32 = parts.next()?.parse().ok()?;
    let second = parts.next().unwrap_or("");
    match first {
        // OpenShift's own version, as its manual prints it.
        4 | 5 if coreos.is_some() => Some(rhel_of_release(first.into(), second.parse().ok()?)),
        // `416.94`: OpenShift 4.16 on RHEL 9.4.
        41..=49 | 410..=599 => [10, 9, 8].into_iter().find(|m| second.starts_with(&m.to_string())),
        7..=40 => Some(first),
        _ => None,
    }
}
