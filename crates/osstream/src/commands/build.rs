//! `osstream build`: the steps of the operator's Jobs, run on this machine.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::{fs, io};

use clap::Args;
use osstream_core::plan::PoolName;
use osstream_layering::{Architecture, BuildStep, ImageName, Recipe, Site};
use osstream_operator::for_buildah;
use osstream_registry::Settings;
use tokio::process::Command;

use crate::args::registry::{KeyArgs, RegistryArgs, unreadable};
use crate::args::{SourceArgs, values};
use crate::failure::{Exit, Failure, Result};
use crate::process::stop_signal;
use crate::source::config_pool::{PoolSource, RecipeArgs};
use crate::terminal;

#[derive(Args)]
#[command(after_help = "It needs buildah, and prints the pushed image by digest.")]
#[command(group = clap::ArgGroup::new("recipe").multiple(true))]
pub struct Options {
    /// A MachineConfigPool that has a MachineOSConfig
    pool: PoolName,
    /// Where the image goes, as HOST/PATH:TAG
    #[arg(long, value_name = "IMAGE", value_parser = values::push_target)]
    push: ImageName,
    /// Build the image for this stream, instead of the pool's current one
    #[arg(long, value_name = "STREAM")]
    to: Option<String>,
    #[command(flatten)]
    recipe: RecipeArgs,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    keys: KeyArgs,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let pool = PoolSource::read(source, &options.pool).await?;
    if pool.exit == Exit::Incomplete {
        let cause = "nothing was built, since a missing MachineConfig could change the image";
        return Err(Failure::new(Exit::Incomplete, cause));
    }
    let rendered = pool.render(options.to.as_deref(), Some(&options.registry)).await?.config;
    let recipe = pool.recipe(&rendered, &options.recipe)?;
    let client = options.keys.apply_to(options.registry.client(&pool.objects)?)?;
    let names_keys = |o: &serde_json::Value| o["spec"]["registry"]["signingKeys"].is_object();
    if client.settings().signing_keys.is_empty() && pool.objects.iter().any(names_keys) {
        terminal::tell("unchecked: the cluster asks for signed images; add --signing-key FILE");
    }
    let architectures = Vec::from_iter(recipe.architectures().map(Architecture::name));
    for image in recipe.sources() {
        client.admit_as_base(image.as_str(), &architectures).await.map_err(unreadable)?;
    }

    // The build directory holds a copy of the credentials, so it is private, and must be removed
    // after a signal too.
    let stop = stop_signal().map_err(local)?;
    let mut private = tempfile::Builder::new();
    private.prefix("osstream-build-").permissions(fs::Permissions::from_mode(0o700));
    let dir = private.tempdir().map_err(local)?;
    let pull = client.settings();
    let site = Site {
        dir: dir.path().to_string_lossy().into(),
        pull: for_buildah(pull),
        push: for_buildah(&Settings { mirrors: pull.mirrors.only_insecure(), ..pull.clone() }),
    };
    let image = tokio::select! {
        image = build(&site, &recipe, &options.push) => image?,
        () = stop => return Err(Failure::new(Exit::Interrupted, "the build was interrupted")),
    };
    terminal::print(&format!("{image}\n")).map(|()| Exit::Done)
}

async fn build(site: &Site, recipe: &Recipe, target: &ImageName) -> Result<ImageName> {
    fs::create_dir(site.context()).map_err(local)?;
    let mut images = Vec::new();
    for architecture in recipe.architectures() {
        let steps = site.image_steps(recipe, architecture, target);
        let pushed = run_steps(site, &steps, target).await;
        discard(&["rmi", &Site::local_image(recipe, Some(architecture))]).await;
        images.push(pushed?);
    }
    if let [only] = &images[..] {
        return Ok(only.clone());
    }
    let pushed = run_steps(site, &site.index_steps(recipe, &images, target), target).await;
    discard(&["manifest", "rm", &Site::local_image(recipe, None)]).await;
    pushed
}

/// Returns what the last step pushed.
async fn run_steps(site: &Site, steps: &[BuildStep], target: &ImageName) -> Result<ImageName> {
    for step in steps {
        fs::create_dir_all(&step.dir).map_err(local)?;
        for (name, content) in &step.files {
            fs::write(format!("{}/{name}", step.dir), content).map_err(local)?;
        }
        let Some((program, args)) = step.command.split_first() else { continue };
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::null()).stdout(io::stderr()).kill_on_drop(true);
        let status = command.status().await.map_err(|error| {
            Failure::usage(format!("cannot run {program}: {error}"), "install buildah")
        })?;
        if !status.success() {
            let cause = format!("buildah's step {} failed ({status}); its log is above", step.name);
            return Err(Failure::new(Exit::Failed, cause));
        }
    }
    let digest = fs::read_to_string(site.digest_file()).map_err(local)?;
    target.pinned_to(&digest).ok_or_else(|| Failure::new(Exit::Failed, "buildah gave no digest"))
}

/// Removes a local image, since an OS image takes gigabytes. Errors are ignored: after a failed
/// step there may be nothing to remove.
async fn discard(args: &[&str]) {
    Command::new("buildah").args(args).kill_on_drop(true).output().await.ok();
}

fn local(error: io::Error) -> Failure {
    Failure::usage(format!("cannot prepare the build: {error}"), "check TMPDIR")
}
