//! Chooses the nodes that update next, and drains those whose daemons ask for it.

use anyhow::Result;
use serde_json::{Value, json};

use super::build::built_image;
use super::node::*;
use super::status::report_nodes;
use super::*;
use crate::fault::{self, NodeFault};
use crate::object::{annotation, items, label};

/// On each node of an unpaused pool that has yet to be given the pool's config.
const WAITING_TAINT: &str = "UpdateInProgress";
/// Longer than a rollback takes to begin.
const LATE_WRITE: Duration = Duration::from_secs(6);

/// A pool rolls to the config in its spec even while it is `RenderDegraded`.
pub(super) async fn pass(api: Api) -> Result<IsBusy> {
    let (pools, nodes) = (api.list(POOL, "").await?, api.list(kind::NODE, "").await?);
    let layers = api.list(OS_CONFIG, "").await?;
    let infrastructure = api.get(INFRASTRUCTURE, "cluster").await?;
    let topology = infrastructure["status"]["controlPlaneTopology"].as_str();
    for node in nodes.iter().filter(|node| annotation(node, TOPOLOGY) != topology) {
        annotate(&api, name(node), &[(TOPOLOGY, topology)]).await?;
    }
    for pool in pools.iter().filter(|pool| !rendered_name(pool).is_empty()) {
        let is_member = |node: &&Value| pool_of(node, &pools) == Some(name(pool));
        let members = Vec::from_iter(nodes.iter().filter(is_member));
        let revision = |image| Revision { config: rendered_name(pool).into(), image };
        let is_for_pool = |it: &&Value| it["spec"]["machineConfigPool"]["name"] == name(pool);
        let wanted = match layers.iter().find(is_for_pool) {
            Some(layer) => built_image(&api, pool, layer).await?.map(|it| revision(Some(it))),
            None => Some(revision(None)),
        };
        if let Some(wanted) = wanted.as_ref().filter(|_| pool["spec"]["paused"] != true) {
            for node in &members {
                set_taint(&api, node, Revision::desired(node) != *wanted).await?;
            }
            let (config, image) = (Some(&*wanted.config), wanted.image.as_deref());
            let desired = [(DESIRED_CONFIG, config), (DESIRED_IMAGE, image)];
            for node in candidates(pool, &members, wanted) {
                if NodeFault::ChosenLate.is_on(node) {
                    annotate(&api, name(node), &[(fault::ANNOTATION, None)]).await?;
                    tokio::time::sleep(LATE_WRITE).await;
                }
                annotate(&api, name(node), &desired).await?;
            }
        }
        report_nodes(&api, pool, &members, wanted.as_ref()).await?;
    }
    Ok(false)
}

/// `master` comes before a custom pool, and that before `worker`. A node in two custom pools is in
/// none.
fn pool_of<'a>(node: &Value, pools: &'a [Value]) -> Option<&'a str> {
    let selecting = pools.iter().filter(|pool| matches(&pool["spec"]["nodeSelector"], node));
    let (built_in, custom): (Vec<_>, Vec<_>) =
        selecting.map(name).partition(|pool| [MASTER, WORKER].contains(pool));
    match custom[..] {
        [_, _, ..] => None,
        _ if built_in.contains(&MASTER) => Some(MASTER),
        [custom] => Some(custom),
        [] => built_in.first().copied(),
    }
}

/// A cordoned node is never chosen, and takes a place. So one that failed after its drain holds up
/// its pool, even once the pool wants another config.
fn candidates<'a>(pool: &Value, nodes: &[&'a Value], wanted: &Revision) -> Vec<&'a Value> {
    let (targeted, mut waiting): (Vec<&Value>, Vec<&Value>) =
        nodes.iter().partition(|node| Revision::desired(node) == *wanted);
    let taken = nodes.iter().filter(|node| is_unavailable(node)).count()
        + targeted.iter().filter(|node| is_failing(node)).count();
    waiting.retain(|node| is_usable(node));
    waiting.sort_by_key(|node| {
        let zone = label(node, "topology.kubernetes.io/zone");
        (zone.is_none(), zone, text(&node["metadata"]["creationTimestamp"]))
    });
    waiting.truncate(max_unavailable(pool, nodes.len()).saturating_sub(taken));
    waiting
}

/// A percentage is rounded down, but never to zero.
fn max_unavailable(pool: &Value, size: usize) -> usize {
    let value = &pool["spec"]["maxUnavailable"];
    let percent = text(value).strip_suffix('%').and_then(|it| it.parse::<usize>().ok());
    let count = value.as_u64().map(|count| count as usize);
    percent.map(|percent| percent * size / 100).or(count).unwrap_or(1).max(1)
}

async fn set_taint(api: &Api, node: &Value, is_waiting: bool) -> Result<()> {
    let (ours, mut taints): (Vec<_>, Vec<_>) =
        items(&node["spec"]["taints"]).cloned().partition(|taint| taint["key"] == WAITING_TAINT);
    if ours.is_empty() != is_waiting {
        return Ok(());
    }
    taints.extend(is_waiting.then(|| json!({"key": WAITING_TAINT, "effect": "PreferNoSchedule"})));
    let metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
    let patch = json!({"metadata": metadata, "spec": {"taints": taints}});
    api.patch(kind::NODE, name(node), &patch).await.map(drop)
}

/// It answers the daemons of paused pools too, and cordons again a node that is uncordoned before
/// its drain is over.
pub(super) async fn drain(api: Api) -> Result<IsBusy> {
    let mut is_busy = false;
    for node in api.list(kind::NODE, "").await? {
        let Some(request) = pending_drain(&node) else { continue };
        if request.starts_with("uncordon-") {
            api.patch(kind::NODE, name(&node), &json!({"spec": {"unschedulable": null}})).await?;
        } else if !api.drain_once(name(&node), |_| false).await? {
            is_busy = true;
            continue;
        }
        annotate(&api, name(&node), &[(APPLIED_DRAIN, Some(request))]).await?;
    }
    Ok(is_busy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{self, RHEL_9, merged};

    #[test]
    fn candidates_leave_out_unusable_nodes_and_count_them() {
        let node = |name: &str, patch: &Value| {
            let annotations = json!({CURRENT_CONFIG: "a", DESIRED_CONFIG: "a", STATE: "Done"});
            let done = json!({"metadata": {"annotations": annotations}});
            merged(merged(manifest::node(name, "", RHEL_9), done), patch.clone())
        };
        let with = |kind: &str| {
            let conditions = ["Ready", kind].map(|kind| json!({"type": kind, "status": "True"}));
            json!({"status": {"conditions": conditions}})
        };
        let failed = json!({"metadata": {"annotations": {DESIRED_CONFIG: "b", STATE: "Degraded"}}});
        let drained = merged(failed.clone(), json!({"spec": {"unschedulable": true}}));
        for (first, most, config, chosen) in [
            (json!({}), json!("99%"), "b", vec!["first"]),
            (with("DiskPressure"), json!(1), "b", vec![]),
            (with("NetworkUnavailable"), json!(2), "b", vec!["second"]),
            (failed.clone(), json!(1), "b", vec![]),
            (failed, json!(1), "a", vec!["first"]),
            (drained, json!(2), "a", vec![]),
        ] {
            let nodes = [node("first", &first), node("second", &json!({}))];
            let pool = json!({"spec": {"maxUnavailable": most}});
            let wanted = Revision { config: config.into(), image: None };
            let candidates = candidates(&pool, &nodes.each_ref(), &wanted);
            assert_eq!(Vec::from_iter(candidates.into_iter().map(name)), chosen, "{first}");
        }
    }
}
