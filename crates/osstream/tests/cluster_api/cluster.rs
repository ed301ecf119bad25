//! The workload cluster that the live tests start from, and what they ask of it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use osstream_lab::cluster_api::{ClusterApi, Version};
use osstream_lab::manifest::*;
use osstream_lab::object::{is_cordoned, is_ready, name, node_of, os_of};
use osstream_lab::{Api, ControlPlane, Kind, Kubelets, Parts, Recorder, eventually, kind, shared};
use serde_json::{Value, json};

use crate::program::{self, Ran};

pub const NINE: &str = "images.invalid/node:rhel-9";
pub const TEN: &str = "images.invalid/node:rhel-10";
const POD_START: Duration = Duration::from_millis(100);

pub struct Cluster {
    pub version: Version,
    pub kubelets: Kubelets,
    _controllers: ClusterApi,
    workload: ControlPlane,
    management: Option<ControlPlane>,
}

impl Cluster {
    /// Uses Cluster API's own CRDs if `../shared` has them.
    pub async fn start(version: Version, two_api_servers: bool) -> Result<Self> {
        let workload = ControlPlane::start(Parts::Full).await?;
        let management = match two_api_servers {
            true => Some(workload.start_beside(Parts::ApiOnly).await?),
            false => None,
        };
        let api = management.as_ref().unwrap_or(&workload).api();
        let upstream = shared("upstream/crds");
        let _controllers = ClusterApi::start(api, &workload, version, upstream.as_deref()).await?;
        workload.api().apply(&namespace(APPS)).await?;
        let kubelets = Kubelets::start(workload.api(), POD_START);
        Ok(Self { version, kubelets, _controllers, workload, management })
    }

    pub fn plane(&self) -> &ControlPlane {
        self.management.as_ref().unwrap_or(&self.workload)
    }

    pub fn management(&self) -> &Api {
        self.plane().api()
    }

    pub fn workload(&self) -> &Api {
        self.workload.api()
    }

    pub async fn run(&self, line: &str) -> Result<Ran> {
        program::start(self.plane(), line)?.end().await
    }

    /// Waits for this many nodes, each referred to by a Machine.
    pub async fn has_nodes(&self, count: usize) -> Result<()> {
        eventually("the nodes", async || {
            let nodes = self.workload().list(kind::NODE, "").await?.len();
            let deployments = self.management().list(self.version.deployments(), "").await?;
            let available =
                deployments.iter().filter_map(|d| d["status"]["availableReplicas"].as_u64());
            let available = available.sum::<u64>() as usize;
            ensure!((nodes, available) == (count, count), "{nodes} nodes, {available} available");
            Ok(())
        })
        .await
    }

    /// Runs a budgeted service and a lone pod, and watches them from then on.
    pub async fn deploy(&self, node_selector: Value) -> Result<Recorder> {
        let placed = json!({"spec": {"template": {"spec": {"nodeSelector": node_selector}}}});
        let web = merged(deployment("web", 2), placed);
        for object in [web, budget("web", 1), deployment("mailer", 1)] {
            self.workload().apply(&object).await?;
        }
        self.workload().wait_until_settled().await?;
        Recorder::start(self.workload()).await
    }

    pub async fn names(&self, kind: Kind) -> Result<Vec<String>> {
        Ok(self.management().list(kind, "").await?.iter().map(|o| name(o).to_owned()).collect())
    }

    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.management().get(kind, &format!("{CLUSTERS}/{name}")).await
    }

    /// The operating systems under the pods of an app, or with `""` under all.
    pub async fn systems_under(&self, selector: &str) -> Result<Vec<String>> {
        let mut systems = BTreeSet::new();
        for pod in self.workload().list(kind::POD, selector).await? {
            ensure!(is_ready(&pod), "{} is not ready", name(&pod));
            systems
                .insert(os_of(&self.workload().get(kind::NODE, node_of(&pod)).await?).to_owned());
        }
        Ok(systems.into_iter().collect())
    }

    /// No record is left, and no node has a cordon or taint from osstream.
    pub async fn assert_no_trace(&self) -> Result<()> {
        let records = self.management().list(kind::CONFIG_MAP, "osstream.dev/migration").await?;
        assert_eq!(records.len(), 0);
        for node in self.workload().list(kind::NODE, "").await? {
            assert!(
                !is_cordoned(&node) && !node["spec"].to_string().contains("osstream"),
                "{node}"
            );
        }
        Ok(())
    }
}
