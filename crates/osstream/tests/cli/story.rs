//! What a newcomer runs first.

use crate::{checkout, osstream};

#[test]
fn the_demo_is_blocked_and_then_moves() {
    let demo = osstream(&["demo"]).exits(0).stdout;
    let (before, after) = demo.split_once("$ osstream migrate").unwrap();
    assert!(before.contains("blocked: 3 blockers"), "{before}");
    assert!(
        after.contains("delete NodePool clusters/workers") && after.contains("ready: duration"),
        "{after}"
    );
}

/// The README's examples are `$ osstream ...` followed by that command's whole output.
#[test]
fn the_readme_shows_real_output() {
    let readme = std::fs::read_to_string(checkout().join("README.md")).unwrap();
    let examples: Vec<_> = readme.split("```console\n$ osstream ").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (command, shown) = example.split_once("```").unwrap().0.split_once('\n').unwrap();
        let printed = osstream(&command.split(' ').collect::<Vec<_>>()).stdout;
        // `…` stands for lines left out.
        let mut rest = printed.as_str();
        for part in shown.split("  …\n") {
            rest = rest
                .split_once(part)
                .unwrap_or_else(|| panic!("{command} does not print:\n{part}"))
                .1;
        }
    }
}

#[test]
fn the_findings_page_is_current() {
    let page = std::fs::read_to_string(checkout().join("docs/findings.md")).unwrap();
    let current = osstream(&["explain", "--markdown"]).exits(0).stdout;
    assert!(page == current, "run: cargo run -- explain --markdown > docs/findings.md");
}

#[test]
fn every_finding_is_explained_once_and_names_only_real_options() {
    let listing = osstream(&["explain"]).exits(0).stdout;
    let ids: Vec<_> = listing.lines().skip(1).map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), ids.len());
    assert!(osstream(&["explain", "bare-pod"]).exits(0).stdout.contains("no controller"));
    assert!(osstream(&["explain", "bare"]).exits(2).stderr.contains("try bare-pod"));

    let help = ["plan", "migrate", "drain", "build"]
        .map(|command| osstream(&[command, "--help"]).stdout)
        .concat();
    let page = osstream(&["explain", "--markdown"]).stdout;
    let words = page.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    for option in
        words.filter(|word| word.len() > 2 && word.starts_with("--") && *word != "--markdown")
    {
        assert!(help.contains(option), "the findings mention {option}");
    }
}
