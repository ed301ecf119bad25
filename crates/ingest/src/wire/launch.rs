//! A pod's spec, as far as it decides whether the pod is admitted and starts.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use osstream_core::model::launch::{
    self, AMOUNT_NAMES, HostAccess, PreStop, SecurityLevel, Supply,
};
use osstream_core::model::{self, Launch};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Metadata;
use super::pod::PodStatus;
use super::requests::Amounts;
use super::scalar::{Flag, Int, Text};
use super::shape::{Container, PodSpec};

/// What the `baseline` level of the Pod Security Standards lets a container add.
const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

wire! {
    struct Security {
        privileged: Flag,
        allow_privilege_escalation: Option<Flag>,
        run_as_non_root: Option<Flag>,
        run_as_user: Int,
        capabilities: Capabilities,
        seccomp_profile: Profile,
        app_armor_profile: Profile,
        se_linux_options: Profile,
    }
    struct Capabilities { add: Vec<Text>, drop: Vec<Text> }
    struct Profile { r#type: Text }
    struct Lifecycle { pre_stop: Option<Handler> }
    struct Handler { sleep: Option<Sleep>, exec: Option<Exec> }
    struct Sleep { seconds: Int }
    struct Exec { command: Vec<Text> }

    struct LimitRange { metadata: Metadata, spec: LimitRangeSpec }
    struct LimitRangeSpec { limits: Vec<Bounds> }
    struct Bounds {
        r#type: Text,
        min: Amounts,
        max: Amounts,
        default: Amounts,
        default_request: Amounts,
        max_limit_request_ratio: Amounts,
    }
}

/// Any JSON, searched for [`launch::Words::ALL`]. It is written as the list of those that it has.
#[derive(Default, PartialEq)]
pub struct Words(launch::Words);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static FINDERS: LazyLock<Vec<Finder>> =
            LazyLock::new(|| launch::Words::ALL.into_iter().map(Finder::new).collect());
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let has = |finder: &Finder| u32::from(finder.find(json.get().as_bytes()).is_some());
        Ok(Self(launch::Words(FINDERS.iter().rev().fold(0, |bits, it| bits << 1 | has(it)))))
    }
}

impl Serialize for Words {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|word| word.trim_matches('"')))
    }
}

impl PodSpec {
    pub fn launch(&self, status: &PodStatus) -> Launch {
        let pre_stop = self.all_containers().map(Container::pre_stop).max().unwrap_or_default();
        if self.containers.iter().all(|container| container.image.is_empty()) {
            return Launch { pre_stop, ..Launch::default() };
        }
        let model = |container: &Container, is_init: bool| launch::Container {
            image: container.image.name(),
            digest: (status.containers().find(|it| it.name == container.name))
                .and_then(|it| Some(it.image_id.split_once('@')?.1.into())),
            words: launch::Words(container.command.0.0 | container.args.0.0 | container.env.0.0),
            cannot_pull: status.containers().any(|it| {
                it.name == container.name
                    && matches!(&*it.state.waiting.reason, "ErrImagePull" | "ImagePullBackOff")
            }),
            is_init,
            requests: amounts(&container.resources.requests),
            limits: amounts(&container.resources.limits),
        };
        let init = self.init_containers.iter().map(|it| model(it, !it.is_sidecar()));
        let baseline = self.breach_of_baseline().map(|how| (SecurityLevel::Baseline, how));
        Launch {
            containers: self.containers.iter().map(|it| model(it, false)).chain(init).collect(),
            service_account: self.service_account_name.given().filter(|name| &**name != "default"),
            breach: baseline
                .or_else(|| Some((SecurityLevel::Restricted, self.breach_of_restricted()?))),
            supplies: self
                .volumes
                .iter()
                .filter_map(|it| supply(&it.host_path.as_ref()?.path))
                .collect(),
            pre_stop,
            pull_secrets: self.image_pull_secrets.iter().filter_map(|it| it.name.given()).collect(),
            host: self.host_access(),
        }
    }

