//! Lenient readers for the fields of a manifest. A value of the wrong type counts as unset.

use serde_json::Value;

use super::Name;

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A string that is not empty.
pub(crate) fn text(value: &Value) -> Option<Name> {
    value.as_str().filter(|text| !text.is_empty()).map(Name::from)
}

/// Like [`text`], but hand-written YAML may leave `true` or `1` unquoted.
pub(crate) fn scalar(value: &Value) -> Option<Name> {
    match value {
        Value::Bool(_) | Value::Number(_) => Some(value.to_string().into()),
        _ => text(value),
    }
}
