//! The endpoint's certificate and tokens, and the Secrets that hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Client};
use osstream_machine_config::first_boot::join_proof;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Endpoint, NAME, PORT};
use crate::requests::{error_message, post_params};

const CERTIFICATE: &str = "tls.crt";
const PRIVATE_KEY: &str = "tls.key";
const CA: &str = "ca.crt";
const CA_KEY: &str = "ca.key";
/// The host names that the generated certificate is valid for.
const HOSTS: &str = "hosts";
const TOKEN_KEY: &str = "token.key";
/// As long as the output of the HMAC.
const TOKEN_KEY_BYTES: usize = 32;
/// Each pool gets a new token this often. The one before stays valid for as long again, so user
/// data is good for about half a day at least.
const TOKEN_SECONDS: i64 = 12 * 3600;
/// A new token is handed out this late, so that a replica whose clock is behind accepts it.
const CLOCK_SKEW_SECONDS: i64 = 5 * 60;

type Data = BTreeMap<String, ByteString>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("{}", error_message(.0))]
    Request(#[from] kube::Error),
    #[error("Secret {0} does not exist yet")]
    Missing(String),
    #[error("Secret {secret}: {problem}")]
    Invalid { secret: String, problem: String },
}

pub(crate) struct Keys {
    pub tls: Arc<ServerConfig>,
    /// What a machine must trust. `None` for a given certificate that comes without one.
    pub ca: Option<Vec<u8>>,
    tokens: hmac::Key,
}

impl Keys {
    /// Each pool has its own, so that a worker's user data does not open the control plane's config.
    pub fn token(&self, pool: &str) -> String {
        let period = (Timestamp::now().as_second() - CLOCK_SKEW_SECONDS) / TOKEN_SECONDS;
        URL_SAFE_NO_PAD.encode(self.sign("token", pool, period))
    }

    /// The comparison takes the same time wherever the token is wrong.
    pub fn admits(&self, pool: &str, token: &str) -> bool {
        let tag = URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
        let is_of =
            |period| hmac::verify(&self.tokens, &message("token", pool, period), &tag).is_ok();
        valid_periods().into_iter().any(is_of)
    }

    /// What a machine gets with its config, to prove later which pool it booted from.
    pub fn join_key(&self, pool: &str) -> String {
        let [period, _] = valid_periods();
        self.join_key_in(pool, period)
    }

    pub fn proves(&self, pool: &str, node: &str, proof: &str) -> bool {
        let is_of = |period| join_proof(self.join_key_in(pool, period).as_bytes(), node) == proof;
        valid_periods().into_iter().any(is_of)
    }

    fn join_key_in(&self, pool: &str, period: i64) -> String {
        hex::encode(self.sign("join", pool, period))
    }

    fn sign(&self, purpose: &str, pool: &str, period: i64) -> hmac::Tag {
        hmac::sign(&self.tokens, &message(purpose, pool, period))
    }
}

fn message(purpose: &str, pool: &str, period: i64) -> Vec<u8> {
    format!("{purpose}/{pool}/{period}").into()
}

/// The present period, and the one before.
fn valid_periods() -> [i64; 2] {
    let now = Timestamp::now().as_second() / TOKEN_SECONDS;
    [now, now - 1]
}

pub(crate) struct Secrets<'a> {
    api: Api<Secret>,
    namespace: &'a str,
    endpoint: &'a Endpoint,
}

impl<'a> Secrets<'a> {
    pub fn new(client: &Client, namespace: &'a str, endpoint: &'a Endpoint) -> Self {
        Self { api: Api::namespaced(client.clone(), namespace), namespace, endpoint }
    }

    pub fn url(&self) -> String {
        let by_service = || format!("https://{}:{PORT}", self.service_host());
        self.endpoint.url.as_ref().map_or_else(by_service, ToString::to_string)
    }

    fn service_host(&self) -> String {
        format!("{NAME}.{}.svc", self.namespace)
    }

    pub async fn read(&self, name: &str) -> Result<Data, Unusable> {
        let secret = self.api.get_opt(name).await?;
        let missing = || Unusable::Missing(format!("{}/{name}", self.namespace));
        Ok(secret.ok_or_else(missing)?.data.unwrap_or_default())
    }

    pub async fn keys(&self) -> Result<Keys, Unusable> {
        self.keys_from(self.read(NAME).await?).await
    }

    /// Adds the keys that the endpoint's Secret lacks. Existing keys are kept, since machines' user
    /// data depends on them.
    pub async fn ensure_keys(&self) -> Result<Keys, Unusable> {
        let stored = self.api.get_opt(NAME).await?;
        let mut data = stored.as_ref().and_then(|secret| secret.data.clone()).unwrap_or_default();
        if !data.contains_key(TOKEN_KEY) {
            let mut key = vec![0; TOKEN_KEY_BYTES];
            SystemRandom::new().fill(&mut key).map_err(|_| self.invalid(NAME, "no randomness"))?;
            data.insert(TOKEN_KEY.into(), ByteString(key));
        }
        if self.endpoint.tls_secret.is_none() {
            let public = self.endpoint.url.as_ref().map(|url| url.host.clone());
            let hosts = [self.service_host()].into_iter().chain(public).collect();
            certify(&mut data, hosts).map_err(|error| {
                self.invalid(NAME, format!("cannot make a certificate: {error}; delete the Secret"))
            })?;
        }
        self.write(NAME, stored, data.clone(), None).await?;
        self.keys_from(data).await
    }

