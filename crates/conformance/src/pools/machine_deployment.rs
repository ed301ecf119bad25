//! Cluster API's MachineDeployments: one that a person wrote, and an entry of a Cluster's topology.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use osstream_lab::cluster_api::{AUTOSCALER_MAX, AUTOSCALER_MIN, DEPLOYMENT_LABEL, PAUSED};
use osstream_lab::manifest::merged;
use osstream_lab::object::*;
use osstream_lab::{Api, Kind, kind};
use serde_json::{Value, json};

use super::{STORY, Strategy, Variant};
use crate::cluster::Cluster;

const GROUP: &str = "cluster.x-k8s.io";
/// The label of a deployment that a topology made, with the name of its entry.
const ENTRY: &str = "topology.cluster.x-k8s.io/deployment-name";
const ENTRIES: &str = "/spec/topology/workers/machineDeployments";
const TEMPLATES: [&str; 2] =
    ["/spec/template/spec/infrastructureRef", "/spec/template/spec/bootstrap/configRef"];
/// The label that a colleague adds. Cluster API passes it on to nodes without replacing them.
const CHANGED: &str = "node.cluster.x-k8s.io/osstream-changed";
const LAB_IMAGE: &str = "images.invalid/node:rhel-10";

/// Empty if the cluster has no such pool.
pub(super) async fn variants(cluster: &Cluster) -> Result<Vec<Box<dyn Variant>>> {
    let (api, options) = (&cluster.pools, &cluster.options);
    let Some(deployments) = served(api, GROUP, "MachineDeployment").await? else {
        return Ok(Vec::new());
    };
    let mut models = api.list(deployments, "").await?;
    models.retain(|it| {
        let names = [Some(name(it)), label(it, ENTRY)];
        options.pool.is_none() || names.contains(&options.pool.as_deref())
    });
    let (entries, plain): (Vec<_>, Vec<_>) = models.iter().partition(|it| is_entry(it));
    let mut variants: Vec<Box<dyn Variant>> = Vec::new();
    for &model in plain.first().into_iter().chain(entries.first()) {
        let image = options.image.as_deref().or(cluster.is_lab.then_some(LAB_IMAGE));
        let image = image.context("name the machine image to move to with --image")?.into();
        let (model, old_os) = (model.clone(), RefCell::default());
        let clusters = Kind::new(deployments.api_version, "clusters");
        variants.push(Box::new(Deployment { deployments, clusters, model, image, old_os }));
    }
    Ok(variants)
}

/// The kind in the version that the cluster stores.
async fn served(api: &Api, group: &str, kind: &str) -> Result<Option<Kind>> {
    let plural = format!("{}s", kind.to_lowercase());
    let Some(crd) = api.find(kind::CRD, &format!("{plural}.{group}")).await? else {
        return Ok(None);
    };
    let stored = items(&crd["spec"]["versions"]).find(|version| version["storage"] == true);
    Ok(stored.map(|it| Kind::new(format!("{group}/{}", text(&it["name"])).leak(), plural.leak())))
}

async fn kind_of(api: &Api, reference: &Value) -> Result<Kind> {
    let group = reference.get("apiGroup").unwrap_or(&reference["apiVersion"]);
    let group = text(group).split('/').next().unwrap_or_default();
    let kind = served(api, group, text(&reference["kind"])).await?;
    kind.with_context(|| format!("the cluster does not serve {reference}"))
}

fn is_entry(deployment: &Value) -> bool {
    label(deployment, ENTRY).is_some()
}

/// A new object with the model's spec.
fn copy_of(model: &Value, name: &str) -> Value {
    json!({
        "apiVersion": model["apiVersion"], "kind": model["kind"],
        "metadata": {"namespace": namespace(model), "name": name}, "spec": model["spec"],
    })
}

struct Deployment {
    deployments: Kind,
    clusters: Kind,
    /// The deployment that stories copy, or whose entry they copy.
    model: Value,
    image: String,
    /// What the nodes of the story's pool ran when it was made.
    old_os: RefCell<String>,
}

impl Deployment {
    /// The key of an object beside the model.
    fn key(&self, name: &str) -> String {
        format!("{}/{name}", namespace(&self.model))
    }

    async fn cluster(&self, api: &Api) -> Result<Value> {
        api.get(self.clusters, &self.key(text(&self.model["spec"]["clusterName"]))).await
    }

