//! `osstream operator`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use clap::Args;
use osstream_cluster::Connection;
use osstream_operator::ignition::{Endpoint, PublicUrl};
use osstream_operator::install::PORT;
use osstream_operator::{DockerSettings, Error, FeatureGates, Privileges, Settings};

use super::install::operator_namespace;
use crate::args::{SourceArgs, values};
use crate::failure::{Exit, Failure, Result};
use crate::process::{log_only, stop_signal};

#[derive(Args)]
#[command(after_help = "Give -n the namespace that `osstream install` was given, if any.")]
pub struct Options {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "IP:PORT", default_value_t = (Ipv4Addr::LOCALHOST, PORT).into())]
    listen: SocketAddr,
    /// The image in which buildah builds layered OS images
    #[arg(long, value_name = "IMAGE", value_parser = values::image)]
    #[arg(default_value = osstream_operator::install::BUILDER_IMAGE)]
    builder_image: String,
    /// Let Migrations call URLs under this prefix, for hooks, queries, webhooks and hosted
    /// clusters; repeatable [default: none]
    #[arg(long, value_name = "URL")]
    allow_url: Vec<osstream_cluster::AllowedUrl>,
    /// With OSStreams=false, no catalog is published and every pool gets the legacy image
    #[arg(long, value_name = "GATE=BOOL", default_value_t)]
    feature_gates: FeatureGates,
    /// The engine for NodePools on Docker: unix://PATH or tcp://HOST:PORT [default: none]
    #[arg(long, value_name = "URL", value_parser = values::docker_host)]
    docker_host: Option<String>,
    /// The Docker network for node containers; the API server must be reachable on it
    #[arg(long, value_name = "NAME", default_value = "kind", requires = "docker_host")]
    docker_network: String,
    /// The node containers' privileges: privileged, or capabilities such as ALL,-SYS_RESOURCE
    #[arg(long, value_name = "LIST", default_value = "privileged", requires = "docker_host")]
    docker_privileges: Privileges,
    /// The timeout for each request to a registry
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::seconds)]
    registry_timeout: u64,
    /// Where to serve Ignition to new machines, over TLS [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    listen_ignition: Option<SocketAddr>,
    /// The URL at which new machines reach the Ignition endpoint [default: its Service, inside the
    /// cluster]
    #[arg(long, value_name = "URL")]
    ignition_url: Option<PublicUrl>,
    /// A TLS Secret for the Ignition endpoint [default: a certificate that the operator makes]
    #[arg(long, value_name = "NAME")]
    ignition_tls_secret: Option<String>,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    if !source.is_live() {
        return Err(Failure::usage("the operator works on a live cluster", "leave out -f"));
    }
    let host = gethostname::gethostname();
    let namespace = operator_namespace(source)?;
    let connection = Connection::open(&source.access()).await?;
    let client = connection.client().clone();
    let settings = Settings {
        namespace,
        connection,
        allowed_urls: options.allow_url.clone(),
        // A restarted container has the same host name and process ID.
        identity: format!("{}_{}", host.to_string_lossy(), jiff::Timestamp::now().as_nanosecond()),
        node_name: std::env::var("NODE_NAME").ok(),
        listen: options.listen,
        builder_image: options.builder_image.clone(),
        gates: options.feature_gates,
        docker: options.docker_host.clone().map(|host| DockerSettings {
            host,
            network: options.docker_network.clone(),
            privileges: options.docker_privileges.clone(),
        }),
        registry_timeout: Duration::from_secs(options.registry_timeout),
        ignition: options.listen_ignition.map(|listen| Endpoint {
            listen,
            url: options.ignition_url.clone(),
            tls_secret: options.ignition_tls_secret.clone(),
        }),
    };

    let shutdown = stop_signal()
        .map_err(|e| Failure::new(Exit::Failed, format!("cannot listen for signals: {e}")))?;
    log_only("osstream_operator");

    match osstream_operator::run(client, settings, shutdown).await {
        Ok(()) => Ok(Exit::Done),
        Err(error @ Error::Listen { .. }) => Err(Failure::new(Exit::Usage, error.to_string())),
        Err(error @ Error::LostLeadership(_)) => Err(Failure::new(Exit::Failed, error.to_string())),
    }
}
