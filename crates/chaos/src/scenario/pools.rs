//! The pools of a cluster, and their nodes.

use std::sync::Arc;

use osstream_core::model::{
    HostedCluster, Key, MachineConfigPool, Name, Object, Requirement, Selector, StreamCatalog,
};
use serde_json::{Value, json};

use super::Strategy;
use crate::cluster::{Cluster, MASTER_ROLE, WORKER_ROLE};
use crate::fate::Dice;
use crate::{NEW, OLD};

const RELEASE: &str = "registry.example/ocp-release:5.0.2-x86_64";

/// Returns the name of the pool that is to move.
pub(super) fn generate(cluster: &mut Cluster, dice: &mut Dice, strategy: Strategy) -> Name {
    let size = dice.between(2, 5);
    if matches!(strategy, Strategy::SideBySide | Strategy::Rolling) {
        let mut spec = match dice.percent(30) {
            true => json!({"autoScaling": {"min": size, "max": size + 3}}),
            false => json!({"replicas": size}),
        };
        if strategy == Strategy::Rolling && dice.percent(50) {
            spec["management"] = json!({"upgradeType": "InPlace"});
        }
        if dice.percent(30) {
            node_pool(cluster, "others", json!({"replicas": 1}));
        }
        return node_pool(cluster, "workers", spec);
    }
    let template = MachineConfigPool { is_ours: dice.percent(60), ..MachineConfigPool::default() };
    let pinned =
        MachineConfigPool { spec_stream: dice.percent(40).then(|| OLD.into()), ..template.clone() };
    let pool = match (strategy, dice.below(4)) {
        (Strategy::ControlPlane, _) => config_pool(cluster, "master", 3, pinned),
        (_, 0) => {
            config_pool(cluster, "worker", 1, template);
            config_pool(cluster, "infra", size, pinned)
        }
        (_, 1) => {
            config_pool(cluster, "infra", 1, template);
            config_pool(cluster, "worker", size, pinned)
        }
        _ => config_pool(cluster, "worker", size, pinned),
    };
    if strategy == Strategy::Layered {
        cluster.add_layer(&pool, None);
    }
    pool
}

/// Side by side, the third node is the new one.
pub(super) fn smallest(cluster: &mut Cluster, strategy: Strategy) -> Name {
    let ours = MachineConfigPool { is_ours: true, ..MachineConfigPool::default() };
    let pool = match strategy {
        Strategy::SideBySide => node_pool(cluster, "workers", json!({"replicas": 2})),
        Strategy::Rolling => node_pool(cluster, "workers", json!({"replicas": 3})),
        Strategy::ControlPlane => config_pool(cluster, "master", 3, ours),
        Strategy::CanaryPool | Strategy::Layered => config_pool(cluster, "worker", 3, ours),
    };
    if strategy == Strategy::Layered {
        cluster.add_layer(&pool, None);
    }
    pool
}

fn node_pool(cluster: &mut Cluster, name: &str, mut spec: Value) -> Name {
    cluster.put(Object::HostedCluster(Arc::new(HostedCluster {
        key: Key::new("clusters", "shop"),
        release_image: RELEASE.into(),
        version: Some("5.0.2".into()),
        ..HostedCluster::default()
    })));
    spec["clusterName"] = json!("shop");
    spec["release"] = json!({"image": RELEASE});
    spec["osImageStream"] = json!({"name": OLD});
    spec["platform"] = json!({"type": "KubeVirt"});
    let manifest = json!({
        "apiVersion": "hypershift.openshift.io/v1beta1",
        "kind": "NodePool",
        "metadata": {"name": name, "namespace": "clusters"},
        "spec": spec,
        "status": {"version": "5.0.2"},
    });
    cluster.create_pool(&Key::new("clusters", name), &manifest);
    name.into()
}

fn config_pool(cluster: &mut Cluster, name: &str, size: u32, pool: MachineConfigPool) -> Name {
    let (default, available) = (Some(OLD.into()), vec![OLD.into(), NEW.into()]);
    cluster.put(Object::StreamCatalog(Arc::new(StreamCatalog { default, available })));
    let role = format!("node-role.kubernetes.io/{name}");
    cluster.put(Object::MachineConfigPool(Arc::new(MachineConfigPool {
        name: name.into(),
        uid: name.into(),
        node_selector: Some(Selector(vec![Requirement::equals(role.as_str(), "")])),
        ..pool
    })));
    let base = if role == MASTER_ROLE { MASTER_ROLE } else { WORKER_ROLE };
    for number in 0..size {
        cluster.join(&format!("{name}-{number}").into(), OLD, &[(base, ""), (&role, "")]);
    }
    name.into()
}
