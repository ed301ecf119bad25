//! Layers, indexes and tags.

use anyhow::Result;
use osstream_lab::registry::{Auth, Compression, Image, Layer, Registry, image_stream};
use osstream_registry::{Cause, Client, ImageStream, Settings};

use crate::{client, settings};

const NO_TAGS: &[(&str, &str)] = &[];
const BOOT_IMAGES: &str = "kind: ConfigMap\ndata:\n  stream: '{}'\n";

#[tokio::test]
async fn every_compression_and_format_is_read() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    // Larger than one read from the network.
    let bulk: String = (0..60_000_u32).map(|n| n.wrapping_mul(2_654_435_761).to_string()).collect();
    let payload = Layer::payload("5.0.0", NO_TAGS).file("bulk", &bulk).boot_images(BOOT_IMAGES);
    let with = |compression| Image::default().layer(payload.clone().compressed(compression));
    let docker = with(Compression::Gzip).docker_format().architectures(&["s390x", "amd64"]);
    for image in [with(Compression::Gzip), with(Compression::Zstd), with(Compression::None), docker]
    {
        let pinned = registry.push("ocp/release:x", &image).await?;
        let release = client(&registry).release(&pinned, true).await?;
        assert_eq!(release.version.as_deref(), Some("5.0.0"));
        assert_eq!(release.boot_images.as_ref().unwrap()["stream"], "{}");
    }
    Ok(())
}

#[tokio::test]
async fn only_the_layers_that_matter_are_fetched() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Anonymous).await?;
    let base = Layer::default().file("usr/bin/operator", "large");
    let overlay = image_stream("patched", NO_TAGS).to_string();
    let overlay = Layer::default().file(Layer::IMAGE_REFERENCES, &overlay);
    let bare = Layer::payload("5.0.0", NO_TAGS);
    let payload = bare.clone().boot_images(BOOT_IMAGES);
    for (layers, boot_images, fetched, has_boot_images) in [
        (vec![&base, &payload], true, 1, true),
        (vec![&base, &bare], true, 1, false),
        (vec![&base, &payload, &overlay], false, 1, false),
        (vec![&base, &payload, &overlay], true, 2, true),
    ] {
        let image = layers.iter().fold(Image::default(), |image, &l| image.layer(l.clone()));
        let pinned = registry.push("ocp/release:x", &image).await?;
        let release = client(&registry).release(&pinned, boot_images).await?;
        assert_eq!(release.boot_images.is_some(), has_boot_images);
        assert_eq!(release.images.name.as_deref() == Some("patched"), layers.len() == 3);
        let blobs = front.take_log().iter().filter(|e| e.path.contains("/blobs/")).count();
        assert_eq!(blobs, fetched);
    }
    Ok(())
}

#[tokio::test]
async fn a_file_under_a_whiteout_is_gone() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    for whiteout in [
        "release-manifests/.wh.image-references",
        "release-manifests/.wh..wh..opq",
        ".wh.release-manifests",
    ] {
        let image = (Image::default().layer(Layer::payload("5.0.0", NO_TAGS)))
            .layer(Layer::default().file(whiteout, ""));
        let pinned = registry.push("ocp/release:x", &image).await?;
        let error = client(&registry).release(&pinned, false).await.unwrap_err();
        assert!(error.to_string().contains("not a release image"), "{whiteout}: {error}");
    }
    Ok(())
}

#[tokio::test]
async fn an_index_is_pinned_whole_and_read_for_the_nodes_architecture() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let image = Image::bootc().architectures(&["s390x", "arm64", "amd64"]);
    let pinned = registry.push("me/os:10", &image).await?;
    let shared = client(&registry);
    let client_for = |architecture: Option<&str>| -> Client {
        let architecture = architecture.map(str::to_owned);
        shared.reconfigured(Settings { architecture, ..settings(&registry) }).unwrap()
    };
    let tagged = format!("{}/me/os:10", registry.host());
    for (asked, expected) in [(None, "amd64"), (Some("aarch64"), "arm64"), (Some("s390x"), "s390x")]
    {
        let read = client_for(asked).inspect(&tagged).await?;
        assert_eq!((&read.pinned, &*read.labels["architecture"]), (&pinned, expected));
        assert_eq!(read.architectures, ["amd64", "arm64", "s390x"]);
    }
    let error = client_for(Some("ppc64le")).inspect(&tagged).await.unwrap_err();
    assert!(matches!(error.cause, Cause::NoArchitecture { .. }));
    assert!(error.to_string().contains("amd64, arm64, s390x"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_tag_is_followed_when_it_moves() -> Result<()> {
    let registry = Registry::start(Auth::Token).await?;
    let (client, tagged) = (client(&registry), format!("{}/me/os", registry.host()));
    assert!(matches!(client.inspect(&tagged).await.unwrap_err().cause, Cause::NotFound(_)));
    for build in ["1", "2"] {
        let pinned = registry.push("me/os:latest", &Image::bootc().label("build", build)).await?;
        let image = client.inspect(&tagged).await?;
        assert_eq!((&image.pinned, &*image.labels["build"]), (&pinned, build));
        assert!(image.is_bootable() && image.stream_class().is_none());
    }
    Ok(())
}

/// Only the release is read. The images that it names are on registries that tests never ask.
#[tokio::test]
async fn the_files_of_published_releases_are_understood() -> Result<()> {
    let Some(data) = osstream_lab::shared("data") else { return Ok(()) };
    let text = |path: &str| std::fs::read_to_string(data.join(path));
    let template = ImageStream::parse(text("release/mco/image-references")?.as_bytes())?;
    assert_eq!(template.images().count(), 4);

    let registry = Registry::start(Auth::Basic).await?;
    let references = text("release/4.10-image-references.json")?;
    for version in ["4.8", "4.10", "5.0"] {
        let boot_images = text(&format!("bootimages/{version}-installer-coreos-bootimages.yaml"))?;
        let layer =
            Layer::default().file(Layer::IMAGE_REFERENCES, &references).boot_images(&boot_images);
        let pinned = registry.push("ocp/release:x", &Image::default().layer(layer)).await?;
        let release = client(&registry).release(&pinned, true).await?;
        assert_eq!(release.version.as_deref(), Some("4.10.0-0.nightly-2021-11-14-184249"));
        assert_eq!(release.images.images().count(), 0, "4.10 predates bootable images");
        let data = release.boot_images.as_ref().unwrap();
        assert!(data["stream"].contains("x86_64"));
        assert_eq!(data.contains_key("streams"), version == "5.0");
    }
    Ok(())
}
