//! Updates that the released agent began. Each fixture lists, in order, the writes and commands of
//! that agent as it adopted a host and then updated it. Never regenerate them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Result, anyhow};
use osstream_lab::host::{Faults, Machine, Tooling};
use serde::Deserialize;

use crate::bench::*;
use crate::crashes::configs;

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Event {
    File {
        path: String,
        mode: u32,
        text: String,
    },
    Directory {
        path: String,
        mode: u32,
    },
    Link {
        path: String,
        to: String,
    },
    Remove(String),
    Run(Vec<String>),
    Reboot,
    /// The host has its first config, and the update begins.
    Update,
}

impl Event {
    fn replay(&self, machine: &Machine) -> Result<()> {
        let set_mode = |path, mode: &u32| {
            fs::set_permissions(machine.path(path), PermissionsExt::from_mode(*mode))
        };
        match self {
            Self::File { path, mode, text } => {
                machine.write(path, text)?;
                set_mode(path, mode)?;
            }
            Self::Directory { path, mode } => {
                fs::create_dir_all(machine.path(path))?;
                set_mode(path, mode)?;
            }
            Self::Link { path, to } => symlink(to, machine.path(path))?,
            Self::Remove(path) if machine.path(path).is_dir() => {
                fs::remove_dir(machine.path(path))?
            }
            Self::Remove(path) => fs::remove_file(machine.path(path))?,
            Self::Run(line) => run(machine, &line.join(" "))?,
            Self::Reboot => machine.reboot()?,
            Self::Update => {}
        }
        Ok(())
    }
}

/// The stand-in knows only the commands that today's agent sends, so two others are spelt out.
fn run(machine: &Machine, line: &str) -> Result<()> {
    const LOCK: &str = "ostree admin lock-finalization";
    if line.contains("finalize-deployment") {
        run(machine, &format!("{LOCK} --unlock"))?;
        return run(machine, "systemctl reboot");
    } else if line.contains(" --download-only") {
        run(machine, &line.replace(" --download-only", ""))?;
        return run(machine, LOCK);
    }
    let words = Vec::from_iter(line.split(' ').map(String::from));
    machine.run(&words[0], &words[1..]).map(drop).map_err(|error| anyhow!("{line}: {error}"))
}

/// Stops the released agent after each event of its update, and lets this one go on.
fn take_over(tooling: Tooling, fixture: &str, faults: &Faults) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts/fixtures").join(fixture);
    let events: Result<Vec<Event>, _> =
        fs::read_to_string(path)?.lines().map(serde_json::from_str).collect();
    let events = events?;
    let (old, new) = configs(tooling);
    let expected = Bench::with(tooling, &old)?;
    expected.machine.set_faults(faults.clone());
    let failure = expected.apply(&new)?.failure()?;
    assert_eq!(failure.is_some(), faults.kubelet_fails_on.is_some());

    let start = events.iter().position(|event| *event == Event::Update).unwrap();
    for last in start..events.len() {
        let context = format!("{fixture}, after line {}", last + 1);
        let bench = Bench::blank(tooling)?;
        bench.machine.set_faults(faults.clone());
        events[..=last].iter().try_for_each(|event| event.replay(&bench.machine))?;
        if bench.machine.wants_reboot() {
            bench.machine.reboot()?;
        }
        let updater = bench.apply(&new)?;
        assert_eq!(updater.failure()?.is_some(), failure.is_some(), "{context}");
        assert_eq!(updater.current()?, expected.start()?.current()?, "{context}");
        assert_eq!(bench.tree(), expected.tree(), "{context}");
        let (booted, wanted) = (bench.machine.booted(), expected.machine.booted());
        assert_eq!(booted.image, wanted.image, "{context}");
        assert_eq!(booted.arguments, wanted.arguments, "{context}");
        assert_eq!(booted.packages, wanted.packages, "{context}");
        assert_eq!(bench.machine.staged(), None, "{context}");
        assert_eq!(bench.machine.misuses(), [""; 0], "{context}");
    }
    Ok(())
}

#[test]
fn an_update_that_the_released_agent_began_is_finished() -> Result<()> {
    take_over(Tooling::RpmOstree, "rpm-ostree-accepted.jsonl", &Faults::default())?;
    take_over(Tooling::Bootc, "bootc-accepted.jsonl", &Faults::default())
}

#[test]
fn an_update_that_the_released_agent_began_is_rolled_back() -> Result<()> {
    let faults = Faults { kubelet_fails_on: Some(TEN.into()), ..Faults::default() };
    take_over(Tooling::RpmOstree, "rpm-ostree-rolled-back.jsonl", &faults)?;
    take_over(Tooling::Bootc, "bootc-rolled-back.jsonl", &faults)
}
