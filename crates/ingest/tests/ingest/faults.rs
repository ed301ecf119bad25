//! Sources that cannot be read are refused, with their file and line and without their secrets.

use osstream_ingest::{load, load_text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  namespace: apps\n";

#[test]
fn errors_name_the_file_the_line_and_the_cause() {
    let pod = |rest: &str| format!("{POD}{rest}");
    let json = |rest: &str| format!("{{\"kind\": \"List\",\n\"items\": [\n{rest}");
    for (text, line, cause) in [
        ("".into(), 1, "it is empty"),
        ("# nothing\n\n---\n".into(), 1, "it is empty"),
        ("NAME   STATUS\nweb-0  Running\n".into(), 2, "not a Kubernetes object"),
        ("password: hunter2\n".into(), 1, "no Kubernetes objects"),
        (pod("spec:\n  a: 'hunter2\n"), 7, "not valid YAML"),
        (pod("spec:\n\tcontainers: hunter2\n"), 7, "not valid YAML"),
        (pod("spec: *hunter2\n"), 6, "an alias has no anchor"),
        (
            pod("spec:\n  containers: hunter2\n"),
            7,
            "Pod apps/web: spec.containers must be a sequence",
        ),
        (pod("spec:\n  priority: hunter2\n"), 7, "spec.priority must be a whole number"),
        (pod("spec:\n  overhead:\n    cpu: hunter2\n"), 8, "spec.overhead.cpu must be a quantity"),
        (pod("spec: {containers: [{}], tolerations: [{effect: hunter2}]}\n"), 1, "NoSchedule"),
        (pod("  uid: '1'\nspec:\n  containers: [{}]\n"), 8, "cut short"),
        (pod(""), 1, "spec.containers is missing"),
        ("apiVersion: v1\nkind: Node\nspec: {}\n".into(), 1, "metadata.name is missing"),
        ("apiVersion: v1\nkind: Po".into(), 2, "cut short"),
        ("apiVersion: v1\ndata: {key: hunter2}\n".into(), 2, "has no `kind`"),
        (json("{\"kind\": \"Secret\",\n\"data\": hunter2}]}"), 4, "not valid JSON"),
        (json("{\"kind\": \"Secret\"}\n{\"kind\": \"Secret\"}]}"), 4, "expected `,` or `]`"),
        (json("{\"kind\": \"Secret\",\n\"data\": \"hunter2"), 4, "cut short"),
        (json("{\"metadata\": {\"name\": \"a\"}}]}"), 3, "an item has no `kind`"),
        (json("],\n\n\"metadata\": {hunter2}}"), 5, "not valid JSON"),
    ] {
        let error = load_text(&[("saved.yaml", &text)]).expect_err(&text).to_string();
        assert!(error.starts_with(&format!("saved.yaml, line {line}: ")), "{text:?}: {error}");
        assert!(error.contains(cause) && !error.contains("hunter2"), "{text:?}: {error}");
    }
}

#[test]
fn a_list_that_is_cut_anywhere_is_refused() {
    let whole = list(&[node("a", None), pod("apps", "web", "a"), budget("apps", "web")]);
    for (text, last_word) in [(yaml(&whole), "kind: List"), (pretty(&whole), "}")] {
        for length in 0..text.rfind(last_word).unwrap() + last_word.len() {
            let error = load_text(&[("cut", &text[..length])]).expect_err(&text[..length]);
            assert!(error.line.is_some(), "{error}");
        }
    }
}

#[test]
fn an_archive_that_is_cut_is_refused() {
    let files = [("a.yaml", yaml(&node("a", None))), ("b.yaml", yaml(&node("b", None)))];
    let zstd = zstd::encode_all(&*tar(&files), 0).unwrap();
    for (whole, needed) in
        [(tar(&files), 2048), (gzip(tar(&files)), 0), (zip(&files), 0), (zstd, 0)]
    {
        let needed = if needed == 0 { whole.len() - 1 } else { needed };
        for length in (1..needed).step_by(needed / 32).chain([needed]) {
            let error = load_file("dump", &whole[..length]).expect_err(&length.to_string());
            assert!(error.place.contains("dump"), "{error}");
        }
    }
}

#[test]
fn one_bad_source_among_good_ones_is_refused() {
    let good = yaml(&node("a", None));
    assert_eq!(load_text(&[("good", &good), ("empty", "")]).unwrap_err().place, "empty");
    let cut = "apiVersion: v1\nitems:\n- apiVersion: v1\n";
    let error = load_folder(&[("nodes.yaml", &*good), ("more/budgets.yaml", cut)]).unwrap_err();
    assert!(error.place.ends_with("more/budgets.yaml") && error.line == Some(3), "{error}");
    let error = load(&[example("shop"), example("missing")]).unwrap_err().to_string();
    assert!(error.ends_with("missing: no such file or directory; check the path"), "{error}");
}

#[test]
fn limits_are_named() {
    let mut aliases = "apiVersion: v1\nkind: Node\na0: &a0 [text, text, text]\n".to_owned();
    for level in 1..30 {
        aliases += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    }
    let deep = "[".repeat(100_000);
    let blank = zstd::encode_all(std::io::Read::take(std::io::repeat(0), 16 << 20), 1).unwrap();
    let mut header = tar::Header::new_gnu();
    header.set_path("huge.log").unwrap();
    header.set_size(1 << 32);
    header.set_cksum();
    let bomb = [zstd::encode_all(&header.as_bytes()[..], 1).unwrap(), blank.repeat(256)].concat();
    let tiny_items = |kind: &str, version: &str| {
        let head = format!(
            r#""apiVersion": "{version}", "kind": "{kind}", "metadata": {{"name": "big"}}"#
        );
        format!(r#"{{{head}, "spec": {{"containers": [{}{{}}]}}}}"#, "{},".repeat(200_000)).into()
    };
    for (bytes, limit) in [
        (aliases.into_bytes(), "aliases expand beyond the limit of 16 MiB"),
        (format!("{{\"kind\": \"Node\", \"a\": {deep}").into(), "limit of 120 levels"),
        (format!("kind: Node\na: {deep}").into(), "limit of 120 levels"),
        (format!("kind: Node\na:\n{}", "- ".repeat(100_000)).into(), "limit of 120 levels"),
        (tiny_items("NodePool", "hypershift.openshift.io/v1beta1"), "limit of 250000 fields"),
        (tiny_items("Pod", "v1"), "Pod big: it has more than the limit of 250000 fields"),
        (bomb, "limit of 800 times its size"),
        ((0..7).fold(b"kind: Node".to_vec(), |bytes, _| gzip(bytes)), "limit of 6 times"),
    ] {
        let error = load_file("large", bytes).unwrap_err().to_string();
        assert!(error.contains(limit), "{limit}: {error}");
    }
}

#[test]
fn names_in_errors_cannot_steer_a_terminal() {
    let text = "kind: Pod\nmetadata: {name: \"a\\e[2J\"}\nspec: 1\n";
    let error = load_text(&[("b\x1b[2J", text)]).unwrap_err().to_string();
    assert!(!error.contains('\x1b') && error.contains("a\\u{1b}[2J"), "{error:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damage_gives_a_cluster_or_an_error_with_a_line(
        is_yaml: bool,
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[-:&*{}\[\]"'\\\n ,#|<!é]{0,3}"#), 1..4),
    ) {
        let whole = list(&[node_pool("shop", "a"), node("a", Some("a")), pod("apps", "web", "a")]);
        let mut text: Vec<String> =
            if is_yaml { yaml(&whole) } else { pretty(&whole) }.chars().map(String::from).collect();
        for (at, replacement) in edits {
            *at.get_mut(&mut text) = replacement;
        }
        match load_text(&[("damaged", &text.concat())]) {
            Ok(source) => prop_assert!(!source.clusters.is_empty()),
            Err(error) => prop_assert!(error.line.is_some(), "{error}"),
        }
    }
}
