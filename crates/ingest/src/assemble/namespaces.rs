//! Gives a namespace to manifests that leave it to whoever applies them.

use std::sync::Arc;

use osstream_core::model::{Name, Object};
use serde_json::Value;

use super::Entry;
use crate::error::Fault;
use crate::read::File;
use crate::wire;

pub fn of_kustomization(json: &[u8]) -> Result<Option<String>, Fault> {
    Ok(wire::parse::<Value>(json)?["namespace"].as_str().map(String::from))
}

/// Takes the namespace of the nearest Kustomization. Without one, a pool, its cluster and its
/// ConfigMaps get the same namespace, and other objects get `default`.
pub fn fill_in(entries: &mut [Entry], files: &[Arc<File>], kustomizations: &[(usize, String)]) {
    let folder = |file: usize| {
        let name = &files[file].name;
        &name[..name.rfind('/').map_or(0, |at| at + 1)]
    };
    let kustomized = |file: usize| {
        let above = kustomizations.iter().filter(|(at, _)| folder(file).starts_with(folder(*at)));
        above.max_by_key(|(at, _)| folder(*at).len()).map(|(_, namespace)| Name::from(&**namespace))
    };
    let of_pools: Vec<(usize, Name, Name)> = (entries.iter())
        .filter_map(|entry| {
            let namespace = of(&entry.object).filter(|namespace| !namespace.is_empty());
            let namespace = || namespace.cloned().or_else(|| kustomized(entry.file));
            Some((entry.file, cluster_name(&entry.object)?.clone(), namespace()?))
        })
        .collect();
    for entry in entries.iter_mut().filter(|entry| of(&entry.object).is_some_and(|n| n.is_empty()))
    {
        let beside_pools = || {
            let cluster = cluster_name(&entry.object);
            let is_config = cluster.is_none()
                && matches!(entry.object, Object::Host(_) | Object::ClusterApi(_));
            let related = of_pools.iter().filter(|(_, name, _)| is_config || cluster == Some(name));
            let nearest = related.min_by_key(|(file, ..)| folder(*file) != folder(entry.file));
            nearest.map(|(.., namespace)| namespace.clone())
        };
        let namespace = kustomized(entry.file).or_else(beside_pools);
        set(&mut entry.object, namespace.unwrap_or_else(|| "default".into()));
    }
}

fn cluster_name(object: &Object) -> Option<&Name> {
    match object {
        Object::HostedCluster(cluster) => Some(&cluster.key.name),
        Object::NodePool(pool) => Some(&pool.cluster),
        Object::ClusterApi(part) => part.cluster.as_ref(),
        _ => None,
    }
}

/// The namespace of an object whose kind has one.
pub fn of(object: &Object) -> Option<&Name> {
    Some(match object {
        Object::Pod(pod) => &pod.key.namespace,
        Object::Budget(budget) => &budget.key.namespace,
        Object::Workload(workload) => &workload.object.namespace,
        Object::Service(service) => &service.key.namespace,
        Object::Quota(quota) => &quota.key.namespace,
        Object::LimitRange(range) => &range.key.namespace,
        Object::Excerpt(it) if &*it.object.kind != "PriorityClass" => &it.object.namespace,
        Object::Claim(claim) => &claim.key.namespace,
        Object::NodePool(pool) if !pool.api.can().is_found_by_label() => &pool.key.namespace,
        Object::HostedCluster(cluster) => &cluster.key.namespace,
        Object::ClusterApi(part) => &part.object.namespace,
        Object::Record(record) => &record.key.namespace,
        Object::Host(host) if &*host.object.kind == "ConfigMap" => &host.object.namespace,
        _ => return None,
    })
}

fn set(object: &mut Object, namespace: Name) {
    match object {
        Object::Pod(pod) => {
            let pod = Arc::make_mut(pod);
            if let Some(owner) = pod.owner.as_mut().map(Arc::make_mut) {
                owner.controller.namespace = namespace.clone();
                owner.workload.namespace = namespace.clone();
            }
            pod.key.namespace = namespace;
        }
        Object::Workload(workload) => {
            let workload = Arc::make_mut(workload);
            workload.owner.iter_mut().for_each(|owner| owner.namespace = namespace.clone());
            workload.object.namespace = namespace;
        }
        Object::NodePool(pool) => {
            let pool = Arc::make_mut(pool);
            pool.manifest["metadata"]["namespace"] = (*namespace).into();
            pool.key.namespace = namespace;
        }
        Object::ClusterApi(part) => {
            let part = Arc::make_mut(part);
            part.manifest["metadata"]["namespace"] = (*namespace).into();
            part.object.namespace = namespace;
        }
        Object::Service(service) => Arc::make_mut(service).key.namespace = namespace,
        Object::Quota(quota) => Arc::make_mut(quota).key.namespace = namespace,
        Object::LimitRange(range) => Arc::make_mut(range).key.namespace = namespace,
        Object::Excerpt(excerpt) => Arc::make_mut(excerpt).object.namespace = namespace,
        Object::Budget(budget) => Arc::make_mut(budget).key.namespace = namespace,
        Object::Claim(claim) => Arc::make_mut(claim).key.namespace = namespace,
        Object::HostedCluster(cluster) => Arc::make_mut(cluster).key.namespace = namespace,
        Object::Record(record) => Arc::make_mut(record).key.namespace = namespace,
        Object::Host(host) => Arc::make_mut(host).object.namespace = namespace,
        _ => {}
    }
}
