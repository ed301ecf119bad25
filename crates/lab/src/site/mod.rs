//! A disposable cluster with one kind of pool, for the conformance suite.
//!
//! The lab always supplies kubelets, and the machines or daemons that the pool's controller
//! commands. The controller itself is a stand-in, or is left out so that a real one can serve the
//! cluster.

mod cluster_api;
mod hypershift;
mod machine_config;

use std::any::Any;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::cluster_api::Version;
use crate::karpenter::Karpenter;
use crate::{ControlPlane, Kubelets, Parts, shared};

/// The ConfigMap that marks a cluster as disposable. In a lab's, the key `lab` is `true`: its nodes
/// obey [`crate::fault`].
pub const DISPOSABLE: &str = "kube-system/osstream-disposable";

/// Long enough that the recorder sees the overlap if two evictions come too close together.
const POD_START: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    HyperShift,
    ClusterApi(Version),
    MachineConfig,
    Karpenter,
}

/// Whatever a site keeps running, until it is dropped.
type Tasks = Vec<Box<dyn Any>>;

/// Pools and nodes are in one cluster.
pub struct Site {
    _tasks: Tasks,
    _kubelets: Kubelets,
    pub plane: ControlPlane,
}

impl Site {
    /// With the stand-in, the site also has the controller's CRDs and a pool for stories to copy.
    /// Without it, those come with the real controller, which may start later.
    pub async fn start(controller: Controller, has_stand_in: bool) -> Result<Self> {
        let plane = ControlPlane::start(Parts::Full).await?;
        let kubelets = Kubelets::start(plane.api(), POD_START);
        let (namespace, name) = DISPOSABLE.split_once('/').unwrap_or_default();
        let mark = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": namespace, "name": name}, "data": {"lab": "true"},
        });
        plane.api().apply(&mark).await?;
        let tasks = match controller {
            Controller::HyperShift => hypershift::start(&plane, has_stand_in).await?,
            Controller::ClusterApi(version) => {
                cluster_api::start(&plane, version, has_stand_in).await?
            }
            Controller::MachineConfig => machine_config::start(&plane, has_stand_in).await?,
            Controller::Karpenter if has_stand_in => {
                let crds = shared("upstream/karpenter-crds");
                vec![Box::new(Karpenter::start(plane.api(), crds.as_deref()).await?) as _]
            }
            Controller::Karpenter => vec![Box::new(Karpenter::machines(plane.api())) as _],
        };
        Ok(Self { _tasks: tasks, _kubelets: kubelets, plane })
    }
}
