//! Plans the move of a MachineConfigPool, whose nodes are updated in place.

use std::sync::Arc;

use serde_json::json;

use super::{Assessment, Intent, Strategy, Subject, UsageError, quorum};
use crate::checks::hazards::{self, HostChange, HostPool};
use crate::checks::in_place as rules;
use crate::finding::{Finding, SOURCE_INCOMPLETE, Severity};
use crate::migration::{InPlace, Work};
use crate::model::host::{HostObject, Medium};
use crate::model::{Key, MachineConfigPool, Name, Node, Object, ObjectRef, Snapshot};
use crate::placement::Turnover;
use crate::pool::{AnyPool, rules as pool_rules};
use crate::stream::machine_config_pool::{ARBITER, MASTER, WORKER, desired_stream, runs};
use crate::text::{brief, shell_word, some_of};

/// The canary pool's name is also a label's value.
const LONGEST_NAME: usize = 63;
/// A build is labelled `rendered-POOL-HASH`, whose hash has 32 characters.
const LONGEST_LAYERED_NAME: usize = 21;
const CANARY_SUFFIX: &str = "-canary";
/// What the MachineOSConfig's schema allows.
const LONGEST_CONTAINERFILE: usize = 4096;

pub(super) fn plan(
    assessment: &mut Assessment,
    seen: &Snapshot,
    pool: &Arc<MachineConfigPool>,
    intent: &Intent,
) -> Result<Turnover, UsageError> {
    let (object, to) = (pool.object(), &*intent.to);
    require_fitting_options(seen, pool, intent)?;
    let nodes = pool.nodes(seen);
    let at_once =
        (intent.max_unavailable.or(pool.max_unavailable).filter(|_| &*pool.name != ARBITER))
            .map_or(1, |most| most.rounded_down(nodes.len() as u32).max(1));
    let mut subject = Subject::new(Some(object.clone()), nodes, pool.machine_count.unwrap_or(0));
    let work = work(seen, pool, &subject, intent);
    subject.from = subject.from.or(work.from.clone());

    let mut findings = state(seen, pool, &subject.nodes, to);
    findings.extend(quorum::check(seen, &subject.nodes, at_once));
    findings.extend(consequences(seen, pool, &work));
    assessment.findings.extend(findings.into_iter().map(|finding| finding.about([object.clone()])));
    let with_containerfile = intent.containerfile.as_deref().and_then(|text| {
        let settings = vec![hazards::scan(Medium::Containerfile, "--target-containerfile", text)];
        let layer = HostObject { settings, ..seen.layer_of(&pool.name)?.clone() };
        let mut then = seen.clone();
        then.insert(Object::Host(Arc::new(layer)));
        Some(then)
    });
    assessment.findings.extend(hazards::check(&HostChange {
        snapshot: with_containerfile.as_ref().unwrap_or(seen),
        pool: HostPool::MachineConfigPool(pool),
        from: subject.from.as_deref(),
        to,
        nodes: &subject.nodes,
        in_place: true,
    }));
    assessment.subjects.push(subject);
    assessment.set_work(Work::InPlace(work), intent);
    Ok(Turnover::InPlace { unavailable: at_once })
}

fn require_fitting_options(
    seen: &Snapshot,
    pool: &MachineConfigPool,
    intent: &Intent,
) -> Result<(), UsageError> {
    let object = pool.object();
    intent.require_no_new_pool(&object, "leave that out")?;
    if intent.strategy == Some(Strategy::SideBySide)
        || intent.image.is_some()
        || intent.patch.is_some()
    {
        let fix = "leave out --strategy, --image and --patch";
        return Err(UsageError::new(format!("{object} moves in place"), fix));
    }
    match intent.containerfile.as_deref() {
        Some(_) if seen.layer_of(&pool.name).is_none() => Err(UsageError::new(
            format!("--target-containerfile needs a MachineOSConfig, and {object} has none"),
            "create one for the pool, add it to the source, or leave out the option",
        )),
        Some(text) if text.trim().is_empty() || text.chars().count() > LONGEST_CONTAINERFILE => {
            Err(UsageError::new(
                format!("--target-containerfile has {} characters", text.trim().chars().count()),
                format!("a MachineOSConfig takes from 1 to {LONGEST_CONTAINERFILE}"),
            ))
        }
        _ => Ok(()),
    }
}

