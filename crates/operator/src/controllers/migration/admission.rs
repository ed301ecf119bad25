//! The admission policies vouch for a Migration's author and for its records. Without them,
//! neither is believed.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::{Api, Client};
use osstream_api::policies::MIGRATION_POLICIES;
use osstream_api::v1alpha1::{Migration, MigrationPhase};

use super::status::Trouble;

pub(super) const GROUP: &str = "admissionregistration.k8s.io";
pub(super) const POLICIES: &str = "validatingadmissionpolicies";
pub(super) const BINDINGS: &str = "validatingadmissionpolicybindings";

/// `None` if both policies have stood since before the Migration was made.
pub(super) async fn doubt(client: &Client, migration: &Migration) -> kube::Result<Option<Trouble>> {
    let policies = Api::<ValidatingAdmissionPolicy>::all(client.clone());
    let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(client.clone());
    for name in MIGRATION_POLICIES {
        let (policy, binding) =
            futures::try_join!(policies.get_metadata_opt(name), bindings.get_metadata_opt(name))?;
        let since = policy.zip(binding).and_then(|(policy, binding)| {
            policy.metadata.creation_timestamp.max(binding.metadata.creation_timestamp)
        });
        let message = match since {
            None => format!(
                "ValidatingAdmissionPolicy {name} is not in force, so nothing vouches for the \
                 author; apply the output of `osstream install`, then create this Migration anew"
            ),
            since if since > migration.metadata.creation_timestamp => format!(
                "this Migration is older than ValidatingAdmissionPolicy {name}, so nothing vouches \
                 for its author; delete it and create it anew"
            ),
            Some(_) => continue,
        };
        return Ok(Some(Trouble::new(MigrationPhase::Refused, "AuthorNotChecked", message)));
    }
    Ok(None)
}
