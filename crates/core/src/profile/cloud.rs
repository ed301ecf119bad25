//! The operating systems of managed node groups. Their names follow no one scheme, so each is listed.
//!
//! The entries describe the clouds' own node images. None was booted to confirm them.

use super::Trait::*;
use super::{Cgroup, Os, Runtime};

pub(crate) struct CloudOs {
    /// What `--to` calls it.
    pub stream: &'static str,
    /// How its nodes' `osImage` starts.
    pub os_image: &'static str,
    /// `ID` and `VERSION_ID` of its os-release file.
    pub release: [&'static str; 2],
    /// `None` for one that is only recognised.
    pub os: Option<Os>,
    support_ends: Option<&'static str>,
    /// Where AKS has a date of its own.
    support_ends_on_aks: Option<&'static str>,
}

const fn named(
    stream: &'static str,
    os_image: &'static str,
    release: [&'static str; 2],
) -> CloudOs {
    CloudOs { stream, os_image, release, os: None, support_ends: None, support_ends_on_aks: None }
}

const fn linux(name: &'static str, kernel: [u32; 3], containerd: u32) -> Os {
    let runtime = Some(Runtime::Containerd { major: containerd });
    Os { name, kernel, runtime, cgroup: Some(Cgroup::V2ByDefault), ..Os::UNKNOWN }
}

/// The first whose `os_image` matches applies, so Amazon Linux 2023 comes before Amazon Linux 2.
static ALL: [CloudOs; 16] = [
    CloudOs {
        os: Some(Os {
            traits: &[Nftables, NoDocker, PredictableInterfaces, Nodeadm],
            ..linux("Amazon Linux 2023", [6, 1, 0], 2)
        }),
        support_ends: Some("2029-06-30"),
        ..named("al2023", "Amazon Linux 2023", ["amzn", "2023"])
    },
    CloudOs {
        os: Some(Os { cgroup: Some(Cgroup::V1), ..linux("Amazon Linux 2", [5, 10, 0], 1) }),
        support_ends: Some("2026-06-30"),
        ..named("al2", "Amazon Linux 2", ["amzn", "2"])
    },
    CloudOs {
        os: Some(Os {
            traits: &[ReadOnlyRoot, Bottlerocket, NoAppArmor, NoDocker],
            ..linux("Bottlerocket", [6, 12, 0], 2)
        }),
        ..named("bottlerocket", "Bottlerocket", ["bottlerocket", ""])
    },
    CloudOs {
        os: Some(Os {
            traits: &[ReadOnlyRoot, NoExecVar],
            ..linux("Container-Optimized OS", [6, 6, 0], 2)
        }),
        ..named("cos", "Container-Optimized OS", ["cos", ""])
    },
    CloudOs {
        os: Some(Os { cgroup: Some(Cgroup::V1), ..linux("Ubuntu 20.04", [5, 4, 0], 1) }),
        support_ends: Some("2025-05-31"),
        support_ends_on_aks: Some("2027-03-17"),
        ..named("ubuntu-20.04", "Ubuntu 20.04", ["ubuntu", "20.04"])
    },
    CloudOs {
        os: Some(linux("Ubuntu 22.04", [5, 15, 0], 1)),
        support_ends: Some("2027-04"),
        support_ends_on_aks: Some("2027-06-30"),
        ..named("ubuntu-22.04", "Ubuntu 22.04", ["ubuntu", "22.04"])
    },
    CloudOs {
        os: Some(Os { traits: &[RestrictsUserNamespaces], ..linux("Ubuntu 24.04", [6, 8, 0], 2) }),
        support_ends: Some("2029-05"),
        ..named("ubuntu-24.04", "Ubuntu 24.04", ["ubuntu", "24.04"])
    },
    named("ubuntu-26.04", "Ubuntu 26.04", ["ubuntu", "26.04"]),
    CloudOs {
        os: Some(linux("Azure Linux 2", [5, 15, 0], 1)),
        support_ends: Some("2025-11-30"),
        ..named("azurelinux-2", "CBL-Mariner", ["mariner", "2.0"])
    },
    CloudOs {
        os: Some(Os { traits: &[AzureLinux3], ..linux("Azure Linux 3", [6, 6, 0], 2) }),
        ..named("azurelinux-3", "Microsoft Azure Linux 3", ["azurelinux", "3.0"])
    },
    named("flatcar", "Flatcar", ["flatcar", ""]),
    named("talos", "Talos", ["talos", ""]),
    named("gardenlinux", "Garden Linux", ["gardenlinux", ""]),
    CloudOs {
        support_ends_on_aks: Some("2027-04-01"),
        ..named("windows-2019", "Windows Server 2019", ["", ""])
    },
    CloudOs {
        support_ends_on_aks: Some("2028-06-30"),
        ..named("windows-2022", "Windows Server 2022", ["", ""])
    },
    named("windows-2025", "Windows Server 2025", ["", ""]),
];

impl CloudOs {
    pub(crate) fn of_stream(stream: &str) -> Option<&'static Self> {
        ALL.iter().find(|os| os.stream == stream)
    }

    pub(crate) fn of_node(os_image: &str) -> Option<&'static Self> {
        ALL.iter().find(|os| os_image.starts_with(os.os_image))
    }

    /// A day, or a month where its maker names no day.
    pub(crate) fn support_ends(&self, is_on_aks: bool) -> Option<&'static str> {
        self.support_ends_on_aks.filter(|_| is_on_aks).or(self.support_ends)
    }
}
