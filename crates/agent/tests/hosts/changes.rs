//! What each kind of change does to a host.

use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use osstream_agent::Cluster;
use osstream_lab::host::{Faults, Tooling};
use osstream_lab::manifest::merged;
use serde_json::json;

use crate::bench::*;

fn plain(tooling: Tooling) -> Result<Bench> {
    Bench::with(tooling, &config("plain", json!({})))
}

#[test]
fn a_node_is_drained_and_rebooted_only_where_the_change_needs_it() -> Result<()> {
    let core =
        |user| json!({"config": {"passwd": {"users": [merged(json!({"name": "core"}), user)]}}});
    for (patch, drains, reboots, command) in [
        (json!({}), false, 0, ""),
        (core(json!({"sshAuthorizedKeys": ["key"]})), false, 0, ""),
        (core(json!({"passwordHash": "$6$hash"})), false, 0, ""),
        (files(&[("/var/lib/kubelet/config.json", "x")]), false, 0, ""),
        (files(&[("/etc/containers/policy.json", "x")]), false, 0, "systemctl reload -- crio"),
        (files(&[("/etc/containers/registries.conf", "x")]), true, 0, "systemctl reload -- crio"),
        (files(&[("/etc/kubernetes/credential-providers/a", "x")]), false, 0, "restart -- kubelet"),
        (files(&[("/etc/containers/policy.json.bak", "x")]), true, 1, "systemctl reboot"),
        (json!({"kernelArguments": ["nosmt"]}), true, 1, "lock-finalization --unlock"),
        (json!({"osImageURL": TEN}), true, 1, "lock-finalization --unlock"),
    ] {
        let (bench, target) = (plain(Tooling::RpmOstree)?, config("new", patch.clone()));
        let before = bench.tree();
        let undrained = bench.run(&target, &Cluster { is_drained: false, ..wanting(&target) })?;
        assert_eq!(undrained.current()?.unwrap().config != "new", drains, "{patch}");
        assert!(!drains || bench.tree() == before, "{patch}");
        assert_eq!(bench.apply(&target)?.current()?.unwrap().config, "new");
        assert_eq!(bench.machine.reboots(), reboots, "{patch}");
        assert!(bench.ran(command) && bench.machine.misuses().is_empty(), "{patch}");
    }
    Ok(())
}

#[test]
fn the_image_is_fetched_before_the_drain_and_a_stray_reboot_does_not_start_it() -> Result<()> {
    for tooling in [Tooling::RpmOstree, Tooling::Bootc, Tooling::OldBootc, Tooling::Both] {
        let (bench, target) = (plain(tooling)?, config("new", json!({"osImageURL": TEN})));
        let undrained = Cluster { is_drained: false, ..wanting(&target) };
        for _ in 0..2 {
            bench.run(&target, &undrained)?;
            assert!(
                bench.machine.staged().is_some_and(|(s, is_locked)| s.image == TEN && is_locked)
            );
            bench.machine.reboot()?;
            assert_eq!(bench.machine.booted().image, NINE);
        }
        // The pool turns back before the drain has ended.
        bench.run(&target, &undrained)?;
        bench.apply(&config("plain", json!({})))?;
        assert_eq!((bench.machine.staged(), bench.machine.reboots()), (None, 2));
        assert_eq!(bench.machine.misuses(), [""; 0]);
    }
    Ok(())
}

#[test]
fn a_failed_pull_changes_nothing() -> Result<()> {
    for tooling in [Tooling::RpmOstree, Tooling::Bootc] {
        let bench = plain(tooling)?;
        let target = config("new", merged(files(&[("/etc/a", "x")]), json!({"osImageURL": TEN})));
        let before = bench.tree();
        bench.machine.set_faults(Faults { pull: Some("unauthorized".into()), ..Faults::default() });
        let said = refusal(bench.apply(&target));
        assert!(said.contains(TEN) && said.contains("unauthorized"), "{said}");
        assert_eq!((bench.tree(), bench.machine.staged()), (before, None));
        bench.machine.set_faults(Faults::default());
        assert_eq!(bench.apply(&target)?.current()?.unwrap().config, "new");
    }
    Ok(())
}

