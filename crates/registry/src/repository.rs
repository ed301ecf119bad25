//! Manifests and blobs from one repository, checked against their digests.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{StatusCode, Url};

use crate::auth::{self, Challenge, Grant};
use crate::cache::lock;
use crate::credentials::Secret;
use crate::digest::Digest;
use crate::http::{Answer, Http, NOT_TLS, Request};
use crate::layer::{self, Changes};
use crate::manifest::{self, Descriptor, Manifest};
use crate::mirrors::Endpoint;
use crate::reference::DOCKER_HUB;
use crate::{Cause, Reference};

/// Registries refuse larger manifests, and containers/image larger configurations.
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
/// A release's manifests take a few megabytes, and its largest layer under 200.
const MAX_LAYER_BYTES: u64 = 512 << 20;
/// A layer may take this many times as long as a document, so long as it keeps coming.
const LAYER_TIME_FACTOR: u32 = 10;

/// What earlier responses showed about a registry. It saves a rejected request for each repository.
#[derive(Default)]
pub(crate) struct HostState {
    challenge: Mutex<Option<Challenge>>,
    plain_http: AtomicBool,
}

/// Held while a token is fetched, so that concurrent requests share one.
pub(crate) type GrantSlot = tokio::sync::Mutex<Option<Grant>>;

pub(crate) struct Repository<'a> {
    pub http: &'a Http,
    pub endpoint: &'a Endpoint,
    pub secret: Option<&'a Secret>,
    pub host: Arc<HostState>,
    pub grant: Arc<GrantSlot>,
}

