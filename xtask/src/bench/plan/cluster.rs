//! A hosted cluster of any size, saved as kubectl or a must-gather would save it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use super::objects::{self, Workload};

pub const POOL: &str = "workers";
pub const PODS_PER_NODE: usize = 30;
const DAEMON_SETS: usize = 2;
const REPLICAS: usize = 20;

#[derive(Clone, Copy)]
pub struct Cluster {
    pub nodes: usize,
    /// Every Deployment has anti-affinity and zone spread, not one in ten.
    pub is_constrained: bool,
}

impl Cluster {
    /// Each has a shape of its own.
    pub fn workloads(self) -> usize {
        DAEMON_SETS + self.nodes * (PODS_PER_NODE - DAEMON_SETS) / REPLICAS
    }

    fn management(self) -> [Value; 2] {
        [objects::hosted_cluster(), objects::node_pool(POOL, self.nodes)]
    }

    /// The workloads' objects, one workload after another.
    fn applications(self) -> impl Iterator<Item = Value> {
        (0..self.workloads()).flat_map(move |index| {
            let is_daemon = index < DAEMON_SETS;
            let replicas = if is_daemon { self.nodes } else { REPLICAS };
            let workload = Workload::new(index, replicas, is_daemon, self.is_constrained);
            // Neighbouring nodes are in different zones, so this satisfies both constraints.
            let node = move |replica| (index * replicas + replica) % self.nodes;
            let controllers = workload.objects().into_iter();
            controllers
                .chain((0..replicas).map(move |replica| workload.pod(replica, node(replica))))
        })
    }

    /// As `kubectl get -o json --show-managed-fields`: indented, with `kind` after the items.
    pub fn write_json(self, path: &Path) -> Result<()> {
        struct Items(Cluster);
        impl Serialize for Items {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let nodes = (0..self.0.nodes).map(|index| objects::node(POOL, index));
                serializer.collect_seq(
                    self.0.management().into_iter().chain(nodes).chain(self.0.applications()),
                )
            }
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct List {
            api_version: &'static str,
            items: Items,
            kind: &'static str,
        }
        let mut file = BufWriter::new(File::create(path)?);
        let list = List { api_version: "v1", items: Items(self), kind: "List" };
        list.serialize(&mut Serializer::with_formatter(
            &mut file,
            PrettyFormatter::with_indent(b"    "),
        ))?;
        Ok(file.flush()?)
    }

    /// As `hypershift dump cluster --dump-guest-cluster`, which has a must-gather's layout: a YAML
    /// file for each node, and a list for each kind in each namespace.
    pub fn write_dump(self, top: &Path) -> Result<()> {
        let write = |path: String, value: &Value| -> Result<()> {
            let path = top.join(path.to_lowercase()).with_added_extension("yaml");
            fs::create_dir_all(path.parent().unwrap_or(top))?;
            Ok(fs::write(path, osstream_ingest::to_yaml(value)?)?)
        };
        let text =
            |value: &Value, at| value.pointer(at).and_then(Value::as_str).unwrap_or("").to_owned();
        let folder = |object: &Value| {
            let api_version = text(object, "/apiVersion");
            let group = api_version.split_once('/').map_or("core", |(group, _)| group);
            let namespace = text(object, "/metadata/namespace");
            format!("namespaces/{namespace}/{group}/{}s", text(object, "/kind"))
        };
        for object in self.management() {
            write(format!("{}/{}", folder(&object), text(&object, "/metadata/name")), &object)?;
        }
        for node in (0..self.nodes).map(|index| objects::node(POOL, index)) {
            let name = text(&node, "/metadata/name");
            write(
                format!("hostedcluster-large/cluster-scoped-resources/core/nodes/{name}"),
                &node,
            )?;
        }
        let mut objects = self.applications().peekable();
        while let Some(namespace) = objects.peek().map(|first| text(first, "/metadata/namespace")) {
            let is_inside = |object: &Value| text(object, "/metadata/namespace") == namespace;
            let mut inside: Vec<Value> =
                std::iter::from_fn(|| objects.next_if(is_inside)).collect();
            inside.sort_by_cached_key(folder);
            for items in inside.chunk_by(|a, b| a["kind"] == b["kind"]) {
                let kind = format!("{}List", text(&items[0], "/kind"));
                let list =
                    json!({"apiVersion": items[0]["apiVersion"], "items": items, "kind": kind});
                write(format!("hostedcluster-large/{}", folder(&items[0])), &list)?;
            }
        }
        Ok(())
    }
}
