//! The Cluster API provider: a MachineDeployment for each pool, and a copy of the user's machine
//! template for each revision. Cluster API makes, drains and removes the machines.

mod access;
mod in_place;
mod manifests;
mod objects;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use osstream_api::v1alpha1::{
    ClusterApiPlatform, NODE_POOL_LABEL, NODE_STREAM_ANNOTATION, NodePool, NodePoolTarget,
    UpgradeType,
};
use osstream_core::distribution::ControlPlane;
use osstream_core::machine_template::ImageFields;
use osstream_core::model::cluster_api::PAUSED;
use serde_json::{Value, json};

pub(super) use self::access::served_kinds;
use self::objects::Objects;
use super::inputs::{self, Config, Inputs};
use super::nodes;
use super::provider::{INVALID, Machine, Provider, REVISION, ResolvedSpec, failed, revision};
use crate::conditions::Cause;
use crate::context::Context;

/// The value of [`PAUSED`] when this controller set it. It removes no other value.
const BY_POOL: &str = "spec.pausedUntil";

pub(super) struct ClusterApi<'a> {
    context: &'a Context,
    pool: &'a NodePool,
    namespace: String,
    settings: ClusterApiPlatform,
    generated: Option<Generated>,
    /// The workload cluster, and the pool's Nodes in it by name.
    workload: Option<(Client, BTreeMap<String, Node>)>,
    base: Value,
    fields: ImageFields,
    bootstrap_version: Option<String>,
    /// The template that new machines should have.
    template: Option<Value>,
    /// Whether the workload cluster has brought every node to the target in place.
    is_applied: bool,
}

/// What exists for the pool in the management cluster.
struct Generated {
    deployments: Objects,
    deployment: Option<DynamicObject>,
    /// For each MachineSet, the name of its template.
    sets: BTreeMap<String, String>,
    machines: Vec<DynamicObject>,
    /// Read apart from the rest, since their CRD can be missing on its own.
    templates: Option<(Objects, Vec<DynamicObject>)>,
}

impl Generated {
    fn current_template(&self) -> Option<&DynamicObject> {
        let (name, (_, templates)) =
            (template_of(self.deployment.as_ref()?)?, self.templates.as_ref()?);
        templates.iter().find(|template| template.name_any() == name)
    }

    fn template_name(&self, machine: &DynamicObject) -> Option<&String> {
        let set = machine.owner_references().iter().find(|owner| owner.kind == "MachineSet")?;
        self.sets.get(&set.name)
    }

    /// Reads an annotation from a Machine's template. The Machine's own annotations follow its
    /// MachineDeployment, so they do not show what it was created from.
    fn made_for(&self, machine: &DynamicObject, key: &str) -> Option<&String> {
        let (name, (_, templates)) = (self.template_name(machine)?, self.templates.as_ref()?);
        templates.iter().find(|template| template.name_any() == *name)?.annotations().get(key)
    }
}

fn template_of(owner: &DynamicObject) -> Option<&str> {
    owner.data["spec"]["template"]["spec"]["infrastructureRef"]["name"].as_str()
}

fn node_of(machine: &DynamicObject) -> Option<&str> {
    machine.data["status"]["nodeRef"]["name"].as_str()
}

impl<'a> ClusterApi<'a> {
    pub fn new(context: &'a Context, pool: &'a NodePool) -> Self {
        Self {
            context,
            pool,
            namespace: pool.namespace().unwrap_or_default(),
            settings: pool.spec.platform.cluster_api.clone().unwrap_or_default(),
            generated: None,
            workload: None,
            base: Value::Null,
            fields: ImageFields::default(),
            bootstrap_version: None,
            template: None,
            is_applied: false,
        }
    }

    fn selector(&self) -> String {
        format!("{NODE_POOL_LABEL}={}", self.pool.name_any())
    }

    fn is_in_place(&self) -> bool {
        self.pool.spec.management.upgrade_type == UpgradeType::InPlace
    }

    async fn read(&self) -> Result<Generated, Cause> {
        let kinds = served_kinds(&self.context.survey);
        let kinds =
            kinds.ok_or_else(|| access::missing_crd("machinedeployments.cluster.x-k8s.io"))?;
        let [deployments, sets, machines] = kinds
            .map(|kind| Objects::new(&self.context.client, Some(&self.namespace), kind.resource()));
        let selector = self.selector();
        // Machines are listed first: a MachineSet is older than its Machines, so no Machine's set
        // is missed.
        let machines = machines.list(&selector).await?;
        let sets = sets.list(&selector).await?;
        let sets = sets.iter().filter_map(|set| Some((set.name_any(), template_of(set)?.into())));
        let deployment = deployments.list(&selector).await?.pop();
        Ok(Generated { deployments, deployment, sets: sets.collect(), machines, templates: None })
    }

