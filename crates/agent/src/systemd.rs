//! What the agent asks of systemd.

use crate::{Error, Host};

pub(crate) struct Service {
    pub is_loaded: bool,
    pub is_active: bool,
    /// A crashing service is active for a moment each time, and only this gives it away.
    pub restarts: u32,
}

pub(crate) fn service(host: &Host, unit: &str) -> Result<Service, Error> {
    let shown =
        host.run(&["systemctl", "show", "--property=LoadState,ActiveState,NRestarts", "--", unit])?;
    let value = |key| shown.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    Ok(Service {
        is_loaded: value("LoadState=") == "loaded",
        is_active: matches!(value("ActiveState="), "active" | "reloading"),
        restarts: value("NRestarts=").parse().unwrap_or(0),
    })
}

pub(crate) fn is_enabled(host: &Host, unit: &str) -> Result<bool, Error> {
    Ok(host.ask(&["systemctl", "is-enabled", "--", unit])?.stdout.trim() == "enabled")
}

/// Asks first, since systemctl refuses to disable a unit whose file is gone.
pub(crate) fn set_enabled(host: &Host, unit: &str, enabled: bool) -> Result<(), Error> {
    if is_enabled(host, unit)? != enabled {
        host.run(&["systemctl", if enabled { "enable" } else { "disable" }, "--", unit])?;
    }
    Ok(())
}

pub(crate) fn preset(host: &Host, unit: &str) -> Result<(), Error> {
    host.run(&["systemctl", "preset", "--", unit]).map(drop)
}

/// `verb` is `reload` or `restart`. A service that does not run reads its files when it starts.
pub(crate) fn refresh(host: &Host, verb: &str, unit: &str) -> Result<(), Error> {
    let found = service(host, unit)?;
    if found.is_active || (found.is_loaded && verb == "restart") {
        host.run(&["systemctl", verb, "--", unit])?;
    }
    Ok(())
}

pub(crate) fn reboot(host: &Host) -> Result<(), Error> {
    host.run(&["systemctl", "reboot"]).map(drop)
}
