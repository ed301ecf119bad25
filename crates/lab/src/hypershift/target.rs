//! What HyperShift wants a pool's machines to run: its stream rules and its rollout hash.

use serde_json::Value;

use crate::object::{name, text};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct MachineSpec {
    pub version: String,
    pub stream: String,
    /// A change of this or of `template` starts a rollout.
    pub hash: String,
    pub hash_without_version: String,
    pub template: String,
}

impl MachineSpec {
    /// `config` is the text of the pool's ConfigMaps. Fails with the message for
    /// `ValidMachineConfig`.
    pub fn of(pool: &Value, config: &str, streams_gate: bool) -> Result<Self, String> {
        let spec = &pool["spec"];
        let tag = text(&spec["release"]["image"]).rsplit(':').next().unwrap_or("");
        let version = tag.split('-').next().unwrap_or("").to_owned();
        let before_5 = version.starts_with("4.");
        let runc = config.contains("defaultRuntime: runc");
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
        Ok(Self {
            stream: stream.to_owned(),
            hash: fnv(&format!("{config}{version}{term}")),
            hash_without_version: fnv(&format!("{config}{term}")),
            template: format!("{}-{}", name(pool), fnv(&spec["platform"].to_string())),
            version,
        })
    }
}

/// 32-bit FNV-1a.
fn fnv(text: &str) -> String {
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", text.bytes().fold(0x811c_9dc5, mix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::{merged, node_pool, release_image};

    fn still_on_9(pin: Option<&str>) -> MachineSpec {
        let patch = json!({
            "spec": {"osImageStream": pin.map(|name| json!({"name": name}))},
            "status": {"osImageStream": {"name": "rhel-9"}},
        });
        MachineSpec::of(&merged(node_pool("old", 1), patch), "", true).unwrap()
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
        assert!(MachineSpec::of(&pool("5.0.0"), "", true).is_ok());
        assert!(MachineSpec::of(&pool("4.22.1"), "", true).is_err());
        assert!(MachineSpec::of(&pool("5.0.0"), "defaultRuntime: runc", true).is_err());
    }
}
