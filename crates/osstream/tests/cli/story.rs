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
