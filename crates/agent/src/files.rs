//! Writes an update's files and units, and reverts them.
//!
//! Each old file is first hard-linked into a backup directory on the same mount. A revert then only
//! renames and removes, which works on a full disk and keeps owners and SELinux labels. Both
//! `apply` and `revert` can be interrupted at any point, and then followed by either.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::change::{Change, Refresh};
use crate::config::{Config, SHADOW};
use crate::host::Entry;
use crate::{Error, Host, systemd};

/// The backup directories, for `/etc` and for all other paths. ostree copies the first into the new
/// deployment with the rest of `/etc`, so both deployments have it.
const BACKUP_DIRS: [&str; 2] = ["/etc/.osstream-undo", "/var/lib/osstream/undo"];
/// What a path held before any config named it.
const ORIGINALS: &str = "/var/lib/osstream/originals";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Undo {
    /// Each path, and whether it existed.
    files: BTreeMap<String, bool>,
    /// The directories that the update creates.
    directories: BTreeSet<String>,
    /// Each unit, and whether it was enabled.
    units: BTreeMap<String, bool>,
    /// The units whose links are recreated both on apply and on revert.
    #[serde(default)]
    reenabled: BTreeSet<String>,
}

fn backup_path(index: usize, path: &str) -> String {
    format!("{}/{index}", BACKUP_DIRS[usize::from(!path.starts_with("/etc/"))])
}

/// What the path should hold under `new`. A path that has left the config gets its original back.
pub(crate) fn wanted(host: &Host, old: &Config, new: &Config, path: &str) -> Result<Entry, Error> {
    if let Some(entry) = new.entries.get(path) {
        return Ok(entry.clone());
    } else if path == SHADOW {
        return with_passwords(host.entry(SHADOW)?, old, new);
    }
    match host.entry(&format!("{ORIGINALS}{path}"))? {
        Entry::Absent => os_default(host, path),
        original => Ok(original),
    }
}

/// The OS's default for a path. ostree keeps the defaults of `/etc` in `/usr/etc`.
pub(crate) fn os_default(host: &Host, path: &str) -> Result<Entry, Error> {
    match path.starts_with("/etc/") {
        true => host.entry(&format!("/usr{path}")),
        false => Ok(Entry::Absent),
    }
}

/// An original that equals the OS's default is not saved: by the time it is restored, the host may
/// run another OS with another default.
fn save_original(host: &Host, path: &str, original: &Entry) -> Result<(), Error> {
    let is_default = os_default(host, path).is_ok_and(|default| default == *original);
    host.put(&format!("{ORIGINALS}{path}"), if is_default { &Entry::Absent } else { original })
}

fn with_passwords(shadow: Entry, old: &Config, new: &Config) -> Result<Entry, Error> {
    let Entry::File { body, mode, owner } = shadow else {
        return Err(Error::Unreconcilable(format!(
            "the host has no {SHADOW} to set a password in"
        )));
    };
    let text = String::from_utf8_lossy(&body);
    let mut lines: Vec<Vec<&str>> = text.lines().map(|line| line.split(':').collect()).collect();
    for user in old.passwords.keys().chain(new.passwords.keys()) {
        let line = lines.iter_mut().find(|fields| fields.first() == Some(&user.as_str()));
        let hash = line.and_then(|fields| fields.get_mut(1)).ok_or_else(|| {
            Error::Unreconcilable(format!("{SHADOW} has no user {user} to set a password for"))
        })?;
        *hash = new.passwords.get(user).map_or("*", String::as_str);
    }
    let body: String = lines.iter().map(|fields| fields.join(":") + "\n").collect();
    Ok(Entry::File { body: body.into(), mode, owner })
}

impl Undo {
    pub fn before(host: &Host, change: &Change) -> Result<Self, Error> {
        // A deployment that was booted by hand may still hold the backups of an earlier update.
        delete_backups(host)?;
        let mut undo = Self { reenabled: change.reenabled.clone(), ..Self::default() };
        for path in &change.paths {
            undo.files.insert(path.clone(), host.entry(path)? != Entry::Absent);
            let parents = Path::new(path).ancestors().skip(1).map(|dir| dir.to_string_lossy());
            undo.directories.extend(parents.take_while(|dir| !host.exists(dir)).map(Into::into));
        }
        for unit in change.units.keys() {
            undo.units.insert(unit.clone(), systemd::is_enabled(host, unit)?);
        }
        Ok(undo)
    }

