//! Exit codes, and errors as a person reads them.

use std::fmt::Display;
use std::path::Path;

use osstream_core::plan::{UsageError, Verdict};

use crate::terminal::{self, Tone};

/// Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// Blocked, failed or rolled back.
    Failed = 1,
    /// Wrong usage or input, or a cluster out of reach.
    Usage = 2,
    Incomplete = 3,
    /// As a shell reports SIGINT.
    Interrupted = 130,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Ready => Self::Done,
            Verdict::Blocked => Self::Failed,
            Verdict::Incomplete => Self::Incomplete,
        }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub cause: String,
    pub details: Vec<String>,
    pub fix: Option<String>,
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

impl Failure {
    pub fn usage(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..Self::new(Exit::Usage, cause) }
    }

    pub fn new(exit: Exit, cause: impl Into<String>) -> Self {
        Self { exit, cause: cause.into(), details: Vec::new(), fix: None }
    }

    pub fn print(&self) {
        let paint = |tone, label| terminal::paint(tone, label).for_stderr();
        terminal::tell_styled(&format!(
            "{} {}",
            paint(Tone::Bad, "error:"),
            terminal::plain(&self.cause)
        ));
        for detail in &self.details {
            terminal::tell(&format!("  - {detail}"));
        }
        if let Some(fix) = &self.fix {
            terminal::tell_styled(&format!(
                "  {} {}",
                paint(Tone::Strong, "fix:"),
                terminal::plain(fix)
            ));
        }
    }
}

impl From<UsageError> for Failure {
    fn from(error: UsageError) -> Self {
        Self::usage(error.cause, error.fix)
    }
}

impl From<osstream_ingest::Error> for Failure {
    fn from(error: osstream_ingest::Error) -> Self {
        Self::new(Exit::Usage, error.to_string())
    }
}

impl From<osstream_html::Error> for Failure {
    fn from(error: osstream_html::Error) -> Self {
        Self::new(Exit::Failed, format!("cannot make the page: {error}"))
    }
}

impl From<osstream_cluster::Error> for Failure {
    fn from(error: osstream_cluster::Error) -> Self {
        use osstream_cluster::Error::{Driven, RecordLost, StreamDropped};
        let exit = match error {
            Driven { .. } | RecordLost(_) | StreamDropped(_) => Exit::Failed,
            _ => Exit::Usage,
        };
        Self { fix: error.fix().map(Into::into), ..Self::new(exit, error.to_string()) }
    }
}

pub fn bad_input(why: impl Display) -> Failure {
    Failure::new(Exit::Usage, why.to_string())
}

pub fn unusable(path: &Path, why: impl Display) -> Failure {
    bad_input(format!("{}: {why}", path.display()))
}
