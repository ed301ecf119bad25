//! Pods that an earlier run left half moved. They must not count as a workload's usual state.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{Members, Node, Pod};

/// A drain's cordons carry this and the second in which it began.
pub(crate) const DRAIN_MARK: &str = "drain-";
/// The cordons of a migration carry its id, which begins with the time in this format.
pub(crate) const ID_TIME: &str = "%Y%m%d-%H%M%S";

/// Recognises the pods that an interrupted drain or migration of the same nodes was still moving.
#[derive(Clone, Copy)]
pub struct InFlight {
    /// When that run began, in Unix seconds.
    pub(crate) began: Option<i64>,
}

impl InFlight {
    /// Reads from the nodes' cordons when the earlier run began.
    pub fn on<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let began = |mark: &str| match mark.strip_prefix(DRAIN_MARK) {
            Some(second) => second.parse().ok(),
            None => began_at(mark).map(Timestamp::as_second),
        };
        let cordoned = nodes.filter(|node| node.unschedulable);
        Self { began: cordoned.filter_map(|node| began(node.cordoned_by.as_ref()?)).min() }
    }

    pub(crate) fn is_since(self, time: Option<Timestamp>) -> bool {
        self.began.zip(time).is_some_and(|(began, time)| time.as_second() >= began)
    }

    pub(crate) fn is_replacement(self, pod: &Pod) -> bool {
        pod.is_movable() && pod.is_unready() && self.is_since(pod.created)
    }

    /// Whether it is a replacement that needs only time.
    pub fn is_starting(self, pod: &Pod) -> bool {
        self.is_replacement(pod) && pod.is_starting()
    }

    /// Whether these pods are fewer, or more, than usual only because one of them is moving.
    pub(crate) fn includes(self, members: &Members) -> bool {
        let is_moving = |pod: &Arc<Pod>| pod.terminating || self.is_starting(pod);
        members.surged > 0 || (self.began.is_some() && members.pods().any(is_moving))
    }
}

fn began_at(id: &str) -> Option<Timestamp> {
    let time = jiff::civil::DateTime::strptime(ID_TIME, id.rsplit_once('-')?.0).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
