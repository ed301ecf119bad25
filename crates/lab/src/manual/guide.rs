//! Runs the commands of a guide in the docs, in a shell whose only cluster is the lab's.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::{Page, Shown};
use crate::output::without_heartbeats;
use crate::{Assets, ControlPlane, PATIENCE};

/// The soak is set by a policy file, because `--soak` would also move the pool in stages.
const SHORT_SOAK: (&str, &str) = ("short-soak.yaml", "soak: 1s\n");

pub struct Guide {
    commands: Vec<Shown>,
    played: BTreeSet<String>,
    directory: PathBuf,
    environment: Vec<(String, OsString)>,
}

impl Guide {
    /// Opens the guide of this name, to be run with this binary. Its commands get a new directory,
    /// which is also `HOME` and all of `PATH`.
    pub fn open(name: &str, osstream: &str, plane: &ControlPlane) -> Result<Self> {
        let (directory, kubectl) = (plane.dir().join(name), Assets::find()?.program("kubectl")?);
        fs::create_dir(&directory)?;
        symlink(osstream, directory.join("osstream"))?;
        symlink(&kubectl, directory.join("kubectl"))?;
        fs::write(directory.join(SHORT_SOAK.0), SHORT_SOAK.1)?;
        let environment = [
            ("PATH", directory.clone()),
            ("HOME", directory.clone()),
            ("KUBECONFIG", plane.kubeconfig()),
        ];
        Ok(Self {
            commands: Page::read(format!("docs/guides/{name}.md"))?.commands(),
            played: BTreeSet::new(),
            directory,
            environment: environment.map(|(name, path)| (name.into(), path.into())).into(),
        })
    }

    /// Sets a variable that the guide leaves to its reader.
    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.environment.push((variable.into(), value.into()));
        self
    }

    /// Supplies a file that the guide leaves to its reader.
    pub fn with_file(self, name: &str, text: &str) -> Result<Self> {
        fs::write(self.directory.join(name), text)?;
        Ok(self)
    }

    /// Each command under this heading must succeed, and print what the guide shows.
    pub async fn play(&mut self, section: &str) -> Result<()> {
        let commands: Vec<_> = self.commands.iter().filter(|c| c.section == section).collect();
        ensure!(!commands.is_empty(), "the guide has no command under {section:?}");
        for command in commands {
            // Answer yes to every question, soak briefly, and merge standard error into the output.
            let migrate = format!("osstream migrate --yes --policy {} ", SHORT_SOAK.0);
            let script = (command.script.replace("osstream migrate ", &migrate))
                .replace("osstream drain ", "osstream drain --yes ");
            let mut shell = Command::new("/bin/bash");
            shell.args(["--norc", "-uo", "pipefail", "-c", &format!("exec 2>&1\n{script}")]);
            shell.env_clear().envs(self.environment.clone()).current_dir(&self.directory);
            let ended = shell.stdin(Stdio::null()).kill_on_drop(true).output();
            let output = tokio::time::timeout(PATIENCE, ended).await;
            let output = output.with_context(|| format!("`{}` does not end", command.script))??;
            let printed = without_heartbeats(&String::from_utf8_lossy(&output.stdout));
            // The harness shows this if the test fails.
            println!("$ {}\n{printed}", command.script);
            ensure!(output.status.success(), "`{}` failed:\n{printed}", command.script);
            command.require_output(&printed)?;
        }
        self.played.insert(section.into());
        Ok(())
    }

    /// Fails if the guide has a command that was never played.
    pub fn close(self) -> Result<()> {
        for command in &self.commands {
            ensure!(self.played.contains(&command.section), "{:?} was not played", command.section);
        }
        Ok(())
    }
}
