//! Runs the controllers that the cluster calls for, and starts over when the cluster changes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Settings;
use crate::context::Context;
use crate::controllers;
use crate::metrics::{GaugeInfo, Metrics};
use crate::requests::error_message;
use crate::survey::{Off, Survey};

/// How soon a new CRD, or the Machine Config Operator's arrival, is noticed.
const SURVEY_EVERY: Duration = Duration::from_secs(10);
/// A survey is a few small reads, so one that takes this long has lost its connection.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long running reconciles may take to end. The pod's grace period leaves time after that to
/// release the Lease.
pub(crate) const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

const ENABLED: GaugeInfo = ("controller_enabled", "Whether a controller runs, and if not, why.");

pub(crate) async fn run(
    client: &Client,
    settings: &Settings,
    metrics: &Arc<Metrics>,
    stop: &CancellationToken,
) {
    let mut next = stop.run_until_cancelled(next_survey(client, settings, None)).await;
    while let Some(survey) = next.take() {
        let context = Arc::new(Context::new(client, settings, metrics, survey, stop.child_token()));
        let verdicts = controllers::ALL.map(|entry| (entry.name, (entry.may_run)(&context.survey)));
        for (controller, verdict) in verdicts {
            match verdict {
                Ok(()) => tracing::info!(controller, "starting"),
                Err(Off::NotNeeded) => {}
                Err(why) => tracing::info!(controller, "stays off: {why}"),
            }
        }
        let _gauge = metrics.export(ENABLED, move || {
            let rows = verdicts.map(|(controller, verdict)| {
                let reason = verdict.err().map_or("", Off::reason);
                let labels = vec![("controller", controller.into()), ("reason", reason.into())];
                (labels, verdict.is_ok().into())
            });
            rows.into()
        });

        let enabled = controllers::ALL.iter().zip(verdicts).filter(|(_, (_, may))| may.is_ok());
        let running = join_all(enabled.map(|(entry, _)| (entry.run)(context.clone())));
        let deadline = async {
            context.stop.cancelled().await;
            sleep(SHUTDOWN_TIMEOUT).await;
            tracing::warn!(
                "cut short the reconciles that were still running after {SHUTDOWN_TIMEOUT:?}"
            );
        };
        let watch = async {
            let changed = next_survey(client, settings, Some(&context.survey));
            let changed = stop.run_until_cancelled(changed).await;
            context.stop.cancel();
            changed
        };
        let work = async { tokio::select!(_ = running => {}, () = deadline => {}) };
        (next, ()) = tokio::join!(watch, work);
    }
}

/// The first survey that differs from `known`.
async fn next_survey(client: &Client, settings: &Settings, known: Option<&Survey>) -> Survey {
    loop {
        match timeout(SURVEY_TIMEOUT, Survey::take(client, settings.gates)).await {
            Ok(Ok(survey)) if known != Some(&survey) => return survey,
            Ok(Ok(_)) => {}
            Ok(Err(error)) => {
                tracing::warn!("cannot tell which controllers may run: {}", error_message(&error));
            }
            Err(_) => tracing::warn!("cannot tell which controllers may run: no answer"),
        }
        sleep(SURVEY_EVERY).await;
    }
}
