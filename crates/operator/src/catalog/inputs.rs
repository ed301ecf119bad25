//! Reads the Secrets, ConfigMaps and mirror rules that an object names.
//!
//! A [`Reader`] is bound to one namespace, and no reference has a field for another. That keeps
//! the author of a StreamCatalog from the pull secrets of other tenants.

use std::collections::BTreeMap;
use std::ops::Deref;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ListParams;
use kube::{Api, Client};
use osstream_api::SINGLETON;
use osstream_api::v1alpha1::{BootcStream, ClusterStreamCatalog, RegistryAccess};
use osstream_registry::signature::Keys;
use osstream_registry::{Credentials, Proxy, Settings};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::conditions::Cause;
use crate::context::Context;
use crate::install::{Permission, Where, command_to_open};
use crate::kinds::{self, Kind};
use crate::requests::error_message;
use crate::requests::text_values;

const MIRROR_KINDS: [Kind; 3] =
    [kinds::DIGEST_MIRROR_SET, kinds::TAG_MIRROR_SET, kinds::CONTENT_SOURCE_POLICY];
const PULL_SECRET_KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];
const REGISTRIES_CONF: &str = "registries.conf";

pub(crate) const PERMISSIONS: &[Permission] = &[
    Permission::new(Where::OpenedNamespaces, "", "secrets", &["get"]),
    Permission::new(Where::OpenedNamespaces, "", "configmaps", &["get"]),
    Permission::on(kinds::DIGEST_MIRROR_SET, &["list"]),
    Permission::on(kinds::TAG_MIRROR_SET, &["list"]),
    Permission::on(kinds::CONTENT_SOURCE_POLICY, &["list"]),
];

pub(crate) struct Reader<'a> {
    context: &'a Context,
    objects: Objects<'a>,
}

/// The part of a [`Reader`] that needs no [`Context`], for replicas that are not the leader.
pub(crate) struct Objects<'a> {
    client: &'a Client,
    /// The operator's own namespace.
    own_namespace: &'a str,
    namespace: &'a str,
}

impl<'a> Deref for Reader<'a> {
    type Target = Objects<'a>;

    fn deref(&self) -> &Self::Target {
        &self.objects
    }
}

impl<'a> Reader<'a> {
    /// `namespace` is that of the referring object. `None`, for a cluster-scoped object, reads the
    /// operator's namespace.
    pub fn new(context: &'a Context, namespace: Option<&'a str>) -> Self {
        let (client, own_namespace) = (&context.client, &*context.settings.namespace);
        Self {
            context,
            objects: Objects {
                client,
                own_namespace,
                namespace: namespace.unwrap_or(own_namespace),
            },
        }
    }

    pub async fn registry_settings(
        &self,
        access: Option<&RegistryAccess>,
    ) -> Result<Settings, Cause> {
        let access = access.cloned().unwrap_or_default();
        let mut settings = Settings {
            proxy: Proxy::from_env(),
            timeout: self.context.settings.registry_timeout,
            ..Settings::default()
        };
        if let Some(secret) = &access.pull_secret {
            self.add_pull_secret(&secret.name, &mut settings.credentials).await?;
        }
        if let Some(keys) = &access.signing_keys {
            let pem = Vec::from_iter(self.config_map(&keys.name).await?.into_values()).join("\n");
            let added = settings.signing_keys.add_pem(pem.as_bytes());
            added.map_err(|error| self.invalid("ConfigMap", &keys.name, error))?;
        }
        if let Some(bundle) = &access.trusted_ca {
            let data = self.config_map(&bundle.name).await?;
            let pem = data.into_values().collect::<Vec<_>>().join("\n");
            if !pem.contains("-----BEGIN CERTIFICATE-----") {
                return Err(self.invalid("ConfigMap", &bundle.name, "it holds no PEM certificate"));
            }
            settings.ca_bundles.push(pem);
        }
        if let Some(conf) = &access.registries_conf {
            let text = self.value(&conf.name, REGISTRIES_CONF).await?;
            let added = settings.mirrors.add_registries_conf(&text);
            added.map_err(|error| self.invalid("ConfigMap", &conf.name, error))?;
        }

        let mut rules = vec![json!({
            "kind": kinds::DIGEST_MIRROR_SET.kind,
            "metadata": { "name": "made from spec.registry.mirrors" },
            "spec": { "imageDigestMirrors": access.mirrors },
        })];
        for kind in MIRROR_KINDS.into_iter().filter(|kind| self.context.survey.serves(*kind)) {
            let list = kind.api(&self.context.client).list(&ListParams::default()).await;
            let list = list.map_err(|error| unreadable(kind.plural, &error))?;
            rules.extend(list.into_iter().map(|object| {
                json!({ "kind": kind.kind, "metadata": object.metadata, "spec": object.data["spec"] })
            }));
        }
        for object in &rules {
            settings.mirrors.add_object(object).map_err(|e| Cause::new("InvalidInput", e))?;
        }
        Ok(settings)
    }
}

