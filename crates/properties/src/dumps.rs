//! Properties of the reader: detecting a file's format, and splitting JSON and YAML into objects.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use osstream_core::status::status;
use osstream_ingest::{load, load_raw, read_documents, to_yaml};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// The size of the reader's buffer, and of the parts in which it hands on a YAML list.
const BUFFER_BYTES: usize = 64 << 10;
const YAML_PART_BYTES: usize = 128 << 10;
/// With the wrapping that these checks add, a value stays within the reader's limit of nesting.
const MOST_BRACKETS: usize = 100;

fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn objects(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let file = file(bytes);
    load_raw(&[file.path().into()], &|_| true).map_err(|error| {
        let (error, name) = (error.to_string(), file.path().to_str().unwrap());
        assert!(error.contains(name), "the error does not name the file: {error}");
        error
    })
}

/// Any bytes give a model or an error, and a text gives the same objects however it was saved.
pub fn dump(bytes: &[u8]) {
    if let Ok(source) = load(&[file(bytes).path().into()]) {
        let counted = status(&source.clusters).nodes.len();
        assert_eq!(counted, source.clusters.iter().map(|c| c.nodes.len()).sum::<usize>());
    }
    let plain = objects(bytes).ok();
    let is_text = |text: &&str| text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace());
    let Some(text) = str::from_utf8(bytes).ok().filter(is_text) else { return };
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(bytes).unwrap();
    assert_eq!(objects(&gzip.finish().unwrap()).ok(), plain, "gzip");
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    assert_eq!(objects(&Vec::from_iter(utf16)).ok(), plain, "UTF-16");
}

/// The reader agrees with serde_json, in each form of list and wherever its buffer ends.
pub fn json(text: &str) {
    let ours = read_documents(text);
    if text.starts_with("{\"")
        && let Ok(documents) = &ours
    {
        let first = serde_json::Deserializer::from_str(text).into_iter::<Value>().next();
        assert_eq!(first.unwrap().ok().as_ref(), documents.first());
    }
    let Ok(value) = serde_json::from_str::<Value>(text) else { return };
    if text.matches(['[', '{']).count() > MOST_BRACKETS {
        return;
    }
    if value.is_object() {
        assert_eq!(ours, Ok(vec![value.clone()]));
    }
    let expected = Ok(vec![json!({"apiVersion": "v1", "kind": "Secret", "data": value}); 2]);
    let typed = format!(r#"{{"data":{text},"apiVersion":"v1","kind":"Secret"}}"#);
    let bare = format!(r#"{{"data":{text}}}"#);
    let cut_at = text.bytes().map(usize::from).sum::<usize>() % typed.len();
    let padding = " ".repeat(BUFFER_BYTES - 1 - cut_at.min(BUFFER_BYTES - 1));
    for form in [
        format!("{typed}{typed}"),
        format!("[{padding}{typed},{typed}]"),
        format!(r#"{{"apiVersion":"v1","items":[{typed},{typed}],"kind":"List"}}"#),
        format!(r#"{{"items":[{bare},{bare}],"apiVersion":"v1","kind":"SecretList"}}"#),
    ] {
        assert_eq!(objects(form.as_bytes()), expected, "{}", form.replace(&padding, " "));
    }
}

/// Any value that is read comes back the same after it is written as YAML.
pub fn yaml(text: &str) {
    let Ok(mut values) = read_documents(text) else { return };
    if text.matches(['[', '{', '-', ':', '?']).count() > MOST_BRACKETS {
        return;
    }
    values.extend([text.into(), json!({text: 1})]);
    for value in values {
        let document = json!({"spec": value});
        let written = to_yaml(&document).unwrap();
        assert_eq!(read_documents(&written), Ok(vec![document]), "{written}");
    }
}

/// `text` is the items of a YAML list. Reading the list in parts gives the same items as reading it
/// whole.
pub fn yaml_list(text: &str) {
    let long = "a".repeat(YAML_PART_BYTES);
    let first = format!("- apiVersion: v1\n  kind: Secret\n  data: '{long}'\n");
    let list = format!("apiVersion: v1\nitems:\n{first}{text}\nkind: List\n");
    let Ok([whole]) = <[Value; 1]>::try_from(read_documents(&list).unwrap_or_default()) else {
        return;
    };
    let Some(items) = whole["items"].as_array().filter(|_| whole["kind"] == "List") else { return };
    let is_secret = |item: &Value| item["apiVersion"] == "v1" && item["kind"] == "Secret";
    // A field that is given twice has no one meaning.
    let is_once = |field| text.matches(field).count() < items.len();
    if items.iter().all(is_secret) && is_once("kind") && is_once("apiVersion") && is_once("items") {
        let cut = objects(list.as_bytes());
        let shown = |items| format!("{items:?}").replace(&long, "…");
        assert!(cut.as_ref() == Ok(items), "{}\n{}", shown(cut.clone()), shown(Ok(items.clone())));
    }
}
