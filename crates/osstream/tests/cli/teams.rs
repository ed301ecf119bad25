//! A fleet's readiness, and each team's findings.

use osstream_lab::manifest::*;
use osstream_lab::object::{items, text};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Value, json};

use crate::dump::{Dump, PLAN, file, running};
use crate::osstream;

/// A StatefulSet of one pod, which goes down, under a budget that may allow no eviction.
fn lone(name: &str, namespace: &str, labels: &Value, max_unavailable: usize) -> Vec<Value> {
    let workload = merged(stateful_set(name, 1), json!({"metadata": {"labels": labels}}));
    let objects = running(workload, &["old-1"]).into_iter().chain([budget(name, max_unavailable)]);
    objects.map(|it| merged(it, json!({"metadata": {"namespace": namespace}}))).collect()
}

#[test]
fn each_team_gets_its_own_findings_and_no_others() {
    let owned = merged(namespace("shop"), json!({"metadata": {"labels": {"team": "red"}}}));
    let objects = [
        lone("cart", "shop", &json!({}), 0),
        lone("till", "shop", &json!({"team": "blue"}), 1),
        lone("wiki", "docs", &json!({}), 1),
        vec![owned, service("nobody", 80)],
    ];
    let dump = Dump::new(2, objects.concat());
    for (by, expected) in [
        ("namespace", json!([["docs", "wiki"], ["shop", "cart till"], [null, ""]])),
        ("label=team", json!([["blue", "till"], ["red", "cart"], [null, "wiki"]])),
    ] {
        let plans = dump.run(&format!("{PLAN} --group-by {by} -o json")).exits(1).json();
        let named = items(&plans["groups"]).map(|team| {
            let all = team["findings"].to_string();
            let names = ["cart", "till", "wiki"].into_iter().filter(|name| all.contains(name));
            json!([team["name"], Vec::from_iter(names).join(" ")])
        });
        assert_eq!(Value::from_iter(named), expected, "{plans:#}");
    }
    let table = dump.run(&format!("{PLAN} --group-by label=team")).exits(1).stdout;
    assert!(table.contains("red: blocked") && table.contains("blue: ready"), "{table}");
}

#[test]
fn names_and_reasons_stay_text_in_markdown() {
    const HOSTILE: &str = "<img src=x> [a](b) *c* `d` | ![e](f) # g";
    let dump = Dump::new(2, lone(HOSTILE, "shop", &json!({"team": HOSTILE}), 0));
    let (_kept, path) =
        file(json!({"accept": [{"id": "single-replica", "reason": format!("\n\n# {HOSTILE}")}]}));
    for more in ["", "--group-by label=team"] {
        let page =
            dump.run(&format!("{PLAN} -o markdown --accept-file {path} {more}")).exits(1).stdout;
        let mut shown = String::new();
        for event in Parser::new_ext(
            &page,
            pulldown_cmark::Options::all() - pulldown_cmark::Options::ENABLE_SMART_PUNCTUATION,
        ) {
            match event {
                Event::Text(text) => shown += &text,
                Event::Html(_) | Event::InlineHtml(_) => panic!("{page}"),
                Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Emphasis) => {
                    panic!("{page}")
                }
                _ => {}
            }
        }
        assert!(
            shown.contains(&format!("shop/{HOSTILE}")) && shown.contains(&format!("# {HOSTILE}")),
            "{shown}"
        );
    }
}

#[test]
fn a_folder_of_clusters_gives_a_row_each_and_one_that_cannot_be_read_is_no_pass() {
    let folder = tempfile::tempdir().unwrap();
    let add =
        |name: &str, dump: Dump| std::fs::copy(dump.path(), folder.path().join(name)).unwrap();
    let plan = |more: &[&str]| {
        let line =
            ["plan", "--to", "rhel-10", "--all-contexts", "-f", folder.path().to_str().unwrap()];
        osstream(&[&line, more].concat())
    };
    add("fine.yaml", Dump::new(2, running(deployment("web", 2), &["old-1", "old-2"])));
    assert!(plan(&[]).exits(0).stdout.contains("1 of 1 cluster ready"));
    std::fs::write(folder.path().join("cut.json"), "{\"kind\": \"List\", \"items\": [").unwrap();
    plan(&[]).exits(3);
    for name in ["east.yaml", "west.yaml"] {
        add(
            name,
            Dump::new(2, [lone("db", "shop", &json!({}), 0), vec![service("nobody", 80)]].concat()),
        );
    }
    let fleet = plan(&["-o", "json", "--group-by", "namespace"]).exits(1).json();
    let rows = items(&fleet["rows"])
        .map(|it| format!("{} {}", text(&it["cluster"]), text(&it["verdict"])));
    assert_eq!(
        Vec::from_iter(rows),
        ["cut.json incomplete", "east.yaml blocked", "fine.yaml ready", "west.yaml blocked"]
    );
    assert!(fleet["rows"][0]["error"].is_string() && fleet["rows"][2]["estimatedSeconds"].is_u64());
    let [recurring] = &fleet["recurring"].as_array().unwrap()[..] else { panic!("{fleet:#}") };
    assert_eq!(recurring["clusters"], json!(["east.yaml", "west.yaml"]));
    assert_eq!(
        (&recurring["id"], &recurring["object"]["name"]),
        (&json!("budget-no-headroom"), &json!("db"))
    );
    assert_eq!(fleet["groups"][0]["findings"][0]["cluster"], "east.yaml");
    assert!(plan(&["-o", "html"]).exits(1).stdout.contains("1 of 4 clusters ready"));
}
