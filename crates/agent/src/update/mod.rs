//! Takes a host through an update, one journalled step at a time.

mod act;
mod decide;
mod post_boot;
mod trial;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use osstream_api::machine_configuration::NodeVersion;

use self::decide::{Observed, UpdateStep};
use self::trial::{Health, Trial};
use crate::change::{Before, Change};
use crate::config::{Config, check_reconcilable};
use crate::host::Entry;
use crate::journal::{self, CURRENT, Phase, RenderedConfig, STATE_DIR, UPDATE, Update};
use crate::os::{Status, Tool};
use crate::{Error, Host, access, files, first_boot, fitness, systemd, updaters};

/// If the host has not rebooted after this long, the request was lost and is repeated.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(5 * 60);

pub struct Settings {
    /// How long a host may take to come up healthy.
    pub health_timeout: Duration,
    /// The `osstream` that the rollback unit gets a copy of.
    pub program: PathBuf,
}

/// What the cluster says of this node now.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub desired: Option<NodeVersion>,
    pub is_drained: bool,
    pub readiness: Readiness,
    pub shows_failure: bool,
}

/// The Node's `Ready` condition. Only a kubelet's report from the current boot counts as ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    NotReady,
    /// The API server answers at its own address, but not at its Service's.
    NoServices,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// A step was taken, and the next may follow at once.
    Stepped,
    /// The caller must fetch this config and pass it to [`Updater::prepare`].
    Needs(NodeVersion),
    Rebooting,
    /// Call again in a moment, for the next health check.
    Watching,
    /// Nothing happens until the cluster changes.
    Idle,
}

/// An update that has been checked and worked out, and not yet begun.
pub struct Prepared {
    target: RenderedConfig,
    update: Update,
    /// The new config's registry files, which replace the host's while the images are pulled.
    pub(crate) pull_files: BTreeMap<String, Entry>,
}

impl Prepared {
    pub(crate) fn version(&self) -> &NodeVersion {
        &self.update.to
    }

    /// The published images whose signatures must be checked. A layered image is built in the
    /// cluster, so its base image is checked instead.
    pub fn images(&self) -> Vec<&str> {
        let Some(os) = &self.update.change.os else { return Vec::new() };
        let base = os.image.as_ref().and(self.target.spec.os_image_url.as_deref());
        base.or(os.image.as_deref()).into_iter().chain(os.extensions_image.as_deref()).collect()
    }
}

/// The host's current version and its update, as the journal records them.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostState {
    pub current: Option<NodeVersion>,
    pub update: Option<Update>,
}

/// Runs a host's updates. All that must survive a restart is in the journal; the fields here are
/// timers and caches.
pub struct Updater {
    host: Host,
    settings: Settings,
    trial: Option<Trial>,
    /// The deployments, kept while only the host's health is checked, which is every second.
    watched: Option<Status>,
    has_checked_image: bool,
    are_updaters_off: bool,
    asked_to_reboot: Option<Instant>,
}

/// Logs the start of a step, and returns the span that prefixes the step's log lines. The span
/// holds only names, since a config's files and kernel arguments can be secret.
pub(crate) fn start_step(step: &'static str, to: &NodeVersion) -> tracing::Span {
    let span = tracing::info_span!("update", %step, config = %to.config);
    span.in_scope(|| tracing::info!("started"));
    span
}

