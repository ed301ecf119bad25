//! Keeps a second driver out. It is not a fence, so actions keep their own preconditions.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::error::Error;
use crate::query::LEASES;
use crate::store::Store;

/// How long the next run waits after a `kill -9`.
const DURATION: Duration = Duration::from_secs(15);
/// A second driver learns within this time that the first is alive.
const RENEWAL: Duration = Duration::from_secs(2);
/// Without a renewal for this long we stop acting, well before anyone else may start.
const TRUSTED_FOR: SignedDuration = SignedDuration::from_secs(10);
/// A Lease this old by our clock is dead even if the two clocks disagree.
const SURELY_DEAD: SignedDuration = SignedDuration::from_mins(5);
const POLL: Duration = Duration::from_millis(250);
/// A driver that is asked to hand over does so within a tick, or its Lease runs out.
const HANDOVER_LIMIT: Duration = Duration::from_secs(45);

/// What to do about a holder that is alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Refuse,
    AwaitHandover,
}

#[derive(Clone)]
pub(crate) enum Hold {
    RenewedAt(Timestamp),
    LostTo(String),
}

pub struct Lease {
    pub(crate) store: Store,
    holder: String,
    hold: Arc<Mutex<Hold>>,
    renewals: JoinHandle<()>,
}

impl Lease {
    /// Takes the record's Lease. `waiting` is told once of a holder that may be dead.
    pub async fn acquire(
        store: &Store,
        patience: Patience,
        waiting: impl FnOnce(&str),
    ) -> Result<Self, Error> {
        let holder = format!(
            "pid {} on {}",
            std::process::id(),
            gethostname::gethostname().to_string_lossy()
        );
        // Containers repeat both the name and the pid.
        let holder = format!("{holder}, since {:.3}", Timestamp::now());
        let (started, mut waiting) = (Instant::now(), Some(waiting));
        let mut first_seen: Option<(Value, Instant)> = None;
        loop {
            let lease = fetch(store).await?;
            let spec = lease.as_ref().map(|lease| lease["spec"].clone()).unwrap_or_default();
            let other = spec["holderIdentity"].as_str().unwrap_or_default();
            let renewed: Option<Timestamp> =
                spec["renewTime"].as_str().and_then(|time| time.parse().ok());
            let (seen, since) = first_seen.get_or_insert((spec.clone(), Instant::now()));
            let is_free = other.is_empty()
                || renewed.is_some_and(|time| Timestamp::now().duration_since(time) > SURELY_DEAD)
                || (*seen == spec && since.elapsed() >= DURATION);
            if is_free && write(store, lease, &holder).await? {
                let hold = Arc::new(Mutex::new(Hold::RenewedAt(Timestamp::now())));
                let renewals = tokio::spawn(renew(store.clone(), holder.clone(), hold.clone()));
                return Ok(Self { store: store.clone(), holder, hold, renewals });
            }
            if !is_free && *seen != spec {
                if patience == Patience::Refuse || started.elapsed() > HANDOVER_LIMIT {
                    return Err(Error::Driven { holder: other.into() });
                }
                first_seen = None;
            }
            if let Some(waiting) = waiting.take_if(|_| !is_free) {
                waiting(other);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// `Ok(false)` while renewals fail: we may still hold it, but must not act.
    pub(crate) fn is_held(&self) -> Result<bool, Error> {
        match lock(&self.hold).clone() {
            // The wall clock, because a laptop's monotonic one stops while it sleeps.
            Hold::RenewedAt(time) => Ok(Timestamp::now().duration_since(time) < TRUSTED_FOR),
            Hold::LostTo(holder) => Err(Error::Driven { holder }),
        }
    }

    /// Lets the next run start at once. If this fails, the Lease runs out.
    pub async fn release(mut self) {
        self.renewals.abort();
        let _ = (&mut self.renewals).await;
        let (store, holder) = (&self.store, &self.holder);
        let delete = async {
            // A renewal that was already on its way makes the first try conflict.
            while let Some(lease) =
                fetch(store).await?.filter(|lease| lease["spec"]["holderIdentity"] == **holder)
            {
                let options = json!({"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}});
                let reply = store
                    .connection
                    .send(Method::DELETE, &LEASES.object_path(&store.key), Some(&options))
                    .await?;
                if reply.status != StatusCode::CONFLICT {
                    break;
                }
            }
            Ok::<_, Error>(())
        };
        let _ = tokio::time::timeout(2 * RENEWAL, delete).await;
    }
}

impl Store {
    /// Changes every few seconds for as long as a driver is alive.
    pub async fn last_renewal(&self) -> Result<Option<String>, Error> {
        Ok(fetch(self).await?.and_then(|lease| lease["spec"]["renewTime"].as_str().map(Into::into)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewals.abort();
    }
}

fn lock(hold: &Mutex<Hold>) -> MutexGuard<'_, Hold> {
    hold.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn renew(store: Store, holder: String, hold: Arc<Mutex<Hold>>) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        let began = Timestamp::now();
        let Ok(lease) = fetch(&store).await else { continue };
        let other = lease.as_ref().and_then(|lease| lease["spec"]["holderIdentity"].as_str());
        if let Some(other) = other.filter(|other| *other != holder) {
            *lock(&hold) = Hold::LostTo(other.into());
            return;
        }
        if matches!(write(&store, lease, &holder).await, Ok(true)) {
            *lock(&hold) = Hold::RenewedAt(began);
        }
    }
}

async fn fetch(store: &Store) -> Result<Option<Value>, Error> {
    store.connection.get(&LEASES.object_path(&store.key), &format!("get Lease {}", store.key)).await
}

/// Creates the Lease or replaces the version seen. False if someone else was quicker.
async fn write(store: &Store, seen: Option<Value>, holder: &str) -> Result<bool, Error> {
    let (method, path, mut lease) = match seen {
        Some(lease) => (Method::PUT, LEASES.object_path(&store.key), lease),
        None => {
            let (record, _) =
                store.fetch().await?.ok_or_else(|| Error::RecordLost(store.key.clone()))?;
            // The record owns it, so that one left by a crash goes when the record does.
            let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": store.key.name, "uid": record["metadata"]["uid"]});
            let metadata = json!({"name": store.key.name, "ownerReferences": [owner]});
            let lease = json!({"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata});
            (Method::POST, LEASES.path(&store.key.namespace), lease)
        }
    };
    lease["spec"] = json!({
        "holderIdentity": holder,
        "leaseDurationSeconds": DURATION.as_secs(),
        "renewTime": format!("{:.6}", Timestamp::now()),
    });
    let reply = store.connection.send(method, &path, Some(&lease)).await?;
    match reply.status {
        StatusCode::CONFLICT | StatusCode::NOT_FOUND => Ok(false),
        status if status.is_success() => Ok(true),
        _ => Err(store.connection.refusal(&reply, &format!("write Lease {}", store.key))),
    }
}
