//! The reference of the command line, from its definition.

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};
use osstream_lab::manual::{cell, require_current};

use crate::args::Cli;

pub const PAGE: &str = "docs/reference/cli.md";

/// What holds for every command, and is in no help text.
const CONVENTIONS: &str = "
## Conventions

`POOL` is `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or `KIND/NAMESPACE/NAME`. Without `-f`, the cluster
is chosen as kubectl chooses it.

Results go to stdout, and progress to stderr. Colour needs a terminal, and `NO_COLOR` is honoured.
Without a terminal, `migrate` and `drain` need `--yes`, and `finish` does not ask.

`-o json` and `-o yaml` print the same fields, which
[schemas](../compatibility.md#schemas-of-the-output) describe. A command that changes a cluster
prints them once, at the end.

| Exit code | Meaning |
|---|---|
| 0 | Done, or ready, even with warnings and unchecked findings |
| 1 | Blocked, stopped, declined, too unhealthy to finish, or rolled back by a gate or someone else |
| 2 | Wrong usage or input, an unreachable cluster or a missing permission. Nothing was changed |
| 3 | No blocker was found, but the source is too incomplete to prove anything |
| 130 | Interrupted; the same command resumes |
";

#[test]
fn the_reference_of_the_command_line_is_current() -> Result<()> {
    let mut root = Cli::command();
    root.build();
    let mut page = String::from(
        "# The command line\n\nEvery command and option, as `--help` gives them.\n\n\
         | Command | Does |\n|---|---|\n",
    );
    for command in subcommands(&root) {
        let name = command.get_name();
        page += &format!("| [`{name}`](#osstream-{name}) | {} |\n", about(command));
    }
    page += "\nEvery command takes these:\n";
    page += &table("Option", root.get_arguments().filter(|arg| arg.is_global_set()));
    page += CONVENTIONS;
    let mut groups = Vec::new();
    for command in subcommands(&root) {
        page += &section(command, &mut groups);
    }
    require_current(PAGE, &page)
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|sub| !sub.is_hide_set() && sub.get_name() != "help")
}

fn about(command: &Command) -> String {
    cell(&command.get_about().unwrap_or_default().to_string())
}

/// `groups` holds each table of options so far with its command, so that it is printed once.
fn section(command: &Command, groups: &mut Vec<(String, String)>) -> String {
    let name = command.get_bin_name().unwrap_or_default();
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ");
    let mut text = format!("\n## {name}\n\n{}.\n\n```text\n{usage}\n```\n", about(command));

    let is_own = |arg: &&Arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help";
    let own: Vec<_> = command.get_arguments().filter(is_own).collect();
    let mut headings = Vec::new();
    for heading in own.iter().map(|arg| arg.get_help_heading()) {
        if !headings.contains(&heading) {
            headings.push(heading);
        }
    }
    for heading in headings {
        let members = own.iter().copied().filter(|arg| arg.get_help_heading() == heading);
        let heading = heading.unwrap_or("Arguments and options");
        let table = table(heading, members);
        match groups.iter().find(|(earlier, _)| *earlier == table) {
            Some((_, first)) => {
                text +=
                    &format!("\n{heading}: as for [`{first}`](#{}).\n", first.replace(' ', "-"));
            }
            None => {
                text += &table;
                groups.push((table, name.into()));
            }
        }
    }
    if let Some(note) = command.get_after_help() {
        text += &format!("\n{}\n", cell(&note.to_string()));
    }
    subcommands(command).fold(text, |text, sub| text + &section(sub, groups))
}

fn table<'a>(heading: &str, arguments: impl Iterator<Item = &'a Arg>) -> String {
    format!("\n| {heading} | |\n|---|---|\n{}", arguments.map(row).collect::<String>())
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut notes = vec![arg.get_help().unwrap_or_default().to_string()];
    if arg.get_action().takes_values() {
        let choices: Vec<_> = arg.get_possible_values().into_iter().map(choice).collect();
        notes.extend((!choices.is_empty()).then(|| format!("[one of: {}]", choices.join(", "))));
        let defaults = arg.get_default_values().iter();
        notes.extend(defaults.map(|value| format!("[default: `{}`]", value.display())));
    }
    notes.extend(arg.get_env().map(|variable| format!("[or from `{}`]", variable.display())));
    let aliases = arg.get_visible_aliases().into_iter().flatten();
    notes.extend(aliases.map(|alias| format!("[also `--{alias}`]")));
    format!("| {} | {} |\n", cell(&format!("`{short}{arg}`")), cell(&notes.join(" ")))
}

fn choice(value: clap::builder::PossibleValue) -> String {
    let help = value.get_help().map(|help| format!(" ({help})")).unwrap_or_default();
    format!("`{}`{help}", value.get_name())
}
