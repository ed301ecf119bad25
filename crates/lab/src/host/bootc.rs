//! bootc, and the `ostree admin` commands beside it.

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::{Answer, Deployment, Failure, State, Tooling, fail};

impl State {
    pub(super) fn bootc(&mut self, words: &[&str]) -> Answer {
        let is_new = self.tooling == Some(Tooling::Bootc);
        let switch_options: &[&str] =
            if is_new { &["--quiet", "--download-only"] } else { &["--quiet"] };
        match words {
            ["status", "--json"] => Ok(self.bootc_status().to_string()),
            ["switch", "--help"] => Ok(switch_options.join("\n")),
            ["switch", rest @ ..] => {
                let given = Arguments::read(rest, switch_options, 1..=1)?;
                let next = Deployment { image: given.operands[0].into(), ..self.pending() };
                if next.image == self.pending().image {
                    return Ok("Image specification is unchanged.\n".into());
                }
                self.pull(&next.image)?;
                self.stage(next, given.has("--download-only"))
            }
            ["rollback"] => self.roll_back(),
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
                "incompatible": false, "pinned": false,
                "ostree": {"checksum": deployment.checksum(), "deploySerial": deployment.serial},
            })
        };
        let mut staged = json!(self.staged.as_ref().map(entry));
        if staged.is_object() && self.tooling == Some(Tooling::Bootc) {
            staged["downloadOnly"] = self.is_locked.into();
        }
        json!({"apiVersion": "org.containers.bootc/v1", "kind": "BootcHost", "status": {
            "staged": staged, "booted": entry(&self.booted), "rollback": self.rollback().map(entry),
            "rollbackQueued": self.is_rollback_queued(), "type": "bootcHost",
        }})
    }

    pub(super) fn ostree(&mut self, words: &[&str]) -> Answer {
        match words {
            ["admin", "lock-finalization", rest @ ..] => {
                let given = Arguments::read(rest, &["--unlock"], 0..=0)?;
                if self.staged.is_none() {
                    return fail("No staged deployment");
                }
                self.is_locked = !given.has("--unlock");
            }
            ["admin", "undeploy", "0"] if self.staged.is_some() => self.staged = None,
            _ => return Err(Failure::Misuse("Unknown command, or a deployment in use".into())),
        }
        Ok(String::new())
    }
}
