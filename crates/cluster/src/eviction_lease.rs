//! The Lease that lets only one migration of a cluster evict pods at a time.

use osstream_core::migration::Outcome;
use osstream_core::model::{Key, Name};
use serde_json::json;

use crate::actions::{Executor, outcome};
use crate::error::Error;
use crate::lease::object::{LeaseObject, holder_of, micro_time};

/// A namespace that every cluster has.
pub(crate) const NAMESPACE: &str = "kube-system";
pub(crate) const NAME: &str = "osstream-evictions";

impl Executor {
    pub async fn take_eviction_lease(
        &self,
        holder: &str,
        expired: Option<&Name>,
    ) -> Result<Outcome, Error> {
        let object = self.eviction_lease();
        let mut lease = object.read().await?.unwrap_or_else(|| object.blank());
        let version = Name::from(lease["metadata"]["resourceVersion"].as_str().unwrap_or_default());
        let other = holder_of(&lease).filter(|other| *other != holder);
        if let Some(other) = other.filter(|_| expired != Some(&version)) {
            return Ok(Outcome::Held { by: other.into(), version });
        }
        lease["spec"] = json!({"holderIdentity": holder, "renewTime": micro_time()});
        Ok(outcome(&object.write(&lease).await?))
    }

    /// Deletes the Lease, so that the next migration need not wait for it to expire.
    pub async fn release_eviction_lease(&self, holder: &str) -> Result<(), Error> {
        self.eviction_lease().delete_if_held_by(holder).await
    }

    fn eviction_lease(&self) -> LeaseObject<'_> {
        LeaseObject { connection: &self.guest, key: Key::new(NAMESPACE, NAME) }
    }
}
