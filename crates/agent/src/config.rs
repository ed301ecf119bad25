//! A rendered config, resolved for one host: its entries by path, with user and group names turned
//! into IDs.

use std::collections::{BTreeMap, BTreeSet};

use osstream_api::machine_configuration::MachineConfigSpec;
use osstream_layering::packages;
use osstream_machine_config::{host_rules, ignition};
use serde_json::Value;

use crate::host::{Entry, Owner};
use crate::units::UNIT_DIR;
use crate::{Error, Host, RenderedConfig};

pub(crate) const SHADOW: &str = "/etc/shadow";
/// The only user whose keys and password follow the config.
const MANAGED_USER: &str = "core";
const MASKED: &str = "/dev/null";
const DEFAULT_MODE: u32 = 0o644;

/// It has no `Debug`, so that a file's content cannot reach a log.
#[derive(Default)]
pub(crate) struct Config {
    /// Files, units, drop-ins and SSH keys.
    pub entries: BTreeMap<String, Entry>,
    /// Files whose owner does not exist in the running OS, each with the error to report. Until the
    /// owner exists they belong to root.
    pub unowned: BTreeMap<String, String>,
    pub enabled: BTreeMap<String, bool>,
    pub passwords: BTreeMap<String, String>,
    pub image: Option<String>,
    pub arguments: Vec<String>,
    /// The packages of the extensions. Empty for a layered image, which has them built in.
    pub packages: BTreeSet<String>,
    /// The packages of another kernel. Empty to keep the image's kernel.
    pub kernel: Vec<String>,
    pub extensions_image: Option<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Splits a kernel's command line, in which a value in double quotes may hold spaces.
pub(crate) fn words(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let is_gap = |c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    };
    line.split(is_gap).filter(|word| !word.is_empty()).map(Into::into).collect()
}

impl Config {
    pub fn read(host: &Host, target: &RenderedConfig) -> Result<Self, Error> {
        let name = &target.version.config;
        Self::read_unnamed(host, target).map_err(|error| match error {
            Error::Unreconcilable(why) => Error::Unreconcilable(format!("{name}: {why}")),
            other => other,
        })
    }

    fn read_unnamed(host: &Host, target: &RenderedConfig) -> Result<Self, Error> {
        let spec = &target.spec;
        let document = ignition::canonical(spec.config.as_ref()).map_err(unreconcilable)?;
        host_rules::check_ignition(&document).map_err(unreconcilable)?;
        let mut config = Self {
            image: target.image().map(Into::into),
            arguments: spec
                .kernel_arguments
                .iter()
                .flatten()
                .flat_map(|line| words(line))
                .collect(),
            extensions_image: spec.base_os_extensions_container_image.clone(),
            ..Self::default()
        };
        config.extensions_image.take_if(|image| image.is_empty());
        for image in config.image.iter().chain(&config.extensions_image) {
            // The reference becomes a command-line argument, so it must not look like an option.
            image.parse::<osstream_registry::Reference>().map_err(unreconcilable)?;
        }
        if target.version.image.is_none() {
            config.read_packages(spec)?;
        }
        config.read_files(host, &document)?;
        items(&document["systemd"]["units"]).for_each(|unit| config.read_unit(unit));
        for user in items(&document["passwd"]["users"]).filter(|u| u["name"] == MANAGED_USER) {
            config.read_user(host, user)?;
        }
        for path in config.entries.keys() {
            host_rules::check_path(path, &host.real_path(path)?).map_err(unreconcilable)?;
        }
        Ok(config)
    }

    fn read_packages(&mut self, spec: &MachineConfigSpec) -> Result<(), Error> {
        for name in spec.extensions.iter().flatten() {
            let found = packages::extension(name).map_err(unreconcilable)?;
            self.packages.extend(words(found.packages));
        }
        let kernel = packages::kernel(spec.kernel_type.as_deref().unwrap_or_default());
        self.kernel = kernel.map_err(unreconcilable)?.map_or(Vec::new(), |k| words(k.packages));
        Ok(())
    }

    fn read_files(&mut self, host: &Host, document: &Value) -> Result<(), Error> {
        let decoded = ignition::read(document).map_err(unreconcilable)?.files;
        for (file, given) in decoded.into_iter().zip(items(&document["storage"]["files"])) {
            let Some(body) = file.body.ok().filter(|_| given["append"].is_null()) else {
                // A file with a remote source or `append` can only be written by Ignition.
                continue;
            };
            let mut id = |owner: &Value, table| match (owner["id"].as_u64(), text(&owner["name"])) {
                (Some(id), _) => u32::try_from(id).map(Some).map_err(unreconcilable),
                (None, "") => Ok(None),
                (None, name) => match account(host, table, name) {
                    Err(Error::Unreconcilable(why)) => {
                        self.unowned.insert(file.path.clone(), why);
                        Ok(None)
                    }
                    fields => number(&fields?, 2).map(Some),
                },
            };
            let owner =
                Owner { user: id(&given["user"], "passwd")?, group: id(&given["group"], "group")? };
            let mode = given["mode"].as_u64().and_then(|mode| u32::try_from(mode).ok());
            let mode = mode.unwrap_or(DEFAULT_MODE);
            self.entries.insert(file.path, Entry::File { body, mode, owner });
        }
        Ok(())
    }

