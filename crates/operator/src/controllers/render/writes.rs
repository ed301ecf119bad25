//! The render controller's writes. Each is made only where it would change something.

use kube::api::{DeleteParams, Patch, Preconditions};
use kube::runtime::events::EventType;
use kube::{Api, Resource, ResourceExt};
use osstream_api::machine_configuration::{
    ConfigRef, Configuration, LooseCondition, MachineConfig, MachineConfigPool,
};
use osstream_machine_config::{Rendered, keys};
use serde_json::{Value, json};

use super::RenderFailure;
use crate::conditions::{self, Cause, loose_condition};
use crate::context::Context;
use crate::requests::{patch_params, post_params, unless_gone};

const RENDER_DEGRADED: &str = "RenderDegraded";

pub(super) async fn store_generated(
    api: &Api<MachineConfig>,
    wanted: Option<&MachineConfig>,
    stored: Vec<&MachineConfig>,
) -> Result<(), RenderFailure> {
    let (same, stale): (Vec<_>, Vec<_>) =
        stored.into_iter().partition(|c| wanted.is_some_and(|w| w.name_any() == c.name_any()));
    if let Some(wanted) = wanted {
        put(api, wanted, same.first().copied()).await?;
    }
    for config in stale {
        let unchanged = Preconditions { resource_version: config.resource_version(), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        unless_gone(api.delete(&config.name_any(), &params).await)?;
    }
    Ok(())
}

pub(super) async fn store_rendered(
    api: &Api<MachineConfig>,
    pool: &MachineConfigPool,
    rendered: &MachineConfig,
    previous: Option<MachineConfig>,
) -> Result<(), RenderFailure> {
    let mut wanted = rendered.clone();
    wanted.owner_references_mut().extend(pool.controller_owner_ref(&()));
    let stored = match previous.filter(|previous| previous.name_any() == wanted.name_any()) {
        Some(previous) => Some(previous),
        None => api.get_opt(&wanted.name_any()).await?,
    };
    put(api, &wanted, stored.as_ref()).await
}

/// Creates a config, or undoes edits to it. Other people's labels and annotations stay.
async fn put(
    api: &Api<MachineConfig>,
    wanted: &MachineConfig,
    stored: Option<&MachineConfig>,
) -> Result<(), RenderFailure> {
    let name = wanted.name_any();
    let answer = match stored {
        None => api.create(&post_params(), wanted).await,
        Some(stored) => {
            let mut next = MachineConfig { spec: wanted.spec.clone(), ..stored.clone() };
            next.metadata.owner_references = wanted.metadata.owner_references.clone();
            next.annotations_mut().extend(wanted.annotations().clone());
            if next == *stored {
                return Ok(());
            }
            api.replace(&name, &post_params(), &next).await
        }
    };
    match answer {
        // etcd's limit comes back as an internal error.
        Err(kube::Error::Api(status))
            if matches!(status.code, 403 | 413 | 422) || status.message.contains("too large") =>
        {
            let message = format!("cannot store MachineConfig {name}: {}", status.message);
            Err(RenderFailure::DegradedForNow(Cause::new("NotStored", message)))
        }
        answer => Ok(answer.map(drop)?),
    }
}

/// Points the pool at a new rendered config. `RenderDegraded` is cleared last, so that whoever sees
/// it clear also sees the new config.
pub(super) async fn adopt(
    context: &Context,
    pool: &MachineConfigPool,
    rendered: &Rendered,
) -> kube::Result<()> {
    let name = rendered.config.name_any();
    let source = |name: &String| ConfigRef {
        api_version: Some(MachineConfig::api_version(&()).into()),
        kind: Some(MachineConfig::kind(&()).into()),
        name: Some(name.clone()),
        ..ConfigRef::default()
    };
    let wanted = Configuration {
        rendered: ConfigRef { name: Some(name.clone()), ..ConfigRef::default() },
        source: Some(rendered.sources.iter().map(source).collect()),
    };
    let present = pool.spec.configuration.clone().unwrap_or_default();
    let is_new = present.rendered.name != wanted.rendered.name;
    let pool = match is_new || present.source != wanted.source || !is_marked(pool) {
        true => mark(context, pool, json!({"configuration": wanted})).await?,
        false => pool.clone(),
    };
    if is_new {
        let note = format!("the pool's config is now {name}");
        context.record_event(&pool, EventType::Normal, "Rendered", &note).await;
        for warning in &rendered.warnings {
            context.record_event(&pool, EventType::Warning, "RenderWarning", warning).await;
        }
    }
    report(context, &pool, false, Cause::new("AsExpected", "")).await.map(drop)
}

pub(super) async fn degrade(
    context: &Context,
    pool: &MachineConfigPool,
    cause: Cause,
) -> kube::Result<()> {
    let pool = report(context, pool, true, cause).await?;
    if is_marked(&pool) {
        return Ok(());
    }
    match mark(context, &pool, json!({})).await {
        // Admission refuses every edit of a pool whose stream is not in the catalog.
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => Ok(()),
        answer => answer.map(drop),
    }
}

fn is_marked(pool: &MachineConfigPool) -> bool {
    pool.annotations().get(keys::RENDERED_BY).is_some_and(|by| by == keys::GENERATOR)
}

/// Fails with a conflict if the pool has changed, since it may now name another stream.
async fn mark(
    context: &Context,
    pool: &MachineConfigPool,
    spec: Value,
) -> kube::Result<MachineConfigPool> {
    let metadata = json!({
        "resourceVersion": pool.resource_version(),
        "annotations": {keys::RENDERED_BY: keys::GENERATOR},
    });
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": spec}));
    Api::all(context.client.clone()).patch(&pool.name_any(), &patch_params(), &patch).await
}

pub(super) fn render_condition(pool: &MachineConfigPool) -> Option<&LooseCondition> {
    let conditions = pool.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_.as_deref() == Some(RENDER_DEGRADED))
}

async fn report(
    context: &Context,
    pool: &MachineConfigPool,
    degraded: bool,
    cause: Cause,
) -> kube::Result<MachineConfigPool> {
    let before = render_condition(pool);
    let now = loose_condition(before, RENDER_DEGRADED, degraded, &cause);
    if before == Some(&now) {
        return Ok(pool.clone());
    }
    let mut next = pool.clone();
    let conditions = next.status.get_or_insert_default().conditions.get_or_insert_default();
    conditions::put(conditions, now);
    let api = Api::all(context.client.clone());
    let stored = api.replace_status(&pool.name_any(), &post_params(), &next).await?;
    if degraded {
        context.record_event(pool, EventType::Warning, cause.reason, &cause.message).await;
    }
    Ok(stored)
}
