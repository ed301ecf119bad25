//! A command line, read as strictly as the real programs read theirs.

use std::ops::RangeBounds;

use super::Failure;

pub(super) struct Arguments<'a> {
    options: Vec<&'a str>,
    pub operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    /// `known` has the command's options. Those that take a value end in `=`.
    pub fn read(
        words: &[&'a str],
        known: &[&str],
        operands: impl RangeBounds<usize>,
    ) -> Result<Self, Failure> {
        let end = words.iter().position(|word| *word == "--").unwrap_or(words.len());
        let (options, mut given): (Vec<&str>, Vec<&str>) =
            words[..end].iter().partition(|word| word.starts_with('-'));
        given.extend(words.iter().skip(end + 1));
        let name = |option: &'a str| option.split_inclusive('=').next().unwrap_or_default();
        if let Some(option) = options.iter().find(|option| !known.contains(&name(option))) {
            return Err(Failure::Misuse(format!("Unknown option {option}")));
        } else if !operands.contains(&given.len()) {
            return Err(Failure::Misuse(format!("{} operands", given.len())));
        }
        Ok(Self { options, operands: given })
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains(&option)
    }

    pub fn values(&self, option: &str) -> Vec<&'a str> {
        self.options.iter().filter_map(|given| given.strip_prefix(option)).collect()
    }
}
