//! One story's pool, workloads and commands.

mod checks;

use std::fs;
use std::path::absolute;

use anyhow::{Context, Result, ensure};
use osstream_lab::fault::{self, NodeFault};
use osstream_lab::manifest::{self, merged};
use osstream_lab::object::{is_movable, is_ready, key, name, node_of, text};
use osstream_lab::program::{Program, Ran, Running};
use osstream_lab::{Kind, Recorder, START_SECONDS, kind};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::pools::{STORY, Strategy, Variant};

const NAMESPACE: &str = "osstream-conformance";
const SERVICE: Kind = Kind::new("v1", "services");
const RECORDS: &str = "osstream.dev/migration";

pub(crate) struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub variant: &'a dyn Variant,
    pub strategy: Strategy,
    /// The name of the story's pool.
    pub pool: String,
    /// What commands call that pool; `None` until it is made.
    reference: Option<String>,
    size: usize,
    recorder: Option<Recorder>,
    program: Program,
    dir: TempDir,
}

impl<'a> Scene<'a> {
    pub fn new(cluster: &'a Cluster, variant: &'a dyn Variant) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let program = Program {
            path: cluster.program.clone(),
            kubeconfig: cluster.options.kubeconfig.clone(),
            dir: dir.path().into(),
            inherits_environment: !cluster.is_lab,
            patience: cluster.patience(),
            transcript: Some(dir.path().join("transcript")),
        };
        let pool = format!("story{:05}", jiff::Timestamp::now().as_millisecond() % 100_000);
        let strategy = variant.strategy();
        let (reference, recorder) = (None, None);
        Ok(Self { cluster, variant, strategy, pool, reference, size: 0, recorder, program, dir })
    }

    /// Makes a pool of `size` nodes with the usual workloads.
    pub async fn set_up(&mut self, size: usize) -> Result<()> {
        self.add_pool(size).await?;
        self.add_workloads(3, None).await
    }

    pub async fn add_pool(&mut self, size: usize) -> Result<()> {
        (self.size, self.reference) = (size, Some(self.pool.clone()));
        self.reference = Some(self.variant.create(self.cluster, &self.pool, size).await?);
        self.wait_for_nodes(false).await
    }

    /// `web` has a budget of one pod, and its pods take `start_seconds` to start in the lab. The one
    /// pod of `single` serves, so it must be surged. `logs` is a DaemonSet.
    pub async fn add_workloads(&mut self, web: usize, start_seconds: Option<u32>) -> Result<()> {
        let delay = json!({START_SECONDS: start_seconds.map(|seconds| seconds.to_string())});
        self.deploy([
            manifest::with_pod_annotations(manifest::deployment("web", web), delay),
            manifest::budget("web", 1),
            manifest::deployment("single", 1),
            manifest::service("single", 80),
            manifest::daemon_set("logs"),
        ])
        .await
    }

    /// Runs these on the story's nodes, and starts a new recording once they are ready.
    pub async fn deploy(&mut self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let api = &self.cluster.nodes;
        api.apply(&manifest::namespace(NAMESPACE)).await?;
        for mut object in objects {
            object["metadata"] = merged(
                object["metadata"].take(),
                json!({"namespace": NAMESPACE, "labels": {STORY: self.pool}}),
            );
            if let Some(pod) = object["spec"].get_mut("template") {
                pod["metadata"]["labels"][STORY] = json!(self.pool);
                pod["spec"]["nodeSelector"] = json!({STORY: self.pool});
                pod["spec"]["containers"][0]["image"] = json!(self.cluster.options.pod_image);
            }
            api.apply(&object).await?;
        }
        self.cluster.eventually("the workloads", async || self.check_whole().await).await?;
        self.recorder = Some(Recorder::start(api).await?);
        Ok(())
    }

    /// A plain `migrate` with these further arguments.
    pub fn migrate(&self, more: &str) -> Result<String> {
        self.migrate_to(&self.variant.target(), more)
    }

    pub fn migrate_to(&self, target: &str, more: &str) -> Result<String> {
        let mut line = format!("migrate {target} --yes {more}");
        if let Some(soak) = self.cluster.options.soak.filter(|_| !more.contains("--policy")) {
            line += &self.soak(soak.as_secs())?;
        }
        Ok(line)
    }

    /// The argument that sets the soak. `--soak` would also turn stages on.
    pub fn soak(&self, seconds: i64) -> Result<String> {
        let file = format!("soak-{seconds}.yaml");
        fs::write(self.dir.path().join(&file), format!("soak: {seconds}s\n"))?;
        Ok(format!(" --policy {file}"))
    }

    /// Starts `osstream COMMAND POOL ARGUMENTS`, given `COMMAND ARGUMENTS`.
    pub fn spawn(&self, line: &str) -> Result<Running> {
        let (command, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let pool = self.reference.as_ref().context("the story has no pool")?;
        let mut line = format!("{command} {pool} {arguments}");
        if let Some(file) = &self.cluster.options.hosted_kubeconfig {
            fs::copy(absolute(file)?, self.dir.path().join("hosted.kubeconfig"))?;
            line += " --hosted-kubeconfig hosted.kubeconfig";
        }
        self.program.start(line.trim_end())
    }

    pub async fn run(&self, line: &str) -> Result<Ran> {
        self.spawn(line)?.end().await
    }

    /// Runs a command that must succeed.
    pub async fn ok(&self, line: &str) -> Result<Ran> {
        self.run(line).await?.require(0, "")
    }

    pub fn transcript(&self) -> String {
        fs::read_to_string(self.dir.path().join("transcript")).unwrap_or_default()
    }

    async fn own(&self, kind: Kind) -> Result<Vec<Value>> {
        self.cluster.nodes.list(kind, &format!("{STORY}={}", self.pool)).await
    }

    /// The nodes of the story's pool, and of the pools that the move made.
    pub async fn nodes(&self) -> Result<Vec<Value>> {
        self.own(kind::NODE).await
    }

    pub async fn nodes_on(&self, target: bool) -> Result<Vec<Value>> {
        let mut nodes = self.nodes().await?;
        nodes.retain(|node| self.variant.is_on_target(node) == target);
        Ok(nodes)
    }

    /// The movable pods on nodes that are, or are not, on the target.
    pub async fn pods_on(&self, target: bool) -> Result<Vec<Value>> {
        let (nodes, mut pods) = (self.nodes_on(target).await?, self.own(kind::POD).await?);
        pods.retain(|pod| is_movable(pod) && nodes.iter().any(|node| name(node) == node_of(pod)));
        Ok(pods)
    }

    /// Gives these nodes a fault, or repairs them.
    pub async fn set_fault(&self, nodes: &[Value], fault: Option<NodeFault>) -> Result<()> {
        let annotations = json!({fault::ANNOTATION: fault.map(NodeFault::name)});
        let (api, patch) = (&self.cluster.nodes, json!({"metadata": {"annotations": annotations}}));
        for node in nodes {
            api.patch(kind::NODE, name(node), &patch).await?;
            if fault == Some(NodeFault::Dead) {
                api.wait_for(kind::NODE, name(node), |node| !is_ready(node)).await?;
            }
        }
        Ok(())
    }

    async fn records(&self) -> Result<Vec<Value>> {
        self.cluster.pools.list(kind::CONFIG_MAP, RECORDS).await
    }

    /// The phase, and the stage if there is one, as in `rolling 1 soaking`. Empty without a record.
    pub async fn place(&self) -> Result<String> {
        let Some(map) = self.records().await?.pop() else { return Ok(String::new()) };
        let record: Value = serde_json::from_str(text(&map["data"]["migration.json"]))?;
        let (phase, stage) = (text(&record["progress"]["phase"]), &record["progress"]["stage"]);
        Ok(match stage.is_null() {
            true => phase.into(),
            false => format!("{phase} {} {}", stage["number"], text(&stage["step"])),
        })
    }

    /// Waits until there is a record, and [`Self::place`] has these words.
    pub async fn reaches(&self, words: &str) -> Result<()> {
        let probe = async || {
            let place = self.place().await?;
            ensure!(!place.is_empty() && place.contains(words), "the move is at {place:?}");
            Ok(())
        };
        self.cluster.eventually(words, probe).await
    }

    /// Waits until a node has been cordoned and a pod evicted.
    pub async fn has_begun(&self) -> Result<()> {
        let probe = async || {
            let recording = self.recording().await?;
            ensure!(!recording.cordoned.is_empty() && !recording.removed.is_empty(), "none yet");
            Ok(())
        };
        self.cluster.eventually("an eviction", probe).await
    }

    /// Deletes the Leases of a killed driver, which would otherwise hold the next for 15 seconds.
    pub async fn expire_leases(&self) -> Result<()> {
        for api in [&self.cluster.pools, &self.cluster.nodes] {
            for lease in api.list(kind::LEASE, "").await? {
                let name = name(&lease);
                if name == "osstream-evictions" || self.is_named_by_osstream(name) {
                    api.delete(kind::LEASE, &key(&lease)).await?;
                }
            }
        }
        Ok(())
    }

    /// An eviction whose client is killed may be counted but not carried out, and its budget then
    /// allows no other for 2 minutes. This ends that wait.
    pub async fn forget_cut_evictions(&self) -> Result<()> {
        for budget in self.own(kind::BUDGET).await? {
            let status = json!({"disruptedPods": null});
            self.cluster.nodes.patch_status(kind::BUDGET, &key(&budget), &status).await?;
        }
        Ok(())
    }

    fn is_named_by_osstream(&self, name: &str) -> bool {
        let pool = self.reference.as_deref().and_then(|it| it.rsplit('/').next());
        name.starts_with("osstream-")
            && (name.contains(&self.pool) || pool.is_some_and(|pool| name.ends_with(pool)))
    }

    /// Removes all that the story made, however it ended.
    pub async fn clear(self) -> Result<()> {
        if self.reference.is_none() {
            return Ok(());
        }
        let (pools, nodes) = (&self.cluster.pools, &self.cluster.nodes);
        for record in self.records().await?.iter().filter(|it| self.is_named_by_osstream(name(it)))
        {
            pools.delete(kind::CONFIG_MAP, &key(record)).await?;
        }
        self.expire_leases().await?;
        if self.cluster.is_lab {
            self.set_fault(&self.nodes().await?, None).await?;
        }
        for kind in [kind::BUDGET, SERVICE, kind::DEPLOYMENT, kind::DAEMON_SET, kind::POD] {
            let all = nodes.list(kind, "").await?;
            for object in all.iter().filter(|it| it["metadata"]["namespace"] == NAMESPACE) {
                nodes.delete(kind, &key(object)).await?;
            }
        }
        self.variant.delete(self.cluster, &self.pool).await?;
        let probe = async || {
            ensure!(self.own(kind::POD).await?.is_empty(), "some are left");
            Ok(())
        };
        self.cluster.eventually("the story's pods to go", probe).await
    }
}
