//! Splits a file into its JSON and YAML documents, and skips the prompts, warnings and logs that a
//! terminal capture has between them.

use std::io::Read;
use std::sync::Arc;

use serde_json::Value;

use super::input::Input;
use super::json::{self, Part};
use super::{File, ItemType, Piece, Role};
use crate::error::{Fault, SAVE_AGAIN};

/// Where files were concatenated, each keeps its byte order mark, which then starts a new document.
const BOM: &[u8] = b"\xEF\xBB\xBF";
/// The Markdown fence around text that was copied from a ticket or a chat.
const FENCE: &[u8] = b"```";
const LOGS_START: &[u8] = b"==== START logs for ";
const LOGS_END: &[u8] = b"==== END logs for ";
/// Enough of a line, or of a document, to tell what it is.
const LOOKAHEAD: usize = 256;
/// A YAML list is handed on in parts of about this size.
const YAML_ITEMS_BYTES: usize = 128 << 10;

enum Syntax {
    Json,
    Yaml,
}

type Emit<'a> = &'a mut dyn FnMut(Piece) -> Result<(), Fault>;

pub fn pieces(input: &mut Input, file: &Arc<File>, emit: Emit) -> Result<(), Fault> {
    while let Some(syntax) = next_document(input, is_terminal_noise)? {
        let items = ItemType::default();
        let mut piece = |role, line, text| {
            emit(Piece { file: file.clone(), line, text, role, items: items.clone() })
        };
        match syntax {
            Syntax::Json => json::cut(input, &mut |part| match part {
                Part::Head(list) => {
                    list.of_items().map(|known| items.set(known));
                    Ok(())
                }
                Part::Item { line, text } => piece(Role::JsonItem, line, text),
                Part::Rest { line, text, items } => piece(Role::JsonDocument(items), line, text),
            })?,
            Syntax::Yaml => {
                let line = input.line;
                let cut_out = &mut |line, text| piece(Role::YamlItems, line, text);
                let rest = yaml_document(input, Some(cut_out))?;
                piece(Role::YamlDocument { is_last: input.peek(1)?.is_empty() }, line, rest)?;
            }
        }
    }
    Ok(())
}

pub fn whole_documents(
    reader: &mut dyn Read,
    parse: fn(&[u8]) -> Result<Value, Fault>,
) -> Result<Vec<Value>, Fault> {
    let mut input = Input::of_file(reader);
    let mut documents = Vec::new();
    // These documents are not Kubernetes objects, so a first field may look like a line of prose.
    let is_noise = |line: &[u8]| is_terminal_noise(line) && !is_field(line);
    while let Some(syntax) = next_document(&mut input, is_noise)? {
        let (line, mut text) = (input.line, Vec::new());
        match syntax {
            Syntax::Json => json::copy_value(&mut input, &mut text)?,
            Syntax::Yaml => text = yaml_document(&mut input, None)?,
        }
        let value = match syntax {
            Syntax::Json => parse(&text),
            Syntax::Yaml => super::yaml::to_json(&text).and_then(|json| parse(&json)),
        };
        documents.push(value.map_err(|fault| fault.counted_from(line))?);
    }
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

fn next_document(input: &mut Input, is_noise: fn(&[u8]) -> bool) -> Result<Option<Syntax>, Fault> {
    loop {
        let ahead = input.peek(LOOKAHEAD)?;
        let line = first_line(ahead);
        let content = line.trim_ascii();
        if ahead.is_empty() {
            return Ok(None);
        } else if ahead.starts_with(BOM) {
            input.skip(BOM.len());
        } else if content.is_empty() {
            let blank = ahead.len() - ahead.trim_ascii_start().len();
            let whole_lines = memchr::memrchr(b'\n', &ahead[..blank]).map_or(blank, |end| end + 1);
            input.skip(whole_lines);
        } else if is_marker(line) {
            input.skip(3);
        } else if line.starts_with(LOGS_START) {
            skip_logs(input)?;
        } else if matches!(content[0], b'#' | b'%') || is_noise(line) {
            input.skip_line()?;
        } else if is_json(ahead) {
            input.next_token()?;
            return Ok(Some(Syntax::Json));
        } else {
            return Ok(Some(Syntax::Yaml));
        }
    }
}

fn first_line(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())]
}

fn is_marker(line: &[u8]) -> bool {
    matches!(line, [b'-', b'-', b'-', rest @ ..] | [b'.', b'.', b'.', rest @ ..]
        if rest.first().is_none_or(u8::is_ascii_whitespace))
}

/// A line that kubectl, klog, a shell or a person added. No field of an object starts like this.
fn is_terminal_noise(line: &[u8]) -> bool {
    let starts = [&b"$ "[..], b"warning: ", b"error: ", b"time=", b"//", FENCE, b"\x1B["];
    (line.first().is_some_and(u8::is_ascii_uppercase) && line.contains(&b' '))
        || starts.iter().any(|start| line.starts_with(start))
}

