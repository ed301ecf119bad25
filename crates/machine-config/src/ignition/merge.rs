//! Ignition's merge, in which the later config wins.
//!
//! Ignition copies the whole sum for each config that it adds. Here the sum keeps an index of
//! each list, so a config costs only its own size.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::entries;
use super::schema::{CONFIG, Identity, Object, Shape};

/// As the schema has it in that place. There is one for each value, so it is kept small.
pub(crate) enum Sum {
    Value(Value),
    Object(Fields),
    List(Box<List>),
}

/// An object has too few fields to repay an index.
type Fields = Vec<(&'static str, Sum)>;

#[derive(Default)]
pub(crate) struct List {
    /// A removed entry leaves a gap, so that `positions` stays right.
    entries: Vec<Option<Sum>>,
    positions: HashMap<String, usize>,
}

impl Default for Sum {
    fn default() -> Self {
        Self::Value(Value::Null)
    }
}

impl Sum {
    /// Takes a config as `parse` gives it.
    pub fn add(&mut self, config: Value) {
        self.merge(&CONFIG, config);
    }

    pub fn finish(self) -> Value {
        match self {
            Self::Value(value) => value,
            Self::Object(fields) => {
                let fields = fields.into_iter().map(|(name, sum)| (name.to_owned(), sum.finish()));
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
            && object.rivals.contains(&field.name)
        {
            for (name, rival) in fields.iter_mut().filter(|(name, _)| *name != field.name) {
                if let (Sum::List(rival), true) = (rival, object.rivals.contains(name)) {
                    let keys = entries(&value).filter_map(|entry| identity.of(entry));
                    keys.for_each(|key| rival.remove(&key));
                }
            }
        }
        let position = fields.iter().position(|(name, _)| *name == field.name);
        let position = position.unwrap_or_else(|| {
            fields.push((field.name, Sum::default()));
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
