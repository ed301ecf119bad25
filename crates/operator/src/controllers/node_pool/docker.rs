//! The Docker provider: each machine is a container with a kubelet, which joins this cluster.
//!
//! Containers, volumes and Nodes carry their pool's UID, and the Node records the progress of a
//! removal or an update. No other state is stored.

mod container;
mod drains;
mod engine;
mod join;
mod member;
mod rollout;
mod steps;

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::{Client, ResourceExt};
use osstream_api::v1alpha1::{NodePool, NodePoolTarget};
use osstream_core::distribution::ControlPlane;
use osstream_core::node_image::{self, NodeImage};

pub use self::container::{DockerSettings, Privileges};
pub(super) use self::drains::Drains;
pub(crate) use self::drains::{DRAINING, FOR_REMOVAL};
use self::engine::Engine;
use self::join::JoinInfo;
use self::member::Member;
use self::rollout::{Candidate, Pace};
use self::steps::{MachineOps, Recipe};
use super::inputs::{self, Config};
use super::provider::{INVALID, Machine, Provider, ResolvedSpec, revision};
use super::{nodes, report};
use crate::conditions::Cause;
use crate::context::Context;

/// Label on a pool's containers, volumes, tokens and Nodes. Unlike the pool's name, it differs
/// between two clusters that share an engine.
pub(crate) const POOL_UID: &str = "osstream.dev/nodePoolUID";

/// The most that are started in one pass, so that a large pool still reports as it grows.
const CREATE_AT_ONCE: usize = 5;
/// With its suffix, a machine's name must fit a host name's 63 characters.
const LONGEST_PREFIX: usize = 54;

pub(super) struct Docker<'a> {
    client: &'a Client,
    settings: Option<&'a DockerSettings>,
    pool: &'a NodePool,
    drains: Drains,
    /// `None` until the Nodes have been listed.
    members: Option<BTreeMap<String, Member>>,
}

impl<'a> Docker<'a> {
    pub fn new(context: &'a Context, pool: &'a NodePool, drains: Drains) -> Self {
        let (client, settings) = (&context.client, context.settings.docker.as_ref());
        Self { client, settings, pool, drains, members: None }
    }

    fn steps(&self) -> Result<MachineOps<'a>, Cause> {
        let settings = self.settings.ok_or_else(|| {
            Cause::new(
                "DockerOff",
                "the operator has no Docker engine; start it with --docker-host",
            )
        })?;
        let engine = Engine::connect(&settings.host)?;
        Ok(MachineOps {
            client: self.client,
            pool: self.pool,
            settings,
            engine,
            drains: self.drains.clone(),
        })
    }

    /// Nodes are listed first, so that the status shows the ready ones even if Docker is
    /// unreachable.
    async fn read(&mut self) -> Result<MachineOps<'a>, Cause> {
        let label = format!("{POOL_UID}={}", self.pool.uid().unwrap_or_default());
        let nodes = nodes::list(self.client, &label).await?.into_iter();
        let member = |node| Member { node: Some(node), ..Member::default() };
        self.members = Some(nodes.map(|node| (node.name_any(), member(node))).collect());

        let steps = self.steps()?;
        let members = self.members.get_or_insert_default();
        for container in steps.engine.containers(&label).await? {
            let name =
                container.names.iter().flatten().next().map(|name| name.trim_start_matches('/'));
            let member = members.entry(name.unwrap_or_default().into()).or_default();
            member.container = Some(container);
        }
        for name in steps.engine.volumes(&label).await? {
            members.entry(name).or_default().has_volume = true;
        }
        Ok(steps)
    }

    fn candidates(&self, target: Option<&NodePoolTarget>) -> Option<Vec<Candidate>> {
        let revision = target.map(revision);
        let members = self.members.as_ref()?.iter();
        Some(members.map(|(name, member)| member.candidate(name, revision.as_deref())).collect())
    }

    fn new_name(&self) -> Result<String, Cause> {
        let prefix: String = self.pool.name_any().chars().take(LONGEST_PREFIX).collect();
        Ok(format!("{}-{}", prefix.replace('.', "-"), join::random_hex::<4>()?))
    }
}