    async fn templates(&self) -> Result<(Objects, Vec<DynamicObject>), Cause> {
        let reference = &self.settings.infrastructure_ref;
        let objects = access::templates(&self.context.client, &self.namespace, reference).await?;
        let mut managed = objects.list(&self.selector()).await?;
        // The user's template may carry the label too, if it was copied from a generated one.
        managed.retain(|template| template.name_any() != reference.name);
        Ok((objects, managed))
    }

    async fn initialize(
        &self,
        generated: &Generated,
        client: &Client,
    ) -> Result<BTreeMap<String, Node>, Cause> {
        let known = nodes::list(client, &self.selector()).await?.into_iter();
        let mut known: BTreeMap<_, _> = known.map(|node| (node.name_any(), node)).collect();
        for machine in &generated.machines {
            let Some(name) = node_of(machine).filter(|name| !known.contains_key(*name)) else {
                continue;
            };
            let found = Api::<Node>::all(client.clone()).get_opt(name).await;
            if let Some(mut node) = found.map_err(failed(&format!("read Node {name}")))? {
                let stream = generated.made_for(machine, NODE_STREAM_ANNOTATION);
                nodes::initialize(client, self.pool, &mut node, stream.map(String::as_str)).await?;
                known.insert(name.into(), node);
            }
        }
        Ok(known)
    }

    async fn write(&mut self, target: &ResolvedSpec, wanted: i32) -> Result<(), Cause> {
        let (Some(generated), Some(template)) = (&mut self.generated, &self.template) else {
            return Ok(());
        };
        let Some((templates, stored)) = &generated.templates else { return Ok(()) };
        let (pool, name) = (self.pool, template["metadata"]["name"].as_str().unwrap_or_default());
        if generated.deployment.is_none() {
            generated.deployments.require_free(&pool.name_any()).await?;
        }
        if !stored.iter().any(|template| template.name_any() == name) {
            templates.apply(template.clone(), None).await?;
        }
        let version = generated.deployments.api_version();
        let parts =
            manifests::Parts { template, bootstrap_version: self.bootstrap_version.as_deref() };
        let wanted = manifests::deployment(version, pool, &self.settings, target, &parts, wanted);
        // Every set that may still make a machine needs its template.
        let was_settled = generated.deployment.as_ref().and_then(template_of) == Some(name)
            && generated
                .machines
                .iter()
                .all(|m| generated.template_name(m).is_some_and(|n| n == name));
        generated.deployment =
            Some(generated.deployments.apply(wanted, generated.deployment.as_ref()).await?);
        for old in stored.iter().filter(|template| was_settled && template.name_any() != name) {
            templates.delete(old).await?;
        }
        Ok(())
    }
}

impl Generated {
    async fn pause(&mut self, is_paused: bool) -> Result<(), Cause> {
        let Some(deployment) = &mut self.deployment else { return Ok(()) };
        let value = match deployment.annotations().get(PAUSED) {
            None if is_paused => Some(BY_POOL),
            Some(value) if !is_paused && value == BY_POOL => None,
            _ => return Ok(()),
        };
        let change = json!({"metadata": {"annotations": {PAUSED: value}}});
        *deployment = self.deployments.merge(deployment, change).await?;
        Ok(())
    }
}

