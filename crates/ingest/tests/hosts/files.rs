//! Hazards in a MachineConfig: for each, one that raises it and one that nearly does.

use osstream_core::finding::Severity;
use serde_json::{Value, json};

use crate::{NOTHING, culprits, file, findings, hosted, ids, machine_config, standalone};

fn arguments(arguments: &str) -> Value {
    json!({"kernelArguments": ["nosmt", arguments]})
}

fn unit(command: &str) -> Value {
    let contents = format!("[Unit]\nDescription=Not perl\n[Service]\n{command}\n");
    json!({"config": {"systemd": {"units": [{"name": "a.service", "contents": contents}]}}})
}

fn drop_in(command: &str) -> Value {
    let drop_ins = json!([{"name": "10-a.conf", "contents": format!("[Service]\n{command}")}]);
    json!({"config": {"systemd": {"units": [{"name": "kubelet.service", "dropins": drop_ins}]}}})
}

#[rustfmt::skip]
fn cases() -> Vec<(&'static str, Value, Value)> {
    let keyfile = |body| file("/etc/NetworkManager/system-connections/a.nmconnection", body);
    let script = |body: &str| file("/usr/local/bin/setup", &format!("#!/bin/bash\n{body}"));
    let modules = |body| file("/etc/modules-load.d/a.conf", body);
    let modprobe = |body| file("/etc/modprobe.d/a.conf", body);
    let nmstate = |body| file("/etc/nmstate/openshift/cluster.yml", body);
    let policy = |body| file("/etc/crypto-policies/config", body);
    let manager = |body| file("/etc/NetworkManager/conf.d/a.conf", body);
    let udev = |body| file("/etc/udev/rules.d/70-a.rules", body);
    let multipath = |body| file("/etc/multipath.conf", body);
    vec![
        ("cgroup-v1", arguments("systemd.unified_cgroup_hierarchy=0"), arguments("systemd.unified_cgroup_hierarchy=1")),
        ("cgroup-v1", arguments("quiet systemd.unified_cgroup_hierarchy=false"), arguments("cgroup_no_v1=\"all\"")),
        ("cgroup-v1", arguments("systemd.unified_cgroup_hierarchy=no"), arguments("systemd.unified_cgroup_hierarchy")),
        ("ifcfg-files", file("/etc/sysconfig/network-scripts/ifcfg-bond0", "BOOTPROTO=dhcp"), manager("[main]\nplugins=keyfile,ifcfg-rh")),
        ("network-team", keyfile("[connection]\r\ntype=team\r"), keyfile("[connection]\nid=team\ntype=bond")),
        ("network-team", arguments("team=team0:em1,em2"), arguments("steam=1")),
        ("network-team", nmstate("interfaces:\n- type: team"), script("iface_type=team")),
        ("os-image-override", json!({"osImageURL": "example.com/os:1"}), json!({"osImageURL": ""})),
        ("os-image-override", json!({"baseOSExtensionsContainerImage": "example.com/x:1"}), json!({"extensions": ["usbguard"]})),
        ("driver-removed", modules("sctp\nrdma_rxe"), modules("# rdma_rxe\nsiwx")),
        ("driver-removed", modprobe("options qla4xxx ql4xmaxqdepth=64"), modprobe("blacklist qla4xxx\ninstall firewire-core /bin/false\noptions qla2xxx a=1")),
        ("driver-removed", arguments("rd.driver.pre=vfio,nfp"), arguments("modprobe.blacklist=nfp")),
        ("driver-removed", arguments("vmw_pvrdma.debug=1"), arguments("rd.driver.blacklist=vmw_pvrdma")),
        ("driver-reduced", modprobe("options mlx4_core num_vfs=8"), modprobe("options mlx5_core num_vfs=8")),
        ("crypto-policy-sha1", policy("DEFAULT:SHA1"), policy("DEFAULT:NO-SHA1")),
        ("crypto-policy-sha1", policy("LEGACY"), policy("DEFAULT:AD-SUPPORT-LEGACY")),
        ("crypto-policy-sha1", unit("ExecStart=/usr/bin/update-crypto-policies --set DEFAULT:SHA1"), unit("ExecStart=/usr/bin/update-crypto-policies --set DEFAULT:NO-SHA1")),
        ("interface-names", keyfile("interface-name=enp3s0f1"), keyfile("id=ens3\ninterface-name=bond0")),
        ("interface-names", udev("KERNEL==\"ens1f0\", RUN+=\"/sbin/ethtool -K $name gro off\""), udev("KERNEL==\"sd*\", ATTR{queue/scheduler}=\"none\"")),
        ("interface-names", arguments("bond=bond0:eno1,eno2"), arguments("ip=dhcp")),
        ("dhclient", manager("[main]\ndhcp=dhclient"), manager("[main]\ndhcp=internal")),
        ("dhclient", file("/etc/dhcp/dhclient.conf", "timeout 300;"), file("/etc/dhcpd-notes", "dhclient")),
        ("dhclient", drop_in("ExecStartPre=-/sbin/dhclient -1"), drop_in("# ExecStartPre=/sbin/dhclient")),
        ("iptables-legacy", unit("ExecStart=/usr/sbin/iptables-legacy -F"), unit("ExecStart=/usr/sbin/iptables -F")),
        ("iptables-legacy", script("true && ip6tables-legacy-restore <rules"), modules("ip_tables")),
        ("host-package-removed", file("/opt/a", "#!/usr/bin/env python"), file("/opt/a", "#!/usr/bin/python3")),
        ("host-package-removed", script("x=$(perl -e 1)"), script("grep --perl-regexp a /usr/lib/perl/a # perl")),
        ("host-package-removed", unit("ExecStart=mount -t glusterfs a:/b /c"), unit("ExecStart=mount -t nfs a:/b /c")),
        ("multipath-options", multipath("defaults {\n\twwids_file \"/var/wwids\"\n}"), multipath("defaults {\n\tfind_multipaths yes\n#\twwids_file /a\n}")),
    ]
}

