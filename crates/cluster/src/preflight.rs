//! Finds out, before the first write, whether all the later ones will be allowed.

use futures::future::try_join_all;
use http::Method;
use osstream_core::migration::{Goal, Phase, PoolChange, Record, Work};
use osstream_core::model::Name;
use serde_json::{Value, json};

use crate::actions::STRICT_WRITE;
use crate::connection::Connection;
use crate::error::Error;
use crate::pools::{keeps_stream, pool_patch};
use crate::query::{
    CONFIG_MAPS, LEASES, MACHINES, NODE_POOLS, NODES, PODS, Query, Resource, VOLUMES,
};
use crate::view::View;

struct Need {
    verb: &'static str,
    query: Query,
    subresource: &'static str,
}

fn needs(resource: Resource, namespace: &str, verbs: &[&'static str]) -> Vec<Need> {
    verbs
        .iter()
        .map(|verb| Need { verb, query: Query::within(resource, namespace), subresource: "" })
        .collect()
}

impl View {
    /// Fails if the record belongs to other clusters, if a permission is missing, or if the API
    /// server would refuse or alter the pool that the plan writes. Changes nothing.
    pub async fn preflight(&self, record: &Record) -> Result<(), Error> {
        require_same(&self.management, &record.clusters.management, &self.ids.management)?;
        require_same(&self.guest, &record.clusters.hosted, &self.ids.hosted)?;
        let (mut management, mut guest) = self.needs_of(record);
        for feed in &self.feeds {
            let side = if feed.query.namespace.is_empty() { &mut guest } else { &mut management };
            side.push(Need { verb: "watch", query: feed.query.clone(), subresource: "" });
        }
        futures::try_join!(require(&self.management, management), require(&self.guest, guest))?;
        match record.progress.goal {
            Goal::Rollback => Ok(()),
            _ => self.dry_run(record).await,
        }
    }

    /// What the management and the hosted cluster must allow.
    fn needs_of(&self, record: &Record) -> (Vec<Need>, Vec<Need>) {
        let (mut management, mut guest) = (Vec::new(), Vec::new());
        let (plan, goal) = (&record.plan, record.progress.goal);
        if !record.is_rolling() {
            guest.extend(needs(NODES, "", &["get", "patch"]));
            guest.push(Need { verb: "create", query: Query::all(PODS), subresource: "eviction" });
        }
        let Some(cluster) = plan.cluster() else { return (management, guest) };
        let namespace = &*cluster.namespace;
        management.extend(needs(
            CONFIG_MAPS,
            namespace,
            &["list", "get", "create", "update", "delete"],
        ));
        management.extend(needs(LEASES, namespace, &["get", "create", "update", "delete"]));
        management.extend(needs(NODE_POOLS, namespace, &["patch"]));
        if plan.handovers().iter().any(|handover| handover.manifest.is_some()) {
            management.extend(needs(NODE_POOLS, namespace, &["create"]));
        }
        if let Work::SideBySide { keep, .. } = &plan.work
            && matches!(goal, Goal::Finish | Goal::Rollback)
        {
            management.extend(needs(NODE_POOLS, namespace, &["delete"]));
            guest.extend(needs(VOLUMES, "", &["list"]));
            let machine = self.snapshot.nodes.values().find_map(|node| node.machine.as_ref());
            if let Some(machine) = machine.filter(|_| keep.is_some() && goal == Goal::Finish) {
                management.extend(needs(MACHINES, &machine.namespace, &["patch"]));
            }
        }
        (management, guest)
    }

    async fn dry_run(&self, record: &Record) -> Result<(), Error> {
        let mut writes = Vec::new();
        if let (Work::Rolling { pool, uid, patch, .. }, Phase::Rolling) =
            (&record.plan.work, record.progress.phase)
        {
            let patch = pool_patch(uid, &PoolChange::Spec(patch.clone()));
            let exists = self.snapshot.node_pools.get(pool).is_some_and(|live| live.uid == *uid);
            writes
                .extend(exists.then(|| (pool, Method::PATCH, NODE_POOLS.object_path(pool), patch)));
        }
        for handover in record.plan.handovers().iter().filter(|_| record.sequence == 0) {
            let path = NODE_POOLS.path(&handover.new.namespace);
            writes.extend(
                handover
                    .manifest
                    .clone()
                    .map(|manifest| (&handover.new, Method::POST, path, manifest)),
            );
        }
        for (pool, method, path, body) in writes {
            let url = format!("{path}?dryRun=All&{STRICT_WRITE}");
            let reply = self.management.send(method, &url, Some(&body)).await?;
            let is_unknown_field = reply.message().contains("unknown field \"spec.osImageStream\"");
            if is_unknown_field
                || (reply.status.is_success() && !keeps_stream(&body, &reply.json()))
            {
                return Err(Error::StreamDropped(pool.clone()));
            }
            if !reply.status.is_success() {
                return Err(self.management.refusal(&reply, &format!("write NodePool {pool}")));
            }
        }
        Ok(())
    }
}

fn require_same(
    connection: &Connection,
    recorded: &Option<Name>,
    found: &Option<Name>,
) -> Result<(), Error> {
    match (recorded, found) {
        (Some(recorded), Some(found)) if recorded != found => Err(Error::WrongCluster {
            cluster: connection.label.clone(),
            cause: format!(
                "the migration began in one whose kube-system has UID {recorded}, not {found}"
            ),
        }),
        _ => Ok(()),
    }
}

async fn require(connection: &Connection, needs: Vec<Need>) -> Result<(), Error> {
    let answers = try_join_all(needs.iter().map(|need| is_allowed(connection, need))).await?;
    let describe = |need: &Need| match need.subresource {
        "" => need.query.describe(need.verb),
        subresource => format!("{}/{subresource}", need.query.describe(need.verb)),
    };
    let denied: Vec<_> = needs
        .iter()
        .zip(answers)
        .filter(|(_, allowed)| !allowed)
        .map(|(n, _)| describe(n))
        .collect();
    match denied.is_empty() {
        true => Ok(()),
        false => Err(Error::Forbidden { cluster: connection.label.clone(), denied }),
    }
}

/// A server that will not say is given the benefit of the doubt; the write itself then decides.
async fn is_allowed(connection: &Connection, need: &Need) -> Result<bool, Error> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {
            "verb": need.verb,
            "group": need.query.resource.group(),
            "resource": need.query.resource.plural,
            "subresource": need.subresource,
            "namespace": need.query.namespace,
        }},
    });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let reply = connection.send(Method::POST, path, Some(&review)).await?;
    Ok(reply.json()["status"]["allowed"] != Value::Bool(false))
}
