//! The copies of machine and bootstrap templates that a cloned MachineDeployment refers to.

use http::Method;
use osstream_core::merge_patch::merged;
use osstream_core::migration::Outcome;
use osstream_core::model::cluster_api::TEMPLATE_REFS;
use osstream_core::model::{Coverage, Key, labels};
use osstream_core::pool::TemplateCopy;
use serde_json::{Value, json};

use crate::actions::{Executor, outcome};
use crate::cluster_api::{provider_resource, referenced};
use crate::error::Error;
use crate::pool::Mode;
use crate::query::Query;

impl Executor {
    /// Creates the templates for the pool in `manifest`. `Some` is the first failure.
    pub(in crate::pool) async fn copy_templates(
        &self,
        manifest: &Value,
        templates: &[TemplateCopy],
        mode: Mode,
    ) -> Result<Option<Outcome>, Error> {
        let migration = &manifest["metadata"]["annotations"][labels::MIGRATION];
        for copy in templates {
            if let Some(failed) = self.copy_template(copy, migration, mode).await? {
                return Ok(Some(failed));
            }
        }
        Ok(None)
    }

    /// Creates the copy unless it exists already. `Some` is the failure.
    async fn copy_template(
        &self,
        copy: &TemplateCopy,
        migration: &Value,
        mode: Mode,
    ) -> Result<Option<Outcome>, Error> {
        let (_, cluster) = self.cluster_api()?;
        let resource = provider_resource(&copy.api_version, &copy.kind);
        let [from, to] = [&copy.from, &copy.name].map(|name| cluster.sibling(name.clone()));
        let get = async |key: &Key| {
            let request = format!("get {} {key}", copy.kind);
            self.management.get(&resource.object_path(key), &request).await
        };
        let refused = |cause| Ok(Some(Outcome::Rejected(cause)));
        let Some(source) = get(&from).await? else {
            return refused(format!("{} {from} does not exist", copy.kind));
        };
        let mark = json!({"metadata": {"annotations": {labels::MIGRATION: migration}}});
        let template = merged(&copy.applied_to(&source), &mark);
        if let Some(existing) = get(&to).await? {
            let is_same = is_copy(&existing)
                && merged(&existing["spec"], &template["spec"]) == existing["spec"];
            return match is_same {
                true => Ok(None),
                false => refused(format!(
                    "{} {to} exists, and is not the copy that is needed; delete it or use --new-name",
                    copy.kind
                )),
            };
        }
        let path = mode.url(&resource.path(&to.namespace));
        Ok(match outcome(&self.management.send(Method::POST, &path, Some(&template)).await?) {
            Outcome::Done => None,
            Outcome::Gone => Some(Outcome::Rejected(format!("{} is not served", resource.name()))),
            failed => Some(failed),
        })
    }

    /// Deletes those of a deployment's templates that a migration made and no other deployment
    /// uses. Their owner is the Cluster, so they would outlive the deployment.
    pub(in crate::pool) async fn delete_templates(
        &self,
        deployment: &Value,
    ) -> Result<Option<Outcome>, Error> {
        let (kinds, cluster) = self.cluster_api()?;
        let mut others: Vec<Value> = Vec::new();
        let query = Query::within(kinds.deployments(), &cluster.namespace);
        let add = |json: &[u8]| {
            others.extend(serde_json::from_slice(json).ok());
            Ok(())
        };
        if query.list(&self.management, add).await?.coverage != Coverage::Complete {
            return Ok(None);
        }
        // Compared by UID, not name: a refused manifest has no UID, so a deployment that an earlier
        // attempt did create still counts as a user of the templates.
        others.retain(|other| other["metadata"]["uid"] != deployment["metadata"]["uid"]);
        for pointer in TEMPLATE_REFS {
            let Some(reference) = deployment.pointer(pointer) else { continue };
            let is_same = |other: &Value| ["kind", "name"].iter().all(|f| other[f] == reference[f]);
            if others.iter().filter_map(|other| other.pointer(pointer)).any(is_same) {
                continue;
            }
            let Some(resource) = referenced(&self.management, reference).await? else { continue };
            let key = cluster.sibling(reference["name"].as_str().unwrap_or_default());
            let path = resource.object_path(&key);
            let template = self.management.send(Method::GET, &path, None).await?;
            if template.status.is_server_error() {
                return Ok(Some(outcome(&template)));
            }
            if is_copy(&template.json()) {
                let options = json!({"preconditions": {"uid": template.json()["metadata"]["uid"]}});
                match outcome(&self.management.send(Method::DELETE, &path, Some(&options)).await?) {
                    Outcome::Done | Outcome::Gone => {}
                    failed => return Ok(Some(failed)),
                }
            }
        }
        Ok(None)
    }
}

/// Whether a migration created this template.
fn is_copy(template: &Value) -> bool {
    template["metadata"]["annotations"][labels::MIGRATION].is_string()
}
