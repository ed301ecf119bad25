//! Finding a few files in a layer, with the whiteouts that hide those of lower layers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};

use osstream_encoding::Compression;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::Cause;

/// The files that are read have about 100 kilobytes.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Stops a decompression bomb.
const MAX_UNPACKED_BYTES: u64 = 2 << 30;
/// Long names and extended attributes are held in memory, so they get a limit of their own.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// How many chunks from the network may queue for the unpacking thread.
const CHUNKS_IN_FLIGHT: usize = 8;

/// The wanted files that a layer writes or removes: their content, or `None` for a whiteout.
pub(crate) type Changes = BTreeMap<&'static str, Option<Vec<u8>>>;

/// Starts a blocking task that scans a layer. Send the layer's bytes to the returned channel.
pub(crate) fn scan_in_background(
    files: Vec<&'static str>,
) -> (mpsc::Sender<Vec<u8>>, JoinHandle<Result<Changes, Cause>>) {
    let (sender, chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let pipe = Pipe { chunks, current: Cursor::default() };
    (sender, tokio::task::spawn_blocking(move || scan(pipe, &files)))
}

struct Pipe {
    chunks: mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Some(chunk) = self.chunks.blocking_recv() else { break };
            self.current = Cursor::new(chunk);
        }
        self.current.read(buffer)
    }
}

/// Fails once more is read than was allowed.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}

/// Detects compression by the first bytes, since media types are often wrong after a copy between
/// registries.
fn decompressed<'a>(mut layer: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    layer.by_ref().take(Compression::MAGIC_BYTES).read_to_end(&mut magic)?;
    let compression = Compression::of(&magic);
    let whole = Cursor::new(magic).chain(layer);
    match compression {
        Some(compression) => compression.decoder(whole),
        None => Ok(Box::new(whole)),
    }
}

fn scan(layer: impl Read, files: &[&'static str]) -> Result<Changes, Cause> {
    let broken = |error: io::Error| {
        Cause::Invalid(format!("a layer is not a tar archive: {:?}", error.to_string()))
    };
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let inner = decompressed(layer).map_err(broken)?;
    let mut archive = tar::Archive::new(Metered { inner, allowance: &allowance });
    let mut changes = Changes::new();
    for entry in archive.entries().map_err(broken)? {
        let mut entry = entry.map_err(broken)?;
        if entry.raw_file_position().saturating_add(entry.size()) > MAX_UNPACKED_BYTES {
            let what = "an unpacked layer".to_owned();
            return Err(Cause::TooLarge { what, limit: MAX_UNPACKED_BYTES });
        }
        allowance.set(entry.size() + MAX_HEADER_BYTES);
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let path: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let kind = entry.header().entry_type();
        for &file in files {
            let wanted: Vec<&str> = file.split('/').collect();
            if path == wanted {
                if !kind.is_file() {
                    return Err(Cause::Invalid(format!("/{file} is not a regular file")));
                }
                if entry.size() > MAX_FILE_BYTES {
                    return Err(Cause::TooLarge {
                        what: format!("/{file}"),
                        limit: MAX_FILE_BYTES,
                    });
                }
                let mut content = Vec::new();
                entry.read_to_end(&mut content).map_err(broken)?;
                changes.insert(file, Some(content));
            } else if hides(&path, kind.is_dir(), &wanted) {
                // A whiteout hides only lower layers. A file of the same layer stays, whether it
                // comes before or after.
                changes.entry(file).or_insert(None);
            }
        }
    }
    Ok(changes)
}

fn hides(entry: &[&str], is_directory: bool, file: &[&str]) -> bool {
    let Some((name, parent)) = entry.split_last() else { return false };
    let Some(next) = file.strip_prefix(parent).and_then(<[_]>::first) else { return false };
    *name == ".wh..wh..opq"
        || name.strip_prefix(".wh.") == Some(next)
        || (name == next && !is_directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tar_of(paths: &[&str]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for path in paths {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            builder.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn whiteouts_hide_lower_layers_only() {
        let (present, hidden) = (Some(Some(b"a/b".to_vec())), Some(None));
        for (paths, expected) in [
            (&["a/b"][..], &present),
            (&["a/b", "a/.wh..wh..opq"], &present),
            (&["a/.wh.b", "a/b"], &present),
            (&["a/.wh.b"], &hidden),
            (&["./.wh.a"], &hidden),
            (&["a/.wh..wh..opq"], &hidden),
            (&["a"], &hidden),
            (&["a/.wh.bb", "c/.wh..wh..opq", "c/a/b", ".wh.b"], &None),
        ] {
            let mut changes = scan(&tar_of(paths)[..], &["a/b"]).unwrap();
            assert_eq!(&changes.remove("a/b"), expected, "{paths:?}");
        }
    }

    #[test]
    fn a_name_cannot_fill_memory() {
        let layer = tar_of(&[&"n".repeat(2 << 20)]);
        assert!(scan(&layer[..], &["a/b"]).unwrap_err().to_string().contains("too long"));
    }
}
