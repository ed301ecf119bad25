//! One HTTP exchange with its redirects, limits and retries.

use std::error::Error as StdError;
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{NoProxy, Response, StatusCode, Url, redirect};
use ring::rand::{SystemRandom, generate};

use crate::{Cause, InputError, Settings, tls};

/// Registries redirect once, to their storage. More than this is a loop.
const MAX_REDIRECTS: usize = 5;
/// Enough to ride out a restart or a burst limit. Longer outages are the caller's to retry.
const ATTEMPTS: u32 = 4;
/// A registry that asks for a longer wait is not asked again until the caller retries.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Http {
    verifying: reqwest::Client,
    insecure: reqwest::Client,
    pub timeout: Duration,
    backoff: Duration,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub url: Url,
    pub accept: &'static str,
    pub authorization: Option<HeaderValue>,
    /// A form body. With one, the request is a POST.
    pub form: Option<String>,
    /// Asks for no body.
    pub is_head: bool,
    pub insecure: bool,
    /// For the whole answer, body included.
    pub time_limit: Duration,
}

/// A response whose body is still to be read.
pub(crate) struct Answer {
    pub response: Response,
    time_limit: Duration,
}

impl Http {
    pub fn new(settings: &Settings) -> Result<Self, InputError> {
        let bad_proxy = |_| InputError("the proxy is not a URL such as http://host:3128".into());
        let http = settings.proxy.http.iter().map(reqwest::Proxy::http);
        let https = settings.proxy.https.iter().map(reqwest::Proxy::https);
        let proxies = http.chain(https).collect::<Result<Vec<_>, _>>().map_err(bad_proxy)?;
        let client = |tls: rustls::ClientConfig| {
            let builder = reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .user_agent(concat!("osstream/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .read_timeout(settings.timeout)
                .no_proxy();
            let direct = NoProxy::from_string(&settings.proxy.no_proxy);
            (proxies.iter())
                .fold(builder, |builder, p| builder.proxy(p.clone().no_proxy(direct.clone())))
                .build()
                .map_err(|error| InputError(format!("HTTP cannot be set up: {error}")))
        };
        Ok(Self {
            verifying: client(tls::verifying(&settings.ca_bundles)?)?,
            insecure: client(tls::insecure()?)?,
            timeout: settings.timeout,
            backoff: settings.backoff,
        })
    }

    /// Follows redirects. Credentials are dropped when a redirect changes the scheme, host or port.
    pub async fn send(&self, mut request: Request) -> Result<Answer, Cause> {
        let client = if request.insecure { &self.insecure } else { &self.verifying };
        let (host, time_limit) = (host_of(&request.url), request.time_limit);
        for _ in 0..=MAX_REDIRECTS {
            let mut builder = match request.form.clone() {
                Some(form) => (client.post(request.url.clone()).body(form))
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded"),
                None if request.is_head => client.head(request.url.clone()),
                None => client.get(request.url.clone()),
            };
            if let Some(authorization) = &request.authorization {
                builder = builder.header(AUTHORIZATION, authorization);
            }
            let sent = builder.header(ACCEPT, request.accept).timeout(time_limit).send().await;
            let response = sent.map_err(|error| failure(&request.url, error, self.timeout))?;
            if !response.status().is_redirection() {
                return Ok(Answer { response, time_limit });
            }
            let invalid = |what: &str| Cause::Invalid(format!("{host} redirects {what}"));
            let next = (response.headers().get(LOCATION))
                .and_then(|location| request.url.join(location.to_str().ok()?).ok())
                .ok_or_else(|| invalid("without saying where to"))?;
            if next.scheme() != "https" && request.url.scheme() == "https" && !request.insecure {
                return Err(invalid("from HTTPS to plain HTTP"));
            }
            if next.origin() != request.url.origin() {
                (request.authorization, request.form) = (None, None);
            }
            request.url = next;
        }
        Err(Cause::Invalid(format!("{host} redirects more than {MAX_REDIRECTS} times")))
    }

    /// Retries an exchange after 429, 5xx or a broken connection. A host that is down or times out
    /// is not retried here, so that the next mirror is tried at once.
    pub async fn retrying<T, F>(&self, exchange: impl Fn() -> F) -> Result<T, Cause>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        for attempt in 0..ATTEMPTS - 1 {
            let asked_for = match exchange().await {
                Err(Cause::Interrupted { .. }) => None,
                Err(Cause::Unavailable { retry_after, .. })
                    if retry_after.is_none_or(|wait| wait <= LONGEST_RETRY_AFTER) =>
                {
                    retry_after
                }
                settled => return settled,
            };
            let backoff = jittered(self.backoff.saturating_mul(1 << attempt));
            tokio::time::sleep(backoff.max(asked_for.unwrap_or_default())).await;
        }
        exchange().await
    }
}

/// Up to a quarter longer, so that requests that failed together do not return together.
fn jittered(wait: Duration) -> Duration {
    let [random] = generate::<[u8; 1]>(&SystemRandom::new()).map_or([0], |bytes| bytes.expose());
    wait.saturating_add(wait / 1024 * u32::from(random))
}

impl Answer {
    /// Fails unless the status is success. `what` names the thing that was asked for.
    pub fn success(self, what: &str, had_credentials: bool) -> Result<Self, Cause> {
        let (status, host) = (self.response.status(), host_of(self.response.url()));
        Err(match status {
            _ if status.is_success() => return Ok(self),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Cause::Denied { host, had_credentials }
            }
            StatusCode::NOT_FOUND => Cause::NotFound(what.to_owned()),
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                Cause::Unavailable {
                    host,
                    status: status.as_u16(),
                    retry_after: self.retry_after(),
                }
            }
            _ => Cause::Invalid(format!("{host} answered HTTP {status} for {what}")),
        })
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.response.headers().get(RETRY_AFTER)?.to_str().ok()?;
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let until = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
            until.duration_since(jiff::Timestamp::now()).try_into().ok()
        })
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>, Cause> {
        match self.response.chunk().await {
            Ok(chunk) => Ok(chunk.map(Vec::from)),
            Err(error) => Err(failure(self.response.url(), error, self.time_limit)),
        }
    }

    /// The body, which is cut off as soon as it passes the limit.
    pub async fn body(mut self, what: &str, limit: u64) -> Result<Vec<u8>, Cause> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend(chunk);
            if body.len() as u64 > limit {
                return Err(Cause::TooLarge { what: what.to_owned(), limit });
            }
        }
        Ok(body)
    }
}

/// The detail of [`Cause::Unreachable`] for a server that answers a handshake in plain text.
pub(crate) const NOT_TLS: &str = "it does not speak TLS; mark it insecure to use plain HTTP";

pub(crate) fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// Keeps only the innermost message: the outer ones repeat the URL, which may be signed.
fn failure(url: &Url, error: reqwest::Error, limit: Duration) -> Cause {
    let (host, error) = (host_of(url), error.without_url());
    let mut innermost: &(dyn StdError + 'static) = &error;
    // An `io::Error` leaves what it wraps out of its chain of sources.
    while let Some(inner) = match innermost.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => innermost.source(),
    } {
        innermost = inner;
    }
    let detail = innermost.to_string();
    match innermost.downcast_ref() {
        _ if error.is_timeout() => Cause::TimedOut { host, limit },
        Some(rustls::Error::InvalidCertificate(_)) => Cause::Untrusted { host, detail },
        Some(rustls::Error::InvalidMessage(_)) => {
            Cause::Unreachable { host, detail: NOT_TLS.into() }
        }
        _ if error.is_connect() => Cause::Unreachable { host, detail },
        _ => Cause::Interrupted { host, detail },
    }
}
