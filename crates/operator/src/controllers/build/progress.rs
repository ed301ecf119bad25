//! Advances a build by one step: reuses an existing image, or starts and follows the Jobs.

use std::sync::{Arc, Weak};

use kube::ResourceExt;
use osstream_api::machine_configuration::MachineOSBuild;
use osstream_layering::{Architecture, ImageName};
use osstream_registry::{self as registry, Cause::NotFound};

use super::access::Registries;
use super::choice::REBUILD;
use super::outcome::Outcome;
use super::record::{self, Phase, Transition};
use super::wanted::Plan;
use super::{Pass, job, lock};
use crate::conditions::Cause;
use crate::requests::error_message;

/// The two reasons of an unfinished build that do not degrade the pool.
pub(super) const AWAITING_OTHER_BUILD: &str = "AwaitingOtherBuild";
pub(super) const RUNNING: &str = "Running";

/// What keeps a build from starting.
pub(super) enum Obstacle {
    Transient(Cause),
    /// An administrator must fix it.
    Permanent(Cause),
}

impl From<Cause> for Obstacle {
    fn from(cause: Cause) -> Self {
        match cause.reason {
            "InputUnreadable" => Self::Transient(cause),
            _ => Self::Permanent(cause),
        }
    }
}

impl From<registry::Error> for Obstacle {
    fn from(error: registry::Error) -> Self {
        let cause = Cause::new(error.cause.reason(), &error);
        if error.cause.is_transient() { Self::Transient(cause) } else { Self::Permanent(cause) }
    }
}

impl Registries {
    /// Whether the registry still has a pushed image.
    pub async fn has(&self, image: &str) -> Result<bool, registry::Error> {
        match self.push.probe(image).await {
            Err(registry::Error { cause: NotFound(_), .. }) => Ok(false),
            found => found.map(|()| true),
        }
    }
}

