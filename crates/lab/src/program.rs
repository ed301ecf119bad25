//! Runs `osstream` and keeps what it prints.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{ControlPlane, PATIENCE, eventually_within};

/// The binary, and where it runs.
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    pub kubeconfig: PathBuf,
    /// Its working directory.
    pub dir: PathBuf,
    /// Whether it gets this process's environment, which a credential plugin may need.
    pub inherits_environment: bool,
    /// How long a command may take.
    pub patience: Duration,
    /// Where commands and their output are appended. Without it they are printed, and the test
    /// harness shows them if the test fails.
    pub transcript: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Interrupt,
    Kill,
}

/// A command under way. Dropping it kills it.
pub struct Running {
    line: String,
    program: Program,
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

impl Program {
    /// In the control plane's directory, with its kubeconfig and none of the test's environment.
    pub fn beside(path: &str, plane: &ControlPlane) -> Self {
        Self {
            path: path.into(),
            kubeconfig: plane.kubeconfig(),
            dir: plane.dir().into(),
            inherits_environment: false,
            patience: PATIENCE,
            transcript: None,
        }
    }

    pub fn start(&self, line: &str) -> Result<Running> {
        let output = tempfile::tempdir_in(&self.dir)?;
        let mut command = Command::new(&self.path);
        if !self.inherits_environment {
            command.env_clear().env("HOME", &self.dir);
        }
        let child = command
            .args(line.split_whitespace())
            .current_dir(&self.dir)
            .env("KUBECONFIG", &self.kubeconfig)
            .stdin(Stdio::null())
            .stdout(File::create(output.path().join("stdout"))?)
            .stderr(File::create(output.path().join("stderr"))?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("starting {}", self.path.display()))?;
        Ok(Running { line: line.to_owned(), program: self.clone(), child, output })
    }

    fn transcribe(&self, text: &str) -> Result<()> {
        match &self.transcript {
            Some(path) => {
                writeln!(File::options().create(true).append(true).open(path)?, "{text}")?
            }
            None => println!("{text}"),
        }
        Ok(())
    }
}

/// A test that fails beside a running command shows that command's output too.
impl Drop for Running {
    fn drop(&mut self) {
        let (stdout, stderr) = (self.printed("stdout"), self.printed("stderr"));
        let _ = self.program.transcribe(&format!("$ osstream {}\n{stderr}{stdout}", self.line));
    }
}

impl Running {
    pub async fn end(mut self) -> Result<Ran> {
        let Ok(status) = tokio::time::timeout(self.program.patience, self.child.wait()).await
        else {
            bail!("`{}` does not end:\n{}", self.line, self.printed("stderr"));
        };
        let (stdout, stderr) = (self.printed("stdout"), self.printed("stderr"));
        crate::output::check(&Vec::from_iter(self.line.split_whitespace()), &stdout)?;
        Ok(Ran { line: self.line.clone(), code: status?.code(), stdout, stderr })
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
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
        self.until_in("stderr", words).await
    }

    pub async fn until_it_prints(&mut self, words: &str) -> Result<()> {
        self.until_in("stdout", words).await
    }

    async fn until_in(&mut self, stream: &str, words: &str) -> Result<()> {
        let (log, patience) = (self.log(stream), self.program.patience);
        self.until(eventually_within(patience, words, async || {
            ensure!(read(&log).contains(words), "it has not said so");
            Ok(())
        }))
        .await
    }

    fn log(&self, stream: &str) -> PathBuf {
        self.output.path().join(stream)
    }

    fn printed(&self, stream: &str) -> String {
        crate::output::without_heartbeats(&read(&self.log(stream)))
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Ran {
    /// Fails unless it exited with `code` and printed `words`, wherever the lines were wrapped.
    pub fn require(self, code: i32, words: &str) -> Result<Self> {
        ensure!(self.code == Some(code), "`{}` exited with {:?}, not {code}", self.line, self.code);
        ensure!(self.has_said(words), "`{}` does not say {words:?}", self.line);
        Ok(self)
    }

    pub fn has_said(&self, words: &str) -> bool {
        let printed = self.stderr.split_whitespace().chain(self.stdout.split_whitespace());
        printed.collect::<Vec<_>>().join(" ").contains(words)
    }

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

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.has_said(words), "`{}` does not say {words:?}", self.line);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.has_said(words), "`{}` says {words:?}", self.line);
        self
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("stdout of `{}`", self.line))
    }
}
