//! Decides what must be done to a host to take it from one config to another. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use osstream_layering::packages::DEFAULT_KERNEL;
use serde::{Deserialize, Serialize};

use crate::config::{Config, SHADOW, words};
use crate::host::Entry;
use crate::os::{Arguments, Deployment, KUBELET_AUTH, KernelSwap, OsChange};
use crate::units::UNIT_DIR;
use crate::{Error, Host, files, systemd};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change {
    pub os: Option<OsChange>,
    /// The paths to write or remove.
    pub paths: BTreeSet<String>,
    /// Whether each unit is to be enabled; `None` restores the OS's preset.
    pub units: BTreeMap<String, Option<bool>>,
    /// The units that stay enabled but get a different `[Install]` section, and so need new links.
    #[serde(default)]
    pub reenabled: BTreeSet<String>,
    /// Paths that the config names for the first time, and that already have the wanted content.
    #[serde(default)]
    pub adopted: BTreeSet<String>,
    /// Paths that are checked after the reboot, and written again if need be.
    #[serde(default, rename = "unsettled")]
    pub post_boot_paths: BTreeSet<String>,
    pub drains: bool,
    pub reboots: bool,
    /// The reloads and restarts that make the new files take effect without a reboot.
    pub refreshes: BTreeSet<Refresh>,
}

/// A reload or restart. They run in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Refresh {
    Trust,
    ReloadCrio,
    RestartCrio,
    RestartKubelet,
}

/// Changing this file needs a drain: running containers may depend on a mirror that it removes.
pub(crate) const REGISTRIES: &str = "/etc/containers/registries.conf";

/// The files and directories whose change needs no reboot, as on OpenShift.
const WITHOUT_REBOOT: [(&str, &[Refresh]); 10] = [
    (SHADOW, &[]),
    (KUBELET_AUTH, &[]),
    ("/etc/nmstate/openshift", &[]),
    ("/etc/containers/policy.json", &[Refresh::ReloadCrio]),
    ("/etc/containers/registries.d", &[Refresh::ReloadCrio]),
    ("/etc/crio/policies", &[Refresh::ReloadCrio]),
    ("/etc/machine-config-daemon/no-reboot/containers-gpg.pub", &[Refresh::ReloadCrio]),
    (REGISTRIES, &[Refresh::ReloadCrio]),
    (
        "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt",
        &[Refresh::Trust, Refresh::RestartCrio],
    ),
    ("/etc/kubernetes/credential-providers", &[Refresh::RestartKubelet]),
];

/// `None` where the path needs a reboot.
fn refreshes_for(path: &str) -> Option<&'static [Refresh]> {
    let path = std::path::Path::new(path);
    if path.ends_with(".ssh/authorized_keys") || path.ends_with(".ssh/authorized_keys.d/ignition") {
        return Some(&[]);
    }
    WITHOUT_REBOOT.iter().find(|(known, _)| path.starts_with(known)).map(|(_, steps)| *steps)
}

/// The host's state before the update.
pub(crate) struct Before<'a> {
    /// Empty for a host that has never had a config.
    pub config: &'a Config,
    /// False after a first boot: Ignition wrote the config's files, but its image, kernel arguments
    /// and packages were never applied.
    pub is_os_applied: bool,
    pub booted: &'a Deployment,
}

impl Change {
    /// A path counts only if the configs differ in it and the disk does not have it yet. So a
    /// node that changes pools, or gets its first config, is not rebooted for nothing.
    pub fn between(host: &Host, before: &Before, new: &Config) -> Result<Self, Error> {
        let old = before.config;
        let command_line = words(&host.text("/proc/cmdline")?);
        let mut change = Self { os: os_change(before, &command_line, new)?, ..Self::default() };

        let paths: BTreeSet<&String> = old.entries.keys().chain(new.entries.keys()).collect();
        let differing = paths.into_iter().filter(|p| old.entries.get(*p) != new.entries.get(*p));
        let shadow = (old.passwords != new.passwords).then_some(SHADOW);
        for path in differing.map(String::as_str).chain(shadow) {
            if !host.entry(path)?.satisfies(&files::wanted(host, old, new, path)?) {
                change.paths.insert(path.into());
            } else if new.entries.contains_key(path) && !old.entries.contains_key(path) {
                change.adopted.insert(path.into());
            }
        }
        match change.brings_software() {
            true => change.paths.extend(new.unowned.keys().cloned()),
            false => new.require_owners()?,
        }
        for unit in old.enabled.keys().chain(new.enabled.keys()).collect::<BTreeSet<_>>() {
            let is_removed = old.has_unit_file(unit) && !new.has_unit_file(unit);
            let wanted = new.enabled.get(unit).copied().or(is_removed.then_some(false));
            if old.enabled.get(unit) != new.enabled.get(unit)
                && wanted != Some(systemd::is_enabled(host, unit)?)
            {
                change.units.insert(unit.clone(), wanted);
            }
        }
        for (unit, _) in new.enabled.iter().filter(|(_, is_enabled)| **is_enabled) {
            if change.alters_install_section(host, old, new, unit)? {
                change.units.insert(unit.clone(), Some(true));
                change.reenabled.insert(unit.clone());
            }
        }

        let refreshes: Option<Vec<_>> = change.paths.iter().map(|p| refreshes_for(p)).collect();
        match refreshes.filter(|_| change.os.is_none() && change.units.is_empty()) {
            Some(refreshes) => change.refreshes = refreshes.concat().into_iter().collect(),
            None => change.reboots = true,
        }
        if change.reboots {
            change.find_post_boot_paths(host, new);
        }
        change.drains = change.reboots || change.paths.contains(REGISTRIES);
        Ok(change)
    }

