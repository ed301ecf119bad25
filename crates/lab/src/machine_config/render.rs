//! Renders each pool's config, paused or not. Of Ignition, it merges only the files.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::daemon::os_in;
use super::runtime_config::RUNTIME_FILE;
use super::status::{set_condition, write_status};
use super::*;
use crate::manifest::RHEL_10;
use crate::object::{items, label};

pub(super) const GENERATED_BY: &str =
    "machineconfiguration.openshift.io/generated-by-controller-version";

/// A pool that cannot be rendered keeps the config that it had.
pub(super) async fn pass(api: Api) -> Result<IsBusy> {
    let (pools, configs) = (api.list(POOL, "").await?, api.list(CONFIG, "").await?);
    let catalog = api.get(CATALOG, "cluster").await?;
    for pool in &pools {
        let selector = &pool["spec"]["machineConfigSelector"];
        let mut sources: Vec<_> = configs.iter().filter(|it| matches(selector, it)).collect();
        sources.sort_by_key(|config| label(config, ROLE) != Some(WORKER));
        let mut status = pool["status"].clone();
        match render(pool, &sources, stream_of(pool, &pools, &catalog)) {
            Ok(rendered) => {
                if configs.iter().all(|config| name(config) != name(&rendered)) {
                    api.create(&rendered).await?;
                }
                // The condition is cleared only by the pass after this one.
                if name_in_spec(&api, pool, &rendered, &sources).await? {
                    continue;
                }
                set_condition(&mut status, "RenderDegraded", false, "");
            }
            Err(error) => {
                let message = format!("Pool {} could not be rendered: {error}", name(pool));
                set_condition(&mut status, "RenderDegraded", true, &message);
            }
        }
        write_status(&api, pool, status).await?;
    }
    Ok(false)
}

/// A custom pool without a stream follows `worker`.
fn stream_of<'a>(pool: &Value, pools: &[Value], catalog: &'a Value) -> Option<&'a Value> {
    let worker = pools.iter().find(|it| name(it) == WORKER && name(pool) != MASTER);
    let mut leaders = [Some(pool), worker].into_iter().flatten();
    let wanted = leaders.find_map(|pool| pool["spec"]["osImageStream"]["name"].as_str());
    let wanted = wanted.unwrap_or(text(&catalog["status"]["defaultStream"]));
    items(&catalog["status"]["availableStreams"]).find(|stream| stream["name"] == wanted)
}

fn render(pool: &Value, sources: &[&Value], stream: Option<&Value>) -> Result<Value> {
    ensure!(!sources.is_empty(), "it selects no MachineConfig");
    let stream = stream.context("the catalog lacks its stream")?;
    let specs = || sources.iter().map(|config| &config["spec"]);
    let mut files: Vec<&Value> = Vec::new();
    for file in specs().flat_map(|spec| items(&spec["config"]["storage"]["files"])) {
        match files.iter_mut().find(|earlier| earlier["path"] == file["path"]) {
            Some(earlier) => *earlier = file,
            None => files.push(file),
        }
    }
    let custom = specs().map(|spec| &spec["osImageURL"]).rfind(|url| !text(url).is_empty());
    ensure!(
        custom.is_none() || pool["spec"]["osImageStream"].is_null(),
        "it has both a stream and an osImageURL"
    );
    let all = |field: &str| Vec::from_iter(specs().flat_map(|spec| items(&spec[field])));
    let spec = json!({
        "config": {"ignition": {"version": "3.5.0"}, "storage": {"files": files}},
        "osImageURL": custom.unwrap_or(&stream["osImage"]),
        "baseOSExtensionsContainerImage": stream["osExtensionsImage"],
        "extensions": all("extensions"), "kernelArguments": all("kernelArguments"),
        "kernelType": "default", "fips": false,
    });
    let rendered = json!({
        "apiVersion": API_VERSION, "kind": "MachineConfig",
        "metadata": {
            "name": hashed_name(&format!("rendered-{}", name(pool)), &spec),
            "annotations": {GENERATED_BY: "lab"},
            "ownerReferences": owned_by("MachineConfigPool", pool),
        },
        "spec": spec,
    });
    let selects_runc = |file: &&Value| {
        file["path"] == RUNTIME_FILE && text(&file["contents"]["source"]).contains("runc")
    };
    ensure!(
        os_in(&rendered) != RHEL_10 || !files.iter().any(selects_runc),
        "runc is not available on RHEL 10, so the pool must switch to crun"
    );
    Ok(rendered)
}

/// True if that changed the pool.
async fn name_in_spec(api: &Api, pool: &Value, config: &Value, sources: &[&Value]) -> Result<bool> {
    let reference = |source: &&Value| json!({"apiVersion": API_VERSION, "kind": "MachineConfig", "name": name(source)});
    let source = Vec::from_iter(sources.iter().map(reference));
    let configuration = json!({"name": name(config), "source": source});
    let is_new = pool["spec"]["configuration"] != configuration;
    if is_new {
        let patch = json!({
            "metadata": {"resourceVersion": pool["metadata"]["resourceVersion"]},
            "spec": {"configuration": configuration},
        });
        api.patch(POOL, name(pool), &patch).await?;
    }
    Ok(is_new)
}