fn work(seen: &Snapshot, pool: &MachineConfigPool, subject: &Subject, intent: &Intent) -> InPlace {
    let to = &intent.to;
    let desired = desired_stream(seen, pool).map(|desired| desired.stream);
    // Someone has set the stream already, so only the roll-out remains to be followed.
    let is_under_way = desired.as_ref() == Some(to);
    let behind = subject.nodes.iter().find(|node| !runs(node, to));
    let running = behind.and_then(|node| {
        node.current_stream.clone().or(crate::stream::stream_of(&node.os_image).map(Name::from))
    });
    let from = if is_under_way { running } else { desired.or(running) };
    let can_leave = ![MASTER, ARBITER].contains(&&*pool.name) && subject.nodes.len() > 1;
    let longest = seen.layer_of(&pool.name).map_or(LONGEST_NAME, |_| LONGEST_LAYERED_NAME);
    let stem: String = pool.name.chars().take(longest - CANARY_SUFFIX.len()).collect();
    let stem = stem.trim_end_matches(['-', '.']);
    let follows = |other: &&Arc<MachineConfigPool>| {
        &*pool.name == WORKER
            && ![MASTER, WORKER, ARBITER].contains(&&*other.name)
            && other.spec_stream.is_none()
            && hazards::image_override(seen, other).is_none()
    };
    let followers = seen.machine_config_pools.values().filter(follows);
    InPlace {
        to: to.clone(),
        pool: Key::new("", pool.name.clone()),
        uid: pool.uid.clone(),
        was_pinned: pool.spec_stream.is_some(),
        config_before: pool.desired_config.clone().filter(|_| !is_under_way),
        canary_pool: (can_leave && !is_under_way && !intent.no_canary)
            .then(|| format!("{stem}{CANARY_SUFFIX}").into()),
        followers: followers
            .filter(|_| from.is_some() && !is_under_way)
            .map(|p| p.name.clone())
            .collect(),
        max_unavailable: intent.max_unavailable,
        max_unavailable_before: pool.max_unavailable,
        containerfile: (intent.containerfile.as_ref())
            .map(|text| json!([{"containerfileArch": "NoArch", "content": text}])),
        is_one_way: !pool.is_managed_by_osstream
            && from.as_ref().is_some_and(|from| is_older(from, to)),
        from,
    }
}

/// `rhel-9` is older than `rhel-10`.
fn is_older(stream: &str, than: &str) -> bool {
    let major = |stream: &str| stream.rsplit_once('-')?.1.parse::<u32>().ok();
    major(stream).zip(major(than)).is_some_and(|(one, other)| one < other)
}

