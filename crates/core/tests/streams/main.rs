//! The stream rules and `status`: our own tables, and upstream's vectors where they are present.

mod distributions;
mod layers;
mod machine_config_pools;
mod machine_templates;
mod node_images;
mod node_os;
mod status;
mod vectors;

use std::sync::Arc;

use osstream_core::model::{MachineConfigPool, Node, Object};

const NINE: &str = "Red Hat Enterprise Linux CoreOS 9.8.20260403-0 (Plow)";
const TEN: &str = "Red Hat Enterprise Linux CoreOS 10.2.20260405-0 (Coughlan)";

/// A file of the folder `shared` beside the checkout, which holds other people's data.
fn shared(file: &str) -> Option<String> {
    Some(std::fs::read_to_string(osstream_skip::shared(file)?).unwrap())
}

fn node(name: &str, os_image: &str, labels: &[(&str, &str)]) -> Object {
    Object::Node(Arc::new(Node {
        name: name.into(),
        os_image: os_image.into(),
        labels: labels.iter().copied().collect(),
        ready: true,
        ..Default::default()
    }))
}

/// A pool that selects the nodes with a label of its own name.
fn config_pool(name: &str, change: impl FnOnce(&mut MachineConfigPool)) -> Object {
    let mut pool = MachineConfigPool {
        name: name.into(),
        node_selector: Some(name.parse().unwrap()),
        ..Default::default()
    };
    change(&mut pool);
    Object::MachineConfigPool(Arc::new(pool))
}