#[test]
fn files_units_and_keys_come_and_go_without_a_trace() -> Result<()> {
    let bench = plain(Tooling::Bootc)?;
    let machine = &bench.machine;
    machine.write("/etc/chrony.conf", "the site's")?;
    let before = bench.tree();
    let units = json!([
        {"name": "a.service", "enabled": true, "contents": "[Install]\nWantedBy=multi-user.target\n"},
        {"name": "crio.service", "dropins": [{"name": "10-a.conf", "contents": "[Service]\n"}]},
        {"name": "zincati.service", "mask": true},
    ]);
    let user = json!({"name": "core", "passwordHash": "$6$h", "sshAuthorizedKeys": ["one", "two"]});
    let mut patch = files(&[("/etc/chrony.conf", "ours"), ("/etc/secret", "a%20b")]);
    patch["config"]["storage"]["files"][1]["mode"] = json!(0o600);
    let more = json!({"config": {"systemd": {"units": units}, "passwd": {"users": [user]}}});
    bench.apply(&config("full", merged(patch, more)))?;

    let tree = bench.tree();
    for (path, expected) in [
        ("/etc/chrony.conf", "644 ours"),
        ("/etc/secret", "600 a b"),
        ("/etc/systemd/system/crio.service.d/10-a.conf", "644 [Service]\n"),
        ("/etc/systemd/system/zincati.service", "777 -> /dev/null"),
        ("/var/home/core/.ssh", "700 "),
        ("/var/home/core/.ssh/authorized_keys", "600 one\ntwo\n"),
    ] {
        assert_eq!(tree[path], expected, "{path}");
    }
    assert!(tree.contains_key("/etc/systemd/system/multi-user.target.wants/a.service"));
    assert!(tree["/etc/shadow"].ends_with("root:!:1::::::\ncore:$6$h:1::::::\n"));
    let keys = machine.path("/var/home/core/.ssh").metadata()?;
    assert_eq!((keys.uid(), keys.gid()), machine.core_user()?);
    assert!(!bench.ran("$6$h"));
    assert_eq!(machine.path("/var/lib/osstream").metadata()?.mode() & 0o777, 0o700);

    bench.apply(&config("plain", json!({})))?;
    let mut after = bench.tree();
    after.retain(|path, _| !path.ends_with(".ssh") && !path.ends_with("crio.service.d"));
    assert_eq!(after, before);
    Ok(())
}

#[test]
fn kernel_arguments_are_replaced_and_the_hosts_own_are_kept() -> Result<()> {
    for tooling in [Tooling::RpmOstree, Tooling::Bootc] {
        let bench = plain(tooling)?;
        for (name, given, expected) in [
            ("one", json!(["nosmt quiet", "hugepages=1"]), "nosmt quiet hugepages=1"),
            ("two", json!(["hugepages=2", "quiet"]), "hugepages=2 quiet"),
            ("none", json!([]), ""),
        ] {
            bench.apply(&config(name, json!({"kernelArguments": given})))?;
            let line = bench.machine.booted().arguments.join(" ");
            assert_eq!(line, format!("root=UUID=0 rw {expected}").trim_end());
        }
        assert_eq!(bench.machine.misuses(), [""; 0]);
    }
    Ok(())
}

