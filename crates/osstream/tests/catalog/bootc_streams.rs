//! Streams that follow tags, on a cluster that has no release.

use anyhow::Result;
use osstream_lab::object::text;
use osstream_lab::registry::{Auth, Image, Registry};
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_new_digest_is_offered_and_applied_only_where_asked() -> Result<()> {
    let cluster = Cluster::installed(&["--standalone"]).await?;
    let api = &cluster.api;
    let registry = Registry::start(Auth::Basic).await?;
    let access = cluster.access(NAMESPACE, &registry).await?;
    let build = |number: &str| Image::bootc().label("build", number);
    let create = async |name: &str, image: &str, more: Value| {
        let image = format!("{}/{image}", registry.host());
        let spec = json!({"osImage": image, "registry": access, "intervalSeconds": 1});
        api.apply(&object(OWN, "BootcStream", name, osstream_lab::manifest::merged(spec, more)))
            .await
    };

    let old = registry.push("centos/bootc:stream10", &build("1")).await?;
    let extensions = registry.push("centos/extensions:stream10", &Image::extensions("x")).await?;
    registry.push("centos/not-an-os:1", &Image::extensions("x")).await?;
    registry.push("a/b/c:1", &build("1")).await?;
    let regions = json!({"eu-west-1": {"image": "ami-own"}});
    let metadata = json!({"architectures": {"x86_64": {"images": {"aws": {"regions": regions}}}}});
    cluster.put_config_map(NAMESPACE, "boot", json!({"stream": metadata.to_string()})).await?;

    create("careful", "centos/bootc:stream10", json!({"bootImages": {"name": "boot"}})).await?;
    let eager = json!({"updatePolicy": "Automatic", "osExtensionsImage": extensions});
    create("eager", "centos/bootc:stream10", eager).await?;
    create("not-an-os", "centos/not-an-os:1", json!({})).await?;
    create("too-deep", "a/b/c:1", json!({})).await?;
    create("typo", "centos/bootc:straem10", json!({})).await?;
    // Only the old version of the API admits a catalog that names no default.
    let old_version = "machineconfiguration.openshift.io/v1alpha1";
    api.create(&object(old_version, "OSImageStream", "cluster", json!({}))).await?;
    let operator = cluster.start_operator(&[]).await?;

    for (name, reason) in
        [("not-an-os", "NotBootable"), ("too-deep", "StreamRejected"), ("typo", "ImageNotFound")]
    {
        cluster.wait(BOOTC_STREAM, name, "Degraded", reason).await?;
        cluster.wait_for_event(name, "Warning", reason).await?;
    }
    let published = cluster.wait_for_streams(&[("careful", &old), ("eager", &old)]).await?;
    let status = &published["status"];
    assert_eq!(status["defaultStream"], "careful");
    assert_eq!(status["availableStreams"][0]["osExtensionsImage"], old);
    assert_eq!(status["availableStreams"][1]["osExtensionsImage"], extensions);
    let query = "boot-image --stream careful --arch amd64 --platform aws --region eu-west-1";
    assert_eq!(cluster.run(&Vec::from_iter(query.split(' '))).await?, "ami-own\n");

    // The tag moves.
    let new = registry.push("centos/bootc:stream10", &build("2")).await?;
    cluster.wait(BOOTC_STREAM, "careful", "UpdateAvailable", "TagMoved").await?;
    cluster.wait_for_streams(&[("careful", &old), ("eager", &new)]).await?;
    let waiting = r#"osstream_condition{kind="BootcStream",namespace="",name="careful",type="UpdateAvailable"} 1"#;
    operator.wait_for("/metrics", waiting).await?;
    cluster.finish(operator).await?;

    // A restart accepts nothing, and rounds that find nothing new write nothing, failing or not.
    let writes = cluster.writes().await?;
    let operator = cluster.start_operator(&[]).await?;
    operator.wait_for_reconciles("bootc-stream", 15).await?;
    operator.wait_for_reconciles("cluster-catalog", 1).await?;
    assert_eq!(cluster.writes().await?, writes);

    // Accepting the offer, and going back.
    let careful = api.get(BOOTC_STREAM, "careful").await?;
    api.patch(BOOTC_STREAM, "careful", &json!({"spec": careful["status"]["offered"]})).await?;
    cluster.wait(BOOTC_STREAM, "careful", "UpdateAvailable", "NoneSeen").await?;
    cluster.wait_for_streams(&[("careful", &new), ("eager", &new)]).await?;
    api.patch(BOOTC_STREAM, "careful", &json!({"spec": careful["status"]["current"]})).await?;
    let published = cluster.wait_for_streams(&[("careful", &old), ("eager", &new)]).await?;

    // The registry goes away.
    registry.stop();
    let eager = cluster.wait(BOOTC_STREAM, "eager", "Degraded", "RegistryUnreachable").await?;
    assert!(
        new.ends_with(text(&eager["status"]["current"]["osImage"]).rsplit('@').next().unwrap())
    );
    assert_eq!(api.get(OS_IMAGE_STREAM, "cluster").await?, published);

    // Deleting removes a stream, unless it is the default.
    api.delete(BOOTC_STREAM, "eager").await?;
    api.delete(BOOTC_STREAM, "careful").await?;
    cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", "StreamInUse").await?;
    cluster.wait_for_streams(&[("careful", &old)]).await?;
    cluster.finish(operator).await
}
