//! `osstream explain`, and the docs page that is made from the same rules.

use clap::Args;
use osstream_core::checks::{catalog, rule};
use osstream_core::text::some_of;

use crate::failure::{Exit, Failure, Result};
use crate::terminal::{Tone, paint};
use crate::{output, terminal};

#[derive(Args)]
pub struct Options {
    /// A finding's id [default: list them all]
    id: Option<String>,
    /// Print them all as the page docs/reference/findings.md
    #[arg(long, hide = true, conflicts_with = "id")]
    markdown: bool,
}

pub fn run(options: &Options) -> Result {
    let rules = || catalog().into_iter().flat_map(|(_, rules)| rules);
    let text = match &options.id {
        None if options.markdown => page(),
        None => {
            let rows = rules()
                .map(|rule| vec![rule.id.into(), rule.severity.to_string(), rule.title.into()]);
            output::table("", &["ID", "SEVERITY", "MEANING"], rows)
        }
        Some(id) => {
            let rule = rule(id).ok_or_else(|| {
                let is_near =
                    |other: &&str| id.split('-').any(|word| word.len() > 2 && other.contains(word));
                let fix = match some_of(rules().map(|rule| rule.id).filter(is_near)).as_str() {
                    "" => "`osstream explain` lists them".into(),
                    near => format!("try {near}; `osstream explain` lists them all"),
                };
                Failure::usage(format!("no finding has the id {id:?}"), fix)
            })?;
            let id = paint(Tone::Strong, rule.id);
            format!(
                "{id} ({}): {}\n\n{}\n\nFix: {}\n",
                rule.severity, rule.title, rule.meaning, rule.remedy
            )
        }
    };
    terminal::print(&crate::invocation::as_typed(&text)).map(|()| Exit::Done)
}

fn page() -> String {
    let mut page = String::from(
        "# Findings\n\n\
         `osstream explain ID` prints any of these. A **blocker** stops a move, a **warning** \
         does not, **unchecked** is what the cluster's objects cannot show, and **info** is \
         neither good nor bad. `--accept ID` waives a finding for every object, and `--accept \
         ID:OBJECT` for one that it names, as `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or \
         `KIND/NAMESPACE/NAME`.\n",
    );
    for (heading, rules) in catalog() {
        page += &format!("\n## {heading}\n");
        for rule in rules {
            page += &format!(
                "\n### {}\n\n**{}** ({}). {}\n\nFix: {}\n",
                rule.id, rule.title, rule.severity, rule.meaning, rule.remedy
            );
        }
    }
    page
}
