//! Generates a MachineConfig for each pool from the ContainerRuntimeConfigs that select it.

mod files;

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use osstream_api::machine_configuration::{
    ContainerRuntimeConfig, MachineConfig, MachineConfigPool,
};
use osstream_core::stream::machine_config_pool::WORKER;
use serde_json::json;

use self::files::{Files, STORAGE_CONF, StorageConfError};
use crate::contents::Decoder;
use crate::ignition::{self, NEWEST, entries};
use crate::pool_images::{config_selector, in_merge_order};
use crate::{Inputs, keys};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("ContainerRuntimeConfig {name}: {problem}")]
pub struct RuntimeConfigError {
    pub name: String,
    pub problem: String,
}

fn invalid(config: &ContainerRuntimeConfig, problem: impl ToString) -> RuntimeConfigError {
    RuntimeConfigError { name: config.name_any(), problem: problem.to_string() }
}

#[derive(Default)]
pub(crate) struct Generated {
    pub configs: Vec<MachineConfig>,
    /// The names of the stored MachineConfigs that `configs` replace.
    outdated: BTreeSet<String>,
}

impl Generated {
    /// The stored MachineConfigs that are not outdated, followed by the generated ones.
    pub fn among<'a>(
        &'a self,
        stored: &'a [MachineConfig],
    ) -> impl Iterator<Item = &'a MachineConfig> {
        let current = stored.iter().filter(|config| !self.outdated.contains(&config.name_any()));
        current.chain(&self.configs)
    }
}

/// The ContainerRuntimeConfigs that a MachineConfig was generated from.
pub(crate) fn owners(config: &MachineConfig) -> impl Iterator<Item = &str> {
    let owners = config.owner_references().iter();
    owners.filter(|owner| owner.kind == ContainerRuntimeConfig::kind(&())).map(|owner| &*owner.name)
}

/// Whether osstream's operator generated this MachineConfig from ContainerRuntimeConfigs.
pub fn is_generated_by_osstream(config: &MachineConfig) -> bool {
    config.annotations().get(keys::GENERATED).is_some_and(|by| by == keys::GENERATOR)
        && owners(config).next().is_some()
}

/// The names of the pools that a config selects, if it is valid.
pub fn accept(
    config: &ContainerRuntimeConfig,
    pools: &[MachineConfigPool],
) -> Result<Vec<String>, RuntimeConfigError> {
    let settings = &config.spec.container_runtime_config;
    Files::default().add(settings).map_err(|problem| invalid(config, problem))?;
    let mut names = Vec::new();
    for pool in pools {
        names.extend(selects(config, pool)?.then(|| pool.name_any()));
    }
    if names.is_empty() {
        return Err(invalid(config, "its machineConfigPoolSelector matches the labels of no pool"));
    }
    Ok(names)
}

/// The pools whose generated MachineConfigs `pool` selects, in merge order. A custom pool usually
/// selects the worker's and its own.
pub fn selected_pools<'a>(
    pool: &'a MachineConfigPool,
    pools: &'a [MachineConfigPool],
) -> Vec<&'a MachineConfigPool> {
    let Ok(Some(selector)) = config_selector(pool) else { return Vec::new() };
    let others = pools.iter().filter(|other| other.name_any() != pool.name_any());
    let mut selected_pools: Vec<_> =
        others.chain([pool]).filter(|p| selector.matches(&role(p))).collect();
    selected_pools.sort_by_key(|pool| (pool.name_any() != WORKER, pool.name_any()));
    selected_pools
}

/// The generated MachineConfigs that `pool` selects. They are generated again for every render,
/// because a stored one may lag behind its ContainerRuntimeConfig, which would reboot the nodes
/// twice.
pub(crate) fn generate(
    pool: &MachineConfigPool,
    inputs: Inputs,
) -> Result<Generated, RuntimeConfigError> {
    let mut generated = Generated::default();
    for pool in selected_pools(pool, inputs.pools) {
        let mut chosen = Vec::new();
        for config in inputs.runtime_configs {
            if config.metadata.deletion_timestamp.is_none() && selects(config, pool)? {
                chosen.push(config);
            }
        }
        chosen.sort_by_key(|config| (age_rank(config), config.name_any()));

        let is_given = |name: &str| inputs.runtime_configs.iter().any(|c| c.name_any() == name);
        let stored: Vec<_> = (inputs.configs.iter())
            .filter(|config| config.labels().get(keys::ROLE) == pool.metadata.name.as_ref())
            .filter(|config| owners(config).any(is_given))
            .collect();
        if is_generated_by_upstream(&stored, &chosen) {
            continue;
        }
        generated.outdated.extend(stored.iter().map(|config| config.name_any()));
        let config = for_pool(pool, &chosen, &generated.among(inputs.configs).collect::<Vec<_>>())?;
        generated.configs.extend(config);
    }
    Ok(generated)
}

