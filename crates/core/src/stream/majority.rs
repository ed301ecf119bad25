//! How HyperShift derives a NodePool's `status.osImageStream` from its nodes' `osImage`.

use std::collections::BTreeMap;

use super::{RHEL_9, RHEL_10};
use crate::profile::RHCOS;

/// The stream that HyperShift reads from one node's `osImage`. It reproduces HyperShift's mistake
/// of taking RHEL 8 builds for RHEL 9.
pub fn upstream_vote(os_image: &str) -> Option<&'static str> {
    let (major, _) = os_image.split_once(RHCOS)?.1.split_once('.')?;
    match major.as_bytes() {
        b"9" | [b'4', b'0'..=b'9', b'0'..=b'9'] => Some(RHEL_9),
        b"10" | [b'5', b'0'..=b'9', b'0'..=b'9'] => Some(RHEL_10),
        _ => None,
    }
}

/// The stream of more than half of the recognized nodes, which HyperShift writes to a pool's
/// status. Without a majority the status keeps its value. A majority does not prove that a move is
/// complete.
pub fn upstream_majority<'a>(os_images: impl IntoIterator<Item = &'a str>) -> Option<&'static str> {
    let mut votes = BTreeMap::new();
    for vote in os_images.into_iter().filter_map(upstream_vote) {
        *votes.entry(vote).or_insert(0) += 1;
    }
    let cast: usize = votes.values().sum();
    votes.into_iter().find(|(_, count)| count * 2 > cast).map(|(stream, _)| stream)
}
