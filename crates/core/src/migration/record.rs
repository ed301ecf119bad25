//! What a migration stores. Every later release must read this format: add fields with
//! defaults, and raise [`FORMAT_VERSION`] when an older release must not touch a record.

pub(super) mod baseline;
pub(super) mod control;
pub(crate) mod drain;
pub(super) mod outage;
pub(super) mod owner;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::health::Health;
use super::restore::Restore;
use super::strategy::{in_place, side_by_side};
use super::surge::scaled::Scaled;
use super::{Baseline, Owner, Plan, StageProgress, Wait};
use crate::model::{Key, Name, ObjectRef, Snapshot, StoredRecord, is_subdomain};
use crate::policy::{OnFailure, is_default};

const FORMAT_VERSION: u32 = 3;
/// A stop lists this many causes, so that its record stays small.
const CAUSES_KEPT: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format_version: u32,
    /// The value of the annotations and taints on what this migration created or cordoned.
    pub id: Name,
    /// Counts commits, so that a late watch event is recognised as outdated.
    pub sequence: u64,
    pub clusters: ClusterIds,
    pub plan: Plan,
    pub progress: Progress,
    /// The Migration object for which the operator drives this record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(
        "ConfigMap {key} holds a migration in format {version}, and this osstream reads up to \
         format {FORMAT_VERSION}; use the release that started it, or a later one"
    )]
    Newer { key: Key, version: u32 },
    #[error(
        "ConfigMap {key} does not hold a readable migration ({cause}); undo the edit to it, or \
         delete it and run `osstream migrate` again, which takes up the pool already made but \
         leaves autoscaling to you"
    )]
    Damaged { key: Key, cause: serde_json::Error },
}

impl Record {
    pub fn new(id: impl Into<Name>, clusters: ClusterIds, plan: Plan, goal: Goal) -> Self {
        let mut record = Self {
            format_version: FORMAT_VERSION,
            id: id.into(),
            sequence: 0,
            clusters,
            plan,
            progress: Progress { goal, ..Progress::default() },
            owner: None,
        };
        record.progress.phase = record.strategy().first_phase();
        record
    }

    pub fn owned_by(self, owner: Owner) -> Self {
        Self { owner: Some(owner), ..self }
    }

    /// Reads every format so far. Each only added fields, so an older record needs no conversion.
    pub fn parse(stored: &StoredRecord) -> Result<Self, RecordError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            format_version: u32,
        }
        let damaged = |cause| RecordError::Damaged { key: stored.key.clone(), cause };
        let Header { format_version: version } =
            serde_json::from_str(&stored.document).map_err(damaged)?;
        if version > FORMAT_VERSION {
            return Err(RecordError::Newer { key: stored.key.clone(), version });
        }
        let record = serde_json::from_str(&stored.document).map_err(damaged)?;
        Ok(Self { format_version: FORMAT_VERSION, ..record })
    }

    /// The ConfigMap for a migration whose first pool this is. A MachineConfigPool has no
    /// namespace, and every cluster has `kube-system`.
    pub fn home_of(pool: &Key) -> Key {
        match &*pool.namespace {
            "" => Key::new("kube-system", format!("osstream-mcp-{}", pool.name)),
            _ => pool.sibling(format!("osstream-{}", pool.name)),
        }
    }

    /// The ConfigMap that holds it. A group's name can be any label's value.
    pub fn home(&self) -> Key {
        let pool = self.plan.pools().first().map(|pool| (*pool).clone()).unwrap_or_default();
        let home = Self::home_of(&pool);
        match self.plan.has_groups() {
            true if is_subdomain(&pool.name) => {
                home.sibling(format!("osstream-group-{}", pool.name))
            }
            true => home.sibling(format!("osstream-group-{}", crate::text::digest(&pool.name))),
            false => home,
        }
    }

    /// Has the snapshot sort its nodes into the groups of the migrations that it holds.
    pub fn follow_stored_groups(seen: &mut Snapshot) {
        let records: Vec<_> = seen.records.values().flat_map(|it| Self::parse(it)).collect();
        records.iter().for_each(|record| record.plan.follow_groups(seen));
    }

    /// Whether it may delete machines with no further command.
    pub fn may_remove_nodes(&self) -> bool {
        let policy = &self.plan.policy;
        matches!(self.progress.goal, Goal::Finish | Goal::Rollback)
            || policy.retire_early
            || policy.on_failure == OnFailure::Rollback
    }

    /// The record to commit after this one.
    pub fn advanced(&self, progress: Progress) -> Self {
        Self { sequence: self.sequence + 1, progress, ..self.clone() }
    }
}

/// The UIDs of `kube-system`, so that a record is never applied to another cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterIds {
    pub management: Option<Name>,
    pub hosted: Option<Name>,
}

