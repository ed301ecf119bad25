//! What a change needs from the OS or the config that the host does not have yet.

use anyhow::Result;
use osstream_agent::{Cluster, RenderedConfig};
use osstream_lab::host::{Faults, Tooling};
use osstream_lab::manifest::merged;
use serde_json::{Value, json};

use crate::bench::*;

const SECRET: &str = "/var/lib/kubelet/config.json";
const WANTED: &str = "[Install]\nWantedBy=multi-user.target\n";

fn on_ten(patch: Value) -> RenderedConfig {
    config("new", merged(patch, json!({"osImageURL": TEN})))
}

#[test]
fn an_image_is_fetched_with_the_new_pull_secret_and_mirrors() -> Result<()> {
    for path in [SECRET, "/etc/containers/registries.conf", "/etc/containers/certs.d/a/ca.crt"] {
        let bench = Bench::with(Tooling::Bootc, &config("old", files(&[(path, "expired")])))?;
        let (before, pull_needs) = (bench.tree(), Some((path.into(), "fresh".into())));
        bench.machine.set_faults(Faults { pull_needs, ..Faults::default() });
        assert!(refusal(bench.apply(&on_ten(files(&[(path, "wrong")])))).contains("unauthorized"));
        assert_eq!(bench.tree(), before);

        // Until the drain, the host works with its own.
        let target = on_ten(files(&[(path, "fresh")]));
        bench.run(&target, &Cluster { is_drained: false, ..wanting(&target) })?;
        assert!(bench.machine.staged().is_some() && bench.tree() == before);
        bench.apply(&target)?;
        assert_eq!(bench.machine.booted().image, TEN);
        assert_eq!(bench.machine.read(path).unwrap(), "fresh");
    }
    Ok(())
}

#[test]
fn a_unit_and_an_owner_may_come_with_the_new_image() -> Result<()> {
    let mut patch = units(json!([{"name": "ten.service", "enabled": true}]));
    patch["config"]["storage"]["files"] = json!([{"path": "/etc/a", "user": {"name": "ten"}}]);
    for (has_unit, has_user, cause) in
        [(true, true, None), (false, true, Some("ten.service")), (true, false, Some("no ten"))]
    {
        let bench = Bench::with(Tooling::Bootc, &config("old", json!({})))?;
        let (machine, (uid, gid)) = (&bench.machine, bench.machine.core_user()?);
        if has_unit {
            machine.ship(TEN, "/usr/lib/systemd/system/ten.service", WANTED)?;
        }
        if has_user {
            machine.ship(TEN, "/usr/lib/passwd", &format!("ten:x:{uid}:{gid}::/:\n"))?;
        }
        let failure = bench.apply(&on_ten(patch.clone()))?.failure()?;
        if let Some(cause) = cause {
            assert!(failure.as_ref().is_some_and(|said| said.contains(cause)), "{failure:?}");
            assert_eq!((&*machine.booted().image, machine.read("/etc/a")), (NINE, None));
            continue;
        }
        // The second reboot lets the unit start.
        assert_eq!((failure, machine.reboots()), (None, 2));
        assert!(bench.is_wanted_by("multi-user", "ten.service"));
        assert_eq!(std::os::unix::fs::MetadataExt::uid(&machine.path("/etc/a").metadata()?), uid);
    }
    Ok(())
}

#[test]
fn a_file_that_equals_the_old_default_outlives_the_new_one() -> Result<()> {
    let bench = Bench::blank(Tooling::RpmOstree)?;
    for path in ["/usr/etc/kept", "/usr/etc/edited"] {
        bench.machine.ship(NINE, path, "nine")?;
        bench.machine.ship(TEN, path, "ten")?;
    }
    let patch = files(&[("/etc/kept", "nine"), ("/etc/edited", "nine")]);
    bench.apply(&config("old", patch.clone()))?;
    bench.machine.write("/etc/edited", "by hand")?;
    assert_eq!(bench.apply(&on_ten(patch))?.failure()?, None);
    let found = ["/etc/kept", "/etc/edited"].map(|path| bench.machine.read(path).unwrap());
    assert_eq!(found, ["nine", "by hand"]);
    Ok(())
}

#[test]
fn a_file_that_leaves_the_config_gets_the_sites_own_or_todays_default() -> Result<()> {
    let bench = Bench::blank(Tooling::Bootc)?;
    bench.machine.ship(NINE, "/usr/etc/default", "nine")?;
    bench.machine.ship(TEN, "/usr/etc/default", "ten")?;
    bench.machine.write("/etc/own", "same")?;
    let patch = files(&[("/etc/default", "ours"), ("/etc/own", "same")]);
    bench.apply(&config("old", patch.clone()))?;
    bench.apply(&on_ten(patch))?;
    bench.apply(&config("bare", json!({"osImageURL": TEN})))?;
    let found = ["/etc/default", "/etc/own"].map(|path| bench.machine.read(path));
    assert_eq!(found, [Some("ten".into()), Some("same".into())]);
    Ok(())
}

#[test]
fn a_unit_that_the_new_os_dropped_can_leave_the_config() -> Result<()> {
    let bench = Bench::blank(Tooling::Bootc)?;
    bench.machine.ship(NINE, "/usr/lib/systemd/system/nine.service", WANTED)?;
    let patch = units(json!([
        {"name": "nine.service", "enabled": true}, {"name": "never.service", "enabled": false},
    ]));
    let bare = config("bare", json!({"osImageURL": TEN}));
    for target in [config("old", patch.clone()), on_ten(patch), bare] {
        assert_eq!(bench.apply(&target)?.current()?, Some(target.version));
    }
    Ok(())
}
