//! Whether an image was signed with `cosign sign --key`.
//!
//! ```no_run
//! # async fn example(client: osstream_registry::Client) -> anyhow::Result<()> {
//! use osstream_registry::signature::Keys;
//!
//! let keys = Keys::from_pem(&std::fs::read("cosign.pub")?)?;
//! let pinned = client.verify("registry.example.com/os/image:10", &keys).await?;
//! // Pull `pinned`, never the tag, which may have moved since.
//! # Ok(()) }
//! ```
//!
//! The key alone is trusted, and no transparency log is asked. A signature vouches for a digest
//! under any name, so it holds for a mirror's copy too.

mod formats;
mod keys;

use futures::FutureExt;

pub use self::keys::Keys;
use crate::digest::Digest;
use crate::manifest::{Descriptor, Manifest};
use crate::repository::Repository;
use crate::{Cause, Client, Error, Reference};

/// An image has only a few signatures and attestations. Entries beyond this many are ignored.
const MOST_ENTRIES: usize = 64;

impl Client {
    /// Fails unless one of the keys signed the image, and returns it as `repository@digest`.
    /// The registry is asked every time, since signatures come and go under one digest.
    pub async fn verify(&self, reference: &str, keys: &Keys) -> Result<String, Error> {
        let pinned = self.locate(reference).await?;
        self.verify_pinned(&pinned, keys).await.map(|()| pinned)
    }

    /// [`Self::verify`] with the keys of the client's settings, for an image that has a digest.
    /// Without keys every image passes, and nothing is asked.
    pub async fn admit(&self, pinned: &str) -> Result<(), Error> {
        match &self.settings().signing_keys {
            keys if keys.is_empty() => Ok(()),
            keys => self.verify_pinned(pinned, keys).await,
        }
    }

    /// Checks an image that a build starts from: that it can be read, has these architectures,
    /// and is signed if the client has keys.
    pub async fn admit_as_base(
        &self,
        reference: &str,
        architectures: &[&str],
    ) -> Result<(), Error> {
        if !self.settings().signing_keys.is_empty() && !reference.contains('@') {
            let why = "a tag can move between the check and the build; name it by digest";
            return Err(Error::new(reference, Cause::Invalid(why.into())));
        }
        let image = self.inspect(reference).await?;
        let present = image.architectures;
        if let Some(wanted) = architectures.iter().find(|a| !present.iter().any(|p| p == *a)) {
            let cause = Cause::NoArchitecture { wanted: (*wanted).into(), present };
            return Err(Error::new(reference, cause));
        }
        self.admit(&image.pinned).await
    }

    async fn verify_pinned(&self, pinned: &str, keys: &Keys) -> Result<(), Error> {
        self.try_each_endpoint(pinned, keys, |repository, image, keys| {
            Search::run(repository, image, keys).boxed()
        })
        .await
    }
}

/// Searches one repository for a valid signature.
struct Search<'a> {
    repository: &'a Repository<'a>,
    image: &'a Reference,
    digest: &'a Digest,
    keys: &'a Keys,
    /// Why each signature or lookup failed. The search continues, since a later signature may be
    /// valid.
    failures: Vec<Cause>,
}

impl<'a> Search<'a> {
    async fn run(
        repository: &'a Repository<'a>,
        image: &'a Reference,
        keys: &'a Keys,
    ) -> Result<(), Cause> {
        let tagged = || Cause::Invalid("a signature is for a digest, and it names none".into());
        let digest = image.digest.as_ref().ok_or_else(tagged)?;
        let mut search = Self { repository, image, digest, keys, failures: Vec::new() };

        // Registries without the referrers API refuse it in many ways.
        let referrers = match repository.referrers(digest).await {
            Err(cause) if !cause.is_transient() => None,
            answer => search.found(answer),
        };
        if search.in_index(referrers).await {
            return Ok(());
        }
        let tag = digest.to_string().replace(':', "-");
        let fallback = search.manifest(&image.tagged(tag.clone())).await;
        if search.in_index(fallback).await {
            return Ok(());
        }
        let classic = search.manifest(&image.tagged(format!("{tag}.sig"))).await;
        if search.in_layers(classic).await {
            return Ok(());
        }
        let telling = search.failures.into_iter().min_by_key(|cause| !cause.is_transient());
        Err(telling.unwrap_or(Cause::Unsigned))
    }

    async fn in_index(&mut self, index: Option<Manifest>) -> bool {
        let entries = index.and_then(|index| index.manifests).unwrap_or_default();
        let entries: Vec<_> = entries.into_iter().filter(formats::may_list_signatures).collect();
        for entry in entries.into_iter().take(MOST_ENTRIES) {
            let manifest = self.manifest(&self.image.pinned_to(entry.digest)).await;
            if self.in_layers(manifest).await {
                return true;
            }
        }
        false
    }

    async fn in_layers(&mut self, manifest: Option<Manifest>) -> bool {
        let layers = manifest.and_then(|manifest| manifest.layers).unwrap_or_default();
        // The newest come last.
        for layer in layers.iter().rev().take(MOST_ENTRIES) {
            let verdict = self.check(layer).await;
            if self.found(verdict) == Some(true) {
                return true;
            }
        }
        false
    }

    /// False for a layer that is not a signature.
    async fn check(&self, layer: &Descriptor) -> Result<bool, Cause> {
        let Some(format) = formats::Format::of(layer) else { return Ok(false) };
        let body = self.repository.document(layer).await?;
        let Some(claim) = format.read(layer, body)? else { return Ok(false) };
        let wrong = |why: &str| Err(Cause::WronglySigned(why.into()));
        if !claim.signatures.iter().any(|signature| self.keys.accept(&claim.signed, signature)) {
            wrong("its signature was not made with a trusted key")
        } else if !claim.digests.contains(&self.digest.to_string()) {
            wrong("its signature was made for another image")
        } else {
            Ok(true)
        }
    }

    async fn manifest(&mut self, reference: &Reference) -> Option<Manifest> {
        let answer = self.repository.manifest(reference).await;
        self.found(answer).map(|(_, manifest)| manifest)
    }

    fn found<T>(&mut self, answer: Result<T, Cause>) -> Option<T> {
        match answer {
            Ok(value) => return Some(value),
            Err(Cause::NotFound(_)) => {}
            Err(cause) => self.failures.push(cause),
        }
        None
    }
}