impl Pass<'_> {
    pub(super) async fn advance(&self, build: MachineOSBuild) -> kube::Result<MachineOSBuild> {
        let image_lock = self.lock_for(&build.spec.rendered_image_push_spec);
        let _held = image_lock.lock().await;
        let transition = match (record::phase(&build), &self.wanted.plan) {
            (phase, _) if phase.is_over() => return Ok(build),
            (_, Err(cause)) => Transition::Fail(cause.clone()),
            (Phase::Pending, Ok(plan)) => self.begin(&build, plan).await?,
            (_, Ok(plan)) => self.follow(&build, plan).await?,
        };
        if matches!(transition, Transition::Succeed { .. }) {
            self.record_check(&build, Ok(true));
        }
        record::write(self.shared, build, transition).await
    }

    fn lock_for(&self, image: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut image_locks = lock(&self.shared.image_locks);
        image_locks.retain(|_, held| held.strong_count() > 0);
        let image_lock = image_locks.get(image).and_then(Weak::upgrade).unwrap_or_default();
        image_locks.insert(image.into(), Arc::downgrade(&image_lock));
        image_lock
    }

    async fn begin(&self, build: &MachineOSBuild, plan: &Plan) -> kube::Result<Transition> {
        let same_image = self.same_image(build).await?;
        if let Some(other) = same_image.iter().find(|other| record::phase(other) == Phase::Building)
        {
            let message = format!("MachineOSBuild {} is building the same image", other.name_any());
            return Ok(Transition::Wait(Cause::new(AWAITING_OTHER_BUILD, message)));
        }
        let registries = match self.prepare(build, &same_image).await {
            Err(Obstacle::Transient(cause)) => return Ok(Transition::Wait(cause)),
            Err(Obstacle::Permanent(cause)) => return Ok(Transition::Fail(cause)),
            Ok((_, Some(image))) => {
                let message = "an image of the same inputs was in the registry".into();
                return Ok(Transition::Succeed { image, message });
            }
            Ok((registries, None)) => registries,
        };
        let (site, mut jobs) = (job::site(registries), Vec::new());
        for architecture in plan.recipe.architectures() {
            let steps = site.image_steps(&plan.recipe, architecture, &plan.target);
            match self.start_job(build, Some(architecture), &site, &steps).await {
                Ok(name) => jobs.push(name),
                Err(error) => return Ok(Transition::Wait(refusal(&error))),
            }
        }
        Ok(Transition::Run(jobs, Cause::new(RUNNING, "")))
    }

    /// Checks all that a build needs, and finds the image if it exists.
    pub(super) async fn prepare(
        &self,
        build: &MachineOSBuild,
        same_image: &[MachineOSBuild],
    ) -> Result<(&Registries, Option<String>), Obstacle> {
        let plan = self.wanted.plan.as_ref().map_err(Clone::clone)?;
        let registries = self.registries().await?;
        let existing = match build.annotations().contains_key(REBUILD) {
            true => None,
            false => self.existing_image(registries, same_image).await?,
        };
        // An existing image is usable even if its base is gone, unless the base's signature must be
        // checked.
        if existing.is_none() || !registries.pull.settings().signing_keys.is_empty() {
            let architectures = Vec::from_iter(plan.recipe.architectures().map(Architecture::name));
            for source in Vec::from_iter(plan.recipe.sources()) {
                registries.pull.admit_as_base(source.as_str(), &architectures).await?;
            }
        }
        Ok((registries, existing))
    }

    /// Only a digest that the cluster has recorded counts, since whoever can push can set the tag.
    async fn existing_image(
        &self,
        registries: &Registries,
        same_image: &[MachineOSBuild],
    ) -> Result<Option<String>, registry::Error> {
        let mut known = Vec::new();
        if let Some(status) = &self.config.status
            && status.machine_os_build.as_ref().is_some_and(|own| own.name == self.wanted.name)
        {
            known.extend(status.current_image_pull_spec.as_deref());
        }
        for other in same_image {
            if let Phase::Succeeded(image) = record::phase(other) {
                known.push(image);
            }
        }
        for image in known {
            if registries.has(image).await? {
                return Ok(Some(image.into()));
            }
        }
        Ok(None)
    }

    async fn follow(&self, build: &MachineOSBuild, plan: &Plan) -> kube::Result<Transition> {
        let mut jobs = record::jobs(build);
        let (mut images, mut unfinished) = (Vec::new(), Vec::new());
        let architectures = Vec::from_iter(plan.recipe.architectures().map(Some));
        let index = (jobs.len() > architectures.len()).then_some(None);
        for part in architectures.into_iter().chain(index) {
            let target =
                part.map_or(plan.target.clone(), |a| plan.recipe.target_for(a, &plan.target));
            match self.outcome(&job::name(build, part), &target).await? {
                Outcome::Pushed(image) => images.push(image),
                Outcome::Unfinished(cause) => unfinished.push(cause),
                Outcome::Failed(cause) => return Ok(Transition::Fail(cause)),
                Outcome::Deleted(cause) => return Ok(Transition::Interrupt(cause)),
            }
        }
        if let Some(cause) = unfinished.into_iter().min_by_key(|cause| cause.reason == RUNNING) {
            return Ok(Transition::Run(jobs, cause));
        }
        if let Some(image) = images.last().filter(|_| images.len() == 1 || index.is_some()) {
            return Ok(Transition::Succeed {
                image: image.to_string(),
                message: "built and pushed".into(),
            });
        }
        let cause = match self.start_index(build, plan, &images).await {
            Ok(name) => {
                jobs.push(name);
                Cause::new(RUNNING, "")
            }
            Err(cause) => cause,
        };
        Ok(Transition::Run(jobs, cause))
    }

    async fn start_index(
        &self,
        build: &MachineOSBuild,
        plan: &Plan,
        images: &[ImageName],
    ) -> Result<String, Cause> {
        let site = job::site(self.registries().await?);
        let steps = site.index_steps(&plan.recipe, images, &plan.target);
        self.start_job(build, None, &site, &steps).await.map_err(|error| refusal(&error))
    }
}

fn refusal(error: &kube::Error) -> Cause {
    Cause::new("JobRefused", format!("cannot create the builder: {}", error_message(error)))
}
