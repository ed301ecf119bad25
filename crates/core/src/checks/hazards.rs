//! What breaks on the hosts when a pool changes its stream.
//!
//! The old and the new stream each resolve to a node profile. A `Table` of hazards applies when
//! the new profile has a property that the old one lacks, such as having only cgroup v2. Readers
//! [`scan`] each file for the signs of every table and keep only the matches, called marks;
//! [`check`] reports the marks in a pool's effective configuration whose table applies.

mod boot_image;
mod common;
mod effective;
mod hardware;
mod platform;
mod rhel_10;
mod rules;
mod runtime;
mod signs;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regex_lite::Regex;

use self::effective::{Applied, Effective};
pub(super) use self::rules::{STREAM_UNKNOWN, rules};
pub use self::signs::{SCAN_REVISION, is_examined, scan};
use self::table::Hazard;
use crate::finding::Finding;
use crate::model::host::Medium;
use crate::model::{MachineConfigPool, Node, NodePool, ObjectRef, Snapshot};
use crate::profile::{Os, ProfileChange};
use crate::text::{shell_word, some_of};

pub struct HostChange<'a> {
    pub snapshot: &'a Snapshot,
    pub pool: HostPool<'a>,
    /// `None` where it is not known.
    pub from: Option<&'a str>,
    pub to: &'a str,
    /// The pool's nodes today.
    pub nodes: &'a [Arc<Node>],
    /// The machines are updated in place, and so keep their disks.
    pub in_place: bool,
}

