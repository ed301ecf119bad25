//! MachineDeployments and osstream's own NodePools: from files, and on a real control plane with a
//! stand-in for Cluster API's controllers.

#[allow(dead_code)]
#[path = "../catalog/harness.rs"]
mod harness;
#[allow(dead_code)]
#[path = "../live/program.rs"]
mod program;

mod cluster;
mod deployments;
mod distribution_versions;
mod files;
mod guide;
mod own_pools;
