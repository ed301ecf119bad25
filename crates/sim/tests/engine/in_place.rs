//! MachineConfigPools: the canary pool, the control plane, layered images and the way back.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use osstream_core::finding::Severity;
use osstream_core::migration::{Action, Configure, Goal, Phase, Refusal};
use osstream_core::model::host::{HostObject, Scope};
use osstream_core::model::{
    Amount, Build, Layer, Layering, MachineConfigPool, Node, Object, ObjectRef, Snapshot,
    StreamCatalog,
};
use osstream_core::plan::{Intent, Verdict};
use osstream_engine::World;
use osstream_sim::Store;
use serde_json::json;

use crate::harness::{
    Harness, accepting, finding, plan_pool, pods_of, report, shop, to_rhel_10, with_policy,
};

const ROLE: &str = "node-role.kubernetes.io";

/// The shop's nodes in a MachineConfigPool of this name, beside `worker`.
pub fn shop_on_config_pool(name: &str, is_managed_by_osstream: bool) -> Snapshot {
    let mut seen = shop();
    (seen.hosted_cluster, seen.node_pool_streams) = (None, None);
    seen.node_pools.clear();
    let available = vec!["rhel-9".into(), "rhel-10".into()];
    seen.catalog = Some(Arc::new(StreamCatalog { default: Some("rhel-9".into()), available }));
    for node in seen.nodes.values_mut().map(Arc::make_mut) {
        node.labels = node.labels.with(format!("{ROLE}/{name}"), "");
    }
    seen.extend(["worker", name].map(|name| config_pool(name, is_managed_by_osstream)));
    seen
}

pub fn config_pool(name: &str, is_managed_by_osstream: bool) -> Object {
    Object::MachineConfigPool(Arc::new(MachineConfigPool {
        name: name.into(),
        node_selector: Some(format!("{ROLE}/{name}").parse().unwrap()),
        desired_config: Some(format!("rendered-{name}-0a1b").into()),
        is_managed_by_osstream,
        ..MachineConfigPool::default()
    }))
}

fn layered(mut seen: Snapshot) -> Snapshot {
    seen.insert(Object::Host(Arc::new(HostObject {
        object: ObjectRef::cluster_scoped(Layer::KIND, "worker"),
        scope: Scope::Pool("worker".into()),
        ..HostObject::default()
    })));
    seen
}

pub fn moving(seen: &Snapshot, pool: &str, intent: &Intent) -> Harness {
    Harness::planned(seen, plan_pool(seen, pool, intent).unwrap(), Goal::Migrate)
}

pub fn on_rhel_10(seen: &Snapshot) -> Vec<&str> {
    let moved = seen.nodes.values().filter(|node| node.os_image.contains("CoreOS 10"));
    moved.map(|node| &*node.name).collect()
}

/// The nodes in the order of their reboots, and the most that were down at once.
fn watch_reboots(harness: &mut Harness) -> Rc<RefCell<(Vec<String>, usize)>> {
    let (seen, mut down) = (Rc::new(RefCell::new((Vec::new(), 0))), Vec::new());
    let log = seen.clone();
    harness.interfere(move |cluster, _| {
        let nodes = cluster.snapshot().nodes.values().filter(|node| !node.ready);
        let now: Vec<_> = nodes.map(|node| node.name.to_string()).collect();
        let (order, most) = &mut *log.borrow_mut();
        order.extend(now.iter().filter(|node| !down.contains(*node)).cloned());
        (*most, down) = (now.len().max(*most), now);
        false
    });
    seen
}

/// Pools, layers and nodes are as in `before`, but for the stream of the one pool.
#[track_caller]
fn assert_tidy(harness: &Harness, before: &Snapshot, pool: &str, stream: Option<&str>) {
    let seen = harness.snapshot();
    assert!(seen.machine_config_pools.keys().eq(before.machine_config_pools.keys()));
    let (is, was) = (&seen.machine_config_pools[pool], &before.machine_config_pools[pool]);
    assert_eq!(is.spec_stream.as_deref(), stream);
    assert_eq!(
        (is.paused, is.max_unavailable, &is.node_selector),
        (false, was.max_unavailable, &was.node_selector)
    );
    assert!(seen.layer_of(&format!("{pool}-canary")).is_none());
    for (node, was) in seen.nodes.values().zip(before.nodes.values()) {
        assert!(
            node.labels == was.labels && node.taints.is_empty() && !node.unschedulable,
            "{node:#?}"
        );
    }
    assert_eq!(on_rhel_10(seen).len(), if stream.is_some() { seen.nodes.len() } else { 0 });
    assert!(seen.pods().all(|pod| pod.ready));
}

