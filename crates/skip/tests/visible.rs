use std::process::Command;

const TEST: &str = "a_skip_shows_in_the_output_of_a_passing_test";
const IS_CHILD: &str = "OSSTREAM_SKIP_CHILD";

/// Runs itself in a child process, whose harness captures output as usual.
#[test]
fn a_skip_shows_in_the_output_of_a_passing_test() {
    if std::env::var_os(IS_CHILD).is_some() {
        return osstream_skip::announce("a reason");
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([TEST, "--exact"]).env(IS_CHILD, "1").env_remove("RUST_TEST_NOCAPTURE");
    let output = child.output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("skipped {TEST}: a reason\n"));
}
