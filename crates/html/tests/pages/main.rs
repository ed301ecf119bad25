//! The pages, as a real browser shows them. Set `SCREENSHOTS` to a folder to see them too.
#![cfg(unix)]

mod browser;

use std::sync::Arc;

use osstream_core::finding::{Finding, Severity};
use osstream_core::model::{Node, NodePool, Object, ObjectRef, Snapshot, labels};
use osstream_core::plan::{Availability, Fleet, PlanReport, Row, Step, Strategy, Verdict};
use osstream_core::status::{MigrationSummary, Status, status};
use osstream_html::{Origin, fleet_page, plan_page, report_page, status_page};
use serde_json::{Value, json};

use crate::browser::Browser;

const HOSTILE: &str =
    r#""'></title></style></pre><img src=x onerror=alert(1)><script>a()</script>"#;

/// A cluster whose pools have so many nodes. Every third node has moved.
fn cluster(pools: &[(&str, usize)]) -> Status {
    let mut snapshot = Snapshot::default();
    for (pool, size) in pools {
        let manifest = json!({
            "metadata": {"namespace": "clusters", "name": pool},
            "spec": {"clusterName": pool, "release": {"image": "example.com/release:4.22.1"}},
        });
        snapshot.insert(Object::NodePool(NodePool::from_manifest(manifest).unwrap().into()));
        for at in 0..*size {
            let version = if at % 3 == 2 { "10.2" } else { "9.8" };
            snapshot.insert(Object::Node(Arc::new(Node {
                name: format!("{pool}-{at}").into(),
                labels: [(labels::NODE_POOL, *pool)].into_iter().collect(),
                os_image: format!("Red Hat Enterprise Linux CoreOS {version} ({pool})").into(),
                ready: at % 97 != 5,
                unschedulable: at % 41 == 3,
                ..Default::default()
            })));
        }
    }
    status(&[snapshot])
}

/// A plan with `text` wherever the cluster's own words can appear.
fn plan(text: &str, findings: usize, workloads: u64) -> PlanReport {
    let severities = [Severity::Blocker, Severity::Warning, Severity::Unchecked];
    let rule = osstream_core::checks::rule("runc").unwrap();
    let finding = |severity| -> Finding { rule.finding(text, text).with_severity(severity) };
    let workload = |at| Availability {
        workload: ObjectRef::new(text, text, format!("app-{at}")),
        before: 3,
        lowest: at as u32 % 3,
        first_eviction_at_seconds: 600,
        moved_at_seconds: 600 + 10 * at,
        ..Default::default()
    };
    PlanReport {
        kind: Some("NodePool".into()),
        namespace: Some(text.into()),
        pool: Some(text.into()),
        from: Some(text.into()),
        to: Some(text.into()),
        strategy: Strategy::SideBySide,
        verdict: Verdict::Blocked,
        new_pool: Some(text.into()),
        nodes: vec![text.into()],
        moves_with: vec![text.into()],
        findings: severities.into_iter().cycle().take(findings).map(finding).collect(),
        steps: vec![Step { at_seconds: 600, description: text.into() }],
        estimated_seconds: Some(725),
        extra_nodes: Some(1),
        windows: None,
        slowest_workload: Some(ObjectRef::new(text, text, text)),
        workloads: (1..=workloads).map(workload).collect(),
    }
}

/// One test, since a browser is slow to start.
#[test]
fn pages_work_in_a_browser() {
    let Some(mut browser) = Browser::start() else { return };
    a_plan_shows_its_verdict_findings_and_timeline(&mut browser);
    hostile_names_stay_text(&mut browser);
    five_thousand_nodes_fit_a_few_screens(&mut browser);
    text_is_legible_in_light_and_dark(&mut browser);
    a_fleet_shows_what_needs_work_first(&mut browser);
    a_report_keeps_names_and_reasons_as_text(&mut browser);
}

