//! Recognizes compressed files and archives by their first bytes, and limits how far they expand.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use osstream_encoding::Compression;

use crate::limits::{COMPRESSION_RATIO, UNPACKED_BYTES, UNPACKED_FREELY};

/// A tar header's magic ends here.
pub const MAGIC_BYTES: u64 = 262;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wrapping {
    Compressed(Compression),
    Tar,
    Zip,
    /// A format that osstream does not unpack, named by the program that does.
    Other(&'static str),
}

impl Wrapping {
    pub fn of(head: &[u8]) -> Option<Self> {
        if let Some(compression) = Compression::of(head) {
            return Some(Self::Compressed(compression));
        }
        Some(match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0xFD, b'7', b'z', b'X', b'Z', ..] => Self::Other("xz"),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::Other("bzip2"),
            [b'7', b'z', 0xBC, 0xAF, ..] => Self::Other("7z"),
            _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => Self::Tar,
            _ => return None,
        })
    }
}

/// Counts the bytes read from one file and the bytes they unpack to, to stop a decompression bomb.
#[derive(Clone, Default)]
pub struct Meter {
    packed: Rc<Cell<u64>>,
    unpacked: Rc<Cell<u64>>,
}

impl Meter {
    pub fn count_packed(&self, bytes: u64) {
        self.packed.set(self.packed.get() + bytes);
    }

    pub fn packed<R: Read>(&self, reader: R) -> Metered<R> {
        Metered { reader, meter: self.clone(), is_packed: true }
    }

    pub fn unpacked<R: Read>(&self, reader: R) -> Metered<R> {
        Metered { reader, meter: self.clone(), is_packed: false }
    }

    fn count_unpacked(&self, bytes: u64) -> io::Result<()> {
        let unpacked = self.unpacked.get() + bytes;
        self.unpacked.set(unpacked);
        let limit = if unpacked > UNPACKED_BYTES {
            format!("{} GiB", UNPACKED_BYTES >> 30)
        } else if unpacked > UNPACKED_FREELY && unpacked / COMPRESSION_RATIO > self.packed.get() {
            format!("{COMPRESSION_RATIO} times its size")
        } else {
            return Ok(());
        };
        let cause = format!("it unpacks to more than the limit of {limit}");
        Err(io::Error::new(io::ErrorKind::FileTooLarge, cause))
    }
}

pub struct Metered<R> {
    reader: R,
    meter: Meter,
    is_packed: bool,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.reader.read(buffer)?;
        match self.is_packed {
            true => self.meter.count_packed(bytes as u64),
            false => self.meter.count_unpacked(bytes as u64)?,
        }
        Ok(bytes)
    }
}
