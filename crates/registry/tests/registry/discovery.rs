//! Which images become which streams.

use std::sync::Arc;

use anyhow::Result;
use osstream_lab::registry::{Auth, Fault, Image, Registry, image_stream};
use osstream_registry::{ImageStream, LegacyPair, Origin, Sources};
use tokio::sync::Barrier;

use crate::{BOTH, client, digest, from_release, stream, streams_of};

fn supplied(tags: &[(&str, &String)]) -> Sources {
    let images = ImageStream::from_object(&image_stream("custom", tags)).unwrap();
    Sources { image_stream: Some(images), ..Sources::default() }
}

#[tokio::test]
async fn a_release_yields_its_streams_version_and_boot_images() -> Result<()> {
    for (auth, architectures) in [(Auth::Basic, &["amd64"][..]), (Auth::Token, &["arm64", "amd64"])]
    {
        let registry = Registry::start(auth).await?;
        let release = registry.push_release("5.0.1", BOTH, architectures).await?;
        let sources = Sources { boot_images: true, ..from_release(&release.tagged) };
        let found = client(&registry).discover(&sources).await;
        assert_eq!(found.missed, []);
        assert_eq!(found.streams, streams_of(&release));
        let read = found.release.unwrap();
        assert_eq!((&read.pinned, read.version.as_deref()), (&release.pinned, Some("5.0.1")));
        assert!(read.boot_images.as_ref().unwrap()["streams"].contains("ami-rhel-10"));
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_asked_twice() -> Result<()> {
    // The challenge, the release's manifest and layer, and a manifest and a configuration for each
    // of four images. Tokens add one request for each repository, and indexes one for each image.
    for (auth, architectures, cold) in
        [(Auth::Basic, &["amd64"][..], 11), (Auth::Token, &["amd64", "arm64"], 18)]
    {
        let (registry, front) = Registry::start_with_front(auth).await?;
        let release = registry.push_release("5.0.0", BOTH, architectures).await?;
        let client = client(&registry);
        for (image, requests) in
            [(&release.tagged, cold), (&release.tagged, 1), (&release.pinned, 0)]
        {
            assert_eq!(client.discover(&from_release(image)).await.streams, streams_of(&release));
            assert_eq!(front.take_log().len(), requests, "{auth:?} {image}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn images_are_inspected_concurrently() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    let release = registry.push_release("5.0.0", BOTH, &["amd64"]).await?;
    front.inject("/ocp/content/", Fault::Gather(Arc::new(Barrier::new(4))));
    let found = client(&registry).discover(&from_release(&release.tagged)).await;
    assert_eq!(found.streams, streams_of(&release));
    Ok(())
}

#[tokio::test]
async fn labels_decide_the_stream_and_the_role() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let push = async |image: Image| registry.push("os/images:latest", &image).await;
    let both_roles = push(Image::extensions("a").label("containers.bootc", "TRUE")).await?;
    let extensions =
        push(Image::extensions("a").label("io.openshift.os.extensions", "True")).await?;
    let alone = push(Image::os("b")).await?;
    let orphan = push(Image::extensions("c")).await?;
    let no_role = push(Image::os("d").label("containers.bootc", "0")).await?;
    let no_stream = push(Image::os("")).await?;
    let sources = supplied(&[
        ("rhel-coreos-1", &both_roles),
        ("rhel-coreos-2", &extensions),
        ("rhel-coreos-3", &alone),
        ("rhel-coreos-4", &orphan),
        ("rhel-coreos-5", &no_role),
        ("rhel-coreos-6", &no_stream),
    ]);
    let found = client(&registry).discover(&sources).await;
    assert_eq!(found.streams, [stream("a", &both_roles, &extensions), stream("b", &alone, &alone)]);
    let skipped: Vec<_> = found.skipped.iter().map(|note| &note.reference).collect();
    assert_eq!(skipped, [&no_role, &no_stream, &orphan]);
    Ok(())
}

#[tokio::test]
async fn of_two_images_the_later_tag_wins_in_any_order() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let first = registry.push("os/images:1", &Image::os("rhel-9")).await?;
    let second = registry.push("os/images:2", &Image::os("rhel-9").label("build", "2")).await?;
    let mut tags = [("rhel-coreos", &first), ("rhel-coreos-9", &second)];
    let found = client(&registry).discover(&supplied(&tags)).await;
    assert_eq!(found.streams, [stream("rhel-9", &second, &second)]);
    tags.reverse();
    assert_eq!(client(&registry).discover(&supplied(&tags)).await, found);
    Ok(())
}

#[tokio::test]
async fn later_sources_replace_whole_streams() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let old = registry.push_release("4.22.0", &["rhel-9"], &[]).await?;
    let new = registry.push_release("5.0.0", BOTH, &[]).await?;
    let (os_image, extensions) = old.streams["rhel-9"].clone();
    let legacy = Some(LegacyPair { os_image, extensions_image: Some(extensions) });
    let client = client(&registry);
    let streams = async |sources: Sources| {
        client.discover(&Sources { legacy: legacy.clone(), ..sources }).await.streams
    };
    assert_eq!(streams(Sources::default()).await, streams_of(&old));
    assert_eq!(streams(from_release(&new.tagged)).await, streams_of(&new));
    // The ImageStream stands in for the release, and takes no extensions from the legacy pair.
    let os = &new.streams["rhel-9"].0;
    let sources = Sources { release: Some(new.tagged.clone()), ..supplied(&[("rhel-coreos", os)]) };
    assert_eq!(streams(sources).await, [stream("rhel-9", os, os)]);
    Ok(())
}

#[tokio::test]
async fn what_the_catalog_cannot_hold_is_rejected_alone() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let good = registry.push("os/good:9", &Image::os("good")).await?;
    let deep = registry.push("too/many/namespaces:9", &Image::os("deep")).await?;
    let shouting = registry.push("os/loud:9", &Image::os("LOUD")).await?;
    let sources = supplied(&[
        ("rhel-coreos-1", &format!("{}/os/good:9", registry.host())),
        ("rhel-coreos-2", &deep),
        ("rhel-coreos-3", &shouting),
        ("rhel-coreos-4", &format!("{}/Not a reference", registry.host())),
    ]);
    let found = client(&registry).discover(&sources).await;
    assert_eq!((found.streams, found.missed), (vec![stream("good", &good, &good)], vec![]));
    assert_eq!(found.rejected.len(), 3);
    for (note, word) in found.rejected.iter().zip(["one namespace", "LOUD", "not an image"]) {
        assert!(note.why.contains(word), "{note}");
    }
    Ok(())
}

#[tokio::test]
async fn a_stream_missed_in_an_outage_is_kept_and_then_found() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    let old = registry.push_release("5.0.0", BOTH, &[]).await?;
    let new = registry.push_release("5.0.1", BOTH, &[]).await?;
    let (before, after) = (streams_of(&old), streams_of(&new));
    let (client, sources) = (client(&registry), from_release(&new.tagged));

    front.inject(digest(&new.streams["rhel-10"].1), Fault::Status(503));
    let found = client.discover(&sources).await;
    let [missed] = &found.missed[..] else { panic!("{found:?}") };
    assert!(missed.origin == Origin::Release && missed.error.cause.is_transient());
    // Not published as a stream without extensions.
    assert_eq!(found.incomplete, ["rhel-10"]);
    assert_eq!(found.merged_with(&before), [before[0].clone(), after[1].clone()]);

    front.heal();
    front.take_log();
    assert_eq!(client.discover(&sources).await.merged_with(&before), after);
    assert_eq!(front.take_log().len(), 3, "the tag, and the two documents of the missed image");
    Ok(())
}

#[tokio::test]
async fn an_outage_does_not_bring_back_the_legacy_images() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    let release = registry.push_release("5.0.0", BOTH, &[]).await?;
    let os_image = registry.push("old/os:9", &Image::os("rhel-9")).await?;
    let legacy = Some(LegacyPair { os_image: os_image.clone(), extensions_image: None });
    front.inject("/ocp/release/", Fault::Status(500));
    let found =
        client(&registry).discover(&Sources { legacy, ..from_release(&release.tagged) }).await;
    assert_eq!(found.merged_with(&streams_of(&release)), streams_of(&release));
    assert_eq!(found.merged_with(&[]), [stream("rhel-9", &os_image, &os_image)]);
    Ok(())
}
