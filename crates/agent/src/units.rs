//! The systemd units of the agent.

use std::path::Path;
use std::time::Duration;

use crate::host::Entry;
use crate::journal::{STATE_DIR, UPDATE};
use crate::{Error, Host};

pub(crate) const UNIT_DIR: &str = "/etc/systemd/system";
const ROLLBACK: &str = "osstream-rollback.service";
/// Under `/var`, which every deployment shares.
const OWN_COPY: &str = "/var/lib/osstream/osstream";

/// Quotes any text as one argument of a unit's command line.
pub fn word(text: &str) -> String {
    let escape = |c: char| match c {
        '%' | '$' => format!("{c}{c}"),
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// The agent as a service, for a host that has `osstream` on systemd's search path.
pub fn agent(arguments: &str) -> String {
    format!(
        "[Unit]\n\
         Description=osstream: applies this node's MachineConfig\n\
         Wants=network-online.target\n\
         After=network-online.target osstream-first-boot.service\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\n\
         ExecStart=osstream agent {arguments}\n\
         Restart=always\n\
         RestartSec=10\n\n\
         [Install]\n\
         WantedBy=multi-user.target\n"
    )
}

/// Holds the kubelet back until a new machine runs its pool's OS.
pub fn first_boot(arguments: &str) -> String {
    format!(
        "[Unit]\n\
         Description=osstream: moves a new machine onto its pool's OS\n\
         ConditionPathExists={}\n\
         Wants=network-online.target\n\
         After=network-online.target\n\
         Before=kubelet.service\n\n\
         [Service]\n\
         Type=oneshot\n\
         RemainAfterExit=yes\n\
         ExecStart=osstream agent {arguments} first-boot\n\n\
         [Install]\n\
         WantedBy=multi-user.target\n",
        crate::first_boot::PENDING
    )
}

/// The rollback unit depends only on local disks. It starts through `env`, because SELinux does not
/// let systemd execute a file under `/var/lib`.
fn rollback(health_timeout: Duration) -> String {
    format!(
        "[Unit]\n\
         Description=osstream: rolls back an update that does not come up healthy\n\
         ConditionPathExists={UPDATE}\n\
         RequiresMountsFor={STATE_DIR}\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\n\
         ExecStart=/usr/bin/env {OWN_COPY} agent --health-timeout={} guard\n\
         Restart=on-failure\n\
         RestartSec=10\n\n\
         [Install]\n\
         WantedBy=multi-user.target\n",
        health_timeout.as_secs().max(1)
    )
}

/// Written before the update and never undone, so that the old and the new `/etc` both have it.
pub(crate) fn install_rollback(
    host: &Host,
    program: &Path,
    health_timeout: Duration,
) -> Result<(), Error> {
    host.import(program, OWN_COPY)?;
    host.run(&["env", OWN_COPY, "--version"]).map_err(|error| {
        Error::Refused(format!(
            "the rollback unit could not run on this host ({error}); run an osstream that is \
             linked statically, or against the host's C library"
        ))
    })?;
    let path = format!("{UNIT_DIR}/{ROLLBACK}");
    host.put(&path, &Entry::file(rollback(health_timeout), 0o644))?;
    host.put(&format!("{UNIT_DIR}/multi-user.target.wants/{ROLLBACK}"), &Entry::Link(path.into()))
}
