//! Finds the signs of hazards in a file, unit or field.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::table::TABLES;
use crate::model::host::{CRIO_DROP_INS, Mark, Medium, Setting};

/// Raise this when signs are added. A snapshot file stores only the marks, not the scanned text, so
/// a file with an older revision cannot show the new hazards, and `plan` reports that.
pub const SCAN_REVISION: u32 = 1;

/// A mark's word is copied from a file's contents, so it is cut to the length of a name.
const LONGEST_WORD: usize = 64;

/// Evidence of a hazard: where to look, and what to look for there.
pub(super) struct Sign(pub &'static [At], pub Test);

pub(super) enum At {
    /// Files whose path has this prefix.
    Path(&'static str),
    /// Units, and files that are scripts.
    Programs,
    Any(Medium),
}

pub(super) const KEYFILES: &[At] = &[At::Path("/etc/NetworkManager/system-connections/")];
pub(super) const NMSTATE: &[At] = &[At::Any(Medium::Interfaces), At::Path("/etc/nmstate/")];
pub(super) const KERNEL_ARGUMENTS: &[At] = &[At::Any(Medium::KernelArgument)];

pub(super) enum Test {
    Exists,
    /// One of these commands is a word of some line, with or without its directory.
    Calls(&'static [&'static str]),
    /// A line matches. The first group is shown to the user: it must not be able to match a secret.
    Line(&'static str),
    /// Like `Line`, but only on lines that contain the first string.
    LineWith(&'static str, &'static str),
}

fn all_signs() -> impl Iterator<Item = (&'static str, &'static Sign)> {
    (TABLES.iter().flat_map(|table| table.hazards))
        .flat_map(|hazard| hazard.signs.iter().map(|sign| (hazard.rule.id, sign)))
}

static PATTERNS: LazyLock<BTreeMap<&str, Regex>> = LazyLock::new(|| {
    all_signs()
        .filter_map(|(_, sign)| sign.1.pattern())
        .filter_map(|pattern| Some((pattern, Regex::new(pattern).ok()?)))
        .collect()
});

/// Scans the text of one file, unit or field, and returns a setting with a mark for each sign
/// found.
pub fn scan(medium: Medium, name: &str, text: &str) -> Setting {
    let is_program = medium == Medium::Unit
        || (medium == Medium::File && (text.starts_with("#!") || is_program_path(name)));
    let applies = |at: &At| match at {
        At::Path(prefix) => medium == Medium::File && name.starts_with(prefix),
        At::Programs => is_program,
        At::Any(wanted) => medium == *wanted,
    };
    let mut marks = BTreeSet::new();
    for (rule, Sign(_, test)) in all_signs().filter(|(_, sign)| sign.0.iter().any(applies)) {
        let words = test.words(text).into_iter().map(|w| &w[..w.floor_char_boundary(LONGEST_WORD)]);
        marks.extend(words.map(|word| Mark { rule: rule.into(), word: word.into() }));
    }
    Setting { marks: marks.into_iter().collect(), ..Setting::new(medium, name) }
}

/// Whether any check reads this file's contents, so that a failure to decode them must be reported.
pub fn is_examined(path: &str) -> bool {
    let reads = |Sign(places, test): &Sign| {
        !matches!(test, Test::Exists)
            && places.iter().any(|at| matches!(at, At::Path(prefix) if path.starts_with(prefix)))
    };
    path.starts_with(CRIO_DROP_INS) || is_program_path(path) || all_signs().any(|(_, s)| reads(s))
}

fn is_program_path(path: &str) -> bool {
    path.ends_with(".sh") || path.starts_with("/etc/systemd/system/")
}

impl Test {
    fn pattern(&self) -> Option<&'static str> {
        match self {
            Self::Line(pattern) | Self::LineWith(_, pattern) => Some(pattern),
            Self::Exists | Self::Calls(_) => None,
        }
    }

    fn words<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let matching = |needle: &str, pattern: &str| {
            let Some(regex) = PATTERNS.get(pattern) else { return Vec::new() };
            (active_lines(text).filter(|line| line.contains(needle)))
                .flat_map(|line| regex.captures_iter(line))
                .map(|groups| groups.get(1).map_or("", |word| word.as_str()))
                .collect()
        };
        match self {
            Self::Exists => vec![""],
            Self::Line(pattern) => matching("", pattern),
            Self::LineWith(needle, pattern) => matching(needle, pattern),
            Self::Calls(commands) if !commands.iter().any(|c| text.contains(c)) => Vec::new(),
            Self::Calls(commands) => {
                active_lines(text).flat_map(commands_of).filter(|w| commands.contains(w)).collect()
            }
        }
    }
}

/// Lines without comments. An interpreter line is not a comment.
fn active_lines(text: &str) -> impl Iterator<Item = &str> {
    (text.lines().map(str::trim))
        .filter(|line| line.starts_with("#!") || !line.starts_with(['#', ';']))
        .map(|line| line.split_once(" #").map_or(line, |(code, _)| code.trim_end()))
}

fn commands_of(line: &str) -> impl Iterator<Item = &str> {
    let is_prose = line.starts_with("Description=") || line.starts_with("Documentation=");
    line.split(|c: char| c.is_whitespace() || "=;|&()`\"'".contains(c))
        .filter(move |_| !is_prose)
        // systemd allows `-`, `+`, `!`, `@` and `:` before a command.
        .filter(|word| !word.starts_with("--"))
        .filter_map(|word| word.trim_start_matches(['-', '+', '!', '@', ':']).rsplit('/').next())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Severity;

    #[test]
    fn every_pattern_compiles() {
        for pattern in all_signs().filter_map(|(_, sign)| sign.1.pattern()) {
            assert_eq!(Regex::new(pattern).err(), None, "{pattern}");
        }
    }

    #[test]
    fn every_hazard_is_in_the_catalog_and_no_heuristic_blocks() {
        for hazard in TABLES.iter().flat_map(|table| table.hazards) {
            assert_eq!(crate::checks::rule(hazard.rule.id), Some(hazard.rule));
            assert!(!hazard.heuristic || hazard.rule.severity == Severity::Warning);
        }
    }
}