    async fn edit_entries(&self, cluster: &Cluster, edit: impl Fn(&mut Vec<Value>)) -> Result<()> {
        let attempt = async || {
            let read = self.cluster(&cluster.pools).await?;
            let mut entries = read.pointer(ENTRIES).into_iter().flat_map(items).cloned().collect();
            edit(&mut entries);
            let patch = json!({
                "metadata": {"resourceVersion": read["metadata"]["resourceVersion"]},
                "spec": {"topology": {"workers": {"machineDeployments": entries}}},
            });
            cluster.pools.patch(self.clusters, &key(&read), &patch).await.map(drop)
        };
        cluster.eventually("the topology to take a change", attempt).await
    }

    /// Sends one of two merge patches: to the pool's deployment, or to its entry.
    async fn patch(&self, cluster: &Cluster, pool: &str, plain: Value, entry: Value) -> Result<()> {
        if !is_entry(&self.model) {
            return cluster.pools.patch(self.deployments, &self.key(pool), &plain).await.map(drop);
        }
        self.edit_entries(cluster, |entries| {
            for found in entries.iter_mut().filter(|it| it["name"] == pool) {
                *found = merged(found.take(), entry.clone());
            }
        })
        .await
    }

    async fn create_entry(&self, cluster: &Cluster, pool: &str, size: usize) -> Result<()> {
        let own = json!({"name": pool, "replicas": size, "metadata": {
            "labels": {STORY: pool}, "annotations": {AUTOSCALER_MIN: null, AUTOSCALER_MAX: null},
        }});
        self.edit_entries(cluster, |entries| {
            let model = entries.iter().find(|it| it["name"].as_str() == label(&self.model, ENTRY));
            entries.extend(model.map(|model| merged(model.clone(), own.clone())));
        })
        .await
    }

    async fn create_plain(&self, api: &Api, pool: &str, size: usize) -> Result<()> {
        let mut deployment = copy_of(&self.model, pool);
        for pointer in TEMPLATES {
            let Some(reference) = deployment.pointer_mut(pointer) else { continue };
            let kind = kind_of(api, reference).await?;
            let template = api.get(kind, &self.key(text(&reference["name"]))).await?;
            api.create(&copy_of(&template, pool)).await?;
            *reference = merged(reference.take(), json!({"name": pool, "uid": null}));
        }
        let labels = json!({STORY: pool, DEPLOYMENT_LABEL: pool});
        let spec = &mut deployment["spec"];
        spec["replicas"] = size.into();
        spec["selector"] = json!({"matchLabels": labels});
        spec["template"]["metadata"]["labels"] = labels;
        api.create(&deployment).await.map(drop)
    }

    /// The templates that were made for the story's pools.
    async fn templates(&self, api: &Api, pool: &str) -> Result<Vec<(Kind, Value)>> {
        let mut templates = Vec::new();
        for reference in TEMPLATES.iter().filter_map(|pointer| self.model.pointer(pointer)) {
            let kind = kind_of(api, reference).await?;
            let own = api.list(kind, "").await?.into_iter().filter(|it| name(it).contains(pool));
            templates.extend(own.map(|template| (kind, template)));
        }
        Ok(templates)
    }
}

