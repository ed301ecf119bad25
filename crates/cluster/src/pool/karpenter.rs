//! Karpenter's NodePools, NodeClaims and node classes.

use http::Method;
use osstream_core::migration::Outcome;
use osstream_core::model::karpenter::{self, CLAIMS, CLASSES, NODE_POOLS, class_label};
use osstream_core::model::{Key, Snapshot};
use osstream_core::pool::{Edit, TemplateCopy, Write};
use serde_json::json;

use super::Mode;
use crate::actions::{Executor, outcome};
use crate::connection::Connection;
use crate::error::Error;
use crate::query::{Query, Resource, resource};
use crate::view::Part;

fn of((api_version, kind, plural): karpenter::Resource) -> Resource {
    resource(api_version, kind, plural)
}

/// Nothing is asked for unless a node shows Karpenter, since most users would get a 403.
pub(crate) fn parts(connection: &Connection, seen: &Snapshot) -> Vec<Part> {
    let is_shown = |label: &str| seen.nodes.values().any(|node| node.labels.get(label).is_some());
    let classes = CLASSES.into_iter().filter(|class| is_shown(&class_label(*class)));
    let all = [NODE_POOLS, CLAIMS].into_iter().filter(|_| is_shown(karpenter::POOL)).chain(classes);
    all.map(|it| Part::followed(connection, Query::all(of(it)), None)).collect()
}

/// The verbs that a move to a copy of this class needs.
pub(super) fn needs(class: &TemplateCopy) -> Vec<(&'static str, Resource)> {
    let made = CLASSES.into_iter().filter(|it| *it.1 == *class.kind).chain([CLAIMS]);
    let made = made.flat_map(|it| ["list", "create", "delete"].map(|verb| (verb, of(it))));
    made.chain(["list", "patch"].map(|verb| (verb, of(NODE_POOLS)))).collect()
}

impl Executor {
    pub(crate) async fn write(&self, write: &Write) -> Result<Outcome, Error> {
        let resource = of(write.resource);
        let path = resource.object_path(&Key::new("", write.name.clone()));
        let (method, url, body) = match &write.edit {
            Edit::Create(manifest) => {
                (Method::POST, Mode::Real.url(&resource.path("")), manifest.clone())
            }
            Edit::Patch(patch) => (Method::PATCH, Mode::Real.url(&path), patch.clone()),
            Edit::Delete(uid) => (Method::DELETE, path, json!({"preconditions": {"uid": uid}})),
        };
        let reply = self.management.send(method, &url, Some(&body)).await?;
        Ok(match (outcome(&reply), &write.edit) {
            (Outcome::Conflict, Edit::Create(_)) => Outcome::Done,
            (outcome, _) => outcome,
        })
    }
}
