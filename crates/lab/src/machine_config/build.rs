//! Builds the image of each layered pool in a Job, paused or not. Every build succeeds, and each
//! rendered config gets one of its own.

use anyhow::Result;
use serde_json::{Value, json};

use super::build_pod::DIGEST_VARIABLE;
use super::*;
use crate::manifest::{self, merged};
use crate::object::{annotation, condition, now};

const CURRENT_BUILD: &str = "machineconfiguration.openshift.io/current-machine-os-build";
const RENDERED_CONFIG: &str = "machineconfiguration.openshift.io/rendered-machine-config";

pub(super) async fn pass(api: Api) -> Result<IsBusy> {
    for layer in api.list(OS_CONFIG, "").await? {
        let pool = api.find(POOL, text(&layer["spec"]["machineConfigPool"]["name"])).await?;
        if let Some(pool) = pool.filter(|pool| !rendered_name(pool).is_empty()) {
            reconcile(&api, &pool, &layer).await?;
        }
    }
    Ok(false)
}

/// The MachineOSConfig's image, once that is built for the pool's rendered config.
pub(super) async fn built_image(api: &Api, pool: &Value, layer: &Value) -> Result<Option<String>> {
    let Some(current) = annotation(layer, CURRENT_BUILD) else { return Ok(None) };
    let build = api.find(BUILD, current).await?.unwrap_or_default();
    let image = &build["status"]["digestedImagePushSpec"];
    let is_current = build["spec"]["machineConfig"]["name"] == rendered_name(pool)
        && layer["status"]["currentImagePullSpec"] == *image;
    Ok(image.as_str().filter(|_| is_current).map(Into::into))
}

async fn reconcile(api: &Api, pool: &Value, layer: &Value) -> Result<()> {
    let title = hashed_name(name(layer), &json!([pool["spec"]["configuration"], layer["spec"]]));
    if annotation(layer, CURRENT_BUILD) != Some(&title) {
        // A degraded pool gets no other build, not even one that it had before.
        let holds = |kind: &&str| condition(pool, kind)["status"] == "True";
        if ["NodeDegraded", "RenderDegraded"].iter().any(holds) {
            return Ok(());
        }
        let patch = json!({"metadata": {"annotations": {CURRENT_BUILD: title}}});
        api.patch(OS_CONFIG, name(layer), &patch).await?;
    }
    let build = match api.find(BUILD, &title).await? {
        Some(build) => build,
        None => api.create(&new_build(&title, pool, layer)).await?,
    };
    let mut status = json!({"observedGeneration": layer["metadata"]["generation"]});
    match build["status"].get("digestedImagePushSpec") {
        Some(image) => status["currentImagePullSpec"] = image.clone(),
        None => run_job(api, &build).await?,
    }
    api.patch_status(OS_CONFIG, name(layer), &status).await.map(drop)
}

fn new_build(title: &str, pool: &Value, layer: &Value) -> Value {
    let repository = repository(&layer["spec"]["renderedImagePushSpec"]);
    json!({
        "apiVersion": API_VERSION, "kind": "MachineOSBuild",
        "metadata": {
            "name": title,
            // A label's value has at most 63 characters, which limits the name of a layered pool.
            "labels": {RENDERED_CONFIG: rendered_name(pool)},
            "ownerReferences": owned_by("MachineOSConfig", layer),
        },
        "spec": {
            "machineConfig": {"name": rendered_name(pool)},
            "machineOSConfig": {"name": name(layer)},
            "renderedImagePushSpec": format!("{repository}:{title}"),
        },
        "status": {"conditions": only_condition("Building")},
    })
}

/// Starts the build's Job, or takes its result and deletes it.
async fn run_job(api: &Api, build: &Value) -> Result<()> {
    let (job, map) = (format!("build-{}", name(build)), format!("digest-{}", name(build)));
    let key = format!("{NAMESPACE}/{job}");
    let Some(job) = api.find(JOB, &key).await? else {
        let owners = owned_by("MachineOSBuild", build);
        let metadata = json!({"namespace": NAMESPACE, "ownerReferences": owners});
        let mut job = merged(manifest::job(&job), json!({"metadata": metadata}));
        job["spec"]["template"]["spec"]["containers"][0]["env"] =
            json!([{"name": DIGEST_VARIABLE, "value": map}]);
        return api.create(&job).await.map(drop);
    };
    if job["status"]["succeeded"] == 1 {
        let map = api.get(kind::CONFIG_MAP, &format!("{NAMESPACE}/{map}")).await?;
        let repository = repository(&build["spec"]["renderedImagePushSpec"]);
        let status = json!({
            "digestedImagePushSpec": format!("{repository}@{}", text(&map["data"]["digest"])),
            "conditions": only_condition("Succeeded"),
        });
        api.patch_status(BUILD, name(build), &status).await?;
        let options = json!({"propagationPolicy": "Background"});
        api.send(http::Method::DELETE, &JOB.path(&key), crate::api::JSON, &options).await?;
    }
    Ok(())
}

fn repository(tagged: &Value) -> &str {
    text(tagged).rsplit_once(':').map_or("", |(repository, _)| repository)
}

fn only_condition(kind: &str) -> Value {
    json!([{
        "type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now(),
    }])
}
