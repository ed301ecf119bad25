//! Stands in for Argo CD with self-healing and pruning on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::{JSON, documents, unless_gone};
use crate::manifest::merged;
use crate::object::{is_deleting, key, text};
use crate::task::{Changes, Task, report};
use crate::{Api, kind};

const MANAGER: &str = "argocd-controller";
const APPLICATION: &str = "node-pools";
/// The time between syncs. A change of a NodePool starts one sooner.
const RESYNC: Duration = Duration::from_secs(1);

/// Keeps the `spec` of objects as they were committed, until dropped.
pub struct GitOps {
    api: Api,
    /// By API path.
    repository: Arc<Mutex<BTreeMap<String, Value>>>,
    _task: Task,
}

impl GitOps {
    pub fn start(api: &Api) -> Self {
        let repository = Arc::default();
        let task = Task::spawn(heal(api.clone(), Arc::clone(&repository)));
        Self { api: api.clone(), repository, _task: task }
    }

    /// Adds or replaces an object, and syncs it.
    pub async fn commit(&self, object: &Value) -> Result<()> {
        let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let id = format!("{APPLICATION}:{group}/{}:{}", text(&object["kind"]), key(object));
        let tracking = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}});
        let (path, object) = (self.api.path_of(object).await?, merged(object.clone(), tracking));
        let mut repository = self.repository.lock().await;
        sync(&self.api, &path, &object).await?;
        repository.insert(path, object);
        Ok(())
    }

    /// Commits every document of a YAML text.
    pub async fn commit_yaml(&self, yaml: &str) -> Result<()> {
        for object in documents(yaml)? {
            self.commit(&object).await?;
        }
        Ok(())
    }

    /// Takes an object out of the repository, and prunes it.
    pub async fn remove(&self, kind: crate::Kind, key: &str) -> Result<()> {
        self.repository.lock().await.remove(&kind.path(key));
        self.api.delete(kind, key).await
    }
}

async fn heal(api: Api, repository: Arc<Mutex<BTreeMap<String, Value>>>) {
    let mut changes = Changes::of([api.watch(kind::NODE_POOL)]);
    loop {
        changes.wait(RESYNC).await;
        for (path, object) in repository.lock().await.iter() {
            if let Err(error) = sync(&api, path, object).await {
                report("GitOps", &error);
            }
        }
    }
}

async fn sync(api: &Api, path: &str, wanted: &Value) -> Result<()> {
    /// Other controllers write to a live object between our read and our write.
    const ATTEMPTS: usize = 10;
    let mut attempt = 1;
    loop {
        match replace(api, path, wanted).await {
            Err(_) if attempt < ATTEMPTS => attempt += 1,
            done => return done,
        }
    }
}

async fn replace(api: &Api, path: &str, wanted: &Value) -> Result<()> {
    let (method, path, object) = match unless_gone(api.read(path).await)? {
        Some(live) if is_deleting(&live) => return Ok(()),
        Some(live) => {
            let mut object = merged(live, wanted.clone());
            if let Some(spec) = wanted.get("spec") {
                object["spec"] = spec.clone();
            }
            (Method::PUT, path, object)
        }
        None => {
            let collection = path.rsplit_once('/').map_or(path, |(collection, _)| collection);
            (Method::POST, collection, wanted.clone())
        }
    };
    api.send(method, &format!("{path}?fieldManager={MANAGER}"), JSON, &object).await.map(drop)
}
