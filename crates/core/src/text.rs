//! Small pieces of wording that messages share.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use serde_json::Value;

/// A list stays readable on one line up to about this many names.
const NAMES_SHOWN: usize = 5;

/// `1 node`, `3 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b, c, d, e and 7 more`.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(NAMES_SHOWN).map(|i| i.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `45s`, `8m05s`, `2h03m`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, s) => format!("{s}s"),
        (0, m, 0) => format!("{m}m"),
        (0, m, s) => format!("{m}m{s:02}s"),
        (h, m, _) => format!("{h}h{m:02}m"),
    }
}

/// Quotes a value for a command that the user will paste into a shell.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A string without its quotes, and any other value as JSON.
pub fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The last line of a container's message, cut short, with what looks like a credential hidden.
pub fn excerpt(message: &str) -> String {
    const LONGEST: usize = 240;
    const SECRET: [&str; 5] = ["pass", "secret", "token", "key", "bearer"];
    let line = message.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let is_secret = |name: &str| SECRET.iter().any(|hint| name.to_ascii_lowercase().contains(hint));
    let mut follows_name = false;
    let words = line.split_whitespace().map(|word| {
        let names_next =
            is_secret(word) && (word.ends_with([':', '=']) || word.eq_ignore_ascii_case("bearer"));
        if std::mem::replace(&mut follows_name, names_next) && !names_next {
            return "***".to_owned();
        }
        let login = word
            .split_once("://")
            .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
        let value = word
            .match_indices(['=', ':'])
            .map(|(at, _)| at + 1)
            .find(|at| *at < word.len() && is_secret(&word[..*at]));
        match (login, value) {
            (Some((scheme, host)), _) => {
                format!("{scheme}://***@{}", host.split('?').next().unwrap_or(host))
            }
            (_, Some(at)) => format!("{}***", &word[..at]),
            _ => word.to_owned(),
        }
    });
    words.collect::<Vec<_>>().join(" ").chars().take(LONGEST).collect()
}

/// The start of a controller's message, which can fill pages.
pub fn brief(message: &str) -> String {
    excerpt(&one_line(message))
}

/// A message of several lines, for a place that has room for one.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// FNV-1a, since names made with it must be the same in every run and release.
pub fn digest(text: &str) -> String {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", text.bytes().fold(0x811c_9dc5, step))
}

/// The innermost source of an error. An HTTP client's outer errors only say "client error".
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_the_last_line_without_credentials() {
        for (message, expected) in [
            (
                "starting\nFatal glibc error: CPU does not support x86-64-v3\n",
                "Fatal glibc error: CPU does not support x86-64-v3",
            ),
            (
                "cannot reach postgres://app:hunter2@db/shop?sslpassword=x now",
                "cannot reach postgres://***@db/shop now",
            ),
            ("bad DB_PASSWORD=hunter2 or token: hunter2", "bad DB_PASSWORD=*** or token: ***"),
            ("sent Authorization: Bearer hunter2", "sent Authorization: Bearer ***"),
        ] {
            assert_eq!(excerpt(message), expected);
        }
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(some_of(1..=2), "1, 2");
        assert_eq!(some_of(1..=7), "1, 2, 3, 4, 5 and 2 more");
    }

    #[test]
    fn spans_keep_two_units() {
        for (seconds, text) in [(0, "0s"), (60, "1m"), (485, "8m05s"), (7385, "2h03m")] {
            assert_eq!(span(Duration::from_secs(seconds)), text);
        }
    }

    #[test]
    fn names_stay_one_word_in_a_shell() {
        assert_eq!(shell_word("shop/db-0"), "shop/db-0");
        assert_eq!(shell_word("a; $(b) 'c'"), r"'a; $(b) '\''c'\'''");
        assert_eq!(shell_word(""), "''");
    }
}
