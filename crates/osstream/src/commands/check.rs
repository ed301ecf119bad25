//! `osstream check`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use osstream_core::plan::{self, Checked, Verdict};
use osstream_core::text::count;

use crate::args::{RunArgs, SourceArgs};
use crate::failure::{Failure, Result};
use crate::output;
use crate::terminal::{self, Tone, paint, plain};

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Markdown,
    Sarif,
}

#[derive(Args)]
pub struct Options {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(source: &SourceArgs, options: &Options) -> Result {
    let paths = match source.files.is_empty() {
        true if terminal::is_interactive() => {
            return Err(Failure::usage(
                "there are no manifests to check",
                "give -f PATH, or pipe them in",
            ));
        }
        true => &[PathBuf::from("-")][..],
        false => &source.files,
    };
    let (manifests, notes) = osstream_ingest::load_manifests(paths)?;
    notes.iter().for_each(|note| terminal::tell(&format!("note: {note}")));
    let waivers = (&options.run.accept[..], &options.run.expired[..]);
    let checked = plan::check(&manifests, waivers, options.run.policy())?;
    match options.output {
        Format::Table => terminal::print(&table(&checked))?,
        Format::Json => terminal::print_json(&checked)?,
        Format::Yaml => terminal::print_yaml(&checked)?,
        Format::Markdown => {
            terminal::print(&output::markdown::checked(&checked, &verdict(&checked)))?
        }
        Format::Sarif => {
            let all = checked.findings.iter();
            let located = all.map(|it| (&it.finding, it.file.as_deref().zip(it.line)));
            terminal::print_json(&output::sarif::log(located))?
        }
    }
    Ok(checked.verdict.into())
}

fn verdict(checked: &Checked) -> String {
    let blockers = checked.findings.iter().filter(|it| it.finding.blocks()).count();
    let (blockers, workloads) = (count(blockers, "blocker"), count(checked.workloads, "workload"));
    format!("{blockers} in {workloads}. Whether the pods fit, and admission, need a cluster.")
}

fn table(checked: &Checked) -> String {
    let (mut text, mut last) = (String::new(), None);
    for located in &checked.findings {
        let place = located.file.as_ref().zip(located.line);
        if let Some((file, line)) = place.filter(|_| place != last) {
            text += &format!("{}:{line}\n", plain(file));
        }
        text += &output::plan::finding(&located.finding, &mut <_>::default());
        last = place;
    }
    let tone = if checked.verdict == Verdict::Ready { Tone::Good } else { Tone::Bad };
    format!("{text}{} {}\n", paint(tone, &format!("{}:", checked.verdict)), verdict(checked))
}
