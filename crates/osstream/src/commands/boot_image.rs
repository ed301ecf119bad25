//! `osstream boot-image`.

use clap::Args;
use osstream_core::boot_image::{Absent, BootImages, CONFIG_MAP, Part, Query};
use serde_json::Value;

use crate::args::registry::RegistryArgs;
use crate::args::{Format, SourceArgs};
use crate::failure::{Exit, Failure, Result, bad_input};
use crate::source::catalog::{HOSTED_CATALOG, name_of};
use crate::terminal;

#[derive(Args)]
pub struct Options {
    /// The OS stream, such as rhel-10 [default: the single list of a release before streams]
    #[arg(long)]
    stream: Option<String>,
    /// amd64 or x86_64, arm64 or aarch64, ppc64le, s390x
    #[arg(long)]
    arch: String,
    /// aws, azure, gcp, kubevirt, openstack, powervs, metal, vsphere and others
    #[arg(long)]
    platform: String,
    /// For platforms that have an image in each region
    #[arg(long)]
    region: Option<String>,
    /// Another of the platform's images, such as hyperVGen1 or pxe/kernel
    #[arg(long)]
    variant: Option<String>,
    /// Read this release image in place of the source
    #[arg(long, value_name = "IMAGE")]
    release: Option<String>,
    /// Read the catalog that the operator keeps for this hosted cluster
    #[arg(long, value_name = "NAME", conflicts_with = "release")]
    cluster: Option<String>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let query = Query {
        stream: options.stream.as_deref(),
        architecture: &options.arch,
        platform: &options.platform,
        region: options.region.as_deref(),
        variant: options.variant.as_deref(),
    };
    let images = match &options.release {
        Some(image) => options.registry.boot_images(image, &source.catalog_files()?).await?,
        None => choose(lists(source, &source.catalog_objects().await?, options)?, query)?,
    };
    let image = images.find(query).map_err(absent)?;
    if let Some(doubt) = query.stream.and_then(|stream| doubt(&images, stream)) {
        terminal::tell(&format!("warning: this source has one list for every stream, and {doubt}"));
    }
    match options.output {
        Format::Table => terminal::print(&format!("{}\n", terminal::plain(&image.id)))?,
        Format::Json => terminal::print_json(image)?,
        Format::Yaml => terminal::print_yaml(image)?,
    }
    Ok(Exit::Done)
}

/// Why the boot images that were found may be for another OS than `stream`.
fn doubt(images: &BootImages, stream: &str) -> Option<String> {
    if let Some(own) = images.stands_in_for(stream) {
        return Some(format!("its images are of {own}, not {stream}"));
    }
    let only = images.legacy.as_ref().filter(|_| images.streams.is_empty())?;
    let unrelated =
        stream.starts_with("rhel-") && only.name != stream && only.os_stream().is_none();
    unrelated.then(|| format!("nothing in it says that its images are of {stream}"))
}

/// The cluster's lists of boot images, each with its object's name. Without any, the list in a
/// hosted cluster's catalog.
fn lists(
    source: &SourceArgs,
    objects: &[Value],
    options: &Options,
) -> Result<Vec<(String, BootImages)>> {
    let read = |object: &Value| {
        let kind = object["kind"].as_str()?;
        let label = format!("{kind} {}", name_of(object)).trim_end().to_owned();
        Some(match BootImages::from_object(kind, object)? {
            Ok(images) => Ok((label, images)),
            Err(error) => Err(bad_input(format!("{label}: {error}"))),
        })
    };
    let is_own = |object: &&Value| options.cluster.is_none() && object["kind"] != HOSTED_CATALOG;
    let own: Vec<_> = objects.iter().filter(is_own).filter_map(read).collect::<Result<_>>()?;
    if !own.is_empty() {
        return Ok(own);
    }
    source.hosted_catalog(objects, options.cluster.as_deref())?.and_then(read).into_iter().collect()
}

/// Chooses the list for the stream. Fails if several fit and give different images.
fn choose(mut lists: Vec<(String, BootImages)>, query: Query) -> Result<BootImages> {
    let is_about_stream = |(_, images): &(String, BootImages)| {
        let (Some(stream), Ok(document)) = (query.stream, images.document(query.stream)) else {
            return false;
        };
        !images.streams.is_empty()
            || document.name == stream
            || document.os_stream().as_deref() == Some(stream)
    };
    if lists.iter().any(is_about_stream) {
        lists.retain(is_about_stream);
    }
    lists.dedup_by(|(_, a), (_, b)| a.find(query).ok() == b.find(query).ok());
    if lists.len() > 1 {
        let describe = |(label, images): &(String, BootImages)| {
            let name =
                images.release.as_ref().or(images.legacy.as_ref().map(|legacy| &legacy.name));
            name.map_or_else(|| label.clone(), |name| format!("{label} ({name})"))
        };
        return Err(Failure {
            details: lists.iter().map(describe).collect(),
            ..Failure::usage(
                "the source has several lists of boot images that disagree",
                "give only one with -f",
            )
        });
    }
    lists.pop().map(|(_, images)| images).ok_or_else(|| {
        let fix =
            format!("give --release IMAGE, or -f with a {CONFIG_MAP} ConfigMap or stream metadata");
        Failure::usage("the source lists no boot images", fix)
    })
}

fn absent(error: Absent) -> Failure {
    let option = match error.part {
        Part::Stream => "--stream",
        Part::Architecture => "--arch",
        Part::Platform => "--platform",
        Part::Region => "--region",
        Part::Variant => "--variant",
    };
    let fix = (!error.present.is_empty()).then(|| format!("name one of those with {option}"));
    Failure { fix, ..bad_input(error) }
}
