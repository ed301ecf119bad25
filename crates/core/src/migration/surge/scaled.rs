//! Scales back the Deployments that a record of format 2 says were scaled up.

use std::ops::ControlFlow::Continue;

use serde::{Deserialize, Serialize};

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Outcome};
use crate::model::{Autoscaling, ObjectRef};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scaled {
    pub workload: ObjectRef,
    /// Its replicas before.
    pub replicas: u32,
    /// The Deployment itself, with both bounds equal, or its HorizontalPodAutoscaler.
    pub scaled: ObjectRef,
    pub from: Autoscaling,
    pub to: Autoscaling,
}

impl Tick<'_> {
    /// Sends each write without reading first: [`Action::Scale`] changes only an object that is
    /// still scaled up.
    pub(super) fn scale_back(&mut self) -> Flow {
        let surges = &self.progress().surges;
        if surges.is_empty() {
            return Continue(());
        }
        let mut done = true;
        for Scaled { scaled, from, to, .. } in surges {
            let action = Action::Scale { object: scaled.clone(), from: *to, to: *from };
            if !matches!(self.memory.attempts.outcome(&action), Some(Outcome::Done | Outcome::Gone))
            {
                done = false;
                self.request(action)?;
            }
        }
        self.wait_unless(done)?;
        self.commit(|progress| (progress.surges, progress.surges_ending) = (Vec::new(), false))
    }
}
