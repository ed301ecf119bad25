//! Rehearses thousands of equal stages in the time of a dozen.
//!
//! Each stage reads every node and pod, and a side-by-side one cordons every old node. So most of
//! them are rehearsed together, in a few batches. Every pod still moves. The stages between the
//! batches are rehearsed alone, and their mean duration stands for each stage of a batch.

use std::iter::repeat_n;

use osstream_core::migration::Plan;
use osstream_core::model::Amount;
use osstream_core::plan::{Rehearsal, Step};
use osstream_core::policy::Stage;

const BATCHES: usize = 5;
/// How many stages are rehearsed alone between two batches.
const SAMPLES: usize = 2;
/// Up to this product of stages and nodes, every stage is rehearsed alone.
const MOST_WORK: usize = 10_000;

pub(crate) struct Batches {
    /// How many stages the policy lists. Its last one repeats.
    pub listed: usize,
    stage_size: usize,
}

/// When a stage began, in seconds, and how many nodes it has.
pub(crate) type Began = (u64, usize);

impl Batches {
    /// Puts batches in the plan, if it has that many stages. Windows, a drain deadline and a pool
    /// that grows by stage all depend on a stage's size, so they rule that out.
    pub fn apply(plan: &mut Plan, nodes: usize) -> Option<Self> {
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
        Some(Self { listed, stage_size })
    }

    /// Stretches each batch to the time that its stages would take. `stages` has one more entry
    /// than there were stages, for their end.
    pub fn stretch(&self, rehearsal: &mut Rehearsal, stages: &[Began]) {
        let spans = stages.windows(2).skip(self.listed).map(|it| (it[0].0, it[1].0, it[0].1));
        let (alone, batches): (Vec<_>, Vec<_>) =
            spans.enumerate().partition(|(at, _)| at % (SAMPLES + 1) != 0);
        let total: u64 = alone.iter().map(|(_, (start, end, _))| end - start).sum();
        let per_node = total as f64 / (alone.len() * self.stage_size) as f64;
        let Some((_, (first, ..))) = batches.first().filter(|_| !alone.is_empty()) else { return };
        let stretch = |seconds: &mut u64| {
            let added = batches.iter().map(|&(_, (start, end, nodes))| {
                let (past, length) = ((*seconds).clamp(start, end) - start, (end - start).max(1));
                let share = if *seconds >= end { 1.0 } else { past as f64 / length as f64 };
                share * per_node * nodes as f64 - past as f64
            });
            *seconds = (*seconds as f64 + added.sum::<f64>()).round() as u64;
        };
        let description = format!(
            "the other stages, in {} batches, at the pace of {} that were rehearsed alone",
            batches.len(),
            alone.len()
        );
        let Rehearsal { steps, seconds, workloads, .. } = rehearsal;
        let at = steps.partition_point(|step| step.at_seconds <= *first);
        steps.insert(at, Step { at_seconds: *first, description });
        steps.iter_mut().for_each(|step| stretch(&mut step.at_seconds));
        for workload in workloads {
            stretch(&mut workload.first_eviction_at_seconds);
            stretch(&mut workload.moved_at_seconds);
        }
        stretch(seconds);
    }
}
