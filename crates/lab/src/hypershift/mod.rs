//! Stands in for HyperShift and the Cluster API beneath it: turns NodePools into Machines and Nodes.
//!
//! [`Aws`] and [`Daemons`] are what HyperShift commands, so they serve a real one too.

mod aws;
mod config;
mod crds;
mod daemon;
mod group;
mod hosted_cluster;
mod machine;
mod pool;
mod status;
mod target;
mod upgrader;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;

pub(crate) use self::aws::Aws;
pub use self::crds::Crds;
pub(crate) use self::daemon::Daemons;
use self::group::Group;
use self::machine::Machine;
use crate::manifest::{CLUSTER_NAME, CLUSTERS};
use crate::object::{POOL, annotation, key};
use crate::task::{Changes, Task, report};
use crate::{Api, ControlPlane, kind};

/// The time between passes while a drain is under way. A change of a pool, Machine or Node starts
/// one sooner.
const BUSY_RESYNC: Duration = Duration::from_millis(250);
const IDLE_RESYNC: Duration = Duration::from_secs(1);

/// What can go wrong with a pool, beyond what its spec and ConfigMaps can cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// `ValidMachineConfig` is false.
    InvalidMachineConfig,
    /// `ValidPlatformImage` is false.
    InvalidPlatformImage,
    /// `ValidMachineTemplate` is false, as it can be on KubeVirt and OpenStack.
    InvalidMachineTemplate,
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
            Self::InvalidMachineTemplate => "the platform's settings make no machine template",
            Self::NodesNeverCome | Self::MachinesNeverGo => "",
        }
    }
}

/// Serves one HostedCluster, `clusters/demo`, until dropped.
pub struct HyperShift {
    controller: Arc<Mutex<Controller>>,
    _daemons: Daemons,
    _task: Task,
}

impl HyperShift {
    /// The two may be the same control plane.
    pub async fn start(management: &Api, hosted: &ControlPlane, crds: &Crds) -> Result<Self> {
        crds.install(management).await?;
        hosted_cluster::create(management, &std::fs::read_to_string(hosted.kubeconfig())?).await?;
        let (management, hosted) = (management.clone(), hosted.api().clone());
        let controller = Arc::new(Mutex::new(Controller {
            management: management.clone(),
            hosted: hosted.clone(),
            streams_gate: *crds != Crds::WithoutStreams,
            faults: HashMap::new(),
            groups: HashMap::new(),
            machines_made: 0,
        }));
        let _daemons = Daemons::start(&hosted);
        let _task = Task::spawn(run(management, hosted, controller.clone()));
        Ok(Self { controller, _daemons, _task })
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
    /// By pool UID.
    groups: HashMap<String, Group>,
    machines_made: usize,
}

async fn run(management: Api, hosted: Api, controller: Arc<Mutex<Controller>>) {
    let mut changes = Changes::of([
        management.watch(kind::NODE_POOL),
        management.watch(kind::MACHINE),
        hosted.watch(kind::NODE),
    ]);
    loop {
        let busy = controller.lock().await.pass().await.unwrap_or_else(|error| {
            report("HyperShift", &error);
            true
        });
        let resync = if busy { BUSY_RESYNC } else { IDLE_RESYNC };
        changes.wait(resync).await;
    }
}

impl Controller {
    /// Takes one step for every pool, from uncached lists. True if more are needed.
    async fn pass(&mut self) -> Result<bool> {
        // List pools before Machines. Otherwise a pass could see a smaller size but miss the
        // `delete-machine` annotations written before it, and delete the wrong Machines.
        let pools = self.management.list(kind::NODE_POOL, "").await?;
        let machines = self.management.list(kind::MACHINE, "").await?;
        let nodes = self.hosted.list(kind::NODE, "").await?;
        let cluster = format!("{CLUSTERS}/{CLUSTER_NAME}");
        let cluster = self.management.get(kind::HOSTED_CLUSTER, &cluster).await?;
        let mut busy = false;
        for pool in pools {
            let key = key(&pool);
            let own = machines.iter().filter(|machine| annotation(machine, POOL) == Some(&key));
            let own: Vec<_> = own.map(|machine| Machine::new(machine, &nodes)).collect();
            busy |= self.reconcile(&cluster, &pool, &own).await.unwrap_or_else(|error| {
                report("HyperShift", &error);
                true
            });
        }
        Ok(busy)
    }
}
