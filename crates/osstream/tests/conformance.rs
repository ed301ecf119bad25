//! The conformance stories, against the lab's stand-in for each controller.

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use futures::future::join_all;
use osstream_conformance::Options;
use osstream_lab::cluster_api::Version;
use osstream_lab::object::name;
use osstream_lab::site::{Controller, DISPOSABLE, Site};
use osstream_lab::{ControlPlane, Parts, kind};

const OSSTREAM: &str = env!("CARGO_BIN_EXE_osstream");

const ALL: &[&str] = &[""];
/// For a variant that shares most of its code with one that is told in full.
const SOME: &[&str] = &["move", "rollback-when-migrated", "node-fails-after", "keep"];

/// The longest come first, since only so many labs run at once.
const VARIANTS: [(Controller, &str, &[&str]); 8] = [
    (Controller::HyperShift, "node-pool-side-by-side", ALL),
    (Controller::Karpenter, "karpenter", ALL),
    (Controller::MachineConfig, "custom-config-pool", ALL),
    (Controller::HyperShift, "node-pool-rolling", ALL),
    (Controller::ClusterApi(Version::V1Beta2), "topology", SOME),
    (Controller::ClusterApi(Version::V1Beta1), "deployment", SOME),
    (Controller::MachineConfig, "worker-config-pool", SOME),
    (Controller::HyperShift, "node-pool-in-place", &["move", "pause", "node-fails-after"]),
];

async fn run(kubeconfig: &Path, filters: &[String]) -> Result<()> {
    let line = ["conformance", "--soak", "1s", "--patience", "3m", "--kubeconfig"];
    let line = line.into_iter().chain(kubeconfig.to_str()).chain(filters.iter().map(|it| &**it));
    let options = Options::parse_from(line);
    osstream_conformance::run(OSSTREAM.as_ref(), &options).await
}

/// Each variant is told on a cluster of its own, all at once.
async fn tell(variants: &[(Controller, &str, &[&str])]) -> Result<()> {
    let tell = async |(controller, variant, stories): &(Controller, &str, &[&str])| {
        let site = Site::start(*controller, true).await?;
        let filters = Vec::from_iter(stories.iter().map(|story| format!("{variant}/{story}")));
        run(&site.plane.kubeconfig(), &filters).await
    };
    join_all(variants.iter().map(tell)).await.into_iter().collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_kind_of_pool_passes() -> Result<()> {
    tell(&VARIANTS).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "too long for CI"]
async fn every_kind_of_pool_passes_every_story() -> Result<()> {
    tell(&VARIANTS.map(|(controller, variant, _)| (controller, variant, ALL))).await
}

#[tokio::test]
async fn a_cluster_that_is_not_marked_as_disposable_is_refused_untouched() -> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let refusal = run(&plane.kubeconfig(), &[]).await.unwrap_err().to_string();
    assert!(refusal.contains("not marked as disposable"), "{refusal}");
    assert!(DISPOSABLE.split('/').all(|part| refusal.contains(part)), "{refusal}");
    let namespaces = plane.api().list(kind::NAMESPACE, "").await?;
    assert!(namespaces.iter().all(|namespace| !name(namespace).contains("osstream")));
    Ok(())
}
