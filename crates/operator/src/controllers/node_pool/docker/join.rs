//! The files with which a kubelet joins by bootstrap token. They are those that `kubeadm join`
//! writes, and that the units of kind's images wait for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use kube::{Api, Client, ResourceExt};
use osstream_api::v1alpha1::{NodePool, Taint};
use osstream_core::node_image::Mode;
use osstream_ingest::read_documents;
use osstream_machine_config::ignition;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};

use super::POOL_UID;
use crate::conditions::Cause;
use crate::controllers::node_pool::inputs::{Config, config_map};
use crate::controllers::node_pool::provider::{INVALID, failed, short_digest};
use crate::requests::{post_params, unless_gone};

/// kubeadm lets this group ask for a kubelet's certificate, and approves the request.
const TOKEN_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
/// A token is deleted once used. This bounds the life of one whose machine never joins.
const TOKEN_LIFE: SignedDuration = SignedDuration::from_hours(1);
const CA_FILE: &str = "/etc/kubernetes/pki/ca.crt";
const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;

pub(super) struct File {
    path: String,
    mode: u32,
    body: Vec<u8>,
}

impl File {
    fn new(path: &str, mode: u32, body: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), mode, body: body.into() }
    }
}

/// How the cluster tells new nodes to reach it.
pub(super) struct JoinInfo {
    server: String,
    authority: Vec<u8>,
    kubelet_config: String,
}

impl JoinInfo {
    pub async fn read(client: &Client) -> Result<Self, Cause> {
        let info = config_map(client, "kube-public", "cluster-info").await?.unwrap_or_default();
        let published = info.get("kubeconfig").and_then(|text| {
            let kubeconfig = read_documents(text).ok()?.pop()?;
            let cluster = &kubeconfig["clusters"][0]["cluster"];
            let authority = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str()?);
            Some((cluster["server"].as_str()?.to_owned(), authority.ok()?))
        });
        let (server, authority) = published.ok_or_else(|| {
            let message = "ConfigMap kube-public/cluster-info has no kubeconfig with the server \
                           and its CA; `kubeadm init phase bootstrap-token` writes one";
            Cause::new("NoClusterInfo", message)
        })?;
        let shared = config_map(client, "kube-system", "kubelet-config").await?;
        let kubelet_config =
            shared.and_then(|mut data| data.remove("kubelet")).unwrap_or_else(|| {
                let config = json!({
                    "apiVersion": "kubelet.config.k8s.io/v1beta1",
                    "kind": "KubeletConfiguration",
                    "authentication": {"x509": {"clientCAFile": CA_FILE}},
                    "rotateCertificates": true,
                });
                config.to_string()
            });
        Ok(Self { server, authority, kubelet_config })
    }

    pub fn server_host(&self) -> &str {
        let address = self.server.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default();
        address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
    }

    pub fn files(&self, pool: &NodePool, mode: Mode, token: &str) -> Vec<File> {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "default", "cluster": {
                "server": self.server,
                "certificate-authority-data": BASE64_STANDARD.encode(&self.authority),
            }}],
            "users": [{"name": "bootstrap", "user": {"token": token}}],
            "contexts": [{"name": "default", "context": {"cluster": "default", "user": "bootstrap"}}],
            "current-context": "default",
        });
        let mut flags = vec![
            "--container-runtime-endpoint=unix:///run/containerd/containerd.sock".to_owned(),
            format!("--node-labels={POOL_UID}={}", pool.uid().unwrap_or_default()),
        ];
        // The CRD keeps quotes and spaces out of a taint.
        let spelled = |taint: &Taint| {
            format!("{}={}:{}", taint.key, taint.value.as_deref().unwrap_or_default(), taint.effect)
        };
        let taints: Vec<_> = pool.spec.taints.iter().map(spelled).collect();
        if !taints.is_empty() {
            flags.push(format!("--register-with-taints={}", taints.join(",")));
        }
        flags.extend(mode.kubelet_arguments().into_iter().map(String::from));
        let flags = format!("KUBELET_KUBEADM_ARGS=\"{}\"\n", flags.join(" "));
        vec![
            File::new(CA_FILE, PUBLIC, &*self.authority),
            File::new("/etc/kubernetes/bootstrap-kubelet.conf", PRIVATE, kubeconfig.to_string()),
            File::new("/var/lib/kubelet/config.yaml", PUBLIC, &*self.kubelet_config),
            File::new("/var/lib/kubelet/kubeadm-flags.env", PUBLIC, flags),
        ]
    }
}

