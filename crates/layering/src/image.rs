//! Image names that are safe to put in a Containerfile or on a command line.

use std::fmt;

use crate::Error;

/// The name of an image in a registry. It has no character that is special to a Containerfile, a
/// shell or Kubernetes' `$(NAME)`, and buildah cannot take it for an option or a local transport.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName(String);

impl ImageName {
    /// The error names `field` and leaves out the text, which may hold a password.
    pub fn parse(field: &'static str, text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let of = |part: &str, others: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        let (registry, rest) = text.split_once('/').unwrap_or_default();
        let (host, port) = registry.split_once(':').unwrap_or((registry, "443"));
        // Without a dot, `dir:1/x` and `oci:1/x` would name files of the builder.
        let is_host = of(host, ".-") && (host.contains('.') || host == "localhost");
        let is_port = of(port, "") && port.parse::<u16>().is_ok();
        match is_host && is_port && of(rest, "._-/:@") {
            true => Ok(Self(text.into())),
            false => Err(Error::Image { field }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without the tag and the digest.
    pub fn repository(&self) -> &str {
        let name = self.0.split('@').next().unwrap_or_default();
        name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
    }

    pub(crate) fn tagged(&self, tag: &str) -> Self {
        Self(format!("{}:{tag}", self.repository()))
    }

    /// The image with this digest in the same repository. `None` if the text is no digest.
    pub fn pinned_to(&self, digest: &str) -> Option<Self> {
        let hex = digest.trim().strip_prefix("sha256:")?;
        let valid = hex.len() == 64 && hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        valid.then(|| Self(format!("{}@sha256:{hex}", self.repository())))
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
