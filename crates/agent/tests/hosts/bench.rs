//! A host, and processes on it that can be made to die or to run out of space at any operation.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use osstream_agent::{
    Cluster, Error, Host, Output, Progress, Readiness, RenderedConfig, Settings, System, Updater,
};
use osstream_api::machine_configuration::NodeVersion;
use osstream_lab::host::{Machine, Tooling};
use osstream_lab::manifest::merged;
use serde_json::{Value, json};

pub const NINE: &str =
    "images.invalid/nine@sha256:9999999999999999999999999999999999999999999999999999999999999999";
pub const TEN: &str =
    "images.invalid/ten@sha256:1010101010101010101010101010101010101010101010101010101010101010";
/// No update takes this many steps, so a run that does is going round in circles.
const MOST_STEPS: usize = 60;

/// A config on RHEL 9, after a merge patch of its spec.
pub fn config(name: &str, patch: Value) -> RenderedConfig {
    let spec = json!({
        "osImageURL": NINE, "baseOSExtensionsContainerImage": "images.invalid/extensions:1",
        "config": {"ignition": {"version": "3.5.0"}},
    });
    let version = NodeVersion { config: name.into(), ..NodeVersion::default() };
    RenderedConfig { version, spec: serde_json::from_value(merged(spec, patch)).unwrap() }
}

pub fn files(files: &[(&str, &str)]) -> Value {
    let file = |(path, body): &(&str, &str)| json!({"path": path, "contents": {"source": format!("data:,{body}")}});
    json!({"config": {"storage": {"files": files.iter().map(file).collect::<Vec<_>>()}}})
}

pub fn units(units: Value) -> Value {
    json!({"config": {"systemd": {"units": units}}})
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    Kill,
    /// A kill, and then a reboot.
    PowerCut,
    FullDisk,
}

#[derive(Clone)]
pub struct Bench {
    pub machine: Machine,
    /// What happens, and after how many writes and commands.
    pub interruption: Option<(Interruption, usize)>,
    pub operations: Arc<AtomicUsize>,
}

impl Bench {
    pub fn was_interrupted(&self) -> bool {
        self.interruption.is_some_and(|(_, after)| self.operations.load(Ordering::Relaxed) > after)
    }

    fn operate(&self, needs_space: bool) -> io::Result<()> {
        self.operations.fetch_add(1, Ordering::Relaxed);
        match self.interruption.filter(|_| self.was_interrupted()) {
            Some((Interruption::FullDisk, _)) if needs_space => Err(ErrorKind::StorageFull.into()),
            Some((Interruption::Kill | Interruption::PowerCut, _)) => Err(io::Error::other("dead")),
            _ => Ok(()),
        }
    }
}

impl System for Bench {
    fn run(&self, program: &str, args: &[String]) -> io::Result<Output> {
        // A crash before a read-only command equals a crash before the next change, so it is not
        // counted.
        let asks = ["status", "show", "is-enabled", "--help", "--version", "get"];
        if self.was_interrupted() || !args.iter().any(|arg| asks.contains(&arg.as_str())) {
            self.operate(false)?;
        }
        Ok(match self.machine.run(program, args) {
            Ok(stdout) => Output { succeeded: true, stdout, ..Output::default() },
            Err(stderr) if stderr.starts_with("error:") => Output { stderr, ..Output::default() },
            Err(stdout) => Output { stdout, ..Output::default() },
        })
    }

    fn admit_write(&self, needs_space: bool) -> io::Result<()> {
        self.operate(needs_space)
    }
}

pub fn wanting(target: &RenderedConfig) -> Cluster {
    let desired = Some(target.version.clone());
    Cluster { desired, is_drained: true, readiness: Readiness::Ready, shows_failure: false }
}

impl Bench {
    pub fn blank(tooling: Tooling) -> Result<Self> {
        Self::on(Machine::in_memory(tooling, NINE)?)
    }

    pub fn on(machine: Machine) -> Result<Self> {
        machine.write("/usr/bin/osstream", "")?;
        Ok(Self { machine, interruption: None, operations: Arc::default() })
    }

    pub fn with(tooling: Tooling, first: &RenderedConfig) -> Result<Self> {
        let bench = Self::blank(tooling)?;
        bench.apply(first)?;
        bench.operations.store(0, Ordering::Relaxed);
        Ok(bench)
    }

    /// A new agent process. Its health timeout is zero, so the first check judges the host.
    pub fn start(&self) -> Result<Updater, Error> {
        let program = self.machine.path("/usr/bin/osstream");
        let host = Host::open(&self.machine.root(), self.clone())?;
        Updater::new(host, Settings { health_timeout: Duration::ZERO, program })
    }

    pub fn apply(&self, target: &RenderedConfig) -> Result<Updater> {
        self.run(target, &wanting(target))
    }

    /// Stops at the start of the boot that follows the update.
    pub fn up_to_reboot(&self, target: &RenderedConfig) -> Result<()> {
        let mut updater = self.start()?;
        updater.begin(updater.prepare(target.clone())?)?;
        while updater.advance(Some(&wanting(target)))? == Progress::Stepped {}
        self.machine.reboot()
    }

    /// Runs until the updater is idle, through any reboots. A host whose kubelet is down gets no
    /// cluster state.
    pub fn run(&self, target: &RenderedConfig, cluster: &Cluster) -> Result<Updater> {
        let mut updater = self.start()?;
        for _ in 0..MOST_STEPS {
            match updater.advance(self.machine.is_kubelet_up().then_some(cluster))? {
                Progress::Stepped | Progress::Watching => {}
                Progress::Needs(_) => updater.begin(updater.prepare(target.clone())?)?,
                Progress::Idle => return Ok(updater),
                Progress::Rebooting => {
                    assert!(self.machine.wants_reboot());
                    self.machine.reboot()?;
                    updater = self.start()?;
                }
            }
        }
        bail!("it does not come to rest")
    }

    /// The mode and body of all that a config can touch, but for the rollback unit.
    pub fn tree(&self) -> BTreeMap<String, String> {
        let mut tree = BTreeMap::new();
        for dir in ["/etc", "/var/home", "/var/lib/kubelet"] {
            self.list(Path::new(dir), &mut tree);
        }
        tree.retain(|path, _| !path.contains("osstream-rollback") && !path.ends_with(".wants"));
        tree
    }

    fn list(&self, path: &Path, tree: &mut BTreeMap<String, String>) {
        let name = path.to_str().unwrap();
        let real = self.machine.path(name);
        let Ok(found) = real.symlink_metadata() else { return };
        let body = match fs::read_link(&real) {
            Ok(target) => format!("-> {}", target.display()),
            Err(_) => fs::read_to_string(&real).unwrap_or_default(),
        };
        tree.insert(name.into(), format!("{:o} {body}", found.mode() & 0o7777));
        for entry in fs::read_dir(real).into_iter().flatten().filter(|_| found.is_dir()) {
            self.list(&path.join(entry.unwrap().file_name()), tree);
        }
    }

    pub fn is_wanted_by(&self, target: &str, unit: &str) -> bool {
        self.tree().contains_key(&format!("/etc/systemd/system/{target}.target.wants/{unit}"))
    }

    pub fn ran(&self, words: &str) -> bool {
        self.machine.commands().iter().any(|command| command.contains(words))
    }
}

pub fn refusal<T>(result: Result<T>) -> String {
    result.err().map(|error| error.to_string()).expect("it was not refused")
}
