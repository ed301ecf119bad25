//! Turns off the host's own updaters, which would unlock a staged deployment and reboot with no
//! drain, or make rpm-ostree refuse the agent.

use crate::host::Entry;
use crate::journal::STATE_DIR;
use crate::units::UNIT_DIR;
use crate::{Error, Host, systemd};

const UPDATERS: [&str; 3] =
    ["bootc-fetch-apply-updates.timer", "rpm-ostreed-automatic.timer", "zincati.service"];

/// Each gets a drop-in, even if only a later OS brings the unit. `systemctl disable` would not do,
/// since images enable these under `/usr`.
pub(crate) fn turn_off(host: &Host) -> Result<(), Error> {
    let text = format!("# osstream updates this host.\n[Unit]\nConditionPathExists=!{STATE_DIR}\n");
    let drop_in = Entry::file(text, 0o644);
    for unit in UPDATERS {
        let path = format!("{UNIT_DIR}/{unit}.d/osstream.conf");
        if !host.entry(&path)?.satisfies(&drop_in) {
            host.put(&path, &drop_in)?;
        }
        if systemd::service(host, unit)?.is_active {
            host.run(&["systemctl", "stop", "--", unit])?;
        }
    }
    Ok(())
}
