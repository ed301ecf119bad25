//! Waiting for a condition instead of for a time.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long a condition may take. Generous: only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(100);

/// Polls until `probe` yields a value. An error from it means "not yet", and the last one is
/// reported if patience runs out, so write probes with `ensure!`.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(PATIENCE, what, probe).await
}

pub async fn eventually_within<T>(
    patience: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > patience => {
                bail!("waited {patience:?} for {what}: {error:#}")
            }
            // A long wait is polled less often.
            Err(_) => tokio::time::sleep((start.elapsed() / 20).clamp(POLL, 10 * POLL)).await,
        }
    }
}
