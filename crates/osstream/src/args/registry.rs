//! The options with which commands reach image registries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use osstream_cluster::View;
use osstream_core::boot_image::BootImages;
use osstream_core::model::host::HostObject;
use osstream_core::model::launch::ImageAnswer;
use osstream_core::model::{Name, Object, ObjectRef, Snapshot};
use osstream_registry::{Client, Mirrors, Proxy, Settings};
use serde_json::Value;

use crate::failure::{Exit, Failure, Result, bad_input, unusable};
use crate::terminal;

const HEADING: &str = "Reaching registries";

#[derive(Args, Default)]
pub struct RegistryArgs {
    /// A pull secret; repeatable [default: $REGISTRY_AUTH_FILE, else podman's and Docker's]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    authfile: Vec<PathBuf>,
    /// CAs to trust beside the system's, in PEM; repeatable
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    ca_file: Vec<PathBuf>,
    /// A registries.conf, or ImageDigestMirrorSet, ImageTagMirrorSet or ImageContentSourcePolicy
    /// objects; repeatable
    #[arg(long, visible_alias = "registries-conf", value_name = "FILE", help_heading = HEADING)]
    mirrors: Vec<PathBuf>,
    /// Accept any certificate, or plain HTTP, from this registry; repeatable
    #[arg(long, value_name = "HOST", help_heading = HEADING)]
    insecure_registry: Vec<String>,
}

#[derive(Args)]
pub struct KeyArgs {
    /// Use only OS images that this cosign public key signed; repeatable
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    signing_key: Vec<PathBuf>,
}

impl KeyArgs {
    pub fn apply_to(&self, client: Client) -> Result<Client> {
        let mut settings = client.settings().clone();
        for path in &self.signing_key {
            let added = settings.signing_keys.add_pem(&read(path)?);
            added.map_err(|error| unusable(path, error))?;
        }
        client.reconfigured(settings).map_err(bad_input)
    }
}

/// How `plan` and `migrate` learn a release's boot images where the source does not list them.
#[derive(Args, Default)]
pub struct ReleaseArgs {
    /// Look up the boot image in this release image, which must be the pool's own
    #[arg(long, value_name = "IMAGE", help_heading = HEADING)]
    release: Option<String>,
    #[command(flatten)]
    pub images: ImageArgs,
}

#[derive(Args, Default)]
pub struct ImageArgs {
    /// Ask the registries whether each moving image is still there, and fits the new nodes
    #[arg(long, help_heading = HEADING)]
    check_images: bool,
    #[command(flatten)]
    registry: RegistryArgs,
}

impl ImageArgs {
    /// Nothing, without `--check-images`. The rest is as for [`crate::source::images::ask`].
    pub async fn ask(
        &self,
        cluster: (&Snapshot, Option<&View>),
        nodes: &BTreeSet<Name>,
        may_change_architecture: bool,
    ) -> Result<Vec<(Name, ImageAnswer)>> {
        if !self.check_images {
            return Ok(Vec::new());
        }
        let client = self.registry.client(&[])?;
        crate::source::images::ask(&client, cluster, nodes, may_change_architecture).await
    }
}

impl ReleaseArgs {
    pub fn is_given(&self) -> bool {
        self.release.is_some()
    }

    pub async fn add_to(&self, seen: &mut Snapshot) -> Result<()> {
        let Some(image) = &self.release else { return Ok(()) };
        let images = self.images.registry.boot_images(image, &[]).await?;
        let list =
            HostObject::of_boot_images(ObjectRef::cluster_scoped("release", &**image), Ok(images));
        seen.insert(Object::Host(list.into()));
        Ok(())
    }
}

