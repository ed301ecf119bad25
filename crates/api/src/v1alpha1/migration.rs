//! A move that the operator carries out.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{MigrationPolicy, MigrationStatus};
use crate::schema;

/// The account's name becomes a label value on the record.
const LONGEST_ACCOUNT: u32 = 63;

#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "osstream.dev",
    version = "v1alpha1",
    category = "osstream",
    derive = "PartialEq",
    derive = "Default",
    kind = "Migration",
    shortname = "osmig",
    namespaced,
    status = "MigrationStatus",
    doc = "Moves pools to an OS stream, one after the other, as `osstream migrate` does.",
    printcolumn(name = "To", type_ = "string", json_path = ".spec.to"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".status.pool"),
    printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
/// What to move, and how. Each option of `osstream migrate` is a field of the same name.
pub struct MigrationSpec {
    /// The pools of this namespace, in order, as NAME or KIND/NAME. MachineConfigPools count as
    /// being in kube-system.
    #[schemars(length(min = 1, max = 50), inner(length(min = 1, max = 400)))]
    #[schemars(transform = schema::atomic_list)]
    pub pools: Vec<String>,
    /// The stream to move to.
    #[schemars(length(min = 1))]
    pub to: String,
    /// The account of this namespace that makes every request. You must be allowed to impersonate it.
    #[schemars(transform = schema::required_subdomain, transform = schema::immutable)]
    #[schemars(transform = schema::at_most(LONGEST_ACCOUNT))]
    pub service_account_name: String,

    /// Delete each old pool once it is verified empty.
    pub finish: Option<bool>,
    /// Start nothing more. Before the move, plan it and wait.
    pub paused: Option<bool>,
    /// Undo every move that has not finished, the last one first.
    pub rollback: Option<bool>,
    /// For an entry of pools, the number of the last stage that is approved.
    pub approved: Option<BTreeMap<String, i64>>,
    /// Any change of the spec retries a move that stopped or was rolled back. Raise this to change
    /// nothing else.
    pub attempt: Option<i64>,

    /// If unset, side-by-side, or rolling for an InPlace pool.
    #[schemars(extend("enum" = ["side-by-side", "rolling"]))]
    pub strategy: Option<String>,
    /// Findings to waive, each as ID or ID:OBJECT, or as `{id, object, reason, until}`.
    #[serde(default)]
    #[schemars(schema_with = "schema::list_of_any")]
    pub accept: Option<Vec<Value>>,
    /// Pods with these labels stay where they are, on a shrunken old pool.
    pub keep: Option<String>,
    /// The new pool's name.
    pub new_name: Option<String>,
    /// The new pool's number of nodes.
    #[schemars(range(min = 0, max = 10_000))]
    pub replicas: Option<i32>,
    /// The new pool's boot image, in the platform's form.
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// A merge patch to the new pool's manifest, as YAML or JSON text. An object would lose its
    /// nulls to `kubectl apply`.
    pub patch: Option<String>,
    /// A pool that you made, in place of a clone.
    pub into: Option<String>,
    /// Stop once the new nodes are ready, with nothing cordoned.
    pub provision_only: Option<bool>,
    /// Stop if the new nodes are not all ready after this long.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub provision_timeout: Option<Value>,
    /// Stop when nothing has moved for this long.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub stall_timeout: Option<Value>,
    /// The node that moves first.
    #[schemars(length(min = 1))]
    pub canary: Option<String>,
    /// Set the stream on a MachineConfigPool itself at once.
    pub no_canary: Option<bool>,
    /// How many nodes of a MachineConfigPool update at once, such as 2 or 25%.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub max_unavailable: Option<Value>,
    /// How long the rehearsal takes a node to update and reboot.
    #[serde(default)]
    #[schemars(schema_with = "schema::int_or_string")]
    pub reboot_time: Option<Value>,
    /// The text of a layered pool's Containerfile on the target.
    pub target_containerfile: Option<String>,

    #[serde(flatten)]
    pub policy: MigrationPolicy,
}
