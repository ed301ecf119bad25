//! The Kubernetes kinds that osstream serves. Each CRD is generated from the type that reads it.
//!
//! | Module | Group | Holds |
//! |---|---|---|
//! | [`machine_configuration`] | `machineconfiguration.openshift.io` | OpenShift's kinds, field for field |
//! | [`v1alpha1`] | `osstream.dev` | What osstream adds |
//!
//! Both are stored formats: a field may be added, but never renamed, retyped or given a new
//! meaning. Doc comments on fields become the text of `kubectl explain`.

#![allow(
    clippy::duplicated_attributes,
    reason = "it takes printer columns of one type for repeats"
)]

pub mod agent;
pub mod crds;
pub mod machine_configuration;
pub mod policies;
mod schema;
pub mod v1alpha1;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the only `OSImageStream`, and of the only `ClusterStreamCatalog`.
pub const SINGLETON: &str = "cluster";

/// Another object, by name alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    /// The object's name.
    #[schemars(transform = schema::subdomain)]
    pub name: String,
}

impl NameRef {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}