/// How far the migration has come, and what a rollback needs. Which pods remain is read from the
/// cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub phase: Phase,
    pub goal: Goal,
    pub paused: bool,
    /// Why the migration stopped. Running a command again clears this.
    pub stopped: Option<Stop>,
    /// osstream paused the pool, and must unpause it.
    pub pool_paused: bool,
    pub baseline: Baseline,
    #[serde(skip_serializing_if = "is_default")]
    pub stage: Option<StageProgress>,
    /// Why it is about to stop. This becomes `stopped` once surges have ended and the pool is
    /// quiesced.
    #[serde(skip_serializing_if = "is_default")]
    pub halting: Option<Stop>,
    /// Why it began to roll back by itself.
    #[serde(skip_serializing_if = "is_default")]
    pub turned_back: Option<Stop>,
    #[serde(skip_serializing_if = "is_default")]
    pub health: Option<Health>,
    /// What is moved back to the old nodes before the stop. It stays set after the stop, to show
    /// that those nodes are uncordoned.
    #[serde(skip_serializing_if = "is_default")]
    pub restoring: Option<Restore>,
    /// The Deployments to scale back. Only format 2 has any, since its `--surge` scaled them.
    #[serde(skip_serializing_if = "is_default")]
    pub surges: Vec<Scaled>,
    /// Written by format 2 while it scaled them back. It is kept, and not read.
    #[serde(skip_serializing_if = "is_default")]
    pub surges_ending: bool,
    #[serde(flatten)]
    pub side_by_side: side_by_side::State,
    #[serde(flatten)]
    pub in_place: in_place::State,
}

/// Where the user wants the migration to end. Each goal goes further than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    Provision,
    #[default]
    Migrate,
    Finish,
    Rollback,
}

/// Where a migration stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// The new pools are made; left when every new node is ready on the target.
    #[default]
    Provisioning,
    /// Left when the checks pass again, now against the real new nodes.
    Provisioned,
    /// The old pools stop autoscaling; left when all their nodes are cordoned.
    Cordoning,
    /// Left when no movable pod is on an old node.
    Draining,
    /// The pool's controller replaces or updates the nodes; left when every one reports the target.
    Rolling,
    /// Left when every workload is as ready as before.
    Verifying,
    /// The old pools are empty and wait for `finish` or `rollback`.
    Migrated,
    /// Left when the old pools are gone.
    Finishing,
    /// The move is over, and nothing remains to undo.
    Finished,
    /// The old nodes are uncordoned and the pods move back.
    RollingBack,
    /// Left when the clones, or the canary pool, are gone.
    RemovingClone,
    /// The move is undone.
    RolledBack,
}

impl Phase {
    /// Whether the migration is over, so that its record is deleted.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::RolledBack)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Provisioning => "provisioning",
            Self::Provisioned => "provisioned",
            Self::Cordoning => "cordoning",
            Self::Draining => "draining",
            Self::Rolling => "rolling",
            Self::Verifying => "verifying",
            Self::Migrated => "migrated",
            Self::Finishing => "finishing",
            Self::Finished => "finished",
            Self::RollingBack => "rolling-back",
            Self::RemovingClone => "removing-clone",
            Self::RolledBack => "rolled-back",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    pub reason: String,
    /// What was in the way, each with what would clear it.
    pub details: Vec<String>,
    pub objects: Vec<ObjectRef>,
}

impl Stop {
    pub(super) fn for_waits(reason: String, causes: &[Wait]) -> Self {
        let detail = |wait: &Wait| {
            let text = wait.to_string();
            format!("{text}{}{}", if text.contains('\n') { "\n" } else { ": " }, wait.remedy())
        };
        let details = causes.iter().map(detail).collect();
        Self { reason, details, objects: causes.iter().flat_map(Wait::objects).collect() }
    }

    /// Also gives each line of a controller's message a detail of its own.
    pub(super) fn abridged(mut self) -> Self {
        let all = [&self.reason].into_iter().chain(&self.details).flat_map(|text| text.lines());
        let mut lines = all.map(|line| line.trim_start_matches(['*', ' ']).trim_end().to_owned());
        let reason = lines.next().unwrap_or_default();
        (self.reason, self.details) = (reason, lines.filter(|line| !line.is_empty()).collect());
        let first: Vec<_> = self.details.iter().take(CAUSES_KEPT).cloned().collect();
        self.details.retain(|detail| !first.iter().any(|it| it != detail && it.contains(detail)));
        let more = self.details.len().saturating_sub(CAUSES_KEPT);
        self.details.truncate(CAUSES_KEPT);
        self.details.extend((more > 0).then(|| format!("and {more} more")));
        self.objects.truncate(2 * CAUSES_KEPT);
        self
    }
}
