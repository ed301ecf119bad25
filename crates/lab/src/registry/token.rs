//! A stand-in for a registry's token service. The real registry checks what it signs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::server::{Body, body, serve};
use super::{REFRESH_TOKEN, USER, login};
use crate::pki::{Authority, Identity};
use crate::task::Task;

pub(super) const SERVICE: &str = "lab-registry";
/// Longer than any test.
const LIFETIME_SECONDS: i64 = 3600;

pub(super) struct TokenService {
    pub host: String,
    signer: Arc<Signer>,
    _task: Task,
}

struct Signer {
    key: EcdsaKeyPair,
    certificate: String,
    announced_lifetime: AtomicI64,
}

impl TokenService {
    pub async fn start(authority: &Authority, tls: &Identity) -> Result<Self> {
        let identity = authority.user(SERVICE, None)?;
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
        let algorithm = &ECDSA_P256_SHA256_FIXED_SIGNING;
        let signer = Arc::new(Signer {
            key: EcdsaKeyPair::from_pkcs8(algorithm, key.secret_der(), &SystemRandom::new())
                .map_err(|error| anyhow!("the signing key: {error}"))?,
            announced_lifetime: LIFETIME_SECONDS.into(),
            certificate: STANDARD
                .encode(CertificateDer::from_pem_slice(identity.certificate.as_bytes())?),
        });
        let serving = signer.clone();
        let (host, task) = serve(Some(tls), move |request| serving.clone().answer(request)).await?;
        Ok(Self { host, signer, _task: task })
    }

    pub fn announce_lifetime(&self, seconds: i64) {
        self.signer.announced_lifetime.store(seconds, Ordering::SeqCst);
    }

    pub fn mint(&self, repository: &str, actions: &[&str]) -> Result<String> {
        self.signer.mint(repository, actions)
    }
}

impl Signer {
    /// Anyone may pull from `public/`; everything else needs the password or the refresh token.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, form) = request.into_parts();
        let form = form.collect().await?.to_bytes();
        let query = match head.method == http::Method::POST {
            true => str::from_utf8(&form)?,
            false => head.uri.query().unwrap_or_default(),
        };
        let url = reqwest::Url::parse(&format!("https://127.0.0.1/?{query}"))?;
        let fields: HashMap<_, _> = url.query_pairs().collect();
        let field = |name: &str| fields.get(name).map_or("", |value| value);
        let repository = field("scope").split(':').nth(1).unwrap_or_default();
        let allowed = match head.headers.get("authorization") {
            Some(header) => *header == format!("Basic {}", login()),
            None => field("refresh_token") == REFRESH_TOKEN || repository.starts_with("public/"),
        };
        if !allowed || field("service") != SERVICE {
            return Ok(Response::builder().status(401).body(body(""))?);
        }
        let name = if form.is_empty() { "token" } else { "access_token" };
        let token = self.mint(repository, &["pull"])?;
        let lifetime = self.announced_lifetime.load(Ordering::SeqCst);
        Ok(Response::new(body(json!({name: token, "expires_in": lifetime}).to_string())))
    }

    fn mint(&self, repository: &str, actions: &[&str]) -> Result<String> {
        let now = jiff::Timestamp::now().as_second();
        let header = json!({"typ": "JWT", "alg": "ES256", "x5c": [self.certificate]});
        let claims = json!({
            "iss": SERVICE, "aud": SERVICE, "sub": USER,
            "nbf": now, "iat": now, "exp": now + LIFETIME_SECONDS,
            "access": [{"type": "repository", "name": repository, "actions": actions}],
        });
        let signed =
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = (self.key.sign(&SystemRandom::new(), signed.as_bytes()))
            .map_err(|error| anyhow!("signing a token: {error}"))?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}
