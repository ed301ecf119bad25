//! The next step of an update, from its journal and from what is seen. It changes nothing.

use super::trial::Health;
use super::{Cluster, Readiness};
use crate::files::Undo;
use crate::journal::{Phase, Rollback, Update};
use crate::os::Deployment;

/// A host that reboots this often before its services have run steadily is in a boot loop.
const MOST_BOOTS: usize = 3;

pub(super) struct Observed<'a> {
    pub boot: &'a str,
    pub booted: &'a Deployment,
    pub staged: Option<&'a Deployment>,
    pub rollback: Option<&'a Deployment>,
    pub health: Health,
    /// `None` for the rollback unit, and while the API server is unreachable.
    pub cluster: Option<&'a Cluster>,
}

#[derive(Debug, PartialEq)]
pub(super) enum UpdateStep {
    Stage,
    /// Gives up before the drain: discards the staged deployment and the files written for the
    /// pull.
    Abandon,
    RecordUndo,
    Write,
    Reboot,
    PostBoot,
    /// Checks that what the post-boot step changed has outlasted a reboot.
    Verify,
    Enter(Phase),
    Finish,
    BootPrevious(Rollback),
    Restore(Rollback),
    /// Reboots so that services start with the files that were restored or written after the boot.
    RebootAgain,
    /// Ends an update that was undone.
    ClearJournal,
    /// An administrator has cleared the failure, which asks for another attempt.
    Retry,
    /// Check the host's health again soon.
    Watch,
    /// Nothing can happen until the cluster's state changes.
    Idle,
}

impl UpdateStep {
    /// The step's name in the log. `None` for a wait, which repeats and changes nothing.
    pub fn name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Stage => "stage",
            Self::Abandon => "abandon",
            Self::RecordUndo => "record-undo",
            Self::Write => "write-files",
            Self::Reboot => "reboot",
            Self::PostBoot => "post-boot",
            Self::Verify => "verify",
            Self::Enter(_) => "enter-phase",
            Self::Finish => "finish",
            Self::BootPrevious(_) => "boot-previous",
            Self::Restore(_) => "restore-files",
            Self::RebootAgain => "reboot-again",
            Self::ClearJournal => "clear-journal",
            Self::Retry => "retry",
            Self::Watch | Self::Idle => return None,
        })
    }
}

pub(super) fn next(update: &Update, observed: &Observed) -> UpdateStep {
    let has_rebooted = observed.boot != update.boot;
    let is_unwanted = (observed.cluster.and_then(|cluster| cluster.desired.as_ref()))
        .is_some_and(|desired| !desired.is_same(&update.to));
    let is_staged = match (&update.staged, observed.staged) {
        (Some(recorded), Some(staged)) => recorded.is(staged),
        (recorded, staged) => recorded.is_none() && (staged.is_none() || !update.change.reboots),
    };
    match &update.phase {
        Phase::Staging if observed.cluster.is_none() && update.undo != Undo::default() => {
            UpdateStep::Abandon
        }
        Phase::Staging | Phase::Staged if observed.cluster.is_none() => UpdateStep::Idle,
        // A reboot drops a locked deployment.
        Phase::Staging | Phase::Staged if has_rebooted || is_unwanted => UpdateStep::Abandon,
        Phase::Staging => UpdateStep::Stage,
        Phase::Staged if !is_staged => UpdateStep::Abandon,
        Phase::Staged
            if update.change.drains && !observed.cluster.is_some_and(|c| c.is_drained) =>
        {
            UpdateStep::Idle
        }
        Phase::Staged => UpdateStep::RecordUndo,
        Phase::Writing if has_rebooted => {
            interrupted("the host restarted while files were written")
        }
        Phase::Rebooting if has_rebooted => on_trial(update, observed, &[], false),
        Phase::Writing | Phase::Rebooting if !is_staged => {
            interrupted("something else changed the staged deployment")
        }
        Phase::Writing => UpdateStep::Write,
        Phase::Rebooting => UpdateStep::Reboot,
        Phase::OnTrial { boots, services_run } => on_trial(update, observed, boots, *services_run),
        Phase::Accepted => UpdateStep::Finish,
        Phase::RollingBack(rollback) => rolling_back(update, observed, rollback),
        Phase::Failed { .. } if is_unwanted => UpdateStep::ClearJournal,
        Phase::Failed { is_reported: true, .. }
            if observed.cluster.is_some_and(|c| !c.shows_failure) =>
        {
            UpdateStep::Retry
        }
        Phase::Failed { cause, is_restored, is_reported: false }
            if observed.cluster.is_some_and(|cluster| cluster.shows_failure) =>
        {
            let (cause, is_restored) = (cause.clone(), *is_restored);
            UpdateStep::Enter(Phase::Failed { cause, is_restored, is_reported: true })
        }
        Phase::Failed { .. } => UpdateStep::Idle,
    }
}

