//! Cluster API's kinds, and the writes to topologies and templates.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use http::{Method, StatusCode};
use osstream_core::merge_patch::{difference, merged};
use osstream_core::migration::{Outcome, TemplateCopy};
use osstream_core::model::cluster_api::{TEMPLATE_REFS, contract_version, topology};
use osstream_core::model::{Coverage, Key, labels};
use serde_json::{Value, json};

use crate::actions::outcome;
use crate::connection::{Connection, Reply};
use crate::error::Error;
use crate::pools::Mode;
use crate::query::{CRDS, Query, Resource, escape, resource};

/// Cluster API's own kinds, in one of its versions.
#[derive(Clone, Copy)]
pub(crate) struct CoreKinds(&'static str);

impl CoreKinds {
    pub const NEWEST_FIRST: [Self; 2] =
        [Self("cluster.x-k8s.io/v1beta2"), Self("cluster.x-k8s.io/v1beta1")];

    pub fn clusters(self) -> Resource {
        resource(self.0, "Cluster", "clusters")
    }

    pub fn deployments(self) -> Resource {
        resource(self.0, "MachineDeployment", "machinedeployments")
    }

    pub fn machine_sets(self) -> Resource {
        resource(self.0, "MachineSet", "machinesets")
    }

    pub fn machines(self) -> Resource {
        resource(self.0, "Machine", "machines")
    }

    pub fn machine_pools(self) -> Resource {
        resource(self.0, "MachinePool", "machinepools")
    }

    pub fn health_checks(self) -> Resource {
        resource(self.0, "MachineHealthCheck", "machinehealthchecks")
    }

    /// Without it a deployment would seem to have no nodes, or no end.
    pub fn is_essential(resource: Resource) -> bool {
        let kinds = Self(resource.api_version);
        resource.group() == "cluster.x-k8s.io"
            && [kinds.clusters(), kinds.deployments(), kinds.machines()].contains(&resource)
    }
}

#[derive(Clone)]
pub(crate) struct Workload {
    pub cluster: Key,
    /// `None` for a user who may see our NodePools, but not what Cluster API makes of them.
    pub kinds: Option<CoreKinds>,
}

/// A provider's kind. Cluster API's contract fixes its plural.
pub(crate) fn provider_resource(api_version: &str, kind: &str) -> Resource {
    resource(interned(api_version), interned(kind), interned(&plural(kind)))
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// A cluster has a handful of provider kinds, so their names are kept for good.
fn interned(text: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(text).copied().unwrap_or_else(|| {
        let name = String::from(text).leak();
        names.insert(name);
        name
    })
}

/// The kind that a reference names, if it is served. From `v1beta2` on, a reference has only a
/// group, and the labels of the CRD give the version.
pub(crate) async fn referenced(
    connection: &Connection,
    reference: &Value,
) -> Result<Option<Resource>, Error> {
    let is_name =
        |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c));
    let text = |field: &str| reference[field].as_str().filter(is_name);
    let Some(kind) = text("kind") else { return Ok(None) };
    let Some(group) = text("apiGroup") else {
        return Ok(text("apiVersion").map(|version| provider_resource(version, kind)));
    };
    let crd = CRDS.object_path(&Key::new("", format!("{}.{group}", plural(kind))));
    let crd = connection.send(Method::GET, &crd, None).await?.json();
    let version = match contract_version(&crd["metadata"]["labels"]) {
        Some(version) => Some(version.to_owned()),
        // Few users may read CRDs, but all may ask what a group serves.
        None => {
            let served =
                connection.send(Method::GET, &format!("/apis/{}", escape(group)), None).await?;
            served.json()["preferredVersion"]["version"].as_str().map(str::to_owned)
        }
    };
    Ok(version.map(|version| provider_resource(&format!("{group}/{version}"), kind)))
}

/// The management cluster, for the objects of one workload cluster.
pub(crate) struct Writer<'a> {
    pub connection: &'a Connection,
    pub kinds: CoreKinds,
    pub cluster: &'a Key,
}

