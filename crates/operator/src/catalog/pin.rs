//! A pin is a reference as the user wrote it, plus the digest that it resolved to:
//! `NAME:TAG@DIGEST`. Stored in a status, it says both which image runs and which reference in the
//! spec it came from.

use osstream_registry::Reference;

use crate::conditions::Cause;

/// An image reference from a spec, normalized.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RequestedImage {
    text: String,
    repository: String,
}

impl RequestedImage {
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let reference: Reference = text.parse().map_err(|e| Cause::new("InvalidReference", e))?;
        Ok(Self { text: reference.to_string(), repository: reference.repository() })
    }

    /// The whole reference, if it names a digest.
    pub fn exact(&self) -> Option<&str> {
        self.text.contains('@').then_some(&self.text)
    }

    /// The name to follow. A digest without a tag has none, and a bare name means `latest`.
    pub fn followed(&self) -> Option<&str> {
        Some(self.name()).filter(|name| self.exact().is_none() || *name != self.repository)
    }

    /// The pin for this reference, with the digest of `pinned`, which a registry returned.
    pub fn pinned_as(&self, pinned: &str) -> String {
        format!("{}@{}", self.name(), pinned.rsplit('@').next().unwrap_or(pinned))
    }

    /// Whether `pin` was resolved from this reference.
    pub fn matches_pin(&self, pin: &str) -> bool {
        pin == self.text || pin.split_once('@').is_some_and(|(name, _)| name == self.text)
    }

    /// The reference to read: the earlier pin if it came from this reference, so that a moved tag
    /// changes nothing.
    pub fn or_pin(&self, pin: Option<&str>) -> String {
        pin.filter(|pin| self.matches_pin(pin)).unwrap_or(&self.text).into()
    }

    fn name(&self) -> &str {
        self.text.split('@').next().unwrap_or(&self.text)
    }
}

/// A pin as an OSImageStream holds it, which is without the tag.
pub(crate) fn without_tag(pin: &str) -> Option<String> {
    let (_, digest) = pin.split_once('@')?;
    Some(format!("{}@{digest}", pin.parse::<Reference>().ok()?.repository()))
}

#[derive(Debug, thiserror::Error)]
#[error("{0} has no digest; add one, since only a BootcStream follows a tag")]
pub(crate) struct NoDigest(String);

/// For images whose resolved digests are stored nowhere. A tag would be resolved again at each
/// restart, and could then update pools unasked.
pub(crate) fn require_digests<'a>(
    mut images: impl Iterator<Item = &'a str>,
) -> Result<(), NoDigest> {
    let tagged =
        images.find_map(|image| RequestedImage::parse(image).ok().filter(|a| a.exact().is_none()));
    tagged.map_or(Ok(()), |RequestedImage { text, .. }| Err(NoDigest(text)))
}
