//! HyperShift's NodePools.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use osstream_lab::kind;
use osstream_lab::manifest;
use osstream_lab::object::*;
use serde_json::{Value, json};

use super::{STORY, Strategy, Variant};
use crate::cluster::Cluster;

/// The hash of the config and release that a pool has rolled out.
const ROLLED_OUT: &str = "hypershift.openshift.io/nodePoolCurrentConfigVersion";
/// A field that reaches the Machines without replacing them, and a value in Go's own spelling.
const DETACH_TIMEOUT: (&str, &str) = ("nodeVolumeDetachTimeout", "7m0s");

/// Empty if the cluster has no such pool.
pub(super) async fn variants(cluster: &Cluster) -> Result<Vec<Box<dyn Variant>>> {
    let crd = cluster.pools.find(kind::CRD, "nodepools.hypershift.openshift.io").await?;
    if crd.is_none() {
        return Ok(Vec::new());
    }
    let wanted = cluster.options.pool.as_deref();
    let is_model = |pool: &Value| wanted.is_none_or(|it| it == name(pool) || it == key(pool));
    let model = cluster.pools.list(kind::NODE_POOL, "").await?.into_iter().find(is_model);
    let Some(model) = model else { return Ok(Vec::new()) };
    let variant = |strategy| Box::new(NodePool { model: model.clone(), strategy }) as _;
    Ok([Strategy::SideBySide, Strategy::RollingReplace, Strategy::RollingInPlace]
        .map(variant)
        .into())
}

struct NodePool {
    /// Gives the story's pool its cluster, release, platform and config.
    model: Value,
    strategy: Strategy,
}

