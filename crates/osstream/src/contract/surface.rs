//! Commands, flags, fields and exit codes in one form, so that one rule decides whether a change is
//! compatible.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub type Words = BTreeSet<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surface(pub BTreeMap<String, Item>);

/// One thing that users can name.
#[serde_with::apply(
    Words => #[serde(skip_serializing_if = "BTreeSet::is_empty")],
    BTreeSet => #[serde(skip_serializing_if = "BTreeSet::is_empty")],
    BTreeMap => #[serde(skip_serializing_if = "BTreeMap::is_empty")],
    Option => #[serde(skip_serializing_if = "Option::is_none")],
)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Item {
    /// What users may rely on. None may be removed.
    offers: Words,
    /// What users must satisfy or cope with. None may be added.
    demands: Words,
    /// The only values that it takes, if it has such a list.
    pub values: Option<Words>,
    /// Bounds, named `min…` or `max…`. They may only widen.
    pub limits: BTreeMap<String, f64>,
    /// The smallest sets of other arguments with which it is accepted.
    pub needs: BTreeSet<Words>,
    /// The items that it cannot be given with.
    pub conflicts: Words,
}

impl Item {
    pub fn offer(&mut self, what: &str, value: impl Display) {
        self.offers.insert(format!("{what} {value}"));
    }

    pub fn demand(&mut self, what: &str, value: impl Display) {
        self.demands.insert(format!("{what} {value}"));
    }

    /// For a property that may be neither removed nor added.
    pub fn fix(&mut self, what: &str, value: impl Display) {
        self.offer(what, &value);
        self.demand(what, &value);
    }

    fn breaks(&self, old: &Self, released: &Surface) -> Vec<String> {
        let mut breaks = Vec::new();
        breaks.extend(old.offers.difference(&self.offers).map(|what| format!("lost {what}")));
        breaks.extend(self.demands.difference(&old.demands).map(|what| format!("gained {what}")));
        match (&old.values, &self.values) {
            (Some(old), Some(new)) => {
                breaks.extend(old.difference(new).map(|value| format!("lost value {value}")));
            }
            (None, Some(_)) => breaks.push("gained a list of values".into()),
            (_, None) => {}
        }
        for (name, new) in &self.limits {
            let is_tighter = |old| if name.starts_with("min") { new > old } else { new < old };
            if old.limits.get(name).is_none_or(is_tighter) {
                breaks.push(format!("tightened {name} to {new}"));
            }
        }
        let refused = old.needs.iter().filter(|old| !self.needs.iter().any(|n| n.is_subset(old)));
        breaks.extend(refused.map(|given| format!("needs more than {given:?}")));
        // A conflict with a new argument breaks nobody, since no existing command line has it.
        let clashes = self.conflicts.difference(&old.conflicts);
        let clashes = clashes.filter(|other| released.0.contains_key(*other));
        breaks.extend(clashes.map(|other| format!("conflicts with {other}")));
        breaks
    }
}

impl Surface {
    pub fn item(&mut self, name: String) -> &mut Item {
        self.0.entry(name).or_default()
    }

    /// Each way in which a user of `released` would find this one broken.
    pub fn breaks(&self, released: &Self) -> Vec<String> {
        let of_item = |(name, old): (&String, &Item)| match self.0.get(name) {
            Some(new) => new.breaks(old, released).iter().map(|b| format!("{name}: {b}")).collect(),
            None => vec![format!("{name}: is gone")],
        };
        released.0.iter().flat_map(of_item).collect()
    }
}

/// One line for each item, so that a diff shows what a release adds.
impl Display for Surface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{}", serde_json::json!(line)))
    }
}

impl FromStr for Surface {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.lines().map(serde_json::from_str::<(String, Item)>).collect::<Result<_, _>>().map(Self)
    }
}
