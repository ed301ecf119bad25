//! The shop's nodes as the Machines of a MachineDeployment.

use std::path::Path;
use std::sync::Arc;

use osstream_core::merge_patch::merged;
use osstream_core::migration::{Goal, Phase};
use osstream_core::model::cluster_api::Role;
use osstream_core::model::{
    Autoscaling, ClusterApiObject, Node, Object, PoolSize, Snapshot, labels,
};
use osstream_core::plan::Intent;
use osstream_engine::World;
use serde_json::{Value, json};

use crate::harness::{Harness, plan, pool_key, shop};

pub const OLD_IMAGE: &str = "ami-0aaaaaaaaaaaaaaaa";

pub fn object(manifest: Value) -> Object {
    Object::ClusterApi(ClusterApiObject::from_manifest(manifest).unwrap().unwrap().into())
}

fn machine(node: &str) -> Object {
    let labels = json!({"cluster.x-k8s.io/deployment-name": "workers", "cluster.x-k8s.io/set-name": "workers-7c9d"});
    object(json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine",
        "metadata": {"namespace": "clusters", "name": format!("of-{node}"), "labels": labels},
        "spec": {"clusterName": "blog"}, "status": {"nodeRef": {"name": node}},
    }))
}

pub fn shop_on_cluster_api() -> Snapshot {
    let file =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/cluster-api/management.yaml");
    let example = osstream_ingest::load(&[file]).unwrap().clusters.remove(0).cluster_api;
    let mut seen = shop();
    (seen.hosted_cluster, seen.node_pools) = (None, Default::default());
    for node in seen.nodes.values().cloned().collect::<Vec<_>>() {
        let labels = node.labels.iter().filter(|(key, _)| ***key != *labels::NODE_POOL);
        let labels: osstream_core::model::Labels =
            labels.map(|(k, v)| (k.clone(), v.clone())).collect();
        let label_managers = labels.iter().map(|(key, _)| (key.clone(), "kubelet")).collect();
        seen.insert(Object::Node(Arc::new(Node { labels, label_managers, ..Node::clone(&node) })));
        seen.insert(machine(&node.name));
    }
    let roles = [Role::Cluster, Role::Deployment, Role::MachineSet, Role::Template];
    seen.extend(
        roles.into_iter().flat_map(|role| example.all(role)).cloned().map(Object::ClusterApi),
    );
    seen
}

fn to_new_image() -> Intent {
    Intent {
        to: "ami-new".into(),
        image: Some("ami-new".into()),
        new_name: Some("new".into()),
        ..Intent::default()
    }
}

#[test]
fn a_node_follows_its_machine_and_the_template_of_that_machines_set() {
    let mut seen = shop_on_cluster_api();
    let images = |seen: &Snapshot| -> Vec<Option<String>> {
        seen.nodes_of("workers").map(|node| node.image().map(String::from)).collect()
    };
    assert_eq!(images(&seen), vec![Some(OLD_IMAGE.to_owned()); 6]);

    // The deployment's new template says nothing of the machines that it has.
    let deployment = &seen.node_pools[&pool_key("workers")].manifest;
    let next = json!({"spec": {"template": {"spec": {"infrastructureRef": {"name": "next"}}}}});
    seen.insert(object(merged(deployment, &next)));
    assert_eq!(seen.node_pools[&pool_key("workers")].image, None);
    seen.remove(&machine("workers-a1"));
    assert_eq!(images(&seen), vec![Some(OLD_IMAGE.to_owned()); 5]);

    let set = seen.cluster_api.all(Role::MachineSet).next().unwrap().clone();
    seen.remove(&Object::ClusterApi(set));
    seen.insert(machine("workers-a1"));
    assert_eq!(images(&seen), vec![None; 6]);
}

#[test]
fn a_move_cut_short_at_any_write_can_be_finished_or_undone() {
    let seen = shop_on_cluster_api();
    let assessment = plan(&seen, &to_new_image()).unwrap();
    let mut crashes = 0;
    for writes_left in 0.. {
        let mut harness = Harness::planned(&seen, assessment.clone(), Goal::Migrate);
        harness.writes_left = Some(writes_left);
        if harness.run().is_ok() {
            break;
        }
        harness.writes_left = None;
        let (pool, phase) = match writes_left % 2 {
            0 => ("new", Phase::Finished),
            _ => ("workers", Phase::RolledBack),
        };
        match phase {
            Phase::Finished => harness.stored = harness.stored.migrate(Goal::Finish, &[]).unwrap(),
            _ => harness.roll_back(),
        }
        harness.reaches(phase);
        assert_eq!(harness.pools(), [pool]);
        let size = harness.snapshot().node_pools[&pool_key(pool)].size;
        assert_eq!(size, PoolSize::Autoscaled(Autoscaling { min: 2, max: 6 }));
        harness.assert_all_ready_on(pool);
        crashes += 1;
    }
    assert!(crashes > 30, "only {crashes} writes");
}

#[test]
fn its_record_is_in_the_format_that_older_releases_refuse() {
    let harness = Harness::new(&shop_on_cluster_api(), &to_new_image(), Goal::Migrate);
    let mut fixture: Value =
        serde_json::from_str(include_str!("fixtures/machine-deployment-v2.json")).unwrap();
    let written = json!(harness.stored);
    assert_eq!(written["formatVersion"], 3);
    fixture["plan"]["watched"] = json!(true);
    fixture["plan"]["pools"][0]["oldSpec"] = json!(harness.stored.plan.handovers()[0].old_spec);
    assert_eq!(written["plan"], fixture["plan"]);
}