    /// Whether the next deployment may have units, users and defaults that this one lacks.
    pub fn brings_software(&self) -> bool {
        self.os.as_ref().is_some_and(|os| os.image.is_some() || os.changes_packages())
    }

    /// Finds the paths that must hold the config's content after the reboot. A file that was edited
    /// by hand is left alone.
    fn find_post_boot_paths(&mut self, host: &Host, new: &Config) {
        let lasts = |path: &str| !path.starts_with("/run/") && !path.starts_with("/tmp/");
        for (path, entry) in new.entries.iter().filter(|(path, _)| lasts(path)) {
            if self.paths.contains(path) || host.entry(path).is_ok_and(|it| it.satisfies(entry)) {
                self.post_boot_paths.insert(path.clone());
            }
        }
    }

    fn alters_install_section(
        &self,
        host: &Host,
        old: &Config,
        new: &Config,
        unit: &str,
    ) -> Result<bool, Error> {
        let (file, drop_ins) = (format!("{UNIT_DIR}/{unit}"), format!("{UNIT_DIR}/{unit}.d/"));
        for path in self.paths.iter().filter(|p| **p == file || p.starts_with(&drop_ins)) {
            let wanted = files::wanted(host, old, new, path)?;
            if install_section(&host.entry(path)?) != install_section(&wanted) {
                return systemd::is_enabled(host, unit);
            }
        }
        Ok(false)
    }
}

fn install_section(entry: &Entry) -> Vec<String> {
    let Entry::File { body, .. } = entry else { return Vec::new() };
    let mut is_within = false;
    let belongs = |line: &&str| {
        if line.starts_with('[') {
            is_within = *line == "[Install]";
        }
        is_within
    };
    String::from_utf8_lossy(body).lines().map(str::trim).filter(belongs).map(Into::into).collect()
}

/// Packages that an administrator layered by hand are kept, unless they are a kernel.
fn os_change(
    Before { config: old, is_os_applied, booted }: &Before,
    command_line: &[String],
    new: &Config,
) -> Result<Option<OsChange>, Error> {
    let mut change = OsChange {
        image: new.image.clone().filter(|image| !booted.runs(image)),
        ..OsChange::default()
    };

    let is_set = |argument: &&String| command_line.contains(argument);
    let had = match is_os_applied {
        true => old.arguments.clone(),
        false => new.arguments.iter().filter(is_set).cloned().collect(),
    };
    if had != new.arguments {
        change.arguments = Some(Arguments { old: had, new: new.arguments.clone() });
    }

    let layered: BTreeSet<String> = booted.packages.iter().cloned().collect();
    let is_kernel = |p: &&String| p.starts_with("kernel-rt-") || p.starts_with("kernel-64k-");
    let swapped: Vec<String> = layered.iter().filter(is_kernel).cloned().collect();
    let base = words(DEFAULT_KERNEL);
    // Kernels are compared by their `-core` package, since the others differ between releases.
    let core = |packages: &[String]| {
        packages.iter().find(|p| p.ends_with("-core") && !p.contains("modules")).cloned()
    };
    if change.image.is_some() || core(&swapped) != core(&new.kernel) {
        let removed = booted.removed_packages.iter().filter(|p| base.contains(p));
        change.kernel_reset = (!swapped.is_empty())
            .then(|| KernelSwap { base: removed.cloned().collect(), added: swapped });
        change.kernel_swap =
            (!new.kernel.is_empty()).then(|| KernelSwap { base, added: new.kernel.clone() });
    }
    change.uninstall = &(&old.packages - &new.packages) & &layered;
    change.install = &new.packages - &layered;

    if change == OsChange::default() {
        return Ok(None);
    }
    let adds_packages = !(new.packages.is_empty() && new.kernel.is_empty());
    if adds_packages && (change.image.is_some() || change.changes_packages()) {
        let missing = "the config asks for extensions or another kernel, but names no extensions \
                       image; set baseOSExtensionsContainerImage";
        let image = new.extensions_image.clone();
        change.extensions_image = Some(image.ok_or(Error::Unreconcilable(missing.into()))?);
    }
    Ok(Some(change))
}
