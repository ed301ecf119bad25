//! The host's deployments, through rpm-ostree where it has that, and otherwise through bootc.
//! rpm-ostree comes first because only it can add packages and swap the kernel.

mod bootc;
mod extensions;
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
            Self::Bootc => Status::of_bootc(&host.run(&["bootc", "status", "--json"])?),
        }
    }

    /// Refuses what this tool cannot do, before anything is done.
    pub fn check(self, host: &Host, change: &OsChange) -> Result<(), Error> {
        match self {
            Self::RpmOstree => Ok(()),
            Self::Bootc => bootc::check(host, change),
        }
    }

    /// Fetches and stages a deployment that no reboot starts until [`Self::boot_staged`].
    pub fn stage(self, host: &Host, change: &OsChange) -> Result<(), Error> {
        let link = Entry::Link(KUBELET_AUTH.into());
        // A link from an earlier attempt would hide a pull secret that the host has received since.
        if host.entry(OSTREE_AUTH[0])? == link {
            host.remove(OSTREE_AUTH[0])?;
        }
        if host.exists(KUBELET_AUTH) && !OSTREE_AUTH.iter().any(|path| host.exists(path)) {
            host.put(OSTREE_AUTH[0], &link)?;
        }
        match self {
            Self::RpmOstree => rpm_ostree::stage(host, change),
            Self::Bootc => bootc::stage(host, change),
        }
    }

    /// Makes the booted deployment the next one too. The previous one is always kept.
    pub fn discard_pending(self, host: &Host) -> Result<(), Error> {
        let status = self.status(host)?;
        match self {
            Self::RpmOstree => rpm_ostree::discard_pending(host, &status),
            Self::Bootc => bootc::discard_pending(host, &status),
        }
    }

    pub fn boot_staged(self, host: &Host) -> Result<(), Error> {
        match self {
            Self::RpmOstree => rpm_ostree::boot_staged(host),
            Self::Bootc => bootc::unlock(host).and_then(|()| systemd::reboot(host)),
        }
    }

    /// Checks the status first, because a second `rollback` would undo the first.
    pub fn boot_previous(self, host: &Host) -> Result<(), Error> {
        if !self.status(host)?.is_other_queued {
            host.run(&[if self == Self::Bootc { "bootc" } else { "rpm-ostree" }, "rollback"])?;
        }
        systemd::reboot(host)
    }
}
