//! The Ignition configs of a machine's first boot.

use kube::ResourceExt;
use osstream_api::machine_configuration::{GROUP, MachineConfig, node_annotation};
use osstream_layering::ARCHITECTURES;
use ring::hmac;
use serde_json::{Map, Value, json};

use crate::contents::data_url_of;
use crate::ignition::{self, Invalid, Merged, NEWEST, inline_file};
use crate::keys;

const NODE_ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";
const ENCAPSULATED: &str = "/etc/ignition-machine-config-encapsulated.json";
const WHOLE_CONFIG: &str = "/etc/mcs-machine-config-content.json";
const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/kubeconfig";
const CLUSTER_CA: &str = "/etc/kubernetes/kubelet-ca.crt";
/// The secret with which a machine proves which pool it booted from.
pub const JOIN_KEY: &str = "/etc/osstream/join-key";

const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;
/// The oldest spec that OpenShift's boot images since 4.7 read. It has the headers for the token.
const POINTER_VERSION: &str = "3.2.0";

/// What a new machine gets besides its pool's rendered config.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// The pool's layered image, to boot in place of the stream's.
    pub layered_image: Option<&'a str>,
    /// The architectures that the layered image was built for. Only the machine knows its own.
    pub architectures: Option<&'a str>,
    /// The cosign keys, one of which must have signed the stream's images.
    pub signing_keys: Option<&'a str>,
    pub bootstrap_kubeconfig: Option<&'a [u8]>,
    pub cluster_ca: Option<&'a [u8]>,
    pub join_key: Option<&'a [u8]>,
}

/// What a node publishes in place of its [`JOIN_KEY`]. It is of no use to a node of another name.
pub fn join_proof(key: &[u8], node: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), node.as_bytes()))
}

/// The rendered Ignition config, plus the files that tell the node's agent which OS image to boot.
pub fn config(rendered: &MachineConfig, extras: Extras) -> Result<Value, Invalid> {
    let mut whole = MachineConfig { spec: rendered.spec.clone(), ..MachineConfig::default() };
    whole.metadata.name = Some(rendered.name_any());
    whole.metadata.annotations = rendered.metadata.annotations.clone();
    let mut encapsulated = whole.clone();
    encapsulated.spec.config = Some(json!({"ignition": {"version": NEWEST}}));
    if let Some(image) = extras.layered_image {
        encapsulated.spec.os_image_url = Some(image.into());
    }
    let json_file =
        |path, mode, value: Value| inline_file(path, mode, value.to_string().as_bytes());
    let own = vec![
        json_file(NODE_ANNOTATIONS, PUBLIC, node_annotations(rendered, extras)),
        json_file(ENCAPSULATED, PRIVATE, json!(encapsulated)),
        json_file(WHOLE_CONFIG, PRIVATE, json!(whole)),
    ];

    let mut config = ignition::canonical(rendered.spec.config.as_ref())?;
    // A kubeconfig or CA that a MachineConfig supplies takes precedence.
    let is_free = |file: &Value| {
        ignition::entries(&config["storage"]["files"]).all(|own| own["path"] != file["path"])
    };
    let credentials = [
        extras.bootstrap_kubeconfig.map(|body| inline_file(BOOTSTRAP_KUBECONFIG, PRIVATE, body)),
        extras.cluster_ca.map(|body| inline_file(CLUSTER_CA, PUBLIC, body)),
        extras.join_key.map(|body| inline_file(JOIN_KEY, PRIVATE, body)),
    ];
    let files: Vec<_> = credentials.into_iter().flatten().filter(is_free).chain(own).collect();
    let mut merged = Merged::default();
    merged.add(config.take());
    merged.add(json!({"storage": {"files": files}}));
    Ok(merged.finish())
}

fn node_annotations(rendered: &MachineConfig, extras: Extras) -> Value {
    let (name, layered_image) = (rendered.metadata.name.as_deref(), extras.layered_image);
    let stream = rendered.annotations().get(keys::STREAM).map(String::as_str);
    let annotations = [
        (format!("{GROUP}/currentConfig"), name),
        (format!("{GROUP}/desiredConfig"), name),
        (format!("{GROUP}/firstPivotConfig"), name),
        (format!("{GROUP}/state"), Some("Done")),
        (format!("{GROUP}/currentImage"), layered_image),
        (format!("{GROUP}/desiredImage"), layered_image),
        ("osstream.dev/current-stream".into(), stream),
        ("osstream.dev/desired-stream".into(), stream),
        (ARCHITECTURES.into(), extras.architectures),
        (node_annotation::SIGNING_KEYS.into(), extras.signing_keys),
    ];
    let set = annotations.into_iter().filter_map(|(key, value)| Some((key, value?.into())));
    set.collect::<Map<_, _>>().into()
}

/// The small config that a machine is started with. It holds the URL of the full config, and stays
/// the same when that changes. Without `ca`, the machine's own trusted CAs apply.
pub fn pointer(url: &str, token: &str, ca: Option<&[u8]>) -> Value {
    let header = json!({"name": "Authorization", "value": format!("Bearer {token}")});
    let mut ignition = json!({
        "version": POINTER_VERSION,
        "config": {"merge": [{"source": url, "httpHeaders": [header]}]},
    });
    if let Some(ca) = ca {
        ignition["security"]["tls"]["certificateAuthorities"] =
            json!([{"source": data_url_of(ca)}]);
    }
    json!({"ignition": ignition})
}
