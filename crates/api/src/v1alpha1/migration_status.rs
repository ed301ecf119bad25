//! A Migration's status. While a pool moves, this mirrors the ConfigMap that holds its record.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::schema;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: Option<i64>,
    /// The phase of the Migration as a whole.
    pub phase: Option<MigrationPhase>,
    /// The pool that is moving, or is next to move.
    pub pool: Option<String>,
    /// How far that pool has come.
    pub progress: Option<String>,
    /// What it does or waits for, or why it cannot go on.
    pub message: Option<String>,
    /// One for each pool, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<Move>,
    /// Ready (the spec is fulfilled), Progressing, AwaitingApproval, RolledBack and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MigrationPhase {
    #[default]
    Pending,
    Invalid,
    Refused,
    Blocked,
    Running,
    Paused,
    AwaitingApproval,
    Stopped,
    Provisioned,
    Migrated,
    Finished,
    RollingBack,
    RolledBack,
    // A phase that another release of osstream stored.
    #[serde(other)]
    Unknown,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    /// The entry of spec.pools.
    pub pool: String,
    /// The stream that it moves to.
    pub to: String,
    /// The phase of this pool's move.
    pub phase: MigrationPhase,
    /// The generation of the spec that was last applied to this move.
    pub generation: i64,
    /// The outcome of the checks and the rehearsal.
    pub plan: Option<MovePlan>,
    /// The record, for as long as it exists.
    pub record: Option<MoveRecord>,
    /// What the step under way has done, such as '3/8 pods moved'.
    pub progress: Option<String>,
    /// What it waits for, each with what would end the wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<String>,
    /// Why the move stopped.
    pub stopped: Option<MoveCause>,
    /// Why it began to roll back by itself.
    pub turned_back: Option<MoveCause>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MovePlan {
    /// ready, incomplete or blocked.
    pub verdict: String,
    /// side-by-side, rolling or in-place.
    pub strategy: String,
    /// The pool that takes the pods.
    pub new_pool: Option<String>,
    /// How long the rehearsal took.
    pub estimated_seconds: Option<i64>,
    /// How many maintenance windows it needed.
    pub windows: Option<i64>,
    /// The first steps of the rehearsal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// The most severe findings. `osstream plan` prints them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<MoveFinding>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveFinding {
    /// What spec.accept and `osstream explain` take.
    pub id: String,
    /// blocker, warning, unchecked or info.
    pub severity: String,
    /// What was found.
    pub message: String,
    /// What would clear it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fix: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MoveRecord {
    /// The ConfigMap in this namespace that holds it.
    pub config_map: String,
    /// The ID with which the move labels the objects that it creates or cordons.
    pub id: String,
    /// The record's phase, such as draining.
    pub phase: String,
    /// The number of the stage under way.
    pub stage: Option<i64>,
    /// What that stage does, such as soaking.
    pub step: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveCause {
    /// In one sentence.
    pub reason: String,
    /// What was in the way, each with what would clear it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}
