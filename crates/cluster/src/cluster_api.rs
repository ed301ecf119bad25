//! The resources of Cluster API and of its providers.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use http::Method;
use osstream_core::model::Key;
use osstream_core::model::cluster_api::contract_version;
use serde_json::Value;

use crate::actions::Executor;
use crate::connection::Connection;
use crate::error::Error;
use crate::query::{CRDS, Resource, escape, resource};

/// Cluster API's own kinds, in one of its versions.
#[derive(Clone, Copy)]
pub(crate) struct CoreKinds(&'static str);

impl CoreKinds {
    pub const NEWEST_FIRST: [Self; 2] =
        [Self("cluster.x-k8s.io/v1beta2"), Self("cluster.x-k8s.io/v1beta1")];

    pub fn clusters(self) -> Resource {
        resource(self.0, "Cluster", "clusters")
    }

    pub fn deployments(self) -> Resource {
        resource(self.0, "MachineDeployment", "machinedeployments")
    }

    pub fn machine_sets(self) -> Resource {
        resource(self.0, "MachineSet", "machinesets")
    }

    pub fn machines(self) -> Resource {
        resource(self.0, "Machine", "machines")
    }

    pub fn machine_pools(self) -> Resource {
        resource(self.0, "MachinePool", "machinepools")
    }

    pub fn health_checks(self) -> Resource {
        resource(self.0, "MachineHealthCheck", "machinehealthchecks")
    }

    /// Whether a move depends on listing this resource, to see a pool's nodes and its deletion.
    pub fn is_essential(resource: Resource) -> bool {
        let kinds = Self(resource.api_version);
        resource.group() == "cluster.x-k8s.io"
            && [kinds.clusters(), kinds.deployments(), kinds.machines()].contains(&resource)
    }
}

#[derive(Clone)]
pub(crate) struct Workload {
    pub cluster: Key,
    /// `None` for a user who may list osstream's NodePools, but not what Cluster API makes of them.
    pub kinds: Option<CoreKinds>,
}

/// A provider's kind. Cluster API's contract fixes its plural.
pub(crate) fn provider_resource(api_version: &str, kind: &str) -> Resource {
    resource(interned(api_version), interned(kind), interned(&plural(kind)))
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// A cluster has a handful of provider kinds, so leaking their names costs little.
fn interned(text: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(text).copied().unwrap_or_else(|| {
        let name = String::from(text).leak();
        names.insert(name);
        name
    })
}

/// The kind that a reference names, if it is served. From `v1beta2` on, a reference has only a
/// group, and the labels of the CRD give the version.
pub(crate) async fn referenced(
    connection: &Connection,
    reference: &Value,
) -> Result<Option<Resource>, Error> {
    let is_name =
        |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c));
    let text = |field: &str| reference[field].as_str().filter(is_name);
    let Some(kind) = text("kind") else { return Ok(None) };
    let Some(group) = text("apiGroup") else {
        return Ok(text("apiVersion").map(|version| provider_resource(version, kind)));
    };
    let crd = CRDS.object_path(&Key::new("", format!("{}.{group}", plural(kind))));
    let crd = connection.send(Method::GET, &crd, None).await?.json();
    let version = match contract_version(&crd["metadata"]["labels"]) {
        Some(version) => Some(version.to_owned()),
        // Few users may read CRDs, but all may ask what a group serves.
        None => {
            let served =
                connection.send(Method::GET, &format!("/apis/{}", escape(group)), None).await?;
            served.json()["preferredVersion"]["version"].as_str().map(str::to_owned)
        }
    };
    Ok(version.map(|version| provider_resource(&format!("{group}/{version}"), kind)))
}

impl Executor {
    /// The served version of Cluster API's kinds, and the Cluster whose pools are written.
    pub fn cluster_api(&self) -> Result<(CoreKinds, &Key), Error> {
        let known = self.workload.as_ref().and_then(|w| Some((w.kinds?, &w.cluster)));
        known.ok_or_else(|| Error::Forbidden {
            cluster: self.management.label.clone(),
            denied: vec!["list machinedeployments.cluster.x-k8s.io".into()],
        })
    }
}
