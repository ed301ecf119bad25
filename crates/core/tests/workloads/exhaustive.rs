//! The verdict against a walk through every order of a tiny move.

use std::collections::HashSet;

use osstream_core::finding::Finding;
use osstream_core::model::PodShape;
use osstream_core::model::labels::{HOSTNAME, ZONE};
use proptest::prelude::*;

use crate::cluster::*;

#[derive(Clone, Debug)]
struct App {
    replicas: usize,
    millicores: i64,
    one_per_node: bool,
    first_node_only: bool,
    /// The plan moves it before the others.
    goes_first: bool,
}

/// How many replicas of each app each node holds.
type State = Vec<Vec<usize>>;

/// Whether some order strands a pod, if the scheduler takes any node or any emptiest one.
fn can_stall(apps: &[App], state: State, any_node: bool, seen: &mut HashSet<State>) -> bool {
    if !seen.insert(state.clone()) {
        return false;
    }
    let used = |node: usize| -> i64 {
        apps.iter().zip(&state[node]).map(|(app, count)| app.millicores * *count as i64).sum()
    };
    let has_moved =
        |at: usize| state.iter().map(|node| node[at]).sum::<usize>() == apps[at].replicas;
    let is_early = (0..apps.len()).any(|at| apps[at].goes_first && !has_moved(at));
    apps.iter().enumerate().any(|(at, app)| {
        if has_moved(at) || (is_early && !app.goes_first) {
            return false;
        }
        let fitting: Vec<_> = (0..if app.first_node_only { 1 } else { state.len() })
            .filter(|n| {
                used(*n) + app.millicores <= 4000 && !(app.one_per_node && state[*n][at] > 0)
            })
            .collect();
        let Some(least) = fitting.iter().map(|node| used(*node)).min() else { return true };
        fitting.into_iter().filter(|node| any_node || used(*node) == least).any(|node| {
            let mut next = state.clone();
            next[node][at] += 1;
            can_stall(apps, next, any_node, seen)
        })
    })
}

fn any_app() -> impl Strategy<Value = App> {
    (1..=3usize, 1..=20i64, prop::bool::weighted(0.2), prop::bool::weighted(0.1)).prop_map(
        |(replicas, tenths, one_per_node, first_node_only)| App {
            replicas,
            millicores: tenths * 100,
            one_per_node,
            first_node_only,
            goes_first: false,
        },
    )
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_order_stalls_a_move_that_is_ready(
        nodes in 2..=3usize,
        mut apps in prop::collection::vec(any_app(), 2..=4),
    ) {
        let mut cluster = Cluster::new(nodes, nodes);
        for (at, app) in apps.iter().enumerate() {
            let name = format!("app{at}");
            cluster.deploy(&name, app.replicas, PodShape {
                anti_affinity: if app.one_per_node { term(&name, HOSTNAME) } else { Vec::new() },
                node_affinity: on_label(ZONE, "zone-0").filter(|_| app.first_node_only),
                ..cpu(app.millicores)
            });
        }
        let findings = cluster.findings();
        let first = findings.iter().filter(|it| it.id == "moves-first").flat_map(|it| &it.objects);
        first.for_each(|app| apps[app.name[3..].parse::<usize>().unwrap()].goes_first = true);
        let stalls = |any_node| {
            can_stall(&apps, vec![vec![0; apps.len()]; nodes], any_node, &mut HashSet::new())
        };
        if findings.iter().any(Finding::blocks) {
            prop_assert!(stalls(true), "blocked without cause: {findings:#?}");
        } else {
            let is_proved = findings.iter().all(|finding| finding.id != "scheduler-scoring");
            prop_assert!(!stalls(is_proved), "{findings:#?}");
        }
    }
}
