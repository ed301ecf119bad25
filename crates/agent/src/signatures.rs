//! Lets an image onto the host only if a trusted key signed it.

use osstream_registry::signature::Keys;
use osstream_registry::{Client, InputError, Proxy, Settings};
use tokio::task::block_in_place;

use crate::os::{KUBELET_AUTH, OSTREE_AUTH};
use crate::{Error, Host, Target, Updater};

/// Cosign public keys, which a MachineConfig can put there.
const HOST_KEYS: &str = "/etc/osstream/cosign.pub";
const HOST_TRUST: &str = "/etc/pki/tls/certs/ca-bundle.crt";
const REGISTRY_TRUST: &str = "/etc/containers/certs.d";
const MIRRORS: &str = "/etc/containers/registries.conf";
const MORE_MIRRORS: &str = "/etc/containers/registries.conf.d";

/// With no key from the cluster and none on the host, every image passes.
pub(crate) async fn begin_if_signed(
    updater: &Updater,
    target: Target,
    cluster_keys: Option<&str>,
) -> Result<(), Error> {
    let (host, prepared) = (updater.host(), block_in_place(|| updater.prepare(target))?);
    // Each that has keys must be satisfied, so that neither can widen what the other trusts.
    let sources = [
        ("the catalog's signing keys", cluster_keys.map(|pem| pem.as_bytes().to_vec())),
        (HOST_KEYS, host.read(HOST_KEYS)?),
    ];
    for (source, pem) in sources {
        let Some(pem) = pem else { continue };
        for image in prepared.images() {
            check(host, image, &Keys::from_pem(&pem).map_err(unusable(source))?).await?;
        }
    }
    block_in_place(|| updater.begin(prepared))
}

async fn check(host: &Host, image: &str, keys: &Keys) -> Result<(), Error> {
    if !image.contains('@') {
        return Err(Error::Unreconcilable(format!(
            "{image} could change between the check of its signature and its pull; name it by \
                 digest"
        )));
    }
    let client = Client::new(settings(host)?).map_err(unusable("the registry settings"))?;
    let verified = client.verify(image, keys).await;
    verified.map(drop).map_err(|error| Error::Refused(format!("not staged: {error}")))
}

fn unusable(what: &str) -> impl FnOnce(InputError) -> Error {
    move |error| Error::Unreadable { what: what.into(), cause: error.to_string() }
}

/// The registry is reached as the host's own tools reach it.
fn settings(host: &Host) -> Result<Settings, Error> {
    let within = |dir: &str, ending: &str| -> Result<Vec<String>, Error> {
        let names = host.names_in(dir)?.into_iter().filter(|name| name.ends_with(ending));
        Ok(names.map(|name| format!("{dir}/{name}")).collect())
    };
    let mut settings = Settings { proxy: Proxy::from_env(), ..Settings::default() };
    for path in OSTREE_AUTH.into_iter().chain([KUBELET_AUTH]) {
        if let Some(config) = host.read(path)? {
            settings.credentials.add_docker_config(&config).map_err(unusable(path))?;
        }
    }
    let mut bundles = vec![HOST_TRUST.to_owned()];
    for registry in within(REGISTRY_TRUST, "")? {
        bundles.extend(within(&registry, ".crt")?);
    }
    for path in &bundles {
        if let Some(pem) = host.read(path)? {
            settings.add_ca_bundle(pem).map_err(unusable(path))?;
        }
    }
    for path in [MIRRORS.to_owned()].iter().chain(&within(MORE_MIRRORS, ".conf")?) {
        settings.mirrors.add_registries_conf(&host.text(path)?).map_err(unusable(path))?;
    }
    Ok(settings)
}
