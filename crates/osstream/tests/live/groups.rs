//! Groups of nodes and Karpenter's NodePools, with their guides played from their own text.

use anyhow::Result;
use osstream_lab::karpenter::{CLASSES, POOL_LABEL, POOLS, pool_with_class};
use osstream_lab::manifest::*;
use osstream_lab::manual::Guide;
use osstream_lab::object::*;
use osstream_lab::site::{Controller, Site};
use osstream_lab::{Api, CRASHES, ControlPlane, Kubelets, Options, Parts, Recorder, kind};
use serde_json::{Value, json};

use crate::cluster::NOTHING;
use crate::program;

const OSSTREAM: &str = env!("CARGO_BIN_EXE_osstream");
const GROUP: &str = "eks.amazonaws.com/nodegroup";
const AL2023: &str = "Amazon Linux 2023.9.20251110";
const HELD: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

struct Groups {
    _kubelets: Kubelets,
    recorder: Recorder,
    plane: ControlPlane,
}

async fn deploy(api: &Api, more: &[Value]) -> Result<Recorder> {
    for object in [osstream_lab::manifest::namespace(APPS), deployment("web", 4), budget("web", 2)]
        .iter()
        .chain(more)
    {
        api.apply(object).await?;
    }
    api.wait_until_settled().await?;
    Recorder::start(api).await
}

async fn add_node(api: &Api, name: &str, group: &str, os: &str) -> Result<()> {
    let labels = json!({"metadata": {"labels": {POOL: null, GROUP: group, "tier": "front"}}});
    api.create(&merged(node(name, "", os), labels)).await.map(drop)
}

impl Groups {
    /// The group `general`, with the nodes `old-1` and `old-2`.
    async fn start(more: &[Value]) -> Result<Self> {
        let plane = ControlPlane::start(Parts::Full).await?;
        let _kubelets = Kubelets::start(plane.api(), Options::default().pod_start);
        for name in ["old-1", "old-2"] {
            add_node(plane.api(), name, "general", "Amazon Linux 2").await?;
        }
        Ok(Self { _kubelets, recorder: deploy(plane.api(), more).await?, plane })
    }

    async fn add_new(&self, group: &str) -> Result<()> {
        add_node(self.plane.api(), "new-1", group, AL2023).await?;
        add_node(self.plane.api(), "new-2", group, AL2023).await
    }

    async fn run(&self, line: &str) -> Result<program::Ran> {
        program::start(&self.plane, line)?.end().await
    }

    async fn nodes(&self, has: impl Fn(&Value) -> bool) -> Result<String> {
        let nodes = self.plane.api().list(kind::NODE, "").await?;
        Ok(Vec::from_iter(nodes.iter().filter(|node| has(node)).map(name)).join(" "))
    }

    /// Every pod is on a node whose name starts so, and just these nodes are cordoned.
    async fn assert(&self, with_pods: &str, cordoned: &str) -> Result<()> {
        let pods = self.plane.api().list(kind::POD, "").await?;
        assert!(pods.iter().all(|pod| is_deleting(pod) || node_of(pod).starts_with(with_pods)));
        assert_eq!(self.nodes(is_cordoned).await?, cordoned);
        assert_eq!(self.recorder.recording().await?.budgets_exceeded, NOTHING);
        Ok(())
    }

    /// The nodes that the autoscaler must leave, and those that load balancers must.
    async fn marked(&self) -> Result<[String; 2]> {
        let held = self.nodes(|node| annotation(node, HELD) == Some("true")).await?;
        Ok([held, self.nodes(|node| label(node, EXCLUDED).is_some()).await?])
    }
}

#[tokio::test]
async fn the_guide_for_groups_moves_one_there_back_and_there_again() -> Result<()> {
    let groups = Groups::start(&[]).await?;
    let mut guide = Guide::open("any-nodes", OSSTREAM, &groups.plane)?;
    guide.play("Plan").await?;
    groups.assert("old", "").await?;
    groups.add_new("general-2023").await?;
    guide.play("Move").await?;
    groups.assert("new", "old-1 old-2").await?;
    assert_eq!(groups.marked().await?, ["new-1 new-2 old-1 old-2", "old-1 old-2"]);
    guide.play("Or roll back").await?;
    groups.assert("old", "new-1 new-2").await?;
    assert_eq!(groups.marked().await?, ["", ""]);
    guide.play("Move").await?;
    guide.play("Finish").await?;
    groups.assert("new", "old-1 old-2").await?;
    assert_eq!(groups.marked().await?, ["", "old-1 old-2"]);
    guide.play("Only drain").await?;

    groups.run("migrate general-2023 --into general --soak 0s --finish --yes").await?.exits(0);
    groups.assert("old", "new-1 new-2").await?;
    assert_eq!(groups.marked().await?, ["", "new-1 new-2"]);
    guide.close()
}

