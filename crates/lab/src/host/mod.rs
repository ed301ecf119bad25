//! Stands in for an ostree host: a root directory, and bootc or rpm-ostree, systemctl and reboots.
//!
//! The programs were written from their sources and manuals. They take only the arguments that the
//! real ones do, and a test should end by checking [`Machine::misuses`].

mod arguments;
mod bootc;
mod images;
mod rpm_ostree;
mod server;
mod systemctl;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
pub use server::Served;
use tempfile::TempDir;

const LOCK_FILE: &str = "/run/ostree/staged-deployment-locked";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tooling {
    /// With podman, as on CoreOS.
    RpmOstree,
    Bootc,
    /// bootc beside rpm-ostree, as in Fedora's and RHEL's images.
    Both,
    /// Before `loader-entries` and ostree 2026.1.
    OldBootc,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deployment {
    pub serial: u32,
    pub image: String,
    pub arguments: Vec<String>,
    pub packages: BTreeSet<String>,
    pub removed: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// Every pull fails with this message.
    pub pull: Option<String>,
    /// A pull fails unless the file at this path holds this text.
    pub pull_needs: Option<(String, String)>,
    /// Every change of kernel arguments fails, with an error that quotes them.
    pub arguments: bool,
    /// The agent's program does not run on this image.
    pub agent_fails_on: Option<String>,
    /// The kubelet does not start on this image, or while a file of this name is in `/etc`.
    pub kubelet_fails_on: Option<String>,
    /// The next finalization fails, so the host comes back on what it ran.
    pub finalization: bool,
    /// The next finalization deploys this in place of the staged image.
    pub swapped_image: Option<String>,
}

/// Clones share one machine.
#[derive(Clone)]
pub struct Machine {
    dir: Arc<TempDir>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    root: PathBuf,
    tooling: Option<Tooling>,
    /// In the boot loader's order.
    deployments: Vec<Deployment>,
    booted: Deployment,
    staged: Option<Deployment>,
    /// The staged deployment's own lock. [`LOCK_FILE`] locks it too.
    is_locked: bool,
    /// Units besides the kubelet and CRI-O that are active.
    active: BTreeSet<String>,
    /// The settings of ostree's repository.
    settings: BTreeMap<String, String>,
    serials: u32,
    boots: u32,
    wants_reboot: bool,
    is_kubelet_up: bool,
    /// The arguments that bootc keeps for each source.
    sources: BTreeMap<(u32, String), Vec<String>>,
    containers: BTreeSet<String>,
    /// Each image's files under `/usr`.
    shipped: BTreeMap<String, BTreeMap<String, String>>,
    faults: Faults,
    commands: Vec<String>,
    misuses: Vec<String>,
}

/// Why a program fails.
enum Failure {
    /// The real program has no such command or option.
    Misuse(String),
    Error(String),
    /// The program exits with an error code as part of a normal answer, which is on standard
    /// output.
    Answered(&'static str),
}

type Answer = std::result::Result<String, Failure>;

fn fail<T>(message: impl Into<String>) -> std::result::Result<T, Failure> {
    Err(Failure::Error(message.into()))
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Error(error.to_string())
    }
}

impl Machine {
    /// A host that has just booted `image`.
    pub fn new(tooling: Tooling, image: &str) -> Result<Self> {
        Self::under(&std::env::temp_dir(), tooling, image)
    }

    /// A host in `/dev/shm`, where fsync is free, for tests that create hundreds and call no
    /// [`Self::serve`].
    pub fn in_memory(tooling: Tooling, image: &str) -> Result<Self> {
        Self::under("/dev/shm".as_ref(), tooling, image).or_else(|_| Self::new(tooling, image))
    }

    fn under(parent: &Path, tooling: Tooling, image: &str) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("osstream-host-").tempdir_in(parent)?;
        let root = dir.path().join("root");
        let arguments = vec!["root=UUID=0".into(), "rw".into()];
        let booted = Deployment { image: image.into(), arguments, ..Deployment::default() };
        let state = State {
            root: root.clone(),
            tooling: Some(tooling),
            deployments: vec![booted.clone()],
            booted,
            ..State::default()
        };
        let machine = Self { dir: Arc::new(dir), state: Arc::new(Mutex::new(state)) };

        let (uid, gid) = machine.core_user()?;
        machine.write("/etc/passwd", &format!("core:x:{uid}:{gid}::/home/core:/bin/bash\n"))?;
        machine.write("/etc/shadow", "root:!:1::::::\ncore:*:1::::::\n")?;
        for dir in ["var/home/core", "var/lib", "etc/yum.repos.d", "etc/systemd/system"] {
            fs::create_dir_all(root.join(dir))?;
        }
        symlink("var/home", root.join("home"))?;
        for program in machine.programs() {
            machine.write(&format!("/usr/bin/{program}"), "")?;
        }
        machine.state().start()?;
        Ok(machine)
    }

    /// The UID and GID of `core`. Only root can chown, so for anyone else they are the test's own.
    pub fn core_user(&self) -> Result<(u32, u32)> {
        let own = self.dir.path().metadata()?;
        Ok(if own.uid() == 0 { (1000, 1000) } else { (own.uid(), own.gid()) })
    }

    fn programs(&self) -> Vec<&'static str> {
        let own: &[&str] = match self.state().tooling {
            Some(Tooling::RpmOstree) => &["rpm-ostree", "podman"],
            Some(Tooling::Both) => &["rpm-ostree", "podman", "bootc"],
            _ => &["bootc"],
        };
        [own, &["ostree", "systemctl", "env"]].concat()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn root(&self) -> PathBuf {
        self.dir.path().join("root")
    }

    /// Where a path of the host is on this machine.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root().join(path.trim_start_matches('/'))
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    pub fn write(&self, path: &str, body: &str) -> Result<()> {
        Ok(write(&self.path(path), body)?)
    }

    /// Runs a program by its name or path. `Err` holds the output of a failure: standard error if
    /// it starts with `error:`, and otherwise standard output.
    pub fn run(&self, program: &str, args: &[String]) -> std::result::Result<String, String> {
        let name = program.rsplit('/').next().unwrap_or_default();
        let args: Vec<&str> = args.iter().map(String::as_str).collect();
        let command = format!("{name} {}", args.join(" "));
        let mut state = self.state();
        state.commands.push(command.clone());
        let answer = match (name, &args[..]) {
            ("rpm-ostree", _) => state.rpm_ostree(&args),
            ("podman", _) => state.podman(&args),
            ("bootc", _) => state.bootc(&args),
            ("ostree", _) => state.ostree(&args),
            ("systemctl", _) => state.systemctl(&args),
            ("bootupctl", ["update"]) => Ok(String::new()),
            (
                "env",
                ["--chdir=/var/lib/osstream", "./osstream", "agent", root, .., "--version"],
            ) => state.run_agent_under(root.trim_start_matches("--root=")),
            _ => Err(Failure::Misuse("no such program".into())),
        };
        answer.map_err(|failure| match failure {
            Failure::Error(words) => format!("error: {words}\n"),
            Failure::Answered(words) => words.into(),
            Failure::Misuse(words) => {
                state.misuses.push(format!("{command}: {words}"));
                format!("error: {words}\n")
            }
        })
    }

    /// Shuts down and boots. As with ostree, only a staged deployment that is not locked is
    /// finalized, and it gets `/etc` as that is now, with its own defaults; each deployment keeps its own.
    pub fn reboot(&self) -> Result<()> {
        let mut state = self.state();
        let (etc, left) = (state.path("/etc"), state.booted.clone());
        let put_away =
            |deployment: &Deployment| self.dir.path().join(deployment.serial.to_string());
        if let Some(mut staged) = state.staged.take().filter(|_| !state.is_locked())
            && !std::mem::take(&mut state.faults.finalization)
        {
            staged.image = state.faults.swapped_image.take().unwrap_or(staged.image);
            copy_tree(&etc, &put_away(&staged))?;
            state.merge_defaults(&put_away(&staged), &staged.image)?;
            state.deployments = vec![staged, left.clone()];
        }
        state.booted = state.deployments[0].clone();
        fs::rename(&etc, put_away(&left))?;
        fs::rename(put_away(&state.booted), &etc)?;
        state.swap_usr(&left.image)?;
        state.start()
    }

    /// Whether a program has asked for a reboot since the last one.
    pub fn wants_reboot(&self) -> bool {
        self.state().wants_reboot
    }

    pub fn reboots(&self) -> u32 {
        self.state().boots - 1
    }

    pub fn boot_id(&self) -> String {
        format!("boot-{}", self.state().boots)
    }

    pub fn booted(&self) -> Deployment {
        self.state().booted.clone()
    }

    /// The staged deployment, and whether its finalization is locked.
    pub fn staged(&self) -> Option<(Deployment, bool)> {
        let state = self.state();
        state.staged.clone().map(|staged| (staged, state.is_locked()))
    }

    pub fn rollback(&self) -> Option<Deployment> {
        self.state().rollback().cloned()
    }

    pub fn is_kubelet_up(&self) -> bool {
        self.state().is_kubelet_up
    }

    /// Starts a unit of the OS, unless a drop-in's condition forbids that.
    pub fn start_unit(&self, unit: &str) {
        let drop_ins = fs::read_dir(self.path(&format!("/etc/systemd/system/{unit}.d")));
        let texts =
            drop_ins.into_iter().flatten().flatten().map(|it| fs::read_to_string(it.path()));
        let text: String = texts.flatten().collect();
        let mut absent = text.lines().filter_map(|it| it.strip_prefix("ConditionPathExists=!"));
        if !absent.any(|path| self.path(path).exists()) {
            self.state().active.insert(unit.into());
        }
    }

    pub fn is_active(&self, unit: &str) -> bool {
        self.state().active.contains(unit)
    }

    /// Replaces all of the host's faults.
    pub fn set_faults(&self, faults: Faults) {
        self.state().faults = faults;
    }

    /// Every command so far.
    pub fn commands(&self) -> Vec<String> {
        self.state().commands.clone()
    }

    /// The commands that the real program would not have understood.
    pub fn misuses(&self) -> Vec<String> {
        self.state().misuses.clone()
    }

    /// What systemd would run for a unit in this boot, if it is enabled and its condition holds.
    pub fn unit_command(&self, unit: &str) -> Option<Vec<String>> {
        let text = self.read(&format!("/etc/systemd/system/{unit}"))?;
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
        let runs = self.state().is_enabled(unit)
            && value("ConditionPathExists=").is_none_or(|path| self.path(path).exists());
        Some(value("ExecStart=").filter(|_| runs)?.split(' ').map(Into::into).collect())
    }
}

