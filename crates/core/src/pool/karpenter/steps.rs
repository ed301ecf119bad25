//! The writes of a move, each decided from what is observed.
//!
//! One patch switches the pool's class, stops its disruption, doubles its limits and notes what
//! those were. Karpenter therefore never sees drifted nodes without the hold, and a lost record
//! loses no setting.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{class, class_kind, class_name, template};
use crate::merge_patch::merged;
use crate::model::json::{items, scalar, text};
use crate::model::karpenter::{CLAIMS, HASH, NODE_POOLS, POOL, Resource, class_label};
use crate::model::{Condition, KarpenterObject, Name, NodePool, Snapshot, labels};
use crate::pool::{Edit, Next, Replacement, Step, Write};
use crate::text::count;

/// The annotation on a held NodePool.
const EARLIER: &str = "osstream.dev/earlier-settings";
const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Earlier {
    pub class: Name,
    pub copy: Name,
    budgets: Value,
    limits: Value,
    hash: Option<String>,
    /// The hash when a rollback switched the class back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reverted_at: Option<String>,
}

impl Earlier {
    pub(super) fn of(pool: &NodePool) -> Option<Self> {
        serde_json::from_str(pool.annotation(EARLIER)?).ok()
    }
}

fn hold() -> Value {
    json!([{"nodes": "0"}])
}

fn is_held(pool: &NodePool) -> bool {
    pool.manifest["spec"]["disruption"]["budgets"] == hold()
}

/// The old and the new nodes count together, and the pool must still be able to grow.
fn doubled(limits: &Value) -> Value {
    let twice = |limit: &Value| {
        let limit = scalar(limit)?;
        let digits = limit.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(limit.len());
        Some(json!(format!("{}{}", limit[..digits].parse::<f64>().ok()? * 2.0, &limit[digits..])))
    };
    let all = limits
        .as_object()
        .map(|all| all.iter().map(|(key, it)| (key.clone(), twice(it).unwrap_or(it.clone()))));
    all.map_or(Value::Null, |all| Value::Object(all.collect()))
}

fn patch(pool: &NodePool, annotations: Value, spec: Value) -> Next {
    let mut patch = json!({"metadata": {"annotations": annotations}, "spec": spec});
    if let Some(version) = pool.manifest["metadata"].get("resourceVersion") {
        patch["metadata"]["resourceVersion"] = version.clone();
    }
    let name = pool.key.name.clone();
    Next::Write(vec![Write { resource: NODE_POOLS, name, edit: Edit::Patch(patch) }])
}

fn deletion(resource: Resource, of: &KarpenterObject) -> Write {
    let uid = text(&of.manifest["metadata"]["uid"]).unwrap_or_default();
    Write { resource, name: of.object.name.clone(), edit: Edit::Delete(uid) }
}

fn switched_to(class: &str) -> Value {
    json!({"spec": {"nodeClassRef": {"name": class}}})
}

fn claims<'a>(
    seen: &'a Snapshot,
    work: &'a Replacement,
    of_new: bool,
) -> impl Iterator<Item = &'a Arc<KarpenterObject>> {
    seen.claims_of(&work.pool.key.name)
        .filter(move |it| (*it.class() == *work.class.name) == of_new)
}

fn condition(object: &KarpenterObject, kind: &str) -> Option<Condition> {
    Condition::list(&object.manifest["status"]).into_iter().find(|it| *it.kind == *kind)
}

pub(super) fn deletions(seen: &Snapshot, work: &Replacement, of_new: bool) -> Vec<Write> {
    claims(seen, work, of_new)
        .filter(|it| !it.is_deleting())
        .map(|it| deletion(CLAIMS, it))
        .collect()
}

pub(super) fn next(seen: &Snapshot, work: &Replacement, step: Step) -> Next {
    let pool = work.pool;
    let earlier = Earlier::of(pool).filter(|_| pool.annotation(labels::MIGRATION) == Some(work.id));
    let is_in_place = earlier.is_some() && is_held(pool) && *class_name(pool) == *work.class.name;
    match (step, earlier) {
        (Step::Provide(_), None) if pool.annotation(EARLIER).is_none() => begin(seen, work),
        (Step::Provide(size), Some(earlier)) if is_in_place => launch(seen, work, &earlier, size),
        (Step::Check, _) if is_in_place => Next::Done,
        (Step::Provide(_) | Step::Check, _) => Next::Stop {
            reason: format!(
                "{} has changed the class or the disruption budgets of {}, so Karpenter may replace nodes by itself",
                pool.last_manager.as_deref().unwrap_or("someone"),
                pool.object()
            ),
            fix: "undo that change and resume, or roll back",
        },
        (Step::Revert, Some(earlier)) if *class_name(pool) == *work.class.name => {
            let spec =
                json!({"template": switched_to(&earlier.class), "disruption": {"budgets": hold()}});
            let noted = Earlier { reverted_at: pool.annotation(HASH).map(Into::into), ..earlier };
            patch(pool, json!({EARLIER: json!(noted).to_string()}), spec)
        }
        (Step::Revert, _) => Next::Done,
        (Step::Release { is_rollback }, earlier) => release(seen, work, earlier, is_rollback),
    }
}

