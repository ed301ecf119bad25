//! A plain deployment and a topology's, each moved, moved back and moved for good.

use std::fs::File;
use std::io::read_to_string;

use anyhow::Result;
use flate2::read::MultiGzDecoder;
use osstream_cluster::{Access, Live, LiveWorld};
use osstream_core::migration::{Action, Handover, Outcome};
use osstream_core::model::Key;
use osstream_engine::World;
use osstream_lab::cluster_api::*;
use osstream_lab::kind;
use osstream_lab::manifest::*;
use osstream_lab::object::*;
use serde_json::{Value, json};

use crate::cluster::{Cluster, NINE, TEN};

const PASSWORD: &str = "not-for-snapshots";

#[tokio::test]
async fn deployments_of_v1beta2_move_across_two_api_servers() -> Result<()> {
    let cluster = Cluster::start(Version::V1Beta2, true).await?;
    plain(&cluster).await?;
    topology(&cluster).await
}

#[tokio::test]
async fn deployments_of_v1beta1_move_in_a_cluster_that_manages_itself() -> Result<()> {
    let cluster = Cluster::start(Version::V1Beta1, false).await?;
    plain(&cluster).await?;
    topology(&cluster).await
}

fn autoscaled() -> Value {
    json!({"metadata": {"annotations": {AUTOSCALER_MIN: "2", AUTOSCALER_MAX: "5"}}})
}

fn bounds(object: &Value) -> [Option<&str>; 2] {
    [AUTOSCALER_MIN, AUTOSCALER_MAX].map(|key| annotation(object, key))
}

