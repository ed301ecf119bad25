//! Reads a live cluster into snapshots.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use osstream_core::migration::{ClusterIds, Plan, Record};
use osstream_core::model::{
    AppOperator, Coverage, ExcerptKind, Key, Kind, Object, Snapshot, labels,
};
use osstream_core::plan::Pool;
use osstream_ingest::SnapshotWriter;

use crate::actions::Executor;
use crate::calls::Reach;
use crate::catalog;
use crate::cluster_api::{CoreKinds, Workload};
use crate::connection::{Access, Connection};
use crate::error::Error;
use crate::feed::Feed;
use crate::hosted::{self, KubeconfigSecret};
use crate::pool::{hypershift, karpenter};
use crate::preflight;
use crate::query::{
    ADMISSION_RESOURCES, BUILDS, CATALOGS, CLUSTER_VERSIONS, CONFIG_MAPS, EVENTS, LAYERS,
    MACHINE_CONFIG_POOLS, NODE_POOLS, NODES, POD_RESOURCES, Query, SECRETS, SERVICES, resource,
};
use crate::sites::{OtherPools, Site};

/// How much of a cluster to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Pools and nodes, for `status`.
    Nodes,
    /// All that a running migration or drain follows.
    Services,
    /// [`Self::Services`] and the configuration of hosts, for `plan`.
    Everything,
}

/// The cluster that the kubeconfig names, and through it any hosted ones.
pub struct Live {
    pub(crate) connection: Connection,
    access: Access,
}

/// A snapshot of one cluster, with what is needed to start watching it.
pub struct View {
    pub snapshot: Snapshot,
    pub ids: ClusterIds,
    /// Where the pools are, and where the nodes are. The same for a cluster that is not hosted.
    pub(crate) management: Connection,
    pub(crate) guest: Connection,
    workload: Option<Workload>,
    pub(crate) feeds: Vec<Feed>,
}

impl View {
    pub(crate) fn executor(&self) -> Executor {
        let (management, guest) = (self.management.clone(), self.guest.clone());
        Executor { management, guest, workload: self.workload.clone() }
    }

    /// Marks the lists as stale if the record has had a driver before, since that driver may still
    /// have been writing while they were read. They are then listed again.
    pub fn for_driver_of(mut self, record: &Record) -> Self {
        record.plan.follow_groups(&mut self.snapshot);
        if record.sequence > 0 {
            self.feeds.iter_mut().for_each(Feed::expire);
        }
        self
    }

    /// The Docker config in a pull secret. `None` if it is missing, or may not be read.
    pub async fn pull_secret(&self, key: &Key) -> Option<Vec<u8>> {
        let request = format!("get Secret {key}");
        let secret = self.guest.get(&SECRETS.object_path(key), &request).await.ok()??;
        let data =
            [".dockerconfigjson", ".dockercfg"].iter().find_map(|it| secret["data"][it].as_str());
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, data?).ok()
    }

    /// Frees the memory that only watching needs, to make room for a rehearsal.
    pub fn frozen(mut self) -> Frozen {
        for feed in &mut self.feeds {
            *feed = Feed::new(&feed.connection, feed.query.clone());
        }
        Frozen(self)
    }
}

/// A view that can no longer be watched.
pub struct Frozen(View);

impl std::ops::Deref for Frozen {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}

/// One list of a view.
pub(crate) struct Part {
    pub feed: Feed,
    covers: Option<Kind>,
    is_followed: bool,
}

impl Part {
    pub fn once(connection: &Connection, query: Query) -> Self {
        Self { feed: Feed::new(connection, query), covers: None, is_followed: false }
    }

    pub fn followed(connection: &Connection, query: Query, covers: Option<Kind>) -> Self {
        Self { covers, is_followed: true, ..Self::once(connection, query) }
    }

    /// Whether a command must fail if this list is forbidden.
    fn is_essential(&self) -> bool {
        matches!(self.covers, Some(Kind::Node | Kind::Pod | Kind::Budget))
            || self.feed.query.resource == NODE_POOLS
            || CoreKinds::is_essential(self.feed.query.resource)
    }
}

impl Live {
    pub async fn connect(access: &Access) -> Result<Self, Error> {
        Ok(Self { connection: Connection::open(access).await?, access: access.clone() })
    }

    /// For a caller that has a client already. It must not retry a 429, which is a budget's answer.
    pub fn from_client(client: kube::Client) -> Self {
        Self { connection: Connection::from_client(client), access: Access::default() }
    }