fn until_ready(class: &KarpenterObject) -> Option<Next> {
    Some(Next::Wait(match condition(class, "Ready") {
        Some(ready) if ready.holds == Some(true) => return None,
        Some(unready) => format!("{} reports {unready}", class.object),
        None => format!("Karpenter has yet to check {}", class.object),
    }))
}

/// Copies the class, and switches the pool once Karpenter finds the copy ready.
fn begin(seen: &Snapshot, work: &Replacement) -> Next {
    let (pool, copy) = (work.pool, work.class);
    let (Some(resource), Some(source)) = (class_kind(pool), class(seen, pool, &copy.from)) else {
        let reason = format!("{} {} no longer exists", copy.kind, copy.from);
        return Next::Stop { reason, fix: "roll back" };
    };
    let Some(made) = class(seen, pool, &copy.name) else {
        let manifest = json!({
            "apiVersion": resource.0, "kind": resource.1, "spec": source.manifest["spec"],
            "metadata": {"name": copy.name, "annotations": {labels::MIGRATION: work.id}},
        });
        let edit = Edit::Create(merged(&manifest, &copy.patch));
        return Next::Write(vec![Write { resource, name: copy.name.clone(), edit }]);
    };
    if made.manifest["metadata"]["annotations"][labels::MIGRATION] != work.id {
        let reason = format!("{} exists, but this migration did not make it", made.object);
        return Next::Stop { reason, fix: "roll back, then use --new-name" };
    }
    if let Some(wait) = until_ready(made) {
        return wait;
    }
    let spec = &pool.manifest["spec"];
    let earlier = Earlier {
        class: class_name(pool).into(),
        copy: copy.name.clone(),
        budgets: spec["disruption"]["budgets"].clone(),
        limits: spec["limits"].clone(),
        hash: pool.annotation(HASH).map(Into::into),
        reverted_at: None,
    };
    let held = json!({
        "template": switched_to(&copy.name), "disruption": {"budgets": hold()},
        "limits": doubled(&earlier.limits),
    });
    patch(pool, json!({EARLIER: json!(earlier).to_string(), labels::MIGRATION: work.id}), held)
}

/// Creates the NodeClaims. One that cannot be launched stops Karpenter's scheduling for the whole
/// cluster for minutes, so the rest wait for the first.
fn launch(seen: &Snapshot, work: &Replacement, earlier: &Earlier, size: u32) -> Next {
    // A claim with the earlier hash would be drifted from its start.
    if earlier.hash.is_some() && work.pool.annotation(HASH) == earlier.hash.as_deref() {
        return Next::Wait("Karpenter has yet to see the new class in the pool".into());
    }
    let existing: std::collections::BTreeMap<_, _> =
        claims(seen, work, true).map(|claim| (&*claim.object.name, claim)).collect();
    let is_launched =
        |claim: &&Arc<KarpenterObject>| claim.manifest["status"]["providerID"].is_string();
    let due = if existing.values().any(is_launched) { size } else { size.min(1) };
    let rounds = 0..work.machines.iter().map(|it| it.count).max().unwrap_or(0);
    let in_turn = rounds.flat_map(|round| work.machines.iter().filter(move |it| it.count > round));
    let wanted =
        (1..=due).map(|number| format!("{}-{number}", work.class.name)).zip(in_turn.cycle());
    let missing = wanted.filter(|(name, _)| !existing.contains_key(&**name));
    let writes: Vec<_> =
        missing.map(|(name, machines)| claim(work, name, &machines.labels)).collect();
    if !writes.is_empty() {
        // Karpenter deletes a claim whose class is not ready, and with it the reason.
        let copy = class(seen, work.pool, &work.class.name);
        return copy.and_then(|it| until_ready(it)).unwrap_or(Next::Write(writes));
    }
    let complaint = |claim: &&Arc<KarpenterObject>| {
        let steps = ["Launched", "Registered", "Initialized"].into_iter();
        let unmet =
            steps.filter_map(|it| condition(claim, it)).find(|it| it.holds != Some(true))?;
        Some(format!("{} reports {unmet}", claim.object))
    };
    existing.values().find_map(complaint).map_or(Next::Done, Next::Wait)
}