#[test]
fn the_canary_goes_first_and_every_node_reboots_once() {
    for pool in ["worker", "infra"] {
        let seen = shop_on_config_pool(pool, true);
        let intent = Intent {
            canary: Some("workers-b2".into()),
            max_unavailable: Some(Amount::Count(2)),
            ..to_rhel_10()
        };
        let mut harness = moving(&seen, pool, &intent);
        harness.unchecked.push("mailer");
        let reboots = watch_reboots(&mut harness);
        harness.reaches(Phase::Migrated);
        let (order, most) = reboots.take();
        assert_eq!((order.len(), &*order[0], most), (6, "workers-b2", 2), "{order:?}");
        assert_tidy(&harness, &seen, pool, Some("rhel-10"));
        assert_eq!(
            harness.evictions(),
            5,
            "the pool's controller drains all but the canary's samples"
        );
    }
}

#[test]
fn a_move_cut_short_at_any_write_can_be_finished_or_rolled_back() {
    let (seen, intent) = (
        shop_on_config_pool("infra", true),
        Intent { max_unavailable: Some(Amount::Count(2)), ..to_rhel_10() },
    );
    let assessment = plan_pool(&seen, "infra", &intent).unwrap();
    for goes_back in [false, true] {
        let crashes = (0..).map_while(|writes_left| {
            let mut harness = Harness::planned(&seen, assessment.clone(), Goal::Migrate);
            (harness.writes_left, harness.unchecked) = (Some(writes_left), vec!["mailer"]);
            harness.run().err()?;
            harness.writes_left = None;
            if goes_back {
                harness.roll_back();
            }
            harness.reaches(if goes_back { Phase::RolledBack } else { Phase::Migrated });
            assert_tidy(&harness, &seen, "infra", (!goes_back).then_some("rhel-10"));
            Some(())
        });
        assert!(crashes.count() > 15);
    }
}

#[test]
fn pools_that_follow_worker_are_pinned_until_a_rollback() {
    let mut seen = shop_on_config_pool("worker", true);
    seen.insert(config_pool("gpu", true));
    assert!(
        finding(&report(&seen, "worker", &to_rhel_10()), "pools-pinned").message.contains("gpu")
    );
    let mut harness = moving(&seen, "worker", &to_rhel_10());
    harness.unchecked.push("mailer");
    harness.reaches(Phase::Migrated);
    assert_eq!(
        harness.snapshot().machine_config_pools["gpu"].spec_stream.as_deref(),
        Some("rhel-9")
    );
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    assert_eq!(harness.snapshot().machine_config_pools["gpu"].spec_stream, None);
    assert_tidy(&harness, &seen, "worker", None);
}

#[test]
fn under_upstreams_operator_the_way_back_must_be_accepted_once_a_node_has_begun() {
    let seen = shop_on_config_pool("worker", false);
    let mut harness = moving(&seen, "worker", &to_rhel_10());
    harness.unchecked.push("mailer");
    assert!(harness.stored.rollback(harness.snapshot(), &[]).is_ok());
    harness.reaches(Phase::Migrated);
    assert_eq!(harness.stored.rollback(harness.snapshot(), &[]), Err(Refusal::Unsupported));
    let back = Intent { to: "rhel-9".into(), ..Intent::default() };
    assert!(
        finding(&report(harness.snapshot(), "worker", &back), "unsupported-downgrade").blocks()
    );
    let accept = accepting("unsupported-downgrade").accept;
    harness.stored = harness.stored.rollback(harness.snapshot(), &accept).unwrap();
    harness.reaches(Phase::RolledBack);
    assert_tidy(&harness, &seen, "worker", None);
}