#[test]
fn extensions_and_the_kernel_follow_the_config_across_images() -> Result<()> {
    let bench = plain(Tooling::RpmOstree)?;
    let realtime = "kernel-rt-core kernel-rt-modules kernel-rt-modules-extra";
    let both = json!({"extensions": ["usbguard", "kerberos"], "kernelType": "realtime"});
    let moved = json!({"osImageURL": TEN, "extensions": ["usbguard"], "kernelType": "realtime"});
    let mut layered = config("layered", moved.clone());
    layered.version.image = Some(NINE.into());
    for (target, packages, image) in [
        (config("both", both), format!("{realtime} krb5-workstation libkadm5 usbguard"), NINE),
        (config("moved", moved), format!("{realtime} usbguard"), TEN),
        // A layered image has them built in.
        (layered, String::new(), NINE),
    ] {
        bench.apply(&target)?;
        let booted = bench.machine.booted();
        assert_eq!((Vec::from_iter(booted.packages).join(" "), &*booted.image), (packages, image));
        assert_eq!(booted.removed.contains("kernel-core"), target.version.image.is_none());
    }
    assert!(!bench.tree().keys().any(|path| path.ends_with(".repo")));
    assert_eq!((bench.machine.reboots(), bench.machine.misuses()), (3, vec![]));
    Ok(())
}

#[test]
fn what_a_host_cannot_take_is_refused_before_anything_changes() -> Result<()> {
    let remote = json!([{"path": "/etc/a", "contents": {"source": "https://files.invalid/a"}}]);
    let owned = json!([{"path": "/etc/a", "user": {"name": "nobody"}}]);
    for (tooling, patch, advice) in [
        (Tooling::Bootc, json!({"extensions": ["usbguard"]}), "MachineOSConfig"),
        (Tooling::Bootc, json!({"kernelType": "realtime"}), "MachineOSConfig"),
        (Tooling::OldBootc, json!({"kernelArguments": ["nosmt"]}), "kargs.d"),
        (Tooling::RpmOstree, json!({"extensions": ["--all"]}), "choose among"),
        (Tooling::RpmOstree, json!({"osImageURL": "--apply"}), "new:"),
        (Tooling::RpmOstree, json!({"fips": true}), "FIPS"),
        (Tooling::RpmOstree, json!({"config": {"storage": {"files": remote}}}), "/etc/a"),
        (Tooling::RpmOstree, json!({"config": {"storage": {"files": owned}}}), "no nobody"),
        (Tooling::RpmOstree, files(&[("/etc/systemd", "x")]), "not a regular file"),
    ] {
        let bench = plain(tooling)?;
        let before = bench.tree();
        let said = refusal(bench.apply(&config("new", patch)));
        assert!(said.contains(advice), "{said}");
        assert_eq!((bench.tree(), bench.machine.staged()), (before, None));
    }
    Ok(())
}

#[test]
fn a_changed_install_section_is_applied_and_rolled_back() -> Result<()> {
    let wanted_by = |target: &str, patch| {
        let contents = format!("[Install]\nWantedBy={target}.target\n");
        let unit = json!({"name": "a.service", "enabled": true, "contents": contents});
        config(target, merged(units(json!([unit])), patch))
    };
    let bench = Bench::with(Tooling::Bootc, &wanted_by("one", json!({})))?;
    let links = || ["one", "two", "three"].map(|target| bench.is_wanted_by(target, "a.service"));
    bench.apply(&wanted_by("two", json!({})))?;
    assert_eq!(links(), [false, true, false]);
    let kubelet_fails_on = Some("poison".into());
    bench.machine.set_faults(Faults { kubelet_fails_on, ..Faults::default() });
    assert!(bench.apply(&wanted_by("three", files(&[("/etc/poison", "")])))?.failure()?.is_some());
    assert_eq!(links(), [false, true, false]);
    Ok(())
}

#[test]
fn an_error_names_kernel_arguments_without_their_values() -> Result<()> {
    let arguments = json!(["rd.iscsi.password=hunter2 pin=73", "netroot=iscsi:me:hunter22@a"]);
    for tooling in [Tooling::RpmOstree, Tooling::Bootc] {
        let bench = plain(tooling)?;
        bench.machine.set_faults(Faults { arguments: true, ..Faults::default() });
        let said = refusal(bench.apply(&config("new", json!({"kernelArguments": arguments}))));
        assert!(said.contains("rd.iscsi.password=***"), "{said}");
        assert!(!said.contains("hunter") && !said.contains("73"), "{said}");
    }
    Ok(())
}
