//! The surface of a command line. Clap tells neither what an argument requires nor what its parser
//! takes, so both are found by trying.

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command};

use super::surface::{Item, Surface, Words};

/// Values of the kinds that our flags take, with the ends of their ranges.
const SAMPLES: [&str; 20] = [
    "0",
    "1",
    "10000",
    "1%",
    "100%",
    "90s",
    "1h30m",
    "name",
    "zone=a",
    "a in (b),!c",
    "ns/name",
    "one-way:name",
    "Sat 22:00-04:00 UTC",
    "OSStreams=false",
    "privileged",
    "127.0.0.1:80",
    "https://r.example/a",
    "unix:///a.sock",
    "r.example/a:1",
    "arm64",
];

pub fn add(surface: &mut Surface, mut root: Command) {
    root = root.disable_help_subcommand(true);
    root.build();
    add_command(surface, root.get_name(), &root, &[]);
}

fn add_command(surface: &mut Surface, path: &str, command: &Command, inherited: &[&Arg]) {
    let args = Vec::from_iter(command.get_arguments());
    let mut trial = Trial::new(command);
    let least = trial.least();
    let item = surface.item(path.into());
    command.get_all_aliases().for_each(|alias| item.offer("alias", alias));
    if command.is_subcommand_required_set() {
        item.demand("a", "subcommand");
    }
    item.needs = least.iter().map(|given| names(given)).collect();
    for arg in &args {
        let is_inherited = inherited.iter().any(|global| global.get_id() == arg.get_id());
        let item = surface.item(format!("{path} {}", name(arg)));
        if ends_parsing(arg) || !is_inherited {
            describe(item, arg);
        }
        if !ends_parsing(arg) {
            let ways = trial.ways_to_give(arg, &least);
            item.needs = ways.iter().map(|given| names(given)).collect();
            let rivals = command.get_arg_conflicts_with(arg);
            item.conflicts = rivals.iter().map(|rival| format!("{path} {}", name(rival))).collect();
        }
    }
    add_group_conflicts(surface, path, command);
    // A conflict holds both ways, whichever side declares it, and is kept on the later name.
    for arg in &args {
        let own = format!("{path} {}", name(arg));
        let rivals = &mut surface.item(own.clone()).conflicts;
        for later in rivals.split_off(&own).into_iter().filter(|rival| *rival != own) {
            surface.item(later).conflicts.insert(own.clone());
        }
    }
    let globals = Vec::from_iter(args.into_iter().filter(|arg| arg.is_global_set()));
    for sub in command.get_subcommands() {
        add_command(surface, &format!("{path} {}", sub.get_name()), sub, &globals);
    }
}

fn add_group_conflicts(surface: &mut Surface, path: &str, command: &Command) {
    for group in command.get_groups().filter(|group| !(*group).clone().is_multiple()) {
        let members =
            command.get_arguments().filter(|a| group.get_args().any(|id| id == a.get_id()));
        let members = Words::from_iter(members.map(|arg| format!("{path} {}", name(arg))));
        for member in &members {
            surface.item(member.clone()).conflicts.extend(members.clone());
        }
    }
}

fn describe(item: &mut Item, arg: &Arg) {
    let shorts = arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default());
    shorts.for_each(|short| item.offer("short", short));
    arg.get_all_aliases().into_iter().flatten().for_each(|alias| item.offer("alias", alias));
    arg.get_env().iter().for_each(|variable| item.offer("env", variable.display()));
    if matches!(arg.get_action(), ArgAction::Append | ArgAction::Count) {
        item.offer("being", "repeatable");
    }
    let count = arg.get_num_args().unwrap();
    item.limits
        .extend((count.min_values() > 0).then(|| ("minValues".into(), count.min_values() as f64)));
    // A flag that takes more values than before swallows the arguments after it.
    if !arg.is_positional() {
        item.fix("arity", count.max_values());
    } else if count.max_values() > 1 {
        item.offer("being", "a list");
    }
    if !count.takes_values() {
        return;
    }
    arg.get_value_delimiter().iter().for_each(|delimiter| item.fix("delimiter", delimiter));
    if arg.is_require_equals_set() {
        item.demand("an", "equals sign");
    }
    for default in defaults(arg) {
        item.offer("default", default.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    }
    let listed = arg.get_possible_values();
    let listed = listed.iter().flat_map(|value| value.get_name_and_aliases());
    let alone = Arg::new("value").value_parser(arg.get_value_parser().clone());
    let mut alone = Command::new("try").no_binary_name(true).arg(alone);
    let taken = listed.chain(SAMPLES).filter(|v| alone.try_get_matches_from_mut([v]).is_ok());
    let taken = Words::from_iter(taken.map(Into::into));
    item.values = (!SAMPLES.iter().all(|sample| taken.contains(*sample))).then_some(taken);
}

