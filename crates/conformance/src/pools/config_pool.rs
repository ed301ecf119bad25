//! MachineConfigPools. They make no machines, so a story borrows `worker`'s nodes.
//!
//! Each story makes a custom pool. Either that takes the story's nodes and moves, or it takes all
//! the others, and `worker` itself moves. The nodes go back to `worker` and its old OS afterwards.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use osstream_lab::kind;
use osstream_lab::machine_config::node::{Revision, is_done, role_label};
use osstream_lab::machine_config::{self as mco, *};
use osstream_lab::object::{condition, is_cordoned, items, label, name, os_of, text};
use osstream_lab::program::Program;
use serde_json::{Value, json};

use super::{STORY, Strategy, Variant};
use crate::cluster::Cluster;

const CANARY: &str = "osstream.dev/canary";
const CHANGED_FILE: &str = "/etc/osstream-story";
const OWN_REGISTRY: &str = "image-registry.openshift-image-registry.svc:5000";

/// Empty if the cluster has no pool `worker`, or no stream of version 9 and of version 10.
pub(super) async fn variants(cluster: &Cluster) -> Result<Vec<Box<dyn Variant>>> {
    let catalog = cluster.pools.find(CATALOG, "cluster").await?.unwrap_or_default();
    let stream = |version: &str| {
        let mut names = items(&catalog["status"]["availableStreams"]).map(|it| text(&it["name"]));
        names.find(|name| name.ends_with(version))
    };
    let worker = cluster.pools.find(POOL, WORKER).await?;
    let (Some(from), Some(to), Some(_)) = (stream("-9"), stream("-10"), worker) else {
        return Ok(Vec::new());
    };
    let variant = |moves_worker| -> Box<dyn Variant> {
        let worker_before = RefCell::default();
        Box::new(ConfigPool { moves_worker, from: from.into(), to: to.into(), worker_before })
    };
    Ok(vec![variant(false), variant(true)])
}

struct ConfigPool {
    moves_worker: bool,
    from: String,
    to: String,
    /// The spec of `worker` when the story began.
    worker_before: RefCell<Value>,
}

