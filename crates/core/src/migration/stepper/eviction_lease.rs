//! A Lease that lets only one move of a cluster evict at a time. Two at once would each spend a
//! workload's whole implicit budget, and each count on the other's nodes.

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use jiff::Timestamp;

use super::attempts::after;
use super::{Flow, Tick};
use crate::migration::{Action, DrainNodes, Outcome, Plan, Wait, Work};
use crate::model::Name;
use crate::text::some_of;

/// A Lease whose version has not changed for this long is free. No two clocks are compared.
const EXPIRY: Duration = Duration::from_secs(15);
/// Without a renewal for this long we stop evicting, well before anyone else may start.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(3);
/// How often a waiting move tries to take the Lease.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct EvictionLease {
    /// When the request that is out was sent.
    asked_at: Option<Timestamp>,
    next_at: Timestamp,
    held_until: Timestamp,
    /// The holder, its version of the Lease, and when that was first seen.
    other: Option<(String, Name, Timestamp)>,
    rejection: Option<String>,
}

impl EvictionLease {
    pub(super) fn sent(&mut self, now: Timestamp) {
        self.asked_at = Some(now);
    }

    pub(super) fn answered(&mut self, outcome: &Outcome, now: Timestamp) {
        let Some(asked_at) = self.asked_at.take() else { return };
        self.next_at = after(now, POLL);
        match outcome {
            Outcome::Done => {
                (self.held_until, self.other) = (after(asked_at, TRUSTED_FOR), None);
                self.next_at = after(asked_at, RENEWAL);
            }
            Outcome::Held { by, version } => {
                let known = self.other.take().filter(|(_, known, _)| known == version);
                self.other = known.or(Some((by.clone(), version.clone(), now)));
                self.held_until = Timestamp::MIN;
            }
            Outcome::Rejected(cause) => self.rejection = Some(cause.clone()),
            _ => {}
        }
    }
}

impl Plan {
    /// The move's `holderIdentity` in the Lease, if it needs the Lease.
    pub fn eviction_lease_holder(&self) -> Option<String> {
        (self.watched && self.drains_itself() && self.node_change().is_none()).then(|| match &self
            .work
        {
            Work::Drain(DrainNodes { selector: Some(selector), .. }) => {
                format!("the drain of {selector}")
            }
            Work::Drain(DrainNodes { nodes, .. }) => format!("the drain of {}", some_of(nodes)),
            _ => format!("the migration of {}", some_of(self.pools())),
        })
    }
}

impl Tick<'_> {
    /// Continues while this move holds the Lease, and renews it. The Lease expires once ticks stop
    /// calling this. On the way back, pods that are not ready are evicted without it.
    pub(crate) fn await_eviction_lease(&mut self) -> Flow {
        let Some(holder) =
            self.record.plan.eviction_lease_holder().filter(|_| !self.memory.is_rehearsal)
        else {
            return Continue(());
        };
        let (lease, now) = (&mut self.memory.lease, self.now);
        let expired = lease.other.as_ref().filter(|(.., since)| now >= after(*since, EXPIRY));
        let action =
            Action::TakeEvictionLease { holder, expired: expired.map(|(_, at, _)| at.clone()) };
        if let Some(cause) = lease.rejection.take() {
            return self.stop(format!("could not {action}: {cause}"), Vec::new());
        }
        let (is_held, other) = (now < lease.held_until, lease.other.clone());
        match Some(lease.next_at).filter(|_| lease.asked_at.is_none()) {
            Some(due) if due <= now => self.actions.push(action),
            due => self.wake_by(due),
        }
        if let Some((holder, ..)) = other {
            self.memory.restart_timers();
            self.note(Wait::EvictionLease { holder });
            if self.record.is_going_back() {
                self.actions.extend(self.memory.drain.harmless_evictions(
                    self.record,
                    self.seen,
                    now,
                ));
            }
        }
        self.wait_unless(is_held)
    }
}
