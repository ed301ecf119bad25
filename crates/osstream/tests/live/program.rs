//! Runs `osstream` and keeps what it prints.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use osstream_lab::{ControlPlane, PATIENCE, eventually};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Interrupt,
    Kill,
}

/// A command under way. Dropping it kills it.
pub struct Running {
    line: String,
    child: Child,
    output: TempDir,
}

/// A command that has ended.
pub struct Ran {
    line: String,
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    /// Runs in the control plane's directory, with its kubeconfig and none of the test's
    /// environment.
    pub fn start(plane: &ControlPlane, line: &str) -> Result<Self> {
        let output = tempfile::tempdir_in(plane.dir())?;
        let child = Command::new(env!("CARGO_BIN_EXE_osstream"))
            .args(line.split_whitespace())
            .current_dir(plane.dir())
            .env_clear()
            .env("HOME", plane.dir())
            .env("KUBECONFIG", plane.kubeconfig())
            .stdin(Stdio::null())
            .stdout(File::create(output.path().join("stdout"))?)
            .stderr(File::create(output.path().join("stderr"))?)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { line: line.to_owned(), child, output })
    }

    pub async fn end(mut self) -> Result<Ran> {
        let Ok(status) = tokio::time::timeout(PATIENCE, self.child.wait()).await else {
            bail!("`{}` does not end:\n{}", self.line, self.printed("stderr"));
        };
        let (stdout, stderr) = (self.printed("stdout"), self.printed("stderr"));
        // The harness shows this if the test fails.
        println!("$ osstream {}\n{stderr}{stdout}", self.line);
        osstream_lab::output::check(&Vec::from_iter(self.line.split_whitespace()), &stdout)?;
        Ok(Ran { line: self.line, code: status?.code(), stdout, stderr })
    }

    pub async fn stop(self, signal: Signal) -> Result<Ran> {
        let name = match signal {
            Signal::Interrupt => "INT",
            Signal::Kill => "KILL",
        };
        let pid = self.child.id().context("it has ended")?;
        let kill = format!("kill -s {name} {pid}");
        ensure!(Command::new("/bin/sh").args(["-c", &kill]).status().await?.success());
        self.end().await
    }

    /// Waits for something that the command should bring about, and fails if it ends first.
    pub async fn until<T>(&mut self, event: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = event => outcome,
            status = self.child.wait() => Err(anyhow::anyhow!("it ended early, with {}", status?)),
        };
        outcome.with_context(|| format!("`{}` printed:\n{}", self.line, self.printed("stderr")))
    }

    pub async fn until_it_says(&mut self, words: &str) -> Result<()> {
        let log = self.log("stderr");
        self.until(eventually(words, async || {
            ensure!(read(&log).contains(words), "it has not said so");
            Ok(())
        }))
        .await
    }

    fn log(&self, stream: &str) -> PathBuf {
        self.output.path().join(stream)
    }

    fn printed(&self, stream: &str) -> String {
        read(&self.log(stream))
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "exit code of `{}`", self.line);
        self
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert_ne!(self.code, Some(0), "exit code of `{}`", self.line);
        self
    }

    /// Asserts that standard output or standard error has this text, wherever the lines were
    /// wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let printed = self.stderr.split_whitespace().chain(self.stdout.split_whitespace());
        let printed = printed.collect::<Vec<_>>().join(" ");
        assert!(printed.contains(words), "`{}` does not say {words:?}", self.line);
        self
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("stdout of `{}`", self.line))
    }
}
