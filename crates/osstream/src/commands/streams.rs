//! `osstream streams`.

use std::path::{Path, PathBuf};

use clap::Args;
use osstream_registry::{
    DefaultError, DefaultHints, Discovery, ImageStream, LegacyPair, Sources, default_stream,
    install_version,
};
use serde_json::{Value, json};

use crate::args::registry::{KeyArgs, RegistryArgs, unreadable};
use crate::args::{Format, SourceArgs};
use crate::failure::{Exit, Failure, Result, unusable};
use crate::source::catalog::{find, legacy_pair, name_of};
use crate::{output, terminal};

#[derive(Args)]
#[command(group = clap::ArgGroup::new("discovery").multiple(true))]
#[command(mut_arg("signing_key", |key| key.requires("discovery")))]
pub struct Options {
    /// Discover the streams of this release image
    #[arg(long, value_name = "IMAGE", group = "discovery")]
    release: Option<String>,
    /// Discover the streams of this ImageStream, such as a release's image-references
    #[arg(long, value_name = "FILE", group = "discovery")]
    image_stream: Option<PathBuf>,
    /// Discover from the source's ClusterVersion and machine-config-osimageurl ConfigMap
    #[arg(long, group = "discovery")]
    discover: bool,
    /// The default among discovered streams [default: by the release's version]
    #[arg(long, value_name = "STREAM", requires = "discovery")]
    default_stream: Option<String>,
    /// Show the catalog that the operator keeps for this hosted cluster
    #[arg(long, value_name = "NAME", conflicts_with = "discovery")]
    cluster: Option<String>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    keys: KeyArgs,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let (catalog, exit) = if options.release.is_some() || options.image_stream.is_some() {
        discover(&source.catalog_files()?, options).await?
    } else if options.discover {
        discover(&source.catalog_objects().await?, options).await?
    } else {
        (published(source, &source.catalog_objects().await?, options)?, Exit::Done)
    };
    match options.output {
        Format::Json => terminal::print_json(&catalog)?,
        Format::Yaml => terminal::print_yaml(&catalog)?,
        Format::Table => terminal::print(&table(&catalog["status"]))?,
    }
    Ok(exit)
}

fn os_image_stream(default: &Value, streams: &Value) -> Value {
    json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "OSImageStream",
        "metadata": {"name": "cluster"},
        "spec": {"defaultStream": default},
        "status": {"defaultStream": default, "availableStreams": streams},
    })
}

/// The catalog as the cluster has it.
fn published(source: &SourceArgs, objects: &[Value], options: &Options) -> Result<Value> {
    let fix = "discover the streams with --release IMAGE, --image-stream FILE or --discover";
    let own = find(objects, "OSImageStream", "cluster").filter(|_| options.cluster.is_none());
    // An OSImageStream has no conditions, so the operator reports on the ClusterStreamCatalog.
    let companion = find(objects, "ClusterStreamCatalog", "cluster");
    let with_reason = |failure, health| Failure {
        details: condition(health, "Ready", "False").map(Into::into).into_iter().collect(),
        ..failure
    };
    let holder = match own {
        Some(own) => own,
        None => source.hosted_catalog(objects, options.cluster.as_deref())?.ok_or_else(|| {
            let cause = "the source has no OSImageStream named cluster";
            with_reason(Failure::usage(cause, fix), companion)
        })?,
    };
    let health = own.map_or(Some(holder), |_| companion);
    let (status, kind) = (&holder["status"], holder["kind"].as_str().unwrap_or_default());
    if status["availableStreams"].as_array().is_none_or(Vec::is_empty) {
        let cause = format!("{kind} {} has no list in status.availableStreams", name_of(holder));
        let failure = Failure::usage(cause, format!("wait for its operator, or {fix}"));
        return Err(with_reason(failure, health));
    }
    if let Some(message) = condition(health, "Degraded", "True") {
        terminal::tell(&format!("warning: the catalog is degraded: {message}"));
    }
    if conditions(health).any(|condition| condition["reason"] == "FeatureGateOff") {
        terminal::tell("warning: the OSStreams gate is off, so no pool follows this catalog");
    }
    let Some(mut own) = own.cloned() else {
        return Ok(os_image_stream(&status["defaultStream"], &status["availableStreams"]));
    };
    if let Some(Value::Object(metadata)) = own.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    Ok(own)
}

fn conditions(object: Option<&Value>) -> impl Iterator<Item = &Value> {
    object.and_then(|object| object["status"]["conditions"].as_array()).into_iter().flatten()
}