fn node_image(target: &ResolvedSpec) -> NodeImage {
    node_image::lookup(&target.kubernetes, target.resolved.image.as_deref())
}

impl Provider for Docker<'_> {
    async fn observe(&mut self, _: bool) -> Result<(), Cause> {
        let steps = self.read().await?;
        for (name, member) in self.members.iter_mut().flatten() {
            steps.initialize(name, member).await?;
            let machine = member.candidate(name, None).machine;
            member.note = match &member.container {
                _ if member.drains_for().is_some() => self.drains.wait_of(name),
                None if !member.has_volume => Some("the engine has no such container".into()),
                Some(_) if report::is_overdue(self.pool, &machine, Timestamp::now()) => {
                    Some(steps.diagnosis(name, member).await)
                }
                _ => None,
            };
        }
        Ok(())
    }

    fn present_size(&self) -> Option<i32> {
        self.pool.status.as_ref()?.desired_replicas
    }

    async fn control_plane(&self) -> Result<ControlPlane, Cause> {
        inputs::control_plane(self.client).await
    }

    fn platform(&self) -> Option<String> {
        Some("docker".into())
    }

    fn check_config(&self, config: &Config) -> Result<(), Cause> {
        join::configured_files(config).map(drop)
    }

    async fn prepare(&mut self, target: &mut ResolvedSpec) -> Result<(), Cause> {
        let NodeImage { version, image, .. } = node_image(target);
        let wanted = &target.kubernetes;
        if (version.major, version.minor) != (wanted.major, wanted.minor) {
            let message = format!("{image} is kind's image of Kubernetes {version}, not {wanted}");
            return Err(Cause::new(INVALID, message));
        }
        let (found, wanted) =
            (self.steps()?.engine.fetch(&image).await?, self.pool.spec.arch.name());
        if found != wanted {
            let message = format!("the image {image} is for {found}, and spec.arch is {wanted}");
            return Err(Cause::new(INVALID, message));
        }
        target.resolved.image = Some(image);
        Ok(())
    }

    async fn converge(&mut self, target: &ResolvedSpec, wanted: i32) -> Result<(), Cause> {
        let steps = self.steps()?;
        // Everything that a new container needs is read before an old one is touched.
        let recipe = Recipe {
            target,
            image: node_image(target),
            host: steps.engine.host(&steps.settings.network).await?,
            join_info: JoinInfo::read(self.client).await?,
        };
        let (members, mut gone) = (self.members.get_or_insert_default(), Vec::new());
        for (name, member) in members.iter_mut() {
            if !steps.resume(name, member, &recipe).await? {
                gone.push(name.clone());
            }
        }
        members.retain(|name, _| !gone.contains(name));

        let wanted = wanted.unsigned_abs();
        let candidates = self.candidates(Some(&target.resolved)).unwrap_or_default();
        let next = rollout::next(
            &candidates,
            wanted as usize,
            Pace::of(&self.pool.spec.management, wanted),
        );
        for (name, member) in self.members.iter_mut().flatten() {
            if next.remove.contains(name) {
                steps.retire(name, member).await?;
            } else if next.update.contains(name) {
                steps.update(name, member, &recipe).await?;
            }
        }
        for _ in 0..next.create.min(CREATE_AT_ONCE) {
            steps.boot(&self.new_name()?, &recipe).await?;
        }
        Ok(())
    }

    async fn tear_down(&mut self) -> Result<bool, Cause> {
        // No machine is created before a target is accepted, so a pool that never had one can be
        // deleted without Docker.
        let is_unused = self.pool.status.as_ref().is_some_and(|status| status.target.is_none());
        let steps = match self.read().await {
            Err(_) if is_unused && self.members.as_ref().is_some_and(BTreeMap::is_empty) => {
                return Ok(true);
            }
            steps => steps?,
        };
        let members = self.members.get_or_insert_default();
        for (name, member) in members.iter_mut() {
            member.note = self.drains.wait_of(name);
            steps.retire(name, member).await?;
        }
        Ok(members.is_empty())
    }

    fn fleet(&self, target: Option<&NodePoolTarget>) -> Option<Vec<Machine>> {
        Some(self.candidates(target)?.into_iter().map(|candidate| candidate.machine).collect())
    }
}
