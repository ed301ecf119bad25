//! The guides for bootc and for OpenShift, run from their own text. In the second, osstream's
//! operator and agents stand in for the Machine Config Operator.

use anyhow::Result;
use osstream_lab::host::{Machine, Tooling};
use osstream_lab::manual::Guide;
use osstream_lab::{eventually, kind};

use crate::fleet::Fleet;

const NODES: [&str; 2] = ["worker-0", "worker-1"];

fn open(name: &str, fleet: &Fleet) -> Result<Guide> {
    Guide::open(name, env!("CARGO_BIN_EXE_osstream"), &fleet.cluster.plane)
}

/// From the plan to each of the two endings.
async fn play_the_move(mut guide: Guide, fleet: Fleet) -> Result<()> {
    let recorder = fleet.add_workload("web", 4, 2).await?;
    guide.play("Plan").await?;
    assert!(recorder.recording().await?.cordoned.is_empty());
    for (ending, stream, reboots) in [("Or roll back", "rhel-9", 2), ("Finish", "rhel-10", 3)] {
        guide.play("Move").await?;
        guide.play(ending).await?;
        for machine in NODES.map(|node| fleet.machine(node)) {
            assert_eq!(
                (&machine.booted().image, machine.reboots()),
                (&fleet.images[stream], reboots)
            );
        }
        assert!(fleet.api.list(kind::CONFIG_MAP, "osstream.dev/migration").await?.is_empty());
        fleet.api.wait_until_settled().await?;
    }
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    guide.close()?;
    fleet.finish().await
}

#[tokio::test]
async fn the_openshift_guide_moves_a_pool_rolls_it_back_and_finishes() -> Result<()> {
    let mut fleet = Fleet::start().await?;
    fleet.add_pool("worker", "rhel-9", &NODES).await?;
    play_the_move(open("openshift", &fleet)?, fleet).await
}

#[tokio::test]
async fn the_bootc_guide_goes_from_a_bare_cluster_to_a_moved_pool() -> Result<()> {
    let mut fleet = Fleet::bare().await?;
    let mut guide = open("bootc", &fleet)?
        .with_file("auth.json", &fleet.registry.docker_config())?
        .with_file("ca.crt", fleet.registry.ca_pem())?
        .with("IMAGE", "images.invalid/osstream:1")
        .with("OLD_OS", &fleet.images["rhel-9"])
        .with("NEW_OS", &format!("{}/os/rhel-10:1", fleet.registry.host()));

    guide.play("Install").await?;
    // No container runs here, so processes take the place of the pods.
    fleet.wait_for_kinds().await?;
    fleet.operator = Some(fleet.cluster.start_operator_in("osstream-system", &[]).await?);
    for node in NODES {
        let machine = Machine::new(Tooling::Bootc, &fleet.images["rhel-9"])?;
        fleet.add_node(node, "worker", machine).await?;
    }
    guide.play("Name the streams").await?;
    fleet.wait_for_streams().await?;
    // Admission learns of the catalog a moment after it is stored, which a reader never notices.
    eventually("the pool's admission", async || guide.play("Make a pool").await).await?;
    fleet.wait_for_pool("worker", "rhel-9").await?;
    play_the_move(guide, fleet).await
}
