//! Stories that every kind of pool must pass. Never shipped.
//!
//! A story acts only through the `osstream` binary and the cluster's API, so it does not know
//! whether a stand-in or a real controller answers. Each makes a pool of its own, and deletes it.

mod cluster;
mod pools;
mod scene;
mod stories;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;

use self::cluster::Cluster;
use self::pools::Variant;
use self::scene::Scene;
use self::stories::{STORIES, Story, Told};

#[derive(Clone, Debug, clap::Parser)]
pub struct Options {
    /// The cluster that has the pools. It must have the ConfigMap kube-system/osstream-disposable
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: PathBuf,
    /// The cluster that has the nodes, if that is another. It needs the same ConfigMap
    #[arg(long, value_name = "FILE")]
    pub hosted_kubeconfig: Option<PathBuf>,
    /// The NodePool or MachineDeployment that stories copy [default: the first]
    #[arg(long, value_name = "NAME")]
    pub pool: Option<String>,
    /// The machine image that a MachineDeployment moves to
    #[arg(long, value_name = "IMAGE")]
    pub image: Option<String>,
    /// The image of the stories' pods, which must run until it is stopped
    #[arg(long, value_name = "IMAGE", default_value = "registry.k8s.io/pause:3.10")]
    pub pod_image: String,
    /// Soak this long, and not for a plain move's 2 minutes
    #[arg(long, value_name = "DURATION")]
    pub soak: Option<SignedDuration>,
    /// How long one command or wait may take
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub patience: SignedDuration,
    /// Tell only the stories whose VARIANT/STORY contains one of these
    pub filters: Vec<String>,
}

enum Verdict {
    Passed,
    /// Why the story does not apply.
    Skipped(&'static str),
    /// The error, and what the commands printed.
    Failed(String),
}

struct Outcome {
    /// `VARIANT/STORY`.
    name: String,
    verdict: Verdict,
    took: Duration,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, seconds) = (&self.name, self.took.as_secs());
        match &self.verdict {
            Verdict::Passed => write!(f, "passed   {name} ({seconds} s)"),
            Verdict::Skipped(why) => write!(f, "skipped  {name}: {why}"),
            Verdict::Failed(why) => write!(f, "FAILED   {name} ({seconds} s)\n{why}"),
        }
    }
}

/// Tells the stories in turn, and prints each outcome. Fails if one failed or none passed.
pub async fn run(program: &Path, options: &Options) -> Result<()> {
    let cluster = Cluster::connect(program, options).await?;
    let variants = pools::served_by(&cluster).await?;
    ensure!(
        !variants.is_empty(),
        "{} has no NodePool, MachineDeployment or MachineConfigPool for the stories to copy",
        options.kubeconfig.display()
    );
    let mut outcomes = Vec::new();
    for variant in &variants {
        for (title, story) in STORIES {
            let name = format!("{}/{title}", variant.name());
            let mut filters = options.filters.iter();
            if options.filters.is_empty() || filters.any(|filter| name.contains(filter)) {
                outcomes.push(tell(&cluster, &**variant, name, *story).await?);
            }
        }
    }
    let has_failed = |outcome: &&Outcome| matches!(outcome.verdict, Verdict::Failed(_));
    let failed: Vec<_> = outcomes.iter().filter(has_failed).map(|it| &*it.name).collect();
    ensure!(failed.is_empty(), "these stories failed: {}", failed.join(", "));
    let has_passed = |outcome: &Outcome| matches!(outcome.verdict, Verdict::Passed);
    ensure!(outcomes.iter().any(has_passed), "no story was told; check the filters");
    Ok(())
}

async fn tell(
    cluster: &Cluster,
    variant: &dyn Variant,
    name: String,
    story: Story,
) -> Result<Outcome> {
    let start = Instant::now();
    let mut scene = Scene::new(cluster, variant)?;
    let verdict = match story.tell(&mut scene).await {
        Ok(Told::Whole) => Verdict::Passed,
        Ok(Told::Skipped(why)) => Verdict::Skipped(why),
        Err(error) => Verdict::Failed(format!("{error:#}\n\n{}", scene.transcript())),
    };
    let outcome = Outcome { name, verdict, took: start.elapsed() };
    println!("{outcome}");
    scene.clear().await.with_context(|| format!("cleaning up after {}", outcome.name))?;
    Ok(outcome)
}
