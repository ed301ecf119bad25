//! `plan --all-contexts` beside planning the contexts one by one. All lead to one real API server,
//! through a proxy that makes it distant.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use osstream_lab::manifest::{budget, deployment, node_pool};
use osstream_lab::{Lab, Options};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::mpsc::unbounded_channel;

use super::targets::Targets;

const CONTEXTS: usize = 30;
const LATENCY: Duration = Duration::from_millis(100);
const MOST_OF_ONE_BY_ONE: f64 = 0.2;

pub async fn run(osstream: &Path) -> Result<()> {
    let lab = Lab::start(Options::default()).await?;
    lab.add_pool(&node_pool("workers", 3)).await?;
    lab.deploy(&[deployment("web", 8), budget("web", 2)]).await?;
    let plane = lab.management_plane();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig())?)?;
    config["clusters"][0]["cluster"]["server"] =
        json!(format!("https://{}", listener.local_addr()?));
    let server = plane.url().strip_prefix("https://").context("the server has no TLS")?.to_owned();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server.clone()));
        }
    });
    // The hosted cluster is as distant as its management cluster.
    let hosted = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, config.to_string());
    for secret in lab.management().list(osstream_lab::kind::SECRET, "").await? {
        let patch = json!({"data": {"kubeconfig": hosted}});
        lab.management()
            .patch(osstream_lab::kind::SECRET, &osstream_lab::object::key(&secret), &patch)
            .await?;
    }
    let names: Vec<_> = (1..=CONTEXTS).map(|number| format!("cluster-{number}")).collect();
    let context = config["contexts"][0]["context"].take();
    config["contexts"] =
        names.iter().map(|name| json!({"name": name, "context": context})).collect();
    let kubeconfig = plane.dir().join("fleet.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string())?;

    let plan = async |more: &[&str]| {
        let (mut command, start) = (Command::new(osstream), Instant::now());
        command.args(["plan", "--to", "rhel-10"]).args(more).env("KUBECONFIG", &kubeconfig);
        let ran = command.output().await?;
        let said = String::from_utf8([ran.stdout, ran.stderr].concat())?;
        ensure!(ran.status.success() && said.contains("workers"), "{said}");
        Ok(start.elapsed().as_secs_f64())
    };
    let (ours, mut peer) = (plan(&["--all-contexts"]).await?, 0.0);
    for name in &names {
        peer += plan(&["--context", name]).await?;
    }
    println!("osstream plan --all-contexts: {ours:.1} s\nOne by one: {peer:.1} s");
    let mut targets = Targets::default();
    targets.at_most("share of the peer's time", ours / peer, MOST_OF_ONE_BY_ONE);
    targets.verdict()
}

/// Delays all that the server sends, without slowing a long answer any further.
async fn relay(client: TcpStream, server: String) -> Result<()> {
    let server = TcpStream::connect(server).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.into_split(), server.into_split());
    let (queue, mut queued) = unbounded_channel();
    let ask = async { anyhow::Ok(tokio::io::copy(&mut from_client, &mut to_server).await?) };
    let read = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            queue.send((Instant::now() + LATENCY, buffer[..length].to_vec()))?;
        }
        anyhow::Ok(())
    };
    let answer = async {
        while let Some((due, bytes)) = queued.recv().await {
            tokio::time::sleep_until(due.into()).await;
            to_client.write_all(&bytes).await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        ended = ask => ended.map(drop),
        ended = futures::future::try_join(read, answer) => ended.map(drop),
    }
}
