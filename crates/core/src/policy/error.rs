//! Why a policy, or one of its values, is refused.

use super::calls::LONGEST_NAME;

const WINDOW_FORM: &str =
    "write [DAYS] HH:MM-HH:MM [ZONE], such as 'Sat,Sun 22:00-04:00 Europe/Berlin'";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// `path` names the field, as in `hooks[0]`.
    #[error("{path}: {cause}")]
    InField { path: String, cause: Box<Self> },
    /// The document does not have the shape of a policy. The text is serde's.
    #[error("{0}")]
    Malformed(String),
    #[error("two are named {0:?}; give each its own name")]
    DuplicateName(String),

    #[error("write a duration such as 90s, 30m or 1h30m")]
    BadDuration,
    #[error("must be at least a second")]
    ZeroDuration,

    #[error("write a number of nodes, a percentage, zone or zone=NAME, such as 1,25%")]
    BadStage,
    #[error("nodes must be a number from 1, or a percentage from 1% to 100%")]
    BadStageSize,
    #[error("give exactly one of nodes, zone and node")]
    AmbiguousStage,

    #[error("{WINDOW_FORM}")]
    BadWindow,
    #[error("{0:?} is not a day of the week; {WINDOW_FORM}")]
    UnknownDay(String),
    #[error("there is no time zone {0:?}; write an IANA name such as Europe/Berlin")]
    UnknownTimeZone(String),

    #[error("give a url, or a secret with one")]
    NoUrl,
    #[error("url must start with http:// or https:// and a host")]
    BadUrl,
    #[error("url holds credentials, which would be stored; move it to a secret")]
    CredentialsInUrl,

    #[error("name must be up to {LONGEST_NAME} lower-case letters, digits and inner hyphens")]
    BadHookName,
    #[error("timeout must be at least a second")]
    ZeroHookTimeout,
    #[error("job needs an image and a serviceAccountName")]
    IncompleteJob,
    #[error("give exactly one of job and http")]
    AmbiguousHook,

    #[error("give it a name and a query")]
    IncompleteQuery,
    #[error("give it a bound: min, max, maxIncrease or maxDecrease")]
    UnboundedQuery,
    #[error("min is above max, so it could never pass")]
    MinAboveMax,
    #[error("give its apiVersion, kind and name")]
    UnnamedObject,
    #[error("give either a condition, or a field and its values")]
    AmbiguousObjectGate,
    #[error("field must be a path below status, such as status.ceph.health")]
    NotInStatus,
}

impl Error {
    pub(super) fn in_field(self, path: impl ToString) -> Self {
        Self::InField { path: path.to_string(), cause: Box::new(self) }
    }
}
