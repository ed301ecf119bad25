//! Whether the API server will admit the pod that replaces an evicted one.

mod resources;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::moving::{Pods, Workloads, kubectl, with_pods};
use crate::finding::{Finding, Rule, Severity};
use crate::model::launch::SecurityLevel;
use crate::model::{
    Coverage, Eviction, ExcerptKind, Hook, Key, Kind, Launch, ObjectRef, Pod, Snapshot,
};
use crate::text::{count, some_of};

pub(super) static REFUSED: Rule = Rule {
    id: "pod-not-admitted",
    severity: Severity::Blocker,
    title: "A replacement would be refused",
    meaning: "Admission judges a pod only when it is created, so a rule that came later has never \
              met the running pods. Here a ResourceQuota, a LimitRange, a missing ServiceAccount \
              or PriorityClass, or a fail-closed webhook without pods refuses new ones. On a live \
              cluster, the API server is also asked in a dry run, as you.",
    remedy: "Make the workload meet the rule, or relax the rule.",
};

pub(crate) static POD_SECURITY: Rule = Rule {
    id: "pod-security",
    severity: Severity::Blocker,
    title: "A replacement would break its namespace's Pod Security level",
    meaning: "The namespace enforces a level that the running pod does not meet. Files do not \
              show the API server's exemptions, so a dry run overrules this.",
    remedy: "Make the pod meet the level, or lower the level.",
};

pub(super) static EVICTION_REFUSED: Rule = Rule {
    id: "eviction-refused",
    severity: Severity::Blocker,
    title: "A webhook refuses the eviction",
    meaning: "A dry run of the eviction was denied, and not by a budget. Some operators deny it \
              and then move the pod themselves, but osstream does not know that of this one.",
    remedy: "Do what its message says. If asking is what starts the move, accept this: the drain \
             keeps asking.",
};

static DEADLOCK: Rule = Rule {
    id: "webhook-deadlock",
    severity: Severity::Blocker,
    title: "A webhook would refuse its own replacement",
    meaning: "The webhook fails closed, covers its own pods, and would have none that is ready. \
              No pod that it covers could then be created, until someone deletes the webhook.",
    remedy: "Run two replicas under a budget, or exempt its own namespace from the webhook.",
};

static UNCHECKED: Rule = Rule {
    id: "admission",
    severity: Severity::Unchecked,
    title: "Admission was not tried",
    meaning: "Only the API server can tell what a webhook or an admission policy answers. `plan` \
              asks it in a dry run, given a live cluster and the rights to create and evict pods, \
              for the pods of built-in controllers. The finding lists what was neither asked nor read.",
    remedy: "Plan against the live cluster, with those rights.",
};

pub(super) fn rules() -> Vec<&'static Rule> {
    vec![&REFUSED, &POD_SECURITY, &EVICTION_REFUSED, &DEADLOCK, &UNCHECKED]
}

/// The object that refuses a pod, why, and the fix.
struct Refusal(ObjectRef, String, String);