fn a_plan_shows_its_verdict_findings_and_timeline(browser: &mut Browser) {
    browser.view(1200, "light");
    browser.open(
        &plan_page(&[plan("web", 4, 2)], &cluster(&[("web", 3)]), &[], &Origin::default()).unwrap(),
    );
    assert_eq!(browser.each("h1", "e.innerText"), ["Blocked"]);
    let groups = browser.each(".group", "e.firstChild.data.trim()");
    assert_eq!(groups, ["2 blockers", "1 warning", "Rehearsal", "1 unchecked"]);
    assert_eq!(browser.each("summary", "e.innerText"), ["3 nodes: 2 on rhel-9, 1 on rhel-10"]);
    let widths = numbers(browser.each(".bar", "e.offsetWidth"));
    assert!((widths[0] / widths[1] - 2.0).abs() < 0.05, "20 and 10 seconds drawn as {widths:?}");
    let colours = browser.each(".squares i", "getComputedStyle(e).backgroundColor");
    assert!(colours[0] == colours[1] && colours[1] != colours[2], "{colours:?}");
}

fn hostile_names_stay_text(browser: &mut Browser) {
    let name = format!("{HOSTILE}\u{202e}\u{1b}[2J{}", "w".repeat(253));
    let mut fleet = Status::default();
    fleet.add_context(&name, cluster(&[(&name, 2)]));
    fleet.pools[0].migration = Some(MigrationSummary {
        to: name.clone(),
        new_pool: Some(name.clone()),
        stopped: Some(name.clone()),
        ..Default::default()
    });
    let notes = [name.clone()];
    browser.view(390, "light");
    for page in [
        plan_page(&[plan(&name, 3, 1)], &fleet, &notes, &Origin::default()),
        status_page(&fleet, &notes),
    ] {
        browser.open(&page.unwrap());
        assert!(browser.each("img, script, [onerror]", "e.outerHTML").is_empty());
        let shown = format!("{HOSTILE}\u{fffd}\u{fffd}[2J{}", "w".repeat(253));
        assert_eq!(browser.each(".pool h3", "e.innerText"), [&*shown]);
        assert_eq!(browser.each(".squares i", "e.title")[0], format!("{shown}-0"));
        assert_no_sideways_scrolling(browser);
    }
}

fn five_thousand_nodes_fit_a_few_screens(browser: &mut Browser) {
    let status = cluster(&[("batch", 4000), ("gpu", 8), ("infra", 92), ("web", 900)]);
    browser.view(1200, "light");
    let plan_page = plan_page(&[plan("batch", 900, 5000)], &status, &[], &Origin::default());
    for (name, page, screens) in
        [("status", status_page(&status, &[]), 3.0), ("plan", plan_page, 9.0)]
    {
        browser.open(&page.unwrap());
        browser.photograph(&format!("large-{name}"));
        let sizes = numbers(browser.each(".squares i", "e.offsetWidth"));
        assert_eq!(sizes.iter().filter(|size| **size >= 10.0).count(), 5000);
        let height = numbers(browser.each("main", "e.offsetHeight / innerHeight"))[0];
        assert!(height < screens, "the {name} page is {height} screens long");
        assert_no_sideways_scrolling(browser);
    }
    assert_eq!(browser.each(".finding", "1").len(), 900, "folded, but all there");
}

fn text_is_legible_in_light_and_dark(browser: &mut Browser) {
    browser.open(
        &plan_page(&[plan("web", 3, 4)], &cluster(&[("web", 12)]), &[], &Origin::default())
            .unwrap(),
    );
    for scheme in ["light", "dark"] {
        browser.view(1200, scheme);
        browser.photograph(scheme);
        let grounds = browser.each("body, .card, pre", "getComputedStyle(e).backgroundColor");
        let inks = browser.each("main *", "getComputedStyle(e).color");
        assert_eq!(luminance(&grounds[0]) < 0.5, scheme == "dark");
        for (ink, ground) in inks.iter().flat_map(|ink| grounds.iter().map(move |g| (ink, g))) {
            let ratio = (luminance(ink) + 0.05) / (luminance(ground) + 0.05);
            assert!(ratio.max(1.0 / ratio) >= 4.5, "{ink} on {ground} is below WCAG's AA level");
        }
    }
}

