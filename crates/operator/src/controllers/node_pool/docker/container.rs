//! The settings of a node's container: those of kind, for the mode of its image.

use std::collections::BTreeMap;
use std::str::FromStr;

use bollard::models::{NetworkInspect, SystemInfo};
use osstream_core::node_image::Mode;
use serde_json::{Value, json};

/// The Docker provider is off without these.
#[derive(Clone, Debug)]
pub struct DockerSettings {
    /// `unix://PATH` or `tcp://HOST:PORT`.
    pub host: String,
    /// The network on which the API server can be reached.
    pub network: String,
    pub privileges: Privileges,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Privileges {
    /// A privileged container, as kind uses.
    #[default]
    Privileged,
    /// For hosts that cannot grant everything.
    Capabilities { add: Vec<String>, drop: Vec<String> },
}

#[derive(Debug, thiserror::Error)]
#[error("write privileged, or capabilities such as ALL,-SYS_RESOURCE")]
pub struct InvalidPrivileges;

/// Reads `privileged`, or a list such as `ALL,-SYS_RESOURCE`.
impl FromStr for Privileges {
    type Err = InvalidPrivileges;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("privileged") {
            return Ok(Self::Privileged);
        }
        let (mut add, mut drop) = (Vec::new(), Vec::new());
        for word in text.split(',').map(|word| word.trim().to_ascii_uppercase()) {
            let name = word.strip_prefix('-').unwrap_or(&word);
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
                return Err(InvalidPrivileges);
            }
            if word.starts_with('-') { &mut drop } else { &mut add }.push(name.to_owned());
        }
        Ok(Self::Capabilities { add, drop })
    }
}

/// What the settings depend on in the engine and its network.
#[derive(Debug, Default)]
pub(super) struct Host {
    needs_device_mapper: bool,
    is_rootless: bool,
    remaps_users: bool,
    has_ipv6: bool,
    subnets: Vec<String>,
}

impl Host {
    pub fn new(info: &SystemInfo, network: &NetworkInspect) -> Self {
        let mut storage = info.driver.iter().chain(info.driver_status.iter().flatten().flatten());
        let mode = |name| info.security_options.iter().flatten().any(|option| option == name);
        let ranges = network.ipam.iter().flat_map(|ipam| ipam.config.iter().flatten());
        Self {
            needs_device_mapper: storage.any(|word| ["btrfs", "zfs"].contains(&word.as_str())),
            is_rootless: mode("name=rootless"),
            remaps_users: mode("name=userns"),
            has_ipv6: network.enable_ipv6 == Some(true),
            subnets: ranges.filter_map(|range| range.subnet.clone()).collect(),
        }
    }

    /// The operator's proxy variables, in upper and lower case. The nodes' subnets and the host
    /// `direct` bypass the proxy.
    pub fn proxy(&self, variable: impl Fn(&str) -> Option<String>, direct: &str) -> Vec<String> {
        let read = |name: &str| {
            let given = |name: &str| variable(name).filter(|value| !value.is_empty());
            given(name).or_else(|| given(&name.to_lowercase()))
        };
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].into_iter();
        let mut all: Vec<_> = proxies.filter_map(|name| Some((name, read(name)?))).collect();
        if !all.is_empty() {
            let hosts = read("NO_PROXY").into_iter().chain(self.subnets.iter().cloned());
            all.push(("NO_PROXY", hosts.chain([direct.into()]).collect::<Vec<_>>().join(",")));
        }
        let both = |(name, value): (&str, String)| {
            [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())]
        };
        all.into_iter().flat_map(both).collect()
    }
}

pub(super) struct Container<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub mode: Mode,
    pub labels: BTreeMap<&'a str, String>,
    pub environment: Vec<String>,
    /// `/var` is the volume of the container's name, which outlives it.
    pub keeps_var: bool,
}

