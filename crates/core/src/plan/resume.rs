//! `migrate`, run again: its options must describe the migration that is under way.

use jiff::Timestamp;

use super::{Intent, Strategy, UsageError, clone};
use crate::migration::{Plan, Work};
use crate::model::{Name, PoolApi, Snapshot, labels};
use crate::policy::{Policy, Stage, is_default};
use crate::text::{shell_word, some_of};

impl Plan {
    /// Unique enough to tell migrations apart, and valid as a label's or a taint's value. A clone
    /// whose record was lost gives its own, so that a rollback still knows the cordons.
    pub fn new_id(&self, seen: &Snapshot, now: Timestamp) -> Name {
        let taken_up = self.handovers().iter().filter_map(|handover| {
            let pool = seen.node_pools.get(&handover.new)?;
            pool.annotation(labels::MIGRATION)
                .filter(|_| pool.replaces().last() == Some(&handover.old.name))
        });
        if let Some(id) = taken_up.min() {
            return id.into();
        }
        format!("{}-{:08x}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_nanosecond()).into()
    }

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
        self.adopt_policy(&intent.policy).or_else(|option| require(false, option))?;
        let first_node = self.policy.stages.first().and_then(|stage| stage.node.as_ref());
        require(intent.canary.is_none() || intent.canary.as_ref() == first_node, "--canary")?;
        if let Work::InPlace(work) = &self.work {
            let (most, text) = (intent.max_unavailable, intent.containerfile.as_deref());
            let stored = work.containerfile.as_ref().and_then(|files| files[0]["content"].as_str());
            require(most.is_none() || most == work.max_unavailable, "--max-unavailable")?;
            require(text.is_none() || text == stored, "--target-containerfile")?;
        }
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

    /// Takes what can change on the way: all but the remedies and the sizes of the stages. What
    /// is not given stays. The error is the option that cannot change.
    fn adopt_policy(&mut self, given: &Policy) -> Result<(), &'static str> {
        let is_staged = self.is_staged();
        let ours = &mut self.policy;
        let size = |stage: &Stage| (stage.nodes, stage.zone.clone());
        let (our_sizes, sizes): (Vec<_>, Vec<_>) =
            (ours.stages.iter().map(size).collect(), given.stages.iter().map(size).collect());
        // `--canary` takes the place of a first stage of one node, or goes before the others.
        let has_canary = ours.stages.first().is_some_and(|stage| stage.node.is_some());
        let is_same =
            our_sizes.ends_with(&sizes) || (has_canary && our_sizes.get(1..) == sizes.get(1..));
        let conflicts = [
            ("--surge", given.surge && !ours.surge),
            ("--carry-labels", given.carry_labels && !ours.carry_labels),
            ("--retire-early", given.retire_early && !ours.retire_early),
            ("--grow-by-stage", given.grow_by_stage && !ours.grow_by_stage),
            ("--stages", !is_same),
            ("--window or --policy", !is_staged && !is_default(given)),
            ("--on-failure or --policy", given.gates.is_some() && ours.gates.is_none()),
        ];
        if let Some((option, _)) = conflicts.into_iter().find(|(_, differs)| *differs) {
            return Err(option);
        }
        fn take<T: Clone + Default + PartialEq>(ours: &mut T, given: &T) {
            if !is_default(given) {
                ours.clone_from(given);
            }
        }
        for (ours, given) in ours.stages.iter_mut().rev().zip(given.stages.iter().rev()) {
            take(&mut ours.soak, &given.soak);
            take(&mut ours.approval, &given.approval);
        }
        if given.gates.as_ref().is_some_and(|gates| !is_default(gates)) {
            ours.gates.clone_from(&given.gates);
        }
        take(&mut ours.on_failure, &given.on_failure);
        take(&mut ours.windows, &given.windows);
        take(&mut ours.hooks, &given.hooks);
        take(&mut ours.notify, &given.notify);
        take(&mut ours.drain_deadline, &given.drain_deadline);
        Ok(())
    }
}
