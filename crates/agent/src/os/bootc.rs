//! bootc's commands. Older releases of bootc lack some, so `--help` is consulted first.

use super::{OsChange, Status};
use crate::{Error, Host};

/// bootc tracks kernel arguments by source, so setting these replaces only osstream's.
const ARGUMENT_SOURCE: &str = "osstream";

fn can_stage_locked(host: &Host) -> Result<bool, Error> {
    Ok(host.run(&["bootc", "switch", "--help"])?.contains("--download-only"))
}

pub(super) fn check(host: &Host, change: &OsChange) -> Result<(), Error> {
    if change.changes_packages() {
        return Err(Error::Unreconcilable(
            "the host has no rpm-ostree, and bootc cannot add extensions or change the kernel \
             type; give the pool a MachineOSConfig, which builds them into the image"
                .into(),
        ));
    }
    if change.arguments.is_some()
        && !host.run_unchecked(&["bootc", "loader-entries", "--help"])?.succeeded
    {
        return Err(Error::Unreconcilable(
            "the host has no rpm-ostree, and its bootc has no `loader-entries` to change kernel \
             arguments; put them in the image, under /usr/lib/bootc/kargs.d"
                .into(),
        ));
    }
    Ok(())
}

pub(super) fn stage(host: &Host, change: &OsChange) -> Result<(), Error> {
    let lock = || host.run(&["ostree", "admin", "lock-finalization"]).map(drop);
    if let Some(image) = &change.image {
        if can_stage_locked(host)? {
            host.run(&["bootc", "switch", "--quiet", "--download-only", image])?;
        } else {
            host.run(&["bootc", "switch", "--quiet", image])?;
            lock()?;
        }
    }
    if let Some(arguments) = &change.arguments {
        let source = format!("--source={ARGUMENT_SOURCE}");
        let options = format!("--options={}", arguments.new.join(" "));
        let mut command = vec!["bootc", "loader-entries", "set-options-for-source", &source];
        command.extend((!arguments.new.is_empty()).then_some(&*options));
        host.run(&command)?;
        // That command stages a new deployment (unless nothing changes) and cannot lock it.
        if super::Tool::Bootc.status(host)?.staged.is_some() {
            lock()?;
        }
    }
    Ok(())
}

pub(super) fn unlock(host: &Host) -> Result<(), Error> {
    host.run(&["ostree", "admin", "lock-finalization", "--unlock"]).map(drop)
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
