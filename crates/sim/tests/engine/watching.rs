//! What every move does by default: its order of evictions, its soak, and its stop at a failure.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use osstream_core::migration::{Action, Goal, Phase, Refusal};
use osstream_core::model::{Key, Object, Pod, Service, Snapshot};
use osstream_engine::World;
use osstream_sim::{Cluster, Store};
use serde_json::json;

use crate::harness::{Harness, deployment, pods_of, shop, to_rhel_10, with_policy};
use crate::in_place::{moving, shop_on_config_pool};
use crate::surges::tight;

fn is_new(seen: &Snapshot, pod: &Pod) -> bool {
    let node = pod.node.as_ref().and_then(|node| seen.nodes.get(node));
    node.is_some_and(|node| node.running().as_deref() == Some("rhel-10"))
}

/// Crashes each of the workload's pods that has been ready on a new node for this long.
fn crash(cluster: &mut Cluster, workload: &str, after: i64) {
    let (seen, now) = (cluster.snapshot(), cluster.now().as_second());
    let is_due = |pod: &&Arc<Pod>| {
        pod.is_available() && is_new(seen, pod) && now >= i64::from(pod.ready_since) + after
    };
    for pod in pods_of(seen, workload).filter(is_due).cloned().collect::<Vec<_>>() {
        let (trouble, failure) =
            (Some("CrashLoopBackOff".into()), Some("no such instruction".into()));
        cluster.put(Object::Pod(Arc::new(Pod {
            ready: false,
            restarts: 1,
            trouble,
            failure,
            ..(*pod).clone()
        })));
    }
}

/// The second at which each pod of the workload was seen terminating, in order.
fn evictions_of(
    harness: &mut Harness,
    workloads: &'static [&'static str],
) -> Rc<RefCell<Vec<(&'static str, i64)>>> {
    let (times, mut known) = (Rc::new(RefCell::new(Vec::new())), std::collections::BTreeSet::new());
    let noted = times.clone();
    harness.interfere(move |cluster, _| {
        for name in workloads {
            let ending = pods_of(cluster.snapshot(), name).filter(|pod| pod.terminating);
            let new = ending.filter(|pod| known.insert(pod.key.clone())).count();
            noted.borrow_mut().extend(std::iter::repeat_n((*name, cluster.now().as_second()), new));
        }
        false
    });
    times
}

#[test]
fn one_pod_of_each_workload_soaks_before_the_rest_follow() {
    for (intent, soaks) in [(to_rhel_10(), true), (with_policy(json!({"soak": "0s"})), false)] {
        let mut harness = Harness::new(&shop(), &intent, Goal::Migrate);
        let times = evictions_of(&mut harness, &["storefront", "mailer"]);
        harness.reaches(Phase::Migrated);
        let times = times.borrow();
        let early: Vec<_> =
            times.iter().filter(|(_, at)| *at < times[0].1 + 120).map(|(name, _)| *name).collect();
        assert_eq!(early == ["storefront", "mailer"], soaks, "{times:?}");
    }
}

