//! `osstream render`.

use std::io::{self, IsTerminal};

use clap::Args;
use osstream_api::machine_configuration::MachineConfig;
use osstream_core::plan::PoolName;
use osstream_core::text::count;
use osstream_layering::Recipe;
use osstream_machine_config::diff::{Action, Change, diff};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args::registry::RegistryArgs;
use crate::args::{Format, SourceArgs};
use crate::failure::{Exit, Failure, Result};
use crate::source::config_pool::{PoolSource, RecipeArgs, stream_of};
use crate::terminal::{self, Tone, escape_controls, paint};

#[derive(Args)]
#[command(after_help = "A rendered config holds the pool's secrets. A diff holds none.")]
#[command(group = clap::ArgGroup::new("recipe").multiple(true).requires("containerfile"))]
pub struct Options {
    /// A MachineConfigPool
    pool: PoolName,
    /// Render the pool for this stream, instead of its current one
    #[arg(long, value_name = "STREAM")]
    to: Option<String>,
    /// Show what --to changes; without --to, what differs from the cluster's rendered MachineConfig
    #[arg(long)]
    diff: bool,
    /// Print the Containerfile of the pool's layered image, one for each architecture
    #[arg(long, conflicts_with_all = ["diff", "output"])]
    containerfile: bool,
    #[command(flatten)]
    recipe: RecipeArgs,
    /// With -f, ask the registry whether an osImageURL is RHEL 10, if the pool uses runc
    #[arg(long)]
    inspect: bool,
    /// How to print the result; for a MachineConfig, table means YAML
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    registry: RegistryArgs,
}

/// What differs between two rendered configs of a pool.
#[derive(Serialize, JsonSchema)]
pub struct Diff<'a> {
    /// The pool's name.
    pool: Option<&'a str>,
    /// The config before.
    from: Side<'a>,
    /// The config after.
    to: Side<'a>,
    /// Empty if nothing differs.
    changes: Vec<Change>,
}

/// A rendered config.
#[derive(Serialize, JsonSchema)]
struct Side<'a> {
    /// The name of the MachineConfig.
    name: &'a str,
    /// The stream that it was rendered for, if it says so.
    stream: Option<&'a str>,
}

pub async fn run(source: &SourceArgs, options: &Options) -> Result {
    let pool = PoolSource::read(source, &options.pool).await?;
    let registry = (options.inspect || source.is_live()).then_some(&options.registry);
    let rendered = pool.render(options.to.as_deref(), registry).await?.config;
    match (options.diff, options.output) {
        _ if options.containerfile => {
            print_containerfiles(&pool.recipe(&rendered, &options.recipe)?)?
        }
        (true, _) => print_diff(&pool, &rendered, options)?,
        (false, Format::Json) => terminal::print_json(&rendered)?,
        (false, Format::Table | Format::Yaml) => terminal::print_yaml(&rendered)?,
    }
    Ok(pool.exit)
}

fn print_containerfiles(recipe: &Recipe) -> Result<()> {
    let text = Vec::from_iter(recipe.architectures().map(|a| recipe.containerfile(a))).join("\n");
    // Redirected output is byte for byte what is built. Only on a terminal are control characters
    // escaped.
    if !io::stdout().is_terminal() {
        return terminal::print(&text);
    }
    text.lines().try_for_each(|line| {
        terminal::print(&format!("{}\n", escape_controls(&line.replace('\t', "    "))))
    })
}

fn print_diff(source: &PoolSource, new: &MachineConfig, options: &Options) -> Result<()> {
    let old = baseline(source, options.to.is_some())?;
    let diff = Diff {
        pool: source.pool.metadata.name.as_deref(),
        from: side(&old),
        to: side(new),
        changes: changes(&old, new)?,
    };
    match options.output {
        Format::Json => terminal::print_json(&diff),
        Format::Yaml => terminal::print_yaml(&diff),
        Format::Table => terminal::print(&text(&diff)),
    }
}

/// The old side of the diff. For a move, that is a new render on the current stream, so that the
/// diff shows only what the move changes.
fn baseline(source: &PoolSource, is_move: bool) -> Result<MachineConfig> {
    let stored = source.stored();
    if !is_move {
        return stored.cloned().ok_or_else(|| {
            let cause = "the source lacks the rendered config that the pool's spec names";
            Failure::usage(cause, "add --to STREAM, to compare two streams")
        });
    }
    match (source.render_quietly(None), stored) {
        (Ok(present), Some(stored)) => {
            let pending = changes(stored, &present.config).map_or(0, |changes| changes.len());
            if pending > 0 {
                terminal::tell(&format!(
                    "note: apart from the move, the cluster's own render differs in {}; leave out \
                     --to to see how",
                    count(pending, "place")
                ));
            }
            Ok(present.config)
        }
        (Ok(present), None) => Ok(present.config),
        // The pool cannot be rendered now, but the move may fix that.
        (Err(failure), Some(stored)) => {
            terminal::tell(&format!("note: as it is now, {}", failure.cause));
            Ok(stored.clone())
        }
        (Err(failure), None) => Err(failure),
    }
}

fn changes(old: &MachineConfig, new: &MachineConfig) -> Result<Vec<Change>> {
    diff(&old.spec, &new.spec).map_err(|why| {
        Failure::new(Exit::Usage, format!("MachineConfig {}: {why}", side(old).name))
    })
}

fn side(config: &MachineConfig) -> Side<'_> {
    Side { name: config.metadata.name.as_deref().unwrap_or_default(), stream: stream_of(config) }
}

fn text(diff: &Diff) -> String {
    let mut lines = Vec::new();
    for (mark, side) in [("---", &diff.from), ("+++", &diff.to)] {
        let stream = side.stream.map(|stream| format!(" ({stream})")).unwrap_or_default();
        lines.push(paint(Tone::Strong, &format!("{mark} {}{stream}", side.name)).to_string());
    }
    for change in &diff.changes {
        let action = match change.action {
            Action::Added => "added",
            Action::Removed => "removed",
            Action::Changed => "changed",
        };
        lines.push(format!("{} ({action})", escape_controls(&change.subject)));
        for field in &change.fields {
            for (mark, tone, value) in [("-", Tone::Bad, &field.from), ("+", Tone::Good, &field.to)]
            {
                let line = value.as_ref().map(|value| format!("{mark}   {}: {value}", field.field));
                lines.extend(line.map(|line| paint(tone, &line).to_string()));
            }
        }
    }
    lines.extend(diff.changes.is_empty().then(|| "Nothing changes.".into()));
    lines.join("\n") + "\n"
}
