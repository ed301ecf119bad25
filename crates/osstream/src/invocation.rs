//! How the program was called: as `osstream`, or by kubectl as its plugin.

use std::borrow::Cow;
use std::env;
use std::path::Path;
use std::sync::LazyLock;

use clap::{Command, CommandFactory, FromArgMatches, Subcommand};

use crate::args::{self, Cli};

const NAME: &str = "osstream";
/// A hidden first argument, which `cargo xtask dist` passes with a directory to get man pages. It
/// is not part of [`Cli`], so that neither the help nor the completions show it.
const MAN_PAGES: &str = "__man-pages";

static IS_PLUGIN: LazyLock<bool> = LazyLock::new(|| {
    let program = env::args_os().next().unwrap_or_default();
    Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-osstream")
});

/// Exits if the arguments are wrong, or ask only for help.
pub fn parse() -> Cli {
    let mut command = Cli::command();
    if let [_, first, dir] = &*Vec::from_iter(env::args_os())
        && first == MAN_PAGES
    {
        match clap_mangen::generate_to(command.propagate_version(true), dir) {
            Ok(()) => std::process::exit(0),
            Err(error) => clap::Error::from(error).exit(),
        }
    }
    if *IS_PLUGIN {
        command = with_plugin_help(command).bin_name("kubectl osstream");
    }
    Cli::from_arg_matches(&command.get_matches_mut())
        .unwrap_or_else(|error| error.format(&mut command).exit())
}

/// `text`, with the commands that it suggests as this user would type them.
pub fn as_typed(text: &str) -> Cow<'_, str> {
    if *IS_PLUGIN { through_kubectl(text).into() } else { text.into() }
}

fn with_plugin_help(command: Command) -> Command {
    let footer = command.get_after_help().map(|text| through_kubectl(&text.to_string()));
    match footer {
        Some(footer) => command.after_help(footer),
        None => command,
    }
    .mut_subcommands(with_plugin_help)
}

fn through_kubectl(text: &str) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(NAME) {
        let (before, after) = (&text[..at], &text[at + NAME.len()..]);
        let opens = before.is_empty() || ["`", ": ", "$ "].iter().any(|end| before.ends_with(end));
        let word = after.strip_prefix(' ').and_then(|rest| rest.split([' ', '`']).next());
        if opens && word.is_some_and(args::Command::has_subcommand) {
            result.extend([&text[copied..at], "kubectl "]);
            copied = at;
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_go_through_kubectl_and_only_once() {
        for (text, wanted) in [
            ("osstream resume a", "kubectl osstream resume a"),
            ("fix: osstream plan a", "fix: kubectl osstream plan a"),
            (
                "`osstream finish`, é `osstream status`",
                "`kubectl osstream finish`, é `kubectl osstream status`",
            ),
            ("osstream keeps trying", "osstream keeps trying"),
            ("the osstream operator", "the osstream operator"),
            ("`osstream.dev/hold`", "`osstream.dev/hold`"),
        ] {
            assert_eq!(through_kubectl(text), wanted);
            assert_eq!(through_kubectl(wanted), wanted);
        }
    }
}
