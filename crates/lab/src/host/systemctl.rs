//! systemctl, on a host whose services are the kubelet and CRI-O.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::arguments::Arguments;
use super::{Answer, Failure, State, fail};

const UNITS: &str = "/etc/systemd/system";
const SERVICES: [&str; 2] = ["kubelet.service", "crio.service"];

impl State {
    fn unit_file(&self, unit: &str) -> Option<String> {
        let places = [UNITS, "/usr/lib/systemd/system"].map(|dir| self.path(dir).join(unit));
        let own = SERVICES.contains(&unit).then(|| "WantedBy=multi-user.target".into());
        places.iter().find_map(|file| fs::read_to_string(file).ok()).or(own)
    }

    fn links_to(&self, unit: &str) -> Vec<PathBuf> {
        let dirs = fs::read_dir(self.path(UNITS)).into_iter().flatten().flatten();
        dirs.map(|dir| dir.path().join(unit)).filter(|link| link.is_symlink()).collect()
    }

    pub(super) fn is_enabled(&self, unit: &str) -> bool {
        !self.links_to(unit).is_empty() && self.unit_file(unit).is_some()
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
        let (is_service, file) = (SERVICES.contains(&unit), self.unit_file(unit));
        let exists = file.is_some();
        match verb {
            "show" => {
                let is_up = self.active.contains(unit)
                    || (is_service && (self.is_kubelet_up || unit != SERVICES[0]));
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
            "is-enabled" if exists => return Err(Failure::Answered("disabled\n")),
            "is-enabled" => return fail("No such file or directory"),
            "enable" | "disable" | "preset" | "reload" | "restart" if !exists => {
                return fail(format!("Unit {unit} does not exist"));
            }
            "enable" => {
                let lines = file.iter().flat_map(|text| text.lines());
                for target in lines.filter_map(|line| line.strip_prefix("WantedBy=")) {
                    let dir = self.path(UNITS).join(format!("{target}.wants"));
                    fs::create_dir_all(&dir)?;
                    if !dir.join(unit).is_symlink() {
                        symlink(format!("{UNITS}/{unit}"), dir.join(unit))?;
                    }
                }
            }
            "disable" | "preset" => self.links_to(unit).iter().try_for_each(fs::remove_file)?,
            "stop" => drop(self.active.remove(unit)),
            "reload" | "restart" => {}
            _ => return Err(Failure::Misuse(format!("Unknown command verb {verb}"))),
        }
        Ok(String::new())
    }
}
