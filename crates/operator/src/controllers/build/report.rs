//! The MachineOSConfig's status, and the pool's condition `ImageBuildDegraded`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use osstream_api::machine_configuration::{
    GROUP, LooseCondition, MachineConfigPool, MachineOSBuild, MachineOSConfig, ResourceRef,
};
use osstream_api::v1alpha1::condition::READY;

use super::choice::REBUILD;
use super::progress::{AWAITING_OTHER_BUILD, RUNNING};
use super::record::{self, BUILDING, Phase};
use super::{Shared, lock};
use crate::conditions::{Cause, Conditions, put};
use crate::context::HasConditions;
use crate::requests::post_params;

const DEGRADED: &str = "ImageBuildDegraded";

/// Whether the build was running when the status was last written.
pub(super) fn was_building(config: &MachineOSConfig) -> bool {
    config.conditions().iter().any(|c| c.type_ == READY && c.reason == BUILDING)
}

pub(super) async fn waiting(
    shared: &Shared,
    config: &MachineOSConfig,
    cause: Cause,
) -> kube::Result<()> {
    let conditions = Conditions::after(config.conditions(), config.metadata.generation);
    let mut status = config.status.clone().unwrap_or_default();
    // `observedGeneration` is not updated, since the build that the annotations name may be an old
    // one.
    status.conditions = conditions.with(READY, false, cause).degraded_by(&[]).build();
    shared.context.write_status(&shared.api(), config, status).await
}

pub(super) async fn progress(
    shared: &Shared,
    config: &MachineOSConfig,
    build: &MachineOSBuild,
) -> kube::Result<()> {
    let (name, phase) = (build.name_any(), record::phase(build));
    let title = format!("MachineOSBuild {name}");
    let (mut reason, mut message) =
        record::explanation(build).map_or(("", ""), |c| (&c.reason, &c.message));
    let lost;
    let check = lock(&shared.checked).get(&build.uid().unwrap_or_default()).map(|it| it.1.clone());
    let (ready, failure) = match phase {
        Phase::Succeeded(image) if check == Some(Ok(false)) => {
            lost = format!(
                "the registry no longer has {image}; restore it, or annotate the MachineOSConfig \
                 with {REBUILD}, which reboots the pool"
            );
            (reason, message) = ("ImageNotFound", &lost);
            (Cause::new("ImageNotFound", image), Some("has lost its image"))
        }
        Phase::Succeeded(image) => {
            let caveat = check.and_then(Result::err);
            let caveat = caveat.map(|why| format!("; whether it still exists is unknown: {why}"));
            (Cause::new("Built", format!("{image}{}", caveat.unwrap_or_default())), None)
        }
        Phase::Pending => (Cause::new("Pending", &title), Some("cannot start")),
        Phase::Building => (Cause::new(BUILDING, &title), Some("is held up")),
        Phase::Failed => (Cause::new("BuildFailed", &title), Some("failed")),
        Phase::Interrupted => (Cause::new("BuildInterrupted", &title), Some("was interrupted")),
    };
    let failure = failure.filter(|_| ![RUNNING, AWAITING_OTHER_BUILD].contains(&reason));

    // A condition's message is one short line, so it takes the log's last line, which says most.
    let last_line = message.lines().next_back().unwrap_or_default();
    let summary_reason = if phase.is_over() { ready.reason } else { "BuildHeldUp" };
    let problem =
        failure.map(|verb| Cause::new(summary_reason, format!("{title} {verb}: {last_line}")));
    let conditions = Conditions::after(config.conditions(), config.metadata.generation)
        .with(READY, matches!(phase, Phase::Succeeded(_)) && failure.is_none(), ready)
        .degraded_by(problem.as_slice());
    let mut status = config.status_with(conditions.build());
    if let Phase::Succeeded(image) = phase {
        status.current_image_pull_spec = Some(image.into());
        let resource = "machineosbuilds".into();
        status.machine_os_build =
            Some(ResourceRef { group: GROUP.into(), resource, namespace: None, name });
    }
    shared.context.write_status(&shared.api(), config, status).await?;

    let Some(pool) = shared.api::<MachineConfigPool>().get_opt(&config.name_any()).await? else {
        return Ok(());
    };
    let condition = LooseCondition {
        type_: Some(DEGRADED.into()),
        status: Some(if failure.is_some() { "True" } else { "False" }.into()),
        reason: Some(if failure.is_some() { reason } else { "AsExpected" }.into()),
        message: Some(failure.map(|verb| format!("{title} {verb}: {message}")).unwrap_or_default()),
        last_transition_time: Some(Time(jiff::Timestamp::now())),
    };
    set_condition(shared, &pool, Some(condition)).await
}

/// Takes the condition off a pool whose MachineOSConfig was deleted.
pub(super) async fn clear_if_not_layered(
    pool: Arc<MachineConfigPool>,
    shared: Arc<Shared>,
) -> kube::Result<Action> {
    let mut conditions = pool.status.iter().flat_map(|status| status.conditions.iter().flatten());
    if conditions.any(is_build_condition)
        && shared.api::<MachineOSConfig>().get_metadata_opt(&pool.name_any()).await?.is_none()
    {
        set_condition(&shared, &pool, None).await?;
    }
    Ok(Action::await_change())
}

fn is_build_condition(condition: &LooseCondition) -> bool {
    condition.type_.as_deref() == Some(DEGRADED)
}

/// Leaves the other controllers' conditions as they are, or fails with a conflict.
async fn set_condition(
    shared: &Shared,
    pool: &MachineConfigPool,
    condition: Option<LooseCondition>,
) -> kube::Result<()> {
    let mut next = pool.clone();
    let conditions = next.status.get_or_insert_default().conditions.get_or_insert_default();
    match condition {
        Some(condition) => put(conditions, condition),
        None => conditions.retain(|c| !is_build_condition(c)),
    }
    if next != *pool {
        shared.api().replace_status(&pool.name_any(), &post_params(), &next).await?;
    }
    Ok(())
}