    fn read_unit(&mut self, unit: &Value) {
        let (name, is_masked) = (text(&unit["name"]), unit["mask"] == true);
        let mut add = |path: String, contents: &Value| {
            if !text(contents).is_empty() {
                self.entries.insert(path, Entry::file(text(contents), DEFAULT_MODE));
            }
        };
        for drop_in in items(&unit["dropins"]) {
            add(format!("{UNIT_DIR}/{name}.d/{}", text(&drop_in["name"])), &drop_in["contents"]);
        }
        add(format!("{UNIT_DIR}/{name}"), &unit["contents"]);
        if is_masked {
            self.entries.insert(format!("{UNIT_DIR}/{name}"), Entry::Link(MASKED.into()));
        } else if let Some(enabled) = unit["enabled"].as_bool() {
            self.enabled.insert(name.into(), enabled);
        }
    }

    fn read_user(&mut self, host: &Host, user: &Value) -> Result<(), Error> {
        let hash = text(&user["passwordHash"]);
        if !hash.is_empty() {
            self.passwords.insert(MANAGED_USER.into(), hash.into());
        }
        let keys = items(&user["sshAuthorizedKeys"]).map(|key| format!("{}\n", text(key).trim()));
        let body: String = keys.collect();
        if body.is_empty() {
            return Ok(());
        }
        let fields = account(host, "passwd", MANAGED_USER)?;
        let owner = Owner { user: Some(number(&fields, 2)?), group: Some(number(&fields, 3)?) };
        let file = format!("{}/.ssh/authorized_keys", fields.get(5).map_or("", String::as_str));
        // Ignition puts keys in `authorized_keys.d`, which sshd reads only on hosts that have
        // Ignition.
        let has_ignition =
            host.exists(&format!("{file}.d")) || host.exists("/usr/libexec/ignition-apply");
        let path = if has_ignition { format!("{file}.d/ignition") } else { file };
        self.entries.insert(path, Entry::File { body: body.into(), mode: 0o600, owner });
        Ok(())
    }

    pub fn require_owners(&self) -> Result<(), Error> {
        let first = self.unowned.first_key_value();
        first.map_or(Ok(()), |(path, why)| Err(unreconcilable(format!("{path}: {why}"))))
    }

    pub fn has_unit_file(&self, unit: &str) -> bool {
        matches!(self.entries.get(&format!("{UNIT_DIR}/{unit}")), Some(Entry::File { .. }))
    }

    pub fn turns_off(&self, unit: &str) -> bool {
        self.enabled.get(unit) == Some(&false)
            || matches!(self.entries.get(&format!("{UNIT_DIR}/{unit}")), Some(Entry::Link(_)))
    }
}

fn unreconcilable(why: impl ToString) -> Error {
    Error::Unreconcilable(why.to_string())
}

/// The fields of a line of `passwd` or `group`. An ostree host keeps its image's under `/usr/lib`.
fn account(host: &Host, table: &str, name: &str) -> Result<Vec<String>, Error> {
    let lines =
        host.text(&format!("/etc/{table}"))? + "\n" + &host.text(&format!("/usr/lib/{table}"))?;
    let line = lines.lines().find(|line| line.split(':').next() == Some(name));
    line.map(|line| line.split(':').map(Into::into).collect()).ok_or_else(|| {
        unreconcilable(format!("the host's /etc/{table} has no {name}; add it to the OS image"))
    })
}

fn number(fields: &[String], at: usize) -> Result<u32, Error> {
    fields.get(at).and_then(|field| field.parse().ok()).ok_or_else(|| {
        let name = fields.first().map_or("", String::as_str);
        unreconcilable(format!("the host has no numeric ID for {name}"))
    })
}

/// The render controller checks a pool's configs against each other, but a node may come from
/// another pool, or have had no config at all.
pub(crate) fn check_reconcilable(
    host: &Host,
    old: Option<&RenderedConfig>,
    new: &RenderedConfig,
) -> Result<(), Error> {
    let refuse = |why: String| {
        let name = &new.version.config;
        Err(unreconcilable(format!("{name} needs a newly installed machine: {why}")))
    };
    if new.spec.fips == Some(true) && host.text("/proc/sys/crypto/fips_enabled")?.trim() != "1" {
        return refuse("it asks for FIPS mode, and the host is not in it".into());
    }
    let blank = MachineConfigSpec { fips: new.spec.fips, ..MachineConfigSpec::default() };
    let old = old.map_or(&blank, |old| &old.spec);
    osstream_machine_config::check_reconcilable(old, &new.spec)
        .or_else(|why| refuse(why.to_string()))
}
