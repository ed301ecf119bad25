//! Reads images from their registries or mirrors, and caches them by digest.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{OnceCell, Semaphore};

use crate::cache::Cache;
use crate::http::Http;
use crate::manifest::{self, Config, Descriptor, Manifest, oci_architecture};
use crate::mirrors::Endpoint;
use crate::reference::without_userinfo;
use crate::repository::{GrantSlot, HostState, Repository};
use crate::{Cause, Error, InputError, Reference, Release, Settings, release};

/// Twice the images of a release with four streams, and few enough not to look like a flood.
const CONCURRENT_IMAGES: usize = 16;
/// A full catalog names 200 images, of a few kilobytes each.
const IMAGES_KEPT: usize = 1024;
/// A release takes a few hundred kilobytes; a fleet runs a few dozen at a time.
const RELEASES_KEPT: usize = 64;
/// An index within an index is rare, and deeper ones are unheard of.
const MAX_INDEX_DEPTH: usize = 3;

/// An image as its registry describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// `repository@digest`, under the name that was asked for even if a mirror answered. For a
    /// multi-architecture image the digest is that of its index.
    pub pinned: String,
    pub labels: BTreeMap<String, String>,
    /// The Linux architectures that it is built for, such as `amd64`.
    pub architectures: Vec<String>,
}

impl Image {
    /// The OS stream that the image's label names.
    pub fn stream_class(&self) -> Option<&str> {
        self.label("io.openshift.os.streamclass").filter(|name| !name.is_empty())
    }

    /// Whether the image is labelled as a bootc image.
    pub fn is_bootable(&self) -> bool {
        self.label("containers.bootc").is_some_and(|v| v == "1" || v.eq_ignore_ascii_case("true"))
    }

