//! The writes that create, change and remove pools of machines.

use http::{Method, StatusCode};
use osstream_core::merge_patch::merged;
use osstream_core::migration::{
    Goal, Outcome, Phase, PoolChange, Record, Removal, RemovalMethod, Rolling, TemplateCopy, Work,
    obstacles,
};
use osstream_core::model::{Coverage, Key, Name, PoolApi, Snapshot, labels};
use serde_json::{Value, json};

use crate::actions::{Executor, STRICT_WRITE, outcome};
use crate::cluster_api::{CoreKinds, Writer, provider_resource};
use crate::connection::Reply;
use crate::error::Error;
use crate::feed::Feed;
use crate::marks::Mark;
use crate::query::{NODE_POOLS, NODES, OWN_POOLS, PODS, Query, Resource, VOLUMES};
use crate::view::Live;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Real,
    DryRun,
}

impl Mode {
    pub fn url(self, path: &str) -> String {
        match self {
            Self::Real => format!("{path}?{STRICT_WRITE}"),
            Self::DryRun => format!("{path}?dryRun=All&{STRICT_WRITE}"),
        }
    }
}

impl Executor {
    fn writer(&self) -> Result<Writer<'_>, Error> {
        let known = self.workload.as_ref().and_then(|w| Some((w.kinds?, &w.cluster)));
        let (kinds, cluster) = known.ok_or_else(|| Error::Forbidden {
            cluster: self.management.label.clone(),
            denied: vec!["list machinedeployments.cluster.x-k8s.io".into()],
        })?;
        Ok(Writer { connection: &self.management, kinds, cluster })
    }

    /// What is written for a pool of this API.
    fn resource(&self, api: PoolApi) -> Result<Resource, Error> {
        Ok(match api {
            PoolApi::HyperShift => NODE_POOLS,
            PoolApi::Own => OWN_POOLS,
            PoolApi::Deployment => self.writer()?.kinds.deployments(),
            PoolApi::Topology => self.writer()?.kinds.clusters(),
        })
    }

    /// The engine reads the stream back from the pool that it then sees.
    pub async fn create_pool(
        &self,
        pool: &Key,
        manifest: &Value,
        templates: &[TemplateCopy],
    ) -> Result<Outcome, Error> {
        if let Some(failed) = self.copy_templates(manifest, templates, Mode::Real).await? {
            return Ok(failed);
        }
        let reply = self.post_pool(pool, manifest, Mode::Real).await?;
        let result = match outcome(&reply) {
            // For a topology, a conflict is with another writer of the Cluster.
            Outcome::Conflict if PoolApi::of(manifest) != PoolApi::Topology => Outcome::Done,
            Outcome::Gone => Outcome::Rejected(reply.message()),
            other => other,
        };
        // No rollback would find templates that no deployment names.
        if matches!(result, Outcome::Rejected(_)) && !templates.is_empty() {
            self.writer()?.delete_templates(manifest).await?;
        }
        Ok(result)
    }

    async fn copy_templates(
        &self,
        manifest: &Value,
        templates: &[TemplateCopy],
        mode: Mode,
    ) -> Result<Option<Outcome>, Error> {
        let migration = &manifest["metadata"]["annotations"][labels::MIGRATION];
        for copy in templates {
            if let Some(failed) = self.writer()?.copy_template(copy, migration, mode).await? {
                return Ok(Some(failed));
            }
        }
        Ok(None)
    }

    async fn post_pool(&self, pool: &Key, manifest: &Value, mode: Mode) -> Result<Reply, Error> {
        let resource = match PoolApi::of(manifest) {
            PoolApi::Topology => {
                let add = |_: &str, entry: Option<Value>| match entry {
                    Some(_) => Err(StatusCode::OK),
                    None => Ok(Some(manifest.clone())),
                };
                return self.writer()?.edit_entry(pool, mode, add).await;
            }
            // In the version that it was planned in, which the cluster may since have surpassed.
            PoolApi::Deployment => provider_resource(
                manifest["apiVersion"].as_str().unwrap_or(""),
                "MachineDeployment",
            ),
            api => self.resource(api)?,
        };
        let url = mode.url(&resource.path(&pool.namespace));
        self.management.send(Method::POST, &url, Some(manifest)).await
    }

    pub async fn change_pool(
        &self,
        api: PoolApi,
        pool: &Key,
        uid: &Name,
        change: &PoolChange,
    ) -> Result<Outcome, Error> {
        let reply = self.patch_pool(api, pool, uid, change, Mode::Real).await?;
        let stored = reply.json();
        // As `NodePool::revision` reads it.
        let version =
            stored["metadata"]["resourceVersion"].as_str().filter(|_| api.is_deployment());
        let revision =
            version.and_then(|v| v.parse().ok()).or(stored["metadata"]["generation"].as_i64());
        Ok(match outcome(&reply) {
            Outcome::Done if !keeps_stream(&change.patch(), &stored) => {
                Outcome::Rejected("the API server dropped spec.osImageStream".into())
            }
            Outcome::Done => Outcome::Stored { generation: revision.unwrap_or(0) },
            other => other,
        })
    }

    /// With the UID, which cannot change, so that a pool made anew under the name refuses it.
    async fn patch_pool(
        &self,
        api: PoolApi,
        pool: &Key,
        uid: &Name,
        change: &PoolChange,
        mode: Mode,
    ) -> Result<Reply, Error> {
        let mut patch = change.patch_for(api);
        if api == PoolApi::Topology {
            let edit = |found: &str, entry| Ok(Some(merged(&same(found, uid, entry)?, &patch)));
            return self.writer()?.edit_entry(pool, mode, edit).await;
        }
        patch["metadata"]["uid"] = json!(uid);
        let url = mode.url(&self.resource(api)?.object_path(pool));
        self.management.send(Method::PATCH, &url, Some(&patch)).await
    }

    pub async fn remove(&self, removal: &Removal) -> Result<Outcome, Error> {
        let Removal { api, pool, uid, .. } = removal;
        let fresh = self.read_afresh().await?;
        let obstacles = obstacles(&fresh, removal);
        if !obstacles.is_empty() {
            return Ok(Outcome::Obstructed(obstacles));
        }
        if matches!(removal.method, RemovalMethod::Shrink(_)) {
            if let Some(cause) = fresh.cluster_api.why_not_shrink(&pool.name) {
                return Ok(Outcome::Rejected(cause));
            }
            let spared = fresh
                .nodes_of(&pool.name)
                .filter(|node| removal.excluded_from_scale_down.contains(&node.name));
            let marks = (spared.map(|node| (node, Mark::Stay)))
                .chain(removal.nodes(&fresh).map(|node| (node, Mark::Go)));
            for (node, mark) in marks.collect::<Vec<_>>() {
                match self.mark(*api, node, mark).await? {
                    Outcome::Done => {}
                    other => return Ok(other),
                }
            }
        }
        match removal.method {
            _ if removal.by_git => Ok(Outcome::Done),
            RemovalMethod::Shrink(size) => {
                self.change_pool(*api, pool, uid, &PoolChange::Size(size)).await
            }
            RemovalMethod::Delete => self.delete_pool(*api, pool, uid).await,
        }
    }

    async fn delete_pool(&self, api: PoolApi, pool: &Key, uid: &Name) -> Result<Outcome, Error> {
        if api == PoolApi::Topology {
            let take_out = |found: &str, entry| same(found, uid, entry).map(|_| None);
            return Ok(outcome(&self.writer()?.edit_entry(pool, Mode::Real, take_out).await?));
        }
        let path = self.resource(api)?.object_path(pool);
        let options = json!({"preconditions": {"uid": uid}});
        // Once the deployment is gone, a run that was cut short could not find its templates. So
        // they go first, but only when it is certain that the deployment can follow.
        if api == PoolApi::Deployment {
            let trial = merged(&options, &json!({"dryRun": ["All"]}));
            let trial = outcome(&self.management.send(Method::DELETE, &path, Some(&trial)).await?);
            let request = format!("get MachineDeployment {pool}");
            let deployment = self.management.get(&path, &request).await?;
            let (Outcome::Done, Some(deployment)) = (&trial, deployment) else { return Ok(trial) };
            if let Some(failed) = self.writer()?.delete_templates(&deployment).await? {
                return Ok(failed);
            }
        }
        Ok(outcome(&self.management.send(Method::DELETE, &path, Some(&options)).await?))
    }

    /// Nodes before pods: once a node is seen cordoned, no pod can arrive after the second list.
    async fn read_afresh(&self) -> Result<Snapshot, Error> {
        let of_guest = |resource| Feed::new(&self.guest, Query::all(resource));
        let machines = self.writer().ok().map(|writer| {
            let mut feed = Feed::new(
                &self.management,
                Query::within(writer.kinds.machines(), &writer.cluster.namespace),
            );
            feed.members = Some(crate::sites::Members::Of(writer.cluster.name.clone()));
            feed
        });
        let mut objects = Vec::new();
        for mut feed in [NODES, PODS, VOLUMES].map(of_guest).into_iter().chain(machines) {
            if feed.list().await? != Coverage::Complete {
                let denied = vec![feed.query.describe("list")];
                return Err(Error::Forbidden { cluster: feed.connection.label.clone(), denied });
            }
            objects.extend(feed.objects.into_values());
        }
        Ok(objects.into_iter().collect())
    }

    pub(crate) fn has_machines(&self, api: PoolApi) -> bool {
        api != PoolApi::Own || self.workload.is_some()
    }

    /// The verbs that a record's pools need, each on a resource in a namespace.
    pub fn pool_needs(
        &self,
        seen: &Snapshot,
        record: &Record,
    ) -> Result<Vec<(&'static str, Query)>, Error> {
        let (plan, goal) = (&record.plan, record.progress.goal);
        let ends = record.may_remove_nodes();
        let mut needs = Vec::new();
        let mut need = |verb, resource, namespace: &Name| {
            let is_new =
                |(v, q): &(_, Query)| (*v, q.resource, &q.namespace) != (verb, resource, namespace);
            if needs.iter().all(is_new) {
                needs.push((verb, Query::within(resource, namespace)));
            }
        };
        if let Work::Rolling(Rolling { api, pool, .. }) = &plan.work {
            need("patch", self.resource(*api)?, &pool.namespace);
        }
        for handover in plan.handovers() {
            let (resource, namespace) = (self.resource(handover.api)?, &handover.old.namespace);
            need("patch", resource, namespace);
            let verbs = [
                ("get", handover.api.is_deployment()),
                ("create", handover.manifest.is_some() && handover.api != PoolApi::Topology),
                ("delete", ends && handover.api != PoolApi::Topology),
            ];
            for (verb, _) in verbs.into_iter().filter(|(_, is_needed)| *is_needed) {
                need(verb, resource, namespace);
                for copy in &handover.templates {
                    need(verb, provider_resource(&copy.api_version, &copy.kind), namespace);
                }
            }
            let keeps = plan.keep().is_some();
            let machine = seen.nodes_of(&handover.old.name).find_map(|node| node.machine.as_ref());
            if let Some(machine) =
                machine.filter(|_| plan.policy.retire_early || (keeps && goal == Goal::Finish))
            {
                need("patch", CoreKinds::NEWEST_FIRST[0].machines(), &machine.namespace);
            }
        }
        Ok(needs)
    }

    /// Fails if the API server would refuse or alter the pools that a record has yet to write.
    pub async fn try_pool_writes(&self, seen: &Snapshot, record: &Record) -> Result<(), Error> {
        if let (Work::Rolling(Rolling { api, pool, uid, patch, .. }), Phase::Rolling) =
            (&record.plan.work, record.progress.phase)
            && seen.node_pools.get(pool).is_some_and(|live| live.uid == *uid)
        {
            let change = PoolChange::Spec(patch.clone());
            let reply = self.patch_pool(*api, pool, uid, &change, Mode::DryRun).await?;
            self.require_stored(*api, pool, patch, &reply)?;
        }
        for handover in record.plan.handovers().iter().filter(|_| record.sequence == 0) {
            let Some(manifest) = &handover.manifest else { continue };
            let (api, pool) = (handover.api, &handover.new);
            let failed = self.copy_templates(manifest, &handover.templates, Mode::DryRun).await?;
            if let Some(Outcome::Rejected(cause)) = failed {
                return Err(Error::Refused {
                    cluster: self.management.label.clone(),
                    request: format!("copy the templates of {}", api.object(&handover.old)),
                    cause,
                    is_transient: false,
                });
            }
            let reply = self.post_pool(pool, manifest, Mode::DryRun).await?;
            self.require_stored(api, pool, manifest, &reply)?;
        }
        Ok(())
    }

    fn require_stored(
        &self,
        api: PoolApi,
        pool: &Key,
        sent: &Value,
        reply: &Reply,
    ) -> Result<(), Error> {
        let is_unknown_field = reply.message().contains("unknown field \"spec.osImageStream\"");
        if is_unknown_field || (reply.status.is_success() && !keeps_stream(sent, &reply.json())) {
            return Err(Error::StreamDropped(pool.clone()));
        }
        match reply.status.is_success() {
            true => Ok(()),
            false => Err(self.management.refusal(reply, &format!("write {}", api.object(pool)))),
        }
    }
}

