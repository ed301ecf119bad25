//! Whether a replacement will find room and start, and how long its pod takes to stop.

use osstream_lab::manifest::*;
use osstream_lab::object::POOL;
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, running, with_pod_spec};

const NODES: [&str; 2] = ["old-1", "old-2"];

fn sized(workload: Value, cpu: &str, priority: i32) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu}}});
    with_pod_spec(workload, json!({"containers": [container], "priority": priority}))
}

#[test]
fn a_sibling_that_fails_blocks_only_if_the_replacements_would_too() {
    for (reason, revision, image, blocker) in [
        ("ImagePullBackOff", "one", "images.invalid/db:1", "image-not-pullable"),
        ("ImagePullBackOff", "two", "images.invalid/db:2", "next-revision-broken"),
        ("CrashLoopBackOff", "two", "images.invalid/db:1", "next-revision-broken"),
        ("CreateContainerConfigError", "one", "images.invalid/db:1", "next-revision-broken"),
        ("CrashLoopBackOff", "one", "images.invalid/db:1", ""),
        ("ContainerCreating", "two", "images.invalid/db:2", ""),
    ] {
        let of = |revision| json!({"metadata": {"labels": {"controller-revision-hash": revision}}});
        let own = json!({"spec": {"template": of("one")}, "status": {"updateRevision": revision}});
        let mut db = running(merged(stateful_set("db", 3), own), &["old-1", "old-2", "old-2"]);
        let waiting = json!({"name": "main", "state": {"waiting": {"reason": reason}}});
        let failing = json!({
            "spec": {"containers": [{"name": "main", "image": image}]},
            "status": {"conditions": [], "containerStatuses": [waiting]},
        });
        db[2] = merged(merged(db[2].take(), of(revision)), failing);
        Dump::new(2, db).assert_blocked_by(blocker);
    }
}

#[test]
fn a_daemon_set_that_stays_behind_blocks_if_pods_need_what_it_supplies() {
    for (path, selector, severity) in [
        ("/etc/cni/net.d", json!({POOL: "old"}), json!("blocker")),
        ("/var/lib/kubelet/device-plugins", json!({POOL: "old"}), json!("warning")),
        ("/var/log", json!({POOL: "old"}), json!("warning")),
        ("/etc/cni/net.d", json!({"kubernetes.io/os": "linux"}), Value::Null),
    ] {
        let volume = json!({"name": "host", "hostPath": {"path": path}});
        let spec = json!({"nodeSelector": selector, "volumes": [volume]});
        let agent = running(with_pod_spec(daemon_set("agent"), spec), &NODES);
        let found = Dump::new(2, [agent, running(deployment("web", 2), &NODES)].concat());
        let found = found.findings(PLAN).into_iter().find(|it| it["id"] == "daemonset-left-behind");
        assert_eq!(found.unwrap_or_default()["severity"], severity, "{path} {selector}");
    }
}

#[test]
fn placeholders_give_way_but_a_pod_that_serves_is_not_counted_on_to() {
    let large = || running(sized(deployment("large", 2), "2500m", 0), &NODES);
    let low = || running(sized(deployment("low", 3), "1", -10), &["old-1", "old-2", "old-3"]);
    let options = "--replicas 2 --no-surge";
    assert_eq!(Dump::new(3, [large(), low()].concat()).blockers(options), "");
    let served = Dump::new(3, [large(), low(), vec![service("low", 80)]].concat());
    assert!(served.blockers(options).contains("Deployment apps/low"));
}

#[test]
fn a_large_pod_moves_first_where_small_ones_could_take_its_room() {
    let large = running(sized(stateful_set("large", 2), "3500m", 0), &NODES);
    let small = running(sized(deployment("small", 4), "900m", 0), &["old-3"; 4]);
    let dump = Dump::new(3, [large, small].concat());
    let found = dump.findings(PLAN).into_iter().find(|it| it["id"] == "moves-first").unwrap();
    assert_eq!(found["objects"][0]["name"], "large");
    dump.assert_blocked_by("");
}

#[test]
fn a_pending_pod_that_finds_room_on_the_new_nodes_opens_its_budget() {
    let mut web = running(sized(deployment("web", 3), "3", 0), &["old-1", "old-2", ""]);
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    web[2]["status"] = json!({"phase": "Pending", "conditions": [unschedulable]});
    let blockers = |web: &[Value]| {
        Dump::new(2, web.iter().cloned().chain([budget("web", 1)])).blockers("--no-surge")
    };
    assert_eq!(blockers(&web), "");
    web[2]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("9");
    assert!(blockers(&web).contains("PodDisruptionBudget apps/web"));
}

#[test]
fn a_pre_stop_hook_counts_in_the_duration_up_to_the_grace_period() {
    let seconds = |grace: u32, hook: Value| {
        let container = json!({"name": "main", "lifecycle": {"preStop": hook}});
        let spec = json!({"terminationGracePeriodSeconds": grace, "containers": [container]});
        let dump = Dump::new(2, running(with_pod_spec(stateful_set("db", 2), spec), &NODES));
        let plan = dump.run(&format!("{PLAN} -o json")).exits(0).json();
        plan["plans"][0]["estimatedSeconds"].as_u64().unwrap()
    };
    let (plain, sleeps) = (seconds(30, Value::Null), json!({"sleep": {"seconds": 3000}}));
    assert!(seconds(30, sleeps.clone()) <= plain + 60);
    assert!(seconds(7200, sleeps) >= plain + 2 * 2900);
    assert!(seconds(7200, json!({"exec": {"command": ["drain"]}})) >= plain + 2 * 7100);
}