#[test]
fn the_plan_says_when_rejoining_costs_a_second_reboot() {
    for (is_managed_by_osstream, severity, reboots) in
        [(true, Severity::Info, 6), (false, Severity::Warning, 7)]
    {
        let seen = layered(shop_on_config_pool("worker", is_managed_by_osstream));
        let report = report(&seen, "worker", &to_rhel_10());
        assert_eq!(finding(&report, "canary-rejoins").severity, severity);
        assert_eq!(finding(&report, "build-needed").severity, Severity::Info);
        let mut harness = moving(&seen, "worker", &to_rhel_10());
        harness.unchecked.push("mailer");
        let watched = watch_reboots(&mut harness);
        harness.reaches(Phase::Migrated);
        assert_eq!(watched.take().0.len(), reboots);
        assert_tidy(&harness, &seen, "worker", Some("rhel-10"));
    }
}

#[test]
fn a_failed_build_stops_the_move_before_any_node_is_touched() {
    for no_canary in [false, true] {
        let seen = layered(shop_on_config_pool("worker", true));
        let containerfile = Some("FROM configs\nRUN dnf install gone".into());
        let mut harness =
            moving(&seen, "worker", &Intent { no_canary, containerfile, ..to_rhel_10() });
        harness.interfere(|cluster, _| {
            let build = ObjectRef::cluster_scoped(Build::KIND, "image-rhel-10");
            let Some(host) = cluster.snapshot().host.get(&build).cloned() else { return false };
            let failed = Build {
                failure: Some("STEP 2\nNo match for argument: gone".into()),
                ..Build::default()
            };
            let layering = Some(Layering::Build(failed));
            cluster.put(Object::Host(Arc::new(HostObject { layering, ..(*host).clone() })));
            true
        });
        let stop = harness.stops();
        assert!(
            stop.contains("does not build on rhel-10")
                && stop.contains("No match for argument: gone"),
            "{stop}"
        );
        assert!(harness.snapshot().nodes.values().all(|node| !node.is_updating() && node.ready));
        harness.roll_back();
        harness.reaches(Phase::RolledBack);
        assert_tidy(&harness, &seen, "worker", None);
        let restores = |action: &Action| {
            matches!(
                action,
                Action::Configure {
                    change: Configure::ReleaseContainerfile { restore: true, .. },
                    ..
                }
            )
        };
        assert_eq!(harness.applied.iter().any(restores), no_canary);
    }
}

#[test]
fn a_node_that_fails_pauses_the_pool_with_its_reason() {
    let seen = shop_on_config_pool("worker", true);
    let mut harness = moving(&seen, "worker", &Intent { no_canary: true, ..to_rhel_10() });
    harness.unchecked.push("mailer");
    harness.interfere(|cluster, _| {
        let Some(node) = cluster.snapshot().nodes.values().find(|node| !node.ready) else {
            return false;
        };
        let mut node = Node::clone(node);
        node.config.as_mut().unwrap().failure = Some("it booted another image".into());
        cluster.put(Object::Node(Arc::new(node)));
        true
    });
    assert!(harness.stops().contains("Node workers-a1: it booted another image"));
    assert!(harness.snapshot().machine_config_pools["worker"].paused);
}

#[test]
fn a_control_plane_moves_stage_by_stage_by_pausing() {
    let seen = shop_on_config_pool("master", true);
    let policy = json!({"stages": [{"nodes": 2, "approval": true}, {"nodes": "100%"}]});
    let mut harness = moving(&seen, "master", &with_policy(policy));
    harness.unchecked.push("mailer");
    harness.waits_for_a_person();
    assert_eq!(on_rhel_10(harness.snapshot()), ["workers-a1", "workers-a2"]);
    harness.stored = harness.stored.approve().unwrap();
    harness.reaches(Phase::Migrated);
    assert_tidy(&harness, &seen, "master", Some("rhel-10"));
    let canary = Intent { canary: Some("workers-a1".into()), ..to_rhel_10() };
    assert!(plan_pool(&seen, "master", &canary).unwrap_err().cause.contains("chooses the order"));
}

#[test]
fn quorum_counts_the_nodes_that_are_down_already() {
    let mut seen = shop_on_config_pool("master", true);
    let at_once = |nodes| Intent { max_unavailable: Some(Amount::Count(nodes)), ..to_rhel_10() };
    let loses_quorum = |seen: &Snapshot, nodes| {
        plan_pool(seen, "master", &at_once(nodes))
            .unwrap()
            .findings
            .iter()
            .any(|f| f.id == "control-plane-quorum")
    };
    assert_eq!((loses_quorum(&seen, 2), loses_quorum(&seen, 3)), (false, true));
    Arc::make_mut(seen.nodes.get_mut("workers-a1").unwrap()).ready = false;
    assert_eq!((loses_quorum(&seen, 1), loses_quorum(&seen, 2)), (false, true));
    assert!(finding(&report(&seen, "master", &to_rhel_10()), "node-passed-over").blocks());
}

