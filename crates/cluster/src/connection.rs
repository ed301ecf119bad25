//! One API server, and plain requests to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use osstream_core::model::Key;
use osstream_core::text::root_cause;
use serde_json::Value;

use crate::calls::Reach;
use crate::error::Error;

/// Short, so that a wrong address fails while the user is still waiting for the command.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server gives up on a request after 60 s; beyond that, the connection is dead.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);

/// Where the cluster is, by kubectl's rules.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub hosted_kubeconfig: Option<PathBuf>,
}

impl Access {
    /// The names of the kubeconfig's contexts.
    pub fn contexts(&self) -> Result<Vec<String>, Error> {
        Ok(self.read()?.contexts.into_iter().map(|context| context.name).collect())
    }

    pub fn current_context(&self) -> Option<String> {
        self.read().ok()?.current_context
    }

    fn origin(&self) -> String {
        match &self.kubeconfig {
            Some(path) => format!("kubeconfig {}", path.display()),
            None => "the kubeconfig".into(),
        }
    }

    fn read(&self) -> Result<Kubeconfig, Error> {
        let read = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        read.map_err(|error| unusable(self.origin(), &error))
    }
}

/// An error for a kubeconfig without the parser's message, which would quote keys and tokens.
pub(crate) fn unusable(origin: String, error: &KubeconfigError) -> Error {
    let cause = match error {
        KubeconfigError::Parse(_) => "it is not a kubeconfig in valid YAML or JSON".into(),
        other => other.to_string(),
    };
    let fix = "give --kubeconfig FILE and --context NAME, or read a dump with -f";
    Error::Kubeconfig { origin, cause, fix }
}

#[derive(Clone)]
pub struct Connection {
    client: Client,
    /// `None` if the caller supplied the client.
    config: Option<Arc<Config>>,
    /// How messages name it.
    pub(crate) label: String,
    /// The addresses that hooks, queries and hosted clusters may have.
    pub(crate) reach: Reach,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.label)
    }
}

pub(crate) struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn message(&self) -> String {
        self.json()["message"].as_str().map_or_else(|| self.status.to_string(), str::to_owned)
    }
}

impl Connection {
    pub async fn open(access: &Access) -> Result<Self, Error> {
        let is_default = access.kubeconfig.is_none() && access.context.is_none();
        match access.read() {
            Ok(kubeconfig) => {
                Self::from_kubeconfig(
                    kubeconfig,
                    access.context.clone(),
                    access.origin(),
                    "the cluster",
                )
                .await
            }
            // Like kubectl, fall back on the pod's service account only where no file was named.
            Err(error) => match Config::incluster() {
                Ok(config) if is_default && std::env::var_os("KUBECONFIG").is_none() => {
                    Self::from_config(config, "the service account".into(), "the cluster")
                }
                _ => Err(error),
            },
        }
    }

    pub(crate) async fn from_kubeconfig(
        kubeconfig: Kubeconfig,
        context: Option<String>,
        origin: String,
        role: &str,
    ) -> Result<Self, Error> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        match Config::from_custom_kubeconfig(kubeconfig, &options).await {
            Ok(config) => Self::from_config(config, origin, role),
            Err(error) => Err(unusable(origin, &error)),
        }
    }

    fn from_config(mut config: Config, origin: String, role: &str) -> Result<Self, Error> {
        let given = Some(Arc::new(config.clone()));
        // kube would retry a 429 for minutes, and a budget's refusal is a 429.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let agent = concat!("osstream/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let label = format!("{role} at {}{port}", url.host().unwrap_or_default());
        match Client::try_from(config) {
            Ok(client) => Ok(Self { client, config: given, label, reach: Reach::Anywhere }),
            Err(error) => {
                let fix = "check that `kubectl get nodes` works with it";
                Err(Error::Kubeconfig { origin, cause: root_cause(&error), fix })
            }
        }
    }

    pub(crate) fn from_client(client: Client) -> Self {
        Self { client, config: None, label: "the cluster".into(), reach: Reach::Anywhere }
    }

    /// A connection to the same server that impersonates a ServiceAccount.
    pub(crate) fn acting_as(&self, account: &Key, reach: Reach) -> Result<Self, Error> {
        let config = self.config.as_deref().cloned();
        let mut config = config.ok_or_else(|| Error::NotImpersonating(account.clone()))?;
        let user = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user), None);
        let origin = format!("ServiceAccount {account}");
        Ok(Self { reach, ..Self::from_config(config, origin, "the cluster")? })
    }

    /// For callers that speak to the cluster through kube's own types.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// For a caller that also needs a client with other credentials. `None` for [`Live::from_client`].
    ///
    /// [`Live::from_client`]: crate::Live::from_client
    pub fn config(&self) -> Option<&Config> {
        self.config.as_deref()
    }

    /// Any answer is `Ok`, whatever its status. A PATCH is a JSON merge patch.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        let content_type = match method {
            Method::PATCH if body.is_some_and(Value::is_array) => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default().into())
            .map_err(|error| self.unreachable(&error))?;
        let exchange = async {
            let (head, mut frames) = self.client.send(request).await?.into_parts();
            let seconds =
                head.headers.get(header::RETRY_AFTER).and_then(|v| v.to_str().ok()?.parse().ok());
            // Frame by frame, or a page of megabytes would be held twice.
            let mut body = Vec::new();
            while let Some(frame) = frames.frame().await {
                body.extend_from_slice(frame?.data_ref().map_or(&[], |bytes| bytes));
            }
            Ok::<_, kube::Error>(Reply {
                status: head.status,
                retry_after: seconds.map(Duration::from_secs),
                body,
            })
        };
        match tokio::time::timeout(REQUEST_TIMEOUT, exchange).await {
            Ok(reply) => reply.map_err(|error| self.unreachable(&error)),
            Err(elapsed) => Err(self.unreachable(&elapsed)),
        }
    }

    /// The object, or `None` if it does not exist. `request` completes "refused to ...".
    pub(crate) async fn get(&self, path: &str, request: &str) -> Result<Option<Value>, Error> {
        match self.send(Method::GET, path, None).await? {
            reply if reply.status.is_success() => Ok(Some(reply.json())),
            reply if reply.status == StatusCode::NOT_FOUND => Ok(None),
            reply => Err(self.refusal(&reply, request)),
        }
    }

    pub(crate) fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        Error::Unreachable { cluster: self.label.clone(), cause: root_cause(error) }
    }

    pub(crate) fn refusal(&self, reply: &Reply, request: &str) -> Error {
        let (cluster, cause) = (self.label.clone(), reply.message());
        match reply.status {
            StatusCode::UNAUTHORIZED => Error::Unauthorized { cluster },
            // Admission and quotas answer 403 too, and their message must be shown.
            StatusCode::FORBIDDEN if is_authorization(&cause) => {
                Error::Forbidden { cluster, denied: vec![request.into()] }
            }
            status => {
                let is_transient =
                    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                Error::Refused { cluster, request: request.into(), cause, is_transient }
            }
        }
    }
}

pub(crate) fn is_authorization(message: &str) -> bool {
    message.contains("User \"") && message.contains(" cannot ")
}
