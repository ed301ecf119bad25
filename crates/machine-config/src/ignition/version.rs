//! The specs in which a config can be served, and conversion down to them.

use std::fmt;

use serde_json::Value;

use super::parse::parse_as;
use super::{NEWEST_MINOR, spec2};

pub const MEDIA_TYPE: &str = "application/vnd.coreos.ignition+json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V2_2,
    /// 3.0 to 3.5.
    V3(u8),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VersionError {
    #[error(
        "ask for Ignition 2.2.0 or a later 2.x or 3.x, as in Accept: {MEDIA_TYPE};version=3.5.0"
    )]
    Unsupported,
    #[error("Ignition {version} cannot express {what}; boot from an image with a newer Ignition")]
    Inexpressible { version: Version, what: String },
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::V2_2 => f.write_str("2.2.0"),
            Self::V3(minor) => write!(f, "3.{minor}.0"),
        }
    }
}

impl Version {
    /// The newest spec that a client can read, by its `Accept` header. A client that names no
    /// version is an old one, and gets 2.2.
    pub fn accepted(header: &str) -> Result<Self, VersionError> {
        let mut offers: Vec<_> = header.split(',').filter_map(offer).collect();
        if offers.is_empty() {
            return Ok(Self::V2_2);
        }
        offers.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let mut wanted = offers.into_iter().filter(|(_, quality)| *quality > 0.0);
        wanted.find_map(|(version, _)| Self::readable_by(version)).ok_or(VersionError::Unsupported)
    }

    fn readable_by(version: &str) -> Option<Self> {
        let mut numbers = version.split('.').map(|number| number.parse::<u8>().ok());
        // Ignition with an experimental spec reads the stable ones before it.
        let is_experimental = u8::from(version.ends_with("-experimental"));
        match (numbers.next()??, numbers.next()??.checked_sub(is_experimental)?) {
            (2, 2..) => Some(Self::V2_2),
            (3, minor) => Some(Self::V3(minor.min(NEWEST_MINOR))),
            _ => None,
        }
    }

    /// Converts a config of the newest spec to this one. It fails rather than drop a field.
    pub fn express(self, config: &Value) -> Result<Value, VersionError> {
        let cannot = |what: String| VersionError::Inexpressible { version: self, what };
        let minor = match self {
            Self::V2_2 => 0,
            Self::V3(minor) => minor,
        };
        let mut parsed = parse_as(config, minor).map_err(|why| cannot(why.to_string()))?;
        if let Some(field) = parsed.ignored.pop() {
            return Err(cannot(field));
        }
        parsed.config["ignition"]["version"] = self.to_string().into();
        match self {
            Self::V2_2 => spec2::from_spec3(parsed.config).map_err(|what| cannot(what.into())),
            Self::V3(_) => Ok(parsed.config),
        }
    }
}

/// The version and quality of one media range, if it is Ignition's and has a version.
fn offer(range: &str) -> Option<(&str, f32)> {
    let (media_type, parameters) = range.split_once(';')?;
    let parameter = |wanted: &str| {
        let mut pairs = parameters.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim().trim_matches('"'))
    };
    let quality = parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0);
    media_type.trim().eq_ignore_ascii_case(MEDIA_TYPE).then_some((parameter("version")?, quality))
}
