//! The objects that `osstream install` prints.

mod agent;
mod builds;
mod distribution_versions;
mod guard;
mod ignition;
mod node_pools;
mod rbac;
mod workload;

pub use builds::BUILDER_IMAGE;
pub(crate) use builds::build_namespace;
use osstream_api::{crds, policies};
pub(crate) use rbac::{Permission, Where, command_to_open, command_to_run_migrations};
use serde_json::{Value, json};

use crate::FeatureGates;
use crate::ignition::PublicUrl;

pub const DEFAULT_NAMESPACE: &str = "osstream-system";
/// The port of the probes and the metrics.
pub const PORT: u16 = 8080;

/// The name of the Deployment, its ServiceAccount and its roles.
const NAME: &str = "osstream-operator";
const PART_OF: &str = "app.kubernetes.io/part-of";

#[derive(Clone, Debug)]
pub struct Installation {
    pub namespace: String,
    pub image: String,
    /// The image that runs buildah, if not [`BUILDER_IMAGE`].
    pub builder_image: Option<String>,
    /// Also serve OpenShift's kinds, on a cluster without the Machine Config Operator.
    pub standalone: bool,
    /// Let the operator set the versions of Cluster API's objects.
    pub distribution_versions: bool,
    /// The namespaces in which a StreamCatalog may name a Secret or a ConfigMap.
    pub catalog_namespaces: Vec<String>,
    /// The namespaces whose ServiceAccounts it may act as, for the Migrations there.
    pub migration_namespaces: Vec<String>,
    /// The URLs that a Migration's hooks, queries and notifications may call.
    pub allowed_urls: Vec<osstream_cluster::AllowedUrl>,
    pub gates: FeatureGates,
    /// Also grant what the providers of NodePools need.
    pub node_pools: bool,
    /// Where machines reach the Ignition endpoint, if not by its Service's name.
    pub ignition_url: Option<PublicUrl>,
    /// The endpoint's certificate, if the operator is not to make one.
    pub ignition_tls_secret: Option<String>,
}

impl Installation {
    /// Everything, in an order that `kubectl apply` can follow.
    pub fn all(&self) -> Vec<Value> {
        let mut namespaces = vec![workload::namespace(self)];
        namespaces.extend(self.standalone.then(|| builds::namespace(self)));
        namespaces.extend(self.standalone.then(agent::namespace));
        // The policies come before the CRDs, so that no Migration is ever stored unchecked.
        let admission = policies::for_migrations().into_iter().map(labelled).collect();
        [admission, self.crds(), namespaces, self.running()].concat()
    }

    /// The CRDs, after what keeps OpenShift's own from being replaced.
    pub fn crds(&self) -> Vec<Value> {
        let upstream = self.standalone.then(crds::machine_configuration).unwrap_or_default();
        let crds = crds::own().into_iter().chain(upstream).map(|crd| labelled(json!(crd)));
        self.guard().into_iter().chain(crds).collect()
    }

    fn guard(&self) -> Option<Value> {
        self.standalone.then(|| labelled(guard::webhook(self)))
    }

    /// What uninstalling deletes. The CRDs stay, since their objects would be deleted with them. So
    /// do the namespace, which holds the user's pull secrets, and the admission policies for
    /// Migrations.
    pub fn removable(&self) -> Vec<Value> {
        self.running().into_iter().chain(self.guard()).collect()
    }

    fn running(&self) -> Vec<Value> {
        let mut objects = rbac::all(self);
        if self.node_pools {
            objects.extend(node_pools::roles(self));
        }
        if self.standalone {
            objects.extend(policies::all(self.gates.os_streams));
            objects.extend(agent::all(self));
        }
        if self.distribution_versions {
            objects.extend(distribution_versions::roles(self));
        }
        objects.extend([workload::deployment(self), workload::service(self)]);
        objects.extend(self.standalone.then(|| ignition::service(self)));
        objects.into_iter().map(labelled).collect()
    }
}

fn labelled(mut object: Value) -> Value {
    object["metadata"]["labels"][PART_OF] = json!("osstream");
    object
}
