//! The next step of an update, from its journal and from what is seen. It changes nothing.

use super::trial::Health;
use super::{Cluster, Readiness};
use crate::files::Undo;
use crate::journal::{Phase, Rollback, Update};
use crate::os::Deployment;

/// A host that reboots this often before its services have run steadily is in a boot loop.
const MOST_BOOTS: usize = 3;

pub(super) struct Seen<'a> {
    pub boot: &'a str,
    pub booted: &'a Deployment,
    pub staged: Option<&'a Deployment>,
    pub rollback: Option<&'a Deployment>,
    pub health: Health,
    /// `None` for the rollback unit, and while the API server is unreachable.
    pub cluster: Option<&'a Cluster>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Stage,
    /// Gives up before the drain: discards the staged deployment and the files written for the
    /// pull.
    Abandon,
    NoteUndo,
    Write,
    Reboot,
    Settle,
    Enter(Phase),
    Finish,
    BootPrevious(Rollback),
    Restore(Rollback),
    /// Reboots so that services start with the files that were restored or written after the boot.
    RebootAgain,
    /// Ends an update that was undone.
    Forget,
    /// An administrator has cleared the failure, which asks for another attempt.
    Retry,
    /// Check the host's health again soon.
    Watch,
    /// Nothing can happen until the cluster's state changes.
    Rest,
}

impl Step {
    /// The step's name in the log. `None` for a wait, which repeats and changes nothing.
    pub fn name(&self) -> Option<&'static str> {
        Some(match self {
            Self::Stage => "stage",
            Self::Abandon => "abandon",
            Self::NoteUndo => "record-undo",
            Self::Write => "write-files",
            Self::Reboot => "reboot",
            Self::Settle => "post-boot",
            Self::Enter(_) => "enter-phase",
            Self::Finish => "finish",
            Self::BootPrevious(_) => "boot-previous",
            Self::Restore(_) => "restore-files",
            Self::RebootAgain => "reboot-again",
            Self::Forget => "clear-journal",
            Self::Retry => "retry",
            Self::Watch | Self::Rest => return None,
        })
    }
}

pub(super) fn next(update: &Update, seen: &Seen) -> Step {
    let has_rebooted = seen.boot != update.boot;
    let is_unwanted = (seen.cluster.and_then(|cluster| cluster.desired.as_ref()))
        .is_some_and(|desired| !desired.is_same(&update.to));
    let is_staged = match (&update.staged, seen.staged) {
        (Some(ours), Some(staged)) => ours.is(staged),
        (ours, staged) => ours.is_none() && (staged.is_none() || !update.change.reboots),
    };
    match &update.phase {
        Phase::Staging if seen.cluster.is_none() && update.undo != Undo::default() => Step::Abandon,
        Phase::Staging | Phase::Staged if seen.cluster.is_none() => Step::Rest,
        // A reboot drops a locked deployment.
        Phase::Staging | Phase::Staged if has_rebooted || is_unwanted => Step::Abandon,
        Phase::Staging => Step::Stage,
        Phase::Staged if !is_staged => Step::Abandon,
        Phase::Staged if update.change.drains && !seen.cluster.is_some_and(|c| c.is_drained) => {
            Step::Rest
        }
        Phase::Staged => Step::NoteUndo,
        Phase::Writing if has_rebooted => {
            interrupted("the host restarted while files were written")
        }
        Phase::Rebooting if has_rebooted => on_trial(update, seen, &[], false),
        Phase::Writing | Phase::Rebooting if !is_staged => {
            interrupted("something else changed the staged deployment")
        }
        Phase::Writing => Step::Write,
        Phase::Rebooting => Step::Reboot,
        Phase::OnTrial { boots, services_run } => on_trial(update, seen, boots, *services_run),
        Phase::Accepted => Step::Finish,
        Phase::RollingBack(rollback) => rolling_back(update, seen, rollback),
        Phase::Failed { .. } if is_unwanted => Step::Forget,
        Phase::Failed { is_reported: true, .. }
            if seen.cluster.is_some_and(|c| !c.shows_failure) =>
        {
            Step::Retry
        }
        Phase::Failed { cause, is_restored, is_reported: false }
            if seen.cluster.is_some_and(|cluster| cluster.shows_failure) =>
        {
            let (cause, is_restored) = (cause.clone(), *is_restored);
            Step::Enter(Phase::Failed { cause, is_restored, is_reported: true })
        }
        Phase::Failed { .. } => Step::Rest,
    }
}

