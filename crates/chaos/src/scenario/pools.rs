//! The pools of a cluster, and their nodes.

use std::sync::Arc;

use osstream_core::model::{
    HostedCluster, Key, MachineConfigPool, Name, Object, Requirement, Selector, StreamCatalog,
};
use osstream_sim::Store;
use serde_json::{Value, json};

use super::MoveKind;
use crate::cluster::{Cluster, MASTER_ROLE, WORKER_ROLE};
use crate::faults::Rng;
use crate::{NEW, OLD};

const RELEASE: &str = "registry.example/ocp-release:5.0.2-x86_64";

/// Returns the name of the pool that is to move.
pub(super) fn generate(cluster: &mut Cluster, rng: &mut Rng, strategy: MoveKind) -> Name {
    let size = rng.between(2, 5);
    if matches!(strategy, MoveKind::Group | MoveKind::Karpenter) {
        if rng.percent(30) {
            cluster.add_group("others", OLD, 1);
        }
        return labelled(cluster, strategy, size);
    }
    if matches!(strategy, MoveKind::SideBySide | MoveKind::Rolling) {
        let mut spec = match rng.percent(30) {
            true => json!({"autoScaling": {"min": size, "max": size + 3}}),
            false => json!({"replicas": size}),
        };
        if strategy == MoveKind::Rolling && rng.percent(50) {
            spec["management"] = json!({"upgradeType": "InPlace"});
        }
        if rng.percent(30) {
            node_pool(cluster, "others", json!({"replicas": 1}));
        }
        return node_pool(cluster, "workers", spec);
    }
    let template = MachineConfigPool {
        is_managed_by_osstream: rng.percent(60),
        ..MachineConfigPool::default()
    };
    let pinned =
        MachineConfigPool { spec_stream: rng.percent(40).then(|| OLD.into()), ..template.clone() };
    let pool = match (strategy, rng.below(4)) {
        (MoveKind::ControlPlane, _) => config_pool(cluster, "master", 3, pinned),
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
    if strategy == MoveKind::Layered {
        cluster.add_layer(&pool, None);
    }
    pool
}

/// Side by side, the third node is the new one.
pub(super) fn smallest(cluster: &mut Cluster, strategy: MoveKind) -> Name {
    let own_operator =
        MachineConfigPool { is_managed_by_osstream: true, ..MachineConfigPool::default() };
    let pool = match strategy {
        MoveKind::SideBySide => node_pool(cluster, "workers", json!({"replicas": 2})),
        MoveKind::Rolling => node_pool(cluster, "workers", json!({"replicas": 3})),
        MoveKind::Group | MoveKind::Karpenter => labelled(cluster, strategy, 2),
        MoveKind::ControlPlane => config_pool(cluster, "master", 3, own_operator),
        MoveKind::CanaryPool | MoveKind::Layered => config_pool(cluster, "worker", 3, own_operator),
    };
    if strategy == MoveKind::Layered {
        cluster.add_layer(&pool, None);
    }
    pool
}

fn labelled(cluster: &mut Cluster, strategy: MoveKind, size: u32) -> Name {
    match strategy {
        MoveKind::Group => cluster.add_group("workers", OLD, size),
        _ => cluster.add_karpenter_pool("workers", size),
    }
    "workers".into()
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
