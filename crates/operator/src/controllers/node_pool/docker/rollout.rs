//! Which Docker machines to create, update and remove next. On Cluster API, its own controllers
//! decide that.

use std::cmp::Reverse;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use osstream_api::v1alpha1::{Management, ReplaceStrategy, UpgradeType};
use osstream_core::model::Amount;
use serde_json::json;

use crate::controllers::node_pool::provider::Machine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pace {
    Rolling { surge: usize, unavailable: usize },
    OnDelete,
    InPlace { unavailable: usize },
}

impl Pace {
    pub fn of(management: &Management, wanted: u32) -> Self {
        let amount = |given: Option<IntOrString>, default| {
            Amount::from_json(&json!(given)).unwrap_or(Amount::Count(default))
        };
        if management.upgrade_type == UpgradeType::InPlace {
            let given = management.in_place.clone().unwrap_or_default().max_unavailable;
            return Self::InPlace {
                unavailable: amount(given, 1).rounded_down(wanted).max(1) as _,
            };
        }
        let replace = management.replace.clone().unwrap_or_default();
        let given = replace.rolling_update.unwrap_or_default();
        let surge = amount(given.max_surge, 1).rounded_up(wanted) as usize;
        let unavailable = amount(given.max_unavailable, 0).rounded_down(wanted) as usize;
        match replace.strategy {
            ReplaceStrategy::OnDelete => Self::OnDelete,
            // With both limits at zero nothing could be replaced, so one may be unavailable, as in
            // a Deployment.
            _ if surge == 0 => Self::Rolling { surge, unavailable: unavailable.max(1) },
            _ => Self::Rolling { surge, unavailable },
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Candidate {
    pub machine: Machine,
    /// An administrator or a migration has marked it to be removed first.
    pub is_marked: bool,
    /// Its update in place has begun.
    pub is_updating: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Actions {
    pub create: usize,
    pub update: Vec<String>,
    pub remove: Vec<String>,
}

pub(super) fn next(all: &[Candidate], wanted: usize, pace: Pace) -> Actions {
    let mut staying: Vec<_> = all.iter().filter(|c| !c.machine.is_leaving).collect();
    staying.sort_by_key(|Candidate { machine: m, is_marked, is_updating }| {
        (!is_marked, !is_updating, m.is_ready, m.is_current, Reverse(m.since), m.name.clone())
    });
    let names = |some: &[&Candidate]| some.iter().map(|c| c.machine.name.clone()).collect();
    let ready = |some: &[&Candidate]| some.iter().filter(|c| c.machine.is_ready).count();

    // `old` are the machines that the roll-out replaces; `kept` count towards the pool's size.
    let (old, mut kept): (Vec<_>, Vec<_>) = staying.into_iter().partition(|c| match pace {
        Pace::Rolling { .. } => !c.machine.is_current,
        Pace::OnDelete => !c.machine.is_current && c.is_marked,
        Pace::InPlace { .. } => false,
    });
    let spare: Vec<_> = kept.drain(..kept.len().saturating_sub(wanted)).collect();
    let mut actions =
        Actions { create: wanted - kept.len(), update: Vec::new(), remove: names(&spare) };
    match pace {
        Pace::OnDelete => actions.remove.extend::<Vec<_>>(names(&old)),
        Pace::Rolling { surge, unavailable } => {
            let outdated = all.iter().filter(|c| !c.machine.is_current).count();
            actions.create =
                actions.create.min((wanted + surge).saturating_sub(kept.len() + outdated));
            let least = wanted.saturating_sub(unavailable);
            // Unready machines are removed no faster than ready ones, since they may only be
            // unreachable for a moment.
            let may_go = (old.len() + ready(&kept)).saturating_sub(least);
            let mut ready_spare = (ready(&old) + ready(&kept)).saturating_sub(least);
            let going = old.iter().filter(|c| {
                let may = !c.machine.is_ready || ready_spare > 0;
                ready_spare -= usize::from(may && c.machine.is_ready);
                may
            });
            actions.remove.extend(going.take(may_go).map(|c| c.machine.name.clone()));
        }
        Pace::InPlace { unavailable } => {
            let is_waiting = |c: &&&Candidate| !c.machine.is_current && !c.is_updating;
            let is_down = |c: &&&Candidate| c.is_updating || !c.machine.is_ready;
            let down =
                kept.iter().filter(is_down).filter(|c| !is_waiting(c)).count() + actions.create;
            let waiting = kept.iter().filter(is_waiting);
            let (unready, ready): (Vec<&Candidate>, Vec<_>) =
                waiting.partition(|c| !c.machine.is_ready);
            actions.update = names(&[unready, ready].concat());
            actions.update.truncate(unavailable.saturating_sub(down));
        }
    }
    actions
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One word for each machine: `o`ld or `n`ew, and `-` unready, `!` marked, `x` leaving,
    /// `^` updating. Machines are named by position.
    fn fleet(words: &str) -> Vec<Candidate> {
        let candidate = |(index, word): (usize, &str)| Candidate {
            machine: Machine {
                name: index.to_string(),
                is_current: word.contains('n'),
                is_ready: !word.contains('-'),
                is_leaving: word.contains('x'),
                ..Machine::default()
            },
            is_marked: word.contains('!'),
            is_updating: word.contains('^'),
        };
        words.split_whitespace().enumerate().map(candidate).collect()
    }

    const USUAL: Pace = Pace::Rolling { surge: 1, unavailable: 0 };
    const IN_PLACE: Pace = Pace::InPlace { unavailable: 1 };

    #[test]
    fn the_next_actions() {
        for (words, wanted, pace, create, update, remove) in [
            ("", 3, USUAL, 3, "", ""),
            ("n n! n-", 2, USUAL, 0, "", "1"),
            ("n n n-", 2, USUAL, 0, "", "2"),
            ("o o o", 3, USUAL, 1, "", ""),
            ("o o o n-", 3, USUAL, 0, "", ""),
            ("o o! o n", 3, USUAL, 0, "", "1"),
            ("ox o o n", 3, USUAL, 0, "", ""),
            ("o o o o-", 3, USUAL, 0, "", "3"),
            ("n n n o-", 3, USUAL, 0, "", "3"),
            ("o- o- o-", 3, USUAL, 1, "", ""),
            ("o o n", 0, USUAL, 0, "", "201"),
            ("o o o", 3, Pace::Rolling { surge: 0, unavailable: 2 }, 0, "", "01"),
            ("o o o", 3, Pace::OnDelete, 0, "", ""),
            ("o o! n!", 3, Pace::OnDelete, 1, "", "1"),
            ("o o o", 3, IN_PLACE, 0, "0", ""),
            ("o^ o o", 3, IN_PLACE, 0, "", ""),
            ("n- o o", 3, IN_PLACE, 0, "", ""),
            ("o! o o-", 3, IN_PLACE, 0, "2", ""),
            ("o o", 3, IN_PLACE, 1, "", ""),
        ] {
            let actions = next(&fleet(words), wanted, pace);
            let found = (actions.create, &*actions.update.concat(), &*actions.remove.concat());
            assert_eq!(found, (create, update, remove), "{words} to {wanted}");
        }
    }

    #[test]
    fn every_roll_out_ends_within_its_bounds() {
        for (wanted, surge, unavailable) in (0..64).map(|n| (n / 16 + 1, n / 4 % 4, n % 4)) {
            let given = json!({"maxSurge": surge, "maxUnavailable": unavailable});
            let management = serde_json::from_value(json!({"replace": {"rollingUpdate": given}}));
            let pace = Pace::of(&management.unwrap(), wanted as u32);
            let down = unavailable.max(usize::from(surge == 0));
            let mut all = fleet(&"o ".repeat(wanted));
            for turn in 0..8 * wanted {
                let actions = next(&all, wanted, pace);
                for Candidate { machine, .. } in &mut all {
                    machine.is_leaving |= actions.remove.contains(&machine.name);
                }
                all.extend(fleet(&"n- ".repeat(actions.create)));
                let serving = all.iter().filter(|c| c.machine.is_ready && !c.machine.is_leaving);
                assert!(
                    serving.count() + down >= wanted && all.len() <= wanted + surge,
                    "{pace:?}"
                );

                // One thing happens in each turn: a machine goes, or one becomes ready.
                match all.iter().position(|c| c.machine.is_leaving).filter(|_| turn % 2 == 0) {
                    Some(gone) => drop(all.remove(gone)),
                    None => {
                        let starting = all.iter_mut().find(|c| !c.machine.is_ready);
                        starting.into_iter().for_each(|c| c.machine.is_ready = true);
                    }
                }
                all.iter_mut().enumerate().for_each(|(n, c)| c.machine.name = n.to_string());
            }
            assert_eq!(all.len(), wanted, "{pace:?}");
            assert!(all.iter().all(|c| c.machine.is_current && c.machine.is_ready), "{pace:?}");
        }
    }
}
