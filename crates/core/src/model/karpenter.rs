//! Karpenter's NodeClaims and node classes. Its NodePools are read as [`super::NodePool`].

use std::sync::Arc;

use serde_json::{Value, json};

use super::json::text;
use super::{Node, ObjectRef, Snapshot};

/// The label, on a node and its claim, whose value is the NodePool's name.
pub const POOL: &str = "karpenter.sh/nodepool";
/// The annotation, on a NodePool and its claims, with the hash of the pool's template.
pub const HASH: &str = "karpenter.sh/nodepool-hash";

/// An API version, a kind and its plural.
pub type Resource = (&'static str, &'static str, &'static str);

pub const NODE_POOLS: Resource = ("karpenter.sh/v1", "NodePool", "nodepools");
pub const CLAIMS: Resource = ("karpenter.sh/v1", "NodeClaim", "nodeclaims");
/// The last is of Karpenter's own provider for tests.
pub const CLASSES: [Resource; 3] = [
    ("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses"),
    ("karpenter.azure.com/v1beta1", "AKSNodeClass", "aksnodeclasses"),
    ("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "kwoknodeclasses"),
];

/// What checks look for in a class's user data. A snapshot keeps these, and nothing else of it.
const USER_DATA_WORDS: [&str; 17] = [
    "#!",
    "#cloud-config",
    "MIME-Version",
    "[settings",
    "node.eks.aws",
    "/etc/eks/bootstrap.sh",
    "--kubelet-extra-args",
    "kubelet-config.json",
    "amazon-linux-extras",
    "python2",
    "docker",
    "eth0",
    "unified_cgroup_hierarchy=0",
    "io.containerd.runc.v1",
    "io.containerd.runtime.v1.linux",
    "io.containerd.grpc.v1.cri",
    "cri-containerd-",
];

/// Those of the words that are in a class's user data, outside of comments.
pub(crate) fn words_in_user_data(class: &Value) -> Vec<&'static str> {
    let lines = class["spec"]["userData"].as_str().unwrap_or_default().lines().map(str::trim);
    let has = |word: &&str| match word.starts_with('#') {
        true => lines.clone().any(|line| line.starts_with(word)),
        false => lines.clone().any(|line| !line.starts_with('#') && line.contains(word)),
    };
    USER_DATA_WORDS.into_iter().filter(has).collect()
}

/// The label, on a node and its claim, whose value is the name of its class of this kind.
pub fn class_label((api_version, kind, _): Resource) -> String {
    format!("{}/{}", api_version.split('/').next().unwrap_or_default(), kind.to_lowercase())
}

/// A NodeClaim or a node class.
#[derive(Clone, Debug, PartialEq)]
pub struct KarpenterObject {
    pub object: ObjectRef,
    pub manifest: Value,
}

impl KarpenterObject {
    /// `None` for any other kind.
    pub fn of(manifest: &Value) -> Option<Self> {
        let (_, kind, _) =
            CLASSES.into_iter().chain([CLAIMS]).find(|it| manifest["kind"] == it.1)?;
        let object = ObjectRef::cluster_scoped(kind, text(&manifest["metadata"]["name"])?);
        let mut unread = json!({"metadata": {"managedFields": null}});
        if kind == CLAIMS.1 {
            unread["spec"] = json!({"requirements": null, "resources": null});
            unread["status"] = json!({"capacity": null, "allocatable": null});
        }
        let mut manifest = manifest.clone();
        json_patch::merge(&mut manifest, &unread);
        Some(Self { object, manifest })
    }

    pub fn without_secrets(mut self) -> Value {
        if self.manifest["spec"]["userData"].is_string() {
            self.manifest["spec"]["userData"] =
                words_in_user_data(&self.manifest).join("\n").into();
        }
        self.manifest
    }

    pub fn is_deleting(&self) -> bool {
        !self.manifest["metadata"]["deletionTimestamp"].is_null()
    }

    /// The class that a claim was made from.
    pub fn class(&self) -> &str {
        self.manifest["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default()
    }

    /// The node of a claim.
    pub fn node(&self) -> Option<&str> {
        self.manifest["status"]["nodeName"].as_str()
    }
}

impl Node {
    /// False until Karpenter has seen the startup taints of one of its nodes go.
    pub(crate) fn is_initialized(&self) -> bool {
        self.labels.get(POOL).is_none() || self.labels.get("karpenter.sh/initialized").is_some()
    }
}

impl Snapshot {
    /// The NodeClaims of a NodePool.
    pub fn claims_of<'a>(
        &'a self,
        pool: &'a str,
    ) -> impl Iterator<Item = &'a Arc<KarpenterObject>> {
        self.karpenter.values().filter(move |it| {
            *it.object.kind == *CLAIMS.1 && it.manifest["metadata"]["labels"][POOL] == pool
        })
    }

    /// The manifest of one of Karpenter's objects.
    pub fn manifest_of(&self, object: &ObjectRef) -> Option<&Value> {
        let pool = || self.node_pools.get(&object.key()).filter(|pool| pool.manifest.is_object());
        match *object.kind == *NODE_POOLS.1 {
            true => pool().map(|pool| &pool.manifest),
            false => self.karpenter.get(object).map(|it| &it.manifest),
        }
    }
}
