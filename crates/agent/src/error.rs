//! What can go wrong on a host. No message quotes a file's content.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {source}")]
    File { action: &'static str, path: String, source: io::Error },
    #[error("`{command}` failed: {cause}")]
    Program { command: String, cause: String },
    #[error("cannot understand {what}: {cause}")]
    Unreadable { what: String, cause: String },
    /// A retry cannot help: the node needs a different config.
    #[error("{0}")]
    Unreconcilable(String),
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn is_full_disk(&self) -> bool {
        self.is_io(io::ErrorKind::StorageFull) || self.is_io(io::ErrorKind::QuotaExceeded)
    }

    pub(crate) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::File { source, .. } if source.kind() == kind)
    }

    /// Gives only the position, since serde's message would quote a value that may be secret.
    pub(crate) fn bad_json(what: impl Into<String>, error: &serde_json::Error) -> Self {
        let cause = format!("unexpected JSON at line {}, column {}", error.line(), error.column());
        Self::Unreadable { what: what.into(), cause }
    }
}