    /// Makes a Secret hold exactly this.
    pub async fn keep(
        &self,
        name: &str,
        data: &[(&str, &str)],
        owner: Option<OwnerReference>,
    ) -> kube::Result<()> {
        let data = data.iter().map(|(key, value)| ((*key).into(), ByteString((*value).into())));
        self.write(name, self.api.get_opt(name).await?, data.collect(), owner).await
    }

    async fn write(
        &self,
        name: &str,
        stored: Option<Secret>,
        data: Data,
        owner: Option<OwnerReference>,
    ) -> kube::Result<()> {
        let mut next = Secret { data: Some(data), ..stored.clone().unwrap_or_default() };
        next.metadata.name = Some(name.into());
        next.metadata.owner_references = owner.map(|owner| vec![owner]);
        match stored {
            Some(stored) if stored == next => Ok(()),
            Some(_) => self.api.replace(name, &post_params(), &next).await.map(drop),
            None => self.api.create(&post_params(), &next).await.map(drop),
        }
    }

    async fn keys_from(&self, own: Data) -> Result<Keys, Unusable> {
        let tokens = value(&own, TOKEN_KEY);
        if tokens.len() < TOKEN_KEY_BYTES {
            let problem = format!("{TOKEN_KEY} is too short; remove that key to get a new one");
            return Err(self.invalid(NAME, problem));
        }
        let tokens = hmac::Key::new(hmac::HMAC_SHA256, tokens);
        let (name, data) = match &self.endpoint.tls_secret {
            Some(name) => (&**name, self.read(name).await?),
            None => (NAME, own),
        };
        let tls = server_config(&data).ok_or_else(|| {
            self.invalid(name, format!("{CERTIFICATE} and {PRIVATE_KEY} must be a pair, in PEM"))
        })?;
        let ca = Some(value(&data, CA).to_vec()).filter(|ca| !ca.is_empty());
        Ok(Keys { tls: Arc::new(tls), ca, tokens })
    }

    fn invalid(&self, name: &str, problem: impl Into<String>) -> Unusable {
        Unusable::Invalid { secret: format!("{}/{name}", self.namespace), problem: problem.into() }
    }
}

fn value<'a>(data: &'a Data, key: &str) -> &'a [u8] {
    data.get(key).map_or(&[], |bytes| &bytes.0)
}

#[allow(deprecated, reason = "ring is the provider that kube brings")]
fn server_config(data: &Data) -> Option<ServerConfig> {
    let chain: Result<_, _> = CertificateDer::pem_slice_iter(value(data, CERTIFICATE)).collect();
    let key = PrivateKeyDer::from_pem_slice(value(data, PRIVATE_KEY)).ok()?;
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    builder.ok()?.with_no_client_auth().with_single_cert(chain.ok()?, key).ok()
}

/// The certificates do not expire: a new machine's clock may be wrong.
/// New hosts get a new certificate from the same authority.
fn certify(data: &mut Data, hosts: Vec<String>) -> Result<(), rcgen::Error> {
    let listed = hosts.join(",");
    let is_whole = [CA, CA_KEY, CERTIFICATE, PRIVATE_KEY].iter().all(|key| data.contains_key(*key));
    if is_whole && value(data, HOSTS) == listed.as_bytes() {
        return Ok(());
    }
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, format!("{NAME}-ca"));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let mut made = Vec::new();
    let authority_key = if data.contains_key(CA) && data.contains_key(CA_KEY) {
        KeyPair::from_pem(&String::from_utf8_lossy(value(data, CA_KEY)))?
    } else {
        let key = KeyPair::generate()?;
        made.extend([(CA, authority.self_signed(&key)?.pem()), (CA_KEY, key.serialize_pem())]);
        key
    };

    let (mut server, key) = (CertificateParams::new(hosts)?, KeyPair::generate()?);
    server.distinguished_name.push(DnType::CommonName, NAME);
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = server.signed_by(&key, &Issuer::new(authority, authority_key))?;
    made.extend([
        (CERTIFICATE, certificate.pem()),
        (PRIVATE_KEY, key.serialize_pem()),
        (HOSTS, listed),
    ]);
    data.extend(made.into_iter().map(|(key, text)| (key.into(), ByteString(text.into()))));
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::{ServerName, UnixTime};

    use super::*;

    fn is_trusted(data: &Data, authority: &Data, host: &str) -> bool {
        let certificate = |data, key| CertificateDer::from_pem_slice(value(data, key)).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate(authority, CA)).unwrap();
        let provider = server_config(data).unwrap().crypto_provider().clone();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let (served, host) = (certificate(data, CERTIFICATE), ServerName::try_from(host).unwrap());
        verifier.unwrap().verify_server_cert(&served, &[], &host, &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn old_user_data_trusts_the_certificate_of_a_new_host() {
        let mut data = Data::new();
        certify(&mut data, vec!["a.example".into()]).unwrap();
        let first = data.clone();
        certify(&mut data, vec!["a.example".into()]).unwrap();
        assert!(data == first && !is_trusted(&data, &first, "192.0.2.1"));

        certify(&mut data, vec!["a.example".into(), "192.0.2.1".into()]).unwrap();
        assert!(is_trusted(&data, &first, "192.0.2.1") && is_trusted(&data, &first, "a.example"));
    }
}
