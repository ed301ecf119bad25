//! A proxy between a client and the registry, which records and delays exchanges and injects
//! faults.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use tokio::sync::Barrier;

use super::Upstream;
use super::server::{Body, body, lock, serve};
use crate::pki::Identity;
use crate::task::Task;

/// The pause between bytes of `Fault::Drip`, short enough never to trip a read timeout.
const DRIP: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub enum Fault {
    Status(u16),
    /// 429, with this many seconds in `Retry-After`.
    RateLimit(u64),
    /// Closes the connection without an answer.
    Disconnect,
    /// Answers this much later.
    Latency(Duration),
    /// Never answers.
    Hang,
    /// Answers a byte at a time, for ever.
    Drip,
    /// Changes a byte of the body, but not the digest in the headers.
    Tamper,
    /// Follows the body with spaces, for ever.
    Oversize,
    /// Redirects to the same path under this `scheme://host:port`.
    Redirect(String),
    /// In the request's path, replaces the first string by the second.
    Rewrite(&'static str, &'static str),
    /// Refuses, with this `WWW-Authenticate` header.
    Challenge(String),
    /// Holds each request at the barrier. Only a client that asks concurrently gets answers.
    Gather(Arc<Barrier>),
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub method: http::Method,
    pub path: String,
    pub authorization: Option<String>,
    pub arrived: Instant,
    pub answered: Option<Instant>,
}

pub struct Front {
    host: String,
    shared: Arc<Shared>,
    _task: Task,
}

struct Shared {
    upstream: Arc<Upstream>,
    /// Whether the proxy adds valid credentials, whatever the client sent.
    open: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    delay: Duration,
    /// A part of the path, the fault, and how many more times to inject it.
    faults: Vec<(String, Fault, usize)>,
    log: Vec<Arc<Mutex<Exchange>>>,
}

impl Front {
    pub(super) async fn start(to: Arc<Upstream>, tls: &Identity, open: bool) -> Result<Self> {
        Self::start_with(to, Some(tls), open).await
    }

    pub(super) async fn start_with(
        upstream: Arc<Upstream>,
        tls: Option<&Identity>,
        open: bool,
    ) -> Result<Self> {
        let shared = Arc::new(Shared { upstream, open, state: Mutex::default() });
        let serving = shared.clone();
        let (host, task) = serve(tls, move |request| serving.clone().exchange(request)).await?;
        Ok(Self { host, shared, _task: task })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Injects the fault into every request whose path contains `part`, until [`Self::heal`].
    pub fn inject(&self, part: &str, fault: Fault) {
        self.inject_times(part, fault, usize::MAX);
    }

    pub fn inject_times(&self, part: &str, fault: Fault, times: usize) {
        lock(&self.shared.state).faults.push((part.to_owned(), fault, times));
    }

    pub fn heal(&self) {
        lock(&self.shared.state).faults.clear();
    }

    /// Holds back every answer, the token service's too, until no request has arrived for this
    /// long. Requests that differ only by the time of their TLS handshakes are answered together.
    pub fn delay(&self, delay: Duration) {
        lock(&self.shared.state).delay = delay;
    }

    /// The exchanges since the last call, in order of arrival.
    pub fn take_log(&self) -> Vec<Exchange> {
        lock(&self.shared.state).log.drain(..).map(|entry| lock(&entry).clone()).collect()
    }
}

impl Shared {
    async fn exchange(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let path = request.uri().path().to_owned();
        let entry = Arc::new(Mutex::new(Exchange {
            method: request.method().clone(),
            path: path.clone(),
            authorization: header(request.headers(), "authorization").map(str::to_owned),
            arrived: Instant::now(),
            answered: None,
        }));
        let (delay, fault) = {
            let mut state = lock(&self.state);
            state.log.push(entry.clone());
            let mut faults = state.faults.iter_mut();
            let fault = faults.find(|(part, _, left)| path.contains(part) && *left > 0);
            let fault = fault.map(|(_, fault, left)| {
                *left -= 1;
                fault.clone()
            });
            (state.delay, fault)
        };
        while let Some(quiet_from) = self.last_arrival().filter(|last| last.elapsed() < delay) {
            tokio::time::sleep_until((quiet_from + delay).into()).await;
        }
        let response = self.answer(request, fault).await;
        lock(&entry).answered = Some(Instant::now());
        response
    }

    fn last_arrival(&self) -> Option<Instant> {
        lock(&self.state).log.last().map(|entry| lock(entry).arrived)
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        fault: Option<Fault>,
    ) -> Result<Response<Body>> {
        let bare = |status: u16, name: &str, value: &str| {
            Ok(Response::builder().status(status).header(name, value).body(body(""))?)
        };
        match &fault {
            Some(Fault::Status(status)) => return bare(*status, "server", "front"),
            Some(Fault::RateLimit(seconds)) => {
                return bare(429, "retry-after", &seconds.to_string());
            }
            Some(Fault::Redirect(to)) => {
                return bare(307, "location", &format!("{to}{}?signed=yes", request.uri().path()));
            }
            Some(Fault::Challenge(challenge)) => return bare(401, "www-authenticate", challenge),
            Some(Fault::Rewrite(from, to)) => {
                *request.uri_mut() = request.uri().to_string().replace(from, to).parse()?;
            }
            Some(Fault::Disconnect) => bail!("disconnecting"),
            Some(Fault::Latency(time)) => tokio::time::sleep(*time).await,
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Gather(barrier)) => _ = barrier.wait().await,
            _ => {}
        }
        let Ok(response) = self.forward(request).await else { return bare(502, "server", "front") };
        let (mut head, mut content) = response.into_parts();
        let padding = match fault.filter(|_| head.status.is_success()) {
            Some(Fault::Tamper) => {
                content.iter_mut().rev().take(1).for_each(|byte| *byte ^= 1);
                None
            }
            Some(Fault::Drip) => Some((Vec::new(), 1, DRIP)),
            Some(Fault::Oversize) => Some((content.clone(), 1 << 16, Duration::ZERO)),
            _ => None,
        };
        let Some((start, size, pause)) = padding else {
            return Ok(Response::from_parts(head, body(content)));
        };
        head.headers.remove("content-length");
        let spaces = stream::repeat(vec![b' '; size]).then(move |spaces| async move {
            tokio::time::sleep(pause).await;
            spaces
        });
        let frames = (stream::iter([start]).chain(spaces))
            .map(|chunk| Ok::<_, io::Error>(Frame::data(Bytes::from(chunk))));
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Response<Vec<u8>>> {
        let (mut head, content) = request.into_parts();
        let own_host = header(&head.headers, "host").unwrap_or_default().to_owned();
        let tokens = self.upstream.tokens.as_ref().map(|tokens| &tokens.host);
        let host = tokens.filter(|_| head.uri.path() == "/token").unwrap_or(&self.upstream.host);
        if self.open {
            let path = head.uri.path().trim_start_matches("/v2/");
            let repository = path.rsplitn(3, '/').last().unwrap_or_default();
            head.headers.insert("authorization", self.upstream.authorization(repository)?.parse()?);
        }
        let request =
            self.upstream.http.request(head.method, format!("https://{host}{}", head.uri));
        let content = content.collect().await?.to_bytes();
        let answer = request.headers(head.headers).body(content).send().await?;
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        // Sends the client back here for its token.
        if let Some((challenge, tokens)) = header(&headers, "www-authenticate").zip(tokens) {
            headers.insert("www-authenticate", challenge.replace(tokens, &own_host).parse()?);
        }
        let mut response = Response::new(answer.bytes().await?.to_vec());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

fn header<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
