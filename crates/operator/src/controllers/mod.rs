//! One module per controller.

mod bootc_stream;
mod build;
mod cluster_catalog;
mod distribution_version;
mod hosted_cluster;
pub(crate) mod migration;
mod node_census;
pub(crate) mod node_pool;
mod pointer_config;
mod pool;
mod pool_image;
mod render;
mod runtime_config;
mod standby;
mod stream_catalog;

use std::sync::Arc;

use futures::future::BoxFuture;

pub use self::build::for_buildah;
pub use self::node_pool::{DockerSettings, Privileges};
use crate::context::Context;
use crate::install::Permission;
use crate::survey::{Off, Survey};

pub(crate) struct Entry {
    pub name: &'static str,
    /// Whether only `install --standalone` grants its permissions.
    pub standalone: bool,
    pub permissions: &'static [Permission],
    pub may_run: fn(&Survey) -> Result<(), Off>,
    /// Returns once [`Context::stop`] is cancelled and the current reconciles have ended.
    pub run: fn(Arc<Context>) -> BoxFuture<'static, ()>,
}

pub(crate) const ALL: [Entry; 15] = [
    bootc_stream::ENTRY,
    build::ENTRY,
    cluster_catalog::ENTRY,
    distribution_version::ENTRY,
    hosted_cluster::ENTRY,
    migration::ENTRY,
    node_census::ENTRY,
    node_pool::ENTRY,
    pointer_config::ENTRY,
    pool::ENTRY,
    pool_image::ENTRY,
    render::ENTRY,
    runtime_config::ENTRY,
    standby::ENTRY,
    stream_catalog::ENTRY,
];
