//! `cargo xtask host-test`: the agent, in a pod on a real kubelet, updates a real ostree host.

mod site;
mod stories;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use osstream_lab::vm::{self, Images};

use self::site::Site;
use self::stories::STORIES;
use crate::{cargo, lab};

#[derive(clap::Args)]
pub struct Options {
    /// Put this real bootc in the images, in place of a stand-in; it must run on Debian's testing suite
    #[arg(long, value_name = "PATH")]
    bootc: Option<PathBuf>,
    /// Tell only the stories whose name contains one of these
    filters: Vec<String>,
}

pub async fn run(options: Options) -> Result<()> {
    let is_wanted = |name: &str| {
        options.filters.is_empty() || options.filters.iter().any(|it| name.contains(it))
    };
    let stories = Vec::from_iter(STORIES.into_iter().filter(|(name, _)| is_wanted(name)));
    let names = STORIES.map(|(name, _)| name).join(", ");
    ensure!(!stories.is_empty(), "no story matches; the stories are {names}");
    if let Some(bootc) = &options.bootc {
        ensure!(bootc.is_file(), "--bootc {} is not a file", bootc.display());
    }
    vm::prepare().context("the host test cannot run here")?;
    let osstream = cargo::build_osstream()?;
    let images = Images::build(&osstream, options.bootc.as_deref()).await?;
    print!("{}", images.versions);
    lab::until_interrupted(async {
        let mut failed = Vec::new();
        // Joining takes minutes, so a story that passes leaves its machine to the next.
        let mut used = None;
        for (name, story) in stories {
            println!("\n==> {name}");
            let began = Instant::now();
            let site = match used.take().filter(|_| story.needs_a_node()) {
                Some(site) => site,
                None => Site::start(&osstream, &images).await?,
            };
            let outcome = story.tell(&site).await;
            let seconds = began.elapsed().as_secs();
            match outcome {
                Ok(()) => {
                    println!("passed   {name} ({seconds} s)");
                    used = Some(site);
                }
                Err(error) => {
                    println!("{}\nFAILED   {name} ({seconds} s): {error:#}", site.logs().await);
                    failed.push(name);
                }
            }
        }
        ensure!(failed.is_empty(), "these stories failed: {}", failed.join(", "));
        Ok(())
    })
    .await
}
