//! The binary as users run it, on files.

mod admission;
mod catalog;
mod check;
mod controllers;
mod defaults;
mod dump;
mod first_steps;
mod fixes;
mod fleet;
mod groups;
mod hazards;
mod images;
mod manual;
mod messages;
mod operators;
mod outputs;
mod pacing;
mod planning;
mod real_files;
mod render;
mod sources;
mod starts;
mod status;
mod teams;
mod waiver_files;
mod waivers;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("{}{}", self.stdout, self.stderr))
    }
}

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Runs in the checkout, with no cluster in reach.
pub fn osstream(args: &[&str]) -> Run {
    let output = Command::new(env!("CARGO_BIN_EXE_osstream"))
        .args(args)
        .current_dir(checkout())
        .env("KUBECONFIG", "no-such-kubeconfig")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    osstream_lab::output::check(args, &stdout).unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout,
        stderr: osstream_lab::output::without_heartbeats(str::from_utf8(&output.stderr).unwrap()),
    }
}
