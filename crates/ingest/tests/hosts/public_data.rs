//! Upstream's vectors and real clusters' dumps, from the folder `shared` beside the checkout.

use osstream_core::finding::Severity;
use osstream_core::model::Snapshot;
use osstream_core::status::status;
use osstream_skip::shared;
use serde_json::{Value, json};

use crate::platforms::on_platform;
use crate::{check, config_map, config_pool, load, node, node_pool, with};

fn section(file: &str, name: &str) -> Vec<Value> {
    let Some(path) = shared(file) else { return Vec::new() };
    let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases = vectors[name].as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn runc_detection_vectors() {
    for case in section("upstream/vectors/stream-resolution.json", "runcDetection") {
        let maps = case["input"]["configMapData"].as_array().unwrap();
        let names = &["a", "b", "c"][..maps.len()];
        let mut objects = vec![node_pool(names)];
        for (name, data) in names.iter().zip(maps).filter(|(_, data)| !data.is_null()) {
            let empty = with(config_map(name, &[]), json!({"data": null}));
            objects.push(with(empty, json!({"data": data})));
        }
        let snapshot = load(&objects);
        let pool = snapshot.node_pools.values().next().unwrap();
        let found = osstream_core::stream::uses_runc(&snapshot, pool);
        assert_eq!(found, case["expect"]["runc"], "{}", case["name"]);
    }
}

#[test]
fn boot_image_vectors() {
    const FILE: &str = "upstream/vectors/boot-image-matrix.json";
    for case in section(FILE, "cases") {
        let input = |field: &str| case["input"][field].as_str().unwrap();
        let expected = match (&case["expect"]["rhel10"], &case["upstream"]["validArchPlatform"]) {
            (Value::Bool(true), Value::Bool(true)) => &[][..],
            (Value::Bool(true), _) => &["platform-disputed"],
            _ => &["no-boot-image"],
        };
        let found = on_platform(input("platformType"), input("nodePoolArch"), false);
        assert_eq!(found, expected, "{}", case["name"]);
    }
    for case in section(FILE, "fips") {
        let arch = case["input"]["arch"].as_str().unwrap();
        let arch = arch.replace("x86_64", "amd64").replace("aarch64", "arm64");
        let blocked = on_platform("Agent", &arch, true).contains(&"fips-architecture");
        assert_eq!(!blocked, case["expect"]["rhel10"], "{}", case["name"]);
    }
}

fn dump(name: &str) -> Option<Vec<Snapshot>> {
    Some(osstream_ingest::load(&[shared(&format!("data/clusters/{name}"))?]).unwrap().clusters)
}

/// Each dump, its number of nodes, and its pools as `name:stream=nodes`, with the pool's own
/// count after `!` where that differs.
const DUMPS: [(&str, usize, &str); 8] = [
    ("inspect-nodes", 3, ""),
    ("kurl-support-bundle", 3, ""),
    ("nto/must-gather.bare-metal", 3, "master:rhel-9=1 worker:rhel-9=1 worker-cnf:rhel-9=1"),
    ("nto/must-gather.sno", 1, "master:rhel-9=1 worker"),
    ("oc-lists/4.14.1-paused-worker-pool", 6, "master worker"),
    ("oc-lists/4.14.1-workers-started-updating-multiple-pools", 7, "infra!3 master worker!3"),
    ("oc-lists/4.16.0-single-node", 1, "master:rhel-9=1 worker"),
    ("oc-lists/ocpbugs-60768", 6, "master:rhel-9=3 worker:rhel-9=3"),
];

#[test]
fn status_reads_every_dump() {
    for (name, nodes, pools) in DUMPS {
        let Some(clusters) = dump(name) else { return };
        let status = status(&clusters);
        let found: Vec<String> = (status.pools.iter())
            .map(|pool| {
                let streams = pool.observed.iter().map(|(stream, n)| format!(":{stream}={n}"));
                let disputed = pool.disputed_count().map(|count| format!("!{count}"));
                [pool.name.to_string()].into_iter().chain(streams).chain(disputed).collect()
            })
            .collect();
        assert_eq!((status.nodes.len(), &*found.join(" ")), (nodes, pools), "{name}");
    }
}

#[test]
fn stock_configs_raise_nothing_even_without_their_sources() {
    let mut pools_with_config = 0;
    for (name, ..) in DUMPS {
        let Some(clusters) = dump(name) else { return };
        for whole in clusters {
            let mut rendered_only = whole.clone();
            rendered_only.host.retain(|object, _| object.name.starts_with("rendered-"));
            for snapshot in [whole, rendered_only] {
                for pool in snapshot.machine_config_pools.keys() {
                    let found = check(&snapshot, pool, "rhel-10");
                    assert!(found.iter().all(|f| f.severity == Severity::Unchecked), "{found:?}");
                    pools_with_config +=
                        usize::from(found.iter().all(|f| f.id != "host-config-unknown"));
                }
            }
        }
    }
    assert_eq!(pools_with_config, 8);
}

#[test]
fn real_users_configs_raise_only_what_is_there() {
    for (folder, expected) in [
        ("telco-reference", &[][..]),
        ("layering-examples", &["os-image-override 99-ybettan-external-image"]),
        ("kmm", &["kernel-module module-sample"]),
    ] {
        let Some(path) = shared(&format!("data/gitops/{folder}")) else { return };
        let labels = json!({"node-role.kubernetes.io/worker": "", "task": "kmm-ci"});
        let mut objects =
            vec![config_pool(), with(node(), json!({"metadata": {"labels": labels}}))];
        objects.push(crate::machine_config("00-worker", json!({})));
        objects.extend(osstream_ingest::load_raw(&[path], &|_| true).unwrap());
        let found = crate::findings(&objects);
        let found: Vec<_> =
            found.iter().map(|f| format!("{} {}", f.id, f.objects[0].name)).collect();
        assert_eq!(found, expected, "{folder}");
    }
}
