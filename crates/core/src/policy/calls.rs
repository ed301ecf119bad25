//! What a migration calls: hooks, and the addresses of hooks, queries and notifications.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Error, Seconds, is_default};
use crate::model::{Name, is_dns_label};

/// A hook's name is part of its Jobs' names, which are limited to 63 characters.
pub(super) const LONGEST_NAME: usize = 30;

/// Where to send a request. A URL that contains a credential belongs in the Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Endpoint {
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// A Secret in the record's namespace, with any of the keys `url`, `token` and `ca.crt`.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<Name>,
}

impl Endpoint {
    pub(super) fn validate(&self) -> Result<(), Error> {
        let Some(url) = &self.url else {
            return self.secret.as_ref().map(drop).ok_or(Error::NoUrl);
        };
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        match rest.and_then(|rest| rest.split(['/', '?', '#']).next()) {
            None | Some("") => Err(Error::BadUrl),
            Some(authority) if authority.contains('@') => Err(Error::CredentialsInUrl),
            Some(_) => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Moment {
    BeforeStage,
    BeforeNode,
    AfterNode,
    AfterStage,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BeforeStage => "before stage",
            Self::BeforeNode => "before node",
            Self::AfterNode => "after node",
            Self::AfterStage => "after stage",
        })
    }
}

/// A Job or an HTTP call around a stage or node. Exactly one of `job` and `http` must be set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hook {
    pub name: Name,
    pub when: Moment,
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<HookJob>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub http: Option<Endpoint>,
    #[serde(default = "Hook::default_timeout")]
    pub timeout: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct HookJob {
    pub image: String,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    pub service_account_name: Name,
    /// Pod Security's `restricted` level requires a user other than root.
    #[serde(skip_serializing_if = "is_default")]
    pub run_as_user: Option<u32>,
}

impl Hook {
    /// Time to pull an image and run a short script.
    fn default_timeout() -> Seconds {
        Seconds(10 * 60)
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        if self.name.len() > LONGEST_NAME || !is_dns_label(&self.name) {
            return Err(Error::BadHookName);
        }
        match (&self.job, &self.http) {
            _ if self.timeout.0 == 0 => Err(Error::ZeroHookTimeout),
            (Some(job), None) if job.image.is_empty() || job.service_account_name.is_empty() => {
                Err(Error::IncompleteJob)
            }
            (Some(_), None) => Ok(()),
            (None, Some(http)) => http.validate().map_err(|cause| cause.in_field("http")),
            _ => Err(Error::AmbiguousHook),
        }
    }
}
