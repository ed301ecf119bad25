//! A hosted cluster of any size, saved as kubectl or a must-gather would save it.

mod objects;

use std::fmt;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use self::objects::Workload;

pub const POOL: &str = "workers";
const PODS_PER_NODE: usize = 30;

#[derive(Clone, Copy)]
pub struct Cluster {
    pub nodes: usize,
    pub daemon_sets: usize,
    /// No two Deployments have the same requests and constraints.
    pub deployments: usize,
    /// How many of the Deployments have a PodDisruptionBudget.
    pub budgets: usize,
    /// Workloads in each namespace.
    pub per_namespace: usize,
    /// Every Deployment has anti-affinity and zone spread, not one in ten.
    pub is_constrained: bool,
    /// The pool is a MachineConfigPool, not a NodePool.
    pub is_in_place: bool,
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} nodes, {} pods, {} budgets", self.nodes, self.pods(), self.budgets)?;
        f.write_str(if self.is_in_place { ", in place" } else { "" })
    }
}

impl Cluster {
    pub const REPLICAS: usize = 20;

    /// With 30 pods a node, as follows from Kubernetes' limits of 5,000 nodes and 150,000 pods.
    pub fn usual(nodes: usize, is_constrained: bool) -> Self {
        let daemon_sets = 2;
        let deployments = nodes * (PODS_PER_NODE - daemon_sets) / Self::REPLICAS;
        let (budgets, per_namespace) = (deployments, 20);
        Self {
            nodes,
            daemon_sets,
            deployments,
            budgets,
            per_namespace,
            is_constrained,
            is_in_place: false,
        }
    }

    pub fn pods(self) -> usize {
        self.nodes * self.daemon_sets + self.deployments * Self::REPLICAS
    }

    pub fn pool(self) -> Value {
        objects::node_pool(POOL, self.nodes)
    }

    fn management(self) -> [Value; 2] {
        match self.is_in_place {
            true => [objects::streams(), objects::config_pool(POOL, self.nodes)],
            false => [objects::hosted_cluster(), self.pool()],
        }
    }

    pub fn node_objects(self) -> impl Iterator<Item = Value> {
        let pool = (!self.is_in_place).then_some(POOL);
        (0..self.nodes).map(move |index| objects::node(pool, index))
    }

    /// The workloads' objects, one workload after another.
    pub fn applications(self) -> impl Iterator<Item = Value> {
        (0..self.daemon_sets + self.deployments).flat_map(move |index| {
            let is_daemon = index < self.daemon_sets;
            let replicas = if is_daemon { self.nodes } else { Self::REPLICAS };
            let namespace = format!("team-{:03}", index / self.per_namespace);
            let workload =
                Workload::new(index, namespace, replicas, is_daemon, self.is_constrained);
            let has_budget = !is_daemon && index < self.daemon_sets + self.budgets;
            // Neighbouring nodes are in different zones, so this satisfies both constraints.
            let node = move |replica| (index * replicas + replica) % self.nodes;
            let budget = has_budget.then(|| workload.budget());
            (workload.controllers().into_iter().chain(budget))
                .chain((0..replicas).map(move |replica| workload.pod(replica, node(replica))))
        })
    }

    /// As `kubectl get -o json --show-managed-fields`: indented, with `kind` after the items.
    pub fn write_json(self, path: &Path) -> Result<()> {
        struct Items(Cluster);
        impl Serialize for Items {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let nodes = self.0.node_objects();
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
        for node in self.node_objects() {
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
