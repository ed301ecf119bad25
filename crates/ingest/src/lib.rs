//! Kubernetes objects, live or in dumps, as osstream's model.
//!
//! ```text
//! paths → read (files, archives, documents) → collect (objects) → wire (model) → assemble (clusters)
//! ```
//!
//! One thread cuts the sources into pieces and the others decode them, so no source is ever held
//! in memory whole. This crate is internal: its items may change in any release.

mod assemble;
mod collect;
mod decode;
mod error;
pub mod host;
mod intern;
mod kinds;
mod layout;
mod limits;
mod read;
mod snapshot_file;
mod wire;

use std::path::{Path, PathBuf};

use osstream_core::model::Snapshot;
use osstream_core::plan::Manifest;
use osstream_core::quantity;
use serde::Serialize;
use serde_json::Value;

use crate::collect::{Collector, Raw};
pub use crate::decode::Decoder;
use crate::error::Fault;
pub use crate::error::{DocumentError, Error};
use crate::read::Sources;
pub use crate::snapshot_file::SnapshotWriter;

/// What a set of files says.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Each hosted cluster by name, then the standalone or management cluster if anything of it
    /// was seen.
    pub clusters: Vec<Snapshot>,
    /// What was skipped or assumed, for the user to read.
    pub notes: Vec<String>,
}

/// Reads files, directories and archives; `-` is standard input.
pub fn load(paths: &[PathBuf]) -> Result<Source, Error> {
    assemble::source(Sources::Paths(paths))
}

/// Reads manifests that are not applied yet, and returns them with the notes for the user.
pub fn load_manifests(paths: &[PathBuf]) -> Result<(Vec<Manifest>, Vec<String>), Error> {
    assemble::manifests::read(Sources::Paths(paths))
}

/// The line of an item in a file's list `accept`, where the file is plain enough to tell.
pub fn line_of_waiver(path: &Path, index: usize) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Lines {
        accept: Vec<serde_saphyr::Spanned<serde::de::IgnoredAny>>,
    }
    let lines: Lines = serde_saphyr::from_str(&read_text(path).ok()?).ok()?;
    Some(lines.accept.get(index)?.referenced.line())
}

/// Reads files given as name and text.
pub fn load_text(files: &[(&str, &str)]) -> Result<Source, Error> {
    assemble::source(Sources::Texts(files))
}

/// The objects of the wanted kinds, whole and in the order read. Each has `apiVersion` and `kind`.
pub fn load_raw(paths: &[PathBuf], wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Value>, Error> {
    let decode = |raw: &Raw| {
        if !wanted(raw.kind) {
            return wire::validate(raw.json).map(|()| None);
        }
        wire::typed_value(raw.api_version, raw.kind, raw.json).map(Some)
    };
    let mut collector = Collector::default();
    let files = Sources::Paths(paths).read(&mut |piece| collector.take(piece, &decode));
    let collected = collector.finish(files, &decode)?;
    Ok(collected.found.into_iter().map(|found| found.value).collect())
}

/// Reads a file that holds one YAML or JSON object or array, such as a patch.
pub fn read_document(path: &Path) -> Result<Value, Error> {
    read::single_document(path)
}

/// Reads a text file, such as a Containerfile, as UTF-8 with plain line ends and no BOM.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read::text(path)
}

/// The documents of a YAML or JSON text, such as a ConfigMap holds.
pub fn read_documents(text: &str) -> Result<Vec<Value>, DocumentError> {
    read::documents(text)
}

/// YAML that means the same to kubectl, which reads `on`, `0644` and `1e3` as YAML 1.1 does.
pub fn to_yaml(value: &impl Serialize) -> Result<String, Error> {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.folded_wrap_chars = usize::MAX;
    options.compact_list_indent = true;
    serde_saphyr::to_string_with_options(value, options).map_err(|error| {
        Fault::new(format!("cannot be written as YAML: {error}"), "use `-o json`").at("the result")
    })
}