    pub fn apply(
        &self,
        host: &Host,
        change: &Change,
        old: &Config,
        new: &Config,
    ) -> Result<(), Error> {
        BACKUP_DIRS.into_iter().try_for_each(|dir| host.make_private_dir(dir))?;
        let units = |wanted| change.units.iter().filter(move |(_, enabled)| **enabled == wanted);
        // Units are disabled first, while their old files still say which links to remove.
        units(Some(false)).try_for_each(|(unit, _)| systemd::set_enabled(host, unit, false))?;
        self.reenabled.iter().try_for_each(|unit| systemd::set_enabled(host, unit, false))?;
        for path in change.adopted.difference(&change.paths) {
            save_original(host, path, &host.entry(path)?)?;
        }
        for (index, (path, existed)) in self.files.iter().enumerate() {
            let backup = backup_path(index, path);
            if *existed && host.entry(&backup)? == Entry::Absent {
                host.duplicate(path, &backup)?;
            }
            if new.entries.contains_key(path) && !old.entries.contains_key(path) {
                save_original(host, path, &host.entry(&backup)?)?;
            }
            host.put(path, &wanted(host, old, new, path)?)?;
        }
        units(None).try_for_each(|(unit, _)| systemd::preset(host, unit))?;
        units(Some(true)).try_for_each(|(unit, _)| match change.brings_software() {
            // A unit that only the new OS has is enabled after the reboot.
            true => systemd::enable_if_present(host, unit),
            false => systemd::set_enabled(host, unit, true),
        })?;
        self.relabel(host)
    }

    pub fn revert(&self, host: &Host) -> Result<(), Error> {
        let units = |was: bool| self.units.iter().filter(move |(_, enabled)| **enabled == was);
        let mut unlinked = units(false).map(|(unit, _)| unit).chain(&self.reenabled);
        unlinked.try_for_each(|unit| systemd::set_enabled(host, unit, false))?;
        for (index, (path, existed)) in self.files.iter().enumerate() {
            let backup = backup_path(index, path);
            host.remove_temporary(path)?;
            if !existed {
                host.remove(path)?;
            } else if host.entry(&backup)? != Entry::Absent {
                host.rename(&backup, path)?;
            }
        }
        for dir in self.directories.iter().rev() {
            host.remove_temporary(dir)?;
            host.remove_dir_if_empty(dir)?;
        }
        units(true).try_for_each(|(unit, _)| systemd::enable_if_present(host, unit))?;
        self.relabel(host)
    }

    fn relabel(&self, host: &Host) -> Result<(), Error> {
        relabel(host, self.directories.iter().chain(self.files.keys()))
    }
}

/// A new file has its directory's SELinux label, which is wrong for some, such as the shadow file.
pub(crate) fn relabel<'a>(
    host: &Host,
    paths: impl Iterator<Item = &'a String>,
) -> Result<(), Error> {
    let paths: Vec<&str> = paths.map(String::as_str).collect();
    if !paths.is_empty() && host.find_program("restorecon").is_some() {
        host.run(&[&["restorecon", "-i"], &paths[..]].concat())?;
    }
    Ok(())
}

/// Deletes the backups of the old files.
pub(crate) fn delete_backups(host: &Host) -> Result<(), Error> {
    BACKUP_DIRS
        .into_iter()
        .try_for_each(|dir| host.remove_temporary(dir).and_then(|()| host.remove_tree(dir)))
}

pub(crate) fn refresh(host: &Host, change: &Change) -> Result<(), Error> {
    change.refreshes.iter().try_for_each(|refresh| match refresh {
        Refresh::Trust => host.run(&["update-ca-trust", "extract"]).map(drop),
        Refresh::ReloadCrio => systemd::refresh(host, "reload", "crio.service"),
        Refresh::RestartCrio => systemd::refresh(host, "restart", "crio.service"),
        Refresh::RestartKubelet => systemd::refresh(host, "restart", "kubelet.service"),
    })
}
