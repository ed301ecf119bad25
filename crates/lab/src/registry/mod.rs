//! A real image registry on loopback, with TLS and authentication: the `docker-registry` program.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use osstream_lab::registry::{Auth, Fault, Image, Registry};
//!
//! let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
//! let release = registry.push_release("5.0.0", &["rhel-9", "rhel-10"], &["amd64"]).await?;
//! let own = registry.push("me/os:latest", &Image::bootc()).await?;
//! // Give the product `release.tagged`, `registry.ca_pem()` and `registry.docker_config()`.
//! front.inject("/manifests/", Fault::Status(503));
//! # Ok(()) }
//! ```

mod buildable;
mod front;
mod image;
mod proxy;
pub(crate) mod server;
mod signer;
mod token;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::buildable::Contents;
pub use self::front::{Exchange, Fault, Front};
pub use self::image::{Compression, Image, Layer, digest_of, image_stream};
pub use self::proxy::Proxy;
pub use self::signer::Signer;
use self::token::TokenService;
use crate::eventually;
use crate::pki::{Authority, Identity};
use crate::process::Server;

pub const USER: &str = "puller";
pub const PASSWORD: &str = "correct-horse-battery";
/// What the token service takes as an `identitytoken`.
pub const REFRESH_TOKEN: &str = "refresh-staple";
/// [`PASSWORD`] at bcrypt's lowest cost, since the registry checks it on every request.
const PASSWORD_HASH: &str = "$2b$04$osstreamlabosstreamlae4UJ2ZTQohrBRrXAtQ4.594mp4b7D786";
const PROGRAM: &str = "docker-registry";
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auth {
    Anonymous,
    Basic,
    /// The registry checks signed tokens, which a stand-in service issues.
    Token,
}

pub struct Registry {
    server: Mutex<Option<Server>>,
    upstream: Arc<Upstream>,
    /// The host in image references: the registry itself, or its front.
    host: String,
    ca_pem: String,
    identity: Identity,
    _dir: TempDir,
}

/// A direct connection to the registry, for pushes and fronts.
struct Upstream {
    host: String,
    http: reqwest::Client,
    tokens: Option<TokenService>,
}

impl Upstream {
    fn authorization(&self, repository: &str) -> Result<String> {
        match &self.tokens {
            Some(tokens) => Ok(format!("Bearer {}", tokens.mint(repository, &["pull", "push"])?)),
            None => Ok(format!("Basic {}", login())),
        }
    }
}

/// A release image and the streams in it.
pub struct Release {
    pub tagged: String,
    pub pinned: String,
    /// The OS image and the extensions image of each stream, pinned.
    pub streams: BTreeMap<String, (String, String)>,
}

/// `docker-registry`, from `PATH` or the cache, where it is put if Debian's tools can fetch it.
pub fn program() -> Result<PathBuf> {
    let unpacked = crate::assets::cache_dir()?.join(PROGRAM);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).map(|dir| dir.join(PROGRAM));
    if let Some(found) = dirs.chain([unpacked.clone()]).find(|program| program.is_file()) {
        return Ok(found);
    }
    unpack_debian_package(&unpacked).with_context(|| {
        format!("{PROGRAM} is not on PATH; run: apt-get update && apt-get install {PROGRAM}")
    })?;
    Ok(unpacked)
}

