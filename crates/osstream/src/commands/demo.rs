//! `osstream demo`: the two examples, built in, through the real commands' code.

use osstream_core::migration::Goal;
use osstream_core::plan::{Intent, Selection};

use super::plan;
use crate::args::Format;
use crate::failure::{Exit, Result};
use crate::output::plan::Detail;
use crate::terminal::{self, Tone, paint};

macro_rules! example {
    ($($file:literal),*) => {
        &[$(($file, include_str!(concat!("../../../../examples/", $file)))),*]
    };
}

const SHARED: &[(&str, &str)] =
    example!("shop/nodes.yaml", "shop/storage.yaml", "shop/workloads.yaml");
const BLOCKED: &[(&str, &str)] =
    example!("blocked/cluster.yaml", "blocked/budgets.yaml", "blocked/debug-pod.yaml");
const FIXED: &[(&str, &str)] = example!("shop/cluster.yaml", "shop/budgets.yaml");

pub fn run() -> Result {
    say("1. A shop runs on a hosted cluster, on RHEL 9. Will its pool make it to RHEL 10?")?;
    command("osstream plan workers --to rhel-10")?;
    show(BLOCKED, Goal::Migrate)?;
    say("\n2. It would have stuck half-way. Nothing has been touched, so apply the fixes:")?;
    terminal::print(
        "   loosen the budget, declare the hand-applied label on the NodePool, and delete the \
         debugging pod.\n",
    )?;
    say("\n3. Now the move, on the embedded cluster and in virtual time.")?;
    command("osstream migrate workers --to rhel-10 --finish --simulate")?;
    show(FIXED, Goal::Finish)?;
    say("\nOn your own cluster, start with `osstream status` and `osstream plan --to rhel-10`.")?;
    Ok(Exit::Done)
}

fn say(text: &str) -> Result<()> {
    let line = text.trim_start();
    terminal::print(&format!("{}{}\n", &text[..text.len() - line.len()], paint(Tone::Strong, line)))
}

fn command(text: &str) -> Result<()> {
    terminal::print(&format!("\n$ {}\n\n", terminal::plain(text)))
}

fn show(files: &[(&str, &str)], goal: Goal) -> Result<()> {
    let source = osstream_ingest::load_text(&[SHARED, files].concat())?;
    let intent = Intent { to: "rhel-10".into(), ..Intent::default() };
    let assessments = plan::assess_all(&source.clusters, &Selection::default(), &intent, goal)?;
    plan::print(&plan::reports(&assessments), Format::Table, Detail::Availability)
}
