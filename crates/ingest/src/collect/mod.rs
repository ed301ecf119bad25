//! Turns pieces of text into objects: opens lists, finds each item's type, and decides which faults
//! are errors.

mod documents;
mod parallel;
pub mod skipping;

use std::sync::Arc;

pub use self::parallel::in_parallel;
use self::skipping::{is_template, may_matter, template_note};
use crate::error::{Error, Fault, printable};
use crate::kinds::Resource;
use crate::read::{File, Files, Piece};

/// One object, as JSON.
pub struct Raw<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub json: &'a [u8],
}

pub type Decode<'a, T> = &'a dyn Fn(&Raw) -> Result<Option<T>, Fault>;

pub struct Found<T> {
    pub file: usize,
    pub line: u64,
    pub value: T,
}

/// A list that was read to its end.
pub struct List {
    /// Empty for kubectl's `List`.
    pub kind: String,
    pub resource: Option<Resource>,
    pub is_empty: bool,
    /// It is one page of a longer list.
    pub has_more: bool,
}

pub struct Collected<T> {
    pub files: Vec<Arc<File>>,
    /// In the order of the sources.
    pub found: Vec<Found<T>>,
    pub lists: Vec<Found<List>>,
    pub notes: Vec<String>,
}

pub struct Collector<T> {
    found: Vec<Found<T>>,
    lists: Vec<Found<List>>,
    /// List items without a `kind`, kept until the list's own type has been read.
    untyped: Vec<Piece>,
    /// The files in which an object or a list of any kind was seen.
    files_with_objects: Vec<usize>,
    notes: Vec<(usize, String)>,
    errors: Vec<Found<Error>>,
}

impl<T> Default for Collector<T> {
    fn default() -> Self {
        let (found, lists, untyped, files_with_objects, notes, errors) = Default::default();
        Self { found, lists, untyped, files_with_objects, notes, errors }
    }
}

impl<T> Collector<T> {
    /// False once there is an error, after which reading on is of no use.
    pub fn take(&mut self, piece: Piece, decode: Decode<T>) -> bool {
        if self.errors.is_empty()
            && let Err(fault) = self.open(&piece, decode)
        {
            self.judge(&piece, fault);
        }
        self.errors.is_empty()
    }

    /// Records the fault as an error, or as a note if the piece is a template or holds nothing
    /// needed.
    fn judge(&mut self, piece: &Piece, fault: Fault) {
        let file = &piece.file;
        let is_template =
            is_template(&piece.text, fault.line.map(|line| line.saturating_sub(piece.line)));
        let is_needed = file.is_named || file.place.resource.is_some() || may_matter(&piece.text);
        if fault.is_refusal || (is_needed && !is_template) {
            let line = fault.line.unwrap_or(piece.line);
            self.errors.push(Found { file: file.index, line, value: fault.at(&file.name) });
        } else if is_template {
            self.notes.push((file.index, template_note(file)));
        } else {
            self.notes.push((file.index, format!("Skipped {}: {}", file.name, fault.cause)));
        }
    }

    fn absorb(&mut self, other: Self) {
        self.found.extend(other.found);
        self.lists.extend(other.lists);
        self.untyped.extend(other.untyped);
        self.files_with_objects.extend(other.files_with_objects);
        self.notes.extend(other.notes);
        self.errors.extend(other.errors);
    }

    pub fn finish(mut self, files: Files, decode: Decode<T>) -> Result<Collected<T>, Error> {
        if self.errors.is_empty() && files.error.is_none() {
            self.untyped.sort_by_key(|piece| (piece.file.index, piece.line));
            for piece in std::mem::take(&mut self.untyped) {
                if let Err(fault) = self.late_item(&piece, decode) {
                    self.judge(&piece, fault);
                }
            }
        }
        let first = std::mem::take(&mut self.errors).into_iter().min_by_key(|e| (e.file, e.line));
        if let Some(error) = first.map(|found| found.value).or(files.error) {
            return Err(error);
        }
        self.notes.sort();
        self.notes.dedup();
        let mut without_objects: Vec<_> = files.sources.iter().map(Some).collect();
        self.files_with_objects
            .iter()
            .for_each(|file| without_objects[files.files[*file].source] = None);
        if let Some((source, name)) =
            without_objects.iter().enumerate().find_map(|(at, n)| Some((at, (*n)?)))
        {
            let skipped = self.notes.iter().find(|(file, _)| files.files[*file].source == source);
            let is_file = files.files.iter().any(|file| file.source == source && file.is_named);
            return Err(no_objects(skipped.map(|(_, note)| note), is_file).at(name));
        }
        self.found.sort_by_key(|found| (found.file, found.line));
        let notes = files.notes.iter().chain(self.notes.iter().map(|(_, note)| note));
        let notes = notes.map(|note| printable(note)).collect();
        Ok(Collected { files: files.files, found: self.found, lists: self.lists, notes })
    }
}

fn no_objects(skipped: Option<&String>, is_file: bool) -> Fault {
    let fault = match skipped {
        Some(note) => Fault::new(
            format!("it holds no Kubernetes objects that can be read ({note})"),
            "render or correct it first",
        ),
        None => Fault::new(
            "it is empty, or holds no Kubernetes objects",
            "save some with `kubectl get -o yaml`, or run `osstream snapshot FILE`",
        ),
    };
    Fault { line: is_file.then_some(1), ..fault }
}
