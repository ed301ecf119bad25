//! `-o html`: one page that needs no script, no network and no other file, so that it can be
//! attached to a change request. This crate is internal: its items may change in any release.

mod fleet;
mod map;
mod plan;

use askama::Template;
use osstream_core::migration::Trail;
use osstream_core::plan::{Fleet, PlanReport};
use osstream_core::status::Status;

use crate::fleet::FleetPage;
use crate::map::Map;
use crate::plan::PlanPage;

pub use askama::Error;

/// When a plan was made, and from what.
#[derive(Default)]
pub struct Origin {
    pub made_at: String,
    pub source: String,
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    trails: &'a [Trail],
    notes: &'a [String],
}

fn or_none(number: &Option<u32>) -> String {
    number.map_or("–".into(), |number| number.to_string())
}

#[derive(Template)]
#[template(path = "status.html")]
struct StatusPage<'a> {
    status: &'a Status,
    map: Map<'a>,
    notes: &'a [String],
}

/// `notes` say what was skipped or assumed in reading the source.
pub fn status_page(status: &Status, notes: &[String]) -> Result<String, Error> {
    StatusPage { status, map: Map::of(status), notes }.render().map(visible)
}

/// `status` is that of the clusters whose pools would move.
pub fn plan_page(
    plans: &[PlanReport],
    status: &Status,
    notes: &[String],
    origin: &Origin,
) -> Result<String, Error> {
    PlanPage::new(plans, Map::of(status), notes, origin).render().map(visible)
}

pub fn fleet_page(fleet: &Fleet, origin: &Origin) -> Result<String, Error> {
    FleetPage { fleet, origin, notes: &[] }.render().map(visible)
}

pub fn report_page(trails: &[Trail]) -> Result<String, Error> {
    ReportPage { trails, notes: &[] }.render().map(visible)
}

/// Replaces control and bidirectional characters, which HTML escaping lets through and which can
/// reorder or hide the text around them.
fn visible(page: String) -> String {
    let misleads = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    page.replace(misleads, "\u{fffd}")
}
