//! A migration's stages, health gates, windows and hooks. A `--policy` file, a Migration's spec and
//! the stored record all use this one form.

mod calls;
mod error;
mod gates;
mod seconds;
mod stage;
mod window;

use serde::{Deserialize, Serialize};

pub use calls::{Endpoint, Hook, HookJob, Moment};
pub use error::Error;
pub use gates::{Gates, Margin, ObjectGate, OnFailure, Query, Reading};
pub use seconds::Seconds;
pub use stage::Stage;
pub use window::{Window, Windows};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Policy {
    /// The last stage repeats until no node is left. Without stages, all nodes move as one.
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Vec<Stage>,
    #[serde(skip_serializing_if = "is_default")]
    pub gates: Option<Gates>,
    /// What follows a failed gate, hook or node.
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    #[serde(skip_serializing_if = "is_default")]
    pub windows: Windows,
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: Vec<Hook>,
    #[serde(skip_serializing_if = "is_default")]
    pub notify: Vec<Endpoint>,
    /// How long a node may take to empty.
    #[serde(skip_serializing_if = "is_default")]
    pub drain_deadline: Option<Seconds>,
    /// The new pool grows with each stage, instead of being created at its full size.
    #[serde(skip_serializing_if = "is_default")]
    pub grow_by_stage: bool,
    /// Whether a Deployment's new pod may start before its old one stops.
    #[serde(skip_serializing_if = "is_default")]
    pub surge: Option<bool>,
    /// Every Deployment is surged, as many pods at once as its `maxSurge` allows.
    #[serde(skip_serializing_if = "is_default")]
    pub surge_all: bool,
    /// How long a workload's first pod on the new OS must be ready before the rest follow.
    #[serde(skip_serializing_if = "is_default")]
    pub soak: Option<Seconds>,
    /// How long pods that run to completion are left alone.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_jobs: Option<Seconds>,
    #[serde(skip_serializing_if = "is_default")]
    pub carry_labels: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub retire_early: bool,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Policy {
    /// Reads a document. The error names the field and says what it should hold.
    pub fn from_document(document: serde_json::Value) -> Result<Self, Error> {
        let policy: Self = serde_path_to_error::deserialize(document).map_err(|error| {
            let cause = Error::Malformed(error.inner().to_string());
            match error.path().iter().len() {
                0 => cause,
                _ => cause.in_field(error.path()),
            }
        })?;
        policy.validate().map(|()| policy)
    }

    pub fn validate(&self) -> Result<(), Error> {
        fn each<T>(
            field: &str,
            items: &[T],
            check: impl Fn(&T) -> Result<(), Error>,
        ) -> Result<(), Error> {
            (items.iter().enumerate()).try_for_each(|(at, item)| {
                check(item).map_err(|e| e.in_field(format!("{field}[{at}]")))
            })
        }
        let queries = self.gates.as_ref().map_or(&[][..], |gates| &gates.queries);
        each("stages", &self.stages, Stage::validate)?;
        each("hooks", &self.hooks, Hook::validate)?;
        each("notify", &self.notify, Endpoint::validate)?;
        each("gates.queries", queries, Query::validate)?;
        let objects = self.gates.as_ref().map_or(&[][..], |gates| &gates.objects);
        each("gates.objects", objects, ObjectGate::validate)?;
        require_unique("hooks", self.hooks.iter().map(|hook| &*hook.name))?;
        require_unique("gates.queries", queries.iter().map(|query| &*query.name))?;
        if self.drain_deadline == Some(Seconds(0)) {
            return Err(Error::ZeroDuration.in_field("drainDeadline"));
        }
        Ok(())
    }

    /// Adds the default gates if there are stages or a rollback on failure, since both need gates.
    pub fn with_implied_gates(mut self) -> Self {
        if !self.stages.is_empty() || self.on_failure == OnFailure::Rollback {
            self.gates.get_or_insert_default();
        }
        self
    }

    /// Whether the policy has a setting that only a move in stages can follow.
    pub(crate) fn needs_stages(&self) -> bool {
        let Self { surge, surge_all, soak, wait_for_jobs, .. } = *self;
        *self != Self { surge, surge_all, soak, wait_for_jobs, ..Self::default() }
    }

    /// The policy without approvals, hooks, queries and gates on objects, which a rehearsal cannot perform.
    pub fn for_rehearsal(&self) -> Self {
        let stages = self.stages.iter().map(|stage| Stage { approval: false, ..stage.clone() });
        Self {
            stages: stages.collect(),
            gates: self.gates.clone().map(|gates| Gates {
                queries: Vec::new(),
                objects: Vec::new(),
                ..gates
            }),
            on_failure: OnFailure::Pause,
            hooks: Vec::new(),
            ..self.clone()
        }
    }

    /// The stage of this number, counted from 1.
    pub fn stage(&self, number: u32) -> Stage {
        let listed = self.stages.get((number as usize).saturating_sub(1)).or(self.stages.last());
        listed.cloned().unwrap_or_else(Stage::all)
    }

    /// Describes what the policy does with the driver's permissions and network besides moving
    /// pools. Two policies that are described alike make the same calls.
    pub fn calls(&self) -> std::collections::BTreeSet<String> {
        let jobs = self.hooks.iter().filter_map(|hook| hook.job.as_ref()).map(|job| {
            let HookJob { image, command, service_account_name: account, run_as_user } = job;
            let user = run_as_user.map(|id| format!(" and user {id}")).unwrap_or_default();
            format!("run {image:?} {command:?} as ServiceAccount {account:?}{user}")
        });
        let queries = self.gates.iter().flat_map(|gates| &gates.queries);
        let queries = queries.map(|it| format!("ask Prometheus {:?}", it.query));
        let requests = self.endpoints().map(|endpoint| {
            let to =
                endpoint.url.as_ref().map_or("the address in it".into(), |it| format!("{it:?}"));
            match &endpoint.secret {
                Some(secret) => format!("send the token of Secret {secret:?} to {to}"),
                None => format!("call {to}"),
            }
        });
        jobs.chain(queries).chain(requests).collect()
    }

    /// Every address that the migration may call.
    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        let queries = self.gates.iter().flat_map(|gates| &gates.queries);
        (self.hooks.iter().filter_map(|hook| hook.http.as_ref()))
            .chain(queries.map(|query| &query.server))
            .chain(&self.notify)
    }
}

fn require_unique<'a>(field: &str, names: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    let mut known = std::collections::BTreeSet::new();
    match names.into_iter().find(|name| !known.insert(*name)) {
        Some(name) => Err(Error::DuplicateName(name.into()).in_field(field)),
        None => Ok(()),
    }
}
