//! A crash between any two writes, and replies that never come.

use osstream_core::migration::{Action, Goal, Outcome, Phase, Refusal};
use osstream_core::model::{Autoscaling, PoolSize, Snapshot};
use osstream_engine::World;
use serde_json::json;

use crate::stage::{Stage, plan, pool_key, shop_with, to_rhel_10};

const RANGE: PoolSize = PoolSize::Autoscaled(Autoscaling { min: 3, max: 9 });

fn autoscaled_shop() -> Snapshot {
    shop_with(&json!({"spec": {"replicas": null, "autoScaling": {"min": 3, "max": 9}}}))
}

/// The move, cut short after each number of writes in turn.
fn crashed_moves(goal: Goal) -> impl Iterator<Item = Stage> {
    let seen = autoscaled_shop();
    let assessment = plan(&seen, &to_rhel_10()).unwrap();
    (0..).map_while(move |fuel| {
        let mut stage = Stage::planned(&seen, assessment.clone(), goal);
        stage.fuel = Some(fuel);
        stage.run().err()?;
        stage.fuel = None;
        Some(stage)
    })
}

#[track_caller]
fn assert_only_pool(stage: &Stage, pool: &str) {
    assert_eq!(stage.pools(), [pool]);
    assert_eq!(stage.snapshot().node_pools[&pool_key(pool)].size, RANGE);
    assert_eq!(stage.snapshot().nodes.len(), 6);
    assert!(stage.cordoned().is_empty());
    stage.assert_all_ready_on(pool);
}

#[test]
fn the_same_command_finishes_after_a_crash_at_any_write() {
    let mut crashes = 0;
    for mut stage in crashed_moves(Goal::Finish) {
        stage.stored = stage.stored.migrate(Goal::Finish, &[]).unwrap();
        stage.reaches(Phase::Finished);
        assert_only_pool(&stage, "workers-rhel-10");
        assert_eq!(stage.evictions(), 20, "each pod moves once");
        crashes += 1;
    }
    assert!(crashes > 35, "only {crashes} writes");
}

#[test]
fn rollback_undoes_a_move_cut_short_at_any_write() {
    for mut stage in crashed_moves(Goal::Migrate) {
        stage.roll_back();
        stage.reaches(Phase::RolledBack);
        assert_only_pool(&stage, "workers");
    }
}

#[test]
fn a_rollback_survives_a_crash_after_every_write() {
    let mut stage = Stage::new(&autoscaled_shop(), &to_rhel_10(), Goal::Migrate);
    stage.reaches(Phase::Migrated);
    stage.roll_back();
    let crashes = (0..500).take_while(|_| {
        stage.fuel = Some(1);
        stage.run().is_err()
    });
    assert!((30..500).contains(&crashes.count()));
    assert_only_pool(&stage, "workers");
}

#[test]
fn rollback_is_refused_once_the_old_pool_may_be_going() {
    for stage in crashed_moves(Goal::Finish) {
        let refusal = stage.stored.rollback(stage.snapshot(), &[]).err();
        let expected = stage.stored.progress.side_by_side.is_removing().then_some(Refusal::TooLate);
        assert_eq!(refusal, expected);
        assert!(
            refusal.is_some() || stage.snapshot().node_pools.values().all(|pool| !pool.deleting)
        );
    }
}

#[test]
fn lost_replies_and_lost_requests_exceed_no_budget() {
    for period in 2..8 {
        let mut stage = Stage::new(&autoscaled_shop(), &to_rhel_10(), Goal::Finish);
        let mut count = 0;
        stage.sabotage(move |_| {
            count += 1;
            (count % period == 0)
                .then(|| (Outcome::Unknown("timed out".into()), count / period % 2 == 0))
        });
        stage.reaches(Phase::Finished);
        assert_only_pool(&stage, "workers-rhel-10");
    }
}

#[test]
fn a_rejected_write_stops_with_the_servers_words() {
    let mut stage = Stage::new(&autoscaled_shop(), &to_rhel_10(), Goal::Finish);
    stage.sabotage(|action| {
        matches!(action, Action::Evict { .. })
            .then(|| (Outcome::Rejected("you may not".into()), false))
    });
    assert!(stage.stops().contains("you may not"));
    assert_eq!(stage.pools().len(), 2);
}
