//! Which build a MachineOSConfig needs now.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use osstream_api::machine_configuration::{MachineConfig, MachineConfigPool, MachineOSConfig};
use osstream_layering::{ARCHITECTURES, Architecture, Error, ImageName, Recipe, digest_of};
use osstream_machine_config::keys::STREAM;
use osstream_registry::check_catalog_image;

use super::Shared;
use crate::conditions::Cause;
use crate::layered::ARCHITECTURE_LABEL;
use crate::membership::Membership;

/// A name has 253 characters, of which a hyphen and the hash take 33.
const LONGEST_PREFIX: usize = 220;

pub(super) struct WantedBuild {
    /// The name of the MachineOSBuild.
    pub name: String,
    pub rendered: String,
    /// `None` if an `osImageURL` overrides the stream.
    pub stream: Option<String>,
    pub plan: Result<Plan, Cause>,
}

pub(super) struct Plan {
    pub recipe: Recipe,
    /// The same for every pool that needs this image in this repository.
    pub target: ImageName,
}

impl WantedBuild {
    /// The inner error says what the build is still waiting for.
    pub async fn read(
        shared: &Shared,
        config: &MachineOSConfig,
    ) -> kube::Result<Result<Self, Cause>> {
        let name = config.name_any();
        // A pool that is not yet in the cache would seem to have no nodes.
        let is_watched = shared.pools.get(&ObjectRef::new(&name)).is_some();
        let pool = shared.api::<MachineConfigPool>().get_opt(&name).await?;
        let Some(pool) = pool.filter(|_| is_watched) else {
            return Ok(Err(Cause::new("NoPool", format!("there is no MachineConfigPool {name}"))));
        };
        let rendered = match pool.spec.configuration.and_then(|c| c.rendered.name) {
            Some(rendered) => shared.api::<MachineConfig>().get_opt(&rendered).await?,
            None => None,
        };
        let Some(rendered) = rendered else {
            return Ok(Err(Cause::new("AwaitingRender", "the pool has no rendered config yet")));
        };
        let plan = Plan::new(shared, config, &rendered);
        // A request that cannot be built gets a build too, which fails with the cause.
        let hash = match &plan {
            Ok(plan) => digest_of([plan.target.as_str()]),
            Err(cause) => digest_of([&*cause.message]),
        };
        Ok(Ok(Self {
            name: build_name(&name, &hash),
            rendered: rendered.name_any(),
            stream: rendered.annotations().get(STREAM).cloned(),
            plan,
        }))
    }
}

impl Plan {
    fn new(
        shared: &Shared,
        config: &MachineOSConfig,
        rendered: &MachineConfig,
    ) -> Result<Self, Cause> {
        const FIELD: &str = "spec.renderedImagePushSpec";
        let invalid = |error: Error| Cause::new("InvalidInput", error);
        let architectures = architectures(shared, config).map_err(invalid)?;
        let recipe = Recipe::new(&rendered.spec, &config.spec, &architectures).map_err(invalid)?;
        let push =
            ImageName::parse(FIELD, &config.spec.rendered_image_push_spec).map_err(invalid)?;
        // The schema admits targets whose digests it would then refuse to store.
        let example = format!("{}@sha256:{}", push.repository(), "0".repeat(64));
        if check_catalog_image(&example).is_err() {
            let fix = "write it as HOST[:PORT]/[NAMESPACE/]NAME:TAG, in lower case";
            let message = format!("a MachineOSBuild cannot record an image at {FIELD}; {fix}");
            return Err(Cause::new("InvalidInput", message));
        }
        Ok(Self { target: recipe.target(&push), recipe })
    }
}

fn build_name(config: &str, hash: &str) -> String {
    match config.get(..LONGEST_PREFIX) {
        None => format!("{config}-{hash}"),
        Some(start) => format!("{}-{}", start.trim_end_matches('.'), digest_of([config, hash])),
    }
}

/// The architectures to build: those built before, plus those of the pool's nodes. The set never
/// shrinks by itself, since a node that leaves must not cause a new image and reboot the others.
fn architectures(
    shared: &Shared,
    config: &MachineOSConfig,
) -> Result<BTreeSet<Architecture>, Error> {
    let noted = |config: &MachineOSConfig| {
        Architecture::list(config.annotations().get(ARCHITECTURES).map_or("", String::as_str))
    };
    let (pools, name) = (Membership::of(&shared.pools.state()), config.name_any());
    let (mut of_pool, mut of_cluster) = (noted(config)?, BTreeSet::new());
    for node in shared.nodes.state() {
        let Some(label) = node.labels().get(ARCHITECTURE_LABEL) else { continue };
        of_cluster.extend(label.parse::<Architecture>());
        if pools.owner(&*node) == Some(&name) {
            of_pool.insert(label.parse()?);
        }
    }
    // A canary pool starts without nodes, and must get the same image as the pool that it copies.
    let mut others = shared.configs.state();
    others.retain(|other| {
        other.spec.rendered_image_push_spec == config.spec.rendered_image_push_spec
    });
    others.sort_by_key(|other| {
        let is_source = name.starts_with(&format!("{}-", other.name_any()));
        (!is_source, other.spec.container_file != config.spec.container_file, other.name_any())
    });
    let of_others = others.iter().filter_map(|other| noted(other).ok());
    let mut choices = [of_pool].into_iter().chain(of_others).chain([of_cluster]);
    choices.find(|set| !set.is_empty()).map_or_else(|| Ok([Architecture::own()?].into()), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change would make every pool look for its image again after an upgrade.
    #[test]
    fn names_are_stable_and_fit() {
        let hash = digest_of(["r.example/os:osstream-1"]);
        assert_eq!(build_name("worker", &hash), "worker-07c6e06d6c59133bb3dd1cf139542c68");
        let long = |last: &str| build_name(&format!("{}.{last}", "a".repeat(219)), &hash);
        assert!(long("b").len() <= 253 && !long("b").contains(".-"));
        assert_ne!(long("b"), long("c"));
    }
}
