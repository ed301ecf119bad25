//! A file of a small hosted cluster, with the pool `old`, for `plan` and `drain --dry-run`.

use osstream_lab::manifest::*;
use osstream_lab::object::{POOL, items, name, text};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Run, osstream};

pub const PLAN: &str = "plan old --to rhel-10";

pub struct Dump(NamedTempFile);

impl Dump {
    /// A dump with the nodes `old-1` to `old-<count>`.
    pub fn new(count: usize, objects: impl IntoIterator<Item = Value>) -> Self {
        let nodes = (1..=count).map(|number| node(&format!("old-{number}"), "old", RHEL_9));
        Self::of_pool(node_pool("old", count), nodes.chain(objects))
    }

    /// `objects` must include the pool's nodes.
    pub fn of_pool(pool: Value, objects: impl IntoIterator<Item = Value>) -> Self {
        let hosted = json!({
            "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
            "metadata": {"namespace": CLUSTERS, "name": CLUSTER_NAME},
            "status": {"version": {"desired": {"version": "5.0.0"}}},
        });
        Self::of([hosted, pool].into_iter().chain(objects))
    }

    /// The nodes `old-1` and `old-2` with this OS and these labels, and no pool's object.
    pub fn of_group(os: &str, labels: &Value, objects: impl IntoIterator<Item = Value>) -> Self {
        let member = |name| {
            let node = merged(node(name, "", os), json!({"metadata": {"labels": {POOL: null}}}));
            let info = json!({"containerRuntimeVersion": "containerd://1.7.27"});
            merged(node, json!({"metadata": {"labels": labels}, "status": {"nodeInfo": info}}))
        };
        Self::of(["old-1", "old-2"].map(member).into_iter().chain(objects))
    }

    fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        // A source with no PodDisruptionBudget at all counts as incomplete.
        let base = [budget("nobody", 1)];
        let documents = base.into_iter().chain(objects).map(|object| format!("---\n{object}\n"));
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, documents.collect::<String>()).unwrap();
        Self(file)
    }

    pub fn path(&self) -> &std::path::Path {
        self.0.path()
    }

    pub fn run(&self, line: &str) -> Run {
        let source = ["-f", self.0.path().to_str().unwrap()];
        osstream(&line.split_whitespace().chain(source).collect::<Vec<_>>())
    }

    pub fn findings(&self, line: &str) -> Vec<Value> {
        findings(&self.run(&format!("{line} -o json")))
    }

    /// The blockers of a plan with these options, a line each: `ID: MESSAGE; fix: FIX`.
    pub fn blockers(&self, options: &str) -> String {
        let found = self.findings(&format!("{PLAN} {options}"));
        let line = |it: &Value| {
            format!("{}: {}; fix: {}\n", text(&it["id"]), text(&it["message"]), text(&it["fix"]))
        };
        found.iter().filter(|it| it["severity"] == "blocker").map(line).collect()
    }

    /// The plan has a blocker with these words. With none, it must be ready.
    #[track_caller]
    pub fn assert_blocked_by(&self, words: &str) {
        let blockers = self.blockers("");
        assert!(blockers.contains(words), "no {words:?} in {blockers:?}");
        if words.is_empty() {
            self.run(PLAN).exits(0);
        }
    }
}

pub fn findings(run: &Run) -> Vec<Value> {
    items(&run.json()["plans"][0]["findings"]).cloned().collect()
}

/// The workload, and a ready pod of it on each of these nodes.
pub fn running(workload: Value, nodes: &[&str]) -> Vec<Value> {
    let (app, is_deployment) = (name(&workload), workload["kind"] == "Deployment");
    let (kind, owner) = match is_deployment {
        true => ("ReplicaSet", format!("{app}-5d4f")),
        false => (text(&workload["kind"]), app.to_owned()),
    };
    let pod = |(index, node)| {
        let own = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "namespace": APPS, "name": format!("{owner}-{index}"),
                "labels": {"pod-template-hash": is_deployment.then_some("5d4f")},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": true}],
            },
            "spec": {"nodeName": node},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        merged(workload["spec"]["template"].clone(), own)
    };
    nodes.iter().enumerate().map(pod).chain([workload.clone()]).collect()
}

pub fn with_pod_spec(workload: Value, spec: Value) -> Value {
    merged(workload, json!({"spec": {"template": {"spec": spec}}}))
}

/// An object in `apps`.
pub fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    let metadata = json!({"namespace": APPS, "name": name});
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), fields)
}

/// A ready pod that this object controls.
pub fn ready_pod_of(owner: &Value, name: &str, node: &str, labels: Value) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    merged(pod_of(owner, name, node), json!({"metadata": {"labels": labels}, "status": status}))
}

/// A file with this text, and its path.
pub fn file(text: impl ToString) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text.to_string()).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}
