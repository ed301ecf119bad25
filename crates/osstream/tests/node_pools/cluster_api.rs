//! The Cluster API provider. The API server is real, and with `../shared` so are the CRDs; Cluster
//! API's controllers are a stand-in.

use anyhow::{Context, Result, ensure};
use osstream_lab::cluster_api::{AUTOSCALER_MAX, ClusterApi, Version};
use osstream_lab::manifest::{CLUSTER_NAME, CLUSTERS, RHEL_10, merged};
use osstream_lab::object::{annotation, condition, label, name, os_of, text};
use osstream_lab::{Api, Kind, eventually, kind, shared};
use serde_json::{Value, json};

use crate::harness::{Cluster, MACHINE_CONFIG, OWN, POOL, STREAM_CATALOG, object, open_crd};
use crate::pool::{NODE_POOL, Pool};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

fn manifest(name: &str, spec: Value) -> Value {
    let images = ["rhel-9", "rhel-10"].map(|s| json!({"stream": s, "image": format!("node:{s}")}));
    let bootstrap = json!({"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "base"});
    let usual = json!({
        "clusterName": CLUSTER_NAME, "version": "v1.33.1", "replicas": 2, "bootImages": images,
        "platform": {"type": "ClusterAPI", "clusterAPI": {
            "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "DockerMachineTemplate", "name": "base"},
            "bootstrap": {"configRef": bootstrap},
        }},
    });
    object(OWN, "NodePool", &format!("{CLUSTERS}/{name}"), merged(usual, spec))
}

fn settings(change: Value) -> Value {
    json!({"platform": {"clusterAPI": change}})
}

struct Site {
    cluster: Cluster,
    version: Version,
}

impl Site {
    /// The workload cluster is the management cluster itself.
    async fn serve(&self) -> Result<ClusterApi> {
        let (Cluster { api, plane }, upstream) = (&self.cluster, shared("upstream/crds"));
        let stand_in = ClusterApi::start(api, plane, self.version, upstream.as_deref()).await?;
        api.apply(&self.version.machine_template("base", "node:own")).await?;
        api.apply(&self.version.bootstrap_template("base", "")).await?;
        Ok(stand_in)
    }

    fn api(&self) -> &Api {
        &self.cluster.api
    }

    async fn pool(&self, name: &str, spec: Value) -> Result<Pool<'_>> {
        Pool::create(&self.cluster, &manifest(name, spec)).await
    }

    async fn generated(&self, kind: Kind, pool: &Pool<'_>) -> Result<Vec<Value>> {
        self.api().list(kind, &format!("osstream.dev/nodePool={}", pool.name())).await
    }

    async fn only_a_real_change_rolls(&self) -> Result<()> {
        let (api, deployments) = (self.api(), self.version.deployments());
        let taints = json!([{"key": "tier", "value": "front", "effect": "NoSchedule"}]);
        let pool =
            self.pool("rolled", json!({"nodeLabels": {"tier": "front"}, "taints": taints})).await?;
        let status = pool.settled(2).await?;
        assert_eq!(
            (text(&status["osImageStream"]["name"]), text(&status["version"])),
            ("rhel-9", "v1.33.1")
        );
        let first = pool.nodes(api).await?;
        assert!(
            first
                .iter()
                .all(|n| label(n, "tier") == Some("front") && n["spec"]["taints"] == taints)
        );

        let generation = async || {
            anyhow::Ok(api.get(deployments, &pool.key).await?["metadata"]["generation"].take())
        };
        let before = generation().await?;
        pool.change(json!({"osImageStream": {"name": "rhel-9"}, "version": "1.33.1", "nodeLabels": {"tier": "back"}})).await?;
        pool.settled(2).await?;
        assert_eq!((generation().await?, pool.nodes(api).await?), (before.clone(), first.clone()));

        pool.change(json!({"pausedUntil": "true", "osImageStream": {"name": "rhel-10"}})).await?;
        pool.says("ReconciliationActive", "ReconciliationPaused", "").await?;
        assert!(
            annotation(&api.get(deployments, &pool.key).await?, "cluster.x-k8s.io/paused")
                .is_some()
        );
        assert_eq!(generation().await?, before);

        pool.change(json!({"pausedUntil": null})).await?;
        assert_eq!(pool.settled(2).await?["osImageStream"]["name"], "rhel-10");
        for node in pool.nodes(api).await? {
            assert_eq!(
                (os_of(&node), annotation(&node, "osstream.dev/stream")),
                (RHEL_10, Some("rhel-10"))
            );
        }
        eventually("the old template to go", async || {
            let templates = self.generated(self.version.machine_templates(), &pool).await?;
            ensure!(templates.len() == 1, "there are {templates:?}");
            Ok(())
        })
        .await?;

        pool.change(json!({"replicas": null, "autoScaling": {"min": 1, "max": 3}})).await?;
        api.wait_for(deployments, &pool.key, |d| annotation(d, AUTOSCALER_MAX) == Some("3"))
            .await?;
        api.patch(deployments, &pool.key, &json!({"spec": {"replicas": 3}})).await?;
        assert_eq!(pool.settled(3).await?["desiredReplicas"], 3);
        pool.change(json!({"replicas": 1, "autoScaling": null})).await?;
        pool.settled(1).await?;
        assert_eq!(annotation(&api.get(deployments, &pool.key).await?, AUTOSCALER_MAX), None);

        pool.change(json!({"pausedUntil": "true"})).await?;
        pool.says("ReconciliationActive", "ReconciliationPaused", "").await?;
        pool.delete().await?;
        for kind in
            [deployments, self.version.machines(), self.version.machine_templates(), kind::NODE]
        {
            assert_eq!(self.generated(kind, &pool).await?, [Value::Null; 0]);
        }
        Ok(())
    }

    async fn failures_are_named_and_the_machines_stay(&self) -> Result<()> {
        let pool = self.pool("failing", json!({})).await?;
        pool.settled(2).await?;
        let nodes = pool.node_names(self.api()).await?;
        let runc =
            "kind: ContainerRuntimeConfig\nspec: {containerRuntimeConfig: {defaultRuntime: runc}}";
        self.cluster.put_config_map(CLUSTERS, "runc", json!({"config": runc})).await?;
        let template = |change: Value| settings(json!({"infrastructureRef": change}));
        let distribution = |value: &str| json!({"version": null, "distributionVersion": value});
        let broken =
            merged(settings(json!({"image": "broken"})), json!({"nodeStartupTimeoutSeconds": 1}));
        for (change, type_, reason, words) in [
            (
                json!({"bootImages": null}),
                "ValidPlatformImage",
                "ValidationFailed",
                "no image of rhel-9",
            ),
            (
                json!({"config": [{"name": "no"}]}),
                "ValidMachineConfig",
                "ValidationFailed",
                "clusters/no",
            ),
            (
                json!({"version": "v1.35.0"}),
                "ValidReleaseImage",
                "SkippedMinor",
                "go to 1.34 first",
            ),
            (distribution("v4.17.0"), "ValidReleaseImage", "Downgrade", "1.30.4"),
            (distribution("spring"), "ValidReleaseImage", "UnknownVersion", "k3s has"),
            (
                template(json!({"kind": "AWSMachineTemplate"})),
                "Degraded",
                "MissingCRD",
                "awsmachinetemplates.",
            ),
            (
                template(json!({"name": "no"})),
                "Degraded",
                "InputMissing",
                "DockerMachineTemplate clusters/no",
            ),
            (broken, "Degraded", "MachineNotJoined", "has not joined"),
        ] {
            let spec = self.api().get(NODE_POOL, &pool.key).await?["spec"].take();
            pool.change(change.clone()).await?;
            assert_eq!(pool.says(type_, reason, words).await?["replicas"], 2);
            let undo = json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string();
            self.cluster
                .kubectl(&[
                    "-n",
                    CLUSTERS,
                    "patch",
                    "osnp",
                    pool.name(),
                    "--type=json",
                    "-p",
                    &undo,
                ])
                .await?;
        }
        pool.settled(2).await?;
        pool.change(json!({"osImageStream": {"name": "rhel-10"}, "config": [{"name": "runc"}]}))
            .await?;
        pool.says("ValidMachineConfig", "ValidationFailed", "incompatible with runc").await?;
        assert_eq!(pool.node_names(self.api()).await?, nodes);

        let too_new = self.pool("too-new", json!({"version": "v1.99.0"})).await?;
        too_new
            .says("SupportedVersionSkew", "UnsupportedSkew", "newer than the control plane")
            .await?;
        too_new.delete().await?;

        self.api().apply(&self.version.deployment("taken", 0)).await?;
        let taken = self.pool("taken", json!({})).await?;
        taken.says("Ready", "NameTaken", "MachineDeployment clusters/taken").await?;
        taken.delete().await?;
        self.api().get(self.version.deployments(), &taken.key).await.map(drop)
    }

    async fn a_distribution_and_a_catalog_choose(&self) -> Result<()> {
        let api = self.api();
        let document = |image: &str| json!({"architectures": {"x86_64": {"images": {"docker": {"image": image}}}}});
        let catalog =
            object(OWN, "StreamCatalog", "clusters/own", json!({"releaseImage": "r.example/r"}));
        let status = json!({"defaultStream": "rhel-10", "bootImages": {"rhel-10": document("listed:rhel-10")}});
        api.apply(&catalog).await?;
        api.patch_status(STREAM_CATALOG, "clusters/own", &status).await?;
        let table = json!({"acme": "2025.1: v1.33.2\n2025.2: v1.33.2"});
        self.cluster.put_config_map(CLUSTERS, "osstream-distributions", table).await?;
        let spec = json!({"template": {"spec": {"backend": {"docker": {}}}}});
        let dev = self.version.dev_machine_templates();
        api.apply(&object(dev.api_version, "DevMachineTemplate", "clusters/base", spec)).await?;

        let spec = json!({
            "version": null, "distributionVersion": "2025.1", "replicas": 1, "bootImages": null,
            "catalog": {"name": "own"},
        });
        let kind = settings(json!({"infrastructureRef": {"kind": "DevMachineTemplate"}}));
        let pool = self.pool("chosen", merged(spec, kind)).await?;
        let status = pool.settled(1).await?;
        assert_eq!(
            (text(&status["version"]), text(&status["distributionVersion"])),
            ("v1.33.2", "2025.1")
        );
        let template = &self.generated(dev, &pool).await?[0]["spec"]["template"]["spec"];
        assert_eq!(template["backend"]["docker"]["customImage"], "listed:rhel-10");

        // The same Kubernetes, so only the template can make the machines roll.
        let nodes = pool.node_names(api).await?;
        pool.change(json!({"distributionVersion": "2025.2"})).await?;
        assert_eq!(pool.settled(1).await?["distributionVersion"], "2025.2");
        assert_ne!(pool.node_names(api).await?, nodes);

        let release = json!({"image": "r", "version": "4.20.7", "kubernetesVersion": "1.33.6"});
        api.patch_status(STREAM_CATALOG, "clusters/own", &json!({"release": release})).await?;
        let spec = json!({"version": null, "distributionVersion": "v4.20.7", "replicas": 0});
        let status = self.pool("release", spec).await?.says("Ready", "AsExpected", "").await?;
        assert_eq!(
            (text(&status["version"]), text(&status["target"]["stream"])),
            ("v1.33.6", "rhel-9")
        );
        Ok(())
    }

    async fn users_add_kinds(&self) -> Result<()> {
        let own = Kind::new("infrastructure.cluster.x-k8s.io/v1alpha3", "acmemachinetemplates");
        self.api().apply(&open_crd(own, "AcmeMachineTemplate", "Namespaced")).await?;
        let spec = json!({"template": {"spec": {"size": "large"}}});
        self.api()
            .apply(&object(own.api_version, "AcmeMachineTemplate", "clusters/base", spec))
            .await?;
        let kind = settings(json!({"infrastructureRef": {"kind": "AcmeMachineTemplate"}}));
        let pool = self.pool("acme", merged(kind, json!({"replicas": 0}))).await?;
        pool.says("ValidPlatformImage", "ValidationFailed", "add it to the table").await?;

        let table =
            json!({"acme": "\u{feff}- kind: AcmeMachineTemplate\r\n  field: disk.image\r\n"});
        self.cluster.put_config_map(CLUSTERS, "osstream-image-fields", table).await?;
        pool.says("Ready", "AsExpected", "").await?;
        let expected = json!({"size": "large", "disk": {"image": "node:rhel-9"}});
        assert_eq!(self.generated(own, &pool).await?[0]["spec"]["template"]["spec"], expected);

        // As after a provider's upgrade, both templates are served with a new default.
        let copy = name(&self.generated(own, &pool).await?[0]).to_owned();
        pool.change(json!({"pausedUntil": "true"})).await?;
        pool.says("ReconciliationActive", "ReconciliationPaused", "").await?;
        let default = json!({"spec": {"template": {"spec": {"tenancy": "shared"}}}});
        for template in ["base", &copy] {
            self.api().patch(own, &format!("{CLUSTERS}/{template}"), &default).await?;
        }
        pool.change(json!({"pausedUntil": null})).await?;
        pool.says("ReconciliationActive", "ReconciliationActive", "").await?;
        let copies = self.generated(own, &pool).await?;
        assert_eq!(copies.iter().map(name).collect::<Vec<_>>(), [&copy]);
        Ok(())
    }

    /// The test plays the workload cluster's pool controller.
    async fn in_place_goes_through_a_machine_config_pool(&self) -> Result<()> {
        let api = self.api();
        let pool = self.pool("kept", json!({"management": {"upgradeType": "InPlace"}})).await?;
        pool.settled(2).await?;
        let nodes = pool.node_names(api).await?;
        let config =
            "kind: MachineConfig\nmetadata: {name: 50-quiet}\nspec: {kernelArguments: [quiet]}";
        self.cluster.put_config_map(CLUSTERS, "quiet", json!({"config": config})).await?;
        pool.change(json!({"osImageStream": {"name": "rhel-10"}, "config": [{"name": "quiet"}]}))
            .await?;
        pool.says("UpdatingConfig", "InplaceUpgradeFailed", "lacks the CRD machineconfigpools")
            .await?;

        for crd in osstream_api::crds::machine_configuration() {
            api.apply(&json!(crd)).await?;
        }
        let is_moved = |found: &Value| found["spec"]["osImageStream"]["name"] == "rhel-10";
        api.wait_for(POOL, "nodepool-kept", is_moved).await?;
        let waiting =
            pool.wait(|pool| condition(pool, "UpdatingConfig")["status"] == "True").await?;
        assert_eq!(waiting["status"]["osImageStream"]["name"], "rhel-9");
        pool.change(json!({"pausedUntil": "true"})).await?;
        api.wait_for(POOL, "nodepool-kept", |found| found["spec"]["paused"] == true).await?;
        pool.change(json!({"pausedUntil": "false"})).await?;
        let written =
            api.wait_for(POOL, "nodepool-kept", |found| found["spec"]["paused"] == false).await?;
        let done = json!({
            "observedGeneration": written["metadata"]["generation"], "updatedMachineCount": 2,
            "osImageStream": {"name": "rhel-10"}, "conditions": [{"type": "Updated", "status": "True"}],
            "configuration": {"source": [{"name": name(&self.generated(MACHINE_CONFIG, &pool).await?[0])}]},
        });
        api.patch_status(POOL, "nodepool-kept", &done).await?;
        assert_eq!(pool.settled(2).await?["osImageStream"]["name"], "rhel-10");
        assert_eq!(pool.node_names(api).await?, nodes);

        // An administrator's pause outlasts the operator's own, and no machine runs the new
        // version.
        api.patch(POOL, "nodepool-kept", &json!({"spec": {"paused": true}})).await?;
        let generation = api.get(POOL, "nodepool-kept").await?["metadata"]["generation"].take();
        api.patch_status(POOL, "nodepool-kept", &json!({"observedGeneration": generation})).await?;
        pool.change(json!({"pausedUntil": "true"})).await?;
        pool.says("ReconciliationActive", "ReconciliationPaused", "").await?;
        pool.change(json!({"pausedUntil": null, "version": "v1.33.2"})).await?;
        assert_eq!(pool.settled(2).await?["version"], "v1.33.1");
        assert_eq!(api.get(POOL, "nodepool-kept").await?["spec"]["paused"], true);

        pool.delete().await?;
        for kind in [POOL, MACHINE_CONFIG] {
            assert_eq!(self.generated(kind, &pool).await?, [Value::Null; 0]);
        }
        Ok(())
    }

    async fn migrate_clones_the_pool(&self) -> Result<()> {
        self.pool("moved", json!({})).await?.settled(2).await?;
        self.cluster
            .run(&["migrate", "moved", "--to", "rhel-10", "--yes", "--soak=0s", "--finish"])
            .await?;
        let new = Pool { cluster: &self.cluster, key: "clusters/moved-rhel-10".into() };
        assert_eq!(new.settled(2).await?["osImageStream"]["name"], "rhel-10");
        self.api().wait_until_gone(self.version.deployments(), "clusters/moved").await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pools_become_machine_deployments() -> Result<()> {
    // With the gate off, no controller fills the catalog that the test writes.
    let flags = ["--node-pools", "--feature-gates=OSStreams=false"];
    let site = Site { cluster: Cluster::installed(&flags).await?, version: Version::V1Beta2 };
    let _stand_in = site.serve().await?;
    site.cluster
        .install("apply", &[&flags[..], &["--catalog-namespace", CLUSTERS]].concat())
        .await?;
    let operator = site.cluster.start_operator(&[]).await?;
    let scenarios = tokio::try_join!(
        Box::pin(site.only_a_real_change_rolls()),
        Box::pin(site.failures_are_named_and_the_machines_stay()),
        Box::pin(site.a_distribution_and_a_catalog_choose()),
        Box::pin(site.users_add_kinds()),
        Box::pin(site.in_place_goes_through_a_machine_config_pool()),
    );
    scenarios.with_context(|| operator.log())?;
    site.cluster.finish(operator).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_says_what_it_lacks_and_then_runs_on_v1beta1() -> Result<()> {
    let site = Site { cluster: Cluster::installed(&[]).await?, version: Version::V1Beta1 };
    site.api().apply(&osstream_lab::manifest::namespace(CLUSTERS)).await?;
    let mut operator = site.cluster.start_operator(&[]).await?;
    let on_docker =
        site.pool("local", json!({"platform": {"type": "Docker", "clusterAPI": null}})).await?;
    on_docker.says("Ready", "DockerOff", "--docker-host").await?;
    on_docker.delete().await?;
    let pool = site.pool("early", json!({})).await?;
    pool.says("Ready", "MissingCRD", "machinedeployments.cluster.x-k8s.io").await?;

    operator.terminate().await?;
    let _stand_in = site.serve().await?;
    let _operator = site.cluster.start_operator(&[]).await?;
    pool.says("Ready", "NotPermitted", "osstream install --node-pools").await?;
    site.cluster.install("apply", &["--node-pools"]).await?;
    pool.says("Ready", "NamespaceNotOpened", "kubectl -n clusters create rolebinding").await?;
    site.cluster.install("apply", &["--node-pools", "--catalog-namespace", CLUSTERS]).await?;
    pool.settled(2).await?;
    site.migrate_clones_the_pool().await?;

    let value = json!({"users": [{"name": "admin", "user": {"client-key": "absent.key"}}]});
    let (secrets, key) =
        (Kind::new("v1", "secrets"), format!("{CLUSTERS}/{CLUSTER_NAME}-kubeconfig"));
    site.api().patch(secrets, &key, &json!({"stringData": {"value": value.to_string()}})).await?;
    pool.change(json!({"replicas": 1})).await?;
    pool.says("Degraded", "ClusterUnreachable", "it names files").await.map(drop)
}
