//! Keeps the values of kernel arguments, such as `rd.iscsi.password`, out of errors.

use std::cmp::Reverse;

use crate::Error;
use crate::config::words;

/// The options of rpm-ostree and bootc that take kernel arguments.
const OPTIONS: [&str; 3] = ["--append=", "--delete-if-present=", "--options="];
const HIDDEN: &str = "***";
/// A shorter value is hidden only after `NAME=`. Otherwise `a=1` would hide every `1` in a message.
const SHORTEST_SECRET: usize = 4;

/// The error of a failed command. `cause` is redacted too, since programs repeat their arguments.
pub(crate) fn failure(command: &[impl AsRef<str>], cause: &str) -> Error {
    let command: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
    let lines = command.iter().filter_map(|word| OPTIONS.iter().find_map(|o| word.strip_prefix(o)));
    let arguments: Vec<String> = lines.flat_map(words).collect();
    let mut pairs: Vec<_> = arguments.iter().filter_map(|word| word.split_once('=')).collect();
    // One value may be the start of another.
    pairs.sort_by_key(|(_, value)| Reverse(value.len()));
    let hide = |text: String| {
        pairs.iter().fold(text, |text, (name, value)| match value.trim_matches('"') {
            "" => text,
            bare if bare.len() >= SHORTEST_SECRET => text.replace(bare, HIDDEN),
            _ => text.replace(&format!("{name}={value}"), &format!("{name}={HIDDEN}")),
        })
    };
    Error::Program { command: hide(command.join(" ")), cause: hide(cause.into()) }
}
