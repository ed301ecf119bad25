//! From releases, ImageStreams and the legacy ConfigMap to the streams of a catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use futures::future::{OptionFuture, join, join_all};

use crate::{
    Cause, Client, Error, Image, ImageStream, InputError, Release, check_catalog_image,
    check_stream_name,
};

/// The schema of `OSImageStream` allows no more.
const MAX_STREAMS: usize = 100;

/// Where to look. A stream of the ImageStream, or else of the release, replaces the legacy
/// pair's stream of that name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    pub legacy: Option<LegacyPair>,
    pub release: Option<String>,
    /// Takes the place of the release's own list of images.
    pub image_stream: Option<ImageStream>,
    /// Read the release's boot images too.
    pub boot_images: bool,
}

/// The images of the `machine-config-osimageurl` ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LegacyPair {
    pub os_image: String,
    pub extensions_image: Option<String>,
}

impl LegacyPair {
    pub const CONFIG_MAP: &str = "machine-config-osimageurl";
    const OS_KEY: &str = "baseOSContainerImage";
    const EXTENSIONS_KEY: &str = "baseOSExtensionsContainerImage";

    pub fn from_config_map(data: &BTreeMap<String, String>) -> Result<Self, InputError> {
        let value = |key| {
            data.get(key).map(|image| image.trim().to_owned()).filter(|image| !image.is_empty())
        };
        let missing = || InputError(format!("{} has no {}", Self::CONFIG_MAP, Self::OS_KEY));
        let os_image = value(Self::OS_KEY).ok_or_else(missing)?;
        Ok(Self { os_image, extensions_image: value(Self::EXTENSIONS_KEY) })
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        [&*self.os_image].into_iter().chain(self.extensions_image.as_deref())
    }

    fn candidates(&self) -> Vec<(String, String)> {
        let extensions = self.extensions_image.clone().map(|i| (Self::EXTENSIONS_KEY.into(), i));
        [(Self::OS_KEY.into(), self.os_image.clone())].into_iter().chain(extensions).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Legacy,
    Release,
    ImageStream,
}

/// An entry that the schema of `OSImageStream` admits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stream {
    pub name: String,
    pub os_image: String,
    /// Repeats `os_image` where the stream has no extensions, since the schema requires a value.
    pub extensions_image: String,
}

/// An image that could not be read. Its stream is unknown, so discovery should be retried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missed {
    pub origin: Origin,
    /// Its tag in the ImageStream or its key in the ConfigMap; `None` for the release itself.
    pub tag: Option<String>,
    pub error: Error,
}

/// An image that is left out for a permanent reason, which a retry will not change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub tag: String,
    pub reference: String,
    pub why: String,
}

impl fmt::Display for Missed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.tag.as_deref().unwrap_or("the release"), self.error)
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.tag, self.reference, self.why)
    }
}

/// The same sources and registry contents give the same value, in whatever order answers arrive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discovery {
    /// By name. To update a catalog, use [`Self::merged_with`].
    pub streams: Vec<Stream>,
    pub missed: Vec<Missed>,
    /// Streams that are held back, because a missed image may be their extensions image.
    pub incomplete: Vec<String>,
    /// Images that the catalog cannot hold.
    pub rejected: Vec<Note>,
    /// Images that belong to no stream, or are superseded by another of the same stream and role.
    pub skipped: Vec<Note>,
    pub release: Option<Arc<Release>>,
    /// Streams of the legacy pair that a missed image might have replaced.
    provisional: BTreeSet<String>,
}

impl Discovery {
    /// The streams to publish in place of `previous`. While an image is missed, no stream is
    /// dropped, and none falls back to its legacy images.
    pub fn merged_with(&self, previous: &[Stream]) -> Vec<Stream> {
        let kept = if self.missed.is_empty() { &[] } else { previous };
        let mut streams: BTreeMap<_, _> = kept.iter().map(|s| (&s.name, s)).collect();
        for stream in &self.streams {
            let takes_place = match streams.contains_key(&stream.name) {
                true => !self.provisional.contains(&stream.name),
                false => streams.len() < MAX_STREAMS,
            };
            if takes_place {
                streams.insert(&stream.name, stream);
            }
        }
        streams.into_values().cloned().collect()
    }

