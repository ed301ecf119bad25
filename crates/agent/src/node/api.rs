//! The agent's requests to the API server.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::config::{AuthInfo, Kubeconfig};
use kube::{Api, Client, Config};
use osstream_api::agent;
use osstream_api::machine_configuration::{MachineConfig, ManagedNode};
use tokio::time::{Instant, sleep, timeout};

use crate::Host;

/// Short, because an update that is under way can continue without the API server.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// The shortest life that a token can have.
const TOKEN_SECONDS: i64 = 600;
/// How long the operator and the authorizer may take to let a node read its config.
const GRANT_TIMEOUT: Duration = Duration::from_secs(15);
const GRANT_RETRY: Duration = Duration::from_millis(250);
/// Where kubeadm, OpenShift, managed clusters, k3s and RKE2 keep the kubelet's kubeconfig.
const KUBELET_KUBECONFIGS: [&str; 5] = [
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/kubeconfig",
    "/etc/kubernetes/kubeconfig",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
];

#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    #[error("{}", root_cause(.0))]
    Failed(#[from] kube::Error),
    #[error("the API server does not answer")]
    TimedOut,
}

impl RequestError {
    /// The status code, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        let Self::Failed(kube::Error::Api(status)) = self else { return None };
        Some(status.code)
    }
}

/// The API server's message, or else the innermost cause.
fn root_cause(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

pub(super) async fn request<T>(
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    Ok(timeout(REQUEST_TIMEOUT, call).await.map_err(|_| RequestError::TimedOut)??)
}

/// Reads a rendered config as the node's own ServiceAccount, which may read only its pool's.
pub(super) async fn read_config(
    config: &Config,
    node: &str,
    name: &str,
) -> Result<MachineConfig, RequestError> {
    let accounts = Api::<ServiceAccount>::namespaced(config.clone().try_into()?, agent::NAME);
    let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_SECONDS), ..Default::default() };
    let wanted = TokenRequest { spec, ..Default::default() };
    let read = async || {
        let account = agent::account_of(node);
        let granted =
            accounts.create_token_request(&account, &PostParams::default(), &wanted).await;
        let token = granted?.status.map(|status| status.token.into());
        let mut own = config.clone();
        own.auth_info = AuthInfo { token, ..AuthInfo::default() };
        Api::all(own.try_into()?).get(name).await
    };
    let deadline = Instant::now() + GRANT_TIMEOUT;
    loop {
        match request(read()).await {
            Err(error)
                if matches!(error.code(), Some(401 | 403 | 404)) && Instant::now() < deadline =>
            {
                sleep(GRANT_RETRY).await;
            }
            answer => return answer,
        }
    }
}

/// Reads the Node from the address that the kubelet uses, if that is another than the agent's. The
/// server must still have a certificate from the cluster's own CA.
pub(super) async fn read_node_directly(
    config: &Config,
    host: &Host,
    node: &str,
) -> Option<ManagedNode> {
    let server = |path: &str| {
        let kubeconfig = Kubeconfig::from_yaml(&host.text(path).ok()?).ok()?;
        let server = kubeconfig.clusters.into_iter().next()?.cluster?.server?;
        server.starts_with("https://").then_some(server)?.parse().ok()
    };
    let cluster_url = KUBELET_KUBECONFIGS.into_iter().find_map(server)?;
    if cluster_url == config.cluster_url {
        return None;
    }
    let mut direct = config.clone();
    direct.cluster_url = cluster_url;
    let client = Client::try_from(direct).ok()?;
    request(Api::all(client).get(node)).await.ok()
}