async fn plain(cluster: &Cluster) -> Result<()> {
    let (version, api) = (cluster.version, cluster.management());
    let files = json!({"spec": {"template": {"spec": {"files": [{"content": PASSWORD}]}}}});
    let bootstrap = merged(version.bootstrap_template("old", "tier=front"), files);
    for object in [
        version.control_plane("v1.34.0"),
        version.machine_template("old", NINE),
        bootstrap.clone(),
        merged(version.deployment("old", 2), autoscaled()),
    ] {
        api.create(&object).await?;
    }
    cluster.has_nodes(2).await?;
    let recorder = cluster.deploy(json!({"tier": "front"})).await?;
    let kinds = [version.deployments(), version.machine_templates(), version.bootstrap_templates()];

    let status = cluster.run("status -o json").await?.exits(0).json()?;
    let (pool, plane) = (&status["pools"][0], &status["pools"][1]);
    let expected = json!({"kind": "MachineDeployment", "name": "old", "image": NINE, "version": "v1.34.0", "observed": {"rhel-9": 2}});
    assert_eq!(&merged(pool.clone(), expected), pool);
    assert_eq!((&plane["kind"], &plane["notMoved"]), (&json!("KubeadmControlPlane"), &json!(true)));
    assert_snapshot_plans_alike(cluster, "old").await?;

    // The image is listed under the wrong stream, which its nodes give away.
    let wrong = cluster
        .run(&format!("migrate md/old --to rhel-10 --image {NINE}-b --yes --soak 0s"))
        .await?;
    wrong.exits(1).says("which is not rhel-10");
    cluster.run("rollback old").await?.exits(0);
    assert!(recorder.recording().await?.removed.is_empty());

    let migrate = format!("migrate old --to rhel-10 --image {TEN} --yes --soak 0s");
    cluster.run(&migrate).await?.exits(0).says("create MachineDeployment clusters/old-rhel-10");
    assert_eq!(cluster.systems_under("").await?, [RHEL_10]);
    let old = cluster.get(version.deployments(), "old").await?;
    assert_eq!((bounds(&old), &old["spec"]["replicas"]), ([None, None], &json!(2)));
    let record = cluster.get(kind::CONFIG_MAP, "osstream-old").await?.to_string();
    assert!(record.contains(r#"formatVersion\":3"#) && !record.contains(PASSWORD), "{record}");
    assert_a_refused_second_create_leaves_the_templates(cluster).await?;
    cluster.run(&migrate.replace(TEN, NINE)).await?.exits(2).says("another --patch or --image");
    cluster.run("rollback old").await?.exits(0);
    assert_eq!(cluster.systems_under("").await?, [RHEL_9]);
    assert_eq!(bounds(&cluster.get(version.deployments(), "old").await?), [Some("2"), Some("5")]);
    for kind in kinds {
        assert_eq!(cluster.names(kind).await?, ["old"], "{}", kind.plural);
    }
    cluster.assert_no_trace().await?;

    // No catalog names this image, and its OS has no stream.
    let line =
        "migrate old --image images.invalid/node:debian --new-name new --yes --soak 0s --finish";
    cluster.run(line).await?.exits(0);
    assert_eq!(cluster.systems_under("").await?, [DEBIAN]);
    assert_eq!(cluster.names(version.deployments()).await?, ["new"]);
    assert_eq!(bounds(&cluster.get(version.deployments(), "new").await?), [Some("2"), Some("5")]);
    assert_eq!(cluster.get(version.bootstrap_templates(), "new").await?["spec"], bootstrap["spec"]);
    // osstream did not create the old templates, so it leaves them.
    assert_eq!(cluster.names(version.machine_templates()).await?, ["new", "old"]);
    cluster.run("plan new --image images.invalid/node:debian").await?.exits(0).says("already");
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    cluster.assert_no_trace().await?;

    for (kind, name) in
        [(kind::BUDGET, "web"), (kind::DEPLOYMENT, "web"), (kind::DEPLOYMENT, "mailer")]
    {
        cluster.workload().delete(kind, &format!("{APPS}/{name}")).await?;
    }
    api.delete(version.deployments(), "clusters/new").await?;
    api.wait_until_gone(version.deployments(), "clusters/new").await
}

/// A create is sent again because its answer was lost, and is refused because the first filled a
/// quota. The first one's templates must stay.
async fn assert_a_refused_second_create_leaves_the_templates(cluster: &Cluster) -> Result<()> {
    // Only Cluster API's own CRD refuses the manifest below.
    if osstream_lab::shared("upstream/crds").is_none() {
        return Ok(());
    }
    let access = Access { kubeconfig: Some(cluster.plane().kubeconfig()), ..Access::default() };
    let live = Live::connect(&access).await?;
    let plan = live.store(Key::new(CLUSTERS, "osstream-old")).read().await?.plan;
    let Handover { new, manifest, templates, .. } = plan.handovers()[0].clone();
    let manifest = merged(manifest.unwrap(), json!({"spec": {"replicas": "refused"}}));
    let mut world = LiveWorld::follow(live.open_for(&plan).await?, None);
    world.start(vec![Action::CreatePool { pool: new, manifest, templates }]);
    let outcome = loop {
        if let Some((_, outcome)) = world.observe(None).await?.outcomes.pop() {
            break outcome;
        }
    };
    assert!(matches!(outcome, Outcome::Rejected(_)), "{outcome:?}");
    for kind in [cluster.version.machine_templates(), cluster.version.bootstrap_templates()] {
        assert_eq!(cluster.names(kind).await?, ["old", "old-rhel-10"], "{}", kind.plural);
    }
    Ok(())
}

async fn topology(cluster: &Cluster) -> Result<()> {
    let (version, api) = (cluster.version, cluster.management());
    let entry = merged(json!({"class": "worker", "name": "md-0"}), autoscaled());
    api.patch(
        version.clusters(),
        "clusters/demo",
        &version.topology(NINE, std::slice::from_ref(&entry)),
    )
    .await?;
    cluster.has_nodes(2).await?;
    let recorder = cluster.deploy(json!({"class": "standard"})).await?;
    let entries = async || {
        let mut stored = cluster.get(version.clusters(), "demo").await?;
        anyhow::Ok(stored["spec"]["topology"]["workers"]["machineDeployments"].take())
    };
    let made = cluster.names(version.deployments()).await?.remove(0);
    assert_snapshot_plans_alike(cluster, &made).await?;

    let migrate = format!("migrate md-0 --to rhel-10 --image {TEN} --yes --soak 0s");
    cluster.run(&migrate).await?.exits(0);
    assert_eq!(cluster.systems_under("").await?, [RHEL_10]);
    let both = entries().await?;
    assert_eq!(both[0], json!({"class": "worker", "name": "md-0", "replicas": 2}));
    assert_eq!(both[1]["variables"]["overrides"], json!([{"name": "image", "value": TEN}]));
    assert_eq!((bounds(&both[1]), &both[1]["replicas"]), ([Some("2"), Some("5")], &Value::Null));
    cluster.run("pause md-0").await?.exits(0);
    cluster.run("resume demo-md-0").await?.exits(0);
    cluster.run(&format!("rollback {made}")).await?.exits(0);
    assert_eq!(cluster.systems_under("").await?, [RHEL_9]);
    assert_eq!(entries().await?, json!([entry]));
    assert_eq!(cluster.names(version.deployments()).await?, [made]);
    cluster.assert_no_trace().await?;

    // With a pod that stays, the old entry shrinks to the one machine that holds it.
    let keeps = version == Version::V1Beta2;
    cluster
        .run(&format!("{migrate} {}", if keeps { "--keep app=mailer" } else { "" }))
        .await?
        .exits(0);
    cluster.run("finish md-0").await?.exits(0);
    assert_eq!(cluster.systems_under("app=web").await?, [RHEL_10]);
    assert_eq!(cluster.systems_under("app=mailer").await?, [if keeps { RHEL_9 } else { RHEL_10 }]);
    let left = entries().await?;
    let names: Vec<_> = items(&left).map(|entry| text(&entry["name"])).collect();
    assert_eq!(names, &["md-0", "md-0-rhel-10"][usize::from(!keeps)..]);
    cluster.has_nodes(2 + usize::from(keeps)).await?;
    assert_eq!(recorder.recording().await?.budgets_exceeded, [""; 0]);
    cluster.assert_no_trace().await
}

async fn assert_snapshot_plans_alike(cluster: &Cluster, pool: &str) -> Result<()> {
    let plan = format!("plan {pool} --image {TEN} -o json");
    let live = cluster.run(&plan).await?.exits(0).json()?;
    cluster.run("snapshot saved.gz").await?.exits(0);
    let saved = cluster.run(&format!("{plan} -f saved.gz")).await?.exits(0).json()?;
    for field in ["kind", "pool", "newPool", "nodes", "findings", "extraNodes"] {
        assert_eq!(saved["plans"][0][field], live["plans"][0][field], "{field}");
    }
    assert_eq!(live["plans"][0]["extraNodes"], 2);
    let file =
        read_to_string(MultiGzDecoder::new(File::open(cluster.plane().dir().join("saved.gz"))?))?;
    assert!(!file.contains(PASSWORD) && !file.contains("client-key"));
    let write = format!("{plan} -f saved.gz --write-manifests out");
    cluster.run(&write).await?.exits(2).says("a snapshot holds only part of");
    Ok(())
}
