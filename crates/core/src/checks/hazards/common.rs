//! Hazards that follow from one property of the new OS, whichever distribution it is.

use super::rules;
use super::signs::At::{Any, Path};
use super::signs::Test::{Exists, Line};
use super::signs::{KERNEL_ARGUMENTS, KEYFILES, NMSTATE, Sign};
use super::table::{Hazard, Table};
use crate::model::host::Medium::CgroupMode;
use crate::profile::{Cgroup, Trait};

pub(super) static NO_CGROUP_V1: Table = Table::of(
    |node| node.os.cgroup == Some(Cgroup::V2Only),
    &[Hazard {
        rule: &rules::CGROUP_V1,
        claim: "selects cgroup v1, which {os} cannot boot with",
        fix: "Move the pool to cgroup v2 first",
        heuristic: false,
        signs: &[
            Sign(
                KERNEL_ARGUMENTS,
                Line(r#"^(systemd\.unified_cgroup_hierarchy="?(?i:0|false|no|off|n|f)"?)$"#),
            ),
            Sign(&[Any(CgroupMode)], Line("^(v1)$")),
        ],
    }],
);

pub(super) static NO_IFCFG: Table = Table::of(
    |node| node.os.has(Trait::NoIfcfg),
    &[Hazard {
        rule: &rules::IFCFG,
        claim: "configures the network with ifcfg files, which {os} does not read",
        fix: "Replace them with keyfiles (`nmcli connection migrate` writes those)",
        heuristic: false,
        signs: &[Sign(&[Path("/etc/sysconfig/network-scripts/")], Exists)],
    }],
);

pub(super) static NO_TEAMD: Table = Table::of(
    |node| node.os.has(Trait::NoTeamd),
    &[Hazard {
        rule: &rules::TEAM,
        claim: "has a team interface, and {os} has no teamd",
        fix: "Turn the team into a bond",
        heuristic: false,
        signs: &[
            Sign(KEYFILES, Line(r"^(?:type|slave-type|port-type)\s*=\s*team$")),
            Sign(KERNEL_ARGUMENTS, Line("^(team=)")),
            Sign(NMSTATE, Line(r#"\btype"?:\s*["']?team\b"#)),
        ],
    }],
);