#[async_trait(?Send)]
impl Variant for NodePool {
    fn name(&self) -> &'static str {
        match self.strategy {
            Strategy::SideBySide => "node-pool-side-by-side",
            Strategy::RollingReplace => "node-pool-rolling",
            _ => "node-pool-in-place",
        }
    }

    fn strategy(&self) -> Strategy {
        self.strategy
    }

    async fn create(&self, cluster: &Cluster, pool: &str, size: usize) -> Result<String> {
        let model = &self.model["spec"];
        let upgrade_type = if self.strategy.keeps_machines() { "InPlace" } else { "Replace" };
        let mut object = manifest::node_pool(pool, size);
        object["metadata"]["namespace"] = json!(namespace(&self.model));
        object["spec"]["management"] = json!({"upgradeType": upgrade_type});
        object["spec"]["nodeLabels"] = json!({STORY: pool});
        for field in ["clusterName", "release", "arch", "platform", "config"] {
            object["spec"][field] = model[field].clone();
        }
        Ok(key(&cluster.pools.create(&object).await?))
    }

    async fn delete(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        let api = &cluster.pools;
        // A pool that is deleted while paused never goes, and only a valid one can be resumed.
        let repair = json!({"pausedUntil": null, "config": self.model["spec"]["config"]});
        let probe = async || {
            let pools = self.pools(cluster, pool).await?;
            for pool in pools.iter().filter(|pool| !is_deleting(pool)) {
                let pool = self.patch(cluster, name(pool), repair.clone()).await?;
                if is_current(&pool, "UpdatingPlatformMachineTemplate") {
                    api.delete(kind::NODE_POOL, &key(&pool)).await?;
                }
            }
            ensure!(pools.is_empty(), "{:?} are left", Vec::from_iter(pools.iter().map(name)));
            Ok(())
        };
        cluster.eventually("the story's pools to go", probe).await?;
        for map in ["changed", "invalid"] {
            api.delete(kind::CONFIG_MAP, &self.key_of(&format!("{pool}-{map}"))).await?;
        }
        cluster.nodes.delete(kind::NAMESPACE, &format!("{pool}-upgrade")).await
    }

    fn target(&self) -> String {
        match self.strategy {
            Strategy::SideBySide => "--to rhel-10".into(),
            _ => "--to rhel-10 --strategy rolling --accept one-way".into(),
        }
    }

    fn is_on_target(&self, node: &Value) -> bool {
        os_of(node).contains("CoreOS 10.")
    }

    async fn pools(&self, cluster: &Cluster, pool: &str) -> Result<Vec<Value>> {
        let mut pools = cluster.pools.list(kind::NODE_POOL, "").await?;
        pools.retain(|it| name(it).contains(pool));
        Ok(pools)
    }

    async fn check_settled(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        for pool in self.pools(cluster, pool).await? {
            for (kind, status) in [
                ("ReconciliationActive", "True"),
                ("ValidMachineConfig", "True"),
                ("UpdatingConfig", "False"),
                ("UpdatingPlatformMachineTemplate", "False"),
                ("AllNodesHealthy", "True"),
                ("Ready", "True"),
            ] {
                let found = condition(&pool, kind);
                let is_well =
                    found["status"] == status && found["reason"] != "InplaceUpgradeFailed";
                ensure!(is_well && is_current(&pool, kind), "{} has {kind}: {found}", name(&pool));
            }
        }
        Ok(())
    }

    async fn change_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        // A new config would have HyperShift replace the old pool's machines, with no surge.
        if self.strategy == Strategy::SideBySide {
            let (field, value) = DETACH_TIMEOUT;
            return self.patch(cluster, pool, json!({field: value})).await.map(drop);
        }
        let config = json!({
            "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig",
            "metadata": {"name": "99-story"},
            "spec": {"config": {"ignition": {"version": "3.2.0"}}, "kernelArguments": ["quiet"]},
        });
        self.add_config(cluster, pool, &format!("{pool}-changed"), &config).await
    }

    async fn check_changed_config(&self, cluster: &Cluster, pool: &str) -> Result<()> {
        self.check_settled(cluster, pool).await?;
        let object = cluster.pools.get(kind::NODE_POOL, &self.key_of(pool)).await?;
        let hash = annotation(&object, ROLLED_OUT).context("nothing has been rolled out")?;
        let is_listed = items(&object["spec"]["config"]).any(|it| text(&it["name"]).contains(pool));
        let mut machines = cluster.pools.list(kind::MACHINE, "").await?;
        machines.retain(|machine| annotation(machine, POOL) == Some(&key(&object)));
        ensure!(!machines.is_empty(), "the pool has no Machine");
        for machine in machines {
            let spec = &machine["spec"];
            let has_change = match self.strategy {
                Strategy::SideBySide => spec[DETACH_TIMEOUT.0] == DETACH_TIMEOUT.1,
                Strategy::RollingReplace => {
                    is_listed && text(&spec["bootstrap"]["dataSecretName"]).ends_with(hash)
                }
                _ => {
                    let node = text(&machine["status"]["nodeRef"]["name"]);
                    let node = cluster.nodes.get(kind::NODE, node).await?;
                    let config =
                        annotation(&node, "machineconfiguration.openshift.io/currentConfig");
                    is_listed && config == Some(hash)
                }
            };
            ensure!(has_change, "Machine {} lacks the change", name(&machine));
        }
        Ok(())
    }

    async fn break_config(&self, cluster: &Cluster, pool: &str, is_broken: bool) -> Result<String> {
        // Side by side, that is the clone.
        let pools = self.pools(cluster, pool).await?;
        let moving = pools.iter().find(|it| it["spec"]["osImageStream"]["name"] == "rhel-10");
        let moving = name(moving.context("no pool is on its way to the target")?);
        let map = format!("{pool}-invalid");
        if is_broken {
            let foreign = json!({"apiVersion": "v1", "kind": "Pod"});
            self.add_config(cluster, moving, &map, &foreign).await?;
        } else {
            self.patch(cluster, moving, json!({"config": self.model["spec"]["config"]})).await?;
        }
        Ok(format!("configmap {map:?}"))
    }

    async fn unbootable_target(
        &self,
        cluster: &Cluster,
        _: &str,
    ) -> Result<Option<(String, String)>> {
        let target = format!("{} --image ami-broken", self.target());
        Ok(cluster.is_lab.then(|| (target, "image ami-broken was not found".into())))
    }

    fn autoscaling(&self, pool: &Value) -> Option<(u64, u64)> {
        let bounds = &pool["spec"]["autoScaling"];
        bounds["min"].as_u64().zip(bounds["max"].as_u64())
    }

    async fn autoscale(&self, cluster: &Cluster, pool: &str, bounds: (u64, u64)) -> Result<bool> {
        let spec = json!({"replicas": null, "autoScaling": {"min": bounds.0, "max": bounds.1}});
        self.patch(cluster, pool, spec).await.map(|_| true)
    }
}

impl NodePool {
    fn key_of(&self, name: &str) -> String {
        format!("{}/{name}", namespace(&self.model))
    }

    async fn patch(&self, cluster: &Cluster, pool: &str, spec: Value) -> Result<Value> {
        cluster.pools.patch(kind::NODE_POOL, &self.key_of(pool), &json!({"spec": spec})).await
    }

    /// Gives the pool one more ConfigMap than the model has.
    async fn add_config(&self, cluster: &Cluster, pool: &str, map: &str, of: &Value) -> Result<()> {
        let object = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": namespace(&self.model), "name": map},
            "data": {"config": of.to_string()},
        });
        cluster.pools.apply(&object).await?;
        let mut config: Vec<_> = items(&self.model["spec"]["config"]).cloned().collect();
        config.push(json!({"name": map}));
        self.patch(cluster, pool, json!({"config": config})).await.map(drop)
    }
}

/// Whether the controller has written the condition for the pool's present spec.
fn is_current(pool: &Value, kind: &str) -> bool {
    condition(pool, kind)["observedGeneration"] == pool["metadata"]["generation"]
}
