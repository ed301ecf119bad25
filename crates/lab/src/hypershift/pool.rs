//! HyperShift's NodePool controller: validates a pool, and hands its spec to its [`Group`].

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::config::{CONFIG, TUNING};
use super::group::Group;
use super::machine::Machine;
use super::status::Status;
use super::target::{MachineSpec, check_release};
use super::{Controller, Fault};
use crate::kind;
use crate::object::*;

const FINALIZER: &str = "hypershift.openshift.io/finalizer";

impl Controller {
    /// True while there is work that no event will announce.
    pub(super) async fn reconcile(
        &mut self,
        cluster: &Value,
        pool: &Value,
        machines: &[Machine<'_>],
    ) -> Result<bool> {
        if is_deleting(pool) {
            // A pool that is deleted while paused is never resumed, so it hangs.
            let group = self.groups.get(uid(pool));
            let hangs = is_paused(cluster) || group.is_some_and(|group| group.is_paused);
            return if hangs { Ok(false) } else { self.delete_pool(pool, machines).await };
        }
        if !items(&pool["metadata"]["finalizers"]).any(|finalizer| finalizer == FINALIZER) {
            self.set_finalizers(pool, &[FINALIZER]).await?;
            return Ok(true);
        }

        let mut status = Status::new(pool, machines, self.streams_gate);
        // An invalid pool's group goes on as it was, even if the pool is then paused.
        if let Some(target) = self.validate(cluster, pool, &mut status).await? {
            if !is_paused(pool) {
                let group = self.groups.entry(uid(pool).to_owned());
                let group = group.or_insert_with(|| Group::new(&target));
                group.accept(pool, target);
                status.report_group(group);
            } else if let Some(group) = self.groups.get_mut(uid(pool)) {
                group.is_paused = true;
            }
        }
        status.publish(&self.management).await?;

        let Some(group) = self.groups.get_mut(uid(pool)) else { return Ok(false) };
        let mut busy = group.is_in_place() && group.upgrade(&self.hosted, machines).await?;
        if !is_paused(cluster) {
            let group = group.clone();
            busy |= self.provide_machines(&group, machines).await?;
        }
        Ok(busy)
    }

    /// Writes the conditions in upstream's order. A failed one leaves the later ones as they were.
    async fn validate(
        &self,
        cluster: &Value,
        pool: &Value,
        status: &mut Status<'_>,
    ) -> Result<Option<MachineSpec>> {
        let unless = |fault: Fault| match self.faults.get(name(pool)) == Some(&fault) {
            true => Err(fault.message().to_owned()),
            false => Ok(()),
        };
        let config = CONFIG.read(&self.management, pool).await?;
        let target = unless(Fault::InvalidMachineConfig)
            .and_then(|()| MachineSpec::of(pool, &config?, self.streams_gate));
        let tuning = TUNING.read(&self.management, pool).await?;
        let group = self.groups.get(uid(pool));
        let in_order = move || {
            status.require("ValidReleaseImage", check_release(cluster, pool))?;
            status.report_pause(is_paused(pool));
            let target = status.require("ValidMachineConfig", target)?;
            status.report_update(&target, group);
            status.report_machines();
            status.require("ValidPlatformImage", unless(Fault::InvalidPlatformImage))?;
            status.require("ValidTuningConfig", tuning)?;
            status.require("ValidMachineTemplate", unless(Fault::InvalidMachineTemplate))?;
            Some(target)
        };
        Ok(in_order())
    }

    async fn delete_pool(&mut self, pool: &Value, machines: &[Machine<'_>]) -> Result<bool> {
        if machines.is_empty() {
            self.groups.remove(uid(pool));
            self.set_finalizers(pool, &[]).await?;
        }
        for machine in machines {
            if is_deleting(machine.object) {
                self.retire(pool, machine).await?;
            } else {
                self.management.delete(kind::MACHINE, &key(machine.object)).await?;
            }
        }
        Ok(true)
    }

    async fn set_finalizers(&self, pool: &Value, finalizers: &[&str]) -> Result<()> {
        let patch = json!({"metadata": {"uid": uid(pool), "finalizers": finalizers}});
        self.management.patch(kind::NODE_POOL, &key(pool), &patch).await.map(drop)
    }
}

/// Of a NodePool or a HostedCluster.
pub(super) fn is_paused(object: &Value) -> bool {
    let until = text(&object["spec"]["pausedUntil"]);
    matches!(until, "true" | "True")
        || until.parse().is_ok_and(|until: Timestamp| until > Timestamp::now())
}
