//! `finish` deletes a pool only when nothing would be lost with it.

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::manifest::*;
use osstream_lab::object::is_deleting;

use crate::cluster::*;

#[tokio::test]
async fn it_refuses_before_the_move_and_for_a_late_pod_or_a_confined_volume() -> Result<()> {
    let cluster = Cluster::usual().await?;
    let node = cluster.node_names("old").await?.remove(0);
    let refuses = async |culprit: &str| {
        cluster.run("finish old").await?.exits(1).says(culprit);
        assert!(!is_deleting(&cluster.pool("old").await?));
        anyhow::Ok(())
    };

    cluster.run("finish old").await?.fails();
    let log = cluster.run(&format!("{MIGRATE} --provision-only -o json")).await?.exits(0).json()?;
    assert_eq!(log["plans"][0]["verdict"], "ready");
    assert_eq!(log["migrations"][0]["phase"], "provisioned");
    cluster.run("finish old").await?.fails();
    cluster.assert_undisturbed().await?;
    cluster.run(MIGRATE).await?.exits(0);
    assert_eq!(cluster.phase().await?, "migrated");

    // A pod that names its node gets past a cordon.
    cluster.hosted().create(&bare_pod("latecomer", &node)).await?;
    refuses("apps/latecomer").await?;
    cluster.hosted().get(kind::POD, "apps/latecomer").await?;
    cluster.hosted().delete(kind::POD, "apps/latecomer").await?;

    cluster.add_local_volume("archive", &node).await?;
    refuses("archive").await?;
    cluster.remove_volume("archive").await?;

    let log = cluster.run("finish old -o json").await?.exits(0).json()?;
    assert_eq!(log["migrations"][0]["phase"], "finished");
    cluster.assert_only(CLONE, RHEL_10).await
}
