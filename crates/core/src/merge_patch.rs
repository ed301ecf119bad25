//! JSON merge patches.

use serde_json::Value;

/// The merge patch that turns one document into the other, and touches no other field.
pub fn difference(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed =
        from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed =
        (to.iter().filter(|(key, value)| from.get(*key) != Some(value))).map(|(key, value)| {
            (key.clone(), difference(from.get(key).unwrap_or(&Value::Null), value))
        });
    removed.chain(changed).collect()
}

pub fn merged(document: &Value, patch: &Value) -> Value {
    let mut document = document.clone();
    json_patch::merge(&mut document, patch);
    document
}

/// A document with only the fields at these JSON pointers.
pub(crate) fn only<'a>(document: &Value, pointers: impl IntoIterator<Item = &'a str>) -> Value {
    let mut kept = Value::Object(Default::default());
    for pointer in pointers {
        if let Some(value) = document.pointer(pointer) {
            json_patch::merge(&mut kept, &at(pointer, value.clone()));
        }
    }
    kept
}

/// The merge patch that sets the field at a JSON pointer without escapes.
pub fn at(pointer: &str, value: Value) -> Value {
    let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
    keys.fold(value, |inner, key| Value::from_iter([(key, inner)]))
}