impl<'a> Objects<'a> {
    pub fn in_own_namespace(client: &'a Client, own_namespace: &'a str) -> Self {
        Self { client, own_namespace, namespace: own_namespace }
    }

    /// The cosign keys that must have signed this stream's images, for the agent to check on the
    /// host.
    pub async fn signing_keys(&self, stream: Option<&str>) -> Result<Option<String>, Cause> {
        let own = match stream {
            Some(name) => Api::<BootcStream>::all(self.client.clone()).get_opt(name).await,
            None => Ok(None),
        };
        let access = match own.map_err(|error| unreadable("the BootcStream", &error))? {
            Some(stream) => self.stream_access(&stream).await?,
            None => self.catalog_access().await?,
        };
        let Some(keys) = access.signing_keys else { return Ok(None) };
        let pem = Vec::from_iter(self.config_map(&keys.name).await?.into_values()).join("\n");
        // It goes onto Nodes, which many can read, so a private key must not slip through.
        Keys::from_pem(pem.as_bytes()).map_err(|e| self.invalid("ConfigMap", &keys.name, e))?;
        Ok(Some(pem))
    }

    /// How the cluster's catalog reaches registries.
    pub async fn catalog_access(&self) -> Result<RegistryAccess, Cause> {
        let catalogs = Api::<ClusterStreamCatalog>::all(self.client.clone());
        let catalog = catalogs.get_opt(SINGLETON).await;
        let catalog = catalog.map_err(|error| unreadable("the ClusterStreamCatalog", &error))?;
        Ok(catalog.and_then(|catalog| catalog.spec.registry).unwrap_or_default())
    }

    /// A stream without signing keys gets the catalog's, so that it cannot bypass them.
    pub async fn stream_access(&self, stream: &BootcStream) -> Result<RegistryAccess, Cause> {
        let mut access = stream.spec.registry.clone().unwrap_or_default();
        if access.signing_keys.is_none() {
            access.signing_keys = self.catalog_access().await?.signing_keys;
        }
        Ok(access)
    }

    /// One key of a ConfigMap.
    pub async fn value(&self, name: &str, key: &str) -> Result<String, Cause> {
        let mut data = self.config_map(name).await?;
        data.remove(key).ok_or_else(|| {
            let keys: Vec<_> = data.into_keys().collect();
            self.invalid("ConfigMap", name, format!("it needs the key {key}, and has {keys:?}"))
        })
    }

    pub fn invalid(&self, kind: &str, name: &str, why: impl ToString) -> Cause {
        let message = format!("{kind} {}/{name}: {}", self.namespace, why.to_string());
        Cause::new("InvalidInput", message)
    }

    pub async fn config_map(&self, name: &str) -> Result<BTreeMap<String, String>, Cause> {
        let config_map = self.get::<ConfigMap>(name).await?;
        // kubectl puts a file that was saved as UTF-16 in `binaryData`.
        match config_map.binary_data.unwrap_or_default().keys().next() {
            Some(key) if config_map.data.is_none() => {
                Err(self.invalid("ConfigMap", name, format!("{key} is binary; save it as UTF-8")))
            }
            _ => Ok(text_values(config_map.data)),
        }
    }

    /// Returns the Secret's resource version, which shows an edit without revealing the content.
    pub async fn add_pull_secret(&self, name: &str, to: &mut Credentials) -> Result<String, Cause> {
        let secret = self.get::<Secret>(name).await?;
        let mut data = secret.data.unwrap_or_default();
        let config = PULL_SECRET_KEYS.iter().find_map(|key| data.remove(*key));
        let fix =
            "it has no key .dockerconfigjson; make it with `kubectl create secret docker-registry`";
        let config = config.ok_or_else(|| self.invalid("Secret", name, fix))?;
        to.add_docker_config(&config.0).map_err(|error| self.invalid("Secret", name, error))?;
        Ok(secret.metadata.resource_version.unwrap_or_default())
    }

    async fn get<K>(&self, name: &str) -> Result<K, Cause>
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>,
        K: Clone + DeserializeOwned + std::fmt::Debug,
    {
        let namespace = self.namespace;
        let object = format!("{} {namespace}/{name}", K::kind(&()));
        match Api::<K>::namespaced(self.client.clone(), namespace).get_opt(name).await {
            Ok(Some(found)) => Ok(found),
            Ok(None) => Err(Cause::new("InputMissing", format!("{object} does not exist"))),
            Err(kube::Error::Api(status)) if status.is_forbidden() => {
                let command = command_to_open(namespace, self.own_namespace);
                let message =
                    format!("osstream may not read {object}; to allow it, run `{command}`");
                Err(Cause::new("NamespaceNotOpened", message))
            }
            Err(error) => Err(unreadable(&object, &error)),
        }
    }
}

pub(crate) fn unreadable(what: &str, error: &kube::Error) -> Cause {
    Cause::new("InputUnreadable", format!("cannot read {what}: {}", error_message(error)))
}
