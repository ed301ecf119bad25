//! Manifests as they would be applied, each with its file and line.

use osstream_core::model::{Name, Object, Workload};
use osstream_core::plan::Manifest;
use osstream_core::text::count;
use serde_json::Value;

use super::{Entry, namespaces};
use crate::collect::{self, Found, Raw};
use crate::decode::{Decoded, Decoder};
use crate::error::{Error, Fault, printable};
use crate::read::Sources;
use crate::wire;

enum Item {
    /// With its kind, whether it gives `spec.replicas`, and its pods' claims.
    Object(Decoded, Name, bool, Vec<Name>),
    Autoscaler(Value),
    Kustomization(String),
}

/// Helm's hooks are left out, since they run only during an installation or a test.
pub fn read(sources: Sources) -> Result<(Vec<Manifest>, Vec<String>), Error> {
    let decoder = Decoder::default();
    let collected = collect::in_parallel(sources, &|raw: &Raw| {
        require_known_kind(raw)?;
        let whole: Value = wire::parse(raw.json)?;
        Ok(match raw.kind {
            _ if !whole["metadata"]["annotations"]["helm.sh/hook"].is_null() => None,
            "Kustomization" => namespaces::of_kustomization(raw.json)?.map(Item::Kustomization),
            "HorizontalPodAutoscaler" => Some(Item::Autoscaler(whole)),
            kind => decoder.read(raw.api_version, kind, raw.json)?.map(|decoded| {
                let has_replicas = !whole["spec"]["replicas"].is_null();
                Item::Object(decoded, kind.into(), has_replicas, claims(&whole["spec"]))
            }),
        })
    })?;
    let (mut entries, mut details) = (Vec::new(), Vec::new());
    let (mut autoscalers, mut kustomizations) = (Vec::new(), Vec::new());
    for Found { file, line, value } in collected.found {
        match value {
            Item::Object(
                Decoded { object, revision, has_ready_pods },
                kind,
                has_replicas,
                claims,
            ) => {
                entries.push(Entry { object, revision, has_ready_pods, file, stated_home: None });
                details.push((line, kind, has_replicas, claims));
            }
            Item::Autoscaler(autoscaler) => autoscalers.push(autoscaler),
            Item::Kustomization(namespace) => kustomizations.push((file, namespace)),
        }
    }
    let in_default = |entries: &[Entry]| {
        entries
            .iter()
            .filter(|it| namespaces::of(&it.object).is_some_and(|it| &**it == "default"))
            .count()
    };
    let (named, mut notes) = (in_default(&entries), collected.notes);
    namespaces::fill_in(&mut entries, &collected.files, &kustomizations);
    let unnamed = in_default(&entries) - named;
    notes.extend((unnamed > 0).then(|| {
        format!("Namespace default was assumed for {} without one", count(unnamed, "manifest"))
    }));
    let manifests =
        entries.into_iter().zip(details).map(|(entry, (line, kind, has_replicas, claims))| {
            let object = match entry.object {
                Object::Workload(workload) => {
                    Object::Workload(scaled(&workload, &autoscalers).into())
                }
                other => other,
            };
            let file = collected.files[entry.file].name.clone();
            Manifest { object, kind, has_replicas, claims, file, line }
        });
    Ok((manifests.collect(), notes))
}

/// A misspelt kind would be passed over, and its workload with it.
fn require_known_kind(raw: &Raw) -> Result<(), Fault> {
    let known: &[&str] = match raw.api_version {
        "apps/v1" => {
            &["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ControllerRevision"]
        }
        "batch/v1" => &["Job", "CronJob"],
        "policy/v1" => &["PodDisruptionBudget", "Eviction"],
        "v1" if !raw.kind.starts_with(|c: char| c.is_ascii_uppercase()) => &[],
        _ => return Ok(()),
    };
    let cause = printable(&format!("{} has no kind {:?}", raw.api_version, raw.kind));
    known.contains(&raw.kind).then_some(()).ok_or(Fault::new(cause, "correct its spelling"))
}

fn claims(spec: &Value) -> Vec<Name> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
    let templates = items(&spec["volumeClaimTemplates"])
        .filter_map(|it| Some(format!("{}-", it["metadata"]["name"].as_str()?).into()));
    let named = items(&spec["template"]["spec"]["volumes"])
        .filter_map(|it| Some(it["persistentVolumeClaim"]["claimName"].as_str()?.into()));
    templates.chain(named).collect()
}

/// The workload with no fewer replicas than its autoscaler keeps.
fn scaled(workload: &Workload, autoscalers: &[Value]) -> Workload {
    let scales_it = |autoscaler: &&Value| {
        let (target, own) = (&autoscaler["spec"]["scaleTargetRef"], &workload.object);
        target["kind"] == *own.kind
            && target["name"] == *own.name
            && autoscaler["metadata"]["namespace"].as_str().is_none_or(|it| *it == *own.namespace)
    };
    let least =
        autoscalers.iter().find(scales_it).and_then(|it| it["spec"]["minReplicas"].as_u64());
    let least = least.map_or(0, |least| u32::try_from(least).unwrap_or(u32::MAX));
    Workload { replicas: workload.replicas.max(least), ..workload.clone() }
}