fn interrupted(cause: &str) -> Step {
    let rollback = Rollback { cause: cause.into(), is_retried: true, ..Rollback::default() };
    Step::Enter(Phase::RollingBack(rollback))
}

/// The step after the reboot. Only evidence that the host is unhealthy rolls it back; an
/// unreachable API server is not such evidence.
fn on_trial(update: &Update, seen: &Seen, boots: &[String], services_run: bool) -> Step {
    let fail = |cause| Step::Enter(Phase::RollingBack(Rollback { cause, ..Rollback::default() }));
    let expected = update.staged.as_ref().unwrap_or(&update.previous);
    if !seen.booted.is(expected) {
        return fail(match seen.booted.digest == expected.digest {
            true => format!("the host booted deployment {}, not {}", seen.booted.id, expected.id),
            false => format!("the host booted {}, not {expected}", seen.booted),
        });
    }
    if update.change.brings_software() && !update.is_settled {
        return Step::Settle;
    } else if update.settled_in.as_deref() == Some(seen.boot) {
        return Step::RebootAgain;
    }
    // A kubelet that crashes again and again may still report Ready in between.
    if (services_run || update.services.is_empty())
        && seen.cluster.is_some_and(|cluster| cluster.readiness == Readiness::Ready)
    {
        return Step::Enter(Phase::Accepted);
    }
    if !services_run && !boots.iter().any(|boot| boot == seen.boot) {
        if boots.len() >= MOST_BOOTS {
            return fail(format!("the host restarted {MOST_BOOTS} times before its services ran"));
        }
        let boots = boots.iter().cloned().chain([seen.boot.to_owned()]).collect();
        return Step::Enter(Phase::OnTrial { boots, services_run });
    }
    match &seen.health {
        Health::NotReady(cause) => fail(cause.clone()),
        _ if services_run && seen.cluster.is_none() => Step::Rest,
        _ if services_run => Step::Watch,
        Health::ServiceDown(cause) => fail(cause.clone()),
        Health::ServicesRun => {
            Step::Enter(Phase::OnTrial { boots: boots.to_vec(), services_run: true })
        }
        Health::Unproved => Step::Watch,
    }
}

/// The update wrote its files into the old deployment's `/etc` before the reboot, so they are
/// restored after that deployment has booted again.
fn rolling_back(update: &Update, seen: &Seen, rollback: &Rollback) -> Step {
    let is_back = seen.booted.is(&update.previous);
    let can_go_back = seen.rollback.is_some_and(|other| other.is(&update.previous))
        && rollback.left_in.as_ref().is_none_or(|boot| boot == seen.boot);
    let now = Some(seen.boot.to_owned());
    let ran_new_files = update.change.reboots
        && seen.boot != update.boot
        && !(update.change.paths.is_empty() && update.change.units.is_empty());
    match &rollback.restored_in {
        None if !is_back && can_go_back => {
            Step::BootPrevious(Rollback { left_in: now, ..rollback.clone() })
        }
        None => Step::Restore(Rollback { restored_in: now, ..rollback.clone() }),
        Some(boot) if boot == seen.boot && ran_new_files && is_back => Step::RebootAgain,
        Some(_) if is_back && rollback.is_retried => Step::Forget,
        Some(_) => {
            let (config, cause) = (&update.to.config, &rollback.cause);
            let cause = match is_back {
                true => format!("rolled back from {config}, because {cause}"),
                false => format!(
                    "{cause}, and it could not go back to {}; the files of {config} were removed",
                    update.previous
                ),
            };
            Step::Enter(Phase::Failed { cause, is_restored: is_back, is_reported: false })
        }
    }
}
