//! What a plan tells the person who must confirm it.

use osstream_lab::manifest::*;
use osstream_lab::object::{POOL, items, name, text};
use serde_json::{Value, json};

use crate::dump::*;

const ZONE: &str = "topology.kubernetes.io/zone";

fn of_id<'a>(findings: &'a [Value], id: &str) -> Vec<&'a Value> {
    findings.iter().filter(|finding| finding["id"] == id).collect()
}

#[test]
fn a_drain_warns_where_etcd_would_lose_its_quorum() {
    let role = json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}});
    let voters =
        ["cp-1", "cp-2", "cp-3"].map(|name| merged(node(name, "old", RHEL_9), role.clone()));
    let dump =
        Dump::new(1, running(deployment("web", 2), &["old-1", "old-1"]).into_iter().chain(voters));
    for (nodes, left) in [("cp-1", None), ("cp-1 cp-2", Some(1)), ("cp-1 cp-2 cp-3", Some(0))] {
        let found = findings(&dump.run(&format!("drain {nodes} --dry-run -o json")).exits(0));
        let warnings = of_id(&found, "control-plane-quorum");
        assert_eq!(warnings.len(), usize::from(left.is_some()), "{nodes}: {found:#?}");
        for (warning, left) in warnings.into_iter().zip(left) {
            let words = format!("{left} of 3 control-plane nodes are up, and etcd needs 2");
            assert_eq!(warning["severity"], "warning");
            assert!(text(&warning["message"]).contains(&words), "{warning}");
        }
    }
}

#[test]
fn a_stall_names_no_pod_that_only_the_rehearsal_made() {
    let pinned = json!({"nodeSelector": {POOL: "old"}});
    for budgets in [vec![], vec![budget("web", 1)]] {
        let web = running(with_pod_spec(deployment("web", 2), pinned.clone()), &["old-1", "old-2"]);
        let real: Vec<_> = web.iter().map(|object| name(object).to_owned()).collect();
        let dump = Dump::new(2, [web, budgets].concat());
        let findings = dump.findings(&format!("{PLAN} --accept no-matching-node"));
        let [stall] = of_id(&findings, "rehearsal-stalled")[..] else { panic!("{findings:#?}") };
        assert!(text(&stall["message"]).contains("a new pod is not ready"), "{stall}");

        let said = format!("{} {}", text(&stall["message"]), text(&stall["fix"]));
        let words = said.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let objects = items(&stall["objects"]).map(|object| text(&object["name"]));
        for named in words.filter(|word| word.starts_with("web")).chain(objects) {
            assert!(real.iter().any(|name| name == named), "{named} does not exist: {stall}");
        }
    }
}

#[test]
fn the_fix_for_a_zonal_volume_names_its_zone() {
    let in_zone =
        json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["us-east-1a"]}]}]);
    let claim = json!({"namespace": APPS, "name": "data"});
    let storage = [
        json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"},
            "spec": {"claimRef": claim, "nodeAffinity": {"required": {"nodeSelectorTerms": in_zone}}},
            "status": {"phase": "Bound"},
        }),
        json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": claim,
            "spec": {"volumeName": "disk"},
        }),
    ];
    let mounts =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let db = running(with_pod_spec(stateful_set("db", 1), mounts), &["old-1"]);
    let elsewhere = merged(
        node("spare-1", "spare", RHEL_10),
        json!({"metadata": {"labels": {ZONE: "us-east-1b"}}}),
    );
    let spare =
        merged(node_pool("spare", 1), json!({"spec": {"osImageStream": {"name": "rhel-10"}}}));
    let dump = Dump::new(1, db.into_iter().chain(storage).chain([spare, elsewhere]));
    let plan = dump.run(&format!("{PLAN} --into spare")).exits(1).stdout;
    assert!(plan.contains("fix: put the new nodes in zone us-east-1a\n"), "{plan}");
}

#[test]
fn the_text_plan_lists_every_workload_that_dips_and_the_worst_first() {
    // More workloads lose pods than the table's usual number of rows.
    let halved: Vec<_> = (10..40).map(|number| format!("app-{number}")).collect();
    let pairs = halved.iter().flat_map(|app| running(deployment(app, 2), &["old-1", "old-2"]));
    let others = [
        running(deployment("surged", 1), &["old-1"]),
        running(stateful_set("ledger", 1), &["old-1"]),
        running(deployment("api", 4), &["old-1", "old-1", "old-2", "old-2"]),
        vec![budget("api", 1)],
    ];
    let dump = Dump::new(2, pairs.chain(others.concat()));
    let plan = dump.run(&format!("{PLAN} --accept single-replica:apps/ledger")).exits(0).stdout;
    let table = plan.lines().skip_while(|line| !line.contains("LOWEST AVAILABILITY")).skip(1);
    let rows: Vec<_> = (table.take_while(|line| !line.is_empty()))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let mut expected = vec!["StatefulSet apps/ledger 0 of 1 (implicit)".to_owned()];
    expected.extend(halved.iter().map(|app| format!("Deployment apps/{app} 1 of 2 (implicit)")));
    expected.push("Deployment apps/api 3 of 4 api".into());
    assert_eq!(rows, expected, "{plan}");
}