    /// For the operator: every request is made as this account, and `reach` limits what else is
    /// called for it, the API servers of hosted clusters included.
    pub fn acting_as(own: &Connection, account: &Key, reach: Reach) -> Result<Self, Error> {
        Ok(Self { connection: own.acting_as(account, reach)?, access: Access::default() })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The pools, their streams and the migration records: one snapshot for each hosted cluster, then
    /// one for the cluster itself if it has pools or hosts none. Enough to know which to [`Live::open`].
    pub async fn inventory(&self, namespace: Option<&str>) -> Result<Vec<Snapshot>, Error> {
        let mut pools =
            Feed::new(&self.connection, Query::within(NODE_POOLS, namespace.unwrap_or("")));
        let mut own = Feed::new(&self.connection, Query::all(MACHINE_CONFIG_POOLS));
        let others = async { Ok(self.other_pools(namespace.unwrap_or("")).await) };
        let (mut coverage, own_coverage, others) =
            futures::try_join!(pools.list(), own.list(), others)?;
        let others =
            OtherPools::beside(others, !pools.objects.is_empty() || !own.objects.is_empty())?;
        if coverage == Coverage::Forbidden && namespace.is_none() {
            pools.query = Query::within(NODE_POOLS, self.connection.client().default_namespace());
            coverage = pools.list().await?;
        }
        // Authorization comes before routing, so a 403 may be for a kind that does not exist.
        let denied = [(&pools, coverage), (&own, own_coverage.clone())].into_iter();
        let denied: Vec<_> =
            denied.filter(|(_, c)| *c == Coverage::Forbidden).map(|(f, _)| &f.query).collect();
        // Groups are known only by their nodes. OpenShift's own nodes are in MachineConfigPools.
        let mut nodes = Feed::new(&self.connection, Query::all(NODES));
        if own.objects.is_empty() {
            nodes.list().await?;
        }
        let nodes: Snapshot = nodes.objects.into_values().collect();
        let has_pools = !pools.objects.is_empty() || !own.objects.is_empty() || !others.is_empty();
        if !has_pools && nodes.node_pools.is_empty() {
            let mut served = Vec::new();
            for query in denied {
                let path = format!("/apis/{}", query.resource.api_version);
                if nodes.nodes.is_empty()
                    || self.connection.get(&path, "discover kinds").await?.is_some()
                {
                    served.push(query.describe("list"));
                }
            }
            if !served.is_empty() {
                return Err(Error::Forbidden {
                    cluster: self.connection.label.clone(),
                    denied: served,
                });
            }
        }
        let has_groups = !nodes.node_pools.is_empty() || (!has_pools && !nodes.nodes.is_empty());

        let local = others.local_namespaces();
        let mut hosted = others.workloads;
        for object in pools.objects.into_values() {
            if let Object::NodePool(pool) = &object {
                hosted.entry(pool.key.sibling(pool.cluster.clone())).or_default().insert(object);
            }
        }
        let namespaces: BTreeSet<_> =
            hosted.keys().map(|key| key.namespace.clone()).chain(local.clone()).collect();
        let mut records: Vec<_> = (namespaces.iter())
            .map(|namespace| Feed::new(&self.connection, records_in(namespace)))
            .collect();
        try_join_all(records.iter_mut().map(Feed::list)).await?;
        for (key, snapshot) in &mut hosted {
            let beside = records.iter().filter(|feed| feed.query.namespace == key.namespace);
            snapshot.extend(beside.flat_map(|feed| feed.objects.values().cloned()));
        }
        let mut own_records = Feed::new(&self.connection, config_pool_records());
        let mut catalog = Feed::new(&self.connection, Query::all(CATALOGS));
        if own_coverage == Coverage::Complete {
            futures::try_join!(own_records.list(), catalog.list())?;
        } else if has_groups {
            own_records.list().await?;
        }
        let beside = records.iter().filter(|feed| local.contains(&feed.query.namespace));
        let local =
            others.local.into_iter().chain(beside.flat_map(|feed| feed.objects.values().cloned()));
        let has_config_pools = !own.objects.is_empty();
        let own: Vec<_> = own
            .objects
            .into_values()
            .chain(local)
            .chain(own_records.objects.into_values())
            .chain(nodes.nodes.into_values().filter(|_| has_groups).map(Object::Node))
            .chain(catalog.objects.into_values().filter(|_| has_config_pools))
            .collect();
        let mut own = (hosted.is_empty() || !own.is_empty()).then(|| own.into_iter().collect());
        own.iter_mut().for_each(Record::follow_stored_groups);
        Ok(hosted.into_values().chain(own).collect())
    }

    /// Reads a hosted cluster with its pools, or with `None` the cluster itself.
    pub async fn open(&self, hosted: Option<&Key>, depth: Depth) -> Result<View, Error> {
        let site = self.site(hosted).await?;
        let guest = self.guest(&site).await?;
        let mut parts = self.parts_of(&site, depth).await?;
        parts.extend(guest_parts(&guest, depth));
        let (mut snapshot, management_id, hosted_id) = futures::try_join!(
            read(&mut parts),
            hosted::identity(&self.connection),
            hosted::identity(&guest)
        )?;
        hosted::require_right_cluster(&guest, &site, &snapshot)?;
        let mut more = operator_parts(&guest, snapshot.pods().filter_map(|pod| pod.operator));
        if site.key().is_none() && depth != Depth::Services {
            more.extend(karpenter::parts(&guest, &snapshot));
        }
        let theirs = read(&mut more).await?;
        snapshot.extend(more.iter().flat_map(|part| part.feed.objects.values().cloned()));
        snapshot.forbidden.extend(theirs.forbidden);
        parts.extend(more);
        Record::follow_stored_groups(&mut snapshot);
        if depth >= Depth::Services {
            snapshot.denied = preflight::denied_to_surge(&guest, &snapshot).await?;
        }
        Ok(View {
            snapshot,
            ids: ClusterIds { management: management_id, hosted: hosted_id },
            management: self.connection.clone(),
            guest,
            workload: site.workload(),
            feeds: parts
                .into_iter()
                .filter(|part| part.is_followed)
                .map(|part| part.feed)
                .collect(),
        })
    }

    /// Reads all that a plan for these pools needs, and makes its dry runs.
    pub async fn open_to_plan(&self, hosted: Option<&Key>, pools: &[Pool]) -> Result<View, Error> {
        let mut view = self.open(hosted, Depth::Everything).await?;
        view.try_admission(&Pool::node_names(pools, &view.snapshot)).await?;
        Ok(view)
    }

    /// Reads everything that the engine watches while it runs this plan.
    pub async fn open_for(&self, plan: &Plan) -> Result<View, Error> {
        let needs_more = plan.in_place().is_some() || plan.has_groups();
        self.open(
            plan.cluster().as_ref(),
            if needs_more { Depth::Everything } else { Depth::Services },
        )
        .await
    }

    /// What the management cluster alone knows of a hosted cluster that cannot be reached.
    pub async fn pools_of(&self, hosted: &Key) -> Result<Snapshot, Error> {
        read(&mut self.parts_of(&self.site(Some(hosted)).await?, Depth::Nodes).await?).await
    }

    /// Reads enough to pause or roll back this plan, even if its hosted cluster cannot be reached.
    pub async fn pools_for(&self, plan: &Plan) -> Result<Snapshot, Error> {
        match plan.cluster() {
            Some(hosted) => self.pools_of(&hosted).await,
            None => Ok(self.open(None, Depth::Nodes).await?.snapshot),
        }
    }

    /// Adds everything that [`Live::open`] would read to a snapshot file.
    pub async fn save(
        &self,
        hosted: Option<&Key>,
        writer: &mut SnapshotWriter,
    ) -> Result<(), Error> {
        let seen = self.open(hosted, Depth::Nodes).await?.snapshot;
        writer.image_fields = seen.cluster_api.image_fields().clone();
        let site = self.site(hosted).await?;
        let guest = self.guest(&site).await?;
        let mut parts = self.parts_of(&site, Depth::Everything).await?;
        parts.extend(guest_parts(&guest, Depth::Everything));
        parts.extend(karpenter::parts(&guest, &seen).into_iter().filter(|_| hosted.is_none()));
        writer.begin_cluster(hosted.cloned());
        let (mut coverage, mut operators) = (BTreeMap::new(), Vec::new());
        while !parts.is_empty() {
            for Part { mut feed, covers, .. } in parts {
                let (connection, query) = (feed.connection.clone(), feed.query.clone());
                let add = |json: &[u8]| {
                    let Some(object) = feed.decode(json)? else { return Ok(()) };
                    if let Object::Pod(pod) = object {
                        operators.extend(pod.operator);
                    }
                    Ok(writer.add(query.resource.api_version, query.resource.kind, json)?)
                };
                let listing = query.list(&connection, add).await?;
                note_coverage(&mut coverage, covers, listing.coverage);
            }
            parts = operator_parts(&guest, operators.drain(..));
        }
        coverage.into_iter().for_each(|(kind, coverage)| writer.coverage(kind, coverage));
        Ok(())
    }

    /// Connects to a workload cluster of Cluster API.
    pub async fn workload(&self, cluster: &Key) -> Result<Connection, Error> {
        hosted::connect(&self.connection, &self.access, KubeconfigSecret::workload(cluster)).await
    }

    async fn guest(&self, site: &Site) -> Result<Connection, Error> {
        let Some(key) = site.key() else { return Ok(self.connection.clone()) };
        if site.workload().is_some() {
            return self.workload(key).await;
        }
        let mut feed = Feed::new(&self.connection, hypershift::hosted_cluster(key));
        feed.list().await?;
        let seen: Snapshot = feed.objects.into_values().collect();
        hosted::connect(
            &self.connection,
            &self.access,
            KubeconfigSecret::hosted(key, seen.hosted_cluster.as_deref()),
        )
        .await
    }
}

pub(crate) fn records_in(namespace: &str) -> Query {
    Query::within(CONFIG_MAPS, namespace).labelled(labels::MIGRATION)
}

pub(crate) fn config_pool_records() -> Query {
    records_in(&Record::home_of(&Key::default()).namespace)
}

fn guest_parts(guest: &Connection, depth: Depth) -> Vec<Part> {
    let mut parts = vec![
        Part::followed(guest, Query::all(NODES), Some(Kind::Node)),
        Part::once(guest, Query::all(CLUSTER_VERSIONS)),
    ];
    if depth != Depth::Nodes {
        parts.extend(
            POD_RESOURCES
                .map(|(resource, kind)| Part::followed(guest, Query::all(resource), Some(kind))),
        );
    }
    if depth >= Depth::Services {
        parts.push(Part::followed(guest, Query::all(SERVICES), Some(Kind::Service)));
        let refusals = Query::all(EVENTS).with_field("reason=FailedCreate");
        parts.push(Part::followed(guest, refusals, None));
        parts.extend(
            ADMISSION_RESOURCES.map(|(it, kind)| Part::followed(guest, Query::all(it), kind)),
        );
    }
    if depth == Depth::Everything {
        let kinds = osstream_ingest::host::KINDS
            .iter()
            .map(|(version, kind, plural)| resource(version, kind, plural));
        parts.extend(kinds.filter(|kind| *kind != CONFIG_MAPS).map(|kind| Part {
            is_followed: [LAYERS, BUILDS].contains(&kind),
            ..Part::once(guest, Query::all(kind))
        }));
    }
    parts
}

/// The custom resources of these operators, each once. Those of operators that run no pod are not
/// asked for, since a cluster without them would answer 403 to most users.
fn operator_parts(
    guest: &Connection,
    operators: impl Iterator<Item = &'static AppOperator>,
) -> Vec<Part> {
    let kinds: BTreeMap<_, _> = operators.flat_map(|it| it.kinds).map(|it| (it.kind, it)).collect();
    let part = |kind: &ExcerptKind| {
        let all = Query::all(resource(kind.api_version, kind.kind, kind.plural));
        Part::followed(guest, kind.only.into_iter().fold(all, Query::named), None)
    };
    kinds.into_values().map(part).collect()
}

/// Lists all parts at once, and stops following those that could not be listed.
async fn read(parts: &mut [Part]) -> Result<Snapshot, Error> {
    let coverages = try_join_all(parts.iter_mut().map(|part| part.feed.list())).await?;
    let mut snapshot: Snapshot =
        parts.iter().flat_map(|part| part.feed.objects.values().cloned()).collect();
    for (part, coverage) in parts.iter_mut().zip(coverages) {
        let Feed { connection, query, .. } = &part.feed;
        if coverage == Coverage::Forbidden && part.is_essential() {
            return Err(Error::Forbidden {
                cluster: connection.label.clone(),
                denied: vec![query.describe("list")],
            });
        }
        // No check reads these, and a move that needs them asks for them before it starts.
        let is_for_moves = [EVENTS, BUILDS].contains(&query.resource)
            || query.namespace == config_pool_records().namespace;
        if coverage == Coverage::Forbidden && !catalog::lists_boot_images(query) && !is_for_moves {
            snapshot.forbidden.insert(query.resource.name());
        }
        part.is_followed &= coverage == Coverage::Complete;
        note_coverage(&mut snapshot.coverage, part.covers, coverage);
    }
    Ok(snapshot)
}

/// The coverage of a kind that spans several resources is the worst of theirs.
fn note_coverage(all: &mut BTreeMap<Kind, Coverage>, kind: Option<Kind>, coverage: Coverage) {
    if let Some(kind) = kind
        && all.get(&kind).is_none_or(|earlier| *earlier == Coverage::Complete)
    {
        all.insert(kind, coverage);
    }
}
