//! Keeps a driver to the calls that its own user gave or confirmed. Anyone who may write a record's
//! ConfigMap can change its hooks, which would run with that user's rights.

use std::collections::BTreeSet;

use clap::Args;
use jiff::Timestamp;
use osstream_cluster::{Error, LiveWorld};
use osstream_core::migration::{Action, Handover, Record, Work};
use osstream_core::model::Snapshot;
use osstream_core::policy::Policy;
use osstream_engine::{Commit, Observation, World};

use crate::failure::{Failure, Result};
use crate::terminal;

#[derive(Args)]
pub struct CallArgs {
    /// Allow the stored migration's hooks, queries and notifications, if they still have this digest
    #[arg(long, value_name = "DIGEST")]
    allow_calls: Option<String>,
}

/// The calls that a driver may make, as [`Policy::calls`] describes them.
#[derive(Default)]
pub struct Consent(BTreeSet<String>);

impl Consent {
    pub fn to(given: &Policy) -> Self {
        Self(given.calls())
    }

    /// Asks for the stored calls that were not given. `--yes` is no answer, since it was typed
    /// before they were shown.
    pub fn ask(stored: &Policy, given: &Policy, args: &CallArgs) -> Result<Self> {
        let (stored, given) = (stored.calls(), given.calls());
        let digest = osstream_layering::digest_of(stored.iter().map(String::as_str));
        if stored.is_subset(&given) || args.allow_calls.as_ref() == Some(&digest) {
            return Ok(Self(stored));
        }
        for call in stored.difference(&given) {
            terminal::tell(&format!("The stored migration may {call}."));
        }
        if !terminal::is_interactive() {
            return Err(Failure::usage(
                "this command was not given those calls, so nothing was changed",
                format!("if they are yours, add --allow-calls {digest}"),
            ));
        }
        terminal::confirm("Allow this, using your credentials?", false).map(|()| Self(stored))
    }
}

/// A live cluster that fails rather than hand the engine a record with other calls or other pools.
pub struct Guarded {
    pub world: LiveWorld,
    consent: Consent,
    work: Work,
}

/// Whether `now` moves only what `first` did. A rollback drops some pools, and the manifests of
/// others.
fn is_within(first: &Work, now: &Work) -> bool {
    let (Work::SideBySide(first), Work::SideBySide(now)) = (first, now) else {
        return first == now;
    };
    let was_there = |pool: &Handover| {
        first
            .pools
            .iter()
            .any(|it| pool == it || *pool == Handover { manifest: None, ..it.clone() })
    };
    (&first.cluster, &first.to, &first.keep) == (&now.cluster, &now.to, &now.keep)
        && now.pools.iter().all(was_there)
}

impl Guarded {
    pub fn new(world: LiveWorld, consent: Consent, record: &Record) -> Self {
        Self { world, consent, work: record.plan.work.clone() }
    }

    pub fn admit(&self, record: &Record) -> std::result::Result<(), Error> {
        let change = match record.plan.policy.calls().difference(&self.consent.0).next() {
            Some(call) => call.clone(),
            None if !is_within(&self.work, &record.plan.work) => {
                "move or create other pools".into()
            }
            None => return Ok(()),
        };
        Err(Error::RecordEdited(change))
    }
}

impl World for Guarded {
    type Error = Error;

    fn snapshot(&self) -> &Snapshot {
        self.world.snapshot()
    }

    async fn observe(
        &mut self,
        until: Option<Timestamp>,
    ) -> std::result::Result<Observation, Error> {
        let observation = self.world.observe(until).await?;
        observation.record.iter().try_for_each(|record| self.admit(record))?;
        Ok(observation)
    }

    async fn commit(&mut self, record: &Record) -> std::result::Result<Commit, Error> {
        match self.world.commit(record).await? {
            Commit::Superseded(stored) => self.admit(&stored).map(|()| Commit::Superseded(stored)),
            Commit::Stored => Ok(Commit::Stored),
        }
    }

    fn start(&mut self, actions: Vec<Action>) {
        self.world.start(actions);
    }
}
