//! Karpenter: it launches and terminates NodeClaims, and replaces those that have drifted.

use osstream_core::merge_patch::merged;
use osstream_core::model::karpenter::{CLAIMS, CLASSES, HASH, NODE_POOLS, POOL, class_label};
use osstream_core::model::{KarpenterObject, Name, Object, ObjectRef, labels};
use osstream_sim::Store;
use serde_json::{Value, json};

use super::machines::BOOT;
use super::{Cluster, Disruption};
use crate::{OLD, SECOND};

const CLASS: osstream_core::model::karpenter::Resource = CLASSES[2];

fn class_of(pool: &Value) -> &Value {
    &pool["spec"]["template"]["spec"]["nodeClassRef"]
}

impl Cluster {
    pub fn add_karpenter_pool(&mut self, name: &str, size: u32) {
        let metadata = json!({"name": "default", "annotations": {labels::STREAM: OLD}});
        self.put_manifest(json!({"apiVersion": CLASS.0, "kind": CLASS.1, "metadata": metadata}));
        let pool = json!({
            "apiVersion": NODE_POOLS.0, "kind": NODE_POOLS.1,
            "metadata": {"name": name, "uid": name, "annotations": {HASH: "default"}},
            "spec": {
                "template": {"spec": {"nodeClassRef": {"kind": CLASS.1, "name": "default"}}},
                "disruption": {"budgets": [{"nodes": "10%"}]}, "limits": {"cpu": "1000"},
            },
        });
        (0..size).for_each(|_| self.add_claim(&pool));
        self.put_manifest(pool);
    }

    fn add_claim(&mut self, pool: &Value) {
        self.made += 1;
        let metadata = json!({
            "name": format!("claim-{}", self.made), "labels": {POOL: pool["metadata"]["name"]},
            "annotations": {HASH: class_of(pool)["name"]},
        });
        let spec = json!({"nodeClassRef": class_of(pool)});
        self.put_manifest(
            json!({"apiVersion": CLAIMS.0, "kind": CLAIMS.1, "metadata": metadata, "spec": spec}),
        );
    }

    fn amend(&mut self, manifest: &Value, patch: &Value) {
        let next = merged(manifest, patch);
        if next != *manifest {
            self.put_manifest(next);
        }
    }

    pub(super) fn run_karpenter(&mut self) {
        for part in self.state.karpenter.values().cloned().collect::<Vec<_>>() {
            let is_used = self.state.karpenter.values().any(|it| *it.class() == *part.object.name);
            if *part.object.kind == *CLAIMS.1 {
                self.run_claim(&part);
            } else if part.is_deleting() && !is_used {
                self.delete(&Object::Karpenter(part));
            } else {
                let ready =
                    json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
                self.amend(&part.manifest, &ready);
            }
        }
        let pools = self.state.node_pools.values().filter(|it| class_of(&it.manifest).is_object());
        for pool in pools.cloned().collect::<Vec<_>>() {
            let (name, class) = (&pool.key.name, &class_of(&pool.manifest)["name"]);
            if pool.manifest["metadata"]["annotations"][HASH] != *class
                && self.has_waited("hash", name, SECOND)
            {
                self.amend(&pool.manifest, &json!({"metadata": {"annotations": {HASH: class}}}));
            }
            let claims: Vec<_> = self.state.claims_of(name).cloned().collect();
            let is_held = pool.manifest["spec"]["disruption"]["budgets"] == json!([{"nodes": "0"}]);
            let drifted = claims.iter().find(|it| it.class() != class && !it.is_deleting());
            if let Some(claim) = drifted.filter(|_| !is_held) {
                self.disruptions.push(Disruption::Drift { claim: claim.object.name.clone() });
                let deleted = json!({"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}});
                self.amend(&claim.manifest, &deleted);
            }
            let is_awaited = self.state.pods().any(|pod| pod.node.is_none());
            let has_room = self.state.nodes.values().any(|node| !node.unschedulable);
            if is_awaited && !has_room && claims.iter().all(|it| it.node().is_some()) {
                self.add_claim(&pool.manifest);
            }
        }
    }

    fn run_claim(&mut self, claim: &KarpenterObject) {
        let (name, class) = (&claim.object.name, claim.class());
        let has_node = self.state.nodes.contains_key(name);
        if !has_node && (claim.is_deleting() || claim.node().is_some()) {
            return self.delete(&Object::Karpenter(claim.clone().into()));
        } else if claim.is_deleting() && self.leaving.insert(name.clone()) {
            let pods = self.movable_on(name).len();
            return self.disruptions.push(Disruption::Removal { node: name.clone(), pods });
        }
        let found = self.state.manifest_of(&ObjectRef::cluster_scoped(CLASS.1, class));
        let stream = found.and_then(|it| it["metadata"]["annotations"][labels::STREAM].as_str());
        let Some(stream) = stream.map(Name::from).filter(|it| !has_node && self.can_boot(it))
        else {
            return;
        };
        let mut status = json!({"providerID": name});
        if self.has_waited("boot", name, BOOT) {
            let given = claim.manifest["metadata"]["labels"].as_object().into_iter().flatten();
            let given = given.filter_map(|(key, value)| Some((&**key, value.as_str()?)));
            let class_label = class_label(CLASS);
            let own = [(&*class_label, class), ("karpenter.sh/initialized", "true")];
            self.join(name, &stream, &Vec::from_iter(given.chain(own)));
            status["nodeName"] = json!(name);
        }
        self.amend(&claim.manifest, &json!({"status": status}));
    }
}
