//! Cluster API's MachineDeployment.

mod templates;
mod topology;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use http::Method;
use osstream_core::merge_patch::merged;
use osstream_core::migration::Outcome;
use osstream_core::model::cluster_api::{CLUSTER_NAME, CONTROL_PLANE_REF, Role, TEMPLATE_REFS};
use osstream_core::model::{Key, Snapshot};
use serde_json::{Value, json};

pub(super) use self::topology::Topology;
use super::Mode;
use super::writer::{Pending, PoolWriter, object_verbs, post};
use crate::actions::{Executor, outcome};
use crate::cluster_api::{CoreKinds, provider_resource, referenced};
use crate::connection::{Connection, Reply};
use crate::error::Error;
use crate::query::{Query, Resource};
use crate::sites::Members;
use crate::view::Part;

/// A MachineDeployment that is not part of a topology.
pub(super) struct Standalone;

impl PoolWriter for Standalone {
    fn resource(&self, executor: &Executor) -> Result<Resource, Error> {
        Ok(executor.cluster_api()?.0.deployments())
    }

    fn verbs_beside_patch(&self, creates: bool, deletes: bool) -> Vec<&'static str> {
        ["get"].into_iter().chain(object_verbs(creates, deletes)).collect()
    }

    /// Uses the API version of the plan, even if the cluster now serves a newer one.
    fn create<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        manifest: &'a Value,
        mode: Mode,
    ) -> Pending<'a, Reply> {
        let version = manifest["apiVersion"].as_str().unwrap_or("");
        Box::pin(post(
            executor,
            provider_resource(version, "MachineDeployment"),
            pool,
            manifest,
            mode,
        ))
    }

    /// Once the deployment is gone, an interrupted run could not find its templates. They are
    /// therefore deleted first, after a dry run has shown that the deployment can follow.
    fn delete<'a>(
        &'a self,
        executor: &'a Executor,
        pool: &'a Key,
        uid: &'a str,
    ) -> Pending<'a, Outcome> {
        Box::pin(async move {
            let (management, path) =
                (&executor.management, self.resource(executor)?.object_path(pool));
            let options = json!({"preconditions": {"uid": uid}});
            let trial = merged(&options, &json!({"dryRun": ["All"]}));
            let trial = outcome(&management.send(Method::DELETE, &path, Some(&trial)).await?);
            let deployment =
                management.get(&path, &format!("get MachineDeployment {pool}")).await?;
            let (Outcome::Done, Some(deployment)) = (&trial, deployment) else { return Ok(trial) };
            if let Some(failed) = executor.delete_templates(&deployment).await? {
                return Ok(failed);
            }
            Ok(outcome(&management.send(Method::DELETE, &path, Some(&options)).await?))
        })
    }
}

/// The lists that describe the MachineDeployments of a Cluster. `seen` names the providers' kinds.
pub(crate) async fn parts(
    connection: &Connection,
    kinds: CoreKinds,
    cluster: &Key,
    seen: &Snapshot,
) -> Result<Vec<Part>, Error> {
    let within = |resource| Query::within(resource, &cluster.namespace);
    let all = &seen.cluster_api;
    let templates = |pointer| all.all(Role::Deployment).map(move |made| (made, pointer));
    let references = (TEMPLATE_REFS.into_iter().flat_map(templates))
        .chain(all.cluster().map(|cluster| (cluster, CONTROL_PLANE_REF)))
        .filter_map(|(holder, pointer)| holder.manifest.pointer(pointer));
    let by_kind: BTreeMap<_, _> = references.map(|r| (r["kind"].as_str(), r)).collect();
    let providers = by_kind.values().map(|reference| referenced(connection, reference));
    let (machine_templates, others): (Vec<_>, Vec<_>) = (try_join_all(providers).await?)
        .into_iter()
        .flatten()
        .partition(|resource| resource.kind.ends_with("MachineTemplate"));

    let followed = [
        within(kinds.clusters()).named(&cluster.name),
        within(kinds.deployments()),
        within(kinds.machine_sets()),
        within(kinds.machines()).labelled(&format!("{CLUSTER_NAME}={}", cluster.name)),
    ];
    let followed = followed.into_iter().chain(machine_templates.into_iter().map(within));
    let once = [kinds.machine_pools(), kinds.health_checks()].into_iter().chain(others);
    let mut parts: Vec<_> = (followed.map(|query| Part::followed(connection, query, None)))
        .chain(once.map(|resource| Part::once(connection, within(resource))))
        .collect();
    for part in &mut parts {
        part.feed.members = Some(Members::Of(cluster.name.clone()));
    }
    Ok(parts)
}
