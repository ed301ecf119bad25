//! The requests for one Lease object. Every write is conditional on the version that was read.

use http::{Method, StatusCode};
use jiff::Timestamp;
use osstream_core::model::Key;
use serde_json::{Value, json};

use crate::connection::{Connection, Reply};
use crate::error::Error;
use crate::query::LEASES;

pub(crate) struct LeaseObject<'a> {
    pub connection: &'a Connection,
    pub key: Key,
}

impl LeaseObject<'_> {
    pub async fn read(&self) -> Result<Option<Value>, Error> {
        self.connection
            .get(&LEASES.object_path(&self.key), &format!("get Lease {}", self.key))
            .await
    }

    /// What to give to [`Self::write`] if the Lease does not exist yet.
    pub fn blank(&self) -> Value {
        let metadata = json!({"name": self.key.name});
        json!({"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata})
    }

    /// Replaces a Lease that was read, or creates a blank one. Of two processes that write at
    /// once, the API server answers one with a conflict.
    pub async fn write(&self, lease: &Value) -> Result<Reply, Error> {
        let (method, path) = match is_stored(lease) {
            true => (Method::PUT, LEASES.object_path(&self.key)),
            false => (Method::POST, LEASES.path(&self.key.namespace)),
        };
        self.connection.send(method, &path, Some(lease)).await
    }

    pub async fn delete_if_held_by(&self, identity: &str) -> Result<(), Error> {
        // A renewal that is still in flight makes the first try conflict.
        while let Some(lease) = self.read().await?.filter(|it| holder_of(it) == Some(identity)) {
            let version = &lease["metadata"]["resourceVersion"];
            let options = json!({"preconditions": {"resourceVersion": version}});
            let path = LEASES.object_path(&self.key);
            let reply = self.connection.send(Method::DELETE, &path, Some(&options)).await?;
            if reply.status != StatusCode::CONFLICT {
                break;
            }
        }
        Ok(())
    }
}

pub(crate) fn holder_of(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

pub(crate) fn is_stored(lease: &Value) -> bool {
    lease["metadata"]["resourceVersion"].is_string()
}

/// The current time as a `MicroTime`, which needs exactly six decimals.
pub(crate) fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}