impl State {
    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn is_locked(&self) -> bool {
        self.is_locked || self.path(LOCK_FILE).exists()
    }

    fn unstage(&mut self) {
        if self.staged.take().is_some() {
            let _ = fs::remove_file(self.path(LOCK_FILE));
        }
    }

    fn run_agent_under(&self, root: &str) -> Answer {
        let staged = self.staged.as_ref().filter(|staged| staged.root() == root);
        let image = &staged.unwrap_or(&self.booted).image;
        if self.faults.agent_fails_on.as_ref() == Some(image) {
            return fail("./osstream: version `GLIBC_2.34' not found");
        }
        Ok(self.path("/var/lib/osstream/osstream").metadata().map(|_| "osstream\n".into())?)
    }

    fn start(&mut self) -> Result<()> {
        self.active.clear();
        (self.boots, self.wants_reboot) = (self.boots + 1, false);
        self.is_kubelet_up = self.faults.kubelet_fails_on.as_ref().is_none_or(|cause| {
            self.booted.image != *cause && !self.path("/etc").join(cause).exists()
        });
        let _ = fs::remove_dir_all(self.path("/run"));
        fs::create_dir(self.path("/run"))?;
        write(&self.path("/proc/sys/kernel/random/boot_id"), &format!("boot-{}\n", self.boots))?;
        Ok(write(&self.path("/proc/cmdline"), &(self.booted.arguments.join(" ") + "\n"))?)
    }

