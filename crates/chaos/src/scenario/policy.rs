//! Random options for a move.

use osstream_core::checks::parse_waiver;
use osstream_core::model::Amount;
use osstream_core::plan::{self, Intent};
use osstream_core::policy::{
    Endpoint, Gates, Hook, Margin, Moment, OnFailure, Policy, Query, Seconds, Stage, Windows,
};

use super::MoveKind;
use crate::faults::Rng;
use crate::{HOUR, MINUTE, Millis, NEW};

/// A window opens at time zero, and then this often.
pub(crate) const WINDOW_PERIOD: Millis = 6 * HOUR;

pub(super) fn intent(rng: &mut Rng, strategy: MoveKind, window: Option<Millis>) -> Intent {
    let is_plain = window.is_none() && rng.percent(20);
    let policy = if is_plain { Policy::default() } else { policy(rng, strategy, window) };
    let mut intent = Intent { to: NEW.into(), policy, ..Intent::default() };
    match strategy {
        MoveKind::SideBySide => intent.strategy = Some(plan::Strategy::SideBySide),
        MoveKind::Rolling => intent.strategy = Some(plan::Strategy::Rolling),
        MoveKind::ControlPlane | MoveKind::Group | MoveKind::Karpenter => {}
        MoveKind::CanaryPool | MoveKind::Layered => {
            intent.no_canary = rng.percent(15);
            intent.max_unavailable = rng.percent(25).then_some(Amount::Count(2));
        }
    }
    if strategy == MoveKind::Layered && rng.percent(50) {
        intent.containerfile = Some("FROM configs AS final".into());
    }
    for waiver in ["unsupported-downgrade", "idle-canary"] {
        intent.accept.extend(parse_waiver(waiver).ok().filter(|_| rng.percent(60)));
    }
    intent.accept.extend(parse_waiver("stages-by-count"));
    intent
}

fn policy(rng: &mut Rng, strategy: MoveKind, window: Option<Millis>) -> Policy {
    let has_new_pool = strategy.has_new_nodes();
    // Nothing is called: the cluster answers hooks and queries itself.
    let server = Endpoint { url: None, secret: Some("endpoint".into()) };
    let sizes: &[&str] =
        rng.one_of(&[&[][..], &["1"], &["1", "100%"], &["1", "50%"], &["2"], &["zone"]]);
    let stages = sizes.iter().filter_map(|size| size.parse().ok()).map(|stage| Stage {
        soak: Seconds(rng.one_of(&[0, 60, 600])),
        approval: rng.percent(25),
        ..stage
    });
    let stages = stages.collect();
    let moments = [Moment::BeforeStage, Moment::BeforeNode, Moment::AfterNode, Moment::AfterStage];
    let hooks = moments.into_iter().filter(|_| rng.percent(12)).map(|when| Hook {
        name: when.to_string().replace(' ', "-").into(),
        when,
        job: None,
        http: Some(server.clone()),
        timeout: Seconds(600),
    });
    let hooks = hooks.collect();
    let query = Query {
        name: "errors".into(),
        query: "errors".into(),
        server,
        max_increase: Some(Margin::Percent(50.0)),
        ..Query::default()
    };
    let windows = window.into_iter().flat_map(|length| {
        let text = move |hour| format!("{hour:02}:00-{hour:02}:{:02}", length / MINUTE);
        [2, 8, 14, 20].into_iter().filter_map(move |hour| text(hour).parse().ok())
    });
    Policy {
        stages,
        hooks,
        gates: rng.percent(10).then(|| Gates { queries: vec![query], ..Gates::default() }),
        on_failure: if rng.percent(40) { OnFailure::Rollback } else { OnFailure::Pause },
        windows: Windows(windows.collect()),
        notify: Vec::new(),
        drain_deadline: rng.percent(25).then_some(Seconds(15 * 60)),
        surge: rng.percent(40).then_some(true),
        surge_all: false,
        soak: None,
        wait_for_jobs: None,
        grow_by_stage: has_new_pool && strategy != MoveKind::Group && rng.percent(30),
        carry_labels: has_new_pool && rng.percent(30),
        retire_early: strategy == MoveKind::SideBySide && rng.percent(30),
    }
    .with_implied_gates()
}
