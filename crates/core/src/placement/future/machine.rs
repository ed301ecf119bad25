//! Adjusts a future node when the new pool asks for another machine size or zone.

use std::sync::Arc;

use serde_json::Value;

use super::{INSTANCE_TYPE, guess, overlaid};
use crate::model::{Name, Node, NodePool, Resources, Snapshot, labels};
use crate::placement::state::with_attach_limits;

/// The fields under `spec.platform` that set a machine's size, and those that set its zone.
const SIZE_FIELDS: &[&str] = &[
    "/instanceType",
    "/aws/instanceType",
    "/azure/vmSize",
    "/gcp/machineType",
    "/openstack/flavor",
    "/kubevirt/compute",
    "/powervs/processors",
    "/powervs/memoryGiB",
    "/agent/agentLabelSelector",
];
const PLACE_FIELDS: &[&str] = &[
    "/aws/subnet",
    "/azure/availabilityZone",
    "/gcp/zone",
    "/openstack/availabilityZone",
    "/clusterAPI/failureDomain",
    "/failureDomain",
];

pub(super) struct Changes {
    size: Option<Change>,
    place: Option<Change>,
}

struct Change {
    from: Option<Name>,
    to: Option<Name>,
    /// A node of any pool that already asks for the same.
    example: Option<Arc<Node>>,
}

impl Changes {
    pub(super) fn between(snapshot: &Snapshot, old: &NodePool, new: &NodePool) -> Self {
        let change = |fields: &[&str]| {
            let (from, to) = (values(old, fields), values(new, fields));
            let text = |values: &[&Value]| values.first()?.as_str().map(Name::from);
            (from != to).then(|| Change {
                from: text(&from),
                to: text(&to),
                example: (snapshot.node_pools.values())
                    .filter(|pool| pool.cluster == new.cluster && values(pool, fields) == to)
                    .find_map(|pool| snapshot.nodes_of(&pool.key.name).find(|node| node.ready))
                    .or_else(|| {
                        let is_alike = |node: &&Arc<Node>| {
                            node.labels.get(INSTANCE_TYPE) == text(&to).as_ref()
                        };
                        snapshot.nodes.values().filter(|node| node.group.is_some()).find(is_alike)
                    })
                    .map(|node| with_attach_limits(snapshot, node)),
            })
        };
        Self { size: change(SIZE_FIELDS), place: change(PLACE_FIELDS) }
    }

    pub(super) fn apply(&self, node: &mut Node) {
        if let Some(size) = &self.size {
            resize(node, size);
        }
        match self.place.as_ref().map(|place| &place.example) {
            Some(Some(example)) => {
                let zonal = |key: &str| key.ends_with("/zone") || key.ends_with("/zone-id");
                node.labels = overlaid(&node.labels, example.labels.iter().filter(|l| zonal(l.0)));
            }
            Some(None) => guess(node, labels::ZONE),
            None => {}
        }
    }
}

fn values<'a>(pool: &'a NodePool, fields: &[&str]) -> Vec<&'a Value> {
    let spec = &pool.manifest["spec"];
    let machines = spec.get("platform").or(spec.pointer("/template/spec")).unwrap_or(spec);
    fields.iter().filter_map(|field| machines.pointer(field)).collect()
}

fn resize(node: &mut Node, size: &Change) {
    for key in [INSTANCE_TYPE, "beta.kubernetes.io/instance-type"] {
        if let Some(to) = size.to.as_ref().filter(|_| node.labels.get(key).is_some()) {
            node.labels = node.labels.with(key, to.clone());
        }
    }
    if let Some(example) = &size.example {
        node.allocatable = example.allocatable.clone();
        return;
    }
    guess(node, INSTANCE_TYPE);
    let nominal = |name: &Option<Name>| nominal_size(name.as_deref()?);
    let Some((from, to)) = nominal(&size.from).zip(nominal(&size.to)) else { return };
    for (resource, from, to) in [(Resources::CPU, from.0, to.0), (Resources::MEMORY, from.1, to.1)]
    {
        // What the system reserves may be fixed or proportional: take the worse.
        let before = node.allocatable.get(resource);
        let scaled = (before as f64 * to as f64 / from as f64) as i64;
        let after = scaled.min(before.saturating_add(to - from)).max(0);
        node.allocatable.0.insert(resource.into(), after);
    }
}

/// Millicores and bytes of AWS's general, compute and memory families, whose names tell them.
fn nominal_size(instance_type: &str) -> Option<(i64, i64)> {
    let (family, size) = instance_type.split_once('.')?;
    let gib_per_core = match family.as_bytes() {
        [b'c', b'0'..=b'9', ..] => 2,
        [b'm', b'0'..=b'9', ..] => 4,
        [b'r', b'0'..=b'9', ..] => 8,
        _ => return None,
    };
    let cores = match size {
        "large" => 2,
        "xlarge" => 4,
        _ => 4 * i64::from(size.strip_suffix("xlarge")?.parse::<std::num::NonZeroU8>().ok()?.get()),
    };
    Some((cores * 1000, (cores * gib_per_core) << 30))
}
