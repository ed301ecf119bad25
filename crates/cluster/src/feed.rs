//! One query's objects: listed once, then kept current by a watch.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{AsyncBufReadExt, StreamExt};
use osstream_core::model::{Coverage, Key, Object};
use osstream_ingest::Decoder;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::UnboundedSender;

use crate::connection::Connection;
use crate::error::Error;
use crate::query::{Query, escape};
use crate::sites::Members;
use crate::world::Message;

/// The server ends each watch after this long. A connection that died silently is noticed soon
/// after; until then, decisions would rest on outdated objects.
const WATCH_SECONDS: u64 = 45;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 15);
/// A list that ended longer ago than this, for example before a prompt or while a slower list was
/// still running, is repeated before anything is decided.
const FRESH_FOR: Duration = Duration::from_secs(3);
/// The wait before listing again after an error. A full list is expensive, so the wait doubles
/// while errors continue. Jitter adds up to as much again, so that feeds do not all retry together.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(16))
    .with_jitter()
    .without_max_times();
/// A watch that lasted this long resets the backoff, however it ended. Some proxies cut every watch
/// short, and behind one the feeds must still be in sync most of the time.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

/// An API server that is starting denies requests for a few seconds, but an expired token is denied
/// for good. A denial costs the server nothing, so it is retried at a fixed interval, this often.
const DENIAL_RETRIES: u32 = 15;
const DENIAL_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Feed {
    pub connection: Connection,
    pub query: Query,
    pub members: Option<Members>,
    pub objects: HashMap<Key, Object>,
    decoder: Decoder,
    /// `None` until the objects have been listed.
    resource_version: Option<String>,
    /// When the last list ended. Measured from its start, a slow list would always be stale.
    listed_at: Option<Instant>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    namespace: String,
    name: String,
    resource_version: String,
}

impl Feed {
    pub fn new(connection: &Connection, query: Query) -> Self {
        Self {
            connection: connection.clone(),
            query,
            members: None,
            objects: HashMap::new(),
            decoder: Decoder::default(),
            resource_version: None,
            listed_at: None,
        }
    }

    pub fn is_stale(&self) -> bool {
        self.listed_at.is_none_or(|time| time.elapsed() > FRESH_FOR)
    }

    pub fn expire(&mut self) {
        self.listed_at = None;
    }

    /// Replaces the objects with a new list.
    pub async fn list(&mut self) -> Result<Coverage, Error> {
        let (connection, query) = (self.connection.clone(), self.query.clone());
        let mut objects = HashMap::new();
        let add = |json: &[u8]| {
            if let Some(object) = self.decode(json)? {
                // Reuse an unchanged object, which the snapshot shares, or memory use would double.
                match self.objects.get_key_value(&object.key()).filter(|(_, old)| **old == object) {
                    Some((key, old)) => objects.insert(key.clone(), old.clone()),
                    None => objects.insert(object.key(), object),
                };
            }
            Ok(())
        };
        let listing = query.list(&connection, add).await?;
        if listing.coverage == Coverage::Complete {
            (self.objects, self.resource_version) = (objects, Some(listing.resource_version));
            self.listed_at = Some(Instant::now());
        }
        Ok(listing.coverage)
    }

    pub fn decode(&mut self, json: &[u8]) -> Result<Option<Object>, Error> {
        let resource = self.query.resource;
        let object = self.decoder.decode(resource.api_version, resource.kind, json)?;
        Ok(object.filter(|object| self.members.as_ref().is_none_or(|of| of.admit(object))))
    }

    /// Sends changes until the receiver is dropped. After any error it reports the watch as out of
    /// sync and lists again, so that missing events are never mistaken for a cluster without pods.
    pub async fn follow(
        mut self,
        index: usize,
        mut is_stale: bool,
        messages: UnboundedSender<Message>,
    ) {
        let (mut denials, mut backoff) = (0, BACKOFF.build());
        while !messages.is_closed() {
            let started = Instant::now();
            let result = match is_stale {
                true => self.relist(index, &messages).await,
                false => self.watch(&messages).await,
            };
            // A successful list does not reset the backoff, since the watch after it may fail again.
            if !is_stale && started.elapsed() >= HEALTHY_AFTER {
                backoff = BACKOFF.build();
            }
            is_stale = result.is_err();
            let is_denied =
                matches!(result, Err(Error::Unauthorized { .. } | Error::Forbidden { .. }));
            denials = if is_denied { denials + 1 } else { 0 };
            if let Err(error) = result {
                if denials > DENIAL_RETRIES {
                    let _ = messages.send(Message::Failed(error));
                    return;
                }
                let _ = messages
                    .send(Message::WatchState { feed: index, trouble: Some(error.to_string()) });
                let delay = if is_denied { None } else { backoff.next() };
                tokio::time::sleep(delay.unwrap_or(DENIAL_INTERVAL)).await;
            }
        }
    }

