//! An update that is cut short at each of its writes and commands in turn.

use std::sync::atomic::Ordering;

use anyhow::Result;
use osstream_agent::RenderedConfig;
use osstream_lab::host::{Faults, Tooling};
use osstream_lab::manifest::merged;
use serde_json::json;

use crate::bench::*;

const SECRET: &str = "/var/lib/kubelet/config.json";

fn unit(name: &str) -> serde_json::Value {
    json!({"name": name, "enabled": true, "contents": "[Install]\nWantedBy=multi-user.target\n"})
}

/// From the old config to the new, one file changes, one is added and one removed, and likewise
/// units and keys. The pull secret changes too, so it is also written for the pull.
pub fn configs(tooling: Tooling) -> (RenderedConfig, RenderedConfig) {
    let old = json!({"config": {"systemd": {"units": [unit("old.service")]}}});
    let mut new = json!({"osImageURL": TEN, "config": {
        "systemd": {"units": [unit("new.service")]},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]},
    }});
    new["kernelArguments"] = json!(["nosmt"]);
    if tooling == Tooling::RpmOstree {
        new["extensions"] = json!(["usbguard"]);
    }
    (
        config(
            "old",
            merged(
                old,
                files(&[("/etc/changed", "old"), ("/etc/removed", "old"), (SECRET, "old")]),
            ),
        ),
        config(
            "new",
            merged(
                new,
                files(&[("/etc/changed", "new"), ("/etc/a/added", "new"), (SECRET, "new")]),
            ),
        ),
    )
}

/// For every point at which the interruption can occur, calls `check` with a host that was
/// interrupted there.
fn at_every_point(
    (tooling, interruption, faults): (Tooling, Interruption, Faults),
    check: impl Fn(&Bench, &RenderedConfig, &str) -> Result<()>,
) -> Result<()> {
    let (old, new) = configs(tooling);
    let whole = Bench::with(tooling, &old)?;
    let before = whole.tree();
    whole.up_to_reboot(&new)?;
    let until_reboot = whole.operations.load(Ordering::Relaxed);
    whole.apply(&new)?;
    let after = whole.tree();

    // Up to the reboot, a run that will be rolled back is like any other.
    let skipped = if faults.kubelet_fails_on.is_some() { until_reboot } else { 0 };
    for point in skipped.. {
        let mut bench = Bench::with(tooling, &old)?;
        bench.machine.set_faults(faults.clone());
        bench.interruption = Some((interruption, point));
        let outcome = bench.apply(&new).map(drop);
        if !bench.was_interrupted() {
            assert!(point > skipped + 20, "an update has more steps than {point}");
            eprintln!("{tooling:?}, {interruption:?}: {} points", point - skipped);
            return outcome;
        }
        let context = format!("{tooling:?}, {interruption:?} at {point}");
        for (path, found) in bench.tree().iter().filter(|(path, _)| !path.contains("osstream")) {
            let is_whole = [&before, &after].iter().any(|tree| tree.get(path) == Some(found));
            assert!(is_whole, "{context}: {path} is {found}");
        }
        if interruption == Interruption::FullDisk {
            // Tried again while the disk is still full, it leaves one config or the other.
            let _ = bench.apply(&new);
            let mut tree = bench.tree();
            tree.retain(|path, _| !path.contains(".osstream-undo"));
            assert!(tree == before || tree == after, "{context}: {tree:#?}");
        }
        if interruption == Interruption::PowerCut || bench.machine.wants_reboot() {
            bench.machine.reboot()?;
        }
        bench.interruption = None;
        check(&bench, &new, &context)?;

        // Either it has the new config in full, or the old one and a reason.
        let updater = bench.start()?;
        let (tree, image, name) = match updater.failure()? {
            Some(_) => (&before, NINE, "old"),
            None => (&after, TEN, "new"),
        };
        let mut found = bench.tree();
        found.retain(|path, _| !(name == "old" && path.contains(".osstream-undo")));
        assert_eq!(&found, tree, "{context}");
        assert_eq!(updater.current()?.unwrap().config, name, "{context}");
        let booted = bench.machine.booted();
        assert_eq!((&*booted.image, bench.machine.staged()), (image, None), "{context}");
        if name == "new" {
            assert_eq!(booted.arguments, whole.machine.booted().arguments, "{context}");
            assert_eq!(booted.packages, whole.machine.booted().packages, "{context}");
        }
        assert_eq!(bench.machine.misuses(), [""; 0], "{context}");
    }
    Ok(())
}

const TOOLINGS: [Tooling; 3] = [Tooling::RpmOstree, Tooling::Bootc, Tooling::Both];

#[test]
fn a_killed_agent_finishes_the_update() -> Result<()> {
    TOOLINGS.into_iter().try_for_each(|tooling| {
        at_every_point((tooling, Interruption::Kill, Faults::default()), |bench, new, context| {
            assert_eq!(bench.apply(new)?.failure()?, None, "{context}");
            assert_eq!(bench.machine.reboots(), 2, "{context}: one for each config");
            assert_eq!(bench.machine.rollback().unwrap().image, NINE, "{context}");
            Ok(())
        })
    })
}

#[test]
fn a_power_cut_leaves_one_config_or_the_other() -> Result<()> {
    TOOLINGS[..2].iter().try_for_each(|tooling| {
        let case = (*tooling, Interruption::PowerCut, Faults::default());
        at_every_point(case, |bench, new, _| bench.apply(new).map(drop))
    })
}

#[test]
fn a_full_disk_leaves_one_config_or_the_other() -> Result<()> {
    let case = (Tooling::RpmOstree, Interruption::FullDisk, Faults::default());
    at_every_point(case, |bench, new, _| bench.apply(new).map(drop))
}

#[test]
fn a_rollback_that_is_killed_is_finished_too() -> Result<()> {
    let faults = Faults { kubelet_fails_on: Some(TEN.into()), ..Faults::default() };
    TOOLINGS[..2].iter().try_for_each(|tooling| {
        at_every_point((*tooling, Interruption::Kill, faults.clone()), |bench, new, context| {
            let failure = bench.apply(new)?.failure()?.unwrap_or_default();
            assert!(failure.contains("kubelet.service did not stay up"), "{context}: {failure}");
            Ok(())
        })
    })
}

#[test]
fn a_kill_in_the_new_boot_costs_neither_a_unit_nor_its_reboot() -> Result<()> {
    let unit = units(json!([{"name": "ten.service", "enabled": true}]));
    let new = config("new", merged(unit, json!({"osImageURL": TEN})));
    for point in 0.. {
        let mut bench = Bench::with(Tooling::Bootc, &config("old", json!({})))?;
        let contents = "[Install]\nWantedBy=multi-user.target\n";
        bench.machine.ship(TEN, "/usr/lib/systemd/system/ten.service", contents)?;
        bench.up_to_reboot(&new)?;
        bench.operations.store(0, Ordering::Relaxed);
        bench.interruption = Some((Interruption::Kill, point));
        if bench.apply(&new).is_ok() && !bench.was_interrupted() {
            assert!(point > 5);
            break;
        }
        bench.interruption = None;
        assert_eq!(bench.apply(&new)?.current()?.unwrap().config, "new", "{point}");
        assert!(bench.is_wanted_by("multi-user", "ten.service"), "{point}");
        assert_eq!(bench.machine.reboots(), 2, "{point}");
    }
    Ok(())
}
