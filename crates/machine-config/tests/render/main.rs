//! Rendering, through the crate's public functions.

mod diffs;
mod merging;
mod pools;
mod reconciling;
mod runtime;
mod validity;
mod versions;

use osstream_api::machine_configuration::{
    ContainerRuntimeConfig, MachineConfig, MachineConfigPool, MachineConfigSpec,
    OSImageStreamStatus, Stream,
};
use osstream_machine_config::keys::ROLE;
use osstream_machine_config::pool_images::Supply;
use osstream_machine_config::{Inputs, RenderError, Rendered, ignition, render};
use serde_json::{Value, json};

/// The pools `worker`, `master` and `infra`, and the streams `rhel-9` (the default), `rhel-10` and
/// `twin`, which has the images of `rhel-9`.
pub struct Cluster {
    pub pools: Vec<MachineConfigPool>,
    pub configs: Vec<MachineConfig>,
    pub runtime_configs: Vec<ContainerRuntimeConfig>,
    pub previous: Option<MachineConfig>,
}

impl Cluster {
    /// With one worker config for each spec, named `00`, `01` and so on.
    pub fn of(specs: impl IntoIterator<Item = Value>) -> Self {
        let pool = |(name, roles): (&str, &[&str])| {
            let roles = json!([{"key": ROLE, "operator": "In", "values": roles}]);
            let metadata = json!({"name": name, "labels": {"pool": name}});
            let spec = json!({"machineConfigSelector": {"matchExpressions": roles}});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let pools: [(_, &[_]); 3] =
            [("worker", &["worker"]), ("master", &["master"]), ("infra", &["worker", "infra"])];
        let configs = specs.into_iter().enumerate();
        Self {
            pools: pools.map(pool).into(),
            configs: configs.map(|(n, spec)| config(&format!("{n:02}"), "worker", spec)).collect(),
            runtime_configs: Vec::new(),
            previous: None,
        }
    }

    pub fn render(&self, pool: &str, stream: Option<&str>) -> Result<Rendered, RenderError> {
        let streams =
            [("rhel-9", "9"), ("rhel-10", "10"), ("twin", "9")].map(|(name, os)| Stream {
                name: name.into(),
                os_image: format!("r.example/os:{os}"),
                os_extensions_image: format!("r.example/extensions:{os}"),
            });
        let supply = Supply::Streams(Some(OSImageStreamStatus {
            default_stream: "rhel-9".into(),
            available_streams: streams.into(),
        }));
        let Self { pools, configs, runtime_configs, previous } = self;
        let mut pool =
            pools.iter().find(|p| p.metadata.name.as_deref() == Some(pool)).unwrap().clone();
        pool.spec.os_image_stream =
            serde_json::from_value(json!(stream.map(|s| json!({"name": s})))).unwrap();
        render(
            &pool,
            Inputs { pools, configs, runtime_configs, supply: &supply },
            previous.as_ref(),
        )
    }

    #[track_caller]
    pub fn worker(&self) -> Rendered {
        self.render("worker", None).unwrap()
    }

    #[track_caller]
    pub fn refusal(&self, stream: Option<&str>) -> String {
        self.render("worker", stream).err().expect("it rendered").to_string()
    }
}

pub fn config(name: &str, role: &str, spec: Value) -> MachineConfig {
    let metadata = json!({"name": name, "labels": {ROLE: role}});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// An Ignition config, in spec 3.3 unless it names another.
pub fn versioned(mut config: Value) -> Value {
    if config["ignition"]["version"].is_null() {
        config["ignition"]["version"] = json!("3.3.0");
    }
    config
}

/// A MachineConfig's spec that holds this Ignition.
pub fn with(config: Value) -> Value {
    json!({"config": versioned(config)})
}

pub fn typed(spec: Value) -> MachineConfigSpec {
    serde_json::from_value(spec).unwrap()
}

pub fn data(body: &str) -> String {
    format!(
        "data:,{}",
        percent_encoding::utf8_percent_encode(body, percent_encoding::NON_ALPHANUMERIC)
    )
}

pub fn file(path: &str, body: &str) -> Value {
    json!({"path": path, "contents": {"source": data(body)}})
}

pub fn files(files: impl IntoIterator<Item = Value>) -> Value {
    json!({"storage": {"files": Vec::from_iter(files)}})
}

pub fn merged(configs: impl IntoIterator<Item = Value>) -> Value {
    Cluster::of(configs.into_iter().map(with)).worker().config.spec.config.unwrap()
}

pub fn body(config: &Value, path: &str) -> Option<String> {
    let found = ignition::read(config).unwrap().files.into_iter().find(|file| file.path == path)?;
    Some(String::from_utf8(found.body.unwrap()).unwrap())
}
