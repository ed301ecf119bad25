//! Values as people and redacting tools really write them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use osstream_core::model::{Labels, Name};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Serialize, Serializer};

use crate::quantity;

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A value that is read from its text, whether or not that was quoted.
trait Scalar: Sized {
    const EXPECTED: &str;
    fn read(text: &str) -> Option<Self>;
}

struct ScalarVisitor<T>(PhantomData<T>);

impl<'de, T: Scalar> Visitor<'de> for ScalarVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::read(text).ok_or_else(|| E::invalid_value(Unexpected::Other("value"), &self))
    }

    /// Unquoted, `[REDACTED]` is a sequence.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<T, A::Error> {
        match items.next_element::<String>() {
            Ok(Some(word)) if !word.is_empty() && is_redacted(&word) => self.visit_str(&word),
            _ => Err(de::Error::invalid_type(Unexpected::Seq, &self)),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<T, E> {
        self.visit_str("")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(ScalarVisitor(PhantomData))
            }
        }
    )*};
}

scalars!(Text, Int, Flag, Quantity);

/// A string; absent and empty are the same.
#[derive(Clone, Default, PartialEq)]
pub struct Text(Option<Name>);

impl Text {
    pub fn name(&self) -> Name {
        self.given().unwrap_or_default()
    }

    pub fn given(&self) -> Option<Name> {
        self.0.clone()
    }

    pub fn is(&self, text: &str) -> bool {
        &**self == text
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_deref().unwrap_or("")
    }
}

impl Scalar for Text {
    const EXPECTED: &str = "text";

    fn read(text: &str) -> Option<Self> {
        Some(Self((!text.is_empty()).then(|| text.into())))
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

pub fn names(texts: &[Text]) -> Vec<Name> {
    texts.iter().map(Text::name).collect()
}

/// A whole number, or none where it is absent or was redacted.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Int(pub Option<i64>);

impl Int {
    pub fn count(self) -> Option<u32> {
        self.0.map(|number| u32::try_from(number.max(0)).unwrap_or(u32::MAX))
    }
}

impl Scalar for Int {
    const EXPECTED: &str = "a whole number";

    fn read(text: &str) -> Option<Self> {
        match text.parse() {
            Ok(number) => Some(Self(Some(number))),
            Err(_) => is_redacted(text).then_some(Self(None)),
        }
    }
}

fn is_redacted(text: &str) -> bool {
    let word = text.trim_matches(['*', '<', '>', '[', ']']);
    ["", "hidden", "redacted"].iter().any(|mark| word.eq_ignore_ascii_case(mark))
}

/// A boolean, or a condition's status. `Unknown` is not true.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Flag(pub bool);

impl Scalar for Flag {
    const EXPECTED: &str = "true or false";

    fn read(text: &str) -> Option<Self> {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        (is("true") || is("false") || is("unknown") || is_redacted(text)).then(|| Self(is("true")))
    }
}

/// An amount in thousandths.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Quantity(pub u128);

impl Scalar for Quantity {
    const EXPECTED: &str = "a quantity, such as 500m or 2Gi";

    fn read(text: &str) -> Option<Self> {
        quantity::parse_milli(text).map(Self)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => serializer.collect_str(&(self.0 / 1000)),
            _ => serializer.collect_str(&format_args!("{}m", self.0)),
        }
    }
}

/// A small mapping, in the order written.
#[derive(Clone, Default, PartialEq)]
pub struct Map<V>(pub Vec<(Name, V)>);

impl<V> Map<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().rev().find(|(known, _)| &**known == key).map(|(_, value)| value)
    }
}

impl Map<Text> {
    pub fn labels(&self) -> Labels {
        self.0.iter().map(|(key, value)| (key.clone(), value.name())).collect()
    }
}

impl<'de, V: Deserialize<'de> + Default> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Map<V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Text, V>()? {
            self.0.push((key.name(), value));
        }
        Ok(self)
    }
}

impl<V: Serialize> Serialize for Map<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A value of which only its presence matters.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Present {}

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        de::IgnoredAny::deserialize(deserializer).map(|_| Self {})
    }
}
