//! Everything that `plan` checks. Each module states its rules beside the code that raises them.

pub(crate) mod admission;
pub(crate) mod coverage;
mod downtime;
mod evictions;
pub mod hazards;
pub mod images;
pub(crate) mod in_place;
mod losses;
mod moving;
pub(crate) mod operators;
mod placement;
mod platform;
pub(crate) mod policy;
mod profiles;
mod run;
mod starts;
pub(crate) mod surge;
mod waivers;

pub(crate) use downtime::{DOWNTIME, GOES_DOWN, SURGE_ALL, must_serve, went_down};
pub(crate) use evictions::{holds_a_pod, undercount};
pub(crate) use losses::data::unaccepted_data;
pub(crate) use losses::volumes::strands_a_pod;
pub(crate) use losses::{unaccepted_interruption, unaccepted_loss};
pub(crate) use placement::{MOVES_FIRST, leaves_no_place, misplaces_a_pod};
pub(crate) use policy::{HEALTH_GATE, IDLE_CANARY};
pub(crate) use run::{
    IMPLICIT_BUDGET, NOT_AS_READY, OLD_POOL_CHANGED, REHEARSAL_STALLED, ROLLBACK_PENDING,
};

pub use self::waivers::{WaiverError, idle_waivers, parse_waiver, read_waiver};
use crate::finding::{Finding, Rule};
use crate::placement::PlacementInput;
use crate::spec::Plan;

/// Checks that every pod can be evicted and rescheduled, with no downtime or data loss.
pub fn of_plan(input: &PlacementInput, plan: &Plan) -> Vec<Finding> {
    let evicted = moving::evicted(input, plan);
    let (mut findings, lost_claims) = losses::volumes::check(input, &evicted);
    let (of_placement, scheduled) = placement::check(input, plan, &evicted, &lost_claims);
    findings.extend(of_placement);
    findings.extend(evictions::check(input, plan, &evicted, &scheduled));
    findings.extend(operators::check(input, plan, &evicted));
    findings.extend(admission::check(input.snapshot, &evicted));
    findings.extend(starts::check(input, plan, &evicted));
    findings.extend(profiles::check(input, plan, &evicted));
    findings.extend(images::check(input, &evicted));
    findings.extend(losses::check(input, &evicted));
    findings.extend(losses::data::check(input, plan, &evicted));
    losses::check_interruptions(plan, &evicted, &mut findings);
    downtime::check(input, plan, &evicted, &mut findings);
    findings.iter_mut().for_each(|finding| operators::defer_to_owner(input.snapshot, finding));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// Every rule, in the order of the docs, under its heading.
pub fn catalog() -> Vec<(&'static str, Vec<&'static Rule>)> {
    vec![
        ("Pools", crate::pool::rules::rules()),
        ("Cluster API and versions", crate::pool::rules::cluster_api::rules()),
        ("Groups and Karpenter", crate::pool::rules::groups::rules()),
        ("Moves in place", in_place::rules()),
        ("Placement", placement::rules()),
        ("Evictions", evictions::rules()),
        ("Operators", operators::rules()),
        ("Admission", admission::rules()),
        ("Starting and stopping", starts::rules()),
        ("Downtime", downtime::rules()),
        ("Losses", losses::rules()),
        ("Hosts", hazards::rules()),
        ("Workloads on another OS", profiles::rules()),
        ("Images", images::rules()),
        ("Stages, gates and remedies", policy::rules()),
        (
            "The source and the run",
            vec![
                &crate::finding::SOURCE_INCOMPLETE,
                &coverage::NOT_READABLE,
                &ROLLBACK_PENDING,
                &OLD_POOL_CHANGED,
                &REHEARSAL_STALLED,
                &IMPLICIT_BUDGET,
                &NOT_AS_READY,
                &waivers::EXPIRED,
                &waivers::UNUSED,
            ],
        ),
    ]
}

pub fn rule(id: &str) -> Option<&'static Rule> {
    catalog().into_iter().flat_map(|(_, rules)| rules).find(|rule| rule.id == id)
}
