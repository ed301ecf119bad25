//! Maintenance windows: hours of the week on a local clock.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::Error;

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// How many days to search for an opening, starting yesterday. A weekly window that a daylight
/// saving change skips comes again within two weeks.
const DAYS_SEARCHED: usize = 17;

/// `Mon-Fri 22:00-04:00 Europe/Berlin`. The days are those on which it opens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Window {
    text: String,
    /// From Monday.
    days: [bool; 7],
    opens: Time,
    closes: Time,
    zone: TimeZone,
}

impl Window {
    /// The opening that holds `now`, or else the next.
    fn at_or_after(&self, now: Timestamp) -> Option<Range<Timestamp>> {
        let yesterday = self.zone.to_datetime(now).date().yesterday().ok()?;
        (yesterday.series(1.day()).take(DAYS_SEARCHED))
            .filter_map(|date| self.opening_on(date))
            .find(|opening| now < opening.end)
    }

    fn opening_on(&self, date: Date) -> Option<Range<Timestamp>> {
        self.days.get(date.weekday().to_monday_zero_offset() as usize).filter(|day| **day)?;
        let last_day = if self.closes <= self.opens { date.tomorrow().ok()? } else { date };
        let opens = self.first_time_at(date.to_datetime(self.opens))?;
        let closes = self.first_time_at(last_day.to_datetime(self.closes))?;
        (opens < closes).then_some(opens..closes)
    }

    /// When the local clock first shows this time, or jumps over it.
    fn first_time_at(&self, time: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(time);
        let earlier = candidates.earlier().ok()?;
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

impl FromStr for Window {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let words: Vec<_> = text.split_whitespace().collect();
        let at = words.iter().position(|word| word.contains(':')).ok_or(Error::BadWindow)?;
        let (days, rest) = words.split_at(at);
        let (hours, zone) = match rest {
            [hours] => (hours, "UTC"),
            [hours, zone] => (hours, *zone),
            _ => return Err(Error::BadWindow),
        };
        let (opens, closes) = hours.split_once(['-', '–']).ok_or(Error::BadWindow)?;
        // Use the bundled time zone data, so that the command line and the operator always agree.
        let zone = TimeZoneDatabase::bundled()
            .get(zone)
            .map_err(|_| Error::UnknownTimeZone(zone.into()))?;
        Ok(Self {
            text: words.join(" "),
            days: read_days(&days.join(","))?,
            opens: read_time(opens).filter(|_| opens != "24:00").ok_or(Error::BadWindow)?,
            closes: read_time(closes).ok_or(Error::BadWindow)?,
            zone,
        })
    }
}

fn read_time(text: &str) -> Option<Time> {
    let (hour, minute) = text.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    match (hour.parse().ok()?, minute.parse().ok()?) {
        (24, 0) => Some(Time::midnight()),
        (hour, minute) => Time::new(hour, minute, 0, 0).ok(),
    }
}

fn read_days(text: &str) -> Result<[bool; 7], Error> {
    if text.is_empty() || text.eq_ignore_ascii_case("daily") {
        return Ok([true; 7]);
    }
    let day = |name: &str| {
        let start = name.to_ascii_lowercase();
        (DAYS.iter().position(|day| start.len() >= 3 && day.starts_with(&start)))
            .ok_or_else(|| Error::UnknownDay(name.into()))
    };
    let mut days = [false; 7];
    for part in text.split(',').filter(|part| !part.is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    days.contains(&true).then_some(days).ok_or(Error::BadWindow)
}

impl TryFrom<String> for Window {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        window.text
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A move may proceed while any window is open, and at any time if there are no windows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Windows(pub Vec<Window>);

impl Windows {
    /// The opening that contains `now`, or else the next one. `None` if there are no windows.
    pub fn at_or_after(&self, now: Timestamp) -> Option<Range<Timestamp>> {
        let openings = self.0.iter().filter_map(|window| window.at_or_after(now));
        openings.min_by_key(|opening| opening.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opening(window: &str, now: &str) -> String {
        let found = Windows(vec![window.parse().unwrap()]).at_or_after(now.parse().unwrap());
        found.map(|range| format!("{} {}", range.start, range.end)).unwrap()
    }

    #[test]
    fn openings_follow_the_local_clock() {
        const BERLIN: &str = "Europe/Berlin";
        for (hours, zone, now, expected) in [
            // Open since yesterday, and closed from the very second of its end.
            ("Fri 22:00-04:00", "", "2027-01-02T03:59:59Z", "01-01T22:00 01-02T04:00"),
            ("Fri 22:00-04:00", "", "2027-01-02T04:00:00Z", "01-08T22:00 01-09T04:00"),
            ("sat-mon 00:00-24:00", "", "2027-01-05T00:00:00Z", "01-09T00:00 01-10T00:00"),
            ("Sat, Sunday 1:00-2:00", "UTC", "2027-01-02T02:00:00Z", "01-03T01:00 01-03T02:00"),
            // On 28 March the clock jumps from 02:00 to 03:00.
            ("Sun 01:00-05:00", BERLIN, "2027-03-27T12:00:00Z", "03-28T00:00 03-28T03:00"),
            ("Sun 02:30-03:15", BERLIN, "2027-03-27T12:00:00Z", "03-28T01:00 03-28T01:15"),
            ("Sun 01:00-02:30", BERLIN, "2027-03-27T12:00:00Z", "03-28T00:00 03-28T01:00"),
            ("Sun 02:00-03:00", BERLIN, "2027-03-21T12:00:00Z", "04-04T00:00 04-04T01:00"),
            // On 31 October it shows 02:00 to 03:00 twice.
            ("Sun 01:00-05:00", BERLIN, "2027-10-30T12:00:00Z", "10-30T23:00 10-31T04:00"),
            ("02:15-02:45", BERLIN, "2027-10-31T00:50:00Z", "11-01T01:15 11-01T01:45"),
            (
                "Mon 09:00-10:00",
                "Pacific/Auckland",
                "2027-01-02T00:00:00Z",
                "01-03T20:00 01-03T21:00",
            ),
        ] {
            let found = opening(&format!("{hours} {zone}"), now);
            assert_eq!(found.replace("2027-", "").replace(":00Z", ""), expected, "{hours}");
        }
    }

    #[test]
    fn a_slip_is_refused_with_the_form() {
        for (text, cause) in [
            ("", "HH:MM-HH:MM"),
            ("Sat 22:00", "HH:MM-HH:MM"),
            ("Sat 25:00-26:00", "HH:MM-HH:MM"),
            (", 01:00-02:00", "HH:MM-HH:MM"),
            ("Caturday 01:00-02:00", "not a day"),
            ("01:00-02:00 Mars/Olympus", "no time zone"),
        ] {
            assert!(text.parse::<Window>().unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
