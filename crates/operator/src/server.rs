//! The probes and the metrics, over plain HTTP.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `[::]` serves both IP families, and falls back to IPv4 on a kernel that has only that.
pub(crate) async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        listener => listener,
    }
}

pub(crate) async fn serve(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    contact: Arc<AtomicBool>,
    stop: CancellationToken,
) {
    let readiness = async move || match (stop.is_cancelled(), contact.load(Ordering::Relaxed)) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "cannot use the Lease; see the log\n"),
        _ => (StatusCode::OK, "ok\n"),
    };
    let scrape = async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render());
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!("the probe and metrics server stopped: {error}");
    }
}
