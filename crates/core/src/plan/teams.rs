//! `--group-by`: each finding goes to the team that owns its object.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Assessment, Verdict};
use crate::finding::{Finding, Severity};
use crate::model::{Name, ObjectRef, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupBy {
    Namespace,
    /// A label of the workload, else of its pods, else of its namespace.
    Label(String),
}

#[derive(Debug, thiserror::Error)]
#[error("write namespace, or label=KEY")]
pub struct GroupByError;

impl FromStr for GroupBy {
    type Err = GroupByError;

    fn from_str(text: &str) -> Result<Self, GroupByError> {
        match text.strip_prefix("label=") {
            Some(key) if !key.is_empty() && !key.contains('=') => Ok(Self::Label(key.into())),
            _ => (text == "namespace").then_some(Self::Namespace).ok_or(GroupByError),
        }
    }
}

/// The findings of one namespace, or of one value of a label.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Team {
    /// The namespace or the value; null for the findings about pools, nodes and unlabelled workloads.
    pub name: Option<Name>,
    /// The verdict if these were the only findings.
    pub verdict: Verdict,
    /// Blockers first.
    pub findings: Vec<TeamFinding>,
}

/// A finding, and the plan that it is from.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TeamFinding {
    /// The context or snapshot, in a fleet.
    pub cluster: Option<String>,
    /// The pools that the plan moves.
    pub pools: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
}

impl GroupBy {
    fn team_of(&self, seen: &Snapshot, object: &ObjectRef) -> Option<Name> {
        let is_pool =
            || seen.node_pools.get(&object.key()).is_some_and(|it| it.object() == *object);
        let namespace = if &*object.kind == "Namespace" { &object.name } else { &object.namespace };
        if namespace.is_empty() || is_pool() || seen.host.contains_key(object) {
            return None;
        }
        let Self::Label(key) = self else { return Some(namespace.clone()) };
        let pod = match &*object.kind {
            "Pod" => seen.pod(&object.key()),
            "PodDisruptionBudget" => seen.budget_members(&object.key()).pods().next(),
            _ => seen.workload_members(object).pods().next(),
        };
        let workload = seen.workloads.get(pod.and_then(|it| it.workload()).unwrap_or(object));
        let labels = [
            workload.map(|it| &it.labels),
            pod.map(|it| &it.labels),
            seen.namespaces.get(namespace).map(|it| &it.labels),
        ];
        labels.into_iter().flatten().find_map(|labels| labels.get(key)).cloned()
    }
}

impl Assessment {
    /// Each finding with its team.
    pub fn by_team(&self, seen: &Snapshot, by: &GroupBy) -> Vec<(Option<Name>, TeamFinding)> {
        let pools = self.subjects.iter().filter_map(|it| Some(it.pool.as_ref()?.key().to_string()));
        let pools: Vec<_> = pools.collect();
        let parts = self.findings.iter().flat_map(|it| it.split(|object| by.team_of(seen, object)));
        let owned = |(team, finding): (Option<Name>, Finding)| {
            // A remark that names the workloads of several teams is the platform's.
            let is_shared = finding.severity > Severity::Warning
                && finding.objects.iter().any(|it| by.team_of(seen, it) != team);
            (
                team.filter(|_| !is_shared),
                TeamFinding { cluster: None, pools: pools.clone(), finding },
            )
        };
        parts.map(owned).collect()
    }
}

impl Team {
    /// Sorted by name, with the findings of no team last.
    pub fn all(findings: impl IntoIterator<Item = (Option<Name>, TeamFinding)>) -> Vec<Self> {
        let mut teams: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, finding) in findings {
            teams.entry((name.is_none(), name)).or_default().push(finding);
        }
        let team = |((_, name), mut findings): (_, Vec<TeamFinding>)| {
            findings.sort_by_key(|it| it.finding.severity);
            let each = findings.iter().map(|it| Verdict::of(std::slice::from_ref(&it.finding)));
            Self { name, verdict: each.max().unwrap_or(Verdict::Ready), findings }
        };
        teams.into_iter().map(team).collect()
    }

    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or("(no team)")
    }
}

impl TeamFinding {
    /// The cluster and the pools, for people.
    pub fn place(&self) -> String {
        let lead = self.cluster.iter().map(|cluster| format!("{cluster}: "));
        lead.chain([self.pools.join(", ")]).collect()
    }
}
