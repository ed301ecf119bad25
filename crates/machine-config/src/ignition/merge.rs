//! Ignition's merge, in which the later config wins.
//!
//! Ignition copies the whole sum for each config that it adds. Here the sum keeps an index of
//! each list, so a config costs only its own size.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::entries;
use super::schema::{CONFIG, Identity, Object, Shape};

/// A value, an object or a list, as the schema has it in that place.
#[derive(Default)]
pub(crate) struct Sum {
    value: Value,
    fields: BTreeMap<&'static str, Sum>,
    /// A removed entry leaves a gap, so that `positions` stays right.
    entries: Vec<Option<Sum>>,
    positions: HashMap<String, usize>,
}

impl Sum {
    /// Takes a config as `parse` gives it.
    pub fn add(&mut self, config: Value) {
        self.merge(&CONFIG, config);
    }

    pub fn finish(self) -> Value {
        let entries: Vec<_> = self.entries.into_iter().flatten().map(Self::finish).collect();
        let fields = self.fields.into_iter().map(|(name, sum)| (name.to_owned(), sum.finish()));
        let fields: Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
        match (entries.is_empty(), fields.is_empty()) {
            (false, _) => entries.into(),
            (_, false) => fields.into(),
            _ => self.value,
        }
    }

    fn merge(&mut self, shape: &Shape, later: Value) {
        match (shape, later) {
            (Shape::Object(object), Value::Object(fields)) => self.merge_object(object, fields),
            (Shape::List(shape, identity), Value::Array(entries)) => {
                entries.into_iter().for_each(|entry| self.merge_entry(shape, *identity, entry));
            }
            (_, value) => self.value = value,
        }
    }

    fn merge_object(&mut self, object: &Object, mut later: Map<String, Value>) {
        // A new body is not compressed just because the one that it replaces was.
        let is_plain = later.get("compression").is_some_and(|compression| compression == "");
        if is_plain || later.contains_key("source") {
            self.fields.remove("compression");
        }
        if is_plain {
            later.remove("compression");
        }
        for field in object.fields {
            let Some(value) = later.remove(field.name) else { continue };
            if let Shape::List(_, identity) = field.shape
                && object.rivals.contains(&field.name)
            {
                for key in entries(&value).filter_map(|entry| identity.of(entry)) {
                    let rivals = (self.fields.iter_mut())
                        .filter(|(name, _)| **name != field.name && object.rivals.contains(name));
                    rivals.for_each(|(_, list)| list.remove(&key));
                }
            }
            self.fields.entry(field.name).or_default().merge(&field.shape, value);
        }
    }

    fn merge_entry(&mut self, shape: &Shape, identity: Identity, later: Value) {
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
