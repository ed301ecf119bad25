//! Karpenter with its kwok provider: the CRDs, the machines, and a stand-in for the controller.

mod controller;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::manifest::{self, merged};
use crate::object::*;
use crate::task::{Changes, Task, report};
use crate::{Api, Kind, kind};

pub const POOLS: Kind = Kind::new("karpenter.sh/v1", "nodepools");
pub const CLAIMS: Kind = Kind::new("karpenter.sh/v1", "nodeclaims");
pub const CLASSES: Kind = Kind::new("karpenter.kwok.sh/v1alpha1", "kwoknodeclasses");

pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const HASH: &str = "karpenter.sh/nodepool-hash";
const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
const CLASS_LABEL: &str = "karpenter.kwok.sh/kwoknodeclass";

const RESYNC: Duration = Duration::from_millis(500);

/// Runs until dropped.
pub struct Karpenter {
    _task: Task,
}

impl Karpenter {
    /// Installs the CRDs, Karpenter's own if `upstream` names their directory, and serves them.
    pub async fn start(api: &Api, upstream: Option<&Path>) -> Result<Self> {
        for (it, kind) in [(POOLS, "NodePool"), (CLAIMS, "NodeClaim"), (CLASSES, "KWOKNodeClass")] {
            let group = it.api_version.split('/').next().unwrap_or_default();
            if let Some(file) = upstream.map(|dir| dir.join(format!("{group}_{}.yaml", it.plural)))
            {
                api.apply_yaml(&std::fs::read_to_string(file)?).await?;
                continue;
            }
            let mut crd = manifest::crd(it.api_version, kind, it.plural);
            crd["spec"]["scope"] = json!("Cluster");
            crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
            api.apply(&crd).await?;
        }
        Ok(Self { _task: Task::spawn(run(api.clone(), true)) })
    }

    /// Only boots the nodes that a real Karpenter makes.
    pub(crate) fn machines(api: &Api) -> Self {
        Self { _task: Task::spawn(run(api.clone(), false)) }
    }
}

async fn run(api: Api, has_controller: bool) {
    let kinds = [POOLS, CLAIMS, CLASSES].into_iter().filter(|_| has_controller);
    let mut changes = Changes::of(kinds.chain([kind::NODE]).map(|kind| api.watch(kind)));
    loop {
        if has_controller && let Err(error) = controller::pass(&api).await {
            report("Karpenter", &error);
        }
        if let Err(error) = boot(&api).await {
            report("Karpenter's machines", &error);
        }
        changes.wait(RESYNC).await;
    }
}

/// A node gets the OS that its class's annotation names. With the image `broken`, it never boots.
async fn boot(api: &Api) -> Result<()> {
    for node in api.list(kind::NODE, CLASS_LABEL).await?.iter().filter(|it| os_of(it).is_empty()) {
        let class = api.get(CLASSES, label(node, CLASS_LABEL).unwrap_or_default()).await?;
        let os = match annotation(&class, "osstream.dev/stream") {
            _ if annotation(&class, "osstream.dev/image") == Some("broken") => continue,
            Some("al2023") => "Amazon Linux 2023.9.20251110",
            _ => "Amazon Linux 2",
        };
        let runtime = json!({"nodeInfo": {"containerRuntimeVersion": "containerd://1.7.27"}});
        let status = merged(manifest::node("", "", os)["status"].take(), runtime);
        api.patch_status(kind::NODE, name(node), &status).await?;
    }
    Ok(())
}

/// A class of Amazon Linux 2, and a pool of the same name whose nodes have these labels.
pub fn pool_with_class(name: &str, labels: &Value, cpus: usize) -> [Value; 2] {
    let class = json!({
        "apiVersion": CLASSES.api_version, "kind": "KWOKNodeClass", "spec": {},
        "metadata": {"name": name, "annotations": {"osstream.dev/stream": "al2"}},
    });
    let requirements = [
        ("node.kubernetes.io/instance-type", "c-4x-amd64-linux"),
        ("karpenter.sh/capacity-type", "on-demand"),
    ];
    let spec = json!({
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": name},
        "requirements": requirements.map(|(key, it)| json!({"key": key, "operator": "In", "values": [it]})),
    });
    let pool = json!({
        "apiVersion": POOLS.api_version, "kind": "NodePool", "metadata": {"name": name},
        "spec": {
            "template": {"metadata": {"labels": labels}, "spec": spec},
            "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "50%"}]},
            "limits": {"cpu": cpus.to_string()},
        },
    });
    [class, pool]
}

impl Api {
    /// Gives the pool so many nodes, with no pod that waits for them.
    pub async fn claim_nodes(&self, pool: &str, size: usize) -> Result<()> {
        let pool = self.wait_for(POOLS, pool, |it| annotation(it, HASH).is_some()).await?;
        let template = &pool["spec"]["template"];
        let own =
            json!({POOL_LABEL: name(&pool), CLASS_LABEL: template["spec"]["nodeClassRef"]["name"]});
        let hashes =
            json!({HASH: annotation(&pool, HASH), HASH_VERSION: annotation(&pool, HASH_VERSION)});
        let owner = json!({
            "apiVersion": POOLS.api_version, "kind": "NodePool", "name": name(&pool), "uid": uid(&pool),
        });
        let claim = json!({
            "apiVersion": CLAIMS.api_version, "kind": "NodeClaim", "spec": template["spec"],
            "metadata": {
                "generateName": format!("{}-", name(&pool)), "ownerReferences": [owner],
                "labels": merged(template["metadata"]["labels"].clone(), own), "annotations": hashes,
            },
        });
        for _ in 0..size {
            self.create(&claim).await?;
        }
        Ok(())
    }
}
