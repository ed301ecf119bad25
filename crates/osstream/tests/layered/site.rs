//! A cluster with two streams, a registry, and a node for each pool.

use anyhow::{Context, Result, ensure};
use osstream_lab::manifest::{self, merged};
use osstream_lab::object::{annotation, condition, name, text};
use osstream_lab::registry::{Auth, Front, Image, Layer, PASSWORD, Registry, login};
use osstream_lab::{Api, Builders, ControlPlane, Kind, Parts, eventually, kind};
use serde_json::{Value, json};

use crate::harness::*;

pub const OS_CONFIG: Kind = Kind::new(UPSTREAM, "machineosconfigs");
pub const OS_BUILD: Kind = Kind::new(UPSTREAM, "machineosbuilds");
pub const JOB: Kind = Kind::new("batch/v1", "jobs");
pub const CURRENT_BUILD: &str = "machineconfiguration.openshift.io/current-machine-os-build";
const ROLE: &str = "machineconfiguration.openshift.io/role";
/// No name starts with another, since Jobs and pods are told apart by their prefixes.
const POOLS: [&str; 12] = [
    "web", "db", "own", "rpms", "mixed", "driver", "locked", "full", "doomed", "moved", "steady",
    "signed",
];

pub struct Site {
    pub cluster: Cluster,
    pub api: Api,
    pub registry: Registry,
    pub front: Front,
    pub builders: Builders,
    /// The OS images of `rhel-9` and `rhel-10`.
    pub nine: String,
    pub ten: String,
}

/// A Containerfile that writes `word` and the base image's stream to `/built`.
pub fn containerfile(word: &str) -> String {
    format!("FROM configs AS final\nRUN . /etc/os-release && echo \"{word} on $STREAM\" >/built")
}

pub fn extensions_image(stream: &str, rpms: &str) -> Image {
    Image::extensions(stream)
        .layer(Layer::default().file("usr/share/rpm-ostree/extensions/rpms", rpms))
}

pub fn pool(name: &str, stream: Option<&str>) -> Value {
    let roles = json!([{"key": ROLE, "operator": "In", "values": ["worker", name]}]);
    let mut spec = json!({
        "machineConfigSelector": {"matchExpressions": roles},
        "nodeSelector": {"matchLabels": {"pool": name}},
    });
    if let Some(stream) = stream {
        spec["osImageStream"] = json!({"name": stream});
    }
    object(UPSTREAM, "MachineConfigPool", name, spec)
}

pub fn machine_config(role: &str, spec: Value) -> Value {
    let spec = merged(json!({"config": {"ignition": {"version": "3.4.0"}}}), spec);
    let config = object(UPSTREAM, "MachineConfig", &format!("50-{role}"), spec);
    merged(config, json!({"metadata": {"labels": {ROLE: role}}}))
}

pub fn os_config(pool: &str, registry: &Registry, content: &str, more: Value) -> Value {
    let spec = json!({
        "machineConfigPool": {"name": pool},
        "imageBuilder": {"imageBuilderType": "Job"},
        "containerFile": [{"content": content}],
        "renderedImagePushSpec": format!("{}/me/os:latest", registry.host()),
        "renderedImagePushSecret": {"name": "pull"},
    });
    object(UPSTREAM, "MachineOSConfig", pool, merged(spec, more))
}

impl Site {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::start(Parts::Full).await?;
        let api = plane.api().clone();
        let cluster = Cluster { api: api.clone(), plane };
        cluster.install("apply", &["--standalone"]).await?;
        for crd in api.list(kind::CRD, "").await? {
            let established = |crd: &Value| condition(crd, "Established")["status"] == "True";
            api.wait_for(kind::CRD, name(&crd), established).await?;
        }
        // The operator's own pods would be pending for ever, or on these nodes.
        let no_pods = json!({"spec": {"replicas": 0}});
        api.patch(kind::DEPLOYMENT, &format!("{NAMESPACE}/{OPERATOR}"), &no_pods).await?;
        let nodes = POOLS.map(|pool| (pool, "amd64")).into_iter().chain([("mixed", "arm64")]);
        for (pool, architecture) in nodes {
            let labels = json!({"pool": pool, "kubernetes.io/arch": architecture});
            let node = manifest::node(&format!("{pool}-{architecture}"), "", manifest::RHEL_9);
            api.create(&merged(node, json!({"metadata": {"labels": labels}}))).await?;
        }

