//! `migrate`, run again: its options must describe the migration that is under way.

use jiff::Timestamp;

use super::{Intent, Strategy, UsageError, clone};
use crate::migration::{Plan, SideBySide, Work};
use crate::model::{Amount, Name, Snapshot, labels};
use crate::policy::{Policy, Stage, is_default};
use crate::spec::ID_TIME;
use crate::text::{shell_word, some_of};

/// An option that cannot change while a migration is under way.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{option} cannot change: the migration began {began}")]
pub struct FixedOption {
    pub option: &'static str,
    /// Completes "the migration began".
    began: String,
}

impl Plan {
    /// An id for a new migration, valid as the value of a label or a taint. If a clone exists whose
    /// record was lost, its id is reused, so that a rollback still recognizes the cordons.
    pub fn new_id(&self, seen: &Snapshot, now: Timestamp) -> Name {
        let of_clones = self.handovers().iter().filter_map(|handover| {
            if handover.groups.is_some() {
                let mut nodes =
                    seen.nodes.values().filter(|it| handover.groups.iter().any(|g| g.old.has(it)));
                let of_nodes =
                    nodes.find_map(|it| it.marks[0].as_deref().filter(|id| !id.is_empty()));
                return of_nodes
                    .or(seen.node_pools.get(&handover.old)?.annotation(labels::MIGRATION));
            }
            let pool = seen.node_pools.get(&handover.new)?;
            pool.annotation(labels::MIGRATION)
                .filter(|_| pool.replaces().last() == Some(&handover.old.name))
        });
        if let Some(id) = of_clones.min() {
            return id.into();
        }
        format!("{}-{:08x}", now.strftime(ID_TIME), now.subsec_nanosecond()).into()
    }

    /// Takes a larger `--replicas`, and refuses any option that would have made another plan.
    pub fn reconcile(&mut self, intent: &Intent) -> Result<(), UsageError> {
        let pools = some_of(self.pools());
        let first =
            self.pools().first().map(|pool| shell_word(&pool.to_string())).unwrap_or_default();
        let require = |holds: bool, option: &str, began: String| match holds {
            true => Ok(()),
            false => Err(UsageError::new(
                format!(
                    "a migration of {pools} is under way with another {option}: it began {began}"
                ),
                format!(
                    "repeat its options, or end it first with `osstream rollback {first}` or `osstream finish {first}`"
                ),
            )),
        };
        let is_implied = self.has_groups() && self.to() == intent.other_target().as_ref();
        require(self.to() == Some(&intent.to) || is_implied, "--to", with(self.to()))?;
        self.adopt_policy(&intent.policy)
            .or_else(|FixedOption { option, began }| require(false, option, began))?;
        let first_node = self.policy.stages.first().and_then(|stage| stage.node.as_ref());
        require(
            intent.canary.is_none() || intent.canary.as_ref() == first_node,
            "--canary",
            with(first_node),
        )?;
        if let Work::InPlace(work) = &self.work {
            let (most, text) = (intent.max_unavailable, intent.containerfile.as_deref());
            let stored = work.containerfile.as_ref().and_then(|files| files[0]["content"].as_str());
            require(
                most.is_none() || most == work.max_unavailable,
                "--max-unavailable",
                with(work.max_unavailable),
            )?;
            require(
                text.is_none() || text == stored,
                "--target-containerfile",
                with(stored.map(|_| "other text")),
            )?;
        }
        let Work::SideBySide(SideBySide { pools: handovers, keep, .. }) = &mut self.work else {
            return require(
                intent.strategy != Some(Strategy::SideBySide),
                "--strategy",
                "without a new pool".into(),
            );
        };
        require(
            intent.strategy != Some(Strategy::Rolling),
            "--strategy",
            with(Some(Strategy::SideBySide)),
        )?;
        require(intent.keep.is_none() || intent.keep == *keep, "--keep", with(keep.as_ref()))?;
        for handover in handovers {
            let new = &handover.new;
            let cluster =
                handover.manifest.as_ref().and_then(|it| it["spec"]["clusterName"].as_str());
            let is_named = |name: &Name| {
                cluster.map_or(name.clone(), |it| clone::pool_name(handover.api, it, name))
                    == new.name
            };
            require(
                intent.new_name.as_ref().is_none_or(is_named),
                "--new-name",
                with(Some(&new.name)),
            )?;
            // The record does not hold the aliases that `--into` may have given.
            let is_into = intent.into.as_ref().is_none_or(|into| {
                let is_renamed =
                    handover.groups.is_some() && into.nodes().name == handover.old.name;
                into.matches(&handover.api.object(new))
                    || handover.api.can().has_aliases
                    || is_renamed
            });
            require(is_into, "--into", with(Some(&new.name)))?;
            if let Some(class) = handover.templates.first().filter(|_| handover.groups.is_some()) {
                let image = class.patch["metadata"]["annotations"][labels::IMAGE].as_str();
                require(
                    intent.image.is_none() || intent.image.as_deref() == image,
                    "--image",
                    with(image),
                )?;
                let spec =
                    intent.patch.iter().filter_map(|patch| patch["spec"].as_object()).flatten();
                let is_same =
                    spec.into_iter().all(|(key, value)| class.patch["spec"][key] == *value);
                require(is_same, "--patch", "with other fields".into())?;
            }
            let planned = handover.manifest.clone().unwrap_or_default();
            let mut again = planned.clone();
            if !planned.is_null() || handover.api.can().names_stream {
                clone::apply_options(&mut again, intent)?;
            }
            // The size is settled after the patch.
            if !planned.is_null() {
                again =
                    clone::sized(&again, planned["spec"]["replicas"].as_u64().unwrap_or(0) as u32);
            }
            require(
                again == planned,
                "--patch or --image",
                format!("with the spec that {} has", handover.api.object(new)),
            )?;
            if let Some(replicas) = intent.replicas {
                require(
                    handover.api.can().is_made_by_hand()
                        || (handover.creates_nodes() && replicas >= handover.replicas),
                    "--replicas",
                    with(Some(handover.replicas)),
                )?;
                handover.replicas = replicas;
            }
        }
        Ok(())
    }

