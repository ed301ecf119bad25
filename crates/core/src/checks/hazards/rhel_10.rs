//! Hazards that are specific to reaching RHEL 10. Those that other systems share are in `common`.
//!
//! The facts come from leapp's upgrade checks and its table of drivers, from Red Hat's notes on
//! adopting RHEL 10, and from OKD's manual. No RHEL 10 host was booted to confirm them.

use super::rules;
use super::signs::At::{Any, Path, Programs};
use super::signs::Test::{Calls, Exists, Line, LineWith};
use super::signs::{KERNEL_ARGUMENTS, KEYFILES, NMSTATE, Sign};
use super::table::{Device, DiskHazard, Hazard, Table};
use crate::model::host::Medium::{Containerfile, DevicePath, Interfaces};
use crate::profile::RHEL;

pub(super) static TABLE: Table = Table {
    when: |node| node.os.is_at_least(&RHEL, 10),
    hazards: &HAZARDS,
    removed_devices: &[
        Device { driver: "mlx4_core", vendor: 0x15b3, devices: Some(0x1003..=0x1010) },
        Device { driver: "nfp", vendor: 0x19ee, devices: None },
    ],
    on_disk: Some(DiskHazard {
        what: "an XFS file system in the old v4 format, or a bootloader from an early install",
        commands: "xfs_info MOUNTPOINT (it must say crc=1) and bootupctl status",
    }),
};

/// The ways to ask for a kernel module. Blacklisting one is not among them.
macro_rules! uses_module {
    ($names:literal) => {
        [
            Sign(&[Path("/etc/modules-load.d/")], Line(concat!("^(", $names, ")$"))),
            Sign(&[Path("/etc/modprobe.d/")], Line(concat!(r"^options\s+(", $names, r")\s"))),
            Sign(KERNEL_ARGUMENTS, Line(concat!("^(", $names, r")\.\w"))),
            Sign(
                KERNEL_ARGUMENTS,
                Line(concat!(
                    r"^(?:rd\.driver\.(?:pre|post)|(?:rd\.)?modules[-_]load)=(?:.*,)?(",
                    $names,
                    ")(?:,|$)"
                )),
            ),
            Sign(NMSTATE, Line(concat!(r#"\bdriver"?:\s*["']?("#, $names, r")\b"))),
        ]
    };
}

/// Names that follow from a slot, a bus address or the order of probing.
macro_rules! interface_after {
    ($before:literal) => {
        Line(concat!($before, r"\b((?:(?:en|ib)[opsP]|eth)\d[a-z0-9]{0,12})\b"))
    };
}

static HAZARDS: [Hazard; 11] = [
    Hazard {
        rule: &rules::DRIVER_REMOVED,
        claim: "uses a driver that RHEL 10 does not have",
        fix: "Stop using the device, or keep its nodes in a pool on rhel-9",
        heuristic: false,
        signs: &uses_module!(
            "nfp|qla3xxx|qla4xxx|rdma[-_]rxe|siw|usnic[-_]verbs|vmw[-_]pvrdma|firewire[-_]core"
        ),
    },
    Hazard {
        rule: &rules::DEVICE_REMOVED,
        claim: "selects a PCI device that RHEL 10 has no driver for",
        fix: "Replace the card, or keep its nodes in a pool on rhel-9",
        heuristic: false,
        signs: &[Sign(&[Any(Interfaces)], Line("^pci: (15b3_10(?:0[3-9a-f]|10)|19ee)"))],
    },
    Hazard {
        rule: &rules::DRIVER_REDUCED,
        claim: "uses a driver that no longer supports ConnectX-3 cards in RHEL 10",
        fix: "Look for 15b3:1003 to 15b3:1010 in `lspci -nn`, and replace such cards first",
        heuristic: false,
        signs: &uses_module!("mlx4[-_](?:core|en|ib)"),
    },
    Hazard {
        rule: &rules::DISK_LINK,
        claim: "names a disk by a link that RHEL 10 does not create",
        fix: "Name the disk by its /dev/disk/by-id/nvme-eui.* link",
        heuristic: false,
        // Local Storage names its own links after the disk's.
        signs: &[Sign(&[Any(DevicePath)], Line(r"/(scsi-0NVME_[^/\s]*)"))],
    },
    Hazard {
        rule: &rules::LAYERED_CONTENT,
        claim: "installs content that was built for RHEL 9",
        fix: "Use the el10 packages and repositories",
        heuristic: true,
        signs: &[Sign(&[Any(Containerfile)], Line(r"(\.el9|epel-release-latest-9|\b9-stream)"))],
    },
    Hazard {
        rule: &rules::SHA1,
        claim: "sets a crypto policy for SHA-1 signatures, which RHEL 10 refuses in TLS",
        fix: "Reissue what is signed with SHA-1, and return to the DEFAULT policy",
        heuristic: true,
        signs: &[
            Sign(&[Path("/etc/crypto-policies/config")], Line(r"(:SHA1|^LEGACY)(?::|$)")),
            Sign(
                &[Programs, Any(Containerfile)],
                LineWith("update-crypto-policies", r#"--set[\s="']+(LEGACY|[A-Z:-]+:SHA1)\b"#),
            ),
        ],
    },
    Hazard {
        rule: &rules::INTERFACE_NAMES,
        claim: "relies on interface names, which can differ on RHEL 10",
        fix: "Compare `ip link` on one moved node, or match by MAC or PCI address",
        heuristic: false,
        signs: &[
            Sign(NMSTATE, interface_after!("")),
            Sign(KEYFILES, interface_after!(r"^(?:interface-name|parent)\s*=\s*")),
            Sign(&[Path("/etc/udev/rules.d/")], interface_after!("")),
            Sign(KERNEL_ARGUMENTS, interface_after!("^(?:ip|bond|vlan|bridge)=.*")),
        ],
    },
    Hazard {
        rule: &rules::DHCLIENT,
        claim: "relies on dhclient, which RHEL 10 does not ship",
        fix: "Use NetworkManager's own DHCP client",
        heuristic: false,
        signs: &[
            Sign(&[Path("/etc/NetworkManager/")], Line(r"^(dhcp\s*=\s*dhclient)$")),
            Sign(&[Path("/etc/dhcp/")], Exists),
            Sign(&[Programs], Calls(&["dhclient"])),
        ],
    },
    Hazard {
        rule: &rules::IPTABLES_LEGACY,
        claim: "calls the legacy iptables, whose kernel modules RHEL 10 may lack",
        fix: "Call nft or iptables-nft",
        heuristic: true,
        signs: &[Sign(
            &[Programs],
            Calls(&[
                "iptables-legacy",
                "iptables-legacy-restore",
                "iptables-legacy-save",
                "ip6tables-legacy",
                "ip6tables-legacy-restore",
                "ip6tables-legacy-save",
            ]),
        )],
    },
    Hazard {
        rule: &rules::PACKAGE_REMOVED,
        claim: "seems to run a program that the RHEL 10 image does not have",
        fix: "Call python3, run it in a container, or layer the package",
        heuristic: true,
        signs: &[Sign(
            &[Programs],
            Calls(&["perl", "python", "glusterfs", "mount.glusterfs", "adcli"]),
        )],
    },
    Hazard {
        rule: &rules::MULTIPATH,
        claim: "sets multipath options that RHEL 10 ignores",
        fix: "Move those files to their default paths and remove the options",
        heuristic: false,
        signs: &[Sign(
            &[Path("/etc/multipath.conf"), Path("/etc/multipath/conf.d/")],
            Line(r"(?:^|[\s{])(config_dir|bindings_file|wwids_file|prkeys_file)\s"),
        )],
    },
];
