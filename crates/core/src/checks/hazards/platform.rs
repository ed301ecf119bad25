//! Whether the target stream exists for the pool's platform, architecture and FIPS mode.

use std::collections::BTreeSet;

use super::effective::Effective;
use super::{HostChange, HostPool, rules};
use crate::finding::Finding;
use crate::model::{Node, NodePool, ObjectRef};
use crate::profile::{Os, ProfileChange};

/// Pairs that have a boot image by the manual, but that HyperShift's controller does not support.
const DISPUTED: [(&str, &[&str]); 4] = [
    ("OpenStack", &["arm64", "ppc64le", "s390x"]),
    ("Agent", &["s390x"]),
    ("None", &["ppc64le", "s390x"]),
    ("IBMCloud", &["s390x"]),
];

pub(super) fn check(
    change: &HostChange,
    config: &Effective,
    profiles: &ProfileChange,
) -> Vec<Finding> {
    let Some(os) = profiles.os_if_changed() else { return Vec::new() };
    let boot_image = match change.pool {
        HostPool::NodePool(pool) if pool.api.can().release_streams => boot_image(change, pool, os),
        _ => None,
    };
    boot_image.into_iter().chain(fips(change, config, profiles)).collect()
}

fn boot_image(change: &HostChange, pool: &NodePool, os: &Os) -> Option<Finding> {
    let (platform, arch, to) = (&*pool.platform, &*pool.arch, change.to);
    let lists = |table: &[(&str, &[&str])]| {
        table.iter().any(|(name, architectures)| *name == platform && architectures.contains(&arch))
    };
    let finding = if platform.is_empty() {
        return None;
    } else if !lists(os.platforms?) {
        rules::NO_BOOT_IMAGE.finding(
            format!("{to} has no boot image for {arch} on {platform}, by the documented matrix."),
            "Keep this pool on its stream, or move its workloads to a pool that you create on \
             another architecture, with --into.",
        )
    } else if lists(&DISPUTED) {
        rules::PLATFORM_DISPUTED.finding(
            format!(
                "The manual lists {to} for {arch} on {platform}, but HyperShift's controller does \
                 not support that pair."
            ),
            "First check that new nodes join, with --provision-only.",
        )
    } else {
        return None;
    };
    Some(finding.about([subject(change)]))
}

fn fips(change: &HostChange, config: &Effective, profiles: &ProfileChange) -> Option<Finding> {
    let cluster = change.snapshot.hosted_cluster.as_ref().filter(|cluster| cluster.fips);
    let asker = (cluster.map(|cluster| cluster.key.of_kind("HostedCluster")))
        .or_else(|| Some(config.layers.iter().find(|layer| layer.fips)?.object.clone()))?;
    let supported = profiles.new_os.fips_architectures?;
    let arch =
        profiles.new_profiles().find(|it| !supported.contains(&it.architecture))?.architecture;
    let message = format!("{asker} turns on FIPS mode, which {} lacks on {arch}.", change.to);
    let fix = "Keep this pool on its stream, or move its workloads to another architecture.";
    Some(rules::FIPS.finding(message, fix).about([subject(change), asker]))
}

/// The pool to name in findings. A clone does not exist yet, so the pool that it replaces is named.
pub(super) fn subject(change: &HostChange) -> ObjectRef {
    match change.pool {
        HostPool::MachineConfigPool(pool) => pool.object(),
        HostPool::NodePool(pool) if change.snapshot.node_pools.contains_key(&pool.key) => {
            pool.object()
        }
        HostPool::NodePool(pool) => match pool.replaces().last() {
            Some(original) => pool.api.object(&pool.key.sibling(original)),
            None => pool.object(),
        },
    }
}

/// The architectures that will run the target, in Kubernetes' names.
pub(super) fn architectures<'a>(change: &HostChange<'a>) -> BTreeSet<&'a str> {
    match change.pool {
        HostPool::NodePool(pool) if !pool.arch.is_empty() => [&*pool.arch].into(),
        _ => present_architectures(change),
    }
}

/// The architectures of the pool's nodes today.
pub(super) fn present_architectures<'a>(change: &HostChange<'a>) -> BTreeSet<&'a str> {
    match change.nodes {
        [] => ["amd64"].into(),
        nodes => nodes.iter().map(|node| architecture_of(node)).collect(),
    }
}

pub(super) fn architecture_of(node: &Node) -> &str {
    match &*node.architecture {
        "" => node.labels.get("kubernetes.io/arch").map_or("amd64", |arch| arch),
        reported => reported,
    }
}

/// What the kernel calls an architecture.
pub(super) fn machine_name(architecture: &str) -> &str {
    match architecture {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        other => other,
    }
}