#[test]
fn a_single_node_is_rebooted_without_a_drain() {
    let mut seen = shop_on_config_pool("master", true);
    let others = seen.pods().filter(|pod| pod.node.as_deref() != Some("workers-a1"));
    others
        .cloned()
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|pod| _ = seen.remove(&Object::Pod(pod)));
    seen.nodes.retain(|name, _| &**name == "workers-a1");
    assert!(finding(&report(&seen, "master", &to_rhel_10()), "control-plane-outage").blocks());
    let report = report(
        &seen,
        "master",
        &Intent {
            reboot_time: Some(Duration::from_secs(420)),
            ..accepting("control-plane-outage")
        },
    );
    assert_eq!(
        (report.verdict, report.estimated_seconds),
        (Verdict::Ready, Some(420)),
        "{report:#?}"
    );
    assert_eq!(finding(&report, "control-plane-outage").severity, Severity::Warning);
    assert!(report.workloads.is_empty());
}

#[test]
fn a_pod_with_a_local_volume_waits_out_the_reboot() {
    let mut seen = shop_on_config_pool("worker", true);
    let pod = pods_of(&seen, "db").next().unwrap().clone();
    let mut volume = (**seen.volumes_of(&pod).next().unwrap()).clone();
    let labels = format!("kubernetes.io/hostname={}", pod.node.as_ref().unwrap()).parse().unwrap();
    let term = osstream_core::model::NodeSelectorTerm { labels, ..Default::default() };
    volume.node_affinity = Some(osstream_core::model::NodeSelector(vec![term]));
    volume.local_path = Some("/mnt/db".into());
    seen.insert(Object::Volume(Arc::new(volume)));
    let with_reboots_of = |minutes: u64| {
        let reboot_time = Some(Duration::from_secs(60 * minutes));
        let report = report(&seen, "worker", &Intent { reboot_time, ..to_rhel_10() });
        assert_eq!(report.verdict, Verdict::Ready, "{report:#?}");
        assert_eq!(report.workloads.iter().find(|w| &*w.workload.name == "db").unwrap().lowest, 2);
        report.estimated_seconds.unwrap()
    };
    assert_eq!(with_reboots_of(45) - with_reboots_of(5), 6 * 40 * 60);
}

#[test]
fn between_stages_a_new_config_can_drain_no_node() {
    let seen = shop_on_config_pool("infra", true);
    let stage = |nodes| json!({"nodes": nodes, "approval": true});
    let policy = json!({"stages": [stage(1), stage(2), {"nodes": "100%"}]});
    let mut harness = moving(&seen, "infra", &with_policy(policy));
    harness.unchecked.push("mailer");
    for _ in 0..2 {
        harness.waits_for_a_person();
        let pools = harness.snapshot().machine_config_pools.values();
        let paused = Vec::from_iter(pools.filter(|pool| pool.paused).map(|pool| &*pool.name));
        assert_eq!(paused, ["infra", "infra-canary"]);
        harness.stored = harness.stored.approve().unwrap();
    }
    harness.reaches(Phase::Migrated);
    assert_tidy(&harness, &seen, "infra", Some("rhel-10"));
}

#[test]
fn an_idle_canary_is_sent_pods_before_it_soaks() {
    let seen = shop_on_config_pool("worker", true);
    let policy =
        json!({"stages": [{"nodes": 1, "soak": "10m", "approval": true}, {"nodes": "100%"}]});
    let mut harness = moving(&seen, "worker", &with_policy(policy));
    harness.unchecked.push("mailer");
    harness.waits_for_a_person();
    let (now, canary) = (harness.snapshot(), on_rhel_10(harness.snapshot()));
    assert_eq!(canary.len(), 1);
    assert!(now.pods_on(canary[0]).filter(|pod| pod.is_movable()).count() >= 2);
    assert!(now.nodes.values().all(|node| node.taints.is_empty()));
}
