//! Why an image could not be read, and why a setting could not be used.

use std::time::Duration;

/// A setting or document that cannot be used. The caller knows where it came from, and says so.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub(crate) String);

/// An image that could not be read from any place that may hold it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {reference}: {}", self.attempts_in_words())]
pub struct Error {
    pub reference: String,
    /// The cause that says most. Where mirrors were tried, one that may pass comes first.
    pub cause: Cause,
    /// Each repository that was asked, in order.
    pub attempts: Vec<(String, Cause)>,
}

impl Error {
    pub(crate) fn new(reference: impl ToString, cause: Cause) -> Self {
        Self { reference: reference.to_string(), cause, attempts: Vec::new() }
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
    /// Whether it may pass with nobody's help, so that asking again soon is worth it.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Interrupted { .. }
                | Self::TimedOut { .. }
                | Self::Unavailable { .. }
        )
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
            Self::Invalid(_) => "InvalidImage",
        }
    }
}
