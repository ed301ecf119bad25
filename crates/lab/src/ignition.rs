//! The real Ignition, to validate configs and to fetch them. Debian's knows specs 3.0 to 3.3.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::assets::on_path;

/// Debian's package keeps the program itself where only an initramfs looks.
const PROGRAM: &str = "/usr/lib/dracut/modules.d/30ignition/ignition";

pub struct Ignition {
    validator: PathBuf,
}

impl Ignition {
    /// `None` after announcing that the test is skipped. Panics instead if `CI` is set.
    pub fn find() -> Option<Self> {
        let found = on_path("ignition-validate").filter(|_| Path::new(PROGRAM).is_file());
        if found.is_none() {
            osstream_skip::missing("ignition");
        }
        found.map(|validator| Self { validator })
    }

    pub(crate) fn is_missing() -> bool {
        !Path::new(PROGRAM).is_file()
    }

    /// What `ignition-validate` says, as `Ok` if it accepts the config.
    pub fn validate(&self, config: &Value) -> Result<Result<String, String>> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, config.to_string())?;
        let output = Command::new(&self.validator).arg(file.path()).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok(if output.status.success() { Ok(said) } else { Err(said) })
    }

    /// The config that a machine started with `user_data` would apply. Only the stage that
    /// fetches and merges is run, and it writes to a temporary directory alone.
    pub fn fetch(&self, user_data: &Value) -> Result<Value> {
        let dir = tempfile::tempdir()?;
        fs::write(dir.path().join("user.ign"), user_data.to_string())?;
        let output = Command::new(PROGRAM)
            .args(["-platform=file", "-stage=fetch", "-log-to-stdout", "-root=."])
            .args(["-config-cache=merged.json", "-state-file=state", "-neednet=neednet"])
            .current_dir(&dir)
            .env_clear()
            .env("IGNITION_CONFIG_FILE", "user.ign")
            .env("IGNITION_SYSTEM_CONFIG_DIR", "none")
            .output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "{said}");
        Ok(serde_json::from_slice(&fs::read(dir.path().join("merged.json"))?)?)
    }
}
