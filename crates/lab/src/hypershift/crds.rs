//! The schemas that the management cluster serves.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::Api;
use crate::api::documents;
use crate::object::text;

const UPSTREAM_FILES: [&str; 2] =
    ["nodepools-CustomNoUpgrade.crd.yaml", "hostedclusters-Hypershift-CustomNoUpgrade.crd.yaml"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Crds {
    /// The lab's own small CRDs, as with the `OSStreams` feature gate on.
    #[default]
    WithStreams,
    /// The same with the gate off: the API server prunes `osImageStream`.
    WithoutStreams,
    /// HyperShift's own, with the gate on, from this directory. Machines keep the lab's CRD,
    /// because Cluster API's needs a conversion webhook.
    Upstream(PathBuf),
}

impl Crds {
    pub(super) async fn install(&self, api: &Api) -> Result<()> {
        let mut crds = documents(include_str!("crds.yaml"))?;
        match self {
            Self::WithStreams => {}
            Self::WithoutStreams => crds.iter_mut().for_each(remove_streams),
            Self::Upstream(dir) => {
                crds.retain(|crd| crd["spec"]["names"]["kind"] == "Machine");
                for path in UPSTREAM_FILES.map(|file| dir.join(file)) {
                    let yaml = fs::read_to_string(&path);
                    crds.extend(documents(&yaml.with_context(|| path.display().to_string())?)?);
                }
            }
        }
        futures::future::try_join_all(crds.iter().map(|crd| api.apply(crd))).await.map(drop)
    }
}

/// Removes the `osImageStream` properties and the rules that mention them.
fn remove_streams(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("osImageStream");
            fields.values_mut().for_each(remove_streams);
        }
        Value::Array(items) => {
            items.retain(|item| !text(&item["rule"]).contains("osImageStream"));
            items.iter_mut().for_each(remove_streams);
        }
        _ => {}
    }
}
