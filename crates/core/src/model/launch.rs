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
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    pub image: Name,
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