fn a_fleet_shows_what_needs_work_first(browser: &mut Browser) {
    browser.view(1200, "light");
    let row = |at: usize| match (format!("prod-{at:02}"), at % 10) {
        (name, 0) => Row::of(&name, plan(if at == 50 { HOSTILE } else { "web" }, 1, 0)),
        (name, 7) => Row::failed(&name, None, format!("{name} cannot be reached")),
        (name, _) => Row::of(&name, PlanReport { verdict: Verdict::Ready, ..plan("web", 0, 0) }),
    };
    for (size, heading) in [(1, "0 of 1 cluster ready"), (100, "80 of 100 clusters ready")] {
        let fleet = Fleet::new((0..size).map(row).collect(), Vec::new(), Vec::new());
        browser.open(&fleet_page(&fleet, &Origin::default()).unwrap());
        browser.photograph(&format!("fleet-{size}"));
        assert_eq!(browser.each("h1", "e.innerText"), [heading]);
        let verdicts = browser.each("td > .pill", "e.innerText");
        assert!(verdicts.len() == size && verdicts[0] == "blocked", "{verdicts:?}");
        assert!(browser.each("img, script, [onerror]", "e.outerHTML").is_empty());
        assert_no_sideways_scrolling(browser);
    }
}

fn a_report_keeps_names_and_reasons_as_text(browser: &mut Browser) {
    let event =
        json!({"at": "2027-01-15T08:00:00Z", "by": HOSTILE, "what": "stopped", "detail": HOSTILE});
    let trail =
        json!({"to": HOSTILE, "events": [event], "waivers": [{"id": "runc", "reason": HOSTILE}]});
    browser.open(&report_page(&[serde_json::from_value(trail).unwrap()]).unwrap());
    assert!(browser.each("img, script, [onerror]", "e.outerHTML").is_empty());
    assert_eq!(browser.each("td", "e.innerText").iter().filter(|it| *it == HOSTILE).count(), 3);
}

fn assert_no_sideways_scrolling(browser: &mut Browser) {
    assert_eq!(browser.each("html", "e.scrollWidth - e.clientWidth"), [0]);
}

fn numbers(values: Vec<Value>) -> Vec<f64> {
    values.iter().map(|value| value.as_f64().unwrap()).collect()
}

/// WCAG's relative luminance of `rgb(r, g, b)`.
fn luminance(colour: &Value) -> f64 {
    let channels = colour.as_str().unwrap().trim_matches(|c: char| !c.is_ascii_digit()).split(", ");
    let linear = channels.map(|channel| match channel.parse::<f64>().unwrap() / 255.0 {
        dark if dark <= 0.04045 => dark / 12.92,
        light => ((light + 0.055) / 1.055).powf(2.4),
    });
    linear.zip([0.2126, 0.7152, 0.0722]).map(|(channel, weight)| channel * weight).sum()
}

#[test]
fn pools_that_move_together_share_one_timeline() {
    let pool = |name: &str, other: &str| PlanReport {
        pool: Some(name.into()),
        moves_with: vec![other.into()],
        ..plan("web", 0, 1)
    };
    let page = plan_page(
        &[pool("a", "b"), pool("b", "a"), pool("c", "")],
        &Status::default(),
        &[],
        &Origin::default(),
    );
    assert_eq!(page.unwrap().matches(r#"<ol class="steps">"#).count(), 2);
}

#[test]
fn markup_in_a_name_is_escaped() {
    let page =
        plan_page(&[plan(HOSTILE, 1, 1)], &cluster(&[(HOSTILE, 1)]), &[], &Origin::default())
            .unwrap();
    assert!(page.contains("onerror") && !page.contains("<img") && !page.contains("<script"));
}
