//! Karpenter's NodePool. It keeps its name, so that pods which select it can move. A move copies
//! its node class with another image, and switches the pool to the copy while holding disruption.

mod class;
mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::steps::Earlier;
use super::kind::Conditions;
use super::manifest::{List, TaintSpec, from_metadata};
use super::rules::groups::{NODES_EXPIRE, NOT_OFFERED};
use super::{
    AnyPool, CanReplaceNodes, Capabilities, Destination, KindInfo, Next, PoolKind, Replacement,
    Report, Request, Step, Successor, TemplateCopy, UsageError, Write, group, rules,
};
use crate::finding::{Finding, SOURCE_INCOMPLETE};
use crate::model::json::{items, scalar};
use crate::model::karpenter::{self, CLASSES, Resource, class_label};
use crate::model::{
    KarpenterObject, Key, ManifestError, Name, Node, NodePool, NodeSet, ObjectRef, PoolApi,
    Requirement, Selector, Snapshot, Target, is_subdomain, labels,
};
use crate::stream::Source;
use crate::text::{digest, some_of};

/// A class's name becomes a label's value, and with a number a claim's name.
const LONGEST_NAME: usize = 57;
/// A move and the time kept for its rollback rarely take longer.
const EXPIRES_SOON: SignedDuration = SignedDuration::from_hours(72);
/// What makes a machine the one that the proof of fit assumed.
const MACHINE_LABELS: [&str; 3] =
    ["node.kubernetes.io/instance-type", labels::ZONE, "karpenter.sh/capacity-type"];
const COLLECT: &str = "osstream snapshot cluster.json.gz, or add: kubectl get \
    nodepools.karpenter.sh,nodeclaims,ec2nodeclasses -o json (aksnodeclasses on AKS)";

pub(super) struct Karpenter;

static INFO: KindInfo = KindInfo {
    object_kind: "NodePool",
    short_names: &["nodepool", "nodepools"],
    kubectl_resource: "nodepools.karpenter.sh",
    controller: "Karpenter",
    node_label: None,
    how_to_unpause: "",
    conditions: Conditions::NONE,
    can: Capabilities { replacement: Some(&Karpenter), ..Capabilities::NONE },
};

fn template(pool: &NodePool) -> &Value {
    &pool.manifest["spec"]["template"]
}

fn class_kind(pool: &NodePool) -> Option<Resource> {
    CLASSES.into_iter().find(|it| template(pool)["spec"]["nodeClassRef"]["kind"] == it.1)
}

/// The class that the pool launches from now.
fn class_name(pool: &NodePool) -> &str {
    template(pool)["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default()
}

fn class<'a>(seen: &'a Snapshot, pool: &NodePool, name: &str) -> Option<&'a Arc<KarpenterObject>> {
    seen.karpenter.get(&ObjectRef::cluster_scoped(class_kind(pool)?.1, name))
}

/// The class from before any move that is under way.
fn old_class_name(pool: &NodePool) -> Name {
    Earlier::of(pool).map_or(class_name(pool).into(), |earlier| earlier.class)
}

impl PoolKind for Karpenter {
    fn info(&self) -> &'static KindInfo {
        &INFO
    }

    fn recognizes(&self, manifest: &Value) -> bool {
        manifest["apiVersion"].as_str().is_some_and(|it| it.starts_with("karpenter.sh/"))
    }

    fn read(&self, manifest: Value) -> Result<NodePool, ManifestError> {
        let pool = from_metadata(PoolApi::Karpenter, manifest)?;
        let taints = List::<TaintSpec>::from(template(&pool)["spec"]["taints"].clone());
        let declared = template(&pool)["metadata"]["labels"].as_object().into_iter().flatten();
        let requirements = items(&template(&pool)["spec"]["requirements"]);
        Ok(NodePool {
            required_labels: requirements.filter_map(|it| scalar(&it["key"])).collect(),
            key: Key::new("", pool.key.name.clone()),
            joins_own_cluster: true,
            taints: taints.0.iter().map(TaintSpec::model).collect::<Result<_, _>>()?,
            node_labels: declared.filter_map(|(key, it)| Some((&**key, scalar(it)?))).collect(),
            ..pool
        })
    }

    fn desired_stream(&self, seen: &Snapshot, pool: &NodePool) -> Option<Name> {
        let named = class(seen, pool, class_name(pool)).and_then(|it| class::stream(&it.manifest));
        named.or_else(|| group::common_stream(&pool.nodes(seen)))
    }

    fn is_on_target(&self, seen: &Snapshot, pool: &NodePool, to: &str) -> bool {
        let Some((kind, class)) = class_kind(pool).zip(class(seen, pool, class_name(pool))) else {
            return false;
        };
        let (label, has_image) = (class_label(kind), class::has_image(&class.manifest, to));
        let is_there = |node: &Arc<Node>| {
            node.labels.get(&label) == Some(&class.object.name)
                && (has_image || Target::stream(to).is_met_by(node) == Some(true))
        };
        (has_image || self.desired_stream(seen, pool).as_deref() == Some(to))
            && Earlier::of(pool).is_none()
            && pool.nodes(seen).iter().all(is_there)
    }

    fn report(&self, seen: &Snapshot, pool: &NodePool, _: &[Arc<Node>]) -> Report {
        let named = class(seen, pool, class_name(pool)).and_then(|it| class::stream(&it.manifest));
        let source = if named.is_some() { Source::Explicit } else { Source::Observed };
        group::report(self.desired_stream(seen, pool), source)
    }

    /// The copy lacks any later change to the class. The pool's own template is shared.
    fn settings(&self, seen: &Snapshot, pool: &NodePool) -> Value {
        class(seen, pool, &old_class_name(pool))
            .map_or(Value::Null, |it| it.manifest["spec"].clone())
    }

    fn findings(&self, seen: &Snapshot, old: &NodePool, _: &NodePool, to: &str) -> Vec<Finding> {
        let from_git = old.gitops.as_ref().map(|owner| {
            rules::GITOPS_OWNED.finding(
                format!(
                    "{owner} applies {}, and would undo the hold on its disruption, so that \
                     Karpenter rolls the nodes itself.",
                    old.object()
                ),
                "Suspend its sync and accept this. After `finish`, commit the new class and its \
                 name in the pool.",
            )
        });
        from_git.into_iter().chain(group::not_offered(&old.nodes(seen), to)).collect()
    }
}

