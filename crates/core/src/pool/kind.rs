//! The interface that a kind of pool implements.

use std::sync::Arc;

use serde_json::Value;

use super::{CanReplaceNodes, Report, Request, TemplateCopy, UsageError};
use crate::finding::Finding;
use crate::model::{
    Autoscaling, ClusterApiObject, ManifestError, Name, Node, NodePool, Snapshot, Target,
};
use crate::stream::StreamError;

/// The constant facts about a kind of pool.
pub struct KindInfo {
    /// The Kubernetes kind that messages and reports name.
    pub object_kind: &'static str,
    /// The names that kubectl takes for that kind, in lower case.
    pub(crate) short_names: &'static [&'static str],
    /// The resource in the kubectl commands that messages suggest.
    pub(crate) kubectl_resource: &'static str,
    /// The controller that acts on the pool, as messages name it.
    pub controller: &'static str,
    /// The node label whose value is the pool's name, if membership goes by one.
    pub(crate) node_label: Option<&'static str>,
    /// Completes "To go on, ..." for a paused pool.
    pub(crate) how_to_unpause: &'static str,
    pub(crate) conditions: Conditions,
    pub can: Capabilities,
}

/// What a kind of pool supports. Code outside `pool` asks these, and never for the kind.
pub struct Capabilities {
    /// Set if a pool can be created, resized, shrunk by chosen nodes and deleted. osstream then
    /// drains its nodes itself.
    pub(crate) side_by_side: Option<&'static dyn CanMoveSideBySide>,
    /// Set if the pods move between two sets of nodes, with no pool to clone. osstream drains these
    /// itself too.
    pub(crate) replacement: Option<&'static dyn CanReplaceNodes>,
    /// Set if the pool's controller drains and replaces or updates nodes when the spec names
    /// another stream.
    pub(crate) rolling: Option<&'static dyn CanRoll>,
    /// The spec names a stream. Otherwise it names only an image, through a template.
    pub names_stream: bool,
    /// Its streams are those of an OpenShift release, so the OS of a new node is known in advance.
    pub release_streams: bool,
    /// Its cluster is a HostedCluster, whose control plane runs beside the pool.
    pub hosted_control_plane: bool,
    /// The count in its status includes the machines whose node is not ready.
    pub counts_unready_nodes: bool,
    /// Some writes to a pool leave `metadata.generation` as it is, so only its `resourceVersion`
    /// shows that the watch has caught up with them.
    pub versioned_by_resource: bool,
    /// [`super::AnyPool::aliases`] can be non-empty.
    pub(crate) has_aliases: bool,
}

impl Capabilities {
    /// For a kind to list only what it has.
    pub(super) const NONE: Self = Self {
        side_by_side: None,
        replacement: None,
        rolling: None,
        names_stream: false,
        release_streams: false,
        hosted_control_plane: false,
        counts_unready_nodes: false,
        versioned_by_resource: false,
        has_aliases: false,
    };

    pub fn moves_side_by_side(&self) -> bool {
        self.is_cloned() || self.is_found_by_label()
    }

    /// Whether its nodes are told by a label alone, in the cluster that they belong to.
    pub fn is_found_by_label(&self) -> bool {
        self.replacement.is_some()
    }

    pub fn is_cloned(&self) -> bool {
        self.side_by_side.is_some()
    }

    /// Whether people create and delete its machines, with tools of their own.
    pub fn is_made_by_hand(&self) -> bool {
        self.replacement.is_some_and(|kind| !kind.creates_nodes())
    }

    pub fn rolls(&self) -> bool {
        self.rolling.is_some()
    }
}

/// The types of a pool's status conditions, by what they mean for a move.
pub(crate) struct Conditions {
    /// While one is false, the controller creates no machines.
    pub fatal: &'static [&'static str],
    /// The same for a type with this reason, whatever its status.
    pub fatal_reasons: &'static [(&'static str, &'static str)],
    /// While one is false, its message says why machines are not becoming ready.
    pub explaining: &'static [&'static str],
    /// While one is true, the controller is replacing or updating nodes.
    pub updating: &'static [&'static str],
}

