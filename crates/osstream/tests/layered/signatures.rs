//! With a key, only what the real cosign signed becomes a stream or a base.

use anyhow::Result;
use osstream_lab::registry::{Image, Signer};
use serde_json::json;

use crate::harness::*;
use crate::site::*;

pub async fn only_signed_images_are_streams_or_bases(site: &Site) -> Result<()> {
    let (api, registry) = (&site.api, &site.registry);
    let (ours, theirs) = tokio::try_join!(Signer::new(), Signer::new())?;
    site.cluster
        .put_config_map(NAMESPACE, "keys", json!({"cosign.pub": ours.public_key()?}))
        .await?;
    let keys = json!({"spec": {"registry": {"signingKeys": {"name": "keys"}}}});
    api.patch(CLUSTER_CATALOG, "cluster", &keys).await?;

    // A stream that names no key is verified with the catalog's.
    let image = registry.push("os/new:1", &Image::os("new")).await?;
    let access = site.cluster.access(NAMESPACE, registry).await?;
    let stream = json!({"osImage": image, "registry": access, "intervalSeconds": 1});
    api.apply(&object(OWN, "BootcStream", "new", stream)).await?;
    site.request("signed", &containerfile("signed"), json!({})).await?;
    site.cluster.wait(BOOTC_STREAM, "new", "Degraded", "ImageUnsigned").await?;
    assert!(site.degraded("signed", "ImageUnsigned").await?.contains(&site.nine));

    tokio::try_join!(theirs.sign(registry, &image), theirs.sign(registry, &site.nine))?;
    site.cluster.wait(BOOTC_STREAM, "new", "Degraded", "SignatureInvalid").await?;
    site.degraded("signed", "SignatureInvalid").await?;
    site.build("signed", "Failed").await?;
    let known = [("rhel-10", &*site.ten), ("rhel-9", &*site.nine)];
    site.cluster.wait_for_streams(&known).await?;
    assert_eq!(site.builders.started("signed"), 0);

    tokio::try_join!(ours.sign_classic(registry, &image), ours.sign(registry, &site.nine))?;
    site.cluster.wait_for_streams(&[("new", &image), known[0], known[1]]).await?;
    assert_eq!(site.built(&site.image("signed").await?).await?, "signed on rhel-9");
    Ok(())
}
