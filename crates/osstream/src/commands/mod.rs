//! One module for each command.

pub mod agent;
pub mod boot_image;
pub mod build;
pub mod check;
pub mod control;
mod demo;
pub mod drain;
pub mod explain;
mod fleet;
pub mod install;
pub mod migrate;
pub mod node_image;
pub mod operator;
pub mod plan;
pub mod render;
pub mod report;
pub mod snapshot;
pub mod status;
pub mod streams;
pub mod watch;

use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::failure::{Exit, Result};
use crate::terminal;

pub async fn run(Cli { mut command, source }: Cli) -> Result {
    match &mut command {
        Command::Plan(options) => options.movement.run.load_waivers()?,
        Command::Migrate(options) => options.movement.run.load_waivers()?,
        Command::Check(options) => options.run.load_waivers()?,
        Command::Drain(options) => options.run.load_waivers()?,
        Command::Resume(it)
        | Command::Approve(it)
        | Command::Rollback(it)
        | Command::Finish(it) => {
            it.run.load_waivers()?;
            it.run
                .expired
                .iter()
                .for_each(|it| terminal::tell(&format!("warning: {it} has expired")));
        }
        _ => {}
    }
    match command {
        Command::Status(options) => status::run(&source, &options).await,
        Command::Plan(options) => plan::run(&source, &options).await,
        Command::Check(options) => check::run(&source, &options),
        Command::Report(options) => report::run(&source, &options).await,
        Command::Migrate(options) => migrate::run(&source, &options).await,
        Command::Pause(target) => control::pause(&source, &target).await,
        Command::Resume(options) => control::resume(&source, &options).await,
        Command::Approve(options) => control::approve(&source, &options).await,
        Command::Rollback(options) => control::rollback(&source, &options).await,
        Command::Finish(options) => control::finish(&source, &options).await,
        Command::Drain(options) => drain::run(&source, &options).await,
        Command::Snapshot(options) => snapshot::run(&source, &options).await,
        Command::Install(options) => install::run(&source, options),
        Command::Operator(options) => operator::run(&source, &options).await,
        Command::Agent(options) => agent::run(&source, &options).await,
        Command::Streams(options) => streams::run(&source, &options).await,
        Command::BootImage(options) => boot_image::run(&source, &options).await,
        Command::NodeImage(options) => node_image::run(&options),
        Command::Render(options) => render::run(&source, &options).await,
        Command::Build(options) => build::run(&source, &options).await,
        Command::Explain(options) => explain::run(&options),
        Command::Demo => demo::run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "osstream", &mut script);
            terminal::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Done)
        }
    }
}