#[derive(Clone, Copy)]
pub enum HostPool<'a> {
    /// The pool as it will be: the clone, or the patched original.
    NodePool(&'a NodePool),
    MachineConfigPool(&'a MachineConfigPool),
}

pub fn check(change: &HostChange) -> Vec<Finding> {
    let config = Effective::of(change);
    let mut findings = image_overrides(change, &config);
    findings.extend(boot_streams(change, &config));
    let profiles = ProfileChange::between(
        (change.from, platform::present_architectures(change)),
        (change.to, platform::architectures(change)),
    );
    findings.extend(of_profiles(change, &config, &profiles));
    if findings.iter().all(|finding| finding.id != rules::NO_BOOT_IMAGE.id) {
        findings.extend(boot_image::check(change));
    }
    findings.extend(config.gaps);
    if Os::listed(change.to).is_none() && change.from != Some(change.to) {
        findings.push(rules::STREAM_UNKNOWN.finding(
            format!(
                "What breaks on hosts that move to {} is not known to this version.",
                change.to
            ),
            "Read that stream's release notes, and move one node first.",
        ));
    }
    findings
}

/// The findings that follow from the change of profile. The streams' names only appear in messages.
fn of_profiles(change: &HostChange, config: &Effective, profiles: &ProfileChange) -> Vec<Finding> {
    let tables = table::applying(profiles);
    let mut findings = Vec::new();
    if profiles.introduces(runtime::lacks_runc) {
        findings.extend(runtime::check(change, config));
    }
    findings.extend(platform::check(change, config, profiles));
    findings.extend(hardware::check(change, profiles, &tables));
    for hazard in tables.iter().flat_map(|table| table.hazards) {
        findings.extend(marked(config, hazard, profiles.new_os));
    }
    findings.extend(kernel_modules(config, profiles));
    findings
}

/// One finding for each object that shows signs of a hazard.
fn marked(config: &Effective, hazard: &Hazard, os: &Os) -> Vec<Finding> {
    let mut places: BTreeMap<&ObjectRef, BTreeMap<String, BTreeSet<&str>>> = BTreeMap::new();
    for Applied { holder, setting } in config.settings.iter().filter(|a| !a.holder.stock) {
        for mark in setting.marks.iter().filter(|mark| &*mark.rule == hazard.rule.id) {
            let words = places.entry(&holder.object).or_default().entry(setting.to_string());
            words.or_default().extend(Some(&*mark.word).filter(|word| !word.is_empty()));
        }
    }
    let describe = |(place, words): (String, BTreeSet<&str>)| match words.is_empty() {
        true => place,
        false => format!("{} in {place}", some_of(words)),
    };
    (places.into_iter())
        .map(|(object, places)| {
            let places = some_of(places.into_iter().map(describe));
            let message = format!("{object} {}: {places}.{}", hazard.claim_on(os), hazard.caveat());
            hazard.rule.finding(message, edit(object, hazard.fix)).about([object.clone()])
        })
        .collect()
}

/// Appends the `kubectl edit` command for the object to the advice.
fn edit(object: &ObjectRef, advice: &str) -> String {
    match &*object.kind {
        "MachineConfig" if object.name.starts_with("rendered-") => {
            format!("{advice}, in the MachineConfig that this one was rendered from.")
        }
        "NodeNetworkState" => format!("{advice}, on that node."),
        _ => format!("{advice}: kubectl edit {}", arguments(object)),
    }
}

/// The object as kubectl's arguments.
fn arguments(object: &ObjectRef) -> String {
    let resource = match &*object.kind {
        // OpenShift's kinds of these names would be confused with Kubernetes' and Cluster API's.
        "Node" => "nodes.config.openshift.io".into(),
        "MachineSet" => "machinesets.machine.openshift.io".into(),
        kind => kind.to_lowercase(),
    };
    match &*object.namespace {
        "" => format!("{resource} {}", shell_word(&object.name)),
        namespace => {
            format!("{resource} {} -n {}", shell_word(&object.name), shell_word(namespace))
        }
    }
}

/// The MachineConfig whose image a pool runs instead of its stream's.
pub(crate) fn image_override(snapshot: &Snapshot, pool: &MachineConfigPool) -> Option<ObjectRef> {
    let config = Effective::of_machine_configs(snapshot, pool);
    config.image_overrides().last().map(|applied| applied.holder.object.clone())
}

fn image_overrides(change: &HostChange, config: &Effective) -> Vec<Finding> {
    config
        .image_overrides()
        .map(|Applied { holder, setting }| {
            let (object, to) = (&holder.object, change.to);
            let message =
                format!("{object} sets {setting}, which takes the place of {to}'s image.");
            let fix = edit(object, "Remove the field, and layer on the stream's image instead");
            rules::IMAGE_OVERRIDE.finding(message, fix).about([object.clone()])
        })
        .collect()
}

fn boot_streams(change: &HostChange, config: &Effective) -> Vec<Finding> {
    let finding = |Applied { holder, setting }: &Applied| {
        let stream = setting.values.first().filter(|stream| &***stream != change.to)?;
        let (object, to) = (&holder.object, change.to);
        let message = format!(
            "{object} is labelled for {stream}: its new machines will boot that, then rebase to \
             {to}."
        );
        let fix = edit(object, &format!("After the move, give it {to}'s boot image and label"));
        Some(rules::BOOT_STREAM_LABEL.finding(message, fix).about([object.clone()]))
    };
    config.of_medium(Medium::BootStream).filter_map(finding).collect()
}

fn kernel_modules(config: &Effective, profiles: &ProfileChange) -> Vec<Finding> {
    let Some(kernel) = profiles.os_if_changed().and_then(|os| os.kernel_build.as_ref()) else {
        return Vec::new();
    };
    let kernels: Vec<String> = (profiles.new_profiles())
        .map(|node| format!("{}.{}", kernel.release, platform::machine_name(node.architecture)))
        .collect();
    // A mapping for one exact kernel build would not match the sample, so the tag counts too.
    let fits = |mapping: &str| {
        mapping.contains(kernel.dist_tag)
            || Regex::new(mapping).is_ok_and(|regex| kernels.iter().any(|k| regex.is_match(k)))
    };
    (config.of_medium(Medium::KernelMappings))
        .filter(|applied| !applied.setting.values.iter().any(|mapping| fits(mapping)))
        .map(|applied| {
            let (object, tag) = (&applied.holder.object, kernel.dist_tag);
            let message = format!(
                "{object} has no kernel mapping for an {tag} kernel such as {}.{}",
                kernel.release,
                table::HEURISTIC
            );
            let fix = edit(object, &format!("Build the module for {tag} and add a mapping"));
            rules::KERNEL_MODULE.finding(message, fix).about([object.clone()])
        })
        .collect()
}
