//! Migrations, and the records that the operator drives for them.

use http::{Method, StatusCode};
use osstream_core::migration::Record;
use osstream_core::model::{Key, labels};
use serde_json::Value;

use crate::actions::STRICT_WRITE;
use crate::error::Error;
use crate::query::{CONFIG_MAPS, Query, Resource, resource};
use crate::store::{Store, read_record};
use crate::view::Live;

const MIGRATIONS: Resource = resource("osstream.dev/v1alpha1", "Migration", "migrations");

/// The labels without which the operator ignores a record. An admission policy lets a user set or
/// keep the account's label only if they may act as that ServiceAccount.
#[derive(Clone, Debug)]
pub struct Seal {
    pub service_account: String,
    pub migration_uid: String,
}

impl Seal {
    pub fn selector(&self) -> String {
        let Self { service_account, migration_uid } = self;
        format!("{}={service_account},{}={migration_uid}", labels::RUN_AS, labels::OWNER)
    }

    pub(crate) fn is_on(&self, config_map: &Value) -> bool {
        let found = &config_map["metadata"]["labels"];
        found[labels::RUN_AS] == self.service_account && found[labels::OWNER] == self.migration_uid
    }
}

impl Live {
    /// The records with this seal. Each store treats its record as lost if the seal is removed.
    pub async fn sealed_records(
        &self,
        namespace: &str,
        seal: &Seal,
    ) -> Result<Vec<(Store, Record)>, Error> {
        let query = Query::within(CONFIG_MAPS, namespace).labelled(&seal.selector());
        let reply = self.connection.send(Method::GET, &query.url("limit=0"), None).await?;
        if reply.status == StatusCode::FORBIDDEN && reply.message().contains("cannot impersonate") {
            return Err(Error::NotImpersonating(Key::new(namespace, &*seal.service_account)));
        } else if !reply.status.is_success() {
            return Err(self.connection.refusal(&reply, &query.describe("list")));
        }
        let stored = |config_map: &Value| {
            let key = Key::new(namespace, config_map["metadata"]["name"].as_str().unwrap_or(""));
            let record = read_record(&key, config_map)?;
            Ok((Store { seal: Some(seal.clone()), ..self.store(key) }, record))
        };
        reply.json()["items"].as_array().into_iter().flatten().map(stored).collect()
    }

    pub async fn migration(&self, key: &Key) -> Result<Option<Value>, Error> {
        self.connection.get(&MIGRATIONS.object_path(key), &format!("get Migration {key}")).await
    }

    /// The Migrations of a namespace. Empty if the CRD is absent or the user may not list them.
    pub async fn migrations(&self, namespace: &str) -> Result<Vec<Value>, Error> {
        let mut all = Vec::new();
        let add = |json: &[u8]| {
            all.extend(serde_json::from_slice::<Value>(json).ok());
            Ok(())
        };
        Query::within(MIGRATIONS, namespace).list(&self.connection, add).await?;
        Ok(all)
    }

    /// Creates a Migration. One that exists is left as it is, and returned.
    pub async fn declare(&self, key: &Key, migration: &Value) -> Result<Option<Value>, Error> {
        let path = format!("{}?{STRICT_WRITE}", MIGRATIONS.path(&key.namespace));
        let reply = self.connection.send(Method::POST, &path, Some(migration)).await?;
        match reply.status {
            status if status.is_success() => Ok(None),
            StatusCode::CONFLICT => self.migration(key).await,
            StatusCode::NOT_FOUND => Err(Error::NoOperator),
            _ => Err(self.connection.refusal(&reply, &format!("create Migration {key}"))),
        }
    }
}
