//! bootc's commands.

use super::{Arguments, OsChange, Status};
use crate::{Error, Host};

/// bootc tracks kernel arguments by source, so setting these replaces only osstream's.
const ARGUMENT_SOURCE: &str = "osstream";
/// The first ostree that stores those sources.
const OSTREE_WITH_SOURCES: (u32, u32) = (2026, 1);
/// bootc writes this whenever it queues a deployment, and kured then reboots the node.
const REBOOT_REQUIRED: &str = "/run/reboot-required";

pub(super) fn status(host: &Host) -> Result<Status, Error> {
    Status::of_bootc(&host.run(&["bootc", "status", "--json"])?)
}

/// Whether the host has a bootc that can manage its deployment, both now and after the change.
pub(super) fn can_switch(host: &Host, change: &OsChange) -> Result<bool, Error> {
    Ok(host.find_program("bootc").is_some()
        && !change.changes_packages()
        && !status(host)?.is_layered)
}

/// Refuses what a host without rpm-ostree cannot do.
pub(super) fn check(host: &Host, change: &OsChange) -> Result<(), Error> {
    if change.changes_packages() {
        return Err(Error::Unreconcilable(
            "the host has no rpm-ostree, and bootc cannot add extensions or change the kernel \
             type; give the pool a MachineOSConfig, which builds them into the image"
                .into(),
        ));
    }
    if change.arguments.is_some() && !can_set_arguments(host)? {
        return Err(Error::Unreconcilable(
            "the host has no rpm-ostree, and to change kernel arguments bootc needs its command \
             `loader-entries` and ostree 2026.1; put them in the image, under \
             /usr/lib/bootc/kargs.d"
                .into(),
        ));
    }
    Ok(())
}

fn can_set_arguments(host: &Host) -> Result<bool, Error> {
    let printed = host.run(&["ostree", "--version"])?;
    let version = printed.lines().find_map(|line| line.trim().strip_prefix("Version: "));
    let version = version.and_then(|version| super::major_and_minor(version.trim_matches('\'')));
    Ok(version >= Some(OSTREE_WITH_SOURCES)
        && host.run_unchecked(&["bootc", "loader-entries", "--help"])?.succeeded)
}

pub(super) fn switch(host: &Host, image: &str) -> Result<(), Error> {
    host.run(&["bootc", "switch", "--quiet", image])?;
    withdraw_reboot_request(host)
}

pub(super) fn set_arguments(host: &Host, arguments: &Arguments) -> Result<(), Error> {
    let source = format!("--source={ARGUMENT_SOURCE}");
    let options = format!("--options={}", arguments.new.join(" "));
    let mut command = vec!["bootc", "loader-entries", "set-options-for-source", &source];
    command.extend((!arguments.new.is_empty()).then_some(&*options));
    host.run(&command).map(drop)
}

pub(super) fn discard_pending(host: &Host, status: &Status) -> Result<(), Error> {
    if status.staged.is_some() {
        // A staged deployment is always the first.
        host.run(&["ostree", "admin", "undeploy", "0"])?;
    }
    if status.is_other_queued {
        host.run(&["bootc", "rollback"])?;
    }
    Ok(())
}

/// A request that anything but bootc wrote stays.
pub(super) fn withdraw_reboot_request(host: &Host) -> Result<(), Error> {
    match host.text(REBOOT_REQUIRED)?.starts_with("bootc:") {
        true => host.remove(REBOOT_REQUIRED),
        false => Ok(()),
    }
}