/// The findings about the pool's present state that keep a move from starting.
fn state(seen: &Snapshot, pool: &MachineConfigPool, nodes: &[Arc<Node>], to: &str) -> Vec<Finding> {
    let (object, name) = (pool.object(), shell_word(&pool.name));
    let mut findings = Vec::new();
    if pool.paused {
        let fix = format!(r#"oc patch mcp {name} --type merge -p '{{"spec":{{"paused":false}}}}'"#);
        findings.push(pool_rules::POOL_PAUSED.finding(format!("{object} is paused."), fix));
    }
    let is_under_way = desired_stream(seen, pool).is_some_and(|desired| *desired.stream == *to);
    let busy = match &seen.cluster_version {
        _ if pool.holds("Degraded").is_some() => Some("is degraded"),
        Some(version) if version.upgrading => Some("belongs to a cluster that is upgrading"),
        _ if pool.made_by.is_some() => Some("is the canary pool of a migration"),
        _ => pool.holds("Updating").filter(|_| !is_under_way).map(|_| "is updating"),
    };
    let failed: Vec<_> = nodes.iter().filter(|node| node.update_failure().is_some()).collect();
    findings.extend(busy.map(|state| {
        let reasons = failed.iter().filter_map(|node| {
            Some(format!("{} reports: {}", node.name, brief(node.update_failure()?)))
        });
        let reasons =
            if failed.is_empty() { ".".into() } else { format!(": node {}", some_of(reasons)) };
        let finding = pool_rules::POOL_BUSY
            .finding(format!("{object} {state}{reasons}"), format!("oc describe mcp {name}"));
        finding.about(failed.iter().map(|node| node.object()))
    }));
    findings.extend(too_old(seen, pool, nodes, to));
    findings.extend(passed_over(object.clone(), nodes.iter()));
    if seen.catalog.is_none() {
        let release = seen.cluster_version.as_ref().and_then(|cluster| cluster.version.as_ref());
        let message = format!(
            "The source has no OSImageStream, so it is not known that {} offers {to}.",
            release.map_or("the cluster".into(), |version| format!("release {version}"))
        );
        findings.push(SOURCE_INCOMPLETE.finding(message, "oc get osimagestream cluster -o yaml"));
    }
    if nodes.is_empty() && pool.machine_count != Some(0) {
        let rule = &pool_rules::CHECKED_ONLY;
        findings.push(rule.finding(format!("The source has no node of {object}."), rule.remedy));
    }
    if let Some(owner) = &pool.gitops {
        let message =
            format!("{owner} applies {object}, and would undo a field that Git sets otherwise.");
        let fix = "Take osImageStream, paused and maxUnavailable out of Git for the move, or merge \
                   the commit of `plan --write-manifests DIR` and let `migrate` follow it.";
        findings.push(pool_rules::GITOPS_OWNED.finding(message, fix));
    }
    findings
}

/// The Machine Config Operator has had streams since 4.21, and skips no major version of the OS.
fn too_old(
    seen: &Snapshot,
    pool: &MachineConfigPool,
    nodes: &[Arc<Node>],
    to: &str,
) -> Option<Finding> {
    let release = seen.cluster_version.as_ref().and_then(|cluster| cluster.version.as_deref());
    let is_old =
        |text: &&str| semver::Version::parse(text).is_ok_and(|it| (it.major, it.minor) < (4, 21));
    let release = release.filter(is_old).filter(|_| seen.catalog.is_none());
    let from = nodes.iter().filter_map(|node| node.running()).find(|it| is_older(it, "rhel-9"));
    let cause = match (release, from) {
        _ if pool.is_managed_by_osstream || !is_older("rhel-9", to) => return None,
        (Some(release), _) => format!("is on release {release}, which does not have {to}"),
        (None, from) => format!("has nodes on {}, which cannot go to {to} in one step", from?),
    };
    let fix = "Upgrade the cluster first, to a release whose OSImageStream offers the stream.";
    Some(pool_rules::RELEASE_TOO_OLD.finding(format!("{} {cause}.", pool.object()), fix))
}

/// The finding for those of the nodes that the pool's controller would never get past.
pub(super) fn passed_over<'a>(
    pool: ObjectRef,
    nodes: impl Iterator<Item = &'a Arc<Node>>,
) -> Option<Finding> {
    let idle = nodes.filter(|node| !node.is_updating() && !node.lacks_status());
    let idle: Vec<_> = idle.filter_map(|node| Some((node, node.why_passed_over()?))).collect();
    let (first, _) = idle.first()?;
    let names = some_of(idle.iter().map(|(node, why)| format!("{} ({why})", node.name)));
    let verb = if first.ready && first.unschedulable { "uncordon" } else { "describe node" };
    let finding = rules::NODE_PASSED_OVER.finding(
        format!("{pool} would never update {names}."),
        format!("kubectl {verb} {}", shell_word(&first.name)),
    );
    Some(finding.about(idle.iter().map(|(node, _)| node.object())))
}

