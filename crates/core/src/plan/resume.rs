//! `migrate`, run again: its options must describe the migration that is under way.

use super::{Intent, Strategy, UsageError, clone};
use crate::migration::{Plan, Work};
use crate::model::PoolApi;
use crate::text::{shell_word, some_of};

impl Plan {
    /// Takes a larger `--replicas`, and refuses any option that would have made another plan.
    pub fn reconcile(&mut self, intent: &Intent) -> Result<(), UsageError> {
        let pools = some_of(self.pools());
        let first =
            self.pools().first().map(|pool| shell_word(&pool.to_string())).unwrap_or_default();
        let require = |holds: bool, option: &str| match holds {
            true => Ok(()),
            false => Err(UsageError::new(
                format!("a migration of {pools} is under way with another {option}"),
                format!(
                    "repeat its options, or end it first with `osstream rollback {first}` or `osstream finish {first}`"
                ),
            )),
        };
        require(self.to() == Some(&intent.to), "--to")?;
        let Work::SideBySide { pools: handovers, keep, .. } = &mut self.work else {
            return require(intent.strategy != Some(Strategy::SideBySide), "--strategy");
        };
        require(intent.strategy != Some(Strategy::Rolling), "--strategy")?;
        require(intent.keep.is_none() || intent.keep == *keep, "--keep")?;
        for handover in handovers {
            let new = &handover.new;
            require(
                intent
                    .new_name
                    .as_ref()
                    .is_none_or(|name| clone::key_name(&handover.manifest, name) == new.name),
                "--new-name",
            )?;
            require(
                intent.into.as_ref().is_none_or(|into| {
                    into.matches(&handover.api.object(new)) || handover.api == PoolApi::Topology
                }),
                "--into",
            )?;
            let planned = handover.manifest.clone().unwrap_or_default();
            let mut again = planned.clone();
            if !planned.is_null() || !handover.api.is_deployment() {
                clone::apply_options(&mut again, intent)?;
            }
            // The size is settled after the patch.
            if !planned.is_null() {
                again =
                    clone::sized(&again, planned["spec"]["replicas"].as_u64().unwrap_or(0) as u32);
            }
            require(again == planned, "--patch or --image")?;
            if let Some(replicas) = intent.replicas {
                require(
                    handover.manifest.is_some() && replicas >= handover.replicas,
                    "--replicas",
                )?;
                handover.replicas = replicas;
            }
        }
        Ok(())
    }
}
