//! The context that every hook receives, and the HTTP hook.

use osstream_core::migration::{Call, Outcome};
use osstream_core::policy::Endpoint;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Caller;
use crate::error::Error;

/// 64 bits tell apart all the runs that a namespace will ever hold.
const KEY_BYTES: usize = 8;

/// A wire format: fields may be added, but never changed.
pub(super) fn context(call: &Call) -> Value {
    json!({
        "migration": call.migration,
        "hook": call.hook.name,
        "when": call.hook.when,
        "pools": call.pools,
        "to": call.to,
        "stage": call.stage,
        "attempt": call.tries + 1,
        "nodes": call.nodes,
    })
}

/// The idempotency key of one run of a hook. It stays the same after a crash, in every release.
pub(super) fn run_key(call: &Call) -> String {
    let Call { hook, migration, stage, tries, nodes, .. } = call;
    let identity = json!([migration, hook.name, hook.when, stage, tries, nodes]).to_string();
    let hash = digest(&SHA256, identity.as_bytes());
    format!("osstream-{}-{}", hook.name, hex::encode(&hash.as_ref()[..KEY_BYTES]))
}

impl Caller {
    pub(super) async fn post_hook(&self, call: &Call, to: &Endpoint) -> Result<Outcome, Error> {
        let target = self.resolve(to).await?;
        let posted =
            target.post(&context(call), &run_key(call), call.hook.timeout.duration()).await;
        Ok(posted.map_or_else(|error| Outcome::Rejected(error.to_string()), |()| Outcome::Done))
    }
}
