//! What Karpenter 1.13 does to pools and claims. It launches nothing for pending pods, and does not
//! consolidate.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use serde_json::{Value, json};

use super::{CLAIMS, CLASSES, HASH, HASH_VERSION, POOL_LABEL, POOLS};
use crate::manifest::{self, merged};
use crate::object::*;
use crate::{Api, kind};

pub(super) async fn pass(api: &Api) -> Result<()> {
    let mut pools = api.list(POOLS, "").await?;
    // Upstream judges drift again as soon as the hash changes, so this pass must use the new one.
    for pool in pools.iter_mut().filter(|pool| annotation(pool, HASH) != Some(&hash(pool))) {
        let annotations = json!({HASH: hash(pool), HASH_VERSION: "v3"});
        let patch = json!({"metadata": {"annotations": annotations}});
        *pool = api.patch(POOLS, name(pool), &patch).await?;
    }
    let classes = api.list(CLASSES, "").await?;
    for class in classes.iter().filter(|class| condition(class, "Ready").is_null()) {
        let status = json!({"conditions": [state("Ready", "True", "Ready", "")]});
        api.patch_status(CLASSES, name(class), &status).await?;
    }
    for claim in api.list(CLAIMS, "").await? {
        let pool = pools.iter().find(|pool| label(&claim, POOL_LABEL) == Some(name(pool)));
        let class = classes.iter().find(|it| claim["spec"]["nodeClassRef"]["name"] == name(it));
        reconcile(api, &claim, pool.unwrap_or(&Value::Null), class.is_some_and(is_ready)).await?;
    }
    Ok(())
}

/// Requirements are not part of it.
fn hash(pool: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    let ignored = json!({"spec": {"requirements": null}});
    merged(pool["spec"]["template"].clone(), ignored).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

fn state(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({
        "type": kind, "status": status, "reason": reason, "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    })
}

async fn reconcile(api: &Api, claim: &Value, pool: &Value, can_launch: bool) -> Result<()> {
    let node_name = format!("kwok-{}", name(claim));
    let node = api.find(kind::NODE, &node_name).await?;
    let finalizers = |all: Value| json!({"metadata": {"finalizers": all}});
    let node = match node {
        Some(_) if is_deleting(claim) && !api.drain_once(&node_name, |_| false).await? => {
            return Ok(());
        }
        _ if is_deleting(claim) => {
            api.remove_node(&node_name).await?;
            return api.patch(CLAIMS, name(claim), &finalizers(Value::Null)).await.map(drop);
        }
        Some(node) => node,
        None if can_launch && claim["status"]["providerID"].is_null() => {
            api.patch(CLAIMS, name(claim), &finalizers(json!(["karpenter.sh/termination"])))
                .await?;
            api.create(&node_of_claim(claim, &node_name)).await?
        }
        None => return api.delete(CLAIMS, name(claim)).await,
    };
    let is_initialized = label(&node, "karpenter.sh/initialized").is_some();
    if is_ready(&node) && !is_initialized {
        let labels = json!({"metadata": {"labels": {"karpenter.sh/initialized": "true"}}});
        api.patch(kind::NODE, &node_name, &labels).await?;
    }
    let is_drifted = annotation(claim, HASH) != annotation(pool, HASH);
    let mut conditions = ["Launched", "Registered"].map(|it| state(it, "True", it, "")).to_vec();
    conditions.push(match is_initialized {
        true => state("Initialized", "True", "Initialized", ""),
        false => state("Initialized", "Unknown", "NodeNotReady", "Node status is NotReady"),
    });
    conditions.extend(is_drifted.then(|| state("Drifted", "True", "NodePoolDrifted", "")));
    let is_held = items(&pool["spec"]["disruption"]["budgets"]).any(|it| it["nodes"] == "0");
    if condition(claim, "Drifted")["status"] == "True" && !is_held {
        return api.delete(CLAIMS, name(claim)).await;
    }
    let id = format!("kwok://{node_name}");
    let status = json!({"nodeName": node_name, "providerID": id, "conditions": conditions});
    if claim["status"] != status {
        api.patch_status(CLAIMS, name(claim), &status).await?;
    }
    Ok(())
}

fn node_of_claim(claim: &Value, name: &str) -> Value {
    let mut node = manifest::node(name, "", "");
    let labels = &mut node["metadata"]["labels"];
    for requirement in items(&claim["spec"]["requirements"]) {
        labels[text(&requirement["key"])] = requirement["values"][0].clone();
    }
    let labels = &claim["metadata"]["labels"];
    let node = merged(node, json!({"metadata": {"labels": labels}, "status": null}));
    merged(node, json!({"metadata": {"labels": {POOL: null}}}))
}
