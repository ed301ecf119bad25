//! `--check-images`: asks the registries about the images that new nodes will pull.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use osstream_cluster::View;
use osstream_core::checks::images::{Question, questions};
use osstream_core::model::launch::{ImageAnswer, ImageFacts};
use osstream_core::model::{Key, Name, Snapshot};
use osstream_core::text::count;
use osstream_registry::{Cause, Client, Needs};

use crate::failure::{Result, bad_input};
use crate::terminal;

/// As many as one client asks at a time. Each set of pull secrets has a client of its own.
const AT_ONCE: usize = 16;

/// `view` is where pull secrets are read, for a live cluster. `may_change_architecture` is for a
/// move whose new nodes are not in the snapshot.
pub async fn ask(
    client: &Client,
    (seen, view): (&Snapshot, Option<&View>),
    nodes: &BTreeSet<Name>,
    may_change_architecture: bool,
) -> Result<Vec<(Name, ImageAnswer)>> {
    let all = questions(seen, nodes);
    let architectures: BTreeSet<_> = seen.nodes.values().map(|node| &node.architecture).collect();
    let architectures = may_change_architecture || architectures.len() > 1;
    terminal::tell(&format!("Asking the registries about {}.", count(all.len(), "image")));
    let wanted: BTreeSet<_> = all.values().map(|question| &question.pull_secrets).collect();
    let with_secrets = async |keys| Ok((keys, authorized(client, view, keys).await?));
    let clients: Vec<Result<_>> =
        stream::iter(wanted).map(with_secrets).buffered(AT_ONCE).collect().await;
    let clients: BTreeMap<_, _> = clients.into_iter().collect::<Result<_>>()?;

    let progress = ProgressBar::new(all.len() as u64);
    let ask = async |(image, question): (&Name, &Question)| {
        let needs = Needs { architectures, versions: question.needs_versions };
        let answer = about(&clients[&question.pull_secrets], image, question, needs).await;
        progress.inc(1);
        (image.clone(), answer)
    };
    let answers = stream::iter(&all).map(ask).buffer_unordered(AT_ONCE).collect().await;
    progress.finish_and_clear();
    Ok(answers)
}

/// The user's own credentials come first. A secret that cannot be read or used is passed over.
async fn authorized(client: &Client, view: Option<&View>, keys: &BTreeSet<Key>) -> Result<Client> {
    let mut settings = client.settings().clone();
    for (view, key) in view.into_iter().flat_map(|view| keys.iter().map(move |key| (view, key))) {
        if let Some(config) = view.pull_secret(key).await {
            settings.credentials.add_docker_config(&config).ok();
        }
    }
    client.reconfigured(settings).map_err(bad_input)
}

/// A new node pulls the name in the pod's spec. If that is not the digest that runs, both are read.
async fn about(client: &Client, image: &str, question: &Question, needs: Needs) -> ImageAnswer {
    let named = match client.survey(image, needs).await {
        Ok(named) => named,
        Err(error) if matches!(&error.cause, Cause::NotFound(what) if what.contains("manifest")) => {
            return ImageAnswer::Gone;
        }
        Err(error) => return ImageAnswer::Unknown(error.cause.to_string()),
    };
    let is_other = |digest: &&Name| !named.digests.iter().any(|it| **it == ***digest);
    let others: Vec<_> = question.digests.iter().filter(is_other).collect();
    // A runtime converts schema 1, and reports the digest of its own copy.
    let has_moved = !others.is_empty() && !image.contains('@') && !named.is_schema_1;
    let mut versions = named.versions;
    for digest in others.into_iter().filter(|_| has_moved && needs.versions) {
        let running = client.survey(&format!("{image}@{digest}"), needs).await;
        versions.extend(running.into_iter().flat_map(|running| running.versions));
    }
    let (architectures, is_schema_1) = (named.architectures, named.is_schema_1);
    ImageAnswer::Found(ImageFacts { architectures, is_schema_1, has_moved, versions })
}
