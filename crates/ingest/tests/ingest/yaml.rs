//! Single documents, read and written as kubectl reads them.

use osstream_ingest::{Error, read_document};
use serde_json::{Value, json};

use crate::support::{save, yaml};

fn document(text: &str) -> Result<Value, Error> {
    let top = tempfile::tempdir().unwrap();
    save(top.path(), &[("patch", text)]);
    read_document(&top.path().join("patch"))
}

#[test]
fn documents_are_typed_by_yaml_1_1() {
    for (text, value) in [
        ("\u{FEFF}---\r\nspec:\r\n  gone: null\r\n", json!({"spec": {"gone": null}})),
        ("- {op: remove, path: /a}", json!([{"op": "remove", "path": "/a"}])),
        (r#"[{"op": "remove"}]"#, json!([{"op": "remove"}])),
        ("[yes, off, 'on', !!str 1, ~]", json!([true, false, "on", "1", null])),
        (
            "[0644, 0x1F, -3, 1.5, 1.2.3, 4.20, 12e456]",
            json!([420, 31, -3, 1.5, "1.2.3", "4.20", "12e456"]),
        ),
        (
            "a: &a {x: 1, z: 1}\nb: {z: 2, <<: [*a, {x: 3}]}",
            json!({"a": {"x": 1, "z": 1}, "b": {"x": 1, "z": 2}}),
        ),
        ("<<: {x: 1, z: 1}\n<<: {z: 2}\nw: 3", json!({"w": 3, "x": 1, "z": 2})),
    ] {
        assert_eq!(document(text).as_ref(), Ok(&value), "{text}");
    }
    for (text, cause) in [("", "empty"), ("words", "only text"), ("a: 1\n---\nb: 2", "2 documents")]
    {
        assert!(document(text).unwrap_err().cause.contains(cause), "{text}");
    }
}

#[test]
fn no_field_of_a_document_is_lost_without_a_word() {
    for (text, value) in [
        ("b: [1, null]\nb: [1, null]", json!({"b": [1, null]})),
        ("Surge: true\nb: 1", json!({"Surge": true, "b": 1})),
        ("Warning: this is old\nSaved on Monday\nb: 1", json!({"b": 1})),
    ] {
        assert_eq!(document(text), Ok(value), "{text}");
    }
    for (text, words) in [
        ("hooks: [a]\nsurge: true\nhooks: [b]\n", "line 3: it has a duplicate field `hooks`"),
        (r#"{"a": [{"b": 1, "b": 2}]}"#, "line 1: a[0] has a duplicate field `b`"),
        ("<<: {a: 1}\nhooks: [a]\nhooks: [b]\n", "it has a duplicate field `hooks`"),
        ("<<: {a: 1}\nb: {c: 1, c: 2}\n", "b has a duplicate field `c`"),
        ("<<: {c: 1, c: 2}\n", "it has a duplicate field `c`"),
        ("<<: [words]\n", "`<<` must merge mappings"),
        ("a: 1\nb:\u{a0}2\nc: 3\n", "(line 2 has a no-break space after a colon)"),
    ] {
        let error = document(text).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_list_that_starts_as_json_must_go_on_as_json() {
    let read = osstream_ingest::read_documents;
    assert_eq!(read("[{a: 1, b: c},]"), Ok(vec![json!([{"a": 1, "b": "c"}])]));
    let error = read(r#"[{"a": 1, b: c},]"#).unwrap_err().to_string();
    assert!(error.starts_with("line 1: not valid JSON"), "{error}");
}

#[test]
fn a_containerfile_in_latin_1_is_refused_with_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        osstream_ingest::read_text(file.path()).map_err(|error| error.line)
    };
    assert_eq!(read("\u{FEFF}# café\r\nRUN true\r\n".as_bytes()), Ok("# café\nRUN true\n".into()));
    assert_eq!(read(b"# caf\xe9\nRUN true\n"), Err(Some(1)));
    assert_eq!(read(b"RUN true\nRUN echo caf\xe9\n"), Err(Some(2)));
}

#[test]
fn text_that_looks_like_something_else_is_quoted() {
    let lookalikes =
        "y N on Off yes null ~ 0644 0o7 0x1F 0b11 1e3 1_000 4.20 12:30 .inf 2026-10-05 = << *a";
    for text in lookalikes.split(' ').chain([""]) {
        let written = yaml(&json!({text: text}));
        assert_eq!(written.matches(['"', '\'']).count(), 4, "{written}");
    }
}

#[test]
fn what_is_written_reads_the_same() {
    let texts = [
        "a: b",
        " a",
        "a #b",
        "one\ntwo\n",
        "one\n\n",
        "\ttab\n x",
        "\u{1b}[2J",
        "a\r\n",
        "\u{85}",
    ];
    let value = json!({"texts": texts, "long": "word ".repeat(60), "empty": [{}, [], null], "n": [1.5, 1e24, 1e-24]});
    assert_eq!(document(&yaml(&value)), Ok(value));
}
