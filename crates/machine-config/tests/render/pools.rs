//! What a pool's render holds besides Ignition, and its name.

use kube::ResourceExt;
use osstream_machine_config::keys::{OVERRIDDEN, ROLE, STREAM};
use serde_json::json;

use crate::*;

fn usual() -> Cluster {
    Cluster::of([
        with(files([file("/etc/motd", "hello")])),
        json!({"kernelArguments": ["nosmt"], "extensions": ["usbguard"]}),
    ])
}

fn name(cluster: &Cluster, stream: Option<&str>) -> String {
    cluster.render("worker", stream).unwrap().config.name_any()
}

/// A new name here means that an upgrade of osstream would update every node.
#[test]
fn the_name_never_changes() {
    assert_eq!(name(&usual(), None), "rendered-worker-f3bd13375fcc4a377ae4ea1c5de1ad8c");
}

#[test]
fn the_name_follows_the_stream_and_the_contents_alone() {
    let (mut cluster, before) = (usual(), name(&usual(), None));
    assert_eq!(name(&cluster, Some("rhel-9")), before);
    assert_ne!(name(&cluster, Some("rhel-10")), before);
    assert_ne!(name(&cluster, Some("twin")), before);

    cluster.configs.reverse();
    cluster.configs.push(config("50-empty", "worker", with(json!({"storage": {"files": []}}))));
    cluster.configs.push(config("50-other", "master", json!({"fips": true})));
    assert_eq!(name(&cluster, None), before);
    cluster.configs.push(config("60", "worker", with(files([file("/etc/motd", "hello!")]))));
    assert_ne!(name(&cluster, None), before);
}

#[test]
fn a_custom_pools_own_configs_have_the_last_word() {
    let motd = |text, argument| json!({"config": versioned(files([file("/etc/motd", text)])), "kernelArguments": [argument]});
    let mut cluster = Cluster::of([]);
    cluster.configs = vec![
        config("10-infra", "infra", motd("infra", "b")),
        config("99-worker", "worker", motd("worker", "a")),
    ];
    let rendered = cluster.render("infra", None).unwrap();
    assert_eq!(rendered.sources, ["99-worker", "10-infra"]);
    assert_eq!(rendered.config.spec.kernel_arguments.unwrap(), ["a", "b"]);
    assert_eq!(body(&rendered.config.spec.config.unwrap(), "/etc/motd").as_deref(), Some("infra"));
}

#[test]
fn lists_keep_their_repeats_and_a_special_kernel_stays() {
    let cluster = Cluster::of([
        json!({"kernelArguments": ["hugepages=4"], "extensions": ["ipsec"], "kernelType": "64k-pages"}),
        json!({"kernelArguments": ["hugepages=4"], "kernelType": "realtime", "fips": true}),
        json!({"extensions": ["ipsec"], "kernelType": "default", "fips": false}),
    ]);
    let config = cluster.render("worker", Some("rhel-10")).unwrap().config;
    let expected = json!({
        "config": {"ignition": {"version": "3.5.0"}},
        "osImageURL": "r.example/os:10", "baseOSExtensionsContainerImage": "r.example/extensions:10",
        "kernelArguments": ["hugepages=4", "hugepages=4"], "extensions": ["ipsec", "ipsec"],
        "kernelType": "realtime", "fips": true,
    });
    assert_eq!(json!(config.spec), expected);
    assert_eq!(config.annotations()[STREAM], "rhel-10");
}

#[test]
fn an_override_is_marked_and_conflicts_with_a_named_stream() {
    let cluster = Cluster::of([json!({"osImageURL": "r.example/mine:1"})]);
    let config = cluster.worker().config;
    assert_eq!(config.spec.os_image_url.as_deref(), Some("r.example/mine:1"));
    assert_eq!(
        (&*config.annotations()[OVERRIDDEN], config.annotations().get(STREAM)),
        ("true", None)
    );
    assert!(cluster.refusal(Some("rhel-10")).contains("MachineConfig 00 sets another osImageURL"));
}

#[test]
fn a_refusal_names_the_config() {
    let huge = with(files([file("/a", &"a".repeat(1_572_864))]));
    for (spec, said) in [
        (json!({"kernelType": "rt"}), "MachineConfig 01: kernelType: it must be default"),
        (json!({"extensions": ["--force"]}), "MachineConfig 01: extensions"),
        (json!({"osImageURL": "me:hunter2@r.example/os"}), "MachineConfig 01: osImageURL"),
        (json!({"osImageURL": "docker://r.example/os"}), "MachineConfig 01: osImageURL"),
        (json!({"extensions": ["kernel-devel"]}), "00 asks for the realtime kernel, and 01 for"),
        (huge, "starting with MachineConfig 01"),
    ] {
        let refusal = Cluster::of([json!({"kernelType": "realtime"}), spec]).refusal(None);
        assert!(refusal.contains(said) && !refusal.contains("hunter2"), "{refusal}");
    }
    assert!(Cluster::of([]).refusal(None).contains("picks no MachineConfig"));
}

#[test]
fn a_render_is_never_an_input() {
    let mut cluster = usual();
    let all_but_master = json!([{"key": ROLE, "operator": "NotIn", "values": ["master"]}]);
    cluster.pools[0].spec.machine_config_selector =
        serde_json::from_value(json!({"matchExpressions": all_but_master})).unwrap();
    let first = cluster.worker().config;
    cluster.configs.push(first.clone());
    assert_eq!(cluster.worker().config, first);
}
