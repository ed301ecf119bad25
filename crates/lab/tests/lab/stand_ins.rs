use anyhow::Result;
use osstream_lab::manifest::*;
use osstream_lab::object::{annotation, condition, is_ready, key, name, os_of};
use osstream_lab::{Availability, Fault, Lab, Options, Recorder, UNREADY, kind};
use serde_json::json;

#[tokio::test]
async fn the_recorder_tells_evictions_within_a_budget_from_deletions_beyond_it() -> Result<()> {
    let lab = Lab::start(Options::default()).await?;
    lab.add_pool(&node_pool("old", 2)).await?;
    lab.deploy(&[deployment("web", 4), budget("web", 1)]).await?;
    let (api, recorder) = (lab.hosted(), Recorder::start(lab.hosted()).await?);
    let pods: Vec<_> = api.list(kind::POD, "app=web").await?.iter().map(key).collect();

    lab.kubelets.hold();
    assert!(api.evict(&pods[0]).await?);
    let within = recorder.recording().await?;
    assert_eq!(within.availability["apps/web"], Availability { at_start: 4, lowest: 3 });
    assert_eq!(within.budgets_exceeded, [""; 0]);

    api.delete(kind::POD, &pods[1]).await?;
    lab.kubelets.release();
    api.wait_until_settled().await?;
    let beyond = recorder.recording().await?;
    assert_eq!(beyond.availability["apps/web"].lowest, 2);
    assert_eq!(beyond.budgets_exceeded.len(), 1, "{beyond:?}");
    assert_eq!((&beyond.removed[..], beyond.moved_twice.len()), (&pods[..2], 0));

    let mut now = api.list(kind::POD, "app=web").await?.into_iter().map(|pod| key(&pod));
    let replacement = now.find(|pod| !pods.contains(pod)).unwrap();
    api.delete(kind::POD, &replacement).await?;
    assert_eq!(recorder.recording().await?.moved_twice, [replacement]);

    let unready_on_9 = json!({"metadata": {"annotations": {UNREADY: "CoreOS 9."}}});
    api.patch(kind::POD, &pods[2], &unready_on_9).await?;
    api.wait_for(kind::POD, &pods[2], |pod| !is_ready(pod)).await?;
    Ok(())
}

#[tokio::test]
async fn pools_scale_roll_fail_and_go() -> Result<()> {
    let lab = Lab::start(Options::default()).await?;
    let api = lab.management();
    lab.add_pool(&node_pool("old", 3)).await?;
    lab.deploy(&[deployment("web", 3), budget("web", 1), daemon_set("logs")]).await?;
    let recorder = Recorder::start(lab.hosted()).await?;

    // Without the annotation, the first would go.
    let nodes = lab.nodes_of("old").await?;
    let machine = annotation(&nodes[2], "cluster.x-k8s.io/machine").unwrap();
    let mark = json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": "yes"}}});
    api.patch(kind::MACHINE, &format!("clusters-demo/{machine}"), &mark).await?;
    lab.patch_pool("old", &json!({"spec": {"replicas": 2}})).await?;
    lab.wait_for_pool("old").await?;
    let left = lab.nodes_of("old").await?;
    assert!(left.iter().map(name).eq(nodes[..2].iter().map(name)));

    let stream = |name| json!({"spec": {"osImageStream": {"name": name}}});
    lab.patch_pool("old", &stream("rhel-10")).await?;
    lab.wait_for_pool("old").await?;
    assert!(lab.nodes_of("old").await?.iter().map(os_of).eq([RHEL_10; 2]));
    assert_eq!(lab.pool("old").await?["status"]["osImageStream"]["name"], "rhel-10");
    lab.hosted().wait_until_settled().await?;
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);

    for (patch, refusal) in [
        (stream("rhel-9"), "downgraded"),
        (json!({"spec": {"osImageStream": null}}), "removed"),
        (json!({"spec": {"autoScaling": {"min": 1, "max": 2}}}), "not both"),
    ] {
        let error = format!("{:#}", lab.patch_pool("old", &patch).await.unwrap_err());
        assert!(error.contains(refusal), "{error}");
    }

    lab.hypershift.fail("new", Fault::InvalidPlatformImage).await;
    api.create(&node_pool("new", 1)).await?;
    let invalid = |pool: &_| condition(pool, "ValidPlatformImage")["status"] == "False";
    api.wait_for(kind::NODE_POOL, "clusters/new", invalid).await?;
    lab.hypershift.clear_fault("new").await;
    lab.wait_for_pool("new").await?;

    api.delete(kind::NODE_POOL, "clusters/old").await?;
    api.wait_until_gone(kind::NODE_POOL, "clusters/old").await?;
    assert_eq!(lab.hosted().list(kind::NODE, "").await?.len(), 1);
    Ok(())
}
