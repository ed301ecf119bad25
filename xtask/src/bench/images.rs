//! `--check-images` on a real registry whose every answer is late, beside asking one by one.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use osstream_lab::manifest::{RHEL_9, budget, merged, node, pod_of, stateful_set};
use osstream_lab::object::POOL;
use osstream_lab::registry::{Auth, Fault, Image, Registry};
use osstream_registry::{Client, Needs, Settings};
use serde_json::json;
use tokio::process::Command;

use super::targets::Targets;

const IMAGES: usize = 500;
const LATENCY: Duration = Duration::from_millis(100);
const MOST_OF_ONE_BY_ONE: f64 = 0.1;

pub async fn run(osstream: &Path) -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    eprintln!("Pushing {IMAGES} images");
    let push = async |number| {
        let name = format!("team/app-{number}:1");
        registry.push(&name, &Image::default().label("name", &name)).await?;
        anyhow::Ok(format!("{}/{name}", registry.host()))
    };
    let images: Vec<_> = stream::iter(0..IMAGES).map(push).buffered(8).try_collect().await?;
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("cluster.json"), cluster(&images))?;
    fs::write(folder.path().join("auth.json"), registry.docker_config())?;
    fs::write(folder.path().join("ca.pem"), registry.ca_pem())?;
    front.inject("/v2/", Fault::Latency(LATENCY));
    front.take_log();

    let line = "plan -l pool=old --to rhel-10 --check-images -f cluster.json --authfile auth.json --ca-file ca.pem";
    let start = Instant::now();
    let ran = Command::new(osstream).args(line.split(' ')).current_dir(&folder).output().await?;
    let (ours, requests) = (start.elapsed().as_secs_f64(), front.take_log().len());
    let said = String::from_utf8([ran.stdout, ran.stderr].concat())?;
    ensure!(ran.status.success() && !said.contains("image-") && requests >= IMAGES, "{said}");

    let mut settings =
        Settings { ca_bundles: vec![registry.ca_pem().into()], ..Settings::default() };
    settings.credentials.add_docker_config(registry.docker_config().as_bytes())?;
    let (client, start) = (Client::new(settings)?, Instant::now());
    for image in &images {
        client.survey(image, Needs::default()).await?;
    }
    let peer = start.elapsed().as_secs_f64();
    println!("osstream plan --check-images: {ours:.2} s, {requests} requests");
    println!("One by one: {peer:.2} s, {} requests", front.take_log().len());
    let mut targets = Targets::default();
    targets.at_most("share of the peer's time", ours / peer, MOST_OF_ONE_BY_ONE);
    targets.verdict()
}

/// Ten nodes, and a workload of one pod for each image.
fn cluster(images: &[String]) -> String {
    let labels = json!({"metadata": {"labels": {POOL: null, "pool": "old"}}});
    let nodes = (0..10).map(|at| merged(node(&format!("old-{at}"), "", RHEL_9), labels.clone()));
    let pods = images.iter().enumerate().map(|(at, image)| {
        let (name, node) = (format!("app-{at}"), format!("old-{}", at % 10));
        let running = json!({
            "spec": {"containers": [{"name": "main", "image": image}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        merged(pod_of(&stateful_set(&name, 1), &format!("{name}-0"), &node), running)
    });
    let others = [budget("nobody", 1), osstream_lab::manifest::service("nobody", 80)];
    nodes.chain(pods).chain(others).map(|object| format!("{object}\n")).collect()
}
