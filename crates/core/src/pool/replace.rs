//! The interface of the kinds whose pods move between two sets of nodes, with no pool to clone.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Request, TemplateCopy, UsageError};
use crate::finding::Finding;
use crate::model::karpenter::Resource;
use crate::model::{Name, Node, NodePool, NodeSet, ObjectRef, Snapshot};

pub(crate) trait CanReplaceNodes: Sync {
    /// Whether osstream has the new nodes launched and the old ones deleted.
    fn creates_nodes(&self) -> bool {
        false
    }

    /// The OS that an `--image` has, where its name tells.
    fn stream_of_image(&self, _image: &str) -> Option<&'static str> {
        None
    }

    fn successor(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        request: &Request,
        destination: &Destination,
    ) -> Result<Successor, UsageError>;

    /// The labels that choose a machine like this future node.
    fn machine(&self, _pool: &NodePool, _node: &Node) -> BTreeMap<Name, Name> {
        BTreeMap::new()
    }

    fn next(&self, _seen: &Snapshot, _work: &Replacement, _step: Step) -> Next {
        Next::Done
    }

    /// The writes that delete the old machines, or the new ones.
    fn deletions(&self, _seen: &Snapshot, _work: &Replacement, _of_new: bool) -> Vec<Write> {
        Vec::new()
    }
}

/// The options that say where the pods go.
pub(crate) struct Destination<'a> {
    pub into: Option<NodeSet>,
    pub new_name: Option<&'a str>,
    pub patch: Option<&'a Value>,
    pub now: jiff::Timestamp,
}

pub(crate) struct Successor {
    pub nodes: NodeSet,
    /// The OS of the new nodes. It differs from the move's target where that is an image.
    pub os: Name,
    /// The labels that a new node has with another value than an old one, and those that it gains.
    pub changed_labels: Vec<(Name, Name)>,
    pub added_labels: Vec<(Name, Name)>,
    /// The node class to copy.
    pub class: Option<TemplateCopy>,
    /// See [`crate::model::GroupMove::deletion`].
    pub deletion: Option<String>,
    pub findings: Vec<Finding>,
}

/// So many machines with these labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machines {
    pub labels: BTreeMap<Name, Name>,
    pub count: u32,
}

/// A move under way, as its record has it.
pub(crate) struct Replacement<'a> {
    pub id: &'a str,
    pub pool: &'a NodePool,
    pub class: &'a TemplateCopy,
    pub machines: &'a [Machines],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    /// Hold the pool's controller off, and launch this many new nodes.
    Provide(u32),
    /// See that the hold is still in place.
    Check,
    /// Have any further node launched on the old OS again.
    Revert,
    /// Once the old machines are gone, or after a rollback the new ones, restore every setting.
    Release { is_rollback: bool },
}

pub(crate) enum Next {
    Done,
    Write(Vec<Write>),
    /// What the pool's controller has yet to do.
    Wait(String),
    Stop {
        reason: String,
        fix: &'static str,
    },
}

/// A write to a cluster-scoped object. Each can be repeated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub resource: Resource,
    pub name: Name,
    pub edit: Edit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    Create(Value),
    /// A merge patch. A `resourceVersion` in it is its precondition.
    Patch(Value),
    /// Only the object with this UID.
    Delete(Name),
}

impl Write {
    pub fn object(&self) -> ObjectRef {
        ObjectRef::cluster_scoped(self.resource.1, self.name.clone())
    }

    pub(crate) fn is_shown_by(&self, seen: &Snapshot) -> bool {
        match (&self.edit, seen.manifest_of(&self.object())) {
            (edit, None) => !matches!(edit, Edit::Create(_)),
            (Edit::Create(_), Some(_)) => true,
            (Edit::Patch(patch), Some(found)) => {
                let patched = crate::merge_patch::merged(found, patch);
                let annotations = |it: &Value| it["metadata"]["annotations"].clone();
                let is_empty = |it: &Value| it.as_object().is_none_or(|all| all.is_empty());
                let (now, then) = (annotations(found), annotations(&patched));
                patched["spec"] == found["spec"]
                    && (now == then || is_empty(&then) && is_empty(&now))
            }
            (Edit::Delete(_), Some(found)) => !found["metadata"]["deletionTimestamp"].is_null(),
        }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.edit {
            Edit::Create(_) => "create",
            Edit::Patch(_) => "patch",
            Edit::Delete(_) => "delete",
        };
        write!(f, "{verb} {}", self.object())
    }
}
