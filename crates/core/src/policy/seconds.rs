//! A length of time, as people write it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Error;
use crate::text::{span, unquoted};

/// `90s`, `30m`, `1h30m`; a bare number is seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Seconds(pub u64);

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }
}

impl FromStr for Seconds {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let with_unit = || u64::try_from(text.parse::<jiff::SignedDuration>().ok()?.as_secs()).ok();
        // Plain seconds are parsed first: a stored value may exceed the range of `SignedDuration`.
        (text.strip_suffix('s').unwrap_or(text).parse().ok().or_else(with_unit).map(Self))
            .ok_or(Error::BadDuration)
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&span(self.duration()))
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}s", self.0))
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        unquoted(&Value::deserialize(deserializer)?).parse().map_err(serde::de::Error::custom)
    }
}
