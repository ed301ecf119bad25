//! A migration's record, in a ConfigMap beside its pools, so that nothing needs installing.

use std::sync::Arc;

use http::{Method, StatusCode};
use osstream_core::migration::Record;
use osstream_core::model::{Key, StoredRecord, labels};
use osstream_core::plan::Rehearsal;
use osstream_engine::Commit;
use serde_json::{Value, json};

use crate::audit::{Audit, put_trail};
use crate::connection::Connection;
use crate::error::Error;
use crate::owned::Seal;
use crate::query::CONFIG_MAPS;
use crate::view::Live;

#[derive(Clone)]
pub struct Store {
    pub(crate) connection: Connection,
    pub(crate) key: Key,
    /// Set by the operator. A record without this seal counts as lost.
    pub(crate) seal: Option<Seal>,
    pub(crate) audit: Arc<Audit>,
}

impl Live {
    pub fn store(&self, key: Key) -> Store {
        Store { connection: self.connection.clone(), key, seal: None, audit: Arc::default() }
    }

    /// Stores a new migration under the name of its first pool.
    pub async fn begin(
        &self,
        record: &Record,
        rehearsal: Option<&Rehearsal>,
    ) -> Result<Store, Error> {
        let store = self.store(record.home());
        let mut config_map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": store.key.name, "labels": {labels::MIGRATION: record.id}},
        });
        put_record(&mut config_map, record);
        put_trail(&mut config_map, &store.first_trail(record, rehearsal).await);
        let reply = self
            .connection
            .send(Method::POST, &CONFIG_MAPS.path(&store.key.namespace), Some(&config_map))
            .await?;
        match reply.status {
            status if status.is_success() => {
                store.announce(record).await;
                Ok(store)
            }
            StatusCode::CONFLICT => Err(Error::RecordExists(store.key)),
            _ => Err(self.connection.refusal(&reply, &format!("create ConfigMap {}", store.key))),
        }
    }
}

impl Store {
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub async fn read(&self) -> Result<Record, Error> {
        self.fetch()
            .await?
            .map(|(_, record)| record)
            .ok_or_else(|| Error::RecordLost(self.key.clone()))
    }

    /// The ConfigMap and the record in it.
    pub(crate) async fn fetch(&self) -> Result<Option<(Value, Record)>, Error> {
        let request = format!("get ConfigMap {}", self.key);
        let Some(config_map) =
            self.connection.get(&CONFIG_MAPS.object_path(&self.key), &request).await?
        else {
            return Ok(None);
        };
        if self.seal.as_ref().is_some_and(|seal| !seal.is_on(&config_map)) {
            return Ok(None);
        }
        let record = read_record(&self.key, &config_map)?;
        Ok(Some((config_map, record)))
    }

    /// Stores `next` if its predecessor is still the stored record. A record in a final phase is
    /// deleted, unless the operator has yet to copy the result into a Migration.
    pub async fn commit(&self, next: &Record) -> Result<Commit, Error> {
        let is_final = next.progress.phase.is_final() && next.owner.is_none();
        loop {
            let (mut config_map, stored) = match self.fetch().await? {
                Some((config_map, stored)) if stored.id == next.id => (config_map, stored),
                _ if is_final => return Ok(Commit::Stored),
                _ => return Err(Error::RecordLost(self.key.clone())),
            };
            if stored.sequence + 1 != next.sequence {
                return Ok(Commit::Superseded(Box::new(stored)));
            }
            let trail = self.next_trail(&config_map, &stored, next).await;
            if next.progress.phase.is_final() && !stored.progress.phase.is_final() {
                self.archive(&trail).await?;
            }
            let (method, body) = if is_final {
                let seen = &config_map["metadata"]["resourceVersion"];
                (Method::DELETE, json!({"preconditions": {"resourceVersion": seen}}))
            } else {
                put_record(&mut config_map, next);
                put_trail(&mut config_map, &trail);
                (Method::PUT, config_map)
            };
            let reply = self
                .connection
                .send(method, &CONFIG_MAPS.object_path(&self.key), Some(&body))
                .await?;
            match reply.status {
                status if status.is_success() => {
                    if next.progress.phase != stored.progress.phase {
                        self.announce(next).await;
                    }
                    return Ok(Commit::Stored);
                }
                StatusCode::CONFLICT | StatusCode::NOT_FOUND => {}
                _ => {
                    return Err(self
                        .connection
                        .refusal(&reply, &format!("update ConfigMap {}", self.key)));
                }
            }
        }
    }
}

pub(crate) fn read_record(key: &Key, config_map: &Value) -> Result<Record, Error> {
    let document = config_map["data"][StoredRecord::DATA_KEY].as_str().unwrap_or_default().into();
    Ok(Record::parse(&StoredRecord { key: key.clone(), document })?)
}

fn put_record(config_map: &mut Value, record: &Record) {
    if let Some(marks) = config_map["metadata"]["labels"].as_object_mut() {
        marks.retain(|key, _| key != labels::RUN_AS && key != labels::OWNER);
        if let Some(owner) = &record.owner {
            marks.insert(labels::RUN_AS.into(), json!(owner.service_account));
            marks.insert(labels::OWNER.into(), json!(owner.uid));
        }
    }
    config_map["data"][StoredRecord::DATA_KEY] = json!(record).to_string().into();
}
