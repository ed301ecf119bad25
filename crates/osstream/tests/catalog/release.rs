//! The cluster's catalog, discovered from releases in a registry that does not always behave.

use anyhow::{Result, ensure};
use osstream_lab::manifest::namespace;
use osstream_lab::registry::{Auth, Fault, Image, Layer, Registry, Release, image_stream};
use osstream_lab::{eventually, kind};
use serde_json::{Value, json};

use crate::harness::*;

const BOTH: &[&str] = &["rhel-10", "rhel-9"];

fn os_images(release: &Release) -> Vec<(&str, &str)> {
    release.streams.iter().map(|(name, (os, _))| (&**name, &**os)).collect()
}

fn digest(pinned: &str) -> &str {
    pinned.rsplit('@').next().unwrap()
}

fn pool(name: &str, stream: Option<&str>) -> Value {
    let stream = stream.map(|name| json!({"name": name}));
    object(UPSTREAM, "MachineConfigPool", name, json!({"osImageStream": stream}))
}

async fn set_spec(cluster: &Cluster, spec: Value) -> Result<Value> {
    cluster.api.patch(CLUSTER_CATALOG, "cluster", &json!({"spec": spec})).await
}

#[tokio::test]
async fn a_release_becomes_the_catalog_and_outlasts_its_registry() -> Result<()> {
    let cluster = Cluster::installed(&["--standalone"]).await?;
    let api = &cluster.api;
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    let first = registry.push_release("5.0.0", BOTH, &["amd64", "arm64"]).await?;
    let access = cluster.access(NAMESPACE, &registry).await?;
    let operator = cluster.start_operator(&[]).await?;
    cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", "NoStreams").await?;

    // The default stream's image cannot be read. The other stream must not become the default.
    front.inject(digest(&first.streams["rhel-10"].0), Fault::Status(503));
    set_spec(&cluster, json!({"releaseImage": first.tagged, "registry": access})).await?;
    let partial =
        cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", "RegistryUnavailable").await?;
    assert_eq!(streams(&partial), os_images(&first)[1..]);
    assert_eq!(api.find(OS_IMAGE_STREAM, "cluster").await?, None);
    front.heal();
    let published = cluster.wait_for_streams(&os_images(&first)).await?;
    assert_eq!(published["spec"]["defaultStream"], "rhel-10");
    assert_eq!(published["status"]["defaultStream"], "rhel-10");
    let extensions = &published["status"]["availableStreams"][1]["osExtensionsImage"];
    assert_eq!(*extensions, first.streams["rhel-9"].1);
    cluster.wait_for_event("cluster", "Warning", "RegistryUnavailable").await?;
    cluster.wait_for_event("cluster", "Normal", "StreamsChanged").await?;

    // The commands read what the operator wrote.
    let printed: Value = serde_json::from_str(&cluster.run(&["streams", "-o", "json"]).await?)?;
    assert_eq!(printed["status"], published["status"]);
    let query = "boot-image --stream rhel-9 --arch amd64 --platform aws --region us-east-1";
    assert_eq!(cluster.run(&Vec::from_iter(query.split(' '))).await?, "ami-rhel-9\n");

    // A restart neither follows the release's tag nor writes anything.
    cluster.finish(operator).await?;
    registry.push_release("5.0.0", &["rhel-10"], &["amd64"]).await?;
    let writes = cluster.writes().await?;
    let operator = cluster.start_operator(&[]).await?;
    operator.wait_for_reconciles("cluster-catalog", 1).await?;
    cluster.finish(operator).await?;
    assert_eq!(cluster.writes().await?, writes);

    // Whatever goes wrong with the next release, the last catalog stays.
    let next = registry.push_release("5.0.1", BOTH, &["amd64"]).await?;
    let operator = cluster.start_operator(&["--registry-timeout=1"]).await?;
    for (part, fault, reason) in [
        ("/manifests/", Fault::Disconnect, "RegistryUnreachable"),
        ("/manifests/", Fault::Drip, "RegistryTimeout"),
        ("/ocp/release/blobs/", Fault::Tamper, "DigestMismatch"),
        ("/ocp/content/blobs/", Fault::Oversize, "TooLarge"),
    ] {
        front.inject(part, fault.clone());
        set_spec(&cluster, json!({"releaseImage": next.pinned})).await?;
        let degraded = cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", reason).await?;
        assert!(message(&degraded, "Degraded").contains(registry.host()), "{degraded}");
        assert_eq!(message(&degraded, "Ready"), "rhel-10, rhel-9");
        assert_eq!(degraded["status"]["bootImages"].as_object().map(|all| all.len()), Some(2));
        assert_eq!(api.get(OS_IMAGE_STREAM, "cluster").await?, published, "after {fault:?}");
        set_spec(&cluster, json!({"releaseImage": first.pinned})).await?;
        cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", "Published").await?;
        front.heal();
    }
    cluster.finish(operator).await?;

    // The catalog also stays with a wrong password, and fixing the Secret is enough to recover.
    let operator = cluster.start_operator(&[]).await?;
    let wrong = json!({"auths": {registry.host(): {"username": "puller", "password": "wrong"}}});
    cluster.put_pull_secret(NAMESPACE, &wrong.to_string()).await?;
    set_spec(&cluster, json!({"releaseImage": next.pinned})).await?;
    cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", "AccessDenied").await?;
    assert_eq!(api.get(OS_IMAGE_STREAM, "cluster").await?, published);
    let storage = registry.storage().await?;
    front.inject("/blobs/", Fault::Redirect(format!("https://{}", storage.host())));
    cluster.access(NAMESPACE, &registry).await?;
    cluster.wait_for_streams(&os_images(&next)).await?;
    let redirected = storage.take_log();
    assert!(!redirected.is_empty() && redirected.iter().all(|e| e.authorization.is_none()));

    // The administrator's default reaches the status, through the old version of the API too.
    let old_version =
        osstream_lab::Kind::new("machineconfiguration.openshift.io/v1alpha1", "osimagestreams");
    api.patch(old_version, "cluster", &json!({"spec": {"defaultStream": "rhel-9"}})).await?;
    api.wait_for(OS_IMAGE_STREAM, "cluster", |o| o["status"]["defaultStream"] == "rhel-9").await?;
    cluster.finish(operator).await
}

