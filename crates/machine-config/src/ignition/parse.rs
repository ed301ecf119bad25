//! Validates an Ignition config of any supported version, and normalizes it to the newest spec.

use std::collections::HashSet;
use std::fmt;

use serde_json::{Map, Value};

use super::merge::Merged;
use super::schema::{CONFIG, Identity, Minor, Object, Shape};
use super::{NEWEST, NEWEST_MINOR, entries, spec2, text};
use crate::contents::{ContentError, Decoder};

const UNIT_DIRECTORY: &str = "/etc/systemd/system";

/// Where an Ignition config is wrong, and how. It quotes names and paths, but no other value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Invalid {
    place: String,
    problem: String,
}

impl Invalid {
    pub(super) fn at(place: impl ToString, problem: impl ToString) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

pub(crate) struct Parsed {
    /// The config without unknown fields, nulls, or empty objects and lists. Empty strings stay.
    pub config: Value,
    /// The fields that its version does not have, which Ignition skips.
    pub ignored: Vec<String>,
}

/// Reads a MachineConfig's `spec.config`, which may be absent.
pub(crate) fn parse(config: Option<&Value>) -> Result<Parsed, Invalid> {
    let config = config.unwrap_or(&Value::Null);
    let mut parsed = match text(&config["ignition"]["version"]) {
        "" if is_blank(config) => Parsed { config: Value::Null, ignored: Vec::new() },
        "2.0.0" | "2.1.0" | "2.2.0" | "2.3.0" | "2.4.0" => {
            // Spec 2 may repeat an entry, which a merge resolves.
            let mut reader = Reader { minor: 1, allows_repeats: true, ignored: Vec::new() };
            let mut merged = Merged::default();
            merged.add(reader.value(&CONFIG, &spec2::to_spec3(config)?, &Place::Root)?);
            Parsed { ignored: reader.ignored, ..parse_as(&merged.finish(), 1)? }
        }
        version => {
            let minor = (0..=NEWEST_MINOR).find(|minor| version == format!("3.{minor}.0"));
            let problem = format!("it must be one of 2.0.0 to 2.4.0, or 3.0.0 to {NEWEST}");
            parse_as(config, minor.ok_or_else(|| Invalid::at("ignition.version", problem))?)?
        }
    };
    parsed.config["ignition"]["version"] = NEWEST.into();
    Ok(parsed)
}

/// Parses the config as spec 3.`minor`, whichever version it names.
pub(super) fn parse_as(config: &Value, minor: Minor) -> Result<Parsed, Invalid> {
    let mut reader = Reader { minor, allows_repeats: false, ignored: Vec::new() };
    let config = reader.value(&CONFIG, config, &Place::Root)?;
    check_paths(&config)?;
    check_bodies(&config)?;
    Ok(Parsed { config, ignored: reader.ignored })
}

/// Go writes a config that was never set as empty objects, with no version.
pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(entries) => entries.is_empty(),
        other => other.is_null() || other == "",
    }
}

/// A path within a config, which is formatted only if there is an error.
enum Place<'a> {
    Root,
    Field(&'a Self, &'a str),
    Entry(&'a Self, &'a dyn fmt::Display),
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("config"),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Entry(list, label) => write!(f, "{list}[{label}]"),
        }
    }
}

struct Reader {
    minor: Minor,
    allows_repeats: bool,
    ignored: Vec<String>,
}

impl Reader {
    /// Null for what is absent or empty.
    fn value(&mut self, shape: &Shape, value: &Value, at: &Place) -> Result<Value, Invalid> {
        match (shape, value) {
            (_, Value::Null) | (Shape::Text, Value::String(_)) | (Shape::Flag, Value::Bool(_)) => {
                Ok(value.clone())
            }
            (Shape::Number, Value::Number(number)) if number.is_i64() => Ok(value.clone()),
            (Shape::Object(object), Value::Object(fields)) => self.object(object, fields, at),
            (Shape::List(entry, identity), Value::Array(all)) => {
                self.list(entry, *identity, all, at)
            }
            (Shape::Text, _) => Err(Invalid::at(at, "it must be a string; put it in quotes")),
            (Shape::Flag, _) => Err(Invalid::at(at, "it must be true or false, without quotes")),
            (Shape::Number, _) => Err(Invalid::at(at, "it must be a whole number, without quotes")),
            (Shape::Object(_), _) => Err(Invalid::at(at, "it must be an object")),
            (Shape::List(..), _) => Err(Invalid::at(at, "it must be a list")),
        }
    }