fn interrupted(cause: &str) -> UpdateStep {
    let rollback = Rollback { cause: cause.into(), is_retried: true, ..Rollback::default() };
    UpdateStep::Enter(Phase::RollingBack(rollback))
}

/// The step after the reboot. Only evidence that the host is unhealthy rolls it back; an
/// unreachable API server is not such evidence.
fn on_trial(
    update: &Update,
    observed: &Observed,
    boots: &[String],
    services_run: bool,
) -> UpdateStep {
    let fail =
        |cause| UpdateStep::Enter(Phase::RollingBack(Rollback { cause, ..Rollback::default() }));
    let expected = update.staged.as_ref().unwrap_or(&update.previous);
    if !observed.booted.is(expected) {
        return fail(match observed.booted.digest == expected.digest {
            true => {
                format!("the host booted deployment {}, not {}", observed.booted.id, expected.id)
            }
            false => format!("the host booted {}, not {expected}", observed.booted),
        });
    }
    match update.post_boot_changed_in.as_deref() {
        _ if !update.is_post_boot_done => return UpdateStep::PostBoot,
        Some(boot) if boot == observed.boot => return UpdateStep::RebootAgain,
        Some(_) => return UpdateStep::Verify,
        None => {}
    }
    // A kubelet that crashes again and again may still report Ready in between.
    if (services_run || update.services.is_empty())
        && observed.cluster.is_some_and(|cluster| cluster.readiness == Readiness::Ready)
    {
        return UpdateStep::Enter(Phase::Accepted);
    }
    if !services_run && !boots.iter().any(|boot| boot == observed.boot) {
        if boots.len() >= MOST_BOOTS {
            return fail(format!("the host restarted {MOST_BOOTS} times before its services ran"));
        }
        let boots = boots.iter().cloned().chain([observed.boot.to_owned()]).collect();
        return UpdateStep::Enter(Phase::OnTrial { boots, services_run });
    }
    match &observed.health {
        Health::NotReady(cause) => fail(cause.clone()),
        _ if services_run && observed.cluster.is_none() => UpdateStep::Idle,
        _ if services_run => UpdateStep::Watch,
        Health::ServiceDown(cause) => fail(cause.clone()),
        Health::ServicesRun => {
            UpdateStep::Enter(Phase::OnTrial { boots: boots.to_vec(), services_run: true })
        }
        Health::Unknown => UpdateStep::Watch,
    }
}

/// The update wrote its files into the old deployment's `/etc` before the reboot, so they are
/// restored after that deployment has booted again.
fn rolling_back(update: &Update, observed: &Observed, rollback: &Rollback) -> UpdateStep {
    let is_back = observed.booted.is(&update.previous);
    let can_go_back = observed.rollback.is_some_and(|other| other.is(&update.previous))
        && rollback.left_in.as_ref().is_none_or(|boot| boot == observed.boot);
    let now = Some(observed.boot.to_owned());
    let ran_new_files = update.change.reboots
        && observed.boot != update.boot
        && !(update.change.paths.is_empty() && update.change.units.is_empty());
    match &rollback.restored_in {
        None if !is_back && can_go_back => {
            UpdateStep::BootPrevious(Rollback { left_in: now, ..rollback.clone() })
        }
        None => UpdateStep::Restore(Rollback { restored_in: now, ..rollback.clone() }),
        Some(boot) if boot == observed.boot && ran_new_files && is_back => UpdateStep::RebootAgain,
        Some(_) if is_back && rollback.is_retried => UpdateStep::ClearJournal,
        Some(_) => {
            let (config, cause) = (&update.to.config, &rollback.cause);
            let cause = match is_back {
                true => format!("rolled back from {config}, because {cause}"),
                false => format!(
                    "{cause}, and it could not go back to {}; the files of {config} were removed",
                    update.previous
                ),
            };
            UpdateStep::Enter(Phase::Failed { cause, is_restored: is_back, is_reported: false })
        }
    }
}