/// Whether no cloud provider supplies the label, so that a claim must have it.
pub(super) fn is_custom(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_reserved =
        ["kubernetes.io", "k8s.io", "k8s.aws", "azure.com"].iter().any(|it| domain.ends_with(it));
    !is_reserved && !domain.starts_with("karpenter.")
}

/// A NodeClaim as Karpenter would write it for the pool, narrowed to one kind of machine.
fn claim(
    work: &Replacement,
    name: String,
    machine: &std::collections::BTreeMap<Name, Name>,
) -> Write {
    let (pool, template) = (work.pool, template(work.pool));
    let custom = machine.iter().filter(|(key, _)| is_custom(key));
    let mut labels: Map<_, _> = (pool.node_labels.iter().chain(custom))
        .map(|(key, value)| (key.to_string(), json!(value)))
        .collect();
    let equals = |key: &str, value: Value| json!({"key": key, "operator": "In", "values": [value]});
    let is_open = |it: &&Value| it["key"].as_str().is_some_and(|key| !machine.contains_key(key));
    let open = items(&template["spec"]["requirements"]).filter(is_open);
    let requirements: Vec<_> = (open.map(|it| merged(it, &json!({"minValues": null}))))
        .chain(machine.iter().map(|(key, value)| equals(key, json!(value))))
        .chain(pool.node_labels.iter().map(|(key, value)| equals(key, json!(value))))
        .collect();
    labels.insert(POOL.into(), json!(pool.key.name));
    labels.extend(class_kind(pool).map(|kind| (class_label(kind), json!(work.class.name))));
    let hashes = json!({HASH: pool.annotation(HASH), HASH_VERSION: pool.annotation(HASH_VERSION)});
    let owner = json!({
        "apiVersion": NODE_POOLS.0, "kind": NODE_POOLS.1, "name": pool.key.name, "uid": pool.uid,
        "blockOwnerDeletion": true,
    });
    let manifest = json!({
        "apiVersion": CLAIMS.0, "kind": CLAIMS.1,
        "metadata": {
            "name": name, "labels": labels, "ownerReferences": [owner],
            "annotations": merged(&template["metadata"]["annotations"], &hashes),
        },
        "spec": merged(&template["spec"], &json!({"requirements": requirements})),
    });
    Write { resource: CLAIMS, name: name.into(), edit: Edit::Create(manifest) }
}

fn release(
    seen: &Snapshot,
    work: &Replacement,
    earlier: Option<Earlier>,
    is_rollback: bool,
) -> Next {
    let pool = work.pool;
    let left = claims(seen, work, is_rollback).count();
    if left > 0 {
        return Next::Wait(format!("Karpenter has {} left to terminate", count(left, "NodeClaim")));
    }
    let copy = class(seen, pool, &work.class.name).filter(|it| is_rollback && !it.is_deleting());
    let copy =
        copy.filter(|it| it.manifest["metadata"]["annotations"][labels::MIGRATION] == work.id);
    if let Some((resource, copy)) = class_kind(pool).zip(copy) {
        return Next::Write(vec![deletion(resource, copy)]);
    }
    let Some(earlier) = earlier else { return Next::Done };
    // Without the hold, Karpenter would replace the nodes that it still takes for drifted.
    let hash = pool.annotation(HASH);
    let is_outdated =
        is_rollback && hash != earlier.hash.as_deref() && hash == earlier.reverted_at.as_deref();
    let seems_drifted = |claim: &Arc<KarpenterObject>| {
        claim.manifest["metadata"]["annotations"][HASH].as_str() == hash
            && condition(claim, "Drifted").is_some_and(|it| &*it.reason == "NodePoolDrifted")
    };
    if is_outdated || seen.claims_of(&pool.key.name).any(seems_drifted) {
        return Next::Wait("Karpenter still takes the remaining nodes for drifted".into());
    }
    // A setting that someone has changed meanwhile stays as they left it.
    let mut spec = json!({});
    if is_held(pool) {
        spec["disruption"] = json!({"budgets": earlier.budgets});
    }
    if pool.manifest["spec"]["limits"] == doubled(&earlier.limits) {
        spec["limits"] = earlier.limits;
    }
    patch(pool, json!({EARLIER: null, labels::MIGRATION: null}), spec)
}
