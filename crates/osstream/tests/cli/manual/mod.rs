//! Checks the docs against the binary. The guides are run by the live tests of their areas, and
//! `src/manual` has the tests that need the argument parser.

mod links;
mod resources;
mod roles;
mod samples;

use std::fs;

use anyhow::{Result, ensure};
use osstream_lab::manual::{Page, files, require_current};
use serde_json::Value;

use crate::{checkout, osstream};

/// The objects that `osstream install` prints with these options.
fn installed(options: &[&str]) -> Result<Vec<Value>> {
    let manifests = osstream(&[&["install"], options].concat()).exits(0).stdout;
    Ok(serde_saphyr::from_multiple(&manifests)?)
}

#[test]
fn the_reference_of_findings_is_current() -> Result<()> {
    let page = osstream(&["explain", "--markdown"]).exits(0).stdout;
    require_current("docs/reference/findings.md", &page)
}

/// A row that begins with code quotes a message, with `…` for the names in it.
#[test]
fn troubleshooting_quotes_only_what_the_product_says() -> Result<()> {
    let mut source = String::new();
    for file in files("rs")?.iter().filter(|file| file.iter().any(|part| part == "src")) {
        source += &fs::read_to_string(checkout().join(file))?;
    }
    // A long literal goes on in the next line.
    let source: String = source.split("\\\n").map(str::trim_start).collect();
    let page = Page::read("docs/troubleshooting.md")?;
    let cells = page.text.lines().filter_map(|row| row.strip_prefix("| `")?.split(" | ").next());
    let messages = cells.flat_map(|cell| cell.split('`').step_by(2));
    let parts: Vec<_> = messages.flat_map(|message| message.split('…')).map(str::trim).collect();
    let unknown: Vec<_> = parts.iter().filter(|part| !source.contains(*part)).collect();
    ensure!(!parts.is_empty() && unknown.is_empty(), "no message has {unknown:?}");
    Ok(())
}
