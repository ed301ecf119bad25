//! The hazards for workloads, each with the change of host that causes it. They rest on the makers'
//! documents and on public reports, and none was reproduced.

use super::rules::*;
use super::runtimes::{self, name_and_tag, numbers};
use super::{Case, Host};
use crate::finding::Severity::{Blocker, Unchecked, Warning};
use crate::finding::{Rule, Severity};
use crate::profile::{Cgroup, Trait};

/// How sure it is, and what the workload does, to complete a sentence that starts with its name.
pub(super) type Sign = (Severity, String);

pub(super) struct Hazard {
    pub rule: &'static Rule,
    /// Takes the old and the new host.
    pub when: fn(&Host, &Host) -> bool,
    pub sign: fn(&Case) -> Option<Sign>,
    /// It follows the sign. `{os}` stands for the new OS.
    pub claim: &'static str,
    pub fix: &'static str,
}

fn gains(old: &Host, new: &Host, it: Trait) -> bool {
    new.os.has(it) && !old.os.has(it)
}

fn gains_cgroup_v2(old: &Host, new: &Host) -> bool {
    old.os.cgroup == Some(Cgroup::V1) && new.os.cgroup.is_some_and(|it| it != Cgroup::V1)
}

fn gains_containerd_2(old: &Host, new: &Host) -> bool {
    old.containerd == 1 && new.containerd > 1
}

fn changes_architecture(old: &Host, new: &Host) -> bool {
    old.architecture != new.architecture
        && !old.architecture.is_empty()
        && !new.architecture.is_empty()
}

fn is_below(path: &str, tree: &str) -> bool {
    path.strip_prefix(tree).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Case<'_> {
    /// The platform's own agents are made for each of its systems, whatever their specs suggest.
    fn certain(&self) -> Severity {
        if &*self.subject.namespace == "kube-system" { Warning } else { Blocker }
    }

    /// The first hostPath that `matches`. That blocks if its type needs it to exist.
    fn mounts(&self, matches: impl Fn(&str) -> bool) -> Option<Sign> {
        let (path, kind) = self.launch.host.paths.iter().find(|(path, _)| matches(path))?;
        let must_exist = ["Directory", "File", "Socket"].contains(&&**kind);
        Some((if must_exist { Blocker } else { Warning }, format!("mounts hostPath {path}")))
    }

    fn word(&self, words: &[&str]) -> Option<&'static str> {
        let found = self.launch.containers.iter().find_map(|it| it.words.any_of(words));
        found.map(|word| word.trim_matches([' ', '"']))
    }

    fn names(&self, words: &[&str]) -> Option<Sign> {
        Some((Warning, format!("has {} in its command or environment", self.word(words)?)))
    }

    fn runs_on_host(&self, words: &[&str]) -> Option<Sign> {
        let (enters, program) = (self.word(&["nsenter", "chroot"])?, self.word(words)?);
        Some((self.certain(), format!("runs {program} with {enters}")))
    }

    fn image_named(&self, matches: impl Fn(&str, &str) -> bool) -> Option<&str> {
        let mut images = self.launch.containers.iter().map(|it| &*it.image);
        images.find(|image| matches(name_and_tag(image).0, name_and_tag(image).1))
    }

    fn is_rootless_builder(&self) -> Option<String> {
        let is_builder = |name: &str, tag: &str| {
            tag.contains("rootless") || ["podman", "buildah", "apptainer"].contains(&name)
        };
        let image = self.image_named(is_builder).filter(|_| !self.launch.host.is_privileged);
        Some(format!("runs {}, which makes user namespaces", image?))
    }

    fn writable_paths(&self) -> impl Iterator<Item = &str> {
        self.shape.into_iter().flat_map(|shape| &shape.host_paths).map(|path| &**path)
    }
}