impl Writer<'_> {
    /// Replaces a pool's entry in the Cluster as it is now. `edit` gets the Cluster's UID and the
    /// pool's manifest. The list is written whole, so only if the Cluster is still as it was read.
    pub async fn edit_entry(
        &self,
        pool: &Key,
        mode: Mode,
        edit: impl FnOnce(&str, Option<Value>) -> Result<Option<Value>, StatusCode>,
    ) -> Result<Reply, Error> {
        let path = self.kinds.clusters().object_path(self.cluster);
        let read = self.connection.send(Method::GET, &path, None).await?;
        if !read.status.is_success() {
            return Ok(read);
        }
        let cluster = read.json();
        let uid = cluster["metadata"]["uid"].as_str().unwrap_or_default();
        let entry = match edit(uid, topology::find(&cluster, &pool.name)) {
            Ok(entry) => entry,
            Err(status) => return Ok(Reply { status, ..read }),
        };
        let mut patch =
            difference(&cluster, &topology::with_pool(&cluster, &pool.name, entry.as_ref()));
        if mode == Mode::Real {
            patch["metadata"]["resourceVersion"] = cluster["metadata"]["resourceVersion"].clone();
        }
        self.connection.send(Method::PATCH, &mode.url(&path), Some(&patch)).await
    }

    /// Makes the copy, or finds it made. `Some` is why it could not.
    pub async fn copy_template(
        &self,
        copy: &TemplateCopy,
        migration: &Value,
        mode: Mode,
    ) -> Result<Option<Outcome>, Error> {
        let resource = provider_resource(&copy.api_version, &copy.kind);
        let [from, to] = [&copy.from, &copy.name].map(|name| self.cluster.sibling(name.clone()));
        let get = async |key: &Key| {
            let request = format!("get {} {key}", copy.kind);
            self.connection.get(&resource.object_path(key), &request).await
        };
        let refused = |cause| Ok(Some(Outcome::Rejected(cause)));
        let Some(source) = get(&from).await? else {
            return refused(format!("{} {from} does not exist", copy.kind));
        };
        let mark = json!({"metadata": {"annotations": {labels::MIGRATION: migration}}});
        let template = merged(&copy.applied_to(&source), &mark);
        if let Some(existing) = get(&to).await? {
            let is_same = is_ours(&existing)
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
        Ok(match outcome(&self.connection.send(Method::POST, &path, Some(&template)).await?) {
            Outcome::Done => None,
            Outcome::Gone => Some(Outcome::Rejected(format!("{} is not served", resource.name()))),
            failed => Some(failed),
        })
    }

    /// Deletes those of a deployment's templates that a migration made and no other deployment
    /// uses. They belong to the Cluster, and would outlive it.
    pub async fn delete_templates(&self, deployment: &Value) -> Result<Option<Outcome>, Error> {
        let mut others: Vec<Value> = Vec::new();
        let query = Query::within(self.kinds.deployments(), &self.cluster.namespace);
        let add = |json: &[u8]| {
            others.extend(serde_json::from_slice(json).ok());
            Ok(())
        };
        if query.list(self.connection, add).await?.coverage != Coverage::Complete {
            return Ok(None);
        }
        // By UID: a manifest that was refused has none, and an earlier try at it may have landed.
        others.retain(|other| other["metadata"]["uid"] != deployment["metadata"]["uid"]);
        for pointer in TEMPLATE_REFS {
            let Some(reference) = deployment.pointer(pointer) else { continue };
            let is_same = |other: &Value| ["kind", "name"].iter().all(|f| other[f] == reference[f]);
            if others.iter().filter_map(|other| other.pointer(pointer)).any(is_same) {
                continue;
            }
            let Some(resource) = referenced(self.connection, reference).await? else { continue };
            let key = self.cluster.sibling(reference["name"].as_str().unwrap_or_default());
            let path = resource.object_path(&key);
            let template = self.connection.send(Method::GET, &path, None).await?;
            if template.status.is_server_error() {
                return Ok(Some(outcome(&template)));
            }
            if is_ours(&template.json()) {
                let options = json!({"preconditions": {"uid": template.json()["metadata"]["uid"]}});
                match outcome(&self.connection.send(Method::DELETE, &path, Some(&options)).await?) {
                    Outcome::Done | Outcome::Gone => {}
                    failed => return Ok(Some(failed)),
                }
            }
        }
        Ok(None)
    }
}

fn is_ours(template: &Value) -> bool {
    template["metadata"]["annotations"][labels::MIGRATION].is_string()
}