        let (registry, front) = Registry::start_in_memory(Auth::Basic).await?.with_front().await?;
        let access = cluster.access(NAMESPACE, &registry).await?;
        let mut images = Vec::new();
        for stream in ["rhel-9", "rhel-10"] {
            let image = Image::buildable(stream)?.architectures(&["amd64", "arm64"]);
            let os = registry.push(&format!("os/base:{stream}"), &image).await?;
            let rpms = extensions_image(stream, &format!("rpms of {stream}\n"));
            let rpms = registry.push(&format!("os/rpms:{stream}"), &rpms).await?;
            let spec = json!({"osImage": os, "osExtensionsImage": rpms, "registry": access});
            api.apply(&object(OWN, "BootcStream", stream, spec)).await?;
            images.push(os);
        }
        api.apply(&object(OWN, "ClusterStreamCatalog", "cluster", json!({"registry": access})))
            .await?;
        api.apply(&object(
            UPSTREAM,
            "OSImageStream",
            "cluster",
            json!({"defaultStream": "rhel-9"}),
        ))
        .await?;
        let (builders, ten, nine) = (Builders::start(&api), images.remove(1), images.remove(0));
        Ok(Self { cluster, api, registry, front, builders, nine, ten })
    }

    /// `worker` names `rhel-9`, and the others inherit that.
    pub async fn add_pools(&self) -> Result<()> {
        self.cluster.wait_for_streams(&[("rhel-10", &self.ten), ("rhel-9", &self.nine)]).await?;
        self.api.apply(&machine_config("worker", json!({}))).await?;
        let worker = pool("worker", Some("rhel-9"));
        eventually("the policy to see the catalog", async || self.api.apply(&worker).await).await?;
        for name in POOLS {
            self.api.apply(&pool(name, None)).await?;
        }
        Ok(())
    }

    pub async fn request(&self, pool: &str, content: &str, more: Value) -> Result<()> {
        self.api.apply(&os_config(pool, &self.registry, content, more)).await.map(drop)
    }

    pub async fn rebuild(&self, pool: &str) -> Result<()> {
        let asked = json!({"machineconfiguration.openshift.io/rebuild": ""});
        self.api.patch(OS_CONFIG, pool, &json!({"metadata": {"annotations": asked}})).await?;
        let answered =
            |config: &Value| !config["metadata"]["annotations"].to_string().contains("/rebuild");
        self.api.wait_for(OS_CONFIG, pool, answered).await.map(drop)
    }

    /// Makes a change, and waits until it has given the pool another rendered config.
    pub async fn rerender(
        &self,
        pool: &str,
        change: impl Future<Output = Result<Value>>,
    ) -> Result<()> {
        let rendered = |pool: &Value| pool["spec"]["configuration"]["name"].clone();
        let before = rendered(&self.api.wait_for(POOL, pool, |p| rendered(p).is_string()).await?);
        change.await?;
        self.api.wait_for(POOL, pool, |now| rendered(now) != before).await.map(drop)
    }

    pub async fn move_to(&self, pool: &str, stream: &str) -> Result<()> {
        let patch = json!({"spec": {"osImageStream": {"name": stream}}});
        self.rerender(pool, self.api.patch(POOL, pool, &patch)).await
    }

    /// Waits until the pool's current build, chosen as for its nodes, has this condition.
    pub async fn build(&self, pool: &str, type_: &str) -> Result<Value> {
        eventually(&format!("{type_} of {pool}"), async || {
            let rendered = self.api.get(POOL, pool).await?["spec"]["configuration"]["name"].clone();
            let config = self.api.get(OS_CONFIG, pool).await?;
            let status = &config["status"];
            ensure!(status["observedGeneration"] == config["metadata"]["generation"], "{status}");
            ensure!(annotation(&config, "osstream.dev/rendered-config") == rendered.as_str());
            let name = annotation(&config, CURRENT_BUILD).context("no build")?;
            let build = self.api.get(OS_BUILD, name).await?;
            ensure!(condition(&build, type_)["status"] == "True", "{}", build["status"]);
            Ok(build)
        })
        .await
    }

    /// The pool's image, once every object reports it.
    pub async fn image(&self, pool: &str) -> Result<String> {
        let image = self.build(pool, "Succeeded").await?["status"]["digestedImagePushSpec"].clone();
        self.api
            .wait_for(OS_CONFIG, pool, |c| c["status"]["currentImagePullSpec"] == image)
            .await?;
        self.degraded(pool, "AsExpected").await?;
        Ok(text(&image).into())
    }

    /// The message of the pool's `ImageBuildDegraded`, once it has this reason.
    pub async fn degraded(&self, pool: &str, reason: &str) -> Result<String> {
        let reached = |pool: &Value| condition(pool, "ImageBuildDegraded")["reason"] == reason;
        let pool = self.api.wait_for(POOL, pool, reached).await.context(reason.to_owned())?;
        let condition = condition(&pool, "ImageBuildDegraded");
        ensure!((condition["status"] == "True") == (reason != "AsExpected"), "{condition}");
        Ok(text(&condition["message"]).into())
    }

    /// What `/built` says in an image, which must hold no credential.
    pub async fn built(&self, image: &str) -> Result<String> {
        let contents = self.registry.contents(image, "amd64").await?;
        ensure!(!contents.mentions(PASSWORD) && !contents.mentions(&login()));
        Ok(contents.file("built").context("no /built")?.trim().into())
    }

    /// Waits until the pool has this many Jobs, or Secrets or pods of Jobs.
    pub async fn owns(&self, pool: &str, kind: Kind, count: usize) -> Result<Vec<Value>> {
        eventually(&format!("{count} {} of {pool}", kind.plural), async || {
            let mut found = self.api.list(kind, "app.kubernetes.io/name=osstream-build").await?;
            found.retain(|object| name(object).starts_with(pool));
            ensure!(found.len() == count, "there are {}", found.len());
            Ok(found)
        })
        .await
    }

    pub async fn started(&self, pool: &str, pods: usize) -> Result<()> {
        eventually("a builder to start", async || {
            ensure!(self.builders.started(pool) == pods);
            Ok(())
        })
        .await
    }

    pub async fn finish(&self, operator: Operator) -> Result<()> {
        let mut public = self.builders.log();
        for kind in [OS_CONFIG, OS_BUILD, POOL, JOB] {
            public += &json!(self.api.list(kind, "").await?).to_string();
        }
        assert!(!public.contains(PASSWORD) && !public.contains(&login()));
        self.cluster.finish(operator).await
    }
}
