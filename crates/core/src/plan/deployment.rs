//! What the clone of a MachineDeployment needs beyond its manifest: an image, and templates or
//! variables that carry it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Intent, UsageError};
use crate::boot_image::Query;
use crate::checks::cluster_api as rules;
use crate::checks::coverage::SOURCE_INCOMPLETE;
use crate::finding::Finding;
use crate::merge_patch::{at, difference};
use crate::migration::TemplateCopy;
use crate::model::cluster_api::{DEPLOYMENT_NAME, Role, TEMPLATE_REFS, topology};
use crate::model::{ClusterApiObject, Name, NodePool, PoolApi, Snapshot, labels};
use crate::text::{shell_word, some_of};

const REGION: &str = "topology.kubernetes.io/region";
const NAME_THE_IMAGE: &str = "name the image with --image";

fn lacks(pool: &NodePool, what: impl std::fmt::Display, resource: &str) -> UsageError {
    UsageError::new(
        format!("{} cannot be cloned, as the source lacks {what}", pool.object()),
        format!(
            "add the output of `kubectl -n {} get {} -o yaml`, or use the live cluster with the right to list that",
            shell_word(&pool.key.namespace),
            shell_word(&resource.to_lowercase())
        ),
    )
}

fn machine_template<'a>(
    seen: &'a Snapshot,
    pool: &NodePool,
) -> Result<&'a Arc<ClusterApiObject>, UsageError> {
    let made = pool.deployment.as_ref();
    let made = made.ok_or_else(|| lacks(pool, "its MachineDeployment", "machinedeployments"))?;
    let named = made.referent(TEMPLATE_REFS[0]).ok_or_else(|| {
        let cause = format!("{} has no spec.template.spec.infrastructureRef", pool.object());
        UsageError::new(cause, "give the whole MachineDeployment")
    })?;
    seen.cluster_api.get(Role::Template, &named).ok_or_else(|| lacks(pool, &named, &named.kind))
}

fn unusable(pool: &NodePool, error: impl std::fmt::Display) -> UsageError {
    let fix = "correct that, or make the new deployment yourself and name it with --into";
    UsageError::new(format!("{} cannot be cloned: {error}", pool.object()), fix)
}

/// The target's image for machines like this pool's: `--image`, or else a catalog's.
pub(super) fn image(
    seen: &Snapshot,
    pool: &NodePool,
    intent: &Intent,
) -> Result<String, UsageError> {
    if let Some(image) = &intent.image {
        return Ok(image.clone());
    }
    let (object, to) = (pool.object(), &*intent.to);
    let unknown = |why: String| {
        UsageError::new(
            format!("the image of {to} for {object} is not known: {why}"),
            NAME_THE_IMAGE,
        )
    };
    let template = machine_template(seen, pool)?;
    let platform = seen.cluster_api.image_fields().platform(&template.manifest);
    let platform = (platform.map_err(|error| unusable(pool, error))?)
        .ok_or_else(|| unknown(format!("catalogs list no images for {}", template.object.kind)))?;
    let node = seen.nodes_of(&pool.key.name).next();
    let architecture = node.map(|node| &*node.architecture).filter(|arch| !arch.is_empty());
    let query = Query {
        stream: Some(to),
        architecture: architecture.unwrap_or("amd64"),
        platform,
        region: seen.nodes.values().find_map(|node| node.labels.get(REGION)).map(|name| &**name),
        variant: None,
    };
    let lists = seen.host.values().filter_map(|holder| holder.boot_images.as_ref()?.as_ref().ok());
    // A list from before streams answers for any name, but holds only one.
    let lists = lists.filter(|list| match &list.legacy {
        Some(only) if list.streams.is_empty() => {
            only.name == to || only.os_stream().as_deref() == Some(to)
        }
        _ => list.stands_in_for(to).is_none(),
    });
    let answers: Vec<_> = lists.map(|list| list.find(query)).collect();
    let found: std::collections::BTreeSet<_> = answers.iter().flatten().map(|i| &i.id).collect();
    match (found.first(), answers.iter().find_map(|answer| answer.as_ref().err())) {
        (Some(only), _) if found.len() == 1 => Ok((*only).clone()),
        (Some(_), _) => Err(unknown(format!("the catalogs differ, with {}", some_of(&found)))),
        (None, Some(absent)) => Err(unknown(absent.to_string())),
        (None, None) => Err(UsageError {
            fix: format!("{NAME_THE_IMAGE}, or add a catalog with --release or -f"),
            ..unknown("no catalog names it".into())
        }),
    }
}

