//! A crash between any two writes, and replies that never come.

use osstream_core::migration::{Action, Goal, Outcome, Phase, Refusal};
use osstream_core::model::{Autoscaling, PoolSize, Snapshot};
use osstream_engine::World;
use serde_json::json;

use crate::harness::{Harness, plan, pool_key, shop_with, to_rhel_10};

const RANGE: PoolSize = PoolSize::Autoscaled(Autoscaling { min: 3, max: 9 });

fn autoscaled_shop() -> Snapshot {
    shop_with(&json!({"spec": {"replicas": null, "autoScaling": {"min": 3, "max": 9}}}))
}

/// The move, cut short after each number of writes in turn.
fn crashed_moves(goal: Goal) -> impl Iterator<Item = Harness> {
    let seen = autoscaled_shop();
    let assessment = plan(&seen, &to_rhel_10()).unwrap();
    (0..).map_while(move |writes_left| {
        let mut harness = Harness::planned(&seen, assessment.clone(), goal);
        harness.writes_left = Some(writes_left);
        harness.run().err()?;
        harness.writes_left = None;
        Some(harness)
    })
}

#[track_caller]
fn assert_only_pool(harness: &Harness, pool: &str) {
    assert_eq!(harness.pools(), [pool]);
    assert_eq!(harness.snapshot().node_pools[&pool_key(pool)].size, RANGE);
    assert_eq!(harness.snapshot().nodes.len(), 6);
    assert!(harness.cordoned().is_empty());
    harness.assert_all_ready_on(pool);
}

#[test]
fn the_same_command_finishes_after_a_crash_at_any_write() {
    let mut crashes = 0;
    for mut harness in crashed_moves(Goal::Finish) {
        harness.stored = harness.stored.migrate(Goal::Finish, &[]).unwrap();
        harness.reaches(Phase::Finished);
        assert_only_pool(&harness, "workers-rhel-10");
        assert_eq!(harness.evictions(), 20, "each pod moves once");
        crashes += 1;
    }
    assert!(crashes > 35, "only {crashes} writes");
}

#[test]
fn rollback_undoes_a_move_cut_short_at_any_write() {
    for mut harness in crashed_moves(Goal::Migrate) {
        harness.roll_back();
        harness.reaches(Phase::RolledBack);
        assert_only_pool(&harness, "workers");
    }
}

#[test]
fn a_rollback_survives_a_crash_after_every_write() {
    let mut harness = Harness::new(&autoscaled_shop(), &to_rhel_10(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness.roll_back();
    let crashes = (0..500).take_while(|_| {
        harness.writes_left = Some(1);
        harness.run().is_err()
    });
    assert!((30..500).contains(&crashes.count()));
    assert_only_pool(&harness, "workers");
}

#[test]
fn rollback_is_refused_once_the_old_pool_may_be_going() {
    for harness in crashed_moves(Goal::Finish) {
        let refusal = harness.stored.rollback(harness.snapshot(), &[]).err();
        let expected =
            harness.stored.progress.side_by_side.is_removing().then_some(Refusal::TooLate);
        assert_eq!(refusal, expected);
        assert!(
            refusal.is_some() || harness.snapshot().node_pools.values().all(|pool| !pool.deleting)
        );
    }
}

#[test]
fn lost_replies_and_lost_requests_exceed_no_budget() {
    for period in 2..8 {
        let mut harness = Harness::new(&autoscaled_shop(), &to_rhel_10(), Goal::Finish);
        let mut count = 0;
        harness.override_outcomes(move |_| {
            count += 1;
            (count % period == 0)
                .then(|| (Outcome::Unknown("timed out".into()), count / period % 2 == 0))
        });
        harness.reaches(Phase::Finished);
        assert_only_pool(&harness, "workers-rhel-10");
    }
}

#[test]
fn a_rejected_write_stops_with_the_servers_words() {
    let mut harness = Harness::new(&autoscaled_shop(), &to_rhel_10(), Goal::Finish);
    harness.override_outcomes(|action| {
        matches!(action, Action::Evict { .. })
            .then(|| (Outcome::Rejected("you may not".into()), false))
    });
    assert!(harness.stops().contains("you may not"));
    assert_eq!(harness.pools().len(), 2);
}
