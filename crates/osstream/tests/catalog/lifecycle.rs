//! Leadership, probes and metrics, and the clusters on which controllers stay off.

use anyhow::Result;
use osstream_lab::manifest::{RHEL_9, RHEL_10, namespace, node};
use osstream_lab::registry::{Auth, Fault, Image, Registry};
use osstream_lab::{Kind, kind};
use serde_json::{Value, json};

use crate::harness::*;

const ROLE_BINDING: Kind = Kind::new("rbac.authorization.k8s.io/v1", "rolebindings");

#[tokio::test]
async fn one_replica_leads_and_hands_over() -> Result<()> {
    let cluster = Cluster::installed(&[]).await?;
    let (api, key) = (&cluster.api, format!("{NAMESPACE}/{OPERATOR}"));

    // The pod is admitted where the restricted Pod Security Standard is enforced.
    let label = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    api.patch(kind::NAMESPACE, NAMESPACE, &json!({"metadata": {"labels": label}})).await?;
    let deployment = api.get(kind::DEPLOYMENT, &key).await?;
    let pod = deployment["spec"]["template"]["spec"].clone();
    let pod = api.create(&object("v1", "Pod", &key, pod)).await?;

    // The operator's pod tolerates the control plane, so it can run while the only worker is
    // drained.
    for role in ["control-plane", "master"].map(|role| format!("node-role.kubernetes.io/{role}")) {
        let toleration = json!({"key": role, "operator": "Exists", "effect": "NoSchedule"});
        assert!(pod["spec"]["tolerations"].as_array().unwrap().contains(&toleration), "{role}");
    }
    assert!(pod["spec"]["affinity"]["nodeAffinity"].to_string().contains("control-plane"));

    // A leader was killed, and its clock was far ahead.
    let dead = json!({
        "holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": "2999-01-01T00:00:00.000000Z",
    });
    api.apply(&object(kind::LEASE.api_version, "Lease", &key, dead)).await?;
    let first = cluster.start_operator(&[]).await?;
    first.wait_for("/metrics", "osstream_leader 1").await?;
    cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", "NotStandalone").await?;

    let mut second = cluster.start_operator(&[]).await?;
    second.wait_for("/readyz", "200 OK").await?;
    second.wait_for("/healthz", "200 OK").await?;
    let metrics = second.get("/metrics").await?;
    assert!(metrics.contains("osstream_leader 0") && !metrics.contains("controller="), "{metrics}");

    // A leader that is asked to stop frees the Lease.
    let holder =
        async || anyhow::Ok(api.get(kind::LEASE, &key).await?["spec"]["holderIdentity"].take());
    let before = holder().await?;
    cluster.finish(first).await?;
    assert_ne!(holder().await?, before);
    second.wait_for("/metrics", "osstream_leader 1").await?;

    // A leader that finds its Lease taken stops at once.
    let taken = json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 1}});
    api.patch(kind::LEASE, &key, &taken).await?;
    assert_eq!(second.exit().await?.code(), Some(1));
    assert!(second.log().contains("other holds Lease"), "{}", second.log());

    // So does a leader that cannot renew its Lease.
    let mut third = cluster.start_operator(&[]).await?;
    third.wait_for("/metrics", "osstream_leader 1").await?;
    api.delete(ROLE_BINDING, &key).await?;
    third.wait_for("/readyz", "503").await?;
    assert_eq!(third.exit().await?.code(), Some(1));
    assert!(third.log().contains("was not renewed"), "{}", third.log());
    Ok(())
}

