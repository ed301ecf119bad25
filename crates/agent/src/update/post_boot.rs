//! The post-boot step: checks every file, and applies what needs the new deployment, namely its own
//! units and users, and the files that its defaults replaced. ostree replaces a file that equals the
//! old OS's default. That deployment has its own `/etc`, so a rollback has none of this to undo.

use crate::change::Change;
use crate::config::Config;
use crate::host::Entry;
use crate::systemd::{self, UnitFile};
use crate::{Error, Host, files, fitness};

#[derive(Default)]
pub(super) struct PostBootChanges<'a> {
    files: Vec<(&'a String, &'a Entry)>,
    units: Vec<(&'a str, bool)>,
}

impl<'a> PostBootChanges<'a> {
    pub fn of(host: &Host, change: &Change, config: &'a Config) -> Result<Self, Error> {
        config.require_owners()?;
        fitness::require_lasting_etc(host)?;
        let mut left = Self::default();
        for (path, entry) in &config.entries {
            if change.post_boot_paths.contains(path) && !host.entry(path)?.satisfies(entry) {
                left.files.push((path, entry));
            }
        }
        for (unit, &enabled) in config.enabled.iter().filter(|_| change.brings_software()) {
            let is_wrong = match systemd::unit_file(host, unit)? {
                UnitFile::Enabled => !enabled,
                UnitFile::Disabled => enabled,
                // Enabling a missing unit fails the update if the change asked for it. A unit that
                // the new OS merely dropped is ignored.
                UnitFile::Missing => enabled && change.units.contains_key(unit),
                UnitFile::Other => false,
            };
            left.units.extend(is_wrong.then_some((unit.as_str(), enabled)));
        }
        Ok(left)
    }

    /// A file or unit that is not as the config has it.
    pub fn first(&self) -> Option<&str> {
        self.files.first().map(|(path, _)| path.as_str()).or(self.units.first().map(|it| it.0))
    }

    pub fn apply(&self, host: &Host, change: &Change) -> Result<(), Error> {
        self.files.iter().try_for_each(|(path, entry)| host.put(path, entry))?;
        // Relabels every such path, since an earlier attempt may have written some.
        files::relabel(host, change.post_boot_paths.iter())?;
        self.units.iter().try_for_each(|(unit, on)| systemd::set_enabled(host, unit, *on))
    }
}
