//! Carries out one step. Each can be repeated, and writes the journal last.

use std::time::Instant;

use super::decide::UpdateStep;
use super::post_boot::PostBootChanges;
use super::trial::NODE_SERVICES;
use super::{Progress, Updater};
use crate::config::Config;
use crate::files::{self, Undo};
use crate::journal::{self, CURRENT, Phase, RenderedConfig, Rollback, TARGET, UPDATE, Update};
use crate::os::{self, Deployment, Tool, boot_loader};
use crate::{Error, access, first_boot, fitness, systemd, units};

impl Updater {
    pub(super) fn take(
        &mut self,
        step: UpdateStep,
        mut update: Update,
        tool: Tool,
    ) -> Result<Progress, Error> {
        let host = &self.host;
        match step {
            UpdateStep::Watch => return Ok(Progress::Watching),
            UpdateStep::Idle => return Ok(Progress::Idle),
            UpdateStep::Enter(phase) => self.enter(update, phase)?,
            UpdateStep::Stage => match self.stage(&mut update, tool) {
                Ok(staged) => {
                    self.enter(Update { staged, undo: Undo::default(), ..update }, Phase::Staged)?
                }
                Err(error) => return self.abandon(&update, tool).and(Err(error)),
            },
            UpdateStep::Abandon => self.abandon(&update, tool)?,
            UpdateStep::RecordUndo => {
                update.undo = Undo::before(host, &update.change)?;
                update.services = self.services_to_keep(&update)?;
                self.enter(update, Phase::Writing)?;
            }
            UpdateStep::Write => self.write(update)?,
            UpdateStep::PostBoot => self.roll_back_unless(update, Self::post_boot)?,
            UpdateStep::Verify => self.roll_back_unless(update, Self::verify)?,
            UpdateStep::Reboot if update.staged.is_some() => {
                return self.reboot(|updater| os::boot_staged(&updater.host));
            }
            UpdateStep::Reboot | UpdateStep::RebootAgain => {
                return self.reboot(|updater| systemd::reboot(&updater.host));
            }
            UpdateStep::Finish => {
                if host.exists(TARGET) {
                    host.rename(TARGET, CURRENT)?;
                }
                first_boot::finish(host)?;
                self.clear_journal()?;
                tracing::info!("the host has {}", update.to.config);
            }
            UpdateStep::BootPrevious(rollback) => {
                // This journal entry only prevents a reboot loop with a broken boot loader, so the
                // rollback continues even if it cannot be written.
                if let Err(error) = self.enter(update, Phase::RollingBack(rollback)) {
                    tracing::warn!("{error}");
                }
                return self.reboot(|updater| tool.boot_previous(&updater.host));
            }
            UpdateStep::Restore(rollback) => {
                update.undo.revert(host)?;
                tool.discard_pending(host)?;
                if let Err(error) = files::refresh(host, &update.change) {
                    tracing::warn!("{error}");
                }
                self.enter(update, Phase::RollingBack(rollback))?;
            }
            UpdateStep::ClearJournal => self.clear_journal()?,
            UpdateStep::Retry => {
                // A host that was found on another image no longer counts as having its config.
                let current: Option<RenderedConfig> = journal::load(host, CURRENT)?;
                if let Some(mut current) = current.filter(|current| current.version == update.to) {
                    current.version.config.clear();
                    journal::store(host, CURRENT, &current)?;
                }
                self.clear_journal()?;
            }
        }
        Ok(Progress::Stepped)
    }

    fn enter(&self, update: Update, phase: Phase) -> Result<(), Error> {
        if update.phase != phase {
            tracing::info!("{phase:?}");
            journal::store(&self.host, UPDATE, &Update { phase, ..update })?;
        }
        Ok(())
    }

    fn stage(&self, update: &mut Update, tool: Tool) -> Result<Option<Deployment>, Error> {
        if !update.change.reboots {
            return Ok(None);
        }
        units::install_rollback(&self.host, &self.settings.program, self.settings.health_timeout)?;
        // A pending deployment may be left from an interrupted attempt, or come from someone else.
        // The update's reboot must not start it.
        tool.discard_pending(&self.host)?;
        self.write_pull_files(update)?;
        let Some(os) = &update.change.os else { return Ok(None) };
        boot_loader::count_boots(&self.host)?;
        tool.stage(&self.host, os)?;
        self.revert_pull_files(update)?;
        let status = tool.status(&self.host)?;
        let refuse = |why: String| Err(Error::Refused(why));
        match (&status.staged, &os.image) {
            (Some(staged), Some(image)) if !staged.runs(image) => {
                refuse(format!("{staged} was staged in place of {image}"))
            }
            (None, Some(image)) => refuse(format!("{image} was fetched, but nothing was staged")),
            (Some(staged), Some(_)) => {
                boot_loader::update(&self.host, &fitness::check_staged(&self.host, staged)?)?;
                Ok(status.staged)
            }
            _ => Ok(status.staged),
        }
    }

