//! The tests of the manual that need the argument parser itself. The rest are in
//! `tests/cli/manual`.

mod reference;

use anyhow::{Result, ensure};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};
use osstream_lab::manual::{osstream_calls, pages};

use crate::args::Cli;

fn parse(arguments: Vec<String>) -> Result<(), clap::Error> {
    match Cli::try_parse_from(["osstream".to_owned()].into_iter().chain(arguments)) {
        // Anything else is the help or the version.
        Err(error) if error.use_stderr() => Err(error),
        _ => Ok(()),
    }
}

/// A sentence may leave out an argument, or put a word in capitals in its place.
fn is_abridged(error: &clap::Error) -> bool {
    let is_placeholder =
        |kind| error.get(kind).is_some_and(|word| !word.to_string().contains(char::is_lowercase));
    matches!(
        error.kind(),
        ErrorKind::MissingRequiredArgument
            | ErrorKind::MissingSubcommand
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    ) || is_placeholder(ContextKind::InvalidValue)
        || is_placeholder(ContextKind::InvalidSubcommand)
}

/// In a sentence, `plan --to` means `osstream plan --to`.
fn mentions(span: &str) -> Vec<Vec<String>> {
    match span.split_once(" -") {
        Some((first, _)) if Cli::command().find_subcommand(first).is_some() => {
            osstream_calls(&format!("osstream {span}"))
        }
        _ => osstream_calls(span),
    }
}

#[test]
fn the_parser_accepts_every_command_in_the_docs() -> Result<()> {
    let (mut faults, mut seen) = (Vec::new(), 0);
    // That page is made from the parser, and its lines of usage are not commands.
    for page in pages()?.iter().filter(|page| !page.path.ends_with(reference::PAGE)) {
        let shown = page.commands().into_iter().flat_map(|shown| osstream_calls(&shown.script));
        let mentioned = page.spans.iter().flat_map(|span| mentions(span));
        for (call, is_whole) in shown.map(|c| (c, true)).chain(mentioned.map(|c| (c, false))) {
            seen += 1;
            if let Some(error) = parse(call.clone()).err().filter(|e| is_whole || !is_abridged(e)) {
                faults.push(format!(
                    "{}: osstream {}\n{error}",
                    page.path.display(),
                    call.join(" ")
                ));
            }
        }
    }
    ensure!(seen > 0 && faults.is_empty(), "of {seen} commands:\n{}", faults.join("\n"));
    Ok(())
}

#[test]
fn a_sentence_may_abridge_a_command_but_not_misspell_it() {
    let passes = |span| parse(mentions(span).remove(0)).err().is_none_or(|e| is_abridged(&e));
    for span in
        ["osstream migrate", "plan --to", "osstream COMMAND --help", "drain --stall-timeout TIME"]
    {
        assert!(passes(span), "{span}");
    }
    for span in ["osstream migrat", "plan --into-pool", "status -o xml"] {
        assert!(!passes(span), "{span}");
    }
}
