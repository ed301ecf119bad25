//! Plans new pools beside the old ones.

use std::sync::Arc;

use jiff::Timestamp;

use super::select::is_called;
use super::{Assessment, Intent, Subject, UsageError, clone, node_pool};
use crate::finding::Finding;
use crate::migration::{Handover, SideBySide, Work};
use crate::model::{NodePool, Selector, Snapshot, Target};
use crate::placement::{Turnover, future_nodes};
use crate::pool::rules::cluster_api::NOT_MOVED;
use crate::pool::{AnyPool, rules};
use crate::text::{count, one_line, shell_word, some_of};

pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    pools: &[&Arc<NodePool>],
    intent: &Intent,
    now: Timestamp,
) -> Result<Turnover, UsageError> {
    if pools.len() > 1 && intent.new_name.is_some() {
        return Err(UsageError::new(
            "--new-name names one pool, but several move",
            "move them one by one",
        ));
    }
    if intent.into.is_some() && (intent.replicas.is_some() || intent.patch.is_some()) {
        let cause = "--replicas and --patch shape a clone, and --into names a pool that exists";
        return Err(UsageError::new(cause, "edit that pool, and leave them out"));
    }
    let mut handovers: Vec<Handover> = Vec::new();
    for &old in pools {
        let mut subject = node_pool::subject(seen, old);
        let findings = &mut assessment.findings;
        findings.extend(node_pool::paused(seen, old, now).into_iter().chain(node_pool::busy(old)));
        findings.extend(node_pool::unshrinkable(seen, old, intent));
        let taken: Vec<_> = handovers.iter().map(|handover| &handover.new.name).collect();
        let name = intent.new_name.clone().unwrap_or_else(|| clone::name(old, intent, &taken));
        let key = clone::key(old, &name);
        let (future, handover) = match existing_pool(seen, pools, old, &key.name, intent)? {
            Some(into) => {
                let kind = clone::capability(into.api, &into.key)?;
                let image = kind.required_image(seen, into, &intent.request());
                let target = Target { name: &intent.to, image: image.as_deref() };
                findings.extend(
                    node_pool::paused(seen, into, now)
                        .into_iter()
                        .chain(unsuitable(seen, into, target)),
                );
                let (new, replicas) = (into.key.clone(), into.replicas());
                let old_uid = old.uid.clone();
                (
                    into.clone(),
                    Handover {
                        old: old.key.clone(),
                        old_uid,
                        new,
                        replicas,
                        api: old.api,
                        image,
                        ..Handover::default()
                    },
                )
            }
            None => {
                findings.extend(name_taken(seen, old, &key.name));
                let mut handover = clone::handover(seen, old, &name, subject.nodes.len(), intent)?;
                let manifest = handover.manifest.get_or_insert_default();
                let kind = clone::capability(old.api, &old.key)?;
                findings.extend(kind.finish_clone(seen, old, manifest, &intent.request()));
                let future = NodePool::clone(&*node_pool::read_planned(manifest)?);
                old.api.kind().require_movable(seen, old, &future, &intent.to)?;
                let future = NodePool { image: handover.image.clone(), ..future };
                (Arc::new(future.inheriting_from(old)), handover)
            }
        };
        node_pool::require_possible_size(&future, handover.replicas, &subject)?;
        findings.extend(node_pool::target(seen, old, &future, &subject, &intent.to));
        if let Some(keep) = &intent.keep {
            findings.push(kept_pods(seen, old, &future, &subject, keep));
        }
        if !handovers.iter().any(|earlier| earlier.new == handover.new) {
            let missing = (handover.replicas as usize)
                .saturating_sub(seen.nodes_of(&future.key.name).count());
            let nodes =
                future_nodes(seen, &subject.nodes, old, &future, &intent.to, missing as u32);
            assessment.arriving.extend(nodes.into_iter().map(Arc::new));
            findings.extend(node_pool::spare_machines(old, missing, intent));
        }
        subject.new_pool = Some(handover.new.name.clone());
        assessment.subjects.push(subject);
        handovers.push(handover);
    }
    assessment.findings.extend(not_moved(seen));
    let cluster = pools.first().map(|pool| pool.cluster.clone()).unwrap_or_default();
    let (to, keep) = (intent.to.clone(), intent.keep.clone());
    assessment
        .set_work(Work::SideBySide(SideBySide { cluster, to, pools: handovers, keep }), intent);
    Ok(Turnover::AllAtOnce)
}

