//! The operator resolves `distributionVersion` on each kind, with no more rights than it installs.

use anyhow::Result;
use osstream_lab::cluster_api::Version;
use osstream_lab::manifest::{CLUSTERS, merged, namespace};
use osstream_lab::object::{annotation, text};
use osstream_lab::{Kind, shared};
use serde_json::{Value, json};

use crate::harness::{CLUSTER_CATALOG, Cluster};

const WANTED: &str = "osstream.dev/distribution-version";
const ACCEPTED: &str = "osstream.dev/accepted-version";
const REFUSED: &str = "osstream.dev/refused-version";
const IN_TEMPLATE: &str = "/spec/template/spec/version";

fn wanting(value: &str) -> Value {
    json!({"metadata": {"annotations": {WANTED: value}}})
}

fn with_version(version: Value) -> Value {
    json!({"spec": {"template": {"spec": {"version": version}}}})
}

/// An object, and where it keeps its version.
#[derive(Clone, Copy)]
struct Subject<'a>(&'a Cluster, Kind, &'static str, &'static str);

impl Subject<'_> {
    async fn patch(self, patch: Value) -> Result<Self> {
        self.0.api.patch(self.1, self.2, &patch).await.map(|_| self)
    }

    async fn has(self, version: &str, holds: impl Fn(&Value) -> bool) -> Result<Self> {
        let object = self.0.api.wait_for(self.1, self.2, holds).await?;
        assert_eq!(object.pointer(self.3).map_or("", text), version, "{object}");
        Ok(self)
    }

    async fn accepts(self, value: &str, version: &str) -> Result<Self> {
        let pair = format!(r#""distributionVersion":"{value}","version":"{version}""#);
        self.has(version, |object| {
            annotation(object, ACCEPTED).is_some_and(|noted| noted.contains(&pair))
                && annotation(object, REFUSED).is_none()
        })
        .await
    }

    async fn refuses(self, words: &str, version: &str) -> Result<Self> {
        self.has(version, |o| annotation(o, REFUSED).is_some_and(|why| why.contains(words))).await
    }
}

#[tokio::test]
async fn versions_are_written_only_once_they_are_accepted() -> Result<()> {
    let version = Version::V1Beta2;
    let cluster = Cluster::installed(&["--distribution-versions"]).await?;
    let api = &cluster.api;
    version.install(api, shared("upstream/crds").as_deref()).await?;
    let bare = |name| merged(version.deployment(name, 1), with_version(Value::Null));
    let like = |kind: &str, name| merged(bare(name), json!({"kind": kind}));
    let spec = bare("one")["spec"]["template"]["spec"].take();
    let mut machine = like("Machine", "one");
    machine["spec"] = spec;
    let topology =
        merged(version.topology("image", &[]), json!({"spec": {"topology": {"workers": null}}}));
    let other = json!({"metadata": {"name": "classy"}, "spec": {"controlPlaneRef": null}});
    for object in [
        namespace(CLUSTERS),
        version.cluster(),
        merged(version.control_plane("v1.30.4"), wanting("v4.17.0")),
        merged(bare("workers"), wanting("v4.17.0")),
        merged(like("MachineSet", "set"), wanting("4.16.3")),
        merged(like("MachinePool", "pool"), wanting("v1.30.2+k3s1")),
        merged(machine, wanting("spring")),
        merged(merged(merged(version.cluster(), topology), other), wanting("4.21.0")),
    ] {
        api.create(&object).await?;
    }
    let operator = cluster.start_operator(&[]).await?;
    let plane = Subject(&cluster, version.control_planes(), "clusters/demo-cp", "/spec/version");
    let workers = Subject(&cluster, version.deployments(), "clusters/workers", IN_TEMPLATE);
    let set = Subject(&cluster, version.machine_sets(), "clusters/set", IN_TEMPLATE);
    let pool = Subject(&cluster, version.machine_pools(), "clusters/pool", IN_TEMPLATE);
    let machine = Subject(&cluster, version.machines(), "clusters/one", "/spec/version");
    let classy = Subject(&cluster, version.clusters(), "clusters/classy", "/spec/topology/version");

    plane.accepts("v4.17.0", "v1.30.4").await?;
    workers.accepts("v4.17.0", "v1.30.4").await?;
    set.accepts("4.16.3", "v1.29.0").await?;
    pool.accepts("v1.30.2+k3s1", "v1.30.2+k3s1").await?;
    let release = json!({"image": "images.invalid/release", "version": "4.22.1", "kubernetesVersion": "1.35.3"});
    cluster.wait(CLUSTER_CATALOG, "cluster", "Ready", "NotStandalone").await?;
    api.patch_status(CLUSTER_CATALOG, "cluster", &json!({"release": release})).await?;
    classy.accepts("4.21.0", "v1.34.0").await?.patch(wanting("4.22.1")).await?;
    classy.accepts("4.22.1", "v1.35.3").await?;
    machine.refuses("openshift has the releases of 4.14", "").await?;
    cluster
        .put_config_map(
            CLUSTERS,
            "osstream-distributions",
            json!({"acme": "\u{feff}spring: v1.30.1"}),
        )
        .await?;

    workers.patch(wanting("4.19.0")).await?.refuses("skips a minor", "v1.30.4").await?;
    workers.patch(wanting("4.16.0")).await?.refuses("downgrade", "v1.30.4").await?;
    workers
        .patch(wanting("4.18.0"))
        .await?
        .refuses("newer than the control plane", "v1.30.4")
        .await?;
    cluster.wait_for_event("workers", "Warning", "UnsupportedSkew").await?;
    let status = cluster.run(&["status"]).await?;
    assert!(
        status.contains("v4.17.0 (Kubernetes v1.30.4)") && status.contains("4.18.0: a kubelet"),
        "{status}"
    );

    // The control plane gets the new binary, but still serves the old APIs.
    let emulating = |arguments: Value| {
        let kubeadm = json!({"clusterConfiguration": {"apiServer": {"extraArgs": arguments}}});
        json!({"spec": {"kubeadmConfigSpec": kubeadm}})
    };
    let flag = json!([{"name": "emulated-version", "value": "kube=1.30"}]);
    plane
        .patch(merged(emulating(flag), wanting("4.18.0")))
        .await?
        .accepts("4.18.0", "v1.31.0")
        .await?;
    workers.patch(wanting("4.18.1")).await?.refuses("that emulates 1.30", "v1.30.4").await?;
    plane.patch(emulating(Value::Null)).await?;
    workers.patch(wanting("4.18.2")).await?.accepts("4.18.2", "v1.31.0").await?;

    workers.patch(with_version(json!("v1.32.0"))).await?;
    workers.refuses("version v1.32.0 contradicts openshift 4.18.2", "v1.32.0").await?;
    workers.patch(json!({"metadata": {"annotations": {WANTED: null}}})).await?;
    workers.has("v1.32.0", |object| object["metadata"]["annotations"].is_null()).await?;
    // The new table alone has lifted the refusal, with no change to the Machine.
    machine.accepts("spring", "v1.30.1").await?;
    cluster.finish(operator).await
}
