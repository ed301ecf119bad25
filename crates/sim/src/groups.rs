//! Whoever makes a group's nodes, and Karpenter.

use osstream_core::merge_patch::merged;
use osstream_core::migration::{Outcome, Plan, Removal, obstacles};
use osstream_core::model::Object;
use osstream_core::model::karpenter::{CLAIMS, HASH, NODE_POOLS};
use osstream_core::pool::{Edit, Write};
use serde_json::json;

use crate::cluster::{Cluster, Event};
use crate::store::Store;

impl Cluster {
    /// A group that people make is taken to be created as the move begins.
    pub fn serve_groups(&mut self, plan: &Plan) {
        plan.follow_groups(&mut self.state);
        for handover in plan.handovers().iter().filter(|it| it.api.can().is_made_by_hand()) {
            self.boot(&handover.new.name, usize::MAX);
        }
    }

    pub(crate) fn remove_group(&mut self, removal: &Removal, writes: &[Write]) -> Outcome {
        match obstacles(&self.state, removal) {
            obstacles if !obstacles.is_empty() => return Outcome::Obstructed(obstacles),
            _ => writes.iter().for_each(|write| drop(self.write_for_karpenter(write))),
        }
        Outcome::Done
    }

    /// Karpenter answers each write at once.
    pub(crate) fn write_for_karpenter(&mut self, write: &Write) -> Outcome {
        let outcome = self.write(write);
        let Some(manifest) = self.state.manifest_of(&write.object()).cloned() else {
            return outcome;
        };
        let answer = match (&write.edit, write.resource) {
            (Edit::Delete(_), _) => {
                let Some(part) = self.state.karpenter.get(&write.object()).cloned() else {
                    return outcome;
                };
                let nodes = Vec::from_iter(part.node().map(Into::into));
                self.later(self.timing.teardown, Event::MachinesGone { nodes, pool: None });
                self.delete(&Object::Karpenter(part));
                return outcome;
            }
            (_, NODE_POOLS) => {
                let class = &manifest["spec"]["template"]["spec"]["nodeClassRef"]["name"];
                json!({"metadata": {"annotations": {HASH: class}}})
            }
            (_, CLAIMS) if manifest["status"]["nodeName"].is_null() => {
                let class =
                    manifest["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default().into();
                let next = self.future_nodes.iter().find(|node| node.pool() == Some(&class));
                let name = next.map(|node| node.name.clone());
                self.boot(&class, 1);
                json!({"status": {"nodeName": name, "providerID": name}})
            }
            (_, CLAIMS) => return outcome,
            _ => json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        };
        self.put_manifest(merged(&manifest, &answer));
        outcome
    }
}
