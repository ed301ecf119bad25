//! Platforms, architectures, FIPS and hardware.

use osstream_core::checks::hazards::{self, HostChange, HostPool};
use osstream_core::model::NodePool;
use serde_json::{Value, json};

use crate::{CPUID, NOTHING, ids, load, machine_config, node, node_pool, object, standalone, with};

pub fn on_platform(platform: &str, arch: &str, fips: bool) -> Vec<&'static str> {
    let cluster =
        object("hypershift.openshift.io/v1beta1", "HostedCluster", "shop", json!({"fips": fips}));
    ids(&[
        with(cluster, json!({"metadata": {"namespace": "clusters"}})),
        with(node_pool(&[]), json!({"spec": {"arch": arch, "platform": {"type": platform}}})),
        node(),
    ])
}

#[test]
fn a_stream_needs_an_image_for_the_platform_and_architecture() {
    for (platform, arch, fips, expected) in [
        ("AWS", "arm64", false, &[][..]),
        ("None", "amd64", true, &[]),
        ("PowerVS", "ppc64le", true, &[]),
        ("KubeVirt", "arm64", false, &["no-boot-image"]),
        ("OpenStack", "arm64", false, &["platform-disputed"]),
        ("AWS", "arm64", true, &["fips-architecture"]),
    ] {
        assert_eq!(on_platform(platform, arch, fips), expected, "{platform} {arch}");
    }
}

#[test]
fn fips_in_a_machine_config_counts_on_arm_nodes() {
    for (architecture, expected) in [("arm64", &["fips-architecture"][..]), ("s390x", &[])] {
        let mut objects = standalone([machine_config("99-fips", json!({"fips": true}))]);
        objects[1] = with(node(), json!({"status": {"nodeInfo": {"architecture": architecture}}}));
        assert_eq!(ids(&objects), expected);
    }
}

fn node_with_cpu(flags: &str) -> Value {
    let mut node =
        with(node(), json!({"metadata": {"labels": {format!("{CPUID}X86_64_V3"): null}}}));
    for flag in flags.split_whitespace() {
        node["metadata"]["labels"][format!("{CPUID}{flag}")] = "true".into();
    }
    node
}

#[test]
fn the_cpu_level_is_read_from_either_generation_of_labels() {
    for (flags, expected) in [
        ("X86_64_V2 X86_64_V3", &[][..]),
        ("AVX AVX2 FMA3 MOVBE", &[]),
        ("AVX FMA3 MOVBE", &["cpu-level"]),
        ("X86_64_V2 AVX2 FMA3 MOVBE", &["cpu-level"]),
        ("", &["cpu-level-unknown"]),
    ] {
        assert_eq!(ids(&[node_pool(&[]), node_with_cpu(flags)]), expected, "{flags}");
    }
    let arm = with(node_pool(&[]), json!({"spec": {"arch": "arm64"}}));
    assert_eq!(ids(&[arm, node_with_cpu("")]), NOTHING);
}

#[test]
fn a_card_counts_only_where_its_label_names_the_device() {
    for (label, expected) in [
        ("pci-0200_15b3_1007.present", &["device-unsupported"][..]),
        ("pci-15b3_1003.sriov.capable", &["device-unsupported"]),
        ("pci-0200_19ee.present", &["device-unsupported"]),
        ("pci-0200_15b3_1017.present", &[]),
        ("pci-0200_15b3.present", &[]),
    ] {
        let labels = json!({format!("feature.node.kubernetes.io/{label}"): "true"});
        let node = with(node(), json!({"metadata": {"labels": labels}}));
        assert_eq!(ids(&[node_pool(&[]), node]), expected, "{label}");
    }
}

#[test]
fn new_machines_shed_old_cpus_and_kept_ones_keep_their_disks() {
    let pool = |kind: &str| {
        with(node_pool(&[]), json!({"spec": {"platform": {"aws": {"instanceType": kind}}}}))
    };
    let snapshot = load(&[pool("m3.large"), node_with_cpu("AVX")]);
    let nodes: Vec<_> = snapshot.nodes.values().cloned().collect();
    for (kind, in_place, expected) in [
        ("m3.large", false, &["cpu-level"][..]),
        ("m3.large", true, &["cpu-level", "disk-format-unknown"]),
        ("m7i.large", false, &["cpu-level-unknown"]),
    ] {
        let future = NodePool::from_manifest(pool(kind)).unwrap();
        let (snapshot, pool) = (&snapshot, HostPool::NodePool(&future));
        let change =
            HostChange { snapshot, pool, from: None, to: "rhel-10", nodes: &nodes, in_place };
        let found: Vec<_> = hazards::check(&change).iter().map(|finding| finding.id).collect();
        assert_eq!(found, expected, "{kind}");
    }
}
