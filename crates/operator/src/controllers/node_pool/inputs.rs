//! Reads the ConfigMaps and the catalog that a pool depends on.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use osstream_api::SINGLETON;
use osstream_api::v1alpha1::{CatalogStatus, ClusterStreamCatalog, NodePool, StreamCatalog};
use osstream_core::distribution::{self, ControlPlane, Resolver, parse_version};
use osstream_core::machine_template::{self, ImageFields};
use osstream_ingest::read_documents;
use serde_json::{Value, json};

use super::provider::{INVALID, failed, short_digest};
use crate::conditions::Cause;
use crate::context::Context;
use crate::controllers::distribution_version::releases;
use crate::requests::text_values;
use crate::requests::unless_gone;

const CONFIG_KEY: &str = "config";
pub(super) const MACHINE_CONFIG: &str = "MachineConfig";
const RUNTIME_CONFIG: &str = "ContainerRuntimeConfig";

/// The documents of `spec.config`, in the order of their names. It has no `Debug`, as their files
/// may be secret.
#[derive(Default)]
pub(super) struct Config(pub Vec<Document>);

pub(super) struct Document {
    pub kind: String,
    pub name: String,
    pub spec: Value,
}

impl Config {
    pub fn selects_runc(&self) -> bool {
        self.0.iter().any(|d| d.spec["containerRuntimeConfig"]["defaultRuntime"] == "runc")
    }

    pub fn machine_configs(&self) -> impl Iterator<Item = &Document> {
        self.0.iter().filter(|document| document.kind == MACHINE_CONFIG)
    }

    pub fn digest(&self) -> Option<String> {
        let all = || self.0.iter().map(|d| json!([d.kind, d.name, d.spec])).collect();
        (!self.0.is_empty()).then(|| short_digest(&all()))
    }
}

pub(super) struct Inputs<'a> {
    client: &'a Client,
    pool: &'a NodePool,
    namespace: String,
}

impl<'a> Inputs<'a> {
    pub fn new(context: &'a Context, pool: &'a NodePool) -> Self {
        Self { client: &context.client, pool, namespace: pool.namespace().unwrap_or_default() }
    }

    pub async fn distributions(&self) -> Result<Resolver, Cause> {
        if self.pool.spec.distribution_version.is_none() {
            return Ok(Resolver::default());
        }
        let mut known = Resolver::default();
        let listed = releases(self.client, &self.namespace).await;
        for release in listed.map_err(failed("list the catalogs"))? {
            let kubernetes = release.kubernetes_version.and_then(|text| parse_version(&text).ok());
            if let Some((name, kubernetes)) = release.version.zip(kubernetes) {
                known = known.with_release(&name, kubernetes);
            }
        }
        let tables = config_map(self.client, &self.namespace, distribution::TABLES).await?;
        let resolver = known.with_config_map(tables.unwrap_or_default());
        resolver.map_err(|error| Cause::new(error.reason(), error))
    }

    pub async fn image_fields(&self) -> Result<ImageFields, Cause> {
        let name = machine_template::CONFIG_MAP;
        let mut fields = ImageFields::default();
        for text in
            config_map(self.client, &self.namespace, name).await?.unwrap_or_default().values()
        {
            for table in read_documents(text).map_err(|cause| self.invalid(name, cause))? {
                fields = fields.with_table(&table).map_err(|error| self.invalid(name, error))?;
            }
        }
        Ok(fields)
    }

    pub async fn config(&self) -> Result<Config, Cause> {
        let mut documents = BTreeMap::new();
        for name in self.pool.spec.config.iter().map(|reference| &reference.name) {
            let data = config_map(self.client, &self.namespace, name).await?;
            let data = data.ok_or_else(|| self.invalid(name, "it does not exist"))?;
            let text = data.get(CONFIG_KEY);
            let text =
                text.ok_or_else(|| self.invalid(name, "it needs the key config, in UTF-8"))?;
            for mut value in read_documents(text).map_err(|cause| self.invalid(name, cause))? {
                let kind = value["kind"].as_str().unwrap_or_default().to_owned();
                if ![MACHINE_CONFIG, RUNTIME_CONFIG].contains(&&*kind) {
                    let cause =
                        format!("kind {kind:?} is not {MACHINE_CONFIG} or {RUNTIME_CONFIG}");
                    return Err(self.invalid(name, cause));
                }
                let own_name = value["metadata"]["name"].as_str().unwrap_or(name).to_owned();
                let label = format!("{kind} {own_name}");
                let spec = Some(value["spec"].take()).filter(Value::is_object);
                let spec =
                    spec.ok_or_else(|| self.invalid(name, format!("{label} has no spec")))?;
                let key = (own_name.clone(), kind.clone());
                if documents.insert(key, Document { kind, name: own_name, spec }).is_some() {
                    return Err(self.invalid(name, format!("{label} is given twice")));
                }
            }
        }
        Ok(Config(documents.into_values().collect()))
    }

    /// A failure counts only for a pool that turns out to need the catalog.
    pub async fn catalog(&self) -> Result<CatalogStatus, Cause> {
        let client = self.client.clone();
        let (label, status) = match &self.pool.spec.catalog {
            Some(catalog) => {
                let api = Api::<StreamCatalog>::namespaced(client, &self.namespace);
                let label = format!("StreamCatalog {}/{}", self.namespace, catalog.name);
                (label, api.get(&catalog.name).await.map(|catalog| catalog.status))
            }
            None => {
                let catalog = Api::<ClusterStreamCatalog>::all(client).get(SINGLETON).await;
                ("the ClusterStreamCatalog".into(), catalog.map(|catalog| catalog.status))
            }
        };
        match unless_gone(status).map_err(failed(&format!("read {label}")))?.flatten() {
            None if self.pool.spec.catalog.is_some() => {
                Err(Cause::new(INVALID, format!("{label} does not exist, or has no streams yet")))
            }
            status => Ok(status.unwrap_or_default()),
        }
    }

    fn invalid(&self, name: &str, cause: impl ToString) -> Cause {
        Cause::new(INVALID, format!("ConfigMap {}/{name}: {}", self.namespace, cause.to_string()))
    }
}

pub(super) async fn config_map(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<BTreeMap<String, String>>, Cause> {
    let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name).await;
    let found = found.map_err(failed(&format!("read ConfigMap {namespace}/{name}")))?;
    Ok(found.map(|config_map| text_values(config_map.data)))
}

/// The control plane's version, as the API server reports it. Since 1.33 that includes the version
/// that it emulates.
pub(super) async fn control_plane(client: &Client) -> Result<ControlPlane, Cause> {
    let info = client.apiserver_version().await.map_err(failed("read the API server's version"))?;
    let emulated = info.emulation_major.zip(info.emulation_minor);
    let emulated =
        emulated.map(|(major, minor)| format!("{major}.{}", minor.trim_end_matches('+')));
    Ok(ControlPlane {
        version: parse_version(&info.git_version).map_err(|e| Cause::new(e.reason(), e))?,
        emulated: emulated.and_then(|version| parse_version(&version).ok()),
    })
}
