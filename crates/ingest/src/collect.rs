//! From pieces to objects: lists are opened, types are found, and faults are judged.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;

use memchr::memmem;
use serde_json::Value;

use crate::error::{Error, Fault, SAVE_AGAIN, printable};
use crate::kinds::{self, Resource};
use crate::layout::Format;
use crate::read::{self, File, Files, ItemType, Part, Piece, Role, Sources, Type};
use crate::wire;

/// One thread cuts about as fast as this many decode.
const MOST_THREADS: usize = 6;
/// Pieces change threads in batches of this size, which keeps the threads from waking each other.
const BATCH_BYTES: usize = 256 << 10;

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
    /// Items that wait for their list to say what they are.
    untyped: Vec<Piece>,
    /// The files in which an object or a list of any kind was seen.
    fruitful: Vec<usize>,
    notes: Vec<(usize, String)>,
    errors: Vec<Found<Error>>,
}

impl<T> Default for Collector<T> {
    fn default() -> Self {
        let (found, lists, untyped, fruitful, notes, errors) = Default::default();
        Self { found, lists, untyped, fruitful, notes, errors }
    }
}

/// Reads on this thread and decodes on others.
pub fn in_parallel<T: Send>(
    sources: Sources,
    decode: &(dyn Fn(&Raw) -> Result<Option<T>, Fault> + Sync),
) -> Result<Collected<T>, Error> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
    let (sender, receiver) = mpsc::sync_channel::<Vec<Piece>>(4 * threads);
    let (receiver, has_failed) = (Mutex::new(receiver), AtomicBool::new(false));
    let work = || {
        let mut collector = Collector::default();
        let next = || receiver.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        for piece in std::iter::from_fn(next).flatten() {
            if !collector.take(piece, decode) {
                has_failed.store(true, Ordering::Relaxed);
            }
        }
        collector
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let files = sources.read(&mut |piece| {
            bytes += piece.text.len() + size_of::<Piece>();
            batch.push(piece);
            if bytes >= BATCH_BYTES {
                bytes = 0;
                let _ = sender.send(std::mem::take(&mut batch));
            }
            !has_failed.load(Ordering::Relaxed)
        });
        let _ = sender.send(batch);
        drop(sender);
        let mut all = Collector::default();
        for worker in workers {
            all.absorb(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        all.finish(files, decode)
    })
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

    fn open(&mut self, piece: &Piece, decode: Decode<T>) -> Result<(), Fault> {
        let Piece { line, text, .. } = piece;
        match piece.role {
            Role::JsonItem => self.item(piece, *line, text, decode),
            Role::JsonDocument(items) => self.document(piece, *line, text, items, decode),
            Role::YamlDocument | Role::YamlItems => {
                let json = read::yaml::to_json(text).map_err(|fault| fault.counted_from(*line))?;
                if !json.trim_ascii_start().starts_with(b"{")
                    && !json.trim_ascii_start().starts_with(b"[")
                {
                    return stray_text(piece, &json);
                }
                read::parts_of(&json, *line, &mut |part| match part {
                    Part::Head(_) => Ok(()),
                    Part::Item { line, text } => self.item(piece, line, &text, decode),
                    Part::Rest { .. } if piece.role == Role::YamlItems => Ok(()),
                    Part::Rest { line, text, items } => {
                        self.document(piece, line, &text, items, decode)
                    }
                })
            }
        }
    }

    fn item(&mut self, of: &Piece, line: u64, json: &[u8], decode: Decode<T>) -> Result<(), Fault> {
        let own = Type::of(json);
        let item_type = if own.kind.is_empty() { of.items.get() } else { Some(&own) };
        match item_type {
            // `jq -s` and the like put whole lists in a list.
            Some(_) if own.kind.ends_with("List") => {
                let inner = Piece { items: ItemType::default(), ..of.part(line, &[]) };
                read::parts_of(json, line, &mut |part| match part {
                    Part::Head(_) => Ok(()),
                    Part::Item { line, text } => self.item(&inner, line, &text, decode),
                    Part::Rest { line, text, items } => {
                        self.document(&inner, line, &text, items, decode)
                    }
                })
            }
            Some(item_type) => self.object(&of.file, line, item_type, json, decode),
            None => {
                self.untyped.push(of.part(line, json));
                Ok(())
            }
        }
    }

    fn document(
        &mut self,
        of: &Piece,
        line: u64,
        json: &[u8],
        items: Option<usize>,
        decode: Decode<T>,
    ) -> Result<(), Fault> {
        let (own, file) = (Type::of(json), &of.file);
        let is_list = own.kind.ends_with("List");
        if items.is_none() && !is_list && !own.kind.is_empty() {
            return self.object(file, line, &own, json, decode);
        }
        let rest: Value = wire::parse(json).map_err(|fault| fault.counted_from(line))?;
        let cut_short = |cause: &str| {
            let last_line =
                of.line + memchr::memchr_iter(b'\n', of.text.trim_ascii_end()).count() as u64;
            Err(Fault::new(format!("{cause}, so it is cut short"), SAVE_AGAIN).on_line(last_line))
        };
        let by_place = typed_by_place(file);
        let has_version = !own.api_version.is_empty();
        match items {
            None if is_list && rest.get("spec").is_some() => {
                self.object(file, line, &own, json, decode)
            }
            None if is_list && kinds::group(&own.api_version).contains('.') => Ok(()),
            None if is_list => cut_short("the list has no `items`"),
            None if let Some(known) =
                by_place.as_ref().filter(|_| rest["metadata"].is_object()) =>
            {
                self.object(file, line, known, json, decode)
            }
            None if has_version && (file.is_named || rest.get("metadata").is_some()) => {
                cut_short("the object has no `kind`")
            }
            None => Ok(()),
            // kubectl prints `kind` after the items, and so a list that has one is whole.
            Some(_) if !is_list && has_version && of.role == Role::YamlDocument => {
                cut_short("the list has no `kind: List` after its items")
            }
            Some(count) => {
                let item_type = own.of_items().or(by_place).unwrap_or_default();
                let list = List {
                    resource: kinds::find(&item_type.api_version, &item_type.kind),
                    kind: own.of_items().unwrap_or_default().kind,
                    is_empty: count == 0,
                    has_more: rest["metadata"]["continue"]
                        .as_str()
                        .is_some_and(|at| !at.is_empty()),
                };
                if list.is_empty || !item_type.kind.is_empty() {
                    self.fruitful.push(file.index);
                }
                self.lists.push(Found { file: file.index, line, value: list });
                let _ = of.items.set(item_type);
                Ok(())
            }
        }
    }

    fn object(
        &mut self,
        file: &File,
        line: u64,
        of_type: &Type,
        json: &[u8],
        decode: Decode<T>,
    ) -> Result<(), Fault> {
        if !file.is_named && is_placeholder(json) {
            self.notes.push((file.index, template_note(file)));
            return Ok(());
        }
        if self.fruitful.last() != Some(&file.index) {
            self.fruitful.push(file.index);
        }
        let raw = Raw { api_version: &of_type.api_version, kind: &of_type.kind, json };
        let value = decode(&raw).map_err(|fault| fault.counted_from(line))?;
        self.found.extend(value.map(|value| Found { file: file.index, line, value }));
        Ok(())
    }

    /// A fault is an error unless nothing that we need can be lost with the piece.
    fn judge(&mut self, piece: &Piece, fault: Fault) {
        let file = &piece.file;
        let is_template = is_template(&piece.text);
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
        self.fruitful.extend(other.fruitful);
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
        let mut barren: Vec<_> = files.sources.iter().map(Some).collect();
        self.fruitful.iter().for_each(|file| barren[files.files[*file].source] = None);
        if let Some((source, name)) =
            barren.iter().enumerate().find_map(|(at, n)| Some((at, (*n)?)))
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

    fn late_item(&mut self, item: &Piece, decode: Decode<T>) -> Result<(), Fault> {
        if let Some(item_type) = item.items.get().filter(|known| !known.kind.is_empty()) {
            return self.object(&item.file, item.line, item_type, &item.text, decode);
        }
        let value: Value =
            wire::parse(&item.text).map_err(|fault| fault.counted_from(item.line))?;
        if item.file.is_named
            && (value.get("apiVersion").is_some() || value.get("metadata").is_some())
        {
            let fix =
                "save it with `kubectl get -o yaml`, and check that the command ran to its end";
            return Err(Fault::new("an item has no `kind`", fix).on_line(item.line));
        }
        Ok(())
    }
}

impl Piece {
    fn part(&self, line: u64, json: &[u8]) -> Self {
        let (file, items) = (self.file.clone(), self.items.clone());
        Self { file, line, text: json.into(), role: Role::JsonItem, items }
    }
}

/// Insights and older support bundles leave out what kind their objects are.
fn typed_by_place(file: &File) -> Option<Type> {
    let known = file.place.resource.filter(|_| file.place.format != Format::Plain)?;
    Some(Type { api_version: known.api_version.into(), kind: known.kind.into() })
}

/// A YAML document that is one scalar: prose, or the first letters of an object.
fn stray_text(piece: &Piece, json: &[u8]) -> Result<(), Fault> {
    if json.trim_ascii() == b"null" || !piece.file.is_named {
        return Ok(());
    }
    let fix =
        "give objects as `kubectl get -o yaml` prints them, and check that nothing is cut off";
    Err(Fault::new("this is text, not a Kubernetes object", fix).on_line(piece.line))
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

fn contains(text: &[u8], word: &str) -> bool {
    memmem::find(text, word.as_bytes()).is_some()
}

/// What a cluster has stored is no template, though its annotations may hold braces.
pub fn is_template(text: &[u8]) -> bool {
    let is_stored =
        ["resourceVersion", " uid: ", "\"uid\""].iter().any(|word| contains(text, word));
    !is_stored && ["{{", "{%", "${"].iter().any(|mark| contains(text, mark))
}

pub fn template_note(file: &File) -> String {
    format!("Skipped {}: it is a template that has not been rendered", file.name)
}

/// A template that parses, because its placeholders are quoted.
fn is_placeholder(json: &[u8]) -> bool {
    is_template(json) && wire::key(json).is_ok_and(|key| key.to_string().contains('{'))
}

/// Whether a text that does not parse names a kind that we read, or is a list of who knows what.
fn may_matter(text: &[u8]) -> bool {
    let names_ours = |at: usize| {
        let after = &text[at + "kind".len()..];
        let value = after.iter().skip_while(|byte| b"\"': ".contains(byte));
        let kind: String =
            value.take_while(|b| b.is_ascii_alphabetic()).map(|b| *b as char).collect();
        kinds::find("", kind.trim_end_matches("List")).is_some()
    };
    let is_list = text.starts_with(b"apiVersion") && contains(text, "\nitems:");
    memmem::find_iter(text, "kind").any(names_ours) || (is_list && !contains(text, "kind"))
}
