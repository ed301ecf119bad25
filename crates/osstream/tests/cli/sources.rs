//! What the command line makes of good, partial and broken sources.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Run, checkout, osstream};

fn shop() -> Vec<Value> {
    osstream_ingest::load_raw(&[checkout().join("examples/shop")], &|_| true).unwrap()
}

fn list(items: impl IntoIterator<Item = Value>) -> String {
    let list = json!({"apiVersion": "v1", "items": Value::from_iter(items), "kind": "List"});
    osstream_ingest::to_yaml(&list).unwrap()
}

const PLAN: [&str; 7] = ["plan", "workers", "--to", "rhel-10", "-o", "json", "-f"];

fn plan(source: &Path) -> Run {
    osstream(&[&PLAN[..], &[source.to_str().unwrap()]].concat())
}

fn plan_text(text: impl AsRef<[u8]>) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved.yaml"), text).unwrap();
    plan(&folder.path().join("saved.yaml"))
}

#[test]
fn what_powershell_saved_gives_the_same_plan_through_standard_input() {
    let text = format!("\u{FEFF}Warning: deprecated\n{}", list(shop())).replace('\n', "\r\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let mut piped = Command::new(env!("CARGO_BIN_EXE_osstream"));
    let piped = piped.args(PLAN).arg("-").stdin(File::open(&file).unwrap()).output().unwrap();
    assert!(piped.status.success(), "{piped:?}");
    let expected = plan(Path::new("examples/shop")).exits(0).json();
    assert_eq!(serde_json::from_slice::<Value>(&piped.stdout).unwrap(), expected);
}

#[test]
fn a_broken_source_exits_2_with_its_file_and_line() {
    let cut: String = list(shop()).split_inclusive('\n').take(200).collect();
    for (text, place) in
        [("", "line 1"), ("kind: Node\nmetadata: 'a\n", "line 2"), (&cut, "line 200")]
    {
        let run = plan_text(text).exits(2);
        assert!(run.stderr.contains(&format!("saved.yaml, {place}: ")), "{}", run.stderr);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_source_that_lacks_a_kind_exits_3_with_the_command_that_collects_it() {
    for kind in ["Node", "Pod", "PodDisruptionBudget", "PersistentVolumeClaim", "PersistentVolume"]
    {
        let run = plan_text(list(shop().into_iter().filter(|object| object["kind"] != kind)));
        assert_eq!(run.code, 3, "without {kind}: {}{}", run.stdout, run.stderr);
        assert_eq!(run.json()["plans"][0]["verdict"], "incomplete");
        assert!(run.stdout.contains("osstream snapshot"), "{}", run.stdout);
    }
}

#[test]
fn a_source_with_the_pods_of_only_some_namespaces_exits_3() {
    let is_kept =
        |object: &Value| object["kind"] != "Pod" || object["metadata"]["namespace"] == "shop";
    plan_text(list(shop().into_iter().filter(is_kept))).exits(3);
}

#[test]
fn a_skipped_template_is_a_note_beside_the_result() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("shop.yaml"), list(shop())).unwrap();
    fs::write(folder.path().join("pod.yaml"), "kind: Pod\nmetadata:\n  name: {{ .Name }}\n")
        .unwrap();
    let run = plan(folder.path()).exits(0);
    assert_eq!(run.json()["plans"][0]["verdict"], "ready");
    assert!(run.stderr.contains("pod.yaml: it is a template"), "{}", run.stderr);
}
