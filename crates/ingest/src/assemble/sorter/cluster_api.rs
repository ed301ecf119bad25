//! The workload clusters of Cluster API, and the pools whose nodes join the cluster itself.

use osstream_core::model::{Key, Name, Node, Object, labels};

use super::{Entry, Home, Homes, OWN, Sorter, narrow, only};

impl Sorter {
    pub(super) fn find_workload_clusters(&mut self, entries: &[Entry]) {
        for entry in entries {
            let (key, pool) = match &entry.object {
                Object::ClusterApi(part) => (part.workload_cluster(), None),
                Object::NodePool(pool) if !pool.api.can().hosted_control_plane => {
                    self.local_pools.extend(pool.home().is_none().then(|| pool.key.clone()));
                    (pool.home(), Some((pool.key.name.clone(), pool.available)))
                }
                _ => continue,
            };
            let Some(home) = key.map(|key| self.register(key)) else { continue };
            let hosted = self.hosted.entry(home).or_default();
            // A workload cluster's control plane runs on its own nodes, not in the management
            // cluster.
            (hosted.is_workload, hosted.control_plane) = (true, String::new());
            hosted.pools.extend(pool);
            self.dumps[self.dump_of_file[entry.file]].describes.insert(home);
        }
        for entry in entries {
            if let Object::ClusterApi(machine) = &entry.object
                && let Some((node, key)) = machine.node().zip(machine.cluster_key())
                && let Some(home) = self.workload(key)
            {
                self.machine_homes.entry(node).or_default().insert(home);
            }
        }
    }

    fn workload(&self, key: Key) -> Option<usize> {
        let home = self.position(&Home::Hosted(key))?;
        self.hosted.get(&home)?.is_workload.then_some(home)
    }

    /// The dumped cluster itself, if a pool in this namespace (with `None`, in any) adds nodes to
    /// it.
    pub(super) fn local(&self, namespace: Option<&Name>) -> Homes {
        let mut pools = self.local_pools.iter();
        let has_pool = pools.any(|pool| namespace.is_none_or(|name| *name == pool.namespace));
        has_pool.then_some(OWN).into_iter().collect()
    }

    pub(super) fn with_pools_in(&self, namespace: Option<&Name>) -> Homes {
        let hosted = self.hosted_where(|hosted| Some(&hosted.namespace) == namespace);
        if namespace.is_some() { &hosted | &self.local(namespace) } else { hosted }
    }

    /// The clusters of a local pool or of a Cluster API object; `None` for other objects. An object
    /// of an unknown Cluster belongs to no cluster.
    pub(super) fn homes_beside_pools(&self, object: &Object) -> Option<Homes> {
        match object {
            Object::NodePool(pool) if pool.home().is_none() => Some([OWN].into()),
            Object::ClusterApi(part) => Some(match part.cluster_key() {
                Some(key) => self.workload(key).into_iter().collect(),
                None => {
                    let namespace = &part.object.namespace;
                    let beside = self.hosted_where(|h| h.is_workload && h.namespace == *namespace);
                    &beside | &self.local(Some(namespace))
                }
            }),
            _ => None,
        }
    }

    /// A node's cluster, from its Machine annotations or from a Machine's `nodeRef`.
    pub(super) fn home_by_machine(&self, node: &Node) -> Option<usize> {
        let pool = node.labels.get(labels::OWN_POOL);
        let namespace = node.machine.as_ref().map(|machine| &machine.namespace);
        if let Some((namespace, cluster)) = namespace.zip(node.machine_cluster.as_ref()) {
            return self.workload(Key::new(namespace.clone(), cluster.clone()));
        }
        let mut homes = self.machine_homes.get(&node.name).cloned().unwrap_or_default();
        let with_pool =
            self.hosted_where(|h| h.is_workload && pool.is_some_and(|p| h.pools.contains_key(p)));
        narrow(&mut homes, &with_pool);
        let is_local =
            namespace.is_none() && self.local_pools.iter().any(|key| Some(&key.name) == pool);
        only(&homes).or(is_local.then_some(OWN)).or(only(&with_pool))
    }
}
