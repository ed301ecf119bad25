//! Each pool's status, for Prometheus.

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use osstream_api::machine_configuration::{MachineConfigPool, MachineConfigPoolStatus};

use crate::metrics::{GaugeGuard, GaugeInfo, Metrics};

const NODES: GaugeInfo =
    ("pool_nodes", "A MachineConfigPool's nodes, by the state of their update.");
const CONDITION: GaugeInfo =
    ("pool_condition", "Whether a condition of a MachineConfigPool is true.");

pub(super) fn export_gauges(
    metrics: &Metrics,
    pools: &Store<MachineConfigPool>,
) -> [GaugeGuard; 2] {
    type Rows = fn(&MachineConfigPoolStatus) -> Vec<(&str, i64)>;
    let gauge = |described, label: &'static str, rows: Rows| {
        let pools = pools.clone();
        metrics.export(described, move || {
            let mut all = Vec::new();
            for pool in pools.state() {
                all.extend(pool.status.iter().flat_map(rows).map(|(which, value)| {
                    (vec![("pool", pool.name_any()), (label, which.into())], value)
                }));
            }
            all
        })
    };
    [gauge(NODES, "state", nodes), gauge(CONDITION, "type", conditions)]
}

fn nodes(status: &MachineConfigPoolStatus) -> Vec<(&str, i64)> {
    let counts = [
        ("all", status.machine_count),
        ("updated", status.updated_machine_count),
        ("unavailable", status.unavailable_machine_count),
        ("degraded", status.degraded_machine_count),
    ];
    counts.into_iter().filter_map(|(state, count)| Some((state, count?.into()))).collect()
}

fn conditions(status: &MachineConfigPoolStatus) -> Vec<(&str, i64)> {
    let all = status.conditions.iter().flatten();
    all.filter_map(|c| Some((c.type_.as_deref()?, (c.status.as_deref()? == "True").into())))
        .collect()
}
