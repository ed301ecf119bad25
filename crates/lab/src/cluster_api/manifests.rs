//! Small valid objects of the Cluster `clusters/demo`, in either version.

use serde_json::{Value, json};

use super::{CLUSTER_LABEL, DEPLOYMENT_LABEL, Version};
use crate::Kind;
use crate::manifest::{CLUSTER_NAME, CLUSTERS, merged};

const KUBERNETES: &str = "v1.34.0";
const CLASS: &str = "standard";

/// The Secret through which Cluster API and osstream reach the workload cluster.
pub(crate) fn kubeconfig_secret(kubeconfig: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
        "metadata": {
            "namespace": CLUSTERS, "name": format!("{CLUSTER_NAME}-kubeconfig"),
            "labels": {CLUSTER_LABEL: CLUSTER_NAME},
        },
        "stringData": {"value": kubeconfig},
    })
}

pub(super) fn object(of: Kind, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": CLUSTERS, "name": name});
    json!({"apiVersion": of.api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

impl Version {
    pub fn reference(self, to: Kind, kind: &str, name: &str) -> Value {
        let group = to.api_version.split('/').next();
        match self {
            Self::V1Beta1 => json!({"apiVersion": to.api_version, "kind": kind, "name": name}),
            Self::V1Beta2 => json!({"apiGroup": group, "kind": kind, "name": name}),
        }
    }

    /// The Cluster. The control plane that it refers to, [`Self::control_plane`], need not exist.
    pub fn cluster(self) -> Value {
        let plane = self.reference(self.control_planes(), "KubeadmControlPlane", "demo-cp");
        object(self.clusters(), "Cluster", CLUSTER_NAME, json!({"controlPlaneRef": plane}))
    }

    pub fn control_plane(self, version: &str) -> Value {
        object(self.control_planes(), "KubeadmControlPlane", "demo-cp", json!({"version": version}))
    }

    /// A patch for the Cluster. The stand-in's one class takes its image from the variable `image`.
    pub fn topology(self, image: &str, entries: &[Value]) -> Value {
        let mut topology = json!({
            "version": KUBERNETES,
            "variables": [{"name": "image", "value": image}],
            "workers": {"machineDeployments": entries},
        });
        match self {
            Self::V1Beta1 => topology["class"] = json!(CLASS),
            Self::V1Beta2 => topology["classRef"] = json!({"name": CLASS}),
        }
        json!({"spec": {"topology": topology}})
    }

    /// A Cluster with that topology, after the ClusterClass and the templates that it needs. The
    /// class of its entries is `worker`.
    pub(crate) fn cluster_with_class(self, image: &str, entries: &[Value]) -> Vec<Value> {
        let empty = json!({"template": {"spec": {}}});
        let mut objects = vec![
            object(self.docker_clusters(), "DockerClusterTemplate", CLASS, empty.clone()),
            object(self.control_planes(), "KubeadmControlPlaneTemplate", CLASS, empty),
            self.machine_template(CLASS, "images.invalid/default"),
            self.bootstrap_template(CLASS, "class=standard"),
        ];
        let field = if self == Self::V1Beta1 { "ref" } else { "templateRef" };
        let [infrastructure, plane, machine, bootstrap] = std::array::from_fn(|index| {
            let template = &objects[index];
            json!({field: {"apiVersion": template["apiVersion"], "kind": template["kind"], "name": CLASS}})
        });
        let selector = json!({
            "apiVersion": self.machine_templates().api_version, "kind": "DockerMachineTemplate",
            "matchResources": {"machineDeploymentClass": {"names": ["worker"]}},
        });
        let patch = json!({
            "op": "add", "path": "/spec/template/spec/customImage", "valueFrom": {"variable": "image"},
        });
        let mut worker = json!({"infrastructure": machine, "bootstrap": bootstrap});
        if self == Self::V1Beta1 {
            worker = json!({"template": worker});
        }
        let class = json!({
            "infrastructure": infrastructure, "controlPlane": plane,
            "workers": {"machineDeployments": [merged(worker, json!({"class": "worker"}))]},
            "variables": [{"name": "image", "required": true, "schema": {"openAPIV3Schema": {"type": "string"}}}],
            "patches": [{"name": "image", "definitions": [{"selector": selector, "jsonPatches": [patch]}]}],
        });
        let cluster = object(self.clusters(), "Cluster", CLUSTER_NAME, json!({}));
        objects.push(object(self.clusters(), "ClusterClass", CLASS, class));
        objects.push(merged(cluster, self.topology(image, entries)));
        objects
    }

    pub fn machine_template(self, name: &str, image: &str) -> Value {
        let spec = json!({"template": {"spec": {"customImage": image}}});
        object(self.machine_templates(), "DockerMachineTemplate", name, spec)
    }

    /// `node_labels` is the kubelet's flag, such as `tier=front`.
    pub fn bootstrap_template(self, name: &str, node_labels: &str) -> Value {
        let arguments = match self {
            Self::V1Beta1 => json!({"node-labels": node_labels}),
            Self::V1Beta2 => json!([{"name": "node-labels", "value": node_labels}]),
        };
        let join = json!({"nodeRegistration": {"kubeletExtraArgs": arguments}});
        let spec = json!({"template": {"spec": {"joinConfiguration": join}}});
        object(self.bootstrap_templates(), "KubeadmConfigTemplate", name, spec)
    }

    /// A MachineDeployment that uses the machine and bootstrap templates of the same name.
    pub fn deployment(self, name: &str, replicas: usize) -> Value {
        let labels = json!({CLUSTER_LABEL: CLUSTER_NAME, DEPLOYMENT_LABEL: name});
        let config = self.reference(self.bootstrap_templates(), "KubeadmConfigTemplate", name);
        let machine = self.reference(self.machine_templates(), "DockerMachineTemplate", name);
        let spec = json!({
            "clusterName": CLUSTER_NAME,
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {
                "clusterName": CLUSTER_NAME,
                "version": KUBERNETES,
                "bootstrap": {"configRef": config},
                "infrastructureRef": machine,
            }},
        });
        object(self.deployments(), "MachineDeployment", name, spec)
    }
}
