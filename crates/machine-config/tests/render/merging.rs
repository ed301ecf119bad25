//! The merge, beside the real Ignition's.

use osstream_lab::Ignition;
use osstream_machine_config::ignition::{Version, canonical};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::*;

/// `x`, compressed.
const GZIPPED: &str = "data:;base64,H4sIAAAAAAACA6sAAIMW3IwBAAAA";

#[test]
fn a_later_entry_replaces_only_the_fields_that_it_sets() {
    let unit = |fields: Value| json!({"systemd": {"units": [fields]}});
    let user = |keys: [&str; 2]| json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": keys}]}});
    let sum = merged([
        files([
            json!({"path": "/b", "mode": 384, "contents": {"source": "data:,1"}}),
            file("/a", "1"),
        ]),
        files([file("/b", "2"), json!({"path": "/a", "overwrite": false}), json!({"path": "/c"})]),
        unit(json!({"name": "a.service", "contents": "[Unit]", "dropins": [{"name": "1.conf"}]})),
        unit(json!({"name": "a.service", "enabled": false, "dropins": [{"name": "2.conf"}]})),
        user(["one", "two"]),
        user(["three", "one"]),
    ]);
    let expected = json!({
        "ignition": {"version": "3.5.0"},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["one", "two", "three"]}]},
        "storage": {"files": [
            {"path": "/b", "mode": 384, "overwrite": true, "contents": {"source": "data:,2"}},
            {"path": "/a", "overwrite": false, "contents": {"source": "data:,1"}},
            {"path": "/c"},
        ]},
        "systemd": {"units": [{
            "name": "a.service", "contents": "[Unit]", "enabled": false,
            "dropins": [{"name": "1.conf"}, {"name": "2.conf"}],
        }]},
    });
    assert_eq!(sum, expected);
}

#[test]
fn a_new_body_does_not_inherit_compression() {
    let packed =
        files([json!({"path": "/a", "contents": {"source": GZIPPED, "compression": "gzip"}})]);
    let only_mode = merged([packed.clone(), files([json!({"path": "/a", "mode": 384})])]);
    assert_eq!(body(&only_mode, "/a").as_deref(), Some("x"));
    assert_eq!(body(&merged([packed, files([file("/a", "y")])]), "/a").as_deref(), Some("y"));
}

#[test]
fn the_config_that_makes_the_sum_invalid_is_named() {
    let owned = |owner| with(files([json!({"path": "/a", "user": owner})]));
    let other = || with(files([file("/b", "")]));
    let specs =
        [other(), owned(json!({"id": 1})), other(), owned(json!({"name": "core"})), other()];
    assert_eq!(
        Cluster::of(specs).refusal(None),
        "MachineConfig 03, merged with those before it: storage.files[/a].user: give an id or a \
         name, not both"
    );
}

/// Entries with few names, so that configs often meet. Each sets some of its optional fields.
fn some(
    key: &'static str,
    names: &[&str],
    optional: Vec<Value>,
) -> impl Strategy<Value = Vec<Value>> + use<> {
    let entry = |name: &&str| {
        let name = name.to_string();
        prop::option::of(subsequence(optional.clone(), 0..=optional.len()).prop_shuffle()).prop_map(
            move |parts| {
                let fields = parts?.into_iter().flat_map(|part| part.as_object().unwrap().clone());
                Some(fields.chain([(key.into(), json!(name))]).collect::<Value>())
            },
        )
    };
    let entries: Vec<_> = names.iter().map(entry).collect();
    entries.prop_map(|entries| entries.into_iter().flatten().collect::<Vec<_>>()).prop_shuffle()
}

