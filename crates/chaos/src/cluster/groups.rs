//! Groups of nodes that a cloud keeps at the size which people gave them.

use osstream_core::migration::Plan;
use osstream_core::model::Name;

use super::Cluster;
use super::machines::BOOT;
use crate::NEW;

const GROUP: &str = "eks.amazonaws.com/nodegroup";

impl Cluster {
    pub fn add_group(&mut self, name: &str, stream: &str, size: u32) {
        self.groups.insert(name.into(), (stream.into(), size));
    }

    /// A person creates the group that the plan asks for.
    pub fn serve_groups(&mut self, plan: &Plan) {
        plan.follow_groups(&mut self.state);
        for handover in plan.handovers().iter().filter(|it| it.api.can().is_made_by_hand()) {
            self.add_group(&handover.new.name, NEW, handover.replicas);
        }
    }

    /// A person deletes it. Returns how many pods that takes down.
    pub fn delete_group(&mut self, name: &str) -> usize {
        self.groups.remove(name);
        let nodes: Vec<Name> = self.state.nodes_of(name).map(|node| node.name.clone()).collect();
        let pods = nodes.iter().map(|node| self.movable_on(node).len()).sum();
        nodes.iter().for_each(|node| self.remove_node(node));
        pods
    }

    pub(super) fn run_groups(&mut self) {
        for (group, (stream, size)) in self.groups.clone() {
            let missing = self.state.nodes_of(&group).count() as u32..size;
            if !missing.is_empty()
                && self.can_boot(&stream)
                && self.has_waited("boot", &group, BOOT)
            {
                for _ in missing {
                    self.made += 1;
                    self.join(
                        &format!("{group}-{}", self.made).into(),
                        &stream,
                        &[(GROUP, &group)],
                    );
                }
            }
        }
    }
}