pub(super) fn check(seen: &Snapshot, evicted: &Workloads) -> Vec<Finding> {
    let hooks: Vec<_> = hooks(seen).map(|(of, hook)| (of, hook, is_dead(seen, hook))).collect();
    let (mut findings, mut untried, mut untried_hooks) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (subject, pods) in evicted {
        let Some(pod) = pods.iter().find(|pod| pod.is_available()) else { continue };
        let answers = seen.dry_runs.get(subject).cloned().unwrap_or_default();
        let is_replaced = seen.must_come_back(pod);
        let hooks = || hooks.iter().filter(|(_, hook, _)| hook.matches(seen, pod));
        let dead =
            hooks().find(|(_, hook, is_dead)| *is_dead && (is_replaced || hook.sees_evictions));
        let refusal = (dead.map(|(of, hook, _)| unanswered(of, hook)))
            .or_else(|| is_replaced.then(|| refusal(seen, pods, pod)).flatten());
        let about = |finding: Finding| finding.about(with_pods(subject, pods));
        match (refusal, &answers.create) {
            (Some(Refusal(by, why, fix)), _) => {
                let message = format!("new pods of {subject} would be refused: {by} {why}");
                findings.push(about(REFUSED.finding(message, fix)).about([by]));
            }
            (None, Some(Err(answer))) => {
                let message =
                    format!("the API server refused a new pod of {subject} in a dry run: {answer}");
                findings.push(about(REFUSED.finding(message, REFUSED.remedy)));
            }
            (None, None) if is_replaced => {
                findings.extend(pod_security(seen, subject, pod).map(about))
            }
            _ => {}
        }
        if let Some(Err(answer)) = &answers.evict
            && matches!(seen.eviction_of(pod), Eviction::Plain)
            && !pod.is_of_node()
        {
            let message =
                format!("the eviction of pod {} was refused in a dry run: {answer}", pod.key);
            findings.push(about(EVICTION_REFUSED.finding(message, EVICTION_REFUSED.remedy)));
        }
        let is_created_untried = is_replaced && answers.create.is_none();
        let is_untried = |hook: &Hook| {
            (hook.sees_creations && is_created_untried)
                || (hook.sees_evictions && answers.evict.is_none())
        };
        untried_hooks.extend(hooks().filter(|(_, hook, _)| is_untried(hook)).map(|(of, ..)| *of));
        untried.extend(is_created_untried.then_some(&***pod));
    }
    findings.extend(unchecked(seen, &untried, &untried_hooks));
    findings
}

fn hooks(seen: &Snapshot) -> impl Iterator<Item = (&ObjectRef, &Hook)> {
    seen.api_extensions.values().flat_map(|it| it.hooks.iter().map(|hook| (&it.object, hook)))
}

/// Whether the hook fails every request that it gets, because no ready pod is behind its Service.
fn is_dead(seen: &Snapshot, hook: &Hook) -> bool {
    let Some(key) = hook.service.as_ref().filter(|_| hook.fails_closed && !hook.has_conditions)
    else {
        return false;
    };
    let is_read = |kind| seen.coverage(kind).includes(&key.namespace);
    match seen.services.get(key) {
        Some(service) if service.selector.is_empty() => false,
        Some(service) => {
            is_read(Kind::Pod) && !seen.pods().any(|pod| pod.is_available() && service.selects(pod))
        }
        None => is_read(Kind::Service),
    }
}

fn unanswered(configuration: &ObjectRef, hook: &Hook) -> Refusal {
    let service = hook.service.clone().unwrap_or_default();
    let why = format!("fails closed, and no ready pod is behind its Service {service}");
    let fix =
        format!("get the webhook running: {}", kubectl("describe", &service.of_kind("Service")));
    Refusal(configuration.clone(), why, fix)
}

/// What the next pod of this one's controller is made from, or else the pod's own.
pub(super) fn next_launch<'a>(seen: &'a Snapshot, pod: &'a Pod) -> &'a Arc<Launch> {
    let controller = pod.owner.as_ref().and_then(|owner| seen.workloads.get(&owner.controller));
    controller.and_then(|it| it.template.as_ref()).map_or(&pod.launch, |template| &template.launch)
}

fn refusal(seen: &Snapshot, pods: &Pods, pod: &Pod) -> Option<Refusal> {
    let missing = |object: ObjectRef| {
        (!seen.excerpts.contains_key(&object)).then(|| {
            let fix = format!("create {object} again, or take its name out of the pod template");
            Refusal(object, "does not exist".into(), fix)
        })
    };
    // Every namespace has an account, so one that shows none was not collected.
    let account = || {
        let (kind, name) =
            (ExcerptKind::SERVICE_ACCOUNT.kind, next_launch(seen, pod).service_account.clone()?);
        seen.excerpts_of(kind, Some(&pod.key.namespace)).next()?;
        missing(pod.key.sibling(name).of_kind(kind))
    };
    let class = || {
        let name = pod.shape.priority_class.clone().filter(|name| !name.starts_with("system-"))?;
        let is_read = *seen.coverage(Kind::PriorityClass) == Coverage::Complete;
        missing(ObjectRef::cluster_scoped(ExcerptKind::PRIORITY_CLASS.kind, name))
            .filter(|_| is_read)
    };
    account().or_else(class).or_else(|| resources::refusal(seen, pod, pods.len()))
}

