//! What a migration calls: hooks, queries and notifications. Their Jobs and Secrets are beside
//! the record.

mod endpoint;
mod hook;
mod job;
mod notify;
mod prometheus;
mod reach;

pub use notify::Notifier;
use osstream_core::migration::{Action, Goal, Outcome, Phase, Record};
use osstream_core::model::Name;
pub use reach::{AllowedUrl, Reach};

use crate::connection::Connection;
use crate::error::Error;

#[derive(Clone)]
pub(crate) struct Caller {
    connection: Connection,
    namespace: Name,
}

impl Caller {
    pub fn new(connection: &Connection, namespace: &Name) -> Self {
        Self { connection: connection.clone(), namespace: namespace.clone() }
    }

    pub fn beside(connection: &Connection, record: &Record) -> Option<Self> {
        Some(Self::new(connection, &Record::home_of(record.plan.pools().first()?).namespace))
    }

    /// Runs a hook or a query to its end.
    pub async fn apply(&self, action: &Action) -> Outcome {
        let result = match action {
            Action::Call(call) => match (&call.hook.job, &call.hook.http) {
                (Some(job), _) => self.run_job(call, job).await,
                (_, Some(endpoint)) => self.post_hook(call, endpoint).await,
                _ => Ok(Outcome::Rejected("it has neither a job nor an http address".into())),
            },
            Action::Query { server, query, .. } => self.query(server, query).await,
            _ => Ok(Outcome::Rejected("it is not a call".into())),
        };
        result.unwrap_or_else(Error::into_outcome)
    }

    /// Fails if an address is unusable or a hook's Job would be refused. Calls nothing.
    pub async fn preflight(&self, record: &Record) -> Result<(), Error> {
        let (policy, progress) = (&record.plan.policy, &record.progress);
        if progress.goal == Goal::Rollback
            || progress.paused
            || matches!(progress.phase, Phase::Migrated | Phase::Finishing)
        {
            return Ok(());
        }
        // Once a move has begun, no notification may hold it up.
        let notified = policy.notify.iter().filter(|_| record.sequence == 0);
        for endpoint in policy.hooks.iter().filter_map(|hook| hook.http.as_ref()).chain(notified) {
            self.resolve(endpoint).await?;
        }
        for query in policy.gates.iter().flat_map(|gates| &gates.queries) {
            self.resolve_below(&query.server, &prometheus::QUERY_PATH).await?;
        }
        for hook in &policy.hooks {
            self.try_job(record, hook).await?;
        }
        Ok(())
    }
}
