//! The Job that runs buildah, and the Secret that holds its files.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use osstream_api::machine_configuration::MachineOSBuild;
use osstream_layering::{Architecture, BuildStep, Site, digest_of};
use osstream_registry::Proxy;
use serde_json::{Value, json};

use super::Pass;
use super::access::{Registries, for_buildah};
use crate::requests::post_params;

/// An annotation, since a pool's name may be too long for a label.
pub(super) const POOL: &str = "osstream.dev/pool";
pub(super) const CONFIG_UID: &str = "osstream.dev/os-config-uid";
pub(super) const BUILD_UID: &str = "osstream.dev/os-build-uid";

const DIR: &str = "/run/osstream";
const STORAGE: &str = "/var/lib/containers";
/// One retry covers a brief outage of a package mirror. More would only delay the report of a
/// broken Containerfile. buildah retries pulls and pushes by itself.
const RETRIES: u32 = 1;
/// Ends a build that hangs or never finds a node. Compiling drivers takes well under an hour.
const DEADLINE_SECONDS: u32 = 2 * 3600;
/// A Job's name becomes a label of 63 characters, which also holds the hash and the architecture.
const LONGEST_PREFIX: usize = 40;

pub(super) fn site(registries: &Registries) -> Site {
    let (pull, push) =
        (for_buildah(registries.pull.settings()), for_buildah(registries.push.settings()));
    Site { dir: DIR.into(), pull, push }
}

/// The name of one architecture's Job, or of the index's. A replaced build gets new ones.
pub(super) fn name(build: &MachineOSBuild, part: Option<Architecture>) -> String {
    let pool = build.spec.machine_os_config.name.replace('.', "-");
    let hash = digest_of(build.metadata.uid.as_deref());
    format!("{pool:.LONGEST_PREFIX$}-{hash:.10}-{}", part.map_or("index", Architecture::name))
}

impl Pass<'_> {
    /// Creates what is missing of a Job and its Secret, and returns their name.
    pub(super) async fn start_job(
        &self,
        build: &MachineOSBuild,
        part: Option<Architecture>,
        site: &Site,
        steps: &[BuildStep],
    ) -> kube::Result<String> {
        let name = name(build, part);
        let labels = json!({
            "app.kubernetes.io/name": "osstream-build",
            CONFIG_UID: self.config.uid(),
            BUILD_UID: build.uid(),
        });
        let metadata = json!({
            "name": name,
            "labels": labels,
            "annotations": {POOL: self.config.name_any()},
            "ownerReferences": [build.owner_ref(&())],
        });
        let proxy = proxy_variables();
        let mut data = proxy.clone();
        for step in steps {
            data.extend(step.files.iter().map(|(file, text)| (key(step, file), text.clone())));
        }
        let secret = json!({"metadata": metadata, "immutable": true, "stringData": data});
        let image = &self.shared.context.settings.builder_image;
        let pod = pod(&name, image, part, site, steps, &Vec::from_iter(proxy.into_keys()));
        let job = json!({"metadata": metadata, "spec": {
            "backoffLimit": RETRIES,
            "activeDeadlineSeconds": DEADLINE_SECONDS,
            // A builder whose node is drained has not failed.
            "podFailurePolicy": {"rules": [{
                "action": "Ignore",
                "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
            }]},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }});
        let secret: Secret = serde_json::from_value(secret).map_err(kube::Error::SerdeError)?;
        let job: Job = serde_json::from_value(job).map_err(kube::Error::SerdeError)?;
        unless_exists(self.shared.builders().create(&post_params(), &secret).await)?;
        unless_exists(self.shared.builders().create(&post_params(), &job).await)?;
        Ok(name)
    }
}

fn unless_exists<T>(created: kube::Result<T>) -> kube::Result<()> {
    match created {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        created => created.map(drop),
    }
}

fn key(step: &BuildStep, file: &str) -> String {
    format!("{}.{file}", step.name)
}

/// The operator's proxy variables, in upper and lower case. They go through the Secret, since a URL
/// may hold a password.
fn proxy_variables() -> BTreeMap<String, String> {
    let Proxy { http, https, no_proxy } = Proxy::from_env();
    let no_proxy = (http.is_some() || https.is_some()).then_some(no_proxy);
    let mut variables = BTreeMap::new();
    for (name, value) in [("HTTP_PROXY", http), ("HTTPS_PROXY", https), ("NO_PROXY", no_proxy)] {
        for name in [name.to_owned(), name.to_ascii_lowercase()] {
            variables.extend(value.clone().map(|value| (name, value)));
        }
    }
    variables
}

/// Each step is a container that sees only its own files, so the one that runs the user's
/// instructions never has the secret that can push.
fn pod(
    secret: &str,
    image: &str,
    part: Option<Architecture>,
    site: &Site,
    steps: &[BuildStep],
    variables: &[String],
) -> Value {
    let mut volumes = vec![
        json!({"name": "storage", "emptyDir": {}}),
        json!({"name": "context", "emptyDir": {}}),
    ];
    let env = Vec::from_iter(variables.iter().map(
        |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}),
    ));
    let mut containers = Vec::new();
    for step in steps {
        let mut mounts = vec![
            json!({"name": "storage", "mountPath": STORAGE}),
            json!({"name": "context", "mountPath": site.context()}),
        ];
        if !step.files.is_empty() {
            let items =
                step.files.iter().map(|(file, _)| json!({"key": key(step, file), "path": file}));
            let source = json!({"secretName": secret, "items": Vec::from_iter(items)});
            volumes.push(json!({"name": step.name, "secret": source}));
            mounts.push(json!({"name": step.name, "mountPath": step.dir, "readOnly": true}));
        }
        containers.push(json!({
            "name": step.name,
            "image": image,
            "command": step.command,
            "env": env,
            "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}},
            // The pod's status then carries the digest, or the last lines of a step that failed.
            "terminationMessagePath": site.digest_file(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            // buildah mounts file systems and enters namespaces.
            "securityContext": {"privileged": true, "runAsUser": 0},
        }));
    }
    let last = containers.pop();
    let mut nodes = json!({"kubernetes.io/os": "linux"});
    if let Some(architecture) = part {
        nodes["kubernetes.io/arch"] = architecture.name().into();
    }
    json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "nodeSelector": nodes,
        "tolerations": [{"key": "kubernetes.io/arch", "operator": "Exists", "effect": "NoSchedule"}],
        "initContainers": containers,
        "containers": [last],
        "volumes": volumes,
    })
}
