//! What the LimitRanger and ResourceQuota admission plugins make of a new pod.

use super::{Refusal, next_launch};
use crate::checks::moving::kubectl;
use crate::model::launch::{AMOUNT_NAMES, Amounts, Bounds, Container};
use crate::model::{Pod, Quota, Snapshot};

/// `moving` is how many pods like this one are replaced.
pub(super) fn refusal(seen: &Snapshot, pod: &Pod, moving: usize) -> Option<Refusal> {
    let namespace = &pod.key.namespace;
    let ranges: Vec<_> = seen.limit_ranges_in(namespace).collect();
    let quotas: Vec<_> = seen.quotas_in(namespace).filter(|it| it.applies_to(&pod.shape)).collect();
    if ranges.is_empty() && quotas.is_empty() {
        return None;
    }
    let mut containers = next_launch(seen, pod).containers.clone();
    for container in &mut containers {
        fill(&mut container.requests, container.limits);
        for range in &ranges {
            fill(&mut container.limits, range.container.default_limit);
            fill(&mut container.requests, range.container.default_request);
        }
    }
    let set_resources = format!("set its resources with `{}`", kubectl("edit", &pod.subject()));
    let (requests, limits) =
        (total(&containers, |it| it.requests), total(&containers, |it| it.limits));
    for range in ranges.iter().filter(|_| !containers.is_empty()) {
        let of_container =
            containers.iter().find_map(|it| breach(&range.container, it.requests, it.limits));
        let why = (of_container.map(|why| format!("{why} for a container")))
            .or_else(|| Some(format!("{} for a pod", breach(&range.pod, requests, limits)?)));
        if let Some(why) = why {
            return Some(Refusal(
                range.object(),
                why,
                format!("{set_resources}, or relax the range"),
            ));
        }
    }
    quotas.into_iter().find_map(|quota| {
        if let Some(name) = unstated(quota, &containers, &pod.launch.containers) {
            let why = format!("counts {name}, which a container does not set");
            let fix = format!("{set_resources}, or give the namespace a LimitRange with defaults");
            return Some(Refusal(quota.object(), why, fix));
        }
        let name = exceeded(quota, pod, [requests, limits], moving as i64)?;
        let fix = format!("raise it: {}", kubectl("edit", &quota.object()));
        Some(Refusal(
            quota.object(),
            format!("has too little of {name} left, even without the old pods"),
            fix,
        ))
    })
}

fn fill(own: &mut Amounts, defaults: Amounts) {
    *own = [0, 1].map(|at| own[at].or(defaults[at]));
}

/// The sum over the containers that run together, or the largest init container's if that is more.
fn total(containers: &[Container], of: fn(&Container) -> Amounts) -> Amounts {
    [0, 1].map(|at| {
        let amounts = |is_init| {
            containers.iter().filter(move |it| it.is_init == is_init).filter_map(|it| of(it)[at])
        };
        amounts(false).reduce(i64::saturating_add).max(amounts(true).max())
    })
}

fn breach(bounds: &Bounds, requests: Amounts, limits: Amounts) -> Option<String> {
    AMOUNT_NAMES.into_iter().enumerate().find_map(|(at, name)| {
        let (request, limit) = (requests[at], limits[at]);
        let is_too_far_apart = |ratio: i64| {
            request.zip(limit).is_none_or(|(low, high)| {
                i128::from(high) * 1000 > i128::from(low) * i128::from(ratio)
            })
        };
        if bounds.min[at].is_some_and(|min| request < Some(min)) {
            Some(format!("asks for a higher {name} request"))
        } else if bounds.max[at]
            .is_some_and(|max| limit.is_none_or(|it| it > max) || request > Some(max))
        {
            Some(format!("asks for a lower {name} limit"))
        } else if bounds.default_limit[at].is_some() && request > limit {
            Some(format!("sets a default {name} limit that is below the request"))
        } else {
            bounds.ratio[at]
                .is_some_and(is_too_far_apart)
                .then(|| format!("asks for a {name} limit closer to the request"))
        }
    })
}

/// Which amount a quota's name counts: requests or limits, and the place in [`Amounts`].
fn counted(name: &str) -> Option<(bool, usize)> {
    let resource = name.trim_start_matches("requests.").trim_start_matches("limits.");
    Some((name.starts_with("limits."), AMOUNT_NAMES.iter().position(|it| *it == resource)?))
}

/// A quota on CPU or memory needs it stated by every container. If the running pod states it, a
/// webhook may add it to the next one too.
fn unstated<'a>(quota: &'a Quota, next: &[Container], running: &[Container]) -> Option<&'a str> {
    let is_unstated = |name: &&str| {
        let Some((is_limit, at)) = counted(name) else { return false };
        let lacks =
            |it: &Container| it.limits[at].is_none() && (is_limit || it.requests[at].is_none());
        next.iter().any(lacks) && running.iter().any(lacks)
    };
    quota.room.0.keys().map(|name| &**name).find(is_unstated)
}

/// A limit that is exceeded already, or will be once the replacements ask for more than the old pods.
fn exceeded<'a>(
    quota: &'a Quota,
    pod: &Pod,
    [requests, limits]: [Amounts; 2],
    moving: i64,
) -> Option<&'a str> {
    let running = &pod.launch.containers;
    let before = [
        total(running, |it| [0, 1].map(|at| it.requests[at].or(it.limits[at]))),
        total(running, |it| it.limits),
    ];
    let grows_too_much = |name: &str, room: i64| {
        let (is_limit, at) = counted(name)?;
        let next = (if is_limit { limits } else { requests })[at]?;
        let growth = next - before[usize::from(is_limit)][at].unwrap_or(0);
        Some(growth > 0 && growth.saturating_mul(moving) > room)
    };
    let is_exceeded = |(name, room): &(&crate::model::Name, &i64)| {
        (**room < 0 && Quota::charge(name, &pod.shape) > 0)
            || grows_too_much(name, **room) == Some(true)
    };
    quota.room.0.iter().find(is_exceeded).map(|(name, _)| &**name)
}
