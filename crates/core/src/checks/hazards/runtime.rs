//! Finds every way in which a pool can select runc, for a new OS that does not ship it.

use std::collections::BTreeSet;

use super::effective::{Applied, Effective};
use super::table::HEURISTIC;
use super::{HostChange, arguments, edit, rules};
use crate::finding::Finding;
use crate::model::ObjectRef;
use crate::model::host::{CRIO_DROP_INS, Medium};
use crate::profile::{Profile, Runtime};
use crate::text::some_of;

const RUNC: &str = "runc";

/// The release's own CRI-O drop-in. It selects crun, which overrides any file that sorts before it.
const STOCK_DROP_IN: &str = "/etc/crio/crio.conf.d/00-default";

pub(super) fn lacks_runc(node: Profile) -> bool {
    node.os.runtime == Some(Runtime::CriO { ships_runc: false })
}

pub(super) fn check(change: &HostChange, config: &Effective) -> Vec<Finding> {
    let finding = |object: &ObjectRef, how: &str| {
        let message = format!("{object} selects runc {how}, and {} does not ship it.", change.to);
        rules::RUNC.finding(message, fix(object)).about([object.clone()])
    };
    // HyperShift refuses any ContainerRuntimeConfig with runc, even one that a later one undoes.
    let refused: Vec<_> = config.layers.iter().filter(|layer| layer.selects_runc).collect();
    let by_config = "in a ContainerRuntimeConfig";
    let mut findings: Vec<_> = refused.iter().map(|l| finding(&l.object, by_config)).collect();

    let last_choice = (config.of_medium(Medium::File))
        .filter(|Applied { setting, .. }| setting.name.starts_with(CRIO_DROP_INS))
        .filter(|Applied { setting, .. }| &*setting.name >= STOCK_DROP_IN)
        .filter_map(|applied| Some((applied, applied.setting.values.first()?)))
        .max_by_key(|(applied, _)| &applied.setting.name);
    if let Some((Applied { holder, setting }, runtime)) = last_choice
        && &**runtime == RUNC
        && !refused.iter().any(|layer| layer.object == holder.object)
    {
        let how = match holder.selects_runc {
            true => "as the default runtime".into(),
            false => format!("in {setting}"),
        };
        findings.push(finding(&holder.object, &how));
    }

    let classes = config.of_medium(Medium::RuntimeHandler);
    let of_runc = classes.filter(|class| class.setting.values.iter().any(|v| &**v == RUNC));
    findings.extend(of_runc.map(|class| runtime_class(change, &class.holder.object)));
    findings
}

fn fix(object: &ObjectRef) -> String {
    let target = arguments(object);
    match &*object.kind {
        "ConfigMap" => format!(
            "Change runc to crun, which rolls every pool that uses this ConfigMap: kubectl edit \
             {target}. Or leave it out of the new pool's spec.config with --patch."
        ),
        "ContainerRuntimeConfig" => format!(
            "kubectl patch {target} --type merge -p \
             '{{\"spec\":{{\"containerRuntimeConfig\":{{\"defaultRuntime\":\"crun\"}}}}}}'"
        ),
        _ if object.name.ends_with("-generated-crio-default-container-runtime") => format!(
            "An upgrade from 4.17 left it to keep runc. Deleting it rolls the pool to crun: \
             kubectl delete {target}"
        ),
        _ if object.name.contains("-generated-containerruntime") => {
            "Set defaultRuntime to crun in the ContainerRuntimeConfig that generated it.".into()
        }
        _ => edit(object, "Set default_runtime to \"crun\""),
    }
}

fn runtime_class(change: &HostChange, class: &ObjectRef) -> Finding {
    let users: BTreeSet<ObjectRef> = (change.nodes.iter())
        .flat_map(|node| change.snapshot.pods_on(&node.name))
        .filter(|pod| !pod.is_finished() && pod.shape.runtime_class.as_ref() == Some(&class.name))
        .map(|pod| pod.subject())
        .collect();
    let used = match users.is_empty() {
        true => "No pod was seen to use it on this pool.".into(),
        false => format!("It is used on this pool by {}.", some_of(&users)),
    };
    let message = format!(
        "{class} has the handler runc, which {} does not ship. {used}{HEURISTIC}",
        change.to
    );
    let fix = "Remove runtimeClassName from its workloads, or leave them behind with --keep.";
    rules::RUNC_CLASS.finding(message, fix).about([class.clone()]).about(users)
}