impl RegistryArgs {
    /// A client that follows these options, and the mirror rules among `objects`.
    pub fn client(&self, objects: &[Value]) -> Result<Client> {
        let mut settings = Settings { proxy: Proxy::from_env(), ..Settings::default() };
        for path in self.authfiles() {
            let added = settings.credentials.add_docker_config(&read(&path)?);
            added.map_err(|error| unusable(&path, error))?;
        }
        for path in &self.ca_file {
            settings.add_ca_bundle(&read(path)?).map_err(|error| unusable(path, error))?;
        }
        for path in &self.mirrors {
            add_mirrors(&mut settings.mirrors, path)?;
            if settings.mirrors == Mirrors::default() {
                terminal::tell(&format!("warning: {} holds no mirror rule", path.display()));
            }
        }
        for object in objects.iter().filter(|o| Mirrors::KINDS.iter().any(|k| o["kind"] == *k)) {
            settings.mirrors.add_object(object).map_err(bad_input)?;
        }
        for host in &self.insecure_registry {
            settings.mirrors.allow_insecure(host).map_err(bad_input)?;
        }
        Client::new(settings).map_err(bad_input)
    }

    /// The boot images that a release image lists.
    pub async fn boot_images(&self, image: &str, objects: &[Value]) -> Result<BootImages> {
        let release = self.client(objects)?.release(image, true).await.map_err(unreadable)?;
        let data = release.boot_images.as_ref().ok_or_else(|| {
            let fix = "name a release of version 4.8 or later, or give stream metadata with -f";
            Failure::usage(format!("{} lists no boot images", release.pinned), fix)
        })?;
        let images = BootImages::from_config_map(data).map_err(|error| {
            bad_input(format!("the boot images of {}: {error}", release.pinned))
        })?;
        // Both the tag and the digest, since a pool may name its release by either.
        let digest = release.pinned.rsplit('@').next().unwrap_or_default();
        let name = image.split('@').next().unwrap_or_default();
        Ok(BootImages {
            release: release.version.clone().or(images.release),
            release_image: Some(format!("{name}@{digest}")),
            kubernetes: release.images.kubernetes.clone(),
            ..images
        })
    }

    /// The pull secrets to read, in podman's order of precedence.
    fn authfiles(&self) -> Vec<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if !self.authfile.is_empty() {
            return self.authfile.clone();
        } else if let Some(path) = variable("REGISTRY_AUTH_FILE") {
            return vec![path];
        }
        let in_home = |folder| variable("HOME").map(|home| home.join(folder));
        let podman =
            [variable("XDG_RUNTIME_DIR"), variable("XDG_CONFIG_HOME").or(in_home(".config"))];
        let podman = podman.into_iter().flatten().map(|dir| dir.join("containers/auth.json"));
        let docker =
            variable("DOCKER_CONFIG").or(in_home(".docker")).map(|d| d.join("config.json"));
        podman.chain(docker).filter(|path| path.is_file()).collect()
    }
}

/// Reads a `registries.conf` or Kubernetes objects. A file with a `kind` holds objects.
fn add_mirrors(mirrors: &mut Mirrors, path: &Path) -> Result<()> {
    if !path.is_dir() {
        let text = osstream_ingest::read_text(path)?;
        let mut lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        if !lines.any(|line| line.contains("kind:") || line.contains("\"kind\"")) {
            return mirrors.add_registries_conf(&text).map_err(|error| unusable(path, error));
        }
    }
    let objects =
        osstream_ingest::load_raw(&[path.into()], &|kind| Mirrors::KINDS.contains(&kind))?;
    if objects.is_empty() {
        return Err(unusable(path, format!("it holds none of {}", Mirrors::KINDS.join(", "))));
    }
    objects.iter().try_for_each(|o| mirrors.add_object(o).map_err(|error| unusable(path, error)))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| unusable(path, error))
}

/// An image that could not be read, with the option that helps.
pub fn unreadable(error: osstream_registry::Error) -> Failure {
    use osstream_registry::Cause::{Denied, Untrusted};
    let fix = match error.cause {
        Denied { .. } => Some("give --authfile FILE"),
        Untrusted { .. } => Some("give --ca-file FILE"),
        _ => {
            error.cause.is_transient().then_some("try again, or name a mirror with --mirrors FILE")
        }
    };
    let exit = if error.cause.is_distrust() { Exit::Failed } else { Exit::Usage };
    Failure { exit, fix: fix.map(Into::into), ..bad_input(error) }
}
