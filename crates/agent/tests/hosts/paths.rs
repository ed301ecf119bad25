//! A config's paths stay under the host's root.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::Result;
use osstream_lab::host::{Machine, Tooling};
use serde_json::json;

use crate::bench::*;

#[test]
fn a_path_that_climbs_or_is_the_agents_own_is_refused() -> Result<()> {
    let bench = Bench::with(Tooling::Bootc, &config("plain", json!({})))?;
    symlink("/var/lib/osstream", bench.machine.path("/etc/state"))?;
    let before = bench.tree();
    let systemd = |unit| json!({"config": {"systemd": {"units": [unit]}}});
    for patch in [
        files(&[("/../outside", "x")]),
        files(&[("/etc/../../outside", "x")]),
        files(&[("outside", "x")]),
        files(&[("/", "x")]),
        files(&[("/proc/cmdline", "x")]),
        files(&[("/var/lib/osstream/current.json", "x")]),
        files(&[("/etc/state/current.json", "x")]),
        systemd(json!({"name": "../../../../outside.service", "contents": "[Unit]"})),
        systemd(
            json!({"name": "a.service", "dropins": [{"name": "../x.conf", "contents": "[Unit]"}]}),
        ),
    ] {
        assert!(bench.apply(&config("new", patch.clone())).is_err(), "{patch}");
        assert_eq!(bench.tree(), before, "{patch}");
    }
    Ok(())
}

#[test]
fn links_are_followed_as_the_host_sees_them() -> Result<()> {
    let bench = Bench::on(Machine::new(Tooling::Bootc, NINE)?)?;
    let (machine, outside) = (&bench.machine, bench.machine.root().with_file_name("outside"));
    fs::create_dir(&outside)?;
    fs::write(outside.join("file"), "untouched")?;
    symlink(&outside, machine.path("/etc/absolute"))?;
    // Only a mount of its own makes a path outside `/etc` and `/var` writable.
    machine.write("/proc/1/mounts", &format!("none {} tmpfs rw 0 0\n", outside.display()))?;
    symlink("../../var/outside", machine.path("/etc/relative"))?;
    symlink(outside.join("file"), machine.path("/etc/last"))?;
    let written = [("/etc/absolute/file", "1"), ("/etc/relative/file", "2"), ("/etc/last", "3")];
    bench.apply(&config("new", files(&written)))?;

    assert_eq!(fs::read_dir(&outside)?.count(), 1);
    assert!(!outside.with_file_name("var").exists());
    assert_eq!(fs::read_to_string(outside.join("file"))?, "untouched");
    let inside = [&format!("{}/file", outside.display()), "/var/outside/file", "/etc/last"];
    assert_eq!(inside.map(|path| machine.read(path).unwrap()), ["1", "2", "3"]);

    symlink("circle", machine.path("/etc/circle"))?;
    assert!(
        refusal(bench.apply(&config("next", files(&[("/etc/circle/a", "x")])))).contains("circle")
    );
    Ok(())
}
