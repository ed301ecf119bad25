//! Distributions, and how stream names and `status.nodeInfo.osImage` refer to them.

use super::{CloudOs, DISTRIBUTIONS, Os};

pub(crate) struct Distribution {
    /// Its streams are named `ID-VERSION`.
    pub id: &'static str,
    /// The id of another distribution whose streams its nodes satisfy too.
    pub counts_as: Option<&'static str>,
    /// Reads the major version from a node's `osImage`; `None` for any other distribution.
    pub version_in: fn(&str) -> Option<u32>,
    /// A higher number in a stream's name, as in `rhel-2026`, is not a version that nodes report.
    pub highest_version: u32,
    /// Oldest first.
    pub versions: &'static [Os],
}

impl Distribution {
    pub(super) fn of_stream(stream: &str) -> Option<(&'static Self, u32)> {
        let (id, version) = stream.rsplit_once('-')?;
        Some((DISTRIBUTIONS.iter().find(|it| it.id == id)?, version.parse().ok()?))
    }
}

/// The stream that a node with this `osImage` runs, or `None` for an unknown OS.
pub fn stream_of(os_image: &str) -> Option<String> {
    let numbered = |it: &&Distribution| Some(format!("{}-{}", it.id, (it.version_in)(os_image)?));
    DISTRIBUTIONS
        .iter()
        .find_map(numbered)
        .or_else(|| Some(CloudOs::of_node(os_image)?.stream.into()))
}

/// Whether a node with this `osImage` is on `stream`.
pub fn satisfies(os_image: &str, stream: &str) -> bool {
    stream_of(os_image).is_some_and(|running| counts_as(&running, stream))
}

/// Whether a node that runs the stream `running` is on the stream `wanted`.
pub(crate) fn counts_as(running: &str, wanted: &str) -> bool {
    running == wanted
        || Distribution::of_stream(running).is_some_and(|(distribution, version)| {
            distribution.counts_as.is_some_and(|id| format!("{id}-{version}") == wanted)
        })
}

/// Whether a node's `osImage` is enough to tell if the node runs this stream.
pub(crate) fn is_shown_by_os_image(stream: &str) -> bool {
    Distribution::of_stream(stream).is_some_and(|(it, version)| version <= it.highest_version)
        || CloudOs::of_stream(stream).is_some()
}
