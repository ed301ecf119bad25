//! Which changes a running node can follow.

use osstream_machine_config::{Irreconcilable, check_reconcilable};
use serde_json::{Value, json};

use crate::*;

#[test]
fn only_what_an_update_can_write_may_change() {
    use Irreconcilable::*;
    let users = |users: Value| with(json!({"passwd": {"users": users}}));
    let storage = |list: &str, entry: Value| with(json!({"storage": {list: [entry]}}));
    let (none, ops) = (|| json!({}), || json!({"name": "ops", "uid": 7}));
    let link = || storage("links", json!({"path": "/a", "target": "/b"}));
    let appends = || storage("files", json!({"path": "/a", "append": [{"source": "data:,a"}]}));
    let disk = |version| {
        with(
            json!({"ignition": {"version": version}, "storage": {"disks": [{"device": "/dev/a"}]}}),
        )
    };
    for (old, new, verdict) in [
        (none(), json!({"fips": false, "kernelArguments": ["a"], "osImageURL": "b"}), Ok(())),
        (none(), with(files([file("/a", "a")])), Ok(())),
        (disk("2.2.0"), disk("3.5.0"), Ok(())),
        (
            users(json!([ops()])),
            users(json!([ops(), {"name": "core", "passwordHash": "x"}])),
            Ok(()),
        ),
        (link(), none(), Ok(())),
        (appends(), json!({"config": appends()["config"], "fips": false}), Ok(())),
        (
            appends(),
            json!({"config": appends()["config"], "osImageURL": "b"}),
            Err(Append("/a".into())),
        ),
        (json!({"fips": true}), none(), Err(Fips)),
        (disk("3.5.0"), none(), Err(Section("storage.disks"))),
        (none(), link(), Err(Section("storage.links"))),
        (
            none(),
            storage("directories", json!({"path": "/a"})),
            Err(Section("storage.directories")),
        ),
        (
            none(),
            storage("filesystems", json!({"device": "/dev/a"})),
            Err(Section("storage.filesystems")),
        ),
        (
            none(),
            storage("luks", json!({"name": "a", "device": "/dev/a"})),
            Err(Section("storage.luks")),
        ),
        (
            none(),
            storage("raid", json!({"name": "a", "level": "1", "devices": ["/a"]})),
            Err(Section("storage.raid")),
        ),
        (
            none(),
            with(json!({"kernelArguments": {"shouldExist": ["a"]}})),
            Err(Section("kernelArguments")),
        ),
        (
            none(),
            with(json!({"passwd": {"groups": [{"name": "a"}]}})),
            Err(Section("passwd.groups")),
        ),
        (none(), users(json!([ops()])), Err(User("ops".into()))),
        (none(), users(json!([{"name": "core", "shell": "/bin/sh"}])), Err(User("core".into()))),
        (none(), appends(), Err(Append("/a".into()))),
        (none(), with(files([file("/run/machine-config-daemon-force", "")])), Err(ForceFile)),
    ] {
        assert_eq!(check_reconcilable(&typed(old), &typed(new.clone())), verdict, "{new}");
    }
}

#[test]
fn a_render_names_the_config_that_nodes_cannot_follow() {
    let mut cluster = Cluster::of([json!({}), json!({"fips": true})]);
    cluster.previous = Some(Cluster::of([json!({})]).worker().config);
    let said = cluster.refusal(None);
    assert!(said.contains("fips changes") && said.contains("revert MachineConfig 01,"), "{said}");

    // A first render may hold anything, and a move keeps it.
    cluster.previous = None;
    cluster.previous = Some(cluster.worker().config);
    assert!(cluster.render("worker", Some("rhel-10")).is_ok());
    cluster.configs.pop();
    assert!(cluster.refusal(None).contains("restore the MachineConfig that had it"));
}

#[test]
fn a_render_refuses_by_name_what_every_node_would() {
    let remote = json!({"path": "/etc/a", "contents": {"source": "https://a.invalid"}});
    let user = json!({"name": "core", "passwordHash": "a:b"});
    for (spec, words) in [
        (json!({"extensions": ["usbgaurd"]}), "MachineConfig 01: there is no extension"),
        (with(files([file("/proc/a", "")])), "MachineConfig 01: /proc/a lies in /proc"),
        (with(json!({"passwd": {"users": [user]}})), "MachineConfig 01: the passwordHash"),
        (with(files([remote.clone()])), "fetches none; revert MachineConfig 01,"),
    ] {
        let mut cluster = Cluster::of([json!({}), spec]);
        cluster.previous = Some(Cluster::of([json!({})]).worker().config);
        let said = cluster.refusal(None);
        assert!(said.contains(words), "{said}");
    }

    // What the pool has already does not stand in the way of a move.
    let mut cluster = Cluster::of([with(files([remote]))]);
    let (mut previous, other) = (cluster.worker().config, Some(vec!["wasm".to_owned()]));
    (previous.spec.extensions, cluster.configs[0].spec.extensions) = (other.clone(), other);
    cluster.previous = Some(previous);
    assert!(cluster.render("worker", Some("rhel-10")).is_ok());
}
