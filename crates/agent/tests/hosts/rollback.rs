//! When a host rolls itself back, and when it must not.

use anyhow::Result;
use osstream_agent::{Cluster, Progress, Readiness, RenderedConfig};
use osstream_lab::host::{Faults, Tooling};
use osstream_lab::manifest::merged;
use serde_json::json;

use crate::bench::*;

fn old() -> RenderedConfig {
    config("old", files(&[("/etc/site", "old")]))
}

fn new() -> RenderedConfig {
    config(
        "new",
        merged(files(&[("/etc/site", "new"), ("/etc/poison", "")]), json!({"osImageURL": TEN})),
    )
}

/// What the rollback unit does in each boot in which systemd starts it. It knows no cluster.
fn guard(bench: &Bench) -> Result<Option<String>> {
    while bench.machine.unit_command("osstream-rollback.service").is_some() {
        let mut updater = bench.start()?;
        while matches!(updater.advance(None)?, Progress::Stepped | Progress::Watching) {}
        if !bench.machine.wants_reboot() {
            break;
        }
        bench.machine.reboot()?;
    }
    Ok(bench.start()?.failure()?)
}

#[test]
fn the_unit_alone_restores_the_deployment_and_etc() -> Result<()> {
    let fails_on =
        |cause: &str| Faults { kubelet_fails_on: Some(cause.into()), ..Faults::default() };
    let swapped = Some("images.invalid/other@sha256:bad".into());
    let only_files = config("new", files(&[("/etc/poison", "")]));
    for tooling in [Tooling::RpmOstree, Tooling::Bootc] {
        for (target, faults, cause) in [
            (new(), fails_on(TEN), "kubelet.service"),
            (only_files.clone(), fails_on("poison"), "kubelet.service"),
            (
                new(),
                Faults { swapped_image: swapped.clone(), ..Faults::default() },
                "invalid/other",
            ),
            (
                new(),
                Faults { finalization: true, ..Faults::default() },
                "booted images.invalid/nine",
            ),
        ] {
            let bench = Bench::with(tooling, &old())?;
            let (deployment, before) = (bench.machine.booted(), bench.tree());
            bench.machine.set_faults(faults);
            bench.up_to_reboot(&target)?;
            let failure = guard(&bench)?.unwrap_or_default();
            assert!(
                failure.starts_with("rolled back from new") && failure.contains(cause),
                "{failure}"
            );
            assert!(bench.machine.booted() == deployment && bench.machine.is_kubelet_up());

            // It is not tried again by itself, and ends when the old config is wanted.
            let reboots = bench.machine.reboots();
            assert!(bench.apply(&target)?.failure()?.is_some());
            assert_eq!(bench.apply(&old())?.failure()?, None);
            assert_eq!((bench.tree(), bench.machine.reboots()), (before, reboots));
        }
    }
    Ok(())
}

#[test]
fn an_api_server_that_is_away_rolls_nothing_back() -> Result<()> {
    let bench = Bench::with(Tooling::Bootc, &old())?;
    bench.up_to_reboot(&new())?;
    for _boot in 0..10 {
        assert_eq!((guard(&bench)?, &*bench.machine.booted().image), (None, TEN));
        bench.machine.reboot()?;
    }
    assert_eq!(bench.start()?.current()?.unwrap().config, "old");
    assert_eq!(bench.apply(&new())?.current()?.unwrap().config, "new");
    Ok(())
}

#[test]
fn an_api_server_that_calls_the_node_not_ready_does() -> Result<()> {
    let bench = Bench::with(Tooling::Bootc, &old())?;
    let not_ready = Cluster { readiness: Readiness::NotReady, ..wanting(&new()) };
    assert!(bench.run(&new(), &not_ready)?.failure()?.unwrap().contains("was not Ready"));
    assert_eq!(bench.machine.booted().image, NINE);

    // The Node shows it, and then a person clears it.
    bench.run(&new(), &Cluster { shows_failure: true, ..wanting(&new()) })?;
    assert_eq!(bench.apply(&new())?.current()?.unwrap().config, "new");
    Ok(())
}

#[test]
fn a_boot_loop_is_rolled_back() -> Result<()> {
    let bench = Bench::with(Tooling::RpmOstree, &old())?;
    bench.up_to_reboot(&new())?;
    // The first step is only the post-boot step.
    bench.start()?.advance(None)?;
    for _boot in 0..3 {
        bench.start()?.advance(None)?;
        bench.machine.reboot()?;
    }
    assert!(guard(&bench)?.unwrap().contains("restarted 3 times"));
    Ok(())
}

#[test]
fn a_host_that_was_moved_by_hand_says_so_and_waits_for_a_person() -> Result<()> {
    let bench = Bench::with(Tooling::Bootc, &old())?;
    bench.apply(&new())?;
    bench.machine.run("bootc", &["rollback".into()]).unwrap();
    bench.machine.reboot()?;
    let shown = Cluster { shows_failure: true, ..wanting(&new()) };
    assert!(bench.run(&new(), &shown)?.failure()?.unwrap().contains(&format!("booted {NINE}")));
    assert_eq!(bench.apply(&new())?.failure()?, None);
    assert_eq!(bench.machine.booted().image, TEN);
    Ok(())
}

#[test]
fn one_report_of_ready_does_not_save_a_kubelet_that_then_stops() -> Result<()> {
    let bench = Bench::with(Tooling::Bootc, &old())?;
    bench.machine.set_faults(Faults { kubelet_fails_on: Some(TEN.into()), ..Faults::default() });
    bench.up_to_reboot(&new())?;
    let mut agent = bench.start()?;
    while agent.advance(Some(&wanting(&new())))? == Progress::Stepped {}
    assert!(guard(&bench)?.unwrap().contains("kubelet.service did not stay up"));
    Ok(())
}

#[test]
fn the_rollback_unit_does_nothing_in_the_boot_that_began_the_update() -> Result<()> {
    let bench = Bench::with(Tooling::Bootc, &config("old", json!({})))?;
    let (new, mut updater) = (config("new", json!({"osImageURL": TEN})), bench.start()?);
    updater.begin(updater.prepare(new.clone())?)?;
    while updater.advance(Some(&wanting(&new)))? == Progress::Stepped {}
    let commands = bench.machine.commands();

    tokio::runtime::Runtime::new()?.block_on(osstream_agent::standalone::guard(bench.start()?))?;
    assert_eq!(bench.machine.commands(), commands);
    Ok(())
}
