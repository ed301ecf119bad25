//! Checks that the admission policies were in force for a Migration. Only they verify who wrote it
//! and its records, so without them neither is trusted.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::{Api, Client};
use osstream_api::policies::MIGRATION_POLICIES;
use osstream_api::v1alpha1::{Migration, MigrationPhase};

use super::status::Problem;

pub(super) const GROUP: &str = "admissionregistration.k8s.io";
pub(super) const POLICIES: &str = "validatingadmissionpolicies";
pub(super) const BINDINGS: &str = "validatingadmissionpolicybindings";

/// `None` if both policies have existed since before the Migration was created.
pub(super) async fn check(client: &Client, migration: &Migration) -> kube::Result<Option<Problem>> {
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
                "ValidatingAdmissionPolicy {name} is not in force, so the author's rights were not \
                 checked; apply the output of `osstream install`, then recreate this Migration"
            ),
            since if since > migration.metadata.creation_timestamp => format!(
                "this Migration is older than ValidatingAdmissionPolicy {name}, so its author's \
                 rights were not checked; delete it and create it again"
            ),
            Some(_) => continue,
        };
        return Ok(Some(Problem::new(MigrationPhase::Refused, "AuthorNotChecked", message)));
    }
    Ok(None)
}
