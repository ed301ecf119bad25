//! A plan in the few sentences that a change board reads.

use super::{Availability, PlanReport, Strategy, Verdict};
use crate::finding::Finding;
use crate::text::{count, shell_word, some_of};

impl PlanReport {
    /// The workloads that have fewer ready pods for a time, the worst first.
    pub fn dips(&self) -> Vec<&Availability> {
        let mut dips: Vec<_> = self.workloads.iter().filter(|it| it.lowest < it.before).collect();
        dips.sort_by_key(|it| u64::from(it.lowest) * 1000 / u64::from(it.before));
        dips
    }

    pub fn accepted(&self) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.accepted).collect()
    }

    pub fn risk(&self) -> String {
        let blockers = self.findings.iter().filter(|it| it.blocks()).count();
        let (dips, accepted) = (self.dips(), self.accepted().len());
        let down = some_of(dips.iter().filter(|it| it.lowest == 0).map(|it| &it.workload));
        let lead = match (self.verdict, dips.first()) {
            (Verdict::Blocked, _) => {
                format!("It must not start, for {}", count(blockers, "blocker"))
            }
            (Verdict::Incomplete, _) => {
                "The risk is unknown, since the source is incomplete".into()
            }
            _ if self.nodes.is_empty() => "No node moves".into(),
            _ if self.estimated_seconds.is_none() => "The rehearsal did not reach its end".into(),
            _ if !down.is_empty() => format!("There is downtime for {down}"),
            (_, Some(Availability { workload, lowest, before, .. })) => {
                format!(
                    "No workload goes down; at worst {workload} has {lowest} of {before} pods ready"
                )
            }
            (_, None) => "No workload loses a ready pod".into(),
        };
        match accepted {
            0 => format!("{lead}."),
            _ => format!("{lead}, with {} accepted.", count(accepted, "finding")),
        }
    }

    pub fn way_back(&self) -> String {
        let namespace = self.namespace.iter().map(|namespace| format!("{namespace}/"));
        let pool: String = namespace.chain(self.pool.iter().map(ToString::to_string)).collect();
        let rollback = format!("`osstream rollback {}`", shell_word(&pool));
        let has = |id| self.findings.iter().any(|finding| finding.id == id);
        match self.strategy {
            Strategy::SideBySide if has("retire-early") => {
                format!(
                    "{rollback} must first make new machines, since old ones are deleted early."
                )
            }
            Strategy::SideBySide => {
                format!(
                    "{rollback} moves the pods back. The old nodes stay until `osstream finish`."
                )
            }
            Strategy::InPlace => format!(
                "{rollback} reboots the nodes into the old OS, until `osstream finish`. OpenShift \
                 does not support that, so there it needs a waiver."
            ),
            Strategy::Rolling => {
                "None: a rolled node cannot go back, except by another move.".into()
            }
            Strategy::Drain => "Uncordon the nodes, and drain the others.".into(),
        }
    }
}
