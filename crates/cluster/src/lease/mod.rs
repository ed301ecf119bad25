//! Mutual exclusion on a Kubernetes Lease, by the rules of client-go's leader election.
//!
//! No two machines' clocks are compared. `renewTime` only serves to change the Lease, and a Lease
//! has expired once this process has seen it unchanged for its whole duration.

mod driver;
pub(crate) mod object;

use std::time::{Duration, Instant};

use http::StatusCode;
use osstream_core::model::Key;
use serde_json::Value;

pub use self::driver::{Lease, Patience};
use self::object::{LeaseObject, holder_of, is_stored, micro_time};
use crate::connection::Connection;
use crate::error::Error;
use crate::store::Store;

/// One process's side of a Lease. The caller decides how often to claim it, and must stop working
/// before `duration` has passed since the start of its last successful claim.
pub struct LeaseLock {
    connection: Connection,
    key: Key,
    identity: String,
    duration: Duration,
    /// The migration record that owns the Lease, so that one left by a crash is garbage-collected.
    owner: Option<Store>,
    /// The Lease's `spec` as last read, and when this process first saw that value.
    observed: Option<(Value, Instant)>,
}

/// The result of [`LeaseLock::claim`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// This process has acquired or renewed the Lease.
    Held,
    HeldByAnother {
        holder: String,
        /// The Lease has changed since the previous claim, so its holder is alive.
        was_renewed: bool,
    },
    /// Another process wrote the Lease between the read and the write. Claim it again.
    Conflict,
}

impl LeaseLock {
    pub fn new(client: kube::Client, key: Key, identity: String, duration: Duration) -> Self {
        let connection = Connection::from_client(client);
        Self { connection, key, identity, duration, owner: None, observed: None }
    }

    /// The Lease that has the name of a migration's record.
    fn of_record(store: &Store, identity: String, duration: Duration) -> Self {
        let (connection, key) = (store.connection.clone(), store.key.clone());
        Self { connection, key, identity, duration, owner: Some(store.clone()), observed: None }
    }

    /// Acquires the Lease if it is free or has expired, and renews it if this process holds it.
    pub async fn claim(&mut self) -> Result<Claim, Error> {
        let mut lease = match self.object().read().await? {
            Some(lease) => lease,
            None => self.blank().await?,
        };
        let (was_renewed, unchanged_for) = self.observe(&lease["spec"]);
        // Every driver uses the same duration, so an edit of that field must not let two overlap.
        let seconds =
            lease["spec"]["leaseDurationSeconds"].as_u64().filter(|_| self.owner.is_none());
        let has_expired = unchanged_for >= seconds.map_or(self.duration, Duration::from_secs);
        match holder_of(&lease) {
            Some(holder) if holder == self.identity => {}
            Some(holder) if !has_expired => {
                return Ok(Claim::HeldByAnother { holder: holder.into(), was_renewed });
            }
            _ => {
                let spec = &mut lease["spec"];
                let transitions = spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
                spec["leaseTransitions"] = transitions.min(i32::MAX.into()).into();
                spec["holderIdentity"] = self.identity.as_str().into();
                spec["acquireTime"] = micro_time().into();
            }
        }
        lease["spec"]["renewTime"] = micro_time().into();
        lease["spec"]["leaseDurationSeconds"] = self.duration.as_secs().into();
        Ok(if self.write(&lease).await? { Claim::Held } else { Claim::Conflict })
    }

    /// Clears the holder, so that the next process need not wait for the Lease to expire.
    pub async fn release(&self) -> Result<(), Error> {
        let is_held = |lease: &Value| holder_of(lease) == Some(&self.identity);
        // A renewal that is still in flight makes the first try conflict.
        while let Some(mut lease) = self.object().read().await?.filter(is_held) {
            lease["spec"]["holderIdentity"] = Value::Null;
            if self.write(&lease).await? {
                break;
            }
        }
        Ok(())
    }

    /// Whether the `spec` differs from the one read before, and for how long it has been the same.
    fn observe(&mut self, spec: &Value) -> (bool, Duration) {
        let has_changed = self.observed.take_if(|(earlier, _)| earlier != spec).is_some();
        let (_, since) = self.observed.get_or_insert_with(|| (spec.clone(), Instant::now()));
        (has_changed, since.elapsed())
    }

    async fn blank(&self) -> Result<Value, Error> {
        let mut lease = self.object().blank();
        if let Some(store) = &self.owner {
            let (record, _) =
                store.fetch().await?.ok_or_else(|| Error::RecordLost(store.key.clone()))?;
            lease["metadata"]["ownerReferences"] = serde_json::json!([{
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "name": store.key.name,
                "uid": record["metadata"]["uid"],
            }]);
        }
        Ok(lease)
    }

    /// False if another process has changed or deleted the Lease since it was read.
    async fn write(&self, lease: &Value) -> Result<bool, Error> {
        let reply = self.object().write(lease).await?;
        match reply.status {
            status if status.is_success() => Ok(true),
            StatusCode::CONFLICT => Ok(false),
            StatusCode::NOT_FOUND if is_stored(lease) => Ok(false),
            _ => Err(self.connection.refusal(&reply, &format!("write Lease {}", self.key))),
        }
    }

    fn object(&self) -> LeaseObject<'_> {
        LeaseObject { connection: &self.connection, key: self.key.clone() }
    }
}
