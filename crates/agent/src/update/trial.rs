//! Judges a host's health after its reboot, from repeated checks of its services and its Node.

use std::time::{Duration, Instant};

use super::Readiness;
use crate::systemd::Service;

/// systemd restarts a crashing kubelet every ten seconds, so three such periods tell it from one
/// that stays up.
const STEADY_FOR: Duration = Duration::from_secs(30);

/// Whichever of these ran before an update must run after it.
pub(super) const NODE_SERVICES: [&str; 8] = [
    "kubelet.service",
    "crio.service",
    "containerd.service",
    "microshift.service",
    "k3s.service",
    "k3s-agent.service",
    "rke2-server.service",
    "rke2-agent.service",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Health {
    Unknown,
    ServicesRun,
    ServiceDown(String),
    /// The API server was reachable throughout the timeout, and the Node was not Ready or its
    /// Service addresses did not work.
    NotReady(String),
}

pub(super) struct Trial {
    health_timeout: Duration,
    began: Instant,
    /// Since when every service has been active, with these counts of restarts.
    steady: Option<(Instant, Vec<u32>)>,
    not_ready_since: Option<Instant>,
}

impl Trial {
    pub fn new(health_timeout: Duration, now: Instant) -> Self {
        Self { health_timeout, began: now, steady: None, not_ready_since: None }
    }

    pub fn check(
        &mut self,
        services: &[(&str, Service)],
        readiness: Option<Readiness>,
        now: Instant,
    ) -> Health {
        let seconds = self.health_timeout.as_secs();
        let is_bad = readiness.is_some_and(|it| it != Readiness::Ready);
        self.not_ready_since = is_bad.then(|| self.not_ready_since.unwrap_or(now));
        if self.not_ready_since.is_some_and(|since| now - since >= self.health_timeout) {
            let fault = match readiness {
                Some(Readiness::NoServices) => "Service addresses did not work on the node",
                _ => "the Node was not Ready",
            };
            return Health::NotReady(format!("{fault} for {seconds}s after its boot"));
        }

        let restarts: Vec<u32> = services.iter().map(|(_, service)| service.restarts).collect();
        let earlier = self.steady.take();
        let has_restarted =
            |at: usize| earlier.as_ref().is_some_and(|e| e.1.get(at) != restarts.get(at));
        let down =
            services.iter().enumerate().find(|(at, (_, s))| !s.is_active || has_restarted(*at));
        match down {
            Some((_, (name, _))) if now - self.began >= self.health_timeout => {
                Health::ServiceDown(format!("{name} did not stay up within {seconds}s of the boot"))
            }
            Some(_) => Health::Unknown,
            None => {
                let since = earlier.map_or(now, |(since, _)| since);
                self.steady = Some((since, restarts));
                match now - since >= STEADY_FOR.min(self.health_timeout) {
                    true => Health::ServicesRun,
                    false => Health::Unknown,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks every five seconds for an hour, and returns the first verdict and its time.
    fn verdict(
        kubelet: impl Fn(u32) -> (bool, u32),
        readiness: impl Fn(u32) -> Option<Readiness>,
        counts: impl Fn(&Health) -> bool,
    ) -> Option<u32> {
        let began = Instant::now();
        let mut trial = Trial::new(Duration::from_secs(600), began);
        (0..3600).step_by(5).find(|second| {
            let (is_active, restarts) = kubelet(*second);
            let services = [("kubelet.service", Service { is_loaded: true, is_active, restarts })];
            let now = began + Duration::from_secs((*second).into());
            counts(&trial.check(&services, readiness(*second), now))
        })
    }

    #[test]
    fn a_crashing_service_fails_although_it_is_active_at_every_look() {
        let crashing = |second| (true, second / 10);
        assert_eq!(verdict(crashing, |_| None, |health| *health == Health::ServicesRun), None);
        let failed = verdict(crashing, |_| None, |health| matches!(health, Health::ServiceDown(_)));
        assert!(failed.is_some_and(|second| (600..=620).contains(&second)), "{failed:?}");
    }

    #[test]
    fn a_slow_start_passes() {
        let late = |second| (second >= 590, 0);
        assert_eq!(verdict(late, |_| None, |health| *health != Health::Unknown), Some(620));
    }

    #[test]
    fn time_without_the_api_server_does_not_count_as_not_ready() {
        let not_ready = |health: &Health| matches!(health, Health::NotReady(_));
        let away_until = |second| (!(500..2000).contains(&second)).then_some(Readiness::NotReady);
        assert_eq!(verdict(|_| (true, 0), away_until, not_ready), Some(2600));
        assert_eq!(verdict(|_| (true, 0), |_| None, not_ready), None);
    }
}
