//! A real Kubernetes control plane on loopback, for tests and benchmarks. Never shipped.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use osstream_lab::{ControlPlane, Parts, kind};
//!
//! let plane = ControlPlane::start(Parts::ApiOnly).await?;
//! let api = plane.api();
//! api.apply_yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await?;
//! api.wait_for(kind::NAMESPACE, "shop", |ns| ns["status"]["phase"] == "Active").await?;
//! # Ok(()) }
//! ```
//!
//! [`Lab`] adds stand-ins for kubelets and HyperShift, and a [`Recorder`] counts what a run did to
//! the workloads.
//!
//! A crate that tests with the lab picks the Kubernetes version in its dev-dependencies:
//! `k8s-openapi = { workspace = true, features = ["v1_33"] }`.

mod api;
mod assets;
mod builders;
pub mod cluster_api;
mod control_plane;
pub mod docker;
mod drain;
pub mod fault;
mod gitops;
pub mod host;
mod hypershift;
mod ignition;
pub mod karpenter;
pub mod kind;
mod kubelet;
mod lab;
pub mod machine_config;
pub mod manifest;
pub mod manual;
mod metrics;
pub mod object;
pub mod output;
mod pki;
mod process;
pub mod program;
mod prometheus;
pub mod provider;
mod recorder;
pub mod registry;
pub mod site;
mod slot;
mod task;
pub mod vm;
mod wait;
mod webhook;

pub use api::Api;
pub use assets::{Assets, conda_program};
pub use builders::Builders;
pub use control_plane::{ControlPlane, Parts};
pub use gitops::GitOps;
pub use hypershift::{Crds, Fault, HyperShift};
pub use ignition::Ignition;
pub use kind::Kind;
pub use kubelet::{
    CRASH_AFTER_SECONDS, CRASHES, Kubelets, START_SECONDS, STOP_SECONDS, TERMINATION_MESSAGE,
    UNREADY,
};
pub use lab::{Lab, Options};
pub use metrics::Metrics;
pub use osstream_skip::shared;
pub use prometheus::Prometheus;
pub use recorder::{Availability, Recorder, Recording};
pub use wait::{PATIENCE, eventually, eventually_within};
pub use webhook::Webhook;
