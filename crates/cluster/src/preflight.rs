//! Finds out, before the first write, whether all the later ones will be allowed.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use http::Method;
use osstream_core::migration::{Goal, Record, Work};
use osstream_core::model::{Name, Right, Snapshot};
use serde_json::{Value, json};

use crate::calls::Caller;
use crate::connection::Connection;
use crate::error::Error;
use crate::eviction_lease;
use crate::query::{BUDGETS, CONFIG_MAPS, LEASES, NODES, PODS, Query, Resource, VOLUMES};
use crate::view::View;

struct Need {
    verb: &'static str,
    query: Query,
    subresource: &'static str,
    /// Empty for every object.
    name: &'static str,
}

fn needs(resource: Resource, namespace: &str, verbs: &[&'static str]) -> Vec<Need> {
    verbs
        .iter()
        .map(|verb| Need {
            verb,
            query: Query::within(resource, namespace),
            subresource: "",
            name: "",
        })
        .collect()
}

fn eviction() -> Need {
    Need { verb: "create", query: Query::all(PODS), subresource: "eviction", name: "" }
}

/// The permissions for a surge that the user lacks. Empty if they may not evict either: they are
/// then only planning a move that someone else will run.
pub(crate) async fn denied_to_surge(
    guest: &Connection,
    seen: &Snapshot,
) -> Result<BTreeSet<Right>, Error> {
    if !is_allowed(guest, &eviction()).await? {
        return Ok(BTreeSet::new());
    }
    let on_openshift: &[_] = if seen.cluster_version.is_some() { &["delete"] } else { &[] };
    let rights = [
        (Right::PatchPods, needs(PODS, "", &["get", "patch"])),
        (Right::DeletePods, needs(PODS, "", on_openshift)),
        (Right::WriteBudgets, needs(BUDGETS, "", &["get", "create", "delete"])),
    ];
    let needs =
        rights.iter().flat_map(|(right, needs)| needs.iter().map(move |need| (*right, need)));
    let denied = needs.map(async |(right, need)| {
        Ok::<_, Error>((!is_allowed(guest, need).await?).then_some(right))
    });
    Ok(try_join_all(denied).await?.into_iter().flatten().collect())
}

impl View {
    /// Fails if the record belongs to other clusters, if a permission is missing, or if the API
    /// server would refuse or alter the pool that the plan writes. Changes nothing.
    pub async fn preflight(&self, record: &Record) -> Result<(), Error> {
        require_same(&self.management, &record.clusters.management, &self.ids.management)?;
        require_same(&self.guest, &record.clusters.hosted, &self.ids.hosted)?;
        let (mut management, mut guest) = self.needs_of(record);
        let of_pools = self.executor().pool_needs(&self.snapshot, record)?.into_iter();
        management.extend(of_pools.map(|(verb, query)| Need {
            verb,
            query,
            subresource: "",
            name: "",
        }));
        for feed in &self.feeds {
            let side = if feed.query.namespace.is_empty() { &mut guest } else { &mut management };
            side.push(Need { verb: "watch", query: feed.query.clone(), subresource: "", name: "" });
        }
        futures::try_join!(require(&self.management, management), require(&self.guest, guest))?;
        if let Some(caller) = Caller::beside(&self.management, record) {
            caller.preflight(record).await?;
        }
        match record.progress.goal {
            Goal::Rollback => Ok(()),
            _ => self.executor().try_pool_writes(&self.snapshot, record).await,
        }
    }

    /// What the management and the hosted cluster must allow.
    fn needs_of(&self, record: &Record) -> (Vec<Need>, Vec<Need>) {
        let (mut management, mut guest) = (Vec::new(), Vec::new());
        let plan = &record.plan;
        if !record.is_rolling() || plan.gates().is_some() {
            guest.extend(needs(NODES, "", &["get", "patch"]));
            guest.push(eviction());
        }
        if plan.watched && plan.drains_itself() {
            guest.extend(needs(LEASES, eviction_lease::NAMESPACE, &["create"]));
            let named = needs(LEASES, eviction_lease::NAMESPACE, &["get", "update"]).into_iter();
            guest.extend(named.map(|need| Need { name: eviction_lease::NAME, ..need }));
        }
        let Some(home) = plan.pools().first().map(|pool| Record::home_of(pool)) else {
            return (management, guest);
        };
        let namespace = &*home.namespace;
        management.extend(needs(
            CONFIG_MAPS,
            namespace,
            &["list", "get", "create", "update", "delete"],
        ));
        management.extend(needs(LEASES, namespace, &["get", "create", "update", "delete"]));
        if matches!(plan.work, Work::SideBySide(_)) && record.may_remove_nodes() {
            guest.extend(needs(VOLUMES, "", &["list"]));
        }
        (management, guest)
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

/// Counts as allowed unless the server explicitly denies it. The write itself then decides.
async fn is_allowed(connection: &Connection, need: &Need) -> Result<bool, Error> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {
            "verb": need.verb,
            "group": need.query.resource.group(),
            "resource": need.query.resource.plural,
            "subresource": need.subresource,
            "name": need.name,
            "namespace": need.query.namespace,
        }},
    });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let reply = connection.send(Method::POST, path, Some(&review)).await?;
    Ok(reply.json()["status"]["allowed"] != Value::Bool(false))
}