impl Container<'_> {
    /// The body of the engine's request to create it.
    pub fn body(&self, settings: &DockerSettings, host: &Host) -> Value {
        let binds = [
            self.keeps_var.then(|| format!("{}:/var", self.name)),
            Some("/lib/modules:/lib/modules:ro".into()),
            host.needs_device_mapper.then(|| "/dev/mapper:/dev/mapper:ro".into()),
        ];
        let mut config = json!({
            "SecurityOpt": ["seccomp=unconfined", "apparmor=unconfined"],
            "Init": false,
            "RestartPolicy": {"Name": "on-failure", "MaximumRetryCount": 1},
            "Tmpfs": {"/tmp": "", "/run": ""},
            "Binds": binds.into_iter().flatten().collect::<Vec<_>>(),
            "NetworkMode": settings.network,
        });
        match &settings.privileges {
            Privileges::Privileged => config["Privileged"] = json!(true),
            Privileges::Capabilities { add, drop } => {
                (config["CapAdd"], config["CapDrop"]) = (json!(add), json!(drop));
            }
        }
        if self.mode.has_private_cgroup_namespace() {
            config["CgroupnsMode"] = json!("private");
        }
        if host.has_ipv6 {
            config["Sysctls"] =
                json!({"net.ipv6.conf.all.disable_ipv6": "0", "net.ipv6.conf.all.forwarding": "1"});
        }
        if host.is_rootless {
            config["Devices"] = json!([
                {"PathOnHost": "/dev/fuse", "PathInContainer": "/dev/fuse", "CgroupPermissions": "rwm"},
            ]);
        }
        if host.remaps_users {
            config["UsernsMode"] = json!("host");
        }
        json!({
            "Image": self.image,
            "Hostname": self.name,
            "Tty": true,
            "Env": self.environment,
            "Labels": self.labels,
            "Volumes": (!self.keeps_var).then(|| json!({"/var": {}})),
            "HostConfig": config,
        })
    }
}

#[cfg(test)]
mod tests {
    use bollard::models::ContainerCreateBody;

    use super::*;

    /// The request body, as Docker receives it.
    fn sent(mode: Mode, privileges: &str, host: &Host) -> Value {
        let privileges = privileges.parse().unwrap();
        let settings = DockerSettings { host: String::new(), network: "kind".into(), privileges };
        let (labels, environment) = Default::default();
        let container =
            Container { name: "a", image: "i", mode, labels, environment, keeps_var: false };
        json!(
            serde_json::from_value::<ContainerCreateBody>(container.body(&settings, host)).unwrap()
        )
    }

    #[test]
    fn the_default_is_kinds() {
        let body = sent(Mode::Kind020, "privileged", &Host::default());
        assert_eq!(body["Volumes"], json!({"/var": {}}));
        let config = &body["HostConfig"];
        assert_eq!(
            (&config["Privileged"], &config["CgroupnsMode"]),
            (&json!(true), &json!("private"))
        );
        assert_eq!(config["Binds"], json!(["/lib/modules:/lib/modules:ro"]));

        let config = &sent(Mode::Kind019, "all, -sys_resource", &Host::default())["HostConfig"];
        assert!(config["Privileged"].is_null() && config["CgroupnsMode"].is_null());
        assert_eq!(
            json!([config["CapAdd"], config["CapDrop"]]),
            json!([["ALL"], ["SYS_RESOURCE"]])
        );
        assert!(["", "ALL,", "--x"].iter().all(|text| text.parse::<Privileges>().is_err()));
    }

    #[test]
    fn the_host_adds_what_it_needs() {
        let info = json!({
            "Driver": "overlay2", "DriverStatus": [["Backing Filesystem", "btrfs"]],
            "SecurityOptions": ["name=rootless", "name=userns"],
        });
        let network = json!({"EnableIPv6": true, "IPAM": {"Config": [{"Subnet": "10.1.0.0/16"}]}});
        let host = Host::new(
            &serde_json::from_value(info).unwrap(),
            &serde_json::from_value(network).unwrap(),
        );
        let config = &sent(Mode::Kind020, "privileged", &host)["HostConfig"];
        assert_eq!(config["Binds"][1], "/dev/mapper:/dev/mapper:ro");
        assert_eq!(config["Devices"][0]["PathOnHost"], "/dev/fuse");
        assert_eq!(config["Sysctls"]["net.ipv6.conf.all.forwarding"], "1");
        assert_eq!(config["UsernsMode"], "host");

        assert!(host.proxy(|_| None, "api").is_empty());
        let proxy = host.proxy(|name| (name == "https_proxy").then(|| "p".into()), "api");
        assert_eq!(proxy[..3], ["HTTPS_PROXY=p", "https_proxy=p", "NO_PROXY=10.1.0.0/16,api"]);
    }
}
