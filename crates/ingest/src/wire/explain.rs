//! Says where a document is wrong, and quotes none of its values.

use serde_json::error::Category;

use crate::error::{Fault, SAVE_AGAIN};

/// serde's own message quotes the value that it did not like.
pub(super) fn explain(text: &str, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let fault = match error.classify() {
        Category::Eof => Fault::new("the JSON is cut short", SAVE_AGAIN),
        Category::Syntax | Category::Io => Fault::invalid(format!("not valid JSON: {message}")),
        Category::Data => {
            // The parser has gone past the start of a list or a repeated field that it refuses.
            let overrun = match message.strip_prefix("duplicate field ") {
                Some(name) => format!(".{}", name.trim_matches('`')),
                None if message.starts_with("invalid type: sequence") => "[0]".into(),
                None => String::new(),
            };
            let path = path_at(text, error.line(), error.column());
            let field = match path.strip_suffix(&overrun).unwrap_or(&path) {
                "" => "it",
                field => field.trim_start_matches('.'),
            };
            Fault::invalid(match message.rsplit_once(", expected ") {
                Some((_, expected)) => format!("{field} must be {expected}"),
                None if message.starts_with("duplicate field") => {
                    format!("{field} has a {message}")
                }
                None => format!("{field} is not valid"),
            })
        }
    };
    fault.on_line(error.line() as u64)
}

/// The path of the value at this line and column, such as `.spec.containers[0]`.
/// `serde_path_to_error` would compile every struct's parser a second time.
fn path_at(json: &str, line: usize, column: usize) -> String {
    enum Step<'a> {
        Field(Option<&'a str>),
        Item(usize),
    }
    let before: usize = json.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let (mut path, mut string, mut opened, mut is_escaped) = (Vec::new(), "", None, false);
    for (at, byte) in json.bytes().enumerate().take(before + column) {
        match (byte, opened, path.last_mut()) {
            _ if std::mem::take(&mut is_escaped) => {}
            (b'\\', ..) => is_escaped = true,
            (b'"', Some(start), _) => (string, opened) = (&json[start..at], None),
            (b'"', None, _) => opened = Some(at + 1),
            (_, Some(_), _) => {}
            (b'{', ..) => path.push(Step::Field(None)),
            (b'[', ..) => path.push(Step::Item(0)),
            (b'}' | b']', ..) => drop(path.pop()),
            (b':', _, Some(Step::Field(name))) => *name = Some(string),
            (b',', _, Some(Step::Field(name))) => *name = None,
            (b',', _, Some(Step::Item(index))) => *index += 1,
            _ => {}
        }
    }
    let step = |step: &Step| match step {
        Step::Field(name) => name.map(|name| format!(".{name}")).unwrap_or_default(),
        Step::Item(index) => format!("[{index}]"),
    };
    path.iter().map(step).collect()
}
