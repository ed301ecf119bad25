//! One cluster, saved in every way that people save it, reads the same.

use osstream_core::model::Key;
use osstream_ingest::{Decoder, load, load_text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::*;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_form_reads_like_the_clean_one() {
    let expected = contents(&only_cluster(load(&[example("shop")])));
    let objects = shop_objects();
    let joined = |print: fn(&Value) -> String, between| {
        objects.iter().map(print).collect::<Vec<_>>().join(between)
    };
    let (as_yaml, as_json) = (yaml(&list(&objects)), pretty(&list(&objects)));
    let (first, second) = objects.split_at(objects.len() / 2);
    let (first, second) = (list(first), list(second));
    let warning = "Warning: v1 ComponentStatus is deprecated in v1.19+\n";
    let klog = "E1005 08:00:00.1 7 memcache.go:287] couldn't get resource list: {\"a\": [\n";
    let by_kind = objects.chunk_by(|a, b| a["kind"] == b["kind"]).map(|items| {
        typed_list(
            items[0]["apiVersion"].as_str().unwrap(),
            items[0]["kind"].as_str().unwrap(),
            items,
        )
    });
    let windows = format!("\u{FEFF}{}", as_yaml.replace('\n', "\r\n"));
    let members = [
        ("dump/a.yaml", yaml(&first)),
        ("dump/b.JSON", pretty(&second)),
        ("dump/c.log", "{".into()),
    ];
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("a YAML list", as_yaml.clone().into()),
        ("a JSON list", as_json.clone().into()),
        (
            "many documents",
            format!("%YAML 1.1\n---\n{}...\n---\n", joined(yaml, "--- # next\n")).into(),
        ),
        ("appended YAML", format!("{}{warning}{}", yaml(&first), yaml(&second)).into()),
        ("YAML, then JSON", format!("{}{}", yaml(&first), pretty(&second)).into()),
        ("JSON, then YAML", format!("{}{}", pretty(&first), yaml(&second)).into()),
        ("concatenated JSON", joined(pretty, "").into()),
        ("JSON on one line", joined(Value::to_string, "").into()),
        ("JSON documents", joined(pretty, "---\n").into()),
        ("a bare array", pretty(&json!(objects)).into()),
        ("a bare YAML sequence", yaml(&json!(objects)).into()),
        ("lists in a list", pretty(&json!([first, second])).into()),
        ("typed JSON lists", by_kind.clone().map(|list| pretty(&list)).collect::<String>().into()),
        ("typed YAML lists", by_kind.map(|list| yaml(&list)).collect::<String>().into()),
        ("warnings above YAML", format!("{warning}{klog}\n{as_yaml}").into()),
        ("warnings around JSON", format!("$ oc get all\n{warning}{klog}{as_json}{warning}").into()),
        ("everything twice", format!("{as_yaml}---\n{as_yaml}").into()),
        ("bare carriage returns", joined(yaml, "---\n").replace('\n', "\r").into()),
        ("a Markdown fence", format!("```yaml\n{as_yaml}```\n").into()),
        ("a comment above JSON", format!("// saved today\n{as_json}").into()),
        ("no last newline", as_yaml.trim_end().into()),
        ("BOM and CRLF", windows.clone().into()),
        ("two files with BOMs", format!("{windows}{windows}").into()),
        ("UTF-16LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16BE JSON", utf16(&format!("\u{FEFF}{as_json}"), u16::to_be_bytes)),
        ("gzip in two members", [gzip(yaml(&first)), gzip(yaml(&second))].concat()),
        ("zstd", zstd::encode_all(as_json.as_bytes(), 0).unwrap()),
        ("tar", tar(&members)),
        ("tar.gz", gzip(tar(&members))),
        ("zip", zip(&members)),
        ("a tar.gz in a zip", zip(&[("attachments/dump.tgz", gzip(tar(&members)))])),
        ("macOS' leftovers", tar(&[("a.yaml", as_yaml.as_str()), ("._a.yaml", "kind: Pod\n\0{")])),
    ];
    for (form, bytes) in forms {
        let source = load_file("saved", bytes).unwrap_or_else(|error| panic!("{form}: {error}"));
        assert_eq!(source.notes, [""; 0], "{form}");
        assert_eq!(contents(&only_cluster(Ok(source))), expected, "{form}");
    }
}

#[test]
fn an_encoding_without_a_bom_is_not_guessed() {
    let (as_yaml, as_json) = (yaml(&node("a", None)), pretty(&node("a", None)));
    let unmarked = utf16(&as_json, u16::to_le_bytes);
    for (bytes, line) in [
        (unmarked.clone(), 1),
        ([as_yaml.as_bytes(), b"note: caf\xE9\n"].concat(), as_yaml.lines().count() + 1),
        (b"{\"kind\": \"List\", \"items\": [\n{\"kind\": \"Pod\",\n\"a\": \"\xE9\"}]}".into(), 3),
    ] {
        let error = load_file("saved", bytes).unwrap_err().to_string();
        assert!(error.contains(&format!("saved, line {line}: ")), "{error}");
        assert!(error.split_once("; ").unwrap().1.contains("UTF-8"), "{error}");
    }
    let notes = load_folder(&[("a.yaml", as_yaml.into()), ("b.json", unmarked)]).unwrap().notes;
    assert!(notes[0].ends_with("b.json: it is not text; save it as UTF-8"), "{notes:?}");
}

