//! Registries that are down, slow or wrong.

use std::time::{Duration, Instant};

use anyhow::Result;
use osstream_lab::registry::{Auth, Fault, Image, PASSWORD, Registry, login};
use osstream_registry::{Cause, Client, Settings};

use crate::{BOTH, client, from_release, settings, streams_of};

#[tokio::test]
async fn every_fault_is_named_keeps_the_catalog_and_is_not_cached() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    let last_good = streams_of(&registry.push_release("5.0.0", BOTH, &[]).await?);
    let release = registry.push_release("5.0.1", BOTH, &["amd64", "arm64"]).await?;
    let sources = from_release(&release.tagged);
    for part in ["release/manifests/5", "release/blobs", "content/manifests", "content/blobs"] {
        for (fault, reason) in [
            (Fault::Status(503), "RegistryUnavailable"),
            (Fault::Status(404), "ImageNotFound"),
            (Fault::Disconnect, "RegistryUnreachable"),
            (Fault::Tamper, "DigestMismatch"),
            (Fault::Oversize, "TooLarge"),
            (Fault::Redirect(format!("https://{}", front.host())), "InvalidImage"),
        ] {
            let client = client(&registry);
            front.inject(part, fault.clone());
            let found = client.discover(&sources).await;
            let reasons: Vec<_> = found.missed.iter().map(|m| m.error.cause.reason()).collect();
            assert!(reasons.contains(&reason), "{fault:?} at {part}: {found:?}");
            assert_eq!(found.merged_with(&last_good), last_good);
            let shown = format!("{found:?}");
            // Every token starts with the encoding of `{"`.
            assert!([PASSWORD, &login(), "eyJ"].iter().all(|secret| !shown.contains(secret)));
            front.heal();
            assert_eq!(client.discover(&sources).await.streams, streams_of(&release));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_registry_that_is_down_is_missed() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let release = registry.push_release("5.0.0", BOTH, &[]).await?;
    let (client, sources) = (client(&registry), from_release(&release.tagged));
    let last_good = client.discover(&sources).await.streams;
    registry.stop();
    let found = client.discover(&sources).await;
    assert!(found.missed[0].error.cause.is_transient(), "{found:?}");
    assert_eq!(found.merged_with(&last_good), streams_of(&release));
    Ok(())
}

#[tokio::test]
async fn a_slow_registry_times_out() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Anonymous).await?;
    let release = registry.push_release("5.0.0", BOTH, &[]).await?;
    let impatient = Settings { timeout: Duration::from_millis(200), ..settings(&registry) };
    for part in ["release/manifests", "release/blobs"] {
        for fault in [Fault::Hang, Fault::Drip] {
            front.inject(part, fault);
            let error = Client::new(impatient.clone())?.release(&release.tagged, false).await;
            assert!(matches!(error.unwrap_err().cause, Cause::TimedOut { .. }));
            front.heal();
        }
    }
    Ok(())
}

#[tokio::test]
async fn requests_do_not_queue_up_behind_a_silent_token_service() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    front.inject("/token", Fault::Hang);
    let client = Client::new(Settings { timeout: Duration::from_secs(1), ..settings(&registry) })?;
    let tags: Vec<_> = (0..16).map(|tag| format!("{}/me/os:{tag}", registry.host())).collect();
    for result in futures::future::join_all(tags.iter().map(|tag| client.inspect(tag))).await {
        assert!(matches!(result.unwrap_err().cause, Cause::TimedOut { .. }));
    }
    assert!(front.take_log().iter().filter(|e| e.path == "/token").count() < tags.len());
    Ok(())
}

#[tokio::test]
async fn brief_trouble_is_ridden_out() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    let release = registry.push_release("5.0.0", BOTH, &[]).await?;
    front.inject_times("/token", Fault::Status(502), 1);
    front.inject_times("release/blobs", Fault::Disconnect, 2);
    front.inject_times("content/manifests", Fault::Status(429), 3);
    front.inject_times("content/blobs", Fault::Status(500), 3);
    let found = client(&registry).discover(&from_release(&release.tagged)).await;
    assert_eq!((found.streams, found.missed), (streams_of(&release), vec![]));
    Ok(())
}

#[tokio::test]
async fn retries_are_few_and_wait_as_long_as_asked() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Anonymous).await?;
    let pinned = registry.push("me/os:9", &Image::bootc()).await?;
    for (fault, requests) in
        [(Fault::Status(503), 4), (Fault::RateLimit(3600), 1), (Fault::Status(403), 1)]
    {
        front.inject("", fault);
        assert!(client(&registry).inspect(&pinned).await.is_err());
        assert_eq!(front.take_log().len(), requests);
        front.heal();
    }
    front.inject_times("", Fault::RateLimit(1), 1);
    let start = Instant::now();
    client(&registry).inspect(&pinned).await?;
    assert!(start.elapsed() >= Duration::from_secs(1));
    Ok(())
}
