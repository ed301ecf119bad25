//! What the clone of a MachineDeployment needs beyond its manifest: an image, and templates or
//! variables that carry it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{MachineDeployment, topology};
use crate::boot_image::Query;
use crate::merge_patch::{at, difference};
use crate::model::cluster_api::{DEPLOYMENT_NAME, Role, TEMPLATE_REFS};
use crate::model::{ClusterApiObject, Name, NodePool, PoolSize, Snapshot, labels};
use crate::pool::{CanMoveSideBySide, Request, TemplateCopy, UsageError};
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
    request: &Request,
) -> Result<String, UsageError> {
    if let Some(image) = request.image {
        return Ok(image.into());
    }
    let (object, to) = (pool.object(), request.to);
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
    // A list in the format from before streams matches any name, but holds only one stream.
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

/// Turns a copy of the old pool's manifest into the clone `name`. Returns the clone's image.
pub(super) fn retarget(
    variant: MachineDeployment,
    seen: &Snapshot,
    old: &NodePool,
    clone: &mut Value,
    name: &str,
    request: &Request,
) -> Result<String, UsageError> {
    let image = image(seen, old, request)?;
    let stream = (request.image != Some(request.to)).then_some(request.to);
    let annotations = json!({labels::IMAGE: image, labels::STREAM: stream});
    json_patch::merge(clone, &json!({"metadata": {"annotations": annotations}}));
    let template = machine_template(seen, old)?;
    let present = seen.cluster_api.image_fields().get(&template.manifest);
    let present = present.map_err(|error| unusable(old, error))?.unwrap_or_default();
    match variant {
        MachineDeployment::Standalone => rename_deployment(seen, old, clone, name),
        MachineDeployment::Topology => {
            override_image(seen, old, clone, &present, &image, request)?;
            json_patch::merge(clone, &json!({"spec": {"name": name}}));
            // An entry without replicas has as many machines as its MachineDeployment was given.
            if let PoolSize::Fixed(replicas) = old.size {
                json_patch::merge(clone, &variant.size_patch(replicas));
            }
        }
    }
    Ok(image)
}

/// Overrides each variable of a topology's entry that holds the `present` image.
fn override_image(
    seen: &Snapshot,
    old: &NodePool,
    clone: &mut Value,
    present: &str,
    image: &str,
    request: &Request,
) -> Result<(), UsageError> {
    let cluster = seen.cluster_api.cluster();
    let cluster = cluster.ok_or_else(|| lacks(old, "its Cluster", "clusters.cluster.x-k8s.io"))?;
    let overrides = topology::image_overrides(&cluster.manifest, clone, present, image);
    if overrides.is_empty() && present != image && !request.has_patch {
        return Err(UsageError::new(
            format!("no variable of {} holds the image of {}", cluster.object, old.object()),
            "set the variable or class that gives the new image in a --patch file, under \
             spec.variables.overrides or spec.class",
        ));
    }
    let own = clone.pointer_mut(topology::OVERRIDES).map(Value::take).unwrap_or_default();
    json_patch::merge(clone, &json!({"spec": {"variables": null}}));
    topology::add_overrides(clone, overrides.iter().chain(own.as_array().into_iter().flatten()));
    Ok(())
}

/// Gives a standalone clone its own selector, and points it at the copies of its templates.
fn rename_deployment(seen: &Snapshot, old: &NodePool, clone: &mut Value, name: &str) {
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
}

/// A bootstrap template that the source lacks is shared with the old deployment.
fn templates_of<'a>(
    seen: &'a Snapshot,
    pool: &'a NodePool,
) -> impl Iterator<Item = (&'static str, &'a Arc<ClusterApiObject>)> {
    let made = pool.deployment.as_ref();
    (TEMPLATE_REFS.into_iter())
        .filter_map(move |pointer| Some((pointer, seen.cluster_api.template(made?, pointer)?)))
}

/// The templates to copy, except those that `--patch` has replaced, and the image as it will be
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
