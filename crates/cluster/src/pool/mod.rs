//! The requests for each kind of pool: what is watched, how a pool is created, changed and deleted,
//! and which permissions that takes. Each kind has one module here. What a kind means is decided in
//! [`osstream_core::pool`].

pub(crate) mod hypershift;
pub(crate) mod karpenter;
pub(crate) mod machine_config_pool;
pub(crate) mod machine_deployment;
pub(crate) mod own;
mod scale_down;
mod writer;

use osstream_core::migration::{
    Goal, Outcome, Phase, PoolChange, Record, Removal, RemovalMethod, Rolling, Work, obstacles,
};
use osstream_core::model::{Coverage, Key, Name, PoolApi, Snapshot};
use osstream_core::pool::TemplateCopy;
use serde_json::Value;

use self::scale_down::ScaleDown;
use self::writer::PoolWriter;
use crate::actions::{Executor, STRICT_WRITE, outcome};
use crate::cluster_api::{CoreKinds, provider_resource};
use crate::connection::Reply;
use crate::error::Error;
use crate::feed::Feed;
use crate::query::{NODES, PODS, Query, VOLUMES};
use crate::view::Live;

/// Fails for a kind that is not cloned, resized or rolled.
fn writer(api: PoolApi) -> Result<&'static dyn PoolWriter, Error> {
    Ok(match api {
        PoolApi::HyperShift => &hypershift::HyperShift,
        PoolApi::Own => &own::Own,
        PoolApi::Deployment => &machine_deployment::Standalone,
        PoolApi::Topology => &machine_deployment::Topology,
        PoolApi::Group | PoolApi::Karpenter => {
            return Err(Error::NotWritten(api.info().object_kind));
        }
    })
}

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
    /// Done if the pool exists afterwards. The engine then checks the stream of the pool it sees.
    pub async fn create_pool(
        &self,
        pool: &Key,
        manifest: &Value,
        templates: &[TemplateCopy],
    ) -> Result<Outcome, Error> {
        let writer = writer(PoolApi::of(manifest))?;
        if let Some(failed) = self.copy_templates(manifest, templates, Mode::Real).await? {
            return Ok(failed);
        }
        let reply = writer.create(self, pool, manifest, Mode::Real).await?;
        let result = match outcome(&reply) {
            Outcome::Conflict if writer.conflict_means_exists() => Outcome::Done,
            Outcome::Gone => Outcome::Rejected(reply.message()),
            other => other,
        };
        // A rollback finds templates through their pool, so it would miss those of a refused pool.
        if matches!(result, Outcome::Rejected(_)) && !templates.is_empty() {
            self.delete_templates(manifest).await?;
        }
        Ok(result)
    }

    pub async fn change_pool(
        &self,
        api: PoolApi,
        pool: &Key,
        uid: &Name,
        change: &PoolChange,
    ) -> Result<Outcome, Error> {
        let patch = change.patch_for(api);
        let reply = writer(api)?.patch(self, pool, uid, &patch, Mode::Real).await?;
        let stored = reply.json();
        let revision = api.revision(&stored).or(stored["metadata"]["generation"].as_i64());
        Ok(match outcome(&reply) {
            Outcome::Done if !keeps_stream(&patch, &stored) => {
                Outcome::Rejected("the API server dropped spec.osImageStream".into())
            }
            Outcome::Done => Outcome::Stored { generation: revision.unwrap_or(0) },
            other => other,
        })
    }

    pub async fn remove(&self, removal: &Removal) -> Result<Outcome, Error> {
        let Removal { api, pool, uid, .. } = removal;
        let mut fresh = self.read_uncached().await?;
        removal.groups.iter().for_each(|it| fresh.follow_groups(&it.0));
        let obstacles = obstacles(&fresh, removal);
        if !obstacles.is_empty() {
            return Ok(Outcome::Obstructed(obstacles));
        }
        if let Some((_, writes)) = removal.groups.as_deref() {
            for write in writes {
                match self.write(write).await? {
                    Outcome::Done | Outcome::Gone => {}
                    other => return Ok(other),
                }
            }
            return Ok(Outcome::Done);
        }
        if matches!(removal.method, RemovalMethod::Shrink(_)) {
            if let Some(cause) = fresh.cluster_api.why_not_shrink(&pool.name) {
                return Ok(Outcome::Rejected(cause));
            }
            let excluded = fresh
                .nodes_of(&pool.name)
                .filter(|node| removal.excluded_from_scale_down.contains(&node.name));
            let marks = (excluded.map(|node| (node, ScaleDown::Exclude)))
                .chain(removal.nodes(&fresh).map(|node| (node, ScaleDown::First)));
            for (node, mark) in marks.collect::<Vec<_>>() {
                match self.mark_for_scale_down(writer(*api)?, node, mark).await? {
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
            RemovalMethod::Delete => writer(*api)?.delete(self, pool, uid).await,
        }
    }

    /// Lists without any cache. Nodes come before pods, so that no pod can reach a node that was
    /// seen cordoned and still be missing from the list of pods.
    async fn read_uncached(&self) -> Result<Snapshot, Error> {
        let of_guest = |resource| Feed::new(&self.guest, Query::all(resource));
        let machines = self.cluster_api().ok().map(|(kinds, cluster)| {
            let mut feed =
                Feed::new(&self.management, Query::within(kinds.machines(), &cluster.namespace));
            feed.members = Some(crate::sites::Members::Of(cluster.name.clone()));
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

    /// The verbs that a record's pools need, each on a resource in a namespace.
    pub fn pool_needs(
        &self,
        seen: &Snapshot,
        record: &Record,
    ) -> Result<Vec<(&'static str, Query)>, Error> {
        let (plan, goal) = (&record.plan, record.progress.goal);
        let deletes = record.may_remove_nodes();
        let mut needs = Vec::new();
        let mut need = |verb, resource, namespace: &Name| {
            let is_new =
                |(v, q): &(_, Query)| (*v, q.resource, &q.namespace) != (verb, resource, namespace);
            if needs.iter().all(is_new) {
                needs.push((verb, Query::within(resource, namespace)));
            }
        };
        if let Some(work) = plan.in_place() {
            for (verb, resource) in machine_config_pool::needs(seen, work) {
                need(verb, resource, &Name::default());
            }
        }
        if let Work::Rolling(Rolling { api, pool, .. }) = &plan.work {
            need("patch", writer(*api)?.resource(self)?, &pool.namespace);
        }
        for handover in plan.handovers() {
            if handover.groups.is_some() {
                for (verb, resource) in handover.templates.iter().flat_map(karpenter::needs) {
                    need(verb, resource, &Name::default());
                }
                continue;
            }
            let (writer, namespace) = (writer(handover.api)?, &handover.old.namespace);
            let resource = writer.resource(self)?;
            need("patch", resource, namespace);
            for verb in writer.verbs_beside_patch(handover.manifest.is_some(), deletes) {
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
            let reply = writer(*api)?.patch(self, pool, uid, patch, Mode::DryRun).await?;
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
            let reply = writer(api)?.create(self, pool, manifest, Mode::DryRun).await?;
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
        let patch = PoolChange::Pause(true).patch_for(*api);
        let reply = writer(*api)?.patch(&executor, pool, uid, &patch, Mode::Real).await?;
        match reply.status.is_success() {
            true => Ok(()),
            false => Err(self.connection.refusal(&reply, &format!("pause {}", api.object(pool)))),
        }
    }
}

fn keeps_stream(sent: &Value, stored: &Value) -> bool {
    let stream = |pool: &Value| pool["spec"]["osImageStream"]["name"].clone();
    stream(sent).is_null() || stream(sent) == stream(stored)
}
