//! Hosts and images that could not keep an update, or could not undo it.

use std::os::unix::fs::symlink;

use anyhow::Result;
use osstream_agent::{Cluster, Progress, RenderedConfig};
use osstream_lab::host::{Faults, Tooling};
use osstream_lab::manifest::merged;
use serde_json::json;

use crate::bench::*;

const EFI: &str = "/sys/firmware/efi/efivars";

fn plain() -> Result<Bench> {
    Bench::with(Tooling::Bootc, &config("plain", json!({})))
}

fn on_ten() -> RenderedConfig {
    config("new", merged(files(&[("/etc/site", "new")]), json!({"osImageURL": TEN})))
}

/// The reason for which the update is refused, while the node still has its pods.
fn refusal_before_drain(bench: &Bench, target: &RenderedConfig) -> String {
    let before = bench.tree();
    let said = refusal(bench.run(target, &Cluster { is_drained: false, ..wanting(target) }));
    assert_eq!((bench.tree(), bench.machine.staged()), (before, None));
    said
}

#[test]
fn a_transient_etc_is_refused_in_either_os() -> Result<()> {
    let bench = plain()?;
    bench.machine.write("/run/ostree-booted", "\0transient-etc\0/run/ostree/transient-etc.a")?;
    assert!(refusal_before_drain(&bench, &on_ten()).contains("host's OS has a transient /etc"));

    let bench = plain()?;
    let path = "/usr/lib/ostree/prepare-root.conf";
    bench.machine.ship(TEN, path, "[sysroot]\nreadonly = true\n[etc]\ntransient = true\n")?;
    assert!(refusal_before_drain(&bench, &on_ten()).contains(&format!("{TEN} has a transient")));
    bench.machine.ship(TEN, path, "[etc]\ntransient = false\n[root]\ntransient = true\n")?;
    assert_eq!(bench.apply(&on_ten())?.failure()?, None);
    Ok(())
}

#[test]
fn a_file_that_is_lost_at_each_boot_rolls_the_update_back() -> Result<()> {
    let (bench, target) = (plain()?, on_ten());
    bench.up_to_reboot(&target)?;
    for _boot in 0..2 {
        std::fs::remove_file(bench.machine.path("/etc/site"))?;
        let mut agent = bench.start()?;
        while agent.advance(Some(&wanting(&target)))? == Progress::Stepped {}
        bench.machine.reboot()?;
    }
    let failure = bench.apply(&target)?.failure()?.unwrap();
    assert!(failure.contains("/etc/site is changed back at each boot"), "{failure}");
    assert_eq!(bench.machine.booted().image, NINE);
    Ok(())
}

#[test]
fn a_path_in_the_os_image_is_refused_and_one_on_its_own_mount_is_not() -> Result<()> {
    let bench = plain()?;
    let mounts =
        "composefs / overlay rw 0 0\n/dev/a /boot ext4 ro,x 0 0\n/dev/b /data xfs rw,x 0 0\n";
    bench.machine.write("/proc/1/mounts", mounts)?;
    for path in ["/usr/local/bin/tool", "/opt/tool", "/boot/tool", "/database/tool"] {
        let said = refusal_before_drain(&bench, &config("new", files(&[(path, "x")])));
        assert!(said.contains(&format!("{path} is read-only")), "{said}");
    }
    symlink("var/opt", bench.machine.path("/opt"))?;
    bench.apply(&config("new", files(&[("/opt/tool", "x"), ("/data/tool", "y")])))?;
    assert_eq!(bench.machine.read("/var/opt/tool").unwrap(), "x");
    Ok(())
}

#[test]
fn an_os_that_cannot_run_the_rollback_unit_is_refused() -> Result<()> {
    let bench = plain()?;
    bench.machine.set_faults(Faults { agent_fails_on: Some(TEN.into()), ..Faults::default() });
    let said = refusal_before_drain(&bench, &on_ten());
    assert!(said.contains(&format!("could not run on {TEN}")) && said.contains("GLIBC"), "{said}");
    Ok(())
}

#[test]
fn under_secure_boot_a_new_major_version_needs_an_updated_boot_loader() -> Result<()> {
    let (bootupctl, waiver) = ("/usr/bin/bootupctl", "/etc/osstream/boot-loader-is-current");
    for (is_secure, from, to, file, expected) in [
        (true, "9.6", "10.0", bootupctl, Ok(true)),
        (true, "9.4", "9.6", bootupctl, Ok(false)),
        (false, "9.6", "10.0", bootupctl, Ok(false)),
        (true, "9.6", "10.0", waiver, Ok(false)),
        (true, "9.4", "10.0", bootupctl, Err("RHEL 9.6 and later")),
        (true, "9.6", "10.0", "/etc/other", Err("no bootupctl")),
    ] {
        let bench = plain()?;
        let variable = format!("{EFI}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c");
        bench
            .machine
            .write(&variable, if is_secure { "\x06\0\0\0\x01" } else { "\x06\0\0\0\0" })?;
        bench.machine.write(file, "")?;
        for (image, version) in [(NINE, from), (TEN, to)] {
            let release = format!("ID=\"rhel\"\nVERSION_ID=\"{version}\"\n");
            bench.machine.ship(image, "/usr/lib/os-release", &release)?;
        }
        match expected {
            Err(words) => assert!(refusal_before_drain(&bench, &on_ten()).contains(words)),
            Ok(is_updated) => {
                assert_eq!(bench.apply(&on_ten())?.failure()?, None);
                assert_eq!(bench.ran("bootupctl update"), is_updated, "{from} to {to}");
            }
        }
    }
    Ok(())
}

#[test]
fn boot_counting_is_turned_on_where_the_boot_loader_has_it() -> Result<()> {
    for (features, counts) in [("\x06\0\0\0\x1f", true), ("\x06\0\0\0\x0f", false)] {
        let bench = plain()?;
        let variable = format!("{EFI}/LoaderFeatures-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f");
        bench.machine.write(&variable, features)?;
        bench.apply(&on_ten())?;
        assert_eq!(bench.ran("set sysroot.boot-counting-tries 3"), counts);
    }
    Ok(())
}
