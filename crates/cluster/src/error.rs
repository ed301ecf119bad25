//! The errors of requests to a cluster. None of them ever quotes a credential.

use osstream_core::migration::{Outcome, RecordError};
use osstream_core::model::{Key, Name};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the record asks to clone or resize a {0} that cannot be; it has been edited")]
    NotWritten(&'static str),
    #[error("{origin} cannot be used: {cause}")]
    Kubeconfig { origin: String, cause: String, fix: &'static str },
    #[error("{cluster} cannot be reached: {cause}")]
    Unreachable { cluster: String, cause: String },
    #[error("{cluster} does not accept your credentials")]
    Unauthorized { cluster: String },
    #[error("in {cluster} you may not {}", .denied.join("; "))]
    Forbidden { cluster: String, denied: Vec<String> },
    #[error("{cluster} refused to {request}: {cause}")]
    Refused { cluster: String, request: String, cause: String, is_transient: bool },
    #[error("{cluster} is the wrong cluster: {cause}")]
    WrongCluster { cluster: String, cause: String },
    #[error("the API server drops spec.osImageStream from NodePool {0}, so nothing was changed")]
    StreamDropped(Key),
    #[error(
        "pools of different kinds share the clusterName {0}, but their nodes join different clusters"
    )]
    SharedClusterName(Key),
    #[error("another osstream ({holder}) is driving this migration")]
    Driven { holder: String },
    #[error("ConfigMap {0}, the migration's record, was deleted or replaced")]
    RecordLost(Key),
    #[error("someone has edited the migration's record, so that it would {0}")]
    RecordEdited(String),
    #[error("ConfigMap {0} exists already")]
    RecordExists(Key),
    #[error("{endpoint} cannot be used: {cause}")]
    Endpoint { endpoint: String, cause: String },
    #[error("the operator may not call {0}")]
    OutOfReach(String),
    #[error("hook {hook} runs as ServiceAccount {account}, which does not exist")]
    NoAccount { hook: Name, account: Key },
    #[error("the operator may not act as ServiceAccount {0}")]
    NotImpersonating(Key),
    #[error("the cluster has no kind Migration")]
    NoOperator,
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error(transparent)]
    Decode(#[from] osstream_ingest::Error),
}

impl Error {
    /// What the user can do, where the message does not say it.
    pub fn fix(&self) -> Option<&'static str> {
        Some(match self {
            Self::Kubeconfig { fix, .. } => fix,
            Self::Unreachable { .. } => {
                "check the network and the kubeconfig's server; for a hosted cluster, \
                 --hosted-kubeconfig FILE takes another way in"
            }
            Self::RecordEdited(_) => {
                "find out who may write its ConfigMap, and undo the edit or run the command again \
                 to review the record"
            }
            Self::Unauthorized { .. } => "log in again",
            Self::Forbidden { .. } => {
                "ask for these permissions, or use a kubeconfig that has them"
            }
            Self::Refused { is_transient: true, .. } => "run the command again",
            Self::Refused { .. } => "correct what the server names, with --patch for a new pool",
            Self::WrongCluster { .. } => "check --kubeconfig, --context and --hosted-kubeconfig",
            Self::StreamDropped(_) => {
                "turn on HyperShift's OSStreams feature gate, and look for an admission webhook \
                 that removes the field"
            }
            Self::SharedClusterName(_) => {
                "keep the pools of each cluster in a namespace of their own"
            }
            Self::Driven { .. } => "let it run, or use `osstream pause` or `osstream rollback`",
            Self::RecordLost(_) => {
                "see `osstream status`; `osstream migrate` takes up the pool already made, but autoscaling is yours to restore"
            }
            Self::RecordExists(_) => "if it is a migration, run the command again; else rename it",
            Self::Endpoint { .. } => {
                "its Secret is beside the pool, and may hold `url`, `token` and `ca.crt`"
            }
            Self::OutOfReach(_) => "an administrator can allow it with the operator's --allow-url",
            Self::NoAccount { .. } => "create it, or name another",
            Self::NoOperator => "apply the output of `osstream install`, or leave out --detach",
            Self::NotWritten(_) | Self::NotImpersonating(_) | Self::Record(_) | Self::Decode(_) => {
                return None;
            }
        })
    }

    pub(crate) fn into_outcome(self) -> Outcome {
        match self.is_transient() {
            true => Outcome::Unknown(self.to_string()),
            false => Outcome::Rejected(self.to_string()),
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { is_transient: true, .. })
    }
}
