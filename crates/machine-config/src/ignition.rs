//! Ignition configs, in spec 2 or 3.
//!
//! [`read`] is lenient, and finds the files and units of whatever a dump holds. [`canonical`] is as
//! strict as Ignition, and is for configs that hosts will get.

mod merge;
mod parse;
mod rules;
mod schema;
mod spec2;
mod version;

use serde_json::{Value, json};

pub(crate) use self::merge::Merged;
pub use self::parse::Invalid;
pub(crate) use self::parse::parse;
pub use self::version::{MEDIA_TYPE, Version, VersionError};
use crate::contents::{ContentError, Decoder, data_url_of};

/// The spec of every rendered config.
pub const NEWEST: &str = "3.5.0";
const NEWEST_MINOR: schema::Minor = 5;

/// A MachineConfig's `spec.config`, validated and in the newest spec, without unknown or empty
/// fields.
pub fn canonical(config: Option<&Value>) -> Result<Value, Invalid> {
    let mut merged = Merged::default();
    merged.add(parse(config)?.config);
    Ok(merged.finish())
}

pub(crate) fn inline_file(path: &str, mode: u32, body: &[u8]) -> Value {
    json!({"path": path, "mode": mode, "overwrite": true, "contents": {"source": data_url_of(body)}})
}

/// The entries of a list; none if the list is absent.
pub(crate) fn entries(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// It has no `Debug`, so that a body cannot slip into a log.
#[derive(Default)]
pub struct Config {
    pub files: Vec<File>,
    pub units: Vec<Unit>,
    /// The config merges in, or is replaced by, remote configs that are not included here.
    pub refers_to_others: bool,
}

pub struct File {
    pub path: String,
    pub body: Result<Vec<u8>, ContentError>,
    /// The body is added to what the path already holds.
    pub appends: bool,
}

/// A unit with contents, or a drop-in.
pub struct Unit {
    /// Relative to systemd's directory: `a.service`, or `a.service.d/10-b.conf`.
    pub name: String,
    /// Empty for a masked unit, which never runs.
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IgnitionError {
    #[error("it is not an Ignition config")]
    NotIgnition,
    #[error("its Ignition version is neither 2 nor 3")]
    Version,
}

/// Reads a MachineConfig's `spec.config`, which may be absent.
pub fn read(config: &Value) -> Result<Config, IgnitionError> {
    if !config.is_object() && !config.is_null() {
        return Err(IgnitionError::NotIgnition);
    }
    let config = &in_lower_case(config);
    let version = config["ignition"]["version"].as_str().unwrap_or("");
    if !matches!(version.split('.').next(), Some("" | "2" | "3")) {
        return Err(IgnitionError::Version);
    }
    let mut decoder = Decoder::new();
    let files = items(&config["storage"]["files"])?.iter().map(|entry| file(entry, &mut decoder));
    let mut units = Vec::new();
    for entry in items(&config["systemd"]["units"])? {
        read_unit(entry, &mut units)?;
    }
    let others = &config["ignition"]["config"];
    let references = items(&others["merge"])?.iter().chain(items(&others["append"])?);
    Ok(Config {
        files: files.collect::<Result<_, _>>()?,
        units,
        refers_to_others: (references.chain([&others["replace"]]))
            .any(|other| other["source"].as_str().is_some_and(|source| !source.is_empty())),
    })
}

/// Ignition matches names in any case, so a host would get the files under `Storage:` too.
fn in_lower_case(value: &Value) -> Value {
    match value {
        Value::Object(fields) => (fields.iter().filter(|(_, value)| !value.is_null()))
            .map(|(name, value)| (name.to_ascii_lowercase(), in_lower_case(value)))
            .collect(),
        Value::Array(entries) => entries.iter().map(in_lower_case).collect(),
        scalar => scalar.clone(),
    }
}

fn file(entry: &Value, decoder: &mut Decoder) -> Result<File, IgnitionError> {
    let path = entry["path"].as_str().ok_or(IgnitionError::NotIgnition)?;
    // Spec 2 has a flag for appending, and spec 3 a list of further bodies.
    let only_fragments =
        entries(&entry["append"]).len() > 0 && entry["contents"]["source"].is_null();
    Ok(File {
        path: clean(path),
        body: decoder.decode_file(entry),
        appends: entry["append"] == true || only_fragments,
    })
}

fn read_unit(entry: &Value, units: &mut Vec<Unit>) -> Result<(), IgnitionError> {
    let name_of = |entry: &Value| entry["name"].as_str().map(str::to_owned);
    let unit = name_of(entry).ok_or(IgnitionError::NotIgnition)?;
    let masked = entry["mask"] == true;
    let body_of = |entry: &Value| match masked {
        true => Some(String::new()),
        false => entry["contents"].as_str().map(str::to_owned),
    };
    for drop_in in items(&entry["dropins"])? {
        let name = name_of(drop_in).ok_or(IgnitionError::NotIgnition)?;
        units.extend(body_of(drop_in).map(|body| Unit { name: format!("{unit}.d/{name}"), body }));
    }
    units.extend(body_of(entry).map(|body| Unit { name: unit, body }));
    Ok(())
}

fn items(list: &Value) -> Result<&[Value], IgnitionError> {
    match list {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => Err(IgnitionError::NotIgnition),
    }
}

/// One spelling for each path, so that `/etc//a` replaces `/etc/a`.
fn clean(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(config: &Value) -> Vec<(String, String, bool)> {
        let text = |file: &File| String::from_utf8(file.body.clone().unwrap()).unwrap();
        read(config).unwrap().files.iter().map(|f| (f.path.clone(), text(f), f.appends)).collect()
    }

    #[test]
    fn both_specs_give_the_same_files() {
        let two = json!({"ignition": {"version": "2.2.0"}, "storage": {"files": [
            {"filesystem": "root", "path": "/etc/a", "contents": {"source": "data:,one%20two"}},
            {"filesystem": "root", "path": "/etc/b", "append": true, "contents": {"source": "data:,b"}},
        ]}});
        let three = json!({"ignition": {"version": "3.5.0"}, "storage": {"files": [
            {"path": "/etc//x/../a", "contents": {"source": "data:,one"}, "append": [{"source": "data:,%20two"}]},
            {"path": "/etc/b", "append": [{"source": "data:,b"}]},
        ]}});
        let expected =
            [("/etc/a".into(), "one two".into(), false), ("/etc/b".into(), "b".into(), true)];
        assert_eq!(files(&two), expected);
        assert_eq!(files(&three), expected);
    }

    #[test]
    fn names_are_read_in_any_case() {
        let file = json!({"Path": "/etc/A", "Contents": {"SOURCE": "data:,B"}});
        let config = json!({"Storage": {"Files": [file]}});
        assert_eq!(files(&config), [("/etc/A".into(), "B".into(), false)]);
    }

    #[test]
    fn units_come_with_their_drop_ins() {
        let config = json!({"systemd": {"units": [
            {"name": "a.service", "contents": "A", "dropins": [{"name": "1.conf", "contents": "B"}]},
            {"name": "only-enabled.service", "enabled": true},
            {"name": "masked.service", "mask": true, "contents": "C"},
        ]}});
        let units = read(&config).unwrap().units;
        let units: Vec<_> = units.iter().map(|unit| (&*unit.name, &*unit.body)).collect();
        assert_eq!(
            units,
            [("a.service.d/1.conf", "B"), ("a.service", "A"), ("masked.service", "")]
        );
    }

    #[test]
    fn refuses_what_it_would_misread() {
        for (config, error) in [
            (json!("REDACTED"), IgnitionError::NotIgnition),
            (json!({"storage": {"files": "REDACTED"}}), IgnitionError::NotIgnition),
            (json!({"storage": {"files": [{"mode": 420}]}}), IgnitionError::NotIgnition),
            (json!({"ignition": {"version": "4.0.0"}}), IgnitionError::Version),
        ] {
            assert_eq!(read(&config).err(), Some(error), "{config}");
        }
    }

    #[test]
    fn notices_configs_from_elsewhere() {
        let with =
            |others| read(&json!({"ignition": {"config": others}})).unwrap().refers_to_others;
        assert!(with(json!({"merge": [{"source": "https://example.com/a.ign"}]})));
        assert!(!with(json!({"replace": {"source": null, "verification": {}}})));
    }
}