fn any_config() -> impl Strategy<Value = Value> {
    let headers =
        |headers| json!({"contents": {"source": "https://a.invalid", "httpHeaders": headers}});
    let nodes = some(
        "path",
        &["/a", "/b", "/c"],
        vec![
            json!({"mode": 384}),
            json!({"mode": 420}),
            json!({"user": {"name": "core"}}),
            json!({"append": [{"source": "data:,more"}]}),
            headers(json!([{"name": "A", "value": "1"}, {"name": "B", "value": "1"}])),
            headers(json!([{"name": "C", "value": "2"}, {"name": "A", "value": "2"}])),
        ],
    );
    let units = some(
        "name",
        &["a.service", "b.timer"],
        vec![
            json!({"enabled": true}),
            json!({"enabled": false}),
            json!({"contents": "[Unit]"}),
            json!({"dropins": [{"name": "1.conf", "contents": "[A]"}, {"name": "2.conf"}]}),
            json!({"dropins": [{"name": "2.conf", "contents": "[B]"}, {"name": "1.conf"}]}),
        ],
    );
    let users = some(
        "name",
        &["core", "ops"],
        vec![
            json!({"sshAuthorizedKeys": ["1", "2"]}),
            json!({"sshAuthorizedKeys": ["3", "1"]}),
            json!({"groups": ["wheel"]}),
            json!({"passwordHash": ""}),
        ],
    );
    let disks = some(
        "device",
        &["/dev/a"],
        vec![
            json!({"partitions": [{"number": 1, "sizeMiB": 5}, {"label": "x", "sizeMiB": 6}]}),
            json!({"partitions": [{"label": "x", "startMiB": 7}, {"number": 1, "label": "y"}]}),
        ],
    );
    let options = some("device", &["/dev/a"], vec![json!({"format": "xfs", "options": ["-f"]})]);
    let lists = prop::collection::vec(select(&["files", "files", "links", "directories"][..]), 3);
    let arguments = select(vec![
        json!({}),
        json!({"shouldExist": ["a", "b"]}),
        json!({"shouldExist": ["c"], "shouldNotExist": ["a"]}),
    ]);
    (nodes, lists, units, users, disks, options, arguments).prop_map(
        |(nodes, lists, units, users, disks, filesystems, arguments)| {
            let mut storage = json!({
                "files": [], "links": [], "directories": [], "disks": disks, "filesystems": filesystems,
            });
            for (node, list) in nodes.into_iter().zip(lists) {
                storage[list].as_array_mut().unwrap().push(match list {
                    "links" => json!({"path": node["path"], "target": "/t"}),
                    "directories" => json!({"path": node["path"], "mode": node["mode"]}),
                    _ => node,
                });
            }
            versioned(json!({
                "storage": storage, "systemd": {"units": units}, "passwd": {"users": users},
                "kernelArguments": arguments,
            }))
        },
    )
}

#[test]
fn the_real_ignition_merges_to_the_same_config() {
    let Some(ignition) = Ignition::find() else { return };
    let settings = Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::with_cases(100)
    };
    proptest!(settings, |(configs in prop::collection::vec(any_config(), 2..6))| {
        let sources = configs.iter().enumerate().map(|(n, config)| {
            // Ignition refuses one source twice, so each gets its own amount of white space.
            json!({"source": data(&format!("{config}{}", " ".repeat(n)))})
        });
        let user_data = json!({"ignition": {"config": {"merge": Vec::from_iter(sources)}}});
        let mut theirs = ignition.fetch(&versioned(user_data)).unwrap();
        theirs["ignition"] = json!({"version": "3.5.0"});

        let mut ours = merged(configs);
        let accepted = ignition.validate(&Version::V3(3).express(&ours).unwrap()).unwrap();
        prop_assert_eq!(accepted.map(drop), Ok(()));
        // This default is the Machine Config Operator's, not Ignition's.
        for file in ours.pointer_mut("/storage/files").and_then(Value::as_array_mut).into_iter().flatten() {
            file.as_object_mut().unwrap().remove("overwrite");
        }
        prop_assert_eq!(ours, canonical(Some(&theirs)).unwrap());
    });
}

#[test]
fn a_header_without_a_value_removes_the_earlier_one() {
    let remote = |headers| {
        files([
            json!({"path": "/a", "contents": {"source": "https://a.invalid", "httpHeaders": headers}}),
        ])
    };
    let both = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
    let sum = merged([remote(both), remote(json!([{"name": "A"}]))]);
    assert_eq!(
        sum["storage"]["files"][0]["contents"]["httpHeaders"],
        json!([{"name": "B", "value": "2"}])
    );
}
