//! Ignition's merge, in which the later config wins.
//!
//! Ignition copies the whole result for each config that it adds. Here the result keeps an index of
//! each list, so adding a config takes time in proportion to that config's size.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::entries;
use super::schema::{CONFIG, Identity, Object, Shape};

/// The merge so far, as a tree shaped like the schema. There is one node for each value, so the
/// type is kept small.
pub(crate) enum Merged {
    Value(Value),
    Object(Fields),
    List(Box<List>),
}

/// An object has so few fields that a linear search is fastest.
type Fields = Vec<(&'static str, Merged)>;

#[derive(Default)]
pub(crate) struct List {
    /// A removed entry leaves a gap, so that `positions` stays right.
    entries: Vec<Option<Merged>>,
    positions: HashMap<String, usize>,
}

impl Default for Merged {
    fn default() -> Self {
        Self::Value(Value::Null)
    }
}

impl Merged {
    /// Merges in a config that `parse` has returned.
    pub fn add(&mut self, config: Value) {
        self.merge(&CONFIG, config);
    }

    pub fn finish(self) -> Value {
        match self {
            Self::Value(value) => value,
            Self::Object(fields) => {
                let fields =
                    fields.into_iter().map(|(name, merged)| (name.to_owned(), merged.finish()));
                let fields: Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
                if fields.is_empty() { Value::Null } else { fields.into() }
            }
            Self::List(list) => {
                let all: Vec<_> = list.entries.into_iter().flatten().map(Self::finish).collect();
                if all.is_empty() { Value::Null } else { all.into() }
            }
        }
    }

    fn merge(&mut self, shape: &Shape, later: Value) {
        *self = match (std::mem::take(self), shape, later) {
            (earlier, Shape::Object(object), Value::Object(later)) => {
                let mut fields = match earlier {
                    Self::Object(fields) => fields,
                    _ => Vec::with_capacity(later.len()),
                };
                merge_fields(&mut fields, object, later);
                Self::Object(fields)
            }
            (earlier, Shape::List(shape, identity), Value::Array(later)) => {
                let mut list = if let Self::List(list) = earlier { list } else { Box::default() };
                later.into_iter().for_each(|entry| list.merge(shape, *identity, entry));
                Self::List(list)
            }
            (earlier, _, Value::Null) => earlier,
            (_, _, value) => Self::Value(value),
        };
    }
}

fn merge_fields(fields: &mut Fields, object: &Object, mut later: Map<String, Value>) {
    // A new body is not compressed just because the one that it replaces was.
    let is_plain = later.get("compression").is_some_and(|compression| compression == "");
    if is_plain || later.contains_key("source") {
        fields.retain(|(name, _)| *name != "compression");
    }
    if is_plain {
        later.remove("compression");
    }
    for field in object.fields {
        let Some(value) = later.remove(field.name) else { continue };
        if let Shape::List(_, identity) = field.shape
            && object.shared_keys.contains(&field.name)
        {
            for (name, other) in fields.iter_mut().filter(|(name, _)| *name != field.name) {
                if let (Merged::List(other), true) = (other, object.shared_keys.contains(name)) {
                    let keys = entries(&value).filter_map(|entry| identity.of(entry));
                    keys.for_each(|key| other.remove(&key));
                }
            }
        }
        let position = fields.iter().position(|(name, _)| *name == field.name);
        let position = position.unwrap_or_else(|| {
            fields.push((field.name, Merged::default()));
            fields.len() - 1
        });
        fields[position].1.merge(&field.shape, value);
    }
}

impl List {
    fn merge(&mut self, shape: &Shape, identity: Identity, later: Value) {
        let end = self.entries.len();
        let position = match identity.of(&later) {
            Some(key) if identity == Identity::Header && later["value"].is_null() => {
                return self.remove(&key);
            }
            Some(key) => *self.positions.entry(key).or_insert(end),
            None => end,
        };
        if position == end {
            self.entries.push(None);
        }
        self.entries[position].get_or_insert_default().merge(shape, later);
    }

    fn remove(&mut self, key: &str) {
        if let Some(position) = self.positions.remove(key) {
            self.entries[position] = None;
        }
    }
}
