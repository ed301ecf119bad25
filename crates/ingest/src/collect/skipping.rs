//! Decides which unreadable texts may be skipped.

use memchr::memmem;

use crate::read::File;
use crate::{kinds, wire};

const PLACEHOLDERS: [&str; 3] = ["{{", "{%", "${"];

fn contains(text: &[u8], word: &str) -> bool {
    memmem::find(text, word.as_bytes()).is_some()
}

/// Whether the text comes from an API server. It is then no template, even if it holds braces.
fn is_stored(text: &[u8]) -> bool {
    ["resourceVersion", " uid: ", "\"uid\""].iter().any(|word| contains(text, word))
}

/// Whether placeholders explain why a text cannot be read. One inside a string explains nothing,
/// unless it is on the line at fault, counted from 0.
pub fn is_template(text: &[u8], line_at_fault: Option<u64>) -> bool {
    let explains = |(number, line): (u64, &[u8])| {
        let mut marks = PLACEHOLDERS.iter().filter_map(|mark| memmem::find(line, mark.as_bytes()));
        marks.any(|at| {
            Some(number) == line_at_fault || !line[..at].iter().any(|b| b"\"'#".contains(b))
        })
    };
    !is_stored(text) && (0..).zip(text.split(|byte| *byte == b'\n')).any(explains)
}

/// A template that parses, because its placeholders are quoted.
/// In a file that the user named, which may be huge, only a shell's variables are looked for.
pub fn is_placeholder(json: &[u8], is_named: bool) -> bool {
    let mark = if is_named { "${" } else { "{" };
    contains(json, mark)
        && !is_stored(json)
        && wire::key(json).is_ok_and(|key| key.to_string().contains(mark))
}

pub fn template_note(file: &File) -> String {
    format!("Skipped {}: it is a template that has not been rendered", file.name)
}

/// Whether a text that does not parse names a kind that osstream reads, or is cut before its
/// `kind`.
pub fn may_matter(text: &[u8]) -> bool {
    let names_known_kind = |at: usize| {
        let after = text[at + "kind".len()..].iter().skip_while(|byte| b"\"': ".contains(byte));
        let kind: String =
            after.take_while(|byte| byte.is_ascii_alphabetic()).map(|b| char::from(*b)).collect();
        kinds::find("", kind.trim_end_matches("List")).is_some()
    };
    let is_cut_before_its_kind = text.starts_with(b"apiVersion") && !contains(text, "\nkind");
    is_cut_before_its_kind || memmem::find_iter(text, "kind").any(names_known_kind)
}