/// Needs no root, and starts no service as installing the package would.
fn unpack_debian_package(destination: &Path) -> Result<()> {
    let cache = destination.parent().context("the cache has no folder")?;
    fs::create_dir_all(cache)?;
    let dir = tempfile::tempdir_in(cache)?;
    let run = |program: &str, args: &[&str]| {
        let output = std::process::Command::new(program).args(args).current_dir(&dir).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    run("apt-get", &["download", PROGRAM])?;
    let package = fs::read_dir(&dir)?.next().context("apt-get downloaded nothing")??.file_name();
    run("dpkg-deb", &["--extract", &package.to_string_lossy(), "root"])?;
    Ok(fs::rename(dir.path().join("root/usr/bin").join(PROGRAM), destination)?)
}

/// `USER:PASSWORD` in Base64, as basic authentication sends it.
pub fn login() -> String {
    STANDARD.encode(format!("{USER}:{PASSWORD}"))
}

impl Registry {
    pub async fn start(auth: Auth) -> Result<Self> {
        Self::start_on(auth, |dir| json!({"filesystem": {"rootdirectory": dir.join("data")}})).await
    }

    /// For small images that are pushed in parallel. On disk, the registry rewrites a blob's link in
    /// place, and meanwhile answers others with 500.
    pub async fn start_in_memory(auth: Auth) -> Result<Self> {
        Self::start_on(auth, |_| json!({"inmemory": {}})).await
    }

    async fn start_on(auth: Auth, storage: fn(&Path) -> serde_json::Value) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let authority = Authority::new()?;
        let identity = authority.loopback_server()?;
        let tokens = match auth {
            Auth::Token => Some(TokenService::start(&authority, &identity).await?),
            _ => None,
        };
        let mut config = json!({
            "version": "0.1",
            "storage": storage(dir.path()),
            "http": {"addr": "127.0.0.1:0", "tls": {"certificate": "tls.crt", "key": "tls.key"}},
        });
        config["storage"]["delete"] = json!({"enabled": true});
        if let Some(tokens) = &tokens {
            config["auth"]["token"] = json!({
                "realm": format!("https://{}/token", tokens.host),
                "service": token::SERVICE,
                "issuer": token::SERVICE,
                "rootcertbundle": "ca.crt",
            });
        } else if auth == Auth::Basic {
            config["auth"]["htpasswd"] = json!({"realm": "lab", "path": "htpasswd"});
        }
        for (name, content) in [
            ("config.yml", &config.to_string()),
            ("htpasswd", &format!("{USER}:{PASSWORD_HASH}\n")),
            ("ca.crt", &authority.pem),
            ("tls.crt", &identity.certificate),
            ("tls.key", &identity.key),
        ] {
            fs::write(dir.path().join(name), content)?;
        }
        let mut server = Server::spawn(&program()?, &["serve", "config.yml"], dir.path())?;
        let host = listening_address(&mut server, dir.path()).await?;
        let http = server::client(&authority.pem)?;
        Ok(Self {
            server: Mutex::new(Some(server)),
            upstream: Arc::new(Upstream { host: host.clone(), http, tokens }),
            host,
            ca_pem: authority.pem,
            identity,
            _dir: dir,
        })
    }

    /// A registry whose references all lead through a front that can record, delay and fail.
    pub async fn start_with_front(auth: Auth) -> Result<(Self, Front)> {
        Self::start(auth).await?.with_front().await
    }

    pub async fn with_front(mut self) -> Result<(Self, Front)> {
        let front = Front::start(self.upstream.clone(), &self.identity, false).await?;
        self.host = front.host().to_owned();
        Ok((self, front))
    }

    /// Another host with the same content that asks for no credentials, as a CDN does.
    pub async fn storage(&self) -> Result<Front> {
        Front::start(self.upstream.clone(), &self.identity, true).await
    }

    /// [`Self::storage`] over plain HTTP.
    pub async fn plain_storage(&self) -> Result<Front> {
        Front::start_with(self.upstream.clone(), None, true).await
    }

    /// [`Self::storage`] with one certificate that is its own CA, as `openssl req -x509` makes.
    pub async fn self_signed_storage(&self) -> Result<(Front, String)> {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()])?;
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let key = rcgen::KeyPair::generate()?;
        let own =
            Identity { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok((Front::start(self.upstream.clone(), &own, true).await?, own.certificate))
    }

    /// Sets the lifetime that the token service announces from now on. The tokens really last
    /// longer, so that a slow machine does not fail a test.
    pub fn announce_token_lifetime(&self, seconds: i64) {
        self.upstream.tokens.iter().for_each(|tokens| tokens.announce_lifetime(seconds));
    }

    /// Ends the registry's process. A front then answers 502.
    pub fn stop(&self) {
        server::lock(&self.server).take();
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// A pull secret for this registry.
    pub fn docker_config(&self) -> String {
        json!({"auths": {&self.host: {"auth": login()}}}).to_string()
    }

    /// Pushes to `repository:tag`, and returns `host/repository@digest`.
    pub async fn push(&self, name: &str, image: &Image) -> Result<String> {
        let (repository, tag) = name.split_once(':').context("write repository:tag")?;
        let built = image.build()?;
        for blob in built.blobs {
            let digest = digest_of(&blob);
            let path = format!("blobs/{digest}");
            if self.send(http::Method::HEAD, repository, &path, "", vec![]).await.is_ok() {
                continue;
            }
            let started = self.send(http::Method::POST, repository, "blobs/uploads/", "", vec![]);
            let started = started.await?;
            let location = started.headers().get("location").context("no upload location")?;
            let (_, upload) = location.to_str()?.split_once("/blobs/").context("odd location")?;
            let path = format!("blobs/{upload}&digest={digest}");
            self.send(http::Method::PUT, repository, &path, "application/octet-stream", blob)
                .await?;
        }
        let mut digest = String::new();
        let last = built.manifests.len() - 1;
        for (position, manifest) in built.manifests.iter().enumerate() {
            let body = manifest.to_string().into_bytes();
            digest = digest_of(&body);
            let path = format!("manifests/{}", if position == last { tag } else { &digest });
            let media_type = manifest["mediaType"].as_str().unwrap_or_default();
            self.send(http::Method::PUT, repository, &path, media_type, body).await?;
        }
        Ok(format!("{}/{repository}@{digest}", self.host))
    }

    /// Gives the manifest at `repository:tag` a second tag there.
    pub async fn tag(&self, name: &str, new_name: &str) -> Result<()> {
        let (repository, tag) = name.split_once(':').context("write repository:tag")?;
        let (_, new_tag) = new_name.split_once(':').context("write repository:tag")?;
        let (from, to) = (format!("manifests/{tag}"), format!("manifests/{new_tag}"));
        let found = self.send(http::Method::GET, repository, &from, "", vec![]).await?;
        let media_type = found.headers().get("content-type").context("no type")?.clone();
        let body = found.bytes().await?.to_vec();
        self.send(http::Method::PUT, repository, &to, media_type.to_str()?, body).await.map(drop)
    }

    /// Deletes `host/repository@digest` with its tags, as a registry's clean-up does.
    pub async fn delete(&self, pinned: &str) -> Result<()> {
        let (repository, digest) = self.parts(pinned)?;
        let path = format!("manifests/{digest}");
        self.send(http::Method::DELETE, repository, &path, "", vec![]).await.map(drop)
    }

    fn parts<'a>(&self, pinned: &'a str) -> Result<(&'a str, &'a str)> {
        let name = pinned.strip_prefix(&self.host).and_then(|rest| rest.strip_prefix('/'));
        name.and_then(|name| name.split_once('@')).with_context(|| format!("{pinned} is not here"))
    }

    /// Pushes `ocp/release:VERSION` with an OS image and an extensions image for each stream in
    /// `ocp/content`. Several architectures make every image an index. Each stream has an AMI,
    /// `ami-STREAM`, for x86_64 in us-east-1.
    pub async fn push_release(
        &self,
        version: &str,
        streams: &[&str],
        architectures: &[&str],
    ) -> Result<Release> {
        let (mut tags, mut pushed, mut boot) = (Vec::new(), BTreeMap::new(), json!({}));
        for &stream in streams {
            let push = async |suffix: &str, image: Image| {
                let image = image.label("version", version).architectures(architectures);
                self.push(&format!("ocp/content:{version}-{stream}{suffix}"), &image).await
            };
            let os = push("", Image::os(stream)).await?;
            let extensions = push("-extensions", Image::extensions(stream)).await?;
            tags.push((format!("rhel-coreos-{stream}"), os.clone()));
            tags.push((format!("rhel-coreos-{stream}-extensions"), extensions.clone()));
            pushed.insert(stream.to_owned(), (os, extensions));
            let regions = json!({"us-east-1": {"image": format!("ami-{stream}")}});
            boot[stream]["architectures"]["x86_64"]["images"]["aws"]["regions"] = regions;
        }
        let boot_images: Value = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "coreos-bootimages"},
            "data": {"releaseVersion": version, "streams": boot.to_string()},
        });
        let payload = Layer::payload(version, &tags).boot_images(&boot_images.to_string());
        let base = Layer::default().file("usr/bin/cluster-version-operator", "base");
        let image = Image::default().layer(base).layer(payload).architectures(architectures);
        let name = format!("ocp/release:{version}");
        let pinned = self.push(&name, &image).await?;
        Ok(Release { tagged: format!("{}/{name}", self.host), pinned, streams: pushed })
    }

    async fn send(
        &self,
        method: http::Method,
        repository: &str,
        path: &str,
        media_type: &str,
        body: Vec<u8>,
    ) -> Result<reqwest::Response> {
        let Upstream { host, http, .. } = &*self.upstream;
        let request = (http.request(method, format!("https://{host}/v2/{repository}/{path}")))
            .header("authorization", self.upstream.authorization(repository)?)
            .header("accept", MANIFEST_TYPES)
            .header("content-type", media_type);
        let response = request.body(body).send().await?;
        let status = response.status();
        ensure!(status.is_success(), "pushing {path}: {status} {}", response.text().await?);
        Ok(response)
    }
}

/// The registry picks its own port, so that no other process can take it first, and logs it.
async fn listening_address(server: &mut Server, dir: &Path) -> Result<String> {
    let probe = async || {
        if let Err(ended) = server.check() {
            return Ok(Err(ended));
        }
        let log = fs::read_to_string(dir.join(PROGRAM).with_extension("log"))?;
        let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(','));
        Ok(Ok(address.context("it has not logged its address")?.0.to_owned()))
    };
    eventually("the registry to listen", probe).await?
}
