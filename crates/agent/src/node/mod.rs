//! The agent in a cluster: reads its Node, advances the host's update, and reports the result.

mod api;
mod report;

use std::time::Duration;

use futures::StreamExt;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, watcher};
use kube::{Api, Client, Config};
use osstream_api::machine_configuration::{
    MachineConfigNode, ManagedNode, NodeState, NodeVersion, node_annotation,
};
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use self::api::{RequestError, request};
use self::report::{FailedStep, Report};
use crate::journal::Phase;
use crate::signatures::begin_if_signed;
use crate::standalone::{WATCH_EVERY, retry_delay};
use crate::{Cluster, Error, Progress, Readiness, RenderedConfig, Updater, first_boot};

const MANAGER: &str = "osstream-agent";
/// The longest wait between two reads of the Node, in case a watch has silently died.
const POLL_INTERVAL: Duration = Duration::from_secs(60);
const AFTER_FAILED_REQUEST: Duration = Duration::from_secs(2);

struct Agent {
    name: String,
    nodes: Api<ManagedNode>,
    progress: Api<MachineConfigNode>,
    config: Config,
    updater: Updater,
    failed_step: Option<FailedStep>,
}

/// Runs for ever. It may be killed at any moment.
pub async fn serve(client: Client, config: Config, name: String, updater: Updater) {
    let own = || watcher::Config::default().fields(&format!("metadata.name={name}"));
    let (nodes, progress) = (Api::all(client.clone()), Api::all(client.clone()));
    let changes = futures::stream::select(
        watcher::<ManagedNode>(nodes.clone(), own()).default_backoff().map(drop),
        watcher::<MachineConfigNode>(progress.clone(), own()).default_backoff().map(drop),
    );
    let mut changes = std::pin::pin!(changes.ready_chunks(usize::from(u8::MAX)));
    let mut agent = Agent { name, nodes, progress, config, updater, failed_step: None };
    loop {
        if let Some(pause) = agent.tick().await {
            tokio::select!(_ = changes.next() => {}, () = sleep(pause) => {});
        }
    }
}

impl Agent {
    /// Returns how long to wait, unless the Node changes sooner.
    async fn tick(&mut self) -> Option<Duration> {
        // While the Node cannot be updated, the host takes only the steps that need no cluster.
        let (published, node) = match request(self.nodes.get(&self.name)).await {
            Ok(node) => {
                self.failed_step.take_if(|failed_step| failed_step.is_outdated(&node));
                (self.publish(&node).await, node)
            }
            Err(error) => (Err(error), ManagedNode::default()),
        };
        if let Err(cause) = &published {
            tracing::info!("cannot report on Node {}: {cause}", self.name);
        }
        let again = if published.is_ok() { POLL_INTERVAL } else { AFTER_FAILED_REQUEST };
        if let Some(failed_step) = self.failed_step.as_ref().filter(|t| t.retry_at > Instant::now())
        {
            return Some(again.min(failed_step.retry_at - Instant::now()));
        }

        let cluster = match published {
            Ok(node) => Some(self.cluster(&node)),
            Err(error) if error.code().is_none() => self.cluster_without_services().await,
            Err(_) => None,
        };
        match self.step(cluster.as_ref(), node.annotation(node_annotation::SIGNING_KEYS)).await {
            Ok(progress) => {
                // While staging is retried, the Node keeps showing the last error.
                let phase = self.updater.host_state().map(|s| s.update.map(|update| update.phase));
                let has_recovered = cluster.is_some() && !matches!(phase, Ok(Some(Phase::Staging)));
                if self.failed_step.take_if(|_| has_recovered).is_some() {
                    return None;
                }
                match progress {
                    Progress::Stepped | Progress::Needs(_) => None,
                    Progress::Watching => Some(WATCH_EVERY),
                    Progress::Rebooting | Progress::Idle => Some(again),
                }
            }
            Err(error) => {
                tracing::warn!("{error}");
                let failures =
                    self.failed_step.as_ref().map_or(0, |failed_step| failed_step.failures + 1);
                self.failed_step = Some(FailedStep {
                    state: match error {
                        Error::Unreconcilable(_) => NodeState::Unreconcilable,
                        _ => NodeState::Degraded,
                    },
                    message: error.to_string(),
                    desired: node.desired(),
                    is_reported: false,
                    failures,
                    retry_at: Instant::now() + retry_delay(failures),
                });
                None
            }
        }
    }