/// What moving `worker` under the Machine Config Operator does to the custom pools.
fn beside_worker(seen: &Snapshot, work: &InPlace) -> Vec<Finding> {
    let custom = seen.machine_config_pools.values();
    let custom = custom.filter(|it| ![MASTER, WORKER, ARBITER].contains(&&*it.name));
    let (to, mut findings) = (&work.to, Vec::new());
    for pool in custom.filter(|it| it.made_by.is_none() && !it.is_managed_by_osstream) {
        let object = pool.object();
        let stays = pool.spec_stream.as_ref().or(work.from.as_ref()).filter(|it| is_older(it, to));
        let finding = match (hazards::image_override(seen, pool), stays) {
            (Some(config), _) if pool.spec_stream.is_none() => rules::CANNOT_PIN.finding(
                format!(
                    "{object} cannot be pinned, since {config} sets its image. It will follow \
                     worker, and be rolled onto the extensions image of {to}."
                ),
                rules::CANNOT_PIN.remedy,
            ),
            (None, Some(stream)) => rules::BOOTS_FROM_WORKER.finding(
                format!(
                    "A new machine of {object} that boots with worker's user data will start on \
                     {to}, and then be downgraded to {stream}."
                ),
                rules::BOOTS_FROM_WORKER.remedy,
            ),
            _ => continue,
        };
        findings.push(finding.about([object]));
    }
    findings
}

/// Whether the Node Tuning Operator writes a MachineConfig for the pool.
fn is_tuned(seen: &Snapshot, pool: &MachineConfigPool) -> bool {
    let name = format!("50-nto-{}", pool.name);
    pool.sources.iter().any(|source| **source == *name)
        || seen.host.contains_key(&ObjectRef::cluster_scoped("MachineConfig", name))
}

/// What the move will do besides changing the OS.
fn consequences(seen: &Snapshot, pool: &MachineConfigPool, work: &InPlace) -> Vec<Finding> {
    let (to, from) = (&work.to, work.from.as_deref().unwrap_or_default());
    let (mut findings, layer) = (Vec::new(), seen.layer_of(&pool.name));
    let downgrade = &rules::UNSUPPORTED_DOWNGRADE;
    let accept = format!("Add --accept {}.", downgrade.id);
    if work.is_one_way {
        let message = format!(
            "Going back to {from} is unsupported, so a rollback needs --accept {}.",
            downgrade.id
        );
        findings.push(downgrade.finding(message, "").with_severity(Severity::Info));
    } else if !pool.is_managed_by_osstream && is_older(to, from) {
        let message =
            format!("The Machine Config Operator does not support going from {from} to {to}.");
        findings.push(downgrade.finding(message, accept));
    }
    if !work.followers.is_empty() {
        let message = format!(
            "So that they do not follow, {} will be pinned to {from}.",
            some_of(&work.followers)
        );
        findings.push(rules::FOLLOWERS.finding(message, rules::FOLLOWERS.remedy));
    }
    if &*pool.name == WORKER {
        findings.extend(beside_worker(seen, work));
    }
    if let Some(layer) = layer {
        let message = format!(
            "{} needs a build on {to}, which comes before any node is touched.",
            layer.object
        );
        let fix = format!(
            "osstream build {} --to {} --push IMAGE",
            shell_word(&pool.name),
            shell_word(to)
        );
        findings.push(rules::BUILD.finding(message, fix).about([layer.object.clone()]));
    }
    let Some(canary) = &work.canary_pool else { return findings };
    if let Some(other) = seen.machine_config_pools.get(canary) {
        let message = format!("{} exists, and the canary needs that name.", other.object());
        findings.push(pool_rules::NAME_TAKEN.finding(message, "Delete it, or add --no-canary."));
    }
    if is_tuned(seen, pool) {
        let message = format!(
            "The Node Tuning Operator will be Degraded, and stop tuning, while {canary} selects \
             the MachineConfigs of {}.",
            pool.name
        );
        findings.push(rules::CANARY_TUNING.finding(message, rules::CANARY_TUNING.remedy));
    }
    let rule = &rules::SECOND_REBOOT;
    findings.push(match layer.is_some() && !pool.is_managed_by_osstream {
        true => rule
            .finding(format!("Pool {canary} gets an image of its own, so rejoining costs the canary a second reboot."), rule.remedy)
            .with_severity(Severity::Warning),
        false => rule.finding(format!("The canary moves in pool {canary}, and rejoins with no second reboot."), ""),
    });
    findings
}
