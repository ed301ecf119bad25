//! Ties a record to the Migration object for which the operator drives it.

use serde::{Deserialize, Serialize};

use crate::migration::Record;
use crate::model::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    pub name: Name,
    pub uid: Name,
    /// The ServiceAccount that the operator impersonates for every request.
    pub service_account: Name,
    /// The pool, as the spec writes it.
    pub pool: String,
    /// The generation of the Migration that was last applied. What a command changes in the record
    /// lasts until the next one.
    pub generation: i64,
    /// The Migration's spec pauses the move, so `osstream resume` must refuse.
    pub holds: bool,
    /// The record's sequence when its goal was reached. Any later commit needs a driver again.
    pub reached_at: Option<u64>,
}

impl Record {
    /// Whether no driver has anything to do. Only an owned record knows that it reached its goal.
    pub fn needs_no_driver(&self) -> bool {
        self.progress.stopped.is_some()
            || self.progress.phase.is_final()
            || self.owner.as_ref().is_some_and(|owner| owner.reached_at == Some(self.sequence))
    }

    /// The record to commit once its driver has reached the goal.
    pub fn reached(&self) -> Self {
        let mut next = self.advanced(self.progress.clone());
        next.owner.iter_mut().for_each(|owner| owner.reached_at = Some(next.sequence));
        next
    }

    /// The record to commit when its Migration is deleted. The command line can then take it over.
    pub fn disowned(&self) -> Self {
        let mut next = self.advanced(self.progress.clone());
        next.owner = None;
        next
    }
}