    /// Groups one source's images into streams. An OS image is never paired with an extensions
    /// image from another source.
    fn streams_of(&mut self, origin: Origin, images: Vec<Inspected>) -> BTreeMap<String, Stream> {
        let (mut systems, mut extensions) = (BTreeMap::new(), BTreeMap::new());
        let missed_before = self.missed.len();
        for (tag, result) in images {
            let note = |reference: &str, why: &dyn fmt::Display| Note {
                tag: tag.clone(),
                reference: reference.to_owned(),
                why: why.to_string(),
            };
            let image = match result {
                Ok(image) => image,
                Err(Error { reference, cause: Cause::BadReference(why), .. }) => {
                    self.rejected.push(note(&reference, &why));
                    continue;
                }
                Err(error) => {
                    self.missed.push(Missed { origin, tag: Some(tag), error });
                    continue;
                }
            };
            let (name, role) = match image.stream_class() {
                Some(name) if image.is_bootable() => (name, &mut systems),
                Some(name) if image.is_extensions() => (name, &mut extensions),
                class => {
                    let lacks = match class {
                        Some(_) => "containers.bootc or io.openshift.os.extensions",
                        None => "io.openshift.os.streamclass",
                    };
                    self.skipped.push(note(&image.pinned, &format!("it has no label {lacks}")));
                    continue;
                }
            };
            if let Err(why) = check_stream_name(name).and(check_catalog_image(&image.pinned)) {
                self.rejected.push(note(&image.pinned, &why));
            } else if let Some(loser) = role.insert(name.to_owned(), note(&image.pinned, &""))
                && loser.reference != image.pinned
            {
                let why = format!("{tag} has the same role in stream {name}, and sorts later");
                self.skipped.push(Note { why, ..loser });
            }
        }
        let any_missed = self.missed.len() > missed_before;
        let mut streams = BTreeMap::new();
        for (name, system) in systems {
            let extensions_image = match extensions.remove(&name) {
                Some(extensions) => extensions.reference,
                None if any_missed => {
                    self.incomplete.push(name);
                    continue;
                }
                None => system.reference.clone(),
            };
            let stream =
                Stream { name: name.clone(), os_image: system.reference, extensions_image };
            streams.insert(name, stream);
        }
        for (name, orphan) in extensions {
            match any_missed {
                true => self.incomplete.push(name),
                false => {
                    let why = format!("stream {name} has extensions but no OS image");
                    self.skipped.push(Note { why, ..orphan });
                }
            }
        }
        streams
    }
}

type Inspected = (String, Result<Image, Error>);

impl Client {
    /// Inspects every source at once. What fails is reported beside what was found.
    pub async fn discover(&self, sources: &Sources) -> Discovery {
        let legacy = sources.legacy.as_ref().map(LegacyPair::candidates).unwrap_or_default();
        let supplied = sources.image_stream.as_ref();
        let from_release = async {
            let wanted =
                sources.release.as_ref().filter(|_| supplied.is_none() || sources.boot_images);
            let release = wanted.map(|image| self.release(image, sources.boot_images));
            let release = OptionFuture::from(release).await.transpose();
            let images = match &release {
                Ok(Some(release)) if supplied.is_none() => &release.images.candidates[..],
                _ => &[],
            };
            let images = self.inspect_all(images).await;
            (release, images)
        };
        let from_supplied = self.inspect_all(supplied.map_or(&[], |stream| &stream.candidates));
        let (legacy, ((release, of_release), of_supplied)) =
            join(self.inspect_all(&legacy), join(from_release, from_supplied)).await;

        let mut found = Discovery::default();
        let mut streams = found.streams_of(Origin::Legacy, legacy);
        match release {
            Ok(release) => found.release = release,
            Err(error) => found.missed.push(Missed { origin: Origin::Release, tag: None, error }),
        }
        let (origin, images) = match supplied {
            Some(_) => (Origin::ImageStream, of_supplied),
            None => (Origin::Release, of_release),
        };
        let preferred = found.streams_of(origin, images);
        if found.missed.iter().any(|missed| missed.origin == origin) {
            found.provisional =
                streams.keys().filter(|name| !preferred.contains_key(*name)).cloned().collect();
        }
        streams.extend(preferred);
        found.incomplete.retain(|name| !streams.contains_key(name));
        found.incomplete.sort();
        found.incomplete.dedup();
        found.streams = streams.into_values().collect();
        for extra in found.streams.split_off(MAX_STREAMS.min(found.streams.len())) {
            let why = format!("an OSImageStream holds at most {MAX_STREAMS} streams");
            found.rejected.push(Note { tag: extra.name, reference: extra.os_image, why });
        }
        found
    }

    async fn inspect_all(&self, candidates: &[(String, String)]) -> Vec<Inspected> {
        let images = join_all(candidates.iter().map(|(_, image)| self.candidate(image))).await;
        candidates.iter().map(|(tag, _)| tag.clone()).zip(images).collect()
    }

    /// An image without a good signature counts as missed, since one may be added at any time.
    async fn candidate(&self, reference: &str) -> Result<Image, Error> {
        let image = self.inspect(reference).await?;
        if image.stream_class().is_some() {
            self.admit(&image.pinned).await?;
        }
        Ok(image)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    /// Controllers need the future to be `Send`.
    #[tokio::test]
    async fn without_sources_nothing_is_found_or_missed() {
        let client = Client::new(Settings::default()).unwrap();
        let task = tokio::spawn(async move { client.discover(&Sources::default()).await });
        assert_eq!(task.await.unwrap(), Discovery::default());
    }
}
