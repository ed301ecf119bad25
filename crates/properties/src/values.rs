//! Quantities, selectors, and the durations, stages and windows of a policy.

use std::fmt::Debug;

use jiff::{SignedDuration, Timestamp};
use num_bigint::BigUint;
use osstream_core::model::{Amount, Operator, Requirement, Selector};
use osstream_core::policy::{Seconds, Stage, Window, Windows};
use osstream_core::quantity::parse_milli;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The parser accepts exactly Kubernetes' grammar, and agrees with arbitrary-precision arithmetic.
pub fn quantity(text: &str) {
    /// Beyond this the exact amount takes too long to compute.
    const LARGEST_EXPONENT: u32 = 1000;
    let found = parse_milli(text);
    let grammar = grammar!(r"\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?");
    let Some(parts) = grammar.captures(text.trim()) else { return assert_eq!(found, None) };
    let Ok(exponent) = parts.get(4).map_or(Ok(0), |e| e.as_str().parse::<i32>()) else { return };
    let found = BigUint::from(found.expect("it is a quantity"));
    if exponent.unsigned_abs() > LARGEST_EXPONENT {
        return;
    }
    let place = |at, among: &str| parts.get(at).map(|s| among.find(s.as_str()).unwrap() as i32);
    let (whole, fraction) = parts[1].split_once('.').unwrap_or((&parts[1], ""));
    let digits: BigUint = format!("{whole}{fraction}").parse().unwrap();
    let tens = exponent + 3 * (place(3, "num kMGTPE").unwrap_or(3) - 2) - fraction.len() as i32;
    let power = |tens: i32| BigUint::from(10u8).pow(tens.max(0) as u32);
    let amount = (&digits << (10 * place(2, " KMGTPE").unwrap_or(0))) * power(tens);
    let exact = ((amount + power(-tens) - 1u8) / power(-tens)).min(u128::MAX.into());
    if digits < power(20) {
        assert_eq!(found, exact);
    } else {
        assert!(exact <= found && found <= &exact + &exact / power(19) + 1u8, "{found} {exact}");
    }
}

/// The parser agrees with a grammar of kubectl's `-l`, and a selector survives being stored.
pub fn selector(text: &str) {
    let found = text.parse::<Selector>().ok();
    if let Some(selector) = &found {
        assert_is_stored_whole(selector);
    }
    // The grammar knows only the white space of ASCII.
    if text.is_ascii() {
        assert_eq!(found, requirements(text).map(Selector));
    }
}

fn requirements(text: &str) -> Option<Vec<Requirement>> {
    let grammar = grammar!(concat!(
        r"\s*(?:!\s*(?<absent>[\w./-]+)|(?<key>[\w./-]+)(?:",
        r"\s*(?<sign>==?|!=)\s*(?<value>[\w.-]*)|\s*(?<order>[<>])\s*(?<number>[+-]?\d+)|",
        r"\s+(?<word>in|notin)\s*\((?<set>\s*[\w.-]*\s*(?:,\s*[\w.-]*\s*)*)\)",
        r")?)\s*(?:,(?<rest>(?s).*))?",
    ));
    let parts = grammar.captures(text)?;
    let first = |names: &[&str]| names.iter().find_map(|name| Some(parts.name(name)?.as_str()));
    let operator = match first(&["sign", "order", "word"]) {
        None if parts.name("absent").is_some() => Operator::DoesNotExist,
        None => Operator::Exists,
        Some("!=" | "notin") => Operator::NotIn,
        Some(">") => Operator::Gt,
        Some("<") => Operator::Lt,
        Some(_) => Operator::In,
    };
    first(&["number"]).map(str::parse::<i64>).transpose().ok()?;
    let values = first(&["value", "number", "set"]).into_iter().flat_map(|all| all.split(','));
    let values = values.map(|value| value.trim().into()).collect();
    let requirement = Requirement { key: first(&["absent", "key"])?.into(), operator, values };
    Some([vec![requirement], first(&["rest"]).map_or(Some(vec![]), requirements)?].concat())
}

/// A flag's value survives being stored in a record, and a window recurs and lasts at most a day.
pub fn schedule(text: &str) {
    text.parse::<Seconds>().iter().for_each(assert_is_stored_whole);
    text.parse::<Amount>().iter().for_each(assert_is_stored_whole);
    text.parse::<Stage>().iter().for_each(assert_is_stored_whole);
    let Ok(window) = text.parse::<Window>() else { return };
    assert_is_stored_whole(&window);
    let (windows, hours) = (Windows(vec![window]), SignedDuration::from_hours);
    // Before the clock changes of both hemispheres.
    for start in ["2027-03-06T00:00:00Z", "2027-09-25T00:00:00Z"] {
        let mut now: Timestamp = start.parse().unwrap();
        for _ in 0..8 {
            let opening = windows.at_or_after(now).expect("it opens again");
            assert!(opening.start < now + hours(15 * 24) && now < opening.end);
            assert!(opening.start < opening.end && opening.end <= opening.start + hours(26));
            assert_eq!(windows.at_or_after(opening.start), Some(opening.clone()));
            now = opening.end;
        }
    }
}

fn assert_is_stored_whole<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let stored = serde_json::to_string(value).unwrap();
    assert_eq!(&serde_json::from_str::<T>(&stored).expect(&stored), value);
}
