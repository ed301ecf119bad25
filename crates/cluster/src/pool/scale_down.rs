//! Chooses the nodes that a pool gives up when it shrinks.

use http::{Method, StatusCode};
use osstream_core::migration::Outcome;
use osstream_core::model::labels::DELETE_FIRST;
use osstream_core::model::{Key, Node};
use serde_json::{Value, json};

use super::writer::PoolWriter;
use crate::actions::{Executor, outcome};
use crate::cluster_api::CoreKinds;
use crate::error::Error;
use crate::query::NODES;

/// The value of the annotation where osstream has set it.
const SET_BY_OSSTREAM: &str = "osstream";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScaleDown {
    /// Sets the `delete-machine` annotation.
    First,
    /// Removes that annotation if osstream set it. If someone else did, the pool would delete the
    /// node, so the action is rejected.
    Exclude,
}

impl ScaleDown {
    fn patch(self) -> Value {
        let path = format!("/metadata/annotations/{}", DELETE_FIRST.replace('/', "~1"));
        match self {
            Self::First => json!({"metadata": {"annotations": {DELETE_FIRST: SET_BY_OSSTREAM}}}),
            Self::Exclude => {
                json!([{"op": "test", "path": path, "value": SET_BY_OSSTREAM}, {"op": "remove", "path": path}])
            }
        }
    }
}

impl Executor {
    /// Annotates the node's Machine, or the node itself in a pool without Machines.
    pub(super) async fn mark_for_scale_down(
        &self,
        writer: &dyn PoolWriter,
        node: &Node,
        mark: ScaleDown,
    ) -> Result<Outcome, Error> {
        let send = async |path: String| {
            if mark == ScaleDown::Exclude {
                let Some(found) = self.management.get(&path, &format!("get {path}")).await? else {
                    return Ok(Outcome::Gone);
                };
                match found["metadata"]["annotations"][DELETE_FIRST].as_str() {
                    None => return Ok(Outcome::Done),
                    Some(SET_BY_OSSTREAM) => {}
                    Some(_) => {
                        return Ok(Outcome::Rejected(format!(
                            "node {} is to stay, but someone else has marked {} {} for deletion; remove its annotation {DELETE_FIRST}",
                            node.name,
                            found["kind"].as_str().unwrap_or_default(),
                            found["metadata"]["name"].as_str().unwrap_or_default(),
                        )));
                    }
                }
            }
            let path = format!("{path}?fieldManager=osstream");
            let reply = self.management.send(Method::PATCH, &path, Some(&mark.patch())).await?;
            let has_changed =
                mark == ScaleDown::Exclude && reply.status == StatusCode::UNPROCESSABLE_ENTITY;
            Ok(if has_changed { Outcome::Conflict } else { outcome(&reply) })
        };
        if !writer.has_machines(self) {
            return send(NODES.object_path(&Key::new("", node.name.clone()))).await;
        }
        let cause = match &node.machine {
            None => format!("node {} names no Machine, so it cannot be chosen to go", node.name),
            Some(machine) => {
                for kinds in CoreKinds::NEWEST_FIRST {
                    match send(kinds.machines().object_path(machine)).await? {
                        Outcome::Gone => {}
                        other => return Ok(other),
                    }
                }
                format!("Machine {machine} does not exist")
            }
        };
        Ok(if mark == ScaleDown::Exclude { Outcome::Done } else { Outcome::Rejected(cause) })
    }
}