#[async_trait(?Send)]
impl Variant for Deployment {
    fn name(&self) -> &'static str {
        if is_entry(&self.model) { "topology" } else { "deployment" }
    }

    fn strategy(&self) -> Strategy {
        Strategy::SideBySide
    }

    async fn create(&self, cluster: &Cluster, pool: &str, size: usize) -> Result<String> {
        let reference = if is_entry(&self.model) {
            self.create_entry(cluster, pool, size).await?;
            format!("{}-{pool}", text(&self.model["spec"]["clusterName"]))
        } else {
            self.create_plain(&cluster.pools, pool, size).await?;
            pool.into()
        };
        let first = async || {
            let mut nodes = cluster.nodes.list(kind::NODE, &format!("{STORY}={pool}")).await?;
            nodes.pop().context("none has joined")
        };
        self.old_os.replace(os_of(&cluster.eventually("a node", first).await?).into());
        Ok(self.key(&reference))
    }

    async fn delete(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let api = &cluster.pools;
        self.break_config(cluster, pool, false).await?;
        if is_entry(&self.model) {
            let remove = |all: &mut Vec<Value>| all.retain(|it| !text(&it["name"]).contains(pool));
            self.edit_entries(cluster, remove).await?;
        } else {
            for deployment in self.pools(cluster, pool).await? {
                api.delete(self.deployments, &key(&deployment)).await?;
            }
        }
        let are_gone = async || {
            ensure!(self.pools(cluster, pool).await?.is_empty(), "some are left");
            Ok(())
        };
        cluster.eventually("the story's deployments to go", are_gone).await?;
        for (kind, template) in self.templates(api, pool).await? {
            api.delete(kind, &key(&template)).await?;
        }
        Ok(())
    }

    fn target(&self) -> String {
        format!("--image {}", self.image)
    }

    fn is_on_target(&self, node: &Value) -> bool {
        os_of(node) != *self.old_os.borrow()
    }

    async fn pools(&self, cluster: &Cluster, pool: &str) -> Result<Vec<Value>> {
        let mut deployments = cluster.pools.list(self.deployments, "").await?;
        deployments.retain(|deployment| name(deployment).contains(pool));
        Ok(deployments)
    }

    async fn check_settled(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let pools = self.pools(cluster, pool).await?;
        for deployment in &pools {
            let (name, spec, status) =
                (name(deployment), &deployment["spec"], &deployment["status"]);
            ensure!(!is_deleting(deployment), "{name} is being deleted");
            ensure!(
                spec["paused"] != true && annotation(deployment, PAUSED).is_none(),
                "{name} is paused"
            );
            let is_current = status["observedGeneration"] == deployment["metadata"]["generation"];
            let counts =
                ["replicas", "availableReplicas"].map(|it| status[it].as_u64().unwrap_or(0));
            ensure!(
                is_current && counts.iter().all(|it| spec["replicas"] == *it),
                "{name}: {status}"
            );
        }
        if is_entry(&self.model) {
            let read = self.cluster(&cluster.pools).await?;
            let entries = read.pointer(ENTRIES).into_iter().flat_map(items);
            let entries = entries.filter(|entry| text(&entry["name"]).contains(pool)).count();
            ensure!(entries == pools.len(), "{entries} entries have {} deployments", pools.len());
        }
        Ok(())
    }

    async fn change_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let change = json!({"metadata": {"labels": {CHANGED: "true"}}});
        self.patch(cluster, pool, json!({"spec": {"template": change}}), change).await
    }

    async fn check_changed_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let selector = format!("{STORY}={pool},!{CHANGED}");
        let unchanged = cluster.nodes.list(kind::NODE, &selector).await?;
        ensure!(unchanged.is_empty(), "{} nodes lack the label {CHANGED}", unchanged.len());
        Ok(())
    }

    /// Nothing is rendered here, but preflight checks hold new Machines back while the control
    /// plane reports no version. Its provider reports it again once it is unpaused.
    async fn break_config(&self, cluster: &Cluster, _: &str, is_broken: bool) -> Result<String> {
        let api = &cluster.pools;
        let reference = self.cluster(api).await?["spec"]["controlPlaneRef"].take();
        let (kind, key) = (kind_of(api, &reference).await?, self.key(text(&reference["name"])));
        let pause = json!({"metadata": {"annotations": {PAUSED: is_broken.then_some("true")}}});
        api.patch(kind, &key, &pause).await?;
        if is_broken {
            api.patch_status(kind, &key, &json!({"version": null})).await?;
        }
        Ok("preflight check failed".into())
    }

    async fn unbootable_target(
        &self,
        cluster: &Cluster,
        _: &str,
    ) -> Result<Option<(String, String)>> {
        let image = "images.invalid/node:broken";
        let target = (format!("--image {image}"), format!("image {image} was not found"));
        Ok(cluster.is_lab.then_some(target))
    }

    fn autoscaling(&self, pool: &Value) -> Option<(u64, u64)> {
        let bound = |key| annotation(pool, key)?.parse().ok();
        bound(AUTOSCALER_MIN).zip(bound(AUTOSCALER_MAX))
    }

    async fn autoscale(&self, cluster: &Cluster, pool: &str, bounds: (u64, u64)) -> Result<bool> {
        let (min, max) = (bounds.0.to_string(), bounds.1.to_string());
        let plain =
            json!({"metadata": {"annotations": {AUTOSCALER_MIN: min, AUTOSCALER_MAX: max}}});
        let mut entry = plain.clone();
        entry["replicas"] = Value::Null;
        self.patch(cluster, pool, plain, entry).await.map(|()| true)
    }
}
