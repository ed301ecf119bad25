//! What decides whether a pod is admitted and starts, as against where it is scheduled.

use std::time::Duration;

use super::{Key, Name, ObjectRef};

/// Pods of one workload share it. It has no containers where the source did not keep their images,
/// as in a snapshot of an older release, and then says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    pub containers: Vec<Container>,
    pub service_account: Option<Name>,
    /// The laxest Pod Security level that it breaks, and how.
    pub breach: Option<(SecurityLevel, &'static str)>,
    /// What a DaemonSet's pod does for the other pods of its node, going by its host paths.
    pub supplies: Vec<Supply>,
    pub pre_stop: PreStop,
    pub pull_secrets: Vec<Name>,
    pub host: HostAccess,
}

/// What a pod takes from its node's OS.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostAccess {
    /// Each hostPath volume's path and type.
    pub paths: Vec<(Name, Name)>,
    pub is_privileged: bool,
    pub has_host_network: bool,
    pub has_net_admin: bool,
    /// It sets `hostUsers: false`.
    pub has_user_namespace: bool,
    /// It asks for an AppArmor profile other than `Unconfined`.
    pub needs_app_armor: bool,
}

/// Which of [`Words::ALL`] a container's command, arguments and environment have. Those may hold
/// secrets, so nothing else of them is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Words(pub u32);

impl Words {
    /// One in quotes matches only a whole argument.
    pub const ALL: [&str; 28] = [
        "\"java\"",
        "-Xmx",
        "-XX:MaxRAM=",
        "max-old-space-size",
        "GCHeapHardLimit",
        "/sys/fs/cgroup/memory/",
        "/sys/fs/cgroup/cpu/",
        "memory.limit_in_bytes",
        "cpu.cfs_quota_us",
        "io.containerd.grpc.v1.cri",
        "eth0",
        "iptables-legacy",
        "nsenter",
        "chroot",
        "bash",
        "\"sh\"",
        "yum ",
        "dnf ",
        "apt-get ",
        "apt ",
        "jammy",
        "mariner",
        "amd64",
        "x86_64",
        "aws-vpc-id",
        "AWS_REGION",
        "AWS_ROLE_ARN",
        "AWS_CONTAINER_CREDENTIALS",
    ];

    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        (0..).zip(Self::ALL).filter(move |(at, _)| self.0 >> at & 1 == 1).map(|(_, word)| word)
    }

    /// The first of these that it has.
    pub(crate) fn any_of(self, words: &[&str]) -> Option<&'static str> {
        debug_assert!(words.iter().all(|word| Self::ALL.contains(word)));
        self.iter().find(|word| words.contains(word))
    }
}

/// What a registry said of an image.
#[derive(Clone, Debug, PartialEq)]
pub enum ImageAnswer {
    Found(ImageFacts),
    Gone,
    /// Why it could not be asked.
    Unknown(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImageFacts {
    /// Empty where they were not asked for.
    pub architectures: Vec<String>,
    pub is_schema_1: bool,
    /// Its tag now names another image than the one that runs.
    pub has_moved: bool,
    /// The variables of its configuration that end in `_VERSION`, with their values.
    pub versions: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    pub image: Name,
    /// The digest that it runs, where its status tells.
    pub digest: Option<Name>,
    pub words: Words,
    /// Its status says that the image cannot be pulled.
    pub cannot_pull: bool,
    /// An init container that ends before the others start.
    pub is_init: bool,
    pub requests: Amounts,
    pub limits: Amounts,
}

/// CPU in millicores, and memory, each where it is stated.
pub type Amounts = [Option<i64>; 2];

/// The resources of [`Amounts`].
pub const AMOUNT_NAMES: [&str; 2] = ["cpu", "memory"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SecurityLevel {
    Baseline,
    Restricted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    /// A CSI driver, by the name of its directory under the kubelet's `plugins`.
    Volumes(Name),
    Devices,
    Network,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PreStop {
    #[default]
    None,
    Sleeps(u32),
    /// It may run for the whole grace period.
    Unknown,
}

impl super::Pod {
    /// How long it is expected to take to stop, where its spec tells. Most pods exit at once, and
    /// nobody gives such a pod more than half an hour.
    pub fn stop_time(&self) -> Option<Duration> {
        const LONG_GRACE: u32 = 30 * 60;
        let grace = self.shape.grace_seconds;
        let seconds = match self.launch.pre_stop {
            PreStop::Unknown => grace,
            _ if grace > LONG_GRACE => grace,
            PreStop::Sleeps(seconds) => seconds.min(grace),
            PreStop::None => return None,
        };
        Some(Duration::from_secs(seconds.into()))
    }

    /// The part of its grace period that is beyond Kubernetes' default.
    pub(crate) fn extra_grace(&self) -> Duration {
        Duration::from_secs(self.shape.grace_seconds.saturating_sub(30).into())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitRange {
    pub key: Key,
    pub container: Bounds,
    pub pod: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Amounts,
    pub max: Amounts,
    pub default_limit: Amounts,
    pub default_request: Amounts,
    /// `maxLimitRequestRatio`, in thousandths.
    pub ratio: Amounts,
}

impl LimitRange {
    pub fn object(&self) -> ObjectRef {
        self.key.of_kind("LimitRange")
    }
}

/// What the API server answered to the dry runs for one workload. `None` where it was not asked,
/// or could not tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DryRun {
    pub create: Option<Result<(), String>>,
    pub evict: Option<Result<(), String>>,
}
