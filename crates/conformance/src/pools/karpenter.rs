//! Karpenter's NodePools, with its kwok provider.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use osstream_lab::karpenter::{CLAIMS, CLASSES, POOLS, pool_with_class};
use osstream_lab::object::*;
use osstream_lab::{Kind, kind};
use serde_json::{Value, json};

use super::{STORY, Strategy, Variant};
use crate::cluster::Cluster;

const COMPLAINT: &str = "no subnet matches the selector";

/// Only the lab gives kwok's nodes an OS.
pub(super) async fn variants(cluster: &Cluster) -> Result<Option<Box<dyn Variant>>> {
    let crd = cluster.pools.find(kind::CRD, "kwoknodeclasses.karpenter.kwok.sh").await?;
    Ok(crd.filter(|_| cluster.is_lab).map(|_| Box::new(Karpenter) as _))
}

struct Karpenter;

async fn own(cluster: &Cluster, kind: Kind, pool: &str) -> Result<Vec<Value>> {
    let mut all = cluster.pools.list(kind, "").await?;
    all.retain(|it| name(it).contains(pool));
    Ok(all)
}

#[async_trait(?Send)]
impl Variant for Karpenter {
    fn name(&self) -> &'static str {
        "karpenter"
    }

    fn strategy(&self) -> Strategy {
        Strategy::SideBySide
    }

    fn can_shrink(&self) -> bool {
        false
    }

    /// The pool is at its limit, which a move must lift.
    async fn create(&self, cluster: &Cluster, pool: &str, size: usize) -> Result<String> {
        for object in pool_with_class(pool, &json!({STORY: pool}), 4 * size) {
            cluster.pools.create(&object).await?;
        }
        cluster.pools.claim_nodes(pool, size).await?;
        Ok(pool.into())
    }

    async fn delete(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        for kind in [POOLS, CLAIMS, CLASSES] {
            let probe = async || {
                let left = own(cluster, kind, pool).await?;
                for object in left.iter().filter(|it| !is_deleting(it)) {
                    cluster.pools.delete(kind, name(object)).await?;
                }
                ensure!(left.is_empty(), "{} are left", left.len());
                Ok(())
            };
            cluster.eventually(kind.plural, probe).await?;
        }
        Ok(())
    }

    fn target(&self) -> String {
        "--to al2023".into()
    }

    fn is_on_target(&self, node: &Value) -> bool {
        os_of(node).contains("2023")
    }

    async fn pools(&self, cluster: &Cluster, pool: &str) -> Result<Vec<Value>> {
        own(cluster, POOLS, pool).await
    }

    async fn check_settled(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let (found, claims) =
            (cluster.pools.get(POOLS, pool).await?, own(cluster, CLAIMS, pool).await?);
        let [_, first] = pool_with_class(pool, &Value::Null, 4 * claims.len());
        for setting in ["/spec/limits", "/spec/disruption/budgets"] {
            let value = found.pointer(setting);
            ensure!(value == first.pointer(setting), "{setting} is {value:?}");
        }
        let annotations = found["metadata"]["annotations"].to_string();
        ensure!(!annotations.contains("osstream"), "the pool keeps {annotations}");
        for claim in &claims {
            let is = |kind| condition(claim, kind)["status"] == "True";
            ensure!(is("Initialized") && !is("Drifted"), "{} has {}", name(claim), claim["status"]);
        }
        for class in own(cluster, CLASSES, pool).await?.iter().map(name) {
            let is_used = found["spec"]["template"]["spec"]["nodeClassRef"]["name"] == class;
            ensure!(is_used || class == pool, "{class} is left");
        }
        Ok(())
    }

    async fn change_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let change = json!({"spec": {"nodeRegistrationDelay": "1s"}});
        cluster.pools.patch(CLASSES, pool, &change).await.map(drop)
    }

    async fn check_changed_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let class = cluster.pools.get(CLASSES, pool).await?;
        ensure!(class["spec"]["nodeRegistrationDelay"] == "1s", "it is {}", class["spec"]);
        Ok(())
    }

    /// No controller checks kwok's classes, so the story writes what a cloud's would.
    async fn break_config(&self, cluster: &Cluster, pool: &str, is_broken: bool) -> Result<String> {
        let status = json!({"conditions": [{
            "type": "Ready", "status": if is_broken { "False" } else { "True" },
            "reason": "Checked", "message": COMPLAINT, "lastTransitionTime": jiff::Timestamp::UNIX_EPOCH.to_string(),
        }]});
        for copy in own(cluster, CLASSES, pool).await?.iter().filter(|it| name(it) != pool) {
            cluster.pools.patch_status(CLASSES, name(copy), &status).await?;
        }
        Ok(COMPLAINT.into())
    }

    async fn unbootable_target(&self, _: &Cluster, _: &str) -> Result<Option<(String, String)>> {
        Ok(Some(("--to al2023 --image broken".into(), "NotReady".into())))
    }
}
