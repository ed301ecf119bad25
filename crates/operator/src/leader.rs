//! Leader election among the operator's replicas. A leader that cannot reach the API server steps
//! down before another replica can take over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::Client;
use osstream_cluster::{Claim, LeaseLock};
use osstream_core::model::Key;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Settings;
use crate::install::{Permission, Where};
use crate::metrics::Metrics;

const LEASE: &str = "osstream-operator";

pub(crate) const PERMISSIONS: &[Permission] = &[
    // RBAC cannot restrict `create` to a resource name.
    Permission::new(Where::OwnNamespace, "coordination.k8s.io", "leases", &["create"]),
    Permission::new(Where::OwnNamespace, "coordination.k8s.io", "leases", &["get", "update"])
        .named(LEASE),
];

/// How long the Lease must stay unchanged before another replica takes it. This is also the pause
/// after a leader is killed.
const LEASE_DURATION: Duration = Duration::from_secs(30);
/// How long a leader keeps working without a renewal. It outlasts a restart of the API server, and
/// the rest of [`LEASE_DURATION`] lets requests in flight finish.
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Short enough that a request that hangs leaves time for two more before the deadline.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Election {
    lock: LeaseLock,
    identity: String,
    /// When the last successful claim started.
    renewed: Instant,
    contact: Arc<AtomicBool>,
    leading: Gauge,
}

#[derive(Debug, thiserror::Error)]
enum AttemptError {
    #[error("Lease {LEASE}: {0}")]
    Failed(#[from] osstream_cluster::Error),
    #[error("Lease {LEASE}: the API server did not answer in {ATTEMPT_TIMEOUT:?}")]
    TimedOut,
}

impl Election {
    pub fn new(client: Client, settings: &Settings, metrics: &Metrics) -> Self {
        let (key, identity) = (Key::new(&*settings.namespace, LEASE), settings.identity.clone());
        Self {
            lock: LeaseLock::new(client, key, identity.clone(), LEASE_DURATION),
            identity,
            renewed: Instant::now(),
            contact: Arc::default(),
            leading: metrics.leader.clone(),
        }
    }

    /// Whether the API server answered the latest attempt, for the readiness probe. A standby
    /// replica is ready too, or a rolling update could never replace the leader.
    pub fn contact(&self) -> Arc<AtomicBool> {
        self.contact.clone()
    }

    /// Returns once this replica is the leader.
    pub async fn win(&mut self) {
        let mut last_logged = String::new();
        loop {
            let reason = match self.attempt().await {
                Ok(Claim::Held) => break,
                Ok(Claim::HeldByAnother { holder, .. }) => format!("{holder} leads"),
                Ok(Claim::Conflict) => format!("another replica wrote Lease {LEASE} first"),
                Err(error) => error.to_string(),
            };
            if reason != last_logged {
                tracing::info!("waiting to lead: {reason}");
                last_logged = reason;
            }
            sleep(RETRY_INTERVAL).await;
        }
        self.leading.set(1);
        tracing::info!(identity = self.identity, "leading");
    }

    /// Renews the Lease until leadership is lost, and returns the reason.
    pub async fn hold(&mut self) -> String {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY_INTERVAL).await;
                self.attempt().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(Claim::Held | Claim::Conflict)) => {}
                Ok(Ok(Claim::HeldByAnother { holder, .. })) => {
                    return format!("{holder} holds Lease {LEASE}");
                }
                Ok(Err(error)) => tracing::warn!("{error}"),
                Err(_) => return format!("Lease {LEASE} was not renewed for {RENEW_DEADLINE:?}"),
            }
        }
    }

    /// Releases the Lease, so that the next replica need not wait for it to expire.
    pub async fn resign(&mut self) {
        if !matches!(timeout(ATTEMPT_TIMEOUT, self.lock.release()).await, Ok(Ok(()))) {
            tracing::warn!("Lease {LEASE} was not released; it expires in {LEASE_DURATION:?}");
        }
    }

    async fn attempt(&mut self) -> Result<Claim, AttemptError> {
        let started = Instant::now();
        let answer = timeout(ATTEMPT_TIMEOUT, self.lock.claim()).await;
        self.contact.store(matches!(answer, Ok(Ok(_))), Ordering::Relaxed);
        let claim = answer.map_err(|_| AttemptError::TimedOut)??;
        if claim == Claim::Held {
            self.renewed = started;
        }
        Ok(claim)
    }
}