    fn write_pull_files(&self, update: &mut Update) -> Result<(), Error> {
        let pull_files = access::for_pull(&update.change);
        if pull_files.paths.is_empty() {
            return Ok(());
        }
        if update.undo == Undo::default() {
            update.undo = Undo::before(&self.host, &pull_files)?;
            journal::store(&self.host, UPDATE, update)?;
        }
        let (old, new) = self.configs()?;
        update.undo.apply(&self.host, &pull_files, &old, &new)?;
        files::refresh(&self.host, &pull_files)
    }

    fn revert_pull_files(&self, update: &Update) -> Result<(), Error> {
        if update.undo == Undo::default() {
            return Ok(());
        }
        update.undo.revert(&self.host)?;
        files::delete_backups(&self.host)?;
        files::refresh(&self.host, &access::for_pull(&update.change))
    }

    /// The old config and the new one.
    fn configs(&self) -> Result<(Config, Config), Error> {
        Ok((self.read(self.old_config()?.0.as_ref())?, self.new_config()?))
    }

    fn new_config(&self) -> Result<Config, Error> {
        let target: Option<RenderedConfig> = journal::load(&self.host, TARGET)?;
        let target = target.ok_or_else(|| Error::Refused(format!("{TARGET} is gone")))?;
        Config::read(&self.host, &target)
    }

    fn post_boot(&self, update: &mut Update) -> Result<(), Error> {
        let (host, config) = (&self.host, self.new_config()?);
        let left = PostBootChanges::of(host, &update.change, &config)?;
        if left.first().is_some() {
            update.post_boot_changed_in = Some(host.boot_id()?);
            journal::store(host, UPDATE, update)?;
        }
        left.apply(host, &update.change)?;
        update.is_post_boot_done = true;
        journal::store(host, UPDATE, update)
    }

    fn verify(&self, update: &mut Update) -> Result<(), Error> {
        let config = self.new_config()?;
        if let Some(lost) = PostBootChanges::of(&self.host, &update.change, &config)?.first() {
            return Err(Error::Refused(format!("{lost} is changed back at each boot")));
        }
        update.post_boot_changed_in = None;
        journal::store(&self.host, UPDATE, update)
    }

    fn roll_back_unless(
        &self,
        mut update: Update,
        step: fn(&Self, &mut Update) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Err(error) = step(self, &mut update) else { return Ok(()) };
        let rollback = Rollback { cause: error.to_string(), ..Rollback::default() };
        self.enter(update, Phase::RollingBack(rollback))
    }

    fn abandon(&self, update: &Update, tool: Tool) -> Result<(), Error> {
        self.revert_pull_files(update)?;
        if update.change.reboots {
            tool.discard_pending(&self.host)?;
        }
        journal::end(&self.host)
    }

    fn services_to_keep(&self, update: &Update) -> Result<Vec<String>, Error> {
        let mut services = Vec::new();
        if update.change.reboots {
            let new = self.new_config()?;
            for name in NODE_SERVICES.into_iter().filter(|name| !new.turns_off(name)) {
                if systemd::service(&self.host, name)?.is_active {
                    services.push(name.to_owned());
                }
            }
        }
        Ok(services)
    }

    fn write(&self, update: Update) -> Result<(), Error> {
        let host = &self.host;
        let write = || {
            let (old, new) = self.configs()?;
            update.undo.apply(host, &update.change, &old, &new)?;
            files::refresh(host, &update.change)?;
            let phase = if update.change.reboots { Phase::Rebooting } else { Phase::Accepted };
            self.enter(update.clone(), phase)
        };
        let Err(error) = write() else { return Ok(()) };
        // The files are reverted first, since a full disk may have no room for the journal.
        let reverted = update.undo.revert(host);
        let rollback = Rollback { cause: error.to_string(), ..Rollback::default() };
        self.enter(update, Phase::RollingBack(rollback)).and(reverted)
    }

    fn reboot(&mut self, ask: impl FnOnce(&Self) -> Result<(), Error>) -> Result<Progress, Error> {
        ask(self)?;
        self.asked_to_reboot = Some(Instant::now());
        Ok(Progress::Rebooting)
    }

    fn clear_journal(&mut self) -> Result<(), Error> {
        (self.has_checked_image, self.asked_to_reboot) = (false, None);
        files::delete_backups(&self.host)?;
        journal::end(&self.host)
    }
}
