//! The Docker provider, with a real engine, real containers and real kubelets.

use anyhow::{Context, Result, ensure};
use osstream_lab::docker::{
    self, BROKEN, BROKEN_MESSAGE, Caller, Engine, REPLICAS, SERVICE, STREAMS, Sandbox,
};
use osstream_lab::manifest::{APPS, merged};
use osstream_lab::object::{annotation, is_cordoned, items, label, name, os_of, uid};
use osstream_lab::{Recorder, kind};
use serde_json::{Value, json};

use crate::harness::{Cluster, NAMESPACE, OPERATOR, Operator};
use crate::pool::{NODE_POOL, Pool};

const OLD: &str = STREAMS[0];
const NEW: &str = STREAMS[1];

/// One long scenario, since an engine with its images takes a while to start.
#[tokio::test(flavor = "multi_thread")]
async fn real_kubelets_change_streams_while_a_service_answers() -> Result<()> {
    let Some(sandbox) = Sandbox::entered() else {
        let test = "docker::real_kubelets_change_streams_while_a_service_answers";
        if let Err(why) = Sandbox::check() {
            osstream_skip::missing(format_args!("{why:#}"));
            return Ok(());
        }
        return Sandbox::run(&[test, "--exact"]);
    };
    let (engine, plane) =
        tokio::try_join!(Engine::start(&sandbox), docker::control_plane(&sandbox))?;
    let cluster = Cluster { api: plane.api().clone(), plane };
    cluster.install("apply", &["--node-pools"]).await?;
    // The operator runs beside the engine, and not in its pods.
    cluster.kubectl(&["-n", NAMESPACE, "scale", "deployment", OPERATOR, "--replicas=0"]).await?;
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await?;
    let site = Site { cluster, engine };
    let mut operator = site.start_operator().await?;
    let outcome = site.scenario(&mut operator).await;
    outcome.with_context(|| operator.log())?;
    site.cluster.finish(operator).await
}

struct Site {
    cluster: Cluster,
    engine: Engine,
}

impl Site {
    async fn start_operator(&self) -> Result<Operator> {
        let [host, privileges] = self.engine.operator_flags();
        self.cluster.start_operator(&[&host, &privileges]).await
    }

    async fn scenario(&self, operator: &mut Operator) -> Result<()> {
        let api = &self.cluster.api;
        let manifest = docker::node_pool("workers", OLD, REPLICAS).await?;
        let extras = json!({"spec": {"nodeLabels": {"node-role.kubernetes.io/web": ""}}});
        let old = Pool::create(&self.cluster, &merged(manifest.clone(), extras)).await?;
        assert_eq!(old.settled(REPLICAS).await?["version"], manifest["spec"]["version"]);
        self.assert_runs(&old, OLD).await?;
        docker::deploy_service(api).await?;
        let (caller, recorder) = (Caller::start(api).await?, Recorder::start(api).await?);

        self.failures_leave_the_machines_alone(&old, operator).await?;
        assert!(recorder.recording().await?.cordoned.is_empty());

        self.cluster
            .run(&["migrate", "workers", "--to", NEW, "--yes", "--soak=0s", "--finish"])
            .await?;
        let new = Pool { cluster: &self.cluster, key: format!("default/workers-{NEW}") };
        new.settled(REPLICAS).await?;
        api.wait_until_gone(NODE_POOL, &old.key).await?;
        let migrated = self.assert_runs(&new, NEW).await?;
        assert!(migrated.iter().all(|node| label(node, "node-role.kubernetes.io/web").is_some()));
        assert_eq!(self.containers().await?.lines().count(), REPLICAS);

        tokio::try_join!(self.a_config_replaces_the_machines(&new), self.in_place())?;

        let (calls, recording) = (caller.calls(), recorder.recording().await?);
        assert!(calls.failures.is_empty() && calls.fewest >= REPLICAS - 1, "{calls:?}");
        assert!(migrated.iter().all(|node| calls.answers.contains_key(name(node))), "{calls:?}");
        assert_eq!(recording.budgets_exceeded, [""; 0]);
        drop(caller);
        self.deletion_keeps_to_budgets_and_leaves_nothing(&new).await
    }

    async fn containers(&self) -> Result<String> {
        self.engine.docker(&["ps", "--all", "--format={{.ID}} {{.Names}} {{.State}}"]).await
    }

    async fn assert_runs(&self, pool: &Pool<'_>, stream: &str) -> Result<Vec<Value>> {
        let nodes = pool.nodes(&self.cluster.api).await?;
        ensure!(!nodes.is_empty(), "{} has no nodes", pool.key);
        for node in &nodes {
            assert_eq!(os_of(node), docker::os_of(stream));
            assert_eq!(annotation(node, "osstream.dev/stream"), Some(stream));
        }
        Ok(nodes)
    }

