//! Lets an image onto the host only if a trusted key signed it.

use std::collections::{BTreeMap, BTreeSet};

use osstream_encoding::text::searchable;
use osstream_registry::signature::Keys;
use osstream_registry::{Client, InputError, Proxy, Settings};
use tokio::task::block_in_place;
use tracing::Instrument;

use crate::access::{ANCHORS, REGISTRIES_DIR, REGISTRY_TRUST};
use crate::change::REGISTRIES;
use crate::host::Entry;
use crate::os::{KUBELET_AUTH, OSTREE_AUTH};
use crate::update::start_step;
use crate::{Error, Host, RenderedConfig, Updater};

/// Cosign public keys, which a MachineConfig can put there.
const HOST_KEYS: &str = "/etc/osstream/cosign.pub";
const HOST_TRUST: &str = "/etc/pki/tls/certs/ca-bundle.crt";

/// With no key from the cluster and none on the host, every image passes.
pub(crate) async fn begin_if_signed(
    updater: &Updater,
    target: RenderedConfig,
    cluster_keys: Option<&str>,
) -> Result<(), Error> {
    let (host, prepared) = (updater.host(), block_in_place(|| updater.prepare(target))?);
    // The image must satisfy every source that has keys, so that neither source can widen what the
    // other trusts.
    let sources = [
        ("the catalog's signing keys", cluster_keys.map(|pem| pem.as_bytes().to_vec())),
        (HOST_KEYS, host.read(HOST_KEYS)?),
    ];
    for (source, pem) in sources {
        let Some(pem) = pem else { continue };
        for image in prepared.images() {
            let keys = Keys::from_pem(&pem).map_err(unusable(source))?;
            let span = start_step("verify-signature", prepared.version());
            check(settings(host, &prepared.pull_files)?, image, &keys).instrument(span).await?;
        }
    }
    block_in_place(|| updater.begin(prepared))
}

async fn check(settings: Settings, image: &str, keys: &Keys) -> Result<(), Error> {
    if !image.contains('@') {
        return Err(Error::Unreconcilable(format!(
            "{image} could change between the check of its signature and its pull; name it by \
                 digest"
        )));
    }
    let client = Client::new(settings).map_err(unusable("the registry settings"))?;
    let verified = client.verify(image, keys).await;
    verified.map(drop).map_err(|error| Error::Refused(format!("not staged: {error}")))
}

fn unusable(what: &str) -> impl FnOnce(InputError) -> Error {
    move |error| Error::Unreadable { what: what.into(), cause: error.to_string() }
}

/// The credentials, CAs and mirrors that the host's own tools will use for the pull.
fn settings(host: &Host, pull_files: &BTreeMap<String, Entry>) -> Result<Settings, Error> {
    let read = |path: &str| match pull_files.get(path) {
        Some(Entry::File { body, .. }) => Ok(Some(body.clone())),
        Some(Entry::Absent) => Ok(None),
        _ => host.read(path),
    };
    let within = |dir: &str, ending: &str| -> Result<Vec<String>, Error> {
        let name = |path: &String| {
            Some(path.strip_prefix(dir)?.strip_prefix('/')?.split('/').next()?.to_owned())
        };
        let mut names = BTreeSet::from_iter(host.names_in(dir)?);
        names.extend(pull_files.keys().filter_map(name));
        Ok(names.iter().filter(|n| n.ends_with(ending)).map(|n| format!("{dir}/{n}")).collect())
    };
    let mut settings = Settings { proxy: Proxy::from_env(), ..Settings::default() };
    for path in OSTREE_AUTH.into_iter().chain([KUBELET_AUTH]) {
        if let Some(config) = read(path)? {
            settings.credentials.add_docker_config(&config).map_err(unusable(path))?;
        }
    }
    let mut bundles = vec![HOST_TRUST.to_owned()];
    // An anchor may also be in DER, which only `update-ca-trust` reads.
    for path in pull_files.keys().filter(|path| path.starts_with(ANCHORS)) {
        let is_pem = |body: Vec<u8>| searchable(&body).contains("BEGIN CERTIFICATE");
        bundles.extend(read(path)?.is_some_and(is_pem).then(|| path.clone()));
    }
    for registry in within(REGISTRY_TRUST, "")? {
        bundles.extend(within(&registry, ".crt")?);
    }
    for path in &bundles {
        if let Some(pem) = read(path)? {
            settings.add_ca_bundle(searchable(&pem).as_bytes()).map_err(unusable(path))?;
        }
    }
    for path in [REGISTRIES.to_owned()].iter().chain(&within(REGISTRIES_DIR, ".conf")?) {
        let body = read(path)?.unwrap_or_default();
        settings.mirrors.add_registries_conf(searchable(&body)).map_err(unusable(path))?;
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use osstream_lab::host::{Machine, Tooling};

    use super::*;
    use crate::{Output, System};

    struct NoPrograms;

    impl System for NoPrograms {
        fn run(&self, _: &str, _: &[String]) -> std::io::Result<Output> {
            Err(std::io::ErrorKind::Unsupported.into())
        }
    }

    #[test]
    fn a_signature_is_fetched_with_the_new_secret_and_mirrors() -> anyhow::Result<()> {
        let secret = |host| format!(r#"{{"auths": {{"{host}": {{"auth": "YTpi"}}}}}}"#);
        let mirror = |host| {
            format!("[[registry]]\nlocation='a.invalid'\n[[registry.mirror]]\nlocation='{host}'\n")
        };
        let machine = Machine::in_memory(Tooling::Bootc, "a.invalid/os:1")?;
        machine.write(KUBELET_AUTH, &secret("old.invalid"))?;
        machine.write(REGISTRIES, &mirror("old.invalid"))?;
        let pull_files = BTreeMap::from([
            (KUBELET_AUTH.into(), Entry::file(secret("new.invalid"), 0o600)),
            (REGISTRIES.into(), Entry::Absent),
            (format!("{REGISTRIES_DIR}/new.conf"), Entry::file(mirror("new.invalid"), 0o644)),
        ]);
        let found = settings(&Host::open(&machine.root(), NoPrograms)?, &pull_files)?;
        let mirrors = found.mirrors.to_registries_conf().unwrap_or_default();
        for text in [found.credentials.to_docker_config(), mirrors] {
            assert!(text.contains("new.invalid") && !text.contains("old.invalid"), "{text}");
        }
        Ok(())
    }
}
