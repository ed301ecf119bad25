//! Checks and rehearses the pools that have yet to move.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use jiff::Timestamp;
use osstream_api::v1alpha1::{MigrationPhase, Move};
use osstream_cluster::Live;
use osstream_core::migration::{Goal, Owner, Record};
use osstream_core::model::{Key, Snapshot};
use osstream_core::plan::{Intent, Pool, Rehearsal, Selection, Verdict, find_records};

use super::moves;
use super::status::Problem;

/// The record of the next pool that has something to move. As on the command line, nothing begins
/// while any pool is blocked.
pub(super) async fn next_record(
    live: &Live,
    namespace: &str,
    owner: Owner,
    (intent, goal): (&Intent, Goal),
    moves: &mut [Move],
) -> Result<Option<(Record, Option<Rehearsal>)>, Problem> {
    let known = live.inventory(Some(namespace)).await?;
    let (mut views, mut next, mut blocker) = (BTreeMap::new(), None, None);
    for each in moves.iter_mut().filter(|each| moves::is_unstarted(each)) {
        let selection = Selection {
            names: vec![each.pool.parse().map_err(|cause| unusable(format!("{cause}")))?],
            namespace: Some(namespace.into()),
            cluster: None,
        };
        let (cluster, pool) = locate(&known, &selection, namespace)?;
        let mut intent = intent.clone();
        intent.settle_target(&known, &selection)?;
        let key = pool.object().key();
        let view = match views.entry(cluster.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(
                live.open_to_plan(cluster.as_ref(), std::slice::from_ref(&pool)).await?.frozen(),
            ),
        };
        let (seen, now) = (&view.snapshot, Timestamp::now());
        let pools = pool.again_in(seen).into_iter().collect();
        let assessment = osstream_sim::assess(seen, pools, &intent, goal, now)?.pop();
        let assessment = assessment.ok_or_else(|| unusable(format!("{key} was just deleted")))?;
        let mut reports = assessment.reports(seen);
        intent.report_idle_waivers(&mut reports);
        each.plan = reports.first().map(moves::plan);
        each.phase = MigrationPhase::Pending;
        match (assessment.verdict(), assessment.plan) {
            (Verdict::Ready, None) => each.phase = MigrationPhase::Finished,
            (Verdict::Ready, Some(plan)) => {
                let owner = Owner { pool: each.pool.clone(), ..owner.clone() };
                let record = Record::new(plan.new_id(seen, now), view.ids.clone(), plan, goal);
                view.preflight(&record).await?;
                next.get_or_insert((record.owned_by(owner), assessment.rehearsal));
            }
            _ => {
                each.phase = MigrationPhase::Blocked;
                let mut findings = assessment.findings.iter();
                let worst = findings.find(|f| f.blocks() || f.leaves_verdict_open());
                let words = worst.map(|f| format!("{} ({}) {}", f.message, f.id, f.fix));
                blocker.get_or_insert(format!("{}: {}", each.pool, words.unwrap_or_default()));
            }
        }
    }
    match blocker {
        Some(message) => Err(Problem::new(MigrationPhase::Blocked, "PlanBlocked", message)),
        None => Ok(next),
    }
}

/// The pool's hosted cluster, if it has one, and the pool.
fn locate(
    known: &[Snapshot],
    selection: &Selection,
    namespace: &str,
) -> Result<(Option<Key>, Pool), Problem> {
    if let Some((key, _)) = find_records(known, selection)?.first() {
        let message = format!(
            "ConfigMap {key} holds a move of this pool that this Migration did not begin; end it \
             with `osstream finish` or `osstream rollback`"
        );
        return Err(Problem::new(MigrationPhase::Blocked, "AnotherMigration", message));
    }
    let found = selection.by_cluster(known)?.pop();
    let (seen, pool) = (found.and_then(|(seen, mut pools)| Some((seen, pools.pop()?))))
        .ok_or_else(|| unusable("there is no such pool".into()))?;
    match Record::home_of(&pool.object().key()).namespace {
        home if *home == *namespace => Ok((seen.hosted_key(), pool)),
        home => {
            Err(unusable(format!("a Migration of {} belongs in namespace {home}", pool.object())))
        }
    }
}

fn unusable(message: String) -> Problem {
    Problem::new(MigrationPhase::Blocked, "CannotPlan", message)
}
