//! Stands in for HyperShift and Cluster API: turns NodePools into Machines and Nodes.

mod crds;
mod hosted_cluster;
mod machine;
mod pool;
mod status;
mod target;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use tokio::sync::Mutex;

pub use self::crds::Crds;
use crate::object::{POOL, annotation, key};
use crate::task::{Task, report};
use crate::{Api, ControlPlane, kind};

/// The time between passes while machines come or go. A change of a pool or Machine starts a pass
/// at once.
const BUSY_RESYNC: Duration = Duration::from_millis(250);
const IDLE_RESYNC: Duration = Duration::from_secs(1);
/// How many queued events one pass may answer.
const EVENT_BATCH: usize = 256;

/// What can go wrong with a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// `ValidMachineConfig` is false.
    InvalidMachineConfig,
    /// `ValidPlatformImage` is false.
    InvalidPlatformImage,
    /// Machines are made, but no Node joins.
    NodesNeverCome,
    /// Machines that are deleted stay, with their Nodes.
    MachinesNeverGo,
}

impl Fault {
    /// The message of the condition that reports it.
    pub fn message(self) -> &'static str {
        match self {
            Self::InvalidMachineConfig => "a config document does not parse",
            Self::InvalidPlatformImage => "the release has no boot image for this region",
            Self::NodesNeverCome | Self::MachinesNeverGo => "",
        }
    }
}

/// Serves one HostedCluster, `clusters/demo`, until dropped.
pub struct HyperShift {
    controller: Arc<Mutex<Controller>>,
    _task: Task,
}

impl HyperShift {
    /// The two may be the same control plane.
    pub async fn start(management: &Api, hosted: &ControlPlane, crds: &Crds) -> Result<Self> {
        crds.install(management).await?;
        hosted_cluster::create(management, &std::fs::read_to_string(hosted.kubeconfig())?).await?;
        let controller = Arc::new(Mutex::new(Controller {
            management: management.clone(),
            hosted: hosted.api().clone(),
            streams_gate: *crds != Crds::WithoutStreams,
            faults: HashMap::new(),
            tokens: HashMap::new(),
            machines_made: 0,
        }));
        Ok(Self { _task: Task::spawn(run(management.clone(), controller.clone())), controller })
    }

    /// Injects a fault into the pool of that name, which need not exist yet.
    pub async fn fail(&self, pool: &str, fault: Fault) {
        self.controller.lock().await.faults.insert(pool.to_owned(), fault);
    }

    pub async fn clear_fault(&self, pool: &str) {
        self.controller.lock().await.faults.remove(pool);
    }
}

struct Controller {
    management: Api,
    hosted: Api,
    streams_gate: bool,
    /// By pool name.
    faults: HashMap<String, Fault>,
    /// The stream for each pool UID and hash. Like upstream's token Secret, it is written once.
    tokens: HashMap<(String, String), String>,
    machines_made: usize,
}

async fn run(management: Api, controller: Arc<Mutex<Controller>>) {
    let changes = [kind::NODE_POOL, kind::MACHINE].map(|kind| management.watch(kind));
    let mut changes = futures::stream::select_all(changes).ready_chunks(EVENT_BATCH);
    loop {
        let busy = controller.lock().await.pass().await.unwrap_or_else(|error| {
            report("HyperShift", &error);
            true
        });
        let resync = if busy { BUSY_RESYNC } else { IDLE_RESYNC };
        let _ = tokio::time::timeout(resync, changes.next()).await;
    }
}

impl Controller {
    /// Takes one step for every pool, from uncached lists. True if more are needed.
    async fn pass(&mut self) -> Result<bool> {
        // List pools before Machines. Otherwise a pass could see a smaller size but miss the
        // `delete-machine` annotations written before it, and delete the wrong Machines.
        let pools = self.management.list(kind::NODE_POOL, "").await?;
        let machines = self.management.list(kind::MACHINE, "").await?;
        let mut busy = false;
        for pool in pools {
            let key = key(&pool);
            let own = machines.iter().filter(|machine| annotation(machine, POOL) == Some(&key));
            busy |= self.reconcile(&pool, &own.collect::<Vec<_>>()).await.unwrap_or_else(|error| {
                report("HyperShift", &error);
                true
            });
        }
        Ok(busy)
    }
}
