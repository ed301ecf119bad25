//! The questions about a [`NodePool`] whose answer depends on its kind.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{AnyPool, KindInfo, UsageError};
use crate::merge_patch::merged;
use crate::model::{Condition, ManifestError, Name, Node, NodePool, ObjectRef, PoolApi, Snapshot};
use crate::stream::StreamError;
use crate::text::digest;

impl NodePool {
    pub fn from_manifest(manifest: Value) -> Result<Self, ManifestError> {
        PoolApi::of(&manifest).kind().read(manifest)
    }

    pub fn object(&self) -> ObjectRef {
        self.api.object(&self.key)
    }

    /// A number that rises with each of osstream's writes to the pool.
    pub fn revision(&self) -> i64 {
        self.api.revision(&self.manifest).unwrap_or(self.generation)
    }

    /// The condition because of which the pool's controller creates no machines.
    pub(crate) fn fatal_condition(&self) -> Option<&Condition> {
        let conditions = &self.api.info().conditions;
        let with_reason = |(kind, reason): &(&str, &str)| {
            self.condition(kind).filter(|it| *it.reason == **reason)
        };
        (self.false_conditions(conditions.fatal).next())
            .or_else(|| conditions.fatal_reasons.iter().find_map(with_reason))
    }

    /// The controller's explanation for machines that are not becoming ready.
    pub(crate) fn complaint(&self) -> Option<String> {
        let is_held = |it: &&Condition| &*it.kind == "ScalingUp" && it.message.contains("blocked");
        let failed = self.false_conditions(self.api.info().conditions.explaining);
        let mut all = self.conditions.iter().filter(is_held).chain(failed);
        all.find(|condition| !condition.message.is_empty()).map(Condition::to_string)
    }

    /// The controller's explanation for machines that have not gone yet.
    pub(crate) fn removal_complaint(&self) -> Option<String> {
        let mut all = ["Deleting", "ScalingDown"].into_iter().filter_map(|it| self.condition(it));
        all.find(|it| it.holds == Some(true) && !it.message.is_empty()).map(Condition::to_string)
    }

    /// Whether a pause stops a roll-out of its controller that has begun.
    pub fn can_pause(&self) -> bool {
        self.api.can().rolling.is_some_and(|rolling| rolling.can_pause(self))
    }

    /// A digest of its spec, without the size and the pause, which a move changes itself.
    pub(crate) fn spec_digest(&self, seen: &Snapshot) -> Name {
        let own =
            json!({"replicas": null, "autoScaling": null, "pausedUntil": null, "paused": null});
        let mut spec = merged(&self.api.kind().settings(seen, self), &own);
        spec.sort_all_objects();
        digest(&spec.to_string()).into()
    }

    fn false_conditions(&self, kinds: &'static [&str]) -> impl Iterator<Item = &Condition> {
        let conditions = kinds.iter().filter_map(|kind| self.condition(kind));
        conditions.filter(|condition| condition.holds == Some(false))
    }

    /// The true condition which says that the controller is replacing or updating nodes.
    pub(crate) fn update_under_way(&self) -> Option<&'static str> {
        let holds = |kind: &&str| self.condition(kind).is_some_and(|c| c.holds == Some(true));
        self.api.info().conditions.updating.iter().copied().find(holds)
    }

    /// Whether the controller is bringing nodes to the stream in the spec.
    pub fn is_rolling_out(&self) -> bool {
        self.api.can().rolling.is_some_and(|rolling| rolling.is_rolling_out(self))
    }

    /// Why the pool's controller would refuse the stream in its spec.
    pub fn stream_error(&self, seen: &Snapshot) -> Option<StreamError> {
        self.api.kind().stream_error(seen, self)
    }
}

impl PoolApi {
    /// [`NodePool::revision`] of a stored manifest, for a kind that does not go by generation.
    pub fn revision(self, stored: &Value) -> Option<i64> {
        let version = stored["metadata"]["resourceVersion"].as_str();
        version.filter(|_| self.can().versioned_by_resource)?.parse().ok()
    }
}

impl AnyPool for NodePool {
    fn info(&self) -> &'static KindInfo {
        self.api.info()
    }

    fn object(&self) -> ObjectRef {
        Self::object(self)
    }

    fn qualified_name(&self) -> String {
        match self.key.namespace.is_empty() {
            true => format!("{}/{}", self.info().short_names[0], self.key.name),
            false => self.key.to_string(),
        }
    }

    fn aliases(&self) -> Vec<&str> {
        self.api.kind().aliases(self)
    }

    fn former_names(&self) -> Vec<&str> {
        let aliases = self.replaces().filter_map(|name| self.api.kind().former_alias(self, name));
        self.replaces().chain(aliases).collect()
    }

    fn nodes(&self, seen: &Snapshot) -> Vec<Arc<Node>> {
        match &self.selector {
            Some(it) => {
                seen.nodes.values().filter(|node| it.matches(&node.labels)).cloned().collect()
            }
            None => seen.nodes_of(&self.key.name).cloned().collect(),
        }
    }

    fn desired_stream(&self, seen: &Snapshot) -> Option<Name> {
        self.api.kind().desired_stream(seen, self)
    }

    fn is_on_target(&self, seen: &Snapshot, to: &str) -> bool {
        self.api.kind().is_on_target(seen, self, to)
    }

    fn require_stream(&self, seen: &Snapshot, stream: &str) -> Result<(), UsageError> {
        self.api.kind().require_stream(seen, self, stream)
    }
}
