//! The page of a fleet, or of one cluster's findings by team.

use askama::Template;
use osstream_core::plan::{Fleet, Row, Verdict};

use crate::Origin;
use crate::plan::{clock, title_of};

#[derive(Template)]
#[template(path = "fleet.html")]
pub struct FleetPage<'a> {
    pub fleet: &'a Fleet,
    pub origin: &'a Origin,
    pub notes: &'a [String],
}

impl FleetPage<'_> {
    /// Those that need work come first.
    fn rows(&self) -> Vec<&Row> {
        let mut rows: Vec<_> = self.fleet.rows.iter().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.verdict));
        rows
    }

    fn pools(&self) -> [(Verdict, usize); 3] {
        let with = |verdict| self.fleet.rows.iter().filter(|row| row.verdict == verdict).count();
        [Verdict::Blocked, Verdict::Incomplete, Verdict::Ready].map(|it| (it, with(it)))
    }
}
