//! A pool that a GitOps controller manages.

use std::fs;
use std::path::Path;

use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::is_deleting;
use osstream_lab::{GitOps, Options, kind};

use crate::cluster::*;

#[tokio::test]
async fn a_revert_stops_the_move_and_the_written_commits_carry_it_through() -> Result<()> {
    let mut cluster = Cluster::start(Options::default(), &[], &[]).await?;
    let git = GitOps::start(cluster.management());
    git.commit(&autoscaled_pool("old", 2, 4)).await?;
    cluster.wait_for_pool("old").await?;
    cluster.deploy(&movable_shop()).await?;
    cluster.restart_recording().await?;

    // No pod starts, so the drain cannot finish before Git reverts the freeze of the pool's
    // autoscaling.
    cluster.kubelets.hold();
    cluster.run(MIGRATE).await?.exits(1).says("Argo CD").says("--write-manifests");
    cluster.kubelets.release();
    cluster.run("rollback old").await?.exits(0);
    cluster.assert_only("old", RHEL_9).await?;
    cluster.restart_recording().await?;

    cluster.run("plan old --to rhel-10 --write-manifests commits").await?.exits(0);
    let commits = cluster.management_plane().dir().join("commits");
    merge(&git, &commits.join("1-add-new-pool")).await?;
    merge(&git, &commits.join("2-freeze-old-pool")).await?;
    cluster.run(&format!("{MIGRATE} --into {CLONE}")).await?.exits(0);
    cluster.assert_running_on(CLONE, RHEL_10).await?;

    let mut finish = cluster.spawn("finish old")?;
    finish.until_it_says("prune").await?;
    assert!(!is_deleting(&cluster.pool("old").await?));
    merge(&git, &commits.join("3-remove-old-pool")).await?;
    git.remove(kind::NODE_POOL, "clusters/old").await?;
    finish.end().await?.exits(0);
    cluster.assert_only(CLONE, RHEL_10).await?;
    assert_eq!(cluster.pool(CLONE).await?["spec"]["autoScaling"]["max"], 4);
    Ok(())
}

async fn merge(git: &GitOps, commit: &Path) -> Result<()> {
    for entry in fs::read_dir(commit)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            git.commit_yaml(&fs::read_to_string(path)?).await?;
        }
    }
    Ok(())
}
