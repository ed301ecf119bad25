//! Hazards of CPUs, PCI cards and disks, as far as node labels and volumes show them.

use std::collections::BTreeMap;

use super::platform::{architecture_of, subject};
use super::table::{Device, Table};
use super::{HostChange, HostPool, rules, scan};
use crate::finding::Finding;
use crate::model::host::Medium;
use crate::model::{Node, NodePool};
use crate::profile::{CpuLevel, Os, ProfileChange};
use crate::text::{count, some_of};

const CPUID: &str = "feature.node.kubernetes.io/cpu-cpuid.";
const PCI: &str = "feature.node.kubernetes.io/pci-";

/// The fields under a NodePool's `spec.platform` that choose its hardware.
const MACHINE_TYPES: [(&str, &str); 5] = [
    ("aws", "instanceType"),
    ("azure", "vmSize"),
    ("gcp", "machineType"),
    ("openstack", "flavor"),
    ("agent", "agentLabelSelector"),
];

pub(super) fn check(
    change: &HostChange,
    profiles: &ProfileChange,
    tables: &[&Table],
) -> Vec<Finding> {
    // Today's nodes say nothing about machines of another type.
    let samples: Vec<&Node> =
        change.nodes.iter().map(|node| &**node).filter(|node| is_like(change, node)).collect();
    let level = profiles.os_if_changed().and_then(|os| os.minimum_cpu.as_ref());
    let level = level.filter(|_| profiles.new_profiles().any(|it| it.architecture == "amd64"));
    let mut findings = level.map_or_else(Vec::new, |level| cpu(change, &samples, level));
    let removed = tables.iter().flat_map(|table| table.removed_devices);
    findings.extend(removed.filter_map(|removed| device(change, &samples, removed)));
    findings.extend(volumes(change, profiles.new_os, tables));
    for disk in tables.iter().filter(|_| change.in_place).flat_map(|table| &table.on_disk) {
        let message = format!("No cluster object shows whether a host has {}.", disk.what);
        let fix = format!("On the oldest host, run {}.", disk.commands);
        findings.push(rules::DISK_UNSEEN.finding(message, fix).about([subject(change)]));
    }
    findings
}

/// Whether the machines that will run the target are of this node's type.
fn is_like(change: &HostChange, node: &Node) -> bool {
    let HostPool::NodePool(future) = change.pool else { return true };
    let key = node.pool().map(|name| future.key.sibling(name.clone()));
    let Some(present) = key.and_then(|key| change.snapshot.node_pools.get(&key)) else {
        return true;
    };
    MACHINE_TYPES.iter().all(|(platform, field)| {
        let of = |pool: &NodePool| pool.manifest["spec"]["platform"][platform][field].clone();
        of(present) == of(future)
    })
}

fn cpu(change: &HostChange, samples: &[&Node], level: &CpuLevel) -> Vec<Finding> {
    let mut verdicts: BTreeMap<Option<bool>, Vec<&Node>> = BTreeMap::new();
    for node in samples.iter().filter(|node| architecture_of(node) == "amd64") {
        verdicts.entry(reaches(node, level)).or_default().push(node);
    }
    let (to, name) = (change.to, level.name);
    let mut findings = Vec::new();
    if let Some(old) = verdicts.get(&Some(false)) {
        let message = format!("{to} needs {name}, which the CPU lacks on {}.", names(old));
        let fix = match change.in_place {
            true => "Replace those machines, or keep them in a pool on the old stream.",
            false => "Give the new pool a newer machine type with --patch.",
        };
        findings.push(rules::CPU_LEVEL.finding(message, fix).about(old.iter().map(|n| n.object())));
    }
    if verdicts.is_empty() || verdicts.contains_key(&None) {
        let whose = match verdicts.get(&None) {
            Some(unseen) if verdicts.len() > 1 => names(unseen),
            _ => "this pool's machines".into(),
        };
        let message = format!("{to} needs an {name} CPU, and no label shows the CPU of {whose}.");
        let fix = format!("On such a host, run: /lib64/ld-linux-x86-64.so.2 --help | grep {name}");
        findings.push(rules::CPU_UNSEEN.finding(message, fix).about([subject(change)]));
    }
    findings
}

/// Whether the node's CPU has the level; `None` if Node Feature Discovery has not labelled it.
fn reaches(node: &Node, level: &CpuLevel) -> Option<bool> {
    let flags: Vec<(&str, bool)> = (node.labels.iter())
        .filter_map(|(key, value)| Some((key.strip_prefix(CPUID)?, &**value == "true")))
        .collect();
    let has = |flag: &&str| flags.contains(&(*flag, true));
    let names_levels = flags.iter().any(|(flag, _)| flag.starts_with("X86_64_V"));
    (!flags.is_empty())
        .then(|| has(&level.flag) || (!names_levels && level.features.iter().all(has)))
}

fn device(change: &HostChange, samples: &[&Node], device: &Device) -> Option<Finding> {
    // The label joins some of class, vendor, device and subsystem IDs, in that order.
    let shows = |key: &str| {
        let ids = key.strip_prefix(PCI)?.split('.').next()?.split('_');
        let ids: Vec<u16> = ids.map_while(|id| u16::from_str_radix(id, 16).ok()).collect();
        let at = ids.iter().take(2).position(|id| *id == device.vendor)?;
        let is_listed = |range: &std::ops::RangeInclusive<u16>| {
            ids.get(at + 1).is_some_and(|id| range.contains(id))
        };
        device.devices.as_ref().is_none_or(is_listed).then_some(())
    };
    let has_it = |node: &&Node| node.labels.iter().any(|(key, _)| shows(key).is_some());
    let nodes: Vec<&Node> = samples.iter().copied().filter(has_it).collect();
    (!nodes.is_empty()).then(|| {
        let (to, driver) = (change.to, device.driver);
        let message = format!("{to} cannot drive the {driver} card of {}.", names(&nodes));
        let fix = "Replace the card, or keep those nodes in a pool on the old stream.";
        rules::DEVICE_REMOVED.finding(message, fix).about(nodes.iter().map(|node| node.object()))
    })
}

/// Local volumes of the pool's nodes whose path shows a hazard.
fn volumes(change: &HostChange, os: &Os, tables: &[&Table]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for volume in change.snapshot.volumes.values() {
        let Some(path) = &volume.local_path else { continue };
        let marks = scan(Medium::DevicePath, "", path).marks;
        let mut hazards = tables.iter().flat_map(|table| table.hazards);
        let shown = hazards.find(|h| marks.iter().any(|m| &*m.rule == h.rule.id));
        if let Some(hazard) = shown
            && change.nodes.iter().any(|node| volume.is_reachable_from(node))
        {
            let message = format!("{} {}: {path}.", volume.object(), hazard.claim_on(os));
            let finding = hazard.rule.finding(message, format!("{}, on its host.", hazard.fix));
            findings.push(finding.about([volume.object()]));
        }
    }
    findings.sort_by(|a, b| a.objects.cmp(&b.objects));
    findings
}

fn names(nodes: &[&Node]) -> String {
    format!("{} ({})", count(nodes.len(), "node"), some_of(nodes.iter().map(|node| &node.name)))
}