#[test]
fn what_serves_dns_moves_first_and_alone() {
    let mut seen = shop();
    let selector = pods_of(&seen, "mailer").next().unwrap().labels.clone();
    seen.insert(Object::Service(Arc::new(Service {
        key: Key::new("shop", "dns"),
        selector,
        is_dns: true,
    })));
    let mut harness = Harness::new(&seen, &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    let evicted = harness.applied.iter().filter_map(|action| match action {
        Action::Evict { pod, .. } => Some(pod.name.starts_with("mailer")),
        _ => None,
    });
    let evicted: Vec<_> = evicted.collect();
    assert!(evicted[..4] == [true; 4] && !evicted[4..].contains(&true), "{evicted:?}");
}

#[test]
fn a_crash_in_the_soak_stops_the_move_and_everything_serves_again() {
    let mut harness = Harness::new(&tight(shop()), &to_rhel_10(), Goal::Finish);
    harness.unchecked.push("mailer");
    harness.interfere(|cluster, _| {
        ["mailer", "storefront"].iter().for_each(|name| crash(cluster, name, 5));
        assert!(cluster.snapshot().workload_members(&deployment("mailer")).available > 0);
        false
    });
    let stop = harness.stops();
    assert!(
        stop.contains("(CrashLoopBackOff: no such instruction); the node runs rhel-10"),
        "{stop}"
    );
    let seen = harness.snapshot();
    for (name, replicas) in [("mailer", 1), ("storefront", 6)] {
        let live: Vec<_> = pods_of(seen, name).filter(|pod| !pod.terminating).collect();
        assert_eq!(live.len(), replicas);
        assert!(live.iter().all(|pod| pod.ready && !pod.surged && !is_new(seen, pod)));
    }
    assert!(seen.nodes.values().all(|node| node.unschedulable == node.name.contains("rhel-10")));
    harness.interfere(|_, _| true);
    harness.stored = harness.stored.resume(&[]);
    harness.reaches(Phase::Finished);
}

#[test]
fn in_place_a_lone_pod_outlives_a_replacement_that_crashes_on_the_canary() {
    let mut harness = moving(&tight(shop_on_config_pool("worker", true)), "worker", &to_rhel_10());
    harness.unchecked.push("mailer");
    harness.interfere(|cluster, _| {
        crash(cluster, "mailer", 5);
        assert!(cluster.snapshot().workload_members(&deployment("mailer")).available > 0);
        false
    });
    assert!(harness.stops().starts_with("a health gate failed in stage 1: pod mailer-"));
    let seen = harness.snapshot();
    assert!(seen.surged_pods().count() == 0 && harness.cordoned().is_empty());
    assert!(pods_of(seen, "mailer").all(|pod| pod.terminating || !is_new(seen, pod)));
}

#[test]
fn nothing_is_deleted_until_the_last_pod_has_soaked_and_until_then_a_rollback_works() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.interfere(|cluster, record| {
        let (seen, now) = (cluster.snapshot(), cluster.now().as_second());
        let youngest = seen.pods().map(|pod| i64::from(pod.ready_since)).max().unwrap();
        assert_eq!(record.rollback(seen, &[]).is_ok(), !record.progress.side_by_side.is_removing());
        assert!(!record.progress.side_by_side.is_removing() || now >= youngest + 120);
        record.progress.side_by_side.is_removing()
    });
    harness.reaches(Phase::Finished);
}

#[test]
fn finish_is_refused_while_a_pod_crashes_or_its_node_is_gone() {
    let lose_node = |cluster: &mut Cluster| {
        let node = pods_of(cluster.snapshot(), "mailer").next().unwrap().node.clone().unwrap();
        cluster.delete(&Object::Node(cluster.snapshot().nodes[&node].clone()));
    };
    type Harm<'a> = &'a dyn Fn(&mut Cluster);
    let harms: [(Harm, &str); 2] = [
        (&|cluster| crash(cluster, "mailer", 0), "CrashLoopBackOff"),
        (&lose_node, "gone or unreachable"),
    ];
    for (harm, words) in harms {
        let mut harness = Harness::new(&tight(shop()), &to_rhel_10(), Goal::Migrate);
        harness.unchecked.push("mailer");
        harness.reaches(Phase::Migrated);
        harm(&mut harness.cluster);
        let refusal = harness.stored.finish(harness.snapshot(), &[]).unwrap_err();
        assert!(
            matches!(refusal, Refusal::Unhealthy(_)) && refusal.to_string().contains(words),
            "{refusal}"
        );
        assert_eq!(harness.stored.outages(harness.snapshot())[0].workload, deployment("mailer"));
    }
}

#[test]
fn a_move_that_an_earlier_release_began_neither_soaks_nor_surges() {
    let mut harness = Harness::new(&shop(), &to_rhel_10(), Goal::Finish);
    harness.stored.plan.watched = false;
    let times = evictions_of(&mut harness, &["storefront"]);
    harness.reaches(Phase::Finished);
    assert!(times.borrow()[1].1 < times.borrow()[0].1 + 120);
    assert!(
        !harness
            .applied
            .iter()
            .any(|it| matches!(it, Action::Surge { .. } | Action::TakeEvictionLease { .. }))
    );
}