impl Provider for ClusterApi<'_> {
    async fn observe(&mut self, is_paused: bool) -> Result<(), Cause> {
        let (context, namespace) = (self.context, &self.namespace.clone());
        let mut generated = self.read().await?;
        generated.pause(is_paused).await?;
        let templates = self.templates().await;
        generated.templates = templates.clone().ok();
        let workload = match access::workload(context, self.pool).await {
            Ok(client) => self.initialize(&generated, &client).await.map(|nodes| (client, nodes)),
            Err(cause) => Err(cause),
        };
        self.generated = Some(generated);
        self.workload = workload.clone().ok();
        let ((templates, _), (client, _)) = (templates?, workload?);
        if self.is_in_place() {
            in_place::pause(&client, self.pool, is_paused).await?;
        }

        self.base = json!(templates.require(&self.settings.infrastructure_ref.name).await?);
        self.fields = Inputs::new(context, self.pool).image_fields().await?;
        if let Some(reference) = &self.settings.bootstrap.config_ref {
            let templates = access::templates(&context.client, namespace, reference).await?;
            templates.require(&reference.name).await?;
            self.bootstrap_version = Some(templates.api_version().into());
        }
        Ok(())
    }

    fn present_size(&self) -> Option<i32> {
        let deployment = self.generated.as_ref()?.deployment.as_ref()?;
        deployment.data["spec"]["replicas"].as_i64()?.try_into().ok()
    }

    async fn control_plane(&self) -> Result<ControlPlane, Cause> {
        let client = self.workload.as_ref().map_or(&self.context.client, |(client, _)| client);
        inputs::control_plane(client).await
    }

    fn platform(&self) -> Option<String> {
        Some(self.fields.platform(&self.base).ok()??.into())
    }

    fn check_config(&self, config: &Config) -> Result<(), Cause> {
        match config.machine_configs().next().filter(|_| !self.is_in_place()) {
            None => Ok(()),
            Some(document) => Err(Cause::new(
                INVALID,
                format!(
                    "MachineConfig {} cannot be applied: a Replace pool on Cluster API is \
                     configured by its bootstrap template",
                    document.name
                ),
            )),
        }
    }

    async fn prepare(&mut self, target: &mut ResolvedSpec) -> Result<(), Cause> {
        let mut base = self.base.clone();
        if let Some(image) = &target.resolved.image {
            self.fields.set(&mut base, image).map_err(|error| Cause::new(INVALID, error))?;
        }
        let mut template = manifests::template(self.pool, &self.settings, target, &base);
        let current = self.generated.as_ref().and_then(Generated::current_template);
        if let Some(current) = current.filter(|c| manifests::makes_the_same(c, &template)) {
            template["metadata"]["name"] = json!(current.name_any());
        }
        self.template = Some(template);
        Ok(())
    }

    async fn converge(&mut self, target: &ResolvedSpec, wanted: i32) -> Result<(), Cause> {
        self.write(target, wanted).await?;
        let is_in_place = self.is_in_place();
        if let Some((client, nodes)) = self.workload.as_mut().filter(|_| is_in_place) {
            self.is_applied = in_place::apply(client, self.pool, target, nodes).await?;
        }
        Ok(())
    }

    async fn tear_down(&mut self) -> Result<bool, Cause> {
        if served_kinds(&self.context.survey).is_none() {
            return Ok(true);
        }
        let is_unused = self.pool.status.as_ref().is_some_and(|status| status.target.is_none());
        let mut generated = match self.read().await {
            Err(cause) if is_unused && cause.reason == "NotPermitted" => return Ok(true),
            generated => generated?,
        };
        generated.pause(false).await?;
        let remains = generated.deployment.is_some() || !generated.machines.is_empty();
        if let Some(deployment) = &generated.deployment {
            generated.deployments.delete(deployment).await?;
        }
        self.generated = Some(generated);
        if remains {
            return Ok(false);
        }
        if self.is_in_place() && access::has_cluster(self.context, self.pool).await? {
            in_place::remove(&access::workload(self.context, self.pool).await?, self.pool).await?;
        }
        match self.templates().await {
            Ok((templates, managed)) => {
                for template in &managed {
                    templates.delete(template).await?;
                }
            }
            Err(cause) if cause.reason == access::MISSING_CRD => {}
            Err(cause) => return Err(cause),
        }
        Ok(true)
    }

    fn fleet(&self, target: Option<&NodePoolTarget>) -> Option<Vec<Machine>> {
        let generated = self.generated.as_ref()?;
        let wanted_template = generated.deployment.as_ref().and_then(template_of);
        let machine = |object: &DynamicObject| {
            let node = self.workload.as_ref().zip(node_of(object));
            let node = node.and_then(|((_, nodes), name)| nodes.get(name));
            let stream = node.and_then(|node| node.annotations().get(NODE_STREAM_ANNOTATION));
            let stream = stream.or(generated.made_for(object, NODE_STREAM_ANNOTATION)).cloned();
            let is_current = target.is_some_and(|target| match self.is_in_place() {
                true => stream == target.stream && (target.config.is_none() || self.is_applied),
                false => {
                    generated.template_name(object).map(String::as_str) == wanted_template
                        && generated.made_for(object, REVISION) == Some(&revision(target))
                }
            });
            let status = &object.data["status"];
            // If the workload cluster is unreachable, only the Machine's status is available.
            let is_running = self.workload.is_none() && status["phase"] == "Running";
            let reported = status["nodeInfo"]["kubeletVersion"].as_str().unwrap_or_default();
            let is_ready = node.is_some_and(nodes::serves) || is_running;
            let is_leaving = object.metadata.deletion_timestamp.is_some();
            Machine {
                name: object.name_any(),
                since: object.creation_timestamp().map(|time| time.0).unwrap_or_default(),
                stream,
                kubelet: node.map(nodes::kubelet).or(is_running.then(|| reported.into())),
                is_ready,
                is_current,
                has_other_version: generated.made_for(object, manifests::VERSIONS)
                    != target.map(manifests::versions).as_ref(),
                is_leaving,
                note: problem_message(status).filter(|_| is_leaving || !is_ready),
            }
        };
        Some(generated.machines.iter().map(machine).collect())
    }
}

/// Cluster API's message about a Machine that is not ready, or is stuck in deletion.
fn problem_message(status: &Value) -> Option<String> {
    // In `v1beta1`, the message of the older `Ready` condition only counts steps.
    let conditions =
        status["v1beta2"]["conditions"].as_array().or(status["conditions"].as_array())?;
    ["Deleting", "DrainingSucceeded", "Ready"].into_iter().find_map(|type_| {
        let condition = conditions.iter().find(|c| c["type"] == type_)?;
        condition["message"].as_str().filter(|message| !message.is_empty()).map(String::from)
    })
}
