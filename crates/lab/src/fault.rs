//! Faults of a node, set through its annotation so that another process can set them.

use serde_json::Value;

use crate::object::annotation;

pub const ANNOTATION: &str = "lab.osstream.dev/fault";

/// What the node's daemon reports when an update fails. It has several lines, as a real one does.
pub const UPDATE_ERROR: &str = "error: the image could not be unpacked\nno space left on device";

/// Removing the annotation repairs the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeFault {
    /// Its kubelet stops, so the node is not Ready and its pods neither start nor stop.
    Dead,
    /// An update to another OS fails before the daemon asks for the drain.
    FailsBeforeDrain,
    /// An update to another OS fails once the node is drained, and before it reboots.
    FailsAfterDrain,
    /// The stand-in for the Machine Config Operator chooses it, and writes that some seconds later,
    /// as a busy controller does. This happens once.
    ChosenLate,
}

impl NodeFault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dead => "dead",
            Self::FailsBeforeDrain => "fails-before-drain",
            Self::FailsAfterDrain => "fails-after-drain",
            Self::ChosenLate => "chosen-late",
        }
    }

    pub fn is_on(self, node: &Value) -> bool {
        annotation(node, ANNOTATION) == Some(self.name())
    }
}
