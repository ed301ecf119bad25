//! A host's files and programs. No path can escape the host's root, and every write is atomic.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use crate::{Error, redact};

/// Each file is written under this name in its final directory, and then renamed. The name is fixed
/// so that a leftover from a crash can be found.
const TEMPORARY: &str = ".osstream-new";
/// Linux's own limit on the symbolic links in one path.
const MOST_LINKS: usize = 40;
/// How many final lines of a failed program's output an error quotes.
const LINES_QUOTED: usize = 4;

/// The side effects that tests replace: running programs, and failing writes.
pub trait System: Send + Sync {
    /// Runs a program of the host, named by its full path there.
    fn run(&self, program: &str, args: &[String]) -> io::Result<Output>;

    /// Called before each change to the disk. An error prevents the change.
    fn admit_write(&self, _needs_space: bool) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// What a path holds. It has no `Debug`, so that a file's content cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Entry {
    Absent,
    Link(PathBuf),
    File { body: Vec<u8>, mode: u32, owner: Owner },
}

/// `None` leaves the agent's own user or group, which is root.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Owner {
    pub user: Option<u32>,
    pub group: Option<u32>,
}

impl Entry {
    pub fn file(body: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self::File { body: body.into(), mode, owner: Owner::default() }
    }

    /// Whether this, as found on the disk, is all that `wanted` asks for.
    pub fn satisfies(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::File { body, mode, owner }, Self::File { body: b, mode: m, owner: o }) => {
                let is = |found, wanted: Option<u32>| wanted.is_none() || wanted == found;
                body == b && mode == m && is(owner.user, o.user) && is(owner.group, o.group)
            }
            _ => self == wanted,
        }
    }
}

pub struct Host {
    root: Dir,
    system: Box<dyn System>,
}

