//! `--wait-for-jobs`.

use anyhow::Result;
use osstream_lab::kind;
use osstream_lab::manifest::*;
use osstream_lab::object::{is_ready, key};
use serde_json::json;

use super::harness::*;
use crate::program::Signal;

#[tokio::test]
async fn jobs_get_their_time_and_then_only_those_that_can_retry_are_evicted() -> Result<()> {
    let once = merged(job("once"), json!({"spec": {"backoffLimit": 0}}));
    let cluster = Cluster::running(&[job("report"), once, deployment("web", 2)]).await?;
    let (api, mut pods) = (cluster.hosted(), Vec::new());
    for app in ["report", "once"] {
        cluster.has_pods(app, 1).await?;
        let pod = key(&cluster.pods_of(app).await?[0]);
        api.wait_for(kind::POD, &pod, is_ready).await?;
        pods.push(pod);
    }
    let was_evicted = async |pod| anyhow::Ok(cluster.recording().await?.removed.contains(pod));

    let mut patient = cluster.spawn(&format!("{MIGRATE} --wait-for-jobs 10m"))?;
    patient.until(cluster.has_evicted(2)).await?;
    patient.until_it_says("may run to completion").await?;
    patient.stop(Signal::Interrupt).await?.fails();
    assert!(!was_evicted(&pods[0]).await? && !was_evicted(&pods[1]).await?);

    cluster.run(&format!("{MIGRATE} --wait-for-jobs 2s")).await?.exits(1).says(&pods[1]);
    assert!(was_evicted(&pods[0]).await? && !was_evicted(&pods[1]).await?);

    let mut patient = cluster.spawn(&format!("{MIGRATE} --wait-for-jobs 10m"))?;
    patient.until_it_says("may run to completion").await?;
    api.patch_status(kind::POD, &pods[1], &json!({"phase": "Succeeded"})).await?;
    patient.end().await?.exits(0);
    assert!(!was_evicted(&pods[1]).await?);
    assert_eq!(cluster.pools_holding("").await?, [CLONE]);
    Ok(())
}
