//! Keeps a reboot from starting the staged deployment before its files are written.
//!
//! ostree has two locks. It honours the lock file whenever that exists, so the file also covers the
//! time in which a tool stages. The lock in the deployment itself came with ostree 2023.8.
//! rpm-ostree's status shows only the file, so no status is asked.

use crate::host::Entry;
use crate::{Error, Host};

const FILE: &str = "/run/ostree/staged-deployment-locked";
const COMMAND: [&str; 3] = ["ostree", "admin", "lock-finalization"];

fn run_if_known(host: &Host, options: &[&str]) -> Result<(), Error> {
    if host.run_unchecked(&[&COMMAND[..], &["--help"]].concat())?.succeeded {
        host.run(&[&COMMAND[..], options].concat())?;
    }
    Ok(())
}

pub(super) fn put_file(host: &Host) -> Result<(), Error> {
    host.put(FILE, &Entry::file("", 0o640))
}

pub(super) fn remove_file(host: &Host) -> Result<(), Error> {
    host.remove(FILE)
}

/// ostree removes the file when one staged deployment replaces another.
pub(super) fn lock(host: &Host) -> Result<(), Error> {
    put_file(host)?;
    run_if_known(host, &[])
}

pub(super) fn unlock(host: &Host) -> Result<(), Error> {
    run_if_known(host, &["--unlock"])?;
    remove_file(host)
}