/// Sorts the newest last, so that it wins. One from a file has no timestamp, and counts as the
/// newest.
fn age_rank(config: &ContainerRuntimeConfig) -> i64 {
    config.creation_timestamp().map_or(i64::MAX, |time| time.0.as_second())
}

/// An absent or empty selector picks no pool.
fn selects(
    config: &ContainerRuntimeConfig,
    pool: &MachineConfigPool,
) -> Result<bool, RuntimeConfigError> {
    let selector = config.spec.machine_config_pool_selector.clone().unwrap_or_default();
    let selector = Selector::try_from(selector)
        .map_err(|why| invalid(config, format!("its machineConfigPoolSelector: {why}")))?;
    Ok(!selector.selects_all() && selector.matches(pool.labels()))
}

/// Whether the Machine Config Operator has generated a current MachineConfig for each
/// ContainerRuntimeConfig. Its output is then used as it is.
fn is_generated_by_upstream(stored: &[&MachineConfig], chosen: &[&ContainerRuntimeConfig]) -> bool {
    let is_answered = |config: &&ContainerRuntimeConfig| {
        let observed = config.status.as_ref().and_then(|status| status.observed_generation);
        let name = config.name_any();
        observed.is_some()
            && observed == config.metadata.generation
            && stored.iter().any(|stored| owners(stored).any(|owner| owner == name))
    };
    !stored.iter().any(|config| is_generated_by_osstream(config)) && chosen.iter().all(is_answered)
}

fn role(pool: &MachineConfigPool) -> BTreeMap<String, String> {
    BTreeMap::from([(keys::ROLE.into(), pool.name_any())])
}

fn for_pool(
    pool: &MachineConfigPool,
    chosen: &[&ContainerRuntimeConfig],
    others: &[&MachineConfig],
) -> Result<Option<MachineConfig>, RuntimeConfigError> {
    let Some(newest) = chosen.last() else { return Ok(None) };
    let mut files = Files::default();
    for config in chosen {
        files.add(&config.spec.container_runtime_config).map_err(|why| invalid(config, why))?;
    }
    let files = files.finish(|| storage_conf(pool, others)).map_err(|why| {
        invalid(newest, format!("it must edit the pool's {STORAGE_CONF}, but {why}"))
    })?;

    let mut config = MachineConfig::default();
    config.spec.config =
        Some(json!({"ignition": {"version": NEWEST}, "storage": {"files": files}}));
    let base = format!("99-{}-generated-containerruntime", pool.name_any());
    let mut names = std::iter::once(base.clone()).chain((1..).map(|n| format!("{base}-{n}")));
    config.metadata.name = names.find(|name| others.iter().all(|other| other.name_any() != *name));
    config.metadata.labels = Some(role(pool));
    config.annotations_mut().insert(keys::GENERATED.into(), keys::GENERATOR.into());
    config.owner_references_mut().extend(chosen.iter().filter_map(|owner| {
        // An object from a file has no UID, but still needs an owner reference that names it.
        let mut owner = (*owner).clone();
        owner.metadata.uid.get_or_insert_default();
        owner.owner_ref(&())
    }));
    Ok(Some(config))
}

/// The pool's own `storage.conf`, which has no drop-ins and so is edited whole.
fn storage_conf(
    pool: &MachineConfigPool,
    configs: &[&MachineConfig],
) -> Result<Option<String>, StorageConfError> {
    for config in in_merge_order(pool, configs.iter().copied()).unwrap_or_default().iter().rev() {
        // The render reports an invalid config under its own name.
        let parsed = ignition::canonical(config.spec.config.as_ref()).unwrap_or_default();
        let mut files = entries(&parsed["storage"]["files"]);
        if let Some(file) = files.find(|f| f["path"] == STORAGE_CONF && !f["contents"].is_null()) {
            let body = Decoder::new().decode_file(file)?;
            return Ok(Some(osstream_encoding::text::decode(&body)?));
        }
    }
    Ok(None)
}