/// Judges the running pod, which shows what mutating admission adds to its template.
fn pod_security(seen: &Snapshot, subject: &ObjectRef, pod: &Pod) -> Option<Finding> {
    const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
    let (broken, how) = pod.launch.breach?;
    let level = seen.namespaces.get(&pod.key.namespace)?.labels.get(ENFORCE)?;
    let enforced = match &**level {
        "baseline" => SecurityLevel::Baseline,
        "restricted" => SecurityLevel::Restricted,
        _ => return None,
    };
    let namespace = Key::new("", pod.key.namespace.clone()).of_kind("Namespace");
    let message = format!(
        "new pods of {subject} would be refused: {namespace} enforces the Pod Security level {level}, and the pod {how}"
    );
    let fix = format!(
        "make it meet the level with `{}`, or lower the namespace's {ENFORCE}",
        kubectl("edit", subject)
    );
    (broken <= enforced && next_launch(seen, pod).breach.is_some_and(|(it, _)| it <= enforced))
        .then(|| POD_SECURITY.finding(message, fix))
}

/// For a workload that would have no ready pod: the finding if nothing could then create one.
pub(super) fn deadlock(seen: &Snapshot, pod: &Pod) -> Option<Finding> {
    let subject = pod.subject();
    let (configuration, _) = hooks(seen).find(|(_, hook)| {
        let service = hook.service.as_ref().and_then(|key| seen.services.get(key));
        service.is_some_and(|service| {
            let is_other =
                |it: &Arc<Pod>| it.is_available() && service.selects(it) && it.subject() != subject;
            hook.fails_closed
                && hook.sees_creations
                && !hook.has_conditions
                && service.selects(pod)
                && hook.matches(seen, pod)
                && !seen.pods().any(is_other)
        })
    })?;
    let message = format!(
        "{subject} serves {configuration}, which fails closed and would refuse its replacement once it is down"
    );
    Some(DEADLOCK.finding(message, DEADLOCK.remedy).about([subject, configuration.clone()]))
}

/// `untried` has a pod of each workload whose replacement was not tried in a dry run.
fn unchecked(seen: &Snapshot, untried: &[&Pod], hooks: &BTreeSet<&ObjectRef>) -> Option<Finding> {
    let any = |holds: fn(&Pod) -> bool| untried.iter().any(|pod| holds(pod));
    let kinds = [
        (Kind::Quota, "ResourceQuotas", any(|_| true)),
        (Kind::LimitRange, "LimitRanges", any(|_| true)),
        (Kind::Namespace, "Namespaces", any(|pod| pod.launch.breach.is_some())),
        (Kind::ServiceAccount, "ServiceAccounts", any(|pod| pod.launch.service_account.is_some())),
        (Kind::PriorityClass, "PriorityClasses", any(|pod| pod.shape.priority_class.is_some())),
        (Kind::Hook, "webhooks", any(|_| true)),
    ];
    let unread = kinds
        .into_iter()
        .filter(|(kind, _, matters)| *matters && *seen.coverage(*kind) != Coverage::Complete);
    let mut unread: Vec<_> = unread.map(|(_, name, _)| name).collect();
    unread.extend(
        any(|pod| pod.launch.containers.is_empty()).then_some("images or security contexts"),
    );
    let mut parts = Vec::new();
    if !unread.is_empty() {
        parts.push(format!("the source shows no {}", unread.join(", ")));
    }
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    hooks.iter().for_each(|hook| {
        by_kind.entry(hook.kind.ends_with("Policy")).or_default().push(&hook.name)
    });
    parts.extend(by_kind.into_iter().map(|(is_policy, names)| {
        let noun = if is_policy { "admission rule" } else { "webhook" };
        format!("no dry run asked {}: {}", count(names.len(), noun), some_of(names))
    }));
    (!parts.is_empty()).then(|| UNCHECKED.finding(parts.join("; "), UNCHECKED.remedy))
}
