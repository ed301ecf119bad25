//! The operations on one Docker machine. Each can be interrupted and repeated.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::api::DeleteParams;
use kube::{Api, Client, ResourceExt};
use osstream_api::v1alpha1::{NODE_POOL_LABEL, NODE_STREAM_ANNOTATION, NodePool, UpgradeType};
use osstream_core::model::labels::CORDONED_BY;
use osstream_core::node_image::NodeImage;
use serde_json::{Value, json};

use super::POOL_UID;
use super::container::{Container, DockerSettings, Host};
use super::drains::{CORDON_OWNER, DRAINING, Drains, FOR_REMOVAL, FOR_UPDATE};
use super::engine::Engine;
use super::join::{self, JoinInfo, Token};
use super::member::{Member, RESTARTED_AFTER};
use crate::conditions::Cause;
use crate::controllers::node_pool::nodes;
use crate::controllers::node_pool::provider::{REVISION, ResolvedSpec, failed, revision};
use crate::requests::unless_gone;

/// All that a new container is made from.
pub(super) struct Recipe<'a> {
    pub target: &'a ResolvedSpec,
    pub image: NodeImage,
    pub host: Host,
    pub join_info: JoinInfo,
}

pub(super) struct MachineOps<'a> {
    pub client: &'a Client,
    pub pool: &'a NodePool,
    pub settings: &'a DockerSettings,
    pub engine: Engine,
    pub drains: Drains,
}

