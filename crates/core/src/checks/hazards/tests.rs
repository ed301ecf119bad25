//! Hazards follow the change of profile, not the names of the streams.

use std::collections::BTreeSet;

use super::*;
use crate::model::host::{HostObject, Scope};
use crate::profile::{Cgroup, Profile};

static WITH_V1: Os = Os { name: "Acme 1", cgroup: Some(Cgroup::V2ByDefault), ..Os::UNKNOWN };
static WITHOUT_V1: Os = Os { name: "Acme 2", cgroup: Some(Cgroup::V2Only), ..Os::UNKNOWN };

fn amd64() -> BTreeSet<&'static str> {
    ["amd64"].into()
}

/// The hazards found in a cluster that selects cgroup v1 and uses dhclient. The streams are always
/// named `rhel-9` and `rhel-10`, whatever the profiles are.
fn found(profiles: &ProfileChange) -> Vec<Finding> {
    let object = ObjectRef::cluster_scoped("Node", "cluster");
    let settings = vec![
        scan(Medium::CgroupMode, "spec.cgroupMode", "v1"),
        scan(Medium::File, "/etc/dhcp/dhclient.conf", ""),
    ];
    let holder = HostObject {
        object: object.clone(),
        scope: Scope::Cluster,
        settings,
        ..Default::default()
    };
    let mut snapshot = Snapshot::default();
    snapshot.host.insert(object, holder.into());
    let pool = MachineConfigPool::default();
    let change = HostChange {
        snapshot: &snapshot,
        pool: HostPool::MachineConfigPool(&pool),
        from: Some("rhel-9"),
        to: "rhel-10",
        nodes: &[],
        in_place: false,
    };
    of_profiles(&change, &Effective::of(&change), profiles)
}

fn ids(profiles: &ProfileChange) -> Vec<&'static str> {
    found(profiles).iter().map(|finding| finding.id).collect()
}

fn of_systems(old_os: &'static Os, new_os: &'static Os) -> ProfileChange<'static> {
    ProfileChange { old_os, new_os, old_architectures: amd64(), new_architectures: amd64() }
}

#[test]
fn the_cgroup_hazard_applies_to_every_pair_that_loses_v1_and_to_no_other() {
    let (rhel_9, rhel_10) = (Os::of_stream("rhel-9"), Os::of_stream("rhel-10"));
    for (old, new, expected) in [
        (&WITH_V1, &WITHOUT_V1, &["cgroup-v1"][..]),
        (rhel_9, &WITHOUT_V1, &["cgroup-v1"]),
        (&Os::UNKNOWN, &WITHOUT_V1, &["cgroup-v1"]),
        (&WITH_V1, rhel_10, &["cpu-level-unknown", "cgroup-v1", "dhclient"]),
        (&WITHOUT_V1, rhel_10, &["cpu-level-unknown", "dhclient"]),
        (rhel_10, &WITHOUT_V1, &[]),
        (rhel_9, &WITH_V1, &[]),
        (&WITHOUT_V1, &WITH_V1, &[]),
    ] {
        assert_eq!(ids(&of_systems(old, new)), expected, "{} to {}", old.name, new.name);
    }
    let message = &found(&of_systems(&WITH_V1, &WITHOUT_V1))[0].message;
    assert!(message.contains("which Acme 2 cannot boot with"), "{message}");
}

#[test]
fn streams_resolve_to_profiles() {
    let all = ["cpu-level-unknown", "cgroup-v1", "dhclient"];
    for (from, to, applies) in [
        (Some("rhel-9"), "rhel-10", true),
        (Some("centos-9"), "centos-10", true),
        (Some("rhel-8"), "rhel-11", true),
        (Some("mine"), "rhel-11", true),
        (None, "rhel-10", true),
        // The pool names the target, but its nodes may never have booted it.
        (Some("rhel-10"), "rhel-10", true),
        (Some("rhel-11"), "rhel-10", true),
        (Some("rhel-10"), "rhel-11", false),
        (Some("rhel-8"), "rhel-9", false),
        (Some("rhel-10"), "rhel-9", false),
        (Some("rhel-9"), "mine-10", false),
    ] {
        let found = ids(&ProfileChange::between((from, amd64()), (to, amd64())));
        assert_eq!(found, if applies { &all[..] } else { &[] }, "{from:?} to {to}");
    }
}

#[test]
fn a_change_of_architecture_is_a_change_of_profile_on_any_os() {
    let introduces_arm = |old: &[&'static str], new: &[&'static str]| {
        let side = |architectures: &[&'static str]| architectures.iter().copied().collect();
        ProfileChange::between((Some("mine"), side(old)), ("mine", side(new)))
            .introduces(|node: Profile| node.architecture == "arm64")
    };
    assert!(introduces_arm(&["amd64"], &["arm64"]));
    assert!(introduces_arm(&["amd64", "arm64"], &["arm64"]));
    assert!(!introduces_arm(&["arm64"], &["arm64"]));
    assert!(!introduces_arm(&["arm64"], &["amd64"]));
}