impl CanReplaceNodes for Karpenter {
    fn creates_nodes(&self) -> bool {
        true
    }

    fn stream_of_image(&self, image: &str) -> Option<&'static str> {
        class::stream_of_alias(image)
    }

    fn successor(
        &self,
        seen: &Snapshot,
        old: &NodePool,
        request: &Request,
        destination: &Destination,
    ) -> Result<Successor, UsageError> {
        let (object, nodes) = (old.object(), old.nodes(seen));
        let refuse =
            |cause: &str, fix: &str| Err(UsageError::new(format!("{object} {cause}"), fix));
        if destination.into.is_some() || request.keeps_pods {
            return refuse(
                "moves all its pods to a copy of its node class",
                "leave out --into and --keep",
            );
        } else if !old.manifest["spec"]["replicas"].is_null() {
            return refuse(
                "is static, so Karpenter would remove the extra nodes",
                "use `osstream drain`",
            );
        }
        let name = new_name(old, request, destination)?;
        let own = Requirement::equals(karpenter::POOL, old.key.name.clone());
        let mut successor = Successor {
            nodes: NodeSet { name: name.clone(), selector: Some(Selector(vec![own])) },
            os: request.to.into(),
            changed_labels: Vec::new(),
            added_labels: Vec::new(),
            class: None,
            deletion: None,
            findings: Vec::new(),
        };
        let from = old_class_name(old);
        let (kind, source) = match (class_kind(old), class(seen, old, &from)) {
            (Some(kind), Some(source)) => (kind, source),
            (None, _) if old.manifest.is_object() => {
                return refuse(
                    "has a node class that names no OS",
                    "use an EC2NodeClass or an AKSNodeClass",
                );
            }
            _ => {
                let message = format!("The source lacks {object}, or its node class.");
                successor.findings.push(SOURCE_INCOMPLETE.finding(message, COLLECT));
                return Ok(successor);
            }
        };
        let mut patch = class::retarget(source, request)?;
        if let Some(own) = destination.patch {
            let Some(spec) = own.get("spec").filter(|spec| spec.is_object()) else {
                let cause = format!("the --patch file is not a merge patch for {}", source.object);
                return Err(UsageError::new(cause, "write the node class's fields under `spec:`"));
            };
            class::add_to_patch(&mut patch["spec"], spec);
        }
        let copy = crate::merge_patch::merged(&source.manifest, &patch);
        successor.os = class::stream(&copy).unwrap_or(request.to.into());
        let was = group::common_stream(&nodes).or_else(|| class::stream(&source.manifest));
        successor.findings = class::hazards(source, &copy, was.as_deref(), &successor.os);
        successor.findings.extend(unmet_requirement(old, &successor.os));
        successor.findings.extend(name_taken(seen, old, &name));
        successor.findings.extend(of_claims(seen, old, &nodes, destination.now));

        let label = Name::from(class_label(kind));
        let of_os = group::os_labels(&successor.os).into_iter();
        successor.changed_labels = of_os.map(|(key, value)| (key.into(), value.into())).collect();
        successor.added_labels = vec![(label.clone(), name.clone())];
        let selector = successor.nodes.selector.get_or_insert_default();
        selector.0.push(Requirement::equals(label, name.clone()));
        let (api_version, kind) = (kind.0.into(), kind.1.into());
        successor.class = Some(TemplateCopy { api_version, kind, from, name, patch });
        Ok(successor)
    }

    /// Karpenter labels a node with one value of each key that only the pool's requirements name.
    fn machine(&self, pool: &NodePool, node: &Node) -> BTreeMap<Name, Name> {
        let keys = pool.required_labels.iter().map(|key| &**key);
        let keys = keys.filter(|key| steps::is_custom(key)).chain(MACHINE_LABELS);
        keys.filter_map(|key| Some((key.into(), node.labels.get(key)?.clone()))).collect()
    }

    fn next(&self, seen: &Snapshot, work: &Replacement, step: Step) -> Next {
        steps::next(seen, work, step)
    }

    fn deletions(&self, seen: &Snapshot, work: &Replacement, of_new: bool) -> Vec<Write> {
        steps::deletions(seen, work, of_new)
    }
}

