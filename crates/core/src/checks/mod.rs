//! Everything that `plan` checks. Each module states its rules beside the code that raises them.

pub(crate) mod cluster_api;
pub(crate) mod coverage;
mod evictions;
pub mod hazards;
pub(crate) mod in_place;
mod losses;
mod moving;
mod placement;
pub(crate) mod policy;
pub(crate) mod pool;
mod run;

pub(crate) use evictions::NO_HEADROOM;
pub(crate) use losses::{DOWNTIME, GOES_DOWN, loss_by_eviction};
pub(crate) use placement::leaves_no_place;
pub(crate) use policy::{HEALTH_GATE, IDLE_CANARY};
pub(crate) use run::{IMPLICIT_BUDGET, NOT_AS_READY, REHEARSAL_STALLED};

use crate::finding::{Finding, Rule};
use crate::scene::Scene;

/// Whether every pod can be evicted, finds a place, and loses nothing on the way.
pub fn workloads(scene: &Scene) -> Vec<Finding> {
    let evicted = moving::evicted(scene);
    let (mut findings, lost_claims) = losses::volumes::check(scene, &evicted);
    findings.extend(placement::check(scene, &evicted, &lost_claims));
    findings.extend(evictions::check(scene, &evicted));
    findings.extend(losses::check(scene, &evicted));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// Every rule, in the order of the docs, under its heading.
pub fn catalog() -> Vec<(&'static str, Vec<&'static Rule>)> {
    vec![
        ("Pools", pool::rules()),
        ("Cluster API and versions", cluster_api::rules()),
        ("Moves in place", in_place::rules()),
        ("Placement", placement::rules()),
        ("Evictions", evictions::rules()),
        ("Losses", losses::rules()),
        ("Hosts", hazards::rules()),
        ("Stages, gates and remedies", policy::rules()),
        (
            "The source and the run",
            vec![
                &coverage::SOURCE_INCOMPLETE,
                &coverage::NOT_READABLE,
                &REHEARSAL_STALLED,
                &IMPLICIT_BUDGET,
                &NOT_AS_READY,
            ],
        ),
    ]
}

pub fn rule(id: &str) -> Option<&'static Rule> {
    catalog().into_iter().flat_map(|(_, rules)| rules).find(|rule| rule.id == id)
}
