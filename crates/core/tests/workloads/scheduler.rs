//! The incremental scheduler against the filters written the plain way.

use std::collections::BTreeMap;
use std::sync::Arc;

use osstream_core::model::labels::{HOSTNAME, ZONE};
use osstream_core::model::*;
use osstream_core::placement::Scheduler;
use proptest::prelude::*;

use crate::cluster::*;

const APPS: usize = 8;

fn shape(app: usize) -> PodShape {
    let own = format!("app{app}");
    let port = HostPort { ip: None, protocol: "TCP".into(), port: 80 };
    let honoring = Spread { honors_taints: true, min_domains: Some(3), ..spread(&own, HOSTNAME) };
    match app {
        0 => cpu(1500),
        1 => PodShape { anti_affinity: term(&own, ZONE), ..cpu(100) },
        2 => PodShape { anti_affinity: term("app0", HOSTNAME), ..cpu(100) },
        3 => PodShape { affinity: term("app0", HOSTNAME), ..cpu(100) },
        4 => PodShape { affinity: term(&own, ZONE), ..cpu(900) },
        5 => PodShape { spread: vec![spread(&own, ZONE)], ..cpu(100) },
        6 => PodShape { spread: vec![honoring], ..cpu(100) },
        _ => {
            PodShape { host_ports: vec![port], node_affinity: on_label(ZONE, "zone-1"), ..cpu(100) }
        }
    }
}

fn fits(snapshot: &Snapshot, pod: &Pod, node: &Node) -> bool {
    let shape = &pod.shape;
    let matches =
        |selector: &Option<Selector>, pod: &Pod| selector.as_ref().unwrap().matches(&pod.labels);
    let everyone =
        || snapshot.nodes.values().flat_map(|n| snapshot.pods_on(&n.name).map(move |p| (n, p)));
    let near = |key: &str| {
        let (key, here) = (key.to_owned(), node.labels.get(key));
        everyone().filter(move |(n, _)| n.labels.get(&key) == here).map(|(_, pod)| pod)
    };
    let is_even = |spread: &Spread| {
        let mut counts = BTreeMap::new();
        for n in snapshot.nodes.values().filter(|n| !(spread.honors_taints && n.unschedulable)) {
            let pods = snapshot
                .pods_on(&n.name)
                .filter(|p| !p.terminating && matches(&spread.selector, p));
            *counts.entry(n.labels.get(&spread.topology_key)).or_insert(0) += pods.count();
        }
        let has_enough = counts.len() >= spread.min_domains.unwrap_or(1) as usize;
        let least = if has_enough { *counts.values().min().unwrap() } else { 0 };
        counts[&node.labels.get(&spread.topology_key)] + 1 - least <= spread.max_skew as usize
    };
    let used: i64 = near(HOSTNAME).map(|other| other.shape.requests.get("cpu")).sum();
    let repels = |(n, other): (&Arc<Node>, &Arc<Pod>)| {
        let is_near = |key| n.labels.get(key) == node.labels.get(key);
        other
            .shape
            .anti_affinity
            .iter()
            .any(|t| matches(&t.selector, pod) && is_near(&t.topology_key))
    };
    !node.unschedulable
        && shape.selects(node)
        && used + shape.requests.get("cpu") <= 4000
        && (shape.host_ports.is_empty() || near(HOSTNAME).all(|p| p.shape.host_ports.is_empty()))
        && shape
            .anti_affinity
            .iter()
            .all(|t| !near(&t.topology_key).any(|p| matches(&t.selector, p)))
        && !everyone().any(repels)
        && shape.affinity.iter().all(|t| {
            let is_first =
                matches(&t.selector, pod) && !everyone().any(|(_, p)| matches(&t.selector, p));
            is_first || near(&t.topology_key).any(|p| matches(&t.selector, p))
        })
        && shape.spread.iter().all(is_even)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn it_places_a_pod_exactly_when_some_node_fits(
        nodes in prop::sample::select(vec![3usize, 5, 90]),
        steps in prop::collection::vec((0..12u8, 0..APPS, 0..1000usize), 1..150),
    ) {
        let mut snapshot = Cluster::new(nodes, 3).snapshot;
        let mut scheduler = Scheduler::new(&snapshot);
        let mut placed: Vec<Pod> = Vec::new();
        for (step, (action, app, pick)) in steps.into_iter().enumerate() {
            let some_node = node(&format!("old-{}", pick % nodes), "old", pick % nodes % 3);
            let at = pick % placed.len().max(1);
            let change = match action {
                0 => snapshot.insert(Object::Node(Arc::new(Node { unschedulable: app > 3, ..some_node }))),
                1 if app < 3 => snapshot.remove(&Object::Node(Arc::new(some_node))),
                2 if !placed.is_empty() => snapshot.remove(&Object::Pod(Arc::new(placed.remove(at)))),
                3 if !placed.is_empty() => {
                    snapshot.insert(Object::Pod(Arc::new(Pod { terminating: true, ..placed[at].clone() })))
                }
                _ => {
                    let pod = pod("ReplicaSet", &format!("app{app}"), step, &Arc::new(shape(app)));
                    let Ok(name) = scheduler.place(&snapshot, &pod) else {
                        prop_assert!(!snapshot.nodes.values().any(|node| fits(&snapshot, &pod, node)));
                        continue;
                    };
                    prop_assert!(fits(&snapshot, &pod, &snapshot.nodes[&name]));
                    let bound = Pod { node: Some(name), ..pod };
                    placed.push(bound.clone());
                    snapshot.insert(Object::Pod(Arc::new(bound)))
                }
            };
            scheduler.observe(&snapshot, &change);
        }
    }
}

#[test]
fn it_spreads_load_and_shuns_softly_tainted_nodes_while_it_can() {
    let mut cluster = Cluster::new(3, 1);
    let steer =
        Taint { key: "steer".into(), value: "".into(), effect: TaintEffect::PreferNoSchedule };
    cluster.node("old-0").taints.push(steer);
    let (mut scheduler, shape) = (Scheduler::new(&cluster.snapshot), Arc::new(cpu(2000)));
    let mut place = |replica| {
        let pod = pod("ReplicaSet", "web", replica, &shape);
        let node = scheduler.place(&cluster.snapshot, &pod).map_err(|why| why.to_string())?;
        let change =
            cluster.snapshot.insert(Object::Pod(Arc::new(Pod { node: Some(node.clone()), ..pod })));
        scheduler.observe(&cluster.snapshot, &change);
        Ok::<_, String>(node.to_string())
    };
    let nodes: Vec<_> = (0..6).map(|replica| place(replica).unwrap()).collect();
    assert_eq!(nodes, ["old-1", "old-2", "old-1", "old-2", "old-0", "old-0"]);
    assert_eq!(place(6), Err("too little cpu is free".to_owned()));
}
