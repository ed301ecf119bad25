//! What HyperShift wants a pool's machines to run: its stream rules and its rollout hash.

use serde_json::{Value, json};

use super::config::{payload_error, uses_runc};
use crate::object::{annotation, items, name, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct MachineSpec {
    pub version: String,
    pub stream: String,
    /// A change of this or of `template` starts a rollout.
    pub hash: String,
    pub hash_without_version: String,
    pub template: String,
    pub payload_error: Option<String>,
}

impl MachineSpec {
    /// `config` has the documents of the pool's ConfigMaps. Fails with the message for
    /// `ValidMachineConfig`.
    pub fn of(pool: &Value, config: &[Value], streams_gate: bool) -> Result<Self, String> {
        let (spec, version) = (&pool["spec"], version_of(pool).to_owned());
        let (before_5, runc) = (version.starts_with("4."), uses_runc(config));
        let default = if before_5 || runc { "rhel-9" } else { "rhel-10" };

        let pinned = spec["osImageStream"]["name"].as_str();
        let stream =
            match pinned {
                Some("rhel-10") if before_5 => {
                    return Err(format!("rhel-10 needs release 5.0 or later, not {version}"));
                }
                Some("rhel-10") if runc => return Err("rhel-10 has no runc".into()),
                Some(stream) => stream,
                None => (pool["status"]["osImageStream"]["name"].as_str())
                    .unwrap_or(if streams_gate { default } else { "rhel-9" }),
            };
        // Pinning the default leaves the hash alone, even where the nodes run something else.
        let term = pinned.filter(|stream| *stream != default).unwrap_or("");
        let (contents, platform) = (json!(config), &spec["platform"]);
        let boot_image = platform["aws"]["ami"].as_str().unwrap_or(stream);
        Ok(Self {
            stream: stream.to_owned(),
            hash: fnv(&format!("{contents}{version}{term}")),
            hash_without_version: fnv(&format!("{contents}{term}")),
            template: format!("{}-{}", name(pool), fnv(&format!("{platform}{boot_image}"))),
            payload_error: payload_error(config),
            version,
        })
    }
}

fn version_of(pool: &Value) -> &str {
    let tag = text(&pool["spec"]["release"]["image"]).rsplit(':').next().unwrap_or("");
    tag.split('-').next().unwrap_or("")
}

/// Fails with the message for `ValidReleaseImage`. Only minor versions are compared.
pub(super) fn check_release(cluster: &Value, pool: &Value) -> Result<(), String> {
    let (wanted, running) = (version_of(pool), text(&pool["status"]["version"]));
    let mut history = items(&cluster["status"]["version"]["history"]);
    let completed = history.find(|update| !update["completionTime"].is_null());
    let latest = completed.map_or(version_of(cluster), |update| text(&update["version"]));
    let is_checked =
        annotation(cluster, "hypershift.openshift.io/skip-release-image-validation").is_none();
    let cause = if minor(wanted).is_none() {
        "its manifest is unknown".to_owned()
    } else if is_checked && minor(wanted) < minor(running) {
        format!("no downgrade from {running} to {wanted} is supported")
    } else if is_checked && minor(wanted) > minor(latest) {
        format!("the latest version supported is {latest}, not {wanted}")
    } else {
        return Ok(());
    };
    Err(format!("Failed to get release image: {cause}"))
}

/// 5.0 counts as 4.23.
fn minor(version: &str) -> Option<u32> {
    let mut parts = version.split('.');
    let (major, minor) = (parts.next()?, parts.next()?.parse::<u32>().ok()?);
    Some(if major == "4" { minor } else { minor + 23 })
}

/// 32-bit FNV-1a.
fn fnv(text: &str) -> String {
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", text.bytes().fold(0x811c_9dc5, mix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{merged, node_pool, release_image};

    fn still_on_9(pin: Option<&str>) -> MachineSpec {
        let patch = json!({
            "spec": {"osImageStream": pin.map(|name| json!({"name": name}))},
            "status": {"osImageStream": {"name": "rhel-9"}},
        });
        MachineSpec::of(&merged(node_pool("old", 1), patch), &[], true).unwrap()
    }

    #[test]
    fn only_a_pin_that_differs_from_the_default_changes_the_hash() {
        assert_eq!(still_on_9(None).stream, "rhel-9");
        assert_eq!(still_on_9(None).hash, still_on_9(Some("rhel-10")).hash);
        assert_ne!(still_on_9(None).hash, still_on_9(Some("rhel-9")).hash);
    }

    #[test]
    fn rhel_10_needs_release_5_and_no_runc() {
        let pool = |version| {
            let release = json!({"image": release_image(version)});
            let spec = json!({"osImageStream": {"name": "rhel-10"}, "release": release});
            merged(node_pool("old", 1), json!({"spec": spec}))
        };
        assert!(MachineSpec::of(&pool("5.0.0"), &[], true).is_ok());
        assert!(MachineSpec::of(&pool("4.22.1"), &[], true).is_err());
        let runc = json!({"spec": {"containerRuntimeConfig": {"defaultRuntime": "runc"}}});
        assert!(MachineSpec::of(&pool("5.0.0"), &[runc], true).is_err());
    }
}
