//! Reads files and cuts them into pieces for parallel parsing. A piece is one document, or some
//! items of a list.

mod input;
mod json;
mod merge_keys;
mod repeats;
mod split;
mod unpack;
mod walk;
pub(crate) mod yaml;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use self::input::Input;
pub(crate) use self::json::{Part, Type, parts_of};
use self::repeats::Unambiguous;
use self::walk::Walker;
use crate::error::{DocumentError, Error, Fault};
use crate::layout::Place;
use crate::wire;

#[derive(Clone, Copy)]
pub(crate) enum Sources<'a> {
    Paths(&'a [PathBuf]),
    Texts(&'a [(&'a str, &'a str)]),
}

pub(crate) struct File {
    /// Its position in [`Files::files`].
    pub index: usize,
    /// The index in [`Files::sources`] of the `-f` argument that led to this file.
    pub source: usize,
    /// The path to show in messages. An archive counts as a folder.
    pub name: String,
    /// The user named this file directly, so it is an error if it holds no objects.
    pub is_named: bool,
    pub place: Place,
}

#[derive(Default)]
pub(crate) struct Files {
    pub sources: Vec<String>,
    pub files: Vec<Arc<File>>,
    pub notes: Vec<String>,
    /// The error that stopped the reading. A parse error in an earlier piece is reported instead.
    pub error: Option<Error>,
}

/// The type of a list's items, which kubectl prints after them.
pub(crate) type ItemType = Arc<OnceLock<Type>>;

pub(crate) struct Piece {
    pub file: Arc<File>,
    pub line: u64,
    pub text: Vec<u8>,
    pub role: Role,
    pub items: ItemType,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A JSON document without its items, and how many it had.
    JsonDocument(Option<usize>),
    JsonItem,
    /// A YAML document, or what is left of it after items were cut out.
    YamlDocument {
        is_last: bool,
    },
    /// A YAML sequence.
    YamlItems,
}

/// Receives each piece, and returns false to stop the reading.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Piece) -> bool;

impl Sources<'_> {
    pub fn read(self, sink: Sink) -> Files {
        let mut walker = Walker::new(sink);
        let outcome = match self {
            Self::Paths(paths) => paths.iter().try_for_each(|path| walker.path(path)),
            Self::Texts(texts) => texts.iter().try_for_each(|(name, text)| walker.text(name, text)),
        };
        Files { error: outcome.err(), ..walker.files }
    }
}

/// The documents of a YAML or JSON text, such as a ConfigMap holds. Empty ones are left out.
pub(crate) fn documents(text: &str) -> Result<Vec<Value>, DocumentError> {
    split::whole_documents(&mut text.as_bytes(), wire::parse)
        .map_err(|Fault { line, cause, .. }| DocumentError { line, cause })
}

pub(crate) fn single_document(path: &Path) -> Result<Value, Error> {
    // Duplicate fields are refused: a second `hooks:` in a policy would silently replace the first.
    let parse = |json: &[u8]| wire::parse(json).map(|Unambiguous(value)| value);
    let read = || {
        let mut documents = match path.to_str() {
            Some("-") => split::whole_documents(&mut std::io::stdin().lock(), parse)?,
            _ => split::whole_documents(&mut std::fs::File::open(path)?, parse)?,
        };
        let fix = "give one YAML or JSON mapping or list";
        match (documents.pop(), documents.len()) {
            (Some(value @ (Value::Object(_) | Value::Array(_))), 0) => Ok(value),
            (None, _) => Err(Fault::new("it is empty", fix).on_line(1)),
            (_, 0) => Err(Fault::new("it holds only text", fix).on_line(1)),
            (_, more) => Err(Fault::new(format!("it holds {} documents", more + 1), fix)),
        }
    };
    read().map_err(|fault| fault.at(&walk::name_of(path)))
}

pub(crate) fn text(path: &Path) -> Result<String, Error> {
    let read = || {
        let (mut input, mut bytes) = (Input::of_file(std::fs::File::open(path)?), Vec::new());
        while !input.peek(1)?.is_empty() {
            input.copy_line(&mut bytes)?;
        }
        Ok(osstream_encoding::text::decode(&bytes)?.replace("\r\n", "\n"))
    };
    read().map_err(|fault: Fault| fault.at(&walk::name_of(path)))
}
