//! How a client reaches registries.

use std::fmt;
use std::time::Duration;

use osstream_encoding::text;

use crate::signature::Keys;
use crate::{Credentials, InputError, Mirrors, tls};

/// Registries answer in well under a second; a busy proxy may take several.
const TIMEOUT: Duration = Duration::from_secs(30);
/// With four attempts, a registry has about two seconds to recover before the caller is told.
const BACKOFF: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub credentials: Credentials,
    /// PEM bundles of CAs to trust beside the system's.
    pub ca_bundles: Vec<String>,
    pub mirrors: Mirrors,
    pub proxy: Proxy,
    /// If there are any keys, discovery accepts only images that one of them signed.
    pub signing_keys: Keys,
    /// The architecture of the nodes, as `amd64` or `x86_64`. Without one, an index is read for
    /// `amd64` if it has that, else for its first Linux image.
    pub architecture: Option<String>,
    /// The longest wait for one document, and the longest silence in a layer.
    pub timeout: Duration,
    /// The wait before a request is first repeated. It doubles each time.
    pub backoff: Duration,
}

impl Settings {
    /// Adds to [`Self::ca_bundles`]. It validates the bundle now, so that the caller can name the
    /// file in an error.
    pub fn add_ca_bundle(&mut self, pem: &[u8]) -> Result<(), InputError> {
        // A bundle is often several files in one, each of which may have a byte order mark.
        let pem = text::decode(pem)?.replace('\u{feff}', "");
        tls::certificates(&pem).map(|_| self.ca_bundles.push(pem))
    }

    /// Every CA bundle in one text, if there is any.
    pub fn ca_bundle(&self) -> Option<String> {
        Some(self.ca_bundles.join("\n")).filter(|text| !text.is_empty())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            credentials: Credentials::default(),
            ca_bundles: Vec::new(),
            mirrors: Mirrors::default(),
            proxy: Proxy::default(),
            signing_keys: Keys::default(),
            architecture: None,
            timeout: TIMEOUT,
            backoff: BACKOFF,
        }
    }
}

/// The default is no proxy, whatever the environment says.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Proxy {
    pub http: Option<String>,
    pub https: Option<String>,
    /// Hosts, domains and networks to reach directly, with commas between them.
    pub no_proxy: String,
}

impl Proxy {
    /// `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, in either case. As with podman and `oc`, they
    /// do not apply to this machine's own addresses.
    pub fn from_env() -> Self {
        let variable = |name: &str| {
            let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
            set(name).or_else(|| set(&name.to_ascii_lowercase()))
        };
        let listed = variable("NO_PROXY").unwrap_or_default();
        Self {
            http: variable("HTTP_PROXY"),
            https: variable("HTTPS_PROXY"),
            no_proxy: format!("localhost,127.0.0.0/8,::1,{listed}"),
        }
    }
}

/// A proxy's URL may hold a password.
impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("no_proxy", &self.no_proxy).finish_non_exhaustive()
    }
}
