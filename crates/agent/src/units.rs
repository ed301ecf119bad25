//! The systemd units of the agent.

use std::path::Path;
use std::time::Duration;

use crate::host::Entry;
use crate::journal::{STATE_DIR, UPDATE};
use crate::{Error, Host};

pub(crate) const UNIT_DIR: &str = "/etc/systemd/system";
const ROLLBACK: &str = "osstream-rollback.service";
const ROLLBACK_WANTED_BY: [&str; 2] = ["sysinit.target", "emergency.target"];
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

/// The rollback unit depends only on `/var`, so it also starts on an OS that hangs early in its boot
/// or ends in emergency mode. It starts through `env`, because SELinux does not let systemd execute
/// a file under `/var/lib`.
fn rollback(health_timeout: Duration) -> String {
    format!(
        "[Unit]\n\
         Description=osstream: rolls back an update that does not come up healthy\n\
         DefaultDependencies=no\n\
         IgnoreOnIsolate=yes\n\
         ConditionPathExists={UPDATE}\n\
         RequiresMountsFor={STATE_DIR}\n\
         After=ostree-remount.service systemd-sysusers.service systemd-tmpfiles-setup.service\n\
         Conflicts=shutdown.target\n\
         Before=shutdown.target\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\n\
         ExecStart=/usr/bin/env {OWN_COPY} agent --health-timeout={} guard\n\
         Restart=on-failure\n\
         RestartSec=10\n\n\
         [Install]\n\
         WantedBy={}\n",
        health_timeout.as_secs().max(1),
        ROLLBACK_WANTED_BY.join(" "),
    )
}

/// Written before the update and never undone, so that the old and the new `/etc` both have it.
pub(crate) fn install_rollback(
    host: &Host,
    program: &Path,
    health_timeout: Duration,
) -> Result<(), Error> {
    host.import(program, OWN_COPY)?;
    require_runnable(host, "/", "this host")?;
    let path = format!("{UNIT_DIR}/{ROLLBACK}");
    host.put(&path, &Entry::file(rollback(health_timeout), 0o644))?;
    ROLLBACK_WANTED_BY.into_iter().try_for_each(|target| {
        host.put(&format!("{UNIT_DIR}/{target}.wants/{ROLLBACK}"), &Entry::Link((&path).into()))
    })
}

/// Runs the rollback unit's program with the libraries of the OS under `root`.
pub(crate) fn require_runnable(host: &Host, root: &str, os: &str) -> Result<(), Error> {
    let (from, root) = (format!("--chdir={STATE_DIR}"), format!("--root={root}"));
    let own = "./osstream";
    let ran = host.run(&["env", &from, own, "agent", &root, "enter", "--", own, "--version"]);
    ran.map(drop).map_err(|error| {
        Error::Refused(format!(
            "the rollback unit could not run on {os} ({error}); run an osstream that is linked \
             statically, or against that OS's C library"
        ))
    })
}