/// Makes the copy of a deployment's manifest its own, and points it at the image.
pub(super) fn adapt(
    seen: &Snapshot,
    old: &NodePool,
    clone: &mut Value,
    name: &str,
    image: &str,
    intent: &Intent,
) -> Result<(), UsageError> {
    let stream = (!intent.names_image_only()).then_some(&intent.to);
    let notes = json!({labels::IMAGE: image, labels::STREAM: stream});
    json_patch::merge(clone, &json!({"metadata": {"annotations": notes}}));
    let template = machine_template(seen, old)?;
    let present = seen.cluster_api.image_fields().get(&template.manifest);
    let present = present.map_err(|error| unusable(old, error))?.unwrap_or_default();
    if old.api == PoolApi::Topology {
        let cluster = seen
            .cluster_api
            .cluster()
            .ok_or_else(|| lacks(old, "its Cluster", "clusters.cluster.x-k8s.io"))?;
        let overrides = topology::image_overrides(&cluster.manifest, clone, &present, image);
        if overrides.is_empty() && present != image && intent.patch.is_none() {
            return Err(UsageError::new(
                format!("no variable of {} holds the image of {}", cluster.object, old.object()),
                "set the variable or class that gives the new image in a --patch file, under \
                 spec.variables.overrides or spec.class",
            ));
        }
        let own = clone.pointer_mut(topology::OVERRIDES).map(Value::take).unwrap_or_default();
        json_patch::merge(clone, &json!({"spec": {"name": name, "variables": null}}));
        topology::add_overrides(
            clone,
            overrides.iter().chain(own.as_array().into_iter().flatten()),
        );
        return Ok(());
    }
    // The label keeps the two deployments' Machines apart, whatever else they share.
    let label = json!({DEPLOYMENT_NAME: name});
    let identity = json!({"spec": {
        "paused": null, "selector": {"matchLabels": label}, "template": {"metadata": {"labels": label}},
    }});
    json_patch::merge(clone, &identity);
    if let Some(own) = clone["metadata"].get_mut("labels").and_then(|l| l.get_mut(DEPLOYMENT_NAME))
    {
        *own = name.into();
    }
    if let Some(Value::Array(terms)) = clone.pointer_mut("/spec/selector/matchExpressions") {
        terms.retain(|term| term["key"] != DEPLOYMENT_NAME);
    }
    for (pointer, _) in templates_of(seen, old) {
        let reference = json!({"name": name, "uid": null, "resourceVersion": null});
        json_patch::merge(clone, &at(pointer, reference));
    }
    Ok(())
}

/// A bootstrap template that the source lacks is shared with the old deployment.
fn templates_of<'a>(
    seen: &'a Snapshot,
    pool: &'a NodePool,
) -> impl Iterator<Item = (&'static str, &'a Arc<ClusterApiObject>)> {
    let made = pool.deployment.as_ref().filter(|_| pool.api == PoolApi::Deployment);
    (TEMPLATE_REFS.into_iter())
        .filter_map(move |pointer| Some((pointer, seen.cluster_api.template(made?, pointer)?)))
}

