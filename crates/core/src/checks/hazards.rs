//! What breaks on the hosts when a pool changes its stream.

use std::sync::Arc;

use crate::finding::{Finding, Rule, Severity};
use crate::model::{MachineConfigPool, Node, NodePool, Snapshot};
use crate::stream::RHEL_10;

pub struct HostChange<'a> {
    pub snapshot: &'a Snapshot,
    pub pool: HostPool<'a>,
    /// `None` where it is not known.
    pub from: Option<&'a str>,
    pub to: &'a str,
    /// The pool's nodes today.
    pub nodes: &'a [Arc<Node>],
    /// The machines keep their disks.
    pub in_place: bool,
}

#[derive(Clone, Copy)]
pub enum HostPool<'a> {
    /// The pool as it will be: the clone, or the patched original.
    NodePool(&'a NodePool),
    MachineConfigPool(&'a MachineConfigPool),
}

static RUNC: Rule = Rule {
    id: "runc",
    severity: Severity::Blocker,
    title: "The pool uses runc",
    meaning: "RHEL 10 does not ship runc.",
    remedy: "Switch the pool to crun first.",
};

pub fn rules() -> Vec<&'static Rule> {
    vec![&RUNC]
}

pub fn check(change: &HostChange) -> Vec<Finding> {
    let (HostPool::NodePool(pool), RHEL_10) = (change.pool, change.to) else { return Vec::new() };
    (pool.config.iter())
        .filter_map(|name| {
            change.snapshot.host.get(&pool.key.sibling(name.clone()).of_kind("ConfigMap"))
        })
        .filter(|config| config.selects_runc)
        .map(|config| {
            RUNC.finding(format!("{} selects runc.", config.object), "Set defaultRuntime: crun.")
                .about([config.object.clone()])
        })
        .collect()
}