/// The message of a condition, if it has this status.
fn condition<'a>(object: Option<&'a Value>, type_: &str, status: &str) -> Option<&'a str> {
    conditions(object).find(|c| c["type"] == type_ && c["status"] == status)?["message"].as_str()
}

async fn discover(objects: &[Value], options: &Options) -> Result<(Value, Exit)> {
    let cluster = find(objects, "ClusterVersion", "version").map_or(&Value::Null, |v| &v["status"]);
    let running = cluster["desired"]["image"].as_str().filter(|_| options.discover);
    let sources = Sources {
        legacy: find(objects, "ConfigMap", LegacyPair::CONFIG_MAP).map(legacy_pair).transpose()?,
        release: options.release.clone().or(running.map(str::to_owned)),
        image_stream: options.image_stream.as_deref().map(read_image_stream).transpose()?,
        boot_images: false,
    };
    if sources == Sources::default() {
        let cause = format!("the source has no ClusterVersion or {}", LegacyPair::CONFIG_MAP);
        return Err(Failure::usage(cause, "give --release IMAGE or --image-stream FILE"));
    }
    let found = options.keys.apply_to(options.registry.client(objects)?)?.discover(&sources).await;
    report(&found)?;

    let existing = find(objects, "OSImageStream", "cluster").unwrap_or(&Value::Null);
    let listed = found.release.as_ref().and_then(|release| release.version.as_deref());
    let hints = DefaultHints {
        spec: options.default_stream.as_deref().or(existing["spec"]["defaultStream"].as_str()),
        status: existing["status"]["defaultStream"].as_str(),
        install_version: (install_version(cluster).or(listed))
            .or(sources.image_stream.as_ref().and_then(|stream| stream.name.as_deref())),
    };
    let exit = if found.missed.is_empty() { Exit::Done } else { Exit::Failed };
    let default =
        default_stream(found.streams.iter().map(|s| &*s.name), hints).map_err(|error| {
            let fix = match error {
                _ if exit == Exit::Failed => "try again once the missed images can be read",
                DefaultError::Unavailable { .. } => "choose one with --default-stream",
                DefaultError::NoStreams => {
                    "an OS image needs a tag like rhel-coreos, and the labels \
                 io.openshift.os.streamclass and containers.bootc"
                }
            };
            Failure { exit: Exit::Failed, ..Failure::usage(error.to_string(), fix) }
        })?;
    let streams = found.streams.iter().map(|stream| {
        json!({"name": stream.name, "osImage": stream.os_image, "osExtensionsImage": stream.extensions_image})
    });
    Ok((os_image_stream(&default.into(), &streams.collect()), exit))
}

/// Prints which images were left out. Fails if some could not be read and no stream was found.
fn report(found: &Discovery) -> Result<()> {
    found.skipped.iter().for_each(|note| terminal::tell(&format!("note: skipped {note}")));
    found.rejected.iter().for_each(|note| terminal::tell(&format!("warning: rejected {note}")));
    if let ([], [first, others @ ..]) = (&found.streams[..], &found.missed[..]) {
        let details = others.iter().map(|missed| format!("also missed {missed}")).collect();
        return Err(Failure { details, ..unreadable(first.error.clone()) });
    }
    found.missed.iter().for_each(|missed| terminal::tell(&format!("warning: missed {missed}")));
    for name in &found.incomplete {
        terminal::tell(&format!("warning: {name} is left out until all its images can be read"));
    }
    Ok(())
}

fn read_image_stream(path: &Path) -> Result<ImageStream> {
    match &osstream_ingest::load_raw(&[path.into()], &|kind| kind == "ImageStream")?[..] {
        [only] => ImageStream::from_object(only).map_err(|error| unusable(path, error)),
        all => Err(unusable(path, format!("it must hold one ImageStream, and has {}", all.len()))),
    }
}

fn table(status: &Value) -> String {
    let rows = status["availableStreams"].as_array().into_iter().flatten().map(|stream| {
        let field = |name: &str| stream[name].as_str().unwrap_or("-").to_owned();
        let is_default = stream["name"] == status["defaultStream"];
        let has_extensions =
            stream["osExtensionsImage"].as_str().is_some_and(|image| stream["osImage"] != image);
        let mark = |holds: bool| if holds { "yes" } else { "no" }.to_owned();
        vec![field("name"), mark(is_default), mark(has_extensions), field("osImage")]
    });
    output::table("", &["STREAM", "DEFAULT", "EXTENSIONS", "OS IMAGE"], rows)
}
