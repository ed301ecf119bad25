//! Makes a stand-in host's programs real files, which a process can run under the host's root.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::Machine;
use crate::task::{Task, report};

const PROGRAM: &str = include_str!("../bin/host-program.rs");

/// The programs answer until this is dropped.
pub struct Served {
    _task: Task,
}

impl Machine {
    pub fn serve(&self) -> Result<Served> {
        let built = build()?;
        for program in self.programs() {
            let path = self.path("/usr/bin").join(program);
            fs::remove_file(&path)?;
            fs::hard_link(&built, &path).or_else(|_| fs::copy(&built, &path).map(drop))?;
        }
        let (listener, machine) =
            (UnixListener::bind(self.path("/stand-in.socket"))?, self.clone());
        let task = Task::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                if let Err(error) = machine.answer(caller).await {
                    report("host", &error);
                }
            }
        });
        Ok(Served { _task: task })
    }

    async fn answer(&self, mut caller: UnixStream) -> Result<()> {
        let mut command = String::new();
        caller.read_to_string(&mut command).await?;
        let words: Vec<String> = command.split('\0').map(Into::into).collect();
        let (program, args) =
            words.split_first().filter(|_| !command.is_empty()).context("cut off")?;
        let answer = self.run(program, args).map_or_else(|e| format!("1{e}"), |o| format!("0{o}"));
        Ok(caller.write_all(answer.as_bytes()).await?)
    }
}

/// Compiles the program once for each version of its source, beside the test's own executable.
fn build() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    PROGRAM.hash(&mut hasher);
    let built =
        std::env::current_exe()?.with_file_name(format!("host-program-{:x}", hasher.finish()));
    if !built.exists() {
        let dir = tempfile::tempdir_in(built.parent().context("no directory")?)?;
        fs::write(dir.path().join("program.rs"), PROGRAM)?;
        let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
            .args([
                "--edition=2024",
                "-Ctarget-feature=+crt-static",
                "-Cstrip=symbols",
                "program.rs",
            ])
            .current_dir(dir.path())
            .output()
            .context("running rustc")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(dir.path().join("program"), &built)?;
    }
    Ok(built)
}
