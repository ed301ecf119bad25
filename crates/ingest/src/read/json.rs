//! Cuts a JSON list into its items without holding all of it in memory. Only the list's own
//! punctuation is checked here; the receiver of an item parses it.

use std::fmt;

use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::input::Input;
use crate::error::{Fault, SAVE_AGAIN};
use crate::limits::{DOCUMENT_BYTES, NESTING};

pub enum Part {
    /// The list's type, as far as the fields before `items` give it.
    Head(Type),
    Item {
        line: u64,
        text: Vec<u8>,
    },
    /// The document without its items, and how many there were if it had that field.
    Rest {
        line: u64,
        text: Vec<u8>,
        items: Option<usize>,
    },
}

type Take<'a> = &'a mut dyn FnMut(Part) -> Result<(), Fault>;

/// Cuts a document that is in memory.
pub fn parts_of(json: &[u8], line: u64, take: Take) -> Result<(), Fault> {
    let mut input = Input::new(json);
    input.line = line;
    cut(&mut input, take)
}

/// Cuts the next value into parts. A bare array counts as a list, and a bare scalar is ignored.
pub fn cut(input: &mut Input, take: Take) -> Result<(), Fault> {
    match input.next_token()? {
        Some(b'[') => {
            let line = input.line;
            let items = Some(cut_items(input, take)?);
            take(Part::Rest { line, text: br#"{"kind":"List"}"#.into(), items })
        }
        Some(b'{') => cut_object(input, take),
        _ => Ok(()),
    }
}

fn cut_object(input: &mut Input, take: Take) -> Result<(), Fault> {
    let (line, mut text, mut items) = (input.line, Vec::new(), None);
    input.copy(1, &mut text)?;
    let mut more = keep_lines(input, &mut text)? != Some(b'}');
    while more {
        keep_lines(input, &mut text)?;
        expect(input, b"\"", "a field's name in quotes")?;
        let key_at = text.len();
        copy_value(input, &mut text)?;
        let is_items = &text[key_at..] == br#""items""#;
        keep_lines(input, &mut text)?;
        expect(input, b":", "`:`")?;
        input.copy(1, &mut text)?;
        match keep_lines(input, &mut text)? {
            Some(b'[') if is_items => {
                take(Part::Head(Type::of(&text)))?;
                items = Some(cut_items(input, take)?);
                text.extend(b"[]");
            }
            token => {
                items = items.or((is_items && token == Some(b'n')).then_some(0));
                let (value_at, value_line) = (text.len(), input.line);
                copy_value(input, &mut text)?;
                if items.is_some() {
                    let checked = crate::wire::validate(&text[value_at..]);
                    checked.map_err(|fault| fault.counted_from(value_line))?;
                }
            }
        }
        keep_lines(input, &mut text)?;
        more = expect(input, b",}", "`,` or `}`")? == b',';
        if more {
            input.copy(1, &mut text)?;
        }
    }
    input.copy(1, &mut text)?;
    take(Part::Rest { line, text, items })
}

/// Skips white space but copies its line breaks, so that a later error names the right line.
fn keep_lines(input: &mut Input, text: &mut Vec<u8>) -> Result<Option<u8>, Fault> {
    let before = input.line;
    let token = input.next_token()?;
    let lines = (input.line - before) as usize;
    text.resize(DOCUMENT_BYTES.min(text.len() + lines), b'\n');
    Ok(token)
}

fn cut_items(input: &mut Input, take: Take) -> Result<usize, Fault> {
    input.skip(1);
    let (mut count, mut size) = (0, 0);
    let mut more = input.next_token()? != Some(b']');
    while more {
        input.next_token()?;
        let (line, mut text) = (input.line, Vec::with_capacity(size));
        copy_value(input, &mut text)?;
        (count, size) = (count + 1, text.len());
        take(Part::Item { line, text })?;
        more = expect(input, b",]", "`,` or `]`")? == b',';
        if more {
            input.skip(1);
        }
    }
    input.skip(1);
    Ok(count)
}

fn expect(input: &mut Input, tokens: &[u8], what: &str) -> Result<u8, Fault> {
    match input.next_token()? {
        Some(token) if tokens.contains(&token) => Ok(token),
        Some(_) => {
            Err(Fault::invalid(format!("not valid JSON: expected {what}")).on_line(input.line))
        }
        None => Err(Fault::new("the JSON is cut short", SAVE_AGAIN).on_line(input.line)),
    }
}

/// Appends the next JSON value of the input to `text`.
pub fn copy_value(input: &mut Input, text: &mut Vec<u8>) -> Result<(), Fault> {
    let (start, line) = (text.len(), input.line);
    let mut scan = Scan::default();
    let is_bare = !matches!(input.peek(1)?.first(), Some(b'{' | b'[' | b'"'));
    loop {
        let ahead = input.peek(1)?;
        let end = match is_bare {
            true => ahead.iter().position(|byte| b",]} \t\r\n".contains(byte)),
            false => scan.end_in(ahead),
        };
        let bytes = end.unwrap_or(ahead.len());
        input.copy(bytes, text)?;
        if scan.depth > NESTING {
            // A missing quote also looks like deep nesting, and the parser can say where it is
            // missing.
            return Err(match crate::wire::validate(&text[start..]) {
                Err(fault) if fault.fix != SAVE_AGAIN => fault.counted_from(line),
                _ => too_deep().on_line(input.line),
            });
        }
        match end {
            Some(_) => return Ok(()),
            None if bytes == 0 => {
                return crate::wire::validate(&text[start..]).map_err(|f| f.counted_from(line));
            }
            None => {}
        }
    }
}

pub fn too_deep() -> Fault {
    let cause = format!("it is nested deeper than the limit of {NESTING} levels");
    Fault::refusal(cause, "check that this is a file of Kubernetes objects")
}

/// Finds the end of a string, array or object that arrives in parts.
#[derive(Default)]
struct Scan {
    depth: usize,
    in_string: bool,
    /// The previous part ended in a backslash.
    escaped: bool,
}

impl Scan {
    const BLOCK: usize = 64;

    fn end_in(&mut self, text: &[u8]) -> Option<usize> {
        let mut escaped_at = if std::mem::take(&mut self.escaped) { 0 } else { usize::MAX };
        for (index, block) in text.chunks(Self::BLOCK).enumerate() {
            let mut marks = Self::marks(block);
            while marks != 0 {
                let offset = marks.trailing_zeros() as usize;
                let at = index * Self::BLOCK + offset;
                marks &= marks - 1;
                match (block[offset], self.in_string) {
                    _ if at == escaped_at => continue,
                    (b'"', _) => self.in_string = !self.in_string,
                    (b'\\', true) => escaped_at = at + 1,
                    (b'{' | b'[', false) => self.depth += 1,
                    (b'}' | b']', false) => self.depth = self.depth.saturating_sub(1),
                    _ => continue,
                }
                if (self.depth == 0 && !self.in_string) || self.depth > NESTING {
                    return Some(at + 1);
                }
            }
        }
        self.escaped = escaped_at == text.len();
        None
    }

    /// A bit for each quote, backslash or bracket. Written so that it compiles to vector code.
    fn marks(block: &[u8]) -> u64 {
        let mut flags = [0u8; Self::BLOCK];
        for (flag, &byte) in flags.iter_mut().zip(block) {
            *flag = u8::from((byte == b'"') | ((byte | 0x20).wrapping_sub(b'{') < 3));
        }
        flags.as_chunks::<8>().0.iter().enumerate().fold(0, |marks, (index, eight)| {
            let bits = u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            marks | bits << (8 * index)
        })
    }
}

/// An object's `apiVersion` and `kind`; empty where it has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Type {
    pub api_version: String,
    pub kind: String,
}

impl Type {
    /// Stops as soon as it has both fields, which are usually the first two.
    pub fn of(json: &[u8]) -> Self {
        let mut found = Self::default();
        // Stopping early is an error to serde, and real ones surface when the object is parsed.
        let _ = serde_json::Deserializer::from_slice(json).deserialize_map(&mut found);
        found
    }

    /// Of a typed list such as `PodList`, the type of its items.
    pub fn of_items(&self) -> Option<Self> {
        let kind = self.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?;
        Some(Self { api_version: self.api_version.clone(), kind: kind.into() })
    }
}

impl<'de> Visitor<'de> for &mut Type {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match &*key {
                "apiVersion" => self.api_version = fields.next_value()?,
                "kind" => self.kind = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
            if !self.api_version.is_empty() && !self.kind.is_empty() {
                return Err(de::Error::custom(""));
            }
        }
        Ok(())
    }
}
