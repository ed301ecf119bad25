//! A small HTTPS server and client on loopback, for the stand-ins around the registry.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::pki::Identity;
use crate::task::Task;

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync()
}

/// Runs `handle` on each connection to a free port, until the task is dropped.
pub(super) async fn listen<F: Future<Output = Result<()>> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> Result<(String, Task)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let host = listener.local_addr()?.to_string();
    let task = Task::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).ok();
            connections.spawn(handle(stream));
        }
    });
    Ok((host, task))
}

/// Serves HTTP, over TLS if there is an identity. An error from `answer` cuts the connection.
pub(crate) async fn serve<F: Future<Output = Result<Response<Body>>> + Send + 'static>(
    identity: Option<&Identity>,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) -> Result<(String, Task)> {
    let tls = identity.map(acceptor).transpose()?;
    listen(move |stream| {
        let (tls, service) = (tls.clone(), service_fn(answer.clone()));
        async move {
            let http = http1::Builder::new();
            match tls {
                Some(tls) => {
                    http.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?
                }
                None => http.serve_connection(TokioIo::new(stream), service).await?,
            }
            Ok(())
        }
    })
    .await
}

#[allow(deprecated, reason = "ring is the provider that kube brings")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn acceptor(identity: &Identity) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
    let config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok(Arc::new(config).into())
}

pub(super) fn client(ca_pem: &str) -> Result<reqwest::Client> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca_pem.as_bytes())?)?;
    let tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().build()?)
}
