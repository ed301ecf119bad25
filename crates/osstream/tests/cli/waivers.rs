//! `--accept` waives what it names and no more, and the verdict says what was waived.

use osstream_lab::manifest::*;
use osstream_lab::object::{items, text};
use serde_json::{Value, json};

use crate::dump::*;

/// The workloads in the findings of this id that are accepted, and in those that block.
fn accepted_and_blocked(findings: &[Value], id: &str) -> [Vec<String>; 2] {
    let named = |is_one: fn(&Value) -> bool| {
        let found = findings.iter().filter(|finding| finding["id"] == id && is_one(finding));
        let objects = found.flat_map(|finding| items(&finding["objects"]));
        let workloads = objects.filter(|object| object["kind"] != "Pod");
        workloads.map(|object| text(&object["name"]).to_owned()).collect()
    };
    [named(|it| it["accepted"] == true), named(|it| it["severity"] == "blocker")]
}

fn verdict(plan: &str) -> &str {
    plan.lines().last().unwrap()
}

#[test]
fn the_downtime_of_one_workload_is_accepted_alone() {
    let lone = |name| running(stateful_set(name, 1), &["old-1"]);
    let dump = Dump::new(2, [lone("admin"), lone("ledger")].concat());
    let one = format!("{PLAN} --accept single-replica:apps/admin");
    assert_eq!(
        accepted_and_blocked(&dump.findings(&one), "single-replica"),
        [["admin"], ["ledger"]]
    );
    dump.run(&one).exits(1);

    let plan = dump.run(&format!("{one},single-replica:apps/ledger")).exits(0).stdout;
    let accepted = "Accepted: single-replica of StatefulSet apps/admin, \
                    single-replica of StatefulSet apps/ledger.";
    assert!(verdict(&plan).ends_with(accepted), "{plan}");
}

#[test]
fn a_lack_of_room_for_one_workload_is_accepted_alone() {
    let large =
        json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "1500m"}}}]});
    let spread = |name| {
        running(with_pod_spec(deployment(name, 3), large.clone()), &["old-1", "old-2", "old-3"])
    };
    let dump = Dump::new(3, [spread("api"), spread("web")].concat());
    let crowded = |accept: &str| {
        let line = format!("{PLAN} --replicas 1 {accept}");
        dump.run(&line).exits(1);
        accepted_and_blocked(&dump.findings(&line), "not-enough-capacity")
    };
    assert_eq!(crowded(""), [vec![], vec!["api", "web"]]);
    assert_eq!(crowded("--accept not-enough-capacity:apps/web"), [["web"], ["api"]]);
}

#[test]
fn a_stall_is_waived_by_the_finding_that_foretells_it() {
    let db = running(stateful_set("db", 2), &["old-1", "old-2"]);
    let dump = Dump::new(2, db.into_iter().chain([budget("db", 0)]));
    let plan = dump.run(&format!("{PLAN} --accept budget-no-headroom")).exits(0).stdout;
    let said = verdict(&plan);
    assert!(said.starts_with("ready: the rehearsal did not reach its end. Accepted: "), "{plan}");
    for id in ["budget-no-headroom", "rehearsal-stalled"] {
        assert!(said.contains(&format!("{id} of PodDisruptionBudget apps/db")), "{plan}");
    }
}

#[test]
fn a_stall_that_no_accepted_finding_foretells_must_be_accepted_itself() {
    // The pool lacks one of its machines, so an update in place never begins.
    let in_place =
        json!({"spec": {"management": {"upgradeType": "InPlace"}}, "status": {"replicas": 2}});
    let nodes = ["old-1", "old-2"];
    let objects = (nodes.map(|name| node(name, "old", RHEL_9)).into_iter())
        .chain(running(stateful_set("db", 2), &nodes))
        .chain([budget("db", 0)]);
    let dump = Dump::of_pool(merged(node_pool("old", 3), in_place), objects);
    let others = format!("{PLAN} --accept one-way,budget-no-headroom");
    let findings = dump.findings(&others);
    let blockers = findings.iter().filter(|finding| finding["severity"] == "blocker");
    assert_eq!(Vec::from_iter(blockers.map(|finding| &finding["id"])), ["rehearsal-stalled"]);
    dump.run(&others).exits(1);

    let plan = dump.run(&format!("{others},rehearsal-stalled")).exits(0).stdout;
    let said = verdict(&plan);
    assert!(said.contains("rehearsal-stalled") && !said.contains("no blocker"), "{plan}");
}

#[test]
fn a_plan_that_needs_no_waiver_names_none() {
    let dump = Dump::new(2, running(deployment("web", 2), &["old-1", "old-2"]));
    let plan = dump.run(&format!("{PLAN} --accept single-replica")).exits(0).stdout;
    assert!(verdict(&plan).starts_with("ready: duration") && !plan.contains("Accepted"), "{plan}");
}
