//! Whether the pool's release lists a boot image of the target, where HyperShift will look.

use super::platform::subject;
use super::{HostChange, HostPool, rules};
use crate::boot_image::{BootImages, Query, storage_region};
use crate::finding::Finding;
use crate::model::NodePool;
use crate::stream::release_of;
use crate::text::{shell_word, some_of};

pub(super) fn check(change: &HostChange) -> Option<Finding> {
    let HostPool::NodePool(pool) = change.pool else { return None };
    let region = change.snapshot.hosted_cluster.as_ref().and_then(|c| c.region.as_deref());
    let query = query(pool, change.to, region)?;
    let release = release_of(change.snapshot, pool);
    let lists = || {
        let holders = change.snapshot.host.values();
        holders.filter_map(|holder| Some((&holder.object, holder.boot_images.as_ref()?)))
    };
    let readable = || lists().filter_map(|(_, images)| images.as_ref().ok());
    let of_release = |images: &&BootImages| {
        (images.release.is_some() && images.release == release)
            || images.release_image.as_ref().is_some_and(|i| same_image(i, &pool.release_image))
    };
    // A list that a cluster publishes names its release, so one that names none was supplied by the
    // user for this move.
    let supplied = |images: &&BootImages| {
        images.release.is_none()
            && images.release_image.is_none()
            && images.stands_in_for(change.to).is_none()
    };
    let answers = |images: &&BootImages| query.stream.is_some() || images.legacy.is_some();
    let unseen = |why: String, fix: String| {
        let message =
            format!("Whether {} has a boot image for this pool is unknown: {why}.", change.to);
        Some(rules::BOOT_IMAGE_UNSEEN.finding(message, fix).about([subject(change)]))
    };
    let usable = || readable().filter(answers);
    let Some(images) = usable().find(of_release).or_else(|| usable().find(supplied)) else {
        let others = lists().map(|(object, images)| match images {
            Ok(_) => object.to_string(),
            Err(error) => format!("{object}, which is damaged ({error})"),
        });
        let own = format!(
            "the {}boot images of release {}",
            if query.stream.is_none() { "Windows " } else { "" },
            release.as_deref().unwrap_or(&pool.release_image)
        );
        let fix = format!("Add --release {}", shell_word(&pool.release_image));
        return match some_of(others) {
            others if !others.is_empty() => {
                unseen(format!("the source lacks {own}, and has only {others}"), fix)
            }
            // Where images do not vary by region, the OS's table of platforms has already been
            // checked.
            _ if query.region.is_none() => None,
            _ => unseen(format!("the source lacks {own}"), fix),
        };
    };
    let absent = images.find(query).err()?;
    if absent.part == crate::boot_image::Part::Region && absent.wanted.is_none() {
        let fix =
            format!("Add HostedCluster {} to the source.", pool.key.sibling(pool.cluster.clone()));
        return unseen("its region was not seen".into(), fix);
    }
    let release =
        images.release.as_ref().map_or("the supplied list".into(), |v| format!("release {v}"));
    let fix = format!(
        "Upload an image of {} and name it with --image, or wait for a release that has one.",
        change.to
    );
    Some(
        rules::NO_BOOT_IMAGE
            .finding(format!("In {release}, {absent}."), fix)
            .about([subject(change)]),
    )
}

/// What HyperShift looks up; `None` where the platform needs nothing or the pool pins an image.
fn query<'a>(pool: &'a NodePool, to: &'a str, region: Option<&'a str>) -> Option<Query<'a>> {
    let platform = &pool.manifest["spec"]["platform"];
    let text = |path: &str| platform.pointer(path)?.as_str().filter(|text| !text.is_empty());
    let plain = Query {
        stream: Some(to),
        architecture: &pool.arch,
        platform: &pool.platform,
        ..Query::default()
    };
    let (query, pins): (_, &[&str]) = match &*pool.platform {
        "AWS" if text("/aws/imageType") == Some("Windows") => {
            (Query { stream: None, platform: "aws-winli", region, ..plain }, &["/aws/ami"])
        }
        "AWS" => (Query { region, ..plain }, &["/aws/ami"]),
        "Azure" => {
            let variant = match text("/azure/image/azureMarketplace/imageGeneration") {
                Some("Gen1") => "hyperVGen1",
                _ => "hyperVGen2",
            };
            let pins = &["/azure/image/imageID", "/azure/image/azureMarketplace/sku"];
            (Query { variant: Some(variant), ..plain }, pins)
        }
        "GCP" => (plain, &["/gcp/image"]),
        "KubeVirt" => (plain, &["/kubevirt/rootVolume/diskImage/containerDiskImage"]),
        "OpenStack" => (Query { variant: Some("qcow2.gz"), ..plain }, &["/openstack/imageName"]),
        // HyperShift looks up the release's image for PowerVS even if the pool pins another.
        "PowerVS" => {
            let region = region.map(|region| storage_region(region).unwrap_or("us-south"));
            (Query { region, ..plain }, &[])
        }
        _ => return None,
    };
    pins.iter().all(|pin| text(pin).is_none()).then_some(query)
}

/// Compares release images. The operator publishes a tagged image with its resolved digest
/// appended.
fn same_image(listed: &str, of_pool: &str) -> bool {
    match (listed.split_once('@'), of_pool.split_once('@')) {
        (Some((_, digest)), Some((_, wanted))) => digest == wanted,
        (Some((tagged, _)), None) => tagged == of_pool,
        (None, _) => listed == of_pool,
    }
}
