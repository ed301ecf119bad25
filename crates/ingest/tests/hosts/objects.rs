//! Hazards in other operators' objects: one that raises each, and one that nearly does.

use serde_json::{Value, json};

use crate::{MACHINE_CONFIG, NOTHING, findings, ids, object, standalone, with};

fn network_policy(interface: Value) -> Value {
    let spec = json!({"desiredState": {"interfaces": [interface]}});
    object("nmstate.io/v1", "NodeNetworkConfigurationPolicy", "net", spec)
}

fn network_state(node: &str, interface: Value) -> Value {
    let status = json!({"currentState": {"interfaces": [interface]}});
    with(
        object("nmstate.io/v1beta1", "NodeNetworkState", node, json!({})),
        json!({"status": status}),
    )
}

fn sriov(nics: Value) -> Value {
    let spec = json!({"nodeSelector": {"role": "worker"}, "nicSelector": nics});
    object("sriovnetwork.openshift.io/v1", "SriovNetworkNodePolicy", "vfs", spec)
}

fn on_role(role: &str) -> Value {
    let expression = json!({"key": "role", "operator": "In", "values": [role]});
    json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]})
}

fn local_volume(role: &str, link: &str) -> Value {
    let devices = json!([{"devicePaths": [format!("/dev/disk/by-id/{link}")]}]);
    let spec = json!({"nodeSelector": on_role(role), "storageClassDevices": devices});
    object("local.storage.openshift.io/v1", "LocalVolume", "disks", spec)
}

fn volume(role: &str, link: &str) -> Value {
    let path = format!("/mnt/local-storage/fast/{link}");
    let spec = json!({"local": {"path": path}, "nodeAffinity": {"required": on_role(role)}});
    object("v1", "PersistentVolume", "local-pv-1", spec)
}

fn module(mapping: Value) -> Value {
    let spec = json!({"moduleLoader": {"container": {"kernelMappings": [mapping]}}});
    object("kmm.sigs.x-k8s.io/v1beta1", "Module", "driver", spec)
}

fn layered(pool: &str, line: &str) -> Value {
    let files = json!([{"content": format!("FROM configs\n{line}\n")}]);
    let spec = json!({"machineConfigPool": {"name": pool}, "containerFile": files});
    object(MACHINE_CONFIG, "MachineOSConfig", pool, spec)
}

fn cgroups(mode: &str) -> Value {
    object("config.openshift.io/v1", "Node", "cluster", json!({"cgroupMode": mode}))
}

fn machine_set(pool: &str, stream: &str) -> Value {
    let provider = json!({"value": {"userDataSecret": {"name": format!("{pool}-user-data")}}});
    let spec = json!({"template": {"spec": {"providerSpec": provider}}});
    let labels = json!({"machineconfiguration.openshift.io/osstream": stream});
    let set = object("machine.openshift.io/v1beta1", "MachineSet", "zone-a", spec);
    with(set, json!({"metadata": {"labels": labels}}))
}

#[rustfmt::skip]
fn cases() -> Vec<(&'static str, Value, Value)> {
    let team = || json!({"name": "team0", "type": "team"});
    let elsewhere = json!({"spec": {"nodeSelector": {"role": "master"}}});
    let (vanishing, lasting) = ("scsi-0NVME_Dell_1", "nvme-eui.0025");
    vec![
        ("cgroup-v1", cgroups("v1"), cgroups("v2")),
        ("network-team", network_policy(team()), network_policy(with(team(), json!({"state": "absent"})))),
        ("network-team", network_policy(team()), with(network_policy(team()), elsewhere)),
        ("network-team", network_state("a", team()), network_state("b", team())),
        ("driver-removed", network_state("a", json!({"name": "ens1", "driver": "nfp", "state": "up"})), network_state("a", json!({"name": "ens1", "driver": "nfp", "state": "down"}))),
        ("interface-names", network_policy(json!({"name": "bond0", "link-aggregation": {"port": ["ens1f0"]}})), network_policy(json!({"name": "ens1f0", "identifier": "mac-address"}))),
        ("interface-names", sriov(json!({"pfNames": ["ens1f0#0-7"]})), sriov(json!({"rootDevices": ["0000:3b:00.0"]}))),
        ("device-unsupported", sriov(json!({"vendor": "15b3", "deviceID": "1007"})), sriov(json!({"vendor": "15b3", "deviceID": "1017"}))),
        ("disk-link", local_volume("worker", vanishing), local_volume("worker", lasting)),
        ("disk-link", local_volume("worker", vanishing), local_volume("master", vanishing)),
        ("disk-link", volume("worker", vanishing), volume("worker", lasting)),
        ("disk-link", volume("worker", vanishing), volume("master", vanishing)),
        ("kernel-module", module(json!({"regexp": r"^.+\.el9_\d\.x86_64$"})), module(json!({"regexp": r"^.+\.x86_64$"}))),
        ("kernel-module", module(json!({"literal": "5.14.0-570.el9_6.x86_64"})), module(json!({"literal": "6.12.0-55.el10_0.x86_64"}))),
        ("layered-content", layered("worker", "RUN dnf install -y a-1.el9.x86_64.rpm"), layered("worker", "RUN dnf install -y a # not a.el9")),
        ("layered-content", layered("worker", "RUN rpm -i epel-release-latest-9.noarch.rpm"), layered("infra", "ADD https://example.com/9-stream/a /")),
        ("boot-stream-label", machine_set("worker", "rhel-9"), machine_set("worker", "rhel-10")),
        ("boot-stream-label", machine_set("worker", "rhel-9"), machine_set("infra", "rhel-9")),
    ]
}

#[test]
fn each_is_found_and_names_its_object() {
    for (id, object, _) in cases() {
        let found = findings(&standalone([object.clone()]));
        let [finding] = &found[..] else { panic!("{object}: {found:?}") };
        assert_eq!((finding.id, &*finding.objects[0].kind), (id, object["kind"].as_str().unwrap()));
    }
}

#[test]
fn a_near_miss_raises_nothing() {
    for (_, _, object) in cases() {
        assert_eq!(ids(&standalone([object.clone()])), NOTHING, "{object}");
    }
}

#[test]
fn a_hosted_cluster_s_own_objects_count_for_its_pools() {
    let objects = [crate::node_pool(&[]), crate::node(), network_policy(json!({"type": "team"}))];
    assert_eq!(ids(&objects), ["network-team"]);
}