    async fn step(
        &mut self,
        cluster: Option<&Cluster>,
        keys: Option<&str>,
    ) -> Result<Progress, Error> {
        let progress = block_in_place(|| self.updater.advance(cluster))?;
        if let Progress::Needs(version) = &progress {
            begin_if_signed(&self.updater, self.fetch(version).await?, keys).await?;
        }
        Ok(progress)
    }

    async fn fetch(&self, version: &NodeVersion) -> Result<RenderedConfig, Error> {
        let config =
            api::read_config(&self.config, &self.name, &version.config).await.map_err(|cause| {
                Error::Refused(format!("cannot read MachineConfig {}: {cause}", version.config))
            })?;
        Ok(RenderedConfig { version: version.clone(), spec: config.spec })
    }

    /// After the reboot, an API server that answers only at its own address shows that the new OS
    /// has broken Service addresses.
    async fn cluster_without_services(&self) -> Option<Cluster> {
        let phase = self.updater.host_state().ok()?.update?.phase;
        matches!(phase, Phase::OnTrial { .. }).then_some(())?;
        let node = api::read_node_directly(&self.config, self.updater.host(), &self.name).await?;
        Some(Cluster { readiness: Readiness::NoServices, ..self.cluster(&node) })
    }

    fn cluster(&self, node: &ManagedNode) -> Cluster {
        let boot = self.updater.host().boot_id().unwrap_or_default();
        let is_ready = node.has_condition("Ready") && ["", &*boot].contains(&node.boot_id());
        let drain = node.desired().map(|d| format!("{}{}", node_annotation::DRAIN, d.config));
        Cluster {
            desired: node.desired(),
            is_drained: node.pending_drain_request().is_none()
                && drain.is_some()
                && node.annotation(node_annotation::DESIRED_DRAIN) == drain.as_deref(),
            readiness: if is_ready { Readiness::Ready } else { Readiness::NotReady },
            shows_failure: node.state().is_some_and(NodeState::is_failing),
        }
    }

    /// Writes the host's state to the Node and the MachineConfigNode. Returns the updated Node.
    async fn publish(&mut self, node: &ManagedNode) -> Result<ManagedNode, RequestError> {
        let host = self.updater.host_state().ok();
        let first_config = first_boot::first_config(self.updater.host()).ok().flatten();
        let report = Report::of(host.as_ref(), self.failed_step.as_ref(), node);
        let mut annotations = report.annotations();
        annotations.extend(first_config.map(|name| (node_annotation::FIRST_CONFIG, Some(name))));
        let proof = first_boot::proof_of_pool(self.updater.host(), &self.name).ok().flatten();
        annotations.extend(proof.map(|proof| (node_annotation::POOL_PROOF, Some(proof))));
        annotations.retain(|key, value| node.annotation(key) != value.as_deref());

        // The MachineConfigNode comes first, so that it is never behind the Node.
        if let Err(cause) = self.publish_progress(&report).await {
            tracing::info!("cannot report on MachineConfigNode {}: {cause}", self.name);
        }
        let mut node = node.clone();
        if !annotations.is_empty() {
            let version = &node.metadata.resource_version;
            let patch =
                json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
            let params = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
            node = request(self.nodes.patch(&self.name, &params, &Patch::Merge(patch))).await?;
        }
        self.failed_step
            .iter_mut()
            .for_each(|failed_step| failed_step.is_reported = failed_step.state == report.state);
        Ok(node)
    }

    async fn publish_progress(&self, report: &Report) -> Result<(), RequestError> {
        let Some(mut object) = request(self.progress.get_opt(&self.name)).await? else {
            return Ok(());
        };
        let status = Some(report.progress(&object));
        if object.status != status {
            object.status = status;
            let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
            request(self.progress.replace_status(&self.name, &params, &object)).await?;
        }
        Ok(())
    }
}