    /// Takes the options for surges, `--soak` and `--wait-for-jobs`. The error is one of them that
    /// a move of format 1 or 2 cannot take.
    pub fn adopt_safeguards(&mut self, given: &Policy) -> Result<(), FixedOption> {
        let fixed =
            |option| FixedOption { option, began: "otherwise, under an earlier release".into() };
        let stored = &mut self.policy;
        if self.watched {
            stored.surge = given.surge.or(stored.surge);
            stored.surge_all = given.surge_all || (stored.surge_all && given.surge.is_none());
            stored.soak = given.soak.or(stored.soak);
            stored.wait_for_jobs = given.wait_for_jobs.or(stored.wait_for_jobs);
        } else if given.surge.is_some_and(|surge| surge != stored.surge.unwrap_or(false)) {
            return Err(fixed("--surge"));
        } else if given.surge_all {
            return Err(fixed("--surge-all"));
        } else if given.wait_for_jobs.is_some() {
            return Err(fixed("--wait-for-jobs"));
        }
        Ok(())
    }

    /// Applies the options that can change during a move: all but the remedies and the sizes of the
    /// stages. An option that is not given keeps its stored value.
    fn adopt_policy(&mut self, given: &Policy) -> Result<(), FixedOption> {
        let is_staged = self.is_staged();
        self.adopt_safeguards(given)?;
        // `--soak` alone asks for two stages, but it also sets the soak of a move without any.
        let is_only_soak = given.soak.is_some()
            && !is_staged
            && given.stages.iter().all(|it| !it.approval && it.zone.is_none())
            && given
                .stages
                .iter()
                .map(|it| it.nodes)
                .eq([Some(Amount::Count(1)), Stage::all().nodes]);
        let plain = Policy { stages: Vec::new(), gates: None, ..given.clone() };
        let given = if is_only_soak { &plain } else { given };
        let stored = &mut self.policy;
        let size = |stage: &Stage| (stage.nodes, stage.zone.clone());
        let (stored_sizes, sizes): (Vec<_>, Vec<_>) =
            (stored.stages.iter().map(size).collect(), given.stages.iter().map(size).collect());
        // `--canary` takes the place of a first stage of one node, or goes before the others.
        let has_canary = stored.stages.first().is_some_and(|stage| stage.node.is_some());
        let is_same = stored_sizes.ends_with(&sizes)
            || (has_canary && stored_sizes.get(1..) == sizes.get(1..));
        let conflicts = [
            ("--carry-labels", given.carry_labels && !stored.carry_labels),
            ("--retire-early", given.retire_early && !stored.retire_early),
            ("--grow-by-stage", given.grow_by_stage && !stored.grow_by_stage),
            ("--stages", !is_same),
            ("--window or --policy", !is_staged && given.needs_stages()),
            (
                "--on-failure or --policy",
                given.gates.is_some() && stored.gates.is_none() && !self.watched,
            ),
        ];
        if let Some((option, _)) = conflicts.into_iter().find(|(_, differs)| *differs) {
            let stages = (option == "--stages" && !stored.stages.is_empty())
                .then(|| some_of(&stored.stages));
            return Err(FixedOption { option, began: with(stages) });
        }
        fn take<T: Clone + Default + PartialEq>(stored: &mut T, given: &T) {
            if !is_default(given) {
                stored.clone_from(given);
            }
        }
        for (stored, given) in stored.stages.iter_mut().rev().zip(given.stages.iter().rev()) {
            take(&mut stored.soak, &given.soak);
            take(&mut stored.approval, &given.approval);
        }
        if given.gates.as_ref().is_some_and(|gates| stored.gates.is_none() || !is_default(gates)) {
            stored.gates.clone_from(&given.gates);
        }
        take(&mut stored.on_failure, &given.on_failure);
        take(&mut stored.windows, &given.windows);
        take(&mut stored.hooks, &given.hooks);
        take(&mut stored.notify, &given.notify);
        take(&mut stored.drain_deadline, &given.drain_deadline);
        Ok(())
    }
}

/// Completes "it began".
fn with(value: Option<impl std::fmt::Display>) -> String {
    value.map_or_else(|| "without it".into(), |value| format!("with {value}"))
}
