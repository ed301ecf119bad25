//! rpm-ostree, and the podman commands that unpack an extensions image for it.

use std::fs;

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::{Answer, Deployment, Failure, LOCK_FILE, State, fail, write};

const LOCK: &str = "--lock-finalization";
const TRANSPORT: &str = "ostree-unverified-registry:";

impl State {
    pub(super) fn rpm_ostree(&mut self, words: &[&str]) -> Answer {
        match words {
            ["status", "--json"] => Ok(self.rpm_ostree_status().to_string()),
            ["rollback"] => self.roll_back(),
            ["cleanup", "--pending"] => {
                self.unstage();
                if self.is_rollback_queued() {
                    self.deployments.remove(0);
                }
                Ok(String::new())
            }
            _ => self.deploy(words),
        }
    }

    fn deploy(&mut self, words: &[&str]) -> Answer {
        let (mut next, none) = (self.pending(), Vec::new);
        let layering = [LOCK, "--install=", "--uninstall="];
        let (given, added, dropped) = match words {
            ["rebase", ..] if self.active.contains("zincati.service") => {
                return fail("Updates and deployments are driven by Zincati");
            }
            ["rebase", rest @ ..] => {
                let given = Arguments::read(rest, &[LOCK, "--experimental"], 1..=1)?;
                let Some(image) = given.operands[0].strip_prefix(TRANSPORT) else {
                    return Err(Failure::Misuse("not a container image reference".into()));
                };
                if image == next.image {
                    return fail("Old and new refs are equal");
                }
                self.pull(image)?;
                if !next.packages.is_empty() && !self.has_repository() {
                    return fail("Packages not found for the new base");
                }
                next.image = image.into();
                (given, none(), none())
            }
            ["kargs", rest @ ..] if self.faults.arguments => return fail(rest.join(" ")),
            ["kargs", rest @ ..] => {
                let given =
                    Arguments::read(rest, &[LOCK, "--append=", "--delete-if-present="], ..=0)?;
                for old in given.values("--delete-if-present=") {
                    let at = next.arguments.iter().position(|argument| argument == old);
                    at.map(|at| next.arguments.remove(at));
                }
                next.arguments.extend(given.values("--append=").into_iter().map(Into::into));
                (given, none(), none())
            }
            ["install", rest @ ..] => {
                let given = Arguments::read(rest, &[LOCK, "--allow-inactive"], 1..)?;
                let added = given.operands.clone();
                (given, added, none())
            }
            ["uninstall", rest @ ..] => {
                let given = Arguments::read(rest, &[LOCK], 1..)?;
                let dropped = given.operands.clone();
                (given, none(), dropped)
            }
            ["override", verb @ ("remove" | "reset"), rest @ ..] => {
                let given = Arguments::read(rest, &layering, 1..)?;
                for package in &given.operands {
                    let changed = match *verb {
                        "remove" => next.removed.insert((*package).into()),
                        _ => next.removed.remove(*package),
                    };
                    if !changed {
                        return fail(format!("cannot {verb} the override of {package}"));
                    }
                }
                let (added, dropped) = (given.values("--install="), given.values("--uninstall="));
                (given, added, dropped)
            }
            _ => return Err(Failure::Misuse("Unknown command".into())),
        };
        if let Some(package) = dropped.iter().find(|package| !next.packages.remove(**package)) {
            return fail(format!("Package/capability '{package}' is not currently requested"));
        } else if let Some(package) = added.iter().find(|p| !next.packages.insert((**p).into())) {
            return fail(format!("Package/capability '{package}' is already requested"));
        } else if !added.is_empty() && !self.has_repository() {
            return fail(format!("Packages not found: {}", added.join(", ")));
        }
        self.stage(next, given.has(LOCK))
    }

    fn has_repository(&self) -> bool {
        let files = fs::read_dir(self.path("/etc/yum.repos.d")).into_iter().flatten().flatten();
        let text: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
        let mut places = text.lines().filter_map(|line| line.strip_prefix("baseurl=file://"));
        places.any(|place| self.path(place).join("repodata/repomd.xml").exists())
    }

    fn rpm_ostree_status(&self) -> Value {
        let entries = self.staged.iter().chain(&self.deployments).map(|deployment: &Deployment| {
            let is_staged = self.staged.as_ref() == Some(deployment);
            let mut entry = json!({
                "checksum": deployment.checksum(), "serial": deployment.serial,
                "booted": deployment.serial == self.booted.serial, "staged": is_staged,
                "container-image-reference": format!("{TRANSPORT}{}", deployment.image),
                "container-image-reference-digest": deployment.digest(),
                "requested-packages": deployment.packages,
                "requested-base-removals": deployment.removed,
            });
            // Since 2024.6 it locks without this file, but still reports only the file.
            if is_staged && self.path(LOCK_FILE).exists() {
                entry["finalization-locked"] = true.into();
            }
            entry
        });
        json!({"deployments": entries.collect::<Vec<_>>(), "transaction": null})
    }

    pub(super) fn podman(&mut self, words: &[&str]) -> Answer {
        match words {
            ["create", rest @ ..] => {
                let known = ["--replace", "--network=", "--name=", "--authfile="];
                let given = Arguments::read(rest, &known, 1..)?;
                self.pull(given.operands[0])?;
                let is_new = self.containers.insert(given.values("--name=").concat());
                if !is_new && !given.has("--replace") {
                    return fail("that name is already in use");
                }
            }
            ["cp", from, to] => match from.split_once(':') {
                Some((name, "/usr/share/rpm-ostree/extensions"))
                    if self.containers.contains(name) =>
                {
                    // Into a directory that exists, it copies the source under its own name.
                    let to = self.path(to);
                    let to = if to.exists() { to.join("extensions") } else { to };
                    write(&to.join("repodata/repomd.xml"), "")?;
                }
                _ => return fail("no such container or path"),
            },
            ["rm", name] if self.containers.remove(*name) => {}
            _ => return Err(Failure::Misuse("unrecognized command".into())),
        }
        Ok(String::new())
    }
}
