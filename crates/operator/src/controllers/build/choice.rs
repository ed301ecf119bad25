//! Finds or creates the wanted MachineOSBuild. One that has ended can only be replaced.

use std::collections::BTreeMap;
use std::time::Instant;

use kube::api::{ListParams, Patch};
use kube::{Resource, ResourceExt};
use osstream_api::machine_configuration::{
    MachineOSBuild, MachineOSBuildSpec, MachineOSConfig, MachineOSConfigRef, RenderedConfigRef,
};
use osstream_core::model::labels::{BUILD_SERVES, CURRENT_BUILD};
use osstream_layering::{ARCHITECTURES, Architecture};
use serde_json::json;

use super::progress::Obstacle;
use super::record::{self, Phase, Transition};
use super::{Check, Pass, RECHECK, cleanup, lock, report};
use crate::conditions::Cause;
use crate::requests::{patch_params, post_params};

/// On a MachineOSConfig it asks for a new image. On a build it forbids reuse.
pub(super) const REBUILD: &str = "machineconfiguration.openshift.io/rebuild";
/// On a build: a version of the inputs that do not affect its name but can make it fail, such as
/// Secrets. A failed build is retried when that version changes.
const ATTEMPT: &str = "osstream.dev/attempt";

impl Pass<'_> {
    pub(super) async fn choose(&self) -> kube::Result<MachineOSBuild> {
        let builds = self.shared.api::<MachineOSBuild>();
        let mut is_rebuild = self.config.annotations().contains_key(REBUILD);
        let Some(build) = builds.get_opt(&self.wanted.name).await? else {
            let build = self.create(is_rebuild).await?;
            if is_rebuild || !self.is_current() || !report::was_building(self.config) {
                return Ok(build);
            }
            let cause = Cause::new("BuildDeleted", "it was deleted while it ran");
            return record::write(self.shared, build, Transition::Interrupt(cause)).await;
        };
        let Some(why) = self.reason_to_replace(&build).await? else { return Ok(build) };
        tracing::info!(build = build.name_any(), "replacing the build, since {why}");
        is_rebuild |= self.is_current()
            && build.annotations().contains_key(REBUILD)
            && !matches!(record::phase(&build), Phase::Succeeded(_));
        cleanup::delete(&builds, &build).await?;
        self.create(is_rebuild).await
    }

    /// Records the wanted build in the MachineOSConfig's annotations, and returns the updated
    /// object.
    pub(super) async fn annotate_config(&self) -> kube::Result<MachineOSConfig> {
        let mut wanted = BTreeMap::from([
            (CURRENT_BUILD, Some(self.wanted.name.clone())),
            (BUILD_SERVES, Some(self.wanted.rendered.clone())),
            (REBUILD, None),
        ]);
        if let Ok(plan) = &self.wanted.plan {
            let names = Vec::from_iter(plan.recipe.architectures().map(Architecture::name));
            wanted.insert(ARCHITECTURES, Some(names.join(",")));
        }
        if wanted.iter().all(|(key, value)| self.config.annotations().get(*key) == value.as_ref()) {
            return Ok(self.config.clone());
        }
        let version = self.config.resource_version();
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": wanted}});
        self.shared
            .api()
            .patch(&self.config.name_any(), &patch_params(), &Patch::Merge(patch))
            .await
    }

    /// The other builds of the same image, newest first.
    pub(super) async fn same_image(
        &self,
        build: &MachineOSBuild,
    ) -> kube::Result<Vec<MachineOSBuild>> {
        let mut all = self.shared.api::<MachineOSBuild>().list(&ListParams::default()).await?.items;
        all.retain(|other| {
            other.spec.rendered_image_push_spec == build.spec.rendered_image_push_spec
                && other.uid() != build.uid()
        });
        all.sort_by_key(|other| std::cmp::Reverse(other.creation_timestamp()));
        Ok(all)
    }

    fn is_current(&self) -> bool {
        self.config.annotations().get(CURRENT_BUILD) == Some(&self.wanted.name)
    }

    async fn reason_to_replace(
        &self,
        build: &MachineOSBuild,
    ) -> kube::Result<Option<&'static str>> {
        let phase = record::phase(build);
        let answers_rebuild = phase == Phase::Pending && build.annotations().contains_key(REBUILD);
        Ok(match phase {
            _ if !record::belongs_to(build, self.config) => Some("its MachineOSConfig is gone"),
            _ if self.config.annotations().contains_key(REBUILD) && !answers_rebuild => {
                Some("a rebuild was asked for")
            }
            Phase::Pending | Phase::Building => None,
            Phase::Succeeded(image) if self.is_outdated(build, image).await? => {
                Some("another pool has a newer image of the same inputs")
            }
            // A new image reboots the pool, so the image that it has now is only reported missing.
            Phase::Succeeded(image) => (self.is_gone(build, image).await && !self.is_current())
                .then_some("its image has left the registry"),
            _ if !self.is_current() => Some("it is wanted again"),
            Phase::Failed if !record::holds(build, record::PREPARED) => self
                .obstacle_has_changed(build)
                .await?
                .then_some("the cause of its failure has changed"),
            _ => (self.attempt().await)
                .filter(|now| Some(now) != build.annotations().get(ATTEMPT))
                .map(|_| "its spec, a Secret, a CA or a mirror rule has changed"),
        })
    }

    /// Whether another build has a newer image of the same inputs. This counts only when the pool
    /// returns to an image that none of its nodes run, since switching then costs no extra reboot.
    async fn is_outdated(&self, build: &MachineOSBuild, image: &str) -> kube::Result<bool> {
        let status = self.config.status.as_ref();
        if self.is_current()
            || status.and_then(|s| s.current_image_pull_spec.as_deref()) == Some(image)
        {
            return Ok(false);
        }
        let same_image = self.same_image(build).await?;
        let newer =
            same_image.iter().filter(|t| t.creation_timestamp() > build.creation_timestamp());
        let newest = newer.map(record::phase).find(|phase| matches!(phase, Phase::Succeeded(_)));
        Ok(newest.is_some_and(|phase| phase != Phase::Succeeded(image)))
    }

    /// Only the registry's plain "not found" counts.
    async fn is_gone(&self, build: &MachineOSBuild, image: &str) -> bool {
        let uid = build.uid().unwrap_or_default();
        let last = lock(&self.shared.checked).get(&uid).map(|(at, _)| at.elapsed());
        if self.is_current() && last.is_some_and(|since| since < RECHECK) {
            return false;
        }
        let found = match self.registries().await {
            Ok(registries) => registries.has(image).await.map_err(|error| error.to_string()),
            Err(cause) => Err(cause.message),
        };
        self.record_check(build, found.clone());
        found == Ok(false)
    }

    pub(super) fn record_check(&self, build: &MachineOSBuild, found: Check) {
        let mut checked = lock(&self.shared.checked);
        checked.retain(|_, (at, _)| at.elapsed() < RECHECK * 2);
        checked.insert(build.uid().unwrap_or_default(), (Instant::now(), found));
    }

    async fn obstacle_has_changed(&self, build: &MachineOSBuild) -> kube::Result<bool> {
        Ok(match self.prepare(build, &self.same_image(build).await?).await {
            Ok(_) => true,
            Err(Obstacle::Transient(_)) => false,
            Err(Obstacle::Permanent(cause)) => record::explanation(build)
                .is_none_or(|before| before.message != record::stored_message(&cause.message)),
        })
    }

    async fn attempt(&self) -> Option<String> {
        let generation = self.config.metadata.generation.unwrap_or_default();
        Some(format!("{generation}-{}", self.registries().await.ok()?.version))
    }

    async fn create(&self, is_rebuild: bool) -> kube::Result<MachineOSBuild> {
        let spec = MachineOSBuildSpec {
            machine_config: RenderedConfigRef { name: self.wanted.rendered.clone() },
            machine_os_config: MachineOSConfigRef { name: self.config.name_any() },
            rendered_image_push_spec: match &self.wanted.plan {
                Ok(plan) => plan.target.to_string(),
                Err(_) => self.config.spec.rendered_image_push_spec.clone(),
            },
        };
        let mut build = MachineOSBuild::new(&self.wanted.name, spec);
        build.owner_references_mut().extend(self.config.owner_ref(&()));
        let attempt = self.attempt().await.map(|version| (ATTEMPT.into(), version));
        build.annotations_mut().extend(attempt);
        build.annotations_mut().extend(is_rebuild.then(|| (REBUILD.into(), String::new())));
        self.shared.api().create(&post_params(), &build).await
    }
}
