//! Waivers from `--accept-file`, and from a policy file's `accept`.

use std::path::Path;

use jiff::Timestamp;
use osstream_core::checks::{WaiverError, read_waiver};
use osstream_core::finding::Waiver;
use serde_json::Value;

use super::RunArgs;
use crate::failure::{Failure, Result};

const FORM: &str =
    "write `accept: [{id: bare-pod, object: apps/workbench, reason: scratch, until: 2027-03-01}]`";

impl RunArgs {
    /// Adds the files' waivers to those of `--accept`.
    pub fn load_waivers(&mut self) -> Result<()> {
        for path in &self.accept_file {
            let document = osstream_ingest::read_document(path)?;
            let only = document
                .get("accept")
                .filter(|_| document.as_object().is_some_and(|it| it.len() == 1));
            let list =
                only.ok_or_else(|| malformed(path, None, "it must have one field, `accept`"))?;
            let (expired, active) = by_expiry(read(path, list)?);
            self.accept.extend(active);
            self.expired.extend(expired);
        }
        Ok(())
    }
}

/// The expired, and the others.
pub(super) fn by_expiry(waivers: Vec<Waiver>) -> (Vec<Waiver>, Vec<Waiver>) {
    waivers.into_iter().partition(|waiver| waiver.has_expired(Timestamp::now()))
}

/// Each waiver in a file must have a reason.
pub(super) fn read(path: &Path, list: &Value) -> Result<Vec<Waiver>> {
    let entries = match list {
        Value::Null => &[][..],
        Value::Array(entries) => entries,
        _ => return Err(malformed(path, None, "`accept` must be a list")),
    };
    let read = |(at, entry): (usize, &Value)| {
        let waiver =
            if entry.is_object() { read_waiver(entry) } else { Err(WaiverError::Incomplete) };
        waiver.map_err(|cause| malformed(path, Some(at), &format!("accept[{at}]: {cause}")))
    };
    entries.iter().enumerate().map(read).collect()
}

fn malformed(path: &Path, entry: Option<usize>, cause: &str) -> Failure {
    let line = entry.and_then(|at| osstream_ingest::line_of_waiver(path, at)).unwrap_or(1);
    Failure::usage(format!("{}, line {line}: {cause}", path.display()), FORM)
}
