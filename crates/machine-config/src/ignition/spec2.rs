//! Conversion between Ignition's specs 2 and 3. Fields that both have are passed through, and
//! validated as spec 3.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::parse::{Invalid, is_blank};
use super::{entries, text};

const ROOT: &str = "root";
const NODES: [&str; 3] = ["directories", "files", "links"];

type Fields = Map<String, Value>;

fn objects<'a>(
    config: &'a mut Value,
    list: &str,
) -> impl Iterator<Item = &'a mut Fields> + use<'a> {
    let entries = config.pointer_mut(list).and_then(Value::as_array_mut);
    entries.into_iter().flatten().filter_map(Value::as_object_mut)
}

fn rename_reference_list(config: &mut Value, from: &str, to: &str) {
    if let Some(Value::Object(references)) = config.pointer_mut("/ignition/config")
        && let Some(list) = references.remove(from)
    {
        references.insert(to.into(), list);
    }
}

/// Moves the fields of an inner object up into this one.
fn lift(object: &mut Fields, inner: &str) {
    if let Some(Value::Object(fields)) = object.remove(inner) {
        object.extend(fields);
    }
}

pub(super) fn to_spec3(config: &Value) -> Result<Value, Invalid> {
    if !is_blank(&config["networkd"]) {
        return Err(Invalid::at("networkd", "spec 3 has none; write these units as files"));
    }
    let mut config = config.clone();
    rename_reference_list(&mut config, "append", "merge");
    for list in NODES {
        for node in objects(&mut config, &format!("/storage/{list}")) {
            if node.remove("filesystem").is_some_and(|name| name != ROOT && !is_blank(&name)) {
                let place = format!("storage.{list}[{}]", node.get("path").map_or("", text));
                return Err(Invalid::at(place, "only the filesystem root converts; use spec 3"));
            }
        }
    }
    objects(&mut config, "/storage/files").for_each(file_to_spec3);
    if let Some(Value::Array(files)) = config.pointer_mut("/storage/files") {
        drop_replaced(files);
    }
    for disk in objects(&mut config, "/storage/disks") {
        let partitions = disk.get_mut("partitions").and_then(Value::as_array_mut);
        for partition in partitions.into_iter().flatten().filter_map(Value::as_object_mut) {
            let sectors = ["size", "start"].map(|field| partition.remove(field));
            if sectors.iter().flatten().any(|count| count != 0 && !count.is_null()) {
                let problem = "sizes in sectors do not convert; use sizeMiB and startMiB";
                return Err(Invalid::at("storage.disks", problem));
            }
        }
    }
    if let Some(Value::Array(filesystems)) = config.pointer_mut("/storage/filesystems") {
        // One without `mount` only gives a name to a path.
        filesystems.retain(|filesystem| !filesystem["mount"].is_null());
    }
    for filesystem in objects(&mut config, "/storage/filesystems") {
        filesystem.remove("name");
        lift(filesystem, "mount");
        lift(filesystem, "create");
        if let Some(force) = filesystem.remove("force") {
            filesystem.insert("wipeFilesystem".into(), force);
        }
    }
    objects(&mut config, "/passwd/users").for_each(|user| lift(user, "create"));
    for unit in objects(&mut config, "/systemd/units") {
        if unit.remove("enable").is_some_and(|enable| enable == true) {
            unit.entry("enabled").or_insert(true.into());
        }
    }
    Ok(config)
}

fn file_to_spec3(file: &mut Fields) {
    let mut contents = file.remove("contents").filter(|c| !c.is_null()).unwrap_or(json!({}));
    if contents.is_object() && is_blank(&contents["source"]) {
        contents["source"] = "data:,".into();
    }
    if file.remove("append").is_some_and(|append| append == true) {
        file.insert("append".into(), json!([contents]));
    } else {
        file.insert("contents".into(), contents);
        file.entry("overwrite").or_insert(true.into());
    }
}

/// In spec 2 a path may be written several times, and the last contents win.
fn drop_replaced(files: &mut Vec<Value>) {
    let path = |file: &Value| text(&file["path"]).to_owned();
    let whole = files.iter().enumerate().filter(|(_, file)| file["append"].is_null());
    let last: HashMap<_, _> = whole.map(|(index, file)| (path(file), index)).collect();
    let mut indexes = 0..;
    files.retain(|file| indexes.next() >= last.get(&path(file)).copied());
}

/// Converts a valid config of spec 3.0 to spec 2.2. The error names what spec 2.2 cannot express.
pub(super) fn from_spec3(mut config: Value) -> Result<Value, &'static str> {
    let storage = &config["storage"];
    if entries(&storage["filesystems"]).any(|filesystem| !is_blank(&filesystem["path"])) {
        return Err("the path of a filesystem");
    }
    let mut partitions = entries(&storage["disks"]).flat_map(|disk| entries(&disk["partitions"]));
    let newer = ["sizeMiB", "startMiB", "shouldExist", "wipePartitionEntry"];
    if partitions.any(|partition| newer.iter().any(|field| !partition[field].is_null())) {
        return Err("the size, start or removal of a partition");
    }

    rename_reference_list(&mut config, "merge", "append");
    if let Some(Value::Array(files)) = config.pointer_mut("/storage/files") {
        *files = files.iter().flat_map(file_to_spec2).collect();
    }
    for list in NODES {
        for node in objects(&mut config, &format!("/storage/{list}")) {
            node.insert("filesystem".into(), ROOT.into());
        }
    }
    for filesystem in objects(&mut config, "/storage/filesystems") {
        let mount = std::mem::take(filesystem);
        filesystem.insert("mount".into(), mount.into());
    }
    config["ignition"]["version"] = "2.2.0".into();
    Ok(config)
}

/// One entry for the body, and one for each fragment. A file with no body is only touched, which
/// in spec 2 is to append nothing.
fn file_to_spec2(file: &Value) -> Vec<Value> {
    let entry = |contents: &Value, appends: bool| {
        let mut entry = file.clone();
        entry["contents"] = contents.clone();
        entry["append"] = appends.into();
        entry["overwrite"] = (!appends && file["overwrite"] == true).into();
        entry
    };
    let first = match file["contents"]["source"].is_null() {
        false => Some(entry(&file["contents"], false)),
        true => file["append"].is_null().then(|| entry(&json!({"source": "data:,"}), true)),
    };
    first.into_iter().chain(entries(&file["append"]).map(|part| entry(part, true))).collect()
}