#[async_trait(?Send)]
impl Variant for ConfigPool {
    fn name(&self) -> &'static str {
        if self.moves_worker { "worker-config-pool" } else { "custom-config-pool" }
    }

    fn strategy(&self) -> Strategy {
        Strategy::InPlace
    }

    async fn create(&self, cluster: &Cluster, pool: &str, size: usize) -> Result<String> {
        let api = &cluster.pools;
        let probe = async || {
            let worker = api.get(POOL, WORKER).await?;
            check_updated(&worker)?;
            let mut nodes = api.list(kind::NODE, "").await?;
            nodes.retain(|node| runs(node, &worker) && !self.is_on_target(node));
            ensure!(nodes.len() >= size, "it has {} nodes on {}", nodes.len(), self.from);
            Ok((worker, nodes))
        };
        let (worker, nodes) = cluster.eventually(&format!("{size} nodes of worker"), probe).await?;
        self.worker_before.replace(worker["spec"].clone());
        api.create(&mco::pool(pool)).await?;
        for (at, node) in nodes.iter().enumerate() {
            let is_in_story = at < size;
            let role = (is_in_story != self.moves_worker).then_some("");
            let labels = json!({STORY: is_in_story.then_some(pool), role_label(pool): role});
            api.patch(kind::NODE, name(node), &json!({"metadata": {"labels": labels}})).await?;
        }
        let probe = async || {
            let custom = api.get(POOL, pool).await?;
            check_updated(&custom)?;
            check_run(&api.list(kind::NODE, &role_label(pool)).await?, &custom)
        };
        cluster.eventually("the nodes to change pools", probe).await?;
        Ok(self.moved(pool).into())
    }

    async fn delete(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let (api, before) = (&cluster.pools, self.worker_before.take());
        if before.is_null() {
            return Ok(());
        }
        let (moved, canary) = (self.moved(pool), self.canary(pool));
        let is_broken = api.find(RUNTIME_CONFIG, pool).await?.is_some();
        for (kind, name) in [(RUNTIME_CONFIG, pool), (CONFIG, &config_name(pool))] {
            api.delete(kind, name).await?;
        }
        api.delete(OS_CONFIG, &canary).await?;
        if api.find(OS_CONFIG, moved).await?.is_some_and(|it| label(&it, STORY) == Some(pool)) {
            api.delete(OS_CONFIG, moved).await?;
        }
        // The controller deletes what it generated a moment later.
        if is_broken {
            api.wait_until_gone(CONFIG, &generated_name(moved)).await?;
        }
        let spec = json!({
            "osImageStream": before["osImageStream"], "maxUnavailable": before["maxUnavailable"],
            "paused": before["paused"],
        });
        api.patch(POOL, WORKER, &json!({"spec": spec})).await?;
        // Its sources may name a config that is gone, until it has been rendered again.
        let earlier = api.get(CONFIG, text(&before["configuration"]["name"])).await?;
        let probe = async || {
            let worker = api.get(POOL, WORKER).await?;
            let config = api.get(CONFIG, rendered_name(&worker)).await?;
            ensure!(config["spec"]["osImageURL"] == earlier["spec"]["osImageURL"], "another OS");
            for source in items(&worker["spec"]["configuration"]["source"]) {
                api.get(CONFIG, text(&source["name"])).await?;
            }
            Ok(())
        };
        cluster.eventually("worker to be rendered as before", probe).await?;

        let mut borrowed = api.list(kind::NODE, "").await?;
        borrowed.retain(|it| label(it, STORY).or(label(it, &role_label(pool))).is_some());
        for node in &borrowed {
            let probe = async || give_back(cluster, name(node), pool).await;
            cluster.eventually("a node to lose its labels", probe).await?;
        }
        // A pool's rendered configs go with it, and a node cannot leave a config that is gone.
        let probe = async || {
            let mut nodes = api.list(kind::NODE, "").await?;
            nodes.retain(|node| borrowed.iter().any(|it| name(it) == name(node)));
            check_run(&nodes, &api.get(POOL, WORKER).await?)
        };
        cluster.eventually("the nodes to return to worker", probe).await?;
        api.delete(POOL, &canary).await?;
        api.delete(POOL, pool).await
    }

    fn target(&self) -> String {
        format!("--to {}", self.to)
    }

    fn is_on_target(&self, node: &Value) -> bool {
        os_of(node).contains("CoreOS 10")
    }

    async fn pools(&self, cluster: &Cluster, pool: &str) -> Result<Vec<Value>> {
        let mut pools = cluster.pools.list(POOL, "").await?;
        pools.retain(|it| name(it) == self.moved(pool) || name(it) == self.canary(pool));
        Ok(pools)
    }

    async fn check_settled(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let moved = cluster.pools.get(POOL, self.moved(pool)).await?;
        check_updated(&moved)?;
        let selector = &moved["spec"]["nodeSelector"];
        ensure!(!selector.to_string().contains(CANARY), "its nodeSelector is {selector}");
        check_run(&nodes(cluster, pool).await?, &moved)
    }

    /// The pool and its canary then have the change, each on its own stream, so this is also where
    /// `osstream render` is held to the controller.
    async fn change_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let config = mco::config(&config_name(pool), self.moved(pool), CHANGED_FILE, pool);
        cluster.pools.create(&config).await?;
        let probe = async || {
            let pools = cluster.pools.list(POOL, "").await?;
            let is_affected = |it: &&Value| {
                let selector = it["spec"]["machineConfigSelector"].to_string();
                selector.contains(&format!("{:?}", self.moved(pool)))
            };
            for affected in pools.iter().filter(is_affected) {
                ensure!(has_source(affected, name(&config)), "{} lacks it", name(affected));
            }
            Ok(pools)
        };
        for pool in cluster.eventually("the change to be rendered", probe).await? {
            require_same_render(cluster, &pool).await?;
        }
        Ok(())
    }

    async fn check_changed_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        for node in nodes(cluster, pool).await? {
            let config = cluster.pools.get(CONFIG, &Revision::current(&node).config).await?;
            let mut files = items(&config["spec"]["config"]["storage"]["files"]);
            ensure!(files.any(|file| file["path"] == CHANGED_FILE), "{} lacks it", name(&node));
        }
        Ok(())
    }

    /// runc renders on the old OS, so the pool gets a new config, but none on the target.
    async fn break_config(&self, cluster: &Cluster, pool: &str, is_broken: bool) -> Result<String> {
        let (api, moved) = (&cluster.pools, self.moved(pool));
        if is_broken {
            api.create(&json!({
                "apiVersion": API_VERSION, "kind": "ContainerRuntimeConfig",
                "metadata": {"name": pool},
                "spec": {
                    "machineConfigPoolSelector": {"matchLabels": {pool_label(moved): ""}},
                    "containerRuntimeConfig": {"defaultRuntime": "runc"},
                },
            }))
            .await?;
        } else {
            api.delete(RUNTIME_CONFIG, pool).await?;
        }
        let generated = generated_name(moved);
        let probe = async || {
            ensure!(has_source(&api.get(POOL, moved).await?, &generated) == is_broken, "not yet");
            Ok(())
        };
        cluster.eventually("the runtime to be rendered", probe).await?;
        Ok("runc is not available".into())
    }

    async fn add_layer(&self, cluster: &Cluster, pool: &str) -> Result<Option<String>> {
        let (api, moved) = (&cluster.pools, self.moved(pool));
        let account = api.find(kind::SERVICE_ACCOUNT, &format!("{NAMESPACE}/builder")).await?;
        let account = account.unwrap_or_default();
        let Some(secret) = items(&account["imagePullSecrets"]).next() else { return Ok(None) };
        let registry = if cluster.is_lab { "images.invalid" } else { OWN_REGISTRY };
        api.create(&json!({
            "apiVersion": API_VERSION, "kind": "MachineOSConfig",
            "metadata": {"name": moved, "labels": {STORY: pool}},
            "spec": {
                "machineConfigPool": {"name": moved},
                "imageBuilder": {"imageBuilderType": "Job"},
                "renderedImagePushSpec": format!("{registry}/{NAMESPACE}/{pool}:latest"),
                "renderedImagePushSecret": secret,
                "containerFile": [{"content": "FROM configs AS final\nRUN touch /etc/layered\n"}],
            },
        }))
        .await?;
        let probe = async || {
            for node in nodes(cluster, pool).await? {
                ensure!(Revision::current(&node).image.is_some(), "{} lacks it", name(&node));
            }
            self.check_settled(cluster, pool).await
        };
        cluster.eventually("the layered image", probe).await?;
        Ok(Some(format!("--to {} --accept unsupported-downgrade", self.from)))
    }
}