impl Conditions {
    pub(super) const NONE: Self =
        Self { fatal: &[], fatal_reasons: &[], explaining: &[], updating: &[] };
}

/// A kind of pool whose machines can be replaced. It is read into a [`NodePool`].
pub(crate) trait PoolKind: Sync {
    fn info(&self) -> &'static KindInfo;

    fn recognizes(&self, _manifest: &Value) -> bool {
        false
    }

    /// Called only for a manifest that it recognizes.
    fn read(&self, _manifest: Value) -> Result<NodePool, ManifestError> {
        Err(ManifestError::Missing("kind"))
    }

    /// See [`super::AnyPool::aliases`]. A clone's name derives from the first.
    fn aliases<'a>(&self, _pool: &'a NodePool) -> Vec<&'a str> {
        Vec::new()
    }

    /// The alias that a pool of this name had, in the cluster of `pool`.
    fn former_alias<'a>(&self, _pool: &NodePool, _name: &'a str) -> Option<&'a str> {
        None
    }

    /// See [`super::AnyPool::desired_stream`].
    fn desired_stream(&self, seen: &Snapshot, pool: &NodePool) -> Option<Name>;

    /// See [`super::AnyPool::is_on_target`].
    fn is_on_target(&self, seen: &Snapshot, pool: &NodePool, to: &str) -> bool {
        let nodes = || seen.nodes_of(&pool.key.name);
        let has_nodes = nodes().next().is_some();
        let asks_for_it =
            pool.aims_at(to) || self.desired_stream(seen, pool).as_deref() == Some(to);
        let target = Target { name: to, image: pool.image.as_deref().filter(|_| asks_for_it) };
        let has_evidence =
            has_nodes || pool.available == 0 || pool.status_stream.as_deref() == Some(to);
        // A pool that names no stream is on the one that its nodes run.
        (asks_for_it || (has_nodes && pool.spec_stream.is_none()))
            && has_evidence
            && nodes().all(|node| target.is_met_by(node) == Some(true))
    }

    /// See [`super::AnyPool::require_stream`].
    fn require_stream(&self, _: &Snapshot, _: &NodePool, _to: &str) -> Result<(), UsageError> {
        Ok(())
    }

    /// Why the pool's controller would refuse the stream in its spec. The rehearsal asks this.
    fn stream_error(&self, _seen: &Snapshot, _pool: &NodePool) -> Option<StreamError> {
        None
    }

    /// Whether the pool is replacing machines, although no condition says so.
    fn is_replacing_machines(&self, _pool: &NodePool) -> bool {
        false
    }

    /// The message and the fix of the finding for a pool that is paused until `until`.
    fn explain_pause(&self, pool: &NodePool, _until: &str) -> (String, String) {
        (format!("{} is paused.", pool.object()), self.info().how_to_unpause.into())
    }

    /// The pool's row in `status`.
    fn report(&self, seen: &Snapshot, pool: &NodePool, nodes: &[Arc<Node>]) -> Report;

    /// Gives a future node what shows its pool and stream, beyond [`KindInfo::node_label`].
    fn mark_future_node(&self, _pool: &NodePool, _node: &mut Node, _stream: &str) {}

    /// The parts of the pool's manifest that its machines are made from.
    fn settings(&self, _: &Snapshot, pool: &NodePool) -> Value {
        pool.manifest["spec"].clone()
    }

    /// Adds the type fields that a manifest from a dump may lack.
    fn complete_manifest(&self, _manifest: &mut Value) {}

    /// Applies `--patch` to the manifest that a move will write.
    fn apply_patch(&self, manifest: &mut Value, patch: &Value) {
        json_patch::merge(manifest, patch);
    }

    /// Applies `--image` to the manifest that a move will write.
    fn set_image(&self, _manifest: &mut Value, _image: &str, _to: &str) -> Result<(), UsageError> {
        Ok(())
    }

    /// Fails if `future`, the clone or the patched `old`, cannot take over on stream `to` at all.
    fn require_movable(
        &self,
        _seen: &Snapshot,
        _old: &NodePool,
        _future: &NodePool,
        _to: &str,
    ) -> Result<(), UsageError> {
        Ok(())
    }

    /// The findings that only this kind raises about `future` taking over from `old`.
    fn findings(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        future: &NodePool,
        to: &str,
    ) -> Vec<Finding>;
}

