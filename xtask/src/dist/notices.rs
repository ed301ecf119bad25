//! The licences of what is linked into the binary, from each crate's own files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use osstream_lab::object::{items, text};
use serde_json::Value;

use super::output;
use crate::cargo;

const RULE: &str = "------------------------------------------------------------------------";
const FILE_NAMES: [&str; 6] = ["licen", "copying", "copyright", "notice", "unlicense", "authors"];

pub fn of_binary(triple: &str) -> Result<String> {
    let tree = ["tree", "--locked", "--package=osstream", "--edges=normal,no-proc-macro"];
    let flat = ["--prefix=none", "--format={p}", "--target", triple];
    let linked = output(cargo::command().args(tree).args(flat))?;
    let linked: BTreeSet<_> = linked.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let crates = of_crates(triple, |id| linked.contains(id))?;
    Ok(format!(
        "osstream is linked with the works below. LICENSE has the text of Apache-2.0.\n\n\
         The Rust standard library: MIT OR Apache-2.0, The Rust Project Developers\n{}{crates}",
        c_library(triple)
    ))
}

/// `is_wanted` is given `NAME vVERSION`.
pub fn of_crates(triple: &str, is_wanted: impl Fn(&str) -> bool) -> Result<String> {
    let args = ["metadata", "--locked", "--format-version=1", "--filter-platform", triple];
    let metadata: Value = serde_json::from_str(&output(cargo::command().args(args))?)?;
    let (mut list, mut users_of) = (BTreeSet::new(), BTreeMap::<String, BTreeSet<String>>::new());
    for package in items(&metadata["packages"]).filter(|package| !package["source"].is_null()) {
        let id = format!("{} v{}", text(&package["name"]), text(&package["version"]));
        if !is_wanted(&id) {
            continue;
        }
        let licence = text(&package["license"]);
        let dir = Path::new(text(&package["manifest_path"])).parent().context("no directory")?;
        let texts = licence_files(dir)?;
        // Other licences want their copyright line repeated, and only the crate has that.
        let is_covered = !texts.is_empty() || licence.split(" OR ").any(|one| one == "Apache-2.0");
        ensure!(is_covered, "{id} is under {licence:?}, and ships no text of it");
        for body in texts {
            users_of.entry(body).or_default().insert(id.clone());
        }
        list.insert(format!("{id}: {licence}\n"));
    }
    ensure!(!list.is_empty(), "cargo lists none of the crates whose licences are wanted");
    let mut notices = String::from_iter(list);
    for (body, users) in users_of {
        notices += &format!("\n{RULE}\n{}\n{RULE}\n\n{body}\n", Vec::from_iter(users).join("\n"));
    }
    Ok(notices)
}

fn licence_files(dir: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if FILE_NAMES.iter().any(|start| name.starts_with(start)) && entry.path().is_file() {
            let body = String::from_utf8_lossy(&fs::read(entry.path())?).replace("\r\n", "\n");
            texts.push(body.trim_matches('\n').to_owned());
        }
    }
    Ok(texts)
}

fn c_library(triple: &str) -> &'static str {
    match triple.rsplit('-').next() {
        Some("gnu") => {
            "The GNU C Library: LGPL-2.1-or-later, Free Software Foundation, Inc. \
             To link with another version of it, run `cargo xtask dist` in osstream's source.\n"
        }
        Some("musl") => "musl: MIT, Copyright Rich Felker, et al.\n",
        _ => "",
    }
}