    fn rollback(&self) -> Option<&Deployment> {
        self.deployments.iter().find(|deployment| deployment.serial != self.booted.serial)
    }

    fn is_rollback_queued(&self) -> bool {
        self.deployments[0].serial != self.booted.serial
    }

    /// Each use swaps the two deployments, and drops a staged one.
    fn roll_back(&mut self) -> Answer {
        if self.rollback().is_none() {
            return fail("No rollback deployment found");
        }
        self.unstage();
        self.deployments.reverse();
        Ok(String::new())
    }

    /// The deployment on which the next one is based.
    fn pending(&self) -> Deployment {
        self.staged.as_ref().unwrap_or(&self.booted).clone()
    }

    fn stage(&mut self, deployment: Deployment, is_locked: bool) -> Answer {
        self.serials += 1;
        let carried =
            self.sources.clone().into_iter().filter(|(key, _)| key.0 == deployment.serial);
        let serial = self.serials;
        self.sources.extend(carried.map(|((_, source), set)| ((serial, source), set)));
        let staged = Deployment { serial, ..deployment };
        let root = self.path(&staged.root());
        fs::create_dir_all(&root)?;
        for (path, body) in self.files_of(&staged.image) {
            write(&root.join(path.trim_start_matches('/')), body)?;
        }
        self.unstage();
        (self.staged, self.is_locked) = (Some(staged), is_locked);
        Ok(String::new())
    }

    fn pull(&self, image: &str) -> std::result::Result<(), Failure> {
        if let Some((path, text)) = &self.faults.pull_needs
            && fs::read_to_string(self.path(path)).ok().as_ref() != Some(text)
        {
            return fail(format!("Pulling {image}: unauthorized"));
        }
        self.faults.pull.as_ref().map_or(Ok(()), |words| fail(format!("Pulling {image}: {words}")))
    }
}

impl Deployment {
    fn digest(&self) -> &str {
        self.image.split_once('@').map_or("sha256:0", |(_, digest)| digest)
    }

    fn root(&self) -> String {
        format!("/ostree/deploy/default/deploy/{}.{}", self.checksum(), self.serial)
    }

    /// The same for the same image.
    fn checksum(&self) -> String {
        self.digest().replace("sha256:", "c0")
    }
}

fn write(path: &Path, body: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, body)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let (entry, found) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        let copy = to.join(entry.strip_prefix(from)?);
        if found.is_symlink() {
            symlink(fs::read_link(&entry)?, &copy)?;
            continue;
        } else if found.is_dir() {
            copy_tree(&entry, &copy)?;
        } else {
            fs::copy(&entry, &copy)?;
        }
        std::os::unix::fs::chown(&copy, Some(found.uid()), Some(found.gid()))?;
        fs::set_permissions(&copy, found.permissions())?;
    }
    Ok(())
}
