//! Everything that `plan` checks. Each module states its rules beside the code that raises them.

pub mod hazards;

use crate::finding::Rule;

/// Every rule, in the order of the docs, under its heading.
pub fn catalog() -> Vec<(&'static str, Vec<&'static Rule>)> {
    vec![("Hosts", hazards::rules())]
}

pub fn rule(id: &str) -> Option<&'static Rule> {
    catalog().into_iter().flat_map(|(_, rules)| rules).find(|rule| rule.id == id)
}