#[tokio::test]
async fn controllers_stay_off_by_the_gate_or_beside_the_real_operator() -> Result<()> {
    let cluster = Cluster::installed(&["--standalone", "--feature-gates=OSStreams=false"]).await?;
    let api = &cluster.api;
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    let old = registry.push("me/os:1", &Image::bootc()).await?;
    let access = cluster.access(NAMESPACE, &registry).await?;
    let spec = json!({"osImage": format!("{}/me/os:1", registry.host()), "registry": access});
    api.apply(&object(OWN, "BootcStream", "mine", spec)).await?;

    // With the gate off there is no catalog, and pools need none.
    let role = |name: &str| json!({format!("node-role.kubernetes.io/{name}"): ""});
    let exists = json!([{"key": "node-role.kubernetes.io/infra", "operator": "Exists"}]);
    for (name, selector) in [
        ("worker", json!({"matchLabels": role("worker")})),
        ("infra", json!({"matchExpressions": exists})),
    ] {
        api.create(&object(UPSTREAM, "MachineConfigPool", name, json!({"nodeSelector": selector})))
            .await?;
    }
    front.take_log();
    let operator = cluster.start_operator(&[]).await?;
    cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", "FeatureGateOff").await?;
    cluster.wait(BOOTC_STREAM, "mine", "Ready", "FeatureGateOff").await?;
    assert_eq!(api.find(OS_IMAGE_STREAM, "cluster").await?, None);
    assert_eq!(front.take_log().len(), 0);

    let in_roles = |name: &str, os: &str, roles: &[&str]| {
        let mut node = node(name, "", os);
        let labels =
            roles.iter().map(|role| (format!("node-role.kubernetes.io/{role}"), json!("")));
        node["metadata"]["labels"] = labels.collect::<Value>();
        node
    };
    api.create(&in_roles("a", RHEL_9, &["worker"])).await?;
    api.create(&in_roles("b", RHEL_9, &["worker"])).await?;
    api.create(&in_roles("c", RHEL_10, &["worker", "infra"])).await?;
    api.create(&node("d", "hosted", RHEL_10)).await?;
    let counts = "osstream_nodes{pool=\"hosted\",stream=\"rhel-10\"} 1\n\
                  osstream_nodes{pool=\"infra\",stream=\"rhel-10\"} 1\n\
                  osstream_nodes{pool=\"worker\",stream=\"rhel-9\"} 2\n";
    operator.wait_for("/metrics", counts).await?;
    cluster.finish(operator).await?;

    cluster.install("apply", &["--standalone"]).await?;
    let operator = cluster.start_operator(&[]).await?;
    let published = cluster.wait_for_streams(&[("mine", &old)]).await?;

    // The Machine Config Operator is installed while osstream's operator runs.
    let home = "openshift-machine-config-operator";
    api.apply(&namespace(home)).await?;
    let mut real = osstream_lab::manifest::deployment("machine-config-operator", 1);
    real["metadata"]["namespace"] = json!(home);
    api.apply(&real).await?;
    let reason = "MachineConfigOperatorPresent";
    let catalog = cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", reason).await?;
    assert!(message(&catalog, "Ready").contains("Deployment machine-config-operator exists"));
    let off = format!(
        "osstream_controller_enabled{{controller=\"cluster-catalog\",reason=\"{reason}\"}} 0"
    );
    operator.wait_for("/metrics", &off).await?;
    operator.wait_for_log("stays off: the Machine Config Operator runs this cluster").await?;
    registry.push("me/os:2", &Image::bootc().label("build", "2")).await?;
    let spec = json!({"spec": {"osImage": format!("{}/me/os:2", registry.host())}});
    api.patch(BOOTC_STREAM, "mine", &spec).await?;
    cluster.wait(BOOTC_STREAM, "mine", "Ready", reason).await?;
    cluster.wait(POOL_IMAGE, "worker", "Ready", reason).await?;
    cluster.finish(operator).await?;
    assert_eq!(api.get(OS_IMAGE_STREAM, "cluster").await?, published);

    // A registry that hangs does not hold up a shutdown.
    api.delete(kind::DEPLOYMENT, &format!("{home}/machine-config-operator")).await?;
    front.take_log();
    front.inject("/manifests/", Fault::Hang);
    let mut operator = cluster.start_operator(&[]).await?;
    osstream_lab::eventually("a request", async || {
        anyhow::ensure!(!front.take_log().is_empty());
        Ok(())
    })
    .await?;
    assert!(operator.terminate().await?.success());
    assert!(!operator.log().contains("cut short"), "{}", operator.log());
    Ok(())
}
