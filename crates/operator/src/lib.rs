//! The long-running side of osstream.
//!
//! ```text
//! run → leader → supervisor → survey → the controllers that this cluster calls for
//! ```
//!
//! To add a controller, write one module in `controllers` and list it there. Its entry says when
//! it must stay off and what it may touch; [`install`] builds the roles from those entries.

mod catalog;
mod conditions;
mod context;
mod controllers;
mod drain;
pub mod ignition;
pub mod install;
mod kinds;
mod layered;
mod leader;
mod membership;
mod metrics;
mod pool_inputs;
mod records;
mod requests;
mod server;
mod settings;
mod supervisor;
mod survey;

use std::net::SocketAddr;
use std::sync::Arc;

pub use controllers::migration::spec_of;
pub use controllers::{DockerSettings, Privileges, for_buildah};
use kube::Client;
pub use settings::{FeatureGates, Settings};
use tokio_util::sync::CancellationToken;

use crate::leader::Election;
use crate::metrics::Metrics;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {source}; choose another address with {flag}")]
    Listen { address: SocketAddr, flag: &'static str, source: std::io::Error },
    #[error("stopped because this replica is no longer the leader: {0}")]
    LostLeadership(String),
}

/// Runs until `shutdown` resolves and the current reconciles have ended, or until leadership is
/// lost.
pub async fn run(
    client: Client,
    settings: Settings,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let unusable = |source| Error::Listen { address: settings.listen, flag: "--listen", source };
    let listener = server::listen(settings.listen).await.map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    tracing::info!(%address, "serving /healthz, /readyz and /metrics");

    let stop = CancellationToken::new();
    if let Some(endpoint) = &settings.ignition {
        let flag = "--listen-ignition";
        let unusable = |source| Error::Listen { address: endpoint.listen, flag, source };
        let listener = server::listen(endpoint.listen).await.map_err(unusable)?;
        tracing::info!("serving Ignition on {}", listener.local_addr().map_err(unusable)?);
        let server = ignition::Server::new(&client, &settings.namespace, endpoint);
        tokio::spawn(server.serve(listener, stop.clone()));
    }
    let metrics = Arc::new(Metrics::new());
    let mut election = Election::new(client.clone(), &settings, &metrics);
    let server = server::serve(listener, metrics.clone(), election.contact(), stop.clone());

    let work = async {
        if stop.run_until_cancelled(election.win()).await.is_none() {
            return Ok(());
        }
        tokio::select! {
            why = election.hold() => return Err(Error::LostLeadership(why)),
            () = supervisor::run(&client, &settings, &metrics, &stop) => {}
        }
        election.resign().await;
        Ok(())
    };
    let serve_until_stopped = async {
        let signal = async {
            shutdown.await;
            tracing::info!("shutting down");
            stop.cancel();
        };
        tokio::join!(server, signal);
        std::future::pending().await
    };
    tokio::select! {
        result = work => result,
        never = serve_until_stopped => never,
    }
}