impl Repository<'_> {
    /// The manifest that a reference names, and its digest.
    pub async fn manifest(&self, reference: &Reference) -> Result<(Digest, Manifest), Cause> {
        let version = reference.version();
        let (what, path) = (format!("manifest {version}"), format!("manifests/{version}"));
        let fetch = || async {
            let answer = self.get(&path, &what, manifest::MEDIA_TYPES, self.http.timeout).await?;
            let claimed = (answer.response.headers().get("docker-content-digest"))
                .and_then(|value| Digest::try_from(value.to_str().ok()?.to_owned()).ok());
            Ok((claimed, answer.body(&what, MAX_DOCUMENT_BYTES).await?))
        };
        let (claimed, body) = self.http.retrying(fetch).await?;
        // The digest of schema 1 leaves its signature out. Nothing is taken from such a manifest.
        if let Ok(old) = manifest::parse::<Manifest>(&what, &body)
            && old.is_schema_1()
            && let Some(digest) = claimed
                .clone()
                .filter(|_| old.config.is_none() && old.manifests.is_none() && old.layers.is_none())
        {
            return Ok((digest, old));
        }
        if let Some(promised) = reference.digest.as_ref().or(claimed.as_ref()) {
            promised.check(&body)?;
        }
        let digest = reference.digest.clone().unwrap_or_else(|| Digest::sha256_of(&body));
        Ok((digest, manifest::parse(&what, &body)?))
    }

    /// Fails unless the repository has this manifest. Docker Hub counts a GET as a pull, but not
    /// this HEAD.
    pub async fn probe(&self, reference: &Reference) -> Result<(), Cause> {
        let version = reference.version();
        let (what, path) = (format!("manifest {version}"), format!("manifests/{version}"));
        let ask = || self.ask(true, &path, &what, manifest::MEDIA_TYPES, self.http.timeout);
        self.http.retrying(ask).await.map(drop)
    }

    /// The index of the manifests that name this one as their subject.
    pub async fn referrers(&self, subject: &Digest) -> Result<Manifest, Cause> {
        let (what, path) = (format!("the referrers of {subject}"), format!("referrers/{subject}"));
        let fetch = || async {
            let answer = self.get(&path, &what, manifest::MEDIA_TYPES, self.http.timeout).await?;
            answer.body(&what, MAX_DOCUMENT_BYTES).await
        };
        manifest::parse(&what, &self.http.retrying(fetch).await?)
    }

    /// A blob that is small enough to hold in memory.
    pub async fn document(&self, blob: &Descriptor) -> Result<Vec<u8>, Cause> {
        let (what, path) = locate(blob, MAX_DOCUMENT_BYTES)?;
        let fetch = || async {
            self.get(&path, &what, "*/*", self.http.timeout).await?.body(&what, blob.size).await
        };
        let body = self.http.retrying(fetch).await?;
        blob.digest.check(&body).map(|()| body)
    }

    /// Which of these files a layer writes or removes. The layer is unpacked as it arrives, never
    /// held in memory whole, and its contents are returned only once its digest has matched.
    pub async fn layer(&self, blob: &Descriptor, files: &[&'static str]) -> Result<Changes, Cause> {
        let (what, path) = locate(blob, MAX_LAYER_BYTES)?;
        let time_limit = self.http.timeout.saturating_mul(LAYER_TIME_FACTOR);
        let fetch = || async {
            let mut answer = self.get(&path, &what, "*/*", time_limit).await?;
            let (pipe, scan) = layer::scan_in_background(files.to_vec());
            let (mut hasher, mut received) = (blob.digest.hasher(), 0);
            while let Some(chunk) = answer.chunk().await? {
                received += chunk.len() as u64;
                if received > blob.size {
                    return Err(Cause::TooLarge { what: what.clone(), limit: blob.size });
                }
                hasher.update(&chunk);
                // The scan may end before the layer does; the rest is still hashed.
                pipe.send(chunk).await.ok();
            }
            drop(pipe);
            blob.digest.check_hash(&hasher.finish())?;
            scan.await.map_err(|_| Cause::Invalid(format!("reading {what} was cut short")))?
        };
        self.http.retrying(fetch).await
    }

    async fn get(
        &self,
        path: &str,
        what: &str,
        accept: &'static str,
        time_limit: Duration,
    ) -> Result<Answer, Cause> {
        self.ask(false, path, what, accept, time_limit).await
    }

    async fn ask(
        &self,
        is_head: bool,
        path: &str,
        what: &str,
        accept: &'static str,
        time_limit: Duration,
    ) -> Result<Answer, Cause> {
        let request = |plain_http: bool| {
            let Endpoint { host, path: repository, insecure } = self.endpoint;
            let scheme = if plain_http { "http" } else { "https" };
            let host = if host == DOCKER_HUB { "registry-1.docker.io" } else { host };
            let url = Url::parse(&format!("{scheme}://{host}/v2/{repository}/{path}"))
                .map_err(|error| Cause::Invalid(format!("{host} is not a host: {error}")))?;
            let insecure = *insecure;
            Ok(Request {
                url,
                accept,
                authorization: None,
                form: None,
                is_head,
                insecure,
                time_limit,
            })
        };
        let secure = request(false)?;
        let may_be_plain = self.endpoint.insecure || is_loopback(&secure.url);
        let answer = if may_be_plain && self.host.plain_http.load(Ordering::Relaxed) {
            self.authorized(request(true)?).await?
        } else {
            // Without an explicit port, a plain HTTP registry listens on 80 and not 443, so any
            // failure to connect may mean that it is one.
            let other_port = self.endpoint.insecure && secure.url.port().is_none();
            match self.authorized(secure).await {
                Err(Cause::Unreachable { host, detail })
                    if may_be_plain
                        && host == self.endpoint.host
                        && (detail == NOT_TLS || other_port) =>
                {
                    let answer = self.authorized(request(true)?).await?;
                    self.host.plain_http.store(true, Ordering::Relaxed);
                    answer
                }
                answer => answer?,
            }
        };
        answer.success(what, self.secret.is_some())
    }

    /// Sends a request, and repeats it once if the registry's challenge yields a new authorization.
    async fn authorized(&self, request: Request) -> Result<Answer, Cause> {
        let known = lock(&self.host.challenge).clone();
        let shown = match known {
            Some(challenge) => self.authorization(&challenge, &request, None).await?,
            None => None,
        };
        let answer =
            self.http.send(Request { authorization: shown.clone(), ..request.clone() }).await?;
        // Ignore a challenge from a host that a redirect led to, or that host could choose where
        // the credentials are sent.
        let challenged = answer.response.status() == StatusCode::UNAUTHORIZED
            && answer.response.url().origin() == request.url.origin();
        let Some(challenge) = Challenge::of(answer.response.headers()).filter(|_| challenged)
        else {
            return Ok(answer);
        };
        *lock(&self.host.challenge) = Some(challenge.clone());
        match self.authorization(&challenge, &request, shown.as_ref()).await? {
            authorization if authorization == shown => Ok(answer),
            authorization => {
                // Reading the refusal to its end frees the connection for the second request.
                answer.body("a refusal", MAX_DOCUMENT_BYTES).await.ok();
                self.http.send(Request { authorization, ..request }).await
            }
        }
    }

    async fn authorization(
        &self,
        challenge: &Challenge,
        request: &Request,
        refused: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, Cause> {
        // Without a limit, each waiting request would wait out a silent token service in turn.
        let limit = self.http.timeout;
        let mut grant = tokio::time::timeout(limit, self.grant.lock()).await.map_err(|_| {
            Cause::TimedOut { host: format!("the token service of {}", self.endpoint.host), limit }
        })?;
        if !grant.as_ref().is_some_and(|grant| grant.is_fresh() && Some(&grant.header) != refused) {
            let path = &self.endpoint.path;
            // After a failure, forget the challenge, in case the token service has moved.
            *grant = (auth::answer(self.http, challenge, self.secret, path, request).await)
                .inspect_err(|_| *lock(&self.host.challenge) = None)?;
        }
        Ok(grant.as_ref().map(|grant| grant.header.clone()))
    }
}

/// A blob's name in messages and its path, unless it is too large to ask for.
fn locate(blob: &Descriptor, limit: u64) -> Result<(String, String), Cause> {
    let what = format!("blob {}", blob.digest);
    match blob.size <= limit {
        true => Ok((what, format!("blobs/{}", blob.digest))),
        false => Err(Cause::TooLarge { what, limit }),
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
