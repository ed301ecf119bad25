//! The findings that only the move of a HyperShift NodePool can raise.

use semver::Version;

use super::{boot_tuning, has_machines};
use crate::finding::{Finding, Severity};
use crate::model::{NodePool, Snapshot, labels};
use crate::pool::rules;
use crate::stream::{self, StreamError};
use crate::text::{shell_word, some_of};

/// Release 5.0 follows 4.22, and HyperShift compares it as 4.23.
const MINOR_OF_5_0: u64 = 23;

pub(super) fn check(seen: &Snapshot, old: &NodePool, future: &NodePool, to: &str) -> Vec<Finding> {
    let (pool, mut findings) = (old.object(), release_and_gate(seen, old, future, to));
    if !has_machines(old) && seen.nodes_of(&old.key.name).next().is_none() {
        findings.push(rules::NODES_UNKNOWN.finding(
            format!("{pool} has no Machines, so nothing shows which nodes are its own."),
            format!(
                "Empty the old nodes with `osstream drain`, or label each: kubectl label node NAME {}",
                shell_word(&format!("{}={}", labels::NODE_POOL, old.key.name))
            ),
        ));
    }
    let tuning = boot_tuning(seen, future);
    if !tuning.is_empty() && !seen.node_pools.contains_key(&future.key) {
        let message = format!(
            "The new nodes boot without tuningConfig {}, and are then rolled a second time. The \
             move waits for that, which its duration leaves out.",
            some_of(tuning)
        );
        findings.push(rules::SECOND_ROLLOUT.finding(message, rules::SECOND_ROLLOUT.remedy));
    }
    findings
}

/// Checks that the release has the stream, and that the feature gate for streams is on.
fn release_and_gate(seen: &Snapshot, old: &NodePool, future: &NodePool, to: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    let pool = old.object();
    // The same image is the same release, and only the old pool has a status to tell it.
    let known = if future.release_image == old.release_image { old } else { future };
    let release = stream::release_of(seen, known).unwrap_or_default();
    match stream::table(&release, Some(to), false) {
        Err(StreamError::ReleaseTooOld(version)) => findings.push(rules::RELEASE_TOO_OLD.finding(
            format!("{pool} is on release {version}, and {to} needs 5.0 or later."),
            "Upgrade the HostedCluster and then the NodePool to 5.0 or later.",
        )),
        Err(StreamError::BadVersion(_)) => findings.push(rules::RELEASE_UNKNOWN.finding(
            format!("The release of {pool} is not known from its image {}.", future.release_image),
            rules::RELEASE_UNKNOWN.remedy,
        )),
        _ => findings.extend(ahead_of_cluster(seen, old, &release)),
    }
    let in_use =
        || seen.node_pools.values().any(|p| p.spec_stream.is_some() || p.status_stream.is_some());
    match &seen.node_pool_streams {
        Some(streams) if streams.is_empty() => findings.push(rules::FEATURE_GATE.finding(
            "The NodePool CRD has no spec.osImageStream: the OSStreams feature gate is off, and \
             the API server would drop the field.",
            rules::FEATURE_GATE.remedy,
        )),
        None if !in_use() => {
            let finding = rules::FEATURE_GATE.finding(
                "The NodePool CRD was not seen and no pool has a stream, so the OSStreams feature \
                 gate may be off.",
                "kubectl explain nodepool.spec.osImageStream",
            );
            findings.push(finding.with_severity(Severity::Unchecked));
        }
        _ => {}
    }
    findings
}

fn ahead_of_cluster(seen: &Snapshot, pool: &NodePool, release: &str) -> Option<Finding> {
    let cluster = seen.hosted_cluster.as_ref()?;
    let limit = cluster.completed_version.as_ref().or(cluster.version.as_ref())?;
    let minor = |text: &str| {
        let version = Version::parse(text).ok()?;
        Some(version.minor + if version.major >= 5 { MINOR_OF_5_0 } else { 0 })
    };
    (minor(release)? > minor(limit)?).then(|| {
        let message = format!(
            "{} would have release {release}, but HostedCluster {} is on {limit}.",
            pool.object(),
            cluster.key
        );
        rules::RELEASE_TOO_NEW.finding(message, rules::RELEASE_TOO_NEW.remedy)
    })
}
