//! Manifests that are not applied yet: `check`, and `plan --with`.

use osstream_lab::manifest::*;
use osstream_lab::object::{POOL, items, text};
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, file, object, running, with_pod_spec};
use crate::{Run, osstream};

/// Each manifest takes two lines, so the first is on line 2 and the next on line 4.
fn manifests(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

fn check(objects: &[Value], options: &str) -> Run {
    let (_kept, path) = file(manifests(objects));
    osstream(&Vec::from_iter(["check", "-f", &path].into_iter().chain(options.split_whitespace())))
}

fn blockers(objects: &[Value]) -> String {
    let checked = check(objects, "-o json").json();
    let found = items(&checked["findings"]).filter(|it| it["severity"] == "blocker");
    Vec::from_iter(found.map(|it| format!("{} {}", text(&it["id"]), it["line"]))).join(", ")
}

#[test]
fn check_finds_what_a_drain_would_stick_on_take_down_or_lose() {
    let recreated =
        merged(deployment("web", 1), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let scratch = with_pod_spec(
        stateful_set("db", 2),
        json!({"volumes": [{"name": "data", "emptyDir": {}}]}),
    );
    let claimed = merged(
        scratch.clone(),
        json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
    );
    let target = json!({"spec": {"minReplicas": 3, "scaleTargetRef": {"kind": "Deployment", "name": "web"}}});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", target);
    let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}});
    let picky = json!({"nodeSelector": {"gpu": "yes"}, "containers": [{"name": "main", "resources": {"requests": {"cpu": "99"}}}]});
    let twice = merged(budget("db", 1), json!({"metadata": {"name": "again"}}));
    for (objects, expected) in [
        (vec![deployment("web", 3), budget("web", 1), service("web", 80)], ""),
        (vec![with_pod_spec(deployment("web", 1), picky), service("web", 80)], ""),
        (vec![stateful_set("db", 3), budget("db", 0)], "budget-no-headroom 4"),
        (vec![stateful_set("db", 3), budget("db", 1), twice], "budget-overlap 4"),
        (vec![service("web", 80), recreated.clone()], "single-replica 4"),
        (vec![service("web", 80), recreated, autoscaler], ""),
        (vec![scratch], "empty-dir 2"),
        (vec![claimed], ""),
        (vec![bare_pod("tool", "")], "bare-pod 2"),
        (vec![deployment("web", 2), merged(bare_pod("tool", ""), hook)], ""),
    ] {
        assert_eq!(blockers(&objects), expected, "{objects:?}");
        check(&objects, "").exits(i32::from(!expected.is_empty()));
    }
    let misspelt = merged(deployment("web", 1), json!({"kind": "deployment"}));
    assert!(check(&[misspelt], "").exits(2).stderr.contains("line 2"));
    check(&[deployment("web", 1)], "--no-surge").exits(1);
    assert!(check(&[deployment("web", 1 << 30)], "").exits(2).stderr.contains("150000 pods"));
}

#[test]
fn sarif_names_the_file_and_line_and_keeps_a_waivers_reason() {
    let (_kept, waivers) = file("accept: [{id: bare-pod, object: apps/a, reason: scratch}]");
    let pods = [bare_pod("a", ""), bare_pod("[b](c){0}", "")];
    let log = check(&pods, &format!("-o sarif --accept-file {waivers}")).exits(1).json();
    let [blocker, waived] = &log["runs"][0]["results"].as_array().unwrap()[..] else {
        panic!("{log}")
    };
    let place = &blocker["locations"][0]["physicalLocation"];
    assert_eq!((&blocker["level"], &place["region"]["startLine"]), (&json!("error"), &json!(4)));
    assert!(text(&blocker["message"]["text"]).contains(r"\[b\](c){{0}}"), "{blocker}");
    assert_eq!(waived["suppressions"][0]["justification"], "scratch");
    assert_eq!(log["runs"][0]["tool"]["driver"]["rules"][0]["id"], "bare-pod");
}

#[test]
fn with_plans_the_cluster_as_the_manifests_would_leave_it() {
    let versioned = |object| merged(object, json!({"metadata": {"resourceVersion": "7"}}));
    let db = running(stateful_set("db", 2), &["old-1", "old-2"]);
    let closed = running(stateful_set("queue", 2), &["old-1", "old-2"]);
    let dump = Dump::new(2, [db, vec![budget("db", 1)]].concat().into_iter().map(versioned));
    let blocked =
        Dump::new(2, [closed, vec![budget("queue", 0)]].concat().into_iter().map(versioned));
    let with = |dump: &Dump, objects: &[Value]| {
        let (_kept, path) = file(manifests(objects));
        dump.blockers(&format!("--with {path}"))
    };
    let pinned = |workload| with_pod_spec(workload, json!({"nodeSelector": {POOL: "old"}}));
    assert_eq!(with(&dump, &[stateful_set("db", 2), deployment("new", 3)]), "");
    assert_eq!(with(&blocked, &[budget("queue", 1)]), "");
    for (objects, words) in [
        (vec![budget("db", 0)], "budget-no-headroom"),
        (vec![stateful_set("db", 1)], "single-replica"),
        (vec![pinned(stateful_set("db", 2))], "StatefulSet apps/db has nowhere to go"),
        (vec![pinned(deployment("new", 2))], "Deployment apps/new has nowhere to go"),
    ] {
        let found = with(&dump, &objects);
        assert!(found.contains(words), "no {words:?} in {found:?}");
    }

    let (_kept, beside) = file(budget("db", 0));
    let said = dump.run(&format!("{PLAN} -f {beside}")).exits(0).stderr;
    assert!(said.contains("apps/db in ") && said.contains("--with"), "{said}");
    let (_kept, same) = file(budget("db", 1));
    assert!(!dump.run(&format!("{PLAN} -f {same}")).exits(0).stderr.contains("--with"));
}
