//! What a plan with no options blocks and lets pass, on clusters that are kept beside the checkout.

use std::collections::BTreeSet;

use osstream_lab::manifest::{merged, node_pool};
use osstream_lab::object::{POOL, text};
use osstream_lab::shared;
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, findings};
use crate::osstream;

fn mentions(finding: &Value, words: &str) -> bool {
    let told = json!([finding["id"], finding["message"], finding["objects"]]);
    told.to_string().to_lowercase().contains(&words.to_lowercase())
}

#[test]
fn each_known_outage_or_loss_is_blocked_and_its_harmless_twin_is_not() {
    require_verdicts("faults/defaults");
}

#[test]
fn what_the_real_controllers_would_do_is_foreseen() {
    require_verdicts("faults/controllers");
}

#[test]
fn operators_admission_images_and_node_agents_get_their_verdicts_and_no_harmful_fix() {
    require_verdicts("faults/workloads");
}

#[test]
fn groups_and_karpenter_pools_get_their_verdicts() {
    require_verdicts("faults/groups");
}

fn require_verdicts(folder: &str) {
    let Some(cases) = shared(folder) else { return };
    let expected = std::fs::read_to_string(cases.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<_>> = expected.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let [case, command, expect, names, no_fix_says, ..] = row[..] else { panic!("{row:?}") };
        let file = cases.join(format!("{case}.yaml"));
        let options = ["-o", "json", "-f", file.to_str().unwrap()];
        let beside = |word: &str| match word.ends_with(".yaml") {
            true => cases.join(word).display().to_string(),
            false => word.to_owned(),
        };
        let words: Vec<_> = command.split(' ').map(beside).collect();
        let run = osstream(&words.iter().map(String::as_str).chain(options).collect::<Vec<_>>());
        let found = findings(&run);
        let any = |severity: &str, words: &str| {
            let is_named = |finding| words == "-" || mentions(finding, words);
            found.iter().any(|finding| finding["severity"] == severity && is_named(finding))
        };
        let is_flagged = any("blocker", names) || any("warning", names);
        let holds = match expect {
            "ready" => run.code == 0,
            "unwarned" => run.code == 0 && !is_flagged,
            "blocked" => run.code == 1 && any("blocker", names) && !any("blocker", "portal"),
            "flagged" => is_flagged,
            "not-ready" => run.code != 0,
            _ => panic!("{case} expects {expect}"),
        };
        assert!(holds, "{case} is not {expect}: exit {}, {found:#?}", run.code);
        for fix in found.iter().map(|finding| text(&finding["fix"])) {
            assert!(no_fix_says == "-" || !fix.contains(no_fix_says), "{case}: {fix}");
        }
    }
}

/// The only real dump with pods. Its nodes are given a pool, whose move deletes their machines.
#[test]
fn a_real_clusters_dns_network_ingress_and_csi_pods_block_nothing() {
    let Some(bundle) = shared("data/clusters/kurl-support-bundle") else { return };
    let in_pool = |object: Value| match object["kind"] == "Node" {
        true => merged(object, json!({"metadata": {"labels": {POOL: "old"}}})),
        false => object,
    };
    let objects = osstream_ingest::load_raw(&[bundle], &|_| true).unwrap();
    let dump = Dump::of_pool(node_pool("old", 3), objects.into_iter().map(in_pool));
    for strategy in ["side-by-side", "rolling"] {
        let found = dump.findings(&format!("{PLAN} --strategy {strategy} --accept one-way"));
        let ids = ["single-replica", "workload-down", "host-path", "empty-dir"];
        let blocked: BTreeSet<_> = (found.iter())
            .filter(|it| it["severity"] == "blocker" && ids.contains(&text(&it["id"])))
            .map(|it| (text(&it["id"]), text(&it["objects"][0]["name"])))
            .collect();
        // Neither Deployment may have a second pod.
        let expected = [("single-replica", "ekc-operator"), ("single-replica", "minio")];
        assert_eq!(blocked, expected.into(), "{strategy}");
    }
}
