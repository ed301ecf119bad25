//! The embedded cluster: a [`osstream_engine::World`] in memory and in virtual time.
//!
//! It starts as a copy of a snapshot and simulates the controllers that a move depends on: the
//! eviction API, the disruption and workload controllers, the scheduler's filters, kubelets,
//! HyperShift, Karpenter, the Machine Config Operator and the operators that move their own pods.
//! This crate is internal: its items may change in any release.

mod batches;
mod cluster;
mod config_pools;
mod groups;
mod operators;
mod pods;
mod pools;
mod rollout;
mod scaling;
mod store;
mod timeline;
mod world;

use jiff::Timestamp;
use osstream_core::migration::{ClusterIds, End, Goal, Plan, Record, Stepper};
use osstream_core::model::Snapshot;
use osstream_core::plan::{self, Assessment, Intent, Pool, Rehearsal, UsageError, Verdict};
use osstream_core::policy::Seconds;
use osstream_engine::{Ending, World, drive};

pub use cluster::{Cluster, Timing};
pub use store::Store;
pub use world::Standstill;

/// A pod's start time is often only assumed, so a rehearsal must not fail a user's gate over it.
const LEAST_GATE_GRACE: Seconds = Seconds(30 * 60);

/// Seconds. A shorter move needs no advice on speed.
const SHORT_MOVE: u64 = 60;

/// Checks and rehearses the move of some pools of one cluster.
pub fn assess(
    seen: &Snapshot,
    pools: Vec<Pool>,
    intent: &Intent,
    goal: Goal,
    now: Timestamp,
) -> Result<Vec<Assessment>, UsageError> {
    let rehearsed = |group| {
        let mut assessment = plan::assess(seen, &group, intent, now)?;
        rehearse(seen, &mut assessment, goal, now);
        Ok(assessment)
    };
    plan::group(seen, pools, intent).into_iter().map(rehearsed).collect()
}

/// Runs a plan that nothing blocks, and adds what happened to its assessment.
pub fn rehearse(seen: &Snapshot, assessment: &mut Assessment, goal: Goal, now: Timestamp) {
    let Some(mut plan) = assessment.plan.clone().filter(|_| assessment.verdict() == Verdict::Ready)
    else {
        return;
    };
    let may_be_faster = plan.surges() && !plan.surges_all();
    let (mut rehearsal, starting) = play(seen, assessment, plan.clone(), goal, now);
    // Surges save only time in which pods are starting.
    let is_worth_trying = 2 * starting >= rehearsal.seconds && rehearsal.seconds >= SHORT_MOVE;
    if may_be_faster && is_worth_trying && rehearsal.stop.is_none() {
        plan.policy.surge_all = true;
        let (surged, _) = play(seen, assessment, plan, goal, now);
        rehearsal.seconds_with_surge_all = surged.stop.is_none().then_some(surged.seconds);
    }
    assessment.add_rehearsal(seen, rehearsal);
}

/// What happens, and for how many seconds of it some pod is starting.
fn play(
    seen: &Snapshot,
    assessment: &Assessment,
    mut plan: Plan,
    goal: Goal,
    now: Timestamp,
) -> (Rehearsal, u64) {
    let nodes = assessment.subjects.iter().map(|subject| subject.nodes.len()).sum();
    let batches = batches::Batches::apply(&mut plan, seen, nodes);
    let mut record = Record::new("rehearsal", ClusterIds::default(), plan, goal);
    // The boot time is only assumed, so it must not trip a short timeout that the user has set.
    let assumed = Timing::default();
    let timing = Timing { reboot: assessment.reboot_time.unwrap_or(assumed.reboot), ..assumed };
    record.plan.policy = record.plan.policy.for_rehearsal();
    record
        .plan
        .policy
        .gates
        .iter_mut()
        .for_each(|gates| gates.grace = gates.grace.max(LEAST_GATE_GRACE));
    let timeouts = &mut record.plan.timeouts;
    let least = osstream_core::migration::Timeouts::default();
    timeouts.provision_seconds =
        timeouts.provision_seconds.max(least.provision_seconds).max(timing.reboot.as_secs());
    timeouts.stall_seconds = timeouts.stall_seconds.max(least.stall_seconds);

    let mut cluster = Cluster::new(seen.clone(), assessment.arriving.clone(), timing, now);
    record.plan.in_place().inspect(|work| cluster.serve_config_pool(work));
    cluster.serve_groups(&record.plan);
    record.plan.policy.wait_for_jobs.inspect(|_| cluster.finish_jobs());
    let mut stepper = Stepper::for_rehearsal();
    let mut timeline = timeline::Timeline::new(seen, now, batches);
    let ending =
        futures::executor::block_on(drive(&mut cluster, &mut stepper, &mut record, &mut timeline));
    let waits = || stepper.report(&record, cluster.snapshot(), cluster.now()).waits;
    let stop = match ending {
        Ok(Ending::Ended(End::Stopped(stop))) => Some((stop, waits())),
        Ok(_) => None,
        Err(standstill) => Some((standstill.into(), waits())),
    };
    (Rehearsal { stop, ..timeline.finish(&cluster) }, cluster.starting.1.as_secs())
}
