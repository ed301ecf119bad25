//! Chooses the nodes that a pool gives up when it shrinks.

use http::{Method, StatusCode};
use osstream_core::migration::Outcome;
use osstream_core::model::labels::DELETE_FIRST;
use osstream_core::model::{Key, Node, PoolApi};
use serde_json::{Value, json};

use crate::actions::{Executor, outcome};
use crate::cluster_api::CoreKinds;
use crate::error::Error;
use crate::query::NODES;

const OURS: &str = "osstream";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    Go,
    /// Takes our mark back. Anyone else's would have the pool delete the node, so that is refused.
    Stay,
}

impl Mark {
    fn patch(self) -> Value {
        let path = format!("/metadata/annotations/{}", DELETE_FIRST.replace('/', "~1"));
        match self {
            Self::Go => json!({"metadata": {"annotations": {DELETE_FIRST: OURS}}}),
            Self::Stay => {
                json!([{"op": "test", "path": path, "value": OURS}, {"op": "remove", "path": path}])
            }
        }
    }
}

impl Executor {
    /// On the node's Machine, or in a Docker pool, which has none, on the node.
    pub(crate) async fn mark(
        &self,
        api: PoolApi,
        node: &Node,
        mark: Mark,
    ) -> Result<Outcome, Error> {
        let send = async |path: String| {
            if mark == Mark::Stay {
                let Some(found) = self.management.get(&path, &format!("get {path}")).await? else {
                    return Ok(Outcome::Gone);
                };
                match found["metadata"]["annotations"][DELETE_FIRST].as_str() {
                    None => return Ok(Outcome::Done),
                    Some(OURS) => {}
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
                mark == Mark::Stay && reply.status == StatusCode::UNPROCESSABLE_ENTITY;
            Ok(if has_changed { Outcome::Conflict } else { outcome(&reply) })
        };
        if !self.has_machines(api) {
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
        Ok(if mark == Mark::Stay { Outcome::Done } else { Outcome::Rejected(cause) })
    }
}
