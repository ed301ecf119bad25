//! All output passes through here, so that text from a cluster cannot inject terminal escape
//! sequences.

use std::borrow::Cow;
use std::io::{self, BufRead, IsTerminal, Write};

use console::StyledObject;
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};
use crate::invocation::as_typed;

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Caution,
    Quiet,
    Strong,
}

/// In colour on a terminal, unless `NO_COLOR` is set.
pub fn paint(tone: Tone, text: &str) -> StyledObject<Cow<'_, str>> {
    let text = console::style(plain(text));
    match tone {
        Tone::Good => text.green().bold(),
        Tone::Bad => text.red().bold(),
        Tone::Caution => text.yellow().bold(),
        Tone::Quiet => text.dim(),
        Tone::Strong => text.bold(),
    }
}

/// Prepares a message for printing: escapes control characters, and prefixes suggested commands
/// with `kubectl` when run as a plugin.
pub fn plain(text: &str) -> Cow<'_, str> {
    match as_typed(text) {
        Cow::Borrowed(text) => escape_controls(text),
        Cow::Owned(text) => escape_controls(&text).into_owned().into(),
    }
}

/// Escapes control characters, line breaks and bidirectional overrides.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let spell = |c: char| if is_active(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// A line of progress or advice, on stderr.
pub fn tell(line: &str) {
    tell_styled(&plain(line));
}

/// Like [`tell`], for a line with colours. Any text from outside must have been through [`plain`]
/// or [`paint`].
pub fn tell_styled(line: &str) {
    // A migration must outlive a closed stderr.
    let _ = writeln!(io::stderr(), "{line}");
}

/// Prints a result on stdout. A closed pipe, as after `| head`, is not an error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::usage(
            format!("cannot write the result: {error}"),
            "check where stdout goes",
        )),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Failure::new(Exit::Failed, error.to_string()))?;
    print(&(text + "\n"))
}

pub fn print_yaml(value: &impl Serialize) -> Result<()> {
    print(&osstream_ingest::to_yaml(value)?)
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

/// Fails unless the user confirms, with `--yes` or at a prompt.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !is_interactive() {
        return Err(Failure::usage(
            "there is no terminal to ask on, so nothing was changed",
            "add --yes",
        ));
    }
    let _ = write!(io::stderr(), "{} [y/N] ", plain(question));
    let mut answer = String::new();
    let _ = io::stdin().lock().read_line(&mut answer);
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new(Exit::Failed, "not confirmed, so nothing was changed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_spelled_out() {
        assert_eq!(plain("a\u{1b}[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }
}
