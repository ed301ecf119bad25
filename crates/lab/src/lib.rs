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
//! A crate that tests with the lab picks the Kubernetes version in its dev-dependencies:
//! `k8s-openapi = { workspace = true, features = ["v1_33"] }`.

mod api;
mod assets;
mod control_plane;
pub mod kind;
mod pki;
mod process;
mod shared;
mod slot;
mod wait;

pub use api::Api;
pub use assets::Assets;
pub use control_plane::{ControlPlane, Parts};
pub use kind::Kind;
pub use shared::shared;
pub use wait::{PATIENCE, eventually};
