//! The objects that say which streams and boot images a cluster has, from files or live.

use osstream_cluster::Live;
use osstream_core::boot_image::PLAIN_METADATA;
use osstream_core::text::some_of;
use osstream_registry::{LegacyPair, Mirrors};
use serde_json::Value;

use crate::args::SourceArgs;
use crate::failure::{Failure, Result, bad_input};

/// The operator's catalog of one hosted cluster.
pub const HOSTED_CATALOG: &str = "StreamCatalog";
const KINDS: [&str; 6] = [
    "OSImageStream",
    "ClusterStreamCatalog",
    HOSTED_CATALOG,
    "ConfigMap",
    "ClusterVersion",
    PLAIN_METADATA,
];

impl SourceArgs {
    pub async fn catalog_objects(&self) -> Result<Vec<Value>> {
        if !self.is_live() {
            return self.catalog_files();
        }
        let live = Live::connect(&self.access()).await?;
        Ok(live.catalog_objects(self.namespace.as_deref()).await?)
    }

    /// The catalog objects in the files of `-f`, if there are any.
    pub fn catalog_files(&self) -> Result<Vec<Value>> {
        if self.is_live() {
            return Ok(Vec::new());
        }
        Ok(osstream_ingest::load_raw(&self.files, &is_kind)?)
    }

    /// The catalog of the hosted cluster with this name, or without a name the only one.
    pub fn hosted_catalog<'a>(
        &self,
        objects: &'a [Value],
        name: Option<&str>,
    ) -> Result<Option<&'a Value>> {
        let all = || objects.iter().filter(|object| object["kind"] == HOSTED_CATALOG);
        let mut chosen: Vec<_> = all()
            .filter(|c| name.is_none_or(|name| c["metadata"]["name"] == name || name_of(c) == name))
            .filter(|c| self.namespace.as_ref().is_none_or(|n| c["metadata"]["namespace"] == **n))
            .collect();
        chosen.sort_by_key(|catalog| name_of(catalog));
        chosen.dedup_by_key(|catalog| name_of(catalog));
        match (&chosen[..], name) {
            ([], None) => Ok(None),
            ([only], _) => Ok(Some(only)),
            ([], Some(name)) => Err(Failure {
                details: all().map(|catalog| format!("{} has one", name_of(catalog))).collect(),
                ..Failure::usage(
                    format!("the source has no {HOSTED_CATALOG} for the hosted cluster {name}"),
                    "install the operator, or name the cluster's release with --release IMAGE",
                )
            }),
            _ => Err(Failure::usage(
                format!(
                    "several hosted clusters have a catalog: {}",
                    some_of(chosen.into_iter().map(name_of))
                ),
                "choose one with --cluster NAMESPACE/NAME",
            )),
        }
    }
}

pub fn is_kind(kind: &str) -> bool {
    KINDS.contains(&kind) || Mirrors::KINDS.contains(&kind)
}

pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Option<&'a Value> {
    objects.iter().rfind(|object| object["kind"] == kind && object["metadata"]["name"] == name)
}

pub fn legacy_pair(config_map: &Value) -> Result<LegacyPair> {
    let data = config_map["data"].as_object().into_iter().flatten();
    let data = data.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
    LegacyPair::from_config_map(&data.collect()).map_err(bad_input)
}

/// `NAMESPACE/NAME`, or as much of it as the object has.
pub fn name_of(object: &Value) -> String {
    let parts =
        ["namespace", "name"].into_iter().filter_map(|key| object["metadata"][key].as_str());
    parts.collect::<Vec<_>>().join("/")
}
