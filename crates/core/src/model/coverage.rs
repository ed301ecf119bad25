//! How much of a kind a source holds. "None seen" and "none exist" are different facts.

use super::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    /// Every object of the kind is here, even if that is none.
    Complete,
    /// Only these namespaces were collected.
    Partial(Vec<Name>),
    /// The source did not collect the kind.
    #[default]
    Absent,
    /// The API server refused to list it.
    Forbidden,
}

impl Coverage {
    /// Whether the source would show an object of the kind in this namespace.
    pub(crate) fn includes(&self, namespace: &Name) -> bool {
        match self {
            Self::Complete => true,
            Self::Partial(namespaces) => namespaces.contains(namespace),
            Self::Absent | Self::Forbidden => false,
        }
    }
}