/// The capability to move side by side: how a pool is cloned and resized.
pub(crate) trait CanMoveSideBySide: Sync {
    /// The name of the pool that `--new-name NAME` creates in this cluster.
    fn pool_name(&self, _cluster: &str, name: &str) -> Name {
        name.into()
    }

    /// Turns a copy of the manifest of `old` into its clone `name` on the target. Returns the image
    /// that the clone's machines must have, if the kind names images.
    fn retarget_clone(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        name: &str,
        request: &Request,
    ) -> Result<Option<String>, UsageError>;

    /// The templates to create before the clone, and `image` as it will be read back from them.
    fn templates(
        &self,
        _seen: &Snapshot,
        _old: &NodePool,
        _clone: &Value,
        image: &str,
    ) -> Result<(Vec<TemplateCopy>, Name), UsageError> {
        Ok((Vec::new(), image.into()))
    }

    /// The last edits to the clone, after `--patch` and `--image`, and the findings about them.
    fn finish_clone(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        clone: &mut Value,
        request: &Request,
    ) -> Vec<Finding>;

    /// The image that an existing pool must have to take the pods, if the kind names images.
    fn required_image(&self, _seen: &Snapshot, _pool: &NodePool, _: &Request) -> Option<Name> {
        None
    }

    /// Whether a new pool like this one replaces its nodes once more, soon after they have joined.
    fn rolls_twice(&self, _seen: &Snapshot, _pool: &NodePool) -> bool {
        false
    }

    /// The merge patch that sets a fixed size and turns autoscaling off, in one write.
    fn size_patch(&self, replicas: u32) -> Value;

    /// The merge patch that hands the size to an autoscaler.
    fn autoscale_patch(&self, range: Autoscaling) -> Value;

    /// The object that holds the pools as entries, if they are not objects of their own.
    fn parent<'a>(&self, _seen: &'a Snapshot) -> Option<&'a ClusterApiObject> {
        None
    }

    /// Adds or replaces a pool in the manifest of [`Self::parent`], or with `None` removes it.
    fn set_entry(&self, _parent: &mut Value, _name: &str, _pool: Option<&Value>) {}
}

/// The capability to roll: the pool's own controller moves its nodes.
pub(crate) trait CanRoll: Sync {
    /// The merge patch that starts the roll-out.
    fn stream_patch(&self, stream: &str) -> Value;

    /// The merge patch that pauses or resumes the roll-out.
    fn pause_patch(&self, paused: bool) -> Value;

    /// The last edits to the pool, after `--patch` and `--image`, and the findings about them.
    fn finish_spec(
        &self,
        _seen: &Snapshot,
        _old: &NodePool,
        _manifest: &mut Value,
        _request: &Request,
    ) -> Vec<Finding> {
        Vec::new()
    }

    /// A finding if changing `old` to `future` would change the OS of no node.
    fn without_effect(
        &self,
        _seen: &Snapshot,
        _old: &NodePool,
        _future: &NodePool,
        _to: &str,
    ) -> Option<Finding> {
        None
    }

    /// Whether [`Self::pause_patch`] stops a roll-out that has begun.
    fn can_pause(&self, _pool: &NodePool) -> bool {
        true
    }

    /// The size of which an in-place `maxUnavailable` is a percentage, for a pool of `size` nodes.
    fn size_for_percentage(&self, _pool: &NodePool, size: u32) -> u32 {
        size
    }

    /// Whether the controller is bringing nodes to the stream in the spec.
    fn is_rolling_out(&self, pool: &NodePool) -> bool;
}
