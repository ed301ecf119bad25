//! The host's deployments.
//!
//! bootc changes the image wherever it can, since rpm-ostree ignores an image's `kargs.d` and
//! logically bound images. rpm-ostree does the rest on a host that has it, since only it
//! understands layered packages.

pub(crate) mod boot_loader;
mod bootc;
mod extensions;
mod lock;
mod rpm_ostree;
mod status;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
pub use status::{Deployment, Status};

use crate::host::Entry;
use crate::{Error, Host, systemd};

pub(crate) const KUBELET_AUTH: &str = "/var/lib/kubelet/config.json";
/// Where both tools look for pull secrets.
pub(crate) const OSTREE_AUTH: [&str; 3] =
    ["/run/ostree/auth.json", "/etc/ostree/auth.json", "/usr/lib/ostree/auth.json"];

/// How the next deployment differs from the booted one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OsChange {
    pub image: Option<String>,
    pub arguments: Option<Arguments>,
    /// Undoes an earlier kernel swap: the packages to remove, and the base packages to restore.
    pub kernel_reset: Option<KernelSwap>,
    pub kernel_swap: Option<KernelSwap>,
    pub uninstall: BTreeSet<String>,
    pub install: BTreeSet<String>,
    /// The image that holds the packages to layer, if there are any.
    pub extensions_image: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arguments {
    pub old: Vec<String>,
    pub new: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KernelSwap {
    pub base: Vec<String>,
    pub added: Vec<String>,
}

impl OsChange {
    pub fn changes_packages(&self) -> bool {
        self.kernel_reset.is_some()
            || self.kernel_swap.is_some()
            || !(self.uninstall.is_empty() && self.install.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    RpmOstree,
    Bootc,
}

impl Tool {
    pub fn of(host: &Host) -> Result<Self, Error> {
        let tools = [("rpm-ostree", Self::RpmOstree), ("bootc", Self::Bootc)];
        let found = tools.into_iter().find(|(name, _)| host.find_program(name).is_some());
        found.map(|(_, tool)| tool).ok_or_else(|| {
            Error::Unreconcilable(
                "the host has neither rpm-ostree nor bootc, so its OS cannot be changed in place; \
                 take it out of the pool"
                    .into(),
            )
        })
    }

    pub fn status(self, host: &Host) -> Result<Status, Error> {
        match self {
            Self::RpmOstree => {
                Status::of_rpm_ostree(&host.run(&["rpm-ostree", "status", "--json"])?)
            }
            Self::Bootc => bootc::status(host),
        }
    }

    /// Refuses what this tool cannot do, before anything is done.
    pub fn check(self, host: &Host, change: &OsChange) -> Result<(), Error> {
        match self {
            Self::RpmOstree => Ok(()),
            Self::Bootc => bootc::check(host, change),
        }
    }

    /// Fetches and stages a deployment that no reboot starts until [`boot_staged`].
    pub fn stage(self, host: &Host, change: &OsChange) -> Result<(), Error> {
        let link = Entry::Link(KUBELET_AUTH.into());
        // A link from an earlier attempt would hide a pull secret that the host has received since.
        if host.entry(OSTREE_AUTH[0])? == link {
            host.remove(OSTREE_AUTH[0])?;
        }
        if host.exists(KUBELET_AUTH) && !OSTREE_AUTH.iter().any(|path| host.exists(path)) {
            host.put(OSTREE_AUTH[0], &link)?;
        }
        lock::put_file(host)?;
        let mut rest = change.clone();
        if let Some(image) = &change.image
            && (self == Self::Bootc || bootc::can_switch(host, change)?)
        {
            bootc::switch(host, image)?;
            (rest.image, rest.extensions_image) = (None, None);
        }
        match (self, &rest.arguments) {
            (Self::RpmOstree, _) => rpm_ostree::stage(host, &rest)?,
            (Self::Bootc, Some(arguments)) => bootc::set_arguments(host, arguments)?,
            (Self::Bootc, None) => {}
        }
        match self.status(host)?.staged {
            Some(_) => lock::lock(host),
            None => lock::remove_file(host),
        }
    }

    /// Makes the booted deployment the next one too. The previous one is always kept.
    pub fn discard_pending(self, host: &Host) -> Result<(), Error> {
        let status = self.status(host)?;
        match self {
            Self::RpmOstree => rpm_ostree::discard_pending(host, &status)?,
            Self::Bootc => bootc::discard_pending(host, &status)?,
        }
        bootc::withdraw_reboot_request(host)?;
        lock::remove_file(host)
    }

    /// Checks the status first, because a second `rollback` would undo the first.
    pub fn boot_previous(self, host: &Host) -> Result<(), Error> {
        if !self.status(host)?.is_other_queued {
            host.run(&[if self == Self::Bootc { "bootc" } else { "rpm-ostree" }, "rollback"])?;
        }
        systemd::reboot(host)
    }
}

pub(crate) fn boot_staged(host: &Host) -> Result<(), Error> {
    lock::unlock(host)?;
    systemd::reboot(host)
}

/// Reads `9.6`, or `10` as 10.0.
fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?))
}
