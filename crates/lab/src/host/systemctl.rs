//! systemctl, on a host whose services are the kubelet and CRI-O.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::arguments::Arguments;
use super::{Answer, Failure, State, fail};

const UNITS: &str = "/etc/systemd/system";
const SERVICES: [&str; 2] = ["kubelet.service", "crio.service"];

impl State {
    fn wants_link(&self, unit: &str) -> PathBuf {
        self.path(UNITS).join("multi-user.target.wants").join(unit)
    }

    pub(super) fn is_enabled(&self, unit: &str) -> bool {
        self.wants_link(unit).is_symlink() && self.path(UNITS).join(unit).is_file()
    }

    pub(super) fn systemctl(&mut self, words: &[&str]) -> Answer {
        let (verb, rest) = match words {
            ["reboot"] => {
                self.wants_reboot = true;
                return Ok(String::new());
            }
            [verb, rest @ ..] => (*verb, rest),
            [] => return Err(Failure::Misuse("no verb".into())),
        };
        let given =
            Arguments::read(rest, if verb == "show" { &["--property="] } else { &[] }, 1..=1)?;
        let unit = given.operands[0];
        let (is_service, link) = (SERVICES.contains(&unit), self.wants_link(unit));
        let exists = is_service || self.path(UNITS).join(unit).is_file();
        match verb {
            "show" => {
                let is_up = is_service && (self.is_kubelet_up || unit != SERVICES[0]);
                let asked = given.values("--property=").join(",");
                let line = |property| match property {
                    "LoadState" if exists => "LoadState=loaded\n",
                    "LoadState" => "LoadState=not-found\n",
                    "ActiveState" if is_up => "ActiveState=active\n",
                    "ActiveState" => "ActiveState=inactive\n",
                    "NRestarts" => "NRestarts=0\n",
                    _ => "",
                };
                return Ok(asked.split(',').map(line).collect());
            }
            "is-enabled" if self.is_enabled(unit) => return Ok("enabled\n".into()),
            "is-enabled" => return fail("disabled"),
            "enable" | "disable" | "preset" | "reload" | "restart" if !exists => {
                return fail(format!("Unit {unit} does not exist"));
            }
            "enable" if link.is_symlink() => {}
            "enable" => {
                link.parent().map_or(Ok(()), fs::create_dir_all)?;
                symlink(format!("{UNITS}/{unit}"), link)?;
            }
            "disable" | "preset" => drop(fs::remove_file(link)),
            "reload" | "restart" => {}
            _ => return Err(Failure::Misuse(format!("Unknown command verb {verb}"))),
        }
        Ok(String::new())
    }
}
