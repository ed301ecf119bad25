//! Why an image could not be read, and why a setting could not be used.

use std::time::Duration;

use osstream_encoding::text::NotText;

/// A setting or document that cannot be used. The caller adds where it came from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub(crate) String);

impl From<NotText> for InputError {
    fn from(error: NotText) -> Self {
        Self(error.to_string())
    }
}

/// An image that could not be read from any place that may hold it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {} {reference}: {}", self.verb(), self.attempts_in_words())]
pub struct Error {
    pub reference: String,
    /// The most informative cause. Where mirrors were tried, a transient one is preferred.
    pub cause: Cause,
    /// Each repository that was asked, in order.
    pub attempts: Vec<(String, Cause)>,
}

impl Error {
    pub(crate) fn new(reference: impl ToString, cause: Cause) -> Self {
        Self { reference: reference.to_string(), cause, attempts: Vec::new() }
    }

    /// Combines failed attempts. The main cause is a transient one if there is any, and "not found"
    /// or "unsigned" only if there is no other.
    pub(crate) fn after(reference: impl ToString, attempts: Vec<(String, Cause)>) -> Self {
        let telling = attempts.iter().map(|(_, cause)| cause).min_by_key(|cause| {
            (!cause.is_transient(), matches!(cause, Cause::NotFound(_) | Cause::Unsigned))
        });
        let cause = telling.cloned().unwrap_or(Cause::Blocked);
        Self { reference: reference.to_string(), cause, attempts }
    }

    fn verb(&self) -> &'static str {
        if self.cause.is_distrust() { "trust" } else { "read" }
    }

    fn attempts_in_words(&self) -> String {
        match &self.attempts[..] {
            [] => self.cause.to_string(),
            [(only, cause)] if self.reference.starts_with(only) => cause.to_string(),
            attempts => {
                let each = attempts.iter().map(|(place, cause)| format!("at {place}, {cause}"));
                each.collect::<Vec<_>>().join("; ")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    BadReference(InputError),
    #[error("the mirror rules forbid its registry and name no mirror for it")]
    Blocked,
    #[error("{host} cannot be reached ({detail}); check the name, the network and the proxy")]
    Unreachable { host: String, detail: String },
    #[error("{host} broke off its answer ({detail})")]
    Interrupted { host: String, detail: String },
    #[error("{host} did not finish its answer within {limit:?}")]
    TimedOut { host: String, limit: Duration },
    #[error("the certificate of {host} is not trusted ({detail}); supply the CA that signed it")]
    Untrusted { host: String, detail: String },
    #[error("{host} is unavailable (HTTP {status})")]
    Unavailable { host: String, status: u16, retry_after: Option<Duration> },
    #[error("{host} denied access: {}", denial(*.had_credentials))]
    Denied { host: String, had_credentials: bool },
    #[error("{0} was not found; check the name, and that it was pushed or mirrored")]
    NotFound(String),
    #[error("the registry promised {expected} but sent content with digest {actual}")]
    DigestMismatch { expected: String, actual: String },
    #[error("{what} is larger than the {limit} bytes allowed")]
    TooLarge { what: String, limit: u64 },
    #[error("it has no linux/{wanted} image, only: {}", .present.join(", "))]
    NoArchitecture { wanted: String, present: Vec<String> },
    #[error("it has no cosign signature; sign it, or copy its signature along with it")]
    Unsigned,
    #[error("{0}; check the key, and where the image came from")]
    WronglySigned(String),
    /// The registry or the image breaks the specification, or is not what it was taken for.
    #[error("{0}")]
    Invalid(String),
}

fn denial(had_credentials: bool) -> &'static str {
    match had_credentials {
        true => "the credentials are wrong or expired, or do not cover this repository",
        false => "supply a pull secret with an entry for it, and check the repository's name",
    }
}

impl Cause {
    /// Whether the error may clear by itself, so that a retry is worthwhile.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Interrupted { .. }
                | Self::TimedOut { .. }
                | Self::Unavailable { .. }
        )
    }

    /// Whether the image could be read, but has no good signature.
    pub fn is_distrust(&self) -> bool {
        matches!(self, Self::Unsigned | Self::WronglySigned(_))
    }

    /// One word from a fixed set, for a condition's reason or a metric's label.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::BadReference(_) => "InvalidReference",
            Self::Blocked => "RegistryBlocked",
            Self::Unreachable { .. } | Self::Interrupted { .. } => "RegistryUnreachable",
            Self::TimedOut { .. } => "RegistryTimeout",
            Self::Untrusted { .. } => "UntrustedCertificate",
            Self::Unavailable { .. } => "RegistryUnavailable",
            Self::Denied { .. } => "AccessDenied",
            Self::NotFound(_) => "ImageNotFound",
            Self::DigestMismatch { .. } => "DigestMismatch",
            Self::TooLarge { .. } => "TooLarge",
            Self::NoArchitecture { .. } => "ArchitectureMissing",
            Self::Unsigned => "ImageUnsigned",
            Self::WronglySigned(_) => "SignatureInvalid",
            Self::Invalid(_) => "InvalidImage",
        }
    }
}
