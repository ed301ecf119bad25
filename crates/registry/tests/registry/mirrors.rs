//! Mirrors. The source is a registry of the test's own, so that it can tell who was asked.

use anyhow::Result;
use osstream_lab::registry::{Auth, Fault, Image, Registry};
use osstream_registry::{Cause, Client};
use serde_json::json;

use crate::{BOTH, from_release, settings, streams_of};

#[tokio::test]
async fn mirrors_are_asked_in_order_and_images_keep_their_names() -> Result<()> {
    let (source, source_front) = Registry::start_with_front(Auth::Basic).await?;
    let (mirror, mirror_front) = Registry::start_with_front(Auth::Token).await?;
    let release = source.push_release("5.0.0", BOTH, &[]).await?;
    mirror.push_release("5.0.0", BOTH, &[]).await?;
    let mut settings = settings(&source);
    settings.ca_bundles.push(mirror.ca_pem().into());
    settings.credentials.add_docker_config(mirror.docker_config().as_bytes())?;
    let (from, to) = (source.host(), mirror.host());
    settings.mirrors.add_registries_conf(format!(
        "[[registry]]\nlocation = '{from}/ocp/content'\n\
         mirror = [{{ location = '{to}/empty' }}, {{ location = '{to}/ocp/content' }}]"
    ))?;
    let asks_source = async || -> Result<bool> {
        let found = Client::new(settings.clone())?.discover(&from_release(&release.tagged)).await;
        assert_eq!(found.streams, streams_of(&release));
        Ok(source_front.take_log().iter().any(|exchange| exchange.path.contains("/content/")))
    };
    assert!(!asks_source().await?);
    mirror_front.inject("/blobs/", Fault::Tamper);
    assert!(asks_source().await?);
    mirror.stop();
    assert!(asks_source().await?);
    Ok(())
}

#[tokio::test]
async fn a_forbidden_source_is_never_asked() -> Result<()> {
    let (source, front) = Registry::start_with_front(Auth::Basic).await?;
    let mirror = Registry::start(Auth::Basic).await?;
    let only_at_source = source.push("me/os:old", &Image::os("old")).await?;
    let mirrored = source.push("me/os:9", &Image::bootc()).await?;
    mirror.push("copies/of/me/os:9", &Image::bootc()).await?;
    let mut settings = settings(&mirror);
    let rule = json!({
        "source": format!("{}/me", source.host()),
        "mirrors": [format!("{}/copies/of/me", mirror.host())],
        "mirrorSourcePolicy": "NeverContactSource",
    });
    let object = json!({"kind": "ImageDigestMirrorSet", "spec": {"imageDigestMirrors": [rule]}});
    settings.mirrors.add_object(&object)?;
    settings.ca_bundles.push(source.ca_pem().into());
    let client = Client::new(settings)?;

    assert_eq!(client.inspect(&mirrored).await?.pinned, mirrored);
    let error = client.inspect(&only_at_source).await.unwrap_err();
    assert!(error.to_string().contains("/copies/of/me/os, manifest"), "{error}");
    let by_tag = client.inspect(&format!("{}/me/os:9", source.host())).await;
    assert_eq!(by_tag.unwrap_err().cause, Cause::Blocked);
    assert!(front.take_log().is_empty());
    Ok(())
}