#[tokio::test]
async fn a_move_waits_for_its_group_and_stops_for_a_bad_os() -> Result<()> {
    let frail = with_pod_annotations(deployment("frail", 2), json!({CRASHES: "2023"}));
    let groups = Groups::start(&[frail]).await?;
    groups.run("migrate general --to al2023 --yes").await?.exits(2).says("--into");
    let mut driver =
        program::start(&groups.plane, "migrate general --into next --to al2023 --yes")?;
    driver.until_it_says("0 of 2").await?;
    groups.add_new("next").await?;
    driver.end().await?.exits(1).says("frail").says("exited with 1");
    groups.run("rollback general").await?.exits(0);
    groups.assert("old", "new-1 new-2").await
}

#[tokio::test]
async fn nodes_that_join_a_selector_on_the_target_are_never_cordoned() -> Result<()> {
    let groups = Groups::start(&[]).await?;
    let line = "migrate -l tier=front --into tier=front --to al2023 --soak 0s --yes";
    let mut driver = program::start(&groups.plane, line)?;
    driver.until_it_says("0 of 2").await?;
    groups.add_new("general").await?;
    driver.end().await?.exits(0);
    groups.run("finish tier=front").await?.exits(0).says("do not delete it");
    groups.assert("new", "old-1 old-2").await?;
    assert!(groups.recorder.recording().await?.cordoned.iter().all(|it| it.starts_with("old")));
    Ok(())
}

#[tokio::test]
async fn the_karpenter_guide_changes_a_pools_os_and_then_its_image() -> Result<()> {
    let site = Site::start(Controller::Karpenter, true).await?;
    let api = site.plane.api();
    for object in pool_with_class("general", &json!({}), 8) {
        api.create(&object).await?;
    }
    api.claim_nodes("general", 2).await?;
    let recorder = deploy(api, &[]).await?;
    let before = api.get(POOLS, "general").await?["spec"].take();
    let mut guide = Guide::open("karpenter", OSSTREAM, &site.plane)?;
    for section in ["Plan", "Move", "Or roll back"] {
        guide.play(section).await?;
    }
    assert_eq!(api.get(POOLS, "general").await?["spec"], before);
    for section in ["Move", "Finish", "The monthly image"] {
        guide.play(section).await?;
    }
    let mut after = api.get(POOLS, "general").await?["spec"].take();
    let class =
        std::mem::replace(&mut after["template"]["spec"]["nodeClassRef"]["name"], json!("general"));
    assert_eq!(after, before);
    let class = api.get(CLASSES, text(&class)).await?;
    assert_eq!(annotation(&class, "osstream.dev/image"), Some("al2023@v20261215"));
    let nodes = api.list(kind::NODE, "").await?;
    let is_new =
        |node: &Value| label(node, "karpenter.kwok.sh/kwoknodeclass") == Some(name(&class));
    assert!(nodes.len() == 2 && nodes.iter().all(is_new), "{nodes:?}");
    assert_eq!(recorder.recording().await?.budgets_exceeded, NOTHING);
    guide.close()
}

#[tokio::test]
async fn a_snapshot_keeps_what_user_data_would_break_but_not_its_secrets() -> Result<()> {
    let site = Site::start(Controller::Karpenter, true).await?;
    let api = site.plane.api();
    let scope = json!({"spec": {"scope": "Cluster"}});
    api.apply(&merged(crd("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses"), scope))
        .await?;
    let [class, mut pool] = pool_with_class("general", &json!({}), 8);
    let spec = json!({
        "amiSelectorTerms": [{"alias": "al2@latest"}],
        "userData": "export TOKEN=hunter2\n/etc/eks/bootstrap.sh demo",
    });
    let of_aws =
        json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "spec": spec});
    api.create(&merged(class, of_aws)).await?;
    pool["spec"]["template"]["spec"]["nodeClassRef"] =
        json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"});
    api.create(&pool).await?;
    let labels =
        json!({POOL: null, POOL_LABEL: "general", "karpenter.k8s.aws/ec2nodeclass": "general"});
    api.create(&merged(
        node("old-1", "", "Amazon Linux 2"),
        json!({"metadata": {"labels": labels}}),
    ))
    .await?;

    program::start(&site.plane, "snapshot saved.gz")?.end().await?.exits(0);
    let plan = program::start(&site.plane, "plan general --to al2023 -f saved.gz")?;
    plan.end().await?.exits(1).says("/etc/eks/bootstrap.sh");
    let saved = osstream_ingest::load_raw(&[site.plane.dir().join("saved.gz")], &|_| true)?;
    let saved = json!(saved).to_string();
    assert!(saved.contains("bootstrap.sh") && !saved.contains("hunter2"), "{saved}");
    Ok(())
}
