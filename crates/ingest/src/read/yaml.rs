//! One YAML document as JSON, typed as kubectl types it. Every value stays on its line, so that
//! an error in the JSON names the line of the YAML.

use std::ops::Range;

use granit_parser::{Event, Options, Parser, ScalarStyle, ScanError};
use rustc_hash::FxHashMap;

use super::json::too_deep;
use super::merge_keys;
use crate::error::Fault;
use crate::limits::{self, ALIAS_BYTES, ALIAS_GROWTH, NESTING};

const MERGE_KEY: &[u8] = br#""<<""#;

pub fn to_json(yaml: &[u8]) -> Result<Vec<u8>, Fault> {
    let yaml = osstream_encoding::text::check(yaml)?;
    let mut options = Options::default();
    options.emit_comments = false;
    options.emit_unresolved_aliases = true;
    let mut writer = Writer {
        json: Vec::with_capacity(yaml.len()),
        line: 1,
        open: Vec::new(),
        anchors: FxHashMap::default(),
        alias_bytes_left: ALIAS_BYTES + ALIAS_GROWTH * yaml.len(),
    };
    for event in Parser::new_from_str_with_options(yaml, options) {
        let (event, span) = event.map_err(|error| syntax_fault(&error, yaml))?;
        let line = span.start.line();
        writer.event(event, line).map_err(|fault| fault.on_line(line as u64))?;
    }
    if writer.json.is_empty() {
        writer.json.extend(b"null");
    }
    Ok(writer.json)
}

fn syntax_fault(error: &ScanError, yaml: &str) -> Fault {
    let message = error.info();
    // Text copied from a web page often has no-break spaces, which editors do not show.
    let mut lines = (1..=error.marker().line()).zip(yaml.lines());
    let hint = (lines.find(|(_, text)| text.contains(":\u{a0}")))
        .map(|(line, _)| format!(" (line {line} has a no-break space after a colon)"));
    let fault = match message.contains("recursion limit") || message.contains("nesting") {
        true => too_deep(),
        false => Fault::invalid(format!("not valid YAML: {message}{}", hint.unwrap_or_default())),
    };
    fault.on_line(error.marker().line() as u64)
}

struct Writer {
    json: Vec<u8>,
    line: usize,
    open: Vec<Collection>,
    anchors: FxHashMap<usize, Vec<u8>>,
    alias_bytes_left: usize,
}

struct Collection {
    is_mapping: bool,
    /// How many keys and values it has so far.
    nodes: usize,
    start: usize,
    anchor: usize,
    merges: bool,
}

impl Writer {
    fn event(&mut self, event: Event, line: usize) -> Result<(), Fault> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_key = self.begin_node(line);
                let start = self.json.len();
                let is_plain = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match typed(&value).filter(|_| is_plain && !is_key) {
                    Some(literal) => self.json.extend(literal.bytes()),
                    None => self.string(&value),
                }
                if let Some(mapping) = self.open.last_mut() {
                    mapping.merges |= is_key && is_plain && self.json[start..] == *MERGE_KEY;
                }
                self.remember(anchor_id, start..self.json.len())?;
            }
            Event::Alias { anchor_id, .. } => {
                self.begin_node(line);
                let bytes = self.anchors.get(&anchor_id).map(Vec::len);
                self.spend(
                    bytes.ok_or_else(|| Fault::invalid("an alias stands in its own anchor"))?,
                )?;
                self.json.extend(self.anchors.get(&anchor_id).into_iter().flatten());
            }
            // Redacting tools write `***HIDDEN***` without quotes.
            Event::UnresolvedAlias { name, .. } if name.starts_with('*') => {
                self.begin_node(line);
                self.string(&format!("*{name}"));
            }
            Event::UnresolvedAlias { .. } => return Err(Fault::invalid("an alias has no anchor")),
            Event::MappingStart { anchor_id, .. } => self.open(true, anchor_id, line)?,
            Event::SequenceStart { anchor_id, .. } => self.open(false, anchor_id, line)?,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => self.close()?,
            _ => {}
        }
        Ok(())
    }

    /// Writes what goes before a node, and says whether that node is a key.
    fn begin_node(&mut self, line: usize) -> bool {
        let mut is_key = false;
        if let Some(parent) = self.open.last_mut() {
            is_key = parent.is_mapping && parent.nodes % 2 == 0;
            if parent.nodes > 0 {
                self.json.push(if parent.is_mapping && !is_key { b':' } else { b',' });
            }
            parent.nodes += 1;
        }
        self.json.resize(self.json.len() + line.saturating_sub(self.line), b'\n');
        self.line = self.line.max(line);
        is_key
    }

    fn string(&mut self, text: &str) {
        // Writing a string to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.json, text);
    }

    fn open(&mut self, is_mapping: bool, anchor: usize, line: usize) -> Result<(), Fault> {
        if self.begin_node(line) {
            return Err(Fault::invalid(
                "a key is a mapping or a list, as in an unrendered template",
            ));
        } else if self.open.len() >= NESTING {
            return Err(too_deep());
        }
        let start = self.json.len();
        self.open.push(Collection { is_mapping, nodes: 0, start, anchor, merges: false });
        self.json.push(if is_mapping { b'{' } else { b'[' });
        Ok(())
    }

    fn close(&mut self) -> Result<(), Fault> {
        let Some(Collection { is_mapping, start, anchor, merges, .. }) = self.open.pop() else {
            return Ok(());
        };
        self.json.push(if is_mapping { b'}' } else { b']' });
        if merges {
            let written = self.json.split_off(start);
            self.json.extend(merge_keys::resolve(&written)?.bytes().filter(|byte| *byte != b'\n'));
            self.json.extend(written.iter().filter(|byte| **byte == b'\n'));
        }
        self.remember(anchor, start..self.json.len())
    }

    fn remember(&mut self, anchor: usize, node: Range<usize>) -> Result<(), Fault> {
        if anchor != 0 {
            self.spend(node.len())?;
            let on_one_line = self.json[node].iter().copied().filter(|byte| *byte != b'\n');
            self.anchors.insert(anchor, on_one_line.collect());
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.alias_bytes_left = self.alias_bytes_left.checked_sub(bytes).ok_or_else(|| {
            let limit = limits::mebibytes(ALIAS_BYTES);
            let cause = format!(
                "its aliases expand beyond the limit of {limit} and {ALIAS_GROWTH} times its size"
            );
            Fault::refusal(cause, "save it without aliases, as `kubectl get -o yaml` does")
        })?;
        Ok(())
    }
}

/// The JSON for an unquoted scalar that is not a string, by the rules of YAML 1.1.
fn typed(text: &str) -> Option<std::borrow::Cow<'static, str>> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some("null".into()),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
            Some("true".into())
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Some("false".into())
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(text).map(Into::into)
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<String> {
    let sign = if text.starts_with('-') { "-" } else { "" };
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, whole) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (16, rest),
        Some(("0o", rest)) => (8, rest),
        _ if digits.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    if let Ok(whole) = u64::from_str_radix(whole, radix) {
        return Some(format!("{sign}{whole}"));
    }
    // A hash such as `12e456` or a version such as `4.20` would not survive as a number.
    let fraction = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // Hashes and versions never have both a point and a signed exponent, as osstream's `1.0e+24`
    // does.
    let is_scientific = digits.contains('.') && (digits.contains("e+") || digits.contains("e-"));
    let shortest = format!("{fraction:?}");
    (shortest == digits || is_scientific).then(|| format!("{sign}{shortest}"))
}
