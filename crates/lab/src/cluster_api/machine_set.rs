//! A MachineDeployment's MachineSets, and the Machines that are made from them.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use serde_json::{Value, json};

use super::{CLUSTER_LABEL, Controller, DEPLOYMENT_LABEL, SET_LABEL};
use crate::Kind;
use crate::manifest::merged;
use crate::object::*;

/// Where a Machine refers to its providers' objects, and a template to their templates.
pub(super) const REFERENCES: [&str; 2] = ["/infrastructureRef", "/bootstrap/configRef"];

/// A new MachineSet is made for each change that a machine cannot take in place.
pub(super) fn set_name(deployment: &Value) -> String {
    let machine = &deployment["spec"]["template"]["spec"];
    let fields = ["infrastructureRef", "bootstrap", "version", "failureDomain"];
    format!("{}-{}", name(deployment), digest(fields.map(|field| &machine[field])))
}

pub(super) fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:05x}", hasher.finish() & 0xfffff)
}

/// A patch for `metadata`.
pub(super) fn owned_by(owner: &Value) -> Value {
    json!({"ownerReferences": [{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner),
        "uid": uid(owner), "controller": true,
    }]})
}

/// The MachineSet that the deployment's template asks for.
pub(super) fn set_for(deployment: &Value, set: &str, replicas: usize) -> Value {
    let spec = &deployment["spec"];
    let labels = json!({CLUSTER_LABEL: spec["clusterName"], DEPLOYMENT_LABEL: name(deployment)});
    let template = merged(spec["template"].clone(), json!({"metadata": {"labels": labels}}));
    let metadata = json!({
        "namespace": namespace(deployment), "name": set, "labels": template["metadata"]["labels"],
        "annotations": deployment["metadata"]["annotations"],
    });
    json!({
        "apiVersion": deployment["apiVersion"], "kind": "MachineSet",
        "metadata": merged(owned_by(deployment), metadata),
        "spec": {
            "clusterName": spec["clusterName"], "replicas": replicas, "selector": spec["selector"],
            "template": template,
        },
    })
}

/// What a Machine takes from its MachineSet without being replaced.
pub(super) fn changes_in_place(set: &Value) -> Value {
    let template = &set["spec"]["template"];
    let (metadata, spec) = (&template["metadata"], &template["spec"]);
    json!({
        "metadata": merged(metadata.clone(), json!({"labels": {SET_LABEL: name(set)}})),
        "spec": {"deletion": spec["deletion"], "nodeDrainTimeout": spec["nodeDrainTimeout"]},
    })
}

impl Controller {
    pub(super) fn template_kind(&self, reference: &Value) -> Kind {
        match text(&reference["kind"]) {
            "DevMachineTemplate" => self.version.dev_machine_templates(),
            "KubeadmConfigTemplate" => self.version.bootstrap_templates(),
            _ => self.version.machine_templates(),
        }
    }

    /// Each of the set's [`REFERENCES`] with its template, or else which template is missing.
    pub(super) async fn templates(
        &self,
        set: &Value,
    ) -> Result<Result<Vec<(&'static str, Value)>, String>> {
        let mut templates = Vec::new();
        for pointer in REFERENCES {
            let Some(reference) = set["spec"]["template"]["spec"].pointer(pointer) else {
                continue;
            };
            let key = format!("{}/{}", namespace(set), text(&reference["name"]));
            match self.management.find(self.template_kind(reference), &key).await? {
                Some(template) => templates.push((pointer, template)),
                None => return Ok(Err(format!("{} does not exist", text(&reference["kind"])))),
            }
        }
        Ok(Ok(templates))
    }

    pub(super) async fn make_machine(
        &mut self,
        set: &Value,
        templates: &[(&str, Value)],
    ) -> Result<()> {
        let identity = json!({"namespace": namespace(set), "name": self.unique(name(set))});
        let mut spec = set["spec"]["template"]["spec"].clone();
        for (pointer, template) in templates {
            let (of, kind) = match text(&template["kind"]) {
                "KubeadmConfigTemplate" => (self.version.bootstrap_configs(), "KubeadmConfig"),
                _ => (self.version.docker_machines(), "DockerMachine"),
            };
            let part = json!({
                "apiVersion": of.api_version, "kind": kind, "metadata": identity,
                "spec": template["spec"]["template"]["spec"],
            });
            let part = self.management.create(&part).await?;
            if let Some(reference) = spec.pointer_mut(pointer) {
                *reference = self.version.reference(of, kind, name(&part));
            }
        }
        let mut metadata = merged(identity, owned_by(set));
        metadata["finalizers"] = json!(["machine.cluster.x-k8s.io"]);
        let machine = json!({
            "apiVersion": set["apiVersion"], "kind": "Machine", "metadata": metadata, "spec": spec,
        });
        self.management.create(&merged(machine, changes_in_place(set))).await.map(drop)
    }
}
