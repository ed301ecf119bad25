//! What the agent asks of systemd.

use crate::{Error, Host};

pub(crate) struct Service {
    pub is_loaded: bool,
    pub is_active: bool,
    /// A crash-looping service is briefly active each time, so only this count reveals it.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnitFile {
    Enabled,
    Disabled,
    Missing,
    /// Such as static or masked.
    Other,
}

pub(crate) fn unit_file(host: &Host, unit: &str) -> Result<UnitFile, Error> {
    Ok(match host.run_unchecked(&["systemctl", "is-enabled", "--", unit])?.stdout.trim() {
        "enabled" => UnitFile::Enabled,
        "disabled" => UnitFile::Disabled,
        // An older systemd says so only on its standard error.
        "not-found" | "" => UnitFile::Missing,
        _ => UnitFile::Other,
    })
}

pub(crate) fn is_enabled(host: &Host, unit: &str) -> Result<bool, Error> {
    Ok(unit_file(host, unit)? == UnitFile::Enabled)
}

pub(crate) fn enable_if_present(host: &Host, unit: &str) -> Result<(), Error> {
    match unit_file(host, unit)? {
        UnitFile::Missing => Ok(()),
        _ => set_enabled(host, unit, true),
    }
}

/// Checks the state first, since systemctl refuses to disable a unit whose file is gone.
pub(crate) fn set_enabled(host: &Host, unit: &str, enabled: bool) -> Result<(), Error> {
    if is_enabled(host, unit)? != enabled {
        host.run(&["systemctl", if enabled { "enable" } else { "disable" }, "--", unit])?;
    }
    Ok(())
}

/// A unit that is gone or masked has no preset, and needs none.
pub(crate) fn preset(host: &Host, unit: &str) -> Result<(), Error> {
    let output = host.run_unchecked(&["systemctl", "preset", "--", unit])?;
    if !output.succeeded {
        tracing::warn!("{unit} was not reset to its preset: {}", output.stderr.trim());
    }
    Ok(())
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
