//! Reads and writes the objects of one kind that another project defines, as JSON.

use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::conditions::Cause;
use crate::controllers::node_pool::provider::{failed, short_digest};
use crate::requests::{patch_params, unless_gone};

/// A digest of the last applied manifest, so that removing a field also causes a write.
const APPLIED: &str = "osstream.dev/applied";

#[derive(Clone)]
pub(super) struct Objects {
    api: Api<DynamicObject>,
    resource: ApiResource,
}

impl Objects {
    pub fn new(client: &Client, namespace: Option<&str>, resource: ApiResource) -> Self {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        Self { api, resource }
    }

    pub fn api_version(&self) -> &str {
        &self.resource.api_version
    }

    fn label(&self, name: &str) -> String {
        let namespace = self.api.namespace().map(|namespace| format!("{namespace}/"));
        format!("{} {}{name}", self.resource.kind, namespace.unwrap_or_default())
    }

    /// `None` if the kind is not served.
    pub async fn list_if_served(
        &self,
        selector: &str,
    ) -> Result<Option<Vec<DynamicObject>>, Cause> {
        let list = unless_gone(self.api.list(&ListParams::default().labels(selector)).await);
        Ok(list.map_err(failed(&format!("list {}", self.resource.plural)))?.map(|list| list.items))
    }

    pub async fn list(&self, selector: &str) -> Result<Vec<DynamicObject>, Cause> {
        let ApiResource { plural, group, .. } = &self.resource;
        let missing = || super::access::missing_crd(&format!("{plural}.{group}"));
        self.list_if_served(selector).await?.ok_or_else(missing)
    }

    pub async fn find(&self, name: &str) -> Result<Option<DynamicObject>, Cause> {
        unless_gone(self.api.get(name).await).map_err(failed(&format!("read {}", self.label(name))))
    }

    pub async fn require(&self, name: &str) -> Result<DynamicObject, Cause> {
        let missing = || Cause::new("InputMissing", format!("{} does not exist", self.label(name)));
        self.find(name).await?.ok_or_else(missing)
    }

    /// Someone else's object is never taken over.
    pub async fn require_free(&self, name: &str) -> Result<(), Cause> {
        let message =
            format!("{} exists and is not this pool's; rename the pool", self.label(name));
        self.find(name).await?.map_or(Ok(()), |_| Err(Cause::new("NameTaken", message)))
    }

    /// Writes only if `present` is not as wanted, and then only if it has not changed since.
    pub async fn apply(
        &self,
        mut wanted: Value,
        present: Option<&DynamicObject>,
    ) -> Result<DynamicObject, Cause> {
        // The autoscaler's changes must cause no write.
        let mut fixed = wanted.clone();
        fixed["spec"]["replicas"] = Value::Null;
        wanted["metadata"]["annotations"][APPLIED] = json!(short_digest(&fixed));
        if let Some(present) = present {
            let stored = json!(present);
            if ["metadata", "spec"].iter().all(|part| contains(&stored[part], &wanted[part])) {
                return Ok(present.clone());
            }
            wanted["metadata"]["resourceVersion"] = json!(present.resource_version());
        }
        let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
        let params = patch_params().force().validation_strict();
        let stored = self.api.patch(name, &params, &Patch::Apply(&wanted)).await;
        stored.map_err(failed(&format!("write {}", self.label(name))))
    }

    pub async fn merge(
        &self,
        object: &DynamicObject,
        change: Value,
    ) -> Result<DynamicObject, Cause> {
        let name = object.name_any();
        let stored = self.api.patch(&name, &patch_params(), &Patch::Merge(change)).await;
        stored.map_err(failed(&format!("change {}", self.label(&name))))
    }

    pub async fn delete(&self, object: &DynamicObject) -> Result<(), Cause> {
        if object.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let name = object.name_any();
        let deleted = unless_gone(self.api.delete(&name, &DeleteParams::background()).await);
        deleted.map(drop).map_err(failed(&format!("delete {}", self.label(&name))))
    }
}

/// Others may add fields and list items, such as defaults and owners.
fn contains(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(key, value)| contains(&stored[key], value))
        }
        (Value::Array(stored), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| stored.iter().any(|stored| contains(stored, wanted)))
        }
        _ => stored == wanted,
    }
}
