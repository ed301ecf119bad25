//! Rehearses thousands of equal stages in the time of a dozen.
//!
//! Each stage reads every node and pod, and a side-by-side one cordons every old node. So most of
//! them are rehearsed together, in a few batches. Every pod still moves. The stages between the
//! batches are rehearsed alone, and show how long a stage takes beyond the start of its pods.

use std::iter::repeat_n;

use osstream_core::migration::Plan;
use osstream_core::model::{Amount, Name, Snapshot};
use osstream_core::plan::{Rehearsal, Step};
use osstream_core::policy::Stage;
use rustc_hash::FxHashMap;

const BATCHES: usize = 5;
/// How many stages are rehearsed alone between two batches.
const SAMPLES: usize = 2;
/// Up to this product of stages and nodes, every stage is rehearsed alone.
const MOST_WORK: usize = 10_000;

pub(crate) struct Batches {
    /// How many stages the policy lists. Its last one repeats.
    pub listed: usize,
    stage_size: usize,
    /// The longest start of a pod of each node, in seconds. Empty where the pool's controller
    /// drains, since pods then start while a machine boots.
    slowest_starts: FxHashMap<Name, u32>,
}

/// A stage of the rehearsal.
pub(crate) struct Played {
    /// In seconds.
    pub began: u64,
    pub nodes: Vec<Name>,
}

impl Batches {
    /// Puts batches in the plan, if it has that many stages. Windows, a drain deadline and a pool
    /// that grows by stage all depend on a stage's size, so they rule that out.
    pub fn apply(plan: &mut Plan, seen: &Snapshot, nodes: usize) -> Option<Self> {
        let policy = &mut plan.policy;
        let repeated = policy.stages.last()?.clone();
        let stage_size = repeated.nodes?.rounded_up(nodes as u32).max(1) as usize;
        let (stages, listed) = (nodes / stage_size, policy.stages.len());
        if stages * nodes <= MOST_WORK
            || stages < listed + 2 * BATCHES * (SAMPLES + 1)
            || !policy.windows.0.is_empty()
            || policy.drain_deadline.is_some()
            || policy.grow_by_stage
        {
            return None;
        }
        let size = Amount::Count((stages / BATCHES * stage_size) as u32);
        for _ in 1..BATCHES {
            policy.stages.push(Stage { nodes: Some(size), ..repeated.clone() });
            policy.stages.extend(repeat_n(repeated.clone(), SAMPLES));
        }
        policy.stages.push(Stage { nodes: Stage::all().nodes, ..repeated });
        let slowest = |node: &Name| {
            let pods = seen.pods_on(node).filter(|pod| pod.is_movable());
            Some((node.clone(), pods.filter_map(|pod| pod.start_seconds).max()?))
        };
        let slowest_starts = seen.nodes.keys().filter(|_| plan.drains_itself()).filter_map(slowest);
        Some(Self { listed, stage_size, slowest_starts: slowest_starts.collect() })
    }

    /// Stretches each batch to the time that its stages would take. `stages` has one more entry
    /// than there were stages, for their end.
    pub fn stretch(&self, rehearsal: &mut Rehearsal, stages: &[Played]) {
        let starting = |nodes: &[Name]| {
            nodes
                .iter()
                .filter_map(|it| self.slowest_starts.get(it))
                .max()
                .map_or(0.0, |it| *it as f64)
        };
        let (mut alone, mut batches) = (Vec::new(), Vec::new());
        for (at, pair) in stages.windows(2).skip(self.listed).enumerate() {
            let (start, end, nodes) = (pair[0].began, pair[1].began, &pair[0].nodes);
            match at % (SAMPLES + 1) {
                0 => batches.push((start, end, nodes)),
                _ => alone.push((end - start) as f64 - starting(nodes)),
            }
        }
        let Some(&(first, ..)) = batches.first().filter(|_| !alone.is_empty()) else { return };
        let rest = alone.iter().sum::<f64>() / alone.len() as f64;
        let length = |nodes: &[Name]| -> f64 {
            nodes.chunks(self.stage_size).map(|stage| (starting(stage) + rest).max(0.0)).sum()
        };
        let batches =
            Vec::from_iter(batches.iter().map(|&(start, end, nodes)| (start, end, length(nodes))));
        let stretch = |seconds: &mut u64| {
            let added = batches.iter().map(|&(start, end, length)| {
                let past = ((*seconds).clamp(start, end) - start) as f64;
                let share = if *seconds >= end { 1.0 } else { past / (end - start).max(1) as f64 };
                share * length - past
            });
            *seconds = (*seconds as f64 + added.sum::<f64>()).round() as u64;
        };
        let description = format!(
            "the other stages, in {} batches, at the pace of {} that were rehearsed alone",
            batches.len(),
            alone.len()
        );
        let Rehearsal { steps, seconds, workloads, .. } = rehearsal;
        let at = steps.partition_point(|step| step.at_seconds <= first);
        steps.insert(at, Step { at_seconds: first, description });
        steps.iter_mut().for_each(|step| stretch(&mut step.at_seconds));
        for workload in workloads {
            stretch(&mut workload.first_eviction_at_seconds);
            stretch(&mut workload.moved_at_seconds);
        }
        stretch(seconds);
    }
}