/// The files of the pool's MachineConfigs. A container has no kernel or OS to set, and no Ignition
/// runs in it, so anything else is refused.
pub(super) fn configured_files(config: &Config) -> Result<Vec<File>, Cause> {
    let mut files = Vec::new();
    for document in config.machine_configs() {
        let refuse = |cause: String| {
            Cause::new(INVALID, format!("MachineConfig {}: {cause}", document.name))
        };
        let source = &document.spec["config"];
        ignition::canonical(Some(source).filter(|source| !source.is_null()))
            .map_err(|error| refuse(error.to_string()))?;
        let read = ignition::read(source).map_err(|error| refuse(error.to_string()))?;
        let extra = (other_field(&document.spec, &["config"]))
            .or(other_field(source, &["ignition", "storage"]))
            .or(other_field(&source["storage"], &["files"]))
            .or(read.refers_to_others.then_some("ignition.config"));
        if let Some(field) = extra {
            return Err(refuse(format!(
                "it sets {field}, and Docker nodes take only storage.files"
            )));
        }
        for (index, file) in read.files.into_iter().enumerate() {
            let entry = &source["storage"]["files"][index];
            let plain = ["path", "mode", "contents", "overwrite", "filesystem"];
            if let Some(field) = other_field(entry, &plain) {
                return Err(refuse(format!("{} sets {field}, which Docker nodes lack", file.path)));
            }
            let mode = entry["mode"].as_u64().and_then(|mode| mode.try_into().ok());
            let body = file.body.map_err(|error| refuse(format!("{}: {error}", file.path)))?;
            files.push(File::new(&file.path, mode.unwrap_or(PUBLIC), body));
        }
    }
    Ok(files)
}

/// The first field that has a non-empty value and is not in `known`.
fn other_field<'a>(object: &'a Value, known: &[&str]) -> Option<&'a str> {
    let unset = [json!(null), json!(false), json!(""), json!([]), json!({})];
    let mut fields = object.as_object()?.iter();
    let found =
        fields.find(|(key, value)| !known.contains(&key.as_str()) && !unset.contains(value));
    found.map(|(key, _)| key.as_str())
}

pub(super) fn archive(files: &[File]) -> Result<Vec<u8>, Cause> {
    let mut archive = tar::Builder::new(Vec::new());
    for File { path, mode, body } in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(*mode);
        header.set_size(body.len() as u64);
        let added = archive.append_data(&mut header, path.trim_start_matches('/'), &body[..]);
        added.map_err(|error| Cause::new(INVALID, format!("cannot write {path}: {error}")))?;
    }
    archive.into_inner().map_err(|error| Cause::new(INVALID, error))
}

pub(super) fn random_hex<const BYTES: usize>() -> Result<String, Cause> {
    let mut bytes = [0; BYTES];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map_err(|_| Cause::new("NoRandomness", "the system gives no random numbers"))?;
    Ok(hex::encode(bytes))
}

/// One machine's bootstrap token. Its ID follows from the machine's name, so it can be deleted
/// without the right to read Secrets.
pub(super) struct Token {
    secrets: Api<Secret>,
    id: String,
}

impl Token {
    pub fn of(client: &Client, machine: &str) -> Self {
        let id = short_digest(&json!(machine)).chars().take(6).collect();
        Self { secrets: Api::namespaced(client.clone(), "kube-system"), id }
    }

    pub async fn issue(&self, pool: &NodePool) -> Result<String, Cause> {
        self.revoke().await?;
        let secret = random_hex::<8>()?;
        let expiry = (Timestamp::now() + TOKEN_LIFE).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let data = [
            ("token-id", &*self.id),
            ("token-secret", &secret),
            ("expiration", &expiry),
            ("usage-bootstrap-authentication", "true"),
            ("auth-extra-groups", TOKEN_GROUP),
        ];
        let mut object = Secret {
            type_: Some("bootstrap.kubernetes.io/token".into()),
            string_data: Some(data.map(|(key, value)| (key.into(), value.into())).into()),
            ..Secret::default()
        };
        object.metadata.name = Some(self.name());
        object.labels_mut().insert(POOL_UID.into(), pool.uid().unwrap_or_default());
        self.secrets
            .create(&post_params(), &object)
            .await
            .map_err(failed("create a bootstrap token"))?;
        Ok(format!("{}.{secret}", self.id))
    }

    pub async fn revoke(&self) -> Result<(), Cause> {
        let deleted = self.secrets.delete(&self.name(), &DeleteParams::default()).await;
        unless_gone(deleted).map(drop).map_err(failed("delete a bootstrap token"))
    }

    fn name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::node_pool::inputs::{Document, MACHINE_CONFIG};

    #[test]
    fn only_plain_files_are_taken_from_a_machine_config() {
        let read = |spec| {
            configured_files(&Config(vec![Document {
                kind: MACHINE_CONFIG.into(),
                name: "a".into(),
                spec,
            }]))
        };
        let ignition = json!({"version": "3.5.0"});
        let with = |file| json!({"fips": false, "config": {"ignition": ignition, "storage": {"files": [file]}}});
        let files =
            read(with(json!({"path": "/etc/a", "mode": 0o755, "contents": {"source": "data:,b"}})));
        let file = &files.unwrap()[0];
        assert_eq!((&*file.path, file.mode, &*file.body), ("/etc/a", 0o755, &b"b"[..]));
        for (spec, words) in [
            (json!({"kernelArguments": ["quiet"]}), "it sets kernelArguments"),
            (
                json!({"config": {"ignition": ignition, "systemd": {"units": [{"name": "a.service"}]}}}),
                "it sets systemd",
            ),
            (with(json!({"path": "/a", "append": [{"source": "data:,b"}]})), "/a sets append"),
            (with(json!({"path": "/a", "contents": {"source": "https://a.example"}})), "/a: "),
        ] {
            let message = read(spec).err().unwrap().message;
            assert!(message.contains(words), "{message}");
        }
    }
}
