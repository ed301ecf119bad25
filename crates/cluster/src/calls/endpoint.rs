//! An address with its credentials, and requests to it. Nothing that came from a Secret leaves
//! this module in a message.

use std::time::Duration;

use base64::Engine;
use osstream_core::model::Key;
use osstream_core::policy::Endpoint;
use osstream_core::text::{root_cause, span};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, RequestBuilder, StatusCode, Url, redirect};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::Caller;
use crate::error::Error;
use crate::query::SECRETS;

/// Some ten thousand series. A query with more should be aggregated.
const LARGEST_ANSWER: usize = 8 << 20;
/// How much of an answer a message quotes: enough for a sentence or two.
const QUOTED_CHARACTERS: usize = 300;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);

/// A failed request. `endpoint` is its label, and the other texts have had secrets removed.
#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("{endpoint} cannot be reached: {cause}")]
    Unreachable { endpoint: String, cause: String },
    #[error("{endpoint} did not answer within {}", span(*limit))]
    Timeout { endpoint: String, limit: Duration },
    #[error("{endpoint} answered with more than {} MiB", LARGEST_ANSWER >> 20)]
    TooLarge { endpoint: String },
    #[error("{endpoint} answered {status}{}{words}", if words.is_empty() { "" } else { ": " })]
    Refused { endpoint: String, status: StatusCode, words: String },
}