/// Clap's own, or else one that the program applies and the help states as `[default: 30m]`.
fn defaults(arg: &Arg) -> Vec<String> {
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let stated = help.split_once("[default: ").and_then(|(_, rest)| rest.split_once(']'));
    let stated = stated.map(|(value, _)| value.to_owned()).filter(|value| !value.contains(' '));
    arg.get_default_values().iter().map(|value| value.display().to_string()).chain(stated).collect()
}

/// As it is typed. A positional argument has only its place.
fn name(arg: &Arg) -> String {
    match (arg.get_long(), arg.get_short()) {
        (Some(long), _) => format!("--{long}"),
        (None, Some(short)) => format!("-{short}"),
        (None, None) => format!("<{}>", arg.get_index().unwrap()),
    }
}

fn names(args: &[&Arg]) -> Words {
    args.iter().map(|arg| name(arg)).collect()
}

fn ends_parsing(arg: &Arg) -> bool {
    use ArgAction::{Help, HelpLong, HelpShort, Version};
    matches!(arg.get_action(), Help | HelpLong | HelpShort | Version)
}

/// A command that takes any value, to learn which sets of arguments it accepts.
struct Trial<'a> {
    parser: Command,
    required: Vec<&'a Arg>,
    optional: Vec<&'a Arg>,
}

impl<'a> Trial<'a> {
    fn new(command: &'a Command) -> Self {
        let lenient = |arg: Arg| match arg.get_action().takes_values() {
            true => arg.value_parser(ValueParser::string()).env(None),
            false => arg.env(None),
        };
        let parser = Command::new("try").no_binary_name(true).disable_help_flag(true);
        let args = || command.get_arguments().filter(|arg| !ends_parsing(arg));
        let parser =
            parser.args(args().cloned().map(lenient)).groups(command.get_groups().cloned());
        let (required, optional) = args().partition(|arg| arg.is_required_set());
        Self { parser, required, optional }
    }

    fn accepts(&mut self, args: &[&Arg]) -> bool {
        let words = args.iter().flat_map(|arg| {
            let values = vec!["x".to_owned(); arg.get_num_args().unwrap().min_values()];
            (!arg.is_positional()).then(|| name(arg)).into_iter().chain(values)
        });
        self.parser.try_get_matches_from_mut(words).is_ok()
    }

    /// `given` if that is accepted, or else each way to complete it with the fewest arguments.
    fn complete(&mut self, given: Vec<&'a Arg>) -> Vec<Vec<&'a Arg>> {
        /// `migrate` needs two, a pool and a target.
        const MOST_ADDED: usize = 2;
        let mut tries = vec![(given, 0)];
        for _ in 0..=MOST_ADDED {
            let accepted = tries.iter().filter(|(args, _)| self.accepts(args));
            let accepted = Vec::from_iter(accepted.map(|(args, _)| args.clone()));
            if !accepted.is_empty() {
                return accepted;
            }
            let longer = tries.iter().flat_map(|(args, from)| {
                let more = self.optional.iter().enumerate().skip(*from);
                more.map(|(at, arg)| ([&args[..], &[*arg]].concat(), at + 1))
            });
            tries = longer.collect();
        }
        Vec::new()
    }

    fn least(&mut self) -> Vec<Vec<&'a Arg>> {
        let least = self.complete(self.required.clone());
        assert!(!least.is_empty(), "found no way to call the command with {:?}", self.optional);
        least
    }

    /// What `arg` needs beyond one of the command's `least` sets.
    fn ways_to_give(&mut self, arg: &'a Arg, least: &[Vec<&'a Arg>]) -> Vec<Vec<&'a Arg>> {
        let with_arg = |base: &Vec<&'a Arg>| {
            base.iter().copied().filter(|other| *other != arg).chain([arg]).collect::<Vec<_>>()
        };
        if least.iter().any(|base| self.accepts(&with_arg(base))) {
            return vec![Vec::new()];
        }
        let ways = least.iter().map(with_arg).flat_map(|given| {
            let ways = self.complete(given.clone()).into_iter();
            ways.map(move |way| way[given.len()..].to_vec())
        });
        ways.collect()
    }
}
