//! The log and the signals of commands that run for long.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Logs only the crate `target`. kube logs the body of a response that it cannot decode, which may
/// be a Secret.
pub fn log_only(target: &str) {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    log.finish().with(Targets::new().with_target(target, LevelFilter::INFO)).init();
}

/// Resolves at SIGINT or SIGTERM, which from this call on no longer end the process.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move { tokio::select!(_ = interrupt.recv() => {}, _ = terminate.recv() => {}) })
}
