//! Leader election on a Lease, by the rules of client-go.
//!
//! Two properties matter, and the crates for this lack them: a leader that cannot reach the API
//! server steps down before another can take over, and no clock is compared with another's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Settings;
use crate::install::{Permission, Where};
use crate::metrics::Metrics;
use crate::requests::why;

const LEASE: &str = "osstream-operator";

pub(crate) const PERMISSIONS: &[Permission] = &[
    // A name cannot limit `create`.
    Permission::new(Where::OwnNamespace, "coordination.k8s.io", "leases", &["create"]),
    Permission::new(Where::OwnNamespace, "coordination.k8s.io", "leases", &["get", "update"])
        .named(LEASE),
];

/// How long a Lease must stand still before another replica takes it. This is also the pause
/// after a leader is killed.
const LEASE_SECONDS: i32 = 30;
/// How long a leader works on without a renewal. It rides out a restart of the API server, and
/// what is left of the lease lets requests that are under way end.
const RENEW_DEADLINE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(2);
/// Short enough that a request that hangs leaves time for two more before the deadline.
const ATTEMPT: Duration = Duration::from_secs(5);

pub(crate) struct Election {
    leases: Api<Lease>,
    identity: String,
    /// The Lease's `resourceVersion`, and when we first saw it.
    seen: (Option<String>, Instant),
    renewed: Instant,
    contact: Arc<AtomicBool>,
    leading: Gauge,
}

enum Turn {
    Ours,
    HeldBy(String),
}

impl Election {
    pub fn new(client: Client, settings: &Settings, metrics: &Metrics) -> Self {
        Self {
            leases: Api::namespaced(client, &settings.namespace),
            identity: settings.identity.clone(),
            seen: (None, Instant::now()),
            renewed: Instant::now(),
            contact: Arc::default(),
            leading: metrics.leader.clone(),
        }
    }

    /// Whether the latest attempt got an answer. A replica that waits its turn is ready too, or
    /// a rolling update could never replace the leader.
    pub fn contact(&self) -> Arc<AtomicBool> {
        self.contact.clone()
    }

    pub async fn win(&mut self) {
        let mut last_said = String::new();
        loop {
            let waiting = match self.attempt().await {
                Ok(Turn::Ours) => break,
                Ok(Turn::HeldBy(holder)) => format!("{holder} leads"),
                Err(error) => error,
            };
            if waiting != last_said {
                tracing::info!("waiting to lead: {waiting}");
                last_said = waiting;
            }
            sleep(RETRY).await;
        }
        self.leading.set(1);
        tracing::info!(identity = self.identity, "leading");
    }

    /// Renews for as long as it can, then says why it could not.
    pub async fn hold(&mut self) -> String {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY).await;
                self.attempt().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(Turn::Ours)) => {}
                Ok(Ok(Turn::HeldBy(holder))) => return format!("{holder} holds Lease {LEASE}"),
                Ok(Err(error)) => tracing::warn!("{error}"),
                Err(_) => return format!("Lease {LEASE} was not renewed for {RENEW_DEADLINE:?}"),
            }
        }
    }

    /// Frees the Lease, so that the next replica need not wait for it to run out.
    pub async fn resign(&mut self) {
        let release = async {
            let mut lease = self.leases.get(LEASE).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.take_if(|holder| *holder == self.identity).is_some() {
                self.leases.replace(LEASE, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(ATTEMPT, release).await, Ok(Ok(()))) {
            tracing::warn!("Lease {LEASE} was not freed; it runs out in {LEASE_SECONDS}s");
        }
    }

    async fn attempt(&mut self) -> Result<Turn, String> {
        let turn = match timeout(ATTEMPT, self.claim()).await {
            Ok(turn) => turn.map_err(|error| format!("Lease {LEASE}: {}", why(&error))),
            Err(_) => Err(format!("Lease {LEASE}: the API server did not answer in {ATTEMPT:?}")),
        };
        self.contact.store(turn.is_ok(), Ordering::Relaxed);
        turn
    }

    /// Of two replicas that write at once, the API server refuses one by `resourceVersion`.
    async fn claim(&mut self) -> kube::Result<Turn> {
        let started = Instant::now();
        let mut lease = self.leases.get_opt(LEASE).await?.unwrap_or_default();
        if self.seen.0 != lease.metadata.resource_version {
            self.seen = (lease.metadata.resource_version.clone(), Instant::now());
        }

        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(jiff::Timestamp::now());
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            let term = spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs();
            if !holder.is_empty() && self.seen.1.elapsed() < Duration::from_secs(term.into()) {
                return Ok(Turn::HeldBy(holder));
            }
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_SECONDS);

        match lease.metadata.name.replace(LEASE.into()) {
            Some(_) => self.leases.replace(LEASE, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        self.renewed = started;
        Ok(Turn::Ours)
    }
}
