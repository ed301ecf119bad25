//! A hosted cluster: real control planes with the stand-ins running.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::manifest::{APPS, CLUSTERS, namespace};
use crate::object::{POOL, condition, is_ready, name};
use crate::{Api, ControlPlane, Crds, HyperShift, Kubelets, Parts, eventually, kind};

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether pools live on an API server of their own, as in production. One is cheaper.
    pub two_api_servers: bool,
    pub crds: Crds,
    /// From a pod's binding to its readiness.
    pub pod_start: Duration,
}

impl Default for Options {
    fn default() -> Self {
        // Long enough that the recorder sees the overlap if two evictions come too close together.
        let pod_start = Duration::from_millis(200);
        Self { two_api_servers: false, crds: Crds::default(), pod_start }
    }
}

/// The stand-ins run on the tokio runtime that starts it, so a test must not block that.
pub struct Lab {
    pub kubelets: Kubelets,
    pub hypershift: HyperShift,
    hosted: ControlPlane,
    management: Option<ControlPlane>,
}

impl Lab {
    /// Starts the HostedCluster `clusters/demo`, with no pool, and the namespace `apps` in it.
    pub async fn start(options: Options) -> Result<Self> {
        let hosted = ControlPlane::start(Parts::Full).await?;
        let management = match options.two_api_servers {
            true => Some(hosted.start_beside(Parts::ApiOnly).await?),
            false => None,
        };
        let pools = management.as_ref().unwrap_or(&hosted).api();
        let hypershift = HyperShift::start(pools, &hosted, &options.crds).await?;
        let kubelets = Kubelets::start(hosted.api(), options.pod_start);
        hosted.api().apply(&namespace(APPS)).await?;
        Ok(Self { kubelets, hypershift, hosted, management })
    }

    /// Holds the HostedCluster, its pools and Machines.
    pub fn management_plane(&self) -> &ControlPlane {
        self.management.as_ref().unwrap_or(&self.hosted)
    }

    /// Holds the nodes and workloads.
    pub fn hosted_plane(&self) -> &ControlPlane {
        &self.hosted
    }

    pub fn management(&self) -> &Api {
        self.management_plane().api()
    }

    pub fn hosted(&self) -> &Api {
        self.hosted.api()
    }

    /// Creates a pool and waits for its nodes.
    pub async fn add_pool(&self, pool: &Value) -> Result<()> {
        self.management().create(pool).await?;
        self.wait_for_pool(name(pool)).await
    }

    /// Waits until a pool has just the nodes that its current spec asks for.
    pub async fn wait_for_pool(&self, name: &str) -> Result<()> {
        eventually(&format!("pool {name}"), async || {
            let pool = self.pool(name).await?;
            let (ready, replicas) = (condition(&pool, "Ready"), &pool["status"]["replicas"]);
            let is_current = ready["observedGeneration"] == pool["metadata"]["generation"];
            let is_rolling = ["UpdatingConfig", "UpdatingPlatformMachineTemplate"]
                .iter()
                .any(|kind| condition(&pool, kind)["status"] == "True");
            let is_sized = pool["spec"].get("replicas").is_none_or(|wanted| wanted == replicas);
            let status = &pool["status"];
            ensure!(is_ready(&pool) && is_current && is_sized && !is_rolling, "{status}");
            let nodes = self.nodes_of(name).await?.len();
            ensure!(*replicas == nodes, "it has {nodes} nodes");
            Ok(())
        })
        .await
    }

    /// Applies workloads and budgets, and waits until they have settled.
    pub async fn deploy(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            self.hosted().apply(object).await?;
        }
        self.hosted().wait_until_settled().await
    }

    pub async fn pool(&self, name: &str) -> Result<Value> {
        self.management().get(kind::NODE_POOL, &format!("{CLUSTERS}/{name}")).await
    }

    pub async fn patch_pool(&self, name: &str, patch: &Value) -> Result<Value> {
        self.management().patch(kind::NODE_POOL, &format!("{CLUSTERS}/{name}"), patch).await
    }

    /// Sorted.
    pub async fn pool_names(&self) -> Result<Vec<String>> {
        let pools = self.management().list(kind::NODE_POOL, "").await?;
        Ok(pools.iter().map(|pool| name(pool).to_owned()).collect())
    }

    /// Sorted by name.
    pub async fn nodes_of(&self, pool: &str) -> Result<Vec<Value>> {
        self.hosted().list(kind::NODE, &format!("{POOL}={pool}")).await
    }
}
