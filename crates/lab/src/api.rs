//! A client that speaks plain JSON, so that tests read like the manifests they apply.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::Method;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::kind::{self, Kind, collection, group_path};
use crate::object::{is_deleting, is_ready, key, selects};
use crate::wait::eventually;

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// A client of one API server. Objects are named by key: `NAME` or `NAMESPACE/NAME`.
#[derive(Clone)]
pub struct Api {
    client: Client,
}

impl Api {
    /// The client lives on the current tokio runtime and stops working when that ends.
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let mut config =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // A 429 is a budget's answer, which tests want to see.
        config.default_retry = false;
        config.disable_compression = true;
        config.proxy_url = None;
        Ok(Self { client: Client::try_from(config)? })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Creates or updates an object by server-side apply. A CRD is served when this returns.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_as("lab", object).await
    }

    /// Applies as a field manager, taking fields from any other.
    pub async fn apply_as(&self, manager: &str, object: &Value) -> Result<Value> {
        let stored = self.apply_only(manager, object).await?;
        if object["kind"] == "CustomResourceDefinition" {
            self.wait_until_served(&stored).await?;
        }
        Ok(stored)
    }

    /// Applies without waiting for a CRD to be served. Unlike `apply_as`, it can run in a spawned
    /// task.
    pub(crate) async fn apply_only(&self, manager: &str, object: &Value) -> Result<Value> {
        let path = format!("{}?fieldManager={manager}&force=true", self.path_of(object).await?);
        self.send(Method::PATCH, &path, APPLY_PATCH, object).await
    }

    /// Applies every document, in order.
    pub async fn apply_yaml(&self, yaml: &str) -> Result<()> {
        for object in documents(yaml)? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    /// Creates an object, and then writes its `status` if it has one.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let stored = self.post(&self.collection_of(object).await?, object).await?;
        let Some(status) = object.get("status") else { return Ok(stored) };
        let path = format!("{}/status", self.path_of(&stored).await?);
        self.send(Method::PATCH, &path, MERGE_PATCH, &json!({"status": status})).await
    }

    pub async fn get(&self, kind: Kind, key: &str) -> Result<Value> {
        self.read(&kind.path(key)).await
    }

    /// `None` if there is no such object.
    pub async fn find(&self, kind: Kind, key: &str) -> Result<Option<Value>> {
        unless_gone(self.get(kind, key).await)
    }

    /// The objects of every namespace that match a label selector, which may be empty.
    pub async fn list(&self, kind: Kind, selector: &str) -> Result<Vec<Value>> {
        let path = collection(kind.api_version, kind.plural, "");
        let selector = selector.replace(' ', "+");
        let mut list = self.read(&format!("{path}?labelSelector={selector}")).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, kind: Kind, key: &str, patch: &Value) -> Result<Value> {
        self.send(Method::PATCH, &kind.path(key), MERGE_PATCH, patch).await
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status(&self, kind: Kind, key: &str, status: &Value) -> Result<Value> {
        let path = format!("{}/status", kind.path(key));
        self.send(Method::PATCH, &path, MERGE_PATCH, &json!({"status": status})).await
    }

    /// Deletes an object, if it exists, with no grace period.
    pub async fn delete(&self, kind: Kind, key: &str) -> Result<()> {
        let options = json!({"gracePeriodSeconds": 0});
        unless_gone(self.send(Method::DELETE, &kind.path(key), JSON, &options).await).map(drop)
    }

    /// Asks the eviction API. False means that a budget refused.
    pub async fn evict(&self, key: &str) -> Result<bool> {
        let name = key.rsplit('/').next();
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        match self.post(&format!("{}/eviction", kind::POD.path(key)), &eviction).await {
            Err(error) if status_code(&error) == Some(429) => Ok(false),
            answer => unless_gone(answer).map(|_| true),
        }
    }

    /// Waits until the object exists and satisfies `condition`.
    pub async fn wait_for(
        &self,
        kind: Kind,
        key: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("{} {key}", kind.plural), async || {
            let object = self.get(kind, key).await?;
            ensure!(condition(&object), "it is still {object}");
            Ok(object)
        })
        .await
    }

    pub async fn wait_until_gone(&self, kind: Kind, key: &str) -> Result<()> {
        eventually(&format!("{} {key} to go", kind.plural), async || {
            ensure!(self.find(kind, key).await?.is_none(), "it is still there");
            Ok(())
        })
        .await
    }

    /// Waits until every Deployment, StatefulSet and DaemonSet has all its pods ready, no pod is
    /// terminating, and every budget has counted them.
    pub async fn wait_until_settled(&self) -> Result<()> {
        eventually("the workloads to settle", async || self.check_settled().await).await
    }

    /// Fails with the name of an unsettled object, if there is one. See
    /// [`Self::wait_until_settled`].
    pub async fn check_settled(&self) -> Result<()> {
        let pods = self.list(kind::POD, "").await?;
        if let Some(pod) = pods.iter().find(|pod| is_deleting(pod)) {
            bail!("pod {} is terminating", key(pod));
        }
        for kind in [kind::DEPLOYMENT, kind::STATEFUL_SET, kind::DAEMON_SET, kind::BUDGET] {
            for object in self.list(kind, "").await? {
                let (name, status) = (key(&object), &object["status"]);
                let wanted = match kind {
                    kind::BUDGET => &status["currentHealthy"],
                    kind::DAEMON_SET => &status["desiredNumberScheduled"],
                    _ => &object["spec"]["replicas"],
                };
                let ready = pods.iter().filter(|pod| selects(&object, pod) && is_ready(pod));
                let ready = ready.count();
                let seen = status["observedGeneration"] == object["metadata"]["generation"];
                ensure!(seen && *wanted == ready, "{} {name}: {ready} of {wanted}", kind.plural);
            }
        }
        Ok(())
    }

    /// Every change to objects of a kind, after a list of those that exist.
    pub fn watch(&self, kind: Kind) -> BoxStream<'static, Event<Value>> {
        let (group, version) = kind.api_version.split_once('/').unwrap_or(("", kind.api_version));
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, ""),
            kind.plural,
        );
        let objects = kube::Api::<DynamicObject>::all_with(self.client(), &resource);
        // The watcher retries by itself, so its errors can be dropped.
        let events = watcher(objects, watcher::Config::default()).default_backoff();
        let events = events.filter_map(|event| std::future::ready(event.ok()));
        let events = events.map(|event| match event {
            Event::Init => Event::Init,
            Event::InitApply(object) => Event::InitApply(json!(object)),
            Event::InitDone => Event::InitDone,
            Event::Apply(object) => Event::Apply(json!(object)),
            Event::Delete(object) => Event::Delete(json!(object)),
        });
        events.boxed()
    }

    /// GETs any path, such as `/metrics`.
    pub async fn text(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        self.client.request_text(request).await.with_context(|| format!("GET {path}"))
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(Method::POST, path, JSON, body).await
    }

    pub(crate) async fn read(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(path).await?)?)
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        let request = http::Request::builder()
            .method(&method)
            .uri(path)
            .header(http::header::CONTENT_TYPE, content_type)
            .body(serde_json::to_vec(body)?)?;
        self.client.request(request).await.with_context(|| format!("{method} {path}"))
    }

    pub(crate) async fn path_of(&self, object: &Value) -> Result<String> {
        let name = object["metadata"]["name"].as_str().context("an object needs a name")?;
        Ok(format!("{}/{name}", self.collection_of(object).await?))
    }

    async fn collection_of(&self, object: &Value) -> Result<String> {
        let api_version = object["apiVersion"].as_str().context("an object needs apiVersion")?;
        let served = self.read(&group_path(api_version)).await?;
        let (plural, namespaced) = (served["resources"].as_array().into_iter().flatten())
            .filter(|resource| resource["kind"] == object["kind"])
            .filter_map(|resource| Some((resource["name"].as_str()?, &resource["namespaced"])))
            .find(|(plural, _)| !plural.contains('/'))
            .with_context(|| format!("{api_version} has no kind {}", object["kind"]))?;
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        Ok(collection(api_version, plural, if namespaced == true { namespace } else { "" }))
    }

    async fn wait_until_served(&self, crd: &Value) -> Result<()> {
        let spec = &crd["spec"];
        let versions = spec["versions"].as_array().into_iter().flatten();
        for version in versions.filter(|version| version["served"] == true) {
            let (group, version) = (spec["group"].as_str(), version["name"].as_str());
            let api_version = format!("{}/{}", group.unwrap_or(""), version.unwrap_or(""));
            let sample = json!({"apiVersion": api_version, "kind": spec["names"]["kind"]});
            eventually("a CRD to be served", async || {
                self.read(&self.collection_of(&sample).await?).await
            })
            .await?;
        }
        Ok(())
    }
}

/// The objects in a YAML (or JSON) text.
pub(crate) fn documents(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

pub(crate) fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

pub(crate) fn unless_gone<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        answer => answer.map(Some),
    }
}
