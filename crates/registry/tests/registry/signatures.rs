//! Signatures, made by the real cosign.

use std::process::Command;

use anyhow::{Result, ensure};
use osstream_lab::registry::{Auth, Fault, Image, Layer, Registry, Signer};
use osstream_registry::signature::Keys;
use osstream_registry::{Cause, Client};
use serde_json::json;

use crate::{BOTH, client, digest, from_release, settings, streams_of};

fn keys(signer: &Signer) -> Keys {
    Keys::from_pem(signer.public_key().unwrap().as_bytes()).unwrap()
}

fn signature_tag(pinned: &str, suffix: &str) -> String {
    format!("me/os:{}{suffix}", digest(pinned).replace(':', "-"))
}

#[tokio::test]
async fn only_the_image_that_a_trusted_key_signed_verifies() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let (ours, theirs) = tokio::try_join!(Signer::new(), Signer::new())?;
    let (client, trusted) = (client(&registry), keys(&ours));
    let tag = format!("{}/me/os:10", registry.host());
    let refusal = async || client.verify(&tag, &trusted).await.unwrap_err().to_string();

    for (suffix, architectures) in [("", &["amd64", "arm64"][..]), (".sig", &[])] {
        let sign = async |signer: &Signer, pinned: &str| match suffix {
            "" => signer.sign(&registry, pinned).await,
            _ => signer.sign_classic(&registry, pinned).await,
        };
        let image = Image::bootc().architectures(architectures);
        let pinned = registry.push("me/os:10", &image).await?;
        assert!(refusal().await.starts_with(&format!("cannot trust {pinned}: it has no cosign")));

        sign(&theirs, &pinned).await?;
        assert!(refusal().await.contains("not made with a trusted key"));
        let mut both = trusted.clone();
        both.add_pem(theirs.public_key()?.as_bytes())?;
        assert_eq!(client.verify(&tag, &both).await?, pinned);
        assert!(client.verify(&tag, &Keys::default()).await.is_err());

        sign(&ours, &pinned).await?;
        assert_eq!(client.verify(&tag, &trusted).await?, pinned);

        let tampered = image.layer(Layer::default().file("usr/bin/extra", "added later"));
        let tampered = registry.push("me/os:10", &tampered).await?;
        assert!(refusal().await.contains("it has no cosign signature"));
        registry.tag(&signature_tag(&pinned, suffix), &signature_tag(&tampered, suffix)).await?;
        let wrong = client.verify(&tampered, &both).await.unwrap_err().cause;
        assert_eq!(wrong, Cause::WronglySigned("its signature was made for another image".into()));
    }

    let scanned = registry.push("me/os:10", &Image::os("scanned")).await?;
    ours.attest(&registry, &scanned).await?;
    assert_eq!(client.verify(&scanned, &trusted).await.unwrap_err().cause, Cause::Unsigned);
    Ok(())
}

#[tokio::test]
async fn imported_keys_verify_in_both_formats() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    for (algorithm, option) in [("EC", "ec_paramgen_curve:P-384"), ("RSA", "rsa_keygen_bits:2048")]
    {
        let generate = ["genpkey", "-algorithm", algorithm, "-pkeyopt", option];
        let key = Command::new("openssl").args(generate).output()?;
        ensure!(key.status.success(), "{}", String::from_utf8_lossy(&key.stderr));
        let signer = Signer::importing(&key.stdout).await?;
        let bundled = registry.push("me/os:a", &Image::os(algorithm)).await?;
        let classic = registry.push("me/os:b", &Image::extensions(algorithm)).await?;
        signer.sign(&registry, &bundled).await?;
        signer.sign_classic(&registry, &classic).await?;
        for pinned in [bundled, classic] {
            client(&registry).verify(&pinned, &keys(&signer)).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn signatures_are_found_through_referrers_and_mirrors_and_an_outage_is_no_verdict()
-> Result<()> {
    let (source, front) = Registry::start_with_front(Auth::Basic).await?;
    let (mirror, signer) = tokio::try_join!(Registry::start(Auth::Basic), Signer::new())?;
    let pinned = source.push("me/os:10", &Image::bootc()).await?;
    let copy = mirror.push("copy/os:10", &Image::bootc()).await?;
    signer.sign(&source, &pinned).await?;
    let (direct, keys) = (client(&source), keys(&signer));

    // This registry has no referrers API, so its front answers with the same index.
    front.inject("/referrers/sha256:", Fault::Rewrite("/referrers/sha256:", "/manifests/sha256-"));
    front.inject("/manifests/sha256-", Fault::Status(404));
    direct.verify(&pinned, &keys).await?;
    front.heal();
    front.inject("/referrers/", Fault::Status(405));
    direct.verify(&pinned, &keys).await?;
    front.inject("/blobs/", Fault::Tamper);
    let spoiled = direct.verify(&pinned, &keys).await.unwrap_err().cause;
    assert!(matches!(spoiled, Cause::DigestMismatch { .. }), "{spoiled}");
    front.inject("/manifests/sha256-", Fault::Status(503));
    assert!(direct.verify(&pinned, &keys).await.unwrap_err().cause.is_transient());
    front.heal();

    let mut settings = settings(&source);
    settings.ca_bundles.push(mirror.ca_pem().into());
    settings.credentials.add_docker_config(mirror.docker_config().as_bytes())?;
    let (from, to) = (format!("{}/me", source.host()), format!("{}/copy", mirror.host()));
    let rules = json!({"imageDigestMirrors": [{"source": from, "mirrors": [to]}]});
    settings.mirrors.add_object(&json!({"kind": "ImageDigestMirrorSet", "spec": rules}))?;
    let mirrored = Client::new(settings)?;
    mirrored.verify(&pinned, &keys).await?;
    signer.sign(&mirror, &copy).await?;
    source.stop();
    assert_eq!(mirrored.verify(&pinned, &keys).await?, pinned);
    Ok(())
}

#[tokio::test]
async fn a_stream_is_discovered_once_both_its_images_are_signed() -> Result<()> {
    let (registry, signer) = tokio::try_join!(Registry::start(Auth::Basic), Signer::new())?;
    let release = registry.push_release("5.0.0", BOTH, &[]).await?;
    let mut settings = settings(&registry);
    settings.signing_keys = keys(&signer);
    let (client, sources) = (Client::new(settings)?, from_release(&release.tagged));
    let (nine, ten) = (&release.streams["rhel-9"], &release.streams["rhel-10"]);
    for image in [&nine.0, &nine.1, &ten.0] {
        signer.sign(&registry, image).await?;
    }

    let found = client.discover(&sources).await;
    assert_eq!(Vec::from_iter(found.streams.iter().map(|stream| &*stream.name)), ["rhel-9"]);
    assert_eq!(Vec::from_iter(found.missed.iter().map(|m| &m.error.cause)), [&Cause::Unsigned]);
    signer.sign(&registry, &ten.1).await?;
    assert_eq!(client.discover(&sources).await.streams, streams_of(&release));
    Ok(())
}
