//! The operator's settings, from its command line.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Holds the Lease, and the Secrets and ConfigMaps that cluster-scoped objects name.
    pub namespace: String,
    /// Tells this process from every other replica, past and present.
    pub identity: String,
    /// The Node that this replica runs on, which is the last of the control plane to be updated.
    pub node_name: Option<String>,
    pub listen: SocketAddr,
    /// An image with buildah, for the Jobs of layered builds.
    pub builder_image: String,
    pub gates: FeatureGates,
    /// `None` leaves NodePools on Docker without machines.
    pub docker: Option<crate::DockerSettings>,
    /// The longest wait for one answer of a registry.
    pub registry_timeout: Duration,
    /// The operator's own connection, from which it impersonates each Migration's account.
    pub connection: osstream_cluster::Connection,
    /// The URLs that a Migration's hooks, queries and notifications may call.
    pub allowed_urls: Vec<osstream_cluster::AllowedUrl>,
    /// `None` serves no Ignition, and keeps no pointer configs.
    pub ignition: Option<crate::ignition::Endpoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeatureGates {
    /// When false, no catalog is published and pools have only the legacy image.
    pub os_streams: bool,
}

impl Default for FeatureGates {
    fn default() -> Self {
        Self { os_streams: true }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidGate {
    #[error("there is no gate {0:?}, only OSStreams")]
    Unknown(String),
    #[error("write {0}=true or {0}=false")]
    NotBoolean(String),
}

/// Reads Kubernetes' syntax, `Gate=true,Other=false`.
impl FromStr for FeatureGates {
    type Err = InvalidGate;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut gates = Self::default();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let gate = match name.trim() {
                "OSStreams" => &mut gates.os_streams,
                name => return Err(InvalidGate::Unknown(name.into())),
            };
            *gate = (value.trim().to_ascii_lowercase().parse())
                .map_err(|_| InvalidGate::NotBoolean(name.into()))?;
        }
        Ok(gates)
    }
}

impl fmt::Display for FeatureGates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OSStreams={}", self.os_streams)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gates_are_on_unless_turned_off_by_name() {
        let read = |text: &str| {
            text.parse::<FeatureGates>().map(|gates| gates.os_streams).map_err(|e| e.to_string())
        };
        assert_eq!(read(""), Ok(true));
        assert_eq!(read(" OSStreams = False ,"), Ok(false));
        assert_eq!(read("OSStreams"), Err("write OSStreams=true or OSStreams=false".into()));
        assert!(read("osstreams=false").unwrap_err().contains("only OSStreams"));
    }
}
