//! How objects are named and labelled.

#![expect(clippy::derived_hash_with_manual_eq, reason = "the comparisons only take a shortcut")]

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A shared string: thousands of pods name the same namespace, node and labels.
pub type Name = Arc<str>;

/// Compares and orders a struct by its fields, as `derive` does, but does not read two that are one
/// allocation. Most equal names are, and a large plan compares little else.
macro_rules! compare_shared {
    ($type:ty: $($field:tt),+) => {
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                $((Arc::ptr_eq(&self.$field, &other.$field) || self.$field == other.$field))&&+
            }
        }

        impl Ord for $type {
            fn cmp(&self, other: &Self) -> Ordering {
                Ordering::Equal$(.then_with(|| match Arc::ptr_eq(&self.$field, &other.$field) {
                    true => Ordering::Equal,
                    false => self.$field.cmp(&other.$field),
                }))+
            }
        }

        impl PartialOrd for $type {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }
    };
}

compare_shared!(Key: namespace, name);
compare_shared!(ObjectRef: kind, namespace, name);
compare_shared!(Labels: 0);

/// An object among its kind. The namespace is empty for cluster-scoped objects.
#[derive(Clone, Debug, Default, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: impl Into<Name>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }

    pub fn of_kind(&self, kind: impl Into<Name>) -> ObjectRef {
        ObjectRef::new(kind, self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// An object of any kind. The namespace is empty for cluster-scoped objects.
#[derive(Clone, Debug, Default, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectRef {
    /// Such as Pod or Deployment.
    pub kind: Name,
    /// Empty for a cluster-scoped object.
    #[serde(default)]
    pub namespace: Name,
    /// Its `metadata.name`.
    pub name: Name,
}

impl ObjectRef {
    pub fn new(kind: impl Into<Name>, namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster_scoped(kind: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self::new(kind, "", name)
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

/// Labels, sorted by key and cheap to clone.
#[derive(Clone, Debug, Default, Eq, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        let at = self.0.binary_search_by(|(k, _)| (**k).cmp(key)).ok()?;
        Some(&self.0[at].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These labels with one added or replaced.
    pub fn with(&self, key: impl Into<Name>, value: impl Into<Name>) -> Self {
        self.0.iter().cloned().chain([(key.into(), value.into())]).collect()
    }
}

/// Where a key repeats, the last value wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> =
            pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|later, first| later.0 == first.0);
        Self(pairs.into())
    }
}

/// Lower-case letters, digits and inner hyphens. The greatest length depends on what it names.
pub fn is_dns_label(text: &str) -> bool {
    !text.is_empty()
        && text.trim_matches('-') == text
        && text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
}

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.split('.').all(is_dns_label)
}
