//! The fields that osstream reads of each kind, and their meaning.
//!
//! These structs also say what a snapshot file keeps: a field that is not named here is never
//! stored. Of a container's command and environment, it keeps only which known words they have.

/// Declares structs in which every field may be absent or null.
macro_rules! wire {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, PartialEq, serde::Deserialize, serde::Serialize)]
        #[serde(rename_all = "camelCase", expecting = "a mapping")]
        pub struct $name {$(
            $(#[$attribute])*
            #[serde(default, deserialize_with = "super::scalar::or_default")]
            #[serde(skip_serializing_if = "super::scalar::is_default")]
            pub $field: $type,
        )*}
    )*};
}

mod budget;
pub mod cluster;
mod explain;
mod launch;
mod machine_config_pool;
mod meta;
mod node;
mod pod;
mod quota;
mod requests;
mod scalar;
pub mod selector;
mod service;
mod shape;
mod storage;
mod workload;

use osstream_core::model::Key;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

pub use self::budget::Budget;
use self::explain::explain;
pub use self::launch::LimitRange;
pub use self::machine_config_pool::MachineConfigPool;
use self::meta::{Metadata, Named};
pub use self::node::Node;
pub use self::pod::Pod;
pub use self::quota::{Event, Quota};
pub use self::service::{API_EXTENSIONS, ApiExtension, Service};
pub use self::storage::{Claim, CsiNode, StorageClass, Volume};
pub use self::workload::{WORKLOADS, Workload};
use crate::error::Fault;
use crate::limits::VALUES;

/// A whole object.
pub trait Wire: DeserializeOwned + Serialize {
    fn metadata(&self) -> Identity<'_>;

    fn has_ready_pods(&self) -> bool {
        false
    }
}

pub struct Identity<'a> {
    pub name: &'a str,
    pub generate_name: &'a str,
    pub uid: &'a str,
    pub resource_version: &'a str,
}

macro_rules! objects {
    ($($type:ty $({ $more:item })?),*) => {$(
        impl Wire for $type {
            $($more)?

            fn metadata(&self) -> Identity<'_> {
                let metadata = &self.metadata;
                Identity {
                    name: &metadata.name,
                    generate_name: &metadata.generate_name,
                    uid: &metadata.uid,
                    resource_version: &metadata.resource_version,
                }
            }
        }
    )*};
}

objects!(Workload {
    fn has_ready_pods(&self) -> bool {
        self.status.ready_replicas.0.or(self.status.number_ready.0) > Some(0)
    }
});
objects!(Budget {
    fn has_ready_pods(&self) -> bool {
        self.status.current_healthy.0 > Some(0)
    }
});
objects!(Service, ApiExtension, Quota, LimitRange, Event);
objects!(Pod, Node, Claim, Volume, StorageClass, CsiNode, MachineConfigPool);
objects!(cluster::Namespace, cluster::HostedCluster, cluster::ClusterVersion);
objects!(cluster::Catalog, cluster::Crd);

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    if has_too_many_values(json) {
        let cause = format!("it has more than the limit of {VALUES} fields and list items");
        return Err(Fault::refusal(cause, "check that this is a file of Kubernetes objects"));
    }
    parse_any_size(json)
}

/// Counts the commas and opening brackets outside strings, since one comes before each value.
pub fn has_too_many_values(json: &[u8]) -> bool {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut starts = json.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !in_string && matches!(byte, b',' | b'{' | b'[')
    });
    json.len() > VALUES && starts.nth(VALUES).is_some()
}

fn parse_any_size<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    let text = osstream_encoding::text::check(json)?;
    serde_json::from_str(text).map_err(|error| explain(text, &error))
}

pub fn validate(json: &[u8]) -> Result<(), Fault> {
    parse_any_size(json).map(|IgnoredAny| ())
}

/// The whole object, with the type that an item of a list leaves out.
pub fn typed_value(api_version: &str, kind: &str, json: &[u8]) -> Result<Value, Fault> {
    let mut object: serde_json::Map<String, Value> = parse(json)?;
    object.insert("apiVersion".into(), api_version.into());
    object.insert("kind".into(), kind.into());
    Ok(object.into())
}

pub fn key(json: &[u8]) -> Result<Key, Fault> {
    let Named { metadata } = parse_any_size(json)?;
    Ok(Key::new(metadata.namespace.name(), metadata.name.name()))
}

pub fn name(json: &[u8]) -> Result<String, Fault> {
    key(json).map(|key| key.name.to_string())
}

/// Says which object a fault is about, where the object can tell.
pub fn naming(kind: &str, json: &[u8], fault: Fault) -> Fault {
    let cause = match key(json) {
        Ok(key) if !key.name.is_empty() => format!("{kind} {key}: {}", fault.cause),
        _ => format!("a {kind}: {}", fault.cause),
    };
    Fault { cause, ..fault }
}