impl MachineOps<'_> {
    pub async fn boot(&self, name: &str, recipe: &Recipe<'_>) -> Result<(), Cause> {
        let (target, uid) = (&recipe.target.resolved, self.pool.uid().unwrap_or_default());
        let keeps_var = self.pool.spec.management.upgrade_type == UpgradeType::InPlace;
        if keeps_var {
            self.engine.create_volume(name, (POOL_UID, &uid)).await?;
        }
        let mut labels = BTreeMap::from([
            ("io.x-k8s.kind.cluster", self.pool.spec.cluster_name.clone()),
            ("io.x-k8s.kind.role", "worker".into()),
            (NODE_POOL_LABEL, self.pool.name_any()),
            (POOL_UID, uid),
            (REVISION, revision(target)),
        ]);
        labels.extend(target.stream.clone().map(|stream| (NODE_STREAM_ANNOTATION, stream)));
        let NodeImage { image, mode, .. } = &recipe.image;
        let direct = recipe.join_info.server_host();
        let environment = recipe.host.proxy(|name| std::env::var(name).ok(), direct);
        let container = Container { name, image, mode: *mode, labels, environment, keeps_var };
        self.engine.create(name, container.body(self.settings, &recipe.host)).await?;

        let token = Token::of(self.client, name).issue(self.pool).await?;
        let mut files = recipe.join_info.files(self.pool, *mode, &token);
        files.extend(join::configured_files(&recipe.target.config)?);
        self.engine.unpack(name, join::archive(&files)?).await?;
        self.engine.start(name).await?;
        tracing::info!(machine = name, image, "started");
        Ok(())
    }

    /// Finishes the joining of a new Node, or the return of one that was updated in place.
    pub async fn initialize(&self, name: &str, member: &mut Member) -> Result<(), Cause> {
        let [stream, revision] =
            [NODE_STREAM_ANNOTATION, REVISION].map(|key| member.made_for(key).map(String::from));
        let is_back = member.restarted_after().is_some_and(|then| then != member.heartbeat());
        let is_up = member.container.is_some() && !member.is_down();
        let Some(node) = member.node.as_mut().filter(|_| is_up) else { return Ok(()) };
        let is_back = is_back && nodes::serves(node);
        if !is_back && nodes::is_initialized(node) {
            return Ok(());
        }
        Token::of(self.client, name).revoke().await?;
        let mut change = json!({"metadata": {"annotations": {
            REVISION: revision, NODE_STREAM_ANNOTATION: stream, RESTARTED_AFTER: null,
        }}});
        if is_back && node.annotations().get(CORDONED_BY).is_some_and(|mark| mark == CORDON_OWNER) {
            change["metadata"]["annotations"][CORDONED_BY] = Value::Null;
            change["spec"]["unschedulable"] = Value::Null;
        }
        nodes::patch(self.client, node, change).await?;
        if is_back {
            return Ok(());
        }
        nodes::initialize(self.client, self.pool, node, stream.as_deref()).await
    }

    /// Continues any removal or update that was begun, and returns whether the machine still
    /// exists.
    pub async fn resume(
        &self,
        name: &str,
        member: &mut Member,
        recipe: &Recipe<'_>,
    ) -> Result<bool, Cause> {
        if member.drains_for() == Some(FOR_REMOVAL) || member.is_lost() {
            return self.retire(name, member).await;
        }
        if member.never_started() && !member.has_volume {
            return self.retire(name, member).await;
        }
        let is_outdated = member.made_for(REVISION) != Some(&revision(&recipe.target.resolved));
        let lacks_container =
            member.has_volume && (member.container.is_none() || member.never_started());
        if lacks_container
            || member.drains_for() == Some(FOR_UPDATE)
            || (member.restarted_after().is_some() && is_outdated)
        {
            self.update(name, member, recipe).await?;
        } else if member.has_exited() && member.node.is_some() && member.restarted_after().is_none()
        {
            // The container stopped, as after a restart of Docker. One that never joined stays
            // stopped, so that its log can be read.
            self.engine.start(name).await?;
            member.note_start();
        }
        Ok(true)
    }

    /// Asks for a drain, and says whether the machine may be stopped.
    async fn request_drain(
        &self,
        name: &str,
        member: &mut Member,
        purpose: &str,
    ) -> Result<bool, Cause> {
        let is_asked = member.drains_for() == Some(purpose);
        let holds_no_pods = member.is_down() || member.restarted_after().is_some();
        let Some(node) = &mut member.node else {
            // It may have joined since the Nodes were listed.
            let found = Api::<Node>::all(self.client.clone()).get_metadata_opt(name).await;
            return Ok(found.map_err(failed("read a Node"))?.is_none());
        };
        if !is_asked && (purpose == FOR_REMOVAL || !holds_no_pods) {
            let change = json!({"metadata": {"labels": {DRAINING: purpose}}});
            nodes::patch(self.client, node, change).await?;
        }
        let is_cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        Ok(holds_no_pods || (is_asked && is_cordoned && self.drains.wait_of(name).is_none()))
    }

    /// Drains and then removes a machine, and says whether it still exists.
    pub async fn retire(&self, name: &str, member: &mut Member) -> Result<bool, Cause> {
        if !self.request_drain(name, member, FOR_REMOVAL).await? {
            return Ok(true);
        }
        Token::of(self.client, name).revoke().await?;
        if member.container.is_some() {
            self.engine.remove(name).await?;
        }
        if member.has_volume {
            self.engine.remove_volume(name).await?;
        }
        let nodes = Api::<Node>::all(self.client.clone());
        let deleted = unless_gone(nodes.delete(name, &DeleteParams::default()).await);
        deleted.map_err(failed(&format!("delete Node {name}")))?;
        tracing::info!(machine = name, "removed");
        Ok(false)
    }

    /// Drains a machine, and then recreates its container with the same volume.
    pub async fn update(
        &self,
        name: &str,
        member: &mut Member,
        recipe: &Recipe<'_>,
    ) -> Result<(), Cause> {
        if !self.request_drain(name, member, FOR_UPDATE).await? {
            return Ok(());
        }
        if member.container.is_some() {
            self.engine.stop(name).await?;
            self.engine.remove(name).await?;
            member.container = None;
        }
        // The Node is read again, since the old kubelet may have sent a heartbeat while it stopped.
        let node = Api::<Node>::all(self.client.clone()).get_opt(name).await;
        member.node = node.map_err(failed("read a Node"))?;
        let change = json!({"metadata": {
            "labels": {DRAINING: null},
            "annotations": {RESTARTED_AFTER: member.heartbeat(), REVISION: null},
        }});
        if let Some(node) = &mut member.node {
            nodes::patch(self.client, node, change).await?;
        }
        self.boot(name, recipe).await
    }

    /// Why a machine is not ready. A running container's log is not quoted, since the message would
    /// keep changing.
    pub async fn diagnosis(&self, name: &str, member: &Member) -> String {
        if !member.has_exited() {
            return format!("see `docker logs {name}`");
        }
        match self.engine.last_log_line(name).await {
            Some(line) => format!("its container has exited; its last log line is: {line}"),
            None => "its container has exited".into(),
        }
    }
}
