//! YAML's `<<`, which fills a mapping from others.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Fault;

/// Takes and gives JSON. The mapping's own fields win, then a later `<<`, and within one `<<` the
/// earlier mapping.
pub fn resolve(mapping: &[u8]) -> Result<String, Fault> {
    let Fields(fields) = crate::wire::parse(mapping)?;
    let (merges, mut fields): (Vec<_>, Vec<_>) =
        fields.into_iter().partition(|(name, _)| name == "<<");
    let mut names: FxHashSet<_> = fields.iter().map(|(name, _)| name.clone()).collect();
    for (_, merge) in merges.iter().rev() {
        let sources = serde_json::from_str(merge.get())
            .or_else(|_| serde_json::from_str(merge.get()).map(|only| vec![only]))
            .map_err(|_| Fault::invalid("`<<` must merge mappings"))?;
        for Fields(source) in sources {
            let source: Vec<_> =
                source.into_iter().filter(|(name, _)| !names.contains(name)).collect();
            names.extend(source.iter().map(|(name, _)| name.clone()));
            fields.extend(source);
        }
    }
    let fields = fields.iter().map(|(name, value)| format!("{}:{value}", Value::from(&**name)));
    Ok(format!("{{{}}}", fields.collect::<Vec<_>>().join(",")))
}

/// A mapping's fields as written. Duplicates are kept, so that the document's parser can report
/// them.
struct Fields(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(field) = fields.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