/// The pool given with `--into`, or the clone that Git or an earlier run has already made.
fn existing_pool<'a>(
    seen: &'a Snapshot,
    moving: &[&Arc<NodePool>],
    old: &NodePool,
    name: &str,
    intent: &Intent,
) -> Result<Option<&'a Arc<NodePool>>, UsageError> {
    let mut others =
        seen.node_pools.values().filter(|pool| moving.iter().all(|m| m.key != pool.key));
    let Some(into) = &intent.into else {
        let is_clone = |pool: &&Arc<NodePool>| {
            pool.replaces().last() == Some(&old.key.name)
                && pool.aims_at(&intent.to)
                && (intent.new_name.is_none() || *pool.key.name == *name)
                && !pool.deleting
        };
        return match others.find(is_clone) {
            Some(pool)
                if intent.replicas.is_some()
                    || intent.image.as_ref().is_some_and(|image| !pool.aims_at(image))
                    || intent.patch.is_some() =>
            {
                Err(UsageError::new(
                    format!(
                        "{} already replaces {}, so no pool will be made",
                        pool.object(),
                        old.key
                    ),
                    "edit that pool, and leave out --replicas, --image and --patch",
                ))
            }
            found => Ok(found),
        };
    };
    let candidates = some_of(others.clone().map(|pool| &pool.key.name));
    let found = others.find(|pool| is_called(&***pool, into));
    if intent.image.is_some() && found.is_some_and(|pool| pool.api.can().names_stream) {
        let cause = format!("--image cannot be used with --into {into}, which has its own");
        return Err(UsageError::new(cause, "leave out --image"));
    }
    found.map(Some).ok_or_else(|| {
        UsageError::new(
            format!(
                "--into {into} is not another {} of cluster {}",
                old.api.info().object_kind,
                old.cluster
            ),
            match candidates.as_str() {
                "" => "create that pool first, or leave out --into to get a clone".to_owned(),
                _ => format!("name one of: {candidates}"),
            },
        )
    })
}

fn name_taken(seen: &Snapshot, old: &NodePool, name: &str) -> Option<Finding> {
    let other = seen.node_pools.get(&old.key.sibling(name))?;
    let message =
        format!("{} exists, and was not made to replace {}.", other.object(), old.key.name);
    let fix = format!("Add --new-name NAME, or --into {}.", shell_word(name));
    Some(rules::NAME_TAKEN.finding(message, fix).about([other.object(), old.object()]))
}

fn unsuitable(seen: &Snapshot, pool: &NodePool, target: Target) -> Option<Finding> {
    let mut nodes = seen.nodes_of(&pool.key.name);
    let stray = nodes.find(|node| node.ready && target.is_met_by(node) != Some(true));
    let (aim, to) = match target.image {
        Some(image) => (pool.image.clone(), image),
        None => (pool.desired_stream(seen), target.name),
    };
    let fault = match (aim, stray, pool.fatal_condition()) {
        _ if pool.deleting => "is being deleted".to_owned(),
        (Some(aim), ..) if *aim != *to => format!("is on {aim}, not {to}"),
        (_, Some(node), _) => format!("has node {}, which {}", node.name, target.miss(node)),
        (.., Some(condition)) => format!("reports {}", one_line(&condition.to_string())),
        _ => return None,
    };
    let rule = &rules::UNSUITABLE_POOL;
    Some(rule.finding(format!("{} {fault}.", pool.object()), rule.remedy).about([pool.object()]))
}

fn kept_pods(
    seen: &Snapshot,
    old: &NodePool,
    future: &NodePool,
    subject: &Subject,
    keep: &Selector,
) -> Finding {
    let kept_on =
        |node: &str| seen.pods_on(node).filter(|pod| pod.is_movable() && keep.matches(&pod.labels));
    let nodes = subject.nodes.iter().filter(|node| kept_on(&node.name).next().is_some()).count();
    let workloads: std::collections::BTreeSet<_> = subject
        .nodes
        .iter()
        .flat_map(|node| kept_on(&node.name))
        .map(|pod| pod.subject())
        .collect();
    let mut message = match nodes {
        0 => format!("--keep {keep} matches no pod on {}, so all of it goes.", old.object()),
        _ => format!(
            "{} keeps {nodes} of its {} for {}.",
            old.object(),
            count(subject.nodes.len(), "node"),
            some_of(&workloads)
        ),
    };
    let omitted: Vec<_> = old.config.iter().filter(|name| !future.config.contains(name)).collect();
    if !omitted.is_empty() {
        message += &format!(" The new pool goes without ConfigMap {}.", some_of(omitted));
    }
    let selector = match old.api.info().node_label {
        Some(label) => format!("the nodeSelector {label}: {}", old.key.name),
        None => "a nodeSelector for a label that only its nodes have".into(),
    };
    let fix = format!("So that restarted pods stay there, give them {selector}");
    rules::KEPT_PODS.finding(message, fix).about([old.object()])
}

/// Names the control plane and the other machines that belong to no pool.
fn not_moved(seen: &Snapshot) -> Option<Finding> {
    let known = seen.cluster_api.unmoved().into_iter().map(|(holder, _)| holder.object.clone());
    let unmoved: Vec<_> =
        seen.cluster_api.unseen_control_plane().into_iter().chain(known).collect();
    let message = format!("The machines of {} are not moved.", some_of(&unmoved));
    (!unmoved.is_empty()).then(|| NOT_MOVED.finding(message, NOT_MOVED.remedy).about(unmoved))
}
