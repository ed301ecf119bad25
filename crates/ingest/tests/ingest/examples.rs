//! The clusters under `examples/`.

use osstream_core::model::{Key, Snapshot};

use crate::support::example;

fn cluster(name: &str) -> Snapshot {
    let mut source = osstream_ingest::load(&[example(name)]).unwrap();
    assert_eq!((source.clusters.len(), source.notes.len()), (1, 0));
    source.clusters.remove(0)
}

#[test]
fn the_examples_agree_with_themselves() {
    for (name, pods) in [("shop", 32), ("blocked", 33)] {
        let cluster = cluster(name);
        assert_eq!((cluster.nodes_of("workers").count(), cluster.pods().count()), (6, pods));
        for budget in cluster.budgets() {
            assert_eq!(budget.status, Some(cluster.computed_status(budget)), "{}", budget.key);
        }
        let database = cluster.pod(&Key::new("shop", "db-2")).unwrap();
        let node = &cluster.nodes[database.node.as_ref().unwrap()];
        assert!(cluster.volumes_of(database).next().unwrap().is_reachable_from(node));
        assert_eq!(database.start_seconds, Some(75));
    }
}

#[test]
fn the_examples_differ_only_in_their_faults() {
    for file in ["nodes.yaml", "storage.yaml", "workloads.yaml"] {
        let read = |folder: &str| std::fs::read_to_string(example(folder).join(file)).unwrap();
        assert!(read("shop") == read("blocked"), "copy examples/shop/{file} to examples/blocked");
    }
}
