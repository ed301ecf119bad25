//! Visits every file of the sources: in folders, in archives, on standard input. Nothing is
//! unpacked to disk.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufReader, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;

use super::input::{Input, sniff};
use super::unpack::{MAGIC_BYTES, Meter, Wrapping};
use super::{File, Files, Sink, split};
use crate::collect::skipping::{is_template, template_note};
use crate::error::{Error, Fault};
use crate::layout::{self, Place};
use crate::limits::{PIPED_ZIP_BYTES, WRAPPINGS};

/// A file of objects names a `kind`, `apiVersion` or `metadata` within this many bytes.
const HEAD_BYTES: usize = 32 << 10;
/// `hypershift dump` leaves a copy of its folder inside that folder.
const HYPERSHIFT_COPY: &str = "hypershift-dump.tar.gz";

pub struct Walker<'a> {
    pub files: Files,
    sink: Sink<'a>,
    /// The folders read so far, since symbolic links can form a cycle.
    folders: HashSet<PathBuf>,
}

/// A file or archive member whose format is not known yet.
#[derive(Clone, Default)]
struct Stream {
    name: String,
    is_named: bool,
    wrappings: usize,
    meter: Meter,
}

impl Stream {
    fn error(&self, fault: impl Into<Fault>) -> Error {
        fault.into().at(&self.name)
    }

    fn member(&self, path: &str) -> Self {
        let name = format!("{}/{path}", self.name.trim_end_matches('/'));
        Self { name, is_named: false, ..self.clone() }
    }
}

pub fn name_of(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "standard input".into(),
        _ => path.to_string_lossy().into(),
    }
}

impl<'a> Walker<'a> {
    pub fn new(sink: Sink<'a>) -> Self {
        Self { files: Files::default(), sink, folders: HashSet::new() }
    }

    pub fn text(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let stream = self.begin_source(name.into());
        self.documents(&stream, &mut text.as_bytes())
    }

    pub fn path(&mut self, path: &Path) -> Result<(), Error> {
        let stream = self.begin_source(name_of(path));
        if path == Path::new("-") {
            if io::stdin().is_terminal() {
                return Err(stream.error(Fault::new("it is a terminal", "pipe the objects in")));
            }
            self.stream(&stream, &mut stream.meter.packed(io::stdin().lock()))
        } else if path.is_dir() {
            self.folders.clear();
            self.folder(&stream, path, "")
        } else {
            self.file(stream, path)
        }
    }

    fn begin_source(&mut self, name: String) -> Stream {
        self.files.sources.push(name.clone());
        Stream { name, is_named: true, ..Stream::default() }
    }