impl ConfigPool {
    /// The name of the pool that moves.
    fn moved<'a>(&self, pool: &'a str) -> &'a str {
        if self.moves_worker { WORKER } else { pool }
    }

    fn canary(&self, pool: &str) -> String {
        format!("{}-canary", self.moved(pool))
    }
}

fn config_name(pool: &str) -> String {
    format!("50-{pool}")
}

/// The MachineConfig that a pool's first ContainerRuntimeConfig becomes.
fn generated_name(pool: &str) -> String {
    format!("99-{pool}-generated-containerruntime")
}

async fn nodes(cluster: &Cluster, pool: &str) -> Result<Vec<Value>> {
    cluster.nodes.list(kind::NODE, &format!("{STORY}={pool}")).await
}

/// Removes the story's labels, and the taint that a failed move may have left.
async fn give_back(cluster: &Cluster, node: &str, pool: &str) -> Result<()> {
    let node = cluster.nodes.get(kind::NODE, node).await?;
    let is_foreign = |taint: &&Value| !text(&taint["key"]).starts_with("osstream.dev/");
    let patch = json!({
        "metadata": {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "labels": {STORY: null, CANARY: null, role_label(pool): null},
        },
        "spec": {"taints": Vec::from_iter(items(&node["spec"]["taints"]).filter(is_foreign))},
    });
    cluster.nodes.patch(kind::NODE, name(&node), &patch).await.map(drop)
}

fn has_source(pool: &Value, config: &str) -> bool {
    items(&pool["spec"]["configuration"]["source"]).any(|source| source["name"] == config)
}

fn runs(node: &Value, pool: &Value) -> bool {
    is_done(node) && !is_cordoned(node) && Revision::current(node).config == rendered_name(pool)
}

fn check_run(nodes: &[Value], pool: &Value) -> Result<()> {
    for node in nodes {
        let annotations = &node["metadata"]["annotations"];
        ensure!(runs(node, pool), "{} lacks {}: {annotations}", name(node), rendered_name(pool));
    }
    Ok(())
}

fn check_updated(pool: &Value) -> Result<()> {
    let holds = |kind: &str| condition(pool, kind)["status"] == "True";
    let is_current = pool["status"]["observedGeneration"] == pool["metadata"]["generation"];
    ensure!(pool["spec"]["paused"] != true, "{} is paused", name(pool));
    ensure!(
        is_current && holds("Updated") && !holds("Degraded") && !holds("RenderDegraded"),
        "{} has the conditions {}",
        name(pool),
        pool["status"]["conditions"]
    );
    Ok(())
}

/// Fails unless `osstream render` prints the spec of the pool's rendered config. That holds secrets,
/// so the error names only the field.
async fn require_same_render(cluster: &Cluster, pool: &Value) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let program = Program {
        path: cluster.program.clone(),
        kubeconfig: cluster.options.kubeconfig.clone(),
        dir: dir.path().into(),
        inherits_environment: !cluster.is_lab,
        patience: cluster.patience(),
        transcript: Some(dir.path().join("transcript")),
    };
    let ran = program.start(&format!("render {} -o json", name(pool)))?.end().await?;
    let ours = ran.json().with_context(|| ran.stderr.clone())?;
    let theirs = cluster.pools.get(CONFIG, rendered_name(pool)).await?;
    let specs = [&ours["spec"], &theirs["spec"]];
    for field in specs.iter().flat_map(|spec| spec.as_object()).flat_map(|spec| spec.keys()) {
        let is_same = specs[0][field] == specs[1][field];
        ensure!(is_same, "`osstream render {}` differs in spec.{field}", name(pool));
    }
    Ok(())
}
