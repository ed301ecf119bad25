//! Refuses, before the drain, an update that the host or its next OS could not keep or undo.

use std::path::Path;

use crate::change::Change;
use crate::os::Deployment;
use crate::{Error, Host, units};

const DEPLOYMENTS: &str = "/ostree/deploy";
/// What ostree noted about this boot. It has a key `transient-etc` only if `/etc` is that.
const BOOT_STATE: &str = "/run/ostree-booted";
const WRITABLE: [&str; 4] = ["/etc", "/var", "/run", "/tmp"];

fn transient_etc(whose: &str) -> Error {
    Error::Unreconcilable(format!(
        "{whose} has a transient /etc, which would lose the config's files and the rollback unit \
         at each reboot; turn off etc.transient in the image's prepare-root.conf"
    ))
}

pub(crate) fn require_lasting_etc(host: &Host) -> Result<(), Error> {
    match host.text(BOOT_STATE)?.contains("transient-etc") {
        true => Err(transient_etc("the host's OS")),
        false => Ok(()),
    }
}

/// A path is part of the OS image unless it is under `/etc` or `/var`, or on a mount of its own.
/// `/usr/local` and `/opt` are links into `/var` only in some images.
pub(crate) fn require_writable(host: &Host, change: &Change) -> Result<(), Error> {
    let mounts = host.text("/proc/1/mounts")?;
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ');
        Some((fields.nth(1)?, fields.nth(1)?.starts_with("rw")))
    });
    for path in &change.paths {
        let real = host.real_path(path)?;
        let above = mounts.clone().filter(|(point, _)| real.starts_with(point));
        let own = above.max_by_key(|(point, _)| point.len());
        if !WRITABLE.iter().any(|dir| real.starts_with(dir))
            && !own.is_some_and(|(point, is_writable)| is_writable && point != "/")
        {
            return Err(Error::Unreconcilable(format!(
                "{path} is read-only on this host; put the file under /etc or /var, or in the \
                 OS image"
            )));
        }
    }
    Ok(())
}

/// Checks the staged deployment, and returns its root.
pub(crate) fn check_staged(host: &Host, staged: &Deployment) -> Result<String, Error> {
    let stateroots = host.names_in(DEPLOYMENTS)?;
    let mut roots = stateroots.iter().map(|it| format!("{DEPLOYMENTS}/{it}/deploy/{}", staged.id));
    let root = roots
        .find(|root| host.exists(root))
        .ok_or_else(|| Error::Refused(format!("{staged} is staged, but not in {DEPLOYMENTS}")))?;
    for dir in ["usr/lib", "usr/etc"] {
        let config = Path::new(&root).join(dir).join("ostree/prepare-root.conf");
        if makes_etc_transient(&host.text(&config.to_string_lossy())?) {
            return Err(transient_etc(&staged.to_string()));
        }
    }
    units::require_runnable(host, &root, &staged.to_string())?;
    Ok(root)
}

fn makes_etc_transient(config: &str) -> bool {
    let lines = config.lines().map(|line| line.replace(char::is_whitespace, ""));
    let section = lines.skip_while(|line| line != "[etc]").skip(1);
    let mut settings = section.take_while(|line| !line.starts_with('['));
    settings.any(|line| matches!(line.strip_prefix("transient="), Some("true" | "yes" | "1")))
}
