//! bootc, and the `ostree admin` commands beside it.

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::{Answer, Deployment, Failure, LOCK_FILE, State, Tooling, fail, write};

impl State {
    pub(super) fn bootc(&mut self, words: &[&str]) -> Answer {
        let is_new = self.tooling != Some(Tooling::OldBootc);
        match words {
            ["status", "--json"] => Ok(self.bootc_status().to_string()),
            ["switch", ..] if self.booted.is_layered() => {
                fail("Deployment contains local rpm-ostree modifications")
            }
            ["switch", rest @ ..] => {
                let given = Arguments::read(rest, &["--quiet"], 1..=1)?;
                let next = Deployment { image: given.operands[0].into(), ..self.pending() };
                if next.image == self.pending().image {
                    return Ok("Image specification is unchanged.\n".into());
                }
                self.pull(&next.image)?;
                self.stage(next, false)?;
                self.ask_for_reboot()
            }
            ["rollback"] => self.roll_back().and_then(|_| self.ask_for_reboot()),
            ["loader-entries", "--help"] if is_new => Ok("set-options-for-source\n".into()),
            ["loader-entries", "--help"] => fail("unrecognized subcommand 'loader-entries'"),
            ["loader-entries", "set-options-for-source", rest @ ..] if is_new => {
                let given = Arguments::read(rest, &["--source=", "--options="], 0..=0)?;
                let [source] = given.values("--source=")[..] else {
                    return Err(Failure::Misuse("one --source is required".into()));
                };
                let options = given.values("--options=").concat();
                self.set_options(source, options.split_whitespace().map(Into::into).collect())
            }
            _ => Err(Failure::Misuse("unrecognized subcommand".into())),
        }
    }

    fn ask_for_reboot(&self) -> Answer {
        write(&self.path("/run/reboot-required"), "bootc: Reboot required for image")?;
        Ok(String::new())
    }

    fn set_options(&mut self, source: &str, options: Vec<String>) -> Answer {
        if self.faults.arguments {
            return fail(options.join(" "));
        }
        let mut next = self.pending();
        let old = self.sources.get(&(next.serial, source.into())).cloned().unwrap_or_default();
        if old == options {
            return Ok("No changes needed\n".into());
        }
        next.arguments.retain(|argument| !old.contains(argument));
        next.arguments.extend(options.clone());
        self.stage(next, false)?;
        self.sources.insert((self.serials, source.into()), options);
        Ok(String::new())
    }

    fn bootc_status(&self) -> Value {
        let entry = |deployment: &Deployment| {
            json!({
                "image": {
                    "image": {"image": deployment.image, "transport": "registry"},
                    "imageDigest": deployment.digest(),
                },
                "incompatible": deployment.is_layered(), "pinned": false,
                "ostree": {"checksum": deployment.checksum(), "deploySerial": deployment.serial},
            })
        };
        let staged = self.staged.as_ref().map(entry);
        json!({"apiVersion": "org.containers.bootc/v1", "kind": "BootcHost", "status": {
            "staged": staged, "booted": entry(&self.booted), "rollback": self.rollback().map(entry),
            "rollbackQueued": self.is_rollback_queued(), "type": "bootcHost",
        }})
    }

    pub(super) fn ostree(&mut self, words: &[&str]) -> Answer {
        match words {
            ["--version"] => {
                let year = if self.tooling == Some(Tooling::OldBootc) { 2025 } else { 2026 };
                return Ok(format!("libostree:\n Version: '{year}.4'\n"));
            }
            ["config", "--repo=/sysroot/ostree/repo", "get", key] => {
                return self.settings.get(*key).cloned().map_or_else(|| fail("no such key"), Ok);
            }
            ["config", "--repo=/sysroot/ostree/repo", "set", key, value] => {
                self.settings.insert((*key).into(), (*value).into());
            }
            ["admin", "lock-finalization", "--help"] => {}
            ["admin", "lock-finalization", rest @ ..] => {
                let given = Arguments::read(rest, &["--unlock"], 0..=0)?;
                if self.staged.is_none() {
                    return fail("No staged deployment");
                }
                // It changes the lock file only together with the deployment's own lock.
                match (
                    std::mem::replace(&mut self.is_locked, !given.has("--unlock")),
                    self.is_locked,
                ) {
                    (false, true) => write(&self.path(LOCK_FILE), "")?,
                    (true, false) => drop(std::fs::remove_file(self.path(LOCK_FILE))),
                    _ => {}
                }
            }
            ["admin", "undeploy", "0"] if self.staged.is_some() => self.unstage(),
            _ => return Err(Failure::Misuse("Unknown command, or a deployment in use".into())),
        }
        Ok(String::new())
    }
}

impl Deployment {
    fn is_layered(&self) -> bool {
        !(self.packages.is_empty() && self.removed.is_empty())
    }
}
