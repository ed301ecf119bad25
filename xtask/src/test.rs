//! `cargo xtask test`: installs what the tests need, and runs those that this machine can.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use osstream_lab::{Assets, conda_program, registry};

use crate::cargo;

/// The integration tests that start no server. In `cli`, those that do are named `live_...`.
const QUICK_TESTS: [&str; 13] = [
    "cli",
    "engine",
    "faults",
    "hosts",
    "ingest",
    "pages",
    "recipes",
    "render",
    "seeds",
    "streams",
    "upstream_schemas",
    "visible",
    "workloads",
];

/// `args` go on to `cargo test`, except `--quick`.
pub fn run(mut args: Vec<OsString>) -> Result<()> {
    let mut is_quick = args.extract_if(.., |arg| arg == "--quick").count() > 0;
    let picks_packages = args.iter().any(|arg| arg == "-p" || arg == "--package");
    let mut skipped = None;
    // Before the long build, so that a machine which cannot run the live tests hears at once.
    if !is_quick && let Err(why) = install() {
        if picks_packages || env::var_os("CI").is_some() {
            return Err(why);
        }
        skipped = Some(format!("skipped the tests that need servers: {why:#}"));
        is_quick = true;
    }
    skipped.iter().for_each(|line| eprintln!("{line}"));
    let mut test = cargo::command();
    test.arg("test").args((!picks_packages).then_some("--workspace"));
    if is_quick {
        test.args(["--lib", "--bins"]).args(QUICK_TESTS.iter().flat_map(|name| ["--test", name]));
        args.extend((!args.contains(&"--".into())).then(|| "--".into()));
        args.extend(["--skip".into(), "::live_".into()]);
    }
    // Most of a live test's time is spent waiting for controllers.
    let threads = env::var("RUST_TEST_THREADS")
        .unwrap_or((std::thread::available_parallelism()?.get() * 2).to_string());
    cargo::run(test.args(args).env("RUST_TEST_THREADS", threads))?;
    skipped.iter().for_each(|line| eprintln!("{line}"));
    Ok(())
}

fn install() -> Result<()> {
    eprintln!("Live tests use {}", Assets::find()?.program("kube-apiserver")?.display());
    conda_program("helm", "kubernetes-helm=4")?;
    conda_program("cosign", "cosign=3")?;
    // Without it, the tests of layered builds skip themselves.
    let lacks_buildah = Command::new("buildah").arg("--version").output().is_err();
    if lacks_buildah && rustix::process::geteuid().is_root() {
        eprintln!("Installing buildah");
        let apt = |args: &[&str]| cargo::run(Command::new("apt-get").args(args));
        let installed = apt(&["update"])
            .and_then(|()| apt(&["install", "--yes", "--no-install-recommends", "buildah"]));
        installed.unwrap_or_else(|error| eprintln!("buildah was not installed: {error:#}"));
    }
    eprintln!("Registry tests use {}", registry::program()?.display());
    Ok(())
}
