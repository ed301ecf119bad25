//! Handles the deletion of a Migration that is under way: the move is quiesced (nodes uncordoned,
//! pool paused), and its records are left to the command line. Nothing is rolled back, since an
//! accidental prune must not move pods.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::runtime::events::EventType;
use osstream_api::v1alpha1::Migration;
use osstream_cluster::Store;
use osstream_core::migration::{Progress, Record, Stop};
use osstream_core::text::shell_word;
use osstream_engine::Commit;

use super::status::Problem;
use super::worker::Worker;

/// Quiescing takes a few writes. This limit keeps a cluster or an account that is gone from
/// blocking the deletion of a namespace for ever.
const TIME_LIMIT: Duration = Duration::from_secs(120);

impl Worker {
    /// Returns whether the finalizer may be removed.
    pub(super) async fn release(&mut self, migration: &Migration) -> kube::Result<bool> {
        let asked = migration.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        let waited = Timestamp::now().duration_since(asked.unwrap_or_default()).unsigned_abs();
        let is_overdue = waited >= TIME_LIMIT;
        self.wake_by(Some(Instant::now() + TIME_LIMIT.saturating_sub(waited)));
        let problem = match self.records(migration).await? {
            Err(problem) => problem,
            Ok(records) => match self.hand_over(migration, records, is_overdue).await {
                Ok(is_free) => return Ok(is_free),
                Err(_) if !is_overdue => return Ok(self.retry_soon()),
                Err(problem) => problem,
            },
        };
        let note = format!("its records are left as they are: {}", problem.message());
        self.context.record_event(migration, EventType::Warning, "Abandoned", &note).await;
        Ok(true)
    }

    async fn hand_over(
        &mut self,
        migration: &Migration,
        records: Vec<(Store, Record)>,
        is_overdue: bool,
    ) -> Result<bool, Problem> {
        let mut is_free = true;
        for (store, record) in records {
            let progress = &record.progress;
            let pool = record.plan.pools().first().map(ToString::to_string).unwrap_or_default();
            let pool = shell_word(&pool);
            let stop = Stop {
                reason: format!("Migration {} was deleted", self.key),
                details: vec![format!(
                    "`osstream resume {pool}` continues the move, and `osstream rollback {pool}` undoes it"
                )],
                objects: Vec::new(),
            };
            if !record.needs_no_driver() && !is_overdue {
                if progress.halting.is_none() {
                    let halting =
                        Progress { paused: true, halting: Some(stop), ..progress.clone() };
                    store.commit(&record.advanced(halting)).await?;
                }
                self.drive(&store, &record);
                is_free = false;
                continue;
            }
            let mut next = record.disowned();
            if !record.needs_no_driver() {
                (next.progress.stopped, next.progress.halting) = (Some(stop), None);
            }
            if let Commit::Superseded(_) = store.commit(&next).await? {
                is_free = self.retry_soon();
            } else if !progress.phase.is_final() {
                let note = format!(
                    "the move of {pool} is {}, and is left to the command line; `osstream status` \
                     shows it",
                    progress.phase
                );
                self.context.record_event(migration, EventType::Warning, "Released", &note).await;
            }
        }
        Ok(is_free)
    }
}