/// `Name: value`, unless it is how kubectl starts a warning.
fn is_field(line: &[u8]) -> bool {
    let first_word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    first_word.ends_with(b":") && !first_word.eq_ignore_ascii_case(b"warning:")
}

/// YAML's flow style opens with the same brackets, but does not quote its keys.
fn is_json(text: &[u8]) -> bool {
    let mut tokens = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (tokens.next(), tokens.next(), tokens.next()),
        (Some(b'{'), Some(b'"' | b'}') | None, _)
            | (Some(b'['), Some(b']' | b'[' | b'"') | None, _)
            | (Some(b'['), Some(b'{'), Some(b'"' | b'}') | None)
    )
}

/// `kubectl cluster-info dump` prints each container's log between two marks.
fn skip_logs(input: &mut Input) -> Result<(), Fault> {
    let mut line = Vec::new();
    loop {
        line.clear();
        input.copy_line(&mut line)?;
        if line.is_empty() {
            return Err(Fault::new("it is cut short in a log", SAVE_AGAIN).on_line(input.line));
        } else if memchr::memmem::find(&line, LOGS_END).is_some() {
            return Ok(());
        }
    }
}

type CutOut<'a> = &'a mut dyn FnMut(u64, Vec<u8>) -> Result<(), Fault>;

/// Reads to the document's end. The items of a long list go to `cut_out`, and are replaced by empty
/// lines so that line numbers stay right.
fn yaml_document(input: &mut Input, mut cut_out: Option<CutOut>) -> Result<Vec<u8>, Fault> {
    let mut text = Vec::new();
    input.copy_line(&mut text)?;
    // Outputs that were appended to one file have no `---`, but start with the same field.
    let first_field = [&b"apiVersion:"[..], b"kind:"].into_iter().find(|f| text.starts_with(f));
    // No field of a block mapping starts with a brace, but JSON that was appended does.
    let json_start = first_field.map(|_| &b"{"[..]);
    let ends =
        [Some(BOM), Some(FENCE), Some(LOGS_START), Some(b"Warning: "), first_field, json_start];
    let mut list = ListCutter { in_items: opens_items(&text), ..ListCutter::default() };
    loop {
        let line_number = input.line;
        let ahead = input.peek(LOOKAHEAD)?;
        if !ahead.starts_with(b" ") {
            let line = first_line(ahead);
            let starts_another = |end: &&[u8]| line.starts_with(end) && !line.starts_with(b"{{");
            if ahead.is_empty() || is_marker(line) || ends.iter().flatten().any(starts_another) {
                return Ok(text);
            }
            if !matches!(line.trim_ascii().first(), None | Some(b'-' | b'#')) {
                list = ListCutter { in_items: opens_items(line), ..ListCutter::default() };
            }
        }
        if let Some(take) = &mut cut_out
            && list.is_at_item(ahead)
        {
            let (start, first_line) = *list.uncut.get_or_insert((text.len(), line_number));
            if text.len() - start >= YAML_ITEMS_BYTES {
                if may_hold_anchor(&text[list.checked..]) {
                    cut_out = None;
                } else {
                    take(first_line, text.split_off(start))?;
                    text.resize(start + (line_number - first_line) as usize, b'\n');
                    list.uncut = Some((text.len(), line_number));
                    list.checked = text.len();
                }
            }
        }
        input.copy_line(&mut text)?;
    }
}

#[derive(Default)]
struct ListCutter {
    in_items: bool,
    /// The column of the items' dashes.
    indent: Option<usize>,
    /// The offset and line of the first item that is still in the text.
    uncut: Option<(usize, u64)>,
    /// The text holds no anchor before this offset.
    checked: usize,
}

impl ListCutter {
    fn is_at_item(&mut self, ahead: &[u8]) -> bool {
        if !self.in_items {
            return false;
        }
        let spaces = || ahead.iter().take_while(|byte| **byte == b' ').count();
        let indent = self.indent.unwrap_or_else(spaces);
        let is_item = matches!(ahead.get(indent..), Some([b'-', b' ' | b'\r' | b'\n', ..]))
            && spaces() == indent;
        if is_item {
            self.indent = Some(indent);
        }
        is_item
    }
}

fn opens_items(line: &[u8]) -> bool {
    line.trim_ascii_end() == b"items:"
}

/// An alias must stay with its anchor, so nothing is cut out from the first one on.
fn may_hold_anchor(text: &[u8]) -> bool {
    memchr::memchr_iter(b'&', text).any(|at| {
        let names_one = text.get(at + 1).is_some_and(|c| !c.is_ascii_whitespace() && *c != b'&');
        names_one && matches!(text[..at].trim_ascii_end().last(), Some(b':' | b'-' | b'[' | b','))
    })
}
