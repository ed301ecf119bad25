//! Where the nodes of a cluster's pools are, and which objects describe those pools.

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::model::{Coverage, Key, Name, Object, Snapshot};

use crate::catalog;
use crate::cluster_api::{CoreKinds, Workload};
use crate::connection::Connection;
use crate::error::Error;
use crate::feed::Feed;
use crate::pool::{hypershift, machine_config_pool, machine_deployment, own};
use crate::query::{CATALOGS, NODE_POOLS, OWN_POOLS, Query};
use crate::view::{Depth, Live, Part};

pub(crate) enum Site {
    /// The cluster that the kubeconfig names, with the namespaces of its Docker pools.
    Itself(BTreeSet<Name>),
    Hosted(Key),
    /// A Cluster of Cluster API, with the objects that name its templates and control plane.
    Workload(Workload, Box<Snapshot>),
}

impl Site {
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Itself(_) => None,
            Self::Hosted(key) => Some(key),
            Self::Workload(workload, _) => Some(&workload.cluster),
        }
    }

    pub fn workload(&self) -> Option<Workload> {
        match self {
            Self::Workload(workload, _) => Some(workload.clone()),
            _ => None,
        }
    }
}

/// Which of a namespace's pools and machines a feed keeps. No label selector can express this.
#[derive(Clone)]
pub(crate) enum Members {
    /// Those of the cluster with this name.
    Of(Name),
    /// Those whose nodes join the cluster that holds them.
    Local,
}

impl Members {
    pub fn admit(&self, object: &Object) -> bool {
        match (object, self) {
            (Object::NodePool(pool), Self::Of(name)) => {
                pool.home().is_some_and(|c| c.name == *name)
            }
            (Object::NodePool(pool), Self::Local) => pool.home().is_none(),
            (Object::ClusterApi(part), Self::Of(name)) => part.cluster.iter().all(|c| c == name),
            _ => true,
        }
    }
}

/// The pools that are not HyperShift's, by the cluster that their nodes join.
#[derive(Default)]
pub(crate) struct OtherPools {
    pub workloads: BTreeMap<Key, Snapshot>,
    pub local: Vec<Object>,
    kinds: Option<CoreKinds>,
}

impl OtherPools {
    /// Cluster API's lists fail while its conversion webhook is down, which must not stand in the
    /// way of OpenShift's pools, or of their rollback.
    pub fn beside(listed: Result<Self, Error>, has_openshift_pools: bool) -> Result<Self, Error> {
        match listed {
            Err(Error::Refused { .. }) if has_openshift_pools => Ok(Self::default()),
            listed => listed,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.local.is_empty()
    }

    pub fn local_namespaces(&self) -> BTreeSet<Name> {
        self.local.iter().map(|pool| pool.key().namespace).collect()
    }
}

/// Falls back on the kubeconfig's namespace for a user who may not list all.
async fn list(connection: &Connection, query: Query) -> Result<(Coverage, Vec<Object>), Error> {
    let mut feed = Feed::new(connection, query);
    let mut coverage = feed.list().await?;
    if coverage == Coverage::Forbidden && feed.query.namespace.is_empty() {
        feed.query.namespace = connection.client().default_namespace().into();
        coverage = feed.list().await?;
    }
    Ok((coverage, feed.objects.into_values().collect()))
}

impl Live {
    pub(crate) async fn other_pools(&self, namespace: &str) -> Result<OtherPools, Error> {
        let within = |resource| list(&self.connection, Query::within(resource, namespace));
        let of_cluster_api = async {
            for kinds in CoreKinds::NEWEST_FIRST {
                let (coverage, deployments) = within(kinds.deployments()).await?;
                match coverage {
                    Coverage::Absent => continue,
                    Coverage::Complete => {
                        let (_, clusters) = within(kinds.clusters()).await?;
                        return Ok((Some(kinds), [clusters, deployments].concat()));
                    }
                    _ => break,
                }
            }
            Ok((None, Vec::new()))
        };
        let ((_, own), (kinds, parts)) = futures::try_join!(within(OWN_POOLS), of_cluster_api)?;
        let mut found = OtherPools { kinds, ..OtherPools::default() };
        for object in own.into_iter().chain(parts) {
            let home = match &object {
                Object::NodePool(pool) => pool.home(),
                Object::ClusterApi(part) if let Some(key) = part.workload_cluster() => Some(key),
                _ => continue,
            };
            match home {
                Some(key) => drop(found.workloads.entry(key).or_default().insert(object)),
                None => found.local.push(object),
            }
        }
        Ok(found)
    }

    /// `cluster` is the `clusterName` of some pools, with their namespace.
    pub(crate) async fn site(&self, cluster: Option<&Key>) -> Result<Site, Error> {
        let Some(key) = cluster else { return self.itself(None).await };
        let of_hypershift = list(&self.connection, Query::within(NODE_POOLS, &key.namespace));
        let (hosted, others) = futures::join!(of_hypershift, self.other_pools(&key.namespace));
        let is_named = |pool: &Object| matches!(pool, Object::NodePool(p) if p.cluster == key.name);
        let is_hosted = hosted?.1.iter().any(is_named);
        let mut others = OtherPools::beside(others, is_hosted)?;
        let is_local = others.local.iter().any(is_named);
        match (is_hosted, others.workloads.remove(key), is_local) {
            (_, None, false) => Ok(Site::Hosted(key.clone())),
            (false, None, true) => self.itself(Some(&key.namespace)).await,
            (false, Some(seen), false) => {
                let workload = Workload { cluster: key.clone(), kinds: others.kinds };
                Ok(Site::Workload(workload, seen.into()))
            }
            _ => Err(Error::SharedClusterName(key.clone())),
        }
    }

    /// `known` is a namespace with a Docker pool. It may be the only one that the user can read.
    async fn itself(&self, known: Option<&Name>) -> Result<Site, Error> {
        let (_, pools) = list(&self.connection, Query::all(OWN_POOLS)).await?;
        let local = pools.iter().filter(|pool| Members::Local.admit(pool));
        Ok(Site::Itself(local.map(|pool| pool.key().namespace).chain(known.cloned()).collect()))
    }

    /// The lists to read from the management cluster, which holds the pools.
    pub(crate) async fn parts_of(&self, site: &Site, depth: Depth) -> Result<Vec<Part>, Error> {
        Ok(match site {
            Site::Hosted(key) => hypershift::parts(&self.connection, key, depth),
            Site::Itself(namespaces) => {
                let of_pools = |namespace: &Name| {
                    own::parts(&self.connection, namespace, Members::Local, depth)
                };
                let of_pools = namespaces.iter().flat_map(of_pools);
                machine_config_pool::parts(&self.connection, depth)
                    .into_iter()
                    .chain(of_pools)
                    .collect()
            }
            Site::Workload(workload, seen) => {
                let Key { namespace, name } = &workload.cluster;
                let mut parts =
                    own::parts(&self.connection, namespace, Members::Of(name.clone()), depth);
                if let Some(kinds) = workload.kinds {
                    parts.extend(
                        machine_deployment::parts(&self.connection, kinds, &workload.cluster, seen)
                            .await?,
                    );
                }
                if depth == Depth::Everything {
                    let lists = [catalog::boot_images(), Query::all(CATALOGS)];
                    parts.extend(lists.map(|query| Part::once(&self.connection, query)));
                }
                parts
            }
        })
    }
}
