//! A management cluster: OpenShift runs its nodes, and osstream keeps a catalog per hosted cluster.

use anyhow::Result;
use osstream_lab::manifest::namespace;
use osstream_lab::registry::{Auth, Registry};
use osstream_lab::{Kind, kind};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn each_hosted_cluster_gets_a_catalog_with_its_own_credentials() -> Result<()> {
    let cluster = Cluster::installed(&[]).await?;
    let api = &cluster.api;
    let registry = Registry::start(Auth::Basic).await?;
    let old = registry.push_release("4.22.0", &["rhel-9", "rhel-10"], &["amd64"]).await?;
    let new = registry.push_release("5.0.0", &["rhel-9", "rhel-10"], &["amd64"]).await?;
    let controller_config = Kind::new(UPSTREAM, "controllerconfigs");
    api.apply(&open_crd(controller_config, "ControllerConfig", "Cluster")).await?;
    api.apply(&open_crd(kind::HOSTED_CLUSTER, "HostedCluster", "Namespaced")).await?;
    for name in ["red", "blue"] {
        api.apply(&namespace(name)).await?;
    }
    cluster.install("apply", &["--catalog-namespace", "red"]).await?;
    let access = cluster.access("red", &registry).await?;
    cluster.access(NAMESPACE, &registry).await?;
    let operator = cluster.start_operator(&[]).await?;
    cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", "MachineConfigOperatorPresent").await?;

    let spec = json!({
        "release": {"image": old.tagged},
        "pullSecret": {"name": "pull"},
        "additionalTrustBundle": {"name": "ca"},
    });
    let hosted = object(kind::HOSTED_CLUSTER.api_version, "HostedCluster", "red/shop", spec);
    let hosted = api.apply(&hosted).await?;
    let catalog = cluster.wait(STREAM_CATALOG, "red/shop", "Ready", "Published").await?;
    assert_eq!(catalog["metadata"]["ownerReferences"][0]["uid"], hosted["metadata"]["uid"]);
    assert_eq!(catalog["status"]["defaultStream"], "rhel-9");
    assert_eq!(streams(&catalog)[0], ("rhel-10", &*old.streams["rhel-10"].0));

    api.patch(
        kind::HOSTED_CLUSTER,
        "red/shop",
        &json!({"spec": {"release": {"image": new.pinned}}}),
    )
    .await?;
    let upgraded = |catalog: &serde_json::Value| catalog["status"]["release"]["version"] == "5.0.0";
    let catalog = api.wait_for(STREAM_CATALOG, "red/shop", upgraded).await?;
    assert_eq!(catalog["status"]["defaultStream"], "rhel-10");
    assert_eq!(
        catalog["status"]["release"]["kubernetesVersion"],
        osstream_lab::registry::Layer::KUBERNETES
    );

    let printed = cluster.run(&["streams", "-n", "red", "--cluster", "shop", "-o", "json"]).await?;
    assert_eq!(streams(&serde_json::from_str(&printed)?), streams(&catalog));
    let query = "boot-image -n red --cluster shop --stream rhel-10 --arch amd64 --platform aws --region us-east-1";
    assert_eq!(cluster.run(&Vec::from_iter(query.split(' '))).await?, "ami-rhel-10\n");

    // Another namespace names the same Secret, which exists in red and in the operator's own.
    let spec = json!({"releaseImage": new.pinned, "registry": access});
    api.apply(&object(OWN, "StreamCatalog", "blue/copy", spec)).await?;
    let closed =
        cluster.wait(STREAM_CATALOG, "blue/copy", "Degraded", "NamespaceNotOpened").await?;
    let advice = message(&closed, "Degraded").split('`').nth(1).unwrap();
    cluster.kubectl(&Vec::from_iter(advice.split(' ').skip(1))).await?;
    let opened = cluster.wait(STREAM_CATALOG, "blue/copy", "Degraded", "InputMissing").await?;
    assert_eq!(message(&opened, "Degraded"), "Secret blue/pull does not exist");

    let with_secret = |secret| json!({"spec": {"registry": {"pullSecret": secret}}});
    let by_path = with_secret(json!({"name": "../../red/secrets/pull"}));
    assert!(api.patch(STREAM_CATALOG, "blue/copy", &by_path).await.is_err());

    api.patch(STREAM_CATALOG, "blue/copy", &with_secret(json!(null))).await?;
    let utf_16 = json!({"metadata": {"namespace": "blue", "name": "ca"}, "binaryData": {"ca.crt": "//4tAA=="}});
    api.post("/api/v1/namespaces/blue/configmaps", &utf_16).await?;
    let binary = cluster.wait(STREAM_CATALOG, "blue/copy", "Degraded", "InvalidInput").await?;
    assert_eq!(
        message(&binary, "Degraded"),
        "ConfigMap blue/ca: ca.crt is binary; save it as UTF-8"
    );
    api.delete(kind::CONFIG_MAP, "blue/ca").await?;

    // Without credentials, that namespace also gets nothing from what was cached with red's.
    cluster.put_config_map("blue", "ca", json!({"ca.crt": registry.ca_pem()})).await?;
    let denied = cluster.wait(STREAM_CATALOG, "blue/copy", "Degraded", "AccessDenied").await?;
    assert_eq!(streams(&denied), []);

    let account = format!("--as=system:serviceaccount:{NAMESPACE}:{OPERATOR}");
    for request in ["get secrets -n kube-system", "list secrets -n red", "update nodes"] {
        let mut args = vec!["auth", "can-i", &account];
        args.extend(request.split(' '));
        assert!(cluster.kubectl(&args).await.is_err(), "it can {request}");
    }
    cluster.kubectl(&["auth", "can-i", &account, "get", "secrets", "-n", "red"]).await?;
    cluster.finish(operator).await
}