    async fn relist(
        &mut self,
        index: usize,
        messages: &UnboundedSender<Message>,
    ) -> Result<(), Error> {
        let before = self.objects.clone();
        if self.list().await? != Coverage::Complete {
            let denied = vec![self.query.describe("list")];
            return Err(Error::Forbidden { cluster: self.connection.label.clone(), denied });
        }
        let gone = before.iter().filter(|(key, _)| !self.objects.contains_key(key));
        let changed = self.objects.iter().filter(|(key, object)| before.get(key) != Some(object));
        let updates = (gone.map(|(_, object)| Message::Deleted(object.clone())))
            .chain(changed.map(|(_, object)| Message::Put(object.clone())));
        for message in updates.chain([Message::WatchState { feed: index, trouble: None }]) {
            let _ = messages.send(message);
        }
        Ok(())
    }

    /// One watch, until the server ends it.
    async fn watch(&mut self, messages: &UnboundedSender<Message>) -> Result<(), Error> {
        let connection = self.connection.clone();
        let from = escape(self.resource_version.as_deref().unwrap_or_default());
        let parameters = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={from}"
        );
        let request = http::Request::get(self.query.url(&parameters)).body(Vec::new());
        let request = request.map_err(|error| connection.unreachable(&error))?;
        let events = async {
            let body = connection.client().request_stream(request).await;
            let mut lines =
                std::pin::pin!(body.map_err(|error| connection.unreachable(&error))?.lines());
            while let Some(line) = lines.next().await {
                let line = line.map_err(|error| connection.unreachable(&error))?;
                if let Some(message) = self.read_event(&line)? {
                    let _ = messages.send(message);
                }
            }
            Ok(())
        };
        (tokio::time::timeout(SILENCE_LIMIT, events).await)
            .map_err(|elapsed| connection.unreachable(&elapsed))?
    }

    fn read_event(&mut self, line: &str) -> Result<Option<Message>, Error> {
        let event: WatchEvent =
            serde_json::from_str(line).map_err(|e| self.connection.unreachable(&e))?;
        let json = event.object.get();
        if event.r#type == "ERROR" {
            let status: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
            return Err(Error::Refused {
                cluster: self.connection.label.clone(),
                request: self.query.describe("watch"),
                cause: status["message"].as_str().unwrap_or_default().into(),
                is_transient: true,
            });
        }
        let Header { metadata } =
            serde_json::from_str(json).map_err(|e| self.connection.unreachable(&e))?;
        self.resource_version = Some(metadata.resource_version);
        let key = Key::new(metadata.namespace, metadata.name);
        let object = match event.r#type {
            "BOOKMARK" => return Ok(None),
            "DELETED" => None,
            _ => self.decode(json.as_bytes())?,
        };
        Ok(match object {
            // Most updates, such as a node's heartbeat, touch nothing that we read.
            Some(object) if self.objects.get(&key) == Some(&object) => None,
            Some(object) => {
                self.objects.insert(key, object.clone());
                Some(Message::Put(object))
            }
            None => self.objects.remove(&key).map(Message::Deleted),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::client::Body;
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;
    use crate::query::PODS;

    /// Only lower bounds are asserted, so a busy machine cannot make this fail.
    #[tokio::test]
    async fn each_relist_waits_longer_while_watches_keep_failing() {
        let (listed, mut lists) = unbounded_channel();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let answer = if request.uri().to_string().contains("watch=true") {
                r#"{"type": "ERROR", "object": {"message": "etcd is unavailable"}}"#
            } else {
                listed.send(Instant::now()).unwrap();
                r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#
            };
            std::future::ready(Ok::<_, Infallible>(http::Response::new(Body::from(Vec::from(
                answer,
            )))))
        });
        let connection = Connection::from_client(kube::Client::new(server, "default"));
        let (messages, _receiver) = unbounded_channel();
        tokio::spawn(Feed::new(&connection, Query::all(PODS)).follow(0, true, messages));

        let mut previous = lists.recv().await.unwrap();
        for seconds in [1, 2, 4] {
            let next = lists.recv().await.unwrap();
            assert!(next - previous >= Duration::from_secs(seconds), "{:?}", next - previous);
            previous = next;
        }
    }
}