    fn object(
        &mut self,
        object: &Object,
        given: &Map<String, Value>,
        at: &Place,
    ) -> Result<Value, Invalid> {
        let mut read = Map::new();
        for (name, value) in given {
            let at = Place::Field(at, name);
            // Like every Go program, Ignition matches names in any case.
            let field = object.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
            match field.filter(|field| field.since <= self.minor) {
                Some(field) => match self.value(&field.shape, value, &at)? {
                    Value::Null => {}
                    value => drop(read.insert(field.name.into(), value)),
                },
                None if is_blank(value) => {}
                None => self.ignored.push(at.to_string()),
            }
        }
        if read.is_empty() {
            return Ok(Value::Null);
        }
        let read = Value::Object(read);
        (object.rule)(&read, self.minor).map_err(|problem| Invalid::at(at, problem))?;
        if !self.allows_repeats {
            check_repeats(object, &read, at)?;
        }
        Ok(read)
    }

    fn list(
        &mut self,
        shape: &Shape,
        identity: Identity,
        given: &[Value],
        at: &Place,
    ) -> Result<Value, Invalid> {
        let mut read = Vec::with_capacity(given.len());
        for (index, entry) in given.iter().enumerate() {
            let label = label(identity, index, entry);
            let at = Place::Entry(at, &label);
            match self.value(shape, entry, &at)? {
                Value::Null => return Err(Invalid::at(at, "it is empty; check its indentation")),
                entry => read.push(entry),
            }
        }
        Ok(if read.is_empty() { Value::Null } else { read.into() })
    }
}

fn label(identity: Identity, index: usize, entry: &Value) -> String {
    match identity {
        Identity::Named(field) if entry[field].is_string() => text(&entry[field]).into(),
        _ => index.to_string(),
    }
}

fn check_repeats(object: &Object, read: &Value, at: &Place) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    for field in object.fields {
        let Shape::List(_, identity) = field.shape else { continue };
        let list = if object.shared_keys.contains(&field.name) { "" } else { field.name };
        for (index, entry) in entries(&read[field.name]).enumerate() {
            if identity.of(entry).is_some_and(|key| !seen.insert((list, key))) {
                let (list, label) = (Place::Field(at, field.name), label(identity, index, entry));
                return Err(Invalid::at(Place::Entry(&list, &label), "it is listed twice"));
            }
        }
    }
    Ok(())
}

/// Nothing may be written through a link of the same config, or over one of its units.
fn check_paths(config: &Value) -> Result<(), Invalid> {
    let links: HashSet<_> =
        entries(&config["storage"]["links"]).map(|l| text(&l["path"])).collect();
    let mut units = HashSet::new();
    for unit in entries(&config["systemd"]["units"]) {
        let path = format!("{UNIT_DIRECTORY}/{}", text(&unit["name"]));
        let drop_ins = entries(&unit["dropins"]).filter(|d| !text(&d["contents"]).is_empty());
        units.extend(drop_ins.map(|drop_in| format!("{path}.d/{}", text(&drop_in["name"]))));
        units.extend((!text(&unit["contents"]).is_empty()).then_some(path));
    }
    for list in ["directories", "files", "links"] {
        for path in entries(&config["storage"][list]).map(|node| text(&node["path"])) {
            let invalid = |problem| Err(Invalid::at(format!("storage.{list}[{path}]"), problem));
            if path.match_indices('/').any(|(end, _)| links.contains(&path[..end])) {
                return invalid("it lies under a link; use the path that the link leads to");
            } else if units.contains(path) {
                return invalid("systemd.units writes the same path; keep one of the two");
            }
        }
    }
    Ok(())
}

/// Checks compressed file contents now, because Ignition would find damage only while a machine
/// boots.
fn check_bodies(config: &Value) -> Result<(), Invalid> {
    let mut decoder = Decoder::new();
    for file in entries(&config["storage"]["files"]) {
        let bodies = entries(&file["append"]).chain([&file["contents"]]);
        for body in bodies.filter(|body| body["compression"] == "gzip") {
            match decoder.decode(body) {
                Ok(_) | Err(ContentError::Remote) => {}
                Err(why) => {
                    return Err(Invalid::at(
                        format!("storage.files[{}]", text(&file["path"])),
                        why,
                    ));
                }
            }
        }
    }
    Ok(())
}
