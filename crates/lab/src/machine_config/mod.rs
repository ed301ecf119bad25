//! Stands in for the Machine Config Operator.
//!
//! [`Daemons`] and [`BuildPods`] are what its controllers command, so they also serve the real
//! ones. [`Controllers`] stands in for those. An OS image is RHEL 10 if its name holds `rhel-10`,
//! and otherwise RHEL 9.

mod build;
mod build_pod;
mod daemon;
mod install;
pub mod node;
mod render;
mod rollout;
mod runtime_config;
mod status;

use std::time::Duration;

use anyhow::Result;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

pub use self::build_pod::BuildPods;
pub use self::daemon::Daemons;
use crate::object::{name, selects, text, uid};
use crate::task::{Changes, Task, report};
use crate::{Api, Kind, kind};

pub const API_VERSION: &str = "machineconfiguration.openshift.io/v1";
pub const POOL: Kind = Kind::new(API_VERSION, "machineconfigpools");
pub const CONFIG: Kind = Kind::new(API_VERSION, "machineconfigs");
pub const RUNTIME_CONFIG: Kind = Kind::new(API_VERSION, "containerruntimeconfigs");
pub const OS_CONFIG: Kind = Kind::new(API_VERSION, "machineosconfigs");
pub const BUILD: Kind = Kind::new(API_VERSION, "machineosbuilds");
pub const CATALOG: Kind = Kind::new(API_VERSION, "osimagestreams");
const INFRASTRUCTURE: Kind = Kind::new("config.openshift.io/v1", "infrastructures");
const JOB: Kind = Kind::new("batch/v1", "jobs");

/// Where builds run, and their Secrets are.
pub const NAMESPACE: &str = "openshift-machine-config-operator";
/// The label by which pools select MachineConfigs.
pub const ROLE: &str = "machineconfiguration.openshift.io/role";
pub const WORKER: &str = "worker";
const MASTER: &str = "master";

/// The time to the next pass after a failure, or while a drain lasts. A change starts one sooner.
const RETRY: Duration = Duration::from_millis(250);

/// Runs until dropped. The controllers do not wait for one another, as upstream's do not.
pub struct Controllers {
    _tasks: [Task; 5],
}

impl Controllers {
    /// Installs the CRDs, a catalog of `rhel-9` and `rhel-10`, and the pools `worker` and `master`.
    pub async fn start(api: &Api) -> Result<Self> {
        install::install(api).await?;
        let tasks = [
            controller(api, &[POOL, RUNTIME_CONFIG], runtime_config::pass),
            controller(api, &[POOL, CONFIG, CATALOG], render::pass),
            controller(api, &[POOL, OS_CONFIG, BUILD, JOB], build::pass),
            controller(api, &[POOL, OS_CONFIG, BUILD, INFRASTRUCTURE, kind::NODE], rollout::pass),
            controller(api, &[kind::NODE], rollout::drain),
        ];
        Ok(Self { _tasks: tasks })
    }
}

/// Whether a pass must be repeated even if no object changes.
type IsBusy = bool;

fn controller<F>(api: &Api, kinds: &[Kind], pass: fn(Api) -> F) -> Task
where
    F: Future<Output = Result<IsBusy>> + Send + 'static,
{
    let mut changes = Changes::of(kinds.iter().map(|kind| api.watch(*kind)));
    let api = api.clone();
    Task::spawn(async move {
        loop {
            let is_busy = pass(api.clone()).await.unwrap_or_else(|error| {
                report("Machine Config Operator", &error);
                true
            });
            let resync = if is_busy { RETRY } else { Duration::MAX };
            changes.wait(resync).await;
        }
    })
}

/// The rendered config that the pool's nodes should run. Empty until there is one.
pub fn rendered_name(pool: &Value) -> &str {
    text(&pool["spec"]["configuration"]["name"])
}

/// The label by which a ContainerRuntimeConfig usually selects this pool.
pub fn pool_label(pool: &str) -> String {
    format!("pools.operator.machineconfiguration.openshift.io/{pool}")
}

/// A pool of the nodes with the role `name`. A custom one also has `worker`'s configs.
pub fn pool(name: &str) -> Value {
    let configs = match name {
        WORKER | MASTER => json!({"matchLabels": {ROLE: name}}),
        _ => json!({"matchExpressions": [
            {"key": ROLE, "operator": "In", "values": [WORKER, name]},
        ]}),
    };
    json!({
        "apiVersion": API_VERSION, "kind": "MachineConfigPool",
        "metadata": {"name": name, "labels": {pool_label(name): ""}},
        "spec": {
            "machineConfigSelector": configs,
            "nodeSelector": {"matchLabels": {node::role_label(name): ""}},
        },
    })
}

/// A MachineConfig that writes one file. Its `contents` are percent-encoded.
pub fn config(name: &str, role: &str, path: &str, contents: &str) -> Value {
    let contents = json!({"source": format!("data:,{contents}")});
    let file = json!({"path": path, "mode": 0o644, "overwrite": true, "contents": contents});
    json!({
        "apiVersion": API_VERSION, "kind": "MachineConfig",
        "metadata": {"name": name, "labels": {ROLE: role}},
        "spec": {"config": {"ignition": {"version": "3.5.0"}, "storage": {"files": [file]}}},
    })
}

/// For objects without a namespace.
fn matches(selector: &Value, object: &Value) -> bool {
    selects(&json!({"spec": {"selector": selector}}), object)
}

fn owned_by(kind: &str, owner: &Value) -> Value {
    json!([{
        "apiVersion": API_VERSION, "kind": kind, "name": name(owner), "uid": uid(owner),
        "controller": true,
    }])
}

fn sha256(content: &str) -> String {
    hex::encode(digest(&SHA256, content.as_bytes()))
}

/// `PREFIX-HASH`, as long as upstream's names are.
fn hashed_name(prefix: &str, content: &Value) -> String {
    format!("{prefix}-{:.32}", sha256(&content.to_string()))
}
