//! How a build reaches its registries: the MachineOSConfig's Secrets, and the CAs, mirrors and
//! keys of whatever put its stream in the catalog.

use osstream_api::v1alpha1::{BootcStream, RegistryAccess};
use osstream_layering::{Access, digest_of};
use osstream_registry::{Client, Credentials, Settings};

use super::Pass;
use crate::catalog::inputs::{Reader, unreadable};
use crate::conditions::Cause;

pub(super) struct Registries {
    pub pull: Client,
    pub push: Client,
    /// A digest that changes with any Secret, CA or mirror rule, and reveals no Secret's content.
    pub version: String,
}

/// Converts registry settings into the files that buildah reads.
pub fn for_buildah(settings: &Settings) -> Access {
    Access {
        auth: settings.credentials.to_docker_config(),
        ca_bundle: settings.ca_bundle(),
        registries_conf: settings.mirrors.to_registries_conf(),
    }
}

impl Pass<'_> {
    pub(super) async fn registries(&self) -> Result<&Registries, Cause> {
        self.registries.get_or_init(|| self.read_registries()).await.as_ref().map_err(Clone::clone)
    }

    async fn read_registries(&self) -> Result<Registries, Cause> {
        let (reader, spec) = (Reader::new(&self.shared.context, None), &self.config.spec);
        let catalog = reader.catalog_access().await?;
        let stream = match &self.wanted.stream {
            Some(name) => (self.shared.api::<BootcStream>().get_opt(name).await)
                .map_err(|error| unreadable("the BootcStream", &error))?,
            None => None,
        };
        let mut source = match &stream {
            Some(stream) => reader.stream_access(stream).await?,
            None => catalog.clone(),
        };
        let pull_secret = spec.base_image_pull_secret.clone().or(source.pull_secret.take());
        source.pull_secret = None;
        let mut pull = reader.registry_settings(Some(&source)).await?;
        // The catalog's CA also serves the registry that is pushed to, whatever the stream.
        if catalog.trusted_ca != source.trusted_ca {
            let trust = RegistryAccess { trusted_ca: catalog.trusted_ca, ..Default::default() };
            pull.ca_bundles.extend(reader.registry_settings(Some(&trust)).await?.ca_bundles);
        }
        let mut push = Settings {
            credentials: Credentials::default(),
            mirrors: pull.mirrors.only_insecure(),
            ..pull.clone()
        };

        let mut versions = Vec::from_iter(pull.ca_bundle());
        versions.extend(pull.mirrors.to_registries_conf());
        if let Some(secret) = &pull_secret {
            versions.push(reader.add_pull_secret(&secret.name, &mut pull.credentials).await?);
        }
        let secret = &spec.rendered_image_push_secret;
        versions.push(reader.add_pull_secret(&secret.name, &mut push.credentials).await?);
        let client = |settings| Client::new(settings).map_err(|e| Cause::new("InvalidInput", e));
        Ok(Registries {
            pull: client(pull)?,
            push: client(push)?,
            version: digest_of(versions.iter().map(String::as_str)),
        })
    }
}
