//! A record that the operator drives, for a Migration beside it.

use serde::{Deserialize, Serialize};

use crate::migration::Record;
use crate::model::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    pub name: Name,
    pub uid: Name,
    /// The account that every request is made as.
    pub service_account: Name,
    /// The pool, as the spec writes it.
    pub pool: String,
    /// The last spec that was taken in. A command's edit stands until the next one.
    pub generation: i64,
    /// The spec holds it still, so no command may let it go on.
    pub holds: bool,
    /// The sequence at which the goal was reached. Any later edit calls for a driver again.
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

    /// The record to commit when its Migration goes. It is then the command line's.
    pub fn disowned(&self) -> Self {
        let mut next = self.advanced(self.progress.clone());
        next.owner = None;
        next
    }
}
