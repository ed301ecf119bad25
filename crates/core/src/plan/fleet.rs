//! The plans of many clusters, reduced to a row each.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::{PlanReport, Team, Verdict};
use crate::finding::Finding;
use crate::model::{Name, ObjectRef};
use crate::text::{count, some_of};

/// Whether each cluster of a fleet is ready for a move.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Fleet {
    /// The worst of the rows' verdicts.
    pub verdict: Verdict,
    /// One for each cluster and pool.
    pub rows: Vec<Row>,
    /// The blockers that several clusters share, the most widespread first.
    pub recurring: Vec<Recurring>,
    /// With `--group-by`, the findings of each team.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Team>,
    /// The waivers that accept nothing in any cluster.
    pub waivers: Vec<Finding>,
}

/// One pool, or a cluster that has no pool to move or could not be planned.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// The context, or the snapshot's file.
    pub cluster: String,
    /// The pool; null if the row stands for the whole cluster.
    pub pool: Option<ObjectRef>,
    /// `incomplete` also where there is an error.
    pub verdict: Verdict,
    /// Why it could not be planned.
    pub error: Option<String>,
    /// The stream or image that it moves from, if that is known.
    pub from: Option<Name>,
    /// How many nodes move.
    pub nodes: usize,
    /// How long the rehearsal took; null unless it reached its goal.
    pub estimated_seconds: Option<u64>,
    /// The findings that block the move or leave its verdict open.
    pub blockers: Vec<Finding>,
    /// The findings that were waived.
    pub accepted: Vec<Finding>,
}

/// A blocker of several clusters.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Recurring {
    /// The finding's id.
    pub id: &'static str,
    /// The culprit; null where each cluster has another.
    pub object: Option<ObjectRef>,
    /// The clusters that have it.
    pub clusters: BTreeSet<String>,
    /// How to fix it.
    pub fix: String,
}

impl Row {
    /// For a cluster with nothing to move.
    pub fn empty(cluster: &str) -> Self {
        Self {
            cluster: cluster.into(),
            pool: None,
            verdict: Verdict::Ready,
            error: None,
            from: None,
            nodes: 0,
            estimated_seconds: None,
            blockers: Vec::new(),
            accepted: Vec::new(),
        }
    }

    pub fn failed(cluster: &str, pool: Option<ObjectRef>, error: String) -> Self {
        Self { pool, verdict: Verdict::Incomplete, error: Some(error), ..Self::empty(cluster) }
    }

    pub fn of(cluster: &str, report: PlanReport) -> Self {
        let namespace = report.namespace.unwrap_or_default();
        let (accepted, mut blockers): (_, Vec<_>) =
            report.findings.into_iter().partition(|it| it.accepted);
        blockers.retain(|it| it.blocks() || it.leaves_verdict_open());
        Self {
            pool: report
                .kind
                .zip(report.pool)
                .map(|(kind, it)| ObjectRef::new(kind, namespace, it)),
            verdict: report.verdict,
            from: report.from,
            nodes: report.nodes.len(),
            estimated_seconds: report.estimated_seconds,
            blockers,
            accepted,
            ..Self::empty(cluster)
        }
    }

    pub fn pool_name(&self) -> String {
        self.pool.as_ref().map_or("-".into(), |pool| pool.key().to_string())
    }

    /// Why it is not ready, in a few words.
    pub fn cause(&self) -> String {
        match &self.error {
            Some(error) => error.clone(),
            None if self.pool.is_none() => "nothing to move".into(),
            None => some_of(BTreeSet::from_iter(self.blockers.iter().map(|it| it.id))),
        }
    }
}

impl Fleet {
    pub fn new(rows: Vec<Row>, groups: Vec<Team>, waivers: Vec<Finding>) -> Self {
        let mut alike: BTreeMap<_, Recurring> = BTreeMap::new();
        for (row, finding) in
            rows.iter().flat_map(|row| row.blockers.iter().map(move |it| (row, it)))
        {
            let general = crate::checks::rule(finding.id).map_or("", |rule| rule.remedy);
            let named = finding.split(|it| Some(it.clone())).into_iter();
            let named = named.filter(|(it, _)| it.is_some()).map(|(it, _)| (it, &*finding.fix));
            for (object, fix) in named.chain([(None, general)]) {
                let (id, clusters) = (finding.id, BTreeSet::new());
                let new = Recurring { id, object: object.clone(), clusters, fix: fix.into() };
                alike.entry((id, object)).or_insert(new).clusters.insert(row.cluster.clone());
            }
        }
        let mut recurring: Vec<_> =
            alike.into_values().filter(|it| it.clusters.len() > 1).collect();
        // An id alone adds nothing where one object explains all its clusters.
        let explained = recurring.iter().filter(|it| it.object.is_some());
        let explained: BTreeSet<_> = explained.map(|it| (it.id, it.clusters.len())).collect();
        recurring
            .retain(|it| it.object.is_some() || !explained.contains(&(it.id, it.clusters.len())));
        recurring.sort_by_key(|it| std::cmp::Reverse(it.clusters.len()));
        let verdict = rows.iter().map(|row| row.verdict).max().unwrap_or(Verdict::Incomplete);
        Self { verdict, rows, recurring, groups, waivers }
    }

    /// Such as "3 of 5 clusters ready".
    pub fn tally(&self) -> String {
        let clusters = |all: bool| {
            let rows = self.rows.iter().filter(|row| all || row.verdict != Verdict::Ready);
            BTreeSet::from_iter(rows.map(|row| &row.cluster)).len()
        };
        format!(
            "{} of {} ready",
            clusters(true) - clusters(false),
            count(clusters(true), "cluster")
        )
    }
}

impl Recurring {
    pub fn culprit(&self) -> String {
        self.object.as_ref().map_or("several objects".into(), ToString::to_string)
    }
}