    fn host_access(&self) -> HostAccess {
        let paths = self.volumes.iter().filter_map(|volume| volume.host_path.as_ref());
        let is_confined = |it: &Profile| !it.r#type.is_empty() && !it.r#type.is("Unconfined");
        HostAccess {
            paths: paths.map(|it| (it.path.name(), it.r#type.name())).collect(),
            is_privileged: self.any_context(|it| it.privileged.0),
            has_host_network: self.host_network.0,
            has_net_admin: self
                .any_context(|it| it.capabilities.add.iter().any(|it| it.is("NET_ADMIN"))),
            has_user_namespace: self.host_users == Some(Flag(false)),
            needs_app_armor: self.any_context(|it| is_confined(&it.app_armor_profile)),
        }
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    fn any_context(&self, holds: impl Fn(&Security) -> bool) -> bool {
        holds(&self.security_context) || self.all_containers().any(|it| holds(&it.security_context))
    }

    fn breach_of_baseline(&self) -> Option<&'static str> {
        let adds = |it: &Security| {
            it.capabilities.add.iter().any(|it| !BASELINE_CAPABILITIES.contains(&&**it))
        };
        let is_unconfined = |it: &Security| {
            let selinux = &it.se_linux_options.r#type;
            [&it.seccomp_profile, &it.app_armor_profile].iter().any(|it| it.r#type.is("Unconfined"))
                || !(selinux.is_empty() || selinux.starts_with("container_"))
        };
        let mut ports = self.all_containers().flat_map(|container| &container.ports);
        first([
            (
                self.host_network.0 || self.host_pid.0 || self.host_ipc.0,
                "shares a namespace with its host",
            ),
            (self.any_context(|it| it.privileged.0), "is privileged"),
            (self.volumes.iter().any(|volume| volume.host_path.is_some()), "has a hostPath volume"),
            (ports.any(|port| port.host_port.0 > Some(0)), "has a host port"),
            (self.any_context(adds), "adds capabilities"),
            (self.any_context(is_unconfined), "is unconfined by seccomp, AppArmor or SELinux"),
        ])
    }

    fn breach_of_restricted(&self) -> Option<&'static str> {
        let pod = &self.security_context;
        let any = |holds: &dyn Fn(&Security) -> bool| {
            self.all_containers().any(|it| holds(&it.security_context))
        };
        let keeps_capabilities = |it: &Security| {
            !it.capabilities.drop.iter().any(|it| it.is("ALL"))
                || it.capabilities.add.iter().any(|it| !it.is("NET_BIND_SERVICE"))
        };
        let lacks_seccomp = |it: &Security| it.seccomp_profile.r#type.is_empty();
        let is_linux = !self.os.name.is("windows");
        first([
            (
                is_linux && any(&|it| it.allow_privilege_escalation != Some(Flag(false))),
                "does not set allowPrivilegeEscalation to false",
            ),
            (is_linux && any(&keeps_capabilities), "does not drop all capabilities"),
            (
                any(&|it| it.run_as_non_root.or(pod.run_as_non_root) != Some(Flag(true))),
                "does not set runAsNonRoot",
            ),
            (self.any_context(|it| it.run_as_user.0 == Some(0)), "runs as user 0"),
            (is_linux && lacks_seccomp(pod) && any(&lacks_seccomp), "has no seccomp profile"),
            (self.volumes.iter().any(|volume| volume.nfs.is_some()), "has an NFS volume"),
        ])
    }

    /// Replaces each `preStop` command, which may hold a secret, with what it means for the time
    /// to stop.
    pub fn forget_commands(&mut self) {
        for container in self.containers.iter_mut().chain(&mut self.init_containers) {
            container.lifecycle.pre_stop = match container.pre_stop() {
                PreStop::None => None,
                PreStop::Sleeps(seconds) => Some(Handler {
                    sleep: Some(Sleep { seconds: Int(Some(seconds.into())) }),
                    exec: None,
                }),
                PreStop::Unknown => Some(Handler::default()),
            };
        }
    }
}

impl Container {
    fn pre_stop(&self) -> PreStop {
        let Some(handler) = &self.lifecycle.pre_stop else { return PreStop::None };
        let by_command = || {
            let words = handler.exec.as_ref()?.command.iter().flat_map(|it| it.split_whitespace());
            match words.collect::<Vec<_>>()[..] {
                [sleep, seconds] | [_, "-c", sleep, seconds] if sleep.ends_with("sleep") => {
                    seconds.trim_end_matches('s').parse().ok()
                }
                _ => None,
            }
        };
        let seconds = handler.sleep.as_ref().and_then(|sleep| sleep.seconds.count());
        seconds.or_else(by_command).map_or(PreStop::Unknown, PreStop::Sleeps)
    }
}

fn first<const N: usize>(breaches: [(bool, &'static str); N]) -> Option<&'static str> {
    breaches.into_iter().find_map(|(holds, how)| holds.then_some(how))
}

fn supply(host_path: &str) -> Option<Supply> {
    let plugin =
        host_path.split_once("/kubelet/plugins/").and_then(|(_, rest)| rest.split('/').next());
    match plugin.filter(|name| !name.is_empty()) {
        Some(driver) => Some(Supply::Volumes(driver.into())),
        None if host_path.contains("/kubelet/device-plugins") => Some(Supply::Devices),
        None => host_path.contains("/cni/net.d").then_some(Supply::Network),
    }
}

fn amounts(stated: &Amounts) -> launch::Amounts {
    let in_units =
        |name: &str, milli: u128| if name == "cpu" { milli } else { milli.div_ceil(1000) };
    AMOUNT_NAMES
        .map(|name| Some(in_units(name, stated.get(name)?.0).try_into().unwrap_or(i64::MAX)))
}

impl LimitRange {
    pub fn model(&self) -> model::LimitRange {
        let of = |kind: &str| {
            let bounds = self.spec.limits.iter().find(|bounds| bounds.r#type.is(kind));
            bounds.map(|bounds| bounds.model(kind == "Container")).unwrap_or_default()
        };
        model::LimitRange { key: self.metadata.key(), container: of("Container"), pod: of("Pod") }
    }
}

impl Bounds {
    /// For containers, the API server fills in the defaults from the bounds.
    fn model(&self, has_defaults: bool) -> launch::Bounds {
        let or = |own: &Amounts, other: launch::Amounts| {
            [0, 1].map(|at| amounts(own)[at].or(other[at]).filter(|_| has_defaults))
        };
        let (min, max) = (amounts(&self.min), amounts(&self.max));
        let default_limit = or(&self.default, max);
        let ratio = |name| self.max_limit_request_ratio.get(name)?.0.try_into().ok();
        launch::Bounds {
            min,
            max,
            default_limit,
            default_request: or(
                &self.default_request,
                [0, 1].map(|at| default_limit[at].or(min[at])),
            ),
            ratio: AMOUNT_NAMES.map(ratio),
        }
    }
}
