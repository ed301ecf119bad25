//! Runs many cases side by side, and compares each plan with what then happened.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use osstream_lab::{Api, ControlPlane, Kubelets, Parts};

use crate::case::Case;
use crate::cluster::Cluster;
use crate::constraint::Constraint;
use crate::driver::{Stalls, drive};
use crate::objects;
use crate::plan::Plan;
use crate::rng::Rng;

/// Cases are not cleaned up: a new control plane is cheaper than deleting them.
const CASES_PER_CONTROL_PLANE: usize = 100;

/// A case mostly waits, so this many keep two cores busy.
const SIDE_BY_SIDE: usize = 32;

pub struct Trial {
    pub seed: u64,
    pub case: Case,
    pub plan: Plan,
    pub stalls: Stalls,
    pub dump: PathBuf,
}

impl Trial {
    pub fn is_false_ready(&self) -> bool {
        self.plan.is_ready && !self.stalls.is_empty()
    }

    pub fn is_false_blocked(&self) -> bool {
        !self.plan.is_ready && self.stalls.is_empty()
    }

    /// A workload with this constraint alone stalled, and the control plane blames that.
    pub fn is_decided_by(&self, constraint: Constraint) -> bool {
        self.case.workloads.iter().filter(|app| app.constraints == [constraint]).any(|app| {
            self.stalls.get(&app.name).is_some_and(|why| why.contains(constraint.evidence()))
        })
    }

    pub fn describe(&self) -> String {
        let Self { seed, plan, stalls, dump, .. } = self;
        let constraints: Vec<_> =
            self.case.workloads.iter().map(|w| (&w.name, &w.constraints)).collect();
        let blockers: Vec<_> =
            plan.blockers.iter().map(|b| format!("{}: {}", b["id"], b["message"])).collect();
        format!(
            "seed {seed} ({}, {})\n  workloads: {constraints:?}\n  plan: {blockers:?}\n  stalls: {stalls:?}",
            dump.display(),
            options(&self.case)
        )
    }
}

pub async fn run(seeds: &[u64]) -> Result<Vec<Trial>> {
    // One folder for each process, since two runs may share seeds.
    let dumps = format!("differential-{}", std::process::id());
    let dumps = Path::new(env!("CARGO_TARGET_TMPDIR")).join(dumps);
    std::fs::create_dir_all(&dumps)?;
    let mut trials = Vec::new();
    for batch in seeds.chunks(CASES_PER_CONTROL_PLANE) {
        let plane = ControlPlane::start(Parts::Full).await?;
        let _kubelets = Kubelets::start(plane.api(), Duration::ZERO);
        for class in objects::classes() {
            plane.api().create(&class).await?;
        }
        let runs = stream::iter(batch).map(async |seed| {
            once(plane.api(), *seed, &dumps).await.with_context(|| format!("seed {seed}"))
        });
        trials
            .extend(runs.buffer_unordered(SIDE_BY_SIDE).inspect(report).collect::<Vec<_>>().await);
    }
    let mut trials = trials.into_iter().collect::<Result<Vec<_>>>()?;
    trials.sort_by_key(|trial| trial.seed);
    Ok(trials)
}

fn report(outcome: &Result<Trial>) {
    match outcome {
        Ok(trial) if trial.is_false_ready() => eprintln!("FALSE READY: {}", trial.describe()),
        Ok(trial) if trial.is_false_blocked() => eprintln!("false blocked: {}", trial.describe()),
        Ok(trial) => {
            let verdict = if trial.plan.is_ready { "ready" } else { "blocked" };
            let outcome = if trial.stalls.is_empty() { "finished" } else { "stalled" };
            let causes = Constraint::ALL.iter().filter(|c| trial.is_decided_by(**c));
            eprintln!("seed {}: {verdict}, {outcome} {:?}", trial.seed, Vec::from_iter(causes));
        }
        Err(error) => eprintln!("could not be run: {error:#}"),
    }
}

/// The driver only evicts, and asks whether the move ends, not whether a workload stays up.
fn options(case: &Case) -> String {
    let strategy = match case.is_rolling {
        true => "--strategy rolling --accept one-way --accept workload-down".to_owned(),
        false => format!("--replicas {}", case.new_nodes),
    };
    format!("{strategy} --no-surge --accept single-replica")
}

async fn once(api: &Api, seed: u64, dumps: &Path) -> Result<Trial> {
    let case = Case::generate(seed, format!("case{seed}"));
    let cluster = Cluster { api, case: &case };
    cluster.set_up().await?;
    let _webhooks = cluster.impose_rules().await?;
    let dump = dumps.join(format!("{}.json", case.name));
    std::fs::write(&dump, cluster.dump().await?)?;
    let (pool, file, options) = (case.old_pool(), dump.clone(), options(&case));
    let plan = move || Plan::of(&pool, &file, &Vec::from_iter(options.split(' ')));
    let plan = tokio::task::spawn_blocking(plan).await??;

    let rng = &mut Rng(!seed);
    let last = Vec::from_iter(rng.chance(50).then(|| rng.pick(&case.workloads).name));
    let stalls = drive(&cluster, rng, &plan.first, &last).await?;
    if plan.is_ready == stalls.is_empty() {
        std::fs::remove_file(&dump)?;
    }
    Ok(Trial { seed, case, plan, stalls, dump })
}
