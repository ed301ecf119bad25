//! Finds etcd and the Kubernetes programs, installing them if need be.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const PACKAGES: [&str; 3] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Where the control plane's programs are.
#[derive(Clone, Debug)]
pub struct Assets {
    /// Searched in order. Together they hold all of `PROGRAMS`.
    dirs: Vec<PathBuf>,
}

impl Assets {
    /// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in the user's cache, then installs into the
    /// cache from conda-forge.
    pub fn find() -> Result<Self> {
        let path = search_path();
        Self::find_in(directory_from("KUBEBUILDER_ASSETS"), &path, &cache_dir()?).with_context(
            || {
                format!(
                    "the live tests need {}. Put them on PATH or in the directory that \
                     KUBEBUILDER_ASSETS names, or install micromamba, mamba or conda and run \
                     `cargo xtask test` again to fetch them from conda-forge",
                    PROGRAMS.join(", ")
                )
            },
        )
    }

    /// The full path of one of the programs, such as `kubectl`.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        locate(&self.dirs, name).with_context(|| format!("{name} is in none of {:?}", self.dirs))
    }

    fn find_in(chosen: Option<PathBuf>, path: &[PathBuf], cache: &Path) -> Result<Self> {
        let at_hand = Self { dirs: chosen.iter().chain(path).cloned().collect() };
        if at_hand.is_complete() {
            return Ok(at_hand);
        }

        // Locked before the search too, since a directory that is still being filled can look
        // complete.
        fs::create_dir_all(cache).with_context(|| format!("creating {}", cache.display()))?;
        let lock = File::create(cache.join("kubernetes.lock"))?;
        lock.lock()?;

        // envtest's bundle has no scheduler or controller manager, so the cache fills its gaps.
        let prefix = cache.join("kubernetes");
        let cached = Self { dirs: chosen.into_iter().chain([prefix.join("bin")]).collect() };
        let unfinished = cache.join("kubernetes.unfinished");
        if unfinished.exists() || !cached.is_complete() {
            let installer = INSTALLERS.iter().find_map(|name| locate(path, name));
            let installer = installer.context("some are missing, and no installer is on PATH")?;
            fs::write(&unfinished, "")?;
            install(&installer, &prefix, &PACKAGES)?;
            ensure!(cached.is_complete(), "{} lacks some after installing", prefix.display());
            fs::remove_file(&unfinished)?;
        }
        Ok(cached)
    }

    fn is_complete(&self) -> bool {
        PROGRAMS.iter().all(|name| locate(&self.dirs, name).is_some())
    }
}

/// Finds a program in the cache, and installs it there from conda-forge if it is missing. Without
/// an installer, takes whatever version is on `PATH`.
pub fn conda_program(name: &str, package: &str) -> Result<PathBuf> {
    let cache = cache_dir()?;
    fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    let (prefix, unfinished) = (cache.join(name), cache.join(format!("{name}.unfinished")));
    let program = prefix.join("bin").join(name);
    if unfinished.exists() || !program.is_file() {
        let path = search_path();
        let Some(installer) = INSTALLERS.iter().find_map(|name| locate(&path, name)) else {
            return locate(&path, name).with_context(|| format!("install {package} or micromamba"));
        };
        fs::write(&unfinished, "")?;
        install(&installer, &prefix, &[package])?;
        fs::remove_file(&unfinished)?;
    }
    Ok(program)
}

fn install(installer: &Path, prefix: &Path, packages: &[&str]) -> Result<()> {
    eprintln!("Installing {} into {}", packages.join(", "), prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let output = Command::new(installer)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .output()
        .with_context(|| format!("running {}", installer.display()))?;
    if !output.status.success() {
        bail!("{} failed: {}", installer.display(), String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}

/// Absolute, because the servers run in a directory of their own.
pub(crate) fn locate(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    let found = dirs.iter().map(|dir| dir.join(name)).find(|file| file.is_file())?;
    std::path::absolute(found).ok()
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    locate(&search_path(), name)
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn directory_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn cache_dir() -> Result<PathBuf> {
    let base = directory_from("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("no cache directory: set HOME or XDG_CACHE_HOME")?.join("osstream"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(dir: &Path, programs: &[&str]) -> PathBuf {
        fs::create_dir_all(dir).unwrap();
        for name in programs {
            fs::write(dir.join(name), "").unwrap();
        }
        dir.to_owned()
    }

    #[test]
    fn the_chosen_directory_wins_and_the_cache_fills_its_gaps() {
        let root = tempfile::tempdir().unwrap();
        let chosen = fill(&root.path().join("envtest"), &["etcd", "kube-apiserver"]);
        let cached = fill(&root.path().join("kubernetes/bin"), &PROGRAMS);
        let assets = Assets::find_in(Some(chosen.clone()), &[], root.path()).unwrap();
        assert_eq!(assets.program("etcd").unwrap(), chosen.join("etcd"));
        assert_eq!(assets.program("kube-scheduler").unwrap(), cached.join("kube-scheduler"));
    }

    #[test]
    fn path_comes_before_the_cache() {
        let root = tempfile::tempdir().unwrap();
        let on_path = [fill(&root.path().join("bin"), &PROGRAMS)];
        fill(&root.path().join("kubernetes/bin"), &PROGRAMS);
        let assets = Assets::find_in(None, &on_path, root.path()).unwrap();
        assert_eq!(assets.program("etcd").unwrap(), on_path[0].join("etcd"));
    }

    #[test]
    fn an_interrupted_install_is_not_trusted() {
        let root = tempfile::tempdir().unwrap();
        fill(&root.path().join("kubernetes/bin"), &PROGRAMS);
        fill(root.path(), &["kubernetes.unfinished"]);
        let error = Assets::find_in(None, &[], root.path()).unwrap_err();
        assert!(error.to_string().contains("no installer"), "{error}");
    }
}
