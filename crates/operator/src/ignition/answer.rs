//! One request to the Ignition endpoint.

use std::net::SocketAddr;

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use osstream_api::machine_configuration::{Configuration, MachineConfig, MachineConfigPool};
use osstream_machine_config::first_boot::{self, Extras};
use osstream_machine_config::ignition::{Version, VersionError};
use osstream_machine_config::keys::STREAM;

use super::Server;
use super::secrets::{Keys, Unusable};
use crate::catalog::inputs::Objects;
use crate::layered;
use crate::requests::error_message;

/// The administrator's Secret with the kubeconfig by which a new kubelet asks for its certificate.
const BOOTSTRAP_SECRET: &str = "osstream-bootstrap-kubeconfig";
/// Kubernetes keeps it in every namespace.
const CLUSTER_CA: &str = "kube-root-ca.crt";

/// Ignition gives up on a 4xx, and tries again on a 5xx.
struct Refusal(StatusCode, String);

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("cannot read the cluster: {}", error_message(&error)),
        )
    }
}

impl From<VersionError> for Refusal {
    fn from(error: VersionError) -> Self {
        Self(StatusCode::BAD_REQUEST, error.to_string())
    }
}

impl Server {
    /// Nothing of a request is logged before its token is accepted, and the token never.
    pub(super) async fn answer(
        &self,
        keys: &Keys,
        request: Parts,
        peer: SocketAddr,
    ) -> Response<String> {
        let outcome = match authorize(keys, &request) {
            Ok(pool) => self.config(keys, pool, &request).await,
            Err(refusal) => Err(refusal),
        };
        let (status, media_type, body) = match outcome {
            Ok((name, config)) => {
                tracing::info!(%peer, "served {name}");
                (StatusCode::OK, "application/json", config)
            }
            Err(Refusal(status, why)) => {
                tracing::warn!(%peer, status = status.as_u16(), "refused a config: {why}");
                (status, "text/plain; charset=utf-8", why + "\n")
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "GET, HEAD")),
            _ => None,
        };
        let always = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "no-store")];
        for (name, value) in always.into_iter().chain(advice) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    /// The rendered config's name, and the body.
    async fn config(
        &self,
        keys: &Keys,
        pool: &str,
        request: &Parts,
    ) -> Result<(String, String), Refusal> {
        let accept = request.headers.get_all(header::ACCEPT).iter().filter_map(|v| v.to_str().ok());
        let version = Version::accepted(&accept.collect::<Vec<_>>().join(","))?;
        let internal_error = |why: String| Refusal(StatusCode::INTERNAL_SERVER_ERROR, why);
        let found = Api::<MachineConfigPool>::all(self.client.clone()).get_opt(pool).await?;
        let found = found.ok_or_else(|| internal_error(format!("there is no pool {pool}")))?;
        let name = config_to_serve(&found).ok_or_else(|| {
            Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("pool {pool} is not rendered yet"))
        })?;
        let rendered = Api::<MachineConfig>::all(self.client.clone()).get(name).await?;

        // Until there is one, a machine starts on the stream's image and is updated like any node.
        let built = layered::image(&self.client, pool, name).await?.and_then(Result::ok);
        let stream = rendered.annotations().get(STREAM).map(String::as_str);
        let signing_keys =
            Objects::in_own_namespace(&self.client, &self.namespace).signing_keys(stream).await;
        let signing_keys = signing_keys.map_err(|cause| internal_error(cause.message))?;
        let bootstrap = match self.secrets().read(BOOTSTRAP_SECRET).await {
            Err(Unusable::Missing(_)) => None,
            Err(why) => return Err(internal_error(why.to_string())),
            Ok(mut data) => Some(data.remove("kubeconfig").ok_or_else(|| {
                internal_error(format!("Secret {BOOTSTRAP_SECRET} needs the key kubeconfig"))
            })?),
        };
        let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let ca = config_maps.get_opt(CLUSTER_CA).await?.and_then(|map| map.data?.remove("ca.crt"));
        let join_key = keys.join_key(pool);
        let extras = Extras {
            join_key: Some(join_key.as_bytes()),
            layered_image: built.as_ref().map(|built| &*built.image),
            architectures: built.as_ref().and_then(|built| built.architectures.as_deref()),
            signing_keys: signing_keys.as_deref(),
            bootstrap_kubeconfig: bootstrap.as_ref().map(|bytes| &*bytes.0),
            cluster_ca: ca.as_deref().map(str::as_bytes),
        };
        let config = first_boot::config(&rendered, extras)
            .map_err(|why| internal_error(format!("MachineConfig {name}: {why}")))?;
        Ok((name.into(), version.express(&config)?.to_string()))
    }
}

/// The pool whose config the request may have.
fn authorize<'a>(keys: &Keys, request: &'a Parts) -> Result<&'a str, Refusal> {
    if ![Method::GET, Method::HEAD].contains(&request.method) {
        return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "use GET or HEAD".into()));
    }
    let pool = request.uri.path().strip_prefix("/config/");
    let pool = pool.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, "ask for /config/POOL".into()))?;
    let credentials = request.headers.get(header::AUTHORIZATION).and_then(|v| v.to_str().ok());
    let (scheme, token) = credentials.and_then(|text| text.split_once(' ')).unwrap_or_default();
    if !scheme.eq_ignore_ascii_case("Bearer") || !keys.admits(pool, token.trim()) {
        let why = "send the pool's present token, from Secret POOL-user-data-managed, as a Bearer token; it expires within a day";
        return Err(Refusal(StatusCode::UNAUTHORIZED, why.into()));
    }
    Ok(pool)
}

/// A new config is served only after one node has updated to it, so that a bad config cannot break
/// every new machine too. A pool without nodes serves its newest config.
fn config_to_serve(pool: &MachineConfigPool) -> Option<&str> {
    fn name(configuration: &Option<Configuration>) -> Option<&str> {
        configuration.as_ref()?.rendered.name.as_deref().filter(|name| !name.is_empty())
    }
    let unproven = pool.status.as_ref().filter(|status| {
        status.machine_count.unwrap_or(0) > 0 && status.updated_machine_count.unwrap_or(0) == 0
    });
    unproven.and_then(|status| name(&status.configuration)).or(name(&pool.spec.configuration))
}
