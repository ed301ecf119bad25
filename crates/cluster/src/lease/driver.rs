//! The Lease that keeps a second driver away from a migration. It cannot stop requests that are
//! already in flight, so actions keep their own preconditions.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::object::LeaseObject;
use super::{Claim, LeaseLock};
use crate::error::Error;
use crate::store::Store;

/// How long the next run waits after a `kill -9`.
const DURATION: Duration = Duration::from_secs(15);
/// A second driver learns within this time that the first is alive.
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// Without a renewal for this long the driver stops acting, well before another may start.
const RENEW_DEADLINE: SignedDuration = SignedDuration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A driver that is asked to hand over does so within a tick, or its Lease expires.
const HANDOVER_LIMIT: Duration = Duration::from_secs(45);

/// What to do if another driver holds the Lease and is alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Refuse,
    AwaitHandover,
}

enum State {
    /// By this machine's wall clock, because a laptop's monotonic clock stops while it sleeps.
    RenewedAt(Timestamp),
    LostTo(String),
}

/// A migration's Lease, which is renewed in the background until it is released or dropped.
pub struct Lease {
    pub(crate) store: Store,
    identity: String,
    state: watch::Receiver<State>,
    renewals: JoinHandle<()>,
}

impl Lease {
    /// Acquires the record's Lease. `waiting` is called once with the name of an earlier holder,
    /// if it takes time to learn whether that holder is alive.
    pub async fn acquire(
        store: &Store,
        patience: Patience,
        waiting: impl FnOnce(&str),
    ) -> Result<Self, Error> {
        let identity = identity();
        let mut lock = LeaseLock::of_record(store, identity.clone(), DURATION);
        let (started, mut waiting) = (Instant::now(), Some(waiting));
        loop {
            let began = Timestamp::now();
            match lock.claim().await? {
                Claim::Held => {
                    let (sender, state) = watch::channel(State::RenewedAt(began));
                    let renewals = tokio::spawn(renew(lock, sender));
                    return Ok(Self { store: store.clone(), identity, state, renewals });
                }
                Claim::HeldByAnother { holder, was_renewed: true }
                    if patience == Patience::Refuse || started.elapsed() > HANDOVER_LIMIT =>
                {
                    return Err(Error::Driven { holder });
                }
                Claim::HeldByAnother { holder, .. } => {
                    if let Some(waiting) = waiting.take() {
                        waiting(&holder);
                    }
                }
                Claim::Conflict => {}
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// `Ok(false)` while renewals fail: the driver may still hold the Lease, but must not act.
    pub(crate) fn is_held(&self) -> Result<bool, Error> {
        match &*self.state.borrow() {
            State::RenewedAt(time) => Ok(Timestamp::now().duration_since(*time) < RENEW_DEADLINE),
            State::LostTo(holder) => Err(Error::Driven { holder: holder.clone() }),
        }
    }

    /// Deletes the Lease, so that the next run can start at once. If this fails, the Lease expires.
    pub async fn release(mut self) {
        self.renewals.abort();
        let _ = (&mut self.renewals).await;
        let lease = self.store.lease();
        let _ =
            tokio::time::timeout(2 * RENEW_INTERVAL, lease.delete_if_held_by(&self.identity)).await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewals.abort();
    }
}

impl Store {
    /// Changes every few seconds for as long as a driver is alive.
    pub async fn last_renewal(&self) -> Result<Option<String>, Error> {
        let lease = self.lease().read().await?;
        Ok(lease.and_then(|lease| lease["spec"]["renewTime"].as_str().map(Into::into)))
    }

    fn lease(&self) -> LeaseObject<'_> {
        LeaseObject { connection: &self.connection, key: self.key.clone() }
    }
}

/// Includes the time, because a restarted container has the same host name and pid.
fn identity() -> String {
    let (pid, host) = (std::process::id(), gethostname::gethostname());
    format!("pid {pid} on {}, since {:.3}", host.to_string_lossy(), Timestamp::now())
}

async fn renew(mut lock: LeaseLock, state: watch::Sender<State>) {
    loop {
        tokio::time::sleep(RENEW_INTERVAL).await;
        let began = Timestamp::now();
        match lock.claim().await {
            Ok(Claim::Held) => drop(state.send_replace(State::RenewedAt(began))),
            Ok(Claim::HeldByAnother { holder, .. }) => {
                state.send_replace(State::LostTo(holder));
                return;
            }
            Ok(Claim::Conflict) | Err(_) => {}
        }
    }
}