impl Live {
    /// Stops a pool's own roll-out for a paused record, whether or not a driver is running.
    pub async fn pause_rolling_pool(&self, record: &Record) -> Result<(), Error> {
        if let Some(work) = record.plan.in_place() {
            return self.pause_config_pools(record, work).await;
        }
        let Work::Rolling(Rolling { api, pool, uid, .. }) = &record.plan.work else {
            return Ok(());
        };
        if !record.progress.pool_paused {
            return Ok(());
        }
        let management = self.connection.clone();
        let executor = Executor { guest: management.clone(), management, workload: None };
        let reply =
            executor.patch_pool(*api, pool, uid, &PoolChange::Pause(true), Mode::Real).await?;
        match reply.status.is_success() {
            true => Ok(()),
            false => Err(self.connection.refusal(&reply, &format!("pause NodePool {pool}"))),
        }
    }
}

/// A topology's entry, if it is there and its Cluster is still the one that was planned for.
fn same(found: &str, uid: &str, entry: Option<Value>) -> Result<Value, StatusCode> {
    entry.filter(|_| found == uid).ok_or(StatusCode::NOT_FOUND)
}

fn keeps_stream(sent: &Value, stored: &Value) -> bool {
    let stream = |pool: &Value| pool["spec"]["osImageStream"]["name"].clone();
    stream(sent).is_null() || stream(sent) == stream(stored)
}
