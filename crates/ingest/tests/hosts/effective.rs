//! Which configuration counts, and what is said when it cannot be seen.

use serde_json::{Value, json};

use crate::{
    NOTHING, config_map, config_pool, culprits, file, findings, hosted, ids, machine_config, node,
    node_pool, standalone, with,
};

const GENERATED: &str = "machineconfiguration.openshift.io/generated-by-controller-version";

fn policy(config: &str, policy: &str) -> Value {
    machine_config(config, file("/etc/crypto-policies/config", policy))
}

fn rendered_pool(sources: &[&str]) -> Value {
    let source: Vec<_> = sources.iter().map(|name| json!({"name": name})).collect();
    let configuration = json!({"name": "rendered-worker-2", "source": source});
    with(config_pool(), json!({"spec": {"configuration": configuration}}))
}

#[test]
fn the_last_file_of_a_path_wins() {
    let (old, new) = ("LEGACY", "DEFAULT");
    assert_eq!(ids(&standalone([policy("60-b", new), policy("50-a", old)])), NOTHING);
    let later = standalone([policy("60-b", old), policy("50-a", old)]);
    assert_eq!(culprits(&later), ["crypto-policy-sha1 MachineConfig 60-b"]);
    // By the names of the MachineConfigs, and not by the order of `spec.config`.
    let pool = [node_pool(&["x", "y"]), node()];
    let maps = [config_map("x", &[policy("60-b", new)]), config_map("y", &[policy("50-a", old)])];
    assert_eq!(ids(&[pool, maps].concat()), NOTHING);
}

#[test]
fn a_custom_pool_s_own_configs_come_after_those_of_worker() {
    const ROLE: &str = "machineconfiguration.openshift.io/role";
    let of_role = |config, role| with(config, json!({"metadata": {"labels": {ROLE: role}}}));
    let roles = json!([{"key": ROLE, "operator": "In", "values": ["worker", "infra"]}]);
    let selector = json!({"matchLabels": null, "matchExpressions": roles});
    let objects = [
        with(config_pool(), json!({"spec": {"machineConfigSelector": selector}})),
        node(),
        policy("99-shared", "LEGACY"),
        of_role(policy("10-infra", "DEFAULT"), "infra"),
        of_role(policy("99-master", "LEGACY"), "master"),
    ];
    assert_eq!(ids(&objects), NOTHING);
}

#[test]
fn the_rendered_config_decides_and_its_source_is_blamed() {
    let pool = [rendered_pool(&["50-a", "60-b"]), node(), policy("rendered-worker-1", "LEGACY")];
    let cluster = |more: &[Value]| [&pool[..], more].concat();
    let (bad, good) =
        (policy("rendered-worker-2", "LEGACY"), policy("rendered-worker-2", "DEFAULT"));
    assert_eq!(ids(&cluster(&[good.clone(), policy("50-a", "LEGACY")])), NOTHING);
    for (more, culprit) in [
        (vec![bad.clone()], "rendered-worker-2"),
        (vec![bad, policy("50-a", "LEGACY")], "50-a"),
        (vec![good, policy("70-not-yet-rendered", "LEGACY")], "70-not-yet-rendered"),
    ] {
        let expected = format!("crypto-policy-sha1 MachineConfig {culprit}");
        assert_eq!(culprits(&cluster(&more)), [expected]);
    }
}

#[test]
fn the_release_s_own_image_and_scripts_raise_nothing() {
    let spec =
        with(file("/usr/local/bin/a.sh", "perl -v"), json!({"osImageURL": "example.com/os"}));
    let metadata = json!({"annotations": {GENERATED: "abc"}, "ownerReferences": [{"kind": "ControllerConfig"}]});
    let stock = with(machine_config("00-worker", spec.clone()), json!({"metadata": metadata}));
    let rendered = machine_config("rendered-worker-2", spec);
    assert_eq!(ids(&[rendered_pool(&["00-worker"]), node(), stock, rendered]), NOTHING);
}

#[test]
fn an_override_is_seen_in_the_rendered_config_alone() {
    let annotations = json!({"machineconfiguration.openshift.io/os-image-url-overridden": "true"});
    let rendered = machine_config("rendered-worker-2", json!({}));
    let rendered = with(rendered, json!({"metadata": {"annotations": annotations}}));
    let mut objects = vec![rendered_pool(&["99-os"]), node(), rendered];
    assert_eq!(culprits(&objects), ["os-image-override MachineConfig rendered-worker-2"]);
    objects.push(machine_config("99-os", json!({"osImageURL": "example.com/os"})));
    assert_eq!(culprits(&objects), ["os-image-override MachineConfig 99-os"]);
}

#[test]
fn what_is_missing_is_unchecked() {
    let of_pool = ["host-config-unknown MachineConfigPool worker"];
    let emptied = with(machine_config("rendered-worker-2", json!({})), json!({"spec": null}));
    assert_eq!(culprits(&[config_pool(), node()]), of_pool);
    assert_eq!(culprits(&[rendered_pool(&[]), node(), emptied]), of_pool);
    assert_eq!(culprits(&[rendered_pool(&["50-a", "60-b"]), node(), policy("50-a", "")]), of_pool);
    let missing = culprits(&[node_pool(&["gone"]), node()]);
    assert_eq!(missing, ["host-config-unknown ConfigMap clusters/gone"]);
}

#[test]
fn what_is_unreadable_is_unchecked_where_it_could_matter() {
    let remote = |path| {
        let file = json!({"path": path, "contents": {"source": "https://a:hunter2@example.com"}});
        machine_config("99-own", json!({"config": {"storage": {"files": [file]}}}))
    };
    let not_toml = machine_config("99-own", file("/etc/crio/crio.conf.d/99-a", "[crio hunter2"));
    for config in [remote("/etc/crio/crio.conf.d/99-a"), remote("/etc/multipath.conf"), not_toml] {
        assert_eq!(ids(&hosted(&[config])), ["host-config-unknown"]);
    }
    assert_eq!(ids(&hosted(&[remote("/var/lib/kubelet/config.json")])), NOTHING);

    let garbled = with(config_map("other", &[]), json!({"data": {"config": "a: [hunter2"}}));
    assert_eq!(ids(&[node_pool(&[]), node(), garbled.clone()]), NOTHING);
    let found = findings(&[node_pool(&["other"]), node(), garbled]);
    assert!(found[0].message.starts_with("Could not read data.config in ConfigMap clusters/other"));
}

/// Snapshot files outlive releases, so this is one as the first release wrote it.
#[test]
fn stored_facts_are_read_and_an_older_scan_says_so() {
    let stored = |revision: u32| {
        let mark = json!({"rule": "dhclient", "word": "dhclient"});
        let settings = json!([{"medium": "unit", "name": "a.service", "marks": [mark]}]);
        let facts = json!({"revision": revision, "reach": "chosen", "settings": settings});
        let map = with(config_map("a", &[]), json!({"data": null, "osstream.dev/facts": facts}));
        let snapshot = crate::load(&[node_pool(&["a"]), node(), map]);
        crate::check(&snapshot, "worker", "rhel-10").iter().map(|f| f.id).collect::<Vec<_>>()
    };
    assert_eq!(stored(osstream_core::checks::hazards::SCAN_REVISION), ["dhclient"]);
    assert_eq!(stored(0), ["dhclient", "host-config-unknown"]);
}
