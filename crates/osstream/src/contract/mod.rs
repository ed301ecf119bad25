//! What scripts and manifests may rely on, and the tests that it only ever grows.

mod command_line;
mod fields;
mod planted;
mod schemas;
mod surface;

use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use osstream_api::crds;
use osstream_core::checks::catalog;
use osstream_core::plan::Verdict;
use serde_json::json;

use self::surface::Surface;
use crate::args::Cli;
use crate::failure::Exit;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The surface of the last release.
fn baseline() -> PathBuf {
    in_checkout("crates/osstream/src/contract/released.jsonl")
}

fn current() -> Surface {
    let mut surface = Surface::default();
    command_line::add(&mut surface, Cli::command());
    for exit in [Exit::Done, Exit::Failed, Exit::Usage, Exit::Incomplete, Exit::Interrupted] {
        surface.item(format!("exit {exit:?}")).offer("code", exit as u8);
    }
    for verdict in [Verdict::Ready, Verdict::Incomplete, Verdict::Blocked] {
        surface.item(format!("exit when {verdict}")).offer("code", Exit::from(verdict) as u8);
    }
    for rule in catalog().into_iter().flat_map(|(_, rules)| rules) {
        surface.item(format!("finding {}", rule.id));
    }
    for (name, schema) in schemas::all() {
        fields::add_output(&mut surface, name, &schema);
    }
    for crd in crds::own().into_iter().chain(crds::machine_configuration()) {
        fields::add_crd(&mut surface, &json!(crd));
    }
    surface
}

fn read(path: &Path) -> Surface {
    fs::read_to_string(path).unwrap().parse().unwrap()
}

/// Replaces the baseline, unless the new one is incompatible with it. Returns the
/// incompatibilities.
fn record(path: &Path, surface: &Surface) -> Vec<String> {
    let breaks = surface.breaks(&read(path));
    if breaks.is_empty() {
        fs::write(path, surface.to_string()).unwrap();
    }
    breaks
}

#[track_caller]
fn assert_none(breaks: &[String]) {
    assert!(
        breaks.is_empty(),
        "this breaks users of the last release; see CONTRIBUTING.md\n{}",
        breaks.join("\n")
    );
}

#[test]
fn all_that_was_released_is_still_there() {
    assert_none(&current().breaks(&read(&baseline())));
}

#[test]
#[ignore = "`cargo xtask record-release` runs it"]
fn record_release() {
    assert_none(&record(&baseline(), &current()));
}
