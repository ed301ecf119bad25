//! Reads a stream from `status.nodeInfo.osImage`.

use std::collections::BTreeMap;

use super::{RHEL_9, RHEL_10, rhel_of_release};

const RHCOS: &str = "Red Hat Enterprise Linux CoreOS ";

/// Longer names first, since the shorter ones are their prefixes.
const FAMILIES: [(&str, &str); 4] = [
    (RHCOS, "rhel"),
    ("Red Hat Enterprise Linux ", "rhel"),
    ("CentOS Stream CoreOS ", "centos"),
    ("CentOS Stream ", "centos"),
];

/// The stream that a node runs, or `None` for an OS that has no streams.
pub fn stream_of(os_image: &str) -> Option<String> {
    let (name, family, version) = FAMILIES
        .iter()
        .find_map(|(name, family)| Some((*name, family, os_image.split_once(name)?.1)))?;
    let mut parts = version.split(['.', ' ', '-']);
    let first: u64 = parts.next()?.parse().ok()?;
    let second = parts.next().unwrap_or("");
    let major = match first {
        // OpenShift's own version, as its manual prints it.
        4 | 5 if name.contains("CoreOS") => rhel_of_release(first, second.parse().ok()?),
        // `416.94`: OpenShift 4.16 on RHEL 9.4.
        41..=49 | 410..=599 => {
            [10, 9, 8].into_iter().find(|m| second.starts_with(&m.to_string()))?
        }
        7..=40 => first,
        _ => return None,
    };
    Some(format!("{family}-{major}"))
}

/// Whether a node with this OS is on `stream`.
pub fn satisfies(os_image: &str, stream: &str) -> bool {
    stream_of(os_image).is_some_and(|running| is_same(&running, stream))
}

/// Whether running one stream counts as being on another. OKD runs CentOS Stream under RHEL's
/// names.
pub fn is_same(running: &str, stream: &str) -> bool {
    running == stream || running.replacen("centos-", "rhel-", 1) == stream
}

/// HyperShift's own reading, faults included: it takes RHEL 8 builds for RHEL 9.
pub fn upstream_vote(os_image: &str) -> Option<&'static str> {
    let (major, _) = os_image.split_once(RHCOS)?.1.split_once('.')?;
    match major.as_bytes() {
        b"9" | [b'4', b'0'..=b'9', b'0'..=b'9'] => Some(RHEL_9),
        b"10" | [b'5', b'0'..=b'9', b'0'..=b'9'] => Some(RHEL_10),
        _ => None,
    }
}

/// The stream with over half of the votes cast, which HyperShift writes to a pool's status.
/// Without one the status keeps its value. It does not prove that a move is complete.
pub fn upstream_majority<'a>(os_images: impl IntoIterator<Item = &'a str>) -> Option<&'static str> {
    let mut votes = BTreeMap::new();
    for vote in os_images.into_iter().filter_map(upstream_vote) {
        *votes.entry(vote).or_insert(0) += 1;
    }
    let cast: usize = votes.values().sum();
    votes.into_iter().find(|(_, count)| count * 2 > cast).map(|(stream, _)| stream)
}
