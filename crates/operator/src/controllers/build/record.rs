//! Reading and writing a MachineOSBuild's status.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;
use osstream_api::machine_configuration::{Builder, MachineOSBuild, MachineOSConfig, ResourceRef};

use super::Shared;
use crate::conditions::{Cause, Conditions};
use crate::requests::post_params;

pub(super) const PREPARED: &str = "Prepared";
pub(super) const BUILDING: &str = "Building";
const SUCCEEDED: &str = "Succeeded";
const FAILED: &str = "Failed";
const INTERRUPTED: &str = "Interrupted";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase<'a> {
    Pending,
    Building,
    Succeeded(&'a str),
    Failed,
    Interrupted,
}

/// The next state of a build.
pub(super) enum Transition {
    Wait(Cause),
    /// The names of all its Jobs so far.
    Run(Vec<String>, Cause),
    Succeed {
        image: String,
        message: String,
    },
    Fail(Cause),
    Interrupt(Cause),
}

impl Phase<'_> {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Pending | Self::Building)
    }
}

fn condition<'a>(build: &'a MachineOSBuild, type_: &str) -> Option<&'a Condition> {
    build.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == type_)
}

pub(super) fn holds(build: &MachineOSBuild, type_: &str) -> bool {
    condition(build, type_).is_some_and(|condition| condition.status == "True")
}

pub(super) fn phase(build: &MachineOSBuild) -> Phase<'_> {
    let image = build.status.as_ref().and_then(|status| status.digested_image_push_spec.as_deref());
    match image {
        Some(image) if holds(build, SUCCEEDED) => Phase::Succeeded(image),
        _ if holds(build, FAILED) => Phase::Failed,
        _ if holds(build, INTERRUPTED) => Phase::Interrupted,
        _ if holds(build, BUILDING) => Phase::Building,
        _ => Phase::Pending,
    }
}

/// The condition that explains the phase.
pub(super) fn explanation(build: &MachineOSBuild) -> Option<&Condition> {
    let type_ = match phase(build) {
        Phase::Pending => PREPARED,
        Phase::Building => BUILDING,
        Phase::Succeeded(_) => SUCCEEDED,
        Phase::Failed => FAILED,
        Phase::Interrupted => INTERRUPTED,
    };
    condition(build, type_)
}

pub(super) fn belongs_to(build: &MachineOSBuild, config: &MachineOSConfig) -> bool {
    build.owner_references().iter().any(|owner| Some(&owner.uid) == config.metadata.uid.as_ref())
}

pub(super) fn jobs(build: &MachineOSBuild) -> Vec<String> {
    let related = build.status.iter().flat_map(|status| status.related_objects.iter().flatten());
    related.map(|job| job.name.clone()).collect()
}

/// Writes only a change, and fails with a conflict if the build has changed since it was read.
pub(super) async fn write(
    shared: &Shared,
    build: MachineOSBuild,
    transition: Transition,
) -> kube::Result<MachineOSBuild> {
    let mut status = build.status.clone().unwrap_or_default();
    let was_prepared = holds(&build, PREPARED);
    let (prepared, active, cause) = match transition {
        Transition::Wait(cause) => (false, PREPARED, cause),
        Transition::Run(jobs, cause) => {
            let jobs = Vec::from_iter(jobs.into_iter().map(|name| ResourceRef {
                group: "batch".into(),
                resource: "jobs".into(),
                namespace: Some(shared.namespace()),
                name,
            }));
            status.builder =
                Some(Builder { image_builder_type: "Job".into(), job: jobs.last().cloned() });
            status.related_objects = Some(jobs);
            status.build_start.get_or_insert(Time(Timestamp::now()));
            (true, BUILDING, cause)
        }
        Transition::Succeed { image, message } => {
            status.digested_image_push_spec = Some(image);
            (true, SUCCEEDED, Cause::new("Ready", message))
        }
        Transition::Fail(cause) => (was_prepared, FAILED, cause),
        Transition::Interrupt(cause) => (was_prepared, INTERRUPTED, cause),
    };
    if let Some(start) = status.build_start.as_ref().filter(|_| active != BUILDING) {
        // The schema wants the end after the start, and times are stored in whole seconds.
        let earliest = start.0.saturating_add(SignedDuration::from_secs(1)).unwrap_or(start.0);
        status.build_end = Some(Time(Timestamp::now().max(earliest)));
    }

    let mut conditions = Conditions::after(&status.conditions, build.metadata.generation);
    for type_ in [PREPARED, BUILDING, SUCCEEDED, FAILED, INTERRUPTED] {
        let holds = if type_ == PREPARED { prepared } else { type_ == active };
        conditions = conditions.with(type_, holds, Cause::new("AsExpected", ""));
    }
    status.conditions = conditions.build();
    // Set directly, because `Conditions` would join the log's lines and cut off the last ones.
    if let Some(condition) = status.conditions.iter_mut().find(|c| c.type_ == active) {
        (condition.reason, condition.message) =
            (cause.reason.into(), stored_message(&cause.message));
    }
    if build.status.as_ref() == Some(&status) {
        return Ok(build);
    }
    let next = MachineOSBuild { status: Some(status), ..build };
    shared.api().replace_status(&next.name_any(), &post_params(), &next).await
}

/// The text as it is stored: line breaks are kept, and other control characters become spaces.
pub(super) fn stored_message(text: &str) -> String {
    /// Twice what a kubelet keeps of a log, and far below the schema's limit.
    const MOST_BYTES: usize = 4096;
    let text = text.get(..text.floor_char_boundary(MOST_BYTES)).unwrap_or_default();
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