/// An endpoint with its Secret read, ready to be called.
pub(super) struct ResolvedEndpoint {
    url: Url,
    /// How messages name it.
    pub label: String,
    is_url_secret: bool,
    token: Option<String>,
    client: Client,
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Caller {
    pub(super) async fn resolve(&self, endpoint: &Endpoint) -> Result<ResolvedEndpoint, Error> {
        self.resolve_below(endpoint, &[]).await
    }

    /// Like [`Self::resolve`], with `segments` added to the path before the allow list is checked.
    pub(super) async fn resolve_below(
        &self,
        endpoint: &Endpoint,
        segments: &[&str],
    ) -> Result<ResolvedEndpoint, Error> {
        let key = endpoint.secret.clone().map(|name| Key::new(self.namespace.clone(), name));
        let label = match (&endpoint.url, &key) {
            (Some(url), _) => url.clone(),
            (None, Some(key)) => format!("the address in Secret {key}"),
            (None, None) => "an endpoint".into(),
        };
        let unusable = |cause: String| Error::Endpoint { endpoint: label.clone(), cause };
        let mut secret = Value::Null;
        if let Some(key) = &key {
            let (path, request) = (SECRETS.object_path(key), format!("get Secret {key}"));
            secret = (self.connection.get(&path, &request).await?)
                .ok_or_else(|| unusable(format!("Secret {key} does not exist")))?;
        }
        let entry = |name: &str| {
            let encoded = secret["data"][name].as_str().unwrap_or_default();
            let bytes = base64::engine::general_purpose::STANDARD.decode(encoded);
            let text = osstream_encoding::text::decode(&bytes.unwrap_or_default())
                .map_err(|error| unusable(format!("in the Secret's `{name}`, {error}")))?;
            // A value that was made from a file ends in a newline.
            Ok::<_, Error>(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
        };
        let text = match &endpoint.url {
            Some(url) => url.clone(),
            None => entry("url")?.ok_or_else(|| unusable("the Secret has no key `url`".into()))?,
        };
        let mut url = (Url::parse(&text).ok())
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(|| unusable("it is not an http:// or https:// URL".into()))?;
        if !segments.is_empty()
            && let Ok(mut path) = url.path_segments_mut()
        {
            path.pop_if_empty().extend(segments);
        }
        if !self.connection.reach.allows(&url) {
            return Err(Error::OutOfReach(label));
        }
        let token = entry("token")?;
        if token.as_deref().is_some_and(|token| HeaderValue::from_str(token).is_err()) {
            return Err(unusable("the Secret's `token` is not one line of text".into()));
        }
        let bundles = Vec::from_iter(entry("ca.crt")?);
        let tls = osstream_registry::tls_trusting(&bundles).map_err(|e| unusable(e.to_string()))?;
        let client = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("osstream/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .build()
            .map_err(|error| unusable(root_cause(&error)))?;
        Ok(ResolvedEndpoint { url, label, is_url_secret: endpoint.url.is_none(), token, client })
    }
}

impl ResolvedEndpoint {
    pub async fn get(&self, parameter: (&str, &str), limit: Duration) -> Result<Answer, CallError> {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair(parameter.0, parameter.1);
        let answer = tokio::time::timeout(limit, self.exchange(self.client.get(url))).await;
        answer.unwrap_or_else(|_| Err(self.timed_out(limit)))
    }

    /// Posts the body. Retries with the same `Idempotency-Key` while the server is unreachable or
    /// busy.
    pub async fn post(&self, body: &Value, key: &str, limit: Duration) -> Result<(), CallError> {
        let (started, mut delay) = (Instant::now(), FIRST_RETRY);
        let deadline = started + limit.min(Duration::from_secs(u32::MAX.into()));
        loop {
            let request = (self.client.post(self.url.clone()))
                .header(CONTENT_TYPE, "application/json")
                .header("Idempotency-Key", key)
                .body(body.to_string());
            let trouble = match timeout_at(deadline, self.exchange(request)).await {
                Err(_) => return Err(self.timed_out(limit)),
                Ok(Ok(answer)) if answer.status.is_success() => return Ok(()),
                Ok(Ok(answer)) if matches!(answer.status.as_u16(), 429 | 502..=504) => {
                    self.refusal(&answer)
                }
                Ok(Ok(answer)) => return Err(self.refusal(&answer)),
                Ok(Err(trouble)) => trouble,
            };
            if Instant::now() + delay >= deadline {
                return Err(trouble);
            }
            sleep(delay).await;
            delay = (2 * delay).min(SLOWEST_RETRY);
        }
    }

    async fn exchange(&self, mut request: RequestBuilder) -> Result<Answer, CallError> {
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        if let Some(mut value) = bearer.and_then(|text| HeaderValue::try_from(text).ok()) {
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        let unreachable = |error: reqwest::Error| {
            let cause = self.quote(&root_cause(&error.without_url()));
            CallError::Unreachable { endpoint: self.label.clone(), cause }
        };
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_ANSWER {
                return Err(CallError::TooLarge { endpoint: self.label.clone() });
            }
        }
        Ok(Answer { status: response.status(), body })
    }

    fn timed_out(&self, limit: Duration) -> CallError {
        CallError::Timeout { endpoint: self.label.clone(), limit }
    }

    pub fn refusal(&self, Answer { status, body }: &Answer) -> CallError {
        let words = match status.is_redirection() {
            true => "redirects are not followed".into(),
            // An error page may repeat any part of the address, in any encoding.
            false if self.is_url_secret => String::new(),
            false => self.quote(&String::from_utf8_lossy(body)),
        };
        CallError::Refused { endpoint: self.label.clone(), status: *status, words }
    }

    /// Makes a server's text fit for a message: one short line, with the token and a secret URL
    /// hidden.
    pub fn quote(&self, words: &str) -> String {
        let url = &self.url;
        let parts = [Some(url.as_str()), url.query(), Some(url.path()), url.host_str()];
        let parts = parts.into_iter().flatten().filter(|part| self.is_url_secret && *part != "/");
        let hidden = (self.token.as_deref().into_iter().chain(parts))
            .filter(|secret| !secret.is_empty())
            .fold(words.to_owned(), |words, secret| words.replace(secret, "***"));
        let line = hidden.split_whitespace().collect::<Vec<_>>().join(" ");
        line.chars().filter(|c| !c.is_control()).take(QUOTED_CHARACTERS).collect()
    }
}