fn new_name(old: &NodePool, request: &Request, to: &Destination) -> Result<Name, UsageError> {
    let suffix = request.image.map_or(request.to.to_owned(), digest);
    let plain = format!("{}-{suffix}", old.key.name);
    let short = format!("{:.40}-{}", old.key.name, digest(&plain)).replace(".-", "-");
    let name = to.new_name.unwrap_or(if plain.len() > LONGEST_NAME { &short } else { &plain });
    match name.len() <= LONGEST_NAME && is_subdomain(name) && *name != *old.key.name {
        true => Ok(name.into()),
        false => Err(UsageError::new(
            format!("{name:?} cannot name the new node class"),
            format!(
                "give --new-name up to {LONGEST_NAME} lowercase letters, digits and hyphens, other than the pool's name"
            ),
        )),
    }
}

/// A pool that is still held by a move whose record was lost is taken up, but only for the same class.
fn name_taken(seen: &Snapshot, pool: &NodePool, name: &str) -> Option<Finding> {
    let other = class(seen, pool, name).map(|it| it.object.clone());
    let other = other.or_else(|| Some(seen.node_pools.get(&Key::new("", name))?.object()));
    let (message, fix) = match Earlier::of(pool) {
        Some(earlier) if *earlier.copy == *name => return None,
        Some(earlier) => (
            format!("{} is still held for a move to the class {}.", pool.object(), earlier.copy),
            "Run that move again, to finish it or roll it back.",
        ),
        None => (format!("{} exists already.", other?), "Delete it, or add --new-name NAME."),
    };
    Some(rules::NAME_TAKEN.finding(message, fix).about([pool.object()]))
}

fn unmet_requirement(pool: &NodePool, os: &str) -> Option<Finding> {
    let requirements = &template(pool)["spec"]["requirements"];
    let (key, _) = group::os_labels(os).into_iter().find(|(key, value)| {
        let excludes =
            |it: &Value| items(&it["values"]).any(|it| it == value) != (it["operator"] == "In");
        items(requirements).any(|it| it["key"] == *key && it["values"].is_array() && excludes(it))
    })?;
    let message = format!("The requirement on {key} of {} rules out {os}.", pool.object());
    let fix = format!("Allow both values: {}", pool.api.kubectl("edit", &pool.key));
    Some(NOT_OFFERED.finding(message, fix).about([pool.object()]))
}

fn of_claims(
    seen: &Snapshot,
    pool: &NodePool,
    nodes: &[Arc<Node>],
    now: Timestamp,
) -> Vec<Finding> {
    let claims: BTreeMap<_, _> =
        seen.claims_of(&pool.key.name).filter_map(|it| Some((it.node()?, &it.manifest))).collect();
    let names = || nodes.iter().filter(|it| it.is_initialized()).map(|node| &node.name);
    let unclaimed = some_of(names().filter(|name| !claims.contains_key(&***name)));
    let expires = |claim: &Value| {
        let created: Timestamp = claim["metadata"]["creationTimestamp"].as_str()?.parse().ok()?;
        let lifetime: SignedDuration = claim["spec"]["expireAfter"].as_str()?.parse().ok()?;
        Some(created.checked_add(lifetime).ok()?.duration_since(now) < EXPIRES_SOON)
    };
    let expiring = claims.iter().filter(|(_, claim)| expires(claim) == Some(true));
    let expiring = some_of(expiring.map(|(node, _)| node));
    let mut findings = Vec::new();
    if !unclaimed.is_empty() {
        let message = format!("The source lacks the NodeClaims of {unclaimed}.");
        findings.push(SOURCE_INCOMPLETE.finding(message, COLLECT));
    }
    if !expiring.is_empty() {
        let message =
            format!("Karpenter lets {expiring} expire within three days, whatever holds the pool.");
        findings.push(NODES_EXPIRE.finding(message, NODES_EXPIRE.remedy));
    }
    findings
}
