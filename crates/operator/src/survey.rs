//! A survey finds out which kinds the cluster serves and whether the Machine Config Operator runs
//! it. That decides which controllers may run.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client};
use osstream_api::SINGLETON;

use crate::FeatureGates;
use crate::install::{Permission, Where};
use crate::kinds::{self, Kind};

pub(crate) const MCO_NAMESPACE: &str = osstream_core::boot_image::CONFIG_MAP_NAMESPACE;
const MCO_DEPLOYMENT: &str = "machine-config-operator";
const MCO_CLUSTER_OPERATOR: &str = "machine-config";

pub(crate) const PERMISSIONS: &[Permission] = &[
    Permission::new(Where::Cluster, "apps", "deployments", &["get"]).named(MCO_DEPLOYMENT),
    Permission::on(kinds::CLUSTER_OPERATOR, &["get"]).named(MCO_CLUSTER_OPERATOR),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Survey {
    gates: FeatureGates,
    served: BTreeSet<Kind>,
    /// The evidence that the Machine Config Operator is present, if it is.
    machine_config_operator: Option<&'static str>,
    /// Whether the OSImageStream kind exists and the operator may access it.
    standalone: bool,
}

/// Why a controller does not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Off {
    #[error(
        "the Machine Config Operator runs this cluster ({0}), so osstream leaves the \
         OSImageStream and the pools to it"
    )]
    MachineConfigOperatorPresent(&'static str),
    #[error(
        "the OSStreams gate is off, so no streams are published and pools have only the image in \
         ConfigMap {MCO_NAMESPACE}/machine-config-osimageurl"
    )]
    GateClosed,
    #[error(
        "osstream was installed without the OSImageStream kind or the right to write it; apply \
         the output of `osstream install --standalone`"
    )]
    NotStandalone,
    #[error("the cluster has no kind {}", .0.kind)]
    KindMissing(Kind),
    #[error("there is nothing for it to do")]
    NotNeeded,
}

impl Off {
    pub fn reason(self) -> &'static str {
        match self {
            Self::MachineConfigOperatorPresent(_) => "MachineConfigOperatorPresent",
            Self::GateClosed => "FeatureGateOff",
            Self::NotStandalone => "NotStandalone",
            Self::KindMissing(_) => "KindMissing",
            Self::NotNeeded => "NotNeeded",
        }
    }
}

impl Survey {
    /// Fails where it cannot tell: to guess that the Machine Config Operator is absent would give
    /// a cluster's OS two owners.
    pub async fn take(client: &Client, gates: FeatureGates) -> kube::Result<Self> {
        let served = served_kinds(client).await?;
        let machine_config_operator = find_machine_config_operator(client, &served).await?;
        let standalone = served.contains(&kinds::OS_IMAGE_STREAM)
            && match kinds::OS_IMAGE_STREAM.api(client).get_opt(SINGLETON).await {
                Err(kube::Error::Api(status)) if status.is_forbidden() => false,
                answer => answer.map(|_| true)?,
            };
        Ok(Self { gates, served, machine_config_operator, standalone })
    }

    pub fn serves(&self, kind: Kind) -> bool {
        self.served.contains(&kind)
    }

    pub fn needs(&self, kinds: &[Kind]) -> Result<(), Off> {
        kinds.iter().find(|kind| !self.serves(**kind)).map_or(Ok(()), |k| Err(Off::KindMissing(*k)))
    }

    pub fn needs_streams(&self) -> Result<(), Off> {
        self.gates.os_streams.then_some(()).ok_or(Off::GateClosed)
    }

    /// For every controller that writes OpenShift's kinds.
    pub fn needs_standalone(&self) -> Result<(), Off> {
        match self.machine_config_operator {
            Some(sign) => Err(Off::MachineConfigOperatorPresent(sign)),
            None => self.standalone.then_some(()).ok_or(Off::NotStandalone),
        }
    }
}

async fn served_kinds(client: &Client) -> kube::Result<BTreeSet<Kind>> {
    let mut served = BTreeSet::new();
    for api_version in BTreeSet::from(kinds::SURVEYED.map(Kind::api_version)) {
        let resources = match client.list_api_group_resources(&api_version).await {
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            list => list?.resources,
        };
        served.extend(kinds::SURVEYED.iter().filter(|kind| {
            kind.api_version() == api_version && resources.iter().any(|r| r.name == kind.plural)
        }));
    }
    Ok(served)
}

/// Any one sign is enough, since an operator that is scaled down or half installed comes back.
async fn find_machine_config_operator(
    client: &Client,
    served: &BTreeSet<Kind>,
) -> kube::Result<Option<&'static str>> {
    if served.contains(&kinds::CONTROLLER_CONFIG) {
        return Ok(Some("its kind ControllerConfig is installed"));
    }
    let operators = kinds::CLUSTER_OPERATOR.api(client);
    if served.contains(&kinds::CLUSTER_OPERATOR)
        && operators.get_metadata_opt(MCO_CLUSTER_OPERATOR).await?.is_some()
    {
        return Ok(Some("ClusterOperator machine-config exists"));
    }
    let deployments = Api::<Deployment>::namespaced(client.clone(), MCO_NAMESPACE);
    let deployment = deployments.get_metadata_opt(MCO_DEPLOYMENT).await?;
    Ok(deployment.map(|_| "Deployment machine-config-operator exists"))
}
