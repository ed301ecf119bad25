//! One object of Cluster API, reduced to the fields that osstream reads.

use serde_json::{Value, json};

use super::{ClusterApi, TEMPLATE_REFS, topology};
use crate::distribution::{EMULATED_VERSION, TABLES};
use crate::machine_template::{self, ImageFields};
use crate::merge_patch::only;
use crate::model::json::items;
use crate::model::{Key, ManifestError, Name, NodePool, ObjectRef, labels};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Cluster,
    ControlPlane,
    Deployment,
    MachineSet,
    Machine,
    MachinePool,
    HealthCheck,
    /// Of machines, or of their bootstrap configuration.
    Template,
    /// The ConfigMap with users' tables of distributions.
    Distributions,
    /// The ConfigMap that says where other providers' templates keep their image.
    ImageFields,
}

impl Role {
    /// `None` for a kind that is not Cluster API's, or that osstream does not read.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let (group, _) = api_version.split_once('/')?;
        Some(match (group.strip_suffix("cluster.x-k8s.io")?, kind) {
            ("", "Cluster") => Self::Cluster,
            ("", "MachineDeployment") => Self::Deployment,
            ("", "MachineSet") => Self::MachineSet,
            ("", "Machine") => Self::Machine,
            ("", "MachinePool") => Self::MachinePool,
            ("", "MachineHealthCheck") => Self::HealthCheck,
            ("controlplane.", _) if kind.ends_with("ControlPlane") => Self::ControlPlane,
            ("bootstrap.", _) if kind.ends_with("Template") => Self::Template,
            (_, _) if kind.ends_with("MachineTemplate") => Self::Template,
            _ => return None,
        })
    }

    /// Like [`Self::of`], and it also recognizes osstream's ConfigMaps by their names.
    pub fn of_manifest(manifest: &Value) -> Option<Self> {
        match (manifest["kind"].as_str()?, manifest["metadata"]["name"].as_str()) {
            ("ConfigMap", Some(TABLES)) => Some(Self::Distributions),
            ("ConfigMap", Some(machine_template::CONFIG_MAP)) => Some(Self::ImageFields),
            (kind, _) => Self::of(manifest["apiVersion"].as_str()?, kind),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterApiObject {
    pub object: ObjectRef,
    pub role: Role,
    /// The name of its Cluster. `None` for what any cluster of the namespace may use.
    pub cluster: Option<Name>,
    pub manifest: Value,
    pub(super) derive_pools: DerivePools,
}

/// Works out the pools that Cluster API's objects describe. The kind of pool supplies it when it
/// reads an object, so that a snapshot can keep its pools current without depending on that kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DerivePools(pub fn(&ClusterApi) -> Vec<NodePool>);

/// It is no part of an object's contents.
impl PartialEq for DerivePools {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Marks a manifest that a snapshot file holds only in part.
const WITHHELD: &str = "osstream.dev/withheld";
const API_SERVER_ARGUMENTS: &str =
    "/spec/kubeadmConfigSpec/clusterConfiguration/apiServer/extraArgs";
pub(crate) const NODE_REGISTRATION: &str = "/spec/template/spec/joinConfiguration/nodeRegistration";

impl ClusterApiObject {
    /// `None` for a kind that osstream does not read, and for an object that a NodePool has
    /// generated, since that NodePool is the pool to move.
    pub(crate) fn parse(
        manifest: Value,
        derive_pools: DerivePools,
    ) -> Result<Option<Self>, ManifestError> {
        let Some(role) = Role::of_manifest(&manifest) else { return Ok(None) };
        let text = |pointer: &str| manifest.pointer(pointer)?.as_str().filter(|t| !t.is_empty());
        let name = text("/metadata/name").ok_or(ManifestError::Missing("metadata.name"))?;
        let object = ObjectRef::new(
            text("/kind").unwrap_or_default(),
            text("/metadata/namespace").unwrap_or_default(),
            name,
        );
        let cluster = match role {
            Role::Cluster => Some(name),
            Role::ControlPlane | Role::Template | Role::Distributions | Role::ImageFields => None,
            _ => Some(text("/spec/clusterName").ok_or(ManifestError::Missing("spec.clusterName"))?),
        };
        let cluster = cluster.map(Name::from);
        let read = Self { object, role, cluster, manifest: trimmed(role, manifest), derive_pools };
        Ok(Some(read).filter(|read| !read.is_generated()))
    }

    /// Core reads no YAML, so the ConfigMap's values must have been parsed already.
    pub(crate) fn image_fields(&self) -> Result<ImageFields, machine_template::Error> {
        let mut tables =
            self.manifest["data"].as_object().into_iter().flat_map(|data| data.values());
        tables.try_fold(ImageFields::default(), ImageFields::with_table)
    }

    fn is_generated(&self) -> bool {
        let is_of_node_pool =
            self.label(labels::OWN_POOL).is_some() || self.owner("NodePool").is_some();
        self.annotation(labels::NODE_POOL).is_some()
            || self.manifest["spec"]["controlPlaneRef"]["kind"] == "HostedControlPlane"
            || (self.role == Role::Deployment && is_of_node_pool)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.manifest["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.manifest["metadata"]["annotations"][key].as_str()
    }

    pub fn cluster_key(&self) -> Option<Key> {
        Some(self.object.key().sibling(self.cluster.clone()?))
    }

    /// The key of its Cluster, if this object shows that to be a separate workload cluster.
    /// OpenShift also keeps a Cluster and MachineSets that describe the very cluster that holds
    /// them.
    pub fn workload_cluster(&self) -> Option<Key> {
        let spec = &self.manifest["spec"];
        self.cluster_key().filter(|_| match self.role {
            Role::Cluster => spec["topology"].is_object() || spec["controlPlaneRef"].is_object(),
            role => matches!(role, Role::Deployment | Role::MachinePool),
        })
    }

    /// The object that the reference at this JSON pointer names.
    pub fn referent(&self, pointer: &str) -> Option<ObjectRef> {
        let reference = self.manifest.pointer(pointer)?;
        let (kind, name) = (reference["kind"].as_str()?, reference["name"].as_str()?);
        Some(self.object.key().sibling(name).of_kind(kind))
    }

    pub(super) fn owner(&self, kind: &str) -> Option<&str> {
        let mut owners = self.manifest["metadata"]["ownerReferences"].as_array()?.iter();
        owners.find(|owner| owner["kind"] == kind)?["name"].as_str()
    }

    /// A Machine's node.
    pub fn node(&self) -> Option<Name> {
        self.manifest["status"]["nodeRef"]["name"].as_str().map(Name::from)
    }

    pub(super) fn is_control_plane(&self) -> bool {
        self.label("cluster.x-k8s.io/control-plane").is_some()
    }

    pub(super) fn machine_set(&self) -> Option<ObjectRef> {
        let name = self.owner("MachineSet").or(self.label("cluster.x-k8s.io/set-name"))?;
        Some(self.object.key().sibling(name).of_kind("MachineSet"))
    }

    /// The manifest for a snapshot file. Templates and topology variables can hold passwords, so a
    /// template keeps only its image and node registration, and variables become digests.
    pub fn without_secrets(&self, fields: &ImageFields) -> Value {
        let mut manifest = self.manifest.clone();
        match self.role {
            Role::Template => {
                let image = fields.get(&manifest).ok().flatten();
                let registration = ["taints", "kubeletExtraArgs"];
                let registration = registration.map(|field| format!("{NODE_REGISTRATION}/{field}"));
                let kept = registration.iter().map(String::as_str);
                let mut kept =
                    only(&manifest, ["/apiVersion", "/kind", "/metadata"].into_iter().chain(kept));
                json_patch::merge(&mut kept, &json!({"spec": {"template": {"spec": {}}}}));
                if let Some(image) = image
                    && fields.set(&mut kept, &image).is_err()
                {
                    // The image is nested in a list or another structure. Keep only the path to it.
                    kept["spec"] = leading_to(&manifest["spec"], &image).unwrap_or_default();
                }
                manifest = kept;
            }
            Role::Cluster => topology::withhold_variables(&mut manifest),
            _ => return manifest,
        }
        manifest[WITHHELD] = true.into();
        manifest
    }

    pub(crate) fn is_withheld(&self) -> bool {
        self.manifest[WITHHELD] == true
    }
}

fn leading_to(value: &Value, image: &str) -> Option<Value> {
    let kept: Value = match value {
        Value::String(text) => return text.ends_with(image).then(|| value.clone()),
        Value::Array(items) => items.iter().filter_map(|item| leading_to(item, image)).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(key, v)| Some((key, leading_to(v, image)?))).collect()
        }
        _ => return None,
    };
    (kept != json!([]) && kept != json!({})).then_some(kept)
}

/// Keeps only the fields that are read. Machines are many and change often, and a change to a
/// dropped field then costs neither memory nor a step of the engine.
fn trimmed(role: Role, manifest: Value) -> Value {
    const IDENTITY: [&str; 8] = [
        "/apiVersion",
        "/kind",
        "/metadata/name",
        "/metadata/namespace",
        "/metadata/labels",
        "/metadata/annotations",
        "/metadata/ownerReferences",
        "/spec/clusterName",
    ];
    const VERSIONS: [&str; 4] =
        ["/spec/version", "/spec/template/spec/version", "/status/version", "/status/versions"];
    let own: &[&str] = match role {
        Role::Cluster | Role::Deployment => return manifest,
        Role::Template => &["/spec"],
        Role::ControlPlane => &["/status/replicas"],
        Role::MachineSet => &[TEMPLATE_REFS[0]],
        Role::Machine => &["/status/nodeRef/name", "/status/nodeInfo/kubeletVersion"],
        Role::MachinePool => &["/status/replicas", "/status/nodeRefs"],
        Role::HealthCheck => &["/spec/selector"],
        Role::Distributions | Role::ImageFields => &["/data"],
    };
    let mut kept = only(&manifest, IDENTITY.into_iter().chain(VERSIONS).chain(own.iter().copied()));
    if let Some(held) = held_scale_up(&manifest).filter(|_| role == Role::MachineSet) {
        kept["status"]["conditions"] = json!([only(held, ["/type", "/status", "/message"])]);
    }
    if manifest[WITHHELD] == true {
        kept[WITHHELD] = true.into();
    }
    let emulated = manifest.pointer(API_SERVER_ARGUMENTS);
    if let Some(version) = emulated.and_then(|arguments| argument(arguments, "emulated-version")) {
        let annotations = json!({EMULATED_VERSION: version});
        json_patch::merge(&mut kept, &json!({"metadata": {"annotations": annotations}}));
    }
    kept
}

/// The condition in which a MachineSet or MachineDeployment says why it creates no Machine.
pub(crate) fn held_scale_up(manifest: &Value) -> Option<&Value> {
    let status = &manifest["status"];
    items(&status["conditions"]).chain(items(&status["v1beta2"]["conditions"])).find(|it| {
        it["type"] == "ScalingUp" && it["message"].as_str().is_some_and(|it| it.contains("blocked"))
    })
}

/// One of kubeadm's extra arguments, which are a map in `v1beta1` and a list since.
pub(crate) fn argument<'a>(arguments: &'a Value, name: &str) -> Option<&'a str> {
    match arguments {
        Value::Array(list) => list.iter().rfind(|entry| entry["name"] == name)?["value"].as_str(),
        map => map[name].as_str(),
    }
}

/// The version of a provider's kind that Cluster API uses, from the labels of its CRD.
pub fn contract_version(crd_labels: &Value) -> Option<&str> {
    let contracts = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
    let listed = contracts.into_iter().find_map(|contract| crd_labels[contract].as_str())?;
    // Kubernetes' order: stable over beta over alpha, and then by the numbers.
    let rank = |version: &&str| {
        let numbers = version.split(char::is_alphabetic).filter_map(|n| n.parse::<u32>().ok());
        let stage = ["alpha", "beta"].iter().position(|stage| version.contains(stage));
        (stage.unwrap_or(2), numbers.collect::<Vec<_>>())
    };
    listed.split('_').filter(|version| !version.is_empty()).max_by_key(rank)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contract_version_is_the_highest_of_the_newest_contract() {
        let old = json!({"cluster.x-k8s.io/v1beta1": "v1beta10_v2alpha1_v1beta2"});
        assert_eq!(contract_version(&old), Some("v1beta10"));
        let both =
            json!({"cluster.x-k8s.io/v1beta1": "v2", "cluster.x-k8s.io/v1beta2": "v1_v1beta1"});
        assert_eq!(contract_version(&both), Some("v1"));
        assert_eq!(contract_version(&json!({})), None);
    }
}
