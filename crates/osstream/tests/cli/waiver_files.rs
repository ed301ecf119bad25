//! Waivers with a reason and a last day.

use osstream_lab::manifest::bare_pod;
use osstream_lab::object::text;
use serde_json::json;

use crate::dump::{Dump, PLAN, file};

fn dump() -> Dump {
    let status = json!({"status": {"phase": "Running"}});
    Dump::new(2, [osstream_lab::manifest::merged(bare_pod("workbench", "old-1"), status)])
}

#[test]
fn a_waiver_accepts_until_its_last_day_and_an_idle_one_is_reported() {
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date();
    let (tomorrow, yesterday) = (today.tomorrow().unwrap(), today.yesterday().unwrap());
    for option in ["--accept-file", "--policy"] {
        for (object, until, expected) in [
            ("apps/workbench", tomorrow, "bare-pod warning scratch"),
            ("apps/workbench", yesterday, "bare-pod blocker, waiver-expired warning"),
            ("apps/other", tomorrow, "bare-pod blocker, waiver-unused warning"),
        ] {
            let (_kept, path) = file(format!(
                "accept: [{{id: bare-pod, object: {object}, reason: scratch, until: {until}}}]"
            ));
            let found = dump().findings(&format!("{PLAN} {option} {path}"));
            let found = found
                .iter()
                .filter(|it| it["id"] == "bare-pod" || text(&it["id"]).starts_with("waiver"));
            let told = found
                .map(|it| ["id", "severity", "reason"].map(|field| text(&it[field])).join(" "));
            assert_eq!(Vec::from_iter(told.map(|it| it.trim().to_owned())).join(", "), expected);
        }
    }
}

#[test]
fn a_malformed_waiver_gives_its_line() {
    for (entry, words) in [
        ("{id: bare-pod}", "needs an `id` and a `reason`"),
        ("bare-pod", "needs an `id` and a `reason`"),
        ("{id: bare-pods, reason: a}", "no finding has the id"),
        ("{id: bare-pod, reason: a, objects: b}", "no field \"objects\""),
        ("{id: bare-pod, reason: a, object: }", "`object` must be text"),
        ("{id: bare-pod, reason: a, until: 01/02/2027}", "must be a day"),
        ("{id: bare-pod, reason: a, until: 2027-02-30}", "must be a day"),
    ] {
        let (_kept, path) =
            file(format!("# Ours\naccept:\n- {{id: runc, reason: a}}\n- {entry}\n"));
        let said = dump().run(&format!("{PLAN} --accept-file {path}")).exits(2).stderr;
        assert!(said.contains(words) && said.contains("line 4"), "{entry}: {said}");
    }
}
