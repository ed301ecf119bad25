//! What went wrong, where, and what to do. No message quotes a value: it may be a secret.

use std::io;

use osstream_encoding::text::NotText;

pub(crate) const SAVE_AGAIN: &str = "save it again, and check that the command ran to its end";
pub(crate) const CORRECT_IT: &str = "correct it there, or save the file again";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}: {cause}; {fix}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct Error {
    /// A file, a member of an archive, or a live object's kind.
    pub place: String,
    pub line: Option<u64>,
    pub cause: String,
    pub fix: String,
}

/// An error in a text that is not a file, such as a ConfigMap's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct DocumentError {
    pub line: Option<u64>,
    pub cause: String,
}

/// A field of an object that parses, but whose value makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FieldError {
    #[error("{0} must be a whole number or a percentage")]
    Amount(&'static str),
    #[error("spec and status are missing, as if the file were cut short")]
    NoSpecOrStatus,
    #[error("spec.containers is missing, as if the file were cut short")]
    NoContainers,
    #[error("status.phase must be Pending, Running, Succeeded, Failed or Unknown")]
    Phase,
    #[error("the operator for {key} must be In, NotIn, Exists, DoesNotExist, Gt or Lt")]
    Operator { key: String },
    #[error("an effect must be NoSchedule, PreferNoSchedule or NoExecute")]
    Effect,
    #[error("its stored facts are damaged, or from a newer osstream")]
    StoredFacts,
    #[error("in its selector, {0}")]
    InSelector(String),
}

/// An [`Error`] before the name of its file is added.
#[derive(Debug)]
pub(crate) struct Fault {
    /// Counted from 1, within the text at hand.
    pub line: Option<u64>,
    pub cause: String,
    pub fix: &'static str,
    /// A limit was exceeded, which is an error even in a file that could be skipped.
    pub is_refusal: bool,
}

impl Fault {
    pub fn new(cause: impl Into<String>, fix: &'static str) -> Self {
        Self { line: None, cause: cause.into(), fix, is_refusal: false }
    }

    pub fn invalid(cause: impl ToString) -> Self {
        Self::new(cause.to_string(), CORRECT_IT)
    }

    pub fn refusal(cause: impl Into<String>, fix: &'static str) -> Self {
        Self { is_refusal: true, ..Self::new(cause, fix) }
    }

    pub fn on_line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Counts the line in a file where the text at hand starts on `first`.
    pub fn counted_from(self, first: u64) -> Self {
        let line = first + self.line.map_or(0, |line| line.saturating_sub(1));
        self.on_line(line)
    }

    pub fn at(self, place: &str) -> Error {
        let (place, cause) = (printable(place), printable(&self.cause));
        Error { place, line: self.line, cause, fix: self.fix.into() }
    }
}

impl From<NotText> for Fault {
    fn from(error: NotText) -> Self {
        Self::new("it is not UTF-8 text", "save the file as UTF-8").on_line(error.line)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound => Self::new("no such file or directory", "check the path"),
            PermissionDenied => Self::new("permission denied", "make it readable to this user"),
            IsADirectory => Self::new("it is a directory", "name a file"),
            FileTooLarge => Self::refusal(error.to_string(), "if you trust it, unpack it first"),
            UnexpectedEof => Self::new("it is cut short", "copy or download it again"),
            _ => Self::new(format!("cannot be read: {error}"), "copy or download it again"),
        }
    }
}

/// Escapes control characters, so that the name of a file or object cannot control the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}
