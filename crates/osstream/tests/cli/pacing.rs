//! `plan` with stages, windows and remedies, and for MachineConfigPools.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Run, checkout, osstream};

const METAL: &str = "-f crates/osstream/tests/cli/metal.yaml -f examples/shop/nodes.yaml -f examples/shop/workloads.yaml \
                     -f examples/shop/budgets.yaml -f examples/shop/storage.yaml";

fn plan(line: &str, more: &[&str]) -> Run {
    let words = ["plan", "--to", "rhel-10"].into_iter().chain(line.split_whitespace());
    osstream(&words.chain(more.iter().copied()).collect::<Vec<_>>())
}

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn ids(plan: &Value) -> Vec<&str> {
    plan["findings"].as_array().unwrap().iter().map(|f| f["id"].as_str().unwrap()).collect()
}

#[test]
fn a_machine_config_pool_is_rehearsed_with_its_canary_and_its_build() {
    let line =
        format!("worker {METAL} --canary workers-c1 --max-unavailable 2 --reboot-time 20m -o json");
    let plan = &plan(&line, &[]).exits(0).json()["plans"][0];
    assert_eq!((&plan["strategy"], &plan["extraNodes"]), (&json!("in-place"), &json!(0)));
    assert!(["build-needed", "canary-rejoins"].iter().all(|id| ids(plan).contains(id)), "{plan:#}");
    let steps = plan["steps"].to_string();
    assert!(
        steps.contains("stage 1: move node workers-c1") && steps.contains("stage 2: move 5 nodes"),
        "{steps}"
    );
    // Two builds, the canary, three rounds of reboots, and the canary's second.
    assert!((120 * 60..140 * 60).contains(&plan["estimatedSeconds"].as_u64().unwrap()), "{plan:#}");
}

#[test]
fn the_target_containerfile_is_the_one_that_is_checked_however_it_was_saved() {
    let warns =
        |more: &[&str]| plan(&format!("worker {METAL}"), more).exits(0).stdout.contains("el9");
    assert!(warns(&[]));
    for (text, has_el9) in
        [("FROM configs\r\nRUN dnf -y install htop\r\n", false), ("RUN rpm -i a.el9.rpm", true)]
    {
        let utf_16 = [0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
        for saved in [file(text), file(format!("\u{feff}{text}")), file(utf_16.collect::<Vec<_>>())]
        {
            assert_eq!(warns(&["--target-containerfile", saved.path().to_str().unwrap()]), has_el9);
        }
    }
}

#[test]
fn the_manuals_policy_is_planned_in_windows() {
    let page = std::fs::read_to_string(checkout().join("docs/unattended.md")).unwrap();
    let policy = file(page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    let more = ["--policy", policy.path().to_str().unwrap(), "--window", "Sat 02:00-02:05"];
    let planned = &plan("workers -f examples/shop -o json", &more).exits(0).json()["plans"][0];
    assert!(ids(planned).contains(&"calls-not-rehearsed"));
    assert!(planned["windows"].as_u64().unwrap() >= 4, "{planned:#}");
    assert!(plan("workers -f examples/shop", &more).stdout.contains(" maintenance windows"));
}

#[test]
fn options_that_do_not_fit_are_refused_with_the_fix() {
    let (policy, empty) = (file("stages:\n- {nodes: 1, sook: 5m}\n"), file("\n"));
    let (policy, empty) = (policy.path().display(), empty.path().display());
    for (line, expected) in [
        (format!("workers -f examples/shop --policy {policy}"), "stages[0].sook: unknown field"),
        ("workers -f examples/shop --stages 1,0".into(), "write a number of nodes"),
        ("workers -f examples/shop --stages zone=south".into(), "name one of: north-a"),
        ("workers -f examples/shop --window weekends".into(), "HH:MM-HH:MM"),
        ("workers -f examples/shop --max-unavailable 2".into(), "is for MachineConfigPools"),
        (format!("worker {METAL} --canary nobody"), "has no node nobody"),
        (format!("worker {METAL} --max-unavailable 0"), "a number from 1"),
        (format!("worker {METAL} --retire-early"), "--retire-early needs a new pool"),
        (format!("worker {METAL} --target-containerfile {empty}"), "has 0 characters"),
        (format!("worker {METAL} --target-containerfile no-such-file"), "no-such-file"),
    ] {
        let stderr = plan(&line, &[]).exits(2).stderr;
        assert!(stderr.contains(expected), "{line}: {stderr}");
    }
}

#[test]
fn without_a_name_deployments_beside_openshifts_pools_are_left_out() {
    let plans = plan("-f examples/shop -f examples/cluster-api -o json", &[]).exits(0).json();
    let kinds = plans["plans"].as_array().unwrap().iter().map(|plan| &plan["kind"]);
    assert_eq!(kinds.collect::<Vec<_>>(), ["NodePool"]);
}