    async fn failures_leave_the_machines_alone(
        &self,
        pool: &Pool<'_>,
        operator: &mut Operator,
    ) -> Result<()> {
        let before = self.containers().await?;
        let pin = |image: Value| pool.change(json!({"platform": {"docker": {"image": image}}}));
        pin(json!("127.0.0.1:1/absent:1")).await?;
        let status =
            pool.says("ValidPlatformImage", "ValidationFailed", "127.0.0.1:1/absent:1").await?;
        assert_eq!(status["replicas"], REPLICAS);

        pool.change(json!({"nodeStartupTimeoutSeconds": 1})).await?;
        pin(json!(docker::image_of(BROKEN))).await?;
        assert_eq!(
            pool.says("Degraded", "MachineNotJoined", BROKEN_MESSAGE).await?["replicas"],
            REPLICAS
        );
        pool.change(json!({"nodeStartupTimeoutSeconds": null, "platform": {"docker": null}}))
            .await?;
        pool.settled(REPLICAS).await?;

        let nowhere = format!("unix://{}/no-engine.sock", self.cluster.plane.dir().display());
        operator.terminate().await?;
        *operator = self.cluster.start_operator(&["--docker-host", &nowhere]).await?;
        assert_eq!(
            pool.says("Degraded", "DockerUnreachable", &nowhere).await?["replicas"],
            REPLICAS
        );

        operator.terminate().await?;
        *operator = self.start_operator().await?;
        pool.settled(REPLICAS).await?;
        assert_eq!(self.containers().await?, before, "the machines were not adopted");
        Ok(())
    }

    async fn put_config(&self, name: &str, text: &str) -> Result<Value> {
        let file = json!({"path": "/etc/motd", "contents": {"source": format!("data:,{text}")}});
        let config = json!({
            "kind": "MachineConfig", "metadata": {"name": "motd"},
            "spec": {"config": {"ignition": {"version": "3.5.0"}, "storage": {"files": [file]}}},
        });
        self.cluster.put_config_map("default", name, json!({"config": config.to_string()})).await?;
        Ok(json!({"config": [{"name": name}]}))
    }

    async fn a_config_replaces_the_machines(&self, pool: &Pool<'_>) -> Result<()> {
        let before = pool.node_names(&self.cluster.api).await?;
        let pace = json!({"management": {"replace": {"rollingUpdate": {"maxSurge": "50%"}}}});
        pool.change(merged(self.put_config("greeting", "hello").await?, pace)).await?;
        pool.settled(REPLICAS).await?;
        for node in pool.node_names(&self.cluster.api).await? {
            assert!(!before.contains(&node));
            assert_eq!(self.engine.docker(&["exec", &node, "cat", "/etc/motd"]).await?, "hello");
        }
        Ok(())
    }

    async fn in_place(&self) -> Result<()> {
        let api = &self.cluster.api;
        let taint = json!({"key": "example.com/own", "value": "yes", "effect": "NoSchedule"});
        let spec = json!({"management": {"upgradeType": "InPlace"}, "taints": [taint]});
        let manifest = merged(docker::node_pool("kept", OLD, 2).await?, json!({"spec": spec}));
        let pool = Pool::create(&self.cluster, &manifest).await?;
        pool.settled(2).await?;
        let before = self.assert_runs(&pool, OLD).await?;
        let (first, second) = (name(&before[0]), name(&before[1]));
        self.engine.docker(&["exec", first, "touch", "/var/kept"]).await?;

        // The update stops at the first node that does not come back, and a good image mends it.
        pool.change(json!({"nodeStartupTimeoutSeconds": 1})).await?;
        pool.move_to(BROKEN).await?;
        assert_eq!(pool.says("Degraded", "MachineNotJoined", BROKEN_MESSAGE).await?["replicas"], 1);
        pool.change(json!({"nodeStartupTimeoutSeconds": null, "osImageStream": {"name": NEW}}))
            .await?;
        assert_eq!(pool.settled(2).await?["osImageStream"]["name"], NEW);
        for (node, earlier) in self.assert_runs(&pool, NEW).await?.iter().zip(&before) {
            assert_eq!((uid(node), is_cordoned(node)), (uid(earlier), false));
            assert!(items(&node["spec"]["taints"]).any(|found| *found == taint));
        }
        self.engine.docker(&["exec", first, "ls", "/var/kept"]).await?;

        // One machine is chosen to go, and the other comes back though its container is removed.
        self.engine.docker(&["rm", "--force", second]).await?;
        let mark = json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": ""}}});
        api.patch(kind::NODE, first, &mark).await?;
        self.cluster.kubectl(&["scale", "osnp", "kept", "--replicas=1"]).await?;
        pool.settled(1).await?;
        assert_eq!(pool.node_names(api).await?, [second]);
        pool.delete().await
    }

    async fn deletion_keeps_to_budgets_and_leaves_nothing(&self, pool: &Pool<'_>) -> Result<()> {
        let api = &self.cluster.api;
        let recorder = Recorder::start(api).await?;
        api.delete(NODE_POOL, &pool.key).await?;
        pool.says("Ready", "Deleting", &format!("{APPS}/{SERVICE}")).await?;
        assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
        api.delete(kind::BUDGET, &format!("{APPS}/{SERVICE}")).await?;
        // The service has nowhere to go, so its last pod holds the drain.
        pool.says("Ready", "Deleting", "--accept single-replica").await?;
        let waivers = json!({"osstream.dev/accept": "implicit-budget,single-replica"});
        api.patch(NODE_POOL, &pool.key, &json!({"metadata": {"annotations": waivers}})).await?;
        pool.delete().await?;

        assert_eq!(self.containers().await?, "");
        assert_eq!(self.engine.docker(&["volume", "ls", "--quiet"]).await?, "");
        assert_eq!(api.list(kind::NODE, "").await?.len(), 0);
        assert_eq!(api.list(kind::SECRET, "osstream.dev/nodePoolUID").await?.len(), 0);
        Ok(())
    }
}
