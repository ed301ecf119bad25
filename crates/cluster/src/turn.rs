//! The Lease by which the moves of one cluster take turns to evict.

use http::Method;
use jiff::Timestamp;
use osstream_core::migration::Outcome;
use osstream_core::model::{Key, Name};
use serde_json::{Value, json};

use crate::actions::{Executor, outcome};
use crate::error::Error;
use crate::query::LEASES;

/// Every cluster has it.
pub(crate) const NAMESPACE: &str = "kube-system";
pub(crate) const NAME: &str = "osstream-evictions";

impl Executor {
    pub async fn take_turn(&self, holder: &str, expired: Option<&Name>) -> Result<Outcome, Error> {
        let (method, path, mut lease) = match self.read_turn().await? {
            Some(lease) => (Method::PUT, path(), lease),
            None => {
                let lease = json!({"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": {"name": NAME}});
                (Method::POST, LEASES.path(NAMESPACE), lease)
            }
        };
        let version = Name::from(lease["metadata"]["resourceVersion"].as_str().unwrap_or_default());
        let other = lease["spec"]["holderIdentity"].as_str().filter(|other| *other != holder);
        if let Some(other) = other.filter(|_| expired != Some(&version)) {
            return Ok(Outcome::Held { by: other.into(), version });
        }
        lease["spec"] =
            json!({"holderIdentity": holder, "renewTime": format!("{:.6}", Timestamp::now())});
        Ok(outcome(&self.guest.send(method, &path, Some(&lease)).await?))
    }

    /// Lets the next move start at once. If this fails, the Lease runs out.
    pub async fn end_turn(&self, holder: &str) -> Result<(), Error> {
        let lease = self.read_turn().await?;
        if let Some(lease) = lease.filter(|lease| lease["spec"]["holderIdentity"] == holder) {
            let options =
                json!({"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}});
            self.guest.send(Method::DELETE, &path(), Some(&options)).await?;
        }
        Ok(())
    }

    async fn read_turn(&self) -> Result<Option<Value>, Error> {
        self.guest.get(&path(), &format!("get Lease {NAMESPACE}/{NAME}")).await
    }
}

fn path() -> String {
    LEASES.object_path(&Key::new(NAMESPACE, NAME))
}
