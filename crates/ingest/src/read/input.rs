//! A stream of UTF-8 with lookahead, which counts lines.

use std::io::{self, Read};

use crate::error::Fault;
use crate::limits::{self, DOCUMENT_BYTES};

/// Small enough to stay in cache, and to cost little for each of a dump's many files.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Input<'a> {
    reader: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    start: usize,
    pub line: u64,
    /// Whether lines end in a bare carriage return. `None` until the first buffer has been read.
    ends_lines_in_cr: Option<bool>,
}

/// The first bytes of a reader, and a reader that still returns everything from the start.
pub fn sniff<'a>(mut reader: impl Read + 'a, bytes: u64) -> io::Result<(Vec<u8>, impl Read + 'a)> {
    let mut head = Vec::with_capacity(bytes as usize);
    reader.by_ref().take(bytes).read_to_end(&mut head)?;
    Ok((head.clone(), io::Cursor::new(head).chain(reader)))
}

impl<'a> Input<'a> {
    /// Reads a file, in any encoding that [`osstream_encoding::text`] accepts.
    pub fn of_file(file: impl Read + 'a) -> Self {
        Self::new(osstream_encoding::text::reader(file))
    }

    /// Reads what is UTF-8 already.
    pub fn new(reader: impl Read + 'a) -> Self {
        Self {
            reader: Box::new(reader),
            buffer: Vec::new(),
            start: 0,
            line: 1,
            ends_lines_in_cr: None,
        }
    }

    /// Returns at least this many bytes without consuming them, unless the input ends first.
    pub fn peek(&mut self, bytes: usize) -> Result<&[u8], Fault> {
        if self.buffer.len() - self.start < bytes {
            self.buffer.drain(..self.start);
            self.start = 0;
            self.buffer.reserve(BUFFER_BYTES);
            let more = self.reader.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut self.buffer);
            more.map_err(|error| Fault::from(error).on_line(self.line))?;
            let has = |byte| memchr::memchr(byte, &self.buffer).is_some();
            if *self.ends_lines_in_cr.get_or_insert_with(|| !has(b'\n') && has(b'\r')) {
                self.buffer
                    .iter_mut()
                    .filter(|byte| **byte == b'\r')
                    .for_each(|byte| *byte = b'\n');
            }
        }
        Ok(&self.buffer[self.start..])
    }

    /// Consumes bytes that [`Self::peek`] has returned.
    pub fn skip(&mut self, bytes: usize) {
        let passed = &self.buffer[self.start..self.start + bytes];
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.start += bytes;
    }

    pub fn copy(&mut self, bytes: usize, text: &mut Vec<u8>) -> Result<(), Fault> {
        if text.len() + bytes > DOCUMENT_BYTES {
            let limit = limits::mebibytes(DOCUMENT_BYTES);
            let cause = format!("one object or document is larger than the limit of {limit}");
            return Err(
                Fault::refusal(cause, "save it with `kubectl get -o json`").on_line(self.line)
            );
        }
        text.extend_from_slice(&self.buffer[self.start..self.start + bytes]);
        self.skip(bytes);
        Ok(())
    }

    pub fn copy_line(&mut self, text: &mut Vec<u8>) -> Result<(), Fault> {
        loop {
            let ahead = self.peek(1)?;
            let end = memchr::memchr(b'\n', ahead);
            let bytes = end.map_or(ahead.len(), |end| end + 1);
            self.copy(bytes, text)?;
            if end.is_some() || bytes == 0 {
                return Ok(());
            }
        }
    }

    pub fn skip_line(&mut self) -> Result<(), Fault> {
        self.copy_line(&mut Vec::new())
    }

    /// The next byte that is not white space, which stays unread.
    pub fn next_token(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let ahead = self.peek(1)?;
            let blank = ahead.len() - ahead.trim_ascii_start().len();
            let token = ahead.get(blank).copied();
            self.skip(blank);
            if token.is_some() || blank == 0 {
                return Ok(token);
            }
        }
    }
}
