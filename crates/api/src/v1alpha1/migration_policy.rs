//! The schema of a policy. What its values mean, and which are valid, is `osstream_core::policy`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::schema;

/// The admission policy makes one authorizer check per hook, and its cost budget allows about 25.
pub(crate) const MOST_HOOKS: u32 = 16;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationPolicy {
    /// Batches of nodes. The last repeats until no node is left.
    pub stages: Option<Vec<MigrationStage>>,
    /// What counts as healthy, where the defaults do not fit.
    pub gates: Option<MigrationGates>,
    /// What follows a failed gate, hook or node. Pause if unset.
    #[schemars(extend("enum" = ["Pause", "Rollback"]))]
    pub on_failure: Option<String>,
    /// Nothing disruptive starts outside these, each such as 'Sat,Sun 22:00-04:00 Europe/Berlin'.
    pub windows: Option<Vec<String>>,
    /// Jobs and HTTP calls around each stage or node.
    #[schemars(length(max = MOST_HOOKS))]
    pub hooks: Option<Vec<MigrationHook>>,
    /// Webhooks that are told how it goes.
    pub notify: Option<Vec<MigrationEndpoint>>,
    /// Pause when a node takes longer than this to empty.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub drain_deadline: Option<Value>,
    /// Add the new nodes stage by stage.
    pub grow_by_stage: Option<bool>,
    /// Start a lone or fully budgeted Deployment's new pod before its old one stops. True if unset.
    pub surge: Option<bool>,
    /// Surge every Deployment, as many pods at once as its maxSurge allows.
    pub surge_all: Option<bool>,
    /// How long each workload's first pod on the new OS is watched before the rest follow. 2m if unset.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub soak: Option<Value>,
    /// Leave pods that run to completion alone for this long.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub wait_for_jobs: Option<Value>,
    /// Copy hand-applied labels from the old nodes to the new.
    pub carry_labels: Option<bool>,
    /// Delete each old node once it is empty.
    pub retire_early: Option<bool>,
}

/// Give exactly one of nodes, zone and node.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MigrationStage {
    /// A number, or a percentage of the pool.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub nodes: Option<Value>,
    /// A zone's name, or * for the next one.
    pub zone: Option<String>,
    /// One node's name.
    pub node: Option<String>,
    /// How long its nodes are watched before the next stage, such as 30m.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub soak: Option<Value>,
    /// The next stage waits for spec.approved, or for `osstream approve`.
    pub approval: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationGates {
    /// How long something may be unhealthy before the gate fails.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub grace: Option<Value>,
    /// Restarts of a container beyond the most that its workload had before.
    #[schemars(range(min = 0))]
    pub max_restarts: Option<i64>,
    /// Instant PromQL queries, each of whose series must keep within its bounds.
    pub queries: Option<Vec<MigrationQuery>>,
    /// Objects that must be healthy before and after each stage.
    pub objects: Option<Vec<MigrationObjectGate>>,
}

/// Give either a condition, or a field and its values.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationObjectGate {
    /// Such as ceph.rook.io/v1.
    pub api_version: String,
    /// Such as CephCluster.
    pub kind: String,
    /// Its namespace, in the cluster that has the nodes.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// The type of a condition that must be true.
    pub condition: Option<String>,
    /// A path such as status.ceph.health.
    pub field: Option<String>,
    /// The values of that field that pass.
    pub values: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationQuery {
    /// How messages name it.
    pub name: String,
    /// Prometheus, without /api/v1/query.
    pub server: MigrationEndpoint,
    /// The PromQL expression.
    pub query: String,
    /// The lowest value that passes.
    pub min: Option<f64>,
    /// The highest value that passes.
    pub max: Option<f64>,
    /// How far it may rise above its value before the move: a number, or a percentage.
    #[serde(default)]
    #[schemars(schema_with = "schema::any_value")]
    pub max_increase: Option<Value>,
    /// How far it may fall below its value before the move: a number, or a percentage.
    #[serde(default)]
    #[schemars(schema_with = "schema::any_value")]
    pub max_decrease: Option<Value>,
}

/// Give exactly one of job and http.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MigrationHook {
    /// Up to 30 lower-case letters, digits and hyphens.
    pub name: String,
    /// The moment at which it runs.
    #[schemars(extend("enum" = ["BeforeStage", "BeforeNode", "AfterNode", "AfterStage"]))]
    pub when: String,
    /// A Job in this namespace.
    pub job: Option<MigrationJob>,
    /// A POST of JSON.
    pub http: Option<MigrationEndpoint>,
    /// It fails after this long. Ten minutes if unset.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub timeout: Option<Value>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationJob {
    /// The container's image.
    pub image: String,
    /// In place of the image's entry point.
    pub command: Option<Vec<String>>,
    /// The pod's account. You must be allowed to impersonate it.
    #[schemars(length(min = 1))]
    pub service_account_name: String,
    /// The container's user. Pod Security's restricted level needs one other than root.
    #[schemars(range(min = 0, max = 2147483647))]
    pub run_as_user: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MigrationEndpoint {
    /// An address that the operator's --allow-url covers.
    pub url: Option<String>,
    /// A Secret in this namespace, with any of the keys url, token and ca.crt.
    pub secret: Option<String>,
}
