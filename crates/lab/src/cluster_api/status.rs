//! Conditions, and writes that are sent only if they change something.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Controller, Version};
use crate::manifest::merged;
use crate::object::*;
use crate::{Api, Kind};

pub(super) fn new_condition(type_: &str, is_true: bool, reason: &str, message: &str) -> Value {
    let status = if is_true { "True" } else { "False" };
    json!({"type": type_, "status": status, "reason": reason, "message": message})
}

/// A condition whose reason is its type, or `Not` and its type.
pub(super) fn plain_condition(type_: &str, is_true: bool, message: &str) -> Value {
    let reason = format!("{}{type_}", if is_true { "" } else { "Not" });
    new_condition(type_, is_true, &reason, message)
}

/// A Machine's Ready condition, as v1beta2 defines it.
pub(super) fn readiness(machine: &Value) -> &Value {
    let status = machine["status"].get("v1beta2").unwrap_or(&machine["status"]);
    items(&status["conditions"]).find(|it| it["type"] == "Ready").unwrap_or(&Value::Null)
}

pub(super) fn is_available(machine: &Value) -> bool {
    readiness(machine)["status"] == "True" && !is_deleting(machine)
}

/// What a controller says of an object.
#[derive(Default)]
pub(super) struct Status {
    /// The fields beside the conditions.
    pub fields: Value,
    /// As v1beta2 defines them. v1beta1 keeps these under `status.v1beta2`.
    pub conditions: Vec<Value>,
    /// v1beta1's own.
    pub old_conditions: Vec<Value>,
}

impl Controller {
    pub(super) async fn publish(&self, kind: Kind, object: &Value, status: Status) -> Result<()> {
        let Status { fields, mut conditions, mut old_conditions } = status;
        let (present, generation) = (&object["status"], &object["metadata"]["generation"]);
        conditions.iter_mut().for_each(|it| it["observedGeneration"] = generation.clone());
        // v1beta1's schema refuses an empty message.
        for old in old_conditions.iter_mut().filter(|it| it["message"] == "") {
            *old = merged(old.take(), json!({"message": null}));
        }
        let mut status = match self.version {
            Version::V1Beta2 => dated(conditions, present),
            Version::V1Beta1 => merged(
                dated(old_conditions, present),
                json!({"v1beta2": dated(conditions, &present["v1beta2"])}),
            ),
        };
        status["observedGeneration"] = generation.clone();
        for (field, value) in fields.as_object().into_iter().flatten() {
            let is_omitted = self.version == Version::V1Beta1 && *value == 0;
            status[field] = if is_omitted { Value::Null } else { value.clone() };
        }
        if merged(present.clone(), status.clone()) != *present {
            self.management.patch_status(kind, &key(object), &status).await?;
        }
        Ok(())
    }
}

/// A status with these conditions. Each keeps its time for as long as it keeps its value.
fn dated(mut conditions: Vec<Value>, present: &Value) -> Value {
    for new in &mut conditions {
        let mut old = items(&present["conditions"]);
        let old = old.find(|old| old["type"] == new["type"] && old["status"] == new["status"]);
        new["lastTransitionTime"] = old.map_or(now().into(), |it| it["lastTransitionTime"].clone());
    }
    json!({"conditions": conditions})
}

impl Api {
    /// Sends a merge patch, unless the object has it already. Fails if the object has changed since
    /// it was read.
    pub(super) async fn ensure(&self, kind: Kind, object: &Value, patch: Value) -> Result<()> {
        if merged(object.clone(), patch.clone()) != *object {
            let read = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
            self.patch(kind, &key(object), &merged(patch, json!({"metadata": read}))).await?;
        }
        Ok(())
    }
}