#[test]
fn a_bom_that_kubectl_copied_into_a_config_map_is_ignored() {
    let with_table = |table: &str| {
        let metadata = json!({"namespace": "clusters", "name": "osstream-distributions"});
        let data = json!({"acme": table});
        let tables =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        let decoded = Decoder::default().decode("v1", "ConfigMap", tables.to_string().as_bytes());
        decoded.unwrap().unwrap()
    };
    assert_eq!(with_table("\u{FEFF}vega: '1.34'"), with_table("vega: '1.34'"));
}

#[test]
fn the_newer_of_two_copies_wins_in_either_order() {
    let copy = |revision: &str, node: &str| {
        let mut pod = pod("apps", "web", node);
        let mut host = crate::support::node("host", Some(node));
        pod["metadata"]["resourceVersion"] = revision.into();
        host["metadata"]["resourceVersion"] = revision.into();
        yaml(&list(&[pod, host]))
    };
    let (older, newer) = (copy("99", "before"), copy("100", "after"));
    for files in [[("a", &*older), ("b", &*newer)], [("a", &*newer), ("b", &*older)]] {
        let cluster = only_cluster(load_text(&files));
        assert_eq!(cluster.pod(&Key::new("apps", "web")).unwrap().node.as_deref(), Some("after"));
        assert_eq!(cluster.nodes_of("after").count(), 1);
    }
}

#[test]
fn redacted_values_do_not_matter() {
    let cluster = read(
        "apiVersion: v1
kind: Pod
metadata: {name: web, namespace: apps, uid: <redacted>, resourceVersion: REDACTED, generation: REDACTED}
spec:
  containers:
  - env:
    - name: TOKEN
      value: ***HIDDEN***
    image: [REDACTED]
    ports: [{containerPort: '***HIDDEN***'}]
status:
  podIP: x-ipv4-0000000001-x
  conditions:
  - {type: PodScheduled, status: 'True', lastTransitionTime: REDACTED}
  - {type: Ready, status: True, message: [REDACTED]}
",
    );
    assert!(cluster.pod(&Key::new("apps", "web")).unwrap().ready);
}

/// Long enough to be cut into several parts.
fn long_list(indent: &str, first: &str, last: &str) -> String {
    let padding = "x".repeat(1000);
    let item = |name: &str, labels: &str| {
        format!(
            "{indent}- apiVersion: v1\n{indent}  kind: Node\n{indent}  metadata:\n\
             {indent}    name: {name}\n{indent}    labels: {labels}\n{indent}  note: |\n\
             {indent}    - {padding} && more\n"
        )
    };
    let middle: String = (0..400).map(|number| item(&format!("n{number}"), "{}")).collect();
    format!(
        "apiVersion: v1\nitems:\n{}{middle}{}kind: List\n",
        item("first", first),
        item("last", last)
    )
}

#[test]
fn long_yaml_lists_keep_their_items_anchors_and_lines() {
    for indent in ["", "  "] {
        for (first, last) in [("{}", "{a: b}"), ("&shared {a: b}", "*shared")] {
            let cluster = read(&long_list(indent, first, last));
            assert_eq!(cluster.nodes.len(), 402);
            assert_eq!(cluster.nodes["last"].labels.get("a").map(|value| &**value), Some("b"));
        }
        let text = long_list(indent, "{}", "[wrong]");
        let line = text.lines().position(|line| line.contains("wrong")).unwrap() as u64 + 1;
        assert_eq!(load_text(&[("long.yaml", &text)]).unwrap_err().line, Some(line));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn how_objects_are_split_into_files_does_not_matter(
        file_of in prop::collection::vec(0..5usize, shop_objects().len())
    ) {
        let objects = shop_objects();
        let file = |number| {
            let own = objects.iter().zip(&file_of).filter(|(_, file)| **file == number);
            (format!("{number}.json"), list(&own.map(|(o, _)| o.clone()).collect::<Vec<_>>()).to_string())
        };
        let files: Vec<_> = (0..5).map(file).collect();
        let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
        prop_assert_eq!(contents(&only_cluster(load_text(&files))), contents(&read(&list(&objects).to_string())));
    }

    /// The padding moves the awkward text across the ends of blocks and buffers.
    #[test]
    fn quotes_and_brackets_in_strings_do_not_end_an_item(
        text in r#"[\\"{}\[\],|é ]{200}"#,
        padding in 65_100..65_500usize,
    ) {
        let mut awkward = node("a", Some(&text));
        awkward["a"] = "x".repeat(padding).into();
        let cluster = read(&list(&[awkward, node("b", None)]).to_string());
        prop_assert_eq!(cluster.nodes.len(), 2);
        prop_assert_eq!(&**cluster.nodes["a"].pool().unwrap(), &*text);
    }
}
