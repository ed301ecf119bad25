//! Recognizes compressed data by its magic number. File names and media types are often wrong.

use std::io::{self, Read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// How many bytes [`Self::of`] needs.
    pub const MAGIC_BYTES: u64 = 4;

    /// The compression of data that starts with `head`, if any.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // The second pattern is a skippable frame, with which pzstd starts its output.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Decompresses every member or frame of `data`, which must include its magic number.
    pub fn decoder<'a>(self, data: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(data)),
            Self::Zstd => Box::new(zstd::Decoder::new(data)?),
        })
    }
}
