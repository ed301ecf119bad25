//! What a newcomer runs first.

use crate::osstream;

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
