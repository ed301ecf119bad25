//! The Ignition endpoint, from which a new machine gets its pool's config.
//!
//! Every replica serves it, since the Service sends to all of them. Only the leader writes its
//! Secrets, in the controller `pointer-config`.

mod answer;
pub(crate) mod secrets;

use std::convert::Infallible;
use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::Uri;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::secrets::{Keys, Secrets, Unusable};

/// The port on which OpenShift's machines look for their config.
pub const PORT: u16 = 22623;
/// The name of the Service, and of the Secret with the keys.
pub(crate) const NAME: &str = "osstream-ignition";

/// Each may hold a few megabytes of config. Further machines wait in the listener's queue.
const MOST_CONNECTIONS: usize = 64;
/// Short, so that an idle client soon frees its connection slot.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for the largest config over a slow edge link.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How soon a new certificate or token applies. Clients without a token can cause no more reads
/// of the API than this allows.
const KEYS_LIFETIME: Duration = Duration::from_secs(2);
/// `accept` fails while the process is out of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub listen: SocketAddr,
    /// Where machines reach it, if not by the Service's own name.
    pub url: Option<PublicUrl>,
    /// A Secret of type `kubernetes.io/tls`. Without it the operator makes a certificate.
    pub tls_secret: Option<String>,
}

/// `https://HOST` or `https://HOST:PORT`.
#[derive(Clone, Debug)]
pub struct PublicUrl {
    host: String,
    authority: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("write https://HOST or https://HOST:PORT")]
pub struct InvalidUrl;

impl FromStr for PublicUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let uri: Uri = text.parse().ok()?;
            let (authority, host) = (uri.authority()?, uri.host()?);
            let plain = uri.port_u16().map_or(host.into(), |port| format!("{host}:{port}"));
            let is_plain = uri.scheme_str() == Some("https")
                && uri.path_and_query().is_none_or(|rest| rest == "/")
                && !host.is_empty()
                && authority == &*plain;
            is_plain.then(|| Self { host: host.trim_matches(['[', ']']).into(), authority: plain })
        };
        read().ok_or(InvalidUrl)
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}", self.authority)
    }
}

/// The keys, or why there are none.
type Reading = Result<Arc<Keys>, Unusable>;

pub(crate) struct Server {
    client: Client,
    namespace: String,
    endpoint: Endpoint,
    keys: Mutex<Option<(Instant, Reading)>>,
}

impl Server {
    pub fn new(client: &Client, namespace: &str, endpoint: &Endpoint) -> Arc<Self> {
        Arc::new(Self {
            client: client.clone(),
            namespace: namespace.into(),
            endpoint: endpoint.clone(),
            keys: Mutex::default(),
        })
    }

    /// A request that `stop` cuts short is repeated by Ignition, on another replica.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => return,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => {
                    match accepted {
                        Ok((stream, peer)) => drop(connections.spawn(self.clone().serve_connection(stream, peer))),
                        Err(error) => {
                            tracing::warn!("the Ignition endpoint cannot accept: {error}");
                            sleep(ACCEPT_RETRY).await;
                        }
                    }
                }
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        let handshake = async {
            let keys = self.keys().await?;
            Some((TlsAcceptor::from(keys.tls.clone()).accept(stream).await.ok()?, keys))
        };
        // Load balancers probe by connecting, so a failure here is not worth a line in the log.
        let Ok(Some((stream, keys))) = timeout(HANDSHAKE_TIMEOUT, handshake).await else { return };
        let (server, keys) = (&*self, &*keys);
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(server.answer(keys, request.into_parts().0, peer).await)
        });
        let mut http = http1::Builder::new();
        let connection = http.keep_alive(false).serve_connection(TokioIo::new(stream), service);
        let _ = timeout(REQUEST_TIMEOUT, connection).await;
    }

    fn secrets(&self) -> Secrets<'_> {
        Secrets::new(&self.client, &self.namespace, &self.endpoint)
    }

    async fn keys(&self) -> Option<Arc<Keys>> {
        let mut known = self.keys.lock().await;
        if known.as_ref().is_none_or(|(read, _)| read.elapsed() > KEYS_LIFETIME) {
            let now = self.secrets().keys().await.map(Arc::new);
            let before = known.as_ref().and_then(|(_, before)| before.as_ref().err());
            if let Err(why) = &now
                && before.is_none_or(|before| before.to_string() != why.to_string())
            {
                tracing::warn!("the Ignition endpoint refuses connections: {why}");
            }
            *known = Some((Instant::now(), now));
        }
        known.as_ref()?.1.as_ref().ok().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_url_is_a_host_and_perhaps_a_port() {
        let read = |text: &str| text.parse::<PublicUrl>().map(|url| (url.to_string(), url.host));
        assert_eq!(
            read("https://a.example/"),
            Ok(("https://a.example".into(), "a.example".into()))
        );
        assert_eq!(read("https://[::1]:8443"), Ok(("https://[::1]:8443".into(), "::1".into())));
        for wrong in ["a.example", "http://a", "https://u:p@a", "https://a/b", "https://a:x", ""] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
