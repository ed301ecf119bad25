//! Finds Cluster API's kinds, its providers' kinds, and the workload cluster.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use osstream_api::v1alpha1::{NodePool, TemplateRef};
use osstream_cluster::{Error, Live};
use osstream_core::model::Key;
use osstream_core::model::cluster_api::contract_version;
use serde_json::json;

use super::objects::Objects;
use crate::conditions::Cause;
use crate::context::Context;
use crate::controllers::node_pool::provider::failed;
use crate::install::command_to_open;
use crate::kinds::{self, Kind};
use crate::requests::{error_message, unless_gone};
use crate::survey::Survey;

pub(super) const MISSING_CRD: &str = "MissingCRD";
const UNREACHABLE: &str = "ClusterUnreachable";
/// An unresponsive cluster must not occupy one of the controller's few concurrent reconciles for
/// minutes.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// MachineDeployment, MachineSet and Machine, in the newest version that is served.
pub(in crate::controllers::node_pool) fn served_kinds(survey: &Survey) -> Option<[Kind; 3]> {
    let deployment = kinds::MACHINE_DEPLOYMENTS.into_iter().find(|kind| survey.serves(*kind))?;
    let sibling = |kind, plural| Kind { kind, plural, ..deployment };
    Some([deployment, sibling("MachineSet", "machinesets"), sibling("Machine", "machines")])
}

pub(super) fn missing_crd(name: &str) -> Cause {
    Cause::new(MISSING_CRD, format!("the CRD {name} is not installed"))
}

/// The templates of a kind, in the version that Cluster API itself uses.
pub(super) async fn templates(
    client: &Client,
    namespace: &str,
    reference: &TemplateRef,
) -> Result<Objects, Cause> {
    // Cluster API's contract prescribes this name.
    let plural = format!("{}s", reference.kind.to_lowercase());
    let name = format!("{plural}.{}", reference.api_group);
    let (crds, action) =
        (Api::<CustomResourceDefinition>::all(client.clone()), format!("read the CRD {name}"));
    let metadata = unless_gone(crds.get_metadata(&name).await).map_err(failed(&action))?;
    let labels = json!(metadata.ok_or_else(|| missing_crd(&name))?.labels());
    let version = match contract_version(&labels) {
        Some(version) => version.to_owned(),
        None => {
            let versions = crds.get(&name).await.map_err(failed(&action))?.spec.versions;
            versions.into_iter().find(|version| version.storage).unwrap_or_default().name
        }
    };
    let kind = GroupVersionKind::gvk(&reference.api_group, &version, &reference.kind);
    Ok(Objects::new(client, Some(namespace), ApiResource::from_gvk_with_plural(&kind, &plural)))
}

pub(super) async fn has_cluster(context: &Context, pool: &NodePool) -> Result<bool, Cause> {
    let Some([deployment, ..]) = served_kinds(&context.survey) else { return Ok(false) };
    let kind = Kind { kind: "Cluster", plural: "clusters", ..deployment };
    let clusters =
        Objects::new(&context.client, pool.metadata.namespace.as_deref(), kind.resource());
    let cluster = clusters.find(&pool.spec.cluster_name).await?;
    Ok(cluster.is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_none()))
}

pub(super) async fn workload(context: &Context, pool: &NodePool) -> Result<Client, Cause> {
    let namespace = pool.namespace().unwrap_or_default();
    let key = Key::new(&*namespace, &*pool.spec.cluster_name);
    if !has_cluster(context, pool).await? {
        return Err(Cause::new(
            "InputMissing",
            format!("Cluster {key} does not exist, or is being deleted"),
        ));
    }
    let connection = Live::from_client(context.client.clone()).workload(&key).await;
    let connection = connection.map_err(|error| match error {
        Error::Kubeconfig { origin, cause, .. } if cause.contains("forbidden") => {
            let command = command_to_open(&namespace, &context.settings.namespace);
            let message = format!("{origin} may not be read; to allow it, run `{command}`");
            Cause::new("NamespaceNotOpened", message)
        }
        Error::Kubeconfig { origin, cause, .. } => {
            Cause::new(UNREACHABLE, format!("{origin} cannot be used: {cause}"))
        }
        error => Cause::new(UNREACHABLE, error),
    })?;
    let client = connection.client().clone();
    let answer = tokio::time::timeout(CONNECT_TIMEOUT, client.apiserver_version()).await;
    let cause = match answer {
        Ok(Ok(_)) => return Ok(client),
        Ok(Err(error)) => error_message(&error),
        Err(_) => "it does not answer".into(),
    };
    Err(Cause::new(UNREACHABLE, format!("cannot reach the API server of Cluster {key}: {cause}")))
}