fn writes_to_root(case: &Case) -> Option<Sign> {
    const WRITABLE: [&str; 12] = [
        "/var", "/run", "/tmp", "/etc", "/opt", "/home", "/mnt", "/dev", "/proc", "/sys", "/local",
        "/media",
    ];
    // These exist, and are mounted without readOnly more often than they are written to.
    const PRESENT: [&str; 5] = ["/lib/modules", "/usr/src", "/usr/libexec", "/usr/share", "/boot"];
    let is_read_only =
        |path: &str| path != "/" && !WRITABLE.iter().chain(&PRESENT).any(|it| is_below(path, it));
    let mut paths = case.launch.host.paths.iter().filter(|(path, _)| is_read_only(path));
    let (path, _) = paths.find(|(path, kind)| {
        kind.ends_with("OrCreate") || case.writable_paths().any(|it| *it == **path)
    })?;
    Some((case.certain(), format!("writes to hostPath {path}")))
}

fn lacks_architecture(case: &Case) -> Option<Sign> {
    let signs = case.launch.containers.iter().filter_map(|container| {
        match case.image(container).map(|facts| &facts.architectures).filter(|it| !it.is_empty()) {
            None => case.seen.images.is_empty().then(|| (Unchecked, String::new())),
            Some(built) if built.iter().any(|it| it == case.to.architecture) => None,
            Some(built) => Some((
                Blocker,
                format!("runs {}, which is built only for {}", container.image, built.join(", ")),
            )),
        }
    });
    signs.min_by_key(|(severity, _)| *severity)
}

fn needs_metadata_service(case: &Case) -> Option<Sign> {
    let has_identity = case.word(&["AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS"]).is_some();
    match case.image_named(|name, _| name == "aws-load-balancer-controller") {
        _ if case.launch.host.has_host_network => None,
        Some(_) if case.word(&["aws-vpc-id"]).is_none() => {
            Some((Blocker, "asks the metadata service for its VPC".into()))
        }
        _ => case
            .word(&["AWS_REGION"])
            .filter(|_| !has_identity)
            .map(|_| (Warning, "seems to use its node's role".into())),
    }
}

