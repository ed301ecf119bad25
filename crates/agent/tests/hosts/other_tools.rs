//! The agent beside what else changes a host's OS or reboots it.

use std::sync::atomic::Ordering;

use anyhow::Result;
use osstream_agent::Cluster;
use osstream_lab::host::Tooling;
use serde_json::json;

use crate::bench::*;

const UPDATERS: [&str; 3] =
    ["bootc-fetch-apply-updates.timer", "rpm-ostreed-automatic.timer", "zincati.service"];

#[test]
fn the_hosts_own_updaters_are_off_from_its_adoption_on() -> Result<()> {
    let bench = Bench::blank(Tooling::RpmOstree)?;
    let running = || UPDATERS.iter().filter(|unit| bench.machine.is_active(unit)).count();
    let start = || UPDATERS.iter().for_each(|unit| bench.machine.start_unit(unit));
    start();
    let first = config("first", json!({}));
    bench.run(&first, &Cluster { desired: None, ..wanting(&first) })?;
    assert_eq!(running(), 3, "no pool has the node yet");
    bench.apply(&first)?;
    assert_eq!(running(), 0);

    // As on a host that an earlier release adopted.
    std::fs::remove_dir_all(bench.machine.path("/etc/systemd/system"))?;
    start();
    bench.apply(&first)?;
    assert_eq!(running(), 0);

    bench.apply(&config("new", json!({"osImageURL": TEN})))?;
    start();
    assert_eq!((running(), &*bench.machine.booted().image), (0, TEN));
    Ok(())
}

#[test]
fn bootc_changes_the_image_unless_packages_are_layered() -> Result<()> {
    let bench = Bench::with(Tooling::Both, &config("first", json!({})))?;
    let count = |words| bench.machine.commands().iter().filter(|it| it.starts_with(words)).count();
    for (name, patch, switches, rebases) in [
        ("plain", json!({"osImageURL": TEN, "kernelArguments": ["nosmt"]}), 1, 0),
        ("layering", json!({"extensions": ["usbguard"]}), 1, 1),
        ("layered", json!({"osImageURL": TEN, "extensions": ["usbguard"]}), 1, 2),
        ("unlayering", json!({}), 1, 3),
        ("plain again", json!({"osImageURL": TEN}), 2, 3),
    ] {
        assert_eq!(bench.apply(&config(name, patch))?.failure()?, None);
        assert_eq!(
            (count("bootc switch"), count("rpm-ostree rebase")),
            (switches, rebases),
            "{name}"
        );
        assert_eq!(bench.machine.booted().arguments.contains(&"nosmt".into()), name == "plain");
    }
    Ok(())
}

#[test]
fn kured_is_not_asked_to_reboot() -> Result<()> {
    for tooling in [Tooling::Bootc, Tooling::Both] {
        let bench = Bench::with(tooling, &config("first", json!({})))?;
        let target = config("new", json!({"osImageURL": TEN}));
        bench.run(&target, &Cluster { is_drained: false, ..wanting(&target) })?;
        assert!(bench.machine.staged().is_some());
        assert_eq!(bench.machine.read("/run/reboot-required"), None);
    }
    Ok(())
}

#[test]
fn a_new_image_is_locked_from_the_moment_it_is_staged() -> Result<()> {
    let target = config("new", json!({"osImageURL": TEN}));
    let undrained = Cluster { is_drained: false, ..wanting(&target) };
    for tooling in [Tooling::RpmOstree, Tooling::Bootc, Tooling::Both] {
        for point in 0.. {
            let mut bench = Bench::with(tooling, &config("first", json!({})))?;
            bench.operations.store(0, Ordering::Relaxed);
            bench.interruption = Some((Interruption::Kill, point));
            let has_ended = bench.run(&target, &undrained).is_ok();
            assert_eq!(bench.machine.staged().is_some(), has_ended || bench.ran(TEN));
            bench.machine.reboot()?;
            assert_eq!(bench.machine.booted().image, NINE, "{tooling:?} at {point}");
            if has_ended {
                break;
            }
        }
    }
    Ok(())
}
