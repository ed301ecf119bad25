use osstream_core::model::Amount::{Count, Percent};
use osstream_core::model::BudgetLimit::{MaxUnavailable, MinAvailable};
use osstream_core::model::*;

use crate::cluster::*;

fn web(replicas: usize, unready: usize) -> Cluster {
    let mut cluster = Cluster::new(2, 1);
    cluster.deploy("neighbour", 2, cpu(50));
    cluster.budget("neighbour", MaxUnavailable(Count(1)));
    cluster.deploy("web", replicas, cpu(100));
    (0..unready).for_each(|n| cluster.edit_pod(&format!("web-{n}"), |pod| pod.ready = false));
    cluster
}

#[test]
fn a_budget_is_judged_as_the_eviction_api_would() {
    let (headroom, unhealthy) = (Some("budget-no-headroom"), Some("budget-unhealthy-pods"));
    for (replicas, unready, limit, always_allows_unhealthy, expected) in [
        (1, 0, MinAvailable(Count(1)), false, headroom),
        (3, 0, MaxUnavailable(Percent(0)), false, headroom),
        (4, 0, MinAvailable(Percent(76)), false, headroom),
        (4, 0, MinAvailable(Percent(75)), false, None),
        (4, 0, MaxUnavailable(Percent(1)), false, None),
        (3, 1, MaxUnavailable(Count(1)), true, unhealthy),
        (3, 1, MaxUnavailable(Count(2)), false, None),
        (3, 3, MaxUnavailable(Count(1)), false, unhealthy),
        (3, 3, MaxUnavailable(Count(1)), true, None),
        (1, 1, MaxUnavailable(Count(1)), false, unhealthy),
    ] {
        let mut cluster = web(replicas, unready);
        let (selector, limit) = (app("web"), Some(limit));
        cluster.add_budget(Budget {
            key: key("guard"),
            selector,
            limit,
            always_allows_unhealthy,
            status: None,
            made_for: None,
            owner: None,
        });
        match expected {
            Some(id) => {
                assert_eq!(&*cluster.assert_blocked(id, "shop/guard").objects[0].name, "guard")
            }
            None => cluster.assert_ready(),
        }
    }
}

#[test]
fn a_stale_status_is_not_believed() {
    let mut cluster = web(1, 0);
    let status =
        Some(BudgetStatus { disruptions_allowed: 1, expected_pods: 2, ..Default::default() });
    let limit = Some(MinAvailable(Count(1)));
    cluster.add_budget(Budget {
        key: key("web"),
        selector: app("web"),
        limit,
        status,
        ..Default::default()
    });
    cluster.assert_blocked("budget-no-headroom", "minAvailable 1 of 1 pod");
}

#[test]
fn a_status_that_has_missed_a_ready_pod_warns_if_that_closes_the_budget() {
    for (down, counted, allowed, warns) in
        [(1, 2, 0, true), (1, 3, 1, false), (2, 2, 1, false), (0, 2, 0, false)]
    {
        let mut cluster = web(3, 0);
        let status = BudgetStatus {
            disruptions_allowed: allowed,
            current_healthy: counted,
            desired_healthy: 3 - down,
            expected_pods: 3,
            sync_failed: false,
        };
        cluster.add_budget(Budget {
            key: key("web"),
            selector: app("web"),
            limit: Some(MaxUnavailable(Count(down))),
            status: Some(status),
            ..Default::default()
        });
        let finding = cluster.findings().into_iter().find(|f| f.id == "budget-out-of-date");
        assert_eq!(finding.is_some(), warns, "{status:?}");
        if let Some(finding) = finding {
            assert!(finding.message.contains("counts 2 of 3 ready pods"), "{finding:?}");
            assert!(finding.fix.starts_with("kubectl -n shop annotate pdb web "), "{finding:?}");
            cluster.assert_ready();
        }
    }
}

#[test]
fn pods_that_have_not_started_ask_no_budget() {
    let mut cluster = web(1, 1);
    cluster.budget("web", MinAvailable(Count(1)));
    cluster.edit_pod("web-0", |pod| pod.phase = PodPhase::Pending);
    cluster.assert_ready();
}

#[test]
fn two_generous_budgets_on_one_pod_block() {
    let mut cluster = web(3, 0);
    cluster.budget("web", MaxUnavailable(Count(3)));
    let limit = Some(MaxUnavailable(Count(3)));
    cluster.add_budget(Budget {
        key: key("second"),
        selector: app("web"),
        limit,
        ..Default::default()
    });
    cluster.assert_blocked("budget-overlap", "shop/second, shop/web");
}

#[test]
fn a_job_has_no_scale_for_a_budget_to_use() {
    let mut cluster = web(2, 0);
    cluster.run("Job", "report", 2, cpu(100));
    cluster.budget("report", MaxUnavailable(Count(1)));
    let finding = cluster.assert_blocked("budget-cannot-count", "shop/report");
    assert!(finding.fix.contains(r#""minAvailable":1"#), "{finding:?}");
    cluster.budget("report", MinAvailable(Count(1)));
    cluster.assert_ready();
}

#[test]
fn a_foreign_finalizer_warns_and_blocks_once_it_holds_a_pod() {
    let mut cluster = web(2, 0);
    cluster.edit_pod("web-0", |pod| {
        pod.finalizers = ["batch.kubernetes.io/job-tracking".into()].into()
    });
    assert!(!cluster.has("pod-finalizer"));
    cluster.edit_pod("web-0", |pod| pod.finalizers = ["example.com/hold".into()].into());
    cluster.assert_ready();
    assert!(cluster.has("pod-finalizer"));
    cluster.edit_pod("web-0", |pod| pod.terminating = true);
    cluster.assert_blocked("stuck-finalizer", "example.com/hold keeps pod web-0");
}

#[test]
fn an_ordered_set_waits_for_earlier_pods_only() {
    for (ordered, unready, is_blocked) in [(true, 1, true), (true, 10, false), (false, 1, false)] {
        let mut cluster = web(2, 0);
        cluster.run("StatefulSet", "db", 11, cpu(10));
        cluster.workload("StatefulSet", "db").ordered = ordered;
        cluster.edit_pod(&format!("db-{unready}"), |pod| pod.ready = false);
        match is_blocked {
            true => drop(cluster.assert_blocked("statefulset-waits", "while db-1 is not ready")),
            false => cluster.assert_ready(),
        }
    }
}

#[test]
fn pods_on_an_unreachable_node_never_go() {
    let mut cluster = web(2, 0);
    let node = cluster.node("old-1");
    node.ready = false;
    node.taints.push(Taint { key: "node.kubernetes.io/unreachable".into(), ..Taint::cordon() });
    cluster.assert_blocked("node-unreachable", "old-1");
}
