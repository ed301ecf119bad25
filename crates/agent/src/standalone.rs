//! The two jobs that need no cluster: the rollback unit's, and the first boot's.

use std::time::Duration;

use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::signatures::begin_if_signed;
use crate::{Cluster, Error, Progress, Readiness, Updater, first_boot};

/// The interval between health checks of a host that has just rebooted.
pub(crate) const WATCH_EVERY: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// A registry or a disk that is repaired is noticed within this time.
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);

pub(crate) fn retry_delay(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_RETRY)
}

/// The rollback unit's job. Returns once the host has proved healthy or has been rolled back.
pub async fn guard(mut updater: Updater) -> Result<(), Error> {
    // Starting any service can start this unit too, even before the reboot. The shutdown then
    // finalizes the staged deployment, which would look like someone else's change.
    let boot = updater.host().boot_id()?;
    if updater.host_state()?.update.is_some_and(|update| update.boot == boot) {
        return Ok(());
    }
    loop {
        match block_in_place(|| updater.advance(None))? {
            Progress::Stepped => {}
            Progress::Watching | Progress::Rebooting => sleep(WATCH_EVERY).await,
            Progress::Idle | Progress::Needs(_) => return Ok(()),
        }
    }
}

/// Returns once a new machine runs the OS that its config names. It has no pods to drain yet.
pub async fn first_boot(mut updater: Updater) -> Result<(), Error> {
    let (keys, mut failures) = (first_boot::signing_keys(updater.host())?, 0);
    while let Some(target) = first_boot::pending(updater.host())? {
        let cluster = Cluster {
            desired: Some(target.version.clone()),
            is_drained: true,
            readiness: Readiness::Ready,
            shows_failure: false,
        };
        let step = async {
            match block_in_place(|| updater.advance(Some(&cluster)))? {
                Progress::Stepped => {}
                Progress::Watching | Progress::Rebooting => sleep(WATCH_EVERY).await,
                Progress::Needs(_) => begin_if_signed(&updater, target, keys.as_deref()).await?,
                Progress::Idle => first_boot::finish(updater.host())?,
            }
            Ok(())
        };
        let result = step.await;
        // The update has failed for good. The kubelet may start, so that the agent can report that.
        if let Some(cause) = updater.failure()? {
            first_boot::finish(updater.host())?;
            return Err(Error::Refused(cause));
        }
        match result {
            Ok(()) => {}
            Err(error @ Error::Unreconcilable(_)) => return Err(error),
            Err(error) => {
                tracing::warn!("{error}");
                sleep(retry_delay(failures)).await;
                failures += 1;
            }
        }
    }
    Ok(())
}