    fn folder(&mut self, top: &Stream, path: &Path, within: &str) -> Result<(), Error> {
        let list = || fs::read_dir(path)?.collect::<io::Result<Vec<_>>>();
        let failed = |error: io::Error| Fault::from(error).at(&name_of(path));
        if !self.folders.insert(path.canonicalize().map_err(failed)?) {
            return Ok(());
        }
        let mut entries = list().map_err(failed)?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let (name, entry_path) = (entry.file_name(), entry.path());
            let member = format!("{within}{}", name.to_string_lossy());
            let is_copy = name == HYPERSHIFT_COPY && path.join("namespaces").is_dir();
            if is_hidden(&member) || is_copy {
                continue;
            } else if entry_path.is_dir() {
                self.folder(top, &entry_path, &format!("{member}/"))?;
            } else if let Some(stream) = self.wanted(top, &member) {
                if entry_path.is_file() {
                    self.file(Stream { meter: Meter::default(), ..stream }, &entry_path)?;
                } else {
                    self.files.notes.push(format!("Skipped {}: it leads to no file", stream.name));
                }
            }
        }
        Ok(())
    }

    /// The member, if it should be read. Archives deep in a dump are skipped: they hold logs, or
    /// the cluster's state on earlier days.
    fn wanted(&self, container: &Stream, member: &str) -> Option<Stream> {
        let is_near_top = member.matches('/').count() <= 1 && !member.contains("insights-data/");
        let is_wanted = layout::is_text(member) || (layout::is_archive(member) && is_near_top);
        let stream = is_wanted.then(|| container.member(member))?;
        (!is_hidden(member) && Place::of(&stream.name).is_some()).then_some(stream)
    }

    fn file(&mut self, stream: Stream, path: &Path) -> Result<(), Error> {
        let failed = |error| stream.error(error);
        let file = fs::File::open(path).map_err(failed)?;
        let (head, mut whole) = sniff(&file, MAGIC_BYTES).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        match Wrapping::of(&head) {
            None => self.documents(&stream, &mut whole),
            Some(Wrapping::Zip) if metadata.is_file() => {
                stream.meter.count_packed(metadata.len());
                self.zip(&stream, BufReader::new(&file))
            }
            Some(_) => self.stream(&stream, &mut stream.meter.packed(BufReader::new(whole))),
        }
    }

    fn stream(&mut self, stream: &Stream, reader: &mut dyn Read) -> Result<(), Error> {
        let failed = |error| stream.error(error);
        let (head, mut reader) = sniff(reader, MAGIC_BYTES).map_err(failed)?;
        let Some(wrapping) = Wrapping::of(&head) else {
            return self.documents(stream, &mut reader);
        };
        if stream.wrappings >= WRAPPINGS {
            let cause = format!("it is packed more often than the limit of {WRAPPINGS} times");
            return Err(stream.error(Fault::refusal(cause, "if you trust it, unpack it first")));
        }
        let inner = Stream { wrappings: stream.wrappings + 1, ..stream.clone() };
        match wrapping {
            Wrapping::Compressed(compression) => {
                let decoder = compression.decoder(reader).map_err(failed)?;
                self.stream(&inner, &mut stream.meter.unpacked(decoder))
            }
            Wrapping::Tar => self.tar(&inner, &mut reader),
            Wrapping::Zip => {
                let mut bytes = Vec::new();
                reader.take(PIPED_ZIP_BYTES).read_to_end(&mut bytes).map_err(failed)?;
                if bytes.len() as u64 == PIPED_ZIP_BYTES {
                    let cause = "a zip in a pipe or an archive is larger than the limit of 1 GiB";
                    return Err(stream.error(Fault::refusal(cause, "give it as a file")));
                }
                self.zip(&inner, io::Cursor::new(bytes))
            }
            Wrapping::Other(program) => {
                Err(stream
                    .error(Fault::new(format!("it is packed with {program}"), "unpack it first")))
            }
        }
    }

    fn tar(&mut self, stream: &Stream, reader: &mut dyn Read) -> Result<(), Error> {
        let failed = |error: io::Error| match error.kind() {
            // The tar crate's own messages quote what it took for a header.
            io::ErrorKind::Other => stream.error(damaged()),
            _ => stream.error(error),
        };
        let mut archive = tar::Archive::new(reader);
        for entry in archive.entries().map_err(failed)? {
            let mut entry = entry.map_err(failed)?;
            if entry.header().entry_type().is_file() {
                let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                self.member(stream, &path, &mut entry)?;
            }
        }
        // A tar archive ends in two empty blocks, of which the first has been read. Reading to the
        // end also makes the decompressor verify its checksum.
        match io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(failed)? {
            0 => Err(stream.error(damaged())),
            _ => Ok(()),
        }
    }

    fn zip(&mut self, stream: &Stream, reader: impl Read + Seek) -> Result<(), Error> {
        let mut archive = zip::ZipArchive::new(reader).map_err(|_| stream.error(damaged()))?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(|error| {
                stream.error(Fault::new(format!("cannot be read: {error}"), "unpack it first"))
            })?;
            if entry.is_file() {
                let path = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
                self.member(stream, &path, &mut stream.meter.unpacked(entry))?;
            }
        }
        Ok(())
    }

    fn member(&mut self, archive: &Stream, path: &str, reader: &mut dyn Read) -> Result<(), Error> {
        match self.wanted(archive, path.trim_start_matches("./")) {
            Some(stream) => self.stream(&stream, reader),
            None => Ok(()),
        }
    }

    fn documents(&mut self, stream: &Stream, reader: &mut dyn Read) -> Result<(), Error> {
        let mut input = Input::of_file(reader);
        let head = input.peek(HEAD_BYTES).map_err(|fault| stream.error(fault))?;
        let place = Place::of(&stream.name).unwrap_or_default();
        let has = |word: &str| memmem::find(head, word.as_bytes()).is_some();
        let is_of_objects =
            ["apiVersion", "kind:", "\"kind\"", "\"metadata\"", "\"architectures\""]
                .into_iter()
                .any(has);
        let is_expected = place.resource.is_some();
        // Only binary files, and UTF-16 without a byte order mark, contain NUL.
        let is_binary = memchr::memchr(0, head).is_some();
        if is_binary && (stream.is_named || is_expected) {
            let fix = "give YAML or JSON in UTF-8, a folder, or a tar, gzip, zstd or zip archive";
            return Err(stream.error(Fault::new("it is not text", fix).on_line(1)));
        } else if is_binary && !is_of_objects {
            let note = format!("Skipped {}: it is not text; save it as UTF-8", stream.name);
            self.files.notes.push(note);
            return Ok(());
        } else if !stream.is_named && head.is_empty() && is_expected {
            self.files.notes.push(format!("Skipped {}: it is empty", stream.name));
        } else if !stream.is_named && !is_of_objects && !is_expected {
            return Ok(());
        }
        let file = Arc::new(File {
            index: self.files.files.len(),
            source: self.files.sources.len() - 1,
            name: stream.name.clone(),
            is_named: stream.is_named,
            place,
        });
        self.files.files.push(file.clone());
        if file.place.is_error_report {
            return Ok(());
        }
        let is_template = !stream.is_named && is_template(head, None);
        let mut is_stopped = false;
        let outcome = split::pieces(&mut input, &file, &mut |piece| {
            is_stopped = !(self.sink)(piece);
            if is_stopped { Err(Fault::invalid("reading stopped")) } else { Ok(()) }
        });
        match outcome {
            Err(fault) if is_template && !is_stopped && !fault.is_refusal => {
                self.files.notes.push(template_note(&file));
                Ok(())
            }
            outcome => outcome.map_err(|fault| stream.error(fault)),
        }
    }
}

fn damaged() -> Fault {
    Fault::new("the archive is damaged or cut short", "copy or download it again")
}

/// `.git`, editors' leftovers, and the `._` twins that macOS puts in archives.
fn is_hidden(member: &str) -> bool {
    member.split('/').any(|part| (part.starts_with('.') && part != "..") || part == "__MACOSX")
}