pub(super) static HAZARDS: [Hazard; 23] = [
    Hazard {
        rule: &CGROUP_FILES,
        when: gains_cgroup_v2,
        sign: |case| {
            const CONTROLLERS: [&str; 8] =
                ["memory", "cpu", "cpuacct", "cpu,cpuacct", "cpuset", "blkio", "pids", "devices"];
            const FILES: [&str; 4] = [
                "/sys/fs/cgroup/memory/",
                "/sys/fs/cgroup/cpu/",
                "memory.limit_in_bytes",
                "cpu.cfs_quota_us",
            ];
            let is_of_v1 = |path: &str| {
                path.strip_prefix("/sys/fs/cgroup/")
                    .is_some_and(|it| CONTROLLERS.iter().any(|name| is_below(it, name)))
            };
            case.mounts(is_of_v1).or_else(|| case.names(&FILES))
        },
        claim: "which does not exist under the cgroup v2 of {os}",
        fix: "Mount /sys/fs/cgroup, and read memory.max and cpu.max there.",
    },
    Hazard {
        rule: &LIMITS,
        when: gains_cgroup_v2,
        sign: runtimes::java_without_cgroup_v2,
        claim: "and under the cgroup v2 of {os} it would size its heap by the node",
        fix: "Update to 8u372, 11.0.16 or 17, or set -Xmx and -XX:ActiveProcessorCount.",
    },
    Hazard {
        rule: &LIMITS,
        when: gains_cgroup_v2,
        sign: runtimes::others_without_cgroup_v2,
        claim: "which cannot read its limits under the cgroup v2 of {os}",
        fix: "Update to Node.js 20.3, .NET 5 or cAdvisor 0.43, or set the heap's size.",
    },
    Hazard {
        rule: &LIMITS,
        when: |old, new| {
            (1..).contains(&old.kernel[0]) && old.kernel < [6, 12] && new.kernel >= [6, 12]
        },
        sign: runtimes::java_without_proc_cgroups,
        claim: "and on the kernel of {os} it may miss that it is in a container",
        fix: "Update to 11.0.32, 17.0.20, 21.0.10 or 25, or set -Xmx.",
    },
    Hazard {
        rule: &CONTAINERD,
        when: gains_containerd_2,
        sign: |case| {
            let mut containers = case.launch.containers.iter();
            let old =
                containers.find(|it| case.image(it).is_some_and(|facts| facts.is_schema_1))?;
            Some((Blocker, format!("runs {}, an image of Docker's schema 1", old.image)))
        },
        claim: "which containerd 2 cannot pull",
        fix: "Pull it and push it again with a current tool, or rebuild it.",
    },
    Hazard {
        rule: &CONTAINERD,
        when: gains_containerd_2,
        sign: |case| {
            let sign = case.mounts(|path| {
                path.ends_with("/containerd.sock") || path.ends_with("/run/containerd")
            });
            sign.filter(|_| case.certain() == Blocker).map(|(_, what)| (Warning, what))
        },
        claim: "and containerd 2 no longer speaks CRI v1alpha2",
        fix: "Check that its version supports containerd 2.",
    },
    Hazard {
        rule: &CONTAINERD,
        when: gains_containerd_2,
        sign: |case| case.names(&["io.containerd.grpc.v1.cri"]),
        claim: "a section that containerd 2 has renamed",
        fix: "Update what edits config.toml.",
    },
    Hazard {
        rule: &HOST_FILES,
        when: |old, new| gains(old, new, Trait::NoDocker),
        sign: |case| case.mounts(|path| path.ends_with("/docker.sock")),
        claim: "and {os} has no Docker",
        fix: "Use BuildKit, or containerd's socket.",
    },
    Hazard {
        rule: &HOST_FILES,
        when: |old, new| gains(old, new, Trait::ReadOnlyRoot),
        sign: writes_to_root,
        claim: "which is on the read-only root of {os}",
        fix: "Use a path under /var.",
    },
    Hazard {
        rule: &HOST_FILES,
        when: |old, new| gains(old, new, Trait::ReadOnlyRoot),
        sign: |case| case.runs_on_host(&["yum ", "dnf ", "apt-get ", "apt "]),
        claim: "and {os} has no package manager",
        fix: "Put the tools in the image.",
    },
    Hazard {
        rule: &HOST_FILES,
        when: |old, new| gains(old, new, Trait::Bottlerocket),
        sign: |case| case.runs_on_host(&["bash", "\"sh\""]),
        claim: "and {os} has no shell on the host",
        fix: "Use a bootstrap container, or Bottlerocket's settings.",
    },
    Hazard {
        rule: &HOST_FILES,
        when: |old, new| gains(old, new, Trait::NoExecVar),
        sign: |case| {
            let is_for_programs = |path: &&str| is_below(path, "/var") && path.ends_with("/bin");
            let programs = case
                .writable_paths()
                .find(is_for_programs)
                .map(|it| format!("puts programs in {it}"));
            let storage =
                || case.image_named(|name, _| name.starts_with("longhorn") || name == "cephcsi");
            Some((Warning, programs.or_else(|| Some(format!("runs {}", storage()?)))?))
        },
        claim: "but {os} runs no program from /var, and lacks the storage tools of other hosts",
        fix: "Use a version made for Container-Optimized OS, or stay on Ubuntu.",
    },
    Hazard {
        rule: &HOST_FILES,
        when: |old, new| {
            gains(old, new, Trait::RestrictsUserNamespaces) || gains(old, new, Trait::AzureLinux3)
        },
        sign: |case| case.names(&["jammy", "mariner"]).filter(|_| case.launch.host.is_privileged),
        claim: "which names the release before {os}",
        fix: "Update what it installs on the host.",
    },
    Hazard {
        rule: &SANDBOX,
        when: |old, new| gains(old, new, Trait::RestrictsUserNamespaces),
        sign: |case| Some((Warning, case.is_rootless_builder()?)),
        claim: "and {os} restricts those",
        fix: "Set kernel.apparmor_restrict_unprivileged_userns=0 on the new nodes, or give it a profile that allows userns.",
    },
    Hazard {
        rule: &SANDBOX,
        when: |old, new| gains(old, new, Trait::Bottlerocket),
        sign: |case| {
            let own = case.launch.host.has_user_namespace.then(|| "sets hostUsers to false".into());
            Some((Blocker, own.or_else(|| case.is_rootless_builder())?))
        },
        claim: "and {os} allows no user namespace by default",
        fix: "Raise user.max_user_namespaces in the new nodes' settings.kernel.sysctl, and accept this.",
    },
    Hazard {
        rule: &SANDBOX,
        when: |old, new| gains(old, new, Trait::NoAppArmor) || gains(old, new, Trait::AzureLinux3),
        sign: |case| {
            let severity = if case.to.os.has(Trait::NoAppArmor) { Blocker } else { Warning };
            case.launch
                .host
                .needs_app_armor
                .then(|| (severity, "asks for an AppArmor profile".into()))
        },
        claim: "which the kubelet refuses on an image of {os} without AppArmor",
        fix: "Remove the profile. Azure Linux 3 has AppArmor from its image 20251107.",
    },
    Hazard {
        rule: &SANDBOX,
        when: |old, new| gains(old, new, Trait::Bottlerocket),
        sign: |case| {
            let is_confined = !case.launch.host.is_privileged && case.certain() == Blocker;
            let path = case.writable_paths().next().filter(|_| is_confined)?;
            Some((Warning, format!("writes to hostPath {path} without privileges")))
        },
        claim: "which the SELinux of {os} may deny",
        fix: "Use a version made for Bottlerocket, or set seLinuxOptions.",
    },
    Hazard {
        rule: &NETWORK,
        when: |old, new| gains(old, new, Trait::Nodeadm),
        sign: |case| {
            let is_old = |tag: &str| matches!(numbers(tag), [Some(a), Some(b), Some(c)] if [a, b, c] < [1, 16, 2]);
            let image = case.image_named(|name, tag| name == "amazon-k8s-cni" && is_old(tag))?;
            Some((Blocker, format!("runs the VPC CNI {}", name_and_tag(image).1)))
        },
        claim: "which gives pods no network on {os}",
        fix: "Update it to 1.16.2 or later first.",
    },
    Hazard {
        rule: &NETWORK,
        when: |old, new| gains(old, new, Trait::Nodeadm) && new.is_eks_group,
        sign: needs_metadata_service,
        claim: "and a managed group of {os} keeps pods from the metadata service by default",
        fix: "Use Pod Identity, and --aws-vpc-id with --aws-region; or give the new group a hop limit of 2, and accept this.",
    },
    Hazard {
        rule: &NETWORK,
        when: |old, new| gains(old, new, Trait::PredictableInterfaces),
        sign: |case| case.names(&["eth0"]).filter(|_| case.launch.host.has_host_network),
        claim: "which {os} calls ens5",
        fix: "Match both names.",
    },
    Hazard {
        rule: &NETWORK,
        when: |old, new| gains(old, new, Trait::Nftables),
        sign: |case| {
            let pinned = case.image_named(|name, _| ["kube2iam", "kiam"].contains(&name));
            let host = &case.launch.host;
            let named = case
                .names(&["iptables-legacy"])
                .filter(|_| host.has_net_admin || host.is_privileged);
            pinned
                .map(|image| (Warning, format!("runs {image}, which writes legacy iptables rules")))
                .or(named)
        },
        claim: "and {os} uses nftables",
        fix: "Use an image that detects the backend.",
    },
    Hazard {
        rule: &ARCHITECTURE,
        when: changes_architecture,
        sign: lacks_architecture,
        claim: "and not for the new nodes",
        fix: "Build the image for both architectures.",
    },
    Hazard {
        rule: &ARCHITECTURE,
        when: |old, new| changes_architecture(old, new) && old.architecture == "amd64",
        sign: |case| case.names(&["amd64", "x86_64"]),
        claim: "so it may fetch a program that the new nodes cannot run",
        fix: "Choose by `uname -m`.",
    },
];