/// The templates to make, but for those that `--patch` has replaced, and the image as it will be
/// read back from them.
pub(super) fn template_copies(
    seen: &Snapshot,
    old: &NodePool,
    clone: &Value,
    image: &str,
) -> Result<(Vec<TemplateCopy>, Name), UsageError> {
    let fields = seen.cluster_api.image_fields();
    let (mut copies, mut stored) = (Vec::new(), Name::from(image));
    let name = clone["metadata"]["name"].as_str().unwrap_or_default();
    for (pointer, template) in templates_of(seen, old) {
        if clone.pointer(pointer).is_none_or(|reference| reference["name"] != name) {
            continue;
        }
        let mut copy = template.manifest.clone();
        if pointer == TEMPLATE_REFS[0] {
            let cannot_set = |error: crate::machine_template::Error| {
                UsageError::new(error.to_string(), "correct --image")
            };
            fields.set(&mut copy, image).map_err(cannot_set)?;
            stored = fields.get(&copy).map_err(cannot_set)?.map_or(stored, Name::from);
        }
        copies.push(TemplateCopy {
            api_version: copy["apiVersion"].as_str().unwrap_or_default().into(),
            kind: template.object.kind.clone(),
            from: template.object.name.clone(),
            name: name.into(),
            patch: difference(&template.manifest, &copy),
        });
    }
    Ok((copies, stored))
}

/// The image that a deployment which exists must have, where anything says.
pub(super) fn image_of_existing(seen: &Snapshot, pool: &NodePool, intent: &Intent) -> Option<Name> {
    match &intent.image {
        _ if !pool.api.is_deployment() => None,
        None if pool.aims_at(&intent.to) => pool.annotation(labels::IMAGE).map(Name::from),
        _ => image(seen, pool, intent).ok().map(Name::from),
    }
}

pub(super) fn findings(seen: &Snapshot, old: &NodePool, future: &NodePool) -> Vec<Finding> {
    let object = old.object();
    let mut findings = Vec::new();
    if old.autoscales_apart_from_entry() {
        let rule = &rules::AUTOSCALER_APART;
        let message =
            format!("{object} autoscales, but its entry in the topology does not say so.");
        findings.push(rule.finding(message, rule.remedy));
    }
    let is_untraced = seen.nodes_of(&old.key.name).any(|node| node.image().is_none());
    if is_untraced
        && old.image.is_some()
        && old.image.as_deref() == future.annotation(labels::IMAGE)
    {
        findings.push(SOURCE_INCOMPLETE.finding(
            format!("{object} has the image already, but which its machines have is not known."),
            format!(
                "Add: kubectl -n {} get machinesets.cluster.x-k8s.io -o yaml",
                shell_word(&old.key.namespace)
            ),
        ));
    }
    // A topology makes a health check for each of its deployments.
    let checks = seen.cluster_api.all(Role::HealthCheck).filter(|_| old.api == PoolApi::Deployment);
    for check in checks
        .filter(|c| selects_by_name(c, &old.key.name) && !selects_by_name(c, &future.key.name))
    {
        let (check, new) = (&check.object, &future.key.name);
        let message = format!(
            "{check} selects the Machines of {object} by its name, and not those of {new}."
        );
        let fix = format!(
            "kubectl -n {} edit machinehealthchecks.cluster.x-k8s.io {}",
            shell_word(&check.namespace),
            shell_word(&check.name)
        );
        findings.push(rules::HEALTH_CHECK_LEFT.finding(message, fix).about([check.clone()]));
    }
    findings
}

fn selects_by_name(check: &ClusterApiObject, deployment: &str) -> bool {
    let selector = &check.manifest["spec"]["selector"];
    let lists_it = |term: &Value| {
        let mut values = term["values"].as_array().into_iter().flatten();
        term["key"] == DEPLOYMENT_NAME
            && term["operator"] == "In"
            && values.any(|v| v == deployment)
    };
    selector["matchLabels"][DEPLOYMENT_NAME] == deployment
        || selector["matchExpressions"].as_array().into_iter().flatten().any(lists_it)
}

pub(super) fn not_moved(seen: &Snapshot) -> Option<Finding> {
    let known = seen.cluster_api.unmoved().into_iter().map(|(holder, _)| holder.object.clone());
    let unmoved: Vec<_> =
        seen.cluster_api.unseen_control_plane().into_iter().chain(known).collect();
    let message = format!("The machines of {} are not moved.", some_of(&unmoved));
    (!unmoved.is_empty())
        .then(|| rules::NOT_MOVED.finding(message, rules::NOT_MOVED.remedy).about(unmoved))
}
