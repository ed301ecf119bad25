//! The packages behind extensions and kernel types, as OpenShift's Machine Config Operator has them.

use crate::Error;

const EXTENSIONS: [(&str, &str); 7] = [
    ("ipsec", "NetworkManager-libreswan libreswan openvswitch3.5-ipsec"),
    ("kerberos", "krb5-workstation libkadm5"),
    ("kernel-devel", "kernel-devel kernel-headers"),
    ("sandboxed-containers", "kata-containers"),
    ("sysstat", "sysstat"),
    ("two-node-ha", "pacemaker pcs fence-agents-all"),
    ("usbguard", "usbguard"),
];

pub const DEFAULT_KERNEL: &str =
    "kernel kernel-core kernel-modules kernel-modules-core kernel-modules-extra";
pub(crate) const LARGE_PAGES: &str = "64k-pages";
const KERNELS: [(&str, &str); 2] = [
    ("realtime", "kernel-rt-core kernel-rt-modules kernel-rt-modules-extra"),
    (
        LARGE_PAGES,
        "kernel-64k-core kernel-64k-modules kernel-64k-modules-core kernel-64k-modules-extra",
    ),
];

/// An extension or kernel from the tables above. Only these fixed strings reach a `RUN`, never the
/// user's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    pub name: &'static str,
    /// With spaces between them.
    pub packages: &'static str,
}

fn choose(table: &[(&'static str, &'static str)], wanted: &str) -> Option<Choice> {
    let (name, packages) = table.iter().find(|(name, _)| *name == wanted)?;
    Some(Choice { name, packages })
}

pub fn extension(name: &str) -> Result<Choice, Error> {
    choose(&EXTENSIONS, name).ok_or_else(|| Error::Extension(name.into()))
}

/// `None` for the kernel that the OS image has.
pub fn kernel(name: &str) -> Result<Option<Choice>, Error> {
    match name {
        "" | "default" => Ok(None),
        _ => choose(&KERNELS, name).map(Some).ok_or_else(|| Error::Kernel(name.into())),
    }
}

pub(crate) fn extension_names() -> String {
    EXTENSIONS.map(|(name, _)| name).join(", ")
}