fn failed(action: &'static str, path: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { action, path: path.into(), source }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

impl Host {
    pub fn open(root: &Path, system: impl System + 'static) -> Result<Self, Error> {
        let dir = Dir::open_ambient_dir(root, ambient_authority());
        let root = dir.map_err(failed("open the host's root", &root.to_string_lossy()))?;
        Ok(Self { root, system: Box::new(system) })
    }

    /// Resolves symbolic links as the host would, with its root as `/`. This is needed because
    /// cap-std refuses absolute links; cap-std still catches a link that is swapped in later.
    fn resolve(&self, path: &str, follows_last: bool) -> io::Result<PathBuf> {
        let parts = |path: &Path| -> Vec<OsString> {
            let named = path.components().filter(|part| *part != Component::RootDir);
            named.rev().map(|part| part.as_os_str().to_owned()).collect()
        };
        let (mut ahead, mut resolved, mut links) = (parts(path.as_ref()), PathBuf::new(), 0);
        while let Some(part) = ahead.pop() {
            if part == ".." {
                resolved.pop();
                continue;
            } else if part == "." {
                continue;
            }
            resolved.push(part);
            if (follows_last || !ahead.is_empty())
                && unless_absent(self.root.symlink_metadata(&resolved))?
                    .is_some_and(|found| found.is_symlink())
            {
                links += 1;
                if links > MOST_LINKS {
                    return Err(io::Error::other("its symbolic links lead in a circle"));
                }
                let target = self.root.read_link_contents(&resolved)?;
                resolved.pop();
                if target.is_absolute() {
                    resolved.clear();
                }
                ahead.extend(parts(&target));
            }
        }
        Ok(Path::new(".").join(resolved))
    }

    /// Where a write to this path would land, as the host names it.
    pub(crate) fn real_path(&self, path: &str) -> Result<PathBuf, Error> {
        let resolved = self.resolve(path, false).map_err(failed("resolve", path))?;
        Ok(Path::new("/").join(resolved).components().collect())
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.resolve(path, true).is_ok_and(|path| self.root.exists(path))
    }

    /// Follows links.
    pub(crate) fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let read = self.resolve(path, true).and_then(|path| self.root.read(path));
        unless_absent(read).map_err(failed("read", path))
    }

    /// Empty where there is no such file.
    pub(crate) fn text(&self, path: &str) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.read(path)?.unwrap_or_default()).into_owned())
    }

    pub(crate) fn names_in(&self, dir: &str) -> Result<Vec<String>, Error> {
        let list = || -> io::Result<Vec<String>> {
            let entries = self.root.read_dir(self.resolve(dir, true)?)?;
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        let mut names = unless_absent(list()).map_err(failed("list", dir))?.unwrap_or_default();
        names.sort();
        Ok(names)
    }

    /// Does not follow a link at the path's end.
    pub(crate) fn entry(&self, path: &str) -> Result<Entry, Error> {
        let read = || {
            let path = self.resolve(path, false)?;
            let found = match self.root.symlink_metadata(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Entry::Absent),
                found => found?,
            };
            if found.is_symlink() {
                return self.root.read_link_contents(&path).map(Entry::Link);
            } else if !found.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let owner = Owner { user: Some(found.uid()), group: Some(found.gid()) };
            Ok(Entry::File { body: self.root.read(&path)?, mode: found.mode() & 0o7777, owner })
        };
        read().map_err(failed("read", path))
    }

    /// Makes the path hold this entry, atomically and durably.
    pub(crate) fn put(&self, path: &str, entry: &Entry) -> Result<(), Error> {
        match entry {
            Entry::Absent => self.remove(path),
            Entry::Link(target) => self.replace(path, Owner::default(), |temporary| {
                self.root.symlink_contents(target, temporary)
            }),
            Entry::File { body, mode, owner } => self.replace(path, *owner, |temporary| {
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(0o600);
                let mut file = self.root.open_with(temporary, &options)?.into_std();
                self.system.admit_write(true)?;
                file.write_all(body)?;
                // In this order, since a change of owner clears the set-user-ID bit.
                fchown(&file, owner.user, owner.group)?;
                file.set_permissions(PermissionsExt::from_mode(*mode))?;
                file.sync_all()
            }),
        }
    }

    /// Hard-links a file of the agent's container onto the host, or copies it across mounts.
    pub(crate) fn import(&self, source: &Path, path: &str) -> Result<(), Error> {
        self.replace(path, Owner::default(), |temporary| {
            let (dir, name) = source.parent().zip(source.file_name()).ok_or(ErrorKind::NotFound)?;
            let dir = Dir::open_ambient_dir(dir, ambient_authority())?;
            dir.hard_link(name, &self.root, temporary).or_else(|_| {
                dir.copy(name, &self.root, temporary)?;
                self.root.open(temporary)?.sync_all()
            })
        })
    }

    /// Hard-links a file, or copies it across mounts.
    pub(crate) fn duplicate(&self, from: &str, to: &str) -> Result<(), Error> {
        let link = |temporary: &Path| {
            self.root.hard_link(self.resolve(from, false)?, &self.root, temporary)
        };
        self.replace(to, Owner::default(), link).or_else(|_| self.put(to, &self.entry(from)?))
    }

    /// Within one mount this needs no free space.
    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        let rename = || self.move_to(&self.resolve(from, false)?, &self.resolve(to, false)?);
        match rename().map_err(failed("replace", to)) {
            Err(error) if error.is_io(ErrorKind::CrossesDevices) => {
                self.put(to, &self.entry(from)?)
            }
            result => result,
        }?;
        // `rename` does nothing when both paths are hard links to one file, so the source may
        // remain.
        self.remove(from)
    }

    pub(crate) fn remove(&self, path: &str) -> Result<(), Error> {
        self.remove_with(path, |path| self.root.remove_file(path))
    }

    pub(crate) fn remove_tree(&self, path: &str) -> Result<(), Error> {
        self.remove_with(path, |path| self.root.remove_dir_all(path))
    }

    pub(crate) fn remove_dir_if_empty(&self, path: &str) -> Result<(), Error> {
        match self.remove_with(path, |path| self.root.remove_dir(path)) {
            Err(error) if error.is_io(ErrorKind::DirectoryNotEmpty) => Ok(()),
            result => result,
        }
    }

    /// Removes the temporary file that an interrupted write to this path left.
    pub(crate) fn remove_temporary(&self, path: &str) -> Result<(), Error> {
        let tidy = || self.clear(&self.resolve(path, false)?.with_file_name(TEMPORARY));
        tidy().map_err(failed("remove the temporary file beside", path))
    }

    /// Makes a directory that only root can enter.
    pub(crate) fn make_private_dir(&self, path: &str) -> Result<(), Error> {
        let make = || self.make_dirs(&self.resolve(path, true)?, Some(Owner::default()));
        make().map_err(failed("make", path))
    }

    /// Waits for the lock on a directory, which is held until the result is dropped.
    pub(crate) fn lock(&self, dir: &str) -> Result<std::fs::File, Error> {
        let lock = || {
            let file = self.root.open(self.resolve(dir, true)?)?.into_std();
            file.lock().map(|()| file)
        };
        lock().map_err(failed("lock", dir))
    }

    fn remove_with(
        &self,
        path: &str,
        remove: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), Error> {
        let remove = || {
            let path = self.resolve(path, false)?;
            self.root.symlink_metadata(&path)?;
            self.system.admit_write(false)?;
            remove(&path)?;
            self.sync_parent(&path)
        };
        unless_absent(remove()).map(drop).map_err(failed("remove", path))
    }

    fn replace(
        &self,
        path: &str,
        owner: Owner,
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), Error> {
        let replace = || {
            let path = self.resolve(path, false)?;
            let parent = path.parent().ok_or(ErrorKind::IsADirectory)?;
            // sshd ignores keys in a directory that others can write.
            self.make_dirs(parent, parent.iter().any(|part| part == ".ssh").then_some(owner))?;
            self.through_temporary(&path, make)
        };
        replace().map_err(failed("write", path))
    }

    fn make_dirs(&self, dir: &Path, private_to: Option<Owner>) -> io::Result<()> {
        let Some(parent) = dir.parent().filter(|_| !self.root.is_dir(dir)) else { return Ok(()) };
        self.make_dirs(parent, private_to.filter(|_| parent.iter().any(|part| part == ".ssh")))?;
        self.through_temporary(dir, |temporary| {
            self.root.create_dir(temporary)?;
            let made = self.root.open(temporary)?.into_std();
            let (mode, owner) = private_to.map_or((0o755, Owner::default()), |o| (0o700, o));
            fchown(&made, owner.user, owner.group)?;
            made.set_permissions(PermissionsExt::from_mode(mode))
        })
    }

    fn through_temporary(
        &self,
        path: &Path,
        make: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let temporary = path.with_file_name(TEMPORARY);
        self.clear(&temporary)?;
        self.system.admit_write(true)?;
        let result = make(&temporary).and_then(|()| self.move_to(&temporary, path));
        let cleared = self.clear(&temporary);
        result.and(cleared)
    }

    fn clear(&self, temporary: &Path) -> io::Result<()> {
        let Some(found) = unless_absent(self.root.symlink_metadata(temporary))? else {
            return Ok(());
        };
        self.system.admit_write(false)?;
        match found.is_dir() {
            true => self.root.remove_dir(temporary),
            false => self.root.remove_file(temporary),
        }
    }

    fn move_to(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.system.admit_write(false)?;
        self.root.rename(from, &self.root, to)?;
        self.sync_parent(to)
    }

    fn sync_parent(&self, path: &Path) -> io::Result<()> {
        self.root.open(path.parent().unwrap_or(path))?.sync_all()
    }

    /// Only the host's own directories are searched, never the agent's `PATH`.
    pub(crate) fn find_program(&self, name: &str) -> Option<String> {
        let places = ["/usr/bin", "/usr/sbin"].map(|dir| format!("{dir}/{name}"));
        places.into_iter().find(|path| self.exists(path))
    }

    /// Runs a program and returns its output even if it fails.
    pub(crate) fn run_unchecked(&self, command: &[impl AsRef<str>]) -> Result<Output, Error> {
        let words: Vec<String> = command.iter().map(|word| word.as_ref().to_owned()).collect();
        let found = words.split_first().and_then(|(n, args)| Some((self.find_program(n)?, args)));
        let output = match found {
            Some((program, args)) => self.system.run(&program, args).map_err(|e| e.to_string()),
            None => Err("the host has no such program".into()),
        };
        output.map_err(|cause| redact::failure(command, &cause))
    }

    pub(crate) fn run(&self, command: &[impl AsRef<str>]) -> Result<String, Error> {
        let output = self.run_unchecked(command)?;
        if output.succeeded {
            return Ok(output.stdout);
        }
        let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let cause = lines[lines.len().saturating_sub(LINES_QUOTED)..].join(" ");
        Err(redact::failure(command, &cause))
    }

    pub(crate) fn boot_id(&self) -> Result<String, Error> {
        const PATH: &str = "/proc/sys/kernel/random/boot_id";
        let id = self.text(PATH)?.trim().to_owned();
        let missing = "it is missing, so this is not the root of a running host";
        (!id.is_empty())
            .then_some(id)
            .ok_or_else(|| Error::Unreadable { what: PATH.into(), cause: missing.into() })
    }
}