#[test]
fn each_is_found_in_both_kinds_of_pool() {
    for (id, spec, _) in cases() {
        let config = machine_config("99-own", spec);
        let in_pool = culprits(&standalone([config.clone()]));
        assert_eq!(in_pool, [format!("{id} MachineConfig 99-own")], "{config}");
        assert_eq!(culprits(&hosted(&[config])), [format!("{id} ConfigMap clusters/settings")]);
    }
}

#[test]
fn a_near_miss_raises_nothing() {
    for (_, _, spec) in cases() {
        let config = machine_config("99-own", spec);
        assert_eq!(ids(&standalone([config.clone()])), NOTHING, "{config}");
    }
}

#[test]
fn a_heuristic_warns_and_says_what_it_saw() {
    let config = machine_config("99-own", unit("ExecStart=/usr/bin/perl /opt/a.pl"));
    let [finding] = &findings(&hosted(&[config]))[..] else { panic!("not one finding") };
    assert_eq!(finding.severity, Severity::Warning);
    assert!(finding.message.ends_with(": perl in unit a.service. This rule is a heuristic."));
    assert!(finding.fix.ends_with(": kubectl edit configmap settings -n clusters"));
}

#[test]
fn only_a_move_onto_10_meets_its_hazards() {
    let ifcfg = file("/etc/sysconfig/network-scripts/ifcfg-a", "");
    let snapshot = crate::load(&hosted(&[machine_config("99-own", ifcfg)]));
    for (to, expected) in [
        ("rhel-9", &[][..]),
        ("rhel-10", &["ifcfg-files"]),
        ("centos-10", &["ifcfg-files"]),
        ("rhel-11", &["ifcfg-files", "stream-hazards-unknown"]),
        ("own-os", &["stream-hazards-unknown"]),
    ] {
        let found: Vec<_> = crate::check(&snapshot, "worker", to).iter().map(|f| f.id).collect();
        assert_eq!(found, expected, "{to}");
    }
}
