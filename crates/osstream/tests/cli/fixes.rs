//! A user who does as the fixes say, and accepts all but a loss of data, never gets "ready" for a
//! move that loses some.

use osstream_lab::manifest::*;
use osstream_lab::object::{items, name, selects, text};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, object, ready_pod_of, running, with_pod_spec};

const LOSSES: [&str; 4] = ["host-path", "local-volume", "empty-dir", "last-replica"];
const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Copy, Debug)]
enum Data {
    HostPath,
    CephMonitor,
    EmptyDir,
    LocalVolume,
    LonghornReplica,
}

/// A workload whose only copy of its data is on `old-1`.
fn cluster(data: Data, is_pinned: bool, has_budget: bool, is_served: bool) -> Vec<Value> {
    let (workload, source) = match data {
        Data::HostPath => (deployment("db", 1), json!({"hostPath": {"path": "/srv/db"}})),
        Data::CephMonitor => {
            (deployment("rook-ceph-mon", 1), json!({"hostPath": {"path": "/var/lib/rook/mon-a"}}))
        }
        Data::EmptyDir => (stateful_set("db", 1), json!({"emptyDir": {}})),
        _ => (stateful_set("db", 1), json!({"persistentVolumeClaim": {"claimName": "data"}})),
    };
    let app = name(&workload).to_owned();
    let is_pinned = is_pinned || matches!(data, Data::CephMonitor);
    let spec = json!({
        "nodeSelector": is_pinned.then(|| json!({HOSTNAME: "old-1"})),
        "volumes": [merged(source, json!({"name": "data"}))],
        "containers": [{"name": "main", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
    });
    let mut objects = running(with_pod_spec(workload, spec), &["old-1"]);
    objects.extend(has_budget.then(|| budget(&app, 0)));
    objects.push(service(if is_served { &app } else { "other" }, 80));
    let mut claim = |spec: Value| {
        let bound = json!({"spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}});
        objects.push(object("v1", "PersistentVolumeClaim", "data", bound));
        let spec = merged(spec, json!({"claimRef": {"namespace": APPS, "name": "data"}}));
        let own = json!({"metadata": {"namespace": null}, "spec": spec});
        objects.push(object("v1", "PersistentVolume", "disk", own));
    };
    match data {
        Data::LocalVolume => {
            let on = json!({"key": HOSTNAME, "operator": "In", "values": ["old-1"]});
            let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [on]}]});
            claim(json!({"local": {"path": "/mnt"}, "nodeAffinity": {"required": terms}}));
        }
        Data::LonghornReplica => {
            claim(json!({"csi": {"driver": "driver.longhorn.io", "volumeHandle": "disk"}}));
            let longhorn =
                |kind, spec| object("longhorn.io/v1beta2", kind, "im", json!({"spec": spec}));
            let replica = longhorn("Replica", json!({"volumeName": "disk", "nodeID": "old-1"}));
            let manager =
                ready_pod_of(&longhorn("InstanceManager", json!({})), "im", "old-1", json!({}));
            let closed = json!({"spec": {"maxUnavailable": null, "minAvailable": 1}});
            objects.extend([replica, manager, merged(budget("im", 0), closed)]);
        }
        _ => {}
    }
    objects
}

/// Does the most that a fix's `kubectl` commands could: a budget goes, and a workload loses its
/// ties to a node.
fn follow(fix: &str, objects: &mut Vec<Value>) {
    let is_named = |it: &Value| {
        let target = format!("{}/{}", text(&it["kind"]).to_lowercase(), name(it));
        ["patch", "edit", "delete"].iter().any(|verb| fix.contains(&format!("{verb} {target}")))
    };
    objects.retain(|it| it["kind"] != "PodDisruptionBudget" || !is_named(it));
    let edited: Vec<_> = objects.iter().filter(|it| is_named(it)).cloned().collect();
    for object in objects {
        if is_named(object) && object["spec"]["template"].is_object() {
            object["spec"]["template"]["spec"]["nodeSelector"] = Value::Null;
        } else if object["kind"] == "Pod" && edited.iter().any(|it| selects(it, object)) {
            // The roll-out may put it on another node, where its directory is empty.
            let is_moved = object["spec"]["nodeSelector"].is_object()
                && items(&object["spec"]["volumes"]).any(|it| it["hostPath"].is_object());
            assert!(!is_moved, "this fix takes a pod away from its data: {fix}");
            object["spec"]["nodeSelector"] = Value::Null;
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn no_fix_turns_a_loss_into_ready(
        data in prop::sample::select(&[
            Data::HostPath, Data::CephMonitor, Data::EmptyDir, Data::LocalVolume, Data::LonghornReplica,
        ][..]),
        (is_pinned, has_budget, is_served) in any::<(bool, bool, bool)>(),
        options in prop::sample::select(&["", "--no-surge", "--stages 1", "--strategy rolling"][..]),
    ) {
        let mut objects = cluster(data, is_pinned, has_budget, is_served);
        let mut line = format!("{PLAN} {options}");
        for _ in 0..4 {
            let found = Dump::new(2, objects.clone()).findings(&line);
            let blockers: Vec<_> = found.iter().filter(|it| it["severity"] == "blocker").collect();
            let is_loss = |finding: &Value| LOSSES.contains(&text(&finding["id"]));
            prop_assert!(blockers.iter().any(|it| is_loss(it)), "{line}: {found:#?}");
            for blocker in blockers {
                follow(text(&blocker["fix"]), &mut objects);
                if !is_loss(blocker) {
                    line += &format!(" --accept {}", text(&blocker["id"]));
                }
            }
        }
    }
}
