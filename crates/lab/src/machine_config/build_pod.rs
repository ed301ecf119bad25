//! Stands in for what a build Job's pod does: it builds nothing, and reports a digest.

use anyhow::Result;
use serde_json::json;

use super::{IsBusy, NAMESPACE, controller, sha256};
use crate::object::{is_deleting, items, key, text};
use crate::task::Task;
use crate::{Api, kind};

/// The variable that names the ConfigMap for the digest.
pub(super) const DIGEST_VARIABLE: &str = "DIGEST_CONFIGMAP_NAME";

/// Runs until dropped, beside [`crate::Kubelets`].
pub struct BuildPods {
    _task: Task,
}

impl BuildPods {
    pub fn start(api: &Api) -> Self {
        Self { _task: controller(api, &[kind::POD], pass) }
    }
}

async fn pass(api: Api) -> Result<IsBusy> {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods?fieldSelector=status.phase=Running");
    let mut list = api.read(&path).await?;
    let pods: Vec<serde_json::Value> = serde_json::from_value(list["items"].take())?;
    for pod in pods.iter().filter(|pod| !is_deleting(pod)) {
        let variables = &pod["spec"]["containers"][0]["env"];
        let Some(map) = items(variables).find(|it| it["name"] == DIGEST_VARIABLE) else { continue };
        let map = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": NAMESPACE, "name": map["value"]},
            "data": {"digest": format!("sha256:{}", sha256(text(&map["value"])))},
        });
        api.apply_only("build", &map).await?;
        api.patch_status(kind::POD, &key(pod), &json!({"phase": "Succeeded"})).await?;
    }
    Ok(false)
}