    pub fn is_extensions(&self) -> bool {
        self.label("io.openshift.os.extensions").is_some_and(|v| v.eq_ignore_ascii_case("true"))
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

/// A registry client. Clones share its connections, tokens and cache.
#[derive(Clone)]
pub struct Client {
    session: Arc<Session>,
    images: Memory<ImageKey, Image>,
    /// The flag in the key says whether the release was read with its boot images.
    releases: Memory<(ImageKey, bool), Arc<Release>>,
}

type Memory<K, V> = Arc<Cache<K, OnceCell<V>>>;
/// A repository and digest, and the architecture that was asked for.
type ImageKey = (Reference, Option<String>);

/// Everything that depends on the settings.
struct Session {
    settings: Settings,
    architecture: Option<String>,
    http: Http,
    hosts: Cache<(String, bool), HostState>,
    grants: Cache<(String, String), GrantSlot>,
    permits: Semaphore,
}

/// The manifest for one architecture, reached from a reference.
pub(crate) struct Resolved {
    pub pinned: Reference,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
    /// The architectures of the image's index; empty if it has none.
    architectures: Vec<String>,
}

impl Session {
    fn new(settings: Settings) -> Result<Arc<Self>, InputError> {
        Ok(Arc::new(Self {
            http: Http::new(&settings)?,
            architecture: settings.architecture.as_deref().map(oci_architecture),
            settings,
            hosts: Cache::new(IMAGES_KEPT),
            grants: Cache::new(IMAGES_KEPT),
            permits: Semaphore::new(CONCURRENT_IMAGES),
        }))
    }

    fn repository<'a>(&'a self, endpoint: &'a Endpoint) -> Repository<'a> {
        Repository {
            http: &self.http,
            endpoint,
            secret: self.settings.credentials.find(&endpoint.host, &endpoint.path),
            host: self.hosts.slot((endpoint.host.clone(), endpoint.insecure)),
            grant: self.grants.slot((endpoint.host.clone(), endpoint.path.clone())),
        }
    }
}

impl Client {
    /// Fails on a CA bundle without certificates or a proxy that is no URL.
    pub fn new(settings: Settings) -> Result<Self, InputError> {
        Ok(Self {
            session: Session::new(settings)?,
            images: Arc::new(Cache::new(IMAGES_KEPT)),
            releases: Arc::new(Cache::new(RELEASES_KEPT)),
        })
    }

    /// A client with these settings and this one's cache; with unchanged settings, its
    /// connections and tokens too. What is cached is served without asking who may read it, so
    /// tenants who must not see each other's images each need a [`Client::new`].
    pub fn reconfigured(&self, settings: Settings) -> Result<Self, InputError> {
        match settings == self.session.settings {
            true => Ok(self.clone()),
            false => Ok(Self { session: Session::new(settings)?, ..self.clone() }),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.session.settings
    }

    /// `repository@digest`, if the registry has the image now. Unlike [`Self::inspect`], it asks
    /// every time.
    pub async fn locate(&self, reference: &str) -> Result<String, Error> {
        self.try_each_endpoint(reference, &(), |repository, image, ()| {
            Box::pin(async { Ok(image.pinned_to(repository.manifest(image).await?.0).to_string()) })
        })
        .await
    }

    /// Fails unless the registry has the image now. It downloads nothing.
    pub async fn probe(&self, reference: &str) -> Result<(), Error> {
        self.try_each_endpoint(reference, &(), |repository, image, ()| {
            Box::pin(repository.probe(image))
        })
        .await
    }

    /// Pins a reference to its digest and reads its labels. A tag costs one request if it has
    /// not moved, and a digest that was seen before costs none.
    pub async fn inspect(&self, reference: &str) -> Result<Image, Error> {
        let architecture = &self.session.architecture;
        let slot = |pinned: Reference| self.images.slot((pinned, architecture.clone()));
        self.read(reference, slot, |repository, resolved| Box::pin(labels(repository, resolved)))
            .await
    }

    /// Reads a release image from its top layer down, no further than needed. Its boot images
    /// may lie deeper than its image references, so they are looked for only on request.
    pub async fn release(&self, reference: &str, boot_images: bool) -> Result<Arc<Release>, Error> {
        let architecture = &self.session.architecture;
        let slot = |pinned| self.releases.slot(((pinned, architecture.clone()), boot_images));
        self.read(reference, slot, |repository, resolved| {
            Box::pin(release::read(repository, resolved, boot_images))
        })
        .await
    }

    /// Takes a value from its slot in the cache, else from the first endpoint that can supply it.
    async fn read<T: Clone>(
        &self,
        text: &str,
        slot: impl Fn(Reference) -> Arc<OnceCell<T>>,
        fetch: impl for<'a> Fn(&'a Repository<'a>, Resolved) -> BoxFuture<'a, Result<T, Cause>>,
    ) -> Result<T, Error> {
        let session = &*self.session;
        let reference = parse(text)?;
        let _permit = session.permits.acquire().await;
        let mut attempts = Vec::new();
        for endpoint in &session.settings.mirrors.endpoints(&reference) {
            let repository = session.repository(endpoint);
            let attempt = async {
                let (digest, top) = match reference.digest.clone() {
                    Some(digest) => (digest, None),
                    None => repository.manifest(&reference).await.map(|(d, m)| (d, Some(m)))?,
                };
                let pinned = reference.pinned_to(digest);
                let fill = || async {
                    let architecture = session.architecture.as_deref();
                    fetch(&repository, resolve(&repository, &pinned, top, architecture).await?)
                        .await
                };
                slot(pinned.clone()).get_or_try_init(fill).await.cloned()
            };
            match attempt.await {
                Ok(value) => return Ok(value),
                Err(cause) => {
                    attempts.push((format!("{}/{}", endpoint.host, endpoint.path), cause))
                }
            }
        }
        Err(Error::after(reference, attempts))
    }

    /// Runs `ask` against each mirror and then the source, and returns the first success. Nothing
    /// is cached.
    pub(crate) async fn try_each_endpoint<C: Sync, T>(
        &self,
        text: &str,
        context: &C,
        ask: impl for<'a> Fn(
            &'a Repository<'a>,
            &'a Reference,
            &'a C,
        ) -> BoxFuture<'a, Result<T, Cause>>,
    ) -> Result<T, Error> {
        let reference = parse(text)?;
        let _permit = self.session.permits.acquire().await;
        let mut attempts = Vec::new();
        for endpoint in &self.session.settings.mirrors.endpoints(&reference) {
            let repository = self.session.repository(endpoint);
            match ask(&repository, &reference, context).await {
                Ok(value) => return Ok(value),
                Err(cause) => {
                    attempts.push((format!("{}/{}", endpoint.host, endpoint.path), cause))
                }
            }
        }
        Err(Error::after(reference, attempts))
    }
}

fn parse(text: &str) -> Result<Reference, Error> {
    text.parse().map_err(|error| Error::new(without_userinfo(text), Cause::BadReference(error)))
}

async fn resolve(
    repository: &Repository<'_>,
    pinned: &Reference,
    top: Option<Manifest>,
    architecture: Option<&str>,
) -> Result<Resolved, Cause> {
    let mut current = match top {
        Some(manifest) => manifest,
        None => repository.manifest(pinned).await?.1,
    };
    let mut architectures = Vec::new();
    for _ in 0..MAX_INDEX_DEPTH {
        let Some(index) = &current.manifests else { break };
        architectures = manifest::architectures(index);
        let entry = pinned.pinned_to(manifest::choose(index, architecture)?.digest.clone());
        current = repository.manifest(&entry).await?.1;
    }
    let config = current.config.ok_or_else(|| {
        Cause::Invalid("its manifest is neither an OCI image nor Docker's schema 2".into())
    })?;
    let layers = current.layers.unwrap_or_default();
    Ok(Resolved { pinned: pinned.clone(), config, layers, architectures })
}

async fn labels(repository: &Repository<'_>, image: Resolved) -> Result<Image, Cause> {
    let body = repository.document(&image.config).await?;
    let config: Config = manifest::parse("the image's configuration", &body)?;
    Ok(Image {
        pinned: image.pinned.to_string(),
        labels: config.config.and_then(|config| config.labels).unwrap_or_default(),
        architectures: match image.architectures.is_empty() {
            true => config.architecture.into_iter().collect(),
            false => image.architectures,
        },
    })
}
