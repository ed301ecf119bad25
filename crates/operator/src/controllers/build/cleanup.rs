//! Ends the builds that are no longer wanted, and removes what finished ones leave behind.

use std::fmt::Debug;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use osstream_api::machine_configuration::{MachineOSBuild, MachineOSConfig};
use serde::de::DeserializeOwned;

use super::Shared;
use super::job::{BUILD_UID, CONFIG_UID};
use super::record::{self, Phase, Transition};
use crate::conditions::Cause;
use crate::requests::unless_gone;

/// How many earlier MachineOSBuilds are kept. A deleted build's image is still found by its tag.
const HISTORY: usize = 5;

pub(super) async fn sweep(
    shared: &Shared,
    config: &MachineOSConfig,
    current: Option<&MachineOSBuild>,
) -> kube::Result<()> {
    let unfinished = current.filter(|build| !record::phase(build).is_over());
    // A failed Job stays for its log, but the copies of credentials do not.
    let failed = current.filter(|build| record::phase(build) == Phase::Failed);
    delete_others(&shared.builders::<Job>(), config, unfinished.or(failed)).await?;
    delete_others(&shared.builders::<Secret>(), config, unfinished).await?;

    let api = shared.api::<MachineOSBuild>();
    let mut earlier = api.list(&ListParams::default()).await?.items;
    let current = current.and_then(ResourceExt::uid);
    earlier.retain(|build| record::belongs_to(build, config) && build.uid() != current);
    let running = config.status.as_ref().and_then(|status| status.machine_os_build.as_ref());
    earlier.sort_by_key(|build| {
        let on_nodes = running.is_some_and(|running| running.name == build.name_any());
        std::cmp::Reverse((on_nodes, build.creation_timestamp(), build.name_any()))
    });
    for (position, build) in earlier.into_iter().enumerate() {
        if position >= HISTORY {
            delete(&api, &build).await?;
        } else if !record::phase(&build).is_over() {
            let cause = Cause::new("Superseded", "the pool no longer needs this image");
            record::write(shared, build, Transition::Interrupt(cause)).await?;
        }
    }
    Ok(())
}

/// Deletes the objects that were made for any build of `config` but `kept`.
async fn delete_others<K: Resource + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    config: &MachineOSConfig,
    kept: Option<&MachineOSBuild>,
) -> kube::Result<()> {
    let (config, kept) = (config.uid(), kept.and_then(ResourceExt::uid));
    let selector = format!(
        "{CONFIG_UID}={},{BUILD_UID}!={}",
        config.unwrap_or_default(),
        kept.unwrap_or_default()
    );
    for object in api.list_metadata(&ListParams::default().labels(&selector)).await? {
        delete(api, &object).await?;
    }
    Ok(())
}

/// Deletes this object, with a UID precondition, and its dependents in the background.
pub(super) async fn delete<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    object: &impl ResourceExt,
) -> kube::Result<()> {
    let same = Preconditions { uid: object.uid(), resource_version: None };
    let params = DeleteParams::background().preconditions(same);
    unless_gone(api.delete(&object.name_any(), &params).await).map(drop)
}
