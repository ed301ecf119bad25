//! The states that a pod's containers go through, as the kubelet reports them.

use std::time::Duration;

use serde_json::{Value, json};

use super::TERMINATION_MESSAGE;
use crate::object::*;

/// As with the kubelet's feature gate `ReduceDefaultCrashLoopBackOffDecay`. Without it, the
/// back-off goes from ten seconds to five minutes.
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

/// All the containers of a pod are in the same state.
pub(super) struct Containers {
    state: State,
    restarts: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running { ready: bool },
    Terminated,
    BackingOff,
}

impl Containers {
    /// The state that follows the pod's present one, and after how long. Containers that have a
    /// `lifetime` crash at its end.
    pub fn next(pod: &Value, ready: bool, lifetime: Option<Duration>) -> Option<(Duration, Self)> {
        let status = &pod["status"]["containerStatuses"][0];
        let restarts = status["restartCount"].as_u64().unwrap_or(0) as u32;
        let is = |state: &str| status["state"][state].is_object();
        let ready = ready && lifetime != Some(Duration::ZERO);
        let running = State::Running { ready };
        let (delay, state, restarts) = match lifetime {
            // The first restart has no back-off.
            _ if is("terminated") && restarts == 0 => (Duration::ZERO, running, 1),
            _ if is("terminated") => (Duration::ZERO, State::BackingOff, restarts),
            _ if is("waiting") => (back_off(restarts), running, restarts + 1),
            Some(lifetime) if is("running") => (lifetime, State::Terminated, restarts),
            _ if pod["status"]["phase"] == "Running" && is_ready(pod) == ready => return None,
            _ => (Duration::ZERO, running, restarts),
        };
        Some((delay, Self { state, restarts }))
    }

    pub fn status(&self, pod: &Value) -> Value {
        let (now, ready) = (now(), self.state == State::Running { ready: true });
        let conditions = [("Initialized", true), ("ContainersReady", ready), ("Ready", ready)].map(
            |(kind, holds)| {
                let (status, before) = (if holds { "True" } else { "False" }, condition(pod, kind));
                let since =
                    before["lastTransitionTime"].as_str().filter(|_| before["status"] == status);
                json!({"type": kind, "status": status, "lastTransitionTime": since.unwrap_or(&now)})
            },
        );
        let containers = items(&pod["spec"]["containers"]).map(|container| {
            let crash = json!({"terminated": {
                "exitCode": 1, "reason": "Error", "finishedAt": now,
                "message": annotation(pod, TERMINATION_MESSAGE),
            }});
            let state = match self.state {
                State::Running { .. } => json!({"running": {"startedAt": now}}),
                State::Terminated => crash.clone(),
                State::BackingOff => self.waiting(pod, text(&container["name"])),
            };
            json!({
                "name": container["name"], "image": container["image"], "imageID": "",
                "ready": ready, "started": matches!(self.state, State::Running { .. }),
                "restartCount": self.restarts,
                "state": state, "lastState": if self.restarts > 0 { crash } else { json!({}) },
            })
        });
        json!({
            "phase": "Running",
            "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
            "conditions": conditions,
            "containerStatuses": containers.collect::<Vec<_>>(),
        })
    }

    fn waiting(&self, pod: &Value, container: &str) -> Value {
        let message = format!(
            "back-off {:?} restarting failed container={container} pod={}_{}({})",
            back_off(self.restarts),
            name(pod),
            namespace(pod),
            uid(pod)
        );
        json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
    }
}

fn back_off(restarts: u32) -> Duration {
    (FIRST_BACK_OFF * 2u32.saturating_pow(restarts.saturating_sub(1))).min(LONGEST_BACK_OFF)
}
