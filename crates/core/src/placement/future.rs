//! The nodes that a pool will bring, inferred from the nodes that it replaces.

mod machine;
mod os;
mod supplied;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::os::is_os_label;
pub use self::os::on_stream;
pub(crate) use self::supplied::is_platforms_label;
use super::state::with_attach_limits;
use crate::model::{Labels, Name, Node, NodePool, Snapshot, labels};

/// The manager that [`Node::label_managers`] of a future node gives for a label that is a guess.
const GUESSED: &str = "osstream.dev/guessed";

pub(crate) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// Whether a future node's zone or size, named by its label, is a guess.
pub(crate) fn is_guessed(node: &Node, label: &str) -> bool {
    node.label_managers.get(label).is_some_and(|manager| &**manager == GUESSED)
}

/// `count` nodes of `new_pool` as they will be once ready: what the pool declares, and what the
/// kubelet, the cloud and drivers supplied to the `old` nodes, but nothing added by hand.
pub fn future_nodes(
    snapshot: &Snapshot,
    old: &[Arc<Node>],
    old_pool: &NodePool,
    new_pool: &NodePool,
    stream: &str,
    count: u32,
) -> Vec<Node> {
    let models = zones_in_turn(old);
    let changes = machine::Changes::between(snapshot, old_pool, new_pool);
    let zones_vary = old.windows(2).any(|pair| pair[0].zone() != pair[1].zone());
    let names = (1u64..)
        .map(|number| Name::from(format!("{}-{number}", new_pool.key.name)))
        .filter(|name| !snapshot.nodes.contains_key(name));
    let blank = Arc::new(Node::default());
    let models = models.iter().copied().cycle().chain(std::iter::repeat(&blank));
    let future = |(name, model): (Name, &Arc<Node>)| {
        let own = [(labels::HOSTNAME, name.clone()), ("kubernetes.io/arch", new_pool.arch.clone())];
        let own = own
            .into_iter()
            .chain(new_pool.api.info().node_label.map(|key| (key, new_pool.key.name.clone())));
        let defaults = [("kubernetes.io/os", "linux"), ("node-role.kubernetes.io/worker", "")];
        let defaults = defaults.into_iter().filter(|_| old.is_empty());
        let mut node = Node {
            uid: name.clone(),
            labels: (defaults.map(|(key, value)| (key.into(), value.into())))
                .chain(supplied::labels(snapshot, model, old_pool, &name))
                .chain(own.filter(|(_, v)| !v.is_empty()).map(|(k, v)| (k.into(), v)))
                .collect(),
            taints: new_pool.taints.clone(),
            ready: true,
            allocatable: with_attach_limits(snapshot, model).allocatable.clone(),
            os_image: model.os_image.clone(),
            architecture: if new_pool.arch.is_empty() {
                &model.architecture
            } else {
                &new_pool.arch
            }
            .clone(),
            kernel_version: model.kernel_version.clone(),
            runtime_version: model.runtime_version.clone(),
            name,
            ..Node::default()
        };
        if zones_vary {
            guess(&mut node, labels::ZONE);
        }
        changes.apply(&mut node);
        let mut node = made_by(new_pool, &node, stream);
        node.labels = overlaid(&node.labels, new_pool.node_labels.iter());
        node
    };
    names.zip(models).take(count as usize).map(future).collect()
}

/// The node as it will be on the target stream, as a member of `pool`.
fn made_by(pool: &NodePool, node: &Node, stream: &str) -> Node {
    let mut made = on_stream(node, stream);
    if !pool.api.can().release_streams && !crate::stream::satisfies(&made.os_image, stream) {
        // The `osImage` that another OS, or an image without a stream, will report is not known.
        made = Node { os_image: "".into(), ..node.clone() };
    }
    pool.api.kind().mark_future_node(pool, &mut made, stream);
    made
}

/// The labels of an old node that a new one like it would come without.
pub(crate) fn hand_labels(
    snapshot: &Snapshot,
    node: &Node,
    pool: &NodePool,
) -> BTreeMap<Name, Name> {
    let supplied = supplied::labels(snapshot, node, pool, &node.name);
    let is_by_hand = |key: &Name| {
        &**key != labels::HOSTNAME
            && !key.starts_with("osstream.dev/")
            && pool.node_labels.get(key).is_none()
            && supplied.iter().all(|(other, _)| other != key)
    };
    node.labels
        .iter()
        .filter(|(key, _)| is_by_hand(key))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

fn guess(node: &mut Node, label: &str) {
    node.label_managers = node.label_managers.with(label, GUESSED);
}

fn overlaid<'a>(base: &'a Labels, top: impl Iterator<Item = (&'a Name, &'a Name)>) -> Labels {
    base.iter().chain(top).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Orders the old nodes round-robin by zone, so that any prefix is spread like the whole pool.
/// Nodes that have not reported their resources are left out, unless none has.
fn zones_in_turn(nodes: &[Arc<Node>]) -> Vec<&Arc<Node>> {
    let reported = |node: &Arc<Node>| !node.allocatable.0.is_empty();
    let any_reported = nodes.iter().any(reported);
    let mut seen: BTreeMap<Option<&Name>, usize> = BTreeMap::new();
    let mut ranked: Vec<_> = (nodes.iter().filter(|node| reported(node) || !any_reported))
        .map(|node| (*seen.entry(node.zone()).and_modify(|n| *n += 1).or_default(), node))
        .collect();
    ranked.sort_by_key(|(turn, node)| (*turn, node.zone()));
    ranked.into_iter().map(|(_, node)| node).collect()
}
