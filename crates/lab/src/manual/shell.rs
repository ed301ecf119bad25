//! The commands in a page's code blocks.

use anyhow::{Result, ensure};

use super::{Block, output};

/// Replaces every shell variable. It is valid as an image or a name, and no such host can exist.
const SAMPLE: &str = "registry.invalid/sample:1";

/// One command, as a reader would paste it.
pub struct Shown {
    pub section: String,
    pub script: String,
    /// The output that the page shows for the command, if any.
    pub output: Option<String>,
}

impl Shown {
    pub fn require_output(&self, printed: &str) -> Result<()> {
        let Some(shown) = &self.output else { return Ok(()) };
        ensure!(
            output::matches(shown, printed),
            "`{}` is shown to print:\n{shown}\nbut it prints:\n{printed}",
            self.script
        );
        Ok(())
    }
}

/// Every line of an `sh` block is a command. In a `console` block those after `$ ` are, and the
/// rest is their output.
pub(super) fn commands(block: &Block) -> Vec<Shown> {
    let prompt = match &*block.language {
        "console" => "$ ",
        "sh" | "bash" | "shell" | "" => "",
        _ => return Vec::new(),
    };
    let mut commands: Vec<Shown> = Vec::new();
    for line in block.text.lines() {
        match (commands.last_mut(), line.strip_prefix(prompt)) {
            (Some(last), _) if is_unfinished(&last.script) => last.script += &format!("\n{line}"),
            (_, Some(script)) if script.is_empty() || script.starts_with('#') => {}
            (_, Some(script)) => {
                let section = block.section.clone();
                commands.push(Shown { section, script: script.into(), output: None });
            }
            (Some(last), None) => *last.output.get_or_insert_default() += &format!("{line}\n"),
            (None, None) => {}
        }
    }
    commands
}

fn is_unfinished(script: &str) -> bool {
    match script.contains("<<EOF") {
        true => !script.ends_with("\nEOF"),
        false => script.ends_with(['\\', '|']) || shlex::split(script).is_none(),
    }
}

/// The arguments of each call of osstream in a script, however it is started.
pub fn osstream_calls(script: &str) -> Vec<Vec<String>> {
    let script = script.split("<<EOF").next().unwrap_or_default().replace("\\\n", "");
    let words = shlex::split(&script.replace("<(", "; ")).unwrap_or_default();
    let is_operator = |word: &str| {
        ["|", "||", "&&", ";", "<"].contains(&word) || word.trim_start_matches('2').starts_with('>')
    };
    let call = |words: &[String]| {
        let words: Vec<_> = words.iter().map(|word| word.trim_end_matches(')')).collect();
        let start = words.iter().position(|word| !word.contains('=') && *word != "sudo")?;
        let arguments =
            match &words[start..] {
                ["osstream" | "./osstream", rest @ ..]
                | ["kubectl" | "oc", "osstream", rest @ ..] => rest,
                ["cargo", "run", "--", rest @ ..]
                | ["cargo", "run", "--release", "--", rest @ ..] => rest,
                _ => return None,
            };
        let value = |word: &&str| if word.starts_with('$') { SAMPLE } else { word }.to_owned();
        Some(arguments.iter().map(value).collect())
    };
    words.split(|word| is_operator(word)).filter_map(call).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_found_however_they_are_started() {
        for (script, expected) in [
            (
                "osstream install --image \"$IMAGE\" | kubectl apply -f -",
                &["install", "--image", SAMPLE][..],
            ),
            ("A=b kubectl osstream status > out  # it's a comment", &["status"]),
            (
                "cargo run --release -- plan \\\n  --window 'Sat 1-2'",
                &["plan", "--window", "Sat 1-2"],
            ),
            ("source <(osstream completions bash)", &["completions", "bash"]),
        ] {
            assert_eq!(osstream_calls(script), [expected], "{script}");
        }
        assert!(osstream_calls("cargo test -p osstream --test cli").is_empty());
    }
}