#[tokio::test]
async fn sources_combine_and_policies_guard_the_result() -> Result<()> {
    let cluster = Cluster::installed(&["--standalone"]).await?;
    let api = &cluster.api;
    let registry = Registry::start(Auth::Basic).await?;
    let access = cluster.access(NAMESPACE, &registry).await?;

    // The images' names resolve only through a mirror rule of the cluster.
    let mirror_set = osstream_lab::Kind::new("config.openshift.io/v1", "imagedigestmirrorsets");
    api.apply(&open_crd(mirror_set, "ImageDigestMirrorSet", "Cluster")).await?;
    let rule = json!({
        "source": "upstream.invalid/os", "mirrors": [format!("{}/os", registry.host())],
        "mirrorSourcePolicy": "NeverContactSource",
    });
    let rules = json!({"imageDigestMirrors": [rule]});
    api.apply(&object(mirror_set.api_version, "ImageDigestMirrorSet", "all", rules)).await?;
    let push = async |name: &str, image: Image| {
        anyhow::Ok(registry.push(name, &image).await?.replace(registry.host(), "upstream.invalid"))
    };
    let legacy = push("os/legacy:1", Image::os("rhel-9")).await?;
    let nine =
        push("os/nine:1", Image::os("rhel-9").layer(Layer::default().file("new", ""))).await?;
    let ten = push("os/ten:1", Image::os("rhel-10")).await?;
    let too_deep = push("os/too/deep:1", Image::os("rhel-11")).await?;

    let home = "openshift-machine-config-operator";
    api.apply(&namespace(home)).await?;
    cluster
        .put_config_map(home, "machine-config-osimageurl", json!({"baseOSContainerImage": legacy}))
        .await?;
    api.apply(&object(OWN, "ClusterStreamCatalog", "cluster", json!({"registry": access}))).await?;
    let operator = cluster.start_operator(&[]).await?;
    let published = cluster.wait_for_streams(&[("rhel-9", &legacy)]).await?;
    assert_eq!(published["status"]["availableStreams"][0]["osExtensionsImage"], legacy);

    // An ImageStream wins over the legacy pair. What the schema cannot hold is rejected alone.
    let put_images = async |name: &str, tags: &[(&str, &str)]| {
        let data = json!({"image-references": image_stream("5.0.0", tags).to_string()});
        cluster.put_config_map(NAMESPACE, name, data).await?;
        set_spec(&cluster, json!({"imageStream": {"name": name}})).await
    };
    let tags = [("rhel-coreos", &*nine), ("rhel-coreos-10", &ten), ("rhel-coreos-11", &too_deep)];
    put_images("three", &tags).await?;
    let catalog = cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", "StreamRejected").await?;
    assert!(message(&catalog, "Degraded").contains("os/too/deep"));
    let published = cluster.wait_for_streams(&[("rhel-10", &ten), ("rhel-9", &nine)]).await?;
    assert_eq!(published["status"]["defaultStream"], "rhel-9");

    put_images("by-tag", &[("rhel-coreos", &format!("{}/os/nine:1", registry.host()))]).await?;
    let catalog = cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", "InvalidInput").await?;
    assert!(message(&catalog, "Degraded").contains("ConfigMap os-admin/by-tag"));
    assert_eq!(api.get(OS_IMAGE_STREAM, "cluster").await?, published);

    // The API server takes a while to find the kind of a new policy's parameter.
    eventually("the policy", async || api.create(&pool("infra", Some("rhel-10"))).await).await?;
    eventually("a refusal", async || {
        api.delete(POOL, "edge").await?;
        let refusal = api.create(&pool("edge", Some("rhel-12"))).await.err();
        let said = refusal.map(|error| format!("{error:#}")).unwrap_or_default();
        ensure!(said.contains("no stream rhel-12; choose one of: rhel-10, rhel-9"), "{said}");
        Ok(())
    })
    .await?;
    let worker = api.create(&pool("worker", None)).await?;
    assert_eq!(worker["spec"], json!({}), "a null is dropped, not stored");
    let refusal = api.delete(OS_IMAGE_STREAM, "cluster").await.unwrap_err();
    assert!(format!("{refusal:#}").contains("stays until osstream is uninstalled"));

    // A stream that loses its source stays until its last pool has left it.
    put_images("one", &tags[..1]).await?;
    let catalog = cluster.wait(CLUSTER_CATALOG, "cluster", "Degraded", "StreamInUse").await?;
    assert!(message(&catalog, "Degraded").contains("pool infra"));
    assert_eq!(api.get(OS_IMAGE_STREAM, "cluster").await?, published);
    api.patch(POOL, "infra", &json!({"spec": {"osImageStream": {"name": "rhel-9"}}})).await?;
    cluster.wait_for_streams(&[("rhel-9", &nine)]).await?;
    cluster.finish(operator).await?;

    // Uninstalling keeps every object, and lifts the policies.
    cluster.install("delete", &["--standalone", "--uninstall"]).await?;
    assert_eq!(api.list(kind::DEPLOYMENT, "").await?, [] as [Value; 0]);
    assert_eq!(streams(&api.get(OS_IMAGE_STREAM, "cluster").await?), [("rhel-9", &*nine)]);
    assert_eq!(api.list(POOL, "").await?.len(), 2);
    api.get(kind::SECRET, &format!("{NAMESPACE}/pull")).await?;
    eventually("the policy to go", async || api.delete(OS_IMAGE_STREAM, "cluster").await).await
}
