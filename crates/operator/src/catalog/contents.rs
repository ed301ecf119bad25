//! Computes the next catalog from the last one and from what the registries returned. A stream is
//! never removed only because a registry did not answer.

use std::collections::BTreeMap;

use osstream_api::machine_configuration::{MAX_STREAMS, Stream};
use osstream_api::v1alpha1::{CatalogStatus, Release, condition};
use osstream_core::boot_image::{BootImages, ParseError, StreamMetadata};
use osstream_registry::{DefaultError, DefaultHints, Discovery, default_stream};
use serde_json::Value;

use super::LookupResult;
use super::pin::RequestedImage;
use crate::conditions::{Cause, Conditions};

/// etcd stores objects of up to 1.5 MiB, and one stream's boot images take about 20 KiB.
const MAX_BOOT_IMAGE_BYTES: usize = 1 << 20;

impl LookupResult for Discovery {
    fn is_complete(&self) -> bool {
        self.missed.is_empty()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BootImagesError {
    #[error("it is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error(transparent)]
    NotStreamMetadata(#[from] ParseError),
}

pub(crate) struct Contents<'a> {
    last: &'a CatalogStatus,
    release: Option<Release>,
    streams: BTreeMap<String, Stream>,
    boot_images: BTreeMap<String, Value>,
    /// Whether every source answered.
    complete: bool,
    /// Why an image that looked like an OS belongs to no stream.
    skipped: Option<String>,
    pub problems: Vec<Cause>,
}

impl<'a> Contents<'a> {
    pub const NO_STREAMS: &'static str = "NoStreams";
    pub const NO_DEFAULT: &'static str = "NoDefaultStream";

    pub fn after(
        last: &'a CatalogStatus,
        requested: Option<&RequestedImage>,
        found: Result<Discovery, Cause>,
    ) -> Self {
        let mut next = Self {
            last,
            release: last.release.clone(),
            streams: last.available_streams.iter().map(|s| (s.name.clone(), s.clone())).collect(),
            boot_images: last.boot_images.clone(),
            complete: false,
            skipped: None,
            problems: Vec::new(),
        };
        match found {
            Ok(found) => next.merge(requested, &found),
            Err(cause) => next.problems.push(cause),
        }
        next
    }

    fn merge(&mut self, requested: Option<&RequestedImage>, found: &Discovery) {
        self.complete = found.is_complete();
        self.skipped = found.skipped.first().map(ToString::to_string);
        let missed = found.missed.iter().map(|miss| Cause::new(miss.error.cause.reason(), miss));
        let rejected = found.rejected.iter().map(|note| Cause::new("StreamRejected", note));
        self.problems.extend(missed.chain(rejected));

        let known: Vec<_> = self.streams.values().cloned().map(discovered).collect();
        let merged = found.merged_with(&known).into_iter().map(published);
        self.streams = merged.map(|stream| (stream.name.clone(), stream)).collect();

        if requested.is_some() && found.release.is_none() {
            return;
        }
        self.release = requested.zip(found.release.as_ref()).map(|(requested, release)| Release {
            image: requested.pinned_as(&release.pinned),
            version: release.version.clone(),
            kubernetes_version: release.images.kubernetes.clone(),
        });
        let data = found.release.as_ref().and_then(|release| release.boot_images.as_ref());
        if let Some(Err(error)) = data.map(BootImages::from_config_map) {
            let message = format!("the release's boot images cannot be read: {error}");
            return self.problems.push(Cause::new("InvalidBootImages", message));
        }
        for stream in &found.streams {
            self.set_boot_images(&stream.name, data.and_then(|d| document_of(d, &stream.name)));
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.streams.contains_key(name)
    }

    /// Adds a stream, or replaces the one of its name.
    pub fn put(&mut self, stream: Stream) {
        if self.streams.len() >= MAX_STREAMS && !self.has(&stream.name) {
            let message =
                format!("{} is left out: a catalog holds {MAX_STREAMS} streams", stream.name);
            return self.problems.push(Cause::new("StreamRejected", message));
        }
        self.streams.insert(stream.name.clone(), stream);
    }

    /// Puts a stream back as it was last published. False if it never was.
    pub fn keep(&mut self, name: &str) -> bool {
        let last = self.last.available_streams.iter().find(|stream| stream.name == name);
        last.cloned().map(|stream| self.put(stream)).is_some()
    }

    pub fn keep_boot_images(&mut self, stream: &str) {
        self.set_boot_images(stream, self.last.boot_images.get(stream).cloned());
    }

    pub fn set_boot_images(&mut self, stream: &str, document: Option<Value>) {
        match document {
            Some(document) => self.boot_images.insert(stream.into(), document),
            None => self.boot_images.remove(stream),
        };
    }

    /// The default by OpenShift's rule. Fails while an unread image could still change the result:
    /// a stream must not become the default only because the other stream could not be read.
    pub fn default_by_rule(&self, install_version: Option<&str>) -> Result<String, Cause> {
        let of_release = self.release.as_ref().and_then(|release| release.version.as_deref());
        let install_version = install_version.or(of_release);
        let unread = (!self.complete).then_some("");
        let names = self.streams.keys().map(String::as_str).chain(unread);
        match default_stream(names, DefaultHints { install_version, ..DefaultHints::default() }) {
            Ok(name) if self.complete || (install_version.is_some() && self.has(name)) => {
                Ok(name.into())
            }
            Err(error @ DefaultError::NoStreams) => {
                let why = self.skipped.as_ref().map(|note| format!("; skipped {note}"));
                Err(Cause::new(Self::NO_STREAMS, format!("{error}{}", why.unwrap_or_default())))
            }
            Err(error) if self.complete => Err(Cause::new(Self::NO_DEFAULT, error)),
            _ => Err(Cause::new(
                "Incomplete",
                "the default depends on images that could not be read",
            )),
        }
    }

    pub fn into_status(
        mut self,
        default: Result<String, Cause>,
        generation: Option<i64>,
    ) -> CatalogStatus {
        let mut room = MAX_BOOT_IMAGE_BYTES;
        self.boot_images.retain(|name, document| {
            if !self.streams.contains_key(name) {
                return false;
            }
            let Some(left) = room.checked_sub(document.to_string().len()) else {
                let message =
                    format!("the boot images of {name} do not fit in the catalog's 1 MiB");
                self.problems.push(Cause::new("InvalidBootImages", message));
                return false;
            };
            room = left;
            true
        });
        let names = self.streams.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let ready = default.clone().err().unwrap_or_else(|| Cause::new("Published", names));
        CatalogStatus {
            observed_generation: generation,
            conditions: Conditions::after(&self.last.conditions, generation)
                .with(condition::READY, default.is_ok(), ready)
                .degraded_by(&self.problems)
                .build(),
            release: self.release,
            default_stream: default.ok(),
            available_streams: self.streams.into_values().collect(),
            boot_images: self.boot_images,
        }
    }

    /// A BootcStream's own boot images.
    pub fn parse_boot_images(text: &str) -> Result<Value, BootImagesError> {
        let document = serde_json::from_str(text).map_err(BootImagesError::NotJson)?;
        StreamMetadata::from_json(&document)?;
        Ok(document)
    }
}

/// A stream's boot images in a release's ConfigMap. As in OpenShift, the legacy `stream` key serves
/// every stream unless the `streams` key exists.
fn document_of(data: &BTreeMap<String, String>, stream: &str) -> Option<Value> {
    let parse = |key| serde_json::from_str::<Value>(data.get(key)?).ok();
    match parse("streams") {
        Some(Value::Object(mut each)) if !each.is_empty() => each.remove(stream),
        _ => parse("stream"),
    }
}

fn discovered(stream: Stream) -> osstream_registry::Stream {
    let Stream { name, os_image, os_extensions_image: extensions_image } = stream;
    osstream_registry::Stream { name, os_image, extensions_image }
}

fn published(stream: osstream_registry::Stream) -> Stream {
    Stream {
        name: stream.name,
        os_image: stream.os_image,
        os_extensions_image: stream.extensions_image,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn catalog(names: &[&str], version: Option<&str>) -> CatalogStatus {
        let stream = |name: &&str| Stream { name: (*name).into(), ..Stream::default() };
        CatalogStatus {
            available_streams: names.iter().map(stream).collect(),
            release: version.map(|v| Release { version: Some(v.into()), ..Release::default() }),
            ..CatalogStatus::default()
        }
    }

    fn outage() -> Result<Discovery, Cause> {
        Err(Cause::new("RegistryUnreachable", "down"))
    }

    #[test]
    fn an_outage_never_decides_the_default() {
        for (names, version, expected) in [
            (&["rhel-9"][..], Some("5.0.0"), None),
            (&["rhel-10"], Some("5.0.0"), Some("rhel-10")),
            (&["rhel-9"], Some("4.22.0"), Some("rhel-9")),
            (&["rhel-10", "rhel-9"], None, None),
            (&[], Some("5.0.0"), None),
        ] {
            let last = catalog(names, version);
            let default = Contents::after(&last, None, outage()).default_by_rule(None);
            assert_eq!(default.ok().as_deref(), expected, "{names:?} of {version:?}");
        }
    }

    #[test]
    fn what_does_not_fit_is_left_out_alone() {
        let last = catalog(&["a", "b"], None);
        let mut contents = Contents::after(&last, None, outage());
        contents.set_boot_images("a", Some(json!("x".repeat(MAX_BOOT_IMAGE_BYTES))));
        contents.set_boot_images("b", Some(json!({})));
        for n in 1..MAX_STREAMS {
            contents.put(Stream { name: format!("s{n}"), ..Stream::default() });
        }
        let status = contents.into_status(Ok("a".into()), Some(1));
        assert_eq!(status.available_streams.len(), MAX_STREAMS);
        assert_eq!(Vec::from_iter(status.boot_images.keys()), ["b"]);
        let degraded = &status.conditions[1].message;
        assert!(degraded.contains("s99 is left out") && degraded.contains("of a do not fit"));
    }

    #[test]
    fn the_legacy_document_answers_only_where_there_is_no_other() {
        let mut data = BTreeMap::from([("stream".to_owned(), "1".to_owned())]);
        assert_eq!(document_of(&data, "rhel-10"), Some(json!(1)));
        data.insert("streams".into(), r#"{"rhel-9": 9}"#.into());
        assert_eq!(document_of(&data, "rhel-9"), Some(json!(9)));
        assert_eq!(document_of(&data, "rhel-10"), None);
    }
}