impl Updater {
    pub fn new(host: Host, settings: Settings) -> Result<Self, Error> {
        host.boot_id()?;
        Ok(Self {
            host,
            settings,
            trial: None,
            watched: None,
            has_checked_image: false,
            are_updaters_off: false,
            asked_to_reboot: None,
        })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The version that was last applied in full.
    pub fn current(&self) -> Result<Option<NodeVersion>, Error> {
        let current: Option<RenderedConfig> = journal::load(&self.host, CURRENT)?;
        Ok(current.map(|current| current.version).filter(|version| !version.config.is_empty()))
    }

    /// Why the last update was given up, until another config is wanted or it is tried again.
    pub fn failure(&self) -> Result<Option<String>, Error> {
        Ok(match self.host_state()?.update.map(|update| update.phase) {
            Some(Phase::Failed { cause, .. }) => Some(cause),
            _ => None,
        })
    }

    pub(crate) fn host_state(&self) -> Result<HostState, Error> {
        // The update is read first, so that one which ends in between is seen with its result.
        let update = journal::load(&self.host, UPDATE)?;
        Ok(HostState { update, current: self.current()? })
    }

    /// Takes at most one step. A file lock keeps the agent and the rollback unit from overlapping.
    pub fn advance(&mut self, cluster: Option<&Cluster>) -> Result<Progress, Error> {
        // On a host that is shutting down, any program may fail.
        if self.asked_to_reboot.is_some_and(|then| then.elapsed() < ASK_AGAIN_AFTER) {
            return Ok(Progress::Rebooting);
        }
        let lock = self.host.exists(STATE_DIR).then(|| self.host.lock(STATE_DIR)).transpose()?;
        // An earlier release may have adopted the host, and even staged a deployment.
        if lock.is_some() && cluster.is_some() && !self.are_updaters_off {
            updaters::turn_off(&self.host)?;
            self.are_updaters_off = true;
        }
        let Some(update) = journal::load::<Update>(&self.host, UPDATE)? else {
            return cluster
                .map_or(Ok(Progress::Idle), |cluster| self.advance_without_update(cluster));
        };
        let tool = Tool::of(&self.host)?;
        let boot = self.host.boot_id()?;
        let watched = self.watched.take().filter(|_| matches!(update.phase, Phase::OnTrial { .. }));
        let status = watched.map_or_else(|| tool.status(&self.host), Ok)?;
        let observed = Observed {
            boot: &boot,
            booted: status.require_booted()?,
            staged: status.staged.as_ref(),
            rollback: status.rollback.as_ref(),
            health: self.health(&update, cluster)?,
            cluster,
        };
        let step = decide::next(&update, &observed);
        self.watched = Some(status).filter(|_| step == UpdateStep::Watch);
        let _span = step.name().map(|name| start_step(name, &update.to).entered());
        self.take(step, update, tool)
    }

    fn advance_without_update(&mut self, cluster: &Cluster) -> Result<Progress, Error> {
        let current: Option<RenderedConfig> = journal::load(&self.host, CURRENT)?;
        if let Some(desired) = &cluster.desired
            && current.as_ref().is_none_or(|current| current.version != *desired)
        {
            return Ok(Progress::Needs(desired.clone()));
        }
        // Checks once per boot that the host runs its config's image. A mismatch is only reported,
        // since only the pool controller may decide to take a node down.
        let current = current.filter(|_| !self.has_checked_image);
        if let Some((image, version)) =
            current.as_ref().and_then(|c| Some((c.image()?, &c.version)))
        {
            let status = Tool::of(&self.host)?.status(&self.host)?;
            let booted = status.require_booted()?;
            if !booted.runs(image) {
                let cause = format!("the host booted {booted}, but {} has {image}", version.config);
                let phase = Phase::Failed { cause, is_restored: false, is_reported: false };
                let update = Update { to: version.clone(), phase, ..Update::default() };
                journal::store(&self.host, UPDATE, &update)?;
                return Ok(Progress::Stepped);
            }
        }
        self.has_checked_image = true;
        Ok(Progress::Idle)
    }

    fn health(&mut self, update: &Update, cluster: Option<&Cluster>) -> Result<Health, Error> {
        if !matches!(update.phase, Phase::OnTrial { .. }) {
            self.trial = None;
            return Ok(Health::Unknown);
        }
        let mut services = Vec::new();
        for name in &update.services {
            services.push((name.as_str(), systemd::service(&self.host, name)?));
        }
        let now = Instant::now();
        let trial = self.trial.get_or_insert_with(|| Trial::new(self.settings.health_timeout, now));
        Ok(trial.check(&services, cluster.map(|cluster| cluster.readiness), now))
    }

    /// The config whose files the host has, and whether its OS settings were applied too.
    fn old_config(&self) -> Result<(Option<RenderedConfig>, bool), Error> {
        Ok(match journal::load(&self.host, CURRENT)? {
            Some(current) => (Some(current), true),
            None => (first_boot::written_by_ignition(&self.host)?, false),
        })
    }

    fn read(&self, target: Option<&RenderedConfig>) -> Result<Config, Error> {
        target.map_or_else(|| Ok(Config::default()), |target| Config::read(&self.host, target))
    }

    /// Works out the update, or says why this host cannot have it. It changes nothing.
    pub fn prepare(&self, target: RenderedConfig) -> Result<Prepared, Error> {
        let _span = start_step("prepare", &target.version).entered();
        let tool = Tool::of(&self.host)?;
        let status = tool.status(&self.host)?;
        let booted = status.require_booted()?;
        let (old, is_os_applied) = self.old_config()?;
        let new = Config::read(&self.host, &target)?;
        let before = Before { config: &self.read(old.as_ref())?, is_os_applied, booted };
        check_reconcilable(&self.host, old.as_ref(), &target)?;
        fitness::require_lasting_etc(&self.host)?;
        let change = Change::between(&self.host, &before, &new)?;
        fitness::require_writable(&self.host, &change)?;
        change.os.iter().try_for_each(|os| tool.check(&self.host, os))?;
        let mut pull_files = BTreeMap::new();
        for path in access::for_pull(&change).paths {
            let entry = files::wanted(&self.host, before.config, &new, &path)?;
            pull_files.insert(path, entry);
        }
        let update = Update {
            to: target.version.clone(),
            change,
            boot: self.host.boot_id()?,
            previous: booted.clone(),
            ..Update::default()
        };
        Ok(Prepared { target, update, pull_files })
    }

    pub fn begin(&self, Prepared { target, update, .. }: Prepared) -> Result<(), Error> {
        let _span = start_step("begin", &update.to).entered();
        self.host.make_private_dir(STATE_DIR)?;
        let _lock = self.host.lock(STATE_DIR)?;
        if self.host.exists(UPDATE) {
            return Ok(());
        }
        updaters::turn_off(&self.host)?;
        let Change { paths, drains, reboots, .. } = &update.change;
        tracing::info!(files = paths.len(), drains, reboots, "updating to {}", update.to.config);
        journal::begin(&self.host, &target, &update)
    }
}
